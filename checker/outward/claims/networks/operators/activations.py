"""Activation functions. In float32, each smooth one is assumed to be as accurate as its `Accuracy` says."""

from fractions import Fraction
from functools import partial

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.operators.functions import ERROR, Accuracy, applied, approximated
from outward.claims.networks.operators.signature import FLOAT, TEXT, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor, broadcast
from outward.errors import require
from outward.kernel.arithmetic.rounding import float_above
from outward.kernel.graph.nodes import Node

# x times a gate between 0 and 1, which has the error of a sigmoid; the product, and any constants in it, as much again.
GATED = Accuracy(per_argument=2 * ERROR)
SELU_ALPHA, SELU_GAMMA = 1.67326319217681884765625, 1.05070102214813232421875


def relu(b: Builder, x: Tensor) -> Tensor:
    return b.each(partial(b.graph.apply, "relu"), x)


def leaky_relu(b: Builder, x: Tensor, alpha: float = float(np.float32(0.01))) -> Tensor:
    def leaky(node: Node) -> Node:
        """α·x + (1 − α)·relu(x). For α in [0, 1] both terms increase, so intervals lose nothing."""
        rest = b.graph.sum([b.graph.node(1), b.graph.node(Fraction(alpha))], [1, -1])
        exact = b.graph.sum([b.scaled(node, alpha), b.graph.multiply(b.graph.apply("relu", node), rest)], [1, 1])
        return float32.rounded(exact, 1, abs(Fraction(alpha))) if b.rounds else exact

    return b.each(leaky, x)


def parametric_relu(b: Builder, x: Tensor, slope: Tensor) -> Tensor:
    """As `leaky_relu`. Both operands carry their own slips."""
    require(broadcast(x.shape, slope.shape) == x.shape, "the slope does not broadcast to the input")

    def leaky(node: Node, alpha: Node) -> Node:
        exact = b.graph.multiply(node, alpha) + b.graph.multiply(b.graph.apply("relu", node), 1 - alpha)
        return float32.rounded(exact, 1) if b.rounds else exact

    return b.each(leaky, b.operand(x), b.operand(slope))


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


def _saturating(name: str, b: Builder, x: Tensor) -> Tensor:
    exact = b.each(partial(b.graph.apply, name), x)
    return b.each(float32.activation, exact) if b.rounds else exact


def hard_sigmoid(b: Builder, x: Tensor, alpha: float = float(np.float32(0.2)), beta: float = 0.5) -> Tensor:
    """clip(α·x + β, 0, 1). The clip is exact, so the result never leaves [0, 1]."""

    def line(node: Node) -> Node:
        exact = b.scaled(node, alpha) + Fraction(beta)
        if not b.rounds:
            return exact
        # |α·x| + |β| is at most |α·x + β| + 2|β|.
        slips = Fraction(float32.slips(3, abs(Fraction(alpha))))
        absolute = float_above(2 * abs(Fraction(beta)) * Fraction(float32.gamma(2)) + slips)
        return float32.plus(exact, b.graph.noise(exact, float32.gamma(2), absolute, float32.LARGEST))

    return clip(b, b.each(line, x), b.filler(x, 0), b.filler(x, 1))


def _elu(b: Builder, x: Node, alpha: float) -> Node:
    """x above 0, and α·(eˣ − 1) below. Each form is a sum of monotone terms, so that intervals lose nothing."""
    apply, scale = b.graph.apply, Fraction(alpha)
    if alpha == 1:
        return apply("elu", x)
    if 0 <= alpha < 1:
        return apply("elu", x) * scale + apply("relu", x) * (1 - scale)
    return apply("relu", x) + apply("elu", -apply("relu", -x)) * scale


def _exponential_accuracy(scale: Fraction) -> Accuracy:
    """eˣ − 1 is within 2·ERROR of its value for x ≤ 0, before `scale` multiplies it."""
    return Accuracy(float32.gamma(4), float_above(2 * max(abs(scale), Fraction(1)) * Fraction(ERROR)))


