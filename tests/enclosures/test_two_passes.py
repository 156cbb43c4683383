"""A backward pass over the bounds of affine forms holds the exact value, and is tighter than either pass alone."""

import numpy as np
import pytest
from hypothesis import given

from onnx_models import as_model, lowered, mlp
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.enclosures.affine import propagate
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.linear import Linearisation
from outward.kernel.enclosures.two_passes import TwoPasses
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.derivatives import Jets
from outward.kernel.graph.formulas import parse_formula
from outward.kernel.graph.nodes import ancestors
from outward_trainer.testing.graphs import RandomGraph
from outward_trainer.testing.oracle import assert_encloses, reals
from outward_trainer.testing.strategies import rngs


@pytest.mark.soak
@pytest.mark.parametrize("wild", [False, True])
@given(rngs)
def test_the_bounds_and_the_pass_hold_the_value(counts, wild, rng):
    case = RandomGraph(rng, wild, axes=True)
    boxes, seeds = case.boxes(), case.numbers(2, 3, case.output.size)
    model = TwoPasses(case.nodes, {case.graph.input: boxes}, None if rng.random() < 0.7 else np.zeros(1, int))
    found = model.lower({case.output: seeds})
    for box in range(2):
        if values := case.values(case.point_in(boxes[box])):
            for node in case.nodes:
                assert_encloses(model.bounds[node][box % len(model.bounds[node].lo)], values[node])
            assert_encloses(Interval(found[box], np.inf), reals(seeds[box]) @ values[case.output])
            counts["containment cases"] += int(np.isfinite(found[box]).sum())


def test_it_is_tighter_than_either_pass_on_the_slope_of_a_network():
    output = lowered(as_model(mlp([2, 32, 32, 1], "Tanh").proto()))
    graph = output.graph
    x, y = graph.elements(graph.input)
    slope = Jets(output).along([y, -x])[0]
    nodes, known = ancestors([slope]), {graph.input: Interval(np.array([[0.2, 0.4]]), np.array([[0.4, 0.6]]))}
    seeds = {slope: np.array([[[1.0], [-1.0]]])}
    width = -TwoPasses(nodes, known).lower(seeds).sum()
    assert 0 < width < 0.7 * propagate(nodes, known).range().width().hi.item()
    assert width < 0.7 * -Linearisation(nodes, enclose(nodes, known)).lower(seeds).sum()


def test_it_uses_the_bounds_that_a_cell_has():
    graph = Graph(1)
    inner = parse_formula("x + 1", graph, {"x": graph.input})
    square = inner**2
    known = {graph.input: Interval(np.array([[-4.0]]), np.array([[4.0]])), inner: Interval.of(np.array([[1.0]]))}
    assert TwoPasses(ancestors([square]), known).bounds[square].lo.item() > 0.99
