"""Lemma `identities`: without rounding, and with each series summed, a formula is the function that it is named for.

The checker's code runs on a sympy expression in x. A sample of x chooses the branches and the integer of the reduction,
and the result is then compared with the definition for every x that makes the same choices.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import sympy
from sympy import Rational, exp, pi, sqrt

from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic.rounding import TINY
from outward.kernel.graph import formulas
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import FUNCTIONS

from .algebra import DEFINITIONS, definition, expression
from .controls import controls, demand
from .test_elementary import SERIES, iv

X = sympy.Symbol("x", real=True)
SUMS = {  # each series, at z = r², or at r for the first
    "EXPM1_SERIES": lambda r: (exp(r) - 1) / r,
    "ATANH_SERIES": lambda r: sympy.atanh(r) / r,
    "LOG1P_SERIES": lambda r: sympy.atanh(r) / r,
    "SIN_SERIES": lambda r: sympy.sin(r) / r,
    "COS_SERIES": sympy.cos,
    "ATAN_SERIES": lambda r: sympy.atan(r) / r,
    "ERF_SERIES": lambda r: sqrt(pi) * exp(r**2) * sympy.erf(r) / (2 * r),
}


def exact(x):
    return x.expression if isinstance(x, Ideal) else sympy.sympify(x) if not isinstance(x, float) else Rational(x)


def lifted(operation):
    return lambda *operands: Ideal(operation(*map(exact, operands)))


class Ideal:
    """An exact number, or an interval with one point. `root` is set if it was made as a square."""

    sample = None

    def __init__(self, expression, root=None):
        self.expression, self.root = expression, root

    def __float__(self):
        return float(self.expression.subs(X, Ideal.sample))

    __add__ = __radd__ = lifted(lambda a, b: a + b)
    __sub__, __rsub__ = lifted(lambda a, b: a - b), lifted(lambda a, b: b - a)
    __truediv__, __rtruediv__ = lifted(lambda a, b: a / b), lifted(lambda a, b: b / a)
    __neg__, __rmul__ = lifted(lambda a: -a), lifted(lambda a, b: a * b)

    def __mul__(self, other):
        return Ideal(self.expression * exact(other), self.expression if other is self else None)

    def __lt__(self, other):
        return float(self) < other

    def __gt__(self, other):
        return float(self) > other

    def __ge__(self, other):
        return float(self) >= other

    def __abs__(self):
        return -self if self < 0 else self

    def maximum(self, other):
        return self if self > other else Ideal(exact(other))

    def minimum(self, other):
        return self if self < other else Ideal(exact(other))


class Whole(int):
    def astype(self, _):
        return int(self)


def clip(x, lo, hi):
    demand(exp(hi) > 2**1025 and exp(lo) < TINY / 2, "the clipping of exp shows")
    return x


def frexp(x):
    k = int(np.frexp(float(x))[1])
    return x / Rational(2) ** k, k


def summed(coefficients, z):
    (name,) = (name for name in SERIES if getattr(elementary, name) is coefficients)
    if abs(float(z)) > SERIES[name][1]:
        return Ideal(sympy.Symbol("out_of_range"))
    return Ideal(SUMS[name](z.expression if name == "EXPM1_SERIES" else z.root or sqrt(z.expression)))


def idealise(monkeypatch):
    """Each constant in parts becomes the number that `test_elementary.py` holds its sum to."""
    numpy = {
        "abs": abs,
        "where": lambda condition, a, b: a if condition else b,
        "rint": lambda x: Whole(round(float(x))),
        "ldexp": lambda x, k: Ideal(exact(x) * Rational(2) ** k),
        "copysign": lambda size, x: -abs(size) if x < 0 else abs(size),
        "minimum": Ideal.minimum,
    }
    monkeypatch.setattr(elementary, "np", SimpleNamespace(**numpy, clip=clip, frexp=frexp, int32=int, int64=int))
    monkeypatch.setattr(elementary, "_horner", summed)
    for name, true in (("LN2_PARTS", sympy.log(2)), ("HALF_PI_PARTS", pi / 2)):
        leading = [Rational(part) for part in getattr(elementary, name)[:-1]]
        monkeypatch.setattr(elementary, name, [Ideal(part) for part in (*leading, true - sum(leading))])
    monkeypatch.setattr(elementary, "QUARTER_PI", Ideal(pi / 4))
    monkeypatch.setattr(elementary, "TWO_OVER_ROOT_PI", Ideal(2 / sqrt(pi)))
    # `test_the_continued_fraction` proves this.
    fraction = lifted(lambda b: 2 / sqrt(pi) * exp(-(b**2) / 4) / (1 - sympy.erf(b / 2)))
    monkeypatch.setattr(elementary, "_laplace_fraction", fraction)


def demand_the_same(found, wanted, sample, tidy=lambda slope: slope):
    """The two have the same derivative, and agree to 60 digits at the sample."""
    if isinstance(wanted, sympy.Piecewise):
        wanted = next(piece for piece, condition in wanted.args if condition.subs(X, sample))
    difference = found - wanted
    demand(difference.free_symbols <= {X}, "a series is used out of its range")
    demand(abs(difference.subs(X, sample).evalf(70)) < 1e-60, f"the values differ at {sample}")
    slope = sympy.numer(sympy.together(sympy.expand(tidy(difference.diff(X)))))
    demand(sympy.expand(slope) == 0, f"the derivatives differ near {sample}")


AROUND_ZERO = ["-3.3", "-0.6", "-0.1", "0.1", "0.6", "3.3"]
SAMPLES = {
    **dict.fromkeys(["tanh", "sigmoid", "elu", "softplus", "erf"], AROUND_ZERO),
    "exp": [*AROUND_ZERO, "-700.2", "700.2"],
    "log": ["1e-300", "0.3", "0.6", "0.8", "1.2", "1.7", "1e300"],
    "atan": AROUND_ZERO,
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_point_function(monkeypatch, name):
    idealise(monkeypatch)
    for Ideal.sample in map(Rational, SAMPLES[name]):
        found = getattr(elementary, f"_{name}")(Ideal(X))
        demand_the_same(exact(found), definition(FUNCTIONS[name])(X), Ideal.sample)


@pytest.mark.parametrize("quadrants", [0, 1])
def test_each_quadrant_of_the_sine(monkeypatch, quadrants):
    """The reduction's own error, which is absolute, must be handed on too."""
    idealise(monkeypatch)
    monkeypatch.setattr(elementary, "_widened", lambda value, absolute: (value, absolute))
    for k in (*range(-4, 5), 2**25 + 1):
        Ideal.sample = Rational(k * np.pi / 2 + 0.7)
        value, absolute = elementary._shifted_sine(Ideal(X), quadrants)
        demand_the_same(exact(value), sympy.sin(X + quadrants * pi / 2), Ideal.sample)
        demand(absolute >= max(abs(k) * elementary.ERROR_PER_QUADRANT, TINY), "the reduction is not paid for")


