"""Lemmas `shapes` and `gates`: on the whole real line, each function bends as its arcs say, and turns where it says.

sympy writes f″ as a positive factor times a simpler `bracket`, and interval arithmetic finds the sign of that.
"""

from functools import partial, reduce
from itertools import pairwise
from operator import add, mul
from types import SimpleNamespace

import numpy as np
import pytest
import sympy
from sympy import Rational, exp, oo, pi, sqrt

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import FUNCTIONS, Power, analytic
from outward.kernel.graph.functions.activations import Elu, Gated, Gelu, Mish, Silu, Softplus
from outward.kernel.graph.functions.analytic import Asin, Wave
from outward.kernel.graph.functions.piecewise import HardSwish
from outward.kernel.graph.functions.shapes import CONVEX, between

from .algebra import definition, demand_equal, expression
from .controls import Refuted, controls, demand
from .test_elementary import iv
from .test_function_derivatives import X, rational_form

DOMAINS = {"positive": (0, np.inf), "nonnegative": (0, np.inf), "between -1 and 1": (-1, 1)}
ANYWHERE = Interval.of(0.0)  # only a wave's arcs depend on the argument


def sigmoid(x):
    return 1 / (1 + exp(-x))


def gelu_tanh_parts():
    scale, cubic = sqrt(8 / pi), Rational("0.044715")
    logit, slope = scale * (X + cubic * X**3), scale * (1 + 3 * cubic * X**2)
    factor = sigmoid(logit) * sigmoid(-logit) * slope**2
    return factor, 4 / slope - 2 * scale / slope**2 - X * (2 * sigmoid(logit) - 1)


MISH_GATE = 1 - 2 / ((1 + exp(X)) ** 2 + 1)
CURVATURES = {  # (factor, bracket)
    "exp": (exp(X), 1),
    "log": (X**-2, -1),
    "sqrt": (sqrt(X) ** -3 / 4, -1),
    "reciprocal": (2 * X**-4, X),
    "tanh": (8 * sigmoid(2 * X) * sigmoid(-2 * X), 1 - 2 * sigmoid(2 * X)),
    "sigmoid": (sigmoid(X) * sigmoid(-X), 1 - 2 * sigmoid(X)),
    "erf": (4 / sqrt(pi) * exp(-(X**2)), -X),
    "atan": (2 / (1 + X**2) ** 2, -X),
    "asin": (sqrt(1 - X**2) ** -3, X),
    "acos": (sqrt(1 - X**2) ** -3, -X),
    "sinh": (exp(-X) / 2, exp(2 * X) - 1),
    "cosh": ((exp(X) + exp(-X)) / 2, 1),
    "softplus": (sigmoid(X) * sigmoid(-X), 1),
    "silu": (sigmoid(X) * sigmoid(-X), 2 - X * (2 * sigmoid(X) - 1)),
    "gelu": (exp(-(X**2) / 2) / sqrt(2 * pi), 2 - X**2),
    "gelu_tanh": gelu_tanh_parts(),
    "mish": ((1 - MISH_GATE**2) * sigmoid(X), 2 + X * (1 - sigmoid(X) * (1 + 2 * MISH_GATE))),
    **{f"power {n}": (n * (n - 1) * X ** (n - 2 - n % 2), X ** (n % 2)) for n in (2, 3, 4, 7)},
}
CURVED = [f for f in FUNCTIONS.values() if f.smooth and not isinstance(f, Wave)] + [Power(n) for n in (2, 3, 4, 7)]
GATED = [f for f in FUNCTIONS.values() if isinstance(f, Gated)]


def enclosure(formula, x):
    """Of a sympy formula, for X in an interval of mpmath."""
    formula = sympy.sympify(formula)
    if formula.is_Atom:
        return x if formula == X else +iv.pi if formula == pi else iv.mpf(formula.p) / formula.q
    if formula.is_Pow:
        base = enclosure(formula.base, x)
        return (iv.sqrt(base) if formula.exp.q == 2 else base) ** formula.exp.p
    parts = [enclosure(part, x) for part in formula.args]
    return iv.exp(*parts) if formula.func == exp else reduce({sympy.Add: add, sympy.Mul: mul}[formula.func], parts)


def demand_nonnegative(formula, lo, hi, depth=14):
    if enclosure(formula, iv.mpf([lo, hi])).a >= 0:
        return
    demand(depth, f"the sign is not as stated from {lo} to {hi}")
    middle = np.sinh((np.arcsinh(max(lo, min(hi, 0) * 2 - 4)) + np.arcsinh(min(hi, max(lo, 0) * 2 + 4))) / 2)
    demand_nonnegative(formula, lo, float(middle), depth - 1)
    demand_nonnegative(formula, float(middle), hi, depth - 1)


