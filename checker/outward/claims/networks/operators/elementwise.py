"""Operators that work element by element."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.operators.signature import FLAG, FLOAT, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor, arranged, broadcast
from outward.errors import require
from outward.kernel.graph.nodes import Node

MAX_INTEGERS = 4096  # integers only compute shapes and indices


def _fold(b: Builder, operation: Callable[[int, int], int], x: Tensor, y: Tensor) -> Tensor:
    require(y.is_integer() and x.array.dtype == y.array.dtype, "the operands differ in type")
    b.reserve(broadcast(x.shape, y.shape))
    left, right = np.broadcast_arrays(x.array, y.array)
    require(left.size <= MAX_INTEGERS, f"integer arithmetic is limited to {MAX_INTEGERS:,} elements")
    values = list(map(operation, left.ravel().tolist(), right.ravel().tolist()))
    limits = np.iinfo(left.dtype)
    require(all(limits.min <= value <= limits.max for value in values), "an integer overflows")
    return Tensor(np.array(values, left.dtype).reshape(left.shape))


def add(b: Builder, x: Tensor, y: Tensor, sign: int = 1) -> Tensor:
    if x.is_integer():
        return _fold(b, lambda p, q: p + sign * q, x, y)
    if x.node is None and sign == 1:
        x, y = y, x
    if x.node is not None and y.node is None:
        layout, shift = b.layout(x, y), sign * b.weights(y)
        if not shift.any():
            return x.moved(np.broadcast_to(x.array, layout.shape))
        if x.node in b.unbiased and x.array.size == layout.size and x.is_permutation():
            return Tensor(layout, b.linear(*b.unbiased[x.node], arranged(Tensor(shift), layout).array))

    def total(p: Node, q: Node) -> Node:
        exact = b.graph.sum([p, q], [1, sign])
        return float32.rounded(exact, 1) if b.rounds else exact

    return b.each(total, x, y)


def subtract(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return add(b, x, y, -1)


def multiply(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    if x.is_integer():
        return _fold(b, lambda p, q: p * q, x, y)
    x, y = (y, x) if x.node is None else (x, y)
    y = b.operand(y)
    if y.node is None:
        return _product(b, x, y, 1, Fraction(np.abs(b.weights(y)).max()))
    return _product(b, b.operand(x), y, 1, Fraction(1))


def divide(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    require(y.node is not None or y.array.all(), "the divisor holds a zero")
    if x.is_integer():
        return _fold(b, lambda p, q: int(Fraction(p, q)), x, y)
    y = b.operand(y)
    inverse = b.each(lambda node: b.graph.apply("reciprocal", node), y)
    if y.node is None:
        return _product(b, x, inverse, 2, 1 / Fraction(np.abs(b.weights(y)).min()))
    return _product(b, b.operand(x), b.operand(inverse), 2, Fraction(1))


def _product(b: Builder, x: Tensor, y: Tensor, roundings: int, gain: Fraction) -> Tensor:
    """`gain` bounds |y|, unless x has been through `operand`."""
    exact = b.each(b.graph.multiply, x, y)
    return b.each(lambda node: float32.rounded(node, roundings, gain), exact) if b.rounds else exact


def negate(b: Builder, x: Tensor) -> Tensor:
    if x.is_integer():
        return subtract(b, Tensor(np.zeros((), x.array.dtype)), x)
    return b.each(lambda node: -node, x) if x.node else Tensor(np.asarray(-b.weights(x), b.dtype))


def relu(b: Builder, x: Tensor) -> Tensor:
    return b.each(lambda node: b.graph.apply("relu", node), x)


def leaky_relu(b: Builder, x: Tensor, alpha: float = float(np.float32(0.01))) -> Tensor:
    def leaky(node: Node) -> Node:
        """α·x + (1 − α)·relu(x). For α in [0, 1] both terms increase, so intervals lose nothing."""
        rest = b.graph.sum([b.graph.node(1), b.graph.node(Fraction(alpha))], [1, -1])
        exact = b.graph.sum([b.scaled(node, alpha), b.graph.multiply(b.graph.apply("relu", node), rest)], [1, 1])
        return float32.rounded(exact, 1, abs(Fraction(alpha))) if b.rounds else exact

    return b.each(leaky, x)


def clip(b: Builder, x: Tensor, least: Tensor | None = None, most: Tensor | None = None) -> Tensor:
    """min(most, max(least, x)). With the bound first, linear bounds follow x and stay accurate if it is huge."""
    for bound, absent, limited in ((least, -np.inf, b.graph.maximum), (most, np.inf, b.graph.minimum)):
        if bound is None:
            continue
        require(bound.array.size == 1, "a bound must be a scalar")
        bound = bound.moved(bound.array.reshape(()))
        if bound.node is None and absent < 0 and bound.array == 0:
            x = relu(b, x)
        elif bound.node is not None or bound.array != absent:
            x = b.each(limited, bound, x)
    return x


def _saturating(b: Builder, name: str, x: Tensor) -> Tensor:
    exact = b.each(lambda node: b.graph.apply(name, node), x)
    return b.each(float32.activation, exact) if b.rounds else exact


def sigmoid(b: Builder, x: Tensor) -> Tensor:
    return _saturating(b, "sigmoid", x)


def tanh(b: Builder, x: Tensor) -> Tensor:
    return _saturating(b, "tanh", x)


def exp(b: Builder, x: Tensor) -> Tensor:
    require(not b.rounds, "no float32 error bound is stated for it; use real arithmetic")
    return b.each(lambda node: b.graph.apply("exp", node), x)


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
        y = float32.normalized(y, node, channel, weight, bias, mean, variance, epsilon)
    return Tensor(layout, y)


_NORMALIZATION = {"epsilon": FLOAT, "momentum": FLOAT, "spatial": FLAG, "training_mode": FLAG}

OPERATORS = {
    "Add": Operator(add, 2),
    "BatchNormalization": Operator(batch_normalization, 5, 0, _NORMALIZATION),
    "Clip": Operator(clip, 1, 2, moved_at=11, moved={"min": FLOAT, "max": FLOAT}),
    "Div": Operator(divide, 2),
    "Exp": Operator(exp),
    "LeakyRelu": Operator(leaky_relu, attributes={"alpha": FLOAT}),
    "Mul": Operator(multiply, 2),
    "Neg": Operator(negate),
    "Relu": Operator(relu),
    "Sigmoid": Operator(sigmoid),
    "Sub": Operator(subtract, 2),
    "Tanh": Operator(tanh),
}
