"""Saturated linear feedback: LQR about a set-point, with the weights that suit the claim and the limits best."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy  # it loads a submodule on first use

from outward.interface.graphs import Array
from outward.interface.networks import Model
from outward.interface.systems import Attraction, Stability
from outward_trainer.design.controllers import Builder, tanh_range
from outward_trainer.design.demand import demand_of
from outward_trainer.design.open_loop import OpenLoop, SetPoint
from outward_trainer.prover.budget import Budget

DIRECTIONS = 96
RADII = 0.82 ** np.arange(28)  # as fractions of the largest that the region allows
MOST_REGULATORS = 5
TRIALS = 160  # of the weights, after a first scan
LARGEST_WEIGHT = 9.0  # of a logarithm
SPARE = 0.03  # of the pace, by which V should fall faster than it must
UNMET = -1e4  # a merit below half of this says that samples break the claim


class Regulator(NamedTuple):
    """u = u* − gain·(x − x*), and V = (x − x*)ᵀ·form·(x − x*), in the user's units. Its level is 1."""

    rest: SetPoint
    gain: Array
    form: Array
    pace: float  # a typical rate of the closed loop
    merit: float = 2 * UNMET  # the logarithm of the volume, or the room to spare, that samples promise

    @property
    def is_promising(self) -> bool:
        return self.merit > UNMET / 2


class Linearisation:
    """About a set-point. States are in units of their distance to a face, and controls of theirs to a limit."""

    def __init__(self, plant: OpenLoop, rest: SetPoint) -> None:
        self.plant, self.rest, count = plant, rest, plant.count
        self.reach = _room(rest.centre, plant.box.lo[:count], plant.box.hi[:count])
        self.room = _room(rest.controls, plant.lower, plant.upper)
        A, B = plant.slopes(rest)
        self.A, self.B = A * self.reach / self.reach[:, None], B * self.room / self.reach[:, None]
        if plant.takes_steps:
            self.A = self.A + np.eye(count)
        elif plant.period:  # under a control that is held for one period
            joint = np.vstack([np.hstack([self.A, self.B]), np.zeros((len(self.room), count + len(self.room)))])
            self.A, self.B = np.split(scipy.linalg.expm(plant.period * joint)[:count], [count], axis=1)
        theorem = plant.problem.theorem
        self.alpha = float(theorem.alpha) if isinstance(theorem, Stability) else 0.0

    def growth(self, eigenvalues: Array) -> Array:
        """The rate of each mode, per unit of time."""
        period = self.plant.period
        return np.log(np.abs(eigenvalues) + 1e-300) / period if period else eigenvalues.real

    @cached_property
    def needed_rate(self) -> float:
        """At which each mode must decay, for a quadratic V to do so at the rate α."""
        return -np.log(max(1 - self.alpha, 1e-4)) / 2 if self.plant.takes_steps else self.alpha / 2

    @cached_property
    def unreached(self) -> tuple[float, Array] | None:
        """The fastest growing mode that no control moves, by Hautus's test: its rate, and its left eigenvector."""
        joint, found = np.hstack([self.A, self.B]), []
        pencil = np.eye(*joint.shape)
        size = np.abs(joint - pencil * bool(self.plant.period)).max() + 1e-300
        for eigenvalue in np.linalg.eigvals(self.A):
            left, sizes, _ = np.linalg.svd(joint - eigenvalue * pencil, full_matrices=False)
            if sizes[-1] < 1e-7 * size:
                found.append((float(self.growth(np.array(eigenvalue))), left[:, -1].conj()))
        return max(found, key=lambda mode: mode[0], default=None)

    def regulator(self, logs: Array) -> Regulator | None:
        """`logs` are those of the weights of the states and the controls, and then of a decay that is demanded."""
        count, period, logs = self.plant.count, self.plant.period, logs.clip(-LARGEST_WEIGHT, LARGEST_WEIGHT)
        Q, R = np.diag(np.exp(logs[:count])), np.diag(np.exp(logs[count:-1]))
        shift = self.needed_rate * (1 + np.exp(min(logs[-1], 3) - 3))
        if self.unreached:  # ask no more than that mode gives, even if that is growth
            shift = min(shift, -self.unreached[0] - 0.05 * abs(self.unreached[0]) - 1e-4 * np.abs(self.A).max() - 1e-9)
        try:
            if period:
                A, B = (matrix * np.exp(min(shift * period, 50)) for matrix in (self.A, self.B))
                P = scipy.linalg.solve_discrete_are(A, B, Q, R)
                K = np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A)
            else:
                P = scipy.linalg.solve_continuous_are(self.A + shift * np.eye(count), self.B, Q, R)
                K = np.linalg.solve(R, self.B.T @ P)
            np.linalg.cholesky(P)
            poles = np.linalg.eigvals(self.A - self.B @ K)
        except (np.linalg.LinAlgError, ValueError):
            return None
        rates = np.abs(poles - 1) / period if period else np.abs(poles)
        pace = float(np.exp(np.log(rates.clip(1e-3 * rates.max() + 1e-12)).mean()))
        form = P * np.linalg.inv(P).diagonal().max() / self.reach / self.reach[:, None]
        return Regulator(self.rest, K * self.room[:, None] / self.reach, form, pace)

    def idle(self) -> Regulator:
        """With no gain, for training to start from where Riccati's equation has no solution."""
        pace = float(np.abs(self.plant.slopes(self.rest)[0] * self.reach / self.reach[:, None]).max()) or 1.0
        return Regulator(self.rest, np.zeros(self.B.T.shape), np.diag(self.reach**-2.0), pace)


