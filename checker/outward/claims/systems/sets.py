"""Sets of points, as unions of intersections of conditions on nodes."""

from fractions import Fraction

from outward.kernel.graph.formulas import intersect
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.obligation import Condition

Set = list[list[Condition]]
EVERYWHERE: Set = [[]]


def below(a: Node | Fraction | int, b: Node | Fraction | int) -> Set:
    """Where a < b."""
    difference = a - b
    assert isinstance(difference, Node)
    return [[(difference, True)]]


def outside(inner: Set) -> Set:
    """The complement: a point must break one condition of each alternative."""
    result = EVERYWHERE
    for conditions in inner:
        result = intersect(result, [[(-node, not strict)] for node, strict in conditions])
    return result


def zero_of(node: Node) -> Set:
    return [[(node, False), (-node, False)]]
