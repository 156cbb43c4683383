"""Computes operators on constants, where that hides no rounding.

Integers and truth values are always computed. Floats are computed only if the result is exact in their own type, so
that the reals and every execution agree on it. Other arithmetic on floats becomes nodes, like that on the input.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from outward.claims.networks.operators.tensors import Builder, Tensor, broadcast
from outward.errors import require
from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array

MAX_LONG_INTEGERS = 4096  # elements in an operation that needs Python's integers
Function = Callable[..., Any]

# Each table gives the number of operands, or None for any, and the function.
LOGIC: dict[str, tuple[int | None, Function]] = {
    "And": (2, np.logical_and),
    "Not": (1, np.logical_not),
    "Or": (2, np.logical_or),
    "Xor": (2, np.logical_xor),
}
# These round nothing, and are monotone in each operand.
STEPS: dict[str, tuple[int | None, Function]] = {
    "Ceil": (1, np.ceil),
    "Floor": (1, np.floor),
    "Greater": (2, np.greater),
    "GreaterOrEqual": (2, np.greater_equal),
    "Less": (2, np.less),
    "LessOrEqual": (2, np.less_equal),
    "Round": (1, np.rint),
    "Sign": (1, np.sign),
}
SELECTIONS: dict[str, tuple[int | None, Function]] = {
    "Equal": (2, np.equal),
    "Max": (None, lambda *operands: reduce(np.maximum, operands)),
    "Min": (None, lambda *operands: reduce(np.minimum, operands)),
    "Relu": (1, lambda x: np.maximum(x, 0)),
}
# These may overflow an integer, and all but the first two may round a float.
ARITHMETIC: dict[str, tuple[int | None, Function]] = {
    "Abs": (1, abs),
    "Neg": (1, operator.neg),
    "Add": (2, operator.add),
    "Sub": (2, operator.sub),
    "Mul": (2, operator.mul),
    "Div": (2, operator.truediv),
    "Reciprocal": (1, lambda x: 1 / x),
    "Sqrt": (1, np.sqrt),
    "Pow": (2, operator.pow),
}
RULES = LOGIC | STEPS | SELECTIONS | ARITHMETIC


def folded(b: Builder, op: str, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Tensor | None:
    """The constant that a node gives, if it is sure to give one."""
    if op == "Clip" and inputs and all(x is None or x.is_integer() for x in inputs) and inputs[0] and not attributes:
        return _clipped(b, *inputs[:3])
    if op not in RULES or attributes or not (inputs and all(inputs)) or RULES[op][0] not in (None, len(inputs)):
        return None
    if any(x.node for x in inputs):
        return decided(b, STEPS[op][1], inputs) if op in STEPS else None
    arrays = [x.array for x in inputs]
    kinds = {x.dtype if x.dtype.kind != "f" else float for x in (arrays[:1] if op == "Pow" else arrays)}
    require(len(kinds) == 1, "the operands differ in type")
    b.reserve(broadcast(*(x.shape for x in arrays)))
    if arrays[0].dtype.kind == "f":
        result = _floats(b, op, arrays)
    elif op in ARITHMETIC:
        result = _integers(op, arrays)
    else:
        require((op in LOGIC) == (arrays[0].dtype == bool) or op == "Equal", f"it does not take {arrays[0].dtype}")
        result = RULES[op][1](*arrays)
    if result is None:
        return None
    result = np.asarray(result)
    return Tensor(result, dtype=inputs[0].dtype if result.dtype.kind == "f" else None)


def _clipped(b: Builder, x: Tensor, least: Tensor | None = None, most: Tensor | None = None) -> Tensor:
    x = b.call("Max", x, least) if least else x
    return b.call("Min", x, most) if most else x


def _integers(op: str, arrays: list[Array]) -> Array:
    """In int64 where that cannot overflow, and otherwise in Python's integers. A quotient is cut towards 0."""
    dtype = arrays[0].dtype
    require(dtype.kind in "iu" and op not in ("Reciprocal", "Sqrt"), f"it does not take {dtype}")
    if op == "Pow":
        require(np.isin(arrays[1], range(64)).all(), "a power of an integer needs a whole exponent from 0 to 63")
    short = op != "Pow" and all(((x > -(2**31)) & (x < 2**31)).all() for x in arrays)
    size = np.broadcast(*arrays).size
    require(short or size <= MAX_LONG_INTEGERS, f"arithmetic on long integers is limited to {MAX_LONG_INTEGERS:,}")
    operands = [np.atleast_1d(x).astype(np.int64).astype(np.int64 if short else object) for x in arrays]
    if op == "Div":
        dividend, divisor = operands
        require(divisor.all(), "the divisor holds a zero")
        result = abs(dividend) // abs(divisor) * np.where((dividend < 0) == (divisor < 0), 1, -1)
    else:
        result = ARITHMETIC[op][1](*operands)
    return fitted(result, dtype).reshape(broadcast(*(x.shape for x in arrays)))


