"""Interval bounds of every node, for a batch of boxes. A node's bounds are (boxes, size), or (1, size) if constant."""

from collections.abc import Iterable, Mapping

import numpy as np

from outward.kernel.arithmetic.elementary import PI
from outward.kernel.arithmetic.interval import Interval, concatenate
from outward.kernel.arithmetic.rounding import sum_up, up
from outward.kernel.graph.nodes import Apply, Concat, Constant, Gather, Linear, Maximum, Node, Noise, Pi, Product, Sum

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
    result = enclose_operation(node, [bounds[arg] for arg in node.args])
    return result.meet(known[node]) if node in known else result


def enclose_operation(node: Node, args: list[Interval]) -> Interval:
    match node:
        case Constant():
            return node.enclosure[None]
        case Pi():
            return PI[None, None]
        case Linear():
            image = node.map.enclose(args[0])
            return image if node.bias is None else image + node.bias
        case Gather():
            return args[0][:, node.indices]
        case Concat():
            rows = max(len(arg.lo) for arg in args)
            return concatenate([arg if len(arg.lo) == rows else arg[np.zeros(rows, int)] for arg in args])
        case Sum():
            first, *rest = (arg if sign > 0 else -arg for sign, arg in zip(node.signs, args, strict=True))
            return sum(rest, first)
        case Product():
            return args[0] * args[1]
        case Apply():
            return node.function.enclose(args[0])
        case Maximum():
            return args[0].maximum(args[1]).meet(args[2])
        case Noise():
            scale = args[0].magnitude()
            if node.map:
                scale = sum_up(node.map.spread(scale, scale) + node.offset)
            error = sum_up(up(scale * node.relative) + node.absolute)
            return Interval(-error, error).only(sum_up(scale + error) <= node.limit)
    raise TypeError(node)
