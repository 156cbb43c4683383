"""Exact values to hold an enclosure against, by a route that shares no arithmetic with the checker."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from math import isfinite
from typing import Any

import mpmath
import numpy as np

from outward.interface.graphs import Interval

mp = mpmath.mp.clone()
mp.prec = 2400  # any sum of two floats is exact

Real = Any  # an mpmath number


def _sigmoid(x: Real) -> Real:
    return 1 / (1 + mp.exp(-x))


def _softplus(x: Real) -> Real:
    return max(x, 0) + mp.log1p(mp.exp(-abs(x)))


def _gelu_tanh(x: Real) -> Real:
    near = min(max(x, -1000), 1000)  # past this no float can tell, and mpmath is slow
    return x * _sigmoid(2 * mp.sqrt(2 / mp.pi) * (near + mp.mpf("0.044715") * near**3))


def _erfc(x: Real) -> Real:
    """mpmath gives up on a huge argument. There the first term of the asymptotic series is far below any float."""
    return mp.erfc(x) if x < 100 else mp.exp(-(x**2)) / (x * mp.sqrt(mp.pi))


EXACT: dict[str, Callable[[Real], Real]] = {
    "exp": mp.exp,
    "log": mp.log,
    "sqrt": mp.sqrt,
    "sin": mp.sin,
    "cos": mp.cos,
    "tanh": mp.tanh,
    "sigmoid": _sigmoid,
    "relu": lambda x: max(x, mp.zero),
    "abs": abs,
    "reciprocal": lambda x: 1 / x,
    **{name: getattr(mp, name) for name in ("atan", "asin", "acos", "sinh", "cosh", "erf", "sign", "floor")},
    "step": lambda x: mp.mpf(x > 0),
    "softplus": _softplus,
    "elu": lambda x: x if x > 0 else mp.expm1(x),
    "gelu": lambda x: x * _erfc(-x / mp.sqrt(2)) / 2,
    "gelu_tanh": _gelu_tanh,
    "silu": lambda x: x * _sigmoid(x),
    "mish": lambda x: x * mp.tanh(_softplus(x)),
    "hardswish": lambda x: x * min(max(x + 3, 0), 6) / 6,
    **{f"power {n}": partial(pow, exp=n) for n in range(2, 20)},
}
DOMAINS: dict[str, Callable[[Real], bool]] = {
    "log": lambda x: x > 0,
    "sqrt": lambda x: x >= 0,
    "reciprocal": lambda x: x != 0,
    "asin": lambda x: abs(x) <= 1,
    "acos": lambda x: abs(x) <= 1,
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
