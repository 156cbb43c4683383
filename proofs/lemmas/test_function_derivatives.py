"""Lemma `derivatives`: each function's two formulas are the derivatives of its definition."""

from functools import partial

import pytest
import sympy

from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import FUNCTIONS, Power
from outward.kernel.graph.functions.activations import GeluTanh, Mish, Sigmoid
from outward.kernel.graph.functions.analytic import Acos, Sqrt

from .algebra import definition, demand_equal, expression
from .controls import controls

X = sympy.Symbol("x", real=True)
SMOOTH = [f for f in FUNCTIONS.values() if f.smooth] + [Power(n) for n in (2, 3, 4, 7)]


def rational_form(value):
    """Cancels, with one symbol for the exponential of gelu_tanh's cubic, which sympy would otherwise take apart."""
    cubic = [e for e in value.atoms(sympy.exp) if sympy.expand(e.args[0]).has(X**3)]
    if cubic:
        unit = sympy.expand(cubic[0].args[0])
        value = value.xreplace({e: sympy.Symbol("e") ** sympy.simplify(e.args[0] / unit) for e in cubic})
    return sympy.expand(sympy.numer(sympy.together(value)))


@pytest.mark.parametrize("function", SMOOTH, ids=lambda function: function.name)
def test_the_table_of_derivatives(monkeypatch, function):
    x = Graph(1).input
    y = x.graph.apply(function, x)
    for order, rule in enumerate((function.first, function.second), 1):
        demand_equal(expression(rule(x, y), {x: [X]}), [definition(function)(X).diff(X, order)], rational_form)


def of(function):
    return partial(test_the_table_of_derivatives, function=function())


test_controls = controls(
    (of(Sigmoid), Sigmoid, "second", "1 - 2 * y", "1 - y"),
    (of(Sqrt), Sqrt, "second", "/ 4", "/ 2"),
    (of(Acos), Acos, "second", "-(x * ", "(x * "),
    (of(Mish), Mish, "gate_curvature", "1 + 2 * ", "1 + "),
    (of(GeluTanh), GeluTanh, "_logit", "* 44715", "* 44751"),
)
