"""Simulates a claim that has no proof, to see whether it is false. A simulation proves nothing."""

from typing import NamedTuple

import numpy as np
import scipy  # it loads a submodule on first use

from outward.interface.graphs import Array
from outward.interface.systems import Attraction, Barrier
from outward_trainer.lyapunov.plant.equilibrium import growth_rates
from outward_trainer.lyapunov.plant.integrator import Integrator, integrator_for
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.plant.swarm import membership, swarm_on
from outward_trainer.prover.budget import Budget

MOST_PATHS, MOST_STEPS = 1000, 20_000
STEP_WORK = 2**18  # paths times the cost of the drift
BEYOND_CHANCE = 1e-6
WAYPOINTS = 5  # of the path that a report shows
MOST_SETTLING_PATHS, LEAST_STEPS = 256, 1000
TIME_CONSTANTS = 20  # of the slowest mode, that a run should last


class Trial(NamedTuple):
    """Paths from the worst start that was found."""

    paths: int
    failed: int
    refutes: bool  # whether more fail than the claim allows, beyond chance
    times: Array  # of some points of one path that fails
    points: Array
    ending: str  # what that path does
    starts: str = "one start"
    evidence: str = "too many simulated paths fail"

    def in_words(self, problem: Problem) -> str:
        names = [*problem.system.states, *problem.dynamics.ranged]
        stops = [
            f"t = {t:.4g}: ({', '.join(f'{x:.4g}' for x in point)})"
            for t, point in zip(self.times, self.points, strict=True)
        ]
        tally = (
            f"{self.failed} of {self.paths} simulated paths from {self.starts} fail. This one"
            if self.paths > 1
            else "this path"
        )
        return f"{tally} {self.ending}, with ({', '.join(names)}) at {'; '.join(stops)}"


class _Runs(NamedTuple):
    failed_at: Array  # the step, or −1
    ends: Array
    history: list[Array]  # all the points, at every `stride` steps
    stride: int

    @property
    def failures(self) -> int:
        return int((self.failed_at >= 0).sum())

    @property
    def first_to_fail(self) -> int:
        return int(np.where(self.failed_at >= 0, self.failed_at, np.inf).argmin())


def is_beyond_chance(failed: int, paths: int, allowed: float) -> bool:
    """Whether so many failures speak against a risk of at most `allowed`. Each path must fail if any risk will do."""
    if allowed == 1:
        return failed == paths
    is_clear = failed == paths or failed > 1.05 * allowed * paths  # of the integrator's own error
    return is_clear and bool(scipy.special.bdtrc(failed - 1, paths, allowed) < BEYOND_CHANCE)


