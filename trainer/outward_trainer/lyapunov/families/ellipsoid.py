"""A quadratic W for a stability claim, grown from the linearisation by semidefinite programs.

The equations are lifted as the sums-of-squares rule will lift them: each is linear in z = (1, inputs, atoms), and each
atom lies in sectors that widen with the ellipsoid {xᵀPx ≤ 1}. For fixed sectors, LW + αW ≤ c is a matrix inequality
in P, c and the sectors' multipliers.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy import sparse

from outward.interface.commands import InputError
from outward.interface.graphs import Array, Interval
from outward.interface.proofs import Role
from outward.interface.squares import SectorBounds, SquaresRule
from outward.interface.systems import Face, Stability, Theorem
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.families.energy import with_definite_mass
from outward_trainer.lyapunov.families.quadratic import (
    by_taylor_forms,
    quadratic_witness,
    room_about_equilibrium,
)
from outward_trainer.lyapunov.formulas import rounded_down, rounded_up
from outward_trainer.lyapunov.plant.lifted import Lifted, count_nonlinear
from outward_trainer.lyapunov.plant.lyapunov_equation import lyapunov_matrix
from outward_trainer.lyapunov.plant.points import rest_point
from outward_trainer.lyapunov.plant.problem import scale_for_tolerance
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.squares import sdp
from outward_trainer.prover.squares.pencil import Pencil, Procedure, SectorTable, climb, solve

MOST_MEMBERS = 1500  # of z
# The most states and members for a semidefinite program. The larger are for when nothing else meets the claim.
QUICK_TO_SOLVE, SLOW_TO_SOLVE = (32, 100), (48, 200)
STEPS = 20
MOST_REACH = 0.6  # about the fraction by which one step may lower P
LEAST_GAIN = 0.004  # in the mean logarithm of the semi-axes, for one more step
SPARE = 0.02  # of α, and of the c that the margin allows


class Shape(NamedTuple):
    """{xᵀPx ≤ 1}, with what the S-procedure needs there."""

    P: Array
    multipliers: Array
    c: float  # inf if the decay is not shown

    def log_radius(self) -> float:
        return -np.linalg.slogdet(self.P)[1] / 2 / len(self.P)


def ellipsoid_candidates(theorem: Theorem, budget: Budget, sealed: tuple[Face, ...] = ()) -> Iterator[Candidate]:
    """The largest ellipsoid that was found, if any meets the claim. It may reach through the `sealed` faces."""
    if not isinstance(theorem, Stability):
        return
    with suppress(InputError, np.linalg.LinAlgError):  # past one of the rule's limits, or past the floats
        lifted = LiftedSystem(theorem, budget, sealed)
        shape = lifted.grow() if lifted.is_usable else None
        candidate = lifted.candidate(shape) if shape else None
        if lifted.is_too_large:
            candidate = by_taylor_forms(theorem, budget, sealed)
        if candidate:
            yield with_definite_mass(theorem.system, candidate, budget) if theorem.dynamics.unknowns else candidate


def candidate_for_form(theorem: Stability, form: Array, budget: Budget) -> Candidate | None:
    """{xᵀ·form·x ≤ 1}, which lies in the box, or else the highest level set in it on which the claim is met."""
    with suppress(InputError, np.linalg.LinAlgError):
        if (lifted := LiftedSystem(theorem, budget)).is_usable:
            P = form * np.outer(lifted.units, lifted.units)
            shape = lifted.judged(P, lifted.floor(P), None)
            for factor in (1, 3, 10):  # noise may grow away from the equilibrium
                if shape.c == np.inf:
                    shape = lifted.judged(P, factor * lifted.floor(P), shape.multipliers)
            if shape.c == np.inf:
                shape = lifted.fitted(P, lifted.floor(P), shape.multipliers, 0.2)
            if lifted.meets_claim(shape):
                return lifted.candidate(shape)
    return None


class LiftedSystem:
    """The states are measured from the equilibrium, in units of their distance to the nearer unsealed face."""

    def __init__(self, theorem: Stability, budget: Budget, sealed: tuple[Face, ...] = ()) -> None:
        self.budget, self.sealed = budget, sealed
        self.theorem, self.n, dynamics = theorem, theorem.states, theorem.dynamics
        self.alpha, self.centre = float(theorem.alpha) * (1 + SPARE), rest_point(dynamics)
        self.most_c = float(theorem.alpha / theorem.margin) * (1 - SPARE) if theorem.margin else np.inf
        offsets = dynamics.box - Interval.around(self.centre)
        self.units = room_about_equilibrium(theorem, sealed)
        self.is_usable = bool((self.units > 1e-9 * (offsets.hi - offsets.lo)[0, : self.n]).all())
        entries = [entry for column in (dynamics.drift, *dynamics.noise) for entry in column]
        self.is_too_large = self.is_usable and count_nonlinear(entries) >= MOST_MEMBERS
        self.is_usable &= not self.is_too_large
        if not self.is_usable:
            return
        self.lifted = lifted = Lifted(dynamics, entries, self.centre, np.arange(self.n))
        self.table, self.members = lifted.table, lifted.rows.shape[1]  # of z
        self.states = slice(1, 1 + self.n)  # their places in z
        self.scale = np.ones(self.members)  # z in the user's units is scale·z
        self.scale[self.states] = self.units
        rows = lifted.rows.reshape(-1, self.n, self.members) * self.scale / self.units[:, None]
        self.drift, self.noise = rows[0], rows[1:]
        self.directions = lifted.ranges.directions[:, : self.n] * self.units
        self.is_solvable = self._fits(QUICK_TO_SOLVE)
        whole = self._bounds(None)
        self.whole = None if theorem.sublevel else whole  # a claim about the whole region has fixed sectors

    def _fits(self, limits: tuple[int, int]) -> bool:
        return self.n <= limits[0] and self.members <= limits[1]

    # The S-procedure for one P.

    def _bounds(self, radii: Array | None) -> SectorBounds:
        """`radii` bound each direction's part in the states, as (cases, directions)."""
        return self.lifted.bounds(radii, np.arange(self.n))

    def radii(self, P: Array) -> Array:
        """How far {xᵀPx ≤ 1} reaches in each direction that a sector depends on."""
        return np.sqrt(np.vecdot(self.directions, np.linalg.solve(P, self.directions.T).T).clip(0))

    def _table(self) -> SectorTable:
        return self.table._replace(carriers=self.table.carriers * self.scale)

    def decay(self, P: Array) -> Array:
        """The matrix of −LW − αW over z. P may be a stack."""
        matrix = np.zeros((*P.shape[:-2], self.members, self.members))
        matrix[..., self.states, :] = -P @ self.drift
        matrix = matrix + matrix.mT
        matrix[..., self.states, self.states] -= self.alpha * P
        used = np.flatnonzero(self.noise.any((0, 1)))
        for column in self.noise[:, :, used]:
            matrix[..., used[:, None], used] -= column.T @ P @ column
        return matrix

    def procedure(self, P: Array, c: float) -> Procedure | None:
        """The S-procedure for LW + αW ≤ c, with the sectors of P's ellipsoid. None if a sector is not finite there."""
        bounds = self.whole or self._bounds(self.radii(P)[None])
        low, high = (ends[0] for ends in self.table.slopes(bounds))
        if not np.isfinite(low + high).all():
            return None
        matrix = self.decay(P)
        matrix[0, 0] += c
        sizes = (
            np.append(1.0, np.nan_to_num(abs(bounds.values[0, self.lifted.variables]).hi, nan=1.0) + 1e-100)
            / self.scale
        )
        return Procedure(matrix, self._table(), (low, high), sizes)

    def floor(self, P: Array) -> float:
        """LW at the equilibrium."""
        at_rest = self.noise[:, :, 0]
        return float(np.vecdot(at_rest @ P, at_rest).sum())

    def judged(self, P: Array, c: float, multipliers: Array | None) -> Shape:
        """With the least c for the multipliers that are found. `c` is one to aim at."""
        c = max(c, min(2 * c, self.most_c), 1.1 * self.floor(P), 1e-6 * self.alpha)
        if (procedure := self.procedure(P, c)) is None:
            return Shape(P, np.zeros(len(self.table.places)), np.inf)
        start = procedure.start if multipliers is None else np.maximum(multipliers, 1e-4 * procedure.start)
        found = climb(procedure.posed, start, 40 if self.is_solvable else 16, 1e-3)
        if not found and found.margin > -0.05 and self.is_solvable and multipliers is not None:
            found = max(found, solve(procedure.posed, self.budget, 300), key=lambda each: each.margin)
        matrix = procedure.pencil.at(found.multipliers)
        rest = np.flatnonzero(procedure.active[1:]) + 1
        scale = np.abs(matrix[rest, rest]).clip(1e-300) ** -0.5
        block, row = matrix[np.ix_(rest, rest)] * scale[:, None] * scale, matrix[0, rest] * scale
        if not np.linalg.eigvalsh(block)[0] > 1e-8:
            return Shape(P, found.multipliers, np.inf)
        return Shape(P, found.multipliers, c - matrix[0, 0] + row @ np.linalg.solve(block, row))

    def fitted(self, P: Array, c: float, multipliers: Array | None, step: float) -> Shape:
        """The largest level set of P in the box on which the decay is shown. `step` is the first to try from 1."""
        most = 1 / np.linalg.inv(P).diagonal().max()

        def at(level: float) -> Shape:
            return self.judged(P / level, c / level, None if multipliers is None else multipliers / level)

        if self.whole:
            return at(most)
        level = most if multipliers is None else min(most, 1 + step)
        shape, too_high = at(level), level
        while shape.c == np.inf and level > 1e-16 * most:
            too_high, level, step = level, level / (1 + step), 3 * step
            shape = at(level)
        while shape.c < np.inf and too_high > (1.015 if multipliers is not None and self.is_solvable else 1.2) * level:
            middle = at(between := (level * too_high) ** 0.5)
            shape, level, too_high = (middle, between, too_high) if middle.c < np.inf else (shape, level, between)
        return shape

    def merit(self, shape: Shape) -> tuple[bool, float, float]:
        """The decay matters most, then a c that the claim allows, and then the volume."""
        return shape.c < np.inf, -max(shape.c, self.most_c), shape.log_radius()

    # Growing it.

    def grow(self) -> Shape | None:
        """From the highest level of the linearisation's W that works. None if no shape meets the claim."""
        linear, noises = self.drift[:, self.states], list(self.noise[:, :, self.states])
        seed = lyapunov_matrix(linear, noises, self.alpha)
        if seed is None:  # the spare part of α may be what is missing
            self.alpha = float(self.theorem.alpha) * (1 + 1e-9)
            if (seed := lyapunov_matrix(linear, noises, self.alpha)) is None:
                return None
        seed *= np.linalg.inv(seed).diagonal().max()
        # A disturbance may need a c far above the claim's at first. The programs then lower it.
        for c in (min(self.most_c, self.alpha), 30 * self.alpha, 1000 * self.alpha):
            best = self.fitted(seed, c, None, 3.0)
            if best.c < np.inf or not self.theorem.dynamics.ranged:
                break
        if best.c == np.inf and not self.whole:  # no level is small enough, so P itself must change
            best = self.judged(seed * 100, self.most_c, None)
        if not self.is_solvable:
            best = self._grown_by_equations(best)
        if self.is_solvable or (not self.meets_claim(best) and self._fits(SLOW_TO_SOLVE)):
            best = self._grown_by_programs(best)
        return best if self.meets_claim(best) else None

    def meets_claim(self, shape: Shape) -> bool:
        return shape.c < np.inf and shape.c <= self.most_c / (1 - SPARE / 2)

    def _is_done(self, best: Shape) -> bool:
        """On a whole region there is no volume to gain."""
        return not self.budget.left() or bool(self.whole and self.meets_claim(best) and best.c <= self.most_c / 2)

    def _grown_by_equations(self, best: Shape) -> Shape:
        shape = best
        for _ in range(STEPS):
            if self._is_done(best) or (trial := self._refitted(shape)) is None:
                break
            earlier, shape = shape, self.fitted(trial.P, trial.c, trial.multipliers, 0.3)
            best = max(best, shape, key=self.merit)
            gain = shape.log_radius() - earlier.log_radius()
            if shape.c == np.inf or (gain < 10 * LEAST_GAIN and not shape.c < 0.9 * earlier.c):
                break
        return best

    def _grown_by_programs(self, best: Shape) -> Shape:
        """Each step has a reach, which shrinks when the step gains less than its linearisation promised."""
        shape, reach, setbacks = best, MOST_REACH, 0
        for _ in range(STEPS):
            if self._is_done(best) or setbacks > 2 or (trial := self._solved(shape, reach)) is None:
                break
            shape = self.fitted(trial.P, trial.c, trial.multipliers, 0.03)
            if shape.c == np.inf and best.c == np.inf:
                shape, setbacks = trial, setbacks + 1
            elif self.merit(shape) <= self.merit(best):
                shape, reach, setbacks = best, reach / 3, setbacks + 1
            else:
                gain, hoped = (each.log_radius() - best.log_radius() for each in (shape, trial))
                reach = reach / 2 if gain < hoped / 2 else min(1.5 * reach, MOST_REACH)
                best, was_met = shape, self.meets_claim(best)
                if (was_met and max(gain, hoped) < LEAST_GAIN) or (self.meets_claim(best) and not self.is_solvable):
                    break
        return best

    def _refitted(self, shape: Shape) -> Shape | None:
        """Solves the Lyapunov equation for the decay that the atoms now take, and more in the states near a face."""
        if (procedure := self.procedure(shape.P, 0.0)) is None:
            return None
        matrix, x = procedure.pencil.at(shape.multipliers), np.arange(1, 1 + self.n)
        atoms = np.flatnonzero(procedure.active[1 + self.n :]) + 1 + self.n
        own, coupling = self.decay(shape.P)[self.states, self.states], matrix[np.ix_(atoms, x)]
        left = matrix[self.states, self.states] - coupling.T @ np.linalg.solve(matrix[np.ix_(atoms, atoms)], coupling)
        values, vectors = np.linalg.eigh(own - left)
        extents = np.linalg.inv(shape.P).diagonal() ** 0.5
        decay = (vectors * values.clip(0)) @ vectors.T + 0.2 * own * extents[:, None] * extents
        P = lyapunov_matrix(self.drift[:, self.states], list(self.noise[:, :, self.states]), self.alpha, decay)
        if P is None:
            return None
        size = np.exp((np.linalg.slogdet(P)[1] - np.linalg.slogdet(shape.P)[1]) / self.n)
        return Shape(P / size, shape.multipliers, min(shape.c, self.most_c))

    def _solved(self, shape: Shape, reach: float) -> Shape | None:
        """One step of sequential convex programming, in coordinates where P is the identity.

        The variables are the change Δ of P, the multipliers, c, a slack in the decay, an excess of c, and the
        relative change of each radius, which moves the sectors to first order.
        """
        n, P = self.n, shape.P
        c_unit = max(min(shape.c, self.most_c), 1.1 * self.floor(P), min(self.most_c, self.alpha))
        if shape.c < np.inf:  # a far too large c must fall by steps, or it would be paid for with the decay
            c_unit = max(c_unit, shape.c / 3)
        if (procedure := self.procedure(P, c_unit)) is None:
            return None
        root = np.linalg.inv(np.linalg.cholesky(P)).T
        rates, turn = np.linalg.eigh(root.T @ self.decay(P)[self.states, self.states] @ root)
        root, rates = root @ turn, np.abs(rates) + self.alpha
        multipliers = np.maximum(shape.multipliers, 1e-2 * procedure.start)
        change = np.diag(np.bincount(self.table.places, multipliers, self.members).clip(1e-300) ** -0.5)
        change[0, 0], change[self.states, self.states] = c_unit**-0.5, root / np.sqrt(rates)
        change = change[:, procedure.active]
        posed = procedure.pencil.transformed(change)

        inverse = np.linalg.inv(root)
        changes = inverse.T @ sdp.unpacked(np.eye(n * (n + 1) // 2)) @ inverse  # of P, for each entry of Δ
        products = posed.left[:, :, None] * posed.right[:, None]
        corner, slack = np.zeros((2, 1, *posed.matrix.shape))
        corner[0, 0, 0], slack[0, 1 : 1 + n, 1 : 1 + n] = 1, np.eye(n)
        moving, widening = self._widening(shape, change, posed)
        blocks = [
            change.T @ self.decay(changes) @ change,
            (products + products.mT) / 2 / posed.sizes()[:, None, None],
            corner,
            slack,
            0 * corner,
            widening,
        ]
        columns = sdp.packed(np.concatenate(blocks)).T
        columns[np.abs(columns) < 1e-10] = 0
        ends = np.cumsum([len(block) for block in blocks])
        delta, tau, c, lack, excess, growth = np.split(np.eye(ends[-1]), ends[:-1])  # each picks its variables out
        constant = posed.matrix - corner[0] - 0.003 * np.eye(len(posed.matrix))

        directions = self.directions @ root
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        directions = directions / np.where(lengths > 0, lengths, 1)
        along = sdp.packed(directions[:, :, None] * directions[:, None]) @ delta  # aᵀΔa
        most_c = min(self.most_c * (1 - SPARE) / c_unit, 1e3)
        limits = [
            sdp.Affine(np.zeros(len(tau) + 2), np.vstack([tau, lack, excess])),
            sdp.Affine(np.array([most_c]), excess - c),
            sdp.Affine(1 - (lengths[:n, 0] / self.units) ** 2, along[:n]),  # the ellipsoid stays in the box
        ]
        identity = sdp.packed(np.eye(n))
        definite = [
            sdp.Affine(sdp.packed(constant), sparse.csr_array(columns)),
            sdp.Affine(0.8 * identity, delta),
        ]
        x = sdp.minimise(
            identity @ delta + n * (5 * lack[0] + 2 * excess[0] + 0.002 * c[0]),
            definite,
            self.budget,
            nonnegative=limits,
            zero=[sdp.Affine(np.zeros(len(growth)), growth + along[moving] / 2)],
            curvature=delta.sum(0) / reach,
            accuracy=1e-3,
            iterations=600,
        )
        if x is None:
            return None
        P = P + np.tensordot(delta @ x, changes, 1)
        if np.linalg.eigvalsh(root.T @ P @ root)[0] < 0.1:
            return None
        return Shape(P, (tau @ x).clip(0) / posed.sizes(), float(c[0] @ x) * c_unit)

    def _widening(self, shape: Shape, change: Array, posed: Pencil) -> tuple[Array, Array]:
        """The directions that move a sector, and the change of Σ τ·fact with the logarithm of each one's radius."""
        radii = self.radii(shape.P)
        moving = np.flatnonzero(radii > 0) if not self.whole else np.zeros(0, int)
        steps = np.ones((1 + len(moving), len(radii)))
        steps[1 + np.arange(len(moving)), moving] = 1 - 0.05
        low, high = ((ends[0] - ends[1:]) / 0.05 for ends in self.table.slopes(self._bounds(radii * steps)))
        matters = (np.abs(low) + np.abs(high)).any(1)
        carried = self._table().carriers @ change
        rates = -sum(
            (carried.T * (shape.multipliers * ends[matters])[:, None]) @ lines
            for ends, lines in ((low, posed.right), (high, posed.left))
        )
        assert isinstance(rates, np.ndarray)
        return moving[matters], (rates + rates.mT) / 2

    # The claim.

    def candidate(self, shape: Shape) -> Candidate:
        """With its constants, and with the multipliers that were found as the outline of its proof."""
        top = scale_for_tolerance(self.theorem.aim)
        witness = quadratic_witness(self.theorem, top * shape.P / self.units[:, None] / self.units)
        if self.theorem.dynamics.constraints:  # the level that they allow is for the sampled search to find
            return Candidate("quadratic", witness)
        m = rounded_down(0.9999 * top, 5) if self.theorem.margin else Fraction(0)
        moves = self.drift[:, 0].any() or self.noise[:, :, 0].any() or self._bounds(None).error.any()
        exact = shape.c < 1e-13 * self.alpha and not moves
        c = 0.0 if exact else 1.02 * self.floor(shape.P) + 2 * (shape.c - self.floor(shape.P)) + 1e-7 * self.alpha
        c = min(c, self.most_c / (1 - 0.9 * SPARE))
        unset = np.zeros(len(shape.multipliers))  # the sectors' ends are found again on the obligation's own cell
        outlines = [SquaresRule((), self.centre, sectors=self.table.hints(unset, unset, top * shape.multipliers))]
        witness = replace(witness, c=rounded_up(top * c), m=m, sealed=self.sealed or None)
        return Candidate("quadratic", witness, True, outlines=dict.fromkeys((Role.GENERATOR, Role.RARE_EXIT), outlines))
