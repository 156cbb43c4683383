"""Noise terms that make a graph enclose every node-by-node float32 evaluation. `docs/operators.md` derives them.

Invariant: for some values of the noise, each executed element equals the graph's, or both are subnormal. Operators
that only move or compare elements keep it, so they need no noise.

Lemma: let each term of a sum pass at most k roundings, and let there be at most n slips, which are absolute errors
below SLIP (an underflow, or a subnormal read as another), each magnified by at most G. Then the sum is off by at
most γ(k)·Σ|term| + 2·n·G·SLIP, if γ(k) ≤ 1 and nothing overflows.
"""

from copy import copy
from fractions import Fraction

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import LinearMap
from outward.kernel.arithmetic.rounding import Array, float_above, float_below
from outward.kernel.graph.nodes import Node

ACTIVATION_ERROR = 2.0**-20  # of sigmoid and tanh, absolute; an assumption that every claim states
LARGEST = float(np.finfo(np.float32).max)
TINY = 2.0**-126
SLIP = 2 * Fraction(TINY)
ONE = Fraction(1)


def gamma(roundings: int) -> float:
    """k·u/(1 − k·u) with u = 2⁻²⁴: how far a product of k factors (1 + δ)^±1 is from 1, if every |δ| ≤ u."""
    require(roundings <= 2**23, "a sum is too long for a float32 error bound")
    return float_above(Fraction(roundings, 2**24 - roundings))


def _slips(count: int, gain: Fraction) -> float:
    return float_above(2 * count * max(gain, ONE) * SLIP)


def _shrinking(factor: float) -> Fraction:
    """A slip made after scaling by `factor` is this much larger in the units before it."""
    return max(1 / abs(Fraction(factor or 1)), ONE)


def _limit(factor: float, share: int = 1) -> float:
    return float_below(Fraction(LARGEST) / share / max(abs(Fraction(factor)), ONE))


def _plus(y: Node, noise: Node) -> Node:
    return y.graph.sum([y, noise], [1, 1])


def is_tame(values: Array, factor: float) -> bool:
    """Whether constants, their reciprocals and their products with `factor` are all zero or normal."""
    sizes = np.abs(values[values != 0])
    sizes = np.concatenate([sizes, sizes * abs(factor or 1)])  # exact: float64 holds a product of two float32
    return bool(((sizes >= TINY) & (sizes <= 1 / TINY)).all())


def operand(x: Node, factor: float = 1.0) -> Node:
    """x as an execution holds it. It slips once when read, and once more if it is scaled by `factor` first."""
    return _plus(x, x.graph.noise(x, 0.0, _slips(2, _shrinking(factor)), _limit(factor)))


def rounded(y: Node, roundings: int, gain: Fraction = ONE) -> Node:
    """One term. Two operands and the result may slip."""
    return _plus(y, y.graph.noise(y, gamma(roundings), _slips(3, gain), LARGEST))


def activation(y: Node) -> Node:
    """Sigmoid and tanh have slopes of at most 1, so they do not magnify the slip of their argument."""
    return _plus(y, y.graph.noise(y, 0.0, float_above(Fraction(ACTIVATION_ERROR) + SLIP), LARGEST))


def dot(y: Node, x: Node, map: LinearMap, bias: Array | None, factor: float | None) -> Node:
    """y = map(x) + bias. Each of n terms passes a product and at most n − 1 sums, and one more with a bias.

    A factor costs two roundings: itself and Gemm's addend, or an average's reciprocal and product. It also leaves
    half of the range to that addend.
    """
    roundings = map.fan_in + (bias is not None) + 2 * (factor is not None)
    sizes = np.abs(map.weights)
    if (subnormal := (sizes > 0) & (sizes < TINY)).any():
        # Such a weight may be read as zero. Counted as TINY/u, its relative error covers the loss of its whole term.
        map = copy(map)
        map.weights = np.where(subnormal, TINY * 2**24, sizes)
        vars(map).pop("magnitudes", None)
    absolute = _slips(4 * (map.fan_in + 2), max(Fraction(sizes.max()), ONE) * _shrinking(factor or 1))
    limit = LARGEST if factor is None else _limit(factor, 2)
    return _plus(y, y.graph.noise(x, gamma(roundings), absolute, limit, map, 0.0 if bias is None else np.abs(bias)))


def addend(y: Node, terms: int, beta: Fraction) -> Node:
    """y = β·C in a Gemm that `dot` does not cover whole. It passes one product, then may pass every sum."""
    return _plus(y, y.graph.noise(y, gamma(terms + 1), _slips(terms + 2, beta), LARGEST / 2))


def normalized(
    y: Node, x: Node, channel: Array, weight: Array, bias: Array, mean: Array, variance: Array, epsilon: float
) -> Node:
    """y = x·s − mean·s + bias with s = weight/√(variance + ε), in any order: ten roundings for each term.

    No factor or partial product of s passes `gain`, so a slip in s is a few gain·SLIP. With gain·2⁻⁶⁰ added to |s|,
    an eleventh rounding covers it. Each term stays below an eighth of the range.
    """
    total = Interval.of(variance) + epsilon
    require(total.lo.min() >= 2.0**-100, "variance + epsilon is too small for a float32 error bound")
    inverse = 1.0 / elementary.sqrt(total)
    gain = float((Interval.of(np.abs(weight)).maximum(1.0) * inverse.maximum(1.0)).hi.max())
    room = _limit(gain, 8)
    largest = max(1.0, np.abs(mean).max(), np.abs(bias).max(), total.hi.max())
    require(largest <= room, "a parameter is too large for a float32 error bound")
    scale = (inverse * np.abs(weight) + gain * 2.0**-60).hi
    absolute = ((Interval.of(scale) * np.abs(mean) + np.abs(bias)) * gamma(11) + _slips(8, Fraction(gain))).hi
    term = x.graph.multiply(x, x.graph.constant(scale[channel]))
    limit = float_below(Fraction(scale.min()) * Fraction(room))  # so |x| ≤ room
    return _plus(y, y.graph.noise(term, gamma(11), absolute[channel], limit))
