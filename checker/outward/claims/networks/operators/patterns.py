"""Functions that exporters write as several nodes. Each is lowered whole, when its last node is reached.

That gives tighter bounds, and covers the fused kernel that an optimizing runtime puts in the pattern's place. The
pattern's other nodes have been lowered already, and stay valid for whatever else reads them.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import prod
from typing import Any

import numpy as np

from outward.claims.networks.operators import activations, normalizations
from outward.claims.networks.operators.functions import approximated
from outward.claims.networks.operators.movement import checked_axes
from outward.claims.networks.operators.quantization import Dequantized
from outward.claims.networks.operators.tensors import Builder, Origin, Tensor, floats, row_major
from outward.errors import require

ROOT_2 = float(np.float32(2**0.5))
MOST_DEPTH = 8  # of the search for a reason that a value is never negative
NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}
# Each fusion that changes what a model computes has one of these.
_IN_MISREAD_PATTERNS = ("BatchNormalization", "DequantizeLinear", "ReduceMean", "Softmax")


def recognized(b: Builder, op: str, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Tensor | None:
    """The pattern that this node ends, if any. It also refuses those that onnxruntime would take for another."""
    if b.as_format_1:
        return None
    if op == "Mul":
        for x, gate in (inputs, inputs[::-1]):
            if result := _gated(b, x, gate) or _gelu(b, x, gate) or _quotient(b, x, _inverted(b, gate)):
                return result
    if op == "Div":
        return _quotient(b, *inputs)
    if op == "Softmax":
        require(not (b.chains and _has_computed_padding_mask(b, inputs[0])), misread("a mask of integers"))
    if op == "LayerNormalization" and b.chains:
        require(not _hides_its_axis(inputs[0], inputs[1], attributes), misread("a normalization of one axis"))
    if op == "Sqrt" and b.rounds:
        return _root_of_nonnegative(b, inputs[0])
    return None


# Reading patterns. Each helper takes None for a part that was not found, and then finds nothing.


def _same(x: Tensor | None, y: Tensor | None) -> bool:
    return bool(x and y and x.node and x.node is y.node and np.array_equal(x.array, y.array))


def _origin(b: Builder, x: Tensor | None, *ops: str, moved: bool = False) -> Origin | None:
    """The operation whose result is x, if it is one of `ops`. With `moved`, x may be a rearrangement of it."""
    origin = b.origins.get(x.node) if x and x.node else None
    return origin if origin and origin.op in ops and (moved or _same(x, origin.result)) else None


def _operand(b: Builder, x: Tensor | None, op: str, moved: bool = False) -> Tensor | None:
    origin = _origin(b, x, op, moved=moved)
    return origin and origin.inputs[0]


def _with_scalar(b: Builder, x: Tensor | None, op: str) -> tuple[Tensor | None, float]:
    """(y, c) if x is op(y, c) for a stored number c that leaves y's shape as it is."""
    if (origin := _origin(b, x, op)) is not None:
        for y, c in (origin.inputs, origin.inputs[::-1])[: 2 if op in ("Add", "Mul") else 1]:
            if c.node is None and c.array.size == 1 and y.shape == origin.result.shape:
                return y, float(c.array.item())
    return None, 1.0


def _passed_on(b: Builder, x: Tensor | None) -> Tensor | None:
    """x, if it may stand for x + 0 or x·1 in a pattern: onnxruntime does not always remove such a node in time."""
    return x if x and x.node in b.passed_on else None


def _unscaled(b: Builder, x: Tensor) -> tuple[Tensor, float]:
    y, scale = _with_scalar(b, x, "Mul")
    return y or x, scale


# Activations


def _gated(b: Builder, x: Tensor, gate: Tensor) -> Tensor | None:
    """x·sigmoid(α·x), and x·tanh(softplus(x))."""
    if argument := _operand(b, gate, "Sigmoid"):
        inner, alpha = (argument, 1.0) if _same(argument, x) else _unscaled(b, argument)
        return activations.swish(b, x, alpha) if _same(inner, x) and 2.0**-20 <= abs(alpha) <= 2.0**20 else None
    return b.call("Mish", x) if _same(_operand(b, _operand(b, gate, "Tanh"), "Softplus"), x) else None


