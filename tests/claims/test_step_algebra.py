"""The parts that a mean after a step is made of: the laws, the rewriting of a graph, convexity, and their limits."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.integrate import quad

from outward.claims.systems.discrete import dynamics, rewriting
from outward.claims.systems.discrete.convexity import is_convex
from outward.claims.systems.discrete.laws import Exponential, Normal, Uniform
from outward.claims.systems.discrete.rewriting import Factor, NotPolynomial, Rewriter
from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.points import bounds_on
from system_claims import FOG, FOGGY_ENDS, claim

LAWS = {
    Normal: (lambda z: math.exp(-z * z / 2) / math.sqrt(2 * math.pi), -40, 40),
    Uniform: (lambda z: 0.5, -1, 1),
    Exponential: (lambda z: math.exp(-z - 1), -1, 200),
}
NORMAL, UNIFORM, EXPONENTIAL = {"normal": ["0", "1"]}, {"uniform": ["-1", "1"]}, {"exponential": "1"}
RARE = {"theta": "0.01", "a": "0.5", "b": "1"}


def bounds(node, *point):
    return bounds_on(node, Interval.of(np.array([point or [0.0]])))[0, 0]


def stepped(kind="stability", step="x/2 + v", **changes):
    return claim(kind, **{"drift": [], "diffusion": None, "step": [step], "noise": {"v": NORMAL}} | changes)


@pytest.mark.parametrize("kind", LAWS)
def test_the_integrals_of_a_law(kind):
    law, (density, least, most), window, rate = kind(Graph(1)), LAWS[kind], Fraction(3, 4), Fraction(2, 5)
    for k in range(7):
        in_window = quad(lambda z, k=k: z**k * density(z), *law.ends(window))[0]
        tilted = quad(lambda z, k=k: z**k * math.exp(0.4 * z) * density(z), least, most)[0]
        assert bounds(law.integral(k, window)).midpoint() == pytest.approx(in_window, abs=1e-10)
        assert bounds(law.tilted_moment(k, rate)).midpoint() == pytest.approx(tilted)


@pytest.mark.parametrize(
    ("noise", "lo", "hi"),
    [({"uniform": ["2", "5"]}, 2, 5), ({"exponential": "4"}, 0, math.inf), ({"uniform": ["2", "2"]}, 2, 2)],
)
def test_a_noise_may_have_any_value_of_its_support(noise, lo, hi):
    found = bounds(stepped(step="v", noise={"v": noise}).theorem.dynamics.next[0])
    assert (found.lo, found.hi) == pytest.approx((lo, hi))


def test_a_noise_may_be_certain():
    assert bounds(stepped(noise={"v": {"normal": ["3", "0"]}}).theorem.LW).midpoint() == pytest.approx(9)


def test_a_node_that_is_replaced_is_not_looked_into():
    graph = Graph(1)
    x, rewriter = graph.input, Rewriter()
    wave = graph.apply("sin", x)
    assert rewriter.substituted([wave + x], {wave: graph.node(2), x: graph.node(3)}) == [graph.node(5)]
    first, second = rewriter.expanded([x, wave], [x, wave])
    assert first[Factor(0),] is second[Factor(1),] is graph.node(1)


def test_only_the_exponential_of_something_affine_expands():
    graph = Graph(1)
    x = graph.input
    assert Rewriter().expanded([graph.apply("exp", 2 * x)], [x])[0].keys() == {(), (Factor(0, Fraction(2)),)}
    for node in (graph.apply("exp", x**2), graph.apply("sin", x), graph.apply("exp", graph.concat([x, x]))):
        with pytest.raises(NotPolynomial):
            Rewriter().expanded([node], [x])


def test_the_limit_on_the_degree(monkeypatch):
    monkeypatch.setattr(rewriting, "MAX_DEGREE", 3)
    x = Graph(1).input
    assert Rewriter().expanded([x**3, x**2 * x], [x])
    with pytest.raises(InputError, match="passes degree 3"):
        Rewriter().expanded([(x + 1) ** 2 * x**2], [x])


@pytest.mark.parametrize(
    ("W", "convex"),
    [
        *[(W, True) for W in ("(2*x - p)**4 + x", "p*x**2", "(x**2 + 1)**3", "exp(x**2)", "max(x, x**2)", "x*x*3")],
        *[(W, True) for W in ("cosh(x) + abs(x)", "x*(x + 1)", "x**4 - x", "abs(x)**3")],
        *[(W, False) for W in ("x**3", "(x**2 - 1)**2", "(p - 1.5)*x**2", "x**2 - x**4", "abs(x**2 - 1)", "min(x, 1)")],
        *[(W, False) for W in ("exp(-x**2)", "cosh(x**2 - 2)", "tanh(x)**2", "x**2*x", "-max(x, 0)", "sqrt(abs(x))")],
        *[(W, False) for W in ("exp(sin(x))", "max(x, sin(x))", "tanh(x)")],
    ],
)
def test_convexity_is_claimed_only_where_it_holds(W, convex):
    assert stepped(step="x/2", W=W, parameters={"p": ["1", "2"]}, noise=None).theorem.is_convex == convex


def test_a_vector_is_convex_only_if_each_element_is():
    names = stepped(parameters={"p": ["1", "2"]}).theorem.dynamics
    graph, x = names.graph, names.inputs[0]
    for vector in [
        graph.apply("sin", graph.concat([x, x])),
        graph.apply("sin", graph.gather(graph.input, [1, 0])),
        graph.constant(np.array([1.0, -1.0])) * x**2,
    ]:
        assert not is_convex(graph.gather(vector, [1]), names)


THIRD = Fraction(1, 3)


def test_the_slabs_beyond_the_faces_hold_their_exact_ends():
    def slabs(lo, hi, **changes):
        return {face.side: slab for face, slab in stepped(**changes).theorem.slabs(((lo, hi),)).items()}

    found = slabs(-1 - THIRD, 1 + THIRD)
    assert found["lower"].lo.item() < -1 - THIRD and found["upper"].hi.item() > 1 + THIRD
    assert slabs(-THIRD, THIRD, region={"x": ["-1/3", "1/3"]}) == {}
    found = slabs(Fraction(-3, 4), Fraction(3, 4), region=FOGGY_ENDS)
    assert (found["lower"].hi.item(), found["upper"].lo.item()) == pytest.approx((-0.5, 0.5))


PLANE = {"states": ["x", "y"], "region": {"x": ["-1", "1"], "y": ["-1", "1"]}, "noise": {"u": NORMAL, "v": NORMAL}}


def plane(*step, **changes):
    return claim("stability", **{"drift": [], "diffusion": None, "step": list(step), **PLANE} | changes)


@pytest.mark.parametrize(("W", "norm"), [("x**2 + y**2", 1), ("(x + 2*y)**2", 5)])
def test_the_curvature_is_the_lesser_of_two_norms(W, norm):
    assert norm <= plane("x + u", "y + v", W=W).theorem.curvature_in_noise() < 1.000001 * norm


def cut(window="1", cells=None):
    return {"window": window, "cells": cells}


TWO = {"u": NORMAL, "v": NORMAL}
THREE = {**TWO, "w": NORMAL}
WINDOW = {"cuts": {"v": cut("7")}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"noise": dict.fromkeys("tuvw", NORMAL)}, "noise: there are more than 3"),
        ({"cuts": {"v": cut("1", ["0.1", "0.2", "0.3", "0.4"])}}, "more than 4 cells"),
        ({"noise": THREE, "cuts": {"u": cut("1", ["0.5"]), "v": cut("1", ["0.5"])}}, "more than 8 combinations"),
        ({"noise": TWO, "cuts": {"v": cut("1", ["0.1", "0.2", "0.3"])}}, None),
        ({"noise": {"u": NORMAL, "v": EXPONENTIAL}, "cuts": {"u": cut("1", ["0.1", "0.5"]), "v": cut("1", [])}}, None),
        ({"cuts": {"v": cut("1", ["1e-7"])}}, "more than six decimals"),
        *[({"W": f"exp({rate}*x)"}, "too many digits") for rate in ("1e60", "-1e60", "1e-60")],
        ({"noise": {"v": {"normal": ["0", FOG]}}}, "must be at least 0"),
        ({"noise": {"v": {"uniform": ["2", "1"]}}}, "the lower end first"),
        ({"noise": {"u": EXPONENTIAL, "v": NORMAL}, "rare": RARE}, "for normal and uniform noises"),
        ({"noise": TWO, **WINDOW, "rare": RARE}, "cut every noise or none"),
        ({"step": "x + exp(v - v)*v", **WINDOW, "rare": RARE}, None),
        ({"cuts": {"v": cut("0.1")}, "rare": RARE}, "the windows are too narrow"),
        ({"step": "x + v*exp(1000*x)", "rare": RARE}, "no finite bound"),
        ({"rare": {**RARE, "theta": "0"}}, "θ must be above 0"),
        ({"rare": {**RARE, "theta": "0.5"}}, "small enough for the moment to exist"),
        ({"W": "x**2 + exp(1000*p)", "parameters": {"p": ["0", "1"]}}, None),
        ({"W": "x**2 + exp(1000*p)", "parameters": {"p": ["0", "1"]}, **WINDOW}, "give W no bound"),
        ({**WINDOW, "invariant": "0", "margin": "0"}, "invariant: it needs a margin"),
        *[({"moment": {"power": 2, "growth": "1"}, key: "0"}, "moment: it needs a margin") for key in ("m", "margin")],
        ({"moment": {"power": 64, "growth": "1"}, "step": "x/2"}, None),
        *[({**WINDOW, "landing": [side]}, "an end is too large") for side in (["-1e400", "0"], ["0", "1e400"])],
    ],
)
def test_what_passes_a_limit_is_refused(monkeypatch, changes, message):
    for name, limit in {"MAX_STATES": 3, "MAX_CELLS": 4, "MAX_OUTCOMES": 8}.items():
        monkeypatch.setattr(dynamics, name, limit)
    if message is None:
        assert stepped(**changes).obligations
    else:
        with pytest.raises(InputError, match=message):
            stepped(**changes).obligations  # noqa: B018


def test_a_condition_on_the_states_is_for_each_of_them():
    with pytest.raises(InputError, match="affine in the noise"):
        plane("x + u", "y + v**2", rare=RARE).obligations  # noqa: B018
    with pytest.raises(InputError, match="an end is too large"):
        plane("x", "y").theorem.slabs(((Fraction(0), Fraction(1)), (Fraction(0), Fraction(10**400))))


def test_no_slope_is_taken_of_an_exponential():
    names = stepped(**WINDOW).theorem.dynamics
    with pytest.raises(InputError, match="must be a polynomial in the noise"):
        names.steepness(names.formula("", "exp(x)"))


def test_a_compounded_risk_is_rounded_up():
    stated = stepped("safety", a="0.1", b="1", c="0", horizon="10", growth_rate="0.125")
    assert stated.theorem.risk(stated.witness) >= Fraction(9, 8) ** 10 / 10
