"""The ends of the sides of an image's box: each stored value over the divisor, plus or minus the radius, clipped."""

from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from outward.claims.networks.arithmetic import Arithmetic, widened
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import TINY, ULP, Array

BLOCK = 2**14  # values at a time, to stay in cache
MODERATE = 2.0**60  # numbers from 1/MODERATE to MODERATE, and float32s, can neither overflow nor underflow below


class PixelMap(NamedTuple):
    """value ↦ value/divisor + shift, clipped to `valid_range`."""

    divisor: Fraction
    shift: Fraction
    valid_range: tuple[Fraction, Fraction] | None

    def enclose(self, pixels: Array, arithmetic: Arithmetic) -> Interval:
        """For each pixel, the nearest floats of that arithmetic at or below, and at or above, its exact result."""
        if pixels.dtype == np.uint8:
            return _table(self, arithmetic)[pixels]
        values, ends = pixels.ravel(), Interval(*np.empty((2, pixels.size)))
        settled = np.zeros(pixels.size, bool)
        if 1 / MODERATE < self.divisor < MODERATE and (self.shift == 0 or 1 / MODERATE < abs(self.shift) < MODERATE):
            limits = self.valid_range and widened(Interval.around(self.valid_range), arithmetic)
            for start in range(0, pixels.size, BLOCK):
                block = slice(start, start + BLOCK)
                found, settled[block] = self._by_floats(values[block].astype(np.float64), arithmetic)
                # Rounding down, and rounding up, keep order, so each may come before the clipping.
                ends[block] = found.maximum(limits[0]).minimum(limits[1]) if limits else found
        if not settled.all():
            levels, places = np.unique(values[~settled], return_inverse=True)
            ends[~settled] = self.by_fractions(levels, arithmetic)[places]
        return Interval(ends.lo.reshape(pixels.shape), ends.hi.reshape(pixels.shape))

    def by_fractions(self, levels: Array, arithmetic: Arithmetic) -> Interval:
        """The definition."""
        exact = [Fraction(level) / self.divisor + self.shift for level in levels.tolist()]
        if self.valid_range:
            exact = [min(max(value, self.valid_range[0]), self.valid_range[1]) for value in exact]
        return widened(Interval.around(exact), arithmetic)

    def _by_floats(self, values: Array, arithmetic: Arithmetic) -> tuple[Interval, Array]:
        """Unclipped ends, and where they are sure to be those of `by_fractions`.

        The exact result is nearest + residual ± doubt. If the doubt is 0, or less than the residual, its sign is known;
        and it is less than a step between floats. The ends are then `nearest`, and its neighbour on that side.
        """
        quotient, shift = values / float(self.divisor), float(self.shift)
        total = quotient + shift
        is_power_of_two = self.divisor == Fraction(2) ** (self.divisor.numerator.bit_length() - 1)
        doubt: Array | float = 0.0 if is_power_of_two else 4 * ULP * np.abs(quotient)
        added = total - quotient
        residual = (quotient - (total - added)) + (shift - added)  # Knuth's two-sum: exactly what `total` lost
        if rest := self.shift - Fraction(shift):
            residual, doubt = residual + float(rest), doubt + (2 * ULP * abs(float(rest)) + TINY)
        nearest = total.astype(np.float32) if arithmetic == "float32" else total
        if arithmetic == "float32":
            residual, doubt = (total - nearest) + residual, doubt + 2 * ULP * np.abs(residual)
        # A float's neighbours are those of its bits. Beside 0 and the infinities they are not, and fractions decide.
        bits = nearest.view(np.int32 if arithmetic == "float32" else np.int64)
        outwards = (np.sign(residual) * np.sign(nearest)).astype(bits.dtype)
        other, size = (bits + outwards).view(nearest.dtype), np.abs(residual)
        between = (2 * doubt < size) & (size + 2 * doubt < 0.75 * np.abs(other - nearest)) & np.isfinite(other)
        ends = Interval(np.minimum(nearest, other).astype(np.float64), np.maximum(nearest, other).astype(np.float64))
        return ends, between | ((size == 0) & (doubt == 0))


@lru_cache(8)
def _table(pixels: PixelMap, arithmetic: Arithmetic) -> Interval:
    return pixels.by_fractions(np.arange(256), arithmetic)
