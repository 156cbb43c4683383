"""Proves as much as it can of an obligation that only measures a volume."""

import numpy as np

from outward.interface.enclosures import propagate
from outward.interface.graphs import Array
from outward.interface.proofs import AffineRule, Cells, Obligation, Proof, Space, batch_size, join
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.sketch import Sketch

# The cells that straddle the rim, as a part of what is proved, by the number of states. About half of them is lost.
UNDECIDED = {1: 0.002, 2: 0.015, 3: 0.075}
UNDECIDED_IN_MORE_STATES = 0.3
MOST_CELLS = 400_000
MOST_WORK = 2**29  # cells times the graph's size, so that the check stays short
MARGIN = 2.0**-40  # of a term's size, so that another machine's rounding accepts the leaf too


def measure(obligation: Obligation, extent: Array, budget: Budget) -> Proof:
    """Halves the cells on the rim of the set, a round at a time. `extent` is about its size in each state."""
    space, count = Space(obligation), len(extent)
    sketch, cells = Sketch(space), space.roots()
    sides = (cells.hi - cells.lo)[0, :count]
    extent = np.where(extent > 0, extent, sides)
    proved, examined, size = 0.0, 0, 1.0  # all the cells of a round have one size
    while budget.left():
        examined += len(cells.lo)
        inside, outside = _sorted_out(space, cells, budget)
        sketch.close(cells, AffineRule(), inside)
        cells, proved = cells.take(~inside & ~outside), proved + size * inside.sum()
        enough = len(cells.lo) * size <= UNDECIDED.get(count, UNDECIDED_IN_MORE_STATES) * proved
        if enough or size < 2.0**-40 or examined + 2 * len(cells.lo) > min(MOST_CELLS, MOST_WORK // space.size):
            break
        state = int(((cells.hi - cells.lo)[0, :count] / extent).argmax())
        middles = 0.5 * cells.lo[:, state] + 0.5 * cells.hi[:, state]
        cells, size = join(sketch.split(cells, np.full(len(middles), state), middles)), size / 2
    return sketch.proof()


def _sorted_out(space: Space, cells: Cells, budget: Budget) -> tuple[Array, Array]:
    """The cells that lie in the set, and those that hold no state of it. Each alternative has one term."""
    inside, outside = np.zeros((2, len(cells.lo)), bool)
    states, step = space.obligation.measured_inputs, max(batch_size(space), 64)
    for start in range(0, len(inside), step):
        if not budget.left():
            break
        rows = slice(start, start + step)
        form = propagate(space.nodes, space.known(cells.take(rows)))
        bounds = form.range()
        inside[rows] = (bounds.lo > MARGIN * form.magnitude).all(1)
        # A state is out if it fails for any one value of the parameters.
        swing = 0 if states is None else np.abs(form.slopes[states : space.inputs]).sum(0)
        outside[rows] = (bounds.hi - 2 * swing < 0).any(1)
    return inside, outside
