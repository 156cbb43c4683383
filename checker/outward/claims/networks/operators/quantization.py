"""Weights that are stored as small integers with a scale, and activations that are rounded to such integers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.operators.conversions import numpy_type
from outward.claims.networks.operators.movement import checked_axes
from outward.claims.networks.operators.signature import FLAG, INT, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor
from outward.errors import require
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.nodes import Node

# onnxruntime's MatMulNBits rounds each block of its input to a multiple of max|block|/127. That is off by half a
# step, 1/254 of the row's largest size; the rest leaves room for the float32 roundings in finding the multiple.
INPUT_ERROR = 1 / 250
TIE = 2.0**-40  # of a step


@dataclass(frozen=True, eq=False)
class Dequantized(Tensor):
    """Weights that a runtime may multiply as integers."""

    reach: float = 0.0  # at least (|integer| + |zero point|)·|scale|, even if it shifts both to be unsigned
    as_stored: Array | None = None  # the array that DequantizeLinear gave, before any move


def _per_element(b: Builder, parameter: Tensor, x: Tensor, axis: int, block_size: int) -> Array:
    """A scale or a zero point, so that it broadcasts over x."""
    values = parameter.array
    if values.size == 1 and values.ndim <= 1:
        return values.reshape(())
    [axis] = checked_axes([axis], len(x.shape))
    if not block_size:
        require(values.shape == (x.shape[axis],), "the scale and the zero point do not fit the axis")
        return values.reshape(-1, *[1] * (len(x.shape) - axis - 1))
    blocks = (*x.shape[:axis], -(-x.shape[axis] // block_size), *x.shape[axis + 1 :])
    require(block_size > 0 and values.shape == blocks, "the scale and the zero point do not fit the blocks")
    return values.take(np.arange(x.shape[axis]) // block_size, axis)


def _require_usable(b: Builder, x: Tensor, scale: Tensor, zero: Tensor | None) -> None:
    require(scale.node is None and not (zero and zero.node), "the scale and the zero point must be stored")
    fused = "a runtime replaces the layers between quantized activations by integer kernels, which are not modelled"
    require(not (x.node and b.rounds), f"{fused}; use real arithmetic")


def _of_activations(
    b: Builder, formula: Callable[..., Node], x: Tensor, scale: Tensor, zero: Tensor | None, *layout: int
) -> Tensor:
    """formula(x, scale, zero point), where the last two are constants that hold a value for each element."""
    step = _per_element(b, scale, x, *layout).astype(np.float64)
    require((np.isfinite(step) & (step > 0)).all(), "the scale of an activation must be positive")
    offset = _per_element(b, zero, x, *layout).astype(np.float64) if zero else np.zeros(())
    return b.each(formula, x.typed(b.dtype), Tensor(step), Tensor(offset))


def _rounded(least: int, most: int, x: Node, scale: Node, zero: Node) -> Node:
    """The integer nearest to x/scale + zero, from `least` to `most`. At a tie it may be either neighbour.

    To even, by two floors, would double the width of linear bounds. So one floor rounds x to a multiple of the scale,
    with a trace of noise that lets a tie fall both ways. The ends are multiples too, so to clip last is the same.
    They are in the units of x, where a ReLU that the quantizer has left to the clip is seen as one.
    """
    graph = x.graph
    halves = x / scale + Fraction(1, 2)
    multiple = graph.apply("floor", halves + graph.noise(halves, 0.0, TIE, float32.LARGEST)) * scale
    lowest, highest = (least - zero) * scale, (most - zero) * scale
    clipped = lowest + graph.apply("relu", multiple - lowest) - graph.apply("relu", multiple - highest)
    return clipped / scale + zero


def dequantize(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    """(x − zero)·scale: exact over the reals, and in float32 the one rounded product that a runtime stores."""
    _require_usable(b, x, scale, zero)
    integers = b.type_of(x) if x.node else x.array.dtype
    require(integers.kind in "iu" and (zero is None or zero.array.dtype == integers), "it needs integers")
    require(scale.array.dtype in (np.float16, np.float32), "the scale must be float32 or float16")
    target = numpy_type(output_dtype) if output_dtype else scale.array.dtype
    require(target.kind == "f" and integers != np.int64, "it turns short integers into floats")
    if x.node:
        return _of_activations(b, lambda q, s, z: (q - z) * s, x, scale, zero, axis, block_size).typed(target)
    offset = _per_element(b, zero, x, axis, block_size).astype(np.float64) if zero else np.zeros(())
    steps, step = x.array - offset, _per_element(b, scale, x, axis, block_size).astype(np.float64)
    require((abs(steps) <= 2**24).all(), "an integer is too long to be exact in float32")
    exact = np.asarray(steps * step)  # 25 bits by 24
    if not b.rounds:
        return Tensor(exact).typed(target)
    require(target == scale.array.dtype, "in float32 arithmetic, the result must have the type of the scale")
    require(float32.is_tame(step, 1.0), "a scale is subnormal or huge; use real arithmetic")
    with np.errstate(over="ignore"):
        stored = exact.astype(target)
    return Dequantized(stored, reach=512 * float(abs(step).max(initial=0)), as_stored=stored)


def quantize(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
) -> Tensor:
    """For stored weights, as training with fake quantization leaves them, the quotient is float32's, as in the spec."""
    _require_usable(b, x, scale, zero)
    target = zero.array.dtype if zero else numpy_type(output_dtype or 2)
    require(target.kind in "iu" and target.itemsize <= 2, "the result must be an integer of 8 or 16 bits")
    if x.node:
        require(b.type_of(x).kind == scale.array.dtype.kind == "f", "it needs floats")
        formula = partial(_rounded, int(np.iinfo(target).min), int(np.iinfo(target).max))
        return _of_activations(b, formula, x, scale, zero, axis, block_size).typed(target)
    require(x.array.dtype == scale.array.dtype == np.float32, "the weights and the scale must be float32")
    with np.errstate(all="ignore"):
        steps = np.rint(x.array / _per_element(b, scale, x, axis, block_size)).astype(np.float64)
    require(np.isfinite(steps).all(), "a quotient is not finite")
    steps = steps + (_per_element(b, zero, x, axis, block_size) if zero else 0)
    return Tensor(np.asarray(steps.clip(np.iinfo(target).min, np.iinfo(target).max)).astype(target))


