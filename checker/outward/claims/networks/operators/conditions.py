"""Operators that jump: comparisons, logic, Where, and rounding to whole numbers. A truth value is a node of 0 or 1.

All are exact in float32. But a subnormal argument may be read as 0, which can put it on the other side of a jump.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import partial

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.operators.signature import FLOAT, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor, floats
from outward.errors import require
from outward.kernel.graph.nodes import Node


def _is_truth(b: Builder, x: Tensor) -> bool:
    return b.type_of(x).kind == "b"


def _compared(test: Callable[[Node], Node], b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """A test on x − y. Slips matter only if both may be subnormal."""
    require(_is_truth(b, x) == _is_truth(b, y), "the operands differ in type")
    normal = any(side.node is None and (np.abs(side.array) >= 2 * float32.TINY).all() for side in (x, y))
    may_slip = b.rounds and not normal and not _is_truth(b, x)

    def tested(p: Node, q: Node) -> Node:
        difference = b.graph.sum([p, q], [1, -1])
        if may_slip:
            difference += b.graph.noise(difference, 0.0, float32.slips(2), 2 * float32.LARGEST)
        return test(difference)

    return b.each(tested, b.as_floats(x), b.as_floats(y))


def _positive(x: Node) -> Node:
    return x.graph.apply("step", x)


def _logic(formula: Callable[..., Node], b: Builder, *operands: Tensor) -> Tensor:
    require(all(_is_truth(b, x) for x in operands), "it takes truth values")
    return b.each(formula, *map(b.as_floats, operands))


def where(b: Builder, condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """c·x + (1 − c)·y has exact intervals once c is decided. Until then, y + c·(x − y) has better ones."""
    require(_is_truth(b, condition), "the condition must hold truth values")
    graph = b.graph

    def selected(c: Node, x: Node, y: Node) -> Node:
        same = y + graph.multiply(c, x - y)
        return graph.known_between(graph.multiply(c, x) + graph.multiply(1 - c, y), same, same)

    result = b.each(selected, b.as_floats(condition), b.as_floats(chosen), b.as_floats(other))
    return result.typed(b.type_of(chosen))


def thresholded_relu(b: Builder, x: Tensor, alpha: float = 1.0) -> Tensor:
    return where(b, b.call("Greater", x, floats(alpha)), x, b.filler(x, 0))


def shrink(b: Builder, x: Tensor, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    shift, above, below = map(floats, (bias, lambd, -lambd))
    upper = b.call("Where", b.call("Greater", x, above), b.call("Sub", x, shift), b.filler(x, 0))
    return b.call("Where", b.call("Less", x, below), b.call("Add", x, shift), upper)


def _jumping(formula: Callable[[Node], Node], b: Builder, x: Tensor) -> Tensor:
    return b.each(formula, b.operand(x))


def _floor(x: Node) -> Node:
    return x.graph.apply("floor", x)


def _nearest_even(x: Node) -> Node:
    """⌊(x + ½)/2⌋ + ⌈(x − ½)/2⌉. The two take turns to step, and each keeps its tie on the even side."""
    half = x * Fraction(1, 2)
    return _floor(half + Fraction(1, 4)) - _floor(Fraction(1, 4) - half)


def _comparison(test: Callable[[Node], Node]) -> Operator:
    return Operator(partial(_compared, test), 2)


OPERATORS = {
    "Greater": _comparison(_positive),
    "GreaterOrEqual": _comparison(lambda difference: 1 - _positive(-difference)),
    "Less": _comparison(lambda difference: _positive(-difference)),
    "LessOrEqual": _comparison(lambda difference: 1 - _positive(difference)),
    "Equal": _comparison(lambda difference: (1 - _positive(difference)) * (1 - _positive(-difference))),
    "And": Operator(partial(_logic, lambda p, q: p.graph.multiply(p, q)), 2),
    "Not": Operator(partial(_logic, lambda p: 1 - p)),
    "Or": Operator(partial(_logic, lambda p, q: 1 - p.graph.multiply(1 - p, 1 - q)), 2),
    "Xor": Operator(partial(_logic, lambda p, q: p.graph.apply("abs", p - q)), 2),
    "Where": Operator(where, 3),
    "Shrink": Operator(shrink, attributes={"bias": FLOAT, "lambd": FLOAT}),
    "ThresholdedRelu": Operator(thresholded_relu, attributes={"alpha": FLOAT}),
    "Ceil": Operator(partial(_jumping, lambda x: -_floor(-x))),
    "Floor": Operator(partial(_jumping, _floor)),
    "Round": Operator(partial(_jumping, _nearest_even)),
    "Sign": Operator(partial(_jumping, lambda x: x.graph.apply("sign", x))),
}
