"""Halves the input that promises most."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from outward.interface.graphs import Array, Interval
from outward.interface.proofs import EVERY, Cells, Space, join
from outward_trainer.prover.branchers import Children
from outward_trainer.prover.sketch import Sketch

FINEST = 2.0**-44  # of a side of the first box; a cell is not split finer
ROUNDED_POINT = 2.0**-22  # a side this short, beside its ends, is one number rounded outward to float32


class Unresolved(NamedTuple):
    """The cells of a batch that a bounder could not close."""

    cells: Cells
    bounds: Array  # lowest for the cell that is furthest from closing
    gains: Array  # (cells, inputs): how much splitting each input promises; negative to forbid it
    suspects: Array  # (points, inputs): the likeliest counterexamples


def is_moving(boxes: Interval) -> Array:
    """Marks the sides that are more than a rounded point."""
    return boxes.hi - boxes.lo > ROUNDED_POINT * boxes.magnitude()


def moving_inputs(space: Space) -> Array:
    wide = is_moving(space.obligation.boxes).any(0)
    return np.flatnonzero(wide) if wide.any() else np.zeros(1, int)


def first_sides(space: Space) -> Array:
    """Each input's longest side among the obligation's boxes, to measure cells by. None is 0."""
    return (space.obligation.boxes.hi - space.obligation.boxes.lo).max(0) + 1e-300


def middle_half(cells: Cells, variable: int) -> Cells:
    """With one side halved about its middle. Their bounds tell what a split of it would gain."""
    lo, hi, quarter = cells.lo.copy(), cells.hi.copy(), (cells.hi[:, variable] - cells.lo[:, variable]) / 4
    lo[:, variable] += quarter
    hi[:, variable] -= quarter
    return cells._replace(lo=lo, hi=hi)


class InputBrancher:
    """The worst cells go first, since a counterexample is likeliest there."""

    deepest_first, unit = False, "boxes"

    def __init__(self, space: Space) -> None:
        self.space, boxes = space, space.obligation.boxes
        self.half_sides = (0.5 * boxes.hi - 0.5 * boxes.lo).max(0)
        self.moving = moving_inputs(space)

    def batches(self, parts: Sequence[Cells]) -> list[Cells]:
        cells = join(parts)
        every = cells.goal == EVERY  # a rule takes cells with one goal or with all, and not both at once
        return [cells] if every.all() or not every.any() else [cells.take(every), cells.take(~every)]

    def _sizes(self, cells: Cells) -> Array:
        """Each side, as a fraction of the first box's."""
        inputs = self.space.inputs
        return (0.5 * cells.hi[:, :inputs] - 0.5 * cells.lo[:, :inputs]) / self.half_sides

    def weight(self, cells: Cells) -> float:
        sizes = self._sizes(cells)[:, self.moving]
        return float(np.where(sizes > 0, sizes, 1.0).prod(1).sum())

    def split(self, unresolved: Unresolved, sketch: Sketch) -> Children[Cells]:
        """Where the gains say nothing, take the relatively longest side."""
        cells, bounds, gains, _ = unresolved
        lo, hi = cells.lo[:, : self.space.inputs], cells.hi[:, : self.space.inputs]
        middles, sizes = 0.5 * lo + 0.5 * hi, self._sizes(cells)
        usable = (lo < middles) & (middles < hi) & (sizes > FINEST) & ~(gains < 0)
        informed = np.isfinite(gains).all(1) & (np.where(usable, gains, 0.0).max(1) > 0)
        lengths = np.where(is_moving(Interval(lo, hi)), sizes, sizes * FINEST)
        variables = np.where(usable, np.where(informed[:, None], gains, lengths), -np.inf).argmax(1)
        rows = np.flatnonzero(usable.any(1))
        halves = cells.take(rows)
        if len(rows):
            halves = join(sketch.split(halves, variables[rows], middles[rows, variables[rows]]))
        return Children(halves, np.tile(bounds[rows], 2), len(lo) - len(rows), middles[np.argmin(bounds)])