def still_dequantized(inputs: Sequence[Tensor | None], result: Tensor) -> Tensor:
    """A runtime removes what changes no weight, such as a product with 1, and then finds the integers behind it."""
    if result.node is None and not isinstance(result, Dequantized):
        for x in inputs:
            if isinstance(x, Dequantized) and np.array_equal(x.array, result.array):
                return replace(x, array=result.array, dtype=result.dtype)
    return result


def integer_product(b: Builder, op: str, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Tensor | None:
    """A product with dequantized weights, which onnxruntime by default computes with its input quantized too.

    It does so only where the sum runs over the first axis of the stored integers, but it moves transpositions first.
    So weights that have been rearranged are always charged. So is an input that is stored, since nothing behind a
    DequantizeLinear is folded. Lemma `quantized-products` derives the two errors.
    """
    if not (chains := b.chains) or op not in ("MatMul", "Gemm"):
        return None
    on_left = isinstance(inputs[0], Dequantized)
    weights, x = inputs[:2] if on_left else inputs[1::-1]
    if not (isinstance(weights, Dequantized) and x.shape and weights.shape):
        return None
    require(not isinstance(x, Dequantized), "both factors are dequantized, which is not modelled; use real arithmetic")
    over_first_axis = attributes.get("transA") if on_left else not attributes.get("transB")
    if not over_first_axis and weights.array is weights.as_stored:
        return None

    attributes = dict(attributes)
    if attributes.pop("transB" if on_left else "transA", 0) and len(x.shape) > 1:
        x = x.moved(x.array.swapaxes(-1, -2))
    axis = -2 if on_left and len(x.shape) > 1 else -1
    sizes, summed = b.call("Abs", x), Tensor(np.array([axis]))

    def with_error(value: Tensor, scale: Tensor, relative: float, absolute: float) -> Tensor:
        def plus_noise(p: Node, q: Node) -> Node:
            noisy = float32.plus(p, b.graph.noise(q, relative, absolute, float32.LARGEST / 2**16))
            chains.continued(p, noisy)
            return noisy

        return b.each(plus_noise, value, scale)

    factors = [with_error(x, b.call("ReduceMax", sizes, summed), INPUT_ERROR, 2.0**-100), Tensor(weights.array)]
    y = b.call(op, *(factors[::-1] if on_left else factors), *inputs[2:], **attributes)
    total = b.call("ReduceSum", sizes, summed, keepdims=int(len(weights.shape) > 1))
    reach = weights.reach * max(abs(attributes.get("alpha", 1.0)), 1.0)
    return with_error(y, total, 4 * float32.gamma(x.shape[axis] + 8) * reach, 2.0**-100 * max(reach, 1.0))


_LAYOUT = {"axis": INT, "block_size": INT, "output_dtype": INT}

OPERATORS = {
    "DequantizeLinear": Operator(dequantize, 2, 1, _LAYOUT),
    "QuantizeLinear": Operator(quantize, 2, 1, _LAYOUT | {"saturate": FLAG}),
}
