"""Lemma `point-values`: the constants, the remainders and the error budgets of the elementary functions.

The checker's formulas run on `Computed` numbers, each of which stands for a whole range of arguments. That bounds how
far a formula is from its ideal value; `test_identities.py` shows that this is the function's. The roundings of the
reductions of exp and sin are not run: the lemmas check the facts about their constants that proofs/arithmetic.md uses.
"""

from fractions import Fraction
from itertools import pairwise
from math import factorial, inf, prod
from types import SimpleNamespace

import numpy as np
import pytest
from mpmath.ctx_iv import MPIntervalContext

from outward.kernel.arithmetic import elementary

from .controls import Refuted, controls, demand

iv = MPIntervalContext()
iv.prec = 200
U = iv.mpf(2) ** -53
ERROR = iv.mpf([-1, 1])
# The reduced arguments lie within these.
EXP_RANGE, LOG_RANGE, ANGLE_RANGE = 0.35, 0.18, 0.79
LOG1P_RANGE, ATAN_RANGE, ERF_RANGE = 0.34, 0.42, 2.0
MOST_HALVINGS = 1074  # k in exp and log


def most(x):
    return abs(x).b


class Computed:
    """A float that is off by at most `absolute`, and by at most `relative`, from an ideal value within `range`."""

    def __init__(self, range, absolute=0, relative=inf):
        self.range, absolute, relative = iv.mpf(range), iv.mpf(absolute).b, iv.mpf(relative).b
        if absolute == 0 or 0 not in self.range:
            relative = min(relative, absolute if absolute == 0 else most(absolute / self.range))
        self.relative = relative
        self.absolute = absolute if relative == inf else min(absolute, most(relative * self.range))

    @staticmethod
    def of(x):
        return x if isinstance(x, Computed) else Computed(float(x))

    def rounded(self, by=U):
        return Computed(self.range, self.absolute + by * (most(self.range) + self.absolute), self._times(by))

    def _times(self, relative):
        return (1 + self.relative) * (1 + relative) - 1

    def __add__(self, other):
        if other is UNUSABLE:
            return other
        other = Computed.of(other)
        for zero, rest in ((self, other), (other, self)):
            if zero.range == 0 == zero.absolute:
                return rest
        return Computed(self.range + other.range, self.absolute + other.absolute).rounded()

    def __mul__(self, other):
        if other is UNUSABLE:
            return other
        other = Computed.of(other)
        absolute = most(self.range) * other.absolute + self.absolute * (most(other.range) + other.absolute)
        return Computed(self.range * other.range, absolute, self._times(other.relative)).rounded()

    def __truediv__(self, other):
        if other is UNUSABLE or 0 in other.range or other.relative >= 1:
            return UNUSABLE
        return self * Computed(1 / other.range, inf, other.relative / (1 - other.relative))

    def __rtruediv__(self, other):
        return Computed.of(other) / self

    def __neg__(self):
        return Computed(-self.range, self.absolute, self.relative)

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    __radd__, __rmul__ = __add__, __mul__

    def __lt__(self, threshold):
        demand(self.range.b < threshold or threshold <= self.range.a, "the threshold has moved")
        return bool(self.range.b < threshold)

    def __gt__(self, threshold):
        return -self < -threshold

    def __abs__(self):
        return Computed(abs(self.range), self.absolute, self.relative)


class Unusable:
    """A value about which nothing is known. A branch that is not taken may give one."""

    relative = inf

    def _absorb(self, *_, **__):
        return self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __neg__ = rounded = (
        _absorb
    )


UNUSABLE = Unusable()


# For each table, the Taylor coefficients and the largest argument.
SERIES = {
    "EXPM1_SERIES": (lambda n: iv.mpf(1) / factorial(n + 1), EXP_RANGE),
    "ATANH_SERIES": (lambda n: iv.mpf(1) / (2 * n + 1), LOG_RANGE**2),
    "SIN_SERIES": (lambda n: iv.mpf((-1) ** n) / factorial(2 * n + 1), ANGLE_RANGE**2),
    "COS_SERIES": (lambda n: iv.mpf((-1) ** n) / factorial(2 * n), ANGLE_RANGE**2),
    "LOG1P_SERIES": (lambda n: iv.mpf(1) / (2 * n + 1), LOG1P_RANGE**2),
    "ATAN_SERIES": (lambda n: iv.mpf((-1) ** n) / (2 * n + 1), ATAN_RANGE**2),
    "ERF_SERIES": (lambda n: iv.mpf(2**n) / prod(range(1, 2 * n + 2, 2)), ERF_RANGE**2),
}


