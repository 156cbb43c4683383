"""Exact values to hold the checker against, and the floats that are most likely to break it."""

from fractions import Fraction

import mpmath
import numpy as np
from hypothesis import strategies as st

from outward.arithmetic.interval import Interval

mp = mpmath.mp.clone()
mp.prec = 2400  # any sum of two floats is exact

LARGEST = float(np.finfo(float).max)
EDGES = [0.0, 5e-324, 2.0**-1022, 2.0**-537, 2.0**-400, 2.0**-53, 1.0, 1 + 2.0**-52, 2.0**53, 2.0**512, LARGEST]
edges = st.sampled_from(EDGES + [-x for x in EDGES])
scaled = st.builds(np.ldexp, st.floats(-1, 1), st.integers(-1074, 1023)).map(float)
floats = st.one_of(st.floats(allow_nan=False, allow_infinity=False), st.floats(-40, 40), edges, scaled)
rngs = st.integers(0, 2**32).map(np.random.default_rng)

EXACT = {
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
    **{f"power {n}": lambda x, n=n: x**n for n in range(2, 20)},
}
DOMAINS = {"log": lambda x: x > 0, "sqrt": lambda x: x >= 0, "reciprocal": lambda x: x != 0}

fractions = np.frompyfunc(Fraction, 1, 1)


def real(value):
    return mp.mpf(value.numerator) / value.denominator if isinstance(value, Fraction) else mp.mpf(value)


reals = np.frompyfunc(real, 1, 1)


def interval(lo, hi=None):
    return Interval(np.array([lo], float), np.array([lo if hi is None else hi], float))


@st.composite
def spans(draw, ends=floats):
    """An interval with one element, and floats in it: its ends, and some between."""
    lo, hi = sorted([draw(ends), draw(ends)])
    inside = [draw(st.floats(lo, hi)) if lo < hi else lo, min(max(0.0, lo), hi), min(max(lo / 2 + hi / 2, lo), hi)]
    return interval(lo, hi), [lo, hi, *inside]


def hostile(rng, *shape):
    """Floats of one ordinary scale, one extreme scale, or all scales; some are zero."""
    low, high = [(0, 1), (0, 1), (-30, 30), (-1074, -1000), (-560, -500), (200, 260), (-1074, 1000)][rng.integers(7)]
    return np.ldexp(rng.normal(size=shape), rng.integers(low, high, shape)) * (rng.random(shape) > 0.1)


def assert_encloses(bounds, exact):
    """A NaN end claims nothing. There is no tolerance."""
    for lo, hi, value in np.broadcast(bounds.lo, bounds.hi, np.asarray(exact, object)):
        assert not float(lo) > value, f"the lower end {lo!r} is above {mp.nstr(real(value), 25)}"
        assert not float(hi) < value, f"the upper end {hi!r} is below {mp.nstr(real(value), 25)}"
