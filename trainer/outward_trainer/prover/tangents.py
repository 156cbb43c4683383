"""Runs the checker's relaxations forward, to guide a search."""

from collections.abc import Mapping

import numpy as np

from outward.kernel.arithmetic.rounding import Array
from outward.kernel.enclosures.linear import Linearisation
from outward.kernel.enclosures.steps import pick
from outward.kernel.graph.nodes import Apply, Concat, Gather, Input, Linear, Maximum, Node, Noise, Product, Sum


def push_forward(
    model: Linearisation,
    boxes: Array,
    x: Array,
    slopes: Mapping[Apply, Array],
    offsets: Mapping[Apply, Array] | None = None,
) -> dict[Node, Array]:
    """Each node's value at x, (boxes, rows, inputs), when each function is the given line.

    Without offsets x is a direction, and the results are changes.
    """
    values: dict[Node, Array] = {}
    level = offsets is not None
    for node in model.nodes:
        args = [values[arg] for arg in node.args]
        match node:
            case Input():
                value = x
            case _ if not node.varies or isinstance(node, Noise) or (isinstance(node, Apply) and node not in slopes):
                middle = pick(model.bounds[node].midpoint(), boxes)[:, None] if level else 0.0
                value = np.broadcast_to(middle, (*x.shape[:2], node.size))
            case Linear():
                value = node.map.apply(args[0], node.map.weights)
                value += node.bias if level and node.bias is not None else 0.0
            case Apply():
                value = args[0] * slopes[node]
                value += 0.0 if offsets is None else offsets[node]
            case Gather():
                value = args[0][..., node.indices]
            case Concat():
                value = np.concatenate(args, -1)
            case Sum():
                value = np.sum([sign * arg for sign, arg in zip(node.signs, args, strict=True)], 0)
            case Product():
                q, p = (pick(factor, boxes) for factor in model.step(node).factors)
                value = q * args[0] + p * args[1] - level * p * q
            case Maximum():
                value = args[2]
        values[node] = value
    return values