def try_to_fail(problem: Problem, budget: Budget) -> Trial | None:
    """Simulates a claim with an initial set, first from many starts and then from the one that fails soonest."""
    theorem = problem.theorem
    if not isinstance(theorem, Barrier) or problem.swarms.initial is None:
        return None
    integrator, reservoir = integrator_for(problem.dynamics, problem.seed), problem.swarms.initial.reservoir
    count = int(np.clip(STEP_WORK // integrator.drift.cost, 32, MOST_PATHS))
    starts = integrator.begin(integrator.random.choice(reservoir, count))
    rate = integrator.fastest_rate(np.vstack([starts[:8], problem.swarms.inside.reservoir[1:9]]))
    duration = float(theorem.horizon) or MOST_STEPS / 40 / rate
    dt = integrator.usable_step(min(0.1 / rate, duration / 200))

    runs = _run(theorem, integrator, starts, dt, duration, budget.part(0.5))
    if not runs.failures:
        return None
    first = runs.first_to_fail
    paths, failed, refutes = 1, 1, True  # with no noise, one path is all there is
    if integrator.is_random:
        again = _run(theorem, integrator, starts[[first] * count], dt, duration, budget)
        paths, failed = count, again.failures
        refutes = is_beyond_chance(failed, paths, float(1 - theorem.wanted))
        if failed:
            runs, first = again, again.first_to_fail
        else:  # count the path that was chosen for failing
            paths, failed = count + 1, 1
    last = int(runs.failed_at[first])
    kept = np.unique(np.linspace(0, max(last - 1, 0) // runs.stride, WAYPOINTS)[:-1].astype(int))[:last]
    points = np.array([*(runs.history[k][first] for k in kept), runs.ends[first]])
    met_unsafe = bool(membership(theorem, theorem.unsafe)(points[-1:])[0])
    ending = "meets the unsafe set" if met_unsafe else "leaves the region"
    return Trial(paths, failed, refutes, dt * np.append(kept * runs.stride, last), points, ending)


def _run(theorem: Barrier, integrator: Integrator, starts: Array, dt: float, duration: float, budget: Budget) -> _Runs:
    """Until each path has failed, arrived or left. With no noise, the first failure is enough."""
    unsafe, goal, broken = (membership(theorem, s) for s in (theorem.unsafe, theorem.goal, theorem.constraint_broken()))
    box, x, failed_at = integrator.box, starts.copy(), np.full(len(starts), -1)
    slack = 1e-6 * (box.hi - box.lo)  # a path may run along a face
    running, history, stride = np.arange(len(x)), list[Array](), 1
    for step in range(min(round(duration / dt), MOST_STEPS) + 1):
        now = x[running] = integrator.step(x[running], dt) if step else x[running]
        if step % stride == 0:
            history.append(x.copy())
            if len(history) > 64:
                history, stride = history[::2], 2 * stride
        left, arrived = ((now < box.lo - slack) | (now > box.hi + slack)).any(1) | broken(now), goal(now)
        lost = unsafe(now) & ~left if theorem.may_leave else unsafe(now) | left & ~arrived
        failed_at[running[lost]] = step
        running = running[~(lost | left | arrived) & np.isfinite(now).all(1)]
        if not len(running) or not budget.left() or (not integrator.is_random and lost.any()):
            break
    return _Runs(failed_at, x, history, stride)


def try_to_settle(problem: Problem, budget: Budget) -> Trial | None:
    """A trial that refutes the claim, if no path from the goal or from near the equilibrium settles there.

    The claim needs a part of the goal that no path leaves. A path that fails from elsewhere would show nothing,
    since the search chooses the starts.
    """
    theorem, count = problem.theorem, problem.count
    assert isinstance(theorem, Attraction)
    if (goal := swarm_on(theorem, theorem.goal)).empty:
        return None
    integrator, in_goal = integrator_for(problem.dynamics, problem.seed), membership(theorem, theorem.goal)
    paths = int(np.clip(STEP_WORK // integrator.drift.cost, 32, MOST_SETTLING_PATHS))
    x = integrator.random.choice(goal.reservoir, paths)
    nearer = slice(paths // 2, None), slice(count)  # a basin may be far smaller than the goal
    shrinking = np.geomspace(1, 1e-4, len(x[nearer]))[:, None]
    x[nearer] = problem.centre[:count] + shrinking * (x[nearer] - problem.centre[:count])
    integrator.begin(x)

    dt = integrator.usable_step(0.1 / integrator.fastest_rate(x[:8]))
    slowest = np.abs(growth_rates(problem.dynamics, problem.slopes)).min()
    steps = int(np.clip(TIME_CONSTANTS / (slowest * dt + 1e-300), LEAST_STEPS, MOST_STEPS))
    box, broken = integrator.box, membership(theorem, theorem.constraint_broken())
    slack = 1e-6 * (box.hi - box.lo)  # a path may run along a face

    def is_outside(points: Array) -> Array:
        return ~((box.lo - slack <= points) & (points <= box.hi + slack)).all(1) | broken(points)

    left, strays, shown = np.zeros(paths, bool), np.zeros(paths, bool), [x[0].copy()]
    for step in range(steps):
        if not budget.left():
            return None
        x[~left] = integrator.step(x[~left], dt)
        shown += [] if left[0] or strays[0] else [x[0].copy()]
        left |= is_outside(x)
        if 2 * step >= steps:
            strays |= ~in_goal(x)
        if (left | strays).all():
            break
    else:
        return None
    kept = np.unique(np.linspace(0, len(shown) - 1, WAYPOINTS).astype(int))
    ending = "leaves the region" if is_outside(shown[-1][None])[0] else "is outside the goal long after its start"
    evidence = "no simulated path stays in the goal"
    return Trial(paths, paths, True, dt * kept, np.array(shown)[kept], ending, "starts in and near the goal", evidence)
