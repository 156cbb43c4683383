"""Normalisations by a tensor's own statistics. All are `standardized` rows, then a weight and a bias."""

from fractions import Fraction
from math import isqrt, prod
from typing import NamedTuple

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.float32 import LARGEST, gamma, plus, size_of
from outward.claims.networks.float32_chains import VALUE_LIMIT
from outward.claims.networks.operators.movement import checked_axes
from outward.claims.networks.operators.signature import FLOAT, INT, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor, broadcast, row_major
from outward.errors import require
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import float_above
from outward.kernel.graph.nodes import Node

EPSILON = float(np.float32(1e-5))
# In float32 these limits, with VALUE_LIMIT on a row's Σ|x|, rule out overflow in any order, and keep slips small.
INVERSE_LIMIT, WEIGHT_LIMIT = 2.0**30, 2.0**20
OUTPUT_SLIPS = 2.0**-48
OUTPUT_ROUNDINGS = 40  # 16 each for a square root and a reciprocal, and the products and sums of any formula


class Standardized(NamedTuple):
    values: Node  # (x − mean)·inverse
    mean: Node  # for each row
    inverse: Node  # 1/√(variance + ε), for each row


def standardized(b: Builder, rows: Tensor, epsilon: float, centred: bool) -> Standardized:
    """If not `centred`, the mean counts as 0. No value is above √n in size, whatever the variance."""
    require(epsilon >= 0, "epsilon is negative")
    graph, x, length = b.graph, b.flat(rows), rows.shape[1]
    if b.rounds:
        return _standardized_in_float32(x, length, epsilon, centred)
    mean = _means(x, length) if centred else graph.zero
    deviation = x - _repeated(mean, length) if centred else x
    inverse = graph.apply("sqrt", _mean_squares(deviation, length) + Fraction(epsilon)) ** -1
    bound = graph.node(_root_above(length - centred))  # deviations that add up to 0 cannot all be in one element
    values = graph.known_between(graph.multiply(deviation, _repeated(inverse, length)), -bound, bound)
    return Standardized(values, mean, inverse)


