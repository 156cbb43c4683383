"""Conflicts: the phases of ReLUs that a closed domain really needed, where those are fewer than it had.

A pass turns a neuron's coefficient a, of h, into a coefficient p of z. Where 0 ≤ p ≤ a, the line below the free neuron
with slope p/a does the same, so the bound owes nothing to a split of it. Any domain that has the other phases can then
repeat the pass, with hints of its own that give the same p. It becomes an ordinary leaf, so a proof states no conflict.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from outward_trainer.prover.neurons.dual import Pass, Rows

MOST_CONFLICTS = 1024  # the latest are kept, since the search goes depth first
MOST_ELEMENTS = 2**20  # conflicts times neurons


class Conflicts(NamedTuple):
    """A row for each. The network has no other neurons than ReLUs."""

    goal: Tensor
    phases: Tensor  # 1 where z ≥ 0 is needed, −1 where z ≤ 0 is, and otherwise 0
    on_h: Tensor  # a
    on_z: Tensor  # p
    mixture: Tensor
    group_forces: Tensor

    @staticmethod
    def of(goal: Tensor, mixture: Tensor, rows: Rows, result: Pass) -> "Conflicts":
        """From closed domains. One that needed all its splits is left out, since no other domain has them all."""
        on_h, on_z = result.weights, result.weights * result.slopes - rows.hints * rows.split
        phases = rows.split.sign() * ((on_z < 0) | (on_z > on_h))
        shorter = (phases != rows.split.sign()).any(1)
        return Conflicts(goal, phases, on_h, on_z, mixture, rows.group_forces).take(shorter)

    def take(self, rows: Tensor | slice) -> "Conflicts":
        return Conflicts(*(part[rows] for part in self))

    def after(self, earlier: "Conflicts | None") -> "Conflicts":
        """The earlier ones and then these, without the oldest if there are too many."""
        both = Conflicts(*map(torch.cat, zip(earlier, self, strict=True))) if earlier else self
        return both.take(slice(-min(MOST_CONFLICTS, 1 + MOST_ELEMENTS // self.phases.shape[1]), None))

    def within(self, goal: Tensor, split: Tensor) -> tuple[Tensor, "Conflicts"]:
        """The rows of the domains that contain a conflict, and one such conflict for each."""
        contains = (split.sign() @ self.phases.T == self.phases.abs().sum(1)) & (goal[:, None] == self.goal)
        found, first = contains.max(1)
        return found.nonzero()[:, 0], self.take(first[found])

    def hints(self, split: Tensor) -> Tensor:
        """Those with which domains that are so split repeat each conflict's pass."""
        slopes = (self.on_z / self.on_h).nan_to_num().clamp(0, 1)
        multipliers = ((self.on_h * (split > 0) - self.on_z) / split).clamp(min=0)
        return torch.where(split == 0, slopes, multipliers)
