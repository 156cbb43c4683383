"""A polynomial W for a sampled loop of few states, where no ellipsoid parts the starts from failure.

W = V(x) + (1 − clock)·H(x, u), where H is at most quadratic in the held values u. It comes from a convex program on
sampled points, and is proved by splitting.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import combinations_with_replacement

import numpy as np

from outward.interface.graphs import Array
from outward.interface.systems import Barrier, RareExit, Witness
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.constants.estimates import SMALL_RISK, log_of_allowed_risk
from outward_trainer.lyapunov.families.point_program import Basis, Condition, Program, Rows
from outward_trainer.lyapunov.formulas import combination, rounded_down, rounded_up, shifted
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.sampled.holder import HoldingIntegrator
from outward_trainer.prover.budget import Budget

MOST_COEFFICIENTS = 150
LEAST, MOST = 0.05, 30.0  # values of W, which is 1 where a path fails
AT_STARTS = (0.8, 0.5)  # the higher is easier to shape, and the lower withstands more noise
ROOM = 0.02  # by which the constants a and b are easier than those
LEAST_SLACK = 0.004


class ClockedBasis(Basis):
    """Monomials in the states, and then (1 − clock) times monomials in the states and the held values."""

    def __init__(self, problem: Problem, degree: int, pace: float) -> None:
        dynamics, count = problem.dynamics, problem.count
        super().__init__(problem, range(degree + 1), problem.half_widths[:count])
        self.integrator = self.holder = HoldingIntegrator(dynamics)
        self.middle = dynamics.box.midpoint()[0]
        self.inputs = np.r_[:count, dynamics.held_inputs]
        self.scale = np.array([float(f"{size:.3g}") for size in problem.half_widths[self.inputs]])
        self.weight = float(f"{min(self.holder.period * pace, 1.0):.2g}")  # about how much W changes in a period
        orders = (combinations_with_replacement(range(len(self.inputs)), order) for order in range(degree + 1))
        waiting = [m for order in orders for m in order if sum(i >= count for i in m) <= 2]
        self.waits = np.arange(self.size + len(waiting)) >= self.size
        self.monomials += waiting
        self.exponents = np.array([np.bincount(m, minlength=len(self.inputs)) for m in self.monomials], int)
        self.size = len(self.monomials)

    def _offsets(self, points: Array) -> Array:
        return (points - self.middle)[:, self.inputs] / self.scale

    def values(self, points: Array, *by: int) -> Array:
        left = 1 - points[:, [self.holder.clock]]
        return super().values(points, *by) * np.where(self.waits, self.weight * left, 1.0)

    def generator(self, points: Array) -> tuple[Array, Array]:
        growth, kicks = super().generator(points)
        return growth - super().values(points) * self.waits * self.weight / self.holder.period, kicks

    def after_sample(self, points: Array) -> Array:
        return self.values(self.holder.begin(points.copy()))

    def before_sample(self, points: Array) -> Array:
        return super().values(points) * ~self.waits

    def witness(self, solution: Array) -> Witness:
        dynamics = self.problem.dynamics
        middle = [Fraction(f"{x:.12g}") for x in self.middle[self.inputs]]
        offsets = shifted([*self.problem.system.states, *dynamics.held], middle)
        terms = np.array(self.formulas(offsets))
        V, H = (combination(solution[: self.size][part], terms[part].tolist(), 7) for part in (~self.waits, self.waits))
        return Witness(f"({V}) + {self.weight:.2g}*(1 - {dynamics.clock})*({H})")


def polynomial_candidates(problem: Problem, budget: Budget) -> Iterator[Candidate]:
    """In order of degree, for safety and reach-avoid."""
    theorem, inside = problem.theorem, problem.swarms.inside
    if not isinstance(theorem, Barrier) or (problem.dynamics.noisy and theorem.wanted == 1):
        return
    holder = HoldingIntegrator(problem.dynamics)
    speeds = np.abs(holder.drift(holder.begin(inside.reservoir.copy()))) / problem.half_widths[: problem.count]
    pace = 0.3 * float(np.nanmedian(speeds.max(1))) or 1.0  # a rate at which things change
    for degree in (2, 4, 6, 8):
        if (basis := ClockedBasis(problem, degree, pace)).size > MOST_COEFFICIENTS or not budget.left():
            return
        witnesses = (_fitted(problem, basis, start, pace, budget) for start in AT_STARTS[: 1 + problem.dynamics.noisy])
        if witness := next(filter(None, witnesses), None):
            yield Candidate("polynomial", witness, settled=True)


def _fitted(problem: Problem, basis: ClockedBasis, start: float, pace: float, budget: Budget) -> Witness | None:
    """The one other unknown is the slack in the flow and in a sample, which is what keeps the proof small."""
    theorem, swarms = problem.theorem, problem.swarms
    assert isinstance(theorem, Barrier) and swarms.initial
    rate = rounded_down(0.3 * pace, 2) if theorem.horizon else Fraction(0)  # a′
    exponent = -log_of_allowed_risk(theorem) if theorem.wanted else -math.log(SMALL_RISK)
    exponent += math.log(1 + rate * theorem.horizon) + 0.1
    a, b = rounded_up(start + ROOM), rounded_down(1 - ROOM)
    theta = rounded_up(exponent / (b - a), 3) if problem.dynamics.noisy else Fraction(0)

    def flow(points: Array) -> Rows:
        growth, kicks = basis.generator(points)
        squared = kicks * (float(theta) / 2 / pace) ** 0.5 if theta else None
        return Rows((growth + float(rate) * basis.values(points)) / pace, float(rate) * start / pace, [1], squared)

    conditions = [
        Condition(swarms.inside, flow),
        Condition(
            problem.everywhere, lambda x: Rows((basis.after_sample(x) - basis.before_sample(x)) / basis.weight, 0, [1])
        ),
        Condition(swarms.initial, lambda x: Rows(basis.after_sample(x), start)),
        Condition(problem.everywhere, lambda x: Rows(-basis.values(x), -LEAST)),
        Condition(problem.everywhere, lambda x: Rows(basis.values(x) / MOST, 1.0)),
        *(Condition(edge, lambda x: Rows(-basis.values(x), -1.0)) for edge in swarms.edges),
    ]
    program = Program(basis, conditions, np.append(np.zeros(basis.size), -1))
    if (solution := program.solve(budget, lambda found: found[-1] > LEAST_SLACK)) is None:
        return None
    witness = replace(basis.witness(solution), a=a, b=b, sealed=problem.sealed or None, **problem.points)  # type: ignore[arg-type]
    if not theorem.horizon:
        return replace(witness, zeta=rounded_down(0.01 * solution[-1] * pace, 1), theta=theta or None)
    return replace(witness, rare=RareExit(theta, rate, rate * a)) if theta else replace(witness, pathwise=True)
