"""Reads a user's numbers as floats, without rounding any."""

import numpy as np

from outward.kernel.arithmetic.rounding import Array


def finite(values: object, name: str) -> Array:
    """The values as float64. It raises ValueError, with their `name`, if that would change one."""
    # A list is read as objects, since numpy would round a large integer that stands beside a float.
    given = np.asarray(values, object if isinstance(values, list | tuple) else None)
    try:
        floats = given.astype(np.float64)
        if np.isfinite(floats).all() and _is_unchanged(given, floats):
            return floats
    except (OverflowError, TypeError, ValueError):
        pass
    raise ValueError(f"{name} must be finite numbers that float64 holds exactly")


def _is_unchanged(given: Array, floats: Array) -> bool:
    if given.dtype.kind == "f" and given.dtype.itemsize <= 8:
        return True
    if not (floats.astype(object) == given).all():
        return False
    large = np.abs(floats) >= 2.0**53  # numpy rounds its own integers to compare them with a float
    return list(map(int, floats[large])) == list(map(int, given[large]))
