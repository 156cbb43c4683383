"""Convolutions that are rewritten as others: transposed ones, those of volumes, and those with computed weights."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from outward.claims.networks.operators.signature import INT, INTS, TEXT, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor
from outward.claims.networks.operators.windows import Axis, convolution_axes
from outward.errors import require


def _padded(b: Builder, x: Tensor, widths: Mapping[int, tuple[int, int]]) -> Tensor:
    """With zeros before and after some axes."""
    pads = np.array(list(widths.values()), np.int64).T.ravel()
    return b.call("Pad", x, Tensor(pads), None, Tensor(np.array(list(widths))))


def _places(axis: Axis) -> np.ndarray:
    """For each output and tap, the place in the padded image."""
    return np.arange(axis.outputs)[:, None] * axis.stride + np.arange(axis.kernel) * axis.dilation


def unusual_convolution(b: Builder, op: str, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Tensor | None:
    """A Conv that is not of images with stored weights and bias."""
    if op != "Conv" or (len(inputs[0].shape) <= 4 and not any(x and x.node for x in inputs[1:])):
        return None
    x, w, bias = inputs[0], inputs[1], inputs[2] if len(inputs) > 2 else None
    window = dict(attributes)
    group = window.pop("group", 1)
    axes = convolution_axes(x, w, bias, group, window)
    return (_by_patches if w.node or (bias and bias.node) else _by_slices)(b, x, w, bias, group, axes)


def _by_slices(b: Builder, x: Tensor, w: Tensor, bias: Tensor | None, group: int, axes: list[Axis]) -> Tensor:
    """Along the first axis, each window becomes an image of its own, with a channel for each channel and tap."""
    depth, *rest = axes
    images, channels, _, *image = x.shape
    x = _padded(b, x, {2: (depth.before, depth.after)})
    b.reserve((images, depth.outputs, channels, depth.kernel, *image))
    slices = x.array[:, :, _places(depth)].swapaxes(1, 2).reshape(images * depth.outputs, -1, *image)
    y = b.call(
        "Conv",
        x.moved(slices),
        w.moved(w.array.reshape(len(w.array), -1, *w.shape[3:])),
        bias,
        group=group,
        strides=[axis.stride for axis in rest],
        dilations=[axis.dilation for axis in rest],
        pads=[axis.before for axis in rest] + [axis.after for axis in rest],
    )
    return y.moved(y.array.reshape(images, depth.outputs, *y.shape[1:]).swapaxes(1, 2))


def _by_patches(b: Builder, x: Tensor, w: Tensor, bias: Tensor | None, group: int, axes: list[Axis]) -> Tensor:
    """For each group, the matrix of weights times that of the patches. A bias is the weight of a row of ones."""
    x = _padded(b, x, {number: (axis.before, axis.after) for number, axis in enumerate(axes, 2)})
    outputs, taps = [axis.outputs for axis in axes], [axis.kernel for axis in axes]
    b.reserve((*x.shape[:2], *taps, *outputs))
    grid = np.indices((*taps, *outputs), sparse=True)
    places: list[Any] = [_places(axis)[grid[len(axes) + number], grid[number]] for number, axis in enumerate(axes)]
    patches = x.moved(x.array[:, :, *places].reshape(len(x.array), group, -1, prod(outputs)))
    weights = w.moved(w.array.reshape(group, len(w.array) // group, -1))
    if bias:
        patches = b.call("Pad", patches, Tensor(np.array([0, 1])), b.filler(patches, 1), Tensor(np.array([2])))
        weights = b.call("Concat", weights, bias.moved(bias.array.reshape(group, -1, 1)), axis=2)
    y = b.call("MatMul", weights, patches)
    return y.moved(y.array.reshape(len(x.array), len(w.array), *outputs))


def transposed_convolution(
    b: Builder,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    opset: int,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    **cropping: Any,
) -> Tensor:
    """y[q·stride + p] = Σ x[q − t]·w[t·stride + p]: a convolution of stride 1, with a channel for each phase p."""
    rank = len(x.shape) - 2
    require(len(w.shape) == len(x.shape) and 1 <= rank <= 3, "it needs an input and weights of 1 to 3 image axes")
    require(x.array.size and w.array.size, "an operand is empty")
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    require(
        len(strides) == len(dilations) == rank and min(*strides, *dilations) > 0, "strides and dilations do not fit"
    )
    require(kernel_shape in (None, list(w.shape[2:])), "kernel_shape is not that of the weights")
    require(group > 0 and x.shape[1] == w.shape[0] and x.shape[1] % group == 0, "the channels do not fit the weights")
    channels, phases = w.shape[1] * group, prod(strides)
    require(bias is None or bias.shape == (channels,), "the bias needs one value for each channel")

    reaches = [(size - 1) * dilation + 1 for size, dilation in zip(w.shape[2:], dilations, strict=True)]
    crops = _crops(x.shape[2:], reaches, strides, opset, **cropping)
    kernel = _phased(b, w, group, strides, dilations, reaches)
    before = [taps - 1 for taps in kernel.shape[2:]]
    after = [
        max(-(-crop.stop // stride) - size, 0) for crop, stride, size in zip(crops, strides, x.shape[2:], strict=True)
    ]
    y = b.call("Conv", x, kernel, bias and bias.moved(bias.array.repeat(phases)), group=group, pads=before + after)

    coarse = y.shape[2:]
    interleaving = [place for axis in range(rank) for place in (2 + rank + axis, 2 + axis)]
    fine = y.array.reshape(len(x.array), channels, *strides, *coarse).transpose(0, 1, *interleaving)
    return y.moved(fine.reshape(len(x.array), channels, *np.multiply(coarse, strides))[:, :, *crops])


def _phased(
    b: Builder, w: Tensor, group: int, strides: Sequence[int], dilations: Sequence[int], reaches: Sequence[int]
) -> Tensor:
    """The weights of that convolution, filled out with zeros to a whole number of strides."""
    taken, given, rank = w.shape[0] // group, w.shape[1], len(strides)
    taps = [-(-reach // stride) for reach, stride in zip(reaches, strides, strict=True)]
    filled = (*w.shape[:2], *(count * stride for count, stride in zip(taps, strides, strict=True)))
    b.reserve(filled)
    w, zero = b.joined([w, b.filler(w, 0)])
    spread = np.full(filled, zero.array)
    spread[:, :, *map(slice, [0] * rank, reaches, dilations)] = w.array
    split = spread.reshape(group, taken, given, *(size for pair in zip(taps, strides, strict=True) for size in pair))
    tap_axes, phase_axes = range(3, 3 + 2 * rank, 2), range(4, 3 + 2 * rank, 2)
    ordered = np.flip(split, tuple(tap_axes)).transpose(0, 2, *phase_axes, 1, *tap_axes)
    return w.moved(ordered.reshape(-1, taken, *taps))


def _crops(
    image: Sequence[int],
    reaches: Sequence[int],
    strides: Sequence[int],
    opset: int,
    auto_pad: str = "NOTSET",
    pads: Sequence[int] | None = None,
    output_padding: Sequence[int] | None = None,
    output_shape: Sequence[int] | None = None,
) -> list[slice]:
    """The part of the whole result that is kept, along each axis."""
    rank, same = len(image), auto_pad.startswith("SAME")
    require(auto_pad in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"auto_pad {auto_pad!r} is unknown")
    require(auto_pad == "NOTSET" or not any(pads or ()), "auto_pad cannot go with pads")
    pads, extras = pads or [0] * (2 * rank), output_padding or [0] * rank
    fitting = len(pads) == 2 * rank and len(extras) == rank and len(output_shape or image) == rank
    require(fitting and min(*pads, *extras) >= 0, f"pads, output_padding and output_shape must fit {rank} axes")
    crops = []
    for axis, (size, reach, stride) in enumerate(zip(image, reaches, strides, strict=True)):
        whole = (size - 1) * stride + reach + extras[axis]
        start, length = pads[axis], whole - pads[axis] - pads[rank + axis]
        if output_shape or same:
            length = output_shape[axis] if output_shape else size * stride
            cut = max(whole - length, 0)
            agreed = (output_shape or length <= whole) and (opset >= 11 or cut % 2 == 0)
            require(agreed, "runtimes disagree on this padding; give the pads explicitly")
            start = cut // 2 if auto_pad == "SAME_UPPER" else cut - cut // 2
        require(length > 0, "the pads leave nothing")
        crops.append(slice(start, start + length))
    return crops


_LISTS = ("dilations", "kernel_shape", "output_padding", "output_shape", "pads", "strides")
_ATTRIBUTES = {"auto_pad": TEXT, "group": INT} | dict.fromkeys(_LISTS, INTS)

OPERATORS = {"ConvTranspose": Operator(transposed_convolution, 2, 1, _ATTRIBUTES, versioned=True)}
