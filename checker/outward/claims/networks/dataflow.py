"""A model's layers as they have run, for rules that follow a value from one layer to the next."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from outward.claims.networks.float32_chains import Chains
from outward.claims.networks.model import Layer, Model
from outward.claims.networks.operators.patterns import NEUTRAL
from outward.claims.networks.operators.tensors import Shape, Tensor
from outward.errors import require

MOVES = {"Cast", "CastLike", "Dropout", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Transpose"}
MOVES |= {"Unsqueeze"}
ARITHMETIC = set(NEUTRAL)
MOVES_AND_ARITHMETIC = MOVES | ARITHMETIC  # a session removes arithmetic that does nothing, before it fuses
MAX_SOURCES = 1000

Faults = Iterator[tuple[Layer, str]]  # each with the reason to refuse it


@dataclass(frozen=True)
class Dataflow:
    model: Model
    layers: Sequence[Layer]  # without the branches that are not taken
    values: Mapping[str, Tensor]
    chains: Chains | None  # of a claim about a session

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

    def sources(self, name: str, op: str) -> list[Layer]:
        """Each `op` that computed a value, before any layers that only pass it on."""
        return [self.layers[number] for number in sorted(self._sources.get(name, ())) if self.layers[number].op == op]

    def is_given(self, name: str) -> bool:
        """Whether a value is an input or a stored tensor, or one that is only passed on."""
        return not self._sources.get(name)

    @cached_property
    def _sources(self) -> dict[str, set[int]]:
        """A value has several if it is 0 + 0 or 1·1, of which a session may keep either operand."""
        sources = dict[str, set[int]]()
        for number, layer in enumerate(self.layers):
            earlier = [sources.get(name, set()) for name in self.passed_on(layer)]
            found = set[int]().union(*earlier) if earlier else {number}
            require(len(found) <= MAX_SOURCES, f"over {MAX_SOURCES} computed zeros are added, or ones multiplied")
            sources |= dict.fromkeys(filter(None, layer.outputs), found)
        return sources

    def passed_on(self, layer: Layer) -> list[str]:
        """The operand of a move, or those that arithmetic leaves as they are."""
        if layer.op not in ARITHMETIC:
            return layer.inputs[:1] if layer.op in MOVES else []
        pairs = [layer.inputs, layer.inputs[::-1]] if layer.op in ("Add", "Mul") else [layer.inputs]
        return [name for name, other in pairs if self.may_equal(self.values[other], NEUTRAL[layer.op])]

    def may_equal(self, x: Tensor, number: int) -> bool:
        """Whether x is a constant that holds only `number`, or one value that a session may fold to it."""
        if x.node is None:
            return bool((x.array == number).all())
        return self.chains is not None and self.chains.may_equal(x.node, x.array, number)