def _room(centre: Array, lower: Array, upper: Array) -> Array:
    """The distance to the nearer end; or half of the range, from a point that is at one."""
    nearer = np.minimum(centre - lower, upper - centre)
    return np.where(nearer > 1e-3 * (upper - lower), nearer, (upper - lower) / 2)


class Judge:
    """Estimates what a regulator's own V could prove, from the true equations on shells about the set-point."""

    def __init__(self, plant: OpenLoop, rest: SetPoint) -> None:
        self.plant, self.rest, self.theorem = plant, rest, plant.problem.theorem
        random, swarms = np.random.default_rng(plant.seed), plant.problem.swarms
        self.unit = random.normal(size=(DIRECTIONS, plant.count))
        self.others = plant.others(DIRECTIONS + 2 * plant.count + 2 * len(plant.columns), random)
        self.everywhere = swarms.inside.reservoir[:2048]
        self.starts = swarms.initial.reservoir[:1024] if swarms.initial else None
        self.barred = plant.barred_points[:4096]
        self.restless = plant.is_restless(rest)

    def _heights(self, regulator: Regulator, states: Array) -> Array:
        offsets = states[..., : self.plant.count] - self.rest.centre
        return np.vecdot(offsets @ regulator.form, offsets)

    def _shells(self, regulator: Regulator) -> Array:
        """Points in all directions, among them those in which a state or a control is greatest."""
        root = np.linalg.inv(np.linalg.cholesky(regulator.form))
        extremes = np.vstack([root.T, regulator.gain @ root.T])
        unit = np.vstack([self.unit, extremes, -extremes])
        rays = (unit / (np.linalg.norm(unit, axis=1, keepdims=True) + 1e-300)) @ root
        points = np.tile(self.others, (len(RADII), 1, 1))
        points[..., : self.plant.count] = self.rest.centre + RADII[:, None, None] * rays
        return points.reshape(-1, points.shape[-1]).clip(self.plant.box.lo, self.plant.box.hi)

    def _action(self, regulator: Regulator, points: Array) -> tuple[Array, Array, Array]:
        """V, LV and |gᵀ∇V|²."""
        plant, points = self.plant, points.copy()
        offsets = points[:, : plant.count] - self.rest.centre
        points[:, plant.columns] = (self.rest.controls - offsets @ regulator.gain.T).clip(plant.lower, plant.upper)
        drift, noise = plant.motion(points)
        pull = offsets @ regulator.form
        generator = 2 * np.vecdot(pull, drift) + np.vecdot(noise @ regulator.form, noise).sum(1)
        if plant.period:
            generator += plant.period * np.vecdot(drift @ regulator.form, drift)
        return np.vecdot(pull, offsets), generator, 4 * np.square(np.matvec(noise, pull)).sum(1)

    def judged(self, regulator: Regulator) -> Regulator:
        """With its merit, and with V scaled to the level that earns it.

        Each level gets the worst excess of the samples below it. For a claim of volume, the highest level with none
        wins. Otherwise the level with the least does.
        """
        if len(self.barred):
            regulator = regulator._replace(
                form=regulator.form / np.clip(self._heights(regulator, self.barred).min(), 1e-9, 1)
            )
        demand, points = demand_of(self.theorem, regulator.pace, self.restless), self._shells(regulator)
        levels = np.ones(1) if demand.everywhere else RADII[:-4] ** 2
        if demand.everywhere:
            points = np.vstack([points, self.everywhere])
        value, generator, variance = self._action(regulator, points)
        start = 0.0 if self.starts is None else self._heights(regulator, self.starts).max()
        if isinstance(self.theorem, Attraction):
            asked = value >= 0.8 * self._heights(regulator, self.plant.rim_of_goal(self.rest)).min()
        else:
            asked = value >= start if demand.only_above_starts else ~self.plant.has_arrived(points)

        scaled = value / levels[:, None]
        surplus = demand.surplus(scaled, generator / levels[:, None], variance / levels[:, None] ** 2)
        excess = (surplus / regulator.pace + SPARE * scaled) / (scaled + demand.floor + 1e-12)
        counted = asked & (demand.everywhere | (scaled <= 1 + 1e-9))
        worst = np.where(counted, np.nan_to_num(excess, nan=1e3), -np.inf).max(1)
        worst = np.where(counted.any(1), worst, 1e3)
        if self.starts is not None:
            worst = np.maximum(worst, np.log(start / levels / demand.start + 1e-300))
        best = int(worst.argmin())
        if not (worst < 0).any():
            return regulator._replace(form=regulator.form / levels[best], merit=UNMET - float(np.arcsinh(worst[best])))
        if not self.plant.problem.maximises_volume:
            return regulator._replace(form=regulator.form / levels[best], merit=-float(worst[best]))
        best = int((worst < 0).argmax())
        level = np.interp(0, worst[[best, best - 1]], levels[[best, best - 1]]) if best else 1.0
        form = regulator.form / level
        return regulator._replace(form=form, merit=-float(np.linalg.slogdet(form)[1]) / 2)


