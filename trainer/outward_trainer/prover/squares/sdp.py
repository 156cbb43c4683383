"""Semidefinite programs, as SCS solves them. Its answers are only hints, so their accuracy risks nothing."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from outward.interface.graphs import Array
from outward_trainer.prover.budget import Budget


class Affine(NamedTuple):
    """constant + coefficients @ x. A symmetric matrix is a vector here, as `packed` lays it out."""

    constant: Array
    coefficients: Any  # dense or sparse


def packed(matrices: Array) -> Array:
    """The upper triangles of (..., n, n), weighted so that inner products stay the same."""
    rows, columns = np.triu_indices(matrices.shape[-1])
    return matrices[..., rows, columns] * np.where(rows == columns, 1.0, math.sqrt(2))


def unpacked(vectors: Array) -> Array:
    order = math.isqrt(2 * vectors.shape[-1])
    rows, columns = np.triu_indices(order)
    matrices = np.zeros((*vectors.shape[:-1], order, order))
    matrices[..., rows, columns] = matrices[..., columns, rows] = vectors / np.where(rows == columns, 1.0, math.sqrt(2))
    return matrices


def minimise(
    cost: Array,
    semidefinite: Sequence[Affine],
    budget: Budget,
    *,
    nonnegative: Sequence[Affine] = (),
    zero: Sequence[Affine] = (),
    curvature: Array | None = None,
    accuracy: float = 1e-4,
    iterations: int = 4000,
) -> Array | None:
    """An x that nearly minimises cost·x + ½·Σ curvature·x², or None."""
    import scs

    parts = [*zero, *nonnegative, *semidefinite]
    data = {
        "A": -sparse.vstack([sparse.csr_array(part.coefficients) for part in parts], format="csc"),
        "b": np.concatenate([part.constant for part in parts]),
        "c": cost,
    }
    if not (budget.left() and all(np.isfinite(values).all() for values in (data["A"].data, data["b"], cost))):
        return None
    if curvature is not None:
        data["P"] = sparse.diags_array(curvature, format="csc")
    cones = {
        "z": sum(len(part.constant) for part in zero),
        "l": sum(len(part.constant) for part in nonnegative),
        "s": [math.isqrt(2 * len(part.constant)) for part in semidefinite],
    }
    limits = {"max_iters": iterations, "time_limit_secs": min(budget.left(), 1e6)}
    answer = scs.solve(data, cones, verbose=False, eps_abs=accuracy, eps_rel=accuracy, **limits)
    return answer["x"] if np.isfinite(answer["x"]).all() else None
