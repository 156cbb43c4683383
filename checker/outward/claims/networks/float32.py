"""Noise terms that make a graph enclose every node-by-node float32 evaluation. `proofs/float32.md` derives them.

Invariant: for some values of the noise, each executed element equals the graph's, or both are subnormal. Operators
that only move or compare elements keep it, so they need no noise.

Let each term of a sum pass at most k roundings, and let there be at most n slips, which are absolute errors below SLIP
(an underflow, or a subnormal read as another), each magnified by at most G. Then the sum is off by at most
γ(k)·Σ|term| + 2·n·G·SLIP, if γ(k) ≤ 1 and nothing overflows (lemma `float32-sums`).
"""

from copy import copy
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import LinearMap, Matrix
from outward.kernel.arithmetic.rounding import Array, float_above, float_below
from outward.kernel.arithmetic.sparse_matrix import SparseMatrix
from outward.kernel.graph.nodes import Bilinear, Node

ACTIVATION_ERROR = 2.0**-20  # of sigmoid and tanh, absolute; an assumption that every claim states
LARGEST = float(np.finfo(np.float32).max)
TINY = 2.0**-126
SLIP = 2 * Fraction(TINY)
ONE = Fraction(1)


def gamma(roundings: int) -> float:
    """k·u/(1 − k·u) with u = 2⁻²⁴: how far a product of k factors (1 + δ)^±1 is from 1, if every |δ| ≤ u."""
    require(roundings <= 2**23, "a sum is too long for a float32 error bound")
    return float_above(Fraction(roundings, 2**24 - roundings))


def slips(count: int, gain: Fraction = ONE) -> float:
    """What `count` slips can add up to, if each is then multiplied by at most `gain`."""
    return float_above(2 * count * max(gain, ONE) * SLIP)


def _shrinking(factor: float) -> Fraction:
    """A slip made after scaling by `factor` is this much larger in the units before it."""
    return max(1 / abs(Fraction(factor or 1)), ONE)


def _limit(factor: float, parts: int = 1) -> float:
    return float_below(Fraction(LARGEST) / parts / max(abs(Fraction(factor)), ONE))


def plus(y: Node, noise: Node) -> Node:
    return y.graph.sum([y, noise], [1, 1])


def size_of(x: Node, limit: float) -> Node:
    """An unknown that may be as large as |x|, to scale another noise term. It is undefined if |x| may pass `limit`."""
    return x.graph.noise(x, 1.0, 0.0, 2.0 * limit)


def is_tame(values: Array, factor: float) -> bool:
    """Whether constants, their reciprocals and their products with `factor` are all zero or normal."""
    sizes = np.abs(values[values != 0])
    sizes = np.concatenate([sizes, sizes * abs(factor or 1)])  # exact: float64 holds a product of two float32
    return bool(((sizes >= TINY) & (sizes <= 1 / TINY)).all())


def operand(x: Node, factor: float = 1.0) -> Node:
    """x as an execution holds it. It slips once when read, and once more if it is scaled by `factor` first."""
    return plus(x, x.graph.noise(x, 0.0, slips(2, _shrinking(factor)), _limit(factor)))


def rounded(y: Node, roundings: int, gain: Fraction = ONE) -> Node:
    """One term. Two operands and the result may slip."""
    return plus(y, y.graph.noise(y, gamma(roundings), slips(3, gain), LARGEST))


def activation(y: Node) -> Node:
    """Sigmoid and tanh have slopes of at most 1, so they do not magnify the slip of their argument."""
    return plus(y, y.graph.noise(y, 0.0, float_above(Fraction(ACTIVATION_ERROR) + SLIP), LARGEST))


def with_normal_weights(map: LinearMap) -> LinearMap:
    """A subnormal weight may be read as zero. Counted as TINY/u, one rounding covers the loss of its whole term."""
    sizes = np.abs(map.weights)
    if (subnormal := (sizes > 0) & (sizes < TINY)).any():
        map = copy(map)
        map.weights = np.where(subnormal, TINY * 2**24, sizes)
        vars(map).pop("magnitudes", None)
    return map


def read_whole(x: Node, map: LinearMap) -> Node:
    """x, for the noise of map(x). If the map skips zero weights, each element is undefined where any one of x is.

    A runtime multiplies by those zeros too, and 0·∞ is NaN. So an overflow in x spoils every output, even one that has
    no weight for it. The noise added here is 0, and its scale reads all of x, with weights too small to pass the limit.
    """
    if not isinstance(map, SparseMatrix):
        return x
    every_element = Matrix(np.full((x.size, 1), 0.5 / x.size))
    return plus(x, x.graph.noise(x, 0.0, 0.0, LARGEST, every_element))


