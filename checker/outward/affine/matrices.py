"""The product of interval matrices, in two or three calls of BLAS."""

from typing import Any

import numpy as np

from outward.affine.numbers import finite
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import Array, require_ieee_defaults


def matmul_bounds(left: tuple[Any, Any], right: tuple[Any, Any]) -> tuple[Array, Array]:
    """Bounds on A @ B for every A and B between the given (lower, upper) matrices; infinite on overflow."""
    require_ieee_defaults()
    a, b = _between(left, "the left matrix"), _between(right, "the right matrix")
    if a.lo.shape[1] != len(b.lo):
        raise ValueError(f"the shapes {a.lo.shape} and {b.lo.shape} have no product")
    with np.errstate(all="ignore"):
        if np.array_equal(b.lo, b.hi):
            product = Matrix(b.lo).enclose(a)
        else:  # AB = A·centre + A·(B − centre), and the last is at most |A|·radius
            centre, radius = b.ball()
            reach = Matrix(radius).spread(np.maximum(-a.lo, a.hi), np.zeros(1))
            product = Matrix(centre).enclose(a) + Interval(-reach, reach)
    # Infinite where unknown, in place: a copy of a large product would show in the time.
    return np.fmax(product.lo, -np.inf, out=product.lo), np.fmin(product.hi, np.inf, out=product.hi)


def _between(ends: tuple[Any, Any], name: str) -> Interval:
    lower, upper = (finite(end, name) for end in ends)
    if lower.ndim != 2 or not lower.size or lower.shape != upper.shape or (lower > upper).any():
        raise ValueError(f"{name} needs two ends of one shape (rows, columns), with lower ≤ upper")
    return Interval(lower, upper)
