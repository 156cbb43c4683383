"""Linear matrix inequalities, as Clarabel solves them. Its answers are only hints, so their accuracy risks nothing.

An interior-point method suits problems whose margins are a small part of their terms, where SCS stalls.
"""

import math

import numpy as np
from scipy import sparse

from outward.interface.graphs import Array
from outward_trainer.prover.budget import Budget


class Inequalities:
    """An expression is an array whose first axis has its constant, and then the factor of each unknown."""

    def __init__(self, most_unknowns: int) -> None:
        self.size, self._used = 1 + most_unknowns, 1
        self._nonnegative: list[sparse.csr_array] = []
        self._semidefinite: list[sparse.csr_array] = []
        self._orders: list[int] = []

    def constant(self, value: Array | float) -> Array:
        expression = np.zeros((self.size, *np.shape(value)))
        expression[0] = value
        return expression

    def unknowns(self, count: int) -> Array:
        assert self._used + count <= self.size
        self._used += count
        return np.eye(self.size, count, count - self._used)

    def positive(self, count: int) -> Array:
        unknowns = self.unknowns(count)
        self.require_nonnegative(unknowns)
        return unknowns

    def symmetric(self, order: int) -> Array:
        rows, columns = np.triu_indices(order)
        matrix = np.zeros((self.size, order, order))
        matrix[:, rows, columns] = matrix[:, columns, rows] = self.unknowns(len(rows))
        return matrix

    def require_nonnegative(self, values: Array) -> None:
        self._nonnegative.append(sparse.csr_array(values.reshape(self.size, -1).T))

    def require_semidefinite(self, matrix: Array) -> None:
        rows, columns = np.tril_indices(matrix.shape[-1])  # the upper triangle, column by column
        packed = matrix[:, rows, columns] * np.where(rows == columns, 1.0, math.sqrt(2))
        packed[np.abs(packed) < 1e-13] = 0  # rounding errors would fill the factorisation
        self._semidefinite.append(sparse.csr_array(packed.T))
        self._orders.append(matrix.shape[-1])

    def minimise(self, cost: Array, budget: Budget, accuracy: float = 1e-7) -> Array | None:
        """The best point (1, unknowns), or None if the solver finds none."""
        import clarabel

        rows = sparse.vstack([*self._nonnegative, *self._semidefinite], format="csc")[:, : self._used]
        if not (budget.left() and np.isfinite(rows.data).all() and np.isfinite(cost).all()):
            return None
        cones = [clarabel.NonnegativeConeT(sum(each.shape[0] for each in self._nonnegative))]
        cones += map(clarabel.PSDTriangleConeT, self._orders)
        settings = clarabel.DefaultSettings()
        settings.verbose, settings.max_threads, settings.max_iter = False, 1, 60
        settings.tol_feas = accuracy
        settings.tol_gap_abs = settings.tol_gap_rel = 100 * accuracy
        curvature, constants = sparse.csc_matrix((self._used - 1,) * 2), rows[:, [0]].toarray()[:, 0]
        factors = sparse.csc_matrix(-rows[:, 1:])
        for rescales in (True, False):  # the solver's own scaling sometimes makes it stall
            settings.equilibrate_enable, settings.time_limit = rescales, min(budget.left(), 1e6)
            solver = clarabel.DefaultSolver(curvature, cost[1 : self._used], factors, constants, cones, settings)
            solution = solver.solve()
            if solution.status in (clarabel.SolverStatus.Solved, clarabel.SolverStatus.AlmostSolved):
                return np.concatenate([[1.0], solution.x, np.zeros(self.size - self._used)])
        return None


def value_of(expression: Array, point: Array) -> Array:
    return np.tensordot(point, expression, 1)
