"""Cuts a cell down to a box inside it."""

import numpy as np

from outward.interface.graphs import Interval
from outward.interface.proofs import Cells, join
from outward_trainer.prover.sketch import Sketch


def peel(sketch: Sketch, cell: Cells, core: Interval) -> tuple[Cells, Cells]:
    """The slabs that are cut off one cell until only `core` is left, and what is left."""
    slabs = [cell.take(slice(0))]
    for i, (lo, hi) in enumerate(zip(core.lo, core.hi, strict=True)):
        for value, side in ((lo, 0), (hi, 1)):
            if len(cell.lo) == 1 and cell.lo[0, i] < value < cell.hi[0, i]:
                halves = sketch.split(cell, np.array([i]), np.array([value]))
                slabs.append(halves[side])
                cell = halves[1 - side]
    return join(slabs), cell
