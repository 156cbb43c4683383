"""Convolution and pooling. Their results keep the channel as the fastest axis."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from outward.claims.networks.operators.signature import FLAG, INT, INTS, TEXT, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor, count, row_major
from outward.errors import at, require
from outward.kernel.arithmetic.convolution import Convolution
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.nodes import Node


class Axis(NamedTuple):
    """How a window slides along one axis."""

    size: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    outputs: int = 1


def window_axes(
    x: Tensor,
    kernel_shape: Sequence[int] = (),
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> list[Axis]:
    """The attributes that Conv and the pools have in common, for each axis of the image."""
    rank = len(x.shape) - 2
    require(rank >= 1 and x.array.size, "the input needs a batch axis, a channel axis and an image, none empty")
    require(auto_pad in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"auto_pad {auto_pad!r} is unknown")
    require(auto_pad == "NOTSET" or not (any(pads or ()) or ceil_mode), "auto_pad cannot go with pads or ceil_mode")
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * (2 * rank)
    fitting = len(kernel_shape) == len(strides) == len(dilations) == rank and len(pads) == 2 * rank
    require(fitting, f"kernel_shape, strides, dilations and pads must fit an image with {rank} axes")
    require(min(*kernel_shape, *strides, *dilations) >= 1, "kernel_shape, strides and dilations must be positive")
    require(min(pads) >= 0, "pads must not be negative")
    axes = []
    for size, kernel, stride, dilation, before, after in zip(
        x.shape[2:], kernel_shape, strides, dilations, pads[:rank], pads[rank:], strict=True
    ):
        reach = (kernel - 1) * dilation + 1
        if auto_pad.startswith("SAME"):
            total = (size - 1) // stride * stride + reach - size
            require(total >= -1 and reach == kernel, "runtimes disagree on this auto_pad; give the pads explicitly")
            before = max(total + (auto_pad == "SAME_LOWER"), 0) // 2
            after = max(total, 0) - before
        room = before + size + after - reach
        require(room >= 0, "the kernel is larger than the padded image")
        count([max(before + size + after, stride, dilation)])
        steps = room // stride
        steps += bool(ceil_mode and room % stride and (steps + 1) * stride < before + size)
        axes.append(Axis(size, kernel, stride, dilation, before, after, steps + 1))
    return axes


def _image(node: Node, x: Tensor, axes: Sequence[Axis], channels: int) -> Tensor:
    return Tensor(np.moveaxis(row_major((x.shape[0], *(axis.outputs for axis in axes), channels)), -1, 1), node)


def convolution_axes(x: Tensor, w: Tensor, bias: Tensor | None, group: int, window: Mapping[str, Any]) -> list[Axis]:
    """It refuses operands that do not fit one another."""
    require(len(w.shape) == len(x.shape) >= 3, "the weights and the input need one rank, of at least 3")
    require(w.array.size, "the kernel is empty")
    given, taken, *kernel = w.shape
    require(window.get("kernel_shape", kernel) == kernel, "kernel_shape is not that of the weights")
    require(0 < taken * group == x.shape[1] and given % group == 0, "the channels do not fit the weights and group")
    require(bias is None or bias.shape == (given,), "the bias needs one value for each channel")
    return window_axes(x, **{**window, "kernel_shape": kernel})


def convolution(b: Builder, x: Tensor, w: Tensor, bias: Tensor | None = None, group: int = 1, **window: Any) -> Tensor:
    """Of images of one or two axes, with stored weights. `convolutions.py` rewrites every other kind as this one."""
    axes = convolution_axes(x, w, bias, group, window)
    weights, (given, taken) = b.weights(w, "the kernel"), w.shape[:2]
    size, kernel_2d, strides, dilations, before, after, outputs = zip(*[Axis(), *axes][-2:], strict=True)
    count((*x.shape[:2], *map(sum, zip(before, size, after, strict=True))))  # the padded images
    count((x.shape[1], *kernel_2d, *outputs))  # the patches of one image
    b.reserve((x.shape[0], given, *outputs))
    weights = weights.reshape(group, given // group, taken, *kernel_2d).transpose(0, 3, 4, 2, 1)
    layer = Convolution(weights, size, strides, dilations, before + after, x.shape[0])
    with at("the kernel, filled out to its strides and dilations"):
        if zeros := prod(layer.filled_shape) - weights.size:
            b.reserve((zeros,))
    shift = None if bias is None else np.tile(b.weights(bias, "the bias"), layer.outputs // given)
    return _image(b.linear(b.flat(x.moved(np.moveaxis(x.array, 1, -1))), layer, shift), x, axes, given)


def _windows(b: Builder, x: Tensor, axes: Sequence[Axis]) -> tuple[Array, Array, Array]:
    """For each output and place in its window: x's entry, and whether the place is in the image, or the padded one.

    A place outside the image has the entry of the window's first place inside.
    """
    shape = (x.shape[0], *(axis.outputs for axis in axes), x.shape[1], *(axis.kernel for axis in axes))
    b.reserve(shape)
    b.require_room_to_read(x, prod(shape))
    image, *outputs, channel = np.indices(shape, sparse=True)[: len(axes) + 2]
    places, inside, padded = [], np.ones(shape, bool), np.ones(shape, bool)
    for axis, output, tap in zip(axes, outputs, np.indices(shape, sparse=True)[-len(axes) :], strict=True):
        place = output * axis.stride + tap * axis.dilation - axis.before
        inside &= (place >= 0) & (place < axis.size)
        padded &= place < axis.size + axis.after
        places.append(place.clip(0, axis.size - 1))
    taps = prod(axis.kernel for axis in axes)
    entries, inside, padded = (a.reshape(-1, taps) for a in (x.array[image, channel, *places], inside, padded))
    require(inside.any(axis=1).all(), "a window holds nothing but padding")
    return np.where(inside, entries, np.take_along_axis(entries, inside.argmax(axis=1)[:, None], 1)), inside, padded


def max_pool(b: Builder, x: Tensor, storage_order: int = 0, **window: Any) -> Tensor:
    """A balanced tree: each level compares the first half of every window's places with the second."""
    axes = window_axes(x, **window)

    def larger(first: Tensor, second: Tensor) -> Tensor:
        return Tensor(row_major(first.shape), b.graph.maximum(b.flat(first), b.flat(second)))

    return _image(b.knock_out(larger, x.moved(_windows(b, x, axes)[0].T)), x, axes, x.shape[1])


