"""Operators that repeat, split, pick and place elements, by constant indices."""

from collections.abc import Sequence

import numpy as np

from outward.claims.networks.operators.masks import select
from outward.claims.networks.operators.movement import checked_axes
from outward.claims.networks.operators.signature import FLAG, INT, INTS, MANY, TEXT, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor, broadcast, row_major
from outward.errors import require
from outward.kernel.arithmetic.rounding import Array

# For each reduction of a scatter: its operator, and the value that changes nothing, if one is needed.
_REDUCTIONS = {
    "mean": ("ReduceSum", 0),
    "add": ("ReduceSum", 0),
    "mul": ("ReduceProd", 1),
    "max": ("ReduceMax", None),
    "min": ("ReduceMin", None),
}


def expand(b: Builder, x: Tensor, shape: Tensor) -> Tensor:
    sizes = broadcast(x.shape, tuple(shape.integers("the shape")))
    b.reserve(sizes)
    return x.moved(np.broadcast_to(x.array, sizes))


def tile(b: Builder, x: Tensor, repeats: Tensor) -> Tensor:
    times = repeats.integers("repeats")
    require(len(times) == len(x.shape) and min(times, default=0) >= 0, "repeats needs a count for each axis")
    b.reserve([max(size, 1) * time for size, time in zip(x.shape, times, strict=True)])
    return x.moved(np.tile(x.array, times))


