"""Looks for a counterexample in ever longer rounds: samples, then gradient steps from the best of them. No torch."""

import math
from functools import partial
from typing import Any

import numpy as np

from outward.interface.graphs import Array, Interval
from outward.interface.proofs import EVERY, Cells, Space, batch_size
from outward_trainer.prover.attacks import pgd
from outward_trainer.prover.attacks.equalities import Equalities
from outward_trainer.prover.attacks.sampling import greatest_term
from outward_trainer.prover.balls import into_balls
from outward_trainer.prover.branchers.inputs import is_moving
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.driver import Judge
from outward_trainer.prover.evaluation import PointGraph, pass_seconds
from outward_trainer.prover.sketch import Steps

FIRST_SECONDS = 0.002  # of samples in the first round, and about three times as long of steps
MOST_ELEMENTS = 2**23  # in the nodes' values during a descent
IDLE_ROUNDS = 4  # without coming nearer, after which it gives up unless a proof is still being sought
JUDGED = 16  # of the best points of a round


def has_jumps(space: Space) -> bool:
    """Whether a quarter of the neurons or more belong to functions that jump, as in a binarised network."""
    jumping = sum(node.size for node in space.activations if not node.function.continuous)
    return 4 * jumping >= sum(node.size for node in space.activations) > 0


class Attacker:
    """A strategy that proves nothing."""

    proved, examined = False, 0

    def __init__(self, space: Space, cells: Cells, judge: Judge, first_round: int = 0) -> None:
        self.space, self.judge, self.round = space, judge, first_round
        self.boxes = Interval(cells.lo, cells.hi)[:, : space.inputs]
        self.graph, self.random = PointGraph([space.obligation.terms]), np.random.default_rng(first_round)
        probes = self.boxes[self.random.integers(len(cells.lo), size=3)]
        sides = (probes.hi - probes.lo) * self.random.random(probes.lo.shape)
        self.equalities = Equalities(space.obligation, self.graph, probes.lo + sides)
        goals = space.obligation.alternatives[slice(None) if (cells.goal == EVERY).any() else np.unique(cells.goal)]
        aimed = ~np.isin(goals, self.equalities.terms)
        self.goals = np.where(aimed, goals, goals[np.arange(len(goals)), aimed.argmax(1)][:, None])
        self.jumps = has_jumps(space)
        self.evidence: Any = None
        self.steps: list[Steps] = []
        self._best: tuple[Array, int] | None = None  # a point, and the number of its box
        self._gap, self._forecast, self._idle = math.inf, math.inf, 0

    @property
    def ended(self) -> bool:
        return self._idle >= IDLE_ROUNDS

    def forecast(self) -> float:
        return self._forecast

    def volume(self) -> float:
        return 0.0

    def advance(self, budget: Budget, turn: float = 0.0) -> None:
        """One round, which takes about twice as long as the one before."""
        clock, effort, cost = Budget(), 2.0 ** min(self.round, 14), pass_seconds(self.graph.nodes)
        samples = int(np.clip(FIRST_SECONDS / cost, 4, 512) * effort)
        steps = int(min(8 * effort ** (1.0 if self.jumps else 0.5), 300))
        starts = np.clip(FIRST_SECONDS / cost / 8, 4, 16) * effort * 8 / steps
        starts = int(max(min(starts, samples, MOST_ELEMENTS / self.space.size), 2))
        points, boxes = self._best_samples(samples, starts)
        found = self._descended(points, self.boxes[boxes], steps, samples)
        gaps = np.where(self.equalities.missed(found.points), np.inf, np.nan_to_num(found.values, nan=np.inf))
        order = np.argsort(gaps, kind="stable")[:JUDGED]
        self.evidence = self.judge(np.concatenate([found.points[order], self._landmarks()]))
        gap, self.round = float(gaps[order[0]]), self.round + 1
        nearer = 0 < gap < 0.99 * self._gap
        self._idle = 0 if nearer else self._idle + 1
        self._forecast = 4 * clock.spent() * gap / (self._gap - gap) if nearer and self._gap < math.inf else math.inf
        if gap <= self._gap:
            self._gap, self._best = gap, (found.points[order[0]], boxes[order[0]])

    def _project(self, points: Array, boxes: Interval) -> Array:
        return self.equalities.project(into_balls(self.space.graph.ball, points), boxes)

    def _landmarks(self) -> Array:
        """Where a property that only just fails is likeliest to fail exactly."""
        box = self.boxes[self.random.integers(len(self.boxes.lo))]
        return np.stack([box.midpoint(), box.lo, box.hi])

    def _best_samples(self, count: int, kept: int) -> tuple[Array, Array]:
        """Points, and the numbers of their boxes. A fifth of all coordinates lie on a face, as violations often do."""
        points, numbers, gaps = np.zeros((0, self.space.inputs)), np.zeros(0, int), np.zeros(0)
        for start in range(0, count, batch := batch_size(self.space)):
            chosen = self.random.integers(len(self.boxes.lo), size=min(batch, count - start))
            boxes = self.boxes[chosen]
            places = np.clip(self.random.uniform(-0.125, 1.125, boxes.lo.shape), 0, 1)
            if not start:  # the middle, and two opposite corners
                places[:3] = np.array([[0.5], [0.0], [1.0]])[: len(places)]
            x = self._project(np.clip(boxes.lo * (1 - places) + boxes.hi * places, boxes.lo, boxes.hi), boxes)
            gaps = np.concatenate([gaps, self.graph(x)[0][:, self.goals].max(-1).min(-1)])
            best = np.argsort(gaps, kind="stable")[:kept]
            points, numbers, gaps = np.concatenate([points, x])[best], np.append(numbers, chosen)[best], gaps[best]
        if self._best is not None:
            points[-1], numbers[-1] = self._best
        return points, numbers

    def _descended(self, points: Array, boxes: Interval, steps: int, samples: int) -> pgd.Found:
        """Half of the starts head for their nearest alternative, and the others for ever further ones.

        In few dimensions the best of many samples are already near a minimum, which a long stride would leave.
        """
        rows = np.arange(len(points))
        nearest = np.argsort(self.graph(points)[0][:, self.goals].max(-1), 1, kind="stable")
        ranks = np.where(rows % 2, (1 + rows // 2 + self.round) % len(self.goals), 0)
        ranks[-1] *= self._best is None
        goals = self.goals[nearest[rows, ranks]]
        blur = np.isin(rows % 8, (0, 1, 2, 3, 4, 7) if self.jumps else (2, 7))[:, None] * 1.0
        spacing = (len(self.boxes.lo) / samples) ** (1 / is_moving(boxes).sum(1, keepdims=True).clip(1))
        scales = spacing.clip(0, 1) ** np.where(rows % 3, 2, 1)[:, None]
        strides = [scales * stride for stride in pgd.shrinking(0.35 if self.round % 2 == 0 else 0.1, steps)]
        slopes, project = greatest_term(self.graph, lambda _: goals, blur), partial(self._project, boxes=boxes)
        return pgd.descend(
            np, slopes, points, boxes.lo, boxes.hi, strides, momentum=0.9 if self.jumps else 0.5, project=project
        )
