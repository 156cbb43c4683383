"""Spares a backward pass the elements that its rows do not reach, and those that are zero on every cell.

Pruning changes which terms are written down, and no inequality (lemma `backward-pass`).
`tests/enclosures/test_pruning.py` holds it to the plain pass.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import accumulate, pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import LinearMap, Strips, expanded
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.arithmetic.steps import scatter
from outward.kernel.enclosures.intervals import Bounds
from outward.kernel.enclosures.patches import has_large_image, image_shape
from outward.kernel.graph.nodes import Concat, Gather, Linear, Node, Noise, Product, Sum

MAX_BLOCK_ELEMENTS = 2**25  # over all the layers
MOST_ZEROS = 16  # for each weight in a strip; with more, the map's own transpose is faster
SMALL_LAYER = 2**16  # weights
FEW_ROWS = 16

StripsMemo = dict[tuple[LinearMap, type], Strips]  # with the matrix in that type, stored column by column


class SparseRows(NamedTuple):
    """Coefficients, (boxes, rows, columns), on some elements of a node. Those of the others are exactly 0."""

    a: Array
    elements: Array | None = None  # the element of each column, increasing; None for all of them

    @property
    def is_empty(self) -> bool:
        return not self.a.shape[-1]

    def listed(self) -> Array:
        return np.arange(self.a.shape[-1]) if self.elements is None else self.elements

    def columns_of(self, elements: Array | slice, size: int) -> Array:
        """The column of each given element of a node of `size`, or −1 if it has none."""
        columns = np.full(size, -1)
        columns[self.listed()] = np.arange(self.a.shape[-1])
        return columns[elements]

    def dense(self, size: int) -> Array:
        return self.a if self.elements is None else expanded(self.a, self.elements, size)

    def plus(self, other: SparseRows, size: int) -> SparseRows:
        if self.elements is None or other.elements is None:
            return SparseRows(self.dense(size) + other.dense(size))
        union = distinct(np.concatenate([self.elements, other.elements]))
        first, second = (SparseRows(x.a, union.searchsorted(x.listed())).dense(len(union)) for x in (self, other))
        return SparseRows(first + second, union)


def distinct(numbers: Array) -> Array:
    """`np.unique`, but faster for small numbers that are not negative."""
    return np.flatnonzero(np.bincount(numbers))


def vanishes(x: Interval) -> Array:
    return (x.lo == 0) & (x.hi == 0)


def rescaled_input(nodes: list[Node]) -> Node:
    """The last node that only reorders, shifts or scales the input. To stop there costs a pass no precision."""
    last = nodes[0].graph.input
    readers = defaultdict(list)
    for node in nodes:
        if not isinstance(node, Noise):
            for arg in node.args:
                readers[arg].append(node)
    while len(readers[last]) == 1:
        [node] = readers[last]
        reorders = isinstance(node, Gather) and np.bincount(node.indices).max() == 1
        if not reorders and not isinstance(node, Sum | Product):
            break
        last = node
    return last


class Block(NamedTuple):
    """One strip's part of a transpose: result[:, inputs] += a[:, outputs] @ weights."""

    outputs: slice  # of the columns of a
    weights: Array
    inputs: slice  # of the columns of the result


class Plan(NamedTuple):
    """The transpose of a layer, for one choice of its outputs."""

    blocks: list[Block]
    inputs: Array  # the element of each column of the result


