"""Comparisons of two outputs of one softmax, restated as comparisons of its scores, which are far easier to bound.

Over the reals the two have the same order. In float32 small probabilities may underflow and tie, and only the largest
is sure to keep its place, if its score leads by a gap. So there a case is restated only if it asks which is largest,
and each score gets a noise term of half the gap. `proofs/float32.md` has the argument.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.heads import Trace, softmax_slack
from outward.claims.networks.lowering import Lowering
from outward.claims.networks.operators.tensors import Tensor
from outward.claims.networks.property import Comparison
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.nodes import Node


class Softmax(NamedTuple):
    """An output of a model, with a row for each distribution."""

    variables: Array  # the property's
    scores: Tensor


class Order(NamedTuple):
    """The probability of `low` is at most that of `high`, or below it. Both are variables."""

    low: int
    high: int


def softmaxes(lowering: Lowering, first_variable: int) -> list[Softmax]:
    trace, found = Trace(lowering), []
    for output in lowering.model.outputs:
        if (rows := trace.softmax_rows(name := trace.source(output))) is not None:
            scores = trace.read(trace.writer(name).inputs[0])
            if scores.node:
                found.append(Softmax(first_variable + rows, scores.moved(scores.array.ravel()[rows])))
        first_variable += trace.size(output)
    return found


def by_scores(
    softmax: Softmax, comparisons: list[Comparison], alternatives: Sequence[Sequence[int]], first: int, rounds: bool
) -> tuple[list[Comparison], Node | None]:
    """The comparisons, with new variables from `first` on in place of probabilities; and the node that holds those."""
    rows = dict(zip(softmax.variables.ravel().tolist(), np.indices(softmax.variables.shape)[0].flat, strict=True))
    classes = softmax.variables.shape[1]
    orders = {number: order for number, each in enumerate(comparisons) if (order := _as_order(each, rows))}
    if not orders or (rounds and not _asks_for_the_largest(orders, alternatives, classes)):
        return comparisons, None

    used = sorted({variable for order in orders.values() for variable in order})
    renamed = {variable: first + place for place, variable in enumerate(used)}
    restated = [
        replace(each, terms=tuple((renamed[v], c) for v, c in each.terms)) if number in orders else each
        for number, each in enumerate(comparisons)
    ]
    assert softmax.scores.node is not None
    graph, in_order = softmax.scores.node.graph, softmax.scores.array.ravel()[np.argsort(softmax.variables, axis=None)]
    scores = graph.gather(softmax.scores.node, in_order[np.array(used) - softmax.variables.min()])
    if rounds:
        slack = graph.noise(scores, 0.0, softmax_slack(classes), float32.LARGEST)
        finite = graph.gather(_finite_rows(softmax.scores.node, softmax.scores.array), [rows[each] for each in used])
        scores = graph.sum([scores, slack, finite], [1, 1, 1])
    return restated, scores


def _as_order(comparison: Comparison, rows: dict[int, int]) -> Order | None:
    """If it is c·(low − high) with c > 0, for two probabilities of one distribution. `rows` numbers those."""
    if len(comparison.terms) != 2 or comparison.constant:
        return None
    (high, minus), (low, plus) = sorted(comparison.terms, key=lambda term: term[1])
    return Order(low, high) if 0 < plus == -minus and low in rows and rows[low] == rows.get(high) else None


def _finite_rows(node: Node, rows: Array) -> Node:
    """Zero for each row of scores, and undefined if one of them overflows: all its probabilities are then NaN."""
    graph, (count, classes) = node.graph, rows.shape
    totals = Matrix(np.ones((classes, 1)), count)
    return graph.noise(graph.gather(node, rows), 0.0, 0.0, 2 * classes * float32.LARGEST, totals)


def _asks_for_the_largest(orders: dict[int, Order], alternatives: Sequence[Sequence[int]], classes: int) -> bool:
    """Whether the case only ever says that a class is the largest, or that it is not.

    The first is an alternative that puts it above every other. The second is a set of alternatives, otherwise alike,
    that put each other class above it in turn.
    """
    rivals = defaultdict[tuple[int, frozenset[int]], set[int]](set)
    for alternative in alternatives:
        own = [orders[number] for number in alternative if number in orders]
        beaten = defaultdict[int, set[int]](set)
        for order in own:
            beaten[order.high].add(order.low)
        if all(len(others) == classes - 1 for others in beaten.values()):
            continue
        if len(own) > 1:
            return False
        rivals[own[0].low, frozenset(alternative).difference(orders)].add(own[0].high)
    return all(len(others) == classes - 1 for others in rivals.values())
