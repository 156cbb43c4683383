"""Affine forms: centre + Σ slopes[k]·ε[k] ± error, with each symbol ε[k] in [-1, 1].

Each operation adds to the error what it leaves out, and a charge for its own rounding (lemma `affine-forms`).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import LinearMap
from outward.kernel.arithmetic.matrix_stacks import ProductShape
from outward.kernel.arithmetic.rounding import FLOOR, Array, capped, floored, gamma, sum_down, sum_up

MAX_SLOPES = 2**26


def require_room(slopes: int) -> None:
    require(slopes <= MAX_SLOPES, "the affine forms are too large")


@dataclass
class Affine:
    centre: Array  # (boxes, size); a constant has one row for all
    slopes: Array  # (symbols, boxes, size); later symbols that are left out have slope zero
    error: Array

    @staticmethod
    def of(x: Interval) -> Affine:
        centre, radius = x.ball()
        return Affine(centre, np.zeros((0, *centre.shape)), np.abs(radius))

    @cached_property
    def radius(self) -> Array:
        """At least the distance of the value from the centre."""
        return (np.abs(self.slopes).sum(0) + self.error) * (1 + gamma(len(self.slopes)))

    @cached_property
    def magnitude(self) -> Array:
        """At least the sum of all the parts, each floored."""
        return np.abs(self.centre) + self.radius + (len(self.slopes) + 2) * FLOOR

    def range(self) -> Interval:
        return Interval(sum_down(self.centre - self.radius), sum_up(self.centre + self.radius))

    def take(self, indices: Array) -> Affine:
        require_room(len(self.slopes) * self.slopes.shape[1] * len(indices))
        return Affine(self.centre[:, indices], self.slopes[..., indices], self.error[:, indices])

    def named(self, first: int, elements: Array) -> Affine:
        """Give the errors of `elements` symbols of their own, from `first` on, so that they can cancel later."""
        slopes, error = _padded(self.slopes, first + len(elements), self.centre.shape), self.error.copy()
        slopes[first + np.arange(len(elements)), :, elements] = error[:, elements].T
        error[:, elements] = 0.0
        return Affine(self.centre, slopes, error)

    def with_largest_named(self, first: int, count: int) -> Affine:
        """As `named`, for the `count` largest errors. Each box has its own symbols, so each chooses for itself."""
        slopes, error = _padded(self.slopes, first + count, self.error.shape), self.error.copy()
        elements, boxes = np.argsort(-error, 1, kind="stable")[:, :count], np.arange(len(error))[:, None]
        slopes[first + np.arange(count), boxes, elements] = error[boxes, elements]
        error[boxes, elements] = 0.0
        return Affine(np.broadcast_to(self.centre, error.shape), slopes, error)

    def mapped(self, map: LinearMap) -> Affine:
        """The map takes the centre and the slopes; `spread` covers the error and the rounding (lemma `linear-maps`)."""
        require_room(self.slopes.size // map.inputs * map.outputs)
        centre, slopes = map.apply(self.centre, map.weights), map.apply(self.slopes, map.weights)
        return Affine(centre, slopes, map.spread(self.error, self.magnitude))

    def scaled(self, slope: Array, offset: Interval) -> Affine:
        """slope·self + offset."""
        shift, radius = offset.ball()
        rounding = gamma(2) * (floored(slope) * self.magnitude + offset.magnitude())
        error = np.abs(slope) * self.error + np.abs(radius) + rounding
        return Affine(slope * self.centre + shift, slope * self.slopes, error)

    def __mul__(self, other: Affine) -> Affine:
        """(p + x)(q + y) = pq + q·x + p·y + xy, and the last joins the error."""
        p, q = self.centre, other.centre
        rounding = gamma(4) * (self.magnitude * other.magnitude)
        error = np.abs(q) * self.error + np.abs(p) * other.error + self.radius * other.radius + rounding
        return Affine(p * q, _added([q * self.slopes, p * other.slopes], error.shape), error)

    def matrix_product(self, other: Affine, shape: ProductShape) -> Affine:
        """As `__mul__`, with each product a sum of `shape.inner` products (lemma `matrix-products`)."""
        p, q, times = self.centre, other.centre, shape.times
        symbols, boxes = max(len(self.slopes), len(other.slopes)), max(len(p), len(q))
        require_room(symbols * boxes * shape.pairs * shape.rows * shape.columns)
        rounding = gamma(4 * shape.inner) * times(self.magnitude, other.magnitude)
        left_out = times(self.error, np.abs(q)) + times(np.abs(p), other.error) + times(self.radius, other.radius)
        error = capped(left_out + rounding)
        return Affine(times(p, q), _added([times(self.slopes, q), times(p, other.slopes)], error.shape), error)

    def weighted_sums(self, weights: Array, length: int) -> Affine:
        """Σ weights·self over each run of `length` elements: the products of rows and columns."""
        exact = Affine(weights, np.zeros((0, *weights.shape)), np.zeros_like(weights))
        return self.matrix_product(exact, ProductShape(weights.shape[-1] // length, 1, length, 1))

    def __neg__(self) -> Affine:
        return Affine(-self.centre, -self.slopes, self.error)


def total(forms: Sequence[Affine]) -> Affine:
    """The sum. No part of it passes more than one rounding for each form."""
    first, *rest = forms
    if not rest:
        return first
    rounding = gamma(2 * len(forms)) * sum((form.magnitude for form in rest), first.magnitude)
    error = sum((form.error for form in forms), rounding)
    centre = sum((form.centre for form in rest), first.centre)
    return Affine(centre, _added([form.slopes for form in forms], error.shape), error)


def _padded(slopes: Array, symbols: int, shape: tuple[int, ...]) -> Array:
    """With zeros for the later symbols."""
    require_room(symbols * shape[0] * shape[1])
    result = np.zeros((symbols, *shape))
    result[: len(slopes)] = slopes
    return result


def _added(parts: list[Array], shape: tuple[int, ...]) -> Array:
    """The sum of slopes that may differ in their number of symbols."""
    longest, *rest = sorted(parts, key=len, reverse=True)
    result = np.broadcast_to(longest, (len(longest), *shape))
    for part in filter(len, rest):
        result = result + (part if len(part) == len(longest) else _padded(part, len(longest), shape))
    return result


def joined(forms: list[Affine]) -> Affine:
    """The forms' elements, one after another. Nothing is rounded."""
    boxes, symbols = max(len(form.centre) for form in forms), max(len(form.slopes) for form in forms)
    shapes = [(boxes, form.centre.shape[1]) for form in forms]
    require_room(symbols * boxes * sum(shape[1] for shape in shapes))
    parts = [
        (np.broadcast_to(f.centre, shape), _padded(f.slopes, symbols, shape), np.broadcast_to(f.error, shape))
        for f, shape in zip(forms, shapes, strict=True)
    ]
    return Affine(*(np.concatenate(part, -1) for part in zip(*parts, strict=True)))
