"""Operators that change an element's type."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.operators import folding
from outward.claims.networks.operators.signature import FLAG, INT, TEXT, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor
from outward.errors import require
from outward.kernel.arithmetic.rounding import Array

# TensorProto.DataType
TYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
}


# For each operator, which of its inputs are the numbers that it works on.
_AS_ON_REALS = dict.fromkeys(("Abs", "Add", "Clip", "Max", "Min", "Mul", "Neg", "Sub"), slice(None))
_AS_ON_REALS |= dict.fromkeys(("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"), slice(None))
_AS_ON_REALS |= dict.fromkeys(("CumSum", "ReduceMax", "ReduceMin", "ReduceSum"), slice(1)) | {"Where": slice(1, None)}


def numpy_type(code: int) -> np.dtype:
    require(code in TYPES, f"the element type {code} is not supported")
    return np.dtype(TYPES[code])


def cast(b: Builder, x: Tensor, to: int = 0, **float8_only: Any) -> Tensor:
    return converted(b, x, numpy_type(to))


def cast_like(b: Builder, x: Tensor, model: Tensor, **float8_only: Any) -> Tensor:
    return converted(b, x, b.type_of(model))


def converted(b: Builder, x: Tensor, target: np.dtype) -> Tensor:
    if b.type_of(x) == target:
        return x
    if x.node is None:
        return Tensor(_constant(x.array, target)).typed(target)
    if target.kind == "f":
        return _to_float(b, x, target).typed(target)
    if target.kind == "b":
        zero = Tensor(np.zeros((), b.dtype))
        return b.call("Not", b.call("Equal", x.typed(b.dtype), zero)).typed(target)
    if whole := folding.decided(b, np.trunc, [x.typed(np.dtype(np.float64))]):
        return Tensor(_constant(whole.array, target))
    return _to_integer(b, x, target).typed(target)


def _constant(values: Array, target: np.dtype) -> Array:
    """A stored value becomes the nearest one of a float type: that is what Cast means, and no error of a runtime."""
    if target.kind in "iu" and values.dtype.kind == "f":
        require((abs(values.astype(np.float64)) < 2.0**63).all(), "a value is not finite, or an integer overflows")
        return folding.fitted(values.astype(np.int64), target)
    with np.errstate(over="ignore"):
        result = values.astype(target)
        twice = values.astype(np.float32).astype(target) if target == np.float16 else result
    require(
        np.array_equal(result, twice, equal_nan=True), "runtimes that convert through float32 round a value differently"
    )
    return result


def _to_float(b: Builder, x: Tensor, target: np.dtype) -> Tensor:
    """Over the reals, a computed value is not rounded."""
    source = b.type_of(x)
    require(not b.rounds or target != np.float16, "float32 arithmetic does not cover float16; use real arithmetic")
    is_small_label = x.node in b.ranges and max(map(abs, b.ranges[x.node])) <= 2**24
    exact = source.kind == "b" or target == np.float64 or is_small_label
    return b.each(lambda node: float32.rounded(node, 1), x) if b.rounds and not exact else x


def _to_integer(b: Builder, x: Tensor, target: np.dtype) -> Tensor:
    """Cut towards 0. A value that the target may not hold makes the graph undefined."""
    if b.type_of(x).kind == "b":
        return x
    if x.node in b.ranges:
        folding.fitted(np.array(b.ranges[x.node]), target)
        return x
    x = x.typed(b.dtype)
    cut = b.call("Where", b.call("Less", x, b.filler(x, 0)), b.call("Ceil", x), b.call("Floor", x))
    return _within(b, cut, target)


def _within(b: Builder, x: Tensor, dtype: np.dtype) -> Tensor:
    """x as integers of that type, plus a noise term that is 0 where they fit it and undefined elsewhere."""
    require(dtype.kind == "i", "a computed value cannot be an unsigned integer")
    most = float(min(np.iinfo(dtype).max, 2**62))
    return b.each(lambda node: float32.plus(node, b.graph.noise(node, 0.0, 0.0, most)), x).typed(dtype)


def on_integers(b: Builder, op: str, inputs: Sequence[Tensor | None], as_reals: Callable[..., Any]) -> Tensor:
    """An operator on computed integers that means the same on reals, as long as no result wraps around."""
    require(op in _AS_ON_REALS, "it is not supported on integers that depend on the input")
    places = _AS_ON_REALS[op]
    operands = [x for x in inputs[places] if x]
    types = {b.type_of(x) for x in operands}
    require(len(types) == 1 and b.type_of(operands[0]).kind in "iu", "the operands differ in type")
    reals = list(inputs)
    reals[places] = [x and b.as_floats(x).typed(b.dtype) for x in inputs[places]]
    require(not any(x and x.node and b.type_of(x).kind in "iu" for x in reals), "an index depends on the input")
    [result] = as_reals(reals)
    return result if b.type_of(result).kind == "b" else _within(b, result, b.type_of(operands[0]))


_FLOAT8_ONLY = {"saturate": FLAG, "round_mode": TEXT}

OPERATORS = {
    "Cast": Operator(cast, attributes={"to": INT} | _FLOAT8_ONLY),
    "CastLike": Operator(cast_like, 2, 0, _FLOAT8_ONLY),
}