class Pruning:
    """What it remembers is keyed by all that it was made from, so no result depends on earlier calls."""

    def __init__(
        self, nodes: list[Node], bounds: Bounds, strips: StripsMemo | None = None, dtype: type = np.float64
    ) -> None:
        self.bounds, self.dtype = bounds, dtype
        self.layers: set[Node] = set()  # those that are transposed strip by strip
        self.in_patches, room = has_large_image(nodes), MAX_BLOCK_ELEMENTS
        for node in nodes:
            if not isinstance(node, Linear) or (self.in_patches and image_shape(node)):
                continue
            if node.map.strip_inputs <= min(MOST_ZEROS * node.map.fan_in, room / node.size):
                room -= int(node.map.strip_inputs) * node.size
                self.layers.add(node)
        self._strips = {} if strips is None else strips
        self._live: dict[Node, Array] = {}
        self._plans: dict[Node, tuple[bytes, Plan]] = {}  # the last of each layer, with the outputs that it is for
        self._weights: dict[tuple[Node, int], tuple[bytes, Array]] = {}  # likewise, of each strip

    def live(self, node: Node) -> Array:
        """Marks the elements that may differ from 0 on some cell."""
        if node not in self._live:
            self._live[node] = np.any(~vanishes(self.bounds[node]), 0)
        return self._live[node]

    def pruned(self, node: Node, rows: SparseRows) -> SparseRows:
        """Without the terms a·v where v is 0 on every cell."""
        kept = self.live(node)[rows.listed()]
        return rows if kept.all() else SparseRows(rows.a.compress(kept, -1), rows.listed()[kept])

    def substitute(self, node: Linear | Gather | Concat, rows: SparseRows) -> list[tuple[Node, SparseRows]]:
        """What `node.substitute` gives, without the elements that the rows do not reach."""
        if isinstance(node, Linear) and self._pays_to_plan(node, rows):
            return [(node.args[0], self.transposed(node, rows))]
        a, outputs = rows.a, rows.listed()
        if isinstance(node, Linear):
            parts = [SparseRows(*node.map.transposed_part(a, outputs))]
        elif isinstance(node, Gather):
            parts = [_gathered(a, node.indices[outputs])]
        else:
            parts = _by_operand(a, outputs, [arg.size for arg in node.args])
        return [(arg, self.pruned(arg, part)) for arg, part in zip(node.args, parts, strict=True) if not part.is_empty]

    def _pays_to_plan(self, node: Linear, rows: SparseRows) -> bool:
        """To copy a large layer's weights costs more than a few rows save by it."""
        if node not in self.layers:
            return False
        is_few = prod(rows.a.shape[:-1]) <= FEW_ROWS and self.dtype is np.float64
        return not is_few or node.size * node.map.strip_inputs <= SMALL_LAYER

    def transposed(self, node: Linear, rows: SparseRows) -> SparseRows:
        """The map's transpose, on the live inputs that the listed outputs read."""
        outputs = rows.listed()
        known = self._plans.get(node)
        if known is None or known[0] != outputs.tobytes():
            known = self._plans[node] = outputs.tobytes(), self._plan(node, outputs)
        blocks, inputs = known[1]
        a = rows.a.reshape(-1, len(outputs))
        if len(blocks) == 1:
            result = a @ blocks[0].weights
        else:
            result = np.zeros((len(a), len(inputs)), self.dtype)
            for block, used in zip(blocks, _rows_in_use(a, blocks), strict=True):
                result[used, block.inputs] += a[used, block.outputs] @ block.weights
        return SparseRows(result.reshape(*rows.a.shape[:-1], len(inputs)), inputs)

    def _plan(self, node: Linear, outputs: Array) -> Plan:
        """A block for each strip that has a listed output. Both lists increase, so its part of each is a slice."""
        strips = self._strips_of(node)
        numbers, reads, inputs = self._read_by(node, outputs // strips.width)
        writes = strips.outputs(numbers)
        in_strip, blocks = outputs % strips.width, []  # each output's column of the strips' matrix
        places = zip(outputs.searchsorted(writes).tolist(), inputs.searchsorted(reads).tolist(), strict=True)
        for number, first, (columns, targets) in zip(numbers.tolist(), reads[:, 0].tolist(), places, strict=True):
            own, known = in_strip[slice(*columns)], self._weights.get((node, number))
            if known is None or known[0] != own.tobytes():
                weights = _part(strips.matrix.T, own, inputs[slice(*targets)] - first)
                known = self._weights[node, number] = own.tobytes(), weights
            blocks.append(Block(slice(*columns), known[1], slice(*targets)))
        return Plan(blocks, inputs)

    def weights_of(self, node: Linear, elements: Array, signs: Array) -> SparseRows:
        """What `transposed` gives for a row with a coefficient of ±1 on each of `elements`, (boxes, rows).

        That is a column of the weights, or its negative, so it needs no product.
        """
        strips = self._strips_of(node)
        strip_of, in_strip = np.divmod(elements.ravel(), strips.width)
        numbers, reads, inputs = self._read_by(node, strip_of)
        result: Array = np.zeros((elements.size, len(inputs)), self.dtype)
        for number, first, (start, stop) in zip(numbers, reads[:, 0], inputs.searchsorted(reads), strict=True):
            rows = np.flatnonzero(strip_of == number)
            weights = _part(strips.matrix.T, in_strip[rows], inputs[start:stop] - first)
            result[rows, start:stop] = weights * signs.reshape(-1, 1)[rows].astype(self.dtype)
        return SparseRows(result.reshape(*elements.shape, len(inputs)), inputs)

    def _read_by(self, node: Linear, strip_of: Array) -> tuple[Array, Array, Array]:
        """The distinct strips, the (start, stop) of each one's window, and the live inputs that those span."""
        numbers, live = distinct(strip_of), np.flatnonzero(self.live(node.args[0]))
        reads = self._strips_of(node).inputs(numbers)
        return numbers, reads, live[_between(live, reads[0, 0], reads[-1, 1])]

    def _strips_of(self, node: Linear) -> Strips:
        key = node.map, self.dtype
        if key not in self._strips:
            strips = node.map.strips()
            self._strips[key] = strips._replace(matrix=np.asfortranarray(strips.matrix, self.dtype))
        return self._strips[key]


def _part(matrix: Array, rows: Array, columns: Array) -> Array:
    """The listed rows and columns. The columns increase, and a run of them needs no second copy."""
    if len(columns) and columns[-1] - columns[0] == len(columns) - 1:
        return matrix[rows, columns[0] : columns[-1] + 1]
    return matrix.take(rows, 0).take(columns, 1)


def _gathered(a: Array, sources: Array) -> SparseRows:
    """Each column's coefficient goes to its source, and those of one source are added."""
    elements, firsts, places = np.unique(sources, return_index=True, return_inverse=True)
    if len(elements) == len(sources):
        return SparseRows(a.take(firsts, -1), elements)
    return SparseRows(scatter(a, places, len(elements)).astype(a.dtype, copy=False), elements)


def _by_operand(a: Array, outputs: Array, sizes: list[int]) -> list[SparseRows]:
    """The columns of a concatenation, divided among its operands."""
    parts = []
    for start, stop in pairwise(accumulate(sizes, initial=0)):
        columns = _between(outputs, start, stop)
        parts.append(SparseRows(a[..., columns], outputs[columns] - start))
    return parts


def _between(increasing: Array, start: int, stop: int) -> slice:
    """Where the values from `start` up to `stop` stand."""
    return slice(*increasing.searchsorted([start, stop]))


def _rows_in_use(a: Array, blocks: list[Block]) -> list[slice]:
    """For each block, a range of rows outside which its columns of `a` are all 0.

    Most rows bound a neuron that reads only a few strips, and neighbouring rows bound neighbouring neurons.
    """
    used = np.logical_or.reduceat(a != 0, [block.outputs.start for block in blocks], 1)
    firsts, stops = used.argmax(0), len(a) - used[::-1].argmax(0)
    return list(map(slice, firsts.tolist(), stops.tolist()))
