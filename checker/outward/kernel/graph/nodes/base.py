"""What every primitive gives. A node is a flat vector of reals; its operands come before it in its graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, ClassVar

from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.arithmetic.steps import Step

if TYPE_CHECKING:
    from outward.kernel.graph.builder import Graph

Convert = Callable[[Array], Array]  # floats to the scalars that an exact evaluation computes in
RangeOf = Callable[["Node"], Interval]
Enclosed = tuple[Affine, Interval | None]  # a form, and bounds that may be tighter than its range
Passed = list[tuple["Node", Array]]  # coefficients for each operand


@dataclass(eq=False, repr=False)
class Node:
    """Each evaluator calls one of the methods below, and stops with an error if the primitive lacks it.

    `args` in a method are the operands' values, in that evaluator's terms.
    """

    graph: Graph
    index: int
    size: int
    args: tuple[Node, ...]
    varies: bool  # whether it reads the input, or noise

    elementwise: ClassVar[bool] = False  # element i reads only element i of each operand

    @staticmethod
    def identity(*fields: Any) -> Hashable | None:
        """With the operands, what makes two nodes of this kind the same node. None if no two are."""
        return fields

    @property
    def is_source(self) -> bool:
        """Whether all that is known of the node is its interval."""
        return not self.varies

    @property
    def smooth(self) -> bool:
        """Whether it has two continuous derivatives inside its domain."""
        return True

    @property
    def mixes(self) -> bool:
        """Whether an element adds up several that vary, so that intervals forget how those depend on each other."""
        return False

    @property
    def relaxed_operands(self) -> tuple[Node, ...]:
        """The operands whose bounds decide how tight the node's relaxation is."""
        return ()

    @property
    def operations(self) -> int:
        """About how many scalar operations its value takes."""
        return self.size * len(self.args)

    @property
    def fan_out(self) -> int:
        """The most products that `substitute` adds up for one coefficient, in the type of the coefficients."""
        return 2 if self.elementwise else self.size

    def exact(self, args: list[Array], convert: Convert) -> Array | None:
        """The value, by scalar operations on arrays of objects. None where that cannot give it."""
        raise self._lacks("exact value")

    def enclose(self, args: list[Interval]) -> Interval:
        """Bounds on the value, (boxes, size), wherever the operands are within theirs."""
        raise self._lacks("enclosure")

    def affine(self, args: list[Affine], range_of: RangeOf) -> Enclosed:
        """A form that stands for the value (lemma `affine-forms`). `range_of` bounds an operand."""
        raise self._lacks("affine form")

    def step(self, own: Interval, args: list[Interval], gamma: float) -> Step:
        """The step of a backward pass (lemma `backward-pass`), from the bounds of the node and its operands.

        `gamma` bounds the relative error of any sum in the pass, twice over.
        """
        raise self._lacks("backward step")

    def substitute(self, a: Array, magnitude: Array, slopes: Any) -> Passed:
        """The operands' coefficients that replace a·node, given its step's slopes.

        `magnitude` is |a|, and may be overwritten.
        """
        raise self._lacks("backward step")

    def linear_part(self, changes: list[Array], slopes: Any) -> Array:
        """How the step's middle plane moves when the operands do."""
        raise self._lacks("linear part")

    def gain(self, sizes: list[Array], slopes: Any) -> Array:
        """`linear_part`, with the absolute value of each weight, and of each slope that the step may take."""
        raise self._lacks("gain")

    def tangent(self, changes: list[Node]) -> Node:
        """The change in the node, to first order in those of its operands, of which some may be `graph.zero`."""
        raise self._lacks("derivative")

    def curvature(self, changes: list[Node]) -> Node:
        """The second derivative along a straight line on which the operands change at these rates."""
        raise self._lacks("second derivative")

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"the primitive {type(self).__name__} has no {what}")

    # The operators build nodes over the reals, and drop terms that are exactly zero.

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


class Restated(Node):
    """A primitive whose last operand has the same value, built from other primitives.

    Linear bounds and derivatives follow that operand. The primitive adds a tighter interval.
    """

    def affine(self, args: list[Affine], range_of: RangeOf) -> Enclosed:
        return args[-1], None

    def step(self, own: Interval, args: list[Interval], gamma: float) -> Step:
        """Only adding to the last operand's coefficients rounds (lemma `backward-pass`)."""
        return Step(gamma * args[-1].magnitude())

    def substitute(self, a: Array, magnitude: Array, slopes: None) -> Passed:
        return [(self.args[-1], a)]

    def linear_part(self, changes: list[Array], slopes: None) -> Array:
        return changes[-1]

    def gain(self, sizes: list[Array], slopes: None) -> Array:
        return sizes[-1]

    def tangent(self, changes: list[Node]) -> Node:
        return changes[-1]

    def curvature(self, changes: list[Node]) -> Node:
        return self.graph.zero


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
