"""Looks at one W in floating point: its worst places, its level sets, and a table of all that it has seen."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from outward.interface.graphs import Array
from outward.interface.proofs import Point
from outward.interface.systems import Face, SystemClaim
from outward_trainer.lyapunov.plant.points import draw_from_box, exact_point
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.plant.swarm import Swarm
from outward_trainer.prover.evaluator import Evaluator, Scalar

SAMPLING_WORK = 2**25  # points times the graph's cost, for one batch of samples
RAYS = 512


class Values(NamedTuple):
    W: Array
    LW: Array
    variance: Array  # |gᵀ∇W|²


class Probe:
    """Samples can only miss a worse point, so each figure here is optimistic, and a proof must follow it.

    `starting` is W at the start of a path, which differs from W only under sampled control.
    """

    def __init__(self, problem: Problem, claim: SystemClaim) -> None:
        self.problem, self.claim, self.theorem, self.count = problem, claim, claim.theorem, problem.count
        self.W, self.box = Scalar(self.theorem.W), problem.dynamics.box[0]
        self.starting = self.W if self.theorem.starting is self.theorem.W else Scalar(self.theorem.starting)
        self.random = np.random.default_rng(problem.seed)
        self.worst: dict[str, Point] = {}  # under the names that a refutation uses

    @cached_property
    def _evaluator(self) -> Evaluator:
        theorem = self.theorem
        return Evaluator(theorem.dynamics.graph.concat([theorem.W, theorem.LW, theorem.dynamics.variance(theorem.W)]))

    def values(self, points: Array) -> Values:
        return Values(*np.moveaxis(self._evaluator(points), -1, 0))

    # The shape of W.

    @cached_property
    def centre(self) -> Array:
        """The equilibrium, or the bottom of a quadratic W."""
        centre = self.problem.centre.copy()
        if bowl := self.claim.answers.exact_at_starts:
            centre[: self.count] = bowl.centre.midpoint()
        return centre.clip(self.box.lo, self.box.hi)

    @cached_property
    def form(self) -> Array:
        """A P ≻ 0 for which W is about (x − centre)ᵀP(x − centre), or failing that one with the region's shape."""
        if bowl := self.claim.answers.exact_at_starts:
            return bowl.shape.matrix.midpoint()
        sizes = 0.02 * self.problem.half_widths[: self.count]
        steps = np.eye(self.count, len(self.centre)) * sizes[:, None]
        pairs = np.triu_indices(self.count)
        sums, differences = steps[pairs[0]] + steps[pairs[1]], steps[pairs[0]] - steps[pairs[1]]
        a, b, c, d = self.starting(self.centre + np.stack([sums, -sums, differences, -differences]))
        form = np.zeros((self.count, self.count))
        form[pairs] = form[pairs[::-1]] = np.nan_to_num((a + b - c - d) / 8, posinf=0, neginf=0)
        spectrum = np.linalg.eigvalsh(form)
        if not spectrum[0] > 1e-10 * spectrum[-1]:
            form = np.eye(self.count) * max(spectrum[-1], 1e-30)
        return form / sizes / sizes[:, None]

    @cached_property
    def _root(self) -> Array:
        return np.linalg.cholesky(self.form)

    def _directions(self, count: int) -> Array:
        """Spread evenly over the ellipsoid of `form`, on which they end."""
        unit = np.random.default_rng(0).normal(size=(count, self.count))
        return np.linalg.solve(self._root.T, (unit / np.linalg.norm(unit, axis=1, keepdims=True)).T).T

    def _telling_directions(self) -> Array:
        """Where the linearised system decays least, or is noisiest for its decay; and the furthest on each axis."""
        P, A, G = self.form, self.problem.slopes, self.problem.kicks
        decay, found = -(P @ A + A.T @ P), [np.linalg.inv(P)]
        for top, bottom in ((-decay, P), (P @ G @ G.T @ P, decay)):
            try:
                found.append(eigh(top, bottom)[1].T[-4:])
            except (np.linalg.LinAlgError, ValueError):
                continue
        directions = np.vstack(found)
        directions /= np.sqrt(np.einsum("ij,jk,ik->i", directions, P, directions))[:, None]
        return np.vstack([directions, -directions])

    def with_parameters(self, count: int) -> Array:
        """Copies of the centre, with other inputs drawn from their ranges and often at an end."""
        points = draw_from_box(self.box, count, 0.5, self.random)
        points[:, : self.count] = self.centre[: self.count]
        return points

    def reach(self, bases: Array, directions: Array, level: float) -> tuple[Array, Array]:
        """How many of each direction it takes from the centre to where W passes `level`, or the region ends."""
        rays = np.pad(directions, ((0, 0), (0, len(self.centre) - self.count)))
        room = np.where(rays > 0, self.box.hi - bases, self.box.lo - bases) / rays
        near, far = np.zeros(len(rays)), np.where(rays != 0, room, np.inf).min(1)
        for step in range(18):
            middle = far if step == 0 else np.where(near > 0, (near + far) / 2, far / 4)
            inside = self.starting(bases + middle[:, None] * rays) < level
            near, far = np.where(inside, middle, near), np.where(inside, far, middle)
        return near, rays

    @cached_property
    def _bases_of_rays(self) -> Array:
        return self.with_parameters(RAYS)

    def log_volume(self, level: float) -> float:
        """About that of {W < level}, taken to be star-shaped."""
        radii = self.reach(self._bases_of_rays, self._directions(RAYS), level)[0]
        ball = self.count / 2 * math.log(math.pi) - math.lgamma(self.count / 2 + 1)
        powers = np.logaddexp.reduce(self.count * np.log(radii)) - math.log(len(radii))
        return float(ball + powers - np.log(self._root.diagonal()).sum())

    def level_for(self, part: float, least: float, most: float) -> float:
        """The level, from `least` up, below which lies this part of the volume that lies below `most`."""
        wanted = self.log_volume(most) + math.log(part)
        for _ in range(10):
            middle = (least + most) / 2
            least, most = (middle, most) if self.log_volume(middle) < wanted else (least, middle)
        return least

    def least_outside(self, away: Swarm) -> float:
        """The least W on a set that leaves a hole about the centre, which may be too small for the swarm to find."""
        directions = np.vstack([self._telling_directions(), self._directions(RAYS)])
        bases = self.with_parameters(len(directions))
        far, rays = self.reach(bases, directions, np.inf)
        starts = np.vstack([away.rim_along(bases, rays, far), away.reservoir])
        return -away.climb(lambda x: np.where(away.holds(x, 0.0), -self.W(x), -np.inf), starts).score

    def points_below(self, level: float, count: int = 4 * RAYS) -> Array:
        """Of {W < level}: on its rim, within it, and at every scale near the centre."""
        telling = self._telling_directions().repeat(2, 0)
        directions = np.vstack([telling, self._directions(max(count // 4, 16))])
        bases = self.with_parameters(len(directions))
        radii, rays = self.reach(bases, directions, level)
        draws = self.random.random((2, len(radii)))
        fractions = np.stack([np.ones(len(radii)), draws[0] ** 0.3, draws[0], 10 ** (-2.5 * draws[1])])
        points = (bases + (fractions * radii)[..., None] * rays).reshape(-1, len(self.centre))
        return np.vstack([self.with_parameters(8), points]).clip(self.box.lo, self.box.hi)

    # The table of samples, which grows with each climb.

    @cached_property
    def _seen(self) -> list[tuple[Array, Values]]:
        reservoir = self.problem.swarms.inside.reservoir[::-1][: self._affordable]  # the newest are counterexamples
        return [(reservoir, self.values(reservoir))]

    @property
    def _affordable(self) -> int:
        return max(SAMPLING_WORK // self._evaluator.cost, 256)

    def _remember(self, points: Array) -> None:
        if len(points := points[self.problem.swarms.inside.holds(points)]):
            self._seen.append((points, self.values(points)))

    def explore(self, level: float) -> None:
        """In many dimensions, points all over the region would miss the set below a level."""
        self._remember(self.points_below(level, min(4 * RAYS, self._affordable)))

    def adopt(self, point: Point) -> None:
        if len(point) == len(self.centre):
            self._remember(np.array([point], float))

    def table(self) -> Values:
        """In order of W."""
        columns = np.concatenate([np.stack(values) for _, values in self._seen], 1)
        columns = columns[:, np.isfinite(columns).all(0)]
        return Values(*columns[:, np.argsort(columns[0])])

    def most(self, score: Callable[[Values], Array], name: str = "") -> float:
        """The highest score where a path may be running."""
        points = np.concatenate([points for points, _ in self._seen])
        known = np.concatenate([score(values) for _, values in self._seen])
        starts = points[np.argsort(-np.nan_to_num(known, nan=-np.inf))[: min(512, self._affordable)]]
        climbers = int(np.clip(self._affordable // 64, 4, 64))
        summit = self.problem.swarms.inside.climb(lambda x: score(self.values(x)), starts, climbers)
        self._remember(summit.climbers)
        if name:
            self.worst[name] = exact_point(self.theorem, summit.place)
        return summit.score

    def extreme(self, swarm: Swarm, sign: int, name: str = "") -> float:
        """The greatest (sign 1) or least (sign −1) value of W on a swarm's set."""
        function = self.starting if swarm is self.problem.swarms.initial else self.W
        summit = swarm.climb(lambda x: sign * function(x))
        if name:
            self.worst[name] = exact_point(self.theorem, summit.place)
        return sign * summit.score

    # The boundary.

    def edge(self) -> float:
        """The least W at which a path could fail."""
        least = np.inf
        for swarm in self.problem.edges:
            summit = swarm.climb(lambda x: -self.W(x))
            if -summit.score < least:
                least, self.worst["edge"] = -summit.score, exact_point(self.theorem, summit.place)
        if not self.problem.edges:  # each face is sealed, or lies in the goal
            highest = self.extreme(self.problem.swarms.inside, 1)
            return highest + 1e6 * abs(highest) or 1.0
        return least

    @cached_property
    def _least_on_faces(self) -> dict[Face, float]:
        return {face: self.extreme(swarm, -1) for face, swarm in self.problem.face_swarms.items()}

    def faces_below(self, level: float) -> tuple[Face, ...] | None:
        """The faces that a witness with this level must seal."""
        return tuple(face for face, least in self._least_on_faces.items() if least < level + 1e-3 * abs(level)) or None