def _gelu(b: Builder, factor: Tensor, gate: Tensor) -> Tensor | None:
    """k·x·(1 + erf(c·x)) = 2k·gelu(r·x)/r with r = √2·c, where c is 1/√2 as float32 has it, and k is 1 or ½."""
    gate, scale = _unscaled(b, gate)
    erf, one = _with_scalar(b, gate, "Add")
    argument = _operand(b, erf, "Erf")
    x, divisor = _with_scalar(b, argument, "Div")
    x, multiplier = (x, 1.0) if x else _with_scalar(b, argument, "Mul")
    if x is None or one != 1 or (divisor, multiplier) not in ((ROOT_2, 1), (1, ROOT_2 / 2)):
        return None
    factor, other_scale = (factor, 1.0) if _same(factor, x) else _unscaled(b, factor)
    if not _same(factor, x) or sorted((scale, other_scale)) not in ([1, 1], [0.5, 1]):
        return None
    graph, c = b.graph, Fraction(multiplier) / Fraction(divisor)
    root, node = graph.apply("sqrt", graph.node(2)), b.each(lambda node: node, x)
    assert node.node is not None
    whole = graph.apply("gelu", node.node * (root * c)) * (root * (Fraction(scale * other_scale) / c))
    return Tensor(node.array, approximated(b, whole, node.node, activations.GATED))


# Normalisations


def _inverted(b: Builder, x: Tensor) -> Tensor | None:
    """y, if x is 1/y."""
    if (origin := _origin(b, x, "Div")) and origin.inputs[0].node is None and origin.inputs[0].array.size == 1:
        return origin.inputs[1] if origin.inputs[0].array.item() == 1 and x.shape == origin.inputs[1].shape else None
    return _operand(b, x, "Reciprocal")


def _mean(b: Builder, x: Tensor | None) -> tuple[Tensor | None, list[int]]:
    """(y, axes) if x is the mean of y along those axes, which it keeps."""
    if (origin := _origin(b, x, "ReduceMean")) is None or not origin.attributes.get("keepdims", 1):
        return None, []
    y, *rest = origin.inputs
    axes = rest[0].integers("axes") if rest and rest[0] else origin.attributes.get("axes")
    return (y, sorted(checked_axes(axes, len(y.shape)))) if axes else (None, [])


def _squared(b: Builder, x: Tensor | None) -> Tensor | None:
    if (origin := _origin(b, x, "Mul")) and _same(*origin.inputs):
        return origin.inputs[0]
    base, exponent = _with_scalar(b, x, "Pow")
    return base if exponent == 2 else None


def _centred(b: Builder, x: Tensor | None, axes: list[int]) -> Tensor | None:
    """y, if x is y less its mean along the axes."""
    if (origin := _origin(b, x, "Sub")) is None:
        return None
    averaged, along = _mean(b, origin.inputs[1])
    return averaged if along == axes and _same(averaged, origin.inputs[0]) else None


def _is_deviation(b: Builder, x: Tensor) -> bool:
    """Whether x is a difference, in either order, of a mean and something else."""
    origin = _origin(b, x, "Sub", moved=True)
    return bool(origin and any(_origin(b, side, "ReduceMean", moved=True) for side in origin.inputs))


def _standardized(b: Builder, numerator: Tensor, root: Tensor | None) -> Tensor | None:
    """d/√(mean(d²) + ε), where d may be x − mean(x)."""
    radicand = _operand(b, root, "Sqrt")
    variance, epsilon = _with_scalar(b, radicand, "Add")
    if variance is None:
        variance, epsilon = _passed_on(b, radicand), 0.0
    squares, axes = _mean(b, variance)
    deviation = _squared(b, squares)
    x = _centred(b, numerator, axes)
    centred = _same(x, _centred(b, deviation, axes))
    if epsilon < 0 or not (centred or _same(numerator, deviation)):
        return None
    if not centred and _is_deviation(b, numerator):
        return None  # onnxruntime would centre it, and in its own way
    x = x or numerator
    last = list(range(-len(axes), 0))
    arranged = np.moveaxis(x.array, axes, last)
    rows = x.moved(arranged.reshape(-1, np.prod(arranged.shape[-len(axes) :])))
    values = normalizations.standardized(b, rows, epsilon, centred).values
    return Tensor(np.moveaxis(row_major(arranged.shape), last, axes), values)


def _quotient(b: Builder, numerator: Tensor, divisor: Tensor | None) -> Tensor | None:
    """A normalisation, if it is one. onnxruntime reads x·(1/y) as x/y before it looks."""
    result = _standardized(b, numerator, divisor)
    if b.chains and divisor and not result:
        require(not _resembles_normalization(b, numerator, divisor), misread("a normalization"))
    return result


