"""Arrays of closed intervals. A NaN end means that nothing is known; it spreads, and passes no comparison."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from outward.kernel.arithmetic.rounding import FLOOR, Array, down, float_above, float_below, sum_down, sum_up, up


class Interval:
    """Sums, products and powers keep every sign that is certain, so they can prove a bound of exactly zero."""

    __slots__ = ("hi", "lo")
    __array_ufunc__ = None  # makes `array * interval` come here

    def __init__(self, lo: Array, hi: Array) -> None:
        self.lo, self.hi = lo, hi

    @staticmethod
    def of(value: Operand) -> Interval:
        """An interval as it is, or floats as points."""
        if isinstance(value, Interval):
            return value
        point = np.asarray(value, dtype=np.float64)
        return Interval(point, point)

    @staticmethod
    def around(values: Iterable[Fraction]) -> Interval:
        """The tightest intervals that hold exact rationals."""
        exact = list(values)
        return Interval(np.array([float_below(v) for v in exact]), np.array([float_above(v) for v in exact]))

    def __repr__(self) -> str:
        return f"Interval({self.lo!r}, {self.hi!r})"

    def count(self) -> int:
        """The length of the first axis."""
        return len(self.lo)

    def __getitem__(self, index: Any) -> Interval:
        return Interval(self.lo[index], self.hi[index])

    def __setitem__(self, index: Any, value: Interval) -> None:
        self.lo[index], self.hi[index] = value.lo, value.hi

    def __neg__(self) -> Interval:
        return Interval(-self.hi, -self.lo)

    def __add__(self, other: Operand) -> Interval:
        other = Interval.of(other)
        return Interval(sum_down(self.lo + other.lo), sum_up(self.hi + other.hi))

    __radd__ = __add__

    def __sub__(self, other: Operand) -> Interval:
        other = Interval.of(other)
        return Interval(sum_down(self.lo - other.hi), sum_up(self.hi - other.lo))

    def __rsub__(self, other: Operand) -> Interval:
        return Interval.of(other) - self

    def __mul__(self, other: Operand) -> Interval:
        return self._corners(np.multiply, Interval.of(other))

    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> Interval:
        other = Interval.of(other)
        return self._corners(np.divide, other.only((other.lo > 0) | (other.hi < 0)))

    def __rtruediv__(self, other: Operand) -> Interval:
        return Interval.of(other) / self

    def _corners(self, operation: np.ufunc, other: Interval) -> Interval:
        """A product or a quotient is extreme where each operand is at an end (lemma `intervals`)."""
        a, b = operation(self.lo, other.lo), operation(self.hi, other.lo)
        lo, hi = np.minimum(a, b), np.maximum(a, b)
        if other.lo is not other.hi:
            a, b = operation(self.lo, other.hi), operation(self.hi, other.hi)
            lo, hi = np.minimum(lo, np.minimum(a, b)), np.maximum(hi, np.maximum(a, b))
        if lo.all() and hi.all():
            return Interval(down(lo), up(hi))
        # A zero is exact unless the operands' signs allow that it is an underflow.
        negative = (self.lo < 0) & (other.hi > 0) | (self.hi > 0) & (other.lo < 0)
        positive = (self.lo < 0) & (other.lo < 0) | (self.hi > 0) & (other.hi > 0)
        return Interval(np.where(negative | (lo != 0), down(lo), 0.0), np.where(positive | (hi != 0), up(hi), 0.0))

    def __abs__(self) -> Interval:
        return Interval(np.maximum(np.maximum(self.lo, -self.hi), 0.0), np.maximum(-self.lo, self.hi))

    def __pow__(self, exponent: int) -> Interval:
        if exponent < 0:
            return (1.0 / self) ** -exponent
        if exponent == 0:
            return Interval.of(1.0).only(self.lo <= self.hi)
        if exponent == 1:
            return self
        if exponent % 2:  # increasing, so each end is raised alone
            lo, hi = Interval.of(self.lo), Interval.of(self.hi)
            return Interval((lo ** (exponent - 1) * lo).lo, (hi ** (exponent - 1) * hi).hi)
        size = abs(self)
        square = Interval(np.maximum(down(size.lo * size.lo), 0.0), up(size.hi * size.hi))
        return square ** (exponent // 2)

    def maximum(self, other: Operand) -> Interval:
        other = Interval.of(other)
        return Interval(np.maximum(self.lo, other.lo), np.maximum(self.hi, other.hi))

    def minimum(self, other: Operand) -> Interval:
        return -(-self).maximum(-Interval.of(other))

    def hull(self, other: Interval) -> Interval:
        return Interval(np.minimum(self.lo, other.lo), np.maximum(self.hi, other.hi))

    def meet(self, other: Interval) -> Interval:
        """The intersection. Ends that cross show that no point has both."""
        return Interval(np.maximum(self.lo, other.lo), np.minimum(self.hi, other.hi))

    def only(self, defined: Array) -> Interval:
        """Unknown wherever `defined` is false."""
        return Interval(np.where(defined, self.lo, np.nan), np.where(defined, self.hi, np.nan))

    def unbounded_where_unknown(self) -> Interval:
        """With an infinite end for each NaN. It suits a second bound on a value, which may fail and prove nothing."""
        return Interval(np.fmax(self.lo, -np.inf), np.fmin(self.hi, np.inf))

    def magnitude(self) -> Array:
        """The greatest absolute value, floored."""
        return np.maximum(np.abs(self.lo), np.abs(self.hi)) + FLOOR

    def width(self) -> Interval:
        return Interval.of(self.hi) - self.lo

    def midpoint(self) -> Array:
        return 0.5 * self.lo + 0.5 * self.hi

    def ball(self) -> tuple[Array, Array]:
        """A centre and a radius that cover the interval."""
        centre = self.midpoint()
        return centre, sum_up(np.maximum(self.hi - centre, centre - self.lo))

    def sum(self) -> Interval:
        return self._fold(Interval.__add__)

    def product(self) -> Interval:
        return self._fold(Interval.__mul__)

    def _fold(self, combine: Callable[[Interval, Interval], Interval]) -> Interval:
        """Over the last axis, which must not be empty, by pairs."""
        rest = self
        while half := rest.lo.shape[-1] // 2:
            rest = concatenate([combine(rest[..., :half], rest[..., half : 2 * half]), rest[..., 2 * half :]])
        return rest[..., 0]


Operand = Interval | Array | float


def either(condition: Array, a: Interval, b: Interval) -> Interval:
    """a where the condition holds, and b elsewhere."""
    return Interval(np.where(condition, a.lo, b.lo), np.where(condition, a.hi, b.hi))


def concatenate(parts: list[Interval], axis: int = -1) -> Interval:
    return Interval(np.concatenate([p.lo for p in parts], axis), np.concatenate([p.hi for p in parts], axis))
