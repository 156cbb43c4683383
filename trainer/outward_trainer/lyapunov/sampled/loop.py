"""What the semidefinite program needs to know of a sampled loop."""

import numpy as np

from outward.interface.graphs import Array, ancestors
from outward.interface.squares import SectorBounds
from outward.interface.systems import Face, Stability
from outward_trainer.lyapunov.plant.lifted import Lifted
from outward_trainer.lyapunov.plant.points import rest_point
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.sampled.linear_loop import LinearLoop
from outward_trainer.prover.evaluator import Evaluator

POINTS_TO_SEARCH, MOST_TROUBLES = 20_000, 600
FASTEST_PACE = 2.0  # in one period; a deadbeat loop would have no limit


class Loop:
    """z is the states, and then each held value that the equations read, all as offsets from the equilibrium.

    The controller is lifted, or else `controller` is None and it is only evaluated.
    """

    def __init__(self, problem: Problem, linear: LinearLoop, lifts_controller: bool) -> None:
        self.problem, self.linear, self.period = problem, linear, linear.period
        self.count, dynamics, theorem = problem.count, problem.dynamics, problem.theorem
        # The rate in which all others are measured: the loop's own, unless it hardly decays within a claim's horizon.
        slowest = 1 / float(theorem.aim.horizon) if theorem.aim.horizon else 0.0
        self.pace = min(max(linear.decay(), slowest), FASTEST_PACE / linear.period)
        self.whole_region = isinstance(theorem, Stability) and not theorem.sublevel
        self.centre = rest_point(dynamics)

        entries = [entry for column in (dynamics.drift, *dynamics.noise) for entry in column]
        read, first = set(ancestors(entries)), dynamics.held_inputs.start
        held = np.array([i for i in range(len(dynamics.held)) if dynamics.inputs[first + i] in read], int)
        self.names = [*problem.system.states, *(dynamics.held[i] for i in held)]
        self.own = np.concatenate([np.arange(self.count), first + held])  # the inputs of z
        self.K = np.array([[float(f"{gain:.7g}") for gain in row] for row in linear.K[held]]).reshape(-1, self.count)
        self.B = linear.B[:, held]
        self.plant = Lifted(dynamics, entries, self.centre, self.own)
        # The envelope leaves the held values out, unless a nonlinear term needs a bound on them.
        self.bounded = self.own if self.plant.operands[:, first + held].any() else self.own[: self.count]

        samples = [dynamics.samples[name] for name in self.names[self.count :]] or [dynamics.graph.zero]
        self._samples = Evaluator(dynamics.graph.concat(samples))
        self._noise = Evaluator(dynamics.graph.concat(entries))
        self.controller = Lifted(dynamics, samples, self.centre, np.arange(self.count)) if lifts_controller else None
        if self.controller:
            self.sample_rows = self.controller.rows[: len(held)].copy()  # of their offsets
            pairs = zip(self.controller.polynomials, self.own[self.count :], strict=False)
            self.sample_rows[:, 0] = [float(polynomial[()] - self.centre[i]) for polynomial, i in pairs]
        self.walls = self._walls()
        self.troubles = np.zeros((0, len(self.centre)))  # points at which a sample nearly raised an earlier W

    def _walls(self) -> Array:
        """For each face on which W must be high, the a for which a·x is 1 there."""
        problem, walls = self.problem, [np.zeros((0, self.count))]
        box = problem.dynamics.box[0]
        for i, state in enumerate(problem.system.states):
            for face, end in ((Face(state, "lower", False), box.lo[i]), (Face(state, "upper", False), box.hi[i])):
                if not any((each.state, each.side) == (face.state, face.side) for each in problem.sealed):
                    walls.append(np.eye(self.count)[[i]] / (end - problem.centre[i]))
        return walls[0] if problem.theorem.aim.leaving == "allowed" else np.vstack(walls)

    @property
    def rests_exactly(self) -> bool:
        """Whether nothing moves a path from the equilibrium, by algebra that the checker can follow."""
        if self.controller is None or self.plant.rows[:, 0].any() or self.sample_rows[:, 0].any():
            return False
        return all((each.table.numbers > 0).all() for each in (self.plant, self.controller))

    def held_sizes(self, root: Array) -> Array:
        """For each held value, about how much of it matters beside states of the size `root`."""
        effects = np.linalg.norm(np.linalg.solve(root, self.B), axis=0)
        return np.minimum(self.pace / effects, self.problem.half_widths[self.own[self.count :]])

    def bounds(self, lifted: Lifted, envelopes: Array) -> SectorBounds:
        """On each envelope, or on the whole region if the claim is about that."""
        if self.whole_region:
            return lifted.bounds(None, self.bounded)
        directions = lifted.ranges.directions[:, self.bounded]
        return lifted.bounds(np.sqrt(np.vecdot(directions @ envelopes, directions).clip(0)), self.bounded)

    def has_sectors(self, envelope: Array) -> bool:
        """A division, say, has none if its divisor may be zero on the envelope."""
        parts = filter(None, (self.plant, self.controller))
        return all(np.isfinite(each.table.slopes(self.bounds(each, envelope[None]))).all() for each in parts)

    # Points of the graph's inputs.

    def points_in(self, envelope: Array, count: int) -> Array:
        """With their states in the envelope, a third of them on its rim; or anywhere, for a whole region."""
        problem, random, box = self.problem, np.random.default_rng(0), self.problem.dynamics.box[0]
        points = box.lo + random.uniform(-0.5, 1.5, (count, len(box.lo))).clip(0, 1) * (box.hi - box.lo)
        if not self.whole_region:
            unit = random.normal(size=(count, self.count))
            root = np.linalg.cholesky(envelope[: self.count, : self.count])
            rim = unit / np.linalg.norm(unit, axis=1, keepdims=True) @ root.T
            points[:, : self.count] = problem.centre[: self.count] + rim
        return self.scaled(points, random.uniform(0.01, 1.5, (count, 1)).clip(0, 1))

    def scaled(self, points: Array, factor: Array | float) -> Array:
        """With their states so many times as far from the equilibrium."""
        moved, centre = points.copy(), self.problem.centre[: self.count]
        moved[:, : self.count] = centre + factor * (points[:, : self.count] - centre)
        return moved

    def just_sampled(self, points: Array) -> Array:
        """z at each point, just after a sample."""
        z = np.hstack([points[:, : self.count], self._samples(points)])[:, : len(self.own)]
        return z - self.problem.centre[self.own]

    def finds_trouble(self, envelope: Array, after: Array, V: Array, gap: float) -> bool:
        """Whether a sample leaves W less than the part `gap` below V. The worst points are kept."""
        points = self.points_in(envelope, POINTS_TO_SEARCH)
        z = np.pad(self.just_sampled(points), ((0, 0), (1, 0)), constant_values=1)
        ratios = np.vecdot(z @ after, z) / np.vecdot(z[:, : len(V)] @ V, z[:, : len(V)])
        worst = np.argsort(-ratios)[: np.count_nonzero(ratios > 1 - gap)]
        spread = np.unique(np.geomspace(1, len(worst), 150).astype(int) - 1) if len(worst) else worst
        self.troubles = np.vstack([points[worst[spread]], self.troubles])[:MOST_TROUBLES]
        return bool(len(worst))

    def loudest_noise(self, envelope: Array) -> Array:
        """g, as (states, noises), with each column taken where it is largest beside the envelope."""
        points = self.points_in(envelope, 256)
        points[:, self.own] = self.just_sampled(points) + self.problem.centre[self.own]
        columns = np.nan_to_num(self._noise(points)).reshape(len(points), -1, self.count)[:, 1:]
        sizes = np.vecdot(columns @ np.linalg.inv(envelope[: self.count, : self.count]), columns)
        return columns[sizes.argmax(0), np.arange(columns.shape[1])].T
