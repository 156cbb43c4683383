"""The exact value of a graph at a rational point, for what intervals cannot decide."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from outward.arithmetic.rounding import Array
from outward.graph.functions import Power
from outward.graph.nodes import (
    Apply,
    Concat,
    Constant,
    Gather,
    Input,
    Linear,
    Maximum,
    Node,
    Product,
    Sum,
    ancestors,
    to_fractions,
)

MAX_BITS = 2**15
MAX_OPERATIONS = 2**22


def exact_value(target: Node, point: Sequence[Fraction]) -> Array | None:
    """Fractions; or None if a step is irrational or undefined, or the work passes the limits."""
    nodes = ancestors([target])
    if sum(n.size * (n.map.fan_in if isinstance(n, Linear) else 1) for n in nodes) > MAX_OPERATIONS:
        return None
    values: dict[Node, Array] = {}
    for node in nodes:
        value = np.array(point) if isinstance(node, Input) else _operation(node, [values[arg] for arg in node.args])
        if value is None or _bits(value) > MAX_BITS:
            return None
        values[node] = to_fractions(value)
    return values[target]


def _bits(values: Array) -> int:
    return max(v.numerator.bit_length() + v.denominator.bit_length() for v in values)


def _operation(node: Node, args: list[Array]) -> Array | None:
    match node:
        case Constant():
            return to_fractions(node.values)
        case Linear():
            image = node.map.apply(args[0], to_fractions(node.map.weights))
            return image if node.bias is None else image + to_fractions(node.bias)
        case Gather():
            return args[0][node.indices]
        case Concat():
            return np.concatenate(args)
        case Sum():
            return np.sum([sign * arg for sign, arg in zip(node.signs, args, strict=True)], axis=0)
        case Product():
            return args[0] * args[1]
        case Apply(function=Power(exponent=exponent)) if exponent * _bits(args[0]) > MAX_BITS:
            return None
        case Apply():
            return node.function.exact(args[0])
        case Maximum():
            return args[2]
    return None