def _resembles_normalization(b: Builder, *operands: Tensor) -> bool:
    """onnxruntime checks neither the exponent, nor the order of operands, nor that the means keep their axes."""
    for numerator, root in (operands, operands[::-1]):
        radicand = _operand(b, root, "Sqrt", moved=True)
        total = _origin(b, radicand, "Add", moved=True)
        for addend in total.inputs if total else [_passed_on(b, radicand)]:
            base = _operand(b, _operand(b, addend, "ReduceMean", moved=True), "Pow", moved=True)
            if base and (base.node is numerator.node or _is_deviation(b, numerator)):
                return True
    return False


def _hides_its_axis(x: Tensor, weight: Tensor, attributes: Mapping[str, Any]) -> bool:
    """onnxruntime's SkipLayerNormalization takes three axes and a flat weight, and does not look at `axis`."""
    [axis] = checked_axes([attributes.get("axis", -1)], len(x.shape))
    return len(x.shape) == 3 and len(weight.shape) == 1 and prod(x.shape[axis:-1]) > 1


def _has_computed_padding_mask(b: Builder, scores: Tensor) -> bool:
    """scores + (1 − mask)·c, or a Where on mask = 0. onnxruntime's fused attention cuts such a mask to integers."""
    assert b.chains is not None
    if chosen := _origin(b, scores, "Where", moved=True):
        return _origin(b, chosen.inputs[0], "Equal", moved=True) is not None
    total = _origin(b, scores, "Add", moved=True)
    for addend in total.inputs if total else ():
        difference = _origin(b, _with_scalar(b, addend, "Mul")[0] or _passed_on(b, addend), "Sub", moved=True)
        if difference and not difference.inputs[0].node and (mask := difference.inputs[1].node):
            return not b.chains.is_constant(mask)
    return False


def require_no_hidden_identity(b: Builder, op: str, inputs: Sequence[Tensor | None]) -> None:
    """onnxruntime folds constants, and then removes a sum with 0 or a product with 1. That may complete a pattern.

    A stored 0 or 1 leaves no node here either. One that arises only by rounding cannot be followed, and is refused.
    """
    if op not in NEUTRAL or (chains := b.chains) is None or chains.operators.isdisjoint(_IN_MISREAD_PATTERNS):
        return
    computed = [(x.node, x.array) for x in inputs if x and x.node]
    dequantized = any(isinstance(x, Dequantized) for x in inputs)  # which onnxruntime does not fold
    if dequantized or not all(chains.is_constant(node) for node, _ in computed):
        hidden = any(chains.may_equal(node, places, NEUTRAL[op]) for node, places in computed)
        require(not hidden, misread(f"a {op} that does nothing, since a constant may round to {NEUTRAL[op]}"))


def misread(what: str) -> str:
    return f"onnxruntime may take these nodes for {what}, and compute something else; use real arithmetic"


# Square roots of sums of squares


def _floor_of(b: Builder, x: Tensor, depth: int = MOST_DEPTH) -> float | None:
    """A number, at least 0, that no execution of x falls below. Rounding is monotone, so it keeps such a bound."""
    if x.node is None:
        return float(x.array.min()) if x.array.size and x.array.min() >= 0 else None
    origin = b.origins.get(x.node)
    if origin is None or not depth:
        return None
    if origin.op in ("Abs", "Relu", "ReduceSumSquare") or _squared(b, origin.result):
        return 0.0
    operands = origin.inputs[:1] if origin.op in ("ReduceMean", "ReduceSum") else origin.inputs
    if origin.op not in ("Add", "Div", "Mul", "ReduceMean", "ReduceSum"):
        return None
    floors = []
    for operand in operands:
        if (floor := _floor_of(b, operand, depth - 1)) is None:
            return None
        floors.append(floor)
    return max(floors) if origin.op == "Add" else 0.0


def _root_of_nonnegative(b: Builder, x: Tensor) -> Tensor | None:
    """Noise may take the enclosure of x² + y² below 0, where no execution goes. A maximum cuts that part off."""
    if x.node is None or _origin(b, x, "Relu", "Abs", "Max", moved=True) or (floor := _floor_of(b, x)) is None:
        return None
    # Half, because a runtime that folds the constant into a product rounds it a few times.
    return b.call("Sqrt", b.call("Max", x, floats(floor / 2)))
