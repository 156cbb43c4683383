"""The semidefinite program for a W that is quadratic in z = (states, held values), with matrices that follow the clock.

W = Σₖ Bₖ(clock)·(zᵀPₖz + ρₖ) in the Bernstein basis, and V is a quadratic in the states alone. With the nonlinear terms
in fixed sectors, each condition at the level 1 is a matrix inequality in these:

    flow       LW + αW ≤ c, for each Bernstein coefficient
    sample     W just after a sample ≤ V ≤ W just before one
    envelope   {W ≤ 1} lies in {zᵀX⁻¹z ≤ 1}, which gives the sectors and keeps clear of the boundary

The sectors depend on X, and one program follows that to first order from an earlier solution.
"""

from typing import NamedTuple

import numpy as np
import scipy  # it loads a submodule on first use

from outward.interface.graphs import Array
from outward_trainer.lyapunov.plant.lifted import Lifted
from outward_trainer.lyapunov.sampled.loop import Loop
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.squares.inequalities import Inequalities, value_of
from outward_trainer.prover.squares.sweeping import MOST_MEMBERS

COST_OF_LACK, COST_OF_EXCESS, COST_OF_SIZE = 200.0, 20.0, 1e-4
MOST_ENTRIES = 2**24  # of one matrix inequality, over all its unknowns
NUDGE = 0.1  # of X, by which its effect on the sectors is measured
LEAST_WIDTH = 0.01  # of the sector of a kink that is out of reach. With none, its multiplier would forbid any growth
MOST_APART = 24  # atoms of a controller whose sectors each get an unknown multiplier
SAMPLES = 400  # at which a controller that is not lifted is evaluated


class TooLarge(Exception):
    """The program would take too much memory, or the proof could not follow it."""


class Wish(NamedTuple):
    """What one sequence of programs asks of W."""

    alpha: float  # below 0, W may grow, which can still do up to a horizon
    spare: float  # a further rate of decay, which the proof may use up
    most_c: float
    exact: bool  # whether c = 0, and W has no constant
    degree: int = 1
    starts: Array | None = None  # offsets on which V is to be low; without any, {V < 1} is to be large
    obstacles: Array | None = None  # offsets that the envelope must not reach
    tilted: bool = False  # whether to pay for θ, as rare exits need
    horizon: float = 0.0  # for which W must stay low, if the claim has one


class Shape(NamedTuple):
    """A solution, in offsets from the equilibrium. Before the first, there is only X."""

    X: Array
    P: Array | None = None  # (degree + 1, 1 + z, 1 + z), with ρ in the corner
    V: Array | None = None
    c: float = 0.0
    theta: float = 0.0
    start: float = 0.5  # how high V is on the starts, or W may come
    lack: float = np.inf  # of decay, as a part of the loop's own
    excess: float = 0.0  # of c, as a part of the most allowed
    multipliers: tuple[Array, Array] | None = None  # of the plant's sectors, and of the controller's

    @property
    def decays(self) -> bool:
        return self.lack < 1e-5

    @property
    def meets_wish(self) -> bool:
        return self.decays and self.excess < 1e-2


