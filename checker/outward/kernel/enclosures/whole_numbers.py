"""Bounds at single points that stay exact through sums of whole numbers (lemma `whole-numbers`).

A binarised network takes the sign of such sums, and many of them are zero. The least widening would lose those signs.
"""

from collections.abc import Sequence

import numpy as np

from outward.kernel.arithmetic.interval import Interval, either
from outward.kernel.enclosures.intervals import Bounds, enclose_node
from outward.kernel.graph.nodes import Apply, Linear, Node

EXACT_BELOW = 2.0**52


def enclose_at(nodes: Sequence[Node], points: Interval) -> Interval:
    """Bounds on the last node. Only a function that jumps makes the extra products worth their time."""
    jumps = any(isinstance(node, Apply) and not node.function.continuous for node in nodes)
    known, bounds = {nodes[0].graph.input: points}, Bounds()
    for node in nodes:
        bounds[node] = enclose_node(node, bounds, known)
        if jumps and isinstance(node, Linear):
            bounds[node] = _sharpened(node, bounds[node.args[0]], bounds[node])
    return bounds[nodes[-1]]


def _sharpened(node: Linear, x: Interval, image: Interval) -> Interval:
    """An element is a point if its weights, its bias and the operands that it reads are small whole numbers."""
    weights, bias = node.map.weights, np.zeros(node.size) if node.bias is None else node.bias
    if not (weights == np.rint(weights)).all():
        return image
    whole = (x.lo == x.hi) & (x.lo == np.rint(x.lo)) & (np.abs(x.lo) < EXACT_BELOW)
    # Any other operand counts as too large, and so spoils each element that has a weight for it.
    sizes = node.map.apply(np.where(whole, np.abs(x.lo), 2 * EXACT_BELOW), np.abs(weights)) + np.abs(bias)
    exact = (sizes < EXACT_BELOW) & (bias == np.rint(bias)) & (image.lo <= image.hi)
    value = node.map.apply(np.where(whole, x.lo, 0.0), weights) + bias
    return either(exact, Interval.of(value), image)
