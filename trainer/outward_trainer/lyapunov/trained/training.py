"""Trains V on violations of the exact generator, so that W = V**power meets a claim with room to spare."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np
import torch
from torch import Tensor

from outward.interface.graphs import Array
from outward.interface.systems import Barrier, Stability, Theorem
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.constants.estimates import SMALL_RISK
from outward_trainer.lyapunov.plant.problem import scale_for_tolerance
from outward_trainer.lyapunov.plant.swarm import Swarm, Swarms
from outward_trainer.lyapunov.trained.descent import descend
from outward_trainer.lyapunov.trained.functions import Neural, Quadratic, linearised_root, to_array
from outward_trainer.lyapunov.trained.generator import TorchPlant
from outward_trainer.prover.budget import Budget

FRESH = 512  # points from all over the region in each batch, beside the climbers
GREED = 0.06  # the weight of log volume against violations, for a sublevel claim
AMBITIOUS_PART = 0.4  # of the steps
MOST_STATES_FOR_CLIMBERS = 5  # beyond them, a step of the climbers for each step of training loses the extremes
STEPS_BETWEEN_SURVEYS = 40
CALM_STEPS = 60  # training ends after this many steps in a row with nothing to mend


def trained_candidates(theorem: Theorem, swarms: Swarms, family: str, budget: Budget) -> Iterator[Candidate]:
    dynamics, stability = theorem.dynamics, isinstance(theorem, Stability)
    root = linearised_root(dynamics, float(theorem.aim.alpha or 0))
    if family == "quadratic":
        for power in [1] if stability else [8, 4] if theorem.states <= 3 else [8, 12, 2]:
            function = Quadratic(dynamics, root, movable=theorem.aim.kind == "safety")
            trainer = Trainer(theorem, swarms, function, power, budget)
            if stability:
                yield replace(trainer.candidate(), retrain=None)
            yield trainer.train(800)
    else:
        for power in [1] if stability else [2, 6]:
            yield Trainer(theorem, swarms, Neural(dynamics, root), power, budget).train(1500)


class Trainer:
    """Trains one V. `pace` is a typical size of LV/V, in which violations are measured."""

    def __init__(self, theorem: Theorem, swarms: Swarms, function: Quadratic, power: int, budget: Budget) -> None:
        self.theorem, self.swarms, self.power, self.budget = theorem, swarms, power, budget
        self.greed, self.steps = GREED, 0
        self.plant = TorchPlant(theorem.dynamics)
        self.function = function.to(self.plant.graph.device)
        action = self.plant.act_on(self.function, self._tensor(swarms.inside.reservoir))
        self.pace = float((action.generator / action.value).detach().abs().nanmedian().nan_to_num(1.0)) + 1e-12

    def _tensor(self, points: Array) -> Tensor:
        return torch.tensor(points, device=self.plant.graph.device)

    def train(self, steps: int, rate: float = 0.01) -> Candidate:
        rate *= 0.5 if isinstance(self.function, Neural) else 2
        descend(self.function, self._loss, steps, rate, self.budget.part(0.4), CALM_STEPS)
        return self.candidate()

    def _loss(self, done: float) -> Tensor:
        self.greed = GREED * 0.03 ** (2 * max(done - 0.5, 0))  # volume first, and then validity
        self.steps += 1
        if self.theorem.states > MOST_STATES_FOR_CLIMBERS and self.steps % STEPS_BETWEEN_SURVEYS == 0:
            self._survey()
        return self._stability_loss(self.theorem) if isinstance(self.theorem, Stability) else self._barrier_loss(done)

    @torch.no_grad()
    def _survey(self) -> None:
        """Climbs afresh to V's extremes. Training otherwise learns to hide them where the climbers have left."""

        def height(points: Array, sign: int) -> Array:
            return sign * to_array(self.function(self._tensor(points)[:, : self.theorem.states]))

        for swarm, sign in [*((edge, -1) for edge in self.swarms.edges), (self.swarms.initial, 1)]:
            if swarm:
                swarm.adopt(tuple(map(Fraction, swarm.climb(partial(height, sign=sign)).place)))

    def candidate(self) -> Candidate:
        level = max(float(self._least_on_edges().detach()), 1e-12)
        witness = self.function.witness(scale_for_tolerance(self.theorem.aim) / level)
        neural = isinstance(self.function, Neural)
        power = None if neural or self.power == 1 else (witness.function, self.power)
        if self.power > 1:
            witness = replace(witness, function=f"({witness.function})**{self.power}")
        return Candidate(
            "neural" if neural else "quadratic", witness, power=power, retrain=lambda: self.train(400, 0.002)
        )

    def _extreme(self, swarm: Swarm, sign: int) -> Tensor:
        """A smoothed greatest (sign 1) or least (sign -1) of log V over a set."""
        scores = sign * self.function(self._tensor(swarm.propose(64))[:, : self.theorem.states]).clamp(min=1e-30).log()
        swarm.select(to_array(scores))
        return sign * (scores * torch.softmax(100 * scores.detach(), 0)).sum()

    def _least_on_edges(self) -> Tensor:
        """V's level. If no path can fail anywhere, its greatest value serves."""
        if not self.swarms.edges:
            return self.function(self._tensor(self.swarms.inside.reservoir)[:, : self.theorem.states]).max()
        return torch.stack([self._extreme(swarm, -1) for swarm in self.swarms.edges]).min().exp()

    def _stability_loss(self, theorem: Stability) -> Tensor:
        """The decay rate is asked for with some to spare, which is what keeps the proof small."""
        alpha, edge = float(theorem.alpha), self._least_on_edges()
        value, generator, _ = self.plant.act_on(self.function, self._tensor(self.swarms.inside.propose(FRESH)))
        level = edge.new_tensor(1.0) if theorem.sublevel else edge
        is_quiet = theorem.sublevel and not self._is_noisy_at_rest()
        allowed = 0.3 * level / max(float(theorem.margin), 1) * (0.01 if is_quiet else 1)  # of c/α
        spare = 0.01 if theorem.sublevel else 0.05
        excess = (generator + alpha * (value - allowed)) / (value + allowed) / self.pace
        excess = excess + spare * value / (value + allowed)
        if theorem.sublevel:
            excess = torch.minimum(excess, 1.05 - value)  # a violation may also be pushed out of the set
        self.swarms.inside.select(to_array(excess))
        loss = excess.relu().mean() + 0.1 * excess.relu().max()
        if theorem.sublevel:
            volume = torch.sigmoid(-3 * value[-FRESH:].clamp(min=1e-30).log()).mean()
            return loss + (1.05 - edge).relu() - self.greed * volume.log()
        return loss

    def _is_noisy_at_rest(self) -> bool:
        point = self._tensor(self.swarms.inside.reservoir[:1])
        point[0, : self.theorem.states] = self.function.origin
        return bool(self.plant.fields(point)[1].any())

    def _barrier_loss(self, done: float) -> Tensor:
        """It first aims at a small risk, and settles for the one that the claim allows if that is out of reach."""
        theorem, power = self.theorem, self.power
        assert isinstance(theorem, Barrier) and self.swarms.initial
        edge, start = self._least_on_edges(), self._extreme(self.swarms.initial, 1)
        value, generator, variance = self.plant.act_on(self.function, self._tensor(self.swarms.inside.propose(FRESH)))
        value = value.clamp(min=1e-30)
        rate = generator / value + (power - 1) / 2 * variance / value**2  # LW/(power·W)
        allowed = float(1 - theorem.wanted) if theorem.wanted else SMALL_RISK
        risk = min(allowed, SMALL_RISK) if done < AMBITIOUS_PART else allowed
        allowance = 0.45 * risk + 1e-12  # for a, and again for cT
        growth, height = allowance / float(theorem.horizon or np.inf) / power, (value / edge).clamp(1e-3, 2) ** power
        excess = ((rate + 0.08 * self.pace) * height - growth) / (self.pace * height + growth)
        excess = torch.minimum(excess, 1.1 - value / edge)  # a violation may also be pushed out of {W ≤ b}
        self.swarms.inside.select(to_array(excess))
        return (start - edge.log() - np.log(allowance) / power).relu() + 2 * excess.relu().mean() + excess.relu().max()
