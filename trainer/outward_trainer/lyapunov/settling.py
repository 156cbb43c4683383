"""Simulates a claim of attraction that has no proof, to see whether any path stays in its goal."""

import numpy as np

from outward.interface.graphs import Array
from outward.interface.systems import Attraction
from outward_trainer.lyapunov.equilibrium import growth_rates
from outward_trainer.lyapunov.integrator import integrator_for
from outward_trainer.lyapunov.problem import Problem
from outward_trainer.lyapunov.simulation import MOST_STEPS, STEP_WORK, WAYPOINTS, Trial, membership
from outward_trainer.lyapunov.swarm import swarm_on
from outward_trainer.prover.budget import Budget

MOST_PATHS, LEAST_STEPS = 256, 1000
TIME_CONSTANTS = 20  # of the slowest mode, that a run should last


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
    paths = int(np.clip(STEP_WORK // integrator.drift.cost, 32, MOST_PATHS))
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
