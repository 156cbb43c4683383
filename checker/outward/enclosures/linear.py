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


class Hint(NamedTuple):
    """Slopes of one's own choice for some elements of an activation."""

    elements: Array | slice  # none of them twice
    fractions: Array  # (boxes, rows, elements), from 0 to 1
    bounds: Interval  # on their arguments, for each box of the pass, within the linearisation's own bounds


class Linearisation:
    """The relaxations of `nodes` over one batch of cells. Each is made when a pass first reaches its node.

    A `shallow` pass stops at the first functions that it meets, and takes their intervals.
    """

    def __init__(self, nodes: list[Node], bounds: Bounds, shallow: bool = False) -> None:
        self.nodes, self.bounds = nodes, bounds
        kinds = (Input, Noise, Apply, Maximum) if shallow else (Input, Noise)
        self._sources = {node for node in nodes if not node.varies or isinstance(node, kinds)}
        # No sum in a pass is longer than a node's products plus one term for each edge of the graph.
        longest = max(max(n.size, n.map.fan_out if isinstance(n, Linear) else 0) for n in nodes)
        self.gamma = gamma(longest + 2 * sum(len(n.args) + 3 for n in nodes))
        self._steps: dict[Node, Step] = {}

    def step(self, node: Node) -> Step:
        if node not in self._steps:
            self._steps[node] = self._relax(node)
        return self._steps[node]

    def _function_step(self, node: Apply, x: Interval, hint: Array | None = None) -> Step:
        lower, upper, offset = node.function.relax(x, hint)
        rounding = self.gamma * ((floored(lower) + np.abs(upper)) * x.magnitude() + offset.magnitude())
        half = 0.5 * (offset.hi - offset.lo)
        credit = np.maximum(-half, 0.0) if (half < 0).any() else None
        slopes = (0.5 * (lower + upper), 0.5 * (lower - upper))
        return Step(np.maximum(half, 0.0) + rounding, offset.midpoint(), credit, slopes)

    def _relax(self, node: Node) -> Step:
        if node in self._sources:
            own = self.bounds[node][:, None]
            centre, radius = own.ball()
            return Step(np.abs(radius) + self.gamma * own.magnitude(), centre)
        args = [self.bounds[arg][:, None] for arg in node.args]
        if isinstance(node, Apply):
            return self._function_step(node, args[0])
        sizes = [arg.magnitude() for arg in args]
        match node:
            case Linear():
                bias = np.zeros(node.size) if node.bias is None else node.bias
                radius = self.gamma * (node.map.apply(sizes[0], node.map.magnitudes) + floored(bias))
                return Step(radius, None if node.bias is None else bias[None, None])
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
        hints: Mapping[Node, Hint] | None = None,
        trace: Coefficients | None = None,
    ) -> Array:
        """A lower bound, (boxes, rows), on Σ seeds[node]·node. `trace` receives each node's coefficients."""
        pending, sums = dict(seeds), _Sums()
        for node, a in seeds.items():  # adding to a seed rounds it
            sums.charge(a, Step(self.gamma * self.bounds[node].magnitude()[:, None]), boxes)
        for node in reversed(self.nodes):
            if node not in pending:
                continue
            a = pending.pop(node)
            if trace is not None:
                trace[node] = a
            if node in self._sources:
                sums.charge(a, self.step(node), boxes)
                continue
            if hints and node in hints and isinstance(node, Apply):
                elements, fractions, x = hints[node]
                hinted, others = a[..., elements], a.copy()
                others[..., elements] = 0.0
                shares = sums.through(node, others, self.step(node), boxes)
                own = self._function_step(node, x[:, None], fractions)
                shares[0][1][..., elements] = sums.through(node, hinted, own, ALL)[0][1]
            else:
                shares = sums.through(node, a, self.step(node), boxes)
            for arg, share in shares:
                pending[arg] = pending[arg] + share if arg in pending else share
        return sum_down(sums.value - capped(sums.spread))


class _Sums:
    value = spread = np.zeros(())

    def charge(self, a: Array, step: Step, boxes: Array | slice) -> Array:
        size, radius = np.abs(a), pick(step.radius, boxes)
        self.spread = self.spread + (_dot(size, radius) + FLOOR * radius.sum(-1))
        if step.centre is not None:
            self.value = self.value + _dot(a, pick(step.centre, boxes))
        if step.credit is not None:
            self.value = self.value + _dot(size, pick(step.credit, boxes))
        return size

    def through(self, node: Node, a: Array, step: Step, boxes: Array | slice) -> list[tuple[Node, Array]]:
        """Charge one step, and give each operand's share of the coefficients."""
        size = self.charge(a, step, boxes)
        return list(_substitute(node, a, size, [pick(factor, boxes) for factor in step.factors]))


def pick(values: Array, boxes: Array | slice) -> Array:
    """The given boxes' rows of an array that may have one row for all."""
    return values if len(values) == 1 else values[boxes] if isinstance(boxes, slice) else values.take(boxes, 0)


def _dot(a: Array, b: Array) -> Array:
    return np.matvec(a, b[:, 0]) if b.shape[1] == 1 < a.shape[1] else np.vecdot(a, b)


def _substitute(node: Node, a: Array, size: Array, factors: list[Array]) -> Iterator[tuple[Node, Array]]:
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
