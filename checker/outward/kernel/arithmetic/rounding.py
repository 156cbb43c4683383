"""Every bound on a rounding error starts here. `proofs/arithmetic.md` derives them."""

import math
import sys
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from outward.errors import require

Array = NDArray[Any]

ULP = 2.0**-52
TINY = 2.0**-1022
# Magnitudes count as at least FLOOR, so that a relative bound also covers underflow and operands read as zero.
FLOOR = 2.0**-400
# An overflow inside BLAS need not give inf, but it always drives the error bound past CEILING.
CEILING = 2.0**500
FLOOR32, CEILING32 = 2.0**-40, 2.0**50  # the same two, for sums of products in float32


def down(x: Array) -> Array:
    """A float below every real that rounds to x. NaN for +inf, which may stand for any large number."""
    return x - (np.abs(x) * ULP + TINY)


def up(x: Array) -> Array:
    return x + (np.abs(x) * ULP + TINY)


def sum_down(x: Array) -> Array:
    """`down` for a sum or difference of two floats. Those cannot underflow, so zero stays zero."""
    return x - np.abs(x) * ULP


def sum_up(x: Array) -> Array:
    return x + np.abs(x) * ULP


def floored(x: Array) -> Array:
    return np.abs(x) + FLOOR


def gamma(terms: int) -> float:
    """Twice the relative error of a dot product, in any order and rounding mode, with or without FMA.

    |computed - exact| ≤ gamma/2 · Σ floored(a)·floored(b). The spare half pays for rounding the bound itself.
    """
    return (terms + 4) * 2 * ULP


def gamma32(terms: int) -> float:
    """A bound on the relative error of a dot product in float32, whose operands may be rounded to float32 first.

    It has five roundings to spare, and is NaN for a sum too long to bound (lemma `single-precision`).
    """
    roundings = terms + 8
    return roundings / (2**23 - roundings) if roundings <= 2**21 else math.nan


def to_float32_above(x: Array) -> Array:
    """For normal, positive x: the product outweighs its own rounding and that of the conversion."""
    return (x * (1 + 2.0**-22)).astype(np.float32)


def capped(error: Array) -> Array:
    """An error bound, or NaN where it is so large that an overflow may have gone unseen."""
    return error if error.max(initial=0.0) < CEILING else np.where(error < CEILING, error, np.nan)


def float_below(value: Fraction) -> float:
    """The greatest float that is at most `value`."""
    try:
        nearest = value.numerator / value.denominator
    except OverflowError:
        return sys.float_info.max if value > 0 else -math.inf
    top, bottom = nearest.as_integer_ratio()
    too_big = top * value.denominator > value.numerator * bottom
    return math.nextafter(nearest, -math.inf) if too_big else nearest


def float_above(value: Fraction) -> float:
    return -float_below(-value)


def require_ieee_defaults() -> None:
    """Refuse to work in a thread that does not round to nearest, or that flushes subnormals."""
    one, tiny = np.ones(16), np.full(16, TINY)
    nearest = (one + ULP / 4 == 1).all() and (one - ULP / 8 == 1).all()
    require(nearest, "this thread does not round to nearest; a loaded library has changed the floating-point mode")
    gradual = (tiny / 4 * 4 == TINY).all()
    require(gradual, "this thread flushes subnormal numbers; a loaded library has changed the floating-point mode")
