"""The elementary functions, and the error that a float32 claim assumes of each."""

from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.operators.signature import Operator
from outward.claims.networks.operators.tensors import Builder, Tensor, broadcast
from outward.errors import require
from outward.kernel.arithmetic.rounding import float_above
from outward.kernel.graph.nodes import Node

ERROR = float32.ACTIVATION_ERROR
MOST_EXPONENTS = 64  # different ones in one Pow, each of which gets nodes of its own
MOST_WHOLE_EXPONENT = 1024


class Accuracy(NamedTuple):
    """A runtime's f(x) is within relative·|f(x)| + absolute + per_argument·|x| of the true value."""

    relative: float = 0.0
    absolute: float = 0.0
    per_argument: float = 0.0


def approximated(b: Builder, y: Node, x: Node, accuracy: Accuracy) -> Node:
    """y = f(x), as a runtime computes it. Near 0, f must have a slope of at most 2, or x be an `operand`.

    The limits leave room for the constants that a formula may apply to f(x) or x before it divides by them.
    """
    if not b.rounds:
        return y
    absolute = float_above(Fraction(accuracy.absolute) + Fraction(float32.slips(3)))
    parts = [y, b.graph.noise(y, accuracy.relative, absolute, float32.LARGEST / 4)]
    if accuracy.per_argument:
        parts.append(b.graph.noise(x, accuracy.per_argument, 0.0, float32.LARGEST / 8))
    return b.graph.sum(parts, [1] * len(parts))


def applied(name: str, accuracy: Accuracy, b: Builder, x: Tensor) -> Tensor:
    return b.each(lambda node: approximated(b, b.graph.apply(name, node), node, accuracy), x)


def exp(b: Builder, x: Tensor) -> Tensor:
    return applied("exp", Accuracy(ERROR), b, x)


def log(b: Builder, x: Tensor) -> Tensor:
    return applied("log", Accuracy(ERROR, ERROR), b, b.operand(x))


def reciprocal(b: Builder, x: Tensor) -> Tensor:
    return applied("reciprocal", Accuracy(ERROR), b, b.operand(x))


def sqrt(b: Builder, x: Tensor) -> Tensor:
    """A slip of the argument, which may be 0, moves the root by less than 2⁻⁶²."""
    return applied("sqrt", Accuracy(ERROR, 2.0**-62), b, x)


def tan(b: Builder, x: Tensor) -> Tensor:
    def ratio(node: Node) -> Node:
        y = b.graph.apply("sin", node) / b.graph.apply("cos", node)
        return approximated(b, y, node, Accuracy(ERROR, ERROR))

    return b.each(ratio, x)


def asinh(b: Builder, x: Tensor) -> Tensor:
    """log(x + √(x² + 1)), as g(relu(x)) − g(relu(−x)), so that nothing cancels under the logarithm."""

    def side(node: Node) -> Node:
        positive = b.graph.apply("relu", node)
        return b.graph.apply("log", positive + b.graph.apply("sqrt", positive**2 + 1))

    return b.each(lambda node: approximated(b, side(node) - side(-node), node, Accuracy(ERROR, ERROR)), x)


def acosh(b: Builder, x: Tensor) -> Tensor:
    def formula(node: Node) -> Node:
        root = b.graph.apply("sqrt", node - 1) * b.graph.apply("sqrt", node + 1)
        return approximated(b, b.graph.apply("log", node + root), node, Accuracy(ERROR, ERROR))

    return b.each(formula, x)


def atanh(b: Builder, x: Tensor) -> Tensor:
    def formula(node: Node) -> Node:
        twice = b.graph.apply("log", 1 + node) - b.graph.apply("log", 1 - node)
        return approximated(b, twice * Fraction(1, 2), node, Accuracy(ERROR, ERROR))

    return b.each(formula, x)


