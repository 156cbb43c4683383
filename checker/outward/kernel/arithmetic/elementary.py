"""Elementary functions from + − × ÷ and exact scaling, since libm promises no error bound.

A private function takes floats, and is within (RELATIVE·|t| + TINY)/2 of the truth t (lemmas `point-values` and
`identities`). A public one takes intervals, and encloses the truth.
"""

from collections.abc import Callable
from math import factorial, prod

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import TINY, Array, down, up

RELATIVE = 2.0**-46

PI = Interval(np.array(float.fromhex("0x1.921fb54442d18p+1")), np.array(float.fromhex("0x1.921fb54442d19p+1")))
# Leading parts are short, so that their products with the integer of an argument reduction are exact.
LN2_PARTS = (float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33"))
HALF_PI_PARTS = (
    float.fromhex("0x1.921fb5p+0"),
    float.fromhex("0x1.110b46p-26"),
    float.fromhex("0x1.1a62633145c07p-54"),
)
LARGEST_ANGLE = 2.0**26
ERROR_PER_QUADRANT = 2.0**-100
QUARTER_PI = float.fromhex("0x1.921fb54442d18p-1")
TWO_OVER_ROOT_PI = float.fromhex("0x1.20dd750429b6dp+0")
ERF_FRACTION_DEPTH = 48

EXPM1_SERIES = [1 / factorial(n + 1) for n in range(13)]
ATANH_SERIES = [1 / (2 * n + 1) for n in range(11)]
SIN_SERIES = [(-1) ** n / factorial(2 * n + 1) for n in range(9)]
COS_SERIES = [(-1) ** n / factorial(2 * n) for n in range(10)]
LOG1P_SERIES = [1 / (2 * n + 1) for n in range(17)]
ATAN_SERIES = [(-1) ** n / (2 * n + 1) for n in range(21)]
ERF_SERIES = [2**n / prod(range(1, 2 * n + 2, 2)) for n in range(31)]


def _horner(coefficients: list[float], x: Array) -> Array:
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    return total + coefficients[0]


def _widened(value: Array, absolute: Array | float = TINY) -> Interval:
    """Holds every real t that is within (RELATIVE·|t| + absolute)/2 of `value` (lemma `widening`)."""
    error = np.abs(value) * RELATIVE + absolute
    return Interval(down(value - error), up(value + error))


def _increasing(point: Callable[[Array], Array], x: Interval, least: float, most: float) -> Interval:
    """The range on x of an increasing function whose values lie from `least` to `most` (lemma `monotone-range`)."""
    low = _widened(point(x.lo))
    high = low if x.lo is x.hi else _widened(point(x.hi))
    return Interval(np.maximum(low.lo, least), np.minimum(high.hi, most))


def _reduce_exp(x: Array) -> tuple[Array, Array]:
    """k and q with exp(x) ≈ 2^k·(1 + q). Past the clipping, the result overflows or is below TINY."""
    x = np.clip(x, -720.0, 720.0)
    k = np.rint(x * (1 / sum(LN2_PARTS)))
    r = (x - k * LN2_PARTS[0]) - k * LN2_PARTS[1]
    return k.astype(np.int32), r * _horner(EXPM1_SERIES, r)


def _exp(x: Array) -> Array:
    k, q = _reduce_exp(x)
    return np.ldexp(1 + q, k)


def _expm1(x: Array) -> Array:
    """exp(x) - 1, for x ≤ 0. Near zero k is 0, so nothing cancels."""
    k, q = _reduce_exp(x)
    scale = np.ldexp(1.0, k)
    return scale * q + (scale - 1)


def _tanh(x: Array) -> Array:
    expm1 = _expm1(-2 * np.abs(x))
    return np.copysign(expm1 / (2 + expm1), x)


def _sigmoid(x: Array) -> Array:
    small = _exp(-np.abs(x))
    return np.where(x >= 0, 1.0, small) / (1 + small)


def _elu(x: Array) -> Array:
    return np.where(x > 0, x, _expm1(-np.abs(x)))


def _softplus(x: Array) -> Array:
    """max(x, 0) + log(1 + e), with e = exp(-|x|) and log(1 + e) = 2·atanh(e/(2 + e))."""
    small = _exp(-np.abs(x))
    s = small / (2 + small)
    return np.where(x > 0, x, 0.0) + 2 * s * _horner(LOG1P_SERIES, s * s)


def _atan(x: Array) -> Array:
    """atan a = atan r + k·π/4, where r is a, (a - 1)/(a + 1) or -1/a: whichever is small."""
    a = np.abs(x)
    low, high = a < 0.4140625, a > 2.4140625
    r = np.where(low, a, np.where(high, -1 / a, (a - 1) / (a + 1)))
    turn = np.where(low, 0.0, np.where(high, 2 * QUARTER_PI, QUARTER_PI))
    return np.copysign(turn + r * _horner(ATAN_SERIES, r * r), x)


def _erf(x: Array) -> Array:
    """A series of positive terms below 2, and Laplace's continued fraction above. Past 6, erf is within 2⁻⁵⁵ of 1."""
    a = np.minimum(np.abs(x), 6.0)
    square = a * a
    slope = TWO_OVER_ROOT_PI * _exp(-square)
    near = slope * a * _horner(ERF_SERIES, square)
    return np.copysign(np.where(a < 2, near, 1 - slope / _laplace_fraction(2 * a)), x)


def _laplace_fraction(b: Array) -> Array:
    """b + 2/(b + 4/(b + 6/(b + …))), which is erf′/(1 - erf) at b/2."""
    tail = b
    for n in range(ERF_FRACTION_DEPTH, 0, -1):
        tail = b + 2 * n / tail
    return tail


def _log(x: Array) -> Array:
    """x = 2^k·f with f near 1, and log f = 2·atanh((f - 1)/(f + 1))."""
    fraction, k = np.frexp(x)
    low = fraction < 0.70703125
    fraction, k = np.where(low, 2 * fraction, fraction), k - low
    s = (fraction - 1) / (fraction + 1)
    return k * LN2_PARTS[0] + (2 * s * _horner(ATANH_SERIES, s * s) + k * LN2_PARTS[1])


def _shifted_sine(x: Array, quadrants: int) -> Interval:
    """sin(x + quadrants·π/2), for |x| ≤ LARGEST_ANGLE."""
    k = np.rint(x * (1 / sum(HALF_PI_PARTS)))
    r = ((x - k * HALF_PI_PARTS[0]) - k * HALF_PI_PARTS[1]) - k * HALF_PI_PARTS[2]
    quadrant = k.astype(np.int64) + quadrants
    value = np.where(quadrant & 1, _horner(COS_SERIES, r * r), r * _horner(SIN_SERIES, r * r))
    return _widened(np.where(quadrant & 2, -value, value), np.abs(k) * ERROR_PER_QUADRANT + TINY)


def _wave(x: Interval, quadrants: int) -> Interval:
    """The range of sin(x + quadrants·π/2): that of its ends, unless x may hold a crest or a trough (lemma `waves`)."""
    ends = _shifted_sine(x.lo, quadrants).hull(_shifted_sine(x.hi, quadrants))
    turns = x / (2.0 * PI) + quadrants / 4
    huge = x.magnitude() > LARGEST_ANGLE

    def passes(phase: float) -> Array:
        shifted = turns - phase
        return huge | (np.ceil(shifted.lo) <= shifted.hi)

    lo = np.where(passes(0.75), -1.0, np.maximum(ends.lo, -1.0))
    hi = np.where(passes(0.25), 1.0, np.minimum(ends.hi, 1.0))
    return Interval(lo, hi).only(x.lo <= x.hi)


def exp(x: Interval) -> Interval:
    return _increasing(_exp, x, 0.0, np.inf)


def log(x: Interval) -> Interval:
    return _increasing(_log, x, -np.inf, np.inf).only((x.lo > 0) & (x.hi > 0))


def tanh(x: Interval) -> Interval:
    return _increasing(_tanh, x, -1.0, 1.0)


def sigmoid(x: Interval) -> Interval:
    return _increasing(_sigmoid, x, 0.0, 1.0)


def elu(x: Interval) -> Interval:
    """x above zero, and exp(x) - 1 below."""
    return _increasing(_elu, x, -1.0, np.inf)


def softplus(x: Interval) -> Interval:
    return _increasing(_softplus, x, 0.0, np.inf)


def erf(x: Interval) -> Interval:
    return _increasing(_erf, x, -1.0, 1.0)


def atan(x: Interval) -> Interval:
    return _increasing(_atan, x, -np.inf, np.inf)


def sin(x: Interval) -> Interval:
    return _wave(x, 0)


def cos(x: Interval) -> Interval:
    return _wave(x, 1)


def sqrt(x: Interval) -> Interval:
    """The root of v lies between g and v/g for any g > 0, so numpy's root is only a guess (lemma `intervals`)."""
    low, high = np.sqrt(x.lo), np.sqrt(x.hi)
    lo = np.where(x.lo == 0, 0.0, np.minimum(low, down(x.lo / low)))
    hi = np.where(x.hi == 0, 0.0, np.maximum(high, up(x.hi / high)))
    return Interval(lo, hi).only(x.lo >= 0)


# The rest are identities, evaluated in intervals at single points, where nothing cancels (lemma `identities`).


def _by_ends(formula: Callable[[Interval], Interval], x: Interval) -> Interval:
    """The range on x of a monotone function."""
    low = formula(Interval.of(x.lo))
    return low if x.lo is x.hi else low.hull(formula(Interval.of(x.hi)))


def asin(x: Interval) -> Interval:
    return _by_ends(lambda v: 2.0 * atan(v / (1.0 + sqrt((1.0 - v) * (1.0 + v)))), x)


def acos(x: Interval) -> Interval:
    angle = _by_ends(lambda v: 4.0 * atan(sqrt(1.0 - v) / (sqrt(Interval.of(2.0)) + sqrt(1.0 + v))), x)
    return angle.maximum(0.0)


def sinh(x: Interval) -> Interval:
    """With p = max(v, 0) and n = min(v, 0), sinh v = exp|v|·(expm1 2n - expm1 -2p)/2, and one term is zero."""
    return _by_ends(lambda v: 0.5 * exp(abs(v)) * (elu(2.0 * v.minimum(0.0)) - elu(-2.0 * v.maximum(0.0))), x)


def cosh(x: Interval) -> Interval:
    return _by_ends(lambda v: 0.5 * (exp(v) + exp(-v)), abs(x)).maximum(1.0)