def _standardized_in_float32(x: Node, length: int, epsilon: float, centred: bool) -> Standardized:
    """Covers two passes, Welford's updates, and mean(x²) − mean² (lemma `float32-normalization`).

    The last can cancel, so the variance's error has a part that grows with the mean. Where that may outweigh
    variance + ε, the square root is not shown to be defined; a runtime may then really give NaN.
    """
    graph, error = x.graph, Fraction(gamma(length + 2 * length.bit_length() + 8))
    require(error <= Fraction(1, 10), "a row is too long for a float32 error bound")
    ones = Matrix(np.ones((length, 1)), x.size // length)
    exact_mean = _means(x, length) if centred else graph.zero
    mean_error = float_above(error / length) if centred else 0.0
    mean = plus(exact_mean, graph.noise(x, mean_error, float32.slips(length + 2), VALUE_LIMIT, ones))
    deviation = x - _repeated(mean, length)
    variance = _mean_squares(deviation, length)
    variance = plus(variance, graph.noise(variance, float_above(5 * error), 0.0, LARGEST))
    fixed_error = float_above(Fraction(epsilon) * Fraction(gamma(2)) + Fraction(float32.slips(4 * length + 8)))
    cancelled = graph.noise(graph.multiply(mean, mean), float_above(5 * error), fixed_error, LARGEST)
    inverse = graph.apply("sqrt", graph.known_at_least(variance, graph.zero) + cancelled + Fraction(epsilon)) ** -1

    # deviation² ≤ n·variance, and the square root is taken of at least (1 − 5·error)·variance − |cancelled|.
    bound = _root_above(length) * (1 + 5 * error) * (1 + graph.apply("abs", cancelled) * inverse**2 / 2)
    bound = _repeated(bound, length)
    values = graph.known_between(graph.multiply(deviation, _repeated(inverse, length)), -bound, bound)
    terms = size_of(x, LARGEST) + _repeated(size_of(mean, LARGEST), length)
    sizes = graph.multiply(terms, _repeated(size_of(inverse, INVERSE_LIMIT), length))
    values = plus(values, graph.noise(sizes, gamma(OUTPUT_ROUNDINGS), OUTPUT_SLIPS, LARGEST))
    return Standardized(values, mean, float32.rounded(inverse, OUTPUT_ROUNDINGS))


def _means(x: Node, length: int) -> Node:
    return x.graph.sums(x, length) * Fraction(1, length)


def _mean_squares(x: Node, length: int) -> Node:
    return x.graph.known_at_least(_means(x**2, length), x.graph.zero)


def _repeated(x: Node, times: int) -> Node:
    return x.graph.gather(x, np.arange(x.size).repeat(times))


def _root_above(n: int) -> Fraction:
    return Fraction(isqrt(n << 100) + 1, 1 << 50)


def _weighted(b: Builder, values: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """values·weight + bias. In float32, `standardized` has paid for the roundings of all but the bias."""
    bias = bias or b.filler(values, 0)
    require(broadcast(values.shape, weight.shape, bias.shape) == values.shape, "a parameter does not fit the input")

    def formula(z: Node, scale: Node, shift: Node) -> Node:
        parts = [b.graph.multiply(z, scale), shift]
        if b.rounds:
            parts.append(b.graph.noise(shift, gamma(3), OUTPUT_SLIPS, LARGEST / 4))
        return b.graph.sum(parts, [1] * len(parts))

    if b.rounds and weight.node:
        weight = b.each(lambda w: plus(w, b.graph.noise(w, 0.0, 0.0, WEIGHT_LIMIT)), weight)
    elif b.rounds:
        require(np.abs(b.weights(weight)).max() <= WEIGHT_LIMIT, "a weight is too large for a float32 error bound")
    return b.each(formula, values, weight, bias)


def _rows(x: Tensor, length: int) -> Tensor:
    require(x.array.size, "the input is empty")
    return x.moved(x.array.reshape(-1, length))


def layer_normalization(
    b: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    axis: int = -1,
    epsilon: float = EPSILON,
    stash_type: int = 1,
    centred: bool = True,
) -> list[Tensor]:
    """The result, the means, and the inverse deviations."""
    _require_full_precision(b, stash_type)
    [axis] = checked_axes([axis], len(x.shape))
    rows = standardized(b, _rows(x, prod(x.shape[axis:])), epsilon, centred)
    places = row_major(x.shape[:axis] + (1,) * (len(x.shape) - axis))
    y = _weighted(b, Tensor(row_major(x.shape), rows.values), weight, bias)
    return [y, Tensor(places, rows.mean), Tensor(places, rows.inverse)] if centred else [y]


def rms_normalization(
    b: Builder, x: Tensor, weight: Tensor, axis: int = -1, epsilon: float = EPSILON, stash_type: int = 1
) -> Tensor:
    return layer_normalization(b, x, weight, None, axis, epsilon, stash_type, centred=False)[0]


def group_normalization(
    b: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    opset: int,
    num_groups: int = 0,
    epsilon: float = EPSILON,
    stash_type: int = 1,
) -> Tensor:
    """Before opset 21 there is a weight and a bias for each group, and from then on for each channel."""
    _require_full_precision(b, stash_type)
    require(len(x.shape) >= 2, "the input needs a batch axis and a channel axis")
    require(num_groups > 0 and x.shape[1] % num_groups == 0, "num_groups must divide the channels")
    entries = x.shape[1] if opset >= 21 else num_groups
    require(weight.shape == bias.shape == (entries,), f"each parameter needs {entries} values")
    rows = standardized(b, _rows(x, prod(x.shape[1:]) // num_groups), epsilon, centred=True)
    values = Tensor(row_major(x.shape).reshape(x.shape[0], entries, -1), rows.values)
    y = _weighted(b, values, weight.moved(weight.array[:, None]), bias.moved(bias.array[:, None]))
    return y.moved(y.array.reshape(x.shape))


def instance_normalization(b: Builder, x: Tensor, weight: Tensor, bias: Tensor, epsilon: float = EPSILON) -> Tensor:
    require(len(x.shape) >= 3, "the input needs a batch axis, a channel axis and an image")
    return group_normalization(b, x, weight, bias, 21, x.shape[1], epsilon)


def lp_normalization(b: Builder, x: Tensor, axis: int = -1, p: int = 2) -> Tensor:
    """The norm must be shown to be nonzero."""
    require(p in (1, 2), "p must be 1 or 2")
    return b.call("Div", x, b.call(f"ReduceL{p}", x, Tensor(np.array([axis]))))


def _require_full_precision(b: Builder, stash_type: int) -> None:
    require(stash_type in (1, 11) or not b.rounds, "float32 arithmetic needs statistics in float32 or float64")


_OF_LAYERS = {"axis": INT, "epsilon": FLOAT, "stash_type": INT}
_OF_GROUPS = {"epsilon": FLOAT, "num_groups": INT, "stash_type": INT}

OPERATORS = {
    "GroupNormalization": Operator(group_normalization, 3, 0, _OF_GROUPS, versioned=True),
    "InstanceNormalization": Operator(instance_normalization, 3, 0, {"epsilon": FLOAT}),
    "LayerNormalization": Operator(layer_normalization, 2, 1, _OF_LAYERS, outputs=3),
    "LpNormalization": Operator(lp_normalization, attributes={"axis": INT, "p": INT}),
    "RMSNormalization": Operator(rms_normalization, 2, 0, _OF_LAYERS),
}
