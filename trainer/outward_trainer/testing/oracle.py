"""Exact values to hold an enclosure against, by a route that shares no arithmetic with the checker."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from math import isfinite
from typing import Any

import mpmath
import numpy as np

from outward.kernel.arithmetic.interval import Interval

mp = mpmath.mp.clone()
mp.prec = 2400  # any sum of two floats is exact

Real = Any  # an mpmath number

EXACT: dict[str, Callable[[Real], Real]] = {
    "exp": mp.exp,
    "log": mp.log,
    "sqrt": mp.sqrt,
    "sin": mp.sin,
    "cos": mp.cos,
    "tanh": mp.tanh,
    "sigmoid": lambda x: 1 / (1 + mp.exp(-x)),
    "relu": lambda x: max(x, mp.zero),
    "abs": abs,
    "reciprocal": lambda x: 1 / x,
    **{f"power {n}": partial(pow, exp=n) for n in range(2, 20)},
}
DOMAINS: dict[str, Callable[[Real], bool]] = {
    "log": lambda x: x > 0,
    "sqrt": lambda x: x >= 0,
    "reciprocal": lambda x: x != 0,
}


def real(value: Any) -> Real:
    """A float or a Fraction, at 2,400 bits."""
    return mp.mpf(value.numerator) / value.denominator if isinstance(value, Fraction) else mp.mpf(value)


fractions: Callable[[Any], Any] = np.frompyfunc(Fraction, 1, 1)
reals: Callable[[Any], Any] = np.frompyfunc(real, 1, 1)


def assert_between(lower: Any, upper: Any, exact: Any) -> int:
    """With no tolerance; the arguments broadcast. A NaN end claims nothing, so it returns how many had finite ends."""
    finite = 0
    for lo, hi, value in np.broadcast(np.asarray(lower, float), np.asarray(upper, float), np.asarray(exact, object)):
        if float(lo) > value:
            raise AssertionError(f"the lower end {float(lo)!r} is above {mp.nstr(real(value), 25)}")
        if float(hi) < value:
            raise AssertionError(f"the upper end {float(hi)!r} is below {mp.nstr(real(value), 25)}")
        finite += isfinite(lo) and isfinite(hi)
    return finite


def assert_encloses(bounds: Interval, exact: Any) -> int:
    return assert_between(bounds.lo, bounds.hi, exact)
