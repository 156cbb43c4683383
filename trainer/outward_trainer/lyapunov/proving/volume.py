"""Proves as much as it can of an obligation that only measures a volume."""

from typing import NamedTuple

import numpy as np

from outward.interface.enclosures import propagate
from outward.interface.graphs import Array
from outward.interface.proofs import AffineRule, Cells, Obligation, Proof, Space, batch_size, join
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.sketch import Sketch

# The volume of the set that may be left in cells on its rim, as a part of what is proved, by the number of states.
LOST = {1: 0.001, 2: 0.0075, 3: 0.035}
LOST_IN_MORE_STATES, LOST_AFTER_A_LONG_PROOF = 0.15, 0.02
MOST_CELLS = 400_000
MOST_CELLS_IN_A_FILE = 8_000_000  # beside the longest proof that a search allows
MOST_WORK = 2**29  # cells times the graph's size, so that the check stays short
MARGIN = 2.0**-40  # of a term's size, so that another machine's rounding accepts the leaf too
LEAST_PART = 0.03  # that a cell on the rim counts as having in the set
FINEST = 2.0**-40  # of the box's volume


class Sorted(NamedTuple):
    inside: Array  # the cells that lie in the set
    parts: Array  # about the part of each other cell that does; 0 if it holds no state of the set
    states: Array  # the one to halve


def measure(obligation: Obligation, extent: Array, budget: Budget, longest_proof: int = 0) -> Proof:
    """Halves the cells on the rim of the set, first those with most of it in them.

    `extent` is about the set's size in each state. After a long proof it may take more cells, as they cost far less.
    """
    space, count = Space(obligation), len(extent)
    sketch, fresh = Sketch(space), space.roots()
    sides = (fresh.hi - fresh.lo)[0, :count]
    extent = np.where(extent > 0, extent, sides)
    most_cells, lost = min(MOST_CELLS, MOST_WORK // space.size), LOST.get(count, LOST_IN_MORE_STATES)
    if longest_proof > most_cells:
        most_cells, lost = min(3 * longest_proof // 2, MOST_CELLS_IN_A_FILE), min(lost, LOST_AFTER_A_LONG_PROOF)

    rim, worths, states = fresh.take(slice(0)), np.zeros(0), np.zeros(0, int)
    proved, examined = 0.0, 0
    while budget.left():
        found, sizes = _sorted_out(space, fresh, extent, budget), ((fresh.hi - fresh.lo)[:, :count] / sides).prod(1)
        sketch.close(fresh, AffineRule(), found.inside)
        proved, examined = proved + sizes[found.inside].sum(), examined + len(sizes)
        open_ = ~found.inside & (found.parts > 0) & (sizes > FINEST)
        rim = join([rim, fresh.take(open_)])
        worths, states = np.append(worths, (sizes * found.parts)[open_]), np.append(states, found.states[open_])
        room = (most_cells - examined) // 2
        if worths.sum() <= lost * proved or room <= 0:
            break
        chosen = np.zeros(len(worths), bool)
        chosen[np.argsort(-worths)[: min(room, max(len(worths) // 3, 64))]] = True
        halved, rows = rim.take(chosen), np.arange(chosen.sum())
        middles = (0.5 * halved.lo + 0.5 * halved.hi)[rows, states[chosen]]
        fresh = join(sketch.split(halved, states[chosen], middles))
        rim, worths, states = rim.take(~chosen), worths[~chosen], states[~chosen]
    return sketch.proof()


def _sorted_out(space: Space, cells: Cells, extent: Array, budget: Budget) -> Sorted:
    """Each alternative has one term, which is positive in the set."""
    count, total = len(extent), len(cells.lo)
    found = Sorted(np.zeros(total, bool), np.zeros(total), np.zeros(total, int))
    measured, step = space.obligation.measured_inputs, max(batch_size(space), 64)
    for start in range(0, total, step):
        if not budget.left():
            break
        rows = slice(start, start + step)
        batch = cells.take(rows)
        form = propagate(space.nodes, space.known(batch))
        bounds = form.range()
        found.inside[rows] = (bounds.lo > MARGIN * form.magnitude).all(1)
        # A state is out if it fails for any one value of the parameters.
        swing = 0 if measured is None else np.abs(form.slopes[measured : space.inputs]).sum(0)
        highest = bounds.hi - 2 * swing
        parts = np.nan_to_num(highest / (highest - bounds.lo), nan=0.5).clip(0, 1)
        parts = (parts**2 * (3 - 2 * parts)).clip(LEAST_PART)  # a plane cuts little off a corner
        found.parts[rows] = np.where((highest < 0).any(1), 0, parts.min(1))
        # The steepest state, where the form is good; and otherwise the longest side.
        lengths = (batch.hi - batch.lo)[:, :count] / extent
        cell, term = np.arange(len(parts)), parts.argmin(1)
        slopes = np.abs(form.slopes[:count, cell, term]).T if len(form.slopes) else 0 * lengths
        errors = 2 * form.error[cell, term][:, None] * lengths**2 / (lengths**2).sum(1, keepdims=True)
        gains = slopes + errors
        found.states[rows] = np.where(np.isfinite(gains).all(1, keepdims=True), gains, lengths).argmax(1)
    return found
