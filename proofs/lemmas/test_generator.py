"""Lemma `generator`: the generator, the Stratonovich correction and the division by a mass matrix.

Each coefficient is a ranged parameter, and so a symbol. LW reads only W's Taylor polynomial of degree 2, and that of
g of degree 1, so such polynomials stand for every function of two states.
"""

import re
from functools import partial

import pytest
import sympy

from outward.claims.systems.dynamics import Dynamics
from outward.claims.systems.system import Aim, System

from .algebra import demand_equal, expression
from .controls import controls

W = "w1*x + w2*y + w3*x**2 + w4*x*y + w5*y**2"


def table(pattern, rows, columns):
    return tuple(tuple(pattern.replace("#", f"{i}{j}") for j in range(columns)) for i in range(rows))


def dynamics_of(states, **fields):
    """With the drift (f0, f1, …). Also gives a function that reads its nodes."""
    drift = tuple(f"f{i}" for i in range(len(states)))
    parameters = dict.fromkeys(re.findall(r"[a-z]\d+", f"{W} {drift} {fields}"), ("-1", "1"))
    region = dict.fromkeys(states, ("-1", "1"))
    dynamics = Dynamics(System(tuple(states), drift, region, Aim("stability"), parameters=parameters, **fields))
    given = {dynamics.graph.input: sympy.symbols([*states, *dynamics.ranged])}
    return dynamics, lambda *nodes: expression(dynamics.graph.concat(nodes), given)


def matrix(rows):
    return sympy.Matrix([[sympy.sympify(text) for text in row] for row in rows])


@pytest.mark.parametrize("calculus", ["ito", "stratonovich"])
def test_the_generator(monkeypatch, calculus):
    """Itô: ∇W·f + ½ tr(gᵀ Hess W g). Stratonovich: the chain rule holds, so LW = fW + ½ Σ gₖ(gₖW) as vector fields."""
    rows, states = table("a# + b#*x + c#*y", 2, 2), sympy.symbols("x y")
    dynamics, read = dynamics_of("xy", diffusion=rows, calculus=calculus)
    w, f, g = matrix([[W]]), matrix([["f0"], ["f1"]]), matrix(rows)
    if calculus == "ito":
        noise = (g.T * sympy.hessian(w, states) * g).trace()
    else:
        noise = sum(((w.jacobian(states) * g[:, k]).jacobian(states) * g[:, k])[0] for k in range(2))
    demand_equal(read(dynamics.generator(dynamics.formula("W", W))), [(w.jacobian(states) * f)[0] + noise / 2])


@pytest.mark.parametrize(
    "mass", [table("m#", 2, 2), table("m#", 3, 3), (("0", "m1"), ("m2", "m3"))], ids=["2", "3", "exchanged"]
)
def test_elimination_solves_for_the_drift_and_the_noise(monkeypatch, mass):
    count = len(mass)
    dynamics, read = dynamics_of("xyz"[:count], mass=mass, forcing=table("g#", count, 1))
    field = sympy.QQ.frac_field(*sympy.symbols(dynamics.ranged))

    def cancel(entry):
        return field.to_sympy(field.from_sympy(entry))

    demand_equal(matrix(mass) * read(*dynamics.drift), sympy.symbols(f"f:{count}"), cancel)
    demand_equal(matrix(mass) * read(*dynamics.noise[0]), matrix(dynamics.system.forcing), cancel)
    demand_equal(read(*dynamics.equations), [0] * count, cancel)
    pivots = sympy.prod(read(*dynamics.pivots))
    demand_equal([(pivots * matrix(mass).det()) ** 2], [1], cancel)


solved = partial(test_elimination_solves_for_the_drift_and_the_noise, mass=table("m#", 2, 2))
test_controls = controls(
    (partial(test_the_generator, calculus="ito"), Dynamics, "generator", "]) / 2", "])"),
    (partial(test_the_generator, calculus="ito"), Dynamics, "generator", "in self.noise]", "in self.noise[:1]]"),
    (solved, Dynamics, "_solve", "entry - row[k] * top", "entry + row[k] * top"),
)
