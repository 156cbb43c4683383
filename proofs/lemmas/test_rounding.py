"""Lemmas `outward-step` and `sum-step`, for every float64 in z3's theory of IEEE 754.

Also the constants of lemmas `dot-product` and `overflow`, in rationals.
"""

import operator
import struct
from fractions import Fraction

import pytest
import z3

from outward.kernel.arithmetic import rounding

from .controls import Refuted, controls, demand
from .solver import satisfiable

X = z3.FP("x", z3.Float64())


class Float:
    """Enough of an array for `down` and `up`. z3's operators round to nearest."""

    def __init__(self, term):
        self.term = term

    def _apply(self, operation, other):
        if isinstance(other, float):
            bits = z3.BitVecVal(int.from_bytes(struct.pack(">d", other)), 64)
            other = Float(z3.simplify(z3.fpBVToFP(bits, z3.Float64())))
        return Float(operation(self.term, other.term))

    def __abs__(self):
        return Float(z3.fpAbs(self.term))

    def __add__(self, other):
        return self._apply(operator.add, other)

    def __sub__(self, other):
        return self._apply(operator.sub, other)

    def __mul__(self, other):
        return self._apply(operator.mul, other)


def always(goal):
    model = satisfiable(z3.Not(goal), logic="QF_FP")
    demand(model is None, model)


def finite(x):
    return z3.Not(z3.Or(z3.fpIsInf(x), z3.fpIsNaN(x)))


def test_down_and_up_reach_a_neighbour(monkeypatch):
    """A real that rounds to x lies between x's neighbours, so any other float on one side is beyond it."""
    always(z3.Implies(finite(X), rounding.down(Float(X)).term < X))
    always(z3.Implies(finite(X), rounding.up(Float(X)).term > X))


def test_a_sum_needs_no_absolute_step(monkeypatch):
    for moved, beyond in ((rounding.sum_down, operator.lt), (rounding.sum_up, operator.gt)):
        result = moved(Float(X)).term
        always(z3.Implies(finite(X), z3.Or(beyond(result, X), z3.And(z3.Not(z3.fpIsNormal(X)), z3.fpEQ(result, X)))))


def test_an_overflow_bounds_nothing_on_its_near_side():
    infinity = Float(z3.fpPlusInfinity(z3.Float64()))
    for result in (rounding.down(infinity), rounding.sum_down(infinity)):
        always(z3.fpIsNaN(result.term))
    infinity = Float(z3.fpMinusInfinity(z3.Float64()))
    for result in (rounding.up(infinity), rounding.sum_up(infinity)):
        always(z3.fpIsNaN(result.term))


def test_half_of_gamma_covers_a_dot_product(monkeypatch):
    """(1 + ε)ⁿ − 1 ≤ t + t²/2 + t³ for t = nε ≤ 1. That is convex in n and gamma is linear, so the ends suffice."""
    tiny, floor = Fraction(1, 2**1022), Fraction(rounding.FLOOR)
    slips = 4 * tiny / floor + 4 * tiny / floor**2  # operands read as zero, and underflows
    slope = Fraction(rounding.gamma(1)) - Fraction(rounding.gamma(0))
    for n in (1, 2, 1000, 2**27):
        t = Fraction(n, 2**52)
        demand(Fraction(rounding.gamma(n)) == Fraction(rounding.gamma(0)) + n * slope, "gamma is linear")
        demand(t + t**2 / 2 + t**3 + slips <= Fraction(rounding.gamma(n)) / 2, f"gamma({n}) is too small")


def test_an_overflow_drives_the_charge_past_the_ceiling(monkeypatch):
    demand(rounding.gamma(0) / 2 * 2.0**1023 * rounding.FLOOR >= rounding.CEILING, "an overflow may go unseen")


test_controls = controls(
    (test_down_and_up_reach_a_neighbour, rounding, "down", " + TINY", ""),
    (test_a_sum_needs_no_absolute_step, rounding, "sum_down", "ULP", "(ULP / 2)"),
    (test_half_of_gamma_covers_a_dot_product, rounding, "gamma", "* 2 * ULP", "* ULP"),
)


def test_a_lower_floor_is_refuted(monkeypatch):
    monkeypatch.setattr(rounding, "FLOOR", 2.0**-500)
    for lemma in (test_half_of_gamma_covers_a_dot_product, test_an_overflow_drives_the_charge_past_the_ceiling):
        with pytest.raises(Refuted):
            lemma(monkeypatch)