def fitted(integers: Array, dtype: np.dtype) -> Array:
    limits = np.iinfo(dtype)
    least, most = (int(extreme(integers, initial=0)) for extreme in (np.min, np.max))
    require(limits.min <= least and most <= limits.max, "an integer overflows")
    return integers.astype(dtype)


def _floats(b: Builder, op: str, arrays: list[Array]) -> Array | None:
    if op in LOGIC or not (b.folds_floats or op == "Neg"):
        return None
    if op == "Pow":
        return _power(b, *arrays)
    with np.errstate(all="ignore"):
        result = np.asarray(RULES[op][1](*arrays))
        infinite = reduce(np.logical_or, map(np.isinf, arrays))  # IEEE arithmetic on an infinity rounds nothing
        exact = (infinite | _is_exact(op, arrays, result)) & ~np.isnan(result)
    flushed = b.rounds and op != "Neg" and any(map(_has_subnormal, [*arrays, result]))
    return result if exact.all() and not flushed and not any(np.isnan(x).any() for x in arrays) else None


def _has_subnormal(x: Array) -> bool:
    return x.dtype.kind == "f" and bool(((x != 0) & (abs(x) < np.finfo(x.dtype).smallest_normal)).any())


def _is_exact(op: str, arrays: list[Array], result: Array) -> Array | bool:
    """Where the rounded result is known to be the real one."""
    x, y = arrays[0], arrays[-1]
    if op in ("Add", "Sub"):  # taking the larger term from a rounded sum is exact, as in Fast2Sum
        y = y if op == "Add" else -y
        return (result - x == y) & (result - y == x)
    if op == "Mul":
        return _is_product(x, y, result)
    if op == "Div":
        return _is_product(result, y, x)
    if op == "Reciprocal":
        return _is_product(result, x, np.ones(()))
    return _is_product(result, result, x) if op == "Sqrt" else True


def _is_product(x: Array, y: Array, product: Array) -> Array:
    """float64 holds the product of two float32 exactly."""
    short = (x.astype(np.float32) == x) & (y.astype(np.float32) == y)
    return short & (x.astype(np.float64) * y.astype(np.float64) == product)


def _power(b: Builder, base: Array, exponent: Array) -> Array | None:
    """For one exponent: a half, or a small whole number."""
    if exponent.size != 1 or exponent.ndim > base.ndim:
        return None
    if exponent.item() == 0.5:
        return _floats(b, "Sqrt", [base])
    if exponent.item() not in range(9):
        return None
    result: Array | None = np.ones_like(base)
    for _ in range(int(exponent.item())):
        result = None if result is None else _floats(b, "Mul", [result, base])
    return result


# A size is often the floor of an inexact product. An enclosure of both its real and its rounded value can settle it.


def _enclosure(b: Builder, x: Tensor) -> Interval | None:
    if x.is_masked() or x.array.size > MAX_LONG_INTEGERS:
        return None
    if x.node is None:
        usable = x.array.dtype.kind == "f" and np.isfinite(x.array).all() and not _has_subnormal(x.array)
        return Interval.of(x.array.astype(np.float64)) if usable else None
    whole = b.enclosures.get(x.node)
    return None if whole is None else Interval(np.asarray(whole.lo[x.array]), np.asarray(whole.hi[x.array]))


def remember(b: Builder, op: str, inputs: Sequence[Any], result: Tensor) -> None:
    """Keep an enclosure of arithmetic on constants that was not folded. It leaves room for four float32 roundings."""
    if op not in ARITHMETIC or op in ("Abs", "Pow") or not (result.node and b.folds_floats):
        return
    if any(x.node and x.node not in b.enclosures for x in inputs) or not result.is_permutation():
        return
    operands = [enclosure for x in inputs if (enclosure := _enclosure(b, x)) is not None]
    if len(operands) == len(inputs):
        with np.errstate(all="ignore"):
            real = (elementary.sqrt if op == "Sqrt" else ARITHMETIC[op][1])(*operands)
            wide = real * Interval(np.array(1 - 2.0**-22), np.array(1 + 2.0**-22))
            wide = wide + Interval(np.array(-(2.0**-125)), np.array(2.0**-125))
        order = np.argsort(result.array, axis=None)
        if (wide.magnitude() < 2.0**126).all():
            b.enclosures.setdefault(result.node, Interval(np.ravel(wide.lo)[order], np.ravel(wide.hi)[order]))


def decided(b: Builder, step: Function, inputs: Sequence[Tensor]) -> Tensor | None:
    """The value of a monotone function, if it is the same at every corner of its operands' enclosures."""
    if any(x.node and x.node not in b.enclosures for x in inputs):
        return None
    operands = [enclosure for x in inputs if (enclosure := _enclosure(b, x)) is not None]
    if len(operands) < len(inputs):
        return None
    b.reserve(broadcast(*(x.shape for x in inputs)))
    first, *others = operands  # a comparison rises with one operand and falls with the other
    one = np.asarray(step(first.lo, *(x.hi for x in others)))
    if not np.array_equal(one, step(first.hi, *(x.lo for x in others))):
        return None
    return Tensor(one if one.dtype == bool else one.astype(inputs[0].dtype or b.dtype))
