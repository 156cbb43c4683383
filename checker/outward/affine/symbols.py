"""The symbols that expressions speak of."""

from typing import NamedTuple

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import FLOOR, Array

UNUSED = -1  # the symbol of a slope that is zero


class Symbols(NamedTuple):
    """Each symbol is its middle plus its radius times an ε in [-1, 1]. Sorted by number."""

    numbers: Array
    lo: Array
    hi: Array
    makers: Array  # which engine numbered each one, or 0 if you did

    def ball(self) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            middle, radius = Interval(self.lo, self.hi).ball()
        return middle, np.maximum(radius, FLOOR)

    def __or__(self, other: "Symbols") -> "Symbols":
        if self is other:
            return self
        both = Symbols(*map(np.concatenate, zip(self, other, strict=True)))
        _, first, again = np.unique(both.numbers, return_index=True, return_inverse=True)
        merged = Symbols(*(part[first] for part in both))
        if not all(np.array_equal(part[again], whole) for part, whole in zip(merged, both, strict=True)):
            raise ValueError("two symbols share a number, but have different bounds or come from different engines")
        return merged


def finite(values: object, name: str) -> Array:
    """A list is read as objects, since numpy would round a large integer that stands beside a float."""
    given = np.asarray(values, object if isinstance(values, list | tuple) else None)
    try:
        floats = given.astype(np.float64)
        exact = given.dtype.kind == "f" and given.dtype.itemsize <= 8
        if not exact and (floats.astype(object) == given).all():
            large = np.abs(floats) >= 2.0**53  # numpy rounds its own integers to compare them with a float
            exact = list(map(int, floats[large])) == list(map(int, given[large]))
    except (OverflowError, TypeError, ValueError):
        exact = False
    if not (exact and np.isfinite(floats).all()):
        raise ValueError(f"{name} must be finite numbers that float64 holds exactly")
    return floats
