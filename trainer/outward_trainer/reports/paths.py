"""Simulated paths, each stopped where the claim's theorem stops it."""

from typing import NamedTuple

import numpy as np

from outward.interface.graphs import Array
from outward_trainer.prover.budget import Budget
from outward_trainer.reports.landscape import Landscape

DRAWN, KEPT = 10, 100
LEAST_PATHS, MOST_PATHS = 10, 400
LEAST_STEPS, MOST_STEPS = 400, 3000
# In the units of `Evaluator.cost`: for one step of all the paths, and for all the steps.
STEP_WORK, ALL_WORK = 2**18, 2**29


class Paths(NamedTuple):
    simulated: int
    times: Array
    points: Array  # of the few that are drawn: (times, paths, inputs)
    failing: Array  # which of those fail
    mean: Array  # of W, as the theorem stops it
    failed: Array  # the fraction that has left the region or met the unsafe set


def simulate_claim(land: Landscape, start: Array, budget: Budget) -> Paths | None:
    """None if no start is found. `start` is a point of the initial set, or the equilibrium."""
    random = np.random.default_rng(0)
    count, steps = _affordable(land)
    if land.attraction:
        x = _below_level(land, count, random)
    else:
        x = _in_initial_set(land, start, count, random) if land.barrier else _on_level_set(land, count, random)
    if x is None:
        return None
    land.integrator.begin(x)
    dt = min(
        land.duration / LEAST_STEPS, (0.05 if land.duration == np.inf else 0.5) / land.integrator.fastest_rate(x[:4])
    )
    dt = land.integrator.usable_step(dt)
    running, failed, capped = np.ones(count, bool), np.zeros(count, bool), np.zeros(count, bool)
    may_leave = np.bool_(land.theorem.aim.leaving == "allowed")
    points, means, failures = [], [], []
    for step in range(round(min(land.duration / dt, steps)) + 1):
        if step:
            x[running] = land.integrator.step(x[running], dt)
        W = land.W(x)
        capped |= land.ceiling <= W
        arrived, left = land.within("goal", x) & land.barrier, ~land.within("region", x)
        lost = (
            left & ~arrived & ~may_leave | land.within("unsafe", x) & ~(left & may_leave) | capped & (not land.barrier)
        )
        failed |= running & lost
        running &= ~lost & ~arrived & ~left
        if land.in_steps:  # a step can leap to where W means nothing
            capped, W = capped & ~(left & may_leave) | failed, np.where(left, 0.0, W)
        means.append((np.where(capped, land.ceiling, W) if land.barrier else np.where(running, W, 0.0)).mean())
        points.append(x[:KEPT].copy())
        failures.append(failed.mean())
        if not running.any() or (land.attraction and (land.floor >= W).all()) or (step and not budget.left()):
            break
    drawn = np.argsort(~failed[:KEPT], kind="stable")[:DRAWN]  # those that fail come first
    times = dt * np.arange(len(means))
    return Paths(count, times, np.array(points)[:, drawn], failed[drawn], np.array(means), np.array(failures))


def _affordable(land: Landscape) -> tuple[int, int]:
    """How many paths, and how many steps at most. Fewer paths come first, since few steps would show little."""
    integrator = land.integrator
    calls = [*[integrator.drift] * (1 if land.in_steps else 4), *filter(None, [integrator.noise]), land.W]
    calls += land.sets.values()
    cost, overhead = sum(each.cost for each in calls), sum(each.overhead for each in calls)
    paths = int(np.clip(STEP_WORK // cost, LEAST_PATHS, MOST_PATHS))
    return paths, int(np.clip(ALL_WORK // (overhead + paths * cost), LEAST_STEPS, MOST_STEPS))


def _in_initial_set(land: Landscape, start: Array, count: int, random: np.random.Generator) -> Array | None:
    tried = np.vstack([land.around(start, 8 * count, random), start])
    found = tried[land.within("initial", tried) & land.within("region", tried)]
    order = np.argsort(-np.abs((found - start) / (land.box.hi - land.box.lo))[:, : land.states].sum(1))
    return random.choice(found[order[:count]], count) if len(found) else None  # the far ones, which spread best


def _below_level(land: Landscape, count: int, random: np.random.Generator) -> Array | None:
    """The highest points that are found below the level b."""
    tried = np.vstack([land.around(land.centre, 16 * count, random), land.centre])
    found = tried[land.within("region", tried) & (land.W_at_start(tried) < land.ceiling)]
    return random.choice(found[np.argsort(-land.W_at_start(found))[:count]], count) if len(found) else None


def _on_level_set(land: Landscape, count: int, random: np.random.Generator) -> Array:
    """Along random rays from the equilibrium, where W is half of m, or else halfway to the boundary.

    If the claim's own starts are lower, so are these.
    """
    centre, box = land.centre, land.box
    level = land.levels.get("m", np.inf) / 2
    if land.levels and land.witness.starts:
        level = min(level, float(land.witness.starts.level))
    rays = random.normal(size=(count, len(centre))) * (box.hi - box.lo)
    rays = np.where((centre <= box.lo) | (centre >= box.hi), np.abs(rays) * np.sign(box.midpoint() - centre), rays)
    rays /= np.abs(rays / (np.where(rays > 0, box.hi, box.lo) - centre))[:, : land.states].max(1, keepdims=True)
    base = random.uniform(box.lo, box.hi, rays.shape)
    base[:, : land.states], rays[:, land.states :] = centre[: land.states], 0.0
    near, far = np.zeros((count, 1)), np.full((count, 1), 0.95 if land.levels else 0.5)
    for _ in range(16):
        middle = (near + far) / 2
        x = base + middle * rays
        good = (land.within("region", x) & (land.W_at_start(x) <= level))[:, None]
        near, far = np.where(good, middle, near), np.where(good, far, middle)
    return np.asarray(base + near * rays)
