"""Elementary functions from + − × ÷ and exact scaling, since libm promises no error bound.

Each point function is within RELATIVE of the truth; `proofs/arithmetic.md` gives each error budget.
"""

from collections.abc import Callable
from math import factorial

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

EXPM1_SERIES = [1 / factorial(n + 1) for n in range(13)]
ATANH_SERIES = [1 / (2 * n + 1) for n in range(11)]
SIN_SERIES = [(-1) ** n / factorial(2 * n + 1) for n in range(9)]
COS_SERIES = [(-1) ** n / factorial(2 * n) for n in range(10)]


def _horner(coefficients: list[float], x: Array) -> Array:
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    return total + coefficients[0]


def _widened(value: Array, absolute: Array | float = TINY) -> Interval:
    error = np.abs(value) * RELATIVE + absolute
    return Interval(down(value - error), up(value + error))


def _increasing(point: Callable[[Array], Array], x: Interval, least: float, most: float) -> Interval:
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


def _tanh(x: Array) -> Array:
    k, q = _reduce_exp(-2 * np.abs(x))
    scale = np.ldexp(1.0, k)
    expm1 = scale * q + (scale - 1)
    return np.copysign(expm1 / (2 + expm1), x)


def _sigmoid(x: Array) -> Array:
    small = _exp(-np.abs(x))
    return np.where(x >= 0, 1.0, small) / (1 + small)


def _log(x: Array) -> Array:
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


def sin(x: Interval) -> Interval:
    return _wave(x, 0)


def cos(x: Interval) -> Interval:
    return _wave(x, 1)


def sqrt(x: Interval) -> Interval:
    """The root of v lies between g and v/g for any g > 0, so numpy's root is only a guess."""
    low, high = np.sqrt(x.lo), np.sqrt(x.hi)
    lo = np.where(x.lo == 0, 0.0, np.minimum(low, down(x.lo / low)))
    hi = np.where(x.hi == 0, 0.0, np.maximum(high, up(x.hi / high)))
    return Interval(lo, hi).only(x.lo >= 0)
