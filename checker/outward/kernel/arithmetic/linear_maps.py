"""Linear maps with exact float weights: one BLAS product, plus a bound on its error that is known in advance."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import FLOOR, Array, capped, floored, gamma, sum_down, sum_up


class Strips(NamedTuple):
    """A map whose outputs come in equal strips, each the same matrix applied to a window that slides along x.

    y[outputs(r)] = x[inputs(r)] @ matrix, where x counts as 0 before its start and after its end.
    """

    matrix: Array
    start: int  # of the first window
    step: int  # from each window to the next

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    def outputs(self, strips: Array) -> Array:
        """Like the next: where each strip's elements start and stop, (strips, 2)."""
        return (strips[:, None] + (0, 1)) * self.width

    def inputs(self, strips: Array) -> Array:
        return strips[:, None] * self.step + (self.start, self.start + len(self.matrix))


def expanded(values: Array, places: Array, size: int) -> Array:
    """Zeros of the given size on the last axis, with the values at their places, which increase."""
    if len(places) == size:
        return values
    sources = np.full(size, len(places))  # the last column of `padded` is the zero; reading is faster than writing
    sources[places] = np.arange(len(places))
    padded = np.concatenate([values, np.zeros((*values.shape[:-1], 1), values.dtype)], -1)
    return padded.take(sources, -1)


def like(weights: Array, coefficients: Array) -> Array:
    """The weights, rounded to float32 if that is what the coefficients are (lemma `single-precision`)."""
    return weights.astype(np.float32) if coefficients.dtype == np.float32 else weights


class LinearMap(ABC):
    """A map on the last axis. `apply` takes the weights, so it also serves their magnitudes and exact rationals."""

    weights: Array
    inputs: int
    outputs: int
    fan_in: int  # the most products in one output
    fan_out: int  # the most products in one output of the transpose
    strip_inputs: float  # at least len(strips().matrix); inf where `strips` must not be used
    is_dense = False  # whether `weights` is the whole matrix, (inputs, outputs)

    @abstractmethod
    def apply(self, x: Array, weights: Array) -> Array: ...

    @abstractmethod
    def transposed(self, y: Array) -> Array: ...

    def transposed_part(self, y: Array, outputs: Array) -> tuple[Array, Array]:
        """The transpose where only some `outputs` are not zero: its entries, and their inputs. The others are zero.

        Both lists increase.
        """
        return self.transposed(expanded(y, outputs, self.outputs)), np.arange(self.inputs)

    @abstractmethod
    def strips(self) -> Strips: ...

    @abstractmethod
    def arguments(self) -> tuple[Any, ...]:
        """What its class needs to make the same map."""

    @cached_property
    def magnitudes(self) -> Array:
        return floored(self.weights)

    def spread(self, radius: Array, magnitude: Array) -> Array:
        """How far the image of a point within `radius` of x is from the computed image of x, if |x| ≤ magnitude.

        The last factor outweighs the rounding of this product itself (lemma `linear-maps`).
        """
        relative = gamma(self.fan_in)
        reach = self.apply(radius + relative * (magnitude + FLOOR), self.magnitudes)
        return capped(reach * (1 + relative))

    def enclose(self, x: Interval) -> Interval:
        """The image of the centre, widened by `spread` (lemma `linear-maps`)."""
        centre, radius = x.ball()
        image, reach = self.apply(centre, self.weights), self.spread(np.abs(radius), np.abs(centre))
        return Interval(sum_down(image - reach), sum_up(image + reach))


class Matrix(LinearMap):
    """x ↦ x @ weights, for each of `blocks` consecutive pieces of x."""

    def __init__(self, weights: Array, blocks: int = 1) -> None:
        self.weights = np.ascontiguousarray(weights, dtype=np.float64)
        self.fan_in, self.fan_out = weights.shape
        self.inputs, self.outputs = blocks * self.fan_in, blocks * self.fan_out
        self.is_dense = blocks == 1
        self.strip_inputs = self.fan_in if self.is_dense else np.inf

    def arguments(self) -> tuple[Any, ...]:
        return self.weights, self.inputs // self.fan_in

    def strips(self) -> Strips:
        return Strips(self.weights, 0, self.fan_in)

    def apply(self, x: Array, weights: Array) -> Array:
        return (x.reshape(-1, self.fan_in) @ weights).reshape(*x.shape[:-1], self.outputs)

    def transposed(self, y: Array) -> Array:
        return (y.reshape(-1, self.fan_out) @ like(self.weights, y).T).reshape(*y.shape[:-1], self.inputs)

    def transposed_part(self, y: Array, outputs: Array) -> tuple[Array, Array]:
        """Works on the blocks that have one of the outputs."""
        blocks, place = np.unique(outputs // self.fan_out, return_inverse=True)
        whole = expanded(y, place * self.fan_out + outputs % self.fan_out, len(blocks) * self.fan_out)
        inputs = (blocks[:, None] * self.fan_in + np.arange(self.fan_in)).ravel()
        return (whole.reshape(-1, self.fan_out) @ like(self.weights, y).T).reshape(*y.shape[:-1], len(inputs)), inputs
