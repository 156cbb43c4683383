"""Sets of points, as unions of intersections of conditions on nodes."""

from fractions import Fraction

from outward.kernel.graph.formulas import intersect
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.obligation import Condition

Set = list[list[Condition]]  # the points that meet every condition of some alternative; `+` gives a union
EVERYWHERE: Set = [[]]
Value = Node | Fraction | int


def below(a: Value, b: Value) -> Set:
    """Where a < b."""
    difference = a - b
    assert isinstance(difference, Node)
    return [[(difference, True)]]


def above(a: Value, b: Value) -> Set:
    """Where a > b."""
    return below(b, a)


def not_below(a: Value, b: Value) -> Set:
    """Where a ≥ b."""
    return outside(below(a, b))


def not_above(a: Value, b: Value) -> Set:
    """Where a ≤ b."""
    return outside(above(a, b))


def outside(inner: Set) -> Set:
    """The complement: a point must break one condition of each alternative."""
    result = EVERYWHERE
    for conditions in inner:
        result = intersect(result, [[(-node, not strict)] for node, strict in conditions])
    return result


def zero_of(node: Node) -> Set:
    return [[(node, False), (-node, False)]]
