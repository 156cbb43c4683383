"""Proves tighter bounds on a cell's neurons, layer by layer, with the splits and leaves that any tree has.

To show z ≥ t, the proof splits z at t. A small tree shows that the part below is empty, and the proof goes on in the
part above. So the bounds of a layer make a chain of splits, and a `tighten` then bounds the next layer from them.
"""

from collections.abc import Iterator

import numpy as np
import torch

from outward.interface.enclosures import Linearisation, enclose
from outward.interface.graphs import Apply, Array, Interval, Node
from outward.interface.proofs import Cells, Space, Tighten
from outward_trainer.prover.neurons.condensed import Condensed, Forms
from outward_trainer.prover.neurons.margins import margins, passes
from outward_trainer.prover.neurons.refinement.forest import FOREST_ELEMENTS, Forest
from outward_trainer.prover.neurons.root import RootPlanner, side_targets
from outward_trainer.prover.sketch import Sketch

SLACK = 2e-4  # of a neuron's range: by this much more than its margin, a leaf clears its bound
LEAST_GAIN = 2e-3  # of a neuron's range, for a bound to be worth a step or a split to be worth a try


class Refiner(RootPlanner):
    """An `Improver` for `condense`. It writes its steps as it goes, so that it works on the checker's own bounds."""

    def __init__(self, sketch: Sketch, cell: Cells, steps: int, splits: Array, threads: int) -> None:
        """`splits` is the most for each side of each variable. Sides with none get `steps` of ascent instead."""
        super().__init__(sketch.space, steps)
        self.sketch, self.cell, self.splits, self.threads = sketch, cell, splits, threads
        self.examined = 0

    def __call__(self, net: Condensed, node: Node, forms: Forms, bounds: Interval) -> Interval:
        super().__call__(net, node, forms, bounds)
        bounds, first = self.tighten()[node][0], 2 * self.space.places[node].start
        splits = self.splits[first : first + 2 * node.size] * self._bends(node, bounds).repeat(2)
        if splits.any() and len(net.listed):
            model = Linearisation(self.space.nodes, enclose(self.space.nodes, self.space.known(self.cell)))
            splits = np.minimum(splits, FOREST_ELEMENTS // (2 * net.size))
            # The leaves' cells differ from their anchor in the variables of the chain too.
            listed = np.union1d(net.listed, (first + np.flatnonzero(splits)) // 2).astype(np.int32)
            for sides in _forests(splits, net.size):
                self._refine(net, node, forms, model, sides, splits[sides], listed)
        return self.space.known(self.cell)[node][0]

    def tighten(self) -> dict[Node, Interval]:
        """Has the checker prove the targets planned so far. The leaves below then reuse this cell's relaxations."""
        rule, self.targets = Tighten(tuple(self.targets)), []
        self.cell = self.sketch.tighten(tightened(self.space, self.cell, rule, self.threads), rule)
        return self.space.known(self.cell)

    def _worth_ascent(self, sides: Array) -> Array:
        return self.splits[sides] == 0

    def _refine(
        self, net: Condensed, node: Node, forms: Forms, model: Linearisation, sides: Array, splits: Array, listed: Array
    ) -> None:
        """Tightens some sides of a node. Each is a lower bound, on an element or on its negative."""
        x, elements, signs = model.bounds[node][0], sides // 2, 1.0 - 2 * (sides % 2)
        before, width = np.where(signs > 0, x.lo[elements], -x.hi[elements]), (x.hi - x.lo)[elements]
        targets, room = side_targets(net, forms, sides), SLACK * width
        for rows in passes(self.space, np.arange(len(sides))):
            seeds = (elements[rows, None] == np.arange(node.size)) * signs[rows, None]
            room[rows] += margins(self.space, net, model, {node: seeds}, targets.take(torch.tensor(rows))).cpu().numpy()
        # Nothing is gained beyond the point at which a ReLU is stable.
        limit = 0.0 if all(_is_relu(reader) for reader in self.space.readers[node]) else np.inf
        enough = limit + room + LEAST_GAIN * width
        forest = Forest(self.space, net, targets, splits)
        forest.grow(enough, _opposites(sides), LEAST_GAIN * width)
        self.examined += forest.size
        found = np.minimum(forest.settle(enough) - room, limit)
        stable = found == limit
        gained = stable | ((found > before + LEAST_GAIN * width) & ~stable[_opposites(sides)])
        variables, roots = self.space.places[node].start + elements, np.full(len(sides), -1)
        for row in np.flatnonzero(gained):
            below, above = self.sketch.split(self.cell, variables[[row]], (signs * found)[[row]])
            beyond, self.cell = (below, above) if signs[row] > 0 else (above, below)
            roots[row] = beyond.label[0]
        forest.write(self.sketch, roots, listed, variables, signs)


def tightened(space: Space, cell: Cells, rule: Tighten, threads: int) -> Cells:
    space.threads = threads
    try:
        return rule.apply(space, cell)
    finally:
        space.threads = 1


def _is_relu(node: Node) -> bool:
    return isinstance(node, Apply) and node.function.name == "relu"


def _forests(splits: Array, neurons: int) -> Iterator[Array]:
    """The sides that have splits, in groups that fit in memory. The two sides of an element stay together."""
    sizes = (splits + (splits > 0)).reshape(-1, 2).sum(1)
    groups = (sizes.cumsum() * neurons // FOREST_ELEMENTS).repeat(2)
    sides = np.flatnonzero(splits)
    yield from np.split(sides, np.flatnonzero(np.diff(groups[sides])) + 1)


def _opposites(sides: Array) -> Array:
    """Where each element's other side stands in an increasing list; or the side's own place, if it has no other."""
    places = sides.searchsorted(sides ^ 1).clip(max=len(sides) - 1)
    return np.where(sides[places] == sides ^ 1, places, np.arange(len(sides)))
