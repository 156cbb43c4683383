"""Shows that every symmetric matrix in an interval matrix is positive semidefinite."""

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array, capped, floored, gamma

HEADROOM = 2.0**-36  # left unfactored, to dominate the factor's own error; too little could only reject


def dominance(matrices: Interval, headroom: float = HEADROOM) -> Array:
    """For each of (count, n, n), a number that is at least 0 only if the matrix is positive semidefinite.

    Q = FFᵀ + R for any F, and a symmetric R whose diagonal dominates each row is semidefinite (Gershgorin).
    """
    centre, radius = matrices.ball()
    diagonal = np.eye(centre.shape[-1], dtype=bool)
    kept = (radius.sum(-1) + headroom * (np.abs(centre) + radius).max((-2, -1))[:, None])[..., None] * diagonal
    values, vectors = np.linalg.eigh(np.nan_to_num(centre - kept, nan=0.0, posinf=0.0, neginf=0.0))
    factor = vectors * np.sqrt(np.maximum(values, 0.0))[:, None]  # only a guess
    error = capped(gamma(len(diagonal)) * (floored(factor) @ floored(factor).mT))
    rest = matrices - factor @ factor.mT + Interval(-error, error)
    return Interval.of(np.where(diagonal, rest.lo, -abs(rest).hi)).sum().lo.min(-1)


def balanced(matrices: Interval) -> Interval:
    """DQD for a diagonal D that brings Q's diagonal near 1. As D is invertible, it is semidefinite only if Q is."""
    scale = np.ldexp(1.0, -(np.frexp(np.diagonal(matrices.lo, 0, -2, -1))[1] // 2).clip(-100, 100))
    return matrices * (scale[:, :, None] * scale[:, None])
