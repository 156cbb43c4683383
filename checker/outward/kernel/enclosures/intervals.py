"""Interval bounds of every node, for a batch of boxes. A node's bounds are (boxes, size), or (1, size) if constant."""

from collections.abc import Iterable, Mapping

from outward.deadline import raise_if_late
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.nodes import Node

Bounds = dict[Node, Interval]


def enclose(nodes: Iterable[Node], known: Mapping[Node, Interval]) -> Bounds:
    """Bound `nodes`, which come operands first. `known` holds the input's boxes, and any bounds proved before."""
    bounds: Bounds = {}
    for node in nodes:
        bounds[node] = enclose_node(node, bounds, known)
    return bounds


def enclose_node(node: Node, bounds: Bounds, known: Mapping[Node, Interval]) -> Interval:
    if node is node.graph.input:
        return known[node]
    raise_if_late()
    result = node.enclose([bounds[arg] for arg in node.args])
    return result.meet(known[node]) if node in known else result
