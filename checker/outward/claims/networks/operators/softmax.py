"""Softmax and LogSoftmax. In float32 a runtime is assumed to subtract each row's largest score first."""

from fractions import Fraction
from functools import partial
from math import prod

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.operators.movement import checked_axes
from outward.claims.networks.operators.signature import INT, Operator
from outward.claims.networks.operators.tensors import MINUS_INFINITY, Builder, Shape, Tensor, arranged, row_major
from outward.errors import require
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.nodes import Node

ABSOLUTE_ERROR = 2.0**-120  # of a probability: exponentials that underflow, or are clamped just before they do


def relative_error(scores: int) -> float:
    """Of a probability, for a row of that many scores (lemma `float32-softmax`)."""
    return float32.gamma(2 * scores + 160)


def _log_probabilities(b: Builder, rows: Tensor) -> Node:
    """The log-softmax of each row, with some finite value where the score is −∞.

    If a row has k such scores, they and its first finite score x each stand as x − log(k + 1), so that the sum of
    exponentials is exactly what it was.
    """
    graph, length, hidden = b.graph, rows.shape[1], rows.minus_infinities()
    if not hidden.any():
        return graph.log_softmax(b.flat(rows), length)
    require(not hidden.all(axis=1).any(), "every score of a row is −∞")
    first = (~hidden).argmax(axis=1, keepdims=True)
    copies = np.where(hidden | (np.arange(length) == first), hidden.sum(axis=1, keepdims=True), 0)
    shift = graph.gather(graph.apply("log", graph.constant(np.arange(1, length + 1))), copies)
    finite = b.flat(rows.moved(np.where(hidden, np.take_along_axis(rows.array, first, 1), rows.array)))
    # Only the first finite score needs its shift back. The copies keep theirs, and are dropped by the caller.
    return graph.log_softmax(finite - shift, length) + shift


def _softmax(b: Builder, rows: Tensor) -> Tensor:
    graph, hidden = b.graph, rows.minus_infinities()
    y = graph.apply("exp", _log_probabilities(b, rows))
    if hidden.any():
        y = graph.multiply(-graph.known_at_least(-y, graph.node(-1)), graph.constant(~hidden))
    if b.rounds:
        y = float32.plus(y, graph.noise(y, relative_error(rows.shape[1]), ABSOLUTE_ERROR, float32.LARGEST))
    return Tensor(row_major(rows.shape), y)


def _log_softmax(b: Builder, rows: Tensor) -> Tensor:
    """(x − max) − log Σ. Both parts are at most 0, so each of their roundings is relative to the result."""
    y = _log_probabilities(b, rows)
    if b.rounds:
        error = float(2 * Fraction(relative_error(rows.shape[1])))
        y = float32.plus(y, b.graph.noise(y, float32.gamma(20), error, float32.LARGEST))
    return Tensor(np.where(rows.minus_infinities(), MINUS_INFINITY, row_major(rows.shape)), y)


def rows_of(shape: Shape, opset: int, axis: int | None) -> Array:
    """The row-major places, with a row for each distribution. Before opset 13, that is everything from `axis` on."""
    [axis] = checked_axes([(-1 if opset >= 13 else 1) if axis is None else axis], len(shape))
    if opset < 13:
        return row_major(shape).reshape(-1, prod(shape[axis:]))
    return np.moveaxis(row_major(shape), axis, -1).reshape(-1, shape[axis])


def along_axis(logarithm: bool, b: Builder, x: Tensor, opset: int, axis: int | None = None) -> Tensor:
    require(x.array.size, "the input is empty")
    b.require_room_to_read(x)
    places = rows_of(x.shape, opset, axis)
    y = (_log_softmax if logarithm else _softmax)(b, x.moved(x.array.ravel()[places]))
    in_order = arranged(y, places)
    return in_order.moved(in_order.array.reshape(x.shape))


OPERATORS = {
    "LogSoftmax": Operator(partial(along_axis, True), attributes={"axis": INT}, versioned=True),
    "Softmax": Operator(partial(along_axis, False), attributes={"axis": INT}, versioned=True),
}
