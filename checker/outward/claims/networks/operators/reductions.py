"""Sums, means, extremes, products and norms along axes."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from math import prod

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.operators.folding import MAX_LONG_INTEGERS, fitted
from outward.claims.networks.operators.movement import checked_axes
from outward.claims.networks.operators.signature import FLAG, INTS, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor, row_major
from outward.errors import require
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.graph.nodes import Node

Rule = Callable[[Builder, Tensor], Tensor]  # from a matrix to one value for each row


def reduced(
    rule: Rule, b: Builder, x: Tensor, axes: Tensor | None = None, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    """Applies a rule along the axes, which by default are all of them."""
    rank = len(x.shape)
    gone = sorted(checked_axes(axes.integers("axes"), rank)) if axes else []
    gone = gone or ([] if noop_with_empty_axes else list(range(rank)))
    kept = [axis for axis in range(rank) if axis not in gone]
    shape = [1 if axis in gone else x.shape[axis] for axis in (range(rank) if keepdims else kept)]
    if not x.array.size:
        require(rule in _OF_NOTHING, "the input is empty")
        return Tensor(np.full(shape, _OF_NOTHING[rule], b.type_of(x)))
    result = rule(b, x.moved(x.array.transpose(kept + gone).reshape(-1, prod(x.shape[axis] for axis in gone))))
    return result.moved(result.array.reshape(shape))


def _sums_exactly(rows: Tensor) -> bool:
    """Whether the rows are constant whole numbers, so few and small that their type holds every partial sum."""
    values = rows.array
    if rows.node or values.dtype.kind not in "iuf":
        return False
    limit = 2 ** np.finfo(values.dtype).nmant if values.dtype.kind == "f" else np.iinfo(values.dtype).max // 2
    return bool((values == np.trunc(values)).all() and abs(values.astype(np.float64)).sum(axis=1).max() <= limit)


def total(b: Builder, rows: Tensor) -> Tensor:
    if _sums_exactly(rows):
        return Tensor(rows.array.sum(axis=1, dtype=rows.array.dtype))
    outputs, terms = rows.shape
    return Tensor(np.arange(outputs), b.linear(b.flat(rows), Matrix(np.ones((terms, 1)), outputs)))


def mean(b: Builder, rows: Tensor) -> Tensor:
    terms = rows.shape[1]
    if rows.is_integer():
        require(rows.array.min() >= 0, "runtimes round a mean of negative integers differently")
        return b.call("Div", total(b, rows), Tensor(fitted(np.array(terms), rows.array.dtype)))
    sums = b.sums_to_average(rows)
    return Tensor(np.arange(sums.size), b.graph.multiply(sums, b.graph.node(Fraction(1, terms))))


def _exact_products(b: Builder, rows: Tensor) -> Node:
    return b.knock_out(partial(b.each, b.graph.multiply), rows.moved(rows.array.T))


def largest(b: Builder, rows: Tensor) -> Tensor:
    if rows.node is None:
        return Tensor(rows.array.max(axis=1))
    if rows.is_masked():  # −∞ gives way to any other element of its row
        rows = rows.moved(np.where(rows.minus_infinities(), rows.array.max(axis=1, keepdims=True), rows.array))
    return Tensor(np.arange(len(rows.array)), b.graph.maxima(b.flat(rows), rows.shape[1]))


def smallest(b: Builder, rows: Tensor) -> Tensor:
    if rows.node is None:
        return Tensor(rows.array.min(axis=1))
    return Tensor(np.arange(len(rows.array)), -b.graph.maxima(-b.flat(rows), rows.shape[1]))


def product(b: Builder, rows: Tensor) -> Tensor:
    """In float32 and in any order, n factors pass n − 1 roundings and 2n slips (lemma `float32-products`).

    What multiplies a slip afterwards, and each partial product, is at most Π max(1, |x|), and so Π (1 + x²).
    """
    if rows.is_integer():
        require(rows.array.size <= MAX_LONG_INTEGERS, f"a product of integers is limited to {MAX_LONG_INTEGERS:,}")
        return Tensor(fitted(rows.array.astype(object).prod(axis=1), rows.array.dtype))
    graph, factors = b.graph, rows.shape[1]
    if factors <= 2:
        first, last = rows.moved(rows.array[:, 0]), rows.moved(rows.array[:, -1])
        return b.call("Mul", first, last) if factors == 2 else first
    y = _exact_products(b, rows)
    if b.rounds:
        gain = _exact_products(b, b.each(lambda x: graph.multiply(x, x) + 1, rows))
        slips = graph.noise(gain, float(4 * factors * float32.SLIP), 0.0, float32.LARGEST / 2)
        y = float32.plus(float32.rounded(y, factors - 1), slips)
    return Tensor(np.arange(y.size), y)


def sum_of_sizes(b: Builder, rows: Tensor) -> Tensor:
    return total(b, b.call("Abs", rows))


def sum_of_squares(b: Builder, rows: Tensor) -> Tensor:
    return total(b, b.call("Mul", rows, rows))


def length(b: Builder, rows: Tensor) -> Tensor:
    """No execution makes a sum of squares negative, though its enclosure may reach below 0."""
    return b.call("Sqrt", b.call("Relu", sum_of_squares(b, rows)))


def log_of_sum(b: Builder, rows: Tensor) -> Tensor:
    return b.call("Log", total(b, rows))


def log_sum_exp(b: Builder, rows: Tensor) -> Tensor:
    """In float32 it is m + log Σ exp(x − m), where m is the largest, as runtimes compute it."""
    if not b.rounds:
        return Tensor(np.arange(len(rows.array)), b.graph.log_sum_exp(b.flat(rows), rows.shape[1]))
    top = largest(b, rows)
    shifted = b.call("Sub", rows, top.moved(top.array[:, None]))
    return b.call("Add", log_of_sum(b, b.call("Exp", shifted)), top)


def running_sum(b: Builder, x: Tensor, axis: Tensor, exclusive: int = 0, reverse: int = 0) -> Tensor:
    """CumSum, as a product with a triangle of ones."""
    require(axis.is_integer() and x.array.size, "it needs a constant axis, and an input that is not empty")
    [along] = checked_axes([int(axis.scalar("the axis"))], len(x.shape))
    direction, terms = -1 if reverse else 1, x.shape[along]
    moved = np.moveaxis(x.array, along, -1)[..., ::direction]
    rows = x.moved(moved.reshape(-1, terms))
    if _sums_exactly(rows):
        sums = Tensor(rows.array.cumsum(axis=1, dtype=rows.array.dtype) - (rows.array if exclusive else 0))
    else:
        b.reserve((terms, terms))
        ones = Matrix(np.triu(np.ones((terms, terms)), exclusive), len(rows.array))
        sums = Tensor(row_major(rows.shape), b.linear(b.flat(rows), ones))
    return sums.moved(np.moveaxis(sums.array.reshape(moved.shape)[..., ::direction], -1, along))


def global_max_pool(b: Builder, x: Tensor) -> Tensor:
    require(len(x.shape) > 2, "the input needs a batch axis, a channel axis and an image")
    return reduced(largest, b, x, Tensor(np.arange(2, len(x.shape))))


_OF_NOTHING: dict[Rule, int] = {total: 0, sum_of_sizes: 0, sum_of_squares: 0, length: 0, product: 1}


def _reduction(rule: Rule, moved_at: int = 18) -> Operator:
    flags = {"keepdims": FLAG, "noop_with_empty_axes": FLAG}
    return Operator(partial(reduced, rule), 1, 1, flags, moved_at=moved_at, moved={"axes": INTS})


OPERATORS = {
    "CumSum": Operator(running_sum, 2, 0, {"exclusive": FLAG, "reverse": FLAG}),
    "GlobalMaxPool": Operator(global_max_pool),
    "ReduceL1": _reduction(sum_of_sizes),
    "ReduceL2": _reduction(length),
    "ReduceLogSum": _reduction(log_of_sum),
    "ReduceLogSumExp": _reduction(log_sum_exp),
    "ReduceMax": _reduction(largest),
    "ReduceMean": _reduction(mean),
    "ReduceMin": _reduction(smallest),
    "ReduceProd": _reduction(product),
    "ReduceSum": _reduction(total, 13),
    "ReduceSumSquare": _reduction(sum_of_squares),
}
