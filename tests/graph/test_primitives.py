"""Each primitive keeps the contracts of `Node`, and the products and sums along an axis hold their exact values."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import given

from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.enclosures.affine import propagate
from outward.kernel.enclosures.exact import exact_value
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.linear import Linearisation
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.derivatives import Jets
from outward.kernel.graph.nodes import Node, ancestors, rational
from outward.kernel.proof.points import bounds_at
from outward_trainer.testing.oracle import assert_encloses, fractions, mp, reals
from outward_trainer.testing.strategies import hostile, point_in, rngs


def enclosures(node, boxes):
    nodes, known = ancestors([node]), {node.graph.input: boxes}
    bounds, seeds = enclose(nodes, known), np.vstack([np.eye(node.size), -np.eye(node.size)])
    found = Linearisation(nodes, bounds).lower({node: np.tile(seeds, (len(boxes.lo), 1, 1))})
    return [bounds[node], propagate(nodes, known).range(), Interval(found[:, : node.size], -found[:, node.size :])]


def random_boxes(rng, size):
    centre = hostile(rng, 2, size) if rng.random() < 0.4 else rng.normal(size=(2, size)) * rng.choice([1, 30, 1e4])
    radius = np.abs(rng.normal(size=(2, size))) * rng.choice([0, 1e-9, 0.1, 1, 50])
    return Interval(centre - radius, centre + radius)


def assert_holds(node, oracle, rng):
    boxes = random_boxes(rng, node.graph.input.size)
    found = enclosures(node, boxes)
    for box in range(2):
        exact = oracle(point_in(rng, boxes[box]))
        for bounds in found:
            assert_encloses(bounds[box], exact)


def matrix_product(rng):
    """Both factors read the same few inputs, so that their errors are not independent."""
    graph, (pairs, rows, inner, columns) = Graph(4), rng.integers(1, 4, 4).tolist()
    left, right = rng.integers(4, size=(pairs, rows, inner)), rng.integers(4, size=(pairs, inner, columns))
    factors = (graph.gather(graph.input, places) for places in (left, right))
    return graph.bilinear(*factors, pairs, rows, inner, columns), lambda x: (x[left] @ x[right]).ravel()


def log_sum_exp(x, length):
    runs = reals(x).reshape(-1, length)
    return np.array([max(run) + mp.log(sum(mp.exp(v - max(run)) for v in run if v - max(run) > -1e5)) for run in runs])


@given(rngs)
def test_a_matrix_product_is_enclosed(rng):
    node, oracle = matrix_product(rng)
    assert_holds(node, lambda x: oracle(fractions(x)), rng)
    point = fractions(rng.normal(size=4))
    assert list(exact_value(node, point)) == list(oracle(point))


@given(rngs)
def test_log_sum_exp_and_log_softmax_are_enclosed(rng):
    length = int(rng.integers(1, 4))
    graph = Graph(2 * length)
    assert_holds(graph.log_sum_exp(graph.input, length), lambda x: log_sum_exp(x, length), rng)
    node = graph.log_softmax(graph.input, length)
    assert_holds(node, lambda x: reals(x) - log_sum_exp(x, length).repeat(length), rng)


@pytest.mark.parametrize("scores", [[0.5, -1, 2], [900, 901, 899], [1, -3e38, 2], [40, 0, -1e9]])
def test_a_softmax_is_tight_whatever_its_scores(scores):
    graph, centre = Graph(3), np.array([scores], float)
    boxes = Interval(centre - 0.01, centre + 0.01)
    intervals, *linear = enclosures(graph.softmax(graph.input, 3), boxes)
    corners = np.where(np.eye(3), boxes.hi, boxes.lo), np.where(np.eye(3), boxes.lo, boxes.hi)
    powers = [np.exp(each - centre.max()) for each in corners]
    most, least = (each.diagonal() / each.sum(1) for each in powers)
    assert np.allclose([intervals.lo[0], intervals.hi[0]], [least, most], rtol=0, atol=1e-11)
    assert all((bounds.hi - bounds.lo <= most - least + 5e-4).all() for bounds in linear)


@given(rngs)
def test_sums_and_maxima_along_an_axis(rng):
    runs, length = rng.integers(1, 8, 2).tolist()
    graph, point = Graph(runs * length), fractions(rng.normal(size=(runs, length)))
    assert list(exact_value(graph.sums(graph.input, length), point.ravel())) == list(point.sum(1))
    assert list(exact_value(graph.maxima(graph.input, length), point.ravel())) == list(point.max(1))


def test_the_derivatives_of_a_product_of_matrices_and_of_a_softmax():
    graph, point, direction = Graph(4), [Fraction(n, 7) for n in (1, -2, 3, 5)], [2, -1, 3, 1]
    node = graph.gather(graph.log_softmax(graph.bilinear(graph.input, graph.input, 1, 2, 2, 2), 2), [2])
    t = sympy.Symbol("t")
    square = sympy.Matrix(2, 2, [x + t * v for x, v in zip(point, direction, strict=True)]) ** 2
    formula = square[1, 0] - sympy.log(sympy.exp(square[1, 0]) + sympy.exp(square[1, 1]))
    for order, found in enumerate(Jets(node).along(list(map(graph.node, direction)), second_order=True), 1):
        bounds = bounds_at(found, point)
        assert bounds.lo[0] <= formula.diff(t, order).subs(t, 0).evalf(40) <= bounds.hi[0] < bounds.lo[0] + 1e-9


def test_substitution_is_the_transpose_of_the_linear_part():
    rng, graph = np.random.default_rng(0), Graph(4)
    x, y = graph.input, graph.linear(graph.input, Matrix(rng.normal(size=(4, 4))))
    nodes = ancestors([graph.concat([graph.log_softmax(graph.bilinear(x, y, 1, 2, 2, 2), 2), x * y - x])])
    model = Linearisation(nodes, enclose(nodes, {x: Interval(np.zeros((1, 4)), np.full((1, 4), 0.1))}))
    for node in nodes[1:]:
        slopes, a = model.step(node).slopes, rng.normal(size=(1, 1, node.size))
        changes = {arg: rng.normal(size=(1, 1, arg.size)) for arg in node.args}
        forward = np.vdot(a, node.linear_part([changes[arg] for arg in node.args], slopes))
        assert np.isclose(forward, sum(np.vdot(b, changes[arg]) for arg, b in node.substitute(a, abs(a), slopes)))


@pytest.mark.parametrize(
    "evaluate",
    [
        lambda node, known: enclose(ancestors([node]), known),
        lambda node, known: propagate(ancestors([node]), known),
        lambda node, known: exact_value(node, [Fraction(1)]),
        lambda node, known: Jets(node).along([node.graph.node(1)]),
        lambda node, known: Linearisation(ancestors([node]), known | {node: Interval.of([[0.0]])}).step(node),
    ],
)
def test_every_evaluator_stops_at_a_primitive_that_lacks_its_method(evaluate):
    @dataclass(eq=False, repr=False)
    class Strange(Node):
        pass

    graph = Graph(1)
    with pytest.raises(NotImplementedError, match="Strange has no"):
        evaluate(graph.add(Strange, 1, [graph.input]), {graph.input: Interval.of([[1.0]])})


def test_numbers_may_stand_on_the_left_of_a_node():
    graph = Graph(1)
    assert exact_value(graph.concat([1 - graph.input, 2 / graph.input]), [Fraction(4)]).tolist() == [-3, 0.5]
    assert (rational(graph.node(3)), rational(graph.constant(np.ones(2)))) == (3, None)


def test_a_node_with_many_paths_to_it_is_visited_once():
    node = Graph(1).input
    for _ in range(60):
        node = node + -node
    assert len(ancestors([node])) == 121


def test_a_constant_is_joined_to_every_box():
    graph = Graph(1)
    assert enclosures(graph.concat([graph.input, graph.node(7)]), Interval.of([[1.0], [2]]))[0].lo.tolist() == [
        [1, 7],
        [2, 7],
    ]


def test_a_product_with_a_constant_matrix_has_a_derivative_and_a_maximum_has_none():
    graph = Graph(2)
    fixed, direction = graph.constant(np.array([2.0, 3])), [graph.node(1), graph.node(10)]
    for factors in ((fixed, graph.input), (graph.input, fixed)):
        assert exact_value(Jets(graph.bilinear(*factors, 1, 1, 2, 1)).along(direction)[0], [Fraction(0)] * 2) == 32
    with pytest.raises(InputError, match="two derivatives"):
        Jets(graph.known_at_least(graph.input, graph.zero))
