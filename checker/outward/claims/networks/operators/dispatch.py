"""Applies one operator: checks the node against its signature, picks the function, and gives each result its type."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.model import ML
from outward.claims.networks.operators import (
    conversions,
    convolutions,
    folding,
    labels,
    masks,
    patterns,
    quantization,
    sequences,
)
from outward.claims.networks.operators.signature import FLAG, FLOAT, FLOATS, INT, INTS, MANY, TEXT, TEXTS, Operator
from outward.claims.networks.operators.table import OPERATORS, OPSETS
from outward.claims.networks.operators.tensors import Builder, Origin, Tensor
from outward.errors import require

Inputs = Sequence[Tensor | None]  # None for one that is left out

_TRUTHS = {"And", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Not", "Or", "Xor"}
# Nodes compute with reals, which is all the same to these operators: they move, convert or look up integers.
_TAKE_INTEGERS = {"Cast", "CastLike", "Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Shape", "Slice"}
_TAKE_INTEGERS |= {"DequantizeLinear"}
_TAKE_INTEGERS |= {"Split", "Squeeze", "Transpose", "Unsqueeze", f"{ML}ArrayFeatureExtractor", f"{ML}LabelEncoder"}
# Each of these stands in for an operator's own function where it applies, and otherwise returns None.
_SPECIAL_CASES = (convolutions.unusual_convolution, quantization.integer_product, labels.named, patterns.recognized)


def call(b: Builder, op: str, *inputs: Tensor | None, **attributes: Any) -> Tensor:
    """`Builder.call`."""
    result = apply(b, OPSETS[-1], op, inputs, attributes, ["result"])[0]
    assert result is not None
    return result


def apply(
    b: Builder, opset: int, op: str, inputs: Inputs, attributes: Mapping[str, Any], outputs: Sequence[str]
) -> list[Tensor | None]:
    """The node's results. Constants are folded, masks are kept apart, and all else is the operator's own function."""
    require(any(outputs) and not any(outputs[OPERATORS[op].outputs :]), "it has the wrong number of outputs")
    takes_sequences = op in sequences.OPERATORS or op == "Identity"
    require(takes_sequences or not any(isinstance(x, sequences.TensorSequence) for x in inputs), "it takes no sequence")
    if op not in _TAKE_INTEGERS and any(x and x.node and b.type_of(x).kind in "iu" for x in inputs):
        on_reals = partial(apply, b, opset, op, attributes=attributes, outputs=outputs)
        return [conversions.on_integers(b, op, inputs, on_reals)]
    only = folding.folded(b, op, inputs, attributes) or masks.masked(b, op, inputs, attributes)
    if only is None:
        computed = _computed(b, opset, op, list(inputs), dict(attributes), len(outputs))
        if not isinstance(computed, Tensor):
            return [result and _typed(b, op, inputs, result) for result in computed]
        folding.remember(b, op, inputs, computed)
        only = computed
    typed = quantization.still_dequantized(inputs, _typed(b, op, inputs, only))
    if typed.node and not b.as_format_1 and not any(x and x.node is typed.node for x in inputs):
        b.origins[typed.node] = Origin(op, inputs, attributes, typed)  # in place of any part of this operator
    return [typed]


def _computed(
    b: Builder, opset: int, op: str, inputs: list[Tensor | None], attributes: dict[str, Any], outputs: int
) -> Tensor | Inputs:
    operator = OPERATORS[op]
    _conform(b, opset, operator, inputs, attributes)
    for special_case in _SPECIAL_CASES:
        if result := special_case(b, op, inputs, attributes):
            return result
    if operator.outputs == MANY:
        attributes["outputs"] = outputs
    if operator.versioned:
        attributes["opset"] = opset
    return operator.function(b, *inputs, **attributes)


def _conform(
    b: Builder, opset: int, operator: Operator, inputs: list[Tensor | None], attributes: dict[str, Any]
) -> None:
    """Refuses what the signature lacks, and moves the attributes of an old opset to the inputs that they now are."""
    moved = operator.moved if opset < operator.moved_at else {}
    kinds = {**operator.attributes, **moved}
    for name, value in attributes.items():
        require(name in kinds, f"the attribute {name!r} is not supported in opset {opset}")
        require(_is(kinds[name], value), f"the attribute {name!r} must be {kinds[name]}")
        if b.rounds and isinstance(value, float):
            require(not 0 < abs(value) < float32.TINY, f"the attribute {name!r} is subnormal; use real arithmetic")
    if moved:
        require(len(inputs) == 1, f"it takes one input in opset {opset}")
        for name, kind in moved.items():
            dtype: Any = {FLOAT: b.dtype, FLOATS: np.float32}.get(kind, np.int64)
            inputs.append(Tensor(np.array(attributes.pop(name), dtype)) if name in attributes else None)
    required = max(len(inputs), operator.required) if operator.optional == MANY else operator.required
    require(len(inputs) >= required and all(inputs[:required]), "a required input or attribute is missing")
    require(len(inputs) <= required + operator.optional, "it has too many inputs")


def _is(kind: str, value: Any) -> bool:
    if item_kind := {INTS: INT, FLOATS: FLOAT, TEXTS: TEXT}.get(kind):
        return type(value) is list and all(_is(item_kind, item) for item in value)
    if kind == FLOAT:
        return type(value) is float and abs(value) <= float32.LARGEST and float(np.float32(value)) == value
    if kind in (INT, FLAG):
        return type(value) is int and (value in (0, 1) if kind == FLAG else -(2**63) <= value < 2**63)
    return type(value) is str


def _typed(b: Builder, op: str, inputs: Inputs, result: Tensor) -> Tensor:
    """A computed result whose operator has named no type has that of the first operand."""
    if result.node is None or result.dtype is not None:
        return result
    first = inputs[1 if op == "Where" else 0]
    return result.typed(np.dtype(bool) if op in _TRUTHS else b.type_of(first) if first else b.dtype)
