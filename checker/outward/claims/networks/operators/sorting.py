"""TopK, which exporters also write for a sort."""

from collections.abc import Iterator

import numpy as np

from outward.claims.networks.operators.movement import checked_axes
from outward.claims.networks.operators.signature import FLAG, INT, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor
from outward.errors import require
from outward.kernel.arithmetic.rounding import Array


def top_k(
    b: Builder, x: Tensor, k: Tensor, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor | None]:
    """The places are given only for a constant. Of equal values, the first comes first."""
    [axis], kept = checked_axes([axis], len(x.shape)), k.scalar("k")
    require(k.is_integer() and 0 < kept <= x.shape[axis] and x.array.size, "k must be from 1 to the axis's length")
    require(sorted or kept == 1, "with sorted = 0, the order of its result is not defined")
    if x.node is None:
        ranks = np.unique(x.array, return_inverse=True)[1].reshape(x.shape)
        order = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(np.arange(kept), axis)
        return x.moved(np.take_along_axis(x.array, order, axis)), Tensor(order.astype(np.int64))
    if kept == 1:
        return b.call("ReduceMax" if largest else "ReduceMin", x, Tensor(np.array([axis]))), None
    b.require_room_to_read(x)
    values = x.moved(np.moveaxis(x.array, axis, 0))
    for firsts, seconds in _comparators(x.shape[axis]):
        pair = values.moved(values.array[firsts]), values.moved(values.array[seconds])
        values, lower, higher = b.joined([values, b.each(b.graph.minimum, *pair), b.each(b.graph.maximum, *pair)])
        values.array[firsts], values.array[seconds] = lower.array, higher.array
    return values.moved(np.moveaxis(values.array[:: -1 if largest else 1][:kept], 0, axis)), None


def _comparators(length: int) -> Iterator[tuple[Array, Array]]:
    """The rounds of a bitonic sort in which every comparison puts the smaller value first.

    The missing places up to a power of two would hold +∞ and never move, so their comparisons are left out.
    """
    places = np.arange(length)
    for stage in range((length - 1).bit_length()):
        for flipped in [(2 << stage) - 1, *(1 << bit for bit in reversed(range(stage)))]:
            partners = places ^ flipped
            compared = (places < partners) & (partners < length)
            yield places[compared], partners[compared]


_ATTRIBUTES = {"axis": INT, "largest": FLAG, "sorted": FLAG}

OPERATORS = {"TopK": Operator(top_k, 2, 0, _ATTRIBUTES, outputs=2, moved_at=10, moved={"k": INT})}