class Program:
    """It is posed in coordinates y where the earlier X is round, and each held value is measured from K·x.

    X may change by the fraction `reach`. With 0 it may only shrink, the sectors are true, and so is the solution. With
    None it is free, which suits sectors that are the whole region's, or a `linear` loop with none.
    """

    def __init__(self, loop: Loop, wish: Wish, earlier: Shape, reach: float | None, linear: bool = False) -> None:
        self.loop, self.wish, self.earlier, self.reach, self.linear = loop, wish, earlier, reach, linear
        self.n, self.m = n, m = loop.count, len(loop.own)
        self.root = np.linalg.cholesky(earlier.X)
        states = self.root[:n, :n]
        held_sizes = np.maximum(np.linalg.norm(loop.K @ states, axis=1), 1e-3 * loop.held_sizes(states))
        self.change = np.block([[states, np.zeros((n, m - n))], [loop.K @ states, np.diag(held_sizes)]])  # z from y
        self.step = min(1.0, loop.period * loop.pace)  # about how much W changes in a period
        self.gap = 0.5 * wish.spare * self.step / loop.pace  # the part of V that a sample must take off
        self.c_unit = min(wish.most_c, abs(wish.alpha))

        facts = sum(len(each.table.places) for each in (loop.plant, loop.controller) if each)
        unknowns = (wish.degree + 3) * (m * (m + 1) // 2 + 1) + facts + 8
        order = 1 + m + (0 if linear else len(loop.plant.others))
        if unknowns * order**2 > MOST_ENTRIES or order > MOST_MEMBERS:
            raise TooLarge
        self.program = program = Inequalities(unknowns)
        self.lack, self.excess, self.c, self.start, self.inverse_theta = program.positive(5).T
        self.cost = COST_OF_LACK * self.lack + COST_OF_EXCESS * self.excess
        self._pose()

    def _pose(self) -> None:
        self._declare_forms()
        self._require_envelope()
        self.multipliers = (self._require_flow(), self._require_sample())
        self._state_aim()

    def _declare_forms(self) -> None:
        """Each form is the first plus a change, whose unknowns are about 1 in size however short the period is."""
        program, wish, n, m = self.program, self.wish, self.n, self.m
        first = program.symmetric(m)
        self.P = [first, *(first + self.step * program.symmetric(m) for _ in range(wish.degree))]
        self.V = first[:, :n, :n] + self.step * program.symmetric(n)
        unit = 0.0 if wish.exact else self.c_unit / self.loop.pace * self.step
        constants = unit * (program.positive(wish.degree + 2) + program.constant(np.full(wish.degree + 2, 1e-3)))
        *self.rho, self.rho_of_V = constants.T
        for form in self.P:
            program.require_semidefinite(form - program.constant(1e-3 * self.step * np.eye(m)))
            self.cost = self.cost + COST_OF_SIZE * np.trace(form, 0, 1, 2) / len(self.P)
        self.cost = self.cost + COST_OF_SIZE * constants.sum(1) / (unit or 1)
        allowed = program.constant(min(wish.most_c / self.c_unit, 1e6)) + self.excess
        program.require_nonnegative(np.stack([allowed - self.c, allowed - self.rho_of_V * wish.alpha / self.c_unit], 1))

    def _require_envelope(self) -> None:
        """{W ≤ 1} lies in the new X, which stays within reach of the earlier one and off the walls."""
        program, n, count = self.program, self.n, len(self.root)
        self.X = program.symmetric(count)
        picks = program.constant(np.linalg.solve(self.root, self.change[:count]))
        for form in self.P:
            program.require_semidefinite(np.block([[form, picks.mT], [picks, self.X]]))
        if self.reach is not None:
            program.require_semidefinite(program.constant((1 + self.reach) * np.eye(count)) - self.X)
        if self.reach:
            program.require_semidefinite(self.X - program.constant(np.eye(count) / (1 + self.reach)))
        self.cost = self.cost + 10 * COST_OF_SIZE * np.trace(self.X, 0, 1, 2)

        walls = self.loop.walls @ self.root[:n, :n]  # each a has a·y ≤ 1 on the envelope
        if self.wish.obstacles is not None:  # the tangent planes that keep the earlier envelope from them
            points = self._whitened(self.wish.obstacles)
            walls = np.vstack([walls, points / np.vecdot(points, points)[:, None]])
        program.require_nonnegative(program.constant(np.ones(len(walls))) - _on(self.X[:, :n, :n], walls))

    def _whitened(self, offsets: Array) -> Array:
        return np.linalg.solve(self.root[: self.n, : self.n], offsets.T).T

    # The two conditions with nonlinear terms. Each is a matrix over v = (1, own inputs in y, other members).

    def _lift(self, lifted: Lifted) -> tuple[Array, Array, Array]:
        """The matrix that gives w from v; the multipliers of the sectors; and the sum of their facts."""
        program, own, count = self.program, len(lifted.own), len(self.root)
        nudges = np.zeros((0, count, count))
        if self.reach and self.earlier.multipliers:
            rows, columns = np.triu_indices(count)
            nudges = np.eye(count)[rows, :, None] * np.eye(count)[columns, None]
            nudges = (nudges + nudges.mT) / np.where(rows == columns, 2, 1)[:, None, None]
        envelopes = (
            self.root @ (np.eye(count) + NUDGE * np.concatenate([np.zeros((1, count, count)), nudges])) @ self.root.T
        )
        bounds = self.loop.bounds(lifted, envelopes)
        others = lifted.others[: 0 if self.linear else None]
        change = np.zeros((lifted.rows.shape[1], 1 + own + len(others)))
        change[0, 0], change[lifted.own, 1 : 1 + own] = 1, self.change[:own, :own]
        change[others, 1 + own + np.arange(len(others))] = lifted.sizes(bounds)[others]
        if self.linear:
            return change, program.unknowns(0), program.constant(np.zeros((change.shape[1],) * 2))

        is_merged = lifted is self.loop.controller and len(others) > MOST_APART
        low, high = lifted.slopes(bounds, LEAST_WIDTH * (0.05 if is_merged else bool(self.reach)))
        left, right = (lifted.table.lines(ends[0]) for ends in (low, high))
        if is_merged:
            change, proportions = self._merged(lifted, change, (low[0], high[0]), lifted.sizes(bounds))
        left, right, scales = left @ change, right @ change, self._scales(change.shape[1])
        if is_merged:
            unknowns = program.positive(1)
            multipliers = unknowns * proportions / np.abs(((left * scales).T * proportions) @ (right * scales)).max()
        else:
            unknowns = program.positive(len(left))
            multipliers = unknowns / np.linalg.norm(left * scales, axis=1) / np.linalg.norm(right * scales, axis=1)
        self.cost = self.cost + COST_OF_SIZE * unknowns.sum(1) / 10
        facts = np.tensordot(multipliers, left[:, :, None] * right[:, None], 1)
        if len(nudges):
            assert self.earlier.multipliers
            earlier, carriers = self.earlier.multipliers[lifted is self.loop.controller], lifted.table.carriers @ change
            moved = (self.X - program.constant(np.eye(count)))[:, rows, columns]
            for ends, line in ((low, right), (high, left)):
                rates = np.nan_to_num(ends[1:] - ends[0]) / NUDGE
                facts -= np.tensordot(moved, np.tensordot(rates * earlier, carriers[:, :, None] * line[:, None], 1), 1)
        return change, multipliers, (facts + facts.mT) / 2

    def _merged(self, lifted: Lifted, change: Array, slopes: tuple[Array, Array], sizes: Array) -> tuple[Array, Array]:
        """A network's many atoms give way to one member for each held value, and their multipliers to one unknown.

        For multipliers in fixed proportions, only the atoms matter that give these held values with the least sum of
        facts. They are linear in the members that are left. Returns the new `change`, and the proportions.
        """
        n, states = self.n, slice(1, 1 + self.n)
        outputs = self.loop.sample_rows / self.change.diagonal()[n:, None]
        outputs[:, : 1 + n] = 0
        form = np.zeros((len(change), len(change)))
        form[0, 0], form[states, states] = self.c_unit / self.loop.pace, np.linalg.inv(self.earlier.X[:n, :n])
        if (proportions := lifted.proportions(outputs, form, slopes, sizes)) is None:
            raise np.linalg.LinAlgError("the controller's sectors bound nothing")
        left, right = (lifted.table.lines(ends) @ change for ends in slopes)
        facts = (left.T * proportions) @ right
        facts, errors = (facts + facts.T)[1 + n :], (outputs @ change)[:, 1 + n :]
        held, atoms = errors.shape
        equations = np.block([[facts[:, 1 + n :], errors.T], [errors, np.zeros((held, held))]])
        sides = scipy.linalg.block_diag(-facts[:, : 1 + n], np.diag(np.abs(errors).sum(1)))
        worst = np.linalg.lstsq(equations, sides, rcond=1e-15)[0][:atoms]
        return change @ np.vstack([np.eye(1 + n, 1 + n + held), worst]), proportions

    def _scales(self, order: int) -> Array:
        """Of the members of v: the constant's row is as small as c is."""
        return np.append(0.0 if self.wish.exact else (self.loop.pace / self.c_unit) ** 0.5, np.ones(order - 1))

    def _require(self, matrix: Array) -> None:
        scales, first = self._scales(matrix.shape[1]), int(self.wish.exact)
        self.program.require_semidefinite((matrix * scales[:, None] * scales)[:, first:, first:])

    def _embedded(self, form: Array, constant: Array, order: int) -> Array:
        size = form.shape[1]
        matrix = np.zeros((len(form), order, order))
        matrix[:, 0, 0], matrix[:, 1 : 1 + size, 1 : 1 + size] = constant, form
        return matrix

    def _require_flow(self) -> Array:
        """In units of the loop's own rate of decay."""
        loop, wish, program, m, degree = self.loop, self.wish, self.program, self.m, self.wish.degree
        change, multipliers, facts = self._lift(loop.plant)
        order, from_states = change.shape[1], np.linalg.inv(self.change)[:, : self.n]
        drift, *noise = from_states @ (loop.plant.rows @ change).reshape(-1, self.n, order)
        forms = [self._embedded(form, rho, order) for form, rho in zip(self.P, self.rho, strict=True)]
        round_form = self._embedded(np.eye(m)[None], np.zeros(1), order)
        slack = program.constant(0.1 * wish.spare) - loop.pace * self.lack
        fixed = slack[:, None, None] * round_form
        fixed[:, 0, 0] = self.c_unit * (program.constant(2e-3) - self.c)

        kicks = from_states @ loop.loudest_noise(self.earlier.X) if wish.tilted else np.zeros((m, 0))
        self.theta_unit = self.earlier.theta or loop.pace / (4 * np.square(kicks[: self.n]).sum() + 1e-12 * loop.pace)
        for k, (form, whole) in enumerate(zip(self.P, forms, strict=True)):
            with_clock = k * (whole - forms[k - 1]) + (degree - k) * (forms[min(k + 1, degree)] - whole)
            growth = with_clock / loop.period + (wish.alpha + wish.spare) * whole + fixed
            along = form @ drift
            growth[:, 1 : 1 + m] += along
            growth[:, :, 1 : 1 + m] += along.mT
            growth += sum(column.T @ form @ column for column in noise)
            matrix = facts - growth / loop.pace
            if count := kicks.shape[1]:  # by a Schur complement, 2θ·|gᵀPy|² is taken off
                matrix = np.pad(matrix, ((0, 0), (0, count), (0, count)))
                matrix[:, 1 : 1 + m, order:] = form @ kicks * (2 * self.theta_unit / loop.pace) ** 0.5
                matrix[:, order:, 1 : 1 + m] = matrix[:, 1 : 1 + m, order:].mT
                matrix[:, order:, order:] = self.inverse_theta[:, None, None] * np.eye(count)
            self._require(matrix)
        return multipliers

    def _require_sample(self) -> Array:
        """W just after a sample ≤ V ≤ W just before one. Returns the multipliers of the controller's sectors."""
        loop, program, n, m = self.loop, self.program, self.n, self.m
        constant_gap = program.constant((2e-3 if loop.controller else 0.02) * self.c_unit / loop.pace * self.step)

        small = np.diag(np.where(np.arange(m) < n, self.step**-0.5, 1.0))  # the states' block is a difference
        V = np.pad(self.V + program.constant(0.1 * self.gap * np.eye(n)), ((0, 0), (0, m - n), (0, m - n)))
        program.require_semidefinite(
            small @ (self.P[-1] - V) @ small - program.constant(1e-4 * self.step * np.diag(np.arange(m) >= n))
        )
        if not self.wish.exact:
            program.require_nonnegative(
                (self.rho[-1] - self.rho_of_V - constant_gap) * loop.pace / self.c_unit / self.step
            )

        room, constant_room = (
            self.V - program.constant(self.gap * np.eye(n)),
            self.rho_of_V - self.rho[0] - constant_gap,
        )
        if loop.controller is None or self.linear:
            self._require(self._embedded(room - self.P[0][:, :n, :n], constant_room, 1 + n) / self.step)
            if not self.linear:
                self._require_at_samples(room, constant_room)
            return program.unknowns(0)
        change, multipliers, facts = self._lift(loop.controller)
        order = change.shape[1]
        fresh = np.linalg.solve(self.change, np.vstack([change[loop.controller.own], loop.sample_rows @ change]))
        self._require(facts + (self._embedded(room, constant_room, order) - fresh.T @ self.P[0] @ fresh) / self.step)
        return multipliers

    def _require_at_samples(self, room: Array, constant_room: Array) -> None:
        """For a controller that is only evaluated. Each point moves with the envelope, to first order."""
        loop, n = self.loop, self.n
        troubles = self._whitened((loop.troubles - loop.problem.centre)[:, :n])
        inside = (np.vecdot(troubles, troubles) <= 1.001) | loop.whole_region
        points = np.vstack([loop.points_in(self.earlier.X, SAMPLES), loop.troubles[inside]])
        y = np.linalg.solve(self.change, loop.just_sampled(points).T).T
        sizes = np.vecdot(y[:, :n], y[:, :n]) + self.c_unit / loop.pace
        margins = (_on(room, y[:, :n]) + constant_room[:, None] - _on(self.P[0], y)) / sizes
        if self.reach and self.earlier.P is not None and self.earlier.V is not None:
            P, V, further = self.earlier.P[0, 1:, 1:], self.earlier.V[1:, 1:], loop.scaled(points, (1 + NUDGE) ** 0.5)
            near, far = (_on(V, z[:, :n]) - _on(P, z) for z in map(loop.just_sampled, (points, further)))
            directions = y[:, :n] / np.linalg.norm(y[:, :n], axis=1, keepdims=True)
            moved = _on(self.X[:, :n, :n] - self.program.constant(np.eye(n)), directions)
            margins += moved * np.nan_to_num(far / (1 + NUDGE) - near) / NUDGE / sizes
        self.program.require_nonnegative(np.nan_to_num(margins) / self.step)

    def _state_aim(self) -> None:
        """The logarithm of the volume, or of the risk's exponent, to first order."""
        wish, earlier, program, n = self.wish, self.earlier, self.program, self.n
        self.cost = self.cost + COST_OF_SIZE * (self.start + self.inverse_theta + 100 * self.c)
        if self.loop.whole_region:
            self.cost = self.cost + self.c + 0.01 * np.trace(self.V, 0, 1, 2) / n
        elif wish.starts is None:
            states = self.root[:n, :n]
            weights = np.eye(n) if earlier.V is None else np.linalg.inv(states.T @ earlier.V[1:, 1:] @ states)
            self.cost = self.cost + np.tensordot(self.V, weights, 2) / n
        else:
            lows = _on(self.V, self._whitened(wish.starts)) + self.rho_of_V[:, None]
            program.require_nonnegative(self.start[:, None] - lows)
            if wish.alpha < 0:
                program.require_nonnegative(self.start[:, None] - lows - wish.horizon * self.c_unit * self.c[:, None])
            elif wish.horizon:  # W settles at c/α, and a long horizon gives it many tries to rise from there
                tries = max(np.log(wish.alpha * wish.horizon) - 1, 0) / self.theta_unit * wish.tilted
                program.require_nonnegative(self.start - self.c * self.c_unit / wish.alpha - tries * self.inverse_theta)
            if wish.tilted:
                self.cost = self.cost + self.inverse_theta + self.start / max(1 - earlier.start, 0.1)
            else:
                self.cost = self.cost + self.start / max(earlier.start, 0.02)

    def solve(self, budget: Budget) -> Shape | None:
        if (point := self.program.minimise(self.cost, budget)) is None:
            return None

        def in_offsets(form: Array, constant: Array) -> Array:
            inverse = np.linalg.inv(self.change[: form.shape[1], : form.shape[1]])
            values = (inverse.T @ value_of(form, point) @ inverse)[None]
            return self._embedded(values, value_of(constant, point), 1 + form.shape[1])[0]

        X, V = self.root @ value_of(self.X, point) @ self.root.T, in_offsets(self.V, self.rho_of_V)
        if not min(np.linalg.eigvalsh(value_of(each, point))[0] for each in (self.X, self.V)) > 0:
            return None
        lack, excess, c, start, inverse_theta = (
            max(float(point @ each), 0.0) for each in (self.lack, self.excess, self.c, self.start, self.inverse_theta)
        )
        plant, controller = (value_of(each, point).clip(0) for each in self.multipliers)
        return Shape(
            X,
            np.array([in_offsets(form, rho) for form, rho in zip(self.P, self.rho, strict=True)]),
            V,
            c=0.0 if self.wish.exact else c * self.c_unit,
            theta=self.theta_unit / max(inverse_theta, 1e-3) if self.wish.tilted else 0.0,
            start=start,
            lack=lack,
            excess=excess,
            multipliers=None if self.linear else (plant, controller),
        )


class Tilting(Program):
    """The flow alone, for the earlier W as it is. It makes θ as large as the wish allows."""

    def __init__(self, loop: Loop, wish: Wish, earlier: Shape) -> None:
        super().__init__(loop, wish, earlier, 0.0)

    def _pose(self) -> None:
        program, P, V, n = self.program, self.earlier.P, self.earlier.V, self.n
        assert P is not None and V is not None
        self.P = [program.constant(self.change.T @ form[1:, 1:] @ self.change) for form in P]
        self.V = program.constant(self.change[:n, :n].T @ V[1:, 1:] @ self.change[:n, :n])
        *self.rho, self.rho_of_V = map(program.constant, [*P[:, 0, 0], V[0, 0]])
        self.X = program.constant(np.eye(len(self.root)))
        self.multipliers = (self._require_flow(), program.unknowns(0))
        program.require_nonnegative(program.constant(1.0) + self.excess - self.c)
        self.cost = self.cost + 0.1 * (self.inverse_theta + 0.1 * self.c) + COST_OF_SIZE * self.start


def _on(forms: Array, points: Array) -> Array:
    """Quadratic forms, (..., n, n), at each point."""
    return np.tensordot(forms, points[:, :, None] * points[:, None], ([-2, -1], [1, 2]))
