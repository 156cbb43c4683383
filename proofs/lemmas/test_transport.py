"""Lemma `transport`: a learned model's T is invertible, T(x*) = 0, and its noise is J_T·Σ, for any networks."""

from fractions import Fraction

import numpy as np
import pytest
import sympy

from outward.claims.systems import transport
from outward.claims.systems.dynamics import Dynamics
from outward.claims.systems.system import Aim, Coupling, Learned, System
from outward.claims.systems.transport import Transport
from outward.kernel.graph.builder import Graph

from . import algebra
from .algebra import Unknown, demand_equal, expression
from .controls import controls

X = sympy.symbols("p q")
NOISE, MASS = (("p",), ("1",)), (("2", "p"), ("0", "3"))


def learned(monkeypatch, **noise):
    """Two states, each moved once. A network is named by a letter, and stands for any smooth function."""
    monkeypatch.setattr(transport, "lower", lambda letter, x: x.graph.apply(Unknown(letter), x))
    monkeypatch.setitem(algebra.DEFINITIONS, "tanh", sympy.tanh)
    couplings = (Coupling((0,), Fraction(2), "a", "b"), Coupling((1,), Fraction(3), "c", "d"))
    rest, scales, matrix = (Fraction(1, 3), Fraction(-2)), (Fraction(5), Fraction(-1, 7)), np.array([[0, 2], [3, 1]])
    return Learned(("p", "q"), rest, scales, couplings, matrix, Fraction(11), Fraction(0), "plant", **noise)


def test_the_inverse_is_one_on_both_sides(monkeypatch):
    graph = Graph(2)
    change, inputs = Transport(learned(monkeypatch), graph), graph.elements(graph.input)
    there_and_back = graph.concat(change.inverse(graph.elements(change.forward(inputs))))
    for identity in (there_and_back, change.forward(change.inverse(inputs))):
        demand_equal(expression(identity, {graph.input: X}, sympy.expand), X)


def test_the_rest_point_goes_to_zero(monkeypatch):
    graph, model = Graph(2), learned(monkeypatch)
    image = Transport(model, graph).forward(graph.elements(graph.input))
    demand_equal(expression(image, {graph.input: sympy.sympify(model.rest)}), [0, 0])


@pytest.mark.parametrize("mass", [None, MASS], ids=["diffusion", "forcing"])
def test_the_noise_is_pushed_forward(monkeypatch, mass):
    """At y = T(x), it is J_T(x)·E(x)⁻¹·Σ(x)."""
    model, region = learned(monkeypatch, diffusion=NOISE, mass=mass), dict.fromkeys("yz", ("-1", "1"))
    dynamics = Dynamics(System(("y", "z"), ("-y", "-z"), region, Aim("stability"), learned=model))
    graph = dynamics.graph
    y = expression(Transport(model, graph).forward(dynamics.inputs), {graph.input: X}, sympy.expand)
    noise = expression(graph.concat(dynamics.noise[0]), {graph.input: list(y)}, sympy.expand)
    demand_equal(noise, y.jacobian(X) * sympy.Matrix(mass or sympy.eye(2)).inv() * sympy.Matrix(NOISE))


def pushed(monkeypatch):
    test_the_noise_is_pushed_forward(monkeypatch, None)


test_controls = controls(
    (test_the_inverse_is_one_on_both_sides, Transport, "_coupled", "-layer.bound if undo", "layer.bound if undo"),
    (test_the_rest_point_goes_to_zero, Transport, "forward", "v - origin", "v"),
    (pushed, Transport, "push", "self._stages(y)", "self._stages(y)[1:]"),
)
