"""An interior-point method for semidefinite programs whose constraints are products of two linear forms.

It maximises ⟨C, X⟩ over X ⪰ 0 with X₀₀ = 1, where pᵢᵀ·X·qᵢ is at least 0, or is 0. X stands for the moments of a vector
whose first element is 1. A general solver would write each constraint out as a matrix; with the two factors, a step
takes a few dense products. The direction is that of Helmberg, Kojima and Monteiro, with Mehrotra's corrector.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from outward.interface.commands import raise_if_late
from outward.interface.graphs import Array

MOST_STEPS = 30
BLOCK = 32  # rows at a time, to stay in cache
FIRST_PRIMAL, FIRST_DUAL = 0.4, 0.05  # the size of the first iterate, which is about that of a solution
TO_BOUNDARY = 0.9  # the fraction of the way that a step may go
LOOSENESS = 1e-5  # by which each constraint may be missed, so that the program has an interior
LEAST_GAP = 0.003  # beside the objective, which has length 1
SETTLED = 0.25  # a positive maximum is known well enough once the duality gap is this fraction of it


class Program(NamedTuple):
    objective: Array  # C, which is symmetric
    forms: Array  # (forms, order), each of length 1
    left: Array  # for each constraint, the number of its form p
    right: Array  # and of q
    equal: Array  # marks the equalities


class Solution(NamedTuple):
    negative: bool  # whether C + Σ multipliers·p·qᵀ is negative definite
    bound: float  # about the maximum
    multipliers: Array
    moments: Array


class Point(NamedTuple):
    """An iterate, or a direction. Constraint 0 is X₀₀ = 1."""

    moments: Array  # X
    slacks: Array  # of the inequalities, and 0 for the equalities
    multipliers: Array  # y
    dual: Array  # S, which is −C − Σ y·p·qᵀ once it is feasible

    def moved(self, by: "Point", primal: float, dual: float) -> "Point":
        lengths = (primal, primal, dual, dual)
        return Point(*(own + length * change for own, change, length in zip(self, by, lengths, strict=True)))

    def gap(self) -> float:
        return float(np.vdot(self.moments, self.dual) + self.slacks @ self.multipliers)


def solve(program: Program) -> Solution:
    """It stops as soon as the sign of the maximum is known."""
    objective, forms, left, right, equal = program
    identity, one = np.eye(len(objective)), len(forms)
    program = Program(
        objective, np.vstack([forms, identity[0]]), np.r_[one, left], np.r_[one, right], np.r_[True, equal]
    )
    ones = 1.0 * ~program.equal
    point = Point(FIRST_PRIMAL * identity, FIRST_PRIMAL * ones, FIRST_DUAL * ones, FIRST_DUAL * identity)
    infeasibility, negative = 1.0, False
    for _ in range(MOST_STEPS):
        raise_if_late()
        try:
            point, length = Newton(program, point).next_point()
        except linalg.LinAlgError:  # rounding has left the cone
            break
        infeasibility *= 1 - length
        if negative := _is_definite(-program.objective - _combined(program, np.r_[0.0, point.multipliers[1:]])):
            break
        if infeasibility < 0.01 and point.gap() < max(SETTLED * np.vdot(objective, point.moments), LEAST_GAP):
            break
    bound = (np.vdot(program.objective, point.moments) - point.multipliers[0]) / 2
    return Solution(negative, float(bound), point.multipliers[1:], point.moments)


class Newton:
    """The linearised conditions of optimality at one point."""

    def __init__(self, program: Program, point: Point) -> None:
        self.program, self.point, self.unequal = program, point, ~program.equal
        self.roots = _inverse_root(point.moments), _inverse_root(point.dual)
        self.inverse = self.roots[1].T @ self.roots[1]
        self.residual = -program.objective - _combined(program, point.multipliers) - point.dual
        self.reciprocals = self.unequal / np.where(self.unequal, point.multipliers, 1.0)
        self.factor = linalg.cho_factor(self._schur_complement().T, overwrite_a=True, check_finite=False)

    def _schur_complement(self) -> Array:
        """Entry (i, j) is ⟨Aᵢ, X·Aⱼ·S⁻¹⟩, where Aᵢ is the symmetric part of pᵢ·qᵢᵀ. Only j ≤ i is filled in."""
        forms, p, q, point = self.program.forms, self.program.left, self.program.right, self.point
        halves = forms @ np.linalg.cholesky(point.moments / 4), forms @ self.roots[1].T
        x, s = (half @ half.T for half in halves)
        x_p, x_q, s_p, s_q = x.take(p, 1), x.take(q, 1), s.take(p, 1), s.take(q, 1)
        matrix = np.zeros((len(p), len(p)))
        for start in range(0, len(p), BLOCK):
            stop = start + BLOCK
            own_p, own_q, block = p[start:stop], q[start:stop], matrix[start:stop, :stop]
            for of_x, of_s in ((x_p, s_q), (x_q, s_p)):
                block += of_x[own_p, :stop] * of_s[own_q, :stop]
                block += of_x[own_q, :stop] * of_s[own_p, :stop]
        np.fill_diagonal(matrix, matrix.diagonal() * (1 + 1e-12) + point.slacks * self.reciprocals)
        return matrix

    def next_point(self) -> tuple[Point, float]:
        """With the shorter of the two steps' lengths."""
        point = self.point
        guess = self._direction(np.zeros_like(point.moments), np.zeros_like(point.slacks))
        shrinking = point.moved(guess, *self._lengths(guess)).gap() / point.gap()
        aim = shrinking**2 * point.gap() / (len(point.moments) + self.unequal.sum())
        direction = self._direction(
            (aim * np.eye(len(point.moments)) - guess.moments @ guess.dual) @ self.inverse,
            (aim - guess.slacks * guess.multipliers) * self.reciprocals,
        )
        lengths = self._lengths(direction)
        return point.moved(direction, *lengths), min(lengths)

    def _direction(self, moments: Array, slacks: Array) -> Point:
        """Towards these moments and slacks, which are what the aim asks for if the dual side stays where it is."""
        program, point = self.program, self.point
        wanted = slacks - LOOSENESS * self.unequal
        wanted[0] = 1.0
        reached = _symmetric(moments - point.moments @ self.residual @ self.inverse)
        missing = wanted - np.vecdot((program.forms @ reached)[program.left], program.forms[program.right])
        multipliers = linalg.cho_solve(self.factor, missing, check_finite=False)
        dual = self.residual - _combined(program, multipliers)
        return Point(
            _symmetric(moments - point.moments - point.moments @ dual @ self.inverse),
            slacks - point.slacks * (1 + multipliers * self.reciprocals),
            multipliers,
            dual,
        )

    def _lengths(self, direction: Point) -> tuple[float, float]:
        """How far each side can go and stay in its cone."""
        point, lengths = self.point, []
        matrices, vectors = (direction.moments, direction.dual), (direction.slacks, direction.multipliers)
        for root, matrix, vector, own in zip(
            self.roots, matrices, vectors, (point.slacks, point.multipliers), strict=True
        ):
            least = linalg.eigvalsh(root @ matrix @ root.T, subset_by_index=[0, 0], check_finite=False)[0]
            least = (vector[self.unequal] / own[self.unequal]).min(initial=least)
            lengths.append(TO_BOUNDARY / max(-least, TO_BOUNDARY))
        return lengths[0], lengths[1]


def _combined(program: Program, multipliers: Array) -> Array:
    """Σ multipliers·p·qᵀ, made symmetric."""
    weights = sparse.coo_array((multipliers, (program.left, program.right)), (len(program.forms),) * 2)
    return _symmetric(program.forms.T @ (weights.tocsr() @ program.forms))


def _symmetric(matrix: Array) -> Array:
    return (matrix + matrix.T) / 2


def _inverse_root(matrix: Array) -> Array:
    """The inverse of the Cholesky factor."""
    if not np.isfinite(matrix).all():
        raise linalg.LinAlgError
    return linalg.lapack.dtrtri(np.linalg.cholesky(matrix), lower=True)[0]


def _is_definite(matrix: Array) -> bool:
    return bool(np.isfinite(matrix).all() and linalg.lapack.dpotrf(matrix)[1] == 0)