def average_pool(b: Builder, x: Tensor, count_include_pad: int = 0, **window: Any) -> Tensor:
    axes = window_axes(x, **window)
    entries, inside, padded = _windows(b, x, axes)
    terms = x.moved(entries)
    if not inside.all():
        x, zero = b.joined([x, Tensor(np.zeros((), b.dtype))])
        terms = x.moved(np.where(inside, _windows(b, x, axes)[0], zero.array))
    total = b.sums_to_average(terms)
    divisors = b.graph.constant((padded if count_include_pad else inside).sum(axis=1))
    return _image(b.graph.multiply(total, b.graph.apply("reciprocal", divisors)), x, axes, x.shape[1])


def global_average_pool(b: Builder, x: Tensor) -> Tensor:
    return average_pool(b, x, kernel_shape=x.shape[2:])


_WINDOW = {"auto_pad": TEXT, "dilations": INTS, "kernel_shape": INTS, "pads": INTS, "strides": INTS}

OPERATORS = {
    "AveragePool": Operator(average_pool, attributes=_WINDOW | {"ceil_mode": FLAG, "count_include_pad": FLAG}),
    "Conv": Operator(convolution, 2, 1, _WINDOW | {"group": INT}),
    "GlobalAveragePool": Operator(global_average_pool),
    "MaxPool": Operator(max_pool, attributes=_WINDOW | {"ceil_mode": FLAG, "storage_order": FLAG}, outputs=2),
}
