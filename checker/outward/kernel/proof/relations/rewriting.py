"""Copies an obligation into a graph in which its two halves stand side by side (lemma `related-obligation`).

Each copy of a node has the value of its original. So a point that meets an alternative has a counterpart that meets
the copy's, and a proof of the copy is a proof of the original.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from outward.errors import InputError, require
from outward.kernel.arithmetic.ball import Ball
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import LinearMap
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import Apply, Constant, Gather, Node
from outward.kernel.graph.nodes.pairs import Change, Paired
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.relations.differences import Differences
from outward.kernel.proof.rules import Integers

COMMON_FIELDS = len(fields(Node))


@dataclass(frozen=True)
class Pairs:
    """Pairs element left[k] with element right[k], numbered through the listed nodes in turn."""

    nodes: tuple[int, ...]  # each applies the same function. They are numbered among those that the terms read
    left: Integers
    right: Integers


class Copier:
    """Builds copies in a new graph. Two with the same operands and the same content are one node, unless noise."""

    def __init__(self, source: Node, ball: Ball | None) -> None:
        self.graph = Graph(source.size, ball)
        self.copies: dict[Node, Node] = {source: self.graph.input}
        self._by_content: dict[Hashable, Any] = {}

    def copy(self, node: Node) -> Node:
        if node not in self.copies:
            self.copies[node] = self._built(node, [self.copies[arg] for arg in node.args])
        return self.copies[node]

    def gather(self, x: Node, indices: Array) -> Node:
        """Two moves in a row are one, so that the same elements are the same node by any route."""
        if isinstance(x, Gather):
            return self.graph.gather(x.args[0], x.indices[indices])
        return self.graph.gather(x, indices)

    def _built(self, node: Node, args: list[Node]) -> Node:
        if isinstance(node, Gather):
            return self.gather(args[0], node.indices)
        if not isinstance(node, Constant):
            own = [self._canonical(getattr(node, field.name)) for field in fields(node)[COMMON_FIELDS:]]
            return self.graph.add(type(node), node.size, args, *own)
        if (content := _content(node.values)) not in self._by_content:
            self._by_content[content] = self.graph.add(Constant, node.size, (), node.values)
        return self._by_content[content]

    def _canonical(self, value: Any) -> Any:
        """A graph tells maps apart by identity, so the first map with some content stands for all of them."""
        return self._by_content.setdefault(_content(value), value) if isinstance(value, LinearMap) else value


def _content(value: Any) -> Hashable:
    """A key that is the same only for equal values."""
    if isinstance(value, LinearMap):
        return type(value), _content(value.arguments())
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, tuple(value.flat) if value.dtype == object else value.tobytes()
    return tuple(map(_content, value)) if isinstance(value, tuple | list) else value


def merged(obligation: Obligation, box: Interval, goals: Array, differences: Differences) -> Obligation:
    """The goals on one box, with equal subgraphs merged, and each moved input standing for its difference.

    The sides that the box gives to the moved inputs become terms of every goal: all the upper ones, then the lower.
    """
    source, (moved, bases, ranges) = obligation.terms.graph.input, differences
    copier = Copier(source, None if len(moved) else source.graph.ball)  # a ball is about the inputs as they were
    graph, reads = copier.graph, np.arange(source.size)
    reads[moved] = bases
    inputs = graph.gather(graph.input, reads)
    if len(varying := moved[(ranges.lo != 0) | (ranges.hi != 0)]):
        own_or_zero = np.full(source.size, source.size)
        own_or_zero[varying] = varying
        inputs = graph.sum([inputs, graph.gather(graph.concat([graph.input, graph.zero]), own_or_zero)], [1, 1])
    copier.copies[source] = inputs
    for node in obligation.nodes:
        copier.copy(node)
    terms = copier.copies[obligation.terms]
    strict, lo, hi = obligation.strict, box.lo.copy(), box.hi.copy()
    if len(moved):
        x, sides = copier.gather(inputs, moved), terms.size + np.arange(2 * len(moved))
        above, below = graph.constant(box.hi[0, moved]), graph.constant(box.lo[0, moved])
        terms = graph.concat([terms, graph.sum([x, above], [1, -1]), graph.sum([below, x], [1, -1])])
        strict = np.concatenate([strict, np.zeros(len(sides), bool)])
        goals = np.hstack([goals, np.broadcast_to(sides, (len(goals), len(sides)))])
        lo[0, moved], hi[0, moved] = ranges.lo, ranges.hi
    return Obligation(obligation.name, Interval(lo, hi), terms, strict, goals, role=obligation.role)


def paired(obligation: Obligation, layers: Sequence[Pairs]) -> Obligation:
    """The same obligation, in which the readers of each listed node read a `Paired` node.

    The nodes are copied in rounds: each takes, in their old order, all whose operands are there. The nodes of one
    `Pairs` wait for each other, which is what lets a backward pass see the coefficients of both networks at once.
    """
    if not layers:
        return obligation
    nodes = obligation.nodes
    listed = [number for layer in layers for number in layer.nodes]
    known = all(0 <= number < len(nodes) for number in listed) and all(layer.nodes for layer in layers)
    require(known and len(set(listed)) == len(listed), "pairs must name nodes that exist, each of them once")
    members = {nodes[layer.nodes[0]]: ([nodes[number] for number in layer.nodes], layer) for layer in layers}
    leader = {node: first for first, (group, _) in members.items() for node in group}
    order = TopologicalSorter[Node]()
    for node in nodes:
        order.add(leader.get(node, node), *(leader.get(arg, arg) for arg in node.args))
    try:
        order.prepare()
    except CycleError:
        raise InputError("paired nodes must not depend on each other") from None
    copier = Copier(obligation.terms.graph.input, obligation.terms.graph.ball)
    while ready := sorted(order.get_ready(), key=lambda node: node.index):
        for node in ready:
            if node in members:
                _pair(copier, *members[node])
            else:
                copier.copy(node)
        order.done(*ready)
    return replace(obligation, terms=copier.copies[obligation.terms])


def _pair(copier: Copier, group: list[Node], layer: Pairs) -> None:
    """Joins the group's values in one `Paired` node, and makes each member's copy a part of that."""
    graph, functions = copier.graph, [node.function for node in group if isinstance(node, Apply)]
    one_function = len(functions) == len(group) and len({function.name for function in functions}) == 1
    require(one_function, "paired nodes must all apply one function")
    left, right = layer.left.astype(np.intp), layer.right.astype(np.intp)
    require(left.ndim == 1 and left.shape == right.shape, "left and right must be lists of one length")
    require(len(np.union1d(left, right)) == 2 * len(left), "an element is in two pairs")
    values = graph.concat([copier.copy(node) for node in group])
    arguments = graph.concat([copier.copies[node.args[0]] for node in group])
    a, b = graph.gather(arguments, left), graph.gather(arguments, right)
    operands = [a, b, graph.sum([a, b], [1, -1])]
    change = graph.add(Change, a.size, operands, functions[0])
    together, start = graph.add(Paired, values.size, [*operands, change, values], left, right), 0
    for node in group:
        copier.copies[node] = graph.gather(together, start + np.arange(node.size))
        start += node.size
