"""A backward pass over the bounds of affine forms holds the exact value, and is tighter than either pass alone."""

import numpy as np
import pytest
from hypothesis import given

from onnx_models import as_model, lowered, mlp
from outward.claims.networks.lowering import lower
from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.enclosures import two_passes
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
from small_claims import chain
from written_obligations import never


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


@pytest.mark.parametrize(("text", "least", "most"), [("x*(-3*x)", -3, 0), ("x*(2*x + y)", -1 / 3, 3), ("x*y", -1, 1)])
def test_a_product_of_values_that_move_together_keeps_its_sign(text, least, most):
    graph = Graph(2)
    product = parse_formula(text, graph, dict(zip("xy", graph.elements(graph.input), strict=True)))
    model = TwoPasses(ancestors([product]), {graph.input: Interval(-np.ones((1, 2)), np.ones((1, 2)))})
    low, negated_upper = model.lower({product: np.array([[[1.0], [-1.0]]])})[0]
    assert least - 1e-9 < low <= least and most <= -negated_upper < most + 1e-9


def test_the_errors_of_values_that_enter_layers_cancel_with_themselves_and_not_with_each_other():
    graph = Graph(1)
    x = graph.elements(graph.input)[0]

    def mixed(first, second, weights):
        return lower(chain(2, ("MatMul", weights)), graph.concat([first, second]))

    a, b = mixed(x**2, x, [[1, 1], [0, 1]]), mixed(graph.apply("abs", x), x, [[1, 1], [0, 0]])
    (a0, a1), b0 = graph.elements(a), graph.elements(b)[0]
    target = graph.concat([a1 - a0 - x, a0 - b0])
    bounds = TwoPasses(ancestors([target]), {graph.input: Interval(-np.ones((1, 1)), np.ones((1, 1)))}).bounds[target]
    assert abs(bounds[0, 0]).hi < 1e-9
    assert bounds.lo[0, 1] <= -0.25


def test_it_uses_the_bounds_that_a_cell_has():
    graph = Graph(1)
    inner = parse_formula("x + 1", graph, {"x": graph.input})
    square = inner**2
    known = {graph.input: Interval(np.array([[-4.0]]), np.array([[4.0]])), inner: Interval.of(np.array([[1.0]]))}
    assert TwoPasses(ancestors([square]), known).bounds[square].lo.item() > 0.99


@pytest.mark.parametrize(("p", "remainder"), [(2.0, (0.0, 0.0)), (0.0, (1.0, 3.0))])
def test_a_product_is_charged_for_six_roundings(monkeypatch, p, remainder):
    monkeypatch.setattr(two_passes, "_product_of_deviations", lambda *_: Interval(*np.reshape(remainder, (2, 1, 1))))
    x, (lo, hi), gamma = Affine.of(Interval.of([[p]])), remainder, 1e-3
    step = two_passes._product_step(x, x, gamma)
    assert step.centre == (lo + hi) / 2 - p * p and step.radius >= (hi - lo) / 2 + 3 * gamma * (p * p + hi)


def test_forms_are_dropped_unless_a_search_keeps_them():
    obligation = never("sin(x*y) + x <= 0")
    nodes, known = obligation.nodes, {obligation.terms.graph.input: obligation.boxes}
    assert [list(TwoPasses(nodes, known, keep=keep).forms) for keep in (False, True)] == [nodes[-1:], nodes]
