"""A convex program for the coefficients of a polynomial W, with its conditions imposed at sampled points.

W, LW and gᵀ∇W are all linear in the coefficients. Nothing here is a proof: the result is only a candidate.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import clarabel
import numpy as np
from scipy import sparse

from outward.interface.graphs import Array
from outward.interface.steps import DiscreteDynamics
from outward_trainer.lyapunov.formulas import combination, shifted
from outward_trainer.lyapunov.plant.integrator import Integrator
from outward_trainer.lyapunov.plant.points import rest_point
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.plant.swarm import Swarm
from outward_trainer.lyapunov.steps.stepper import quadrature
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.evaluator import Evaluator

FIRST_POINTS, MORE_POINTS, ROUNDS = 100, 48, 8  # for each condition
RIDGE = 1e-9
SETTLED = 2e-3  # a smaller excess at a new point is left to the margins


class Basis:
    """Monomials in z = (x − centre)/scale. With `parameters`, also each of them times each uncertain parameter."""

    def __init__(self, problem: Problem, degrees: range, scale: Array, parameters: bool = False) -> None:
        self.problem, self.count, self.integrator = problem, problem.count, Integrator(problem.dynamics)
        uncertain = len(problem.dynamics.uncertain) if parameters else 0
        self.scale = np.array(
            [float(f"{size:.3g}") for size in (*scale, *problem.half_widths[self.count :][:uncertain])]
        )
        in_states = [m for degree in degrees for m in combinations_with_replacement(range(self.count), degree)]
        self.monomials = in_states + [(*m, self.count + p) for p in range(uncertain) for m in in_states]
        self.exponents = np.array([np.bincount(m, minlength=len(self.scale)) for m in self.monomials], int)
        self.size = len(self.monomials)

    def _offsets(self, points: Array) -> Array:
        return (points - self.problem.centre)[:, : len(self.scale)] / self.scale

    def squared_distance(self, points: Array) -> Array:
        return np.square(self._offsets(points)[:, : self.count]).sum(1)

    def values(self, points: Array, *by: int) -> Array:
        """Of each monomial, or of its derivative by the states `by`: (points, monomials)."""
        exponents, factors = self.exponents.copy(), np.ones(self.size)
        for state in by:
            factors = factors * exponents[:, state] / self.scale[state]
            exponents[:, state] = np.maximum(exponents[:, state] - 1, 0)
        z, result = self._offsets(points), np.tile(factors, (len(points), 1))
        for column, powers in zip(z.T, exponents.T, strict=True):
            result *= np.vander(column, powers.max() + 1, increasing=True)[:, powers]
        return result

    def generator(self, points: Array) -> tuple[Array, Array]:
        """L of each monomial, and gᵀ∇ of it as (points, noises, monomials)."""
        if isinstance(dynamics := self.problem.dynamics, DiscreteDynamics):
            return self._mean_change(dynamics, points), np.zeros((len(points), 0, self.size))
        states = range(self.count)
        gradients = np.stack([self.values(points, i) for i in states], 1)
        drift = (self.integrator.drift(points)[:, None] @ gradients)[:, 0]
        if self.integrator.noise is None:
            return drift, gradients[:, :0]
        columns = self.integrator.noise(points).reshape(len(points), -1, self.count)
        covariance = columns.mT @ columns
        for i, j in combinations_with_replacement(states, 2):
            if covariance[:, i, j].any():
                drift += covariance[:, i, j, None] * self.values(points, i, j) * (0.5 if i == j else 1)
        return drift, columns @ gradients

    def _mean_change(self, dynamics: DiscreteDynamics, points: Array) -> Array:
        """Of each monomial in one step."""
        columns = self._columns(points).reshape(len(points), -1, self.count)
        change, later = -self.values(points), points.copy()
        for mixture, weight in zip(*quadrature(dynamics, max(map(len, self.monomials)) // 2 + 1), strict=True):
            later[:, : self.count] = points[:, : self.count] + mixture @ columns
            change += weight * self.values(later)
        return change

    @cached_property
    def _columns(self) -> Evaluator:
        dynamics = self.problem.dynamics
        return Evaluator(dynamics.graph.concat([entry for column in dynamics.noise for entry in column]))

    def formulas(self, offsets: Sequence[str]) -> list[str]:
        """Of the monomials, given those of the inputs less their centre."""
        z = [f"({offset}/{size:.3g})" for offset, size in zip(offsets, self.scale, strict=False)]
        powers = ((z[i] if n == 1 else f"{z[i]}**{n}" for i, n in enumerate(row) if n) for row in self.exponents)
        return ["*".join(factors) or "1" for factors in powers]

    def text(self, coefficients: Array) -> str:
        problem = self.problem
        offsets = shifted([*problem.system.states, *problem.dynamics.uncertain], rest_point(problem.dynamics))
        return combination(coefficients[: self.size], self.formulas(offsets), 7)


class Rows(NamedTuple):
    """At each point, linear·coefficients + extra·others + |squared·coefficients|² ≤ bound."""

    linear: Array
    bound: Array | float = 0.0
    extra: Sequence[Array | float] = ()
    squared: Array | None = None
    asked: Array | None = None  # where the condition applies


@dataclass
class Condition:
    """An inequality that must hold all over a swarm's set."""

    swarm: Swarm
    rows: Callable[[Array], Rows]
    pool: Array | None = None  # points to start from, if the swarm's own are too sparse


