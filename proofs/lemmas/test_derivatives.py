"""Lemma `jets`: one step of the jets for each primitive, on operands that are unknown."""

from functools import partial

import numpy as np
import pytest
import sympy

from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.derivatives import Jets
from outward.kernel.graph.nodes import LogSumExp, Product

from .algebra import Unknown, demand_equal, expression
from .controls import controls

X, Y, V, W = sympy.symbols("x y v w")
PRIMITIVES = {
    "sum": lambda graph, a, b: graph.sum([a, b, graph.node(3)], [1, -1, 1]),
    "product": lambda graph, a, b: a * b,
    "bilinear": lambda graph, a, b: graph.bilinear(graph.concat([a, b]), graph.concat([b, a * b]), 1, 1, 2, 1),
    "log-sum-exp": lambda graph, a, b: graph.log_sum_exp(graph.concat([a, b]), 2),
    "log-softmax": lambda graph, a, b: graph.log_softmax(graph.concat([a, b]), 2),
    "square": lambda graph, a, b: a * a,
    "function": lambda graph, a, b: graph.apply(Unknown("f"), a),
    "concat": lambda graph, a, b: graph.concat([a, graph.constant(np.array([1.0, 2.0])), b]),
    "gather": lambda graph, a, b: graph.gather(graph.concat([a, b]), [1, 0, 1]),
    "linear": lambda graph, a, b: graph.linear(graph.concat([a, b]), Matrix(np.array([[2, 3], [5, 7]])), np.ones(2)),
}


@pytest.mark.parametrize("name", PRIMITIVES)
def test_a_step_of_the_jets(monkeypatch, name):
    """Along the direction, the operands have any value, slope and curvature. So induction gives every graph."""
    graph, symbols = Graph(4), [X, Y, V, W]
    x, y, *direction = graph.elements(graph.input)
    target = PRIMITIVES[name](graph, graph.apply(Unknown("a"), x), graph.apply(Unknown("b"), y))
    expected = expression(target, {graph.input: symbols})
    for jet in Jets(target).along(direction, second_order=True):
        expected = expected.jacobian([X, Y]) * sympy.Matrix([V, W])
        demand_equal(expression(jet, {graph.input: symbols}), expected, lambda value: sympy.cancel(sympy.expand(value)))


test_controls = controls(
    (partial(test_a_step_of_the_jets, name="log-sum-exp"), LogSumExp, "curvature", ") - self", ") + self"),
    (partial(test_a_step_of_the_jets, name="product"), Product, "curvature", "2 * (", "("),
    (
        partial(test_a_step_of_the_jets, name="function"),
        Jets,
        "along",
        "node.tangent(dd) if accelerates else zero",
        "zero",
    ),
)
