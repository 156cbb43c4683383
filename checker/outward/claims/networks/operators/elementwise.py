"""Arithmetic, element by element. Integers, and floats whose result is exact, are folded before they come here."""

from fractions import Fraction
from functools import partial, reduce

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.float32_chains import SUM_ROUNDINGS, VALUE_LIMIT, Chains
from outward.claims.networks.operators.signature import FLAG, FLOAT, MANY, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor, arranged, broadcast
from outward.errors import require
from outward.kernel.graph.nodes import Node


def add(b: Builder, x: Tensor, y: Tensor, sign: int = 1) -> Tensor:
    """x + sign·y. A stored addend becomes the bias of a layer that has none."""
    if x.node is None and sign == 1:
        x, y = y, x
    if x.node is not None and y.node is None:
        layout, shift = b.layout(x, y), sign * b.weights(y)
        if not shift.any():
            return b.unchanged(x, layout.shape)
        joins = x.node in b.unbiased and x.array.size == layout.size and x.is_permutation()
        if joins and not (b.chains and np.abs(shift).max() > VALUE_LIMIT):  # a huge mask has its own bound
            return Tensor(layout, b.linear(*b.unbiased[x.node], arranged(Tensor(shift), layout).array))

    def total(p: Node, q: Node) -> Node:
        if b.chains and b.chains.is_constant(q):
            return b.chains.shifted(p, q, [1, sign])
        if b.chains and b.chains.is_constant(p):
            return b.chains.shifted(q, p, [sign, 1])
        if b.chains:
            return b.chains.total([p, q], [1, sign], SUM_ROUNDINGS)
        exact = b.graph.sum([p, q], [1, sign])
        return float32.rounded(exact, 1) if b.rounds else exact

    return b.each(total, x, y)


