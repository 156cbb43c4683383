"""Turns a model into graph nodes. The model may come from anyone, so nothing about it is taken on trust.

No float is computed here: a weight is the exact value of its bits, and all arithmetic on it becomes nodes.
Nodes are made layer by layer, in an order that depends on the model alone; `docs/operators.md` gives it.
"""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.model import Layer, Model
from outward.claims.networks.operators.signature import FLAG, FLOAT, FLOATS, INT, INTS, MANY, TEXT, TEXTS
from outward.claims.networks.operators.table import OPERATORS, OPSETS
from outward.claims.networks.operators.tensors import Builder, Tensor, count, row_major
from outward.errors import InputError, at, require
from outward.kernel.graph.nodes import Node

MAX_LAYERS = 100_000
TENSOR_TYPES = ("float32", "float64", "int32", "int64", "bool")


def input_size(model: Model) -> int:
    require(model.inputs, "the model has no input")
    size = 0
    for port in model.inputs:
        with at(f"input {port.name!r}"):
            require(0 not in port.shape, "it is empty")
            size += count(port.shape)
    return count([size])


def describe(number: int, name: str, op: str) -> str:
    """A node as messages name it, with control characters escaped."""
    return f"node {repr(name[:200]) if name else number} ({repr(op[:40])[1:-1]})"


def lower(model: Model, x: Node, arithmetic: str = "real", runtime: str | None = None) -> Node:
    """All outputs, from all inputs in x; both flattened row-major and concatenated."""
    require(arithmetic in ("real", "float32"), f"the arithmetic {arithmetic!r} is unknown")
    require(runtime is None or arithmetic == "float32", "only float32 arithmetic names a runtime")
    require(model.dtype in ("float32", "float64"), f"inputs of type {model.dtype!r} are not supported")
    require(arithmetic in ("real", model.dtype), "float32 arithmetic needs a float32 model")
    require(model.opset in OPSETS, f"opset {model.opset} is not supported; convert to {OPSETS[0]} to {OPSETS[-1]}")
    require(len(model.layers) <= MAX_LAYERS, f"the model has more than {MAX_LAYERS:,} nodes")
    require(x.size == input_size(model), f"the model has {input_size(model)} inputs, but is given {x.size}")
    require(model.outputs, "the model has no output")
    builder = Builder(x.graph, model.dtype, arithmetic == "float32")
    values: dict[str, Tensor | None] = {}

    def define(name: str, value: Tensor | None) -> None:
        require(name and name not in values, f"the name {name!r} is empty or defined twice")
        count(value.shape if value else ())
        values[name] = value

    def read(name: str) -> Tensor:
        require(name in values, f"{name!r} is not defined before it is read")
        if (value := values[name]) is None:
            raise InputError(f"{name!r} is an output of its node that is not supported")
        builder.reserve(value.shape)
        return value

    start = 0
    for port in model.inputs:
        define(port.name, Tensor(np.asarray(row_major(port.shape) + start), x))
        start += count(port.shape)
    for name, array in model.tensors.items():
        with at(f"tensor {name!r}"):
            require(array.dtype.name in TENSOR_TYPES, f"the type {array.dtype} is not supported")
            define(name, Tensor(array))
    for number, layer in enumerate(model.layers):
        with at(describe(number, layer.name, layer.op)):
            results = _apply(builder, model.opset, layer, [read(name) if name else None for name in layer.inputs])
            for name, result in zip_longest(layer.outputs, results):
                if name:
                    define(name, result)
    outputs = []
    for name in model.outputs:
        with at(f"output {name!r}"):
            outputs.append(builder.flat(read(name)))
    y = x.graph.concat(outputs)
    return float32.operand(y) if builder.rounds else y


def _apply(builder: Builder, opset: int, layer: Layer, inputs: list[Tensor | None]) -> Sequence[Tensor | None]:
    advice = "; certify the scores before it, whose order it keeps" * (layer.op in ("Softmax", "LogSoftmax"))
    require(layer.op in OPERATORS, f"the operator is not supported{advice}")
    operator, attributes = OPERATORS[layer.op], dict(layer.attributes)
    moved = operator.moved if opset < operator.moved_at else {}
    kinds = {**operator.attributes, **moved}
    for name, value in attributes.items():
        require(name in kinds, f"the attribute {name!r} is not supported in opset {opset}")
        require(_is(kinds[name], value), f"the attribute {name!r} must be {kinds[name]}")
        if builder.rounds and isinstance(value, float):
            require(not 0 < abs(value) < float32.TINY, f"the attribute {name!r} is subnormal; use real arithmetic")
    if moved:
        require(len(inputs) == 1, f"it takes one input in opset {opset}")
        for name, kind in moved.items():
            dtype = builder.dtype if kind == FLOAT else np.int64
            inputs.append(Tensor(np.array(attributes.pop(name), dtype)) if name in attributes else None)
    required = max(len(inputs), operator.required) if operator.optional == MANY else operator.required
    require(len(inputs) >= required and all(inputs[:required]), "a required input or attribute is missing")
    require(len(inputs) <= required + operator.optional, "it has too many inputs")
    require(any(layer.outputs) and not any(layer.outputs[operator.outputs :]), "it has the wrong number of outputs")
    if operator.outputs == MANY:
        attributes["outputs"] = len(layer.outputs)
    if operator.versioned:
        attributes["opset"] = opset
    results = operator.function(builder, *inputs, **attributes)
    return [results] if isinstance(results, Tensor) else results


def _is(kind: str, value: Any) -> bool:
    if item_kind := {INTS: INT, FLOATS: FLOAT, TEXTS: TEXT}.get(kind):
        return type(value) is list and all(_is(item_kind, item) for item in value)
    if kind == FLOAT:
        return type(value) is float and abs(value) <= float32.LARGEST and float(np.float32(value)) == value
    if kind in (INT, FLAG):
        return type(value) is int and (value in (0, 1) if kind == FLAG else -(2**63) <= value < 2**63)
    return type(value) is str
