"""Simulated paths: to hold against what a certificate states, and to show a claim failing."""

from typing import Any, NamedTuple

import numpy as np
import scipy  # it loads a submodule on first use

from outward.interface.commands import PathLike, require
from outward.interface.graphs import Array
from outward.interface.proofs import Obligation
from outward.interface.systems import Barrier, Set, System, Theorem, dynamics_of
from outward_trainer.design.controllers import under_controller
from outward_trainer.lyapunov.integrator import Integrator, integrator_for
from outward_trainer.lyapunov.problem import Problem
from outward_trainer.options import SEED, require_in
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.evaluator import Clearance

MOST_PATHS, STEP_WORK, MOST_STEPS = 1000, 2**18, 20_000
BEYOND_CHANCE = 1e-6
WAYPOINTS = 5


def simulate(
    system: System | PathLike,
    starts: Any,
    duration: float | None = None,
    steps: int = 0,
    seed: int = 0,
    controller: PathLike | None = None,
) -> Array:
    """The states of one Euler–Maruyama path from each start, as (steps + 1, paths, states). None stops at the boundary.

    A start may end with a value for each ranged parameter and then each disturbance, in order of name, and these stay
    constant. Otherwise each path draws its own parameters, and its disturbances switch at random times.
    In discrete time the steps are the system's own, and there is no `duration` to give.
    Under sampled control, a step is cut at each sample that falls within it.
    `controller` is the ONNX file that sets the system's [controls].
    """
    require_in(SEED, "seed", seed)
    system = under_controller(system, controller)
    integrator = integrator_for(dynamics_of(system), seed)
    if system.step is not None:
        require(duration in (None, steps), "in discrete time, give the number of steps alone: simulate(…, steps=100)")
        duration = steps
    duration = duration or 0.0
    points, box, count = np.atleast_2d(np.asarray(starts, float)), integrator.box, integrator.count
    require(points.shape[1] in (count, len(integrator.stated)), f"each start needs {count} numbers")
    require(duration > 0 and steps > 0, "the duration and the number of steps must be above 0")
    x = integrator.random.uniform(box.lo, box.hi, (len(points), len(box.lo)))
    x[:, integrator.stated[: points.shape[1]]] = points
    paths = [x[:, :count].copy()]
    with np.errstate(all="ignore"):
        integrator.begin(x)
        for _ in range(steps):
            if points.shape[1] == count:
                integrator.disturb(x)
            integrator.euler_step(x, duration / steps)
            paths.append(x[:, :count].copy())
    return np.stack(paths)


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
    if not (runs.failed_at >= 0).any():
        return None
    first = int(np.where(runs.failed_at >= 0, runs.failed_at, np.inf).argmin())
    paths, failed, refutes = 1, 1, True  # with no noise, one path is all there is
    if integrator.is_random:
        again = _run(theorem, integrator, starts[[first] * count], dt, duration, budget)
        paths, failed, allowed = count, int((again.failed_at >= 0).sum()), float(1 - theorem.wanted)
        refutes = failed == count or (
            failed > 1.05 * allowed * count and scipy.special.bdtrc(failed - 1, count, allowed) < BEYOND_CHANCE
        )
        if failed:
            runs, first = again, int(np.where(again.failed_at >= 0, again.failed_at, np.inf).argmin())
        else:  # count the path that was chosen for failing
            paths, failed = count + 1, 1
    last = int(runs.failed_at[first])
    kept = np.unique(np.linspace(0, max(last - 1, 0) // runs.stride, WAYPOINTS)[:-1].astype(int))[: last or 0]
    points = np.array([*(runs.history[k][first] for k in kept), runs.ends[first]])
    met_unsafe = bool(membership(theorem, theorem.unsafe)(points[-1:])[0])
    ending = "meets the unsafe set" if met_unsafe else "leaves the region"
    return Trial(paths, failed, bool(refutes), dt * np.append(kept * runs.stride, last), points, ending)


def membership(theorem: Theorem, where: Set) -> Any:
    if not where:
        return lambda x: np.zeros(len(x), bool)
    clearance = Clearance(Obligation.of("", theorem.dynamics.box, where))
    return lambda x: clearance(x) <= 0


def _run(theorem: Barrier, integrator: Integrator, starts: Array, dt: float, duration: float, budget: Budget) -> _Runs:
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
