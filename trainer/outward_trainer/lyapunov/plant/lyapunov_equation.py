"""The Lyapunov equation of a linear system, with or without noise that grows with the state."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_continuous_lyapunov, solve_discrete_lyapunov
from scipy.sparse.linalg import LinearOperator, gmres

from outward.interface.graphs import Array


def lyapunov_matrix(
    A: Array, noises: Sequence[Array] = (), rate: float = 0.0, decay: Array | None = None
) -> Array | None:
    """The P ≻ 0 with AᵀP + PA + ΣGᵀPG + rate·P = −decay (by default −I), or None if there is none.

    If the last G is A itself, this is the equation of the step x ↦ (I + A)x, which has a direct solver of its own.
    """
    count = len(A)
    if not count:
        return A
    shifted, decay = A + rate / 2 * np.eye(count), np.eye(count) if decay is None else decay
    if not np.isfinite(shifted).all() or np.linalg.eigvals(shifted).real.max() >= 0:
        return None
    is_step = len(noises) > 0 and np.array_equal(noises[-1], A)
    if is_step and (rate >= 1 or np.abs(np.linalg.eigvals(A) + 1).max() ** 2 >= 1 - rate):
        return None

    def without_noise(right_side: Array) -> Array:
        with warnings.catch_warnings():  # scipy warns of a mode that barely decays, and still solves
            warnings.simplefilter("ignore", RuntimeWarning)
            if is_step:
                return solve_discrete_lyapunov((np.eye(count) + A.T) / (1 - rate) ** 0.5, right_side / (1 - rate))
            return solve_continuous_lyapunov(shifted.T, -right_side)

    def less_noise(flat: Array) -> Array:
        P = flat.reshape(count, count)
        return (P - without_noise(np.sum([G.T @ P @ G for G in noises], 0))).ravel()

    P, noises = without_noise(decay), [G for G in noises[: len(noises) - is_step] if G.any()]
    if noises:  # P = without_noise(decay + ΣGᵀPG) is linear in P, and is solved without forming its n²×n² matrix
        operator = LinearOperator((count**2, count**2), less_noise, dtype=float)
        P = gmres(operator, P.ravel(), rtol=1e-10, restart=40, maxiter=3)[0].reshape(count, count)
    P = (P + P.T) / 2
    return P if np.isfinite(P).all() and np.linalg.eigvalsh(P)[0] > 0 else None
