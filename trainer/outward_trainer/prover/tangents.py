"""Runs the checker's relaxations forward, to guide a search."""

from collections.abc import Mapping

import numpy as np

from outward.interface.enclosures import Linearisation, pick
from outward.interface.graphs import Apply, Array, Input, Node


def push_forward(
    model: Linearisation,
    boxes: Array,
    x: Array,
    slopes: Mapping[Apply, Array],
    offsets: Mapping[Apply, Array] | None = None,
) -> dict[Node, Array]:
    """Each node's value at x, (boxes, rows, inputs), when each function is the given line.

    A function with no line stays at the middle of its bounds. Without offsets x is a direction, and the results are
    changes.
    """
    values: dict[Node, Array] = {}
    for node in model.nodes:
        args = [values[arg] for arg in node.args]
        if isinstance(node, Input):
            values[node] = x
        elif node in model.sources or (isinstance(node, Apply) and node not in slopes):
            middle = 0.0 if offsets is None else pick(model.bounds[node].midpoint(), boxes)[:, None]
            values[node] = np.broadcast_to(middle, (*x.shape[:2], node.size))
        elif isinstance(node, Apply):
            values[node] = args[0] * slopes[node]
            values[node] += 0.0 if offsets is None else offsets[node]
        else:
            step = model.step(node).at(boxes)
            change = node.linear_part(args, step.slopes)
            values[node] = change if offsets is None or step.centre is None else change + step.centre
    return values
