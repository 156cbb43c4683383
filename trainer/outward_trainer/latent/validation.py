"""Asks whether the observations contradict a model. A proof about such a model would only mislead.

Each test allows for chance, and for the noise in the steps, which can be far larger than their drift.
"""

import numpy as np
from scipy.spatial import KDTree

from outward.interface.graphs import Array
from outward.interface.systems import SystemClaim
from outward_trainer.latent.observations import Observations
from outward_trainer.latent.scoring import Comparison, evaluate

MOST_ERROR = 0.5  # of the drift, relative, once the noise is taken out
NOISE_ALLOWANCE = 2.0  # the noise may be this many times as large as stated
LEAST_DECAY = 0.25  # of the model's decay of W, which the data must show too
NEGLIGIBLE = 1e-3  # of the mean decay
STANDARD_ERRORS = 4.0
BANDS = 4  # of levels of W
LEAST_SAMPLE = 8
MOST_SAMPLE = 8192


def contradiction(claim: SystemClaim, data: Observations, held_out: Observations) -> str:
    """What speaks against the model, or nothing. `data` is what it was fitted to."""
    comparison = Comparison(claim.system, data.system)
    if (error := _systematic_error(comparison, _thinned(held_out))) > MOST_ERROR:
        return f"on held-out data its drift is off by {error:.0%} or more, beyond the stated noise"
    # Fitting can only favour the model, so the training data may speak against it too.
    return _missing_decay(claim, comparison, _thinned(data.take(data.typical) + held_out))


def _thinned(data: Observations) -> Observations:
    """At most about MOST_SAMPLE transitions, in runs, so that neighbours on a path stay together."""
    return data.take(np.arange(len(data)) // 256 % -(-len(data) // MOST_SAMPLE) == 0) if len(data) else data


def _standard_error(values: Array) -> float:
    """Of the mean. It comes from successive differences, so a smooth swing along a path is not taken for chance."""
    return float(np.sqrt(np.square(np.diff(values)).mean() / 2 / len(values)))


def _at_least(values: Array) -> float:
    """A lower confidence bound on the mean."""
    return float(values.mean()) - STANDARD_ERRORS * _standard_error(values)


def _systematic_error(comparison: Comparison, data: Observations) -> float:
    """A lower confidence bound on the relative error of the drift, in the plant's coordinates.

    The squared error shows in two ways: as what the stated noise cannot explain, and as the agreement between the
    errors at neighbouring states, whose noises are independent. The second does not rely on the stated noise.
    """
    if len(data) < LEAST_SAMPLE:
        return 0.0
    scales, roots = data.scales, np.sqrt(data.dt)[:, None]
    predicted = comparison.drift(data.before) * roots / scales
    missed = (data.after - data.before) / roots / scales - predicted
    if not np.isfinite(missed).all():
        return np.inf
    noise = (comparison.noise_variance(data.before) / scales**2).sum(1)
    unexplained = _at_least(np.square(missed).sum(1) - NOISE_ALLOWANCE**2 * noise)
    nearest = KDTree(data.before / scales).query(data.before / scales, 2)[1]
    neighbour = np.where(nearest[:, 0] == np.arange(len(data)), nearest[:, 1], nearest[:, 0])
    squared_error = max(unexplained, _at_least(np.vecdot(missed, missed[neighbour])), 0.0)
    # |truth|² = |predicted|² + 2·predicted·error + |error|², and the noise is independent of the prediction.
    squared_truth = np.vecdot(predicted, predicted + 2 * missed).mean() + squared_error
    return float(np.sqrt(squared_error / max(squared_truth, squared_error / 100, 1e-300)))


def _missing_decay(claim: SystemClaim, comparison: Comparison, data: Observations) -> str:
    """Whether W fails to fall along the data, in the whole region or in one band of its levels.

    A model can fit each step well and still be wrong about this, as on a limit cycle or an undamped oscillation.
    """
    y, later = (evaluate(comparison.y, x) for x in (data.before, data.after))
    inside = comparison.inside(y)
    if inside.sum() < LEAST_SAMPLE:
        return ""
    y, step, dt = y[inside], (later - y)[inside], data.dt[inside]

    def W(points: Array) -> Array:
        return evaluate(claim.theorem.W, points)[:, 0]

    def curvature(change: Array) -> Array:
        return (W(y + change) + W(y - change)) / 2 - level

    level, expected = W(y), comparison.latent_drift(y) * dt[:, None]
    rise = W(y + step) - level
    if data.simulated:  # an Euler step leaves the plant's path at second order
        rise += curvature(step - expected) - curvature(step)
    observed = (rise - curvature(step - expected)) / dt  # without what the noise adds, whatever its size
    promised = (W(y + expected) - W(y - expected)) / (2 * dt)
    alpha, c = float(claim.system.claim.alpha or 0), float(claim.witness.c)
    excesses = {
        "W does not fall along the data as the model says": observed - LEAST_DECAY * promised,
        "LW + αW ≤ c fails on average along the data": rise / dt + alpha * level - c,
    }
    band = level.argsort().argsort() * BANDS // len(level)
    groups = [np.ones(len(level), bool), *(band == number for number in range(BANDS))]
    for group in (group for group in groups if group.sum() >= LEAST_SAMPLE):
        for flaw, excess in excesses.items():
            if promised[group].mean() < 0 and _at_least(excess[group]) > NEGLIGIBLE * np.abs(promised).mean():
                return f"{flaw}, where W is from {level[group].min():.3g} to {level[group].max():.3g}"
    return ""
