"""Lemmas `widening`, `monotone-range`, `waves` and `gates`: from values at points to the range on an interval.

Each function is taken from the table by its name, and only the point function of that name is assumed to be near it.
"""

from fractions import Fraction
from functools import partial

import pytest
import z3

from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import TINY
from outward.kernel.graph.functions import FUNCTIONS, activations, analytic, offsets, piecewise
from outward.kernel.graph.functions.activations import Gated

from .controls import controls
from .solver import (
    NEAREST,
    Unknown,
    anything,
    around,
    assume,
    inside,
    prove,
    sign,
    size,
    term,
    whole_number,
)

X, Y = z3.Reals("x y")
INCREASING = {  # with the bounds of their values
    "exp": (0, None),
    "log": (None, None),
    "tanh": (-1, 1),
    "sigmoid": (0, 1),
    "elu": (-1, None),
    "softplus": (0, None),
    "erf": (-1, 1),
    "atan": (None, None),
}


def near(truth, absolute=None):
    """A float within the budget that `test_elementary.py` demands."""
    value, absolute = anything(), z3.RealVal(Fraction(TINY)) if absolute is None else absolute
    assume(size(term(value) - truth) <= (size(truth) * z3.RealVal(Fraction(elementary.RELATIVE)) + absolute) / 2)
    return value


def test_widening(monkeypatch):
    def statement():
        absolute = anything()
        assume(term(absolute) >= z3.RealVal(Fraction(TINY)))
        return [
            inside(Y, elementary._widened(near(Y))),
            inside(Y, elementary._widened(near(Y, term(absolute)), absolute)),
        ]

    prove(monkeypatch, statement, rounding=NEAREST, logic="QF_LRA")


@pytest.mark.parametrize("name", INCREASING)
def test_an_increasing_function(monkeypatch, name):
    def statement():
        f, x, (least, most) = Unknown(), around(X), INCREASING[name]
        for other in INCREASING:
            monkeypatch.setattr(elementary, f"_{other}", lambda _: anything())
        monkeypatch.setattr(elementary, f"_{name}", lambda point: near(f(term(point))))
        assume(f(term(x.lo)) <= f(X), f(X) <= f(term(x.hi)), name != "log" or term(x.lo) > 0)
        assume(least is None or f(X) >= least, most is None or f(X) <= most)
        return [inside(f(X), FUNCTIONS[name].enclose(x))]

    prove(monkeypatch, statement)


def test_a_monotone_formula(monkeypatch):
    def statement():
        f, x = Unknown(), around(X)
        assume((f(X) - f(term(x.lo))) * (f(X) - f(term(x.hi))) <= 0)
        return [inside(f(X), elementary._by_ends(lambda v: around(f(term(v.lo))), x))]

    prove(monkeypatch, statement)


@pytest.mark.parametrize(("name", "quadrants"), [("sin", 0), ("cos", 1)])
def test_a_wave(monkeypatch, name, quadrants):
    """It passes its values at the ends, which are known for small x alone, only if x holds a crest or a trough."""

    def statement():
        f, x, pi = Unknown(), around(X), term(anything())
        lo, hi = term(x.lo), term(x.hi)

        def shifted_sine(point, shift):
            bounds = Interval(anything(), anything())
            small = size(term(point)) <= elementary.LARGEST_ANGLE
            assume(z3.Implies(z3.And(small, shift == quadrants), inside(f(term(point)), bounds)))
            return bounds

        def holds(quarter):
            return inside(2 * pi * (whole_number() + z3.Q(quarter - quadrants, 4)), x)

        monkeypatch.setattr(elementary, "_shifted_sine", shifted_sine)
        assume(inside(pi, elementary.PI), size(f(X)) <= 1)
        assume(z3.Or(holds(1), f(X) <= f(lo), f(X) <= f(hi)), z3.Or(holds(3), f(X) >= f(lo), f(X) >= f(hi)))
        result = FUNCTIONS[name].enclose(x)
        return [term(result.lo) <= f(X), f(X) <= term(result.hi)]

    prove(monkeypatch, statement)


