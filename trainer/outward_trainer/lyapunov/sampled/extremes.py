"""Where a quadratic form in the states is least or greatest on a set."""

import numpy as np

from outward.interface.graphs import Array
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.plant.swarm import Swarm

KEPT = 96  # of the points that earlier forms found
RAYS = 256


class Extremes:
    """`sign` is 1 for the greatest value, and −1 for the least. It remembers the points that mattered before."""

    def __init__(self, problem: Problem, swarm: Swarm, sign: int, around_centre: bool = False) -> None:
        """`around_centre` is for a set that leaves a hole there, which may be too small for the swarm to find."""
        self.problem, self.swarm, self.sign, self.around_centre = problem, swarm, sign, around_centre
        self.points = np.zeros((0, len(problem.centre)))

    def _values(self, form: Array, points: Array) -> Array:
        offsets = (points - self.problem.centre)[:, : len(form)]
        return np.vecdot(offsets @ form, offsets)

    def _rim(self, form: Array) -> Array:
        centre, box = self.problem.centre, self.problem.dynamics.box[0]
        directions = np.linalg.solve(np.linalg.cholesky(form).T, self.swarm.random.normal(size=(len(form), RAYS))).T
        rays = np.pad(directions, ((0, 0), (0, len(centre) - len(form))))
        room = np.where(rays > 0, box.hi - centre, box.lo - centre) / rays
        return self.swarm.rim_along(centre, rays, np.where(rays != 0, room, np.inf).min(1))

    def of(self, form: Array) -> float:
        def score(points: Array) -> Array:
            scores = self.sign * self._values(form, points)
            return np.where(self.swarm.holds(points, 0.0), scores, -np.inf) if self.around_centre else scores

        pool = np.vstack([self.points, self.swarm.reservoir, *([self._rim(form)] if self.around_centre else [])])
        climbers = self.swarm.climb(score, pool).climbers
        scores = score(pool)
        self.points = np.vstack([climbers[:24], pool[np.argsort(-scores)[:8]], self.points])[:KEPT]
        self.points = self.points[np.argsort(-score(self.points))]
        return float(self.sign * max(score(climbers).max(), scores.max()))

    def offsets(self) -> Array:
        return (self.points - self.problem.centre)[:, : self.problem.count]