def subtract(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return add(b, x, y, -1)


def sum_of(b: Builder, *addends: Tensor, divisor: int = 1) -> Tensor:
    """Sum and Mean, in any order. Two of the roundings are for the division."""
    if len(addends) <= 2 and divisor == 1:
        return reduce(partial(add, b), addends)

    def total(*nodes: Node) -> Node:
        signs, roundings = [1] * len(nodes), len(nodes) + 2
        if b.chains:
            result = b.chains.total(nodes, signs, roundings)
        else:
            result = float32.summed(list(nodes), roundings) if b.rounds else b.graph.sum(nodes, signs)
        if b.rounds and divisor > 1:  # the sum's slips are about to shrink, and the quotient's do not
            return float32.rounded(result * Fraction(1, divisor), 0, Fraction(divisor))
        return result * Fraction(1, divisor)

    return b.each(total, *addends)


def mean_of(b: Builder, *addends: Tensor) -> Tensor:
    return sum_of(b, *addends, divisor=len(addends))


def _is_constant(chains: Chains, x: Tensor) -> bool:
    return x.node is None or chains.is_constant(x.node)


def _unchanged(b: Builder, x: Tensor, scale: Tensor) -> Tensor | None:
    """x itself, for a stored scale of 1. An optimizing runtime removes that node, so it must not hide a pattern."""
    if not (b.chains and x.node and scale.node is None and (b.weights(scale) == 1).all()):
        return None
    return b.unchanged(x, b.layout(x, scale).shape)


def multiply(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    x, y = (y, x) if x.node is None else (x, y)
    if same := _unchanged(b, x, y):
        return same
    if chains := b.chains:
        x, y = (x, y) if _is_constant(chains, y) else (y, x)
        if _is_constant(chains, y):
            return b.each(lambda p, scale: chains.scaled(p, scale, 1, scale), x, y)
    is_square = x.node is not None and x.node is y.node and np.array_equal(x.array, y.array)
    y = b.operand(y)
    if y.node is None:
        return _product(b, x, y, 1, Fraction(np.abs(b.weights(y)).max()))
    if is_square and b.chains:  # format 1 gave each factor its own noise
        return _product(b, y, y, 1, Fraction(1))
    return _product(b, b.operand(x), y, 1, Fraction(1))


def divide(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """A runtime may multiply by the reciprocal, which is two roundings."""
    require(y.node is not None or y.array.all(), "the divisor holds a zero")
    if same := _unchanged(b, x, y):
        return same
    y = b.operand(y)
    if (chains := b.chains) and _is_constant(chains, y):
        return b.each(lambda p, q: chains.scaled(p, b.graph.apply("reciprocal", q), 2, q), x, y)
    inverse = b.each(lambda node: b.graph.apply("reciprocal", node), y)
    if y.node is None:
        return _product(b, x, inverse, 2, 1 / Fraction(np.abs(b.weights(y)).min()))
    return _product(b, b.operand(x), b.operand(inverse), 2, Fraction(1))


def _product(b: Builder, x: Tensor, y: Tensor, roundings: int, gain: Fraction) -> Tensor:
    """`gain` bounds |y|, unless x has been through `operand`."""
    exact = b.each(b.graph.multiply, x, y)
    return b.each(lambda node: float32.rounded(node, roundings, gain), exact) if b.rounds else exact


def negate(b: Builder, x: Tensor) -> Tensor:
    return b.each(lambda node: -node, x)


def absolute(b: Builder, x: Tensor) -> Tensor:
    return b.each(partial(b.graph.apply, "abs"), x)


def largest_of(b: Builder, *operands: Tensor) -> Tensor:
    """Max. Like Min, Abs and Neg it is exact in float32. A stored −∞ is no bound, and a stored 0 makes it a ReLU."""
    shape = broadcast(*(x.shape for x in operands))
    b.reserve(shape)
    kept = [x for x in operands if x.node or (x.array != -np.inf).any()]  # `folding` takes the case of constants alone
    result, *others = sorted(kept, key=lambda x: x.node is None)
    for other in others:
        is_zero = other.node is None and not other.array.any()
        result = b.call("Relu", result) if is_zero else b.each(b.graph.maximum, other, result)
    return result.moved(np.broadcast_to(result.array, shape))


def smallest_of(b: Builder, *operands: Tensor) -> Tensor:
    return b.call("Neg", largest_of(b, *(b.call("Neg", x) for x in operands)))


def batch_normalization(
    b: Builder,
    x: Tensor,
    *parameters: Tensor,
    epsilon: float = float(np.float32(1e-5)),
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Tensor:
    """x·scale + shift, where scale = weight/√(variance + ε) and shift = bias − mean·scale are nodes."""
    require(spatial and not training_mode, "only inference with spatial = 1 is supported")
    require(len(x.shape) >= 2, "the input needs a batch axis and a channel axis")
    require(all(p.shape == x.shape[1:2] for p in parameters), "each parameter needs one value for each channel")
    weight, bias, mean, variance = (b.weights(p, "a parameter") for p in parameters)
    require((variance > -epsilon).all(), "variance + epsilon is not positive")
    graph, constant = b.graph, b.graph.constant
    deviation = graph.apply("sqrt", graph.sum([constant(variance), constant(np.full(len(mean), epsilon))], [1, 1]))
    scale = graph.multiply(constant(weight), graph.apply("reciprocal", deviation))
    shift = graph.sum([constant(bias), graph.multiply(constant(mean), scale)], [1, -1])

    layout = b.layout(x)
    node = b.flat(arranged(x, layout))
    channel = arranged(Tensor(np.arange(len(mean)).reshape(-1, *[1] * (len(x.shape) - 2))), layout).array
    y = graph.sum([graph.multiply(node, graph.gather(scale, channel)), graph.gather(shift, channel)], [1, 1])
    if b.rounds:
        sizes = float32.batch_normalization_sizes(weight, bias, mean, variance, epsilon)
        y = (b.chains.normalized if b.chains else float32.normalized)(y, node, channel, sizes)
    return Tensor(layout, y)


_NORMALIZATION = {"epsilon": FLOAT, "momentum": FLOAT, "spatial": FLAG, "training_mode": FLAG}

OPERATORS = {
    "Abs": Operator(absolute),
    "Add": Operator(add, 2),
    "BatchNormalization": Operator(batch_normalization, 5, 0, _NORMALIZATION),
    "Div": Operator(divide, 2),
    "Max": Operator(largest_of, 1, MANY),
    "Mean": Operator(mean_of, 1, MANY),
    "Min": Operator(smallest_of, 1, MANY),
    "Mul": Operator(multiply, 2),
    "Neg": Operator(negate),
    "Sub": Operator(subtract, 2),
    "Sum": Operator(sum_of, 1, MANY),
}