@pytest.mark.parametrize("name", SERIES)
def test_horners_rule(monkeypatch, name):
    coefficients = sympy.symbols(f"c:{len(getattr(elementary, name))}")
    polynomial = sum(c * X**n for n, c in enumerate(coefficients))
    demand(sympy.expand(elementary._horner(coefficients, X) - polynomial) == 0, "the polynomial is another")


@pytest.mark.parametrize("name", SUMS)
def test_the_sum_of_a_series(name):
    """At the end of its range, where a wrong coefficient matters most."""
    coefficient, reach = SERIES[name]
    partial_sum = sum(coefficient(n) * iv.mpf(reach) ** n for n in range(90))
    closed = SUMS[name](Rational(reach) if name == "EXPM1_SERIES" else sqrt(Rational(reach))).evalf(60)
    demand(abs(partial_sum - iv.mpf(str(closed))) < 1e-50, "the series has another sum")


def test_the_continued_fraction(monkeypatch):
    """With Iₙ(a) = ∫ (t − a)ⁿ/n!·exp(−t²) dt from a up, the ratios tₙ = Iₙ₋₁/Iₙ obey tₙ = 2a + 2(n + 1)/tₙ₊₁.

    So from the true tail the code gives t₀. That tail is positive, so it is within 2(n + 1)/2a of 2a, as `Tail` says.
    """
    a, depth = sympy.Symbol("a", positive=True), 3
    integrals = [exp(-(a**2)), sqrt(pi) / 2 * (1 - sympy.erf(a))]  # I₋₁ and I₀
    for n in range(depth):
        integrals.append((integrals[-2] - 2 * a * integrals[-1]) / (2 * (n + 1)))
        demand(sympy.expand(integrals[-1].diff(a) + integrals[-2]) == 0, "the recurrence is wrong")

    class Argument(Ideal):
        def __rtruediv__(self, numerator):
            return Ideal(numerator * integrals[-1] / integrals[-2])

    monkeypatch.setattr(elementary, "ERF_FRACTION_DEPTH", depth)
    found = exact(elementary._laplace_fraction(Argument(2 * a)))
    demand(sympy.cancel(found - integrals[0] / integrals[1]) == 0, "the fraction is another")


