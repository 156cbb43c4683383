"""Operators that make constants from constants and shapes."""

import math
from fractions import Fraction

import numpy as np

from outward.claims.networks.operators.conversions import numpy_type
from outward.claims.networks.operators.folding import fitted
from outward.claims.networks.operators.masks import require_numbers
from outward.claims.networks.operators.movement import checked_axes
from outward.claims.networks.operators.signature import FLAG, INT, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor, broadcast
from outward.errors import require
from outward.kernel.arithmetic.rounding import Array


def constant_of_shape(b: Builder, shape: Tensor, value: Tensor | None = None) -> Tensor:
    """The reader has made the attribute `value` a second input."""
    sizes = shape.integers("the shape")
    b.reserve(sizes)
    return Tensor(np.full(sizes, value.scalar("the value") if value else np.float32(0)))


def size(b: Builder, x: Tensor) -> Tensor:
    return Tensor(np.array(x.array.size, np.int64))


def evenly_spaced(b: Builder, start: Tensor, limit: Tensor, delta: Tensor, stash_type: int = 1) -> Tensor:
    """Range. A runtime may multiply the step or add it up, so floats that are not exact get the error of either."""
    ends = [x.scalar("each of start, limit and delta") for x in (start, limit, delta)]
    dtype = ends[0].dtype
    require(all(x.dtype == dtype for x in ends) and dtype.kind != "b", "the operands differ in type")
    require(np.isfinite(ends).all() and ends[2], "the operands must be finite, and the step not 0")
    first, last, step = (Fraction(x.item()) for x in ends)
    length = max(math.ceil((last - first) / step), 0)
    b.reserve([length])
    if dtype.kind != "f":
        require(max(abs(first), abs(last), abs(step)) < 2**62, "an integer overflows")
        return Tensor(fitted(int(first) + int(step) * np.arange(length), dtype))
    with np.errstate(all="ignore"):
        lengths = [np.ceil((ends[1] - ends[0]) / kind(ends[2])) for kind in (dtype.type, np.float64)]
        lengths.append(np.ceil((np.float64(ends[1]) - np.float64(ends[0])) / np.float64(ends[2])))
    require(all(max(n, 0) == length for n in lengths), "its length depends on rounding; move the limit by half a step")
    terms = Tensor(np.full(length, ends[2]))
    if length:
        terms.array[0] = ends[0]
    unit = max(first.denominator, step.denominator)
    if not length or (unit <= 2**14 and (abs(first) + abs(step) * length) * unit <= 2 ** np.finfo(dtype).nmant):
        return Tensor(np.cumsum(terms.array, dtype=dtype))  # multiples of 1/unit that the type holds
    return b.call("CumSum", terms, Tensor(np.array(0)))


def eye_like(b: Builder, x: Tensor, dtype: int | None = None, k: int = 0) -> Tensor:
    require(len(x.shape) == 2, "the input must be a matrix")
    rows, columns = x.shape
    kind = b.type_of(x) if dtype is None else numpy_type(dtype)
    return Tensor(np.eye(rows, columns, max(-rows, min(k, columns)), kind))


def one_hot(b: Builder, indices: Tensor, depth: Tensor, values: Tensor, axis: int = -1) -> Tensor:
    require(indices.node is None and depth.node is None, "it needs constant indices and a constant depth")
    chosen, classes = (b.call("Cast", x, to=7) for x in (indices, depth))
    length = int(classes.scalar("the depth"))
    require(length > 0 and values.shape == (2,), "it needs a positive depth and two values")
    [axis] = checked_axes([axis], len(indices.shape) + 1)
    b.reserve((*indices.shape, length))
    hot = np.where(chosen.array < 0, chosen.array + length, chosen.array)[..., None] == np.arange(length)
    return values.moved(values.array[np.moveaxis(hot, -1, axis).astype(np.intp)])


def non_zero(b: Builder, x: Tensor) -> Tensor:
    require(x.node is None and x.shape, "the input must be a constant with an axis")
    b.reserve((len(x.shape), x.array.size))
    return Tensor(np.array(np.nonzero(x.array), np.int64))


def remainder(b: Builder, x: Tensor, y: Tensor, fmod: int = 0) -> Tensor:
    """Mod. With `fmod` it is exact for floats too."""
    require(x.node is None and y.node is None, "the operands must be constants")
    require(x.array.dtype == y.array.dtype != bool, "the operands differ in type")
    require(np.isfinite(x.array).all() and np.isfinite(y.array).all() and y.array.all(), "it is not defined")
    b.reserve(broadcast(x.shape, y.shape))
    with np.errstate(all="ignore"):
        cut = Tensor(np.asarray(np.fmod(x.array, y.array)))
    if fmod:
        return cut
    opposed = (cut.array != 0) & ((cut.array < 0) != (y.array < 0))
    return b.call("Add", cut, Tensor(np.where(opposed, y.array, 0)))


def is_nan(b: Builder, x: Tensor) -> Tensor:
    return _tested(b, x, np.zeros(x.shape, bool) if x.node else np.isnan(x.array))


def is_infinite(b: Builder, x: Tensor, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    values = np.where(x.minus_infinities(), -np.inf, 0) if x.node else x.array
    return _tested(b, x, (np.isneginf(values) & bool(detect_negative)) | (np.isposinf(values) & bool(detect_positive)))


def _tested(b: Builder, x: Tensor, answer: Array) -> Tensor:
    """A computed real is a number, as every function must be shown to be defined. So is a float32 that has bounds."""
    if x.node:
        require_numbers(b, x)
    return Tensor(np.asarray(answer))


OPERATORS = {
    "ConstantOfShape": Operator(constant_of_shape, 1, 1),
    "EyeLike": Operator(eye_like, attributes={"dtype": INT, "k": INT}),
    "IsInf": Operator(is_infinite, attributes={"detect_negative": FLAG, "detect_positive": FLAG}),
    "IsNaN": Operator(is_nan),
    "Mod": Operator(remainder, 2, 0, {"fmod": FLAG}),
    "NonZero": Operator(non_zero),
    "OneHot": Operator(one_hot, 3, 0, {"axis": INT}),
    "Range": Operator(evenly_spaced, 3, 0, {"stash_type": INT}),
    "Size": Operator(size),
}
