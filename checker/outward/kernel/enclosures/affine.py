"""Affine forms: centre + Σ slopes[k]·ε[k] ± error, with each symbol ε[k] in [-1, 1]."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import LinearMap
from outward.kernel.arithmetic.rounding import FLOOR, Array, floored, gamma, sum_down, sum_up
from outward.kernel.enclosures.intervals import enclose_operation
from outward.kernel.graph.nodes import Apply, Concat, Gather, Input, Linear, Maximum, Node, Noise, Product, Sum

MAX_SLOPES = 2**26


@dataclass
class Affine:
    centre: Array  # (boxes, size); a constant has one row for all
    slopes: Array  # (symbols, boxes, size); later symbols that are left out have slope zero
    error: Array

    @staticmethod
    def of(x: Interval) -> Affine:
        centre, radius = x.ball()
        return Affine(centre, np.zeros((0, *centre.shape)), np.abs(radius))

    @cached_property
    def radius(self) -> Array:
        return (np.abs(self.slopes).sum(0) + self.error) * (1 + gamma(len(self.slopes)))

    @cached_property
    def magnitude(self) -> Array:
        """At least the sum of all the parts, each floored."""
        return np.abs(self.centre) + self.radius + (len(self.slopes) + 2) * FLOOR

    def range(self) -> Interval:
        return Interval(sum_down(self.centre - self.radius), sum_up(self.centre + self.radius))

    def take(self, indices: Array) -> Affine:
        return Affine(self.centre[:, indices], self.slopes[..., indices], self.error[:, indices])

    def named(self, first: int, elements: Array) -> Affine:
        """Give the errors of `elements` symbols of their own, from `first` on, so that they can cancel later."""
        slopes, error = _padded(self.slopes, first + len(elements), self.centre.shape), self.error.copy()
        slopes[first + np.arange(len(elements)), :, elements] = error[:, elements].T
        error[:, elements] = 0.0
        return Affine(self.centre, slopes, error)

    def mapped(self, map: LinearMap) -> Affine:
        require(self.slopes.size // map.inputs * map.outputs <= MAX_SLOPES, "the affine forms are too large")
        centre, slopes = map.apply(self.centre, map.weights), map.apply(self.slopes, map.weights)
        return Affine(centre, slopes, map.spread(self.error, self.magnitude))

    def scaled(self, slope: Array, offset: Interval) -> Affine:
        """slope·self + offset."""
        shift, radius = offset.ball()
        rounding = gamma(2) * (floored(slope) * self.magnitude + offset.magnitude())
        error = np.abs(slope) * self.error + np.abs(radius) + rounding
        return Affine(slope * self.centre + shift, slope * self.slopes, error)

    def __mul__(self, other: Affine) -> Affine:
        """(p + x)(q + y) = pq + q·x + p·y + xy, and the last joins the error."""
        p, q = self.centre, other.centre
        rounding = gamma(4) * (self.magnitude * other.magnitude)
        error = np.abs(q) * self.error + np.abs(p) * other.error + self.radius * other.radius + rounding
        return Affine(p * q, _added([q * self.slopes, p * other.slopes], error.shape), error)

    def __neg__(self) -> Affine:
        return Affine(-self.centre, -self.slopes, self.error)


def total(forms: Sequence[Affine]) -> Affine:
    first, *rest = forms
    if not rest:
        return first
    rounding = gamma(2 * len(forms)) * sum((form.magnitude for form in rest), first.magnitude)
    error = sum((form.error for form in forms), rounding)
    centre = sum((form.centre for form in rest), first.centre)
    return Affine(centre, _added([form.slopes for form in forms], error.shape), error)


def _padded(slopes: Array, symbols: int, shape: tuple[int, ...]) -> Array:
    require(symbols * shape[0] * shape[1] <= MAX_SLOPES, "the affine forms are too large")
    result = np.zeros((symbols, *shape))
    result[: len(slopes)] = slopes
    return result


def _added(parts: list[Array], shape: tuple[int, ...]) -> Array:
    longest, *rest = sorted(parts, key=len, reverse=True)
    result = np.broadcast_to(longest, (len(longest), *shape))
    for part in filter(len, rest):
        result = result + (part if len(part) == len(longest) else _padded(part, len(longest), shape))
    return result


def joined(forms: list[Affine]) -> Affine:
    boxes, symbols = max(len(form.centre) for form in forms), max(len(form.slopes) for form in forms)
    shapes = [(boxes, form.centre.shape[1]) for form in forms]
    require(symbols * boxes * sum(shape[1] for shape in shapes) <= MAX_SLOPES, "the affine forms are too large")
    parts = [
        (np.broadcast_to(f.centre, shape), _padded(f.slopes, symbols, shape), np.broadcast_to(f.error, shape))
        for f, shape in zip(forms, shapes, strict=True)
    ]
    return Affine(*(np.concatenate(part, -1) for part in zip(*parts, strict=True)))


def propagate(nodes: list[Node], known: Mapping[Node, Interval], zonotope: bool = False) -> Affine:
    """The form of the last node. Each input has a symbol; in a zonotope, so does each neuron's relaxation error."""
    forms: dict[Node, Affine] = {}
    ranges = dict(known)
    readers = Counter(arg for node in nodes for arg in node.args)
    symbols = 0

    def range_of(node: Node) -> Interval:
        return forms[node].range().meet(ranges[node]) if node in ranges else forms[node].range()

    for node in nodes:
        args = [forms[arg] for arg in node.args]
        match node:
            case Input():
                forms[node], symbols = Affine.of(known[node]).named(0, np.arange(node.size)), node.size
            case _ if not node.varies or isinstance(node, Noise):
                ranges[node] = enclose_operation(node, [range_of(arg) for arg in node.args])
                forms[node] = Affine.of(ranges[node])
            case Apply():
                x = range_of(node.args[0])
                slope, offset, y = node.function.band(x)
                forms[node], ranges[node] = args[0].scaled(slope, offset), y.meet(ranges.get(node, y))
                if zonotope and node.function.splittable:
                    bent = np.flatnonzero(node.function.bends(x).any(0))
                    forms[node], symbols = forms[node].named(symbols, bent), symbols + len(bent)
            case _:
                forms[node] = _operation(node, args)
        for arg in node.args:
            readers[arg] -= 1
            if not readers[arg]:
                del forms[arg]
    return forms[nodes[-1]]


def _operation(node: Node, args: list[Affine]) -> Affine:
    match node:
        case Linear():
            image = args[0].mapped(node.map)
            return image if node.bias is None else total([image, Affine.of(Interval.of(node.bias[None]))])
        case Gather():
            require(args[0].slopes[..., 0].size * node.size <= MAX_SLOPES, "the affine forms are too large")
            return args[0].take(node.indices)
        case Concat():
            return joined(args)
        case Sum():
            return total([arg if sign > 0 else -arg for sign, arg in zip(node.signs, args, strict=True)])
        case Product():
            return args[0] * args[1]
        case Maximum():
            return args[2]
    raise TypeError(node)