def remainder(name):
    """How far the table's polynomial is from the whole series. Each term of the tail is under half the one before."""
    (exact, reach), table = SERIES[name], getattr(elementary, name)
    rounding = sum(abs(exact(n) - c) * iv.mpf(reach) ** n for n, c in enumerate(table))
    return most(rounding + 2 * abs(exact(len(table))) * iv.mpf(reach) ** len(table))


def with_series(monkeypatch, **numpy):
    """From now on the ideal value of `_horner` is the whole series. `numpy` replaces the steps that are exact."""
    horner, remainders = elementary._horner, {name: remainder(name) for name in SERIES}

    def series(coefficients, x):
        (name,) = (name for name in SERIES if getattr(elementary, name) is coefficients)
        if x is UNUSABLE or most(x.range) > SERIES[name][1]:
            return UNUSABLE
        value, left_out = horner(coefficients, x), remainders[name]
        return Computed(value.range + ERROR * left_out, value.absolute + left_out)

    monkeypatch.setattr(elementary, "_horner", series)
    steps = {"where": lambda condition, a, b: a if condition else b, "abs": abs, "int32": int, "int64": int} | numpy
    monkeypatch.setattr(elementary, "np", SimpleNamespace(**steps))


def within_budget(value):
    """Half of RELATIVE is left for the roundings of `_widened`."""
    demand(value.relative <= elementary.RELATIVE / 2, f"the error may be {float(value.relative / U):.0f}u")


