"""The step that proves tighter bounds on a cell's neurons. Every step below it reuses them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product, starmap
from typing import ClassVar

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array, require_ieee_defaults
from outward.kernel.enclosures.intervals import Bounds, enclose_node
from outward.kernel.enclosures.linear import Hint, Linearisation, Pass
from outward.kernel.enclosures.pruning import Share, vanishes
from outward.kernel.enclosures.steps import pick
from outward.kernel.graph.nodes import Linear, Node, Noise, Sum
from outward.kernel.proof.cells import Cells, Space
from outward.kernel.proof.rules import MAX_ROW_ELEMENTS, Bytes, Integers, slope_hints

LOWER, UPPER = 0, 1
PASS_ELEMENTS = 2**17  # coefficients in one pass, to stay in cache
LEAST_ROWS = 128  # and yet enough for BLAS


@dataclass(frozen=True)
class Targets:
    """Bounds to prove: 2·v for the lower bound of variable v, and 2·v + 1 for its upper bound."""

    sides: Integers
    neurons: Integers | None = None
    slopes: Bytes | None = None  # (sides, neurons)


@dataclass(frozen=True)
class Tighten:
    """Bounds the listed targets or, if there is no list, each neuron whose relaxation it may improve."""

    kind: ClassVar = "tighten"
    targets: tuple[Targets, ...] | None = None

    def apply(self, space: Space, cells: Cells) -> Cells:
        return space.narrowed(cells, self.linearise(space, cells).bounds)

    def linearise(self, space: Space, cells: Cells) -> Linearisation:
        known, bounds = space.known(cells), Bounds()
        model = Linearisation(space.nodes, bounds, prune=True)
        mixings: dict[Node, int] = {}  # with fewer than two sums behind a neuron, its interval is already tight
        for node in space.nodes:
            bounds[node] = enclose_node(node, bounds, known)
            mixes = isinstance(node, Sum) and sum(arg.varies and not isinstance(arg, Noise) for arg in node.args) > 1
            mixings[node] = max((mixings[arg] for arg in node.args), default=0) + (mixes or isinstance(node, Linear))
            if node in space.neurons and self.targets is not None:
                for targets in self.targets:
                    _tighten_listed(space, model, node, targets)
            elif node in space.neurons and node.varies and mixings[node] > 1:
                function, bent = space.neurons[node], space.neurons[node].bends(bounds[node])
                tighten_where(model, node, bent, UPPER)
                tighten_where(model, node, bent & ~vanishes(function.enclose(bounds[node])), LOWER)
        return model


def tighten_where(model: Linearisation, node: Node, wanted: Array, side: int) -> None:
    """Cells that want a similar number of bounds share a pass; the rows that pad it are ignored."""
    counts, sides = wanted.sum(1), 2 * np.argsort(~wanted, 1, kind="stable") + side
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    found, most = np.full((len(wanted), 2 * node.size), -np.inf), _rows_per_pass(model)
    while len(order):
        needed = counts[order[0]]
        boxes, order = np.split(order, [max(1, most // needed)])
        for start in range(0, needed, most):
            chosen = sides[boxes, start : min(start + most, needed)]
            found[boxes[:, None], chosen] = _lower(model, node, chosen, boxes, {})
    _narrow(model, node, np.where(wanted.repeat(2, 1), found, -np.inf))


def _tighten_listed(space: Space, model: Linearisation, node: Node, targets: Targets) -> None:
    require(targets.sides.ndim == 1, "sides must be a list")
    sides = targets.sides - 2 * space.places[node].start
    mine = np.flatnonzero((sides >= 0) & (sides < 2 * node.size))
    if not len(mine):
        return
    found = np.full((len(model.bounds[node].lo), 2 * node.size), -np.inf)
    most = _rows_per_pass(model)

    def run_pass(box: int, start: int) -> None:
        rows, hints, cell = mine[start : start + most], {}, slice(box, box + 1)
        if targets.neurons is not None and targets.slopes is not None:
            shaped = targets.slopes.shape == (len(sides), targets.neurons.size)
            require(shaped, "slopes must have a row for each side and a column for each neuron")
            earlier = ((neuron, model.bounds[neuron]) for neuron in space.neurons if neuron.index < node.index)
            bounds = {neuron: Interval(pick(x.lo, cell), pick(x.hi, cell)) for neuron, x in earlier}
            hints = slope_hints(space, targets.neurons, targets.slopes[None, rows], bounds)
        found[box, sides[rows]] = _lower(model, node, sides[None, rows], cell, hints)[0]

    _run_all(run_pass, list(product(range(len(found)), range(0, len(mine), most))), space.threads)
    _narrow(model, node, found)


def _run_all(work: Callable[[int, int], None], tasks: list[tuple[int, int]], threads: int) -> None:
    """Passes are independent, and numpy releases the interpreter's lock during each product."""
    if min(threads, len(tasks) // 2) < 2:
        list(starmap(work, tasks))
        return

    def prepare() -> None:
        np.seterr(all="ignore")
        require_ieee_defaults()

    with ThreadPoolExecutor(threads, initializer=prepare) as pool:
        list(pool.map(work, *zip(*tasks, strict=True)))


def _rows_per_pass(model: Linearisation) -> int:
    sizes = [node.size for node in model.bounds]
    widest = max(sizes)
    rows = max(PASS_ELEMENTS // widest, min(LEAST_ROWS, 8 * PASS_ELEMENTS // widest))
    return max(min(rows, MAX_ROW_ELEMENTS // sum(sizes)), 1)  # every node may hold coefficients at once


def _lower(model: Linearisation, node: Node, sides: Array, boxes: Array | slice, hints: dict[Node, Hint]) -> Array:
    """For each of `sides`, (boxes, rows): a lower bound on element side // 2, or on its negative if the side is odd."""
    elements, signs = sides // 2, 1.0 - 2 * (sides % 2)
    if isinstance(node, Linear) and node.map.weights.shape == (node.args[0].size, node.size) and model.pruning:
        # An element of a dense layer is a column of its weights, which saves a step.
        seed = model.pruning.pruned(node.args[0], Share(node.map.weights.T.take(elements, 0) * signs[..., None]))
        bound = Pass(model, {node.args[0]: seed}, boxes).lower(hints)
        return bound if node.bias is None else (Interval.of(bound) + signs * node.bias[elements]).lo
    columns = np.flatnonzero(np.bincount(elements.ravel()))
    return Pass(model, {node: Share((elements[..., None] == columns) * signs[..., None], columns)}, boxes).lower(hints)


def _narrow(model: Linearisation, node: Node, found: Array) -> None:
    found = np.fmax(found, -np.inf)  # a pass that failed proves nothing
    model.bounds[node] = model.bounds[node].meet(Interval(found[:, 0::2], -found[:, 1::2]))
