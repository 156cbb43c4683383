"""Sequences of tensors, as torch writes `split`, `unbind` and `stack` when a shape is dynamic."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outward.claims.networks.operators.indexing import pieces
from outward.claims.networks.operators.movement import checked_axes
from outward.claims.networks.operators.signature import FLAG, INT, MANY, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor
from outward.errors import InputError, require

MAX_LENGTH = 4096


@dataclass(frozen=True, eq=False)
class TensorSequence(Tensor):
    """Only the operators of this module read one."""

    parts: tuple[Tensor, ...] = ()


def _sequence(b: Builder, parts: Sequence[Tensor]) -> TensorSequence:
    require(len(parts) <= MAX_LENGTH, f"a sequence has more than {MAX_LENGTH:,} tensors")
    require(not any(isinstance(part, TensorSequence) for part in parts), "a sequence holds another")
    return TensorSequence(np.empty(len(parts), object), parts=tuple(part.typed(b.type_of(part)) for part in parts))


def _parts(x: Tensor) -> tuple[Tensor, ...]:
    if not isinstance(x, TensorSequence):
        raise InputError("the input is not a sequence")
    return x.parts


def _position(position: Tensor, least: int, most: int) -> int:
    require(position.is_integer() and least <= position.scalar("the position") <= most, "the position is not in range")
    return int(position.array.flat[0])


def construct(b: Builder, *parts: Tensor, dtype: int = 0) -> Tensor:
    return _sequence(b, parts)


def split(b: Builder, x: Tensor, sizes: Tensor | None = None, axis: int = 0, keepdims: int = 1) -> Tensor:
    """A scalar in `sizes` is the length of every part but the last."""
    [axis] = checked_axes([axis], len(x.shape))
    require(sizes is None or (sizes.is_integer() and len(sizes.shape) <= 1), "split must be constant sizes")
    require(not isinstance(x, TensorSequence), "the input is a sequence")
    if sizes and sizes.shape:
        require(sizes.array.size <= MAX_LENGTH, f"a sequence has more than {MAX_LENGTH:,} tensors")
        lengths = sizes.array.tolist()
    else:
        length = int(sizes.array) if sizes else 1
        require(length > 0 and x.shape[axis] <= length * MAX_LENGTH, "the parts are empty, or too many")
        lengths = [min(length, x.shape[axis] - start) for start in range(0, x.shape[axis], length)]
    parts = pieces(x, lengths, axis)
    return _sequence(b, parts if sizes or keepdims else [part.moved(part.array.squeeze(axis)) for part in parts])


def element(b: Builder, x: Tensor, position: Tensor) -> Tensor:
    parts = _parts(x)
    return parts[_position(position, -len(parts), len(parts) - 1)]


def insert(b: Builder, x: Tensor, part: Tensor, position: Tensor | None = None) -> Tensor:
    parts = list(_parts(x))
    parts.insert(_position(position, -len(parts), len(parts)) if position else len(parts), part)
    return _sequence(b, parts)


def length(b: Builder, x: Tensor) -> Tensor:
    return Tensor(np.array(len(_parts(x)), np.int64))


def concatenate(b: Builder, x: Tensor, axis: int | None = None, new_axis: int = 0) -> Tensor:
    parts = list(_parts(x))
    require(parts and axis is not None, "it needs an axis, and a sequence that is not empty")
    for part in parts:
        b.reserve(part.shape)
    if new_axis:
        parts = [b.call("Unsqueeze", part, Tensor(np.array([axis]))) for part in parts]
    return b.call("Concat", *parts, axis=axis)


OPERATORS = {
    "ConcatFromSequence": Operator(concatenate, attributes={"axis": INT, "new_axis": FLAG}),
    "SequenceAt": Operator(element, 2),
    "SequenceConstruct": Operator(construct, 1, MANY),
    "SequenceEmpty": Operator(construct, 0, 0, {"dtype": INT}),
    "SequenceInsert": Operator(insert, 2, 1),
    "SequenceLength": Operator(length),
    "SplitToSequence": Operator(split, 1, 1, {"axis": INT, "keepdims": FLAG}),
}
