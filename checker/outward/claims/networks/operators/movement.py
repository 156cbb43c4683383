"""Operators that only move elements. They treat constants and views of nodes alike."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from outward.claims.networks.operators.signature import FLAG, FLOAT, INT, INTS, MANY, TEXT, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor, count
from outward.errors import InputError, require


def checked_axes(axes: Sequence[int], rank: int) -> list[int]:
    require(all(-rank <= axis < rank for axis in axes), f"the axes {list(axes)} do not fit a tensor of rank {rank}")
    found = [axis % rank for axis in axes]
    require(len(set(found)) == len(found), f"the axes {list(axes)} repeat one")
    return found


def reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    count(shape)
    require(prod(shape) == x.array.size, f"the shape {list(x.shape)} cannot become {list(shape)}")
    return x.moved(x.array.reshape(shape))


def identity(b: Builder, x: Tensor) -> Tensor:
    return x


def dropout(
    b: Builder, x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None, seed: int = 0
) -> list[Tensor]:
    require(training is None or (training.node is None and not training.array.any()), "only inference is supported")
    return [x, Tensor(np.broadcast_to(True, x.shape))]


def shape(b: Builder, x: Tensor, start: int = 0, end: int | None = None) -> Tensor:
    return Tensor(np.array(x.shape[start:end], np.int64))


def flatten(b: Builder, x: Tensor, axis: int = 1) -> Tensor:
    require(abs(axis) <= len(x.shape), f"the axis {axis} does not fit a tensor of rank {len(x.shape)}")
    return reshaped(x, [prod(x.shape[:axis]), prod(x.shape[axis:])])


def reshape(b: Builder, x: Tensor, target: Tensor, allowzero: int = 0) -> Tensor:
    sizes = target.integers("the shape")
    if not allowzero:
        require(0 not in sizes[len(x.shape) :], "a 0 in the shape copies an axis that the input lacks")
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    if sizes.count(-1) == 1 and prod(sizes) < 0:
        sizes[sizes.index(-1)] = x.array.size // -prod(sizes)
    return reshaped(x, sizes)


def squeeze(b: Builder, x: Tensor, axes: Tensor | None = None) -> Tensor:
    if axes is None:
        return x.moved(x.array.squeeze())
    gone = checked_axes(axes.integers("axes"), len(x.shape))
    require(gone, "axes is empty, on which runtimes disagree")
    require(all(x.shape[axis] == 1 for axis in gone), f"an axis of {list(x.shape)} to squeeze is not of size 1")
    return x.moved(x.array.squeeze(tuple(gone)))


def unsqueeze(b: Builder, x: Tensor, axes: Tensor) -> Tensor:
    rank, sizes = len(x.shape) + axes.array.size, iter(x.shape)
    new = checked_axes(axes.integers("axes"), rank)
    return reshaped(x, [1 if axis in new else next(sizes) for axis in range(rank)])


def transpose(b: Builder, x: Tensor, perm: list[int] | None = None) -> Tensor:
    require(perm is None or sorted(perm) == list(range(len(x.shape))), "perm is not a permutation of the axes")
    return x.moved(x.array.transpose(perm))


def concat(b: Builder, *parts: Tensor, axis: int | None = None) -> Tensor:
    if axis is None:
        raise InputError("the attribute 'axis' is missing")
    [axis] = checked_axes([axis], len(parts[0].shape))
    others = {(len(x.shape), x.shape[:axis], x.shape[axis + 1 :]) for x in parts}
    require(len(others) == 1, f"the shapes differ outside axis {axis}")
    count([sum(x.array.size for x in parts)])
    views = b.joined(parts)
    return views[0].moved(np.concatenate([x.array for x in views], axis))


def gather(b: Builder, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    [axis] = checked_axes([axis], len(x.shape))
    require(indices.is_integer(), "the indices must be constant integers")
    require(((-x.shape[axis] <= indices.array) & (indices.array < x.shape[axis])).all(), "an index is out of range")
    b.reserve(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])
    return x.moved(x.array.take(indices.array, axis))


def sliced(
    b: Builder, x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    firsts, lasts = starts.integers("starts"), ends.integers("ends")
    chosen = checked_axes(axes.integers("axes") if axes else range(len(firsts)), len(x.shape))
    strides = steps.integers("steps") if steps else [1] * len(firsts)
    require(len(firsts) == len(lasts) == len(chosen) == len(strides), "starts, ends, axes and steps differ in length")
    slices = [slice(None)] * len(x.shape)
    for axis, start, end, step in zip(chosen, firsts, lasts, strides, strict=True):
        require(step, "a step is 0")
        require(step > 0 or end not in (2**31 - 1, 2**63 - 1), "runtimes disagree on a backward slice to INT_MAX")
        slices[axis] = slice(max(start, -x.shape[axis]), end, step)  # ONNX clamps as Python does, but for this start
    return x.moved(x.array[tuple(slices)])


def pad(
    b: Builder, x: Tensor, pads: Tensor, value: Tensor | None = None, axes: Tensor | None = None, mode: Any = "constant"
) -> Tensor:
    require(mode in ("constant", "reflect", "edge", "wrap"), f"the mode {mode!r} is unknown")
    amounts, rank = pads.integers("pads"), len(x.shape)
    chosen = checked_axes(axes.integers("axes") if axes else range(rank), rank)
    require(len(amounts) == 2 * len(chosen), "pads needs two values for each axis")
    require(x.array.size and (value is None or value.array.size == 1), "it needs a tensor to pad and a single value")
    kept, widths = [slice(None)] * rank, [(0, 0)] * rank
    for axis, before, after in zip(chosen, amounts, amounts[len(chosen) :], strict=False):
        start, end = max(-before, 0), x.shape[axis] - max(-after, 0)
        require(start < end, "negative pads remove a whole axis")
        kept[axis], widths[axis] = slice(start, end), (max(before, 0), max(after, 0))
        room = end - start - (mode == "reflect")
        require(mode in ("constant", "edge") or max(before, after) <= room, "the pads are wider than what they copy")
    x = x.moved(x.array[tuple(kept)])
    b.reserve([size + sum(width) for size, width in zip(x.shape, widths, strict=True)])
    if not any(map(any, widths)):
        return x
    if mode != "constant":
        return x.moved(np.pad(x.array, widths, mode))
    x, value = b.joined([x, value or b.filler(x, 0)])
    return x.moved(np.pad(x.array, widths, constant_values=value.array.reshape(())))


OPERATORS = {
    "Concat": Operator(concat, 1, MANY, {"axis": INT}),
    "Dropout": Operator(dropout, 1, 2, {"seed": INT}, outputs=2, moved_at=12, moved={"ratio": FLOAT}),
    "Flatten": Operator(flatten, attributes={"axis": INT}),
    "Gather": Operator(gather, 2, 0, {"axis": INT}),
    "Identity": Operator(identity),
    "Pad": Operator(pad, 2, 2, {"mode": TEXT}, moved_at=11, moved={"pads": INTS, "value": FLOAT}),
    "Reshape": Operator(reshape, 2, 0, {"allowzero": FLAG}),
    "Shape": Operator(shape, attributes={"start": INT, "end": INT}),
    "Slice": Operator(sliced, 3, 2, moved_at=10, moved={"starts": INTS, "ends": INTS, "axes": INTS}),
    "Squeeze": Operator(squeeze, 1, 1, moved_at=13, moved={"axes": INTS}),
    "Transpose": Operator(transpose, attributes={"perm": INTS}),
    "Unsqueeze": Operator(unsqueeze, 2, moved_at=13, moved={"axes": INTS}),
}
