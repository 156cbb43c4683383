"""Conditions at single points: each is decided by the cheapest bound that can, and never wrongly."""

from fractions import Fraction

import numpy as np
import pytest

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.enclosures.exact import exact_value, float32_value
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.points import bounds_at, breaks, guards_hold, lies_in, met
from written_obligations import never

THIRD = (Fraction(1, 3), Fraction(0))


@pytest.mark.parametrize(
    ("text", "broken"),
    [
        ("x - 1 <= 0", True),
        ("x <= 0", False),
        ("x <= 0 | x - 1 <= 0", True),
        ("x <= 0; x - 1 <= 0", False),
        # Intervals cannot decide these, and rationals can.
        ("3*x - 1 <= 0", True),
        ("3*x - 1 < 0", False),
        ("3*x - 1 + 1e-30 <= 0", False),
        ("x <= 0 | 3*x - 1 <= 0", True),
        ("3*x - 1 <= 0; 1e300*x*1e300*y <= 0", True),
        # Nothing decides these.
        ("sin(x) - sin(x) + 1e-30 <= 0", False),
        ("1/y <= 0", False),
    ],
)
def test_a_point_breaks_only_what_it_is_sure_to(text, broken):
    assert breaks(never(text), THIRD) is broken


def test_a_strict_term_is_not_met_at_zero():
    terms = np.array([[-1.0, -1], [0, 0], [1, 1], [np.nan, np.nan]])
    assert met(never("x <= 0 | y < 0"), terms).tolist() == [[True, True], [True, False], *[[False, False]] * 2]


def test_a_point_lies_in_a_union_if_it_lies_in_one_part():
    x, _ = (graph := Graph(2)).elements(graph.input)
    assert lies_in([[(x, False)], [(-x, False)]], THIRD) and not lies_in([[(x, False), (-x, False)]], THIRD)


def cancelling(graph):
    """(x, 1) for an input x, through sums whose intervals are far wider than that."""
    large = graph.linear(graph.input, Matrix(np.full((1, 2), 8.0)))
    return graph.linear(large, Matrix(np.array([[1.125, 0], [-1, 0]])), np.array([0.0, 1]))


def test_a_guard_holds_only_where_all_of_it_is_defined():
    graph = Graph(1)
    graph.guards.append(graph.apply("log", graph.apply("relu", cancelling(graph))))
    boxes = Interval(np.array([[1.0], [-1], [1], [3]]), np.array([[1.0], [-1], [2], [3]]))
    assert guards_hold(graph, boxes).tolist() == [True, False, True, True]
    assert guards_hold(graph, boxes, tight=False).tolist() == [True, False, False, True]
    below_two = graph.apply("sqrt", Fraction(5, 2) - graph.input)
    assert guards_hold(graph, boxes, others=[below_two]).tolist() == [True, False, True, False]
    assert guards_hold(Graph(1), boxes).all()


def test_float32_rounds_each_step_and_has_no_value_after_an_overflow():
    x = Graph(1).input
    absorbed, large = (x + 2**24) - 2**24, [Fraction(2**100)]
    assert (exact_value(absorbed, [Fraction(1)]), float32_value(absorbed, [Fraction(1)])) == (1, 0)
    assert float32_value(x, large) == large and float32_value(1 / (x * x), large) is None
    assert float32_value(x.graph.apply("sin", x), large) is None


def test_bounds_at_a_point_hold_its_rationals():
    bounds = bounds_at(never("x <= 0").terms, THIRD)
    assert bounds.lo.item() < Fraction(1, 3) < bounds.hi.item()
