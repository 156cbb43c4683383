"""Points that climb towards the worst places of one set, for training and for estimating constants."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from outward.interface.graphs import Array, Interval
from outward.interface.proofs import Obligation, Point, Role
from outward.interface.systems import EVERYWHERE, Barrier, Face, Set, Theorem, outside
from outward_trainer.prover.evaluator import Clearance, Evaluator

RESERVOIR = 8192
CLIMBERS = 256
TOLERANCE = 1e-7  # of a condition's size over the box
NEWTON_WORK = 2**14  # points times inputs in one step onto the set


class Summit(NamedTuple):
    score: float
    place: Array
    climbers: Array  # where each of them ended


class Swarm:
    """A `reservoir` of points all over a set, each with the bounds of the box that it may move in.

    The set is where an obligation's alternatives are met. With a `focus`, a quarter of the points lie near that.
    """

    def __init__(self, where: Obligation, focus: Point | None = None, seed: int = 0) -> None:
        self.terms, self.alternatives, self.boxes = Evaluator(where.terms), where.alternatives, where.boxes
        self.random, self.whole_boxes = np.random.default_rng(seed), not where.terms.varies
        boxes = self.boxes[np.arange(RESERVOIR) % len(self.boxes.lo)]
        lo, hi = boxes.lo, boxes.hi
        points = (lo + (hi - lo) * self.random.uniform(-0.05, 1.05, lo.shape)).clip(lo, hi)
        self.scales = np.abs(np.nan_to_num(self.terms(points), posinf=0, neginf=0)).mean(0) + 1e-300
        if focus is not None:  # much is decided near the equilibrium, at every scale
            near, centre = points[::4, : len(focus)], np.array(focus, float)
            near[:] = centre + (near - centre) * 10 ** self.random.uniform(-2.5, 0, (len(near), 1))
        points = self._pulled_in(points, lo, hi, 60)
        inside = self.holds(points)
        self.reservoir, self.lo, self.hi = points[inside], lo[inside], hi[inside]
        self.empty = not inside.any()
        if not self.empty:
            self.sizes = np.ptp(self.reservoir, axis=0)
            self.homes = self.random.integers(len(self.reservoir), size=CLIMBERS)
            self.points = self.reservoir[self.homes]

    def _excess(self, points: Array) -> Array:
        return np.maximum(self.terms(points) / self.scales, 0)[..., self.alternatives].sum(-1).min(-1)

    def holds(self, points: Array, tolerance: float = TOLERANCE) -> Array:
        return self._excess(points) <= tolerance

    def _pulled_in(self, points: Array, lo: Array, hi: Array, steps: int) -> Array:
        """Newton steps onto the set, since a small or thin one is never hit by chance."""
        if self.whole_boxes:
            return points
        count = points.shape[1]
        rows = np.flatnonzero(~self.holds(points))[: max(NEWTON_WORK // count, CLIMBERS)]
        for _ in range(steps):
            if not len(rows):
                break
            x, sides = points[rows], (hi - lo)[rows]
            excess = self._excess(x)
            nudges = 1e-9 * sides[:, None] * np.eye(count)
            slope = (self._excess(x[:, None] + nudges) - self._excess(x[:, None] - nudges)) / 2e-9
            step = (excess / np.square(slope).sum(1))[:, None] * slope * sides
            points[rows] = (x - np.nan_to_num(step, posinf=0, neginf=0)).clip(lo[rows], hi[rows])
            rows = rows[self._excess(points[rows]) > TOLERANCE / 100]
        return points

    def rim_along(self, bases: Array, rays: Array, far: Array) -> Array:
        """Where rays from outside the set enter it, by bisection. A ray that misses it up to `far` gives no point."""
        near = np.zeros(len(far))
        for _ in range(30):
            middle = (near + far) / 2
            inside = self.holds(bases + middle[:, None] * rays, 0.0)
            near, far = np.where(inside, near, middle), np.where(inside, middle, far)
        rim = bases + far[:, None] * rays
        return rim[self.holds(rim, 0.0)]

    def extent(self) -> Interval:
        return Interval(self.reservoir.min(0), self.reservoir.max(0))

    def _jitter(self, count: int) -> Array:
        """Random moves of some of the inputs, each about as long as the set is wide."""
        shape = (count, len(self.sizes))
        moving = self.random.random(shape) < self.random.random((count, 1)) + 0.2
        return moving * self.sizes * self.random.normal(size=shape)

    def propose(self, fresh: int) -> Array:
        """For training: the climbers, then one random move of each, then `fresh` points from all over the set."""
        lengths = 10 ** self.random.uniform(-3.3, -0.3, (CLIMBERS, 1))
        moves = (self.points + lengths * self._jitter(CLIMBERS)).clip(self.lo[self.homes], self.hi[self.homes])
        self._fresh = self.random.integers(len(self.reservoir), size=fresh)
        moves = np.where(self.holds(moves)[:, None], moves, self.points)
        self._proposed = np.concatenate([self.points, moves, self.reservoir[self._fresh]])
        return self._proposed

    def select(self, scores: Array) -> None:
        """`scores` belong to the last proposal. A climber keeps a move that scores higher; the weakest start afresh."""
        old, new, fresh = np.split(np.nan_to_num(scores, nan=-np.inf), [CLIMBERS, 2 * CLIMBERS])
        self.points = np.where((new > old)[:, None], self._proposed[CLIMBERS : 2 * CLIMBERS], self.points)
        weakest = np.argsort(np.maximum(old, new))[: CLIMBERS // 64]
        self.homes[weakest] = self._fresh[np.argsort(-fresh)[: len(weakest)]]
        self.points[weakest] = self.reservoir[self.homes[weakest]]

    def adopt(self, point: Point) -> None:
        """Keep a point at which W was shown to fail, if it belongs here."""
        x = np.array([point], float)
        within = ((self.boxes.lo <= x) & (x <= self.boxes.hi)).all(1)
        if not self.empty and within.any() and self.holds(x).all():
            box = self.boxes[np.full(16, within.argmax())]
            self.reservoir = np.concatenate([self.reservoir, x.repeat(16, 0)])
            self.lo, self.hi = np.concatenate([self.lo, box.lo]), np.concatenate([self.hi, box.hi])
            chosen = self.random.integers(CLIMBERS, size=8)
            self.homes[chosen], self.points[chosen] = len(self.reservoir) - 1, x

    def climb(self, score: Callable[[Array], Array], starts: Array | None = None, climbers: int = 64) -> Summit:
        """The highest score that is found: from the reservoir or, in a set with one box, from `starts`.

        Each climber adapts its own stride. Half of the moves follow the line between two climbers, which lets the
        swarm run along a narrow ridge.
        """
        random, pool = self.random, self.reservoir if starts is None else starts
        scores = np.nan_to_num(score(pool), nan=-np.inf, neginf=-np.inf)
        ranks = np.unique(np.geomspace(1, max(np.isfinite(scores).sum() / 4, 1), 2 * climbers).astype(int)) - 1
        chosen = np.argsort(-scores)[np.resize(ranks[np.linspace(0, len(ranks) - 1, climbers).astype(int)], climbers)]
        homes = chosen if starts is None else np.zeros(climbers, int)
        lo, hi = self.lo[homes], self.hi[homes]
        x, best, strides = pool[chosen], scores[chosen], 10 ** random.uniform(-2.5, -1, (climbers, 1))
        for _ in range(min(30 + 12 * x.shape[1], 150)):
            along = (x[random.permutation(climbers)] - x) * 10 ** random.uniform(-2, 0, (climbers, 1))
            on_line = random.random((climbers, 1)) < 0.5
            moves = np.where(on_line, along * random.choice([-1, 1], (climbers, 1)), strides * self._jitter(climbers))
            moved = self._pulled_in((x + moves).clip(lo, hi), lo, hi, 3)
            tried = np.where(self.holds(moved), score(moved), -np.inf)
            better = tried > best
            x, best = np.where(better[:, None], moved, x), np.where(better, tried, best)
            strides = np.minimum(strides * np.where(on_line, 1, np.where(better[:, None], 2, 0.75)), 0.5)
        return Summit(float(best.max()), x[best.argmax()], x)


def swarm_on(theorem: Theorem, where: Set, boxes: Interval | None = None, seed: int = 0) -> Swarm:
    return Swarm(theorem.never("", Role.PROPERTY, always(theorem), where, boxes=boxes), seed=seed)


def always(theorem: Theorem) -> Set:
    """A condition that every point meets, since an obligation needs a term."""
    return [[(theorem.dynamics.graph.node(-1), False)]]


class Swarms:
    """A swarm for each set that a claim speaks of. They do not depend on W.

    `inside` is where a path may be running, and `walls` are on the boundary. `edges` are all the places at which a
    path fails: the walls and the unsafe set.
    """

    def __init__(self, theorem: Theorem, focus: Point, sealed: tuple[Face, ...] = (), seed: int = 0) -> None:
        running = ends = EVERYWHERE
        self.initial: Swarm | None = None
        self.unsafe: Swarm | None = None
        if isinstance(theorem, Barrier):
            running, ends = outside(theorem.goal + theorem.unsafe), outside(theorem.goal)
            self.initial = swarm_on(theorem, theorem.initial, seed=seed)
            self.unsafe = swarm_on(theorem, theorem.unsafe, seed=seed) if theorem.unsafe else None
        self.inside = Swarm(theorem.never("", Role.PROPERTY, always(theorem), running), focus[: theorem.states], seed)
        self.walls: list[Swarm] = []
        if theorem.aim.leaving != "allowed":
            walls = theorem.never_on_boundary("", always(theorem), ends, sealed=sealed)
            self.walls = [swarm for swarm in (Swarm(wall, seed=seed) for wall in walls) if not swarm.empty]
        self.edges = self.walls + [self.unsafe] if self.unsafe and not self.unsafe.empty else self.walls


def extent(theorem: Barrier, name: str, growth: float) -> Interval:
    """The box around one of the claim's sets, a little larger or smaller."""
    swarm, box = Swarm(theorem.never("", Role.PROPERTY, getattr(theorem, name))), theorem.dynamics.box[0]
    around, step = box if swarm.empty else swarm.extent(), growth * (box.hi - box.lo)
    lo, hi = (
        np.where(around.lo > box.lo, around.lo - step, box.lo),
        np.where(around.hi < box.hi, around.hi + step, box.hi),
    )
    return Interval(lo, hi)[: theorem.states]


def membership(theorem: Theorem, where: Set) -> Callable[[Array], Array]:
    """A function that tells which of some points lie in the set."""
    if not where:
        return lambda x: np.zeros(len(x), bool)
    clearance = Clearance(Obligation.of("", theorem.dynamics.box, where))
    return lambda x: clearance(x) <= 0
