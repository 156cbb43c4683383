"""The primitives at which a linear bound ends: the input, constants and rounding errors."""

from collections.abc import Hashable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from outward.kernel.arithmetic.elementary import PI
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import LinearMap
from outward.kernel.arithmetic.rounding import Array, sum_up, up
from outward.kernel.graph.nodes.base import Convert, Node


class Source(Node):
    @property
    def is_source(self) -> bool:
        return True


class Input(Source):
    """The point at which the graph is evaluated. Each evaluator supplies its value."""


class Pi(Source):
    def exact(self, args: list[Array], convert: Convert) -> None:
        return None

    def enclose(self, args: list[Interval]) -> Interval:
        return PI[None, None]


@dataclass(eq=False, repr=False)
class Constant(Source):
    values: Array  # exact: finite floats, or Fractions

    @staticmethod
    def identity(*fields: Any) -> Hashable | None:
        """Single numbers are one node for each value."""
        [values] = fields
        return values[0].as_integer_ratio() if values.size == 1 else None

    @cached_property
    def first_value(self) -> Fraction:
        return Fraction(self.values[0])

    @cached_property
    def enclosure(self) -> Interval:
        return Interval.around(self.values) if self.values.dtype == object else Interval.of(self.values)

    def exact(self, args: list[Array], convert: Convert) -> Array:
        return self.values

    def enclose(self, args: list[Interval]) -> Interval:
        return self.enclosure[None]


def rational(node: Node) -> Fraction | None:
    """The value of a constant with one element."""
    return node.first_value if isinstance(node, Constant) and node.size == 1 else None


@dataclass(eq=False, repr=False)
class Noise(Source):
    """A rounding error: some unknown real of size at most relative·scale + absolute.

    The scale is |x|, or |map|·|x| + offset. The node is undefined where scale plus error may pass `limit`.
    """

    relative: float
    absolute: Array | float
    limit: float
    map: LinearMap | None
    offset: Array | float

    @staticmethod
    def identity(*fields: Any) -> None:
        """Two roundings of one value may differ."""
        return None

    def exact(self, args: list[Array], convert: Convert) -> None:
        return None

    def enclose(self, args: list[Interval]) -> Interval:
        """The scale and the error are each rounded up (lemmas `outward-step`, `sum-step` and `linear-maps`)."""
        scale = args[0].magnitude()
        if self.map:
            scale = sum_up(self.map.spread(scale, scale) + self.offset)
        is_size = self.relative == 1 and not np.any(self.absolute)
        error = scale if is_size else sum_up(up(scale * self.relative) + self.absolute)
        return self._limited(Interval(-error, error), scale)

    def _limited(self, errors: Interval, scale: Array) -> Interval:
        """Nearly always the largest scale and error settle it for all elements at once. A NaN fails either test."""
        if sum_up(scale.max(initial=0.0) + errors.hi.max(initial=0.0)) <= self.limit:
            return errors
        return errors.only(sum_up(scale + errors.hi) <= self.limit)
