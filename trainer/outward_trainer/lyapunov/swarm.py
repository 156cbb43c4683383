"""Points that climb towards the worst places of one set, for training and for estimating constants."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from outward.claims.systems.system import Face
from outward.claims.systems.theorems import EVERYWHERE, Barrier, Set, Theorem, outside
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.proof.obligation import Obligation, Role
from outward.kernel.proof.points import Point
from outward_trainer.prover.torch_graph import TorchGraph

RESERVOIR = 8192
CLIMBERS = 256
TOLERANCE = 1e-7  # of a condition's size over the box


class Swarm:
    """Each climber tries one random move a round, and keeps it if it scores higher. The weakest start afresh."""

    def __init__(self, where: Obligation, focus: Point | None = None) -> None:
        self.graph, self.alternatives = TorchGraph([where.terms], torch.float64), torch.from_numpy(where.alternatives)
        self.boxes = self.graph.tensor(where.boxes.lo), self.graph.tensor(where.boxes.hi)
        lo, hi = (ends[torch.arange(RESERVOIR) % len(ends)] for ends in self.boxes)
        points = torch.lerp(lo, hi, (1.1 * torch.rand_like(lo) - 0.05).clamp(0, 1))
        self.scales = self.graph(points)[0].nan_to_num(0, 0, 0).abs().mean(0) + 1e-300
        if focus is not None:  # much is decided near the equilibrium, at every scale
            near, centre = points[::4], self.graph.tensor(np.array(focus, float))
            near[:] = torch.lerp(centre, near, 10 ** (-2.5 * torch.rand_like(near[:, :1])))
        points = self._pulled_in(points, lo, hi)
        inside = self.holds(points)
        self.reservoir = points[inside]
        self.empty = not inside.any()
        if not self.empty:
            self.lo = torch.maximum(lo[inside], self.reservoir.amin(0))
            self.hi = torch.minimum(hi[inside], self.reservoir.amax(0))
            self.homes = torch.randint(len(self.reservoir), (CLIMBERS,), device=lo.device)
            self.points = self.reservoir[self.homes]

    def _excess(self, points: Tensor) -> Tensor:
        return (self.graph(points)[0] / self.scales)[:, self.alternatives].relu().sum(2).amin(1)

    def holds(self, points: Tensor) -> Tensor:
        return self._excess(points) <= TOLERANCE

    def _pulled_in(self, points: Tensor, lo: Tensor, hi: Tensor) -> Tensor:
        """Newton steps onto the set, since a small or thin one is never hit by chance."""
        for _ in range(60):
            excess = self._excess(points.requires_grad_())
            if not excess.requires_grad or not (excess > TOLERANCE / 100).any():
                break
            slope = torch.autograd.grad(excess.sum(), points)[0] * (hi - lo)
            step = (excess.detach() / slope.square().sum(1))[:, None] * slope * (hi - lo)
            points = torch.clamp(points.detach() - step.nan_to_num(0, 0, 0), lo, hi)
        return points.detach()

    def extent(self) -> Interval:
        return Interval(self.reservoir.amin(0).cpu().numpy(), self.reservoir.amax(0).cpu().numpy())

    def propose(self, fresh: int) -> Tensor:
        """The climbers, then their moves, then `fresh` points from all over the set."""
        lo, hi = self.lo[self.homes], self.hi[self.homes]
        sizes = 10 ** (-3 * torch.rand_like(lo[:, :1]) - 0.3) * (torch.rand_like(lo) < torch.rand_like(lo[:, :1]) + 0.2)
        moves = torch.clamp(self.points + sizes * (hi - lo) * torch.randn_like(lo), lo, hi)
        self._fresh = torch.randint(len(self.reservoir), (fresh,), device=lo.device)
        self._proposed = torch.cat(
            [self.points, torch.where(self.holds(moves)[:, None], moves, self.points), self.reservoir[self._fresh]]
        )
        return self._proposed

    def select(self, scores: Tensor) -> None:
        """`scores` belong to the last proposal."""
        old, new, fresh = scores.detach().nan_to_num(-torch.inf).split([CLIMBERS, CLIMBERS, len(self._fresh)])
        self.points = torch.where((new > old)[:, None], self._proposed[CLIMBERS : 2 * CLIMBERS], self.points)
        weakest = torch.maximum(old, new).topk(CLIMBERS // 64, largest=False).indices
        self.homes[weakest] = self._fresh[fresh.topk(len(weakest)).indices]
        self.points[weakest] = self.reservoir[self.homes[weakest]]

    def adopt(self, point: Point) -> None:
        """Keep a point at which W was shown to fail, if it belongs here."""
        x = self.graph.tensor(np.array([point], float))
        within = ((self.boxes[0] <= x) & (x <= self.boxes[1])).all(1)
        if not self.empty and within.any() and self.holds(x).all():
            lo, hi = (ends[within][:1].expand(16, -1) for ends in self.boxes)
            self.reservoir = torch.cat([self.reservoir, x.expand(16, -1)])
            self.lo, self.hi = torch.cat([self.lo, lo]), torch.cat([self.hi, hi])
            chosen = torch.randint(CLIMBERS, (8,))
            self.homes[chosen], self.points[chosen] = len(self.reservoir) - 1, x

    def climb(self, score: Callable[[Tensor], Tensor], rounds: int = 150) -> tuple[float, Tensor]:
        """The highest score found, and where."""
        best, place = -np.inf, self.points[0]
        for step in range(rounds):
            points = self.propose(64 if step else RESERVOIR)
            scores = score(points).nan_to_num(-np.inf)
            self.select(scores)
            if scores.max() > best:
                best, place = float(scores.max()), points[scores.argmax()]
        return best, place


class Swarms:
    """A swarm for each set that a claim speaks of. They do not depend on W."""

    def __init__(self, theorem: Theorem, focus: Point, sealed: tuple[Face, ...] = ()) -> None:
        always: Set = [[(theorem.dynamics.graph.node(-1), False)]]
        running = ends = EVERYWHERE
        self.initial: Swarm | None = None
        self.unsafe: Swarm | None = None
        if isinstance(theorem, Barrier):
            running, ends = outside(theorem.goal + theorem.unsafe), outside(theorem.goal)
            self.initial = Swarm(theorem.never("", Role.PROPERTY, theorem.initial))
            self.unsafe = Swarm(theorem.never("", Role.PROPERTY, theorem.unsafe)) if theorem.unsafe else None
        self.inside = Swarm(theorem.never("", Role.PROPERTY, always, running), focus)
        walls = [] if theorem.aim.leaving == "allowed" else theorem.never_on_boundary("", always, ends, sealed=sealed)
        edges = [*map(Swarm, walls), self.unsafe]
        self.edges = [swarm for swarm in edges if swarm and not swarm.empty]  # where W must be high

    def adopt(self, point: Point) -> None:
        for swarm in filter(None, [self.inside, self.initial, *self.edges]):
            swarm.adopt(point)