@pytest.mark.parametrize("name", ["asin", "acos", "sinh", "cosh"])
def test_a_function_made_of_others(monkeypatch, name):
    """The formula must also be monotone over all that `_by_ends` is given."""
    rising = set()

    def by_ends(formula, x):
        value = formula(x)
        rising.add(Ideal(exact(value).diff(X) / exact(x).diff(X)) > 0)
        return value

    for part in ("exp", "atan", "sqrt"):
        monkeypatch.setattr(elementary, part, lifted(DEFINITIONS[part]))
    monkeypatch.setattr(elementary, "elu", lambda x: x if x > 0 else Ideal(exp(exact(x)) - 1))
    monkeypatch.setattr(elementary, "Interval", SimpleNamespace(of=lambda x: x))
    monkeypatch.setattr(elementary, "_by_ends", by_ends)
    angle = sympy.Symbol("t", positive=True)
    # x = cos θ, with t = tan(θ/4) below 1, makes each root rational.
    cosine, sine = (1 - angle**2) / (1 + angle**2), 2 * angle / (1 + angle**2)
    roots = {1 + X: 2 * cosine**2, 1 - X: 2 * sine**2, 1 - X**2: 4 * (sine * cosine) ** 2}
    sizes = {1 + X: sqrt(2) * cosine, 1 - X: sqrt(2) * sine, 1 - X**2: 2 * sine * cosine}

    def rational(slope):
        def is_root(e):
            return e.is_Pow and not e.exp.is_integer and sympy.expand(e.base) in roots

        slope = slope.replace(is_root, lambda e: sizes[sympy.expand(e.base)] ** (2 * e.exp))
        return sympy.cancel(slope.subs(X, cosine**2 - sine**2), extension=True)

    for Ideal.sample in map(Rational, ("-0.9", "-0.2", "0.3", "0.8")):
        found = exact(FUNCTIONS[name].enclose(Ideal(X)))
        tidy = rational if name in ("asin", "acos") else lambda slope: slope
        demand_the_same(found, DEFINITIONS[name](X), Ideal.sample, tidy)
    demand(len(rising) == 1, "the formula is not monotone")


def test_atan2(monkeypatch):
    """At the angle 2·atan t, which is anything but ±π, and any radius."""
    graph, t, radius = Graph(2), sympy.Symbol("t", real=True), sympy.Symbol("r", positive=True)
    x, y = graph.elements(graph.input)
    point = [radius * (1 - t**2) / (1 + t**2), radius * 2 * t / (1 + t**2)]
    [found] = expression(
        formulas.parse_formula("atan2(y, x)", graph, {"x": x, "y": y}), {graph.input: point}, sympy.factor
    )
    demand(found == 2 * sympy.atan(t), "atan2 is another function")


def point(name):
    return partial(test_a_point_function, name=name)


def made(name):
    return partial(test_a_function_made_of_others, name=name)


sine = partial(test_each_quadrant_of_the_sine, quadrants=0)
test_controls = controls(
    (partial(test_horners_rule, name="SIN_SERIES"), elementary, "_horner", "[-2:0:-1]", "[-3:0:-1]"),
    (point("exp"), elementary, "_exp", "1 + q", "2 + q"),  # exp 0 = 2
    (point("exp"), elementary, "_reduce_exp", " - k * LN2_PARTS[1]", " + k * LN2_PARTS[1]"),
    (point("exp"), elementary, "_reduce_exp", "-720.0, 720.0", "-720.0, 700.0"),
    (point("exp"), elementary, "_reduce_exp", "1 / sum(LN2_PARTS)", "sum(LN2_PARTS)"),
    (point("tanh"), elementary, "_tanh", "-2 * np.abs(x)", "-np.abs(x)"),
    (point("sigmoid"), elementary, "_sigmoid", "1.0, small", "small, 1.0"),
    (point("log"), elementary, "_log", "k - low", "k + low"),
    (point("log"), elementary, "_log", "ATANH_SERIES", "ATAN_SERIES"),
    (point("elu"), elementary, "_elu", "x > 0", "x > -1"),
    (point("softplus"), elementary, "_softplus", "2 + small", "1 + small"),
    (point("atan"), elementary, "_atan", "-1 / a", "1 / a"),
    (point("erf"), elementary, "_erf", "1 - slope", "1 + slope"),
    (test_the_continued_fraction, elementary, "_laplace_fraction", "2 * n", "n"),
    (sine, elementary, "_shifted_sine", "quadrant & 2", "(quadrant + 1) & 2"),
    (sine, elementary, "_shifted_sine", "_horner(COS_SERIES", "_horner(SIN_SERIES"),
    (sine, elementary, "_shifted_sine", "np.abs(k) * ERROR_PER_QUADRANT + ", ""),
    (made("asin"), elementary, "asin", "1.0 + sqrt", "2.0 + sqrt"),
    (made("acos"), elementary, "acos", "4.0", "2.0"),
    (made("sinh"), elementary, "sinh", "exp(abs(v))", "exp(v)"),
    (made("cosh"), elementary, "cosh", "abs(x)", "x"),
    (test_atan2, formulas, "_atan2", "radius + x", "radius - x"),
)