def dot(y: Node, x: Node, map: LinearMap, bias: Array | None, factor: float | None) -> Node:
    """y = map(x) + bias. Each of n terms passes a product and at most n − 1 sums, and one more with a bias.

    A factor costs two roundings: itself and Gemm's addend, or an average's reciprocal and product. It also leaves
    half of the range to that addend.
    """
    roundings = map.fan_in + (bias is not None) + 2 * (factor is not None)
    absolute = slips(4 * (map.fan_in + 2), max(Fraction(np.abs(map.weights).max()), ONE) * _shrinking(factor or 1))
    x, map = read_whole(x, map), with_normal_weights(map)
    limit = LARGEST if factor is None else _limit(factor, 2)
    return plus(y, y.graph.noise(x, gamma(roundings), absolute, limit, map, 0.0 if bias is None else np.abs(bias)))


def bilinear(y: Node, factor: float | None) -> Node:
    """y is the product of two computed matrices, which have been through `operand`. Otherwise as `dot`."""
    assert isinstance(y, Bilinear)
    sizes = y.graph.bilinear(size_of(y.args[0], LARGEST), size_of(y.args[1], LARGEST), *y.shape)
    absolute = slips(4 * (y.shape.inner + 2), _shrinking(factor or 1))
    return plus(y, y.graph.noise(sizes, gamma(y.shape.inner + 2), absolute, _limit(factor or 1, 2)))


def addend(y: Node, terms: int, beta: Fraction) -> Node:
    """y = β·C in a Gemm that `dot` does not cover whole. It passes one product, then may pass every sum."""
    return plus(y, y.graph.noise(y, gamma(terms + 1), slips(terms + 2, beta), LARGEST / 2))


def summed(addends: list[Node], roundings: int) -> Node:
    """Several values, added in any order."""
    graph, limit = addends[0].graph, LARGEST / (2 * len(addends))
    noises = [graph.noise(x, gamma(roundings), slips(3), limit) for x in addends]
    return graph.sum([*addends, *noises], [1] * (2 * len(addends)))


class BatchNormalizationSizes(NamedTuple):
    """Upper bounds on the parts of x·s − mean·s + bias, where s = weight/√(variance + ε)."""

    scale: Array  # |s| + gain·2⁻⁶⁰, for each channel
    shift: Interval  # scale·|mean| + |bias|, for each channel
    gain: float  # every factor and partial product of s
    largest_shift: float  # |mean| and |bias|


def batch_normalization_sizes(
    weight: Array, bias: Array, mean: Array, variance: Array, epsilon: float
) -> BatchNormalizationSizes:
    total = Interval.of(variance) + epsilon
    require(total.lo.min() >= 2.0**-100, "variance + epsilon is too small for a float32 error bound")
    inverse = 1.0 / elementary.sqrt(total)
    gain = float((Interval.of(np.abs(weight)).maximum(1.0) * inverse.maximum(1.0)).hi.max())
    largest_shift = max(1.0, np.abs(mean).max(), np.abs(bias).max())
    fitting = max(largest_shift, total.hi.max()) <= _limit(gain, 8)
    require(fitting, "a parameter is too large for a float32 error bound")
    scale = (inverse * np.abs(weight) + gain * 2.0**-60).hi
    return BatchNormalizationSizes(scale, Interval.of(scale) * np.abs(mean) + np.abs(bias), gain, largest_shift)


def normalized(y: Node, x: Node, channel: Array, sizes: BatchNormalizationSizes) -> Node:
    """y = x·s − mean·s + bias, in any order: ten roundings for each term.

    A slip in s is a few gain·SLIP. With gain·2⁻⁶⁰ added to |s|, an eleventh rounding covers it. Each term stays below
    an eighth of the range.
    """
    absolute = (sizes.shift * gamma(11) + slips(8, Fraction(sizes.gain))).hi
    term = x.graph.multiply(x, x.graph.constant(sizes.scale[channel]))
    limit = float_below(Fraction(sizes.scale.min()) * Fraction(_limit(sizes.gain, 8)))
    return plus(y, y.graph.noise(term, gamma(11), absolute[channel], limit))
