"""How far each point is from meeting what the claim asks of V and the controller, in torch."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from outward.interface.graphs import Array
from outward.interface.proofs import Obligation
from outward.interface.systems import Attraction, Set
from outward_trainer.design.demand import demand_of
from outward_trainer.design.linear import Regulator
from outward_trainer.design.networks import GivenFunction, LinearFeedback, NeuralFeedback, NeuralFunction
from outward_trainer.design.open_loop import OpenLoop
from outward_trainer.prover.torch_graph import TorchGraph

Feedback = LinearFeedback | NeuralFeedback
Function = NeuralFunction | GivenFunction

# The part of the pace and the speed by which V should fall faster than it must, by the number of states.
# It costs volume, and it saves cells in the proof.
SPARE = {1: 0.02, 2: 0.025, 3: 0.05, 4: 0.12}
EASY = 2.5  # so many times more to spare is wished for, and not demanded
GUARD = 0.04  # in log V: all that is asked below the level is asked this far above it too
PUSH = 0.5  # the violation that one unit of log V is worth
ROUNDING = 1e-5  # of a condition's size, so that float32 does not move a point on a set's rim out of it
MET = -1.0  # the violation where nothing is asked


class Scores(NamedTuple):
    height: Tensor  # log V
    violation: Tensor  # above 0 where the point breaks a condition, or lacks the room to spare
    strain: Tensor  # in the set, by how much V falls more slowly than would make the proof easy
    falls: Tensor  # whether V falls fast enough there, and so the set could take the point in
    too_high: Tensor  # at a start, by how much log V is


class Conditions:
    """A point is z = (x − x*)/reach, and then the parameters and disturbances, each from −1 to 1."""

    def __init__(self, plant: OpenLoop, start: Regulator, feedback: Feedback, function: Function) -> None:
        self.plant, self.count, self.pace, self.spare = plant, plant.count, start.pace, SPARE[min(plant.count, 4)]
        self.graph, theorem = TorchGraph([plant.dynamics.graph.concat(plant.fields)]), plant.problem.theorem
        self.feedback, self.function = feedback.to(self.graph.device), function.to(self.graph.device)
        self.demand = demand_of(theorem, start.pace, plant.is_restless(start.rest))

        inputs, tensor = np.eye(len(plant.box.lo)), self.graph.tensor
        self._kept = np.setdiff1d(np.arange(len(inputs)), plant.columns)
        self._origin = plant.nominal(start.rest.centre[None], 0 * start.rest.controls)[0]
        self._sizes = (plant.box.hi - plant.box.lo) / 2
        self._placing = tensor(self._origin), tensor((inputs * self._sizes)[self._kept])
        self._controls, self._padding = tensor(inputs[plant.columns]), tensor(inputs[: self.count])
        self._reach = tensor(plant.reach)
        self.lo, self.hi = self.points_from(np.stack([plant.box.lo, plant.box.hi]))

        attracts = isinstance(theorem, Attraction)
        self._rim = self.points_from(plant.rim_of_goal(start.rest))[:, : self.count] if attracts else None
        self._is_start = self._member_of(theorem.claimed_set("initial"), ROUNDING)
        self._is_barred = self._member_of(plant.barred, ROUNDING)
        self._has_arrived = self._member_of([] if attracts else theorem.claimed_set("goal"), 0.0)
        # Below this log V nothing has to fall.
        self.lowest = math.log(self.demand.start) - 0.2 if self.demand.only_above_starts else -math.inf
        # A face may be sealed where the drift points inward. For stability, only one that holds the set-point.
        sealable = {(face.state, face.side) for face in plant.sealable}
        faces = [[(state, side) in sealable for state in plant.stated.states] for side in ("lower", "upper")]
        self._sealable = torch.tensor(faces, device=self.graph.device)

    def points_from(self, inputs: Array) -> Tensor:
        return self.graph.tensor(((inputs - self._origin) / self._sizes)[:, self._kept])

    def _inputs(self, points: Tensor) -> Tensor:
        return torch.addmm(self._placing[0], points, self._placing[1])

    def _member_of(self, where: Set, tolerance: float) -> Callable[[Tensor], Tensor] | None:
        if not where:
            return None
        obligation = Obligation.of("", self.plant.dynamics.box, where)
        terms, rows = TorchGraph([obligation.terms]), torch.tensor(obligation.alternatives, device=self.graph.device)
        slack = tolerance * terms(self._inputs(torch.stack([self.lo, self.hi])))[0].nan_to_num(0, 0, 0).abs().mean(0)
        return lambda points: (terms(self._inputs(points))[0] <= slack)[:, rows].all(2).any(1)

    def follow_goal(self) -> None:
        """For attraction, V must fall down to somewhat below its least value outside the goal."""
        if self._rim is not None:
            self.lowest = float(self.function(self._rim).min().clamp(min=1e-12).log()) - 0.5

    def _fields(self, inputs: Tensor) -> Tensor:
        return self.graph(inputs)[0].unflatten(1, (-1, self.count))

    def scores(self, points: Tensor) -> Scores:
        """Of each point: first the decay of V, then the faces and the barred set, and last the goal and the starts."""
        z, demand = points[:, : self.count], self.demand
        inputs = torch.addmm(self._inputs(points), self.feedback(z), self._controls)
        drift, noise = (part / self._reach for part in self.plant.motion_by(self._fields, inputs, self._padding))
        value, generator, variance, speed = self.function.action(z, drift, noise, self.plant.period)
        height, size = (value + 1e-12).log(), value + demand.floor + 1e-12
        excess = demand.surplus(value, generator, variance) / (self.pace * size + speed) + self.spare * value / size

        depth = PUSH * (GUARD - height)  # a violation may also be mended by pushing its point out of the set
        violation = excess if demand.everywhere else torch.minimum(excess, depth)
        violation, falls = torch.where(height > self.lowest, violation, MET), excess < self.spare
        within = (height > self.lowest) & (height < 0)
        strain = torch.where(within, excess + EASY * self.spare, 0).nan_to_num(0, 0, 0).relu()
        if self.plant.stated.claim.leaving != "allowed":
            violation = torch.maximum(violation, torch.minimum(self._leaving(z, drift), depth))
        if self._is_barred:
            barred = self._is_barred(points)
            violation, falls = torch.where(barred, depth, violation), falls & ~barred
        if self._has_arrived:
            arrived = self._has_arrived(points)
            violation, strain = torch.where(arrived, MET, violation), torch.where(arrived, 0, strain)
            falls = falls | arrived
        too_high = torch.zeros_like(height)
        if self._is_start:
            too_high = torch.where(self._is_start(points), height - math.log(demand.start) + GUARD, 0).relu()
        return Scores(height, violation.nan_to_num(MET, MET, MET), strain, falls, too_high)

    def _leaving(self, z: Tensor, drift: Tensor) -> Tensor:
        """Above 0 at a point from which a path may leave the region's box."""
        lo, hi = self.lo[: self.count], self.hi[: self.count]
        at_lower, at_upper = z <= lo, z >= hi
        heading = drift / (self.pace + drift.detach().norm(dim=1, keepdim=True))
        outward = 5 * torch.where(at_lower, -heading, heading) + 2.5 * self.spare
        sealable = torch.where(at_lower, self._sealable[0], self._sealable[1])
        # At a set-point on a face the drift must vanish, so there is no room to spare.
        outward = torch.where((at_lower & (lo == 0)) | (at_upper & (hi == 0)), MET, outward)
        leaving = torch.where(at_lower | at_upper, torch.where(sealable, outward, math.inf), MET).amax(1)
        if not self.plant.takes_steps:
            return leaving
        beyond = torch.maximum(lo - (z + drift), z + drift - hi).amax(1)  # a step may leap a face from anywhere
        return torch.maximum(leaving, 5 * beyond.clamp(min=0) - 1e-6)