def bits(value):
    top = Fraction(value).numerator
    return (top // (top & -top)).bit_length()


def exactly(parts):
    return sum(map(iv.mpf, parts))


def reduced_range(parts, true, largest):
    """The most that |x − k·true| can be, with k = rint(x·(1/sum(parts))) and |x| ≤ largest."""
    ratio = iv.mpf(1 / sum(parts)) * true * (1 + ERROR * U)
    return most(true / 2 + largest * abs(ratio - 1))


def test_pi_is_enclosed():
    demand(float(elementary.PI.lo) < iv.pi < float(elementary.PI.hi), "π")


def exp_reduction_error():
    """Of r: the constant's own error, the second product's rounding, and that of the two differences."""
    first, second = elementary.LN2_PARTS
    demand(bits(first) + MOST_HALVINGS.bit_length() <= 53, "k·LN2_PARTS[0] is not exact")
    demand(720 / iv.ln2 + 1 <= MOST_HALVINGS, "k is out of its range")
    error = MOST_HALVINGS * (abs(exactly([first, second]) - iv.ln2) + U * abs(second)) + 2 * U * EXP_RANGE
    reach = reduced_range([first, second], iv.ln2, 720) + MOST_HALVINGS * abs(second)
    demand(reach + error <= EXP_RANGE - 0.001, "r is out of its range")
    return most(error)


def test_exp_is_clipped_where_it_overflows_or_underflows():
    demand(iv.exp(720) > iv.mpf(2) ** 1025 and iv.exp(-720) < elementary.TINY / 2, "the clipping shows")


class Unreduced:
    """An argument whose k is 0, so that its reduction changes nothing."""

    def __init__(self, reach, steps):
        self.reach, self.steps = reach, steps

    def __mul__(self, _):
        return None

    def __sub__(self, zero):
        assert zero == 0
        return Unreduced(self.reach, self.steps - 1) if self.steps > 1 else Computed(ERROR * self.reach)


EXP_ERROR = 5 * U  # the other functions that call exp rely on this


def test_exp_tanh_and_sigmoid(monkeypatch):
    """In place of k, the code is handed a range for 2ᵏ. A larger k scales exp exactly, and the others have k ≤ 0."""

    def ldexp(x, scale):
        x = Computed.of(x)
        return Computed(x.range * scale, x.absolute * most(scale), x.relative)

    steps = {"clip": lambda x, *_: x, "rint": lambda _: np.float64(0), "copysign": lambda x, _: x, "ldexp": ldexp}
    with_series(monkeypatch, **steps)
    near = elementary._reduce_exp(Unreduced(EXP_RANGE, 2))[1]
    far = Computed(near.range, near.absolute + iv.exp(EXP_RANGE) * exp_reduction_error())
    for scale, q in ((iv.mpf(1), near), (iv.mpf(0.5), far), (iv.mpf([2.0**-MOST_HALVINGS, 0.25]), far)):
        monkeypatch.setattr(elementary, "_reduce_exp", lambda _, scale=scale, q=q: (scale, q))
        demand(elementary._exp(1.0).relative <= EXP_ERROR, "exp is worse than its callers assume")
        for function in (elementary._exp, elementary._tanh, elementary._sigmoid):
            within_budget(function(1.0))  # only the argument's sign is read
            within_budget(function(-1.0))
        within_budget(elementary._elu(-1.0))


class Significand(Computed):
    """frexp's fraction, which doubles exactly."""

    def __rmul__(self, factor):
        assert factor == 2
        return Significand(2 * self.range)


class Exponent(Computed):
    def __sub__(self, _):
        return self  # the range is that of the final k


def test_log(monkeypatch):
    with_series(monkeypatch, frexp=lambda parts: parts)
    split, constant = 0.70703125, most(exactly(elementary.LN2_PARTS) / iv.ln2 - 1)
    exponents = [sign * iv.mpf([2**j, 2 ** (j + 1) - 1]) for j in range(MOST_HALVINGS.bit_length()) for sign in (1, -1)]
    for fraction in ([0.5, 0.58], [0.58, 0.68], [0.68, np.nextafter(split, 0)], [split, 1]):
        for k in (0, *exponents):
            value = elementary._log((Significand(fraction), Exponent(k)))
            within_budget(value.rounded(by=3 * constant))  # |k·ln 2| < 3·|log x|


def test_the_reduction_of_an_angle(monkeypatch):
    """r is off by at most 2u|r|, which test_sine_and_cosine charges, and by |k| times what is bounded here."""
    (first, second, third), largest = elementary.HALF_PI_PARTS, elementary.LARGEST_ANGLE
    k = int(largest / 1.57) + 1
    demand(max(bits(first), bits(second)) + k.bit_length() <= 53, "a product with k is not exact")
    reach = reduced_range([first, second, third], iv.pi / 2, largest)
    demand(reach <= ANGLE_RANGE - 0.001, "r is out of its range")
    # x − k·first is exact: it is a multiple of 2⁻⁵² below 2 if |x| ≥ 1, and one of 2⁻⁵³ below 1 otherwise.
    demand(bits(first) <= 52 and reach + k * abs(iv.pi / 2 - first) < 2, "the first difference is not exact")
    per_quadrant = abs(exactly([first, second, third]) - iv.pi / 2) + 3 * U * abs(third)
    demand(per_quadrant <= elementary.ERROR_PER_QUADRANT / 2, "ERROR_PER_QUADRANT is too small")


def test_sine_and_cosine(monkeypatch):
    with_series(monkeypatch, rint=lambda _: np.float64(0))
    monkeypatch.setattr(elementary, "_widened", lambda value, _: value)
    # A relative change in r moves sin r by no more, and cos r by r·tan r times as much.
    moved = 3 * U * max(1, most(ANGLE_RANGE * iv.tan(ANGLE_RANGE)))
    for quadrants in range(4):
        within_budget(elementary._shifted_sine(Unreduced(ANGLE_RANGE, 3), quadrants).rounded(by=moved))


def with_exp(monkeypatch):
    """exp is as good as the lemma above shows, and is moved by the error of its argument too."""
    monkeypatch.setattr(
        elementary, "_exp", lambda x: Computed(iv.exp(x.range), inf, iv.exp(x.absolute) * (1 + EXP_ERROR) - 1)
    )


def with_constant(monkeypatch, name, true):
    monkeypatch.setattr(elementary, name, Computed(true, most(true - getattr(elementary, name))))


def pieces(lo, hi, count):
    return [Computed([a, b]) for a, b in pairwise(np.linspace(lo, hi, count + 1))]


def test_softplus(monkeypatch):
    """Above zero, x is exact and the other term is positive, so their sum costs one more rounding."""
    with_series(monkeypatch)
    with_exp(monkeypatch)
    for x in (*pieces(-0.4, 0, 8), *pieces(-2, -0.4, 8), Computed([-720, -2])):
        within_budget(elementary._softplus(x).rounded())
    for x in (Computed([2.0**-1074, 0.05]), Computed([1, 1.5])):
        within_budget(elementary._softplus(x))


def test_atan(monkeypatch):
    with_series(monkeypatch, copysign=lambda x, _: x)
    with_constant(monkeypatch, "QUARTER_PI", iv.pi / 4)
    low, high = 0.4140625, 2.4140625
    small, large = Computed([0, np.nextafter(low, 0)]), Computed([np.nextafter(high, 3), np.finfo(float).max])
    for x in (small, *pieces(low, 0.5, 8), *pieces(0.5, 2, 8), *pieces(2, high, 12), large):
        within_budget(elementary._atan(x))


class Tail:
    """A tail of the continued fraction: a `range` that holds it whether cut off or not, and the `gap` between those."""

    def __init__(self, range, gap, argument=None):
        self.range, self.gap, self.argument = range, gap, argument

    def __rtruediv__(self, numerator):
        return Tail(numerator / self.range, most(numerator * self.gap / self.range**2))

    def __add__(self, quotient):
        return Tail(self.argument + quotient.range, quotient.gap)


def test_erf(monkeypatch):
    """Past the clip, erf rises by less than exp(−a²)/(a·√π)."""
    clips, fraction = set(), elementary._laplace_fraction
    with_series(monkeypatch, copysign=lambda x, _: x, minimum=lambda x, clip: clips.add(clip) or x)
    with_exp(monkeypatch)
    with_constant(monkeypatch, "TWO_OVER_ROOT_PI", 2 / iv.sqrt(iv.pi))

    def whole_fraction(b):
        """The code cuts the fraction off with b, where the true tail is up to 2(depth + 1)/b more."""
        if b.range.a < 4:
            return UNUSABLE
        left_out = most(2 * (elementary.ERF_FRACTION_DEPTH + 1) / b.range)
        cut = fraction(Tail(b.range + iv.mpf([0, left_out]), left_out, b.range))
        return Computed(cut.range, fraction(b).absolute + cut.gap)

    monkeypatch.setattr(elementary, "_laplace_fraction", whole_fraction)
    for x in (*pieces(0, 1.9, 8), Computed([1.9, np.nextafter(2, 0)])):
        within_budget(elementary._erf(x))
    [clip] = clips
    for x in (*pieces(2, 2.1, 5), *pieces(2.1, 2.5, 4), *pieces(2.5, clip, 4)):
        within_budget(elementary._erf(x).rounded(by=most(iv.exp(-(clip**2)) / clip)))


test_controls = controls(
    (test_erf, elementary, "_erf", "6.0", "5.0"),
    (test_erf, elementary, "_erf", "a < 2", "a < 3"),
    (test_atan, elementary, "_atan", "a > 2.4140625", "a > 2"),
    (test_exp_tanh_and_sigmoid, elementary, "_expm1", "scale * q + (scale - 1)", "scale * (q + 1) - 1"),
    (test_log, elementary, "_log", "0.70703125", "0.5"),
)


@pytest.mark.parametrize(
    ("lemma", "name", "value"),
    [
        (test_exp_tanh_and_sigmoid, "EXPM1_SERIES", elementary.EXPM1_SERIES[:-2]),
        (test_exp_tanh_and_sigmoid, "LN2_PARTS", (elementary.LN2_PARTS[0], elementary.LN2_PARTS[1] + 2.0**-54)),
        (test_log, "ATANH_SERIES", elementary.ATANH_SERIES[:-3]),
        (test_sine_and_cosine, "SIN_SERIES", elementary.SIN_SERIES[:-2]),
        (test_softplus, "LOG1P_SERIES", elementary.LOG1P_SERIES[:-4]),
        (test_atan, "ATAN_SERIES", elementary.ATAN_SERIES[:-4]),
        (test_atan, "QUARTER_PI", 0.785398163397),
        (test_erf, "ERF_SERIES", elementary.ERF_SERIES[:-4]),
        (test_erf, "ERF_FRACTION_DEPTH", 30),
        (test_sine_and_cosine, "RELATIVE", 2.0**-50),
        (test_the_reduction_of_an_angle, "LARGEST_ANGLE", 2.0**30),
        (test_the_reduction_of_an_angle, "ERROR_PER_QUADRANT", 2.0**-106),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_weakened_constant_is_refuted(monkeypatch, lemma, name, value):
    monkeypatch.setattr(elementary, name, value)
    with pytest.raises(Refuted):
        lemma(monkeypatch)
