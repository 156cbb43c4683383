"""The steps of a backward pass: what each node's coefficients cost, and what they become on its operands."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import FLOOR, Array, capped, floored, sum_down
from outward.kernel.graph.nodes import Apply, Concat, Gather, Linear, Maximum, Node, Product, Sum


class Step(NamedTuple):
    """a·node ≥ (what passes to the operands) + a·centre - |a|·(radius - credit). Each is (boxes, 1 or rows, size)."""

    radius: Array
    centre: Array | None = None
    credit: Array | None = None
    factors: tuple[Array, ...] = ()

    def at(self, boxes: Array | slice, columns: Array | None) -> Step:
        parts: list[Any] = [part if part is None else pick(part, boxes) for part in (*self[:3], *self.factors)]
        if columns is not None and len(columns) < self.radius.shape[-1]:
            parts = [part if part is None else part.take(columns, -1) for part in parts]
        return Step(parts[0], parts[1], parts[2], tuple(parts[3:]))


class Sums(NamedTuple):
    """The part of a bound that the steps so far have settled: value - spread. Each is (boxes, rows)."""

    value: Array
    spread: Array

    def charged(self, a: Array, size: Array, step: Step) -> Sums:
        """`size` is |a|."""
        value = self.value if step.centre is None else self.value + _dot(a, step.centre)
        value = value if step.credit is None else value + _dot(size, step.credit)
        return Sums(value, self.spread + (_dot(size, step.radius) + FLOOR * step.radius.sum(-1)))

    def lower(self) -> Array:
        return sum_down(self.value - capped(self.spread))


def interval_step(own: Interval, gamma: float) -> Step:
    """Takes a node's own bounds, and passes nothing on."""
    centre, radius = own.ball()
    return Step(np.abs(radius) + gamma * own.magnitude(), centre)


def function_step(node: Apply, x: Interval, gamma: float, hint: Array | None = None) -> Step:
    lower, upper, offset = node.function.relax(x, hint)
    rounding = gamma * ((floored(lower) + np.abs(upper)) * x.magnitude() + offset.magnitude())
    half = 0.5 * (offset.hi - offset.lo)
    credit = np.maximum(-half, 0.0) if (half < 0).any() else None
    slopes = (0.5 * (lower + upper), 0.5 * (lower - upper))
    return Step(np.maximum(half, 0.0) + rounding, offset.midpoint(), credit, slopes)


def operation_step(node: Node, own: Interval, args: list[Interval], gamma: float) -> Step:
    if isinstance(node, Apply):
        return function_step(node, args[0], gamma)
    sizes = [arg.magnitude() for arg in args]
    match node:
        case Linear():
            bias = np.zeros(node.size) if node.bias is None else node.bias
            radius = gamma * (node.map.apply(sizes[0], node.map.magnitudes) + floored(bias))
            return Step(radius, None if node.bias is None else bias[None, None])
        case Product():  # xy = q·x + p·y - pq + (x - p)(y - q)
            (p, r), (q, s) = args[0].ball(), args[1].ball()
            return Step(np.abs(r * s) + 4 * gamma * (sizes[0] * sizes[1]), -(p * q), None, (q, p))
        case Gather():
            return Step(gamma * sizes[0][..., node.indices])
        case Concat():
            return Step(gamma * own.magnitude())
    return Step(gamma * sum(sizes[1:], sizes[0]))


def substitute(node: Node, a: Array, size: Array, factors: tuple[Array, ...]) -> Iterator[tuple[Node, Array]]:
    """Each operand's coefficients. `size` is |a|, and is overwritten."""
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


def pick(values: Array, boxes: Array | slice) -> Array:
    """The given boxes' rows of an array that may have one row for all."""
    return values if len(values) == 1 else values[boxes] if isinstance(boxes, slice) else values.take(boxes, 0)


def _dot(a: Array, b: Array) -> Array:
    return np.matvec(a, b[:, 0]) if b.shape[1] == 1 < a.shape[1] else np.vecdot(a, b)


def scatter(values: Array, places: Array, size: int) -> Array:
    """Zeros of the given size on the last axis, with each value added at its place."""
    rows = values.size // values.shape[-1] if values.size else int(np.prod(values.shape[:-1]))
    starts = np.arange(rows).reshape(*values.shape[:-1], 1) * size
    return np.bincount((starts + places).ravel(), values.ravel(), rows * size).reshape(*values.shape[:-1], size)
