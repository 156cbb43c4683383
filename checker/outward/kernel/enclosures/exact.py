"""The value of a graph at one point, for what intervals cannot decide: in rationals, or as float32 computes it."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.functions import Power
from outward.kernel.graph.nodes import Apply, Input, Node, ancestors
from outward.kernel.graph.numbers import count_bits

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
    if sum(node.operations for node in nodes) > MAX_OPERATIONS:
        return None
    values: dict[Node, Array] = {}
    for node in nodes:
        args = [values[arg] for arg in node.args]
        if _outgrows(node, args):
            return None
        value = point if isinstance(node, Input) else node.exact(args, convert)
        if value is None or _bits(value) > MAX_BITS:
            return None
        values[node] = convert(value)
    return values[target]


def _bits(values: Array) -> int:
    return max(count_bits(value) if isinstance(value, Fraction) else 0 for value in values)


def _outgrows(node: Node, args: list[Array]) -> bool:
    """A power is the one step that could pass the limit many times over before its result is measured."""
    if not (isinstance(node, Apply) and isinstance(node.function, Power)):
        return False
    return node.function.exponent * _bits(args[0]) > MAX_BITS