def power(b: Builder, x: Tensor, exponent: Tensor) -> Tensor:
    """A stored exponent that is whole allows any base, and half of one allows 0. Any other needs a positive base."""
    shape = broadcast(x.shape, exponent.shape)
    b.reserve(shape)
    if exponent.node is not None or len(values := np.unique(exponent.array)) > MOST_EXPONENTS:
        return _general_power(b, x, b.as_floats(exponent))
    require(len(values) and np.isfinite(values).all(), "the exponent is empty or not finite")
    x = x.moved(np.broadcast_to(x.array, shape))
    if len(values) == 1:
        return _power(b, x, Fraction(values.item()))
    groups = [np.broadcast_to(exponent.array == value, shape) for value in values]
    parts = [_power(b, x.moved(x.array[g]), Fraction(v)) for g, v in zip(groups, values.tolist(), strict=True)]
    parts = b.joined(parts)
    places = np.empty(shape, parts[0].array.dtype)
    for group, part in zip(groups, parts, strict=True):
        places[group] = part.array
    return parts[0].moved(places)


def _power(b: Builder, x: Tensor, exponent: Fraction) -> Tensor:
    if b.chains and exponent.denominator > 1:
        near = min(abs(exponent - 2), abs(exponent - 3)) < 2.0**-14
        require(not near, "onnxruntime may take this exponent for a whole number; use real arithmetic")
    if exponent.denominator > 2 or abs(exponent) > MOST_WHOLE_EXPONENT:
        return _general_power(b, x, Tensor(np.array(float(exponent))))
    if exponent == 0:
        ones = Tensor(np.ones(x.shape, b.dtype))
        # As a node it has an origin, by which `patterns` knows the normalisation that onnxruntime would see here.
        return b.each(lambda one: approximated(b, one, one, Accuracy()), ones) if b.chains and x.node else ones
    if exponent == Fraction(1, 2):
        return b.call("Sqrt", x)

    def raised(node: Node) -> Node:
        base = node if exponent.denominator == 1 else b.graph.apply("sqrt", node)
        by_products = float32.gamma(2 * abs(exponent.numerator))
        return approximated(b, base**exponent.numerator, node, Accuracy(max(ERROR, by_products)))

    return b.each(raised, b.operand(x) if exponent < 0 else x)


def _general_power(b: Builder, x: Tensor, exponent: Tensor) -> Tensor:
    """exp(y·log x), and a runtime may compute it so: then the error of y·log x, which is below 104, becomes its own."""

    def formula(base: Node, y: Node) -> Node:
        value = b.graph.apply("exp", b.graph.multiply(y, b.graph.apply("log", base)))
        return approximated(b, value, base, Accuracy(16 * ERROR))

    return b.each(formula, b.operand(x), exponent)


def _applying(name: str, accuracy: Accuracy) -> Operator:
    return Operator(partial(applied, name, accuracy))


_WAVE = Accuracy(absolute=ERROR, per_argument=2.0**-23)  # reducing a large argument may cost as much as rounding it

OPERATORS = {
    "Acos": _applying("acos", Accuracy(ERROR, ERROR)),
    "Acosh": Operator(acosh),
    "Asin": _applying("asin", Accuracy(ERROR, ERROR)),
    "Asinh": Operator(asinh),
    "Atan": _applying("atan", Accuracy(absolute=ERROR)),
    "Atanh": Operator(atanh),
    "Cos": _applying("cos", _WAVE),
    "Cosh": _applying("cosh", Accuracy(ERROR)),
    "Erf": _applying("erf", Accuracy(absolute=ERROR)),
    "Exp": Operator(exp),
    "Log": Operator(log),
    "Pow": Operator(power, 2),
    "Reciprocal": Operator(reciprocal),
    "Sin": _applying("sin", _WAVE),
    "Sinh": _applying("sinh", Accuracy(ERROR, ERROR)),
    "Sqrt": Operator(sqrt),
    "Tan": Operator(tan),
}
