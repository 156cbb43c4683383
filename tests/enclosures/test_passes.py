"""The routes that a backward pass may take, each on a graph that is small enough to follow by hand."""

import numpy as np
import pytest

from outward.kernel.arithmetic.ball import Ball
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import gamma
from outward.kernel.arithmetic.sparse_matrix import SparseMatrix
from outward.kernel.arithmetic.steps import Step, Sums
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.linear import ALL, Hint, Linearisation, Pass, Tilts
from outward.kernel.enclosures.pruning import SparseRows
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import ancestors

ONE, FIRST = np.ones((1, 1, 1)), np.zeros((1, 1), int)


def linearised(node, lo, hi, **options):
    nodes, boxes = ancestors([node]), Interval(*(np.array(end, float, ndmin=2) for end in (lo, hi)))
    return Linearisation(nodes, enclose(nodes, {node.graph.input: boxes}), **options)


def test_each_row_meets_its_own_step():
    a, step = np.array([[[2.0], [-3]]]), Step(ONE, np.array([[[10.0], [20]]]), 5 * ONE)
    sums = Sums(np.ones((1, 1)), np.ones((1, 1))).charged(a, abs(a), step)
    assert (sums.value.tolist(), sums.spread.tolist()) == ([[1 + 20 + 10, 1 - 60 + 15]], [[3, 4]])


def test_gamma_covers_a_sum_over_the_elements_of_a_gather():
    graph = Graph(1)
    assert linearised(graph.gather(graph.input, [0] * 99), 0, 1).gamma >= gamma(99)


@pytest.mark.parametrize(("shallow", "bound"), [(False, 0), (True, -2)])
def test_a_shallow_pass_stops_at_a_function(shallow, bound):
    x = Graph(1).input
    node = (x.graph.apply("relu", x) + x) - 2 * x
    assert np.isclose(linearised(node, 1, 3, shallow=shallow).lower({node: ONE}), bound)


@pytest.mark.parametrize(
    "map", [Matrix(2 * ONE[0]), Matrix(2 * ONE[0], 2), SparseMatrix([2.0], FIRST[0], FIRST[0], 1, 1)]
)
def test_a_pass_from_an_element_of_a_layer_takes_its_hints(map):
    blocks = map.inputs
    graph = Graph(blocks)
    relu = graph.apply("relu", graph.input)
    layer = graph.linear(relu, map)
    model, last = linearised(layer, [-1] * blocks, [3] * blocks, prune=True), FIRST + blocks - 1
    halved = {relu: Hint(ALL, np.full((1, 1, blocks), 0.5), model.bounds[graph.input])}
    assert np.allclose(
        [model.lower_elements(layer, last, ONE[0], ALL, each) for each in (None, halved)], [[[-2]], [[-1]]]
    )


def test_a_pruned_pass_finds_each_operand_of_a_concatenation():
    graph = Graph(2)
    node = graph.concat([graph.input, -graph.input])
    assert np.isclose(linearised(node, [1, 3], [2, 4], prune=True).lower_elements(node, FIRST + 3, ONE[0], ALL), -4)


@pytest.mark.parametrize(("fraction", "tilt"), [(0.0, -1), (0.5, 0), (1.0, 1)])
def test_a_hint_gives_a_factor_its_tilt_and_its_bounds_in_each_box(fraction, tilt):
    x = Graph(2).input
    walk = Pass(linearised(x, [-1, -2], [1, 2]), {}, ALL)
    bounds, tilts = walk._factor(x, Hint(np.array([1]), fraction * ONE, Interval(np.zeros((3, 1)), np.ones((3, 1)))))
    assert (bounds.lo.tolist(), bounds.hi.tolist(), tilts.tolist()) == ([[[-1, 0]]] * 3, [[[1, 1]]] * 3, [[[0, tilt]]])


def test_a_factor_without_a_hint_is_not_tilted():
    x, y = (graph := Graph(2)).elements(graph.input)
    model = linearised(x * y, [0, 0], [1, 1])
    assert np.isclose(model.lower({x * y: ONE}, hints={x * y: Tilts(None, None)}), -0.5)


def sum_in_a_ball(size):
    """5 plus the sum of two inputs, in a ball of radius `size` around 0 and in the box that just holds it."""
    graph = Graph(5, Ball(np.ones(2)))
    node = graph.linear(graph.gather(graph.input, [0, 1]), Matrix(np.ones((2, 1))), np.full(1, 5.0))
    return node, linearised(node, [-size, -size, 0, 0, size], [size, size, 0, 0, size], prune=True)


def test_a_pass_ends_in_the_ball_if_that_is_tighter():
    node, model = sum_in_a_ball(1.0)
    assert np.allclose(model.lower({node: np.array([[[1.0], [-1]]])}), [5 - 2**0.5, -5 - 2**0.5])


@pytest.mark.parametrize(("size", "in_ball"), [(1.0, 0.0), (1e-30, 1.0)])
def test_the_end_in_a_ball_is_charged_and_rounded_down(monkeypatch, size, in_ball):
    monkeypatch.setattr(Ball, "lower", lambda *_: in_ball)
    node, model = sum_in_a_ball(size)
    found = Pass(model, {}, ALL)._lower_in_ball(node.graph.input, SparseRows(-ONE, FIRST[0]), node.graph.ball)
    assert in_ball - found >= model.gamma / 2 * size
