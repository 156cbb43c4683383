"""Counts the leaves that were checked and those that failed."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from outward.kernel.arithmetic.rounding import Array

GRAIN = 2.0**-40  # whole multiples of it add exactly, in any order, until their sum is far above 1


class Failure(NamedTuple):
    step: int
    rule: str
    bound: float  # the rule's lower bound, which had to be above zero
    point: list[float]  # the middle of the cell


@dataclass
class Tally:
    leaves: int = 0
    failed: int = 0
    first: Failure | None = None
    lost: list[Array] = field(default_factory=list)  # rows of (box, at least the fraction of its volume that failed)

    def add(self, other: Tally) -> None:
        self.leaves, self.failed = self.leaves + other.leaves, self.failed + other.failed
        self.first = min(filter(None, [self.first, other.first]), default=None)
        self.lost += other.lost

    def proved_fractions(self, boxes: int) -> Array:
        """For each box, a lower bound on the fraction of its volume that lies in closed cells only (lemma `trees`).

        A failed leaf costs at least one grain, so the fraction is 1 only if no leaf of the box failed.
        """
        box, fraction = np.concatenate([np.zeros((0, 2)), *self.lost]).T
        grains = np.ceil(np.fmin(fraction, 1.0) / GRAIN).clip(1)
        return np.maximum(1 - np.bincount(box.astype(int), grains * GRAIN, boxes), 0.0)
