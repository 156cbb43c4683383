"""Affine expressions as a user sees them: arrays that index, broadcast and do arithmetic as numpy's do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from outward.affine.columns import Columns
from outward.affine.numbers import finite
from outward.affine.symbols import BY_USER, Symbols
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array, require_ieee_defaults


class AffineExpression:
    """constant + Σ coefficients[s]·x[s], with each x[s] in bounds[s], give or take `error`; or an array of those."""

    __array_ufunc__ = None  # makes `array * expression` come here

    def __init__(
        self,
        constant: float = 0.0,
        coefficients: Mapping[int, float] | None = None,
        bounds: Mapping[int, tuple[float, float]] | None = None,
    ) -> None:
        coefficients = coefficients or {}
        symbols = _given_symbols(list(coefficients), bounds or {})
        factors = finite([coefficients[number] for number in symbols.numbers.tolist()], "coefficients")
        start = finite([constant], "the constant")
        if factors.ndim != 1 or start.ndim != 1:
            raise ValueError("the constant and each coefficient are single numbers")
        self._columns = Columns.of_sum(start[0], factors, symbols)
        self._places = np.array(0)  # the column of each element, so that indexing copies no slopes

    @classmethod
    def of(cls, columns: Columns, places: Array | None = None) -> AffineExpression:
        """The array whose elements are the columns at `places`: by default, all of them in a row."""
        array = cls.__new__(cls)
        array._columns, array._places = columns, np.arange(len(columns)) if places is None else places
        return array

    @classmethod
    def stack(cls, parts: AffineExpression | Sequence[AffineExpression]) -> AffineExpression:
        """One flat array of all the given expressions."""
        if isinstance(parts, AffineExpression):
            return parts.reshape(-1)
        if not (parts := list(parts)) or not all(isinstance(part, AffineExpression) for part in parts):
            raise ValueError("expected an array of affine expressions, or a list of them that is not empty")
        return cls.of(Columns.concatenate([part.columns() for part in parts]))

    def columns(self) -> Columns:
        """A column for each element, in row-major order."""
        return self._columns.take(self._places.ravel())

    def _trimmed(self) -> tuple[Columns, Array]:
        """Columns and places for the same elements, so that work on a part of an array does not cost all of it."""
        if self._places.size == len(self._columns):  # a copy would save nothing
            return self._columns, self._places
        return self.columns(), _in_order(self.shape)

    # Indexing.

    @property
    def shape(self) -> tuple[int, ...]:
        return self._places.shape

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[AffineExpression]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> AffineExpression:
        return self.of(self._columns, np.asarray(self._places[index]))

    def reshape(self, *shape: Any) -> AffineExpression:
        return self.of(self._columns, self._places.reshape(*shape))

    # Reading.

    def range(self) -> Interval:
        """The kernel's enclosure, which is NaN on overflow."""
        require_ieee_defaults()
        columns, places = self._trimmed()
        with np.errstate(all="ignore"):
            return columns.form.range()[0, places]

    def get_bounds(self) -> tuple[Any, Any]:
        """Lower and upper bounds, rounded outward: floats, or arrays for an array. Infinite on overflow."""
        bounds = self.range().unbounded_where_unknown()
        return (bounds.lo, bounds.hi) if self.shape else (float(bounds.lo), float(bounds.hi))

    @property
    def constant(self) -> Any:
        """Like `coefficients`, it is for reading, and may be off in its last digits. Only `get_bounds` is rigorous."""
        return self._columns.constants[self._places]

    @property
    def error(self) -> Any:
        """How far the true value may be from the affine one: roundings and relaxations."""
        return self._columns.form.error[0, self._places]

    @property
    def coefficients(self) -> dict[int, float]:
        """To 15 digits, so that a coefficient that was given as 0.1 reads back as 0.1."""
        symbols, factors = self._terms()
        return {number: float(f"{each:.15g}") for number, each in zip(symbols.numbers.tolist(), factors, strict=True)}

    @property
    def bounds(self) -> dict[int, tuple[float, float]]:
        symbols, _ = self._terms()
        ends = zip(symbols.lo.tolist(), symbols.hi.tolist(), strict=True)
        return dict(zip(symbols.numbers.tolist(), ends, strict=True))

    def _terms(self) -> tuple[Symbols, Array]:
        if self.shape:
            raise TypeError("index the array down to one expression first")
        return self._columns.terms(int(self._places))

    def __repr__(self) -> str:
        if self.shape:
            return f"<affine expressions of shape {self.shape}>"
        return f"AffineExpression({self.constant}, {self.coefficients}, {self.bounds})"

    # Arithmetic.

    def _broadcast(self, shape: tuple[int, ...]) -> Columns:
        return self._columns.take(np.broadcast_to(self._places, shape).ravel())

    def scaled(self, slope: Array, offset: Interval) -> AffineExpression:
        """slope·self + offset."""
        shape = np.broadcast_shapes(self.shape, slope.shape, offset.lo.shape)
        slope, lo, hi = (np.broadcast_to(part, shape).ravel() for part in (slope, offset.lo, offset.hi))
        return self.of(self._broadcast(shape).scaled(slope, Interval(lo, hi)), _in_order(shape))

    def __add__(self, other: Any) -> AffineExpression:
        if not isinstance(other, AffineExpression):
            return self.scaled(np.ones(()), Interval.of(finite(other, "a term")))
        shape = np.broadcast_shapes(self.shape, other.shape)
        return self.of(self._broadcast(shape) + other._broadcast(shape), _in_order(shape))

    def __mul__(self, other: Any) -> AffineExpression:
        """With p and q the middles of x and y, xy = q·x + p·y − pq + (x − p)(y − q). Intervals bound the last two."""
        if not isinstance(other, AffineExpression):
            return self.scaled(finite(other, "a factor"), Interval.of(0.0))
        x, y = self.range(), other.range()
        with np.errstate(all="ignore"):
            p, q = x.midpoint(), y.midpoint()
            rest = (x - p) * (y - q) - Interval.of(p) * q
        return self.scaled(q, rest) + other.scaled(p, Interval.of(0.0))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> AffineExpression:
        columns, places = self._trimmed()
        return self.of(-columns, places)

    def __sub__(self, other: Any) -> AffineExpression:
        return self + (-other if isinstance(other, AffineExpression) else -finite(other, "a term"))

    def __rsub__(self, other: Any) -> AffineExpression:
        return -self + other


def _in_order(shape: tuple[int, ...]) -> Array:
    """The places of an array whose columns are in row-major order."""
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


def _given_symbols(numbers: list[int], bounds: Mapping[int, tuple[float, float]]) -> Symbols:
    if not all(isinstance(each, int | np.integer) and 0 <= each < 2**31 and each in bounds for each in numbers):
        raise ValueError("each symbol is a whole number from 0 up, and needs bounds")
    numbers = sorted(numbers)
    ends = finite([bounds[number] for number in numbers], "bounds") if numbers else np.zeros((0, 2))
    if ends.shape != (len(numbers), 2) or (ends[:, 0] > ends[:, 1]).any():
        raise ValueError("a symbol's bounds are a lower and an upper one, in that order")
    return Symbols(np.array(numbers, np.int64), ends[:, 0], ends[:, 1], np.full(len(numbers), BY_USER))