def linearisations(plant: OpenLoop) -> list[Linearisation]:
    return [_most_stable(Linearisation(plant, rest)) for rest in plant.set_points]


def _most_stable(linear: Linearisation) -> Linearisation:
    """Where a control multiplies a state, many values hold the set-point, and it is their size that makes it stable."""
    if linear.unreached is None or linear.unreached[0] < -2 * linear.needed_rate - 1e-9:
        return linear
    others = [Linearisation(linear.plant, rest) for rest in linear.plant.other_ways_to_hold(linear.rest)]
    return min([linear, *others], key=lambda each: each.unreached[0] if each.unreached else -np.inf)


def regulators(linears: list[Linearisation], budget: Budget) -> list[Regulator]:
    """The most promising one first, and then gentler and plainer ones, since samples of one V can misjudge."""
    tuned = [_tuned(linear, budget) for linear in linears]
    tuned.sort(key=lambda found: -found[0].merit)
    return [found[rank] for rank in range(MOST_REGULATORS) for found in tuned if rank < len(found)][:MOST_REGULATORS]


def _tuned(linear: Linearisation, budget: Budget) -> list[Regulator]:
    """Bryson's weights at several prices of control, and then a local search from the best."""
    plant, judge = linear.plant, Judge(linear.plant, linear.rest)
    prices = np.concatenate([np.zeros(plant.count), np.ones(len(plant.columns)), [0]])

    def tried(logs: Array) -> tuple[float, Array, Regulator | None]:
        regulator = linear.regulator(logs)
        if regulator is None:
            return -np.inf, logs, None
        regulator = judge.judged(regulator)
        return regulator.merit - 1e-3 * float(np.square(logs).mean()), logs, regulator  # extreme gains must earn it

    scanned = sorted((tried(price * prices) for price in (0, -2, 2, -4, 4, -7, 7)), key=lambda each: -each[0])
    best, stride, random = scanned[0], 1.5, np.random.default_rng(plant.seed)
    for _ in range(TRIALS):
        if not budget.left():
            break
        moving = random.random(len(prices)) < max(0.4, 1 / len(prices))
        trial = tried(best[1] + stride * moving * random.normal(size=len(prices)))
        best, stride = (trial, min(1.4 * stride, 3.0)) if trial[0] > best[0] else (best, max(0.95 * stride, 0.2))
    gentler = (tried(best[1] + price * prices) for price in (2, 4.5))
    found = [best, *gentler, *(each for each in scanned[:2] if each is not best)]
    return [regulator for _, _, regulator in found if regulator] or [linear.idle()]


def saturations(plant: OpenLoop, regulator: Regulator) -> list[bool]:
    """Whether to saturate by tanh, the likelier choice first.

    A clip keeps the feedback exactly linear within its limits. Where it does reach them, the two kinks have wider
    sectors than one tanh, and much less is proved.
    """
    if plant.needs_smooth_controls:
        return [True]
    gain, rest = regulator.gain, regulator.rest
    largest = np.sqrt(np.vecdot(gain, np.linalg.solve(regulator.form, gain.T).T))
    saturates = bool((largest > np.minimum(plant.upper - rest.controls, rest.controls - plant.lower)).any())
    return [saturates, not saturates]


def linear_controller(plant: OpenLoop, regulator: Regulator, smooth: bool) -> Model:
    """Either way it has the regulator's gain at the set-point."""
    builder, rest = Builder(plant.count), regulator.rest
    offsets = builder.offsets(rest.centre)
    if smooth:
        bias, slope = squashing_at(plant, rest)
        value = builder.add("Gemm", offsets, -regulator.gain.T / slope, bias)
        builder.squashed(value, plant.lower, plant.upper)
    else:
        builder.clipped(builder.add("Gemm", offsets, -regulator.gain.T, rest.controls), plant.lower, plant.upper)
    return builder.model()


def squashing_at(plant: OpenLoop, rest: SetPoint) -> tuple[Array, Array]:
    """The argument at which middle + half·tanh gives the set-point's controls, and its slope there."""
    middle, half = tanh_range(plant.lower, plant.upper)
    fraction = ((rest.controls - middle) / half).clip(-0.995, 0.995)
    return np.arctanh(fraction), half * (1 - fraction**2)
