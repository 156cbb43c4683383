"""Chooses the multipliers that combine the terms of one alternative."""

import numpy as np

from outward.interface.graphs import Array

ROUNDS = 4


def best_mixture(centres: Array, slopes: Array) -> Array:
    """λ that makes Σλ·(centre + slopes·ε) as positive as possible over |ε| ≤ 1.

    `centres` is (..., terms) and `slopes` is (..., terms, symbols). From the best single term, each round moves
    towards the term that is highest at the worst corner, as far as helps; the bound bends only where a slope is zero.
    """
    centres, slopes = np.nan_to_num(centres, nan=-1e100), np.nan_to_num(slopes)
    scales = np.abs(slopes).sum(-1) + np.abs(centres) + 1e-300
    centres, slopes = centres / scales, slopes / scales[..., None]
    units = np.eye(centres.shape[-1])
    weights = units[(centres - np.abs(slopes).sum(-1)).argmax(-1)]
    for _ in range(min(ROUNDS, centres.shape[-1] - 1)):
        slope, centre = np.vecmat(weights, slopes), np.vecdot(weights, centres)
        corner = -np.sign(slope) * (np.abs(slope) > 1e-9)
        target = units[(centres + np.matvec(slopes, corner) - 1e9 * (weights == 1)).argmax(-1)]
        change, rise = np.vecmat(target, slopes) - slope, np.vecdot(target, centres) - centre
        bends = np.clip(np.nan_to_num(-slope / change), 0, 1)[..., :16]
        steps = np.concatenate([np.zeros_like(bends[..., :1]), bends], -1)
        bounds = steps * rise[..., None] - np.abs(slope[..., None, :] + steps[..., None] * change[..., None, :]).sum(-1)
        weights = weights + np.take_along_axis(steps, bounds.argmax(-1)[..., None], -1) * (target - weights)
    weights = weights / scales
    return (weights / weights.max(-1, keepdims=True)).astype(np.float32)


def with_relaxed_term(weights: Array, centres: Array, slopes: Array, relaxed: Array, first_reach: Array) -> Array:
    """Mends each mixture that fails and has only terms on the inputs, which would guide every split to those inputs.

    A cell on the edge of such a constraint is never closed by it, so the best of the `relaxed` terms joins in. That one
    counts by its size on this cell, and the others by their `first_reach` on the first box: they fade as cells shrink.
    """
    reach = np.abs(slopes).sum(-1)
    fails = ~(np.vecdot(weights, centres) > np.abs(np.vecmat(weights, slopes)).sum(-1))
    stuck = fails & relaxed.any(-1) & ~(relaxed & (weights > 0)).any(-1)
    size = reach + np.abs(centres) + 1e-300
    best = np.where(relaxed, np.nan_to_num((centres - reach) / size, nan=-2.0), -np.inf).argmax(-1)[..., None]
    mended = weights / (np.vecdot(weights, first_reach)[..., None] + 1e-300)
    mended = np.nan_to_num(np.where(np.arange(weights.shape[-1]) == best, 1 / size, mended), nan=1.0)
    return np.where(stuck[..., None], mended / mended.max(-1, keepdims=True), weights).astype(np.float32)
