"""The value of a graph at one point, for what intervals cannot decide: in rationals, or as float32 computes it."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.functions import Power
from outward.kernel.graph.nodes import (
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
)

MAX_BITS = 2**15
MAX_OPERATIONS = 2**22

to_fractions: Callable[[Array], Any] = np.frompyfunc(Fraction, 1, 1)


def exact_value(target: Node, point: Sequence[Fraction]) -> Array | None:
    """Fractions; or None if a step is irrational or undefined, or the work passes the limits."""
    return _evaluate(target, np.array(point), to_fractions)


def float32_value(target: Node, point: Sequence[Fraction]) -> Array | None:
    """The result, as Fractions, when each sum and product is rounded to float32 in turn; None if it overflows."""
    try:
        result = _evaluate(target, np.array(point), np.frompyfunc(_finite_float32, 1, 1))
    except OverflowError:
        return None
    return None if result is None else to_fractions(result.astype(np.float64))


def _finite_float32(value: float) -> np.float32:
    if not np.isfinite(rounded := np.float32(value)):
        raise OverflowError
    return rounded


def _evaluate(target: Node, point: Array, convert: Callable[[Array], Array]) -> Array | None:
    """Arrays of objects do their arithmetic one scalar operation at a time, in the scalars' own type."""
    nodes = ancestors([target])
    if sum(n.size * (n.map.fan_in if isinstance(n, Linear) else len(n.args)) for n in nodes) > MAX_OPERATIONS:
        return None
    values: dict[Node, Array] = {}
    for node in nodes:
        value = point if isinstance(node, Input) else _operation(node, [values[arg] for arg in node.args], convert)
        if value is None or _bits(value) > MAX_BITS:
            return None
        values[node] = convert(value)
    return values[target]


def _bits(values: Array) -> int:
    return max(v.numerator.bit_length() + v.denominator.bit_length() if isinstance(v, Fraction) else 0 for v in values)


def _operation(node: Node, args: list[Array], convert: Callable[[Array], Array]) -> Array | None:
    match node:
        case Constant():
            return node.values
        case Linear():
            image = node.map.apply(args[0], convert(node.map.weights))
            return image if node.bias is None else image + convert(node.bias)
        case Gather():
            return args[0][node.indices]
        case Concat():
            return np.concatenate(args)
        case Sum():
            return np.sum([arg if sign > 0 else -arg for sign, arg in zip(node.signs, args, strict=True)], axis=0)
        case Product():
            return args[0] * args[1]
        case Apply(function=Power(exponent=exponent)) if exponent * _bits(args[0]) > MAX_BITS:
            return None
        case Apply():
            return node.function.exact(args[0])
        case Maximum():
            return np.maximum(args[0], args[1])
    return None
