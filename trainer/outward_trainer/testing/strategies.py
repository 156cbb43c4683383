"""The floats and boxes that are most likely to break an enclosure."""

import numpy as np
from hypothesis import strategies as st

from outward.interface.graphs import Array, Interval

LARGEST = float(np.finfo(float).max)
EDGES = [0.0, 5e-324, 2.0**-1022, 2.0**-537, 2.0**-400, 2.0**-53, 1.0, 1 + 2.0**-52, 2.0**53, 2.0**512, LARGEST]
EXPONENTS = [(0, 1), (0, 1), (-30, 30), (-1074, -1000), (-560, -500), (200, 260), (-1074, 1000)]

edges = st.sampled_from(EDGES + [-x for x in EDGES])
scaled = st.builds(np.ldexp, st.floats(-1, 1), st.integers(-1074, 1023)).map(float)
floats = st.one_of(st.floats(allow_nan=False, allow_infinity=False), st.floats(-40, 40), edges, scaled)
rngs = st.integers(0, 2**32).map(np.random.default_rng)


def interval(lo: float, hi: float | None = None) -> Interval:
    return Interval(np.array([lo], float), np.array([lo if hi is None else hi], float))


@st.composite
def spans(draw: st.DrawFn, ends: st.SearchStrategy[float] = floats) -> tuple[Interval, list[float]]:
    """An interval with one element, and floats in it: its ends, and some between."""
    lo, hi = sorted([draw(ends), draw(ends)])
    inside = [draw(st.floats(lo, hi)) if lo < hi else lo, min(max(0.0, lo), hi), min(max(lo / 2 + hi / 2, lo), hi)]
    return interval(lo, hi), [lo, hi, *inside]


def hostile(rng: np.random.Generator, *shape: int) -> Array:
    """Floats of one ordinary scale, one extreme scale, or all scales; some are zero."""
    low, high = EXPONENTS[rng.integers(len(EXPONENTS))]
    return np.ldexp(rng.normal(size=shape), rng.integers(low, high, shape)) * (rng.random(shape) > 0.1)


def point_in(rng: np.random.Generator, box: Interval) -> Array:
    """Each coordinate is an end, or lies between."""
    place = rng.choice([0, 1, rng.random()], box.lo.shape)
    return np.clip(box.lo * (1 - place) + box.hi * place, box.lo, box.hi)
