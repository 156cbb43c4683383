"""The primitives. A node is a flat vector of reals; its operands come before it in its graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import LinearMap
from outward.kernel.arithmetic.rounding import Array

if TYPE_CHECKING:
    from outward.kernel.graph.builder import Graph
    from outward.kernel.graph.functions import Function


@dataclass(eq=False, repr=False)
class Node:
    """The operators build nodes over the reals, and drop terms that are exactly zero."""

    graph: Graph
    index: int
    size: int
    args: tuple[Node, ...]
    varies: bool  # whether it reads the input

    def __add__(self, other: Term) -> Node:
        return self.graph.total([self, other])

    __radd__ = __add__

    def __sub__(self, other: Term) -> Node:
        return self.graph.total([self, other], [1, -1])

    def __rsub__(self, other: Term) -> Node:
        return self.graph.total([other, self], [1, -1])

    def __neg__(self) -> Node:
        return self.graph.total([self], [-1])

    def __mul__(self, other: Term) -> Node:
        return self.graph.product(self, other)

    __rmul__ = __mul__

    def __truediv__(self, other: Term) -> Node:
        return self * self.graph.node(other) ** -1

    def __rtruediv__(self, other: Term) -> Node:
        return self**-1 * other

    def __pow__(self, exponent: int) -> Node:
        return self.graph.power(self, exponent)


Term = Node | Fraction | int


class Input(Node):
    """The point at which the graph is evaluated."""


class Pi(Node):
    pass


@dataclass(eq=False, repr=False)
class Constant(Node):
    values: Array  # exact: finite floats, or Fractions

    @cached_property
    def enclosure(self) -> Interval:
        return Interval.around(self.values) if self.values.dtype == object else Interval.of(self.values)


@dataclass(eq=False, repr=False)
class Linear(Node):
    """map(x) + bias."""

    map: LinearMap
    bias: Array | None


@dataclass(eq=False, repr=False)
class Gather(Node):
    """x[indices]."""

    indices: Array


class Concat(Node):
    pass


@dataclass(eq=False, repr=False)
class Sum(Node):
    """Σ signs[i]·args[i], with each sign 1 or -1."""

    signs: tuple[int, ...]


class Product(Node):
    """The elementwise product of two operands."""


@dataclass(eq=False, repr=False)
class Apply(Node):
    """An elementwise function."""

    function: Function


class Maximum(Node):
    """max(a, b). Its operands are a, b and b + relu(a - b): equal in value, and what linear bounds follow."""


@dataclass(eq=False, repr=False)
class Noise(Node):
    """A rounding error: some unknown real of size at most relative·scale + absolute.

    The scale is |x|, or |map|·|x| + offset. The node is undefined where scale plus error may pass `limit`.
    """

    relative: float
    absolute: Array | float
    limit: float
    map: LinearMap | None
    offset: Array | float


def ancestors(targets: Iterable[Node], stop: Callable[[Node], bool] = lambda node: False) -> list[Node]:
    """The targets and all that they read, operands first. The search does not look behind a `stop` node."""
    found = set(targets)
    stack = list(found)
    while stack:
        node = stack.pop()
        fresh = set() if stop(node) else set(node.args) - found
        found |= fresh
        stack += fresh
    return sorted(found, key=lambda node: node.index)


def rational(node: Node) -> Fraction | None:
    """The value of a constant with one element."""
    return Fraction(node.values[0]) if isinstance(node, Constant) and node.size == 1 else None
