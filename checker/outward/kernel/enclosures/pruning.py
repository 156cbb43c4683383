"""Spares a backward pass the elements that its rows do not reach, and those that are zero on every cell."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.enclosures.intervals import Bounds
from outward.kernel.graph.nodes import Gather, Linear, Node, Noise, Product, Sum

MAX_BLOCK_ELEMENTS = 2**25  # over all the layers
MOST_ZEROS = 16  # for each weight in a strip; with more, the map's own transpose is faster


class Share(NamedTuple):
    """Coefficients, (boxes, rows, columns), on some elements of a node. The others have none."""

    a: Array
    columns: Array | None = None  # increasing; None for all the elements

    def dense(self, size: int) -> Array:
        if self.a.shape[-1] == size:
            return self.a
        result = np.zeros((*self.a.shape[:-1], size))
        result[..., self.columns] = self.a
        return result

    def plus(self, other: "Share", size: int) -> "Share":
        if self.columns is None or other.columns is None:
            return Share(self.dense(size) + other.dense(size))
        both = np.flatnonzero(np.bincount(np.concatenate([self.columns, other.columns])))
        first, second = Share(self.a, both.searchsorted(self.columns)), Share(other.a, both.searchsorted(other.columns))
        return Share(first.dense(len(both)) + second.dense(len(both)), both)


class Plan(NamedTuple):
    """A transpose as products: result[:, target] += a[:, source] @ block, for each (source, block, target)."""

    products: list[tuple[slice, Array, slice]]
    columns: Array


def vanishes(x: Interval) -> Array:
    return (x.lo == 0) & (x.hi == 0)


def rescaled_input(nodes: list[Node]) -> Node:
    """The last node that only reorders, shifts or scales the input. To stop there costs a pass no precision."""
    last = nodes[0].graph.input
    readers = defaultdict(list)
    for node in nodes:
        for arg in () if isinstance(node, Noise) else node.args:
            readers[arg].append(node)
    while len(readers[last]) == 1:
        [node] = readers[last]
        reorders = isinstance(node, Gather) and np.bincount(node.indices).max() == 1
        if not reorders and not isinstance(node, Sum | Product):
            break
        last = node
    return last


class Pruning:
    def __init__(self, nodes: list[Node], bounds: Bounds) -> None:
        self.bounds, self.layers, room = bounds, set[Node](), MAX_BLOCK_ELEMENTS
        for node in nodes:
            if not isinstance(node, Linear):
                continue
            if node.map.strip_inputs <= min(MOST_ZEROS * node.map.fan_in, room / node.size):
                room -= int(node.map.strip_inputs) * node.size
                self.layers.add(node)
        self._live: dict[Node, Array] = {}
        self._blocks: dict[tuple[Node, int], tuple[bytes, Array]] = {}  # the last of each strip, with its columns
        self._plans: dict[Node, tuple[bytes, Plan]] = {}

    def live(self, node: Node) -> Array:
        if node not in self._live:
            self._live[node] = np.any(~vanishes(self.bounds[node]), 0)
        return self._live[node]

    def pruned(self, node: Node, share: Share) -> Share:
        columns = np.arange(node.size) if share.columns is None else share.columns
        kept = self.live(node)[columns]
        return share if kept.all() else Share(share.a.compress(kept, -1), columns[kept])

    def transposed(self, node: Linear, share: Share) -> Share:
        """The map's transpose, on the live inputs that the share's strips read."""
        columns = np.arange(node.size) if share.columns is None else share.columns
        known = self._plans.get(node)
        if known is None or known[0] != columns.tobytes():
            known = self._plans[node] = columns.tobytes(), self._plan(node, columns)
        (products, inputs), rows = known[1], share.a.reshape(-1, len(columns))
        if len(products) == 1:
            result = rows @ products[0][1]
        else:
            result = np.zeros((len(rows), len(inputs)))
            # Most rows bound a neuron that reads only a few strips.
            used = np.logical_or.reduceat(rows != 0, [source.start for source, _, _ in products], 1)
            firsts, stops = used.argmax(0).tolist(), (len(rows) - used[::-1].argmax(0)).tolist()
            for (source, block, target), first, stop in zip(products, firsts, stops, strict=True):
                result[first:stop, target] += rows[first:stop, source] @ block
        return Share(result.reshape(*share.a.shape[:-1], len(inputs)), inputs)

    def _plan(self, node: Linear, columns: Array) -> Plan:
        (matrix, start, step), live = node.map.strips, np.flatnonzero(self.live(node.args[0]))
        (reach, width), products = matrix.shape, []
        strips = np.flatnonzero(np.bincount(columns // width)).tolist()
        live = live[slice(*live.searchsorted([start + step * strips[0], start + step * strips[-1] + reach]))]
        for strip in strips:
            first = start + step * strip
            source = slice(*columns.searchsorted([strip * width, (strip + 1) * width]))
            target = slice(*live.searchsorted([first, first + reach]))
            known = self._blocks.get((node, strip))
            if known is None or known[0] != columns[source].tobytes():
                block = matrix.take(columns[source] - strip * width, 1).take(live[target] - first, 0).T
                known = self._blocks[node, strip] = columns[source].tobytes(), block
            products.append((source, known[1], target))
        return Plan(products, live)