class Program:
    """The unknowns are the coefficients and then others. Each of `fixed` is a row and a bound on row·unknowns."""

    def __init__(
        self, basis: Basis, conditions: list[Condition], cost: Array, fixed: Sequence[tuple[Array, float]] = ()
    ) -> None:
        self.basis, self.conditions, self.cost, self.fixed = basis, conditions, cost, fixed
        self.width = len(cost)

    def _matrix(self, rows: Rows) -> tuple[Array, Array]:
        matrix = np.zeros((len(rows.linear), self.width))
        matrix[:, : self.basis.size] = rows.linear
        for column, entries in enumerate(rows.extra, self.basis.size):
            matrix[:, column] = entries
        return matrix, np.broadcast_to(rows.bound, len(matrix))

    def _excess(self, rows: Rows, solution: Array) -> Array:
        matrix, bound = self._matrix(rows)
        excess = matrix @ solution - bound
        if rows.squared is not None:
            excess += np.square(rows.squared @ solution[: self.basis.size]).sum(1)
        return np.nan_to_num(excess if rows.asked is None else np.where(rows.asked, excess, -np.inf), nan=-np.inf)

    def solve(
        self, budget: Budget, acceptable: Callable[[Array], bool] = lambda _: True, climbing: bool = True
    ) -> Array | None:
        """Adds the worst points of each solution and solves again. More points only make the optimum worse."""
        pools = [each.swarm.reservoir[::-1] if each.pool is None else each.pool for each in self.conditions]
        everywhere = [each.rows(pool) for each, pool in zip(self.conditions, pools, strict=True)]
        usable = [
            pool if rows.asked is None else pool[rows.asked] for pool, rows in zip(pools, everywhere, strict=True)
        ]
        chosen = [pool[:: max(len(pool) // (FIRST_POINTS + 2 * self.basis.size), 1)] for pool in usable]
        solution = None
        for turn in range(ROUNDS):
            solution = self._solve_at(chosen) if budget.left() else None
            if solution is None or not acceptable(solution):
                return None
            found = [self._worst_of(pool, rows, solution) for pool, rows in zip(pools, everywhere, strict=True)]
            if climbing and self.basis.count > 1 and (turn >= 2 or max(worst for worst, _ in found) < SETTLED):
                for number, each in enumerate(self.conditions):
                    worst, points = found[number]
                    higher, climbers = self._climbed(each, solution)
                    found[number] = max(worst, higher), np.vstack([points, climbers])
            if max(worst for worst, _ in found) < SETTLED:
                break
            chosen = [np.vstack([old, fresh]) for old, (_, fresh) in zip(chosen, found, strict=True)]
        return solution

    def _worst_of(self, pool: Array, rows: Rows, solution: Array) -> tuple[float, Array]:
        """The greatest excess, and points that have one: the worst, and ever fewer of the milder ones."""
        excess = self._excess(rows, solution)
        broken = np.argsort(-excess)[: (excess > 1e-7).sum()]
        ranks = np.unique(np.geomspace(1, len(broken), MORE_POINTS).astype(int)) - 1 if len(broken) else broken
        return excess.max(), pool[broken[ranks]]

    def _climbed(self, condition: Condition, solution: Array) -> tuple[float, Array]:
        def excess(points: Array) -> Array:
            return self._excess(condition.rows(points), solution)

        summit = condition.swarm.climb(excess, condition.pool, 32)
        return summit.score, summit.climbers[excess(summit.climbers) > 1e-7]

    def _solve_at(self, chosen: list[Array]) -> Array | None:
        """|u|² ≤ s is the second-order cone |(2u, s − 1)| ≤ s + 1."""
        linear = [(np.array([row]), np.array([limit])) for row, limit in self.fixed]
        conic, cones = [], []
        for each, points in zip(self.conditions, chosen, strict=True):
            if not len(points):
                continue
            rows = each.rows(points)
            matrix, bound = self._matrix(rows)
            finite = np.isfinite(matrix).all(1)
            matrix, bound = matrix[finite], bound[finite]
            if rows.squared is None:
                linear.append((matrix, bound))
                continue
            noises = rows.squared.shape[1]
            block, ends = np.zeros((len(matrix), noises + 2, self.width)), np.zeros((len(matrix), noises + 2))
            block[:, 0] = block[:, 1] = matrix
            block[:, 2:, : self.basis.size] = 2 * rows.squared[finite]
            ends[:, 0], ends[:, 1] = bound + 1, bound - 1
            conic.append((block.reshape(-1, self.width), ends.ravel()))
            cones += [clarabel.SecondOrderConeT(noises + 2)] * len(matrix)
        cones.insert(0, clarabel.NonnegativeConeT(sum(len(bound) for _, bound in linear)))
        matrix, bound = (np.concatenate(part) for part in zip(*linear, *conic, strict=True))
        settings = clarabel.DefaultSettings()
        settings.verbose, settings.max_threads, settings.max_iter = False, 1, 60
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-7
        ridge = RIDGE * sparse.identity(self.width, format="csc")
        result = clarabel.DefaultSolver(ridge, self.cost, sparse.csc_matrix(matrix), bound, cones, settings).solve()
        solved = result.status in (clarabel.SolverStatus.Solved, clarabel.SolverStatus.AlmostSolved)
        return np.array(result.x) if solved else None