def selu(b: Builder, x: Tensor, alpha: float = SELU_ALPHA, gamma: float = SELU_GAMMA) -> Tensor:
    accuracy = _exponential_accuracy(max(abs(Fraction(alpha)), Fraction(1)) * Fraction(gamma))
    require(alpha >= 0 or not b.rounds, "runtimes disagree on a negative alpha")
    return b.each(lambda node: approximated(b, b.scaled(_elu(b, node, alpha), gamma), node, accuracy), x)


def elu(b: Builder, x: Tensor, alpha: float = 1.0) -> Tensor:
    accuracy = _exponential_accuracy(Fraction(alpha))
    return b.each(lambda node: approximated(b, _elu(b, node, alpha), node, accuracy), x)


def celu(b: Builder, x: Tensor, alpha: float = 1.0) -> Tensor:
    """α·elu(x/α)."""
    require(alpha > 0, "alpha must be positive")

    def formula(node: Node) -> Node:
        inner = approximated(b, node * (1 / Fraction(alpha)), node, Accuracy())  # undefined if x/α may overflow
        return approximated(b, b.graph.apply("elu", inner) * Fraction(alpha), node, accuracy)

    accuracy = _exponential_accuracy(Fraction(alpha))
    return b.each(formula, x)


def gelu(b: Builder, x: Tensor, approximate: str = "none") -> Tensor:
    require(approximate in ("none", "tanh"), f"the approximation {approximate!r} is unknown")
    return applied("gelu" if approximate == "none" else "gelu_tanh", GATED, b, x)


def swish(b: Builder, x: Tensor, alpha: float = 1.0) -> Tensor:
    """x·sigmoid(α·x) = silu(α·x)/α."""
    scale = Fraction(alpha)

    def formula(node: Node) -> Node:
        exact = b.graph.apply("silu", node * scale) * (1 / scale) if scale else node * Fraction(1, 2)
        return approximated(b, exact, node, GATED)

    return b.each(formula, x)


def softsign(b: Builder, x: Tensor) -> Tensor:
    """x/(1 + |x|), as 1/(1 + relu(−x)) − 1/(1 + relu(x)), whose terms both increase."""

    def formula(node: Node) -> Node:
        exact = 1 / (1 + b.graph.apply("relu", -node)) - 1 / (1 + b.graph.apply("relu", node))
        return approximated(b, exact, node, Accuracy(absolute=ERROR, per_argument=float32.slips(1)))

    return b.each(formula, x)


OPERATORS = {
    "Celu": Operator(celu, attributes={"alpha": FLOAT}),
    "Clip": Operator(clip, 1, 2, moved_at=11, moved={"min": FLOAT, "max": FLOAT}),
    "Elu": Operator(elu, attributes={"alpha": FLOAT}),
    "Gelu": Operator(gelu, attributes={"approximate": TEXT}),
    "HardSigmoid": Operator(hard_sigmoid, attributes={"alpha": FLOAT, "beta": FLOAT}),
    "HardSwish": Operator(partial(applied, "hardswish", GATED)),
    "LeakyRelu": Operator(leaky_relu, attributes={"alpha": FLOAT}),
    "Mish": Operator(partial(applied, "mish", Accuracy(per_argument=4 * ERROR))),
    "PRelu": Operator(parametric_relu, 2),
    "Relu": Operator(relu),
    "Selu": Operator(selu, attributes={"alpha": FLOAT, "gamma": FLOAT}),
    "Sigmoid": Operator(partial(_saturating, "sigmoid")),
    "Softplus": Operator(partial(applied, "softplus", Accuracy(ERROR, 2 * ERROR))),
    "Softsign": Operator(softsign),
    "Swish": Operator(swish, attributes={"alpha": FLOAT}),
    "Tanh": Operator(partial(_saturating, "tanh")),
}
