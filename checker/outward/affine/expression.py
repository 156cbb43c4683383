"""Arrays of affine expressions, stored sparsely: each element says which symbol each of its slopes belongs to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from outward.affine.symbols import UNUSED, Symbols, finite
from outward.kernel.arithmetic.affine_forms import Affine, joined, total
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array, require_ieee_defaults
from outward.kernel.arithmetic.steps import scatter


class AffineExpression:
    """constant + Σ coefficients[s]·x[s], with each x[s] in bounds[s], give or take `error`; or an array of those."""

    __array_ufunc__ = None

    def __init__(
        self,
        constant: float = 0.0,
        coefficients: Mapping[int, float] | None = None,
        bounds: Mapping[int, tuple[float, float]] | None = None,
    ) -> None:
        coefficients, bounds = coefficients or {}, bounds or {}
        numbers = sorted(coefficients)
        if not all(isinstance(s, int | np.integer) and 0 <= s < 2**31 and s in bounds for s in numbers):
            raise ValueError("each symbol is a whole number from 0 up, and needs bounds")
        lo, hi = finite([bounds[s] for s in numbers], "bounds").reshape(-1, 2).T
        if len(lo) != len(numbers) or (lo > hi).any():
            raise ValueError("a symbol's bounds are a lower and an upper one, in that order")
        symbols = Symbols(np.array(numbers, np.int64), lo, hi, np.zeros(len(lo), int))
        factors, start = finite([coefficients[s] for s in numbers], "coefficients"), finite([constant], "the constant")
        if factors.shape != lo.shape or start.shape != (1,):
            raise ValueError("the constant and each coefficient are single numbers")
        (middle, radius), count = symbols.ball(), len(numbers)
        with np.errstate(all="ignore"):
            terms = Affine(middle[None], radius[None, None], np.zeros((1, count))).scaled(factors, Interval.of(0.0))
            level = Interval.of(np.append(terms.centre, start)).sum()[None, None]
            slack = Interval.of(np.append(terms.error, 0.0)).sum().hi
            form = Affine.of(level + Interval(-slack, slack))
        self._hold(
            Affine(form.centre, terms.slopes.T, form.error), start, symbols.numbers[:, None], symbols, np.array(0)
        )

    def _hold(self, form: Affine, constants: Array, owners: Array, symbols: Symbols, places: Array) -> None:
        """Element i is column places[i] of the form. Runs of columns share one column of `owners`."""
        self.form, self.constants, self.owners, self.symbols, self.places = form, constants, owners, symbols, places

    @classmethod
    def of(cls, form: Affine, constants: Array, owners: Array, symbols: Symbols, places: Array) -> AffineExpression:
        result = cls.__new__(cls)
        result._hold(form, constants, owners, symbols, places)
        return result

    @classmethod
    def stack(cls, parts: AffineExpression | Sequence[AffineExpression]) -> AffineExpression:
        """One flat array of all the given expressions."""
        if isinstance(parts, AffineExpression):
            return parts.reshape(-1).compact()
        if not (parts := list(parts)) or not all(isinstance(part, AffineExpression) for part in parts):
            raise ValueError("expected an array of affine expressions, or a list of them that is not empty")
        flat = [cls.stack(part) for part in parts]
        depth, symbols = max(len(part.owners) for part in flat), flat[0].symbols
        for part in flat:
            symbols |= part.symbols
        owners = np.hstack(
            [np.pad(p.owners, ((0, depth - len(p.owners)), (0, 0)), constant_values=UNUSED) for p in flat]
        )
        form, constants = joined([part.form for part in flat]), np.concatenate([part.constants for part in flat])
        return cls.of(form, constants, owners, symbols, np.arange(len(constants)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.places.shape

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[AffineExpression]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> AffineExpression:
        return self._at(np.asarray(self.places[index]))

    def reshape(self, *shape: Any) -> AffineExpression:
        return self._at(self.places.reshape(*shape))

    def _at(self, places: Array) -> AffineExpression:
        return self.of(self.form, self.constants, self.owners, self.symbols, places)

    def compact(self) -> AffineExpression:
        """The same expressions, with one column of the form and of the owners for each, in order."""
        at, run = self.places.ravel(), len(self.constants) // max(self.owners.shape[1], 1)
        return self.of(
            self.form.take(at),
            self.constants[at],
            self.owners[:, at // run],
            self.symbols,
            np.arange(at.size).reshape(self.shape),
        )

    def range(self) -> Interval:
        require_ieee_defaults()
        whole = self if self.places.size == len(self.constants) else self.compact()
        with np.errstate(all="ignore"):
            return whole.form.range()[0, whole.places]

    def get_bounds(self) -> tuple[Any, Any]:
        """Lower and upper bounds, rounded outward: floats, or arrays for an array. Infinite on overflow."""
        bounds = self.range()
        lo, hi = np.fmax(bounds.lo, -np.inf), np.fmin(bounds.hi, np.inf)
        return (lo, hi) if self.shape else (float(lo), float(hi))

    @property
    def constant(self) -> Any:
        """Like `coefficients`, it is for reading, and may be off in its last digits. Only `get_bounds` is rigorous."""
        return self.constants[self.places]

    @property
    def error(self) -> Any:
        """How far the true value may be from the affine one: roundings and relaxations."""
        return self.form.error[0, self.places]

    def _terms(self) -> Iterator[tuple[int, float, tuple[float, float]]]:
        if self.shape:
            raise TypeError("index the array down to one expression first")
        one, symbols = self.compact(), self.symbols
        used = one.form.slopes[:, 0, 0] != 0
        at = np.searchsorted(symbols.numbers, one.owners[used, 0])
        mine = Symbols(*(part[at] for part in symbols))
        factors = (float(f"{factor:.15g}") for factor in one.form.slopes[used, 0, 0] / mine.ball()[1])
        return zip(mine.numbers.tolist(), factors, zip(mine.lo.tolist(), mine.hi.tolist(), strict=True), strict=True)

    @property
    def coefficients(self) -> dict[int, float]:
        return {symbol: factor for symbol, factor, _ in sorted(self._terms())}

    @property
    def bounds(self) -> dict[int, tuple[float, float]]:
        return {symbol: ends for symbol, _, ends in sorted(self._terms())}

    def __repr__(self) -> str:
        return (
            f"<affine expressions of shape {self.shape}>"
            if self.shape
            else f"AffineExpression({self.constant}, {self.coefficients}, {self.bounds})"
        )

    def _spread_to(self, shape: tuple[int, ...]) -> AffineExpression:
        return self._at(np.broadcast_to(self.places, np.broadcast_shapes(self.shape, shape))).compact()

    def scaled(self, slope: Array, offset: Interval) -> AffineExpression:
        """slope·self + offset."""
        x = self._spread_to(np.broadcast_shapes(slope.shape, offset.lo.shape))
        slope, lo, hi = (np.broadcast_to(part, x.shape).ravel() for part in (slope, offset.lo, offset.hi))
        with np.errstate(all="ignore"):
            form, constants = x.form.scaled(slope, Interval(lo, hi)), slope * x.constants + Interval(lo, hi).midpoint()
        return self.of(form, constants, x.owners, x.symbols, x.places)

    def __add__(self, other: Any) -> AffineExpression:
        if not isinstance(other, AffineExpression):
            return self.scaled(np.ones(()), Interval.of(finite(other, "a term")))
        x, y = self._spread_to(other.shape), other._spread_to(self.shape)
        both = np.concatenate([x.owners, y.owners]).T
        order = np.argsort(both, 1)
        slots = np.empty_like(order)  # where each slope goes, so that slopes of one symbol meet
        np.put_along_axis(
            slots, order, (np.diff(np.take_along_axis(both, order, 1), axis=1, prepend=-2) != 0).cumsum(1) - 1, 1
        )
        owners = np.full((len(both), slots.max(initial=-1) + 1), UNUSED)
        np.put_along_axis(owners, slots, both, 1)
        forms = [
            Affine(z.form.centre, scatter(z.form.slopes[:, 0].T, own, owners.shape[1]).T[:, None], z.form.error)
            for z, own in zip((x, y), np.split(slots, [len(x.owners)], 1), strict=True)
        ]
        with np.errstate(all="ignore"):
            return self.of(total(forms), x.constants + y.constants, owners.T, x.symbols | y.symbols, x.places)

    def __mul__(self, other: Any) -> AffineExpression:
        if not isinstance(other, AffineExpression):
            return self.scaled(finite(other, "a factor"), Interval.of(0.0))
        x, y = self.range(), other.range()
        with np.errstate(all="ignore"):  # xy = q·x + p·y - pq + (x - p)(y - q)
            p, q = x.midpoint(), y.midpoint()
            return self.scaled(q, (x - p) * (y - q) - Interval.of(p) * q) + other.scaled(p, Interval.of(0.0))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> AffineExpression:
        return self.of(-self.form, -self.constants, self.owners, self.symbols, self.places)

    def __sub__(self, other: Any) -> AffineExpression:
        return -(-self + other)

    def __rsub__(self, other: Any) -> AffineExpression:
        return -self + other
