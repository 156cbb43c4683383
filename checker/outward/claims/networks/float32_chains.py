"""Noise terms that also cover a runtime which fuses sums and folds constants, as onnxruntime does by default.

A *chain* is a value, or a product of matrices, followed by sums and products with constants. Written out, it is a sum
of terms, each a product of factors. A runtime may multiply each term's factors in any order, add the terms in any
order, and start that sum from a computed addend. So each term is charged, where it enters, for every rounding that
it may meet before the chain ends (lemma `folded-chains`; `docs/float32.md` lists the rewrites).
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from math import ceil
from typing import NamedTuple

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.float32 import LARGEST, gamma, plus, size_of, slips
from outward.claims.networks.model import Layer, Model
from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import LinearMap
from outward.kernel.arithmetic.rounding import Array, float_above, float_below
from outward.kernel.enclosures.intervals import Bounds, enclose_node
from outward.kernel.graph.nodes import Bilinear, Gather, Node, ancestors

VALUE_LIMIT = 2**40  # on each computed factor of a chain; beyond it the noise is undefined
MOST_REACH = 2**126
MASK_REACH = 2**101  # less than half the gap between the largest floats, so adding it to any float cannot overflow
SUM_ROUNDINGS = 2  # the three addends of two sums in a row may be taken in any order
NORMALIZATION_ROUNDINGS = 10
# What each operator adds to the roundings of the terms that pass through it. Any other passes them on unchanged.
ROUNDINGS = {"Add": SUM_ROUNDINGS, "Sub": SUM_ROUNDINGS, "Mul": 1, "Div": 2}
ROUNDINGS |= {"BatchNormalization": NORMALIZATION_ROUNDINGS}
CHAIN_ENDS = {"Conv", "Gemm", "MatMul", "Relu"}

# onnxruntime takes a constant near one of these for that one, where it finds a GELU or an attention layer.
EXPECTED_CONSTANTS = np.array([0.044715, 0.5, (2 / np.pi) ** 0.5, *np.sqrt(np.arange(1, 1025))])
EXPECTED_WITHIN = 2.0**-16
EXPECTING_OPERATORS = {"Erf", "Softmax", "Tanh"}


class Chain(NamedTuple):
    """What the terms of a value have been through. The default is a value that stands alone."""

    products: int = 0  # the sums of the accumulator that an addend may enter
    roundings: int = 0  # at least the multiplications in one term
    reach: int = VALUE_LIMIT  # at least Σ Π max(1, |factor|) over the terms, and so every partial result
    last_roundings: int = 0  # of the scales at its end, which may move into a product that reads it
    last_gain: Fraction = Fraction(1)  # Π max(1, |scale|) over those


def later_roundings(model: Model) -> dict[str, int]:
    """For each value, the most roundings that its terms may meet in the layers that continue its chain."""
    varying = _varying(model)
    later: dict[str, int] = defaultdict(int)
    for layer in reversed(model.layers):
        if layer.op in CHAIN_ENDS:
            continue
        own = len(layer.inputs) + 2 if layer.op in ("Sum", "Mean") else ROUNDINGS.get(layer.op, 0)
        if own and sum(name in varying for name in layer.inputs) > 1:
            roundings = 0 if layer.op in ("Mul", "Div") else own
        else:
            roundings = own + max((later[name] for name in layer.outputs if name), default=0)
        for name in layer.inputs:
            later[name] = max(later[name], roundings)
    return later


def _varying(model: Model) -> set[str]:
    """Values that no runtime can fold to a constant. Both branches of an If may define one name."""
    varying, constant = {port.name for port in model.inputs}, {""}
    for layer in model.layers:
        read = [] if layer.op in ("EyeLike", "Shape", "Size") else layer.inputs
        read = read[:1] if layer.op == "CastLike" else read
        varies = any(name in varying and name not in constant for name in read)
        (varying if varies else constant).update(layer.outputs)
    return varying - constant


class Chains:
    """Builds the sums and products of one model, each with its noise. A method returns the noisy result."""

    def __init__(self, model: Model) -> None:
        self._later = later_roundings(model)
        self.operators = {layer.op for layer in model.layers}
        self._chains: dict[Node, Chain] = {}
        self._reads_input: list[bool] = []  # for each node of the graph
        self._constants: Bounds = {}
        self.later = 0  # the roundings that may follow the operation being built

    def enter(self, layer: Layer) -> None:
        self.later = max((self._later[name] for name in layer.outputs if name), default=0)

    @contextmanager
    def followed_by(self, roundings: int) -> Iterator[None]:
        """For a part of an operator, whose other parts continue the chain."""
        self.later += roundings
        yield
        self.later -= roundings

    def is_constant(self, x: Node) -> bool:
        """Whether x is the same for every input, but for its own rounding."""
        for node in x.graph.nodes[len(self._reads_input) : x.index + 1]:
            self._reads_input.append(node is x.graph.input or any(self._reads_input[arg.index] for arg in node.args))
        return not self._reads_input[x.index]

    def _values(self, constant: Node) -> Interval:
        for node in ancestors([constant], self._constants.__contains__):
            if node not in self._constants:
                with np.errstate(all="ignore"):
                    self._constants[node] = enclose_node(node, self._constants, {})
        values = self._constants[constant][0]
        require(np.isfinite(values.magnitude()).all(), "a constant has no float32 error bound; use real arithmetic")
        return values

    def may_equal(self, x: Node, places: Array, value: float) -> bool:
        """Whether `places` name one element of a constant x, which some rounding may make exactly `value`."""
        if not self.is_constant(x) or len(places := np.unique(places)) != 1:
            return False
        values = self._values(x)[places]
        return bool(values.lo[0] <= value <= values.hi[0])

    def _chain(self, x: Node) -> Chain:
        """Moving elements does not end a chain."""
        while x not in self._chains and isinstance(x, Gather):
            x = x.args[0]
        return self._chains.get(x, Chain())

    def continued(self, x: Node, y: Node) -> None:
        """y is x with more noise, and a runtime sees no step between them."""
        self._chains[y] = self._chain(x)

    def _record(self, y: Node, chain: Chain) -> Node:
        _require_in_range(chain.reach)
        self._chains[y] = chain
        return y

    def _substitution(self, values: Interval) -> int:
        """The roundings that cover taking a single constant for an expected one."""
        if self.operators.isdisjoint(EXPECTING_OPERATORS):
            return 0
        least, most = values.lo.min(), values.hi.max()
        distance = (np.maximum(most - EXPECTED_CONSTANTS, EXPECTED_CONSTANTS - least) / EXPECTED_CONSTANTS).min()
        return int(distance * 2**24) + 2 if 0 < distance <= EXPECTED_WITHIN else 0

    # Products of matrices

    def dot(self, y: Node, x: Node, map: LinearMap, bias: Array | None) -> Node:
        """y = map(x) + bias."""
        before, offset = self._chain(x), 0.0 if bias is None else np.abs(bias)
        largest = max(Fraction(np.abs(map.weights).max()), Fraction(1))
        if self.later or before.last_roundings:
            x = size_of(x, VALUE_LIMIT)
        x = float32.read_whole(x, map)
        sizes = x.graph.noise(x, 1.0, 0.0, LARGEST, float32.with_normal_weights(map), offset)
        reach = map.fan_in * largest * VALUE_LIMIT * before.last_gain + Fraction(np.max(offset))
        return self._accumulated(y, sizes, map.fan_in, largest, reach, before.last_roundings)

    def bilinear(self, y: Node) -> Node:
        """y is the product of two computed matrices. Each is the other's weights, and bounded as such."""
        assert isinstance(y, Bilinear)
        first, second, inner = self._chain(y.args[0]), self._chain(y.args[1]), y.shape.inner
        sizes = y.graph.bilinear(size_of(y.args[0], VALUE_LIMIT), size_of(y.args[1], VALUE_LIMIT), *y.shape)
        reach = inner * VALUE_LIMIT**2 * first.last_gain * second.last_gain
        moved = first.last_roundings + second.last_roundings
        return self._accumulated(y, sizes, inner, Fraction(VALUE_LIMIT), reach, moved)

    def _accumulated(self, y: Node, sizes: Node, products: int, gain: Fraction, reach: Fraction, moved: int) -> Node:
        """`sizes` may be as large as Σ|term|, and `gain` bounds what multiplies a slip if no scale moves.

        A scale that moves in from an operand counts twice: the graph's operand has its rounding, and the runtime's
        terms have another. No partial sum passes (Σ|term| + |y|)/2, whatever the order (lemma `signed-sums`).
        """
        roundings = 1 + 2 * moved + self.later
        relative = (Fraction(gamma(roundings)) + Fraction(gamma(roundings + products))) / 2
        folding = _folding_slips(1 + moved, reach) if moved else 0.0
        absolute = 2 * (Fraction(slips(4 * (products + 2), gain)) + Fraction(folding))
        both = y.graph.sum([sizes, y], [1, 1])
        noisy = plus(y, y.graph.noise(both, float_above(relative), float_above(absolute), LARGEST / 2))
        if moved:
            _require_in_range(reach)
        return self._record(noisy, Chain(products, 1 + moved, ceil(reach))) if self.later else noisy

    # Elementwise operators

    def scaled(self, x: Node, scale: Node, roundings: int, stated: Node) -> Node:
        """x·scale, for a constant scale. The model has `stated`, which is the scale or its reciprocal."""
        chain, graph = self._chain(x), x.graph
        gain = max(Fraction(self._values(scale).magnitude().max()), Fraction(1))
        roundings += self._substitution(self._values(stated))
        chain = Chain(
            chain.products,
            chain.roundings + roundings,
            ceil(chain.reach * gain),
            chain.last_roundings + roundings,
            Fraction(float_above(chain.last_gain * gain)),
        )
        _require_in_range(chain.reach)
        size = graph.multiply(size_of(x, VALUE_LIMIT), scale)
        noise = graph.noise(size, gamma(roundings + self.later), _folding_slips(chain.roundings, chain.reach), LARGEST)
        return self._record(plus(graph.multiply(x, scale), noise), chain)

    def shifted(self, x: Node, shift: Node, signs: Sequence[int]) -> Node:
        """±x ± shift, for a constant shift. It may become the bias of x's product, and pass all its sums."""
        chain, graph, values = self._chain(x), x.graph, self._values(shift)
        roundings, sizes = SUM_ROUNDINGS + self.later, Interval.of(values.magnitude())
        relative = gamma(roundings + chain.products + self._substitution(values))
        absolute = (sizes * relative + slips(chain.products + 3)).hi
        limit = float_below(chain.reach + Fraction(absolute.max()))
        noise = graph.noise(x, gamma(roundings + self._chain(shift).products), absolute, limit)
        y = graph.sum([x, shift, noise], [*signs, 1])
        after = Chain(chain.products, chain.roundings, chain.reach + ceil(2 * Fraction(sizes.hi.max())))
        if chain.reach > MASK_REACH or relative > 0.5:
            return self._record(y, after)
        self._chains[y] = after  # this sum cannot overflow; if the shift is a huge mask, nothing may continue it
        return y

    def normalized(self, y: Node, x: Node, channel: Array, sizes: float32.BatchNormalizationSizes) -> Node:
        """y = x·s − mean·s + bias, which is a scale and two shifts."""
        require(sizes.largest_shift <= VALUE_LIMIT, "a parameter is too large for a float32 error bound")
        chain, graph = self._chain(x), x.graph
        roundings = NORMALIZATION_ROUNDINGS + self.later
        reach = ceil((chain.reach + 2 * VALUE_LIMIT) * Fraction(sizes.gain))
        after = Chain(chain.products, chain.roundings + NORMALIZATION_ROUNDINGS, reach)
        absolute = sizes.shift * gamma(roundings + chain.products) + _folding_slips(after.roundings, reach)
        size = graph.multiply(size_of(x, VALUE_LIMIT), graph.constant(sizes.scale[channel]))
        noise = graph.noise(size, gamma(roundings), absolute.hi[channel], LARGEST)
        return self._record(plus(y, noise), after)

    def total(self, addends: Sequence[Node], signs: Sequence[int], roundings: int) -> Node:
        """A sum of computed values, which ends their chains. Each may start the accumulator of any other."""
        graph, chains = addends[0].graph, [self._chain(x) for x in addends]
        longest, second = sorted((chain.products for chain in chains), reverse=True)[:2]
        noises = []
        for x, chain in zip(addends, chains, strict=True):
            _require_in_range(chain.reach)
            others = second if chain.products == longest else longest
            limit = LARGEST / (4 * len(addends))
            noises.append(graph.noise(x, gamma(roundings + others), slips(others + 3), limit))
        return graph.sum([*addends, *noises], [*signs, *[1] * len(noises)])


def _folding_slips(roundings: int, reach: Fraction | int) -> float:
    """Each multiplication may slip three times, and what multiplies a slip is at most its term's part of `reach`."""
    return slips(3 * roundings + 1, Fraction(reach))


def _require_in_range(reach: Fraction | int) -> None:
    require(reach <= MOST_REACH, "its constants, once folded, are too large for a float32 error bound")
