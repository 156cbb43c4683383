"""A graph refuses operands that do not fit, and its shortcuts keep each value."""

from fractions import Fraction

import numpy as np
import pytest

from outward.errors import InputError
from outward.kernel.arithmetic.ball import Ball
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.enclosures.exact import exact_value
from outward.kernel.graph.builder import MAX_FOLDED_BITS, Graph
from outward.kernel.graph.derivatives import Jets
from outward.kernel.graph.nodes import rational
from outward.kernel.proof.points import bounds_on

POINT = [Fraction(2), Fraction(3), Fraction(5)]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g: Graph(2, Ball(np.ones(1))), "a ball needs"),
        (lambda g: g.input + g.constant(np.ones(2)), "differ in size"),
        (lambda g: g.constant(np.array([1.0, np.nan])), "not finite"),
        (lambda g: g.linear(g.input, Matrix(np.ones((2, 2)))), "wrong size"),
        (lambda g: g.linear(g.input, Matrix(np.ones((3, 2))), np.ones(1)), "wrong size"),
        *[(lambda g, each=each: g.gather(g.input, each), "out of range") for each in ([], [0, -1], [0, 3])],
        (lambda g: g.bilinear(g.input, g.input, 1, 2, 3, 1), "wrong sizes"),
        (lambda g: g.bilinear(g.input, g.input, 1, 1, 3, 2), "wrong sizes"),
        (lambda g: g.bilinear(g.input, g.input, 1, -1, -3, -1), "wrong sizes"),
        *[(lambda g, length=length: g.log_sum_exp(g.input, length), "runs") for length in (-1, 0, 2)],
    ],
)
def test_sizes_must_agree(build, message):
    with pytest.raises(InputError, match=message):
        build(Graph(3))


def test_a_ball_needs_only_its_centre_and_its_radius():
    assert Graph(3, Ball(np.ones(1))).input.size == 3


def test_scratch_nodes_are_forgotten_and_nothing_is_built_on_them():
    graph = Graph(1)
    before = -graph.input
    with graph.scratch():
        inside = -before
        assert -graph.input is before
    assert graph.nodes[-1] is before
    for _ in range(2):  # the second time, another node has its index
        with pytest.raises(ValueError, match="not a node of this graph"):
            graph.apply("sin", inside)
        assert graph.apply("cos", before).index == inside.index


def test_a_node_varies_if_any_operand_does():
    graph = Graph(1)
    assert (graph.input + 1).varies and not (graph.pi() + 1).varies


@pytest.mark.parametrize("indices", [[0], [1], [1, 0], [0, 1, 2], [2, 1, 0], [0, 1, 1]])
def test_every_shortcut_of_a_gather_keeps_its_value(indices):
    graph = Graph(3)
    x, y, z = graph.elements(graph.input)
    constant, in_two_parts = graph.constant(np.array(POINT)), graph.concat([graph.concat([x, y]), z])
    total, floats = graph.sum([constant, graph.input, graph.input], [-1, 1, 1]), graph.constant(np.array(POINT, float))
    for node in (graph.input, graph.concat([x, y, z]), in_two_parts, constant, floats, total):
        assert exact_value(graph.gather(node, indices), POINT).tolist() == [POINT[i] for i in indices]


def test_one_part_of_a_concatenation_is_that_part():
    graph = Graph(1)
    assert graph.gather(graph.concat([graph.input, -graph.input]), [1]) is -graph.input


def test_a_constant_of_rationals_is_not_rounded_and_a_long_one_is_not_folded():
    graph, long = Graph(3), Fraction(2**MAX_FOLDED_BITS)
    assert exact_value(graph.constant(np.array([Fraction(1, 3)] * 2)), POINT)[0] == Fraction(1, 3)
    assert rational(graph.node(long) * 3) is None


def test_known_ends_narrow_an_interval_and_keep_the_value():
    graph = Graph(3)
    node = graph.known_between(graph.input, graph.node(1), graph.node(6))
    bounds = bounds_on(node, Interval(np.full((1, 3), -9.0), np.full((1, 3), 9.0)))
    assert exact_value(node, POINT).tolist() == POINT and np.allclose([bounds.lo[0, 0], bounds.hi[0, 0]], [1, 6])


def test_a_direction_may_leave_out_the_last_inputs_and_a_constant_may_have_a_kink():
    graph = Graph(3)
    target = graph.sums(graph.input**3, 3) * graph.apply("abs", graph.node(-1))
    first, second = Jets(target).along([graph.node(1), graph.node(10)], second_order=True)
    assert exact_value(graph.concat([first, second]), POINT).tolist() == [3 * (4 + 9 * 10), 6 * (2 + 3 * 100)]


def test_a_zeroth_power_divides_by_nothing():
    graph = Graph(1)
    assert rational(graph.input**0) == 1 and not any(node.args for node in graph.nodes)


def test_the_derivative_of_a_product_has_a_term_for_each_factor():
    x, y, _ = (graph := Graph(3)).elements(graph.input)
    assert exact_value(Jets(x * y).along([graph.node(1), graph.node(10)])[0], POINT) == 3 + 2 * 10
