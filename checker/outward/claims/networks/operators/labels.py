"""Class labels: the place of the largest score, and tables that name it. A label is a node of whole numbers."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from outward.claims.networks.operators.movement import checked_axes
from outward.claims.networks.operators.signature import FLAG, INT, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor
from outward.errors import require
from outward.kernel.arithmetic.linear_maps import Matrix

INT64 = np.dtype(np.int64)


def place_of_extreme(
    largest: bool, b: Builder, x: Tensor, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Tensor:
    """ArgMax and ArgMin. Of equal scores the first wins, so they are read backwards to select the last."""
    [axis] = checked_axes([axis], len(x.shape))
    require(x.array.size, "the input is empty")
    direction = -1 if select_last_index else 1
    scores, places = x.moved(np.moveaxis(x.array, axis, 0)[::direction]), np.arange(x.shape[axis])[::direction]
    if x.node is None or len(places) == 1:
        winner = Tensor(np.asarray(places[(np.argmax if largest else np.argmin)(scores.array, axis=0)], INT64))
    else:
        winner = _tournament(b, scores if largest else b.call("Neg", scores), places)
    return winner.moved(np.expand_dims(winner.array, axis) if keepdims else winner.array)


def _tournament(b: Builder, scores: Tensor, names: np.ndarray) -> Tensor:
    """Neighbours along the first axis meet, and the second wins only if it is larger. Arithmetic on names is exact."""
    b.require_room_to_read(scores)
    graph, most = b.graph, int(names.max())
    places = Tensor(np.broadcast_to(names.astype(np.float64), scores.array.T.shape).T)
    places = Tensor(np.arange(places.array.size).reshape(places.shape), graph.constant(places.array))
    while (paired := len(scores.array) // 2 * 2) > 0:
        parts = (slice(0, paired, 2), slice(1, paired, 2), slice(paired, None))
        first, second, odd = (scores.moved(scores.array[part]) for part in parts)
        first_place, second_place, odd_place = (places.moved(places.array[part]) for part in parts)
        place = b.each(
            lambda wins, p, q: graph.sum([p, graph.multiply(wins, graph.sum([q, p], [1, -1]))], [1, 1]),
            b.call("Less", first, second),
            first_place,
            second_place,
        )
        best = b.each(graph.maximum, first, second) if len(scores.array) > 2 else first
        scores, places = b.call("Concat", best, odd, axis=0), b.call("Concat", place, odd_place, axis=0)
    return _whole(b, places.moved(places.array[0]), 0, most)


def _whole(b: Builder, x: Tensor, least: int, most: int) -> Tensor:
    node = b.flat(x)
    b.ranges[node] = (least, most)
    return Tensor(np.arange(node.size).reshape(x.shape), node).typed(INT64)


def looked_up(b: Builder, entries: Sequence[int] | np.ndarray, index: Tensor) -> Tensor:
    """table[index] for a computed index: the first entry, plus each later difference that the index has reached."""
    require(len(entries) <= 2**22, "the table is too long")
    table = np.asarray(entries).tolist()
    least, most = b.ranges.get(index.node, (-1, 0))  # type: ignore[arg-type]
    require(least >= 0 and most < len(table), "a computed index must come from ArgMax or ArgMin, and fit its table")
    require(max(map(abs, table)) <= 2**52, "a label is too large")
    if table == list(range(len(table))):
        return index
    halves = np.arange(len(table) - 1) + 0.5
    reached = b.call("Less", Tensor(halves.astype(np.float32)), Tensor(index.array[..., None], index.node))
    rises, first = np.diff(table).astype(np.float64)[:, None], np.full(index.array.size, float(table[0]))
    node = b.graph.linear(b.flat(reached), Matrix(rises, index.array.size), first)
    return _whole(b, Tensor(np.arange(node.size).reshape(index.shape), node), min(table), max(table))


def named(b: Builder, op: str, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Tensor | None:
    """A Gather from a list of labels, by computed indices."""
    if op != "Gather" or not (inputs[1].node and inputs[0].is_integer() and len(inputs[0].shape) == 1):
        return None
    checked_axes([attributes.get("axis", 0)], 1)
    return looked_up(b, inputs[0].array, inputs[1]).typed(inputs[0].array.dtype)


_ATTRIBUTES = {"axis": INT, "keepdims": FLAG, "select_last_index": FLAG}

OPERATORS = {
    "ArgMax": Operator(partial(place_of_extreme, True), attributes=_ATTRIBUTES),
    "ArgMin": Operator(partial(place_of_extreme, False), attributes=_ATTRIBUTES),
}