@pytest.mark.parametrize("function", CURVED, ids=lambda f: f.name)
def test_the_arcs_of_a_smooth_function(monkeypatch, function):
    """Next to an inflection that is only enclosed, the bracket is strictly monotone, so it has just one zero there."""
    (factor, bracket), arcs = CURVATURES[function.name], function.arcs(ANYWHERE)
    demand_equal([definition(function)(X).diff(X, 2)], [factor * bracket], rational_form)
    least, most = DOMAINS.get(function.domain, (-np.inf, np.inf))
    demand_nonnegative(factor, least, most)
    ends = [arcs[0].start.hi, arcs[-1].end.lo]
    demand(ends == [-np.inf, np.inf] and all(a.end is b.start for a, b in pairwise(arcs)), "the arcs leave a gap")
    for arc in arcs:
        start, end = (0.01 * float(place.lo < place.hi) for place in (arc.start, arc.end))
        demand_nonnegative(
            arc.bend * bracket, max(float(arc.start.hi) + start, least), min(float(arc.end.lo) - end, most)
        )
        if end:
            lo, hi = float(arc.end.lo), float(arc.end.hi)
            before, after = (enclosure(arc.bend * bracket, iv.mpf(point)) for point in (lo, hi))
            slope = enclosure(arc.bend * bracket.diff(X), iv.mpf([lo - 0.011, hi + 0.011]))
            demand(before.a > 0 > after.b and slope.b < 0, f"there is no inflection at {lo}")


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_the_arcs_of_a_wave(monkeypatch, name):
    """From any whole period, each arc is π long and starts at a zero of the right kind."""
    period = sympy.Symbol("n", integer=True)
    monkeypatch.setattr(analytic, "PI", pi)
    monkeypatch.setattr(analytic, "np", SimpleNamespace(pi=np.pi, floor=lambda _: period))
    for arc in FUNCTIONS[name].arcs(ANYWHERE):
        start, end = (sympy.expand(sympy.nsimplify(place)) for place in (arc.start, arc.end))
        curvature = definition(FUNCTIONS[name])(X).diff(X, 2).subs(X, start + X)
        demand(end - start == pi and curvature == arc.bend * sympy.sin(X), "the arc is misplaced")


@pytest.mark.parametrize("name", ["elu", "hardswish"])
def test_the_arc_of_a_piecewise_function(monkeypatch, name):
    """One piece is the arc, and the others are linear. They meet without a jump, and with a kink only at a corner."""
    function = FUNCTIONS[name]
    [arc], whole = function.arcs(ANYWHERE), definition(function)(X)
    corners = {Rational(float(place.lo)): values for place, values in function.corners(ANYWHERE)}
    pieces = [(piece, where.closure) for piece, where in whole.as_expr_set_pairs()]
    for piece, where in pieces:
        if piece.diff(X, 2) != 0:
            demand([float(where.inf), float(where.sup)] == [arc.start.hi, arc.end.lo], "the arc is misplaced")
            demand_nonnegative(arc.bend * piece.diff(X, 2), float(where.inf), float(where.sup))
            demand_equal([sympy.nsimplify(function.arc_slope(X, piece))], [piece.diff(X)])
    for (a, left), (b, right) in pairwise(sorted(pieces, key=lambda pair: pair[1].inf)):
        [point] = left & right
        demand(a.subs(X, point) == b.subs(X, point), "the function jumps")
        if (a - b).diff(X).subs(X, point):
            demand(point in corners and corners[point].lo <= a.subs(X, point) <= corners[point].hi, "a corner is wrong")


@pytest.mark.parametrize("function", GATED, ids=lambda f: f.name)
def test_the_trough_of_a_gated_function(monkeypatch, function):
    """f′ starts at 0 and falls, rises through 0 within the trough, and then falls to 1."""
    x, f, arc = Graph(1).input, definition(function)(X), function.arcs(ANYWHERE)[1]
    demand_equal(X * expression(function.gate(x), {x: [X]}), [f], rational_form)
    trough, slope = function.trough, f.diff(X)
    demand(arc.bend == CONVEX and arc.start.hi < trough.lo and trough.hi < arc.end.lo, "the trough is off its arc")
    before, after = (slope.subs(X, Rational(float(point))).evalf(30) for point in (trough.lo, trough.hi))
    demand(before < 0 < after, "the trough is misplaced")
    # On a concave ray, f′ has the same limit as f/x, which is the gate.
    demand([sympy.limit(f / X, X, side) for side in (-oo, oo)] == [0, 1], "the gate does not run from 0 to 1")


def arcs(function):
    return partial(test_the_arcs_of_a_smooth_function, function=function)


hardswish = partial(test_the_arc_of_a_piecewise_function, name="hardswish")
test_controls = controls(
    (arcs(Asin()), Asin, "arcs", "CONCAVE", "CONVEX"),
    (arcs(Power(3)), Power, "arcs", "if self.exponent % 2", "if not self.exponent % 2"),
    (arcs(Softplus()), Softplus, "arcs", "alternating(CONVEX)", "alternating(CONVEX, ZERO)"),
    (partial(test_the_arcs_of_a_wave, name="cos"), Wave, "_zeros", "i - self.phase", "i + self.phase"),
    (partial(test_the_arc_of_a_piecewise_function, name="elu"), Elu, "arc_slope", "y + 1", "y"),
    (hardswish, HardSwish, "corners", "Corner(Interval.of(-3.0), ZERO), ", ""),
    (partial(test_the_trough_of_a_gated_function, function=Gelu()), Gelu, "gate", "x / Sqrt", "x * Sqrt"),
)


def test_a_misplaced_constant_is_refuted(monkeypatch):
    monkeypatch.setattr(Silu, "trough", between(-1.27846454276, -1.27846454275))
    monkeypatch.setattr(Mish, "inflections", (Mish.inflections[0], between(1.49057117949, 1.4905711795)))
    for lemma, function in (
        (test_the_trough_of_a_gated_function, Silu()),
        (test_the_arcs_of_a_smooth_function, Mish()),
    ):
        with pytest.raises(Refuted):
            lemma(monkeypatch, function)
