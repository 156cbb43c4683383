"""Passes in float32 bound the exact values, and are nearly as tight as those in float64."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import gamma32, to_float32_above
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.linear import ALL, Linearisation
from outward.kernel.enclosures.single_precision import SinglePrecision
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import ancestors
from outward_trainer.testing.graphs import RandomGraph
from outward_trainer.testing.oracle import assert_encloses, fractions
from outward_trainer.testing.strategies import rngs


def both_precisions(node, boxes):
    nodes = ancestors([node])
    double = Linearisation(nodes, enclose(nodes, {node.graph.input: boxes}), prune=True)
    elements = np.tile(np.arange(node.size), (len(boxes.lo), 1))
    signs = np.ones(elements.shape)
    return [
        Interval(model.lower_elements(node, elements, signs, ALL), -model.lower_elements(node, elements, -signs, ALL))
        for model in (SinglePrecision(double, {}), double)
    ]


@pytest.mark.soak
@pytest.mark.parametrize("wild", [False, True])
@given(rngs)
def test_a_float32_pass_holds_the_value(counts, wild, rng):
    case = RandomGraph(rng, wild, axes=True)
    boxes = case.boxes()
    single, _ = both_precisions(case.output, boxes)
    for box in range(2):
        if values := case.values(case.point_in(boxes[box])):
            counts["containment cases"] += assert_encloses(single[box], values[case.output])


def linear_network(rng, scales):
    """Its exact range is known, so a bound that misses any rounding is seen to be inside it."""
    graph, product = Graph(6), fractions(np.eye(6))
    node = graph.input
    for scale in scales:
        weights = rng.normal(size=(6, 6)) * scale
        node, product = graph.linear(node, Matrix(weights)), product @ fractions(weights)
    return node, product


@pytest.mark.parametrize("scales", [(1, 1, 1), (1e30, 1e-25, 1e-25), (1e-40, 1e25, 1e25), (1e40, 1e-45), (1e-30, 1e39)])
@given(rngs)
def test_rounding_underflow_and_overflow_are_all_charged(scales, rng):
    (node, product), centre = linear_network(rng, scales), rng.normal(size=(1, 6)) * rng.choice([0, 1, 1e6])
    boxes = Interval(centre - 1, centre + 1)
    ends = np.stack([fractions(end).T * product for end in (boxes.lo, boxes.hi)])
    assert_encloses(both_precisions(node, boxes)[0], [ends.min(0).sum(0), ends.max(0).sum(0)])


@pytest.mark.parametrize("function", ["relu", "tanh", "sigmoid"])
def test_float32_costs_little_however_far_the_box_is_from_the_origin(function):
    rng, graph = np.random.default_rng(0), Graph(20)
    weights, centre = rng.normal(size=(20, 20)), np.full((1, 20), 1e4)
    hidden = graph.apply(function, graph.linear(graph.input, Matrix(weights), -(centre @ weights)[0]))
    node = graph.linear(hidden, Matrix(rng.normal(size=(20, 3))))
    single, double = both_precisions(node, Interval(centre - 0.01, centre + 0.01))
    assert (single.hi - single.lo < 1.001 * (double.hi - double.lo)).all()


@pytest.mark.parametrize("terms", [1, 100, 4000])
def test_gamma32_covers_that_many_roundings_of_any_mode(terms):
    assert gamma32(terms) >= (1 + Fraction(1, 2**23)) ** (terms + 7) - 1
    assert np.isnan(gamma32(2**21))


@given(rngs)
def test_a_conversion_rounds_up(rng):
    x = np.ldexp(1 + rng.random(20), rng.integers(-60, 140, 20))
    assert (to_float32_above(x) >= x).all()
