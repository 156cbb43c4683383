"""Linear bounds by backward substitution (CROWN).

The pass keeps: target ≥ Σ coefficients[node]·node + value - spread, for whatever floats the coefficients are.
So their rounding never needs an interval: each step charges it to `spread`, against the bounds of its operands.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from outward.arithmetic.interval import Interval
from outward.arithmetic.rounding import FLOOR, Array, capped, floored, gamma, sum_down
from outward.enclosures.intervals import Bounds
from outward.graph.nodes import Apply, Concat, Gather, Input, Linear, Maximum, Node, Noise, Product, Sum

Coefficients = dict[Node, Array]  # each (boxes, rows, size)
ALL = slice(None)


class Step(NamedTuple):
    """a·node ≥ (what passes to the operands) + a·centre - |a|·(radius - credit). Each is (boxes, 1 or rows, size)."""

    radius: Array
    centre: Array | None = None
    credit: Array | None = None
    factors: tuple[Array, ...] = ()


class Linearisation:
    """The relaxations of `nodes` over one batch of cells. Each is made when a pass first reaches its node."""

    def __init__(self, nodes: list[Node], bounds: Bounds) -> None:
        self.nodes, self.bounds = nodes, bounds
        # No sum in a pass is longer than a node's products plus one term for each edge of the graph.
        longest = max(max(n.size, n.map.fan_out if isinstance(n, Linear) else 0) for n in nodes)
        self.gamma = gamma(longest + 2 * sum(len(n.args) + 2 for n in nodes))
        self._steps: dict[Node, Step] = {}

    def step(self, node: Node) -> Step:
        if node not in self._steps:
            self._steps[node] = self._relax(node, ALL, None)
        return self._steps[node]

    def _relax(self, node: Node, boxes: Array | slice, hint: Array | None) -> Step:
        if _is_source(node):
            own = self.bounds[node][:, None]
            centre, radius = own.ball()
            return Step(np.abs(radius) + self.gamma * own.magnitude(), centre)
        args = [Interval(pick(b.lo, boxes), pick(b.hi, boxes))[:, None] for b in map(self.bounds.__getitem__, node.args)]
        sizes = [arg.magnitude() for arg in args]
        match node:
            case Linear():
                bias = np.zeros(node.size) if node.bias is None else node.bias
                radius = self.gamma * (node.map.apply(sizes[0], node.map.magnitudes) + floored(bias))
                return Step(radius, None if node.bias is None else bias[None, None])
            case Apply():
                lower, upper, offset = node.function.relax(args[0], hint)
                rounding = self.gamma * ((floored(lower) + np.abs(upper)) * sizes[0] + offset.magnitude())
                half = 0.5 * (offset.hi - offset.lo)
                credit = np.maximum(-half, 0.0) if (half < 0).any() else None
                slopes = (0.5 * (lower + upper), 0.5 * (lower - upper))
                return Step(np.maximum(half, 0.0) + rounding, offset.midpoint(), credit, slopes)
            case Product():  # xy = q·x + p·y - pq + (x - p)(y - q)
                (p, r), (q, s) = args[0].ball(), args[1].ball()
                return Step(np.abs(r * s) + 4 * self.gamma * (sizes[0] * sizes[1]), -(p * q), None, (q, p))
            case Gather():
                return Step(self.gamma * sizes[0][..., node.indices])
            case Concat():
                return Step(self.gamma * self.bounds[node].magnitude()[:, None])
        return Step(self.gamma * sum(sizes[1:], sizes[0]))

    def lower(
        self,
        seeds: Coefficients,
        boxes: Array | slice = ALL,
        hints: Mapping[Node, Array] | None = None,
        trace: Coefficients | None = None,
    ) -> Array:
        """A lower bound, (boxes, rows), on Σ seeds[node]·node. `trace` receives each node's coefficients."""
        pending = dict(seeds)
        value = spread = np.zeros(())
        for node, a in seeds.items():  # adding to a seed rounds it
            spread = spread + _dot(floored(a), self.gamma * pick(self.bounds[node].magnitude(), boxes)[:, None])
        for node in reversed(self.nodes):
            if node not in pending:
                continue
            a = pending.pop(node)
            size = np.abs(a)
            if hints and node in hints and node.varies:
                step, rows = self._relax(node, boxes, hints[node]), ALL
            else:
                step, rows = self.step(node), boxes
            radius = pick(step.radius, rows)
            spread = spread + (_dot(size, radius) + FLOOR * radius.sum(-1))
            if step.centre is not None:
                value = value + _dot(a, pick(step.centre, rows))
            if step.credit is not None:
                value = value + _dot(size, pick(step.credit, rows))
            if trace is not None:
                trace[node] = a
            for arg, share in _substitute(node, a, size, [pick(factor, rows) for factor in step.factors]):
                pending[arg] = pending[arg] + share if arg in pending else share
        return sum_down(value - capped(spread))


def pick(values: Array, boxes: Array | slice) -> Array:
    """The given boxes' rows of an array that may have one row for all."""
    return values if len(values) == 1 else values[boxes] if isinstance(boxes, slice) else values.take(boxes, 0)


def _is_source(node: Node) -> bool:
    return not node.varies or isinstance(node, Input | Noise)


def _dot(a: Array, b: Array) -> Array:
    return np.matvec(a, b[:, 0]) if b.shape[1] == 1 < a.shape[1] else np.vecdot(a, b)


def _substitute(node: Node, a: Array, size: Array, factors: list[Array]) -> Iterator[tuple[Node, Array]]:
    if _is_source(node):
        return
    match node:
        case Linear():
            yield node.args[0], node.map.transposed(a)
        case Apply():
            size *= factors[1]
            size += a * factors[0]
            yield node.args[0], size
        case Product():
            yield from ((arg, a * factor) for arg, factor in zip(node.args, factors, strict=True))
        case Sum():
            yield from ((arg, a if sign > 0 else -a) for arg, sign in zip(node.args, node.signs, strict=True))
        case Maximum():
            yield node.args[2], a
        case Concat():
            ends = np.cumsum([arg.size for arg in node.args])
            yield from zip(node.args, np.split(a, ends[:-1], axis=-1), strict=True)
        case Gather():
            yield node.args[0], scatter(a, node.indices, node.args[0].size)
        case _:
            raise TypeError(node)


def scatter(values: Array, places: Array, size: int) -> Array:
    """Zeros of the given size on the last axis, with each value added at its place."""
    rows = values.size // values.shape[-1] if values.size else int(np.prod(values.shape[:-1]))
    starts = np.arange(rows).reshape(*values.shape[:-1], 1) * size
    return np.bincount((starts + places).ravel(), values.ravel(), rows * size).reshape(*values.shape[:-1], size)
