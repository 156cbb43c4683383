"""The linear primitives. A backward step through one is exact, and pays for rounding alone (lemma `backward-pass`).

A new coefficient of an operand x is a sum, which is off by at most gamma/2 times the same sum in magnitudes. That
moves the bound by at most as much times |x|. So each radius is gamma times the node's own formula, in magnitudes.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from outward.kernel.arithmetic.affine_forms import Affine, joined, total
from outward.kernel.arithmetic.interval import Interval, concatenate
from outward.kernel.arithmetic.linear_maps import LinearMap
from outward.kernel.arithmetic.rounding import Array, floored
from outward.kernel.arithmetic.steps import Step, scatter
from outward.kernel.graph.nodes.base import Convert, Enclosed, Node, Passed, RangeOf
from outward.kernel.graph.nodes.sources import Noise


class Straight(Node):
    def curvature(self, changes: list[Node]) -> Node:
        return self.graph.zero


@dataclass(eq=False, repr=False)
class Linear(Straight):
    """map(x) + bias."""

    map: LinearMap
    bias: Array | None

    @staticmethod
    def identity(*fields: Any) -> Hashable:
        map, bias = fields
        return map, None if bias is None else bias.tobytes()

    @property
    def mixes(self) -> bool:
        return True

    @property
    def operations(self) -> int:
        return self.size * self.map.fan_in

    @property
    def fan_out(self) -> int:
        return self.map.fan_out

    def exact(self, args: list[Array], convert: Convert) -> Array:
        image = self.map.apply(args[0], convert(self.map.weights))
        return image if self.bias is None else image + convert(self.bias)

    def enclose(self, args: list[Interval]) -> Interval:
        image = self.map.enclose(args[0])
        return image if self.bias is None else image + self.bias

    def affine(self, args: list[Affine], range_of: RangeOf) -> Enclosed:
        image = args[0].mapped(self.map)
        return image if self.bias is None else total([image, Affine.of(Interval.of(self.bias[None]))]), None

    def step(self, own: Interval, args: list[Interval], gamma: float) -> Step:
        """a·(Wx + b) = (Wᵀa)·x + a·b."""
        bias = np.zeros(self.size) if self.bias is None else self.bias
        radius = gamma * (self.map.apply(args[0].magnitude(), self.map.magnitudes) + floored(bias))
        return Step(radius, None if self.bias is None else bias[None, None])

    def substitute(self, a: Array, magnitude: Array, slopes: None) -> Passed:
        return [(self.args[0], self.map.transposed(a))]

    def linear_part(self, changes: list[Array], slopes: None) -> Array:
        return self.map.apply(changes[0], self.map.weights)

    def gain(self, sizes: list[Array], slopes: None) -> Array:
        return self.map.apply(sizes[0], self.map.magnitudes)

    def tangent(self, changes: list[Node]) -> Node:
        return self.graph.linear(changes[0], self.map)


@dataclass(eq=False, repr=False)
class Gather(Straight):
    """x[indices]."""

    indices: Array

    @staticmethod
    def identity(*fields: Any) -> Hashable:
        return fields[0].tobytes()

    @property
    def fan_out(self) -> int:
        return 1  # `scatter` adds in float64

    def exact(self, args: list[Array], convert: Convert) -> Array:
        return args[0][self.indices]

    def enclose(self, args: list[Interval]) -> Interval:
        return args[0][:, self.indices]

    def affine(self, args: list[Affine], range_of: RangeOf) -> Enclosed:
        return args[0].take(self.indices), None

    def step(self, own: Interval, args: list[Interval], gamma: float) -> Step:
        return Step(gamma * args[0].magnitude()[..., self.indices])

    def substitute(self, a: Array, magnitude: Array, slopes: None) -> Passed:
        return [(self.args[0], scatter(a, self.indices, self.args[0].size))]

    def linear_part(self, changes: list[Array], slopes: None) -> Array:
        return changes[0][..., self.indices]

    def gain(self, sizes: list[Array], slopes: None) -> Array:
        return self.linear_part(sizes, None)

    def tangent(self, changes: list[Node]) -> Node:
        return self.graph.gather(changes[0], self.indices)


class Concat(Straight):
    """The operands' elements, one after another."""

    @property
    def fan_out(self) -> int:
        return 1

    def exact(self, args: list[Array], convert: Convert) -> Array:
        return np.concatenate(args)

    def enclose(self, args: list[Interval]) -> Interval:
        boxes = max(len(arg.lo) for arg in args)
        return concatenate([arg if len(arg.lo) == boxes else arg[np.zeros(boxes, int)] for arg in args])

    def affine(self, args: list[Affine], range_of: RangeOf) -> Enclosed:
        return joined(args), None

    def step(self, own: Interval, args: list[Interval], gamma: float) -> Step:
        return Step(gamma * own.magnitude())

    def substitute(self, a: Array, magnitude: Array, slopes: None) -> Passed:
        ends = np.cumsum([arg.size for arg in self.args])
        return list(zip(self.args, np.split(a, ends[:-1], axis=-1), strict=True))

    def linear_part(self, changes: list[Array], slopes: None) -> Array:
        leading = np.broadcast_shapes(*(change.shape[:-1] for change in changes))
        return np.concatenate([np.broadcast_to(change, (*leading, change.shape[-1])) for change in changes], -1)

    def gain(self, sizes: list[Array], slopes: None) -> Array:
        return self.linear_part(sizes, None)

    def tangent(self, changes: list[Node]) -> Node:
        graph = self.graph
        pairs = zip(changes, self.args, strict=True)
        return graph.concat([graph.gather(d, [0] * arg.size) if d is graph.zero else d for d, arg in pairs])


@dataclass(eq=False, repr=False)
class Sum(Straight):
    """Σ signs[i]·args[i], with each sign 1 or -1."""

    signs: tuple[int, ...]

    elementwise = True

    @property
    def mixes(self) -> bool:
        return sum(arg.varies and not isinstance(arg, Noise) for arg in self.args) > 1

    def _signed(self, values: list[Any]) -> list[Any]:
        return [value if sign > 0 else -value for sign, value in zip(self.signs, values, strict=True)]

    def exact(self, args: list[Array], convert: Convert) -> Array:
        return np.sum(self._signed(args), axis=0)

    def enclose(self, args: list[Interval]) -> Interval:
        first, *rest = self._signed(args)
        return sum(rest, first)

    def affine(self, args: list[Affine], range_of: RangeOf) -> Enclosed:
        return total(self._signed(args)), None

    def step(self, own: Interval, args: list[Interval], gamma: float) -> Step:
        first, *rest = (arg.magnitude() for arg in args)
        return Step(gamma * sum(rest, first))

    def substitute(self, a: Array, magnitude: Array, slopes: None) -> Passed:
        return list(zip(self.args, self._signed([a] * len(self.args)), strict=True))

    def linear_part(self, changes: list[Array], slopes: None) -> Array:
        first, *rest = self._signed(changes)
        return sum(rest, first)

    def gain(self, sizes: list[Array], slopes: None) -> Array:
        return sum(sizes[1:], sizes[0])

    def tangent(self, changes: list[Node]) -> Node:
        return self.graph.total(changes, self.signs)
