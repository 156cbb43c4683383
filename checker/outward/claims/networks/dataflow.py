"""A model's layers as they have run, for rules that follow a value from one layer to the next."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outward.claims.networks.model import Layer, Model
from outward.claims.networks.operators.tensors import Shape, Tensor

MOVES = {"Cast", "CastLike", "Dropout", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Transpose"}
MOVES |= {"Unsqueeze"}
ARITHMETIC = {"Add", "Div", "Mul", "Sub"}

Faults = Iterator[tuple[Layer, str]]  # each with the reason to refuse it


@dataclass(frozen=True)
class Dataflow:
    model: Model
    layers: Sequence[Layer]  # without the branches that are not taken
    values: Mapping[str, Tensor]

    def each(self, *ops: str) -> list[Layer]:
        return [layer for layer in self.layers if layer.op in ops]

    def operands(self, layer: Layer) -> list[Tensor]:
        """Of a layer that leaves none out."""
        return [self.values[name] for name in layer.inputs]

    def input_shape(self, layer: Layer) -> Shape:
        return self.values[layer.inputs[0]].shape

    def output_shape(self, layer: Layer) -> Shape:
        return self.values[layer.outputs[0]].shape

    def downstream(self, starts: Iterable[Layer], through: Collection[str]) -> set[str]:
        """The results of `starts`, and all that the operators `through` compute from them."""
        reached = {name for layer in starts for name in layer.outputs if name}
        for layer in self.layers if reached else ():
            if layer.op in through and not reached.isdisjoint(layer.inputs):
                reached.update(filter(None, layer.outputs))
        return reached

    @cached_property
    def sources(self) -> dict[str, Layer]:
        """The layer that computed each value, before any that only pass it on. Inputs and stored tensors have none."""
        sources = dict[str, Layer]()
        for layer in self.layers:
            earlier = self._passed_on(layer)
            if source := sources.get(earlier) if earlier else layer:
                sources |= dict.fromkeys(filter(None, layer.outputs), source)
        return sources

    def _passed_on(self, layer: Layer) -> str | None:
        """The operand of a move, or of arithmetic that does nothing."""
        if layer.op not in ARITHMETIC:
            return layer.inputs[0] if layer.op in MOVES else None
        result = self.values[layer.outputs[0]]
        for name, operand in zip(layer.inputs, self.operands(layer), strict=True):
            if operand.node is result.node and np.array_equal(operand.array, result.array):
                return name
        return None

    def source(self, name: str, op: str) -> Layer | None:
        """The source of a value, if that is an `op`."""
        layer = self.sources.get(name)
        return layer if layer and layer.op == op else None
