"""Passes in float32 bound the exact values, and are nearly as tight as those in float64."""

from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from hypothesis import given

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import CEILING32
from outward.kernel.arithmetic.steps import Step
from outward.kernel.enclosures import single_precision
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.linear import ALL, Linearisation
from outward.kernel.enclosures.single_precision import SinglePrecision
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import Lines, ancestors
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


def in_float32(node, lo, hi):
    nodes = ancestors([node])
    boxes = Interval(*(np.full((1, node.graph.input.size), float(end)) for end in (lo, hi)))
    return SinglePrecision(Linearisation(nodes, enclose(nodes, {node.graph.input: boxes}), prune=True), {})


def numbers(*values):
    return [np.full((1, 1, 1), float(value)) for value in values]


def test_a_step_has_every_term_of_its_lemma(monkeypatch):
    """The floor and both γ are made large, so that each term shows. x is −4 ± 1, and has two readers."""
    floor, double = 0.125, 0.01
    monkeypatch.setattr(single_precision, "FLOOR32", floor)
    monkeypatch.setattr(single_precision, "gamma", lambda terms: double * terms)
    monkeypatch.setattr(single_precision, "gamma32", lambda terms: 0.1 * terms)
    x = Graph(1).input
    model = in_float32(total := (node := x.graph.apply("abs", x)) + x, -5, -3)
    model.double._steps[node] = Step(*numbers(7, -2, 1), Lines(*numbers(0.5, 0.25)))  # radius, centre and credit
    size = 0.1 * (node.fan_out + 2) * (1 + floor) + double * 4
    rounding = ((0.5 + 0.25) * size + floor * size + double * 2) * (1 + double)
    step = model.step(node)
    assert np.isclose(step.radius, (7 - 1 + 0.25 * 4 + rounding + floor) * 1.1) and model.reference(node) == -4
    assert step.slopes.mean.dtype == np.float32
    assert np.isclose(model._underflows.hi, 2 * floor * (step.radius + model.step(x).radius))
    deviations = (9 + floor) + (1 + floor)
    assert model.step(total).radius >= 0.1 * (total.fan_out + 2) * deviations * (1 + floor) * 1.1


def test_the_gap_between_two_lines_at_the_reference_is_rounded_up():
    x, half_gap = Graph(1).input, 0.1 * 2**60
    model = in_float32(node := x.graph.apply("abs", x), 3, 3)
    model.double._steps[node] = Step(*numbers(3 * half_gap), slopes=Lines(*numbers(0, half_gap)))
    with mock.patch.object(model, "_rounding", lambda *_: 0.0):
        assert model.step(node).radius.item() >= Fraction(3 * half_gap) - 3 * Fraction(half_gap) > 0


def bound_from(deviation, underflows, blocks=1, is_source=False):
    """Of a layer whose reference is 6 and whose radius is 1, given what the rest of the pass finds."""
    graph = Graph(blocks)
    model = in_float32(layer := graph.linear(graph.input, Matrix(np.full((1, 1), 2.0), blocks)), 3, 3)
    model.sources |= {layer} if is_source else set()
    model._steps[layer] = model.step(layer)._replace(radius=np.ones((1, 1, blocks), np.float32))
    model._underflows = Interval(np.zeros((1, 1)), np.full((1, 1), underflows))
    with mock.patch.object(single_precision.Pass, "lower", lambda *_: np.full((1, 1), deviation)):
        return model.lower_elements(layer, np.zeros((1, 1), int), np.ones((1, 1)), ALL).item()


def test_a_bound_is_the_reference_less_every_charge():
    assert 2.5 - 1e-9 < bound_from(-2.0, 0.5) < 2.5
    for route in ({"blocks": 2}, {"is_source": True}):  # on which the pass itself takes the layer's step
        assert np.isclose(bound_from(-2.0, 0.5, **route), 3.5)
    assert np.isnan([bound_from(-CEILING32, 0.0), bound_from(0.0, CEILING32)]).all()
