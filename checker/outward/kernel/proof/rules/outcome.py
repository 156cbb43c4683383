"""What a rule finds (lemma `rules`).

A goal is an alternative e₁ ≤ 0, …, eₖ ≤ 0. No point of a cell meets it if Σλᵢeᵢ > 0 there for some multipliers λ ≥ 0,
or if one term alone cannot be met. A rule gives a lower bound on that sum, and a bad hint can only lower it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.proof.cells import Space

MAX_ROW_ELEMENTS = 2**27


class Outcome(NamedTuple):
    closed: Array  # (cells, goals)
    bound: Array

    def or_by_sum(self, bound: Array) -> Outcome:
        """With a lower bound on Σλe as a second chance. NaN closes nothing."""
        return Outcome(self.closed | (bound > 0), np.fmax(self.bound, bound))


def term_by_term(space: Space, terms: Interval, goals: Array) -> Outcome:
    """One term that cannot be met refutes its alternative."""
    lows = np.broadcast_to(terms.lo, (len(goals), terms.lo.shape[1]))
    lows = lows[np.arange(len(goals))[:, None, None], goals]
    return Outcome(np.any((lows > 0) | (lows >= 0) & space.obligation.strict[goals], -1), np.fmax.reduce(lows, -1))


def goals_with(terms: Iterable[int], goals: Array) -> Array:
    """Marks the goals, (cells, goals), that have all the terms. A rule that rests on those terms refutes no others."""
    marks = np.ones(goals.shape[:2], bool)
    for term in terms:
        marks &= (goals == term).any(-1)
    return marks


def batches(cells: int, size: int) -> list[slice]:
    """Runs of at most `size` cells, but at least one, for a rule that needs much memory for each."""
    size = max(size, 1)
    return [slice(start, start + size) for start in range(0, cells, size)]


def require_room(elements: int) -> None:
    require(elements <= MAX_ROW_ELEMENTS, "too many alternatives for one leaf")
