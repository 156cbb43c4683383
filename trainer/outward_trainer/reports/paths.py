"""Simulated paths, each stopped where the claim's theorem stops it."""

from typing import NamedTuple

import numpy as np

from outward.kernel.arithmetic.rounding import Array
from outward_trainer.prover.budget import Budget
from outward_trainer.reports.landscape import Landscape

DRAWN = 10
LEAST_PATHS, MOST_PATHS, STEP_WORK = 16, 400, 2**19
LEAST_STEPS, MOST_STEPS = 400, 3000


class Paths(NamedTuple):
    simulated: int
    times: Array
    points: Array  # of the few that are drawn: (times, paths, inputs)
    mean: Array  # of W, as the theorem stops it
    failed: Array  # the share that has left the region or met the unsafe set


def simulate_claim(land: Landscape, start: Array, budget: Budget) -> Paths | None:
    """None if no start is found. `start` is a point of the initial set, or the equilibrium."""
    random = np.random.default_rng(0)
    count = int(np.clip(STEP_WORK // land.drift.cost, LEAST_PATHS, MOST_PATHS))
    x = _in_initial_set(land, start, count, random) if land.barrier else _on_level_set(land, count, random)
    if x is None:
        return None
    dt = min(land.duration / LEAST_STEPS, (0.05 if land.duration == np.inf else 0.5) / _fastest_rate(land, x[:4]))
    running, failed, capped = np.ones(count, bool), np.zeros(count, bool), np.zeros(count, bool)
    points, means, shares = [], [], []
    for step in range(round(min(land.duration / dt, MOST_STEPS)) + 1):
        if step:
            x[running] = _step(land, x[running], dt, random)
        W = land.W(x)
        capped |= land.ceiling <= W
        arrived = land.within("goal", x)
        lost = ~land.within("region", x) & ~arrived | land.within("unsafe", x) | capped & (not land.barrier)
        failed |= running & lost
        running &= ~lost & ~arrived
        means.append((np.where(capped, land.ceiling, W) if land.barrier else np.where(running, W, 0.0)).mean())
        points.append(x[:DRAWN].copy())
        shares.append(failed.mean())
        if not running.any() or (step and not budget.left()):
            break
    return Paths(count, dt * np.arange(len(means)), np.array(points), np.array(means), np.array(shares))


def _in_initial_set(land: Landscape, start: Array, count: int, random: np.random.Generator) -> Array | None:
    tried = np.vstack([land.around(start, 8 * count, random), start])
    found = tried[land.within("initial", tried) & land.within("region", tried)]
    order = np.argsort(-np.abs((found - start) / (land.box.hi - land.box.lo))[:, : land.states].sum(1))
    return random.choice(found[order[:count]], count) if len(found) else None  # the far ones, which spread best


def _on_level_set(land: Landscape, count: int, random: np.random.Generator) -> Array:
    """Along random rays from the equilibrium, where W is half of m, or else halfway to the boundary."""
    centre, box = land.centre, land.box
    rays = random.normal(size=(count, len(centre))) * (box.hi - box.lo)
    rays /= np.maximum(rays / (box.hi - centre), rays / (box.lo - centre))[:, : land.states].max(1, keepdims=True)
    base = random.uniform(box.lo, box.hi, rays.shape)
    base[:, : land.states], rays[:, land.states :] = centre[: land.states], 0.0
    near, far = np.zeros((count, 1)), np.full((count, 1), 0.95 if land.levels else 0.5)
    for _ in range(16):
        middle = (near + far) / 2
        x = base + middle * rays
        good = (land.within("region", x) & (land.W(x) <= land.levels.get("m", np.inf) / 2))[:, None]
        near, far = np.where(good, middle, near), np.where(good, far, middle)
    return np.asarray(base + near * rays)


def _fastest_rate(land: Landscape, points: Array) -> float:
    """From the Jacobians of the drift and the noise: a longer step would show the integrator, and not the system."""
    widths, states = (land.box.hi - land.box.lo)[: land.states], land.states
    steps = 1e-6 * np.eye(states, points.shape[1]) * widths[:, None]
    nearby = points[:, None] + np.stack([steps, -steps])[:, None]
    rates = [1e-3]
    for field in filter(None, [land.drift, land.noise]):
        slopes = np.nan_to_num(np.subtract(*field(nearby)) / (2e-6 * widths[:, None]), posinf=0, neginf=0)
        radii = abs(np.linalg.eigvals(slopes.reshape(len(points), states, -1, states).swapaxes(1, 2))).max(-1)
        rates.append(radii.max() if field is land.drift else 10 * (radii**2).sum(1).max())
    return float(max(rates))


def _step(land: Landscape, x: Array, dt: float, random: np.random.Generator) -> Array:
    """An Itô kick between two half steps of Heun's method. Euler's steps would feed energy into an oscillation."""
    states = slice(land.states)
    for half in range(2):
        if half and land.noise:
            columns = land.noise(x).reshape(len(x), -1, land.states)
            x[:, states] += (columns * random.normal(0, dt**0.5, (*columns.shape[:2], 1))).sum(1)
        slope, ahead = land.drift(x), x.copy()
        ahead[:, states] += dt / 2 * slope
        x[:, states] += dt / 4 * (slope + land.drift(ahead))
    return x
