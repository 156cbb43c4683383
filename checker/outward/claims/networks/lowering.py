"""Turns a model into graph nodes. The model may come from anyone, so nothing about it is taken on trust.

No rounding is hidden here: a weight is the exact value of its bits, and arithmetic on it is exact or becomes nodes.
Nodes are made layer by layer, in an order that depends on the model alone; `docs/format-networks.md` gives it.
"""

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np

from outward.claims.networks import float32, session_faults
from outward.claims.networks.dataflow import Dataflow
from outward.claims.networks.float32_chains import Chains
from outward.claims.networks.model import MAX_LAYERS, Layer, Model, describe
from outward.claims.networks.operators import dispatch, patterns
from outward.claims.networks.operators.table import FIRST_OPERATORS, OPSETS, SUPPORTED, require_supported
from outward.claims.networks.operators.tensors import Builder, Shape, Tensor, count, row_major
from outward.errors import InputError, at, require
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import Node

FLOAT_TYPES = ("float16", "float32", "float64")
TENSOR_TYPES = (*FLOAT_TYPES, "int8", "uint8", "int16", "uint16", "int32", "int64", "bool")


class Output(NamedTuple):
    shape: Shape
    dtype: str


def input_size(model: Model) -> int:
    require(model.inputs, "the model has no input")
    size = 0
    for port in model.inputs:
        with at(f"input {port.name!r}"):
            require(0 not in port.shape, "it is empty")
            size += count(port.shape)
    return count([size])


def lower(model: Model, x: Node, arithmetic: str = "real", runtime: str | None = None) -> Node:
    """All outputs, from all inputs in x; both flattened row-major and concatenated."""
    return Lowering(model, x, arithmetic, runtime).output()


class Lowering:
    """Every named value of a model, as a tensor."""

    def __init__(self, model: Model, x: Node, arithmetic: str = "real", runtime: str | None = None) -> None:
        _require_readable(model, arithmetic, runtime)
        require(x.size == input_size(model), f"the model has {input_size(model)} inputs, but is given {x.size}")
        self.model = model
        self.builder = Builder(x.graph, model.dtype, arithmetic == "float32", dispatch.call)
        self.builder.folds_floats = any(layer.op not in FIRST_OPERATORS for layer in model.layers)
        self.builder.chains = Chains(model) if runtime else None
        self.executed: list[Layer] = []  # without the branches that are not taken
        self._values: dict[str, Tensor | None] = {}
        start = 0
        for port in model.inputs:
            self._define(port.name, Tensor(np.asarray(row_major(port.shape) + start), x))
            start += count(port.shape)
        for name, array in model.tensors.items():
            with at(f"tensor {name!r}"):
                require(array.dtype.name in TENSOR_TYPES, f"the type {array.dtype} is not supported")
                self._define(name, Tensor(array))
        for number, layer in self._path():
            with at(describe(number, layer.name, layer.op)):
                self._run(layer)
        if runtime:
            session_faults.require_none(self.dataflow())

    @classmethod
    def alone(cls, model: Model) -> Self:
        """Over the reals and in a graph of its own, to learn its shapes, types and constants."""
        return cls(model, Graph(input_size(model)).input)

    def _define(self, name: str, value: Tensor | None) -> None:
        require(name and name not in self._values, f"the name {name!r} is empty or defined twice")
        count(value.shape if value else ())
        self._values[name] = value

    def read(self, name: str) -> Tensor:
        require(name in self._values, f"{name!r} is not defined before it is read")
        if (value := self._values[name]) is None:
            raise InputError(f"{name!r} is an output of its node that is not supported")
        self.builder.reserve(value.shape)
        return value

    def _path(self) -> Iterator[tuple[int, Layer]]:
        """The layers that run. After an If come `then` layers of one branch, and `else` layers of the other."""
        layers = self.model.layers
        pending = [range(len(layers))]
        while pending:
            numbers = pending.pop()
            for number in numbers:
                if (layer := layers[number]).op != "If":
                    yield number, layer
                    continue
                with at(describe(number, layer.name, layer.op)):
                    branch, end = self._branch(layer, number + 1, numbers.stop)
                pending += [range(end, numbers.stop), branch]
                break

    def _branch(self, layer: Layer, start: int, stop: int) -> tuple[range, int]:
        """The numbers of the layers that an If chooses, and where its branches end."""
        lengths = [n for key in ("then", "else") if type(n := layer.attributes.get(key)) is int and n >= 0]
        fitting = len(lengths) == len(layer.attributes) == 2 and start + sum(lengths) <= stop
        require(fitting and len(layer.inputs) == 1 and not layer.outputs, "it needs a condition and two branches")
        middle, end = start + lengths[0], start + sum(lengths)
        chosen = self.read(layer.inputs[0]).scalar("the condition")
        return range(start, middle) if chosen else range(middle, end), end

    def _run(self, layer: Layer) -> None:
        inputs = [self.read(name) if name else None for name in layer.inputs]
        if self.builder.chains:
            self.builder.chains.enter(layer)
        patterns.require_no_hidden_identity(self.builder, layer.op, inputs)
        results = dispatch.apply(self.builder, self.model.opset, layer.op, inputs, layer.attributes, layer.outputs)
        for name, result in zip_longest(layer.outputs, results):
            if name:
                self._define(name, result)
        self.executed.append(layer)

    def dataflow(self) -> Dataflow:
        values = {name: value for name, value in self._values.items() if value}
        return Dataflow(self.model, self.executed, values, self.builder.chains)

    def ports(self) -> list[Output]:
        return [Output(y.shape, self.builder.type_of(y).name) for y in map(self.read, self.model.outputs)]

    def output(self) -> Node:
        """In float32, a float may be read as another if both are subnormal."""
        builder, parts, floats = self.builder, [], False
        for name in self.model.outputs:
            with at(f"output {name!r}"):
                y = self.read(name)
                floats |= builder.type_of(y).kind == "f"
                parts.append(builder.flat(builder.as_floats(y)))
        whole = builder.graph.concat(parts)
        return float32.operand(whole) if builder.rounds and floats else whole


def _require_readable(model: Model, arithmetic: str, runtime: str | None) -> None:
    require(arithmetic in ("real", "float32"), f"the arithmetic {arithmetic!r} is unknown")
    require(runtime is None or arithmetic == "float32", "only float32 arithmetic names a runtime")
    require(model.dtype in FLOAT_TYPES, f"inputs of type {model.dtype!r} are not supported")
    require(arithmetic in ("real", model.dtype), "float32 arithmetic needs a float32 model; use real arithmetic")
    require(model.opset in OPSETS, f"opset {model.opset} is not supported; convert to {OPSETS[0]} to {OPSETS[-1]}")
    require(len(model.layers) <= MAX_LAYERS, f"the model has more than {MAX_LAYERS:,} nodes")
    require(model.outputs, "the model has no output")
    require_supported([layer.op for layer in model.layers if layer.op not in SUPPORTED])
