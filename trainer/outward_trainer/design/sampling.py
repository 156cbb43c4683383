"""Where training looks: uniformly in and just beyond the level set of V, from a domain that grows with that set.

The sampling and the expanding domain follow Li et al., "Two-Stage Learning of Stabilizing Neural Controllers via
Zubov Sampling and Iterative Domain Expansion" (arXiv 2506.01356). Here the domain is a box along the set's own axes.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from outward.interface.proofs import Point
from outward_trainer.design.conditions import Conditions
from outward_trainer.design.linear import Regulator

TOP = 2.2  # V is sampled up to here
UNIFORM, NEAR, FACES, CLIMBERS, SEEDS = 640, 192, 192, 192, 128  # the points of each kind in one batch
LEAST_FOUND = 20  # points for each state, to fit the domain to
GROWTH = 1.15  # of the domain's sides, beyond the points that were found in the set
OVERHANG = 0.08  # of the region's sides. A point that is drawn there is moved onto a face


class Draw(NamedTuple):
    inside: Tensor  # uniform over the part of the region where V is below the top
    on_faces: Tensor  # and on the faces there
    strays: Tensor  # as low, but from all over the region, where V may have another hollow
    volume: float  # of the part where V < 1


class Domain:
    """The points middle + s·axes with each |sᵢ| ≤ 1."""

    def __init__(self, lo: Tensor, hi: Tensor, axes: Tensor) -> None:
        self.lo, self.hi = lo, hi
        self.whole = (lo + hi) / 2, torch.diag((hi - lo) * (0.5 + OVERHANG))
        self._take(torch.zeros_like(lo), axes)

    def _take(self, middle: Tensor, axes: Tensor) -> None:
        is_smaller = axes.det().abs() < self.whole[1].det().abs()
        self.middle, self.axes = (middle, axes) if is_smaller else self.whole

    def _fit(self, points: Tensor) -> None:
        if len(points) < LEAST_FOUND * len(self.lo):
            self._take(self.middle * 0, self.axes * 0.7)
            return
        turn = torch.linalg.eigh(torch.atleast_2d(points.T.cov()))[1]
        least, most = torch.aminmax(points @ turn, dim=0)
        self._take(turn @ (least + most) / 2, GROWTH * (most - least)[:, None] / 2 * turn.T)

    def draw(self, count: int, value: Callable[[Tensor], Tensor], top: float) -> Draw:
        def uniform(count: int, middle: Tensor, axes: Tensor) -> Tensor:
            return middle + (2 * torch.rand(count, len(middle), device=middle.device) - 1) @ axes

        drawn = torch.cat([uniform(count, self.middle, self.axes), uniform(count // 4, *self.whole)])
        points = drawn.clamp(self.lo, self.hi)
        heights, within = value(points), (drawn == points).all(1)
        low, own = heights < top, torch.arange(len(points), device=points.device) < count
        volume = 2 ** len(self.lo) * self.axes.det().abs() * (own & within & (heights < 1)).sum() / count
        found = Draw(points[own & low & within], points[low & ~within], points[~own & low], float(volume))
        self._fit(torch.cat([found.inside, points[own & low & ~within]]))
        return found


class TrainingPoints:
    """Draws a pool of points now and then, and takes each batch from it. Its climbers look for the worst violations."""

    def __init__(self, conditions: Conditions, start: Regulator) -> None:
        self.conditions, self.count, plant = conditions, conditions.count, conditions.plant
        self.lo, self.hi, initial = conditions.lo, conditions.hi, plant.problem.swarms.initial
        sets = [*([initial.reservoir] if initial else []), plant.barred_points]
        self.seeds = [conditions.points_from(points) for points in sets if len(points)]
        axes = np.linalg.inv(np.linalg.cholesky(start.form * plant.reach * plant.reach[:, None]))
        self.domain = Domain(self.lo[: self.count], self.hi[: self.count], conditions.graph.tensor(2 * axes))
        self.climbers = self.lo.new_zeros(0, len(self.lo))
        self.volume = 0.0  # of V < 1, in the user's units

    def adopt(self, point: Point) -> None:
        """Keep a point at which a proof has failed. Its inputs are those of the closed loop."""
        plant = self.conditions.plant
        inputs = plant.box.midpoint()
        places = np.setdiff1d(np.arange(len(inputs)), plant.columns)[: len(point)]
        inputs[places] = np.array(point[: len(places)], float)
        found = self.conditions.points_from(inputs[None]).clamp(self.lo, self.hi).repeat(CLIMBERS // 16, 1)
        self.climbers = torch.cat([found, self.climbers[len(found) :]])

    def _with_others(self, z: Tensor) -> Tensor:
        others = 3 * torch.rand(len(z), len(self.lo) - self.count, device=z.device) - 1.5
        return torch.cat([z, others.clamp(-1, 1)], 1)

    def _shrunk(self, points: Tensor) -> Tensor:
        """Towards the set-point, at every scale that matters."""
        lowest = self.conditions.lowest
        decades = max(-lowest / 2 / math.log(10) + 0.3, 1) if lowest > -math.inf else 2.0
        factors = 10 ** (-decades * torch.rand(len(points), 1, device=points.device))
        return torch.cat([points[:, : self.count] * factors, points[:, self.count :]], 1)

    def _moved(self, points: Tensor) -> Tensor:
        """Random moves of many lengths, which follow the set's own shape. Most stay on any face that they are on."""
        lengths = 10 ** (-2.5 * torch.rand(len(points), 1, device=points.device) - 0.3)
        along = _some(self._inside, len(points)) - _some(self._inside, len(points))
        along[:, : self.count] *= (points[:, : self.count] / self._extent).norm(dim=1, keepdim=True).clamp(max=1)
        staying = ((points <= self.lo) | (points >= self.hi)) & (torch.rand_like(lengths) < 0.7)
        return (points + lengths * along * ~staying).clamp(self.lo, self.hi)

    @torch.no_grad()
    def draw(self, count: int) -> None:
        """A fresh pool. Its worst points take the places of the weaker half of the climbers."""
        conditions = self.conditions
        conditions.follow_goal()
        for _ in range(20):  # the domain shrinks while it finds too little
            draw = self.domain.draw(count, conditions.function, math.inf if conditions.demand.everywhere else TOP)
            if len(draw.inside) >= LEAST_FOUND * self.count:
                break
        self._inside = self._with_others(draw.inside if len(draw.inside) else self.domain.middle[None])
        self._on_faces = self._with_others(draw.on_faces)
        self._extent = self._inside[:, : self.count].abs().amax(0) + 1e-20
        self.volume = draw.volume * float(np.prod(conditions.plant.reach))

        some = count // 4
        fresh = [self._inside[:some], self._on_faces[:some], self._with_others(draw.strays[:some])]
        fresh += [self._shrunk(self._inside[: some // 2]), *(_some(each, some // 4) for each in self.seeds)]
        staying = self._worst(self.climbers, CLIMBERS // 2)
        self.climbers = torch.cat([staying, self._worst(torch.cat(fresh), CLIMBERS - len(staying))])

    def _worst(self, points: Tensor, count: int) -> Tensor:
        return (
            points[self.conditions.scores(points).violation.argsort(descending=True)[:count]] if len(points) else points
        )

    def batch(self) -> tuple[Tensor, int]:
        """The climbers and one move of each, UNIFORM points of the pool, and the rest. Also where the pool's begin."""
        uniform = _some(self._inside, UNIFORM)
        rest = [
            self._shrunk(uniform[:NEAR]),
            _some(self._on_faces, FACES),
            *(_some(each, SEEDS) for each in self.seeds),
        ]
        return torch.cat([self.climbers, self._moved(self.climbers), uniform, *rest]), 2 * len(self.climbers)

    def select(self, batch: Tensor, violations: Tensor) -> None:
        """Each climber keeps its move if that is worse."""
        count = len(self.climbers)
        worse = violations[count : 2 * count] > violations[:count]
        self.climbers = torch.where(worse[:, None], batch[count : 2 * count], self.climbers)


def _some(points: Tensor, count: int) -> Tensor:
    return points[torch.randint(len(points), (count,), device=points.device)] if len(points) else points
