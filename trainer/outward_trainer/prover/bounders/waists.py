"""Closes a narrow box in a deep network, where intervals grow with each layer and the true ranges do not.

The default `Tighten` bounds only the neurons that may bend. The stable ones keep their wide intervals and pass them on,
so soon nearly every neuron of every layer needs a backward pass. Here all neurons are bounded at a few *waists*, the
layers through which every path goes. Intervals start afresh there, and settle the next few layers alone.
"""

from copy import copy

import numpy as np

from outward.interface.enclosures import Bounds, enclose, vanishes
from outward.interface.graphs import Array, Node, Noise
from outward.interface.proofs import LOWER, UPPER, Cells, LinearRule, Space, Targets, Tighten
from outward_trainer.prover.bounders.cheap_rules import closes
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.sketch import Sketch

WIDEST_SIDE = 2.0**-12  # of a box that counts as narrow
LEAST_BENT = 2**11  # neurons, under plain intervals; with fewer, any plan is quick


def is_worth_trying(space: Space, cell: Cells) -> bool:
    if (cell.hi - cell.lo)[:, : space.inputs].max() > WIDEST_SIDE or space.every_operand:
        return False
    bounds = enclose(space.nodes, space.known(cell))
    return sum(_open(space, node, bounds).sum() for node in space.neurons) >= LEAST_BENT


class WaistSearch:
    """The strategy that closes each box by `close_by_waists`. It ends at the first that this leaves open."""

    evidence = None

    def __init__(self, space: Space, cells: Cells) -> None:
        self.cells, self.sketch = cells, Sketch(space)
        self.steps, self.proved, self.ended, self.examined = self.sketch.steps, False, False, 0
        self._closed, self._seconds = 0, 0.0

    def advance(self, budget: Budget, turn: float) -> None:
        clock = budget.part(seconds=turn)
        while not self.ended:
            closed = close_by_waists(self.sketch, self.cells.take(slice(self._closed, self._closed + 1)), budget.jobs)
            self.examined, self._closed = self.examined + 1, self._closed + closed
            self.proved = self._closed == len(self.cells.lo)
            self.ended = self.proved or not closed
            if not clock.left():
                break
        self._seconds += clock.spent()

    def forecast(self) -> float:
        return self._seconds / max(self.examined, 1) * (len(self.cells.lo) - self._closed)

    def volume(self) -> float:
        return self._closed / len(self.cells.lo)


def close_by_waists(sketch: Sketch, cell: Cells, threads: int) -> bool:
    """One cell. It tightens layer by layer, and stops as soon as a linear bound closes the cell."""
    space = copy(sketch.space)
    space.threads, layers = threads, sorted(space.neurons, key=lambda node: node.index)
    waists, targets = _waists(space), list[Targets]()
    for number, node in enumerate(layers):
        bounds = enclose(space.nodes, space.known(cell))
        wanted = _open(space, node, bounds)
        if node in waists and _open_ahead(space, layers[number + 1 :], waists, bounds) > (~wanted).sum() / 2:
            wanted[:] = True  # half of the stable ones are dead, and the passes for the rest save more than they cost
        for side in (UPPER, LOWER):  # a ReLU that the first shows to be dead does not need the second
            wanted &= ~vanishes(space.neurons[node].enclose(bounds[node]))[0]
            if wanted.any():
                step = Targets((2 * (space.places[node].start + np.flatnonzero(wanted)) + side).astype(np.int32))
                cell = Tighten((step,), float32=True).apply(space, cell)
                bounds |= space.known(cell)
                targets.append(step)
        if targets and closes(space, cell, LinearRule()).all():
            sketch.close(sketch.tighten(cell, Tighten(tuple(targets), float32=True)), LinearRule(), np.ones(1, bool))
            return True
    return False


def _open(space: Space, node: Node, bounds: Bounds) -> Array:
    """The neurons that may bend, or of which nothing is known."""
    return (space.neurons[node].bends(bounds[node]) | np.isnan(bounds[node].hi))[0]


def _open_ahead(space: Space, layers: list[Node], waists: set[Node], bounds: Bounds) -> int:
    """Up to and including the next waist."""
    count = 0
    for node in layers:
        count += int(_open(space, node, bounds).sum())
        if node in waists:
            break
    return count


def _waists(space: Space) -> set[Node]:
    """The neurons that no later node reads past. Noise reads a value only for its size."""
    found, earliest_read = set(), space.nodes[-1].index
    for node in reversed(space.nodes):
        if node in space.neurons and earliest_read >= node.index:
            found.add(node)
        reads = [arg.index for arg in node.args if not arg.is_source and not isinstance(node, Noise)]
        earliest_read = min([earliest_read, *reads])
    return found