def split(
    b: Builder, x: Tensor, sizes: Tensor | None = None, *, outputs: int, axis: int = 0, num_outputs: int | None = None
) -> list[Tensor]:
    [axis] = checked_axes([axis], len(x.shape))
    length = x.shape[axis]
    if sizes is not None:
        require(sizes.is_integer() and sizes.shape == (outputs,), "split must be one constant size for each output")
        lengths = sizes.array.tolist()
    else:
        require(num_outputs == outputs if num_outputs is not None else length % outputs == 0, "the parts are not even")
        longest = -(-length // outputs)
        lengths = [longest] * (outputs - 1) + [length - longest * (outputs - 1)]
    return pieces(x, lengths, axis)


def pieces(x: Tensor, lengths: Sequence[int], axis: int) -> list[Tensor]:
    fitting = min(lengths, default=-1) >= 0 and sum(lengths) == x.shape[axis]
    require(fitting, f"the parts do not make up an axis of {x.shape[axis]}")
    return [x.moved(part) for part in np.split(x.array, np.cumsum(lengths)[:-1], axis)]


def triangle(b: Builder, x: Tensor, k: Tensor | None = None, upper: int = 1) -> Tensor:
    """Trilu."""
    require(len(x.shape) >= 2 and (k is None or k.is_integer()), "it needs matrices, and a constant integer k")
    rows, columns = np.indices(x.shape[-2:], sparse=True)
    diagonal = rows + min(max(int(k.scalar("k")) if k else 0, -rows.size), columns.size)
    kept = columns >= diagonal if upper else columns <= diagonal
    return select(b, Tensor(kept), x, b.filler(x, 0))


def compress(b: Builder, x: Tensor, condition: Tensor, axis: int | None = None) -> Tensor:
    require(condition.node is None and condition.array.ndim == 1, "the condition must be a constant list")
    x = x.moved(x.array.ravel()) if axis is None else x
    return b.call("Gather", x, Tensor(np.flatnonzero(condition.array)), axis=axis or 0)


def _blocks(x: Tensor, blocksize: int, mode: str) -> tuple[int, ...]:
    require(len(x.shape) == 4 and x.array.size, "the input must be images")
    require(0 < blocksize <= x.array.size and mode in ("DCR", "CRD"), "it needs a blocksize, and mode DCR or CRD")
    return x.shape


def depth_to_space(b: Builder, x: Tensor, blocksize: int = 0, mode: str = "DCR") -> Tensor:
    images, channels, rows, columns = _blocks(x, blocksize, mode)
    require(channels % blocksize**2 == 0, "the channels do not divide into blocks")
    if mode == "DCR":
        parts = x.array.reshape(images, blocksize, blocksize, -1, rows, columns).transpose(0, 3, 4, 1, 5, 2)
    else:
        parts = x.array.reshape(images, -1, blocksize, blocksize, rows, columns).transpose(0, 1, 4, 2, 5, 3)
    return x.moved(parts.reshape(images, -1, rows * blocksize, columns * blocksize))


def space_to_depth(b: Builder, x: Tensor, blocksize: int = 0, mode: str = "DCR") -> Tensor:
    images, channels, rows, columns = _blocks(x, blocksize, mode)
    require(rows % blocksize == columns % blocksize == 0, "the image does not divide into blocks")
    rows, columns = rows // blocksize, columns // blocksize
    parts = x.array.reshape(images, channels, rows, blocksize, columns, blocksize)
    parts = parts.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return x.moved(parts.reshape(images, -1, rows, columns))


def _in_range(indices: Array, sizes: Array | int) -> Array:
    require(((-sizes <= indices) & (indices < sizes)).all(), "an index is out of range")
    return indices


def _element_places(x: Tensor, indices: Tensor, axis: int) -> Array:
    """For each index, the row-major place in x that it names, with its own position on the other axes."""
    [axis] = checked_axes([axis], len(x.shape))
    require(indices.is_integer() and len(indices.shape) == len(x.shape), "the indices must be constants of its rank")
    others = (n <= size for other, (n, size) in enumerate(zip(indices.shape, x.shape, strict=True)) if other != axis)
    require(all(others), "the indices do not fit the input")
    position = list(np.indices(indices.shape, sparse=True))
    position[axis] = _in_range(indices.array, x.shape[axis])
    return row_major(x.shape)[tuple(position)]


def _slice_places(b: Builder, x: Tensor, indices: Tensor, batches: int) -> Array:
    """For each row of indices, the row-major places of the slice of x that it names."""
    require(indices.is_integer() and 0 <= batches < len(indices.shape), "the indices must be constant rows")
    *rows, depth = indices.shape
    fitting = 0 < depth <= len(x.shape) - batches and x.shape[:batches] == indices.shape[:batches]
    require(fitting, "the indices do not fit the input")
    b.reserve((*rows, *x.shape[batches + depth :]))
    named = np.moveaxis(_in_range(indices.array, np.array(x.shape[batches : batches + depth])), -1, 0)
    return np.asarray(row_major(x.shape)[*np.indices(rows, sparse=True)[:batches], *named])


def gather_elements(b: Builder, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return x.moved(x.array.ravel()[_element_places(x, indices, axis)])


def gather_slices(b: Builder, x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    return x.moved(x.array.ravel()[_slice_places(b, x, indices, batch_dims)])


def scatter_elements(
    b: Builder, x: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: str = "none"
) -> Tensor:
    return _scattered(b, x, _element_places(x, indices, axis), updates, reduction)


def scatter_slices(b: Builder, x: Tensor, indices: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    return _scattered(b, x, _slice_places(b, x, indices, 0), updates, reduction)


def _scattered(b: Builder, x: Tensor, places: Array, updates: Tensor, reduction: str) -> Tensor:
    require(updates.shape == places.shape, "the updates do not fit the indices")
    require(reduction == "none" or reduction in _REDUCTIONS, f"the reduction {reduction!r} is not supported")
    require(reduction != "mean" or b.type_of(x).kind == "f", "a mean of integers is not supported")
    if not places.size:
        return x
    places, updates = places.ravel(), updates.moved(updates.array.ravel())
    if reduction == "none":
        require(len(np.unique(places)) == len(places), "an index is repeated, so the result is not defined")
    else:
        terms = np.unique(places, return_counts=True)[1] + 1
        places, updates = _combined(b, x, places, updates, *_REDUCTIONS[reduction])
        updates = b.call("Div", updates, Tensor(terms.astype(b.type_of(x)))) if reduction == "mean" else updates
    x, updates = b.joined([x, updates])
    result = x.array.flatten()
    result[places] = updates.array
    return x.moved(result.reshape(x.shape))


def _combined(
    b: Builder, x: Tensor, places: Array, updates: Tensor, op: str, neutral: int | None
) -> tuple[Array, Tensor]:
    """Each place that is updated, and the reduction of a row that holds its old value and its updates."""
    order = np.argsort(places, kind="stable")
    targets, starts, rows = np.unique(places[order], return_index=True, return_inverse=True)
    columns = np.arange(len(places)) - starts[rows] + 1
    shape = (len(targets), int(columns.max()) + 1)
    b.reserve(shape)
    x, updates, filler = b.joined([x, updates, b.filler(x if x.node is None else updates, neutral or 0)])
    old = x.array.ravel()[targets]
    table = np.broadcast_to(old[:, None] if neutral is None else filler.array, shape).copy()
    table[:, 0], table[rows, columns] = old, updates.array[order]
    return targets, b.call(op, x.moved(table), Tensor(np.array([1])), keepdims=0)


_BLOCKS = {"blocksize": INT, "mode": TEXT}

OPERATORS = {
    "Compress": Operator(compress, 2, 0, {"axis": INT}),
    "DepthToSpace": Operator(depth_to_space, attributes=_BLOCKS),
    "Expand": Operator(expand, 2),
    "GatherElements": Operator(gather_elements, 2, 0, {"axis": INT}),
    "GatherND": Operator(gather_slices, 2, 0, {"batch_dims": INT}),
    "Scatter": Operator(scatter_elements, 3, 0, {"axis": INT}),
    "ScatterElements": Operator(scatter_elements, 3, 0, {"axis": INT, "reduction": TEXT}),
    "ScatterND": Operator(scatter_slices, 3, 0, {"reduction": TEXT}),
    "SpaceToDepth": Operator(space_to_depth, attributes=_BLOCKS),
    "Split": Operator(split, 1, 1, {"axis": INT, "num_outputs": INT}, MANY, moved_at=13, moved={"split": INTS}),
    "Tile": Operator(tile, 2),
    "Trilu": Operator(triangle, 1, 1, {"upper": FLAG}),
}