def test_a_gated_function(monkeypatch):
    """Given what `test_shapes.py` shows: it falls to a trough and then rises, and its gate is positive."""
    bottom = z3.Real("bottom")

    def statement():
        gate, x = Unknown(), around(X)

        class Any(Gated):
            trough = around(bottom)

            def gate(self, point):
                return around(gate(bottom if point is self.trough else term(point.lo)))

        result = Any().enclose(x)
        points = [X, term(x.lo), term(x.hi), bottom, *(point for (point,), _ in gate.known)]
        assume(bottom > -activations.FAR, bottom < 0, *(gate(p) >= 0 for p in points))
        for p in points[1:]:
            towards = z3.Or(z3.And(p <= X, bottom >= X), z3.And(bottom <= X, p >= X))
            away = z3.Or(z3.And(p >= X, p <= bottom), z3.And(bottom <= p, p <= X))
            assume(z3.Implies(towards, X * gate(X) <= p * gate(p)), z3.Implies(away, X * gate(X) >= p * gate(p)))
        return [term(result.lo) <= X * gate(X), X * gate(X) <= term(result.hi)]

    prove(monkeypatch, statement)


def floor(x):
    result = whole_number()
    assume(result <= x, x < result + 1)
    return result


PIECEWISE = {
    "relu": lambda x: z3.If(x > 0, x, 0),
    "abs": size,
    "hardswish": lambda x: z3.If(x <= -3, 0, z3.If(x >= 3, x, x * (x + 3) / 6)),
    "sign": sign,
    "step": lambda x: z3.If(x > 0, z3.RealVal(1), z3.RealVal(0)),
    "floor": floor,
}


@pytest.mark.parametrize("name", PIECEWISE)
def test_the_range_of_a_piecewise_function(monkeypatch, name):
    prove(monkeypatch, lambda: [inside(PIECEWISE[name](X), FUNCTIONS[name].enclose(around(X)))])


@pytest.mark.parametrize("name", ["abs", "sign", "step", "floor"])
def test_any_line_is_made_valid_across_kinks_and_jumps(monkeypatch, name):
    """Lemmas `shapes` and `offsets` at once, from the function's definition."""

    def statement():
        slope, y = anything(), PIECEWISE[name](X)
        offset = offsets.offsets(FUNCTIONS[name], around(X), slope, slope)
        return [term(offset.lo) <= y - term(slope) * X, y - term(slope) * X <= term(offset.hi)]

    prove(monkeypatch, statement)


def increasing(name):
    return partial(test_an_increasing_function, name=name)


def jumps(name):
    return partial(test_any_line_is_made_valid_across_kinks_and_jumps, name=name)


sine = partial(test_a_wave, name="sin", quadrants=0)
test_controls = controls(
    (test_widening, elementary, "_widened", "np.abs(value) * RELATIVE + ", ""),
    (test_widening, elementary, "_widened", "RELATIVE + absolute", "RELATIVE"),
    (test_widening, elementary, "_widened", "np.abs(value)", "value"),
    (increasing("exp"), elementary, "_increasing", "_widened(point(x.hi))", "Interval.of(point(x.hi))"),
    (increasing("exp"), elementary, "_increasing", "point(x.hi)", "point(x.lo)"),
    (increasing("tanh"), elementary, "tanh", "_tanh", "_erf"),
    (increasing("tanh"), elementary, "tanh", "-1.0", "0.0"),
    (increasing("sigmoid"), activations.Sigmoid, "enclose", "elementary.sigmoid", "elementary.tanh"),
    (test_a_monotone_formula, elementary, "_by_ends", "low.hull(", "low.meet("),
    (sine, elementary, "_wave", "passes(0.75)", "passes(0.25)"),
    (sine, elementary, "_wave", "huge | ", ""),
    (sine, elementary, "_wave", "np.ceil(shifted.lo)", "np.ceil(shifted.hi)"),
    (partial(test_a_wave, name="cos", quadrants=1), elementary, "_wave", "+ quadrants / 4", "- quadrants / 4"),
    (sine, analytic.Sin, "enclose", "elementary.sin", "elementary.cos"),
    (test_a_gated_function, Gated, "enclose", "np.minimum(ends.lo, self._least)", "ends.lo"),
    (test_a_gated_function, Gated, "_at", "np.where(x < -FAR, 0.0, value.hi)", "value.hi"),
    (
        partial(test_the_range_of_a_piecewise_function, name="hardswish"),
        piecewise.HardSwish,
        "enclose",
        "-0.375",
        "-0.37",
    ),
    (jumps("step"), piecewise.OneJump, "corners", "self.enclose(x)", "ZERO"),
    (jumps("floor"), piecewise.Floor, "corners", "in (first, last)", "in (first,)"),
    (jumps("floor"), piecewise.Floor, "corners", "place.hull(place - 1.0)", "place"),
)
