"""Trains a controller and V together, so that the set V < 1 grows as far as V can be made to fall on it.

Violations are hinged, and the worst points are kept and pushed uphill from step to step, as in Yang et al.,
"Lyapunov-stable Neural Control for State and Output Feedback" (arXiv 2404.07956).
"""

import math

import torch
from torch import Tensor

from outward_trainer.design.conditions import GUARD, Conditions
from outward_trainer.design.linear import Regulator
from outward_trainer.design.sampling import SEEDS, UNIFORM, TrainingPoints
from outward_trainer.prover.budget import Budget

RATE, WARM_UP, LAST_RATE = 0.004, 100, 0.01  # Adam's; the steps to reach it; and the part that is left at the end
WEIGHT_DECAY = 0.03  # small weights make tight bounds
STEPS_BETWEEN_DRAWS, DRAWN = 25, 3500  # the points of a draw, for each state
GROWING = 0.6  # of the steps. In the rest, the set gives up what it cannot keep
# While the set grows, and at the end:
TOLERATED = (2e-3, 1e-4)  # the mean violation, by which the push for volume is steered
HARDNESS = (0.1, 0.7)  # the weight of the climbers' violations
STRAIN = 0.3  # the weight of the wish for more room to spare, in three states or more
RIM = 0.15  # in log V: the width over which a point passes from counting in the volume to not
LIFT, LOW = 3.0, 0.2  # the push on log(V + LOW) at a point, for each unit of its violation
CLEAN_STEPS = 100  # in a row, with no violation that would spoil a proof
PLANAR_RATE, PLANAR_LIFT = 0.01, 1.0  # in one or two states, the climbers miss little and training can be bolder
LEAST_GREED, MOST_GREED = 1e-4, 0.08
HARMLESS = 0.5  # of the room to spare


class JointTrainer:
    """`greed` weighs the push for a larger set against the violations. It adapts, to keep those tolerable."""

    def __init__(self, conditions: Conditions, start: Regulator) -> None:
        self.conditions, self.points = conditions, TrainingPoints(conditions, start)
        named = [*conditions.feedback.named_parameters(), *conditions.function.named_parameters()]
        self.parameters = [parameter for _, parameter in named]
        bending = [parameter for name, parameter in named if "weights" in name or "last" in name]
        others = [parameter for name, parameter in named if not ("weights" in name or "last" in name)]
        groups = [{"params": bending, "weight_decay": WEIGHT_DECAY}, {"params": others, "weight_decay": 0.0}]
        self.is_planar = conditions.count <= 2
        self.rate, self.lift = (PLANAR_RATE, PLANAR_LIFT) if self.is_planar else (RATE, LIFT)
        self.optimiser = torch.optim.AdamW(groups, self.rate, betas=(0.9, 0.99), fused=True)
        self.wants_volume = conditions.plant.problem.maximises_volume
        self.greed = 0.003  # the weight of log volume, or of log V at the starts
        self.steps, self.clean_steps, self._usual_norm = 0, 0, 0.1

    @property
    def is_clean(self) -> bool:
        return self.clean_steps >= CLEAN_STEPS

    def train(self, steps: int, budget: Budget, boldness: float = 1.0) -> None:
        """One cycle of the learning rate, which ends with the steps or with the time. Only volume needs all of it."""
        step, self.clean_steps = 0, 0
        with budget.bar("training the controller and W") as bar:
            while budget.left() and (done := max(step / steps, budget.spent() / budget.seconds)) < 1:
                cosine = LAST_RATE + (1 - LAST_RATE) * (1 + math.cos(math.pi * done)) / 2
                step += 1
                rate = boldness * self.rate * min(step / WARM_UP, 1) * cosine
                self._step(rate, max(done - GROWING, 0) / (1 - GROWING))
                if bar is not None:
                    bar.update(done - bar.n)
                if self.is_clean and not self.wants_volume:
                    return

    def mend(self, steps: int, budget: Budget) -> None:
        """Small steps, with ever less push for volume, until the violations that are found are harmless."""
        most_greed = self.greed
        for step in range(steps):
            if self.is_clean or not budget.left():
                return
            self.greed = min(self.greed, most_greed * 0.03 ** (step / steps))
            self._step(3 * LAST_RATE * self.rate, 1.0)

    def _step(self, rate: float, late: float) -> None:
        if self.steps % STEPS_BETWEEN_DRAWS == 0:
            self.points.draw(DRAWN * self.conditions.count * (1 if late < 0.8 else 2))
        self.steps += 1
        loss = self._loss(*(first * (last / first) ** late for first, last in (TOLERATED, HARDNESS)))
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.optimiser.zero_grad()
        loss.backward()
        # One large gradient would throw Adam far, as the usual ones are small.
        norm = float(torch.nn.utils.clip_grad_norm_(self.parameters, 2 * self._usual_norm))
        if math.isfinite(norm):
            self._usual_norm += 0.05 * (min(norm, 2 * self._usual_norm) - self._usual_norm) + 1e-6
            self.optimiser.step()

    def _loss(self, tolerated: float, hardness: float) -> Tensor:
        """Hinged violations, a lift of V where they are, and a push for volume or towards the starts.

        A point that no control can bring back has no gradient that mends it. The lift raises V there until the point
        is out of the set, as Zubov's equation does. Without it the set would keep such points for their volume.
        """
        batch, climbers = self.points.batch()
        height, violation, strain, falls, too_high = self.conditions.scores(batch)
        self.points.select(batch, violation.detach())
        weights = torch.full_like(height, 1 / UNIFORM)
        weights[:climbers] = hardness / max(climbers, 1)
        hinged = weights * violation.relu()
        worst, mean, highest = torch.stack([violation.max(), hinged[climbers:].sum(), too_high.max()]).tolist()
        is_harmless = worst < HARMLESS * self.conditions.spare and highest < GUARD
        self.clean_steps = self.clean_steps + 1 if is_harmless else 0

        loss = hinged.sum()
        if not self.is_planar:
            loss = loss + STRAIN * strain[climbers:].square().sum() / UNIFORM
        if not self.conditions.demand.everywhere:
            loss = loss - self.lift * (hinged.detach() * (height.exp() + LOW).log()).sum()
        if not (self.wants_volume or highest):
            return loss
        greed = self.greed * math.exp(0.02 * max(1 - mean / tolerated, -3))
        self.greed = min(max(greed, LEAST_GREED), MOST_GREED)
        if highest:  # the set grows towards the starts, until it holds them
            loss = loss + self.greed * (too_high.max() + too_high.sum() / SEEDS)
        # A point at which V does not fall counts against the volume, or V would lie flat just above its level.
        uniform = slice(climbers, climbers + UNIFORM)
        counted = torch.sigmoid(-height[uniform] / RIM)
        return loss - self.greed * torch.where(falls[uniform], counted, -counted).sum() / (counted.detach().sum() + 1)
