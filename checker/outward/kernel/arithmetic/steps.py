"""The accounts of a backward pass: what one step costs, and the running total (lemma `backward-pass`).

Arrays of coefficients are (boxes, rows, elements): each row bounds one target on one box. A step's own arrays have
one row, unless hints give each row its own relaxation, and they may have one box that stands for all.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import FLOOR, Array, capped, sum_down


class Step(NamedTuple):
    """The inequality that replaces a node by its operands. For any coefficient a, at every point of the cell,

        a·node ≥ (the operands, with the coefficients that `Node.substitute` gives) + a·centre − |a|·(radius − credit).

    The radius holds the width of the relaxation, and a charge for every rounding that the step causes.
    """

    radius: Array  # at least 0
    centre: Array | None = None  # None for 0
    credit: Array | None = None  # at least 0; kept apart from the radius so that sums of radii never cancel
    slopes: Any = None  # a NamedTuple of arrays, of the primitive's own type; None if the primitive is linear

    def at(self, boxes: Array | slice) -> Step:
        """The step for some of its boxes."""
        return self._each(pick, boxes)

    def on(self, elements: Array | None) -> Step:
        """The step for some elements, in increasing order, of a node that is linear or elementwise."""
        if elements is None or len(elements) == self.radius.shape[-1]:
            return self
        return self._each(np.ndarray.take, elements, -1)

    def _each(self, select: Callable[..., Array], *where: Any) -> Step:
        radius, centre, credit, slopes = self
        return Step(
            select(radius, *where),
            None if centre is None else select(centre, *where),
            None if credit is None else select(credit, *where),
            slopes and slopes._make([select(part, *where) for part in slopes]),
        )


def interval_step(bounds: Interval, gamma: float) -> Step:
    """Bounds a node by its own interval, and passes nothing on (lemma `backward-pass`, a source)."""
    centre, radius = bounds.ball()
    return Step(np.abs(radius) + gamma * bounds.magnitude(), centre)


class Sums(NamedTuple):
    """The part of a bound that the steps so far have settled: value − spread. Each is (boxes, rows)."""

    value: Array
    spread: Array

    def charged(self, a: Array, magnitude: Array, step: Step) -> Sums:
        """After a step with the coefficients a, whose absolute values are `magnitude` (lemma `backward-pass`).

        Each coefficient counts as FLOOR larger than it is, which pays for one that underflowed.
        """
        value = self.value if step.centre is None else self.value + _dot(a, step.centre)
        value = value if step.credit is None else value + _dot(magnitude, step.credit)
        return Sums(value, self.spread + (_dot(magnitude, step.radius) + FLOOR * step.radius.sum(-1)))

    def lower(self) -> Array:
        """The bound, or NaN if a sum may have overflowed (lemmas `sum-step` and `overflow`)."""
        return sum_down(self.value - capped(self.spread))


def _dot(a: Array, b: Array) -> Array:
    """Along the last axis. Where all the rows meet the same vector, BLAS does a box in one call."""
    return np.matvec(a, b[:, 0]) if b.shape[1] == 1 < a.shape[1] else np.vecdot(a, b)


def pick(values: Array, boxes: Array | slice) -> Array:
    """The given boxes of an array that may have one box for all."""
    if len(values) == 1:
        return values
    return values[boxes] if isinstance(boxes, slice) else values.take(boxes, 0)


def scatter(values: Array, places: Array, size: int) -> Array:
    """Zeros of the given size on the last axis, with each value added at its place."""
    leading = values.shape[:-1]
    row_starts = size * np.arange(prod(leading)).reshape(*leading, 1)  # so that one flat count serves every row
    return np.bincount((row_starts + places).ravel(), values.ravel(), prod(leading) * size).reshape(*leading, size)
