"""Whatever its hints, a rule's bound is a bound."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given

from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.formulas import parse_formula
from outward.kernel.graph.nodes import ancestors
from outward.kernel.proof.cells import Space
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.rules import AffineRule, LinearRule
from outward_trainer.testing.graphs import RandomGraph, evaluate
from outward_trainer.testing.oracle import assert_between, real, reals
from outward_trainer.testing.strategies import point_in, rngs
from random_proofs import pick, random_quadratic, random_rule

PIECES = ["x**2", "y**2", "x*y", "x*x*sin(y)", "y*y*tanh(x)", "abs(x - y)**3", "cos(x - y)", "(x + y)**4", "x", "y/3"]


@pytest.mark.soak
def test_a_quadratic_form_that_closes_is_a_lower_bound(counts):
    @given(rngs)
    def bound(rng):
        graph = Graph(2)
        scope = dict(zip("xy", graph.elements(graph.input), strict=True))
        texts = ["+".join(["9 + x*x + y*y", *(f"{rng.normal():.2f}*{pick(rng, *PIECES)}" for _ in "ab")]) for _ in "ab"]
        boxes = Interval(*np.sort(rng.normal(size=(1, 3, 2)) + rng.normal(size=(2, 3, 2)) * pick(rng, 0, 0.01, 1), 0))
        terms = graph.concat([parse_formula(text, graph, scope) for text in texts])
        space = Space(Obligation("", boxes, terms, np.zeros(2, bool), np.array([[0, 1]]), scope))
        exact = [evaluate(ancestors([terms]), point_in(rng, boxes[box]))[terms] for box in range(3)]
        for rule in (random_quadratic(rng, space) for _ in range(3)):
            try:
                closed, found = rule.apply(space, space.roots(), np.zeros(3, int))
            except InputError as error:
                assert "the expansion" in str(error) or "not a single product" in str(error)
                continue
            for box in np.flatnonzero(closed):
                assert_between(found[box], np.inf, sum(real(w) * exact[box][term] for term, w in rule.multipliers))
                counts["containment cases"] += 1

    bound()
    assert counts["containment cases"] > 50


@pytest.mark.soak
@pytest.mark.parametrize("wild", [False, True])
@given(rngs)
def test_a_linear_or_affine_bound_holds_for_any_hints(counts, wild, rng):
    case = RandomGraph(rng, wild)
    boxes, goals = case.boxes(3), rng.integers(case.output.size, size=(2, 2))
    space = Space(Obligation("", boxes, case.output, np.zeros(case.output.size, bool), goals))
    samples = [case.values(case.point_in(boxes[box])) for box in range(3)]
    rule = random_rule(rng, space, 2, expand=False)
    weights = np.ones((2, 2))
    if isinstance(rule, AffineRule | LinearRule) and rule.multipliers is not None:
        weights = np.maximum(rule.multipliers[0], 0)
    if isinstance(rule, LinearRule) and rule.empty:  # it bounds 0 itself
        weights = np.zeros((2, 2))
    found = rule.apply(space, space.roots(), np.zeros(3, int)).bound
    for bound, values in zip(found, samples, strict=True):
        if values:  # the bound is on the weighted sum, or on one term alone
            terms = values[case.output][goals]
            assert_between(bound, np.inf, np.maximum((reals(weights) * terms).sum(1), terms.max(1)))
            counts["containment cases"] += int(np.isfinite(bound).sum())


@pytest.mark.parametrize("factor", [1.0, 1.5])
def test_squares_cancel_no_symbol_that_is_not_an_input_s(factor):
    """The term reads no input, and is −1/2 where both noises are −1. Its ReLUs then have the first two symbols."""
    graph = Graph(1)
    a, b = (graph.apply("relu", graph.noise(graph.node(1), 1.0, 0.0, 9.0) + Fraction(255, 256)) for _ in range(2))
    box = Interval(np.zeros((1, 1)), np.ones((1, 1)))
    space = Space(Obligation.of("", box, [[(4 * a + b - Fraction(1, 2), False)]]))
    rule = AffineRule(zonotope=True, second_order=True, squares=np.full((1, 1, 1, 2), factor))
    assert rule.apply(space, space.roots(), np.zeros(1, int)).bound[0, 0] <= -0.5
