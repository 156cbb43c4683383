"""The ends of the sides of an image's box: each stored value over the divisor, plus or minus the radius, clipped."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from outward.claims.networks.arithmetic import Arithmetic, widened
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array


class PixelMap(NamedTuple):
    """value ↦ value/divisor + shift, clipped to `valid_range`."""

    divisor: Fraction
    shift: Fraction
    valid_range: tuple[Fraction, Fraction] | None

    def enclose(self, pixels: Array, arithmetic: Arithmetic) -> Interval:
        """For each pixel, the nearest floats of that arithmetic at or below, and at or above, its exact result."""
        if pixels.dtype == np.uint8:
            return self.by_fractions(np.arange(256), arithmetic)[pixels]
        levels, places = np.unique(pixels, return_inverse=True)
        table = self._to_float32(levels) if arithmetic == "float32" else self.by_fractions(levels, arithmetic)
        return table[places.reshape(pixels.shape)]

    def by_fractions(self, levels: Array, arithmetic: Arithmetic) -> Interval:
        """The definition."""
        exact = [Fraction(level) / self.divisor + self.shift for level in levels.tolist()]
        if self.valid_range:
            exact = [min(max(value, self.valid_range[0]), self.valid_range[1]) for value in exact]
        return widened(Interval.around(exact), arithmetic)

    def _to_float32(self, levels: Array) -> Interval:
        """The same ends as `by_fractions` gives, for tables whose millions of values all differ.

        The exact result is in a float64 interval (lemma `intervals`). If that is a point, or lies strictly between two
        neighbouring float32s, it rounds outward to the same ends as the exact result. The few others take fractions.
        """
        result = Interval.of(levels.astype(np.float64))
        if self.divisor != 1:
            result = result / Interval.around([self.divisor])
        if self.shift != 0:
            result = result + Interval.around([self.shift])
        ends = widened(result, "float32")
        neighbours = np.nextafter(ends.lo.astype(np.float32), np.float32(np.inf)) == ends.hi
        settled = (result.lo == result.hi) | (neighbours & (ends.lo < result.lo) & (result.hi < ends.hi))
        if self.valid_range:  # rounding down, and rounding up, keep order, so each may come before the clipping
            limits = widened(Interval.around(self.valid_range), "float32")
            ends = ends.maximum(limits[0]).minimum(limits[1])
        ends[~settled] = self.by_fractions(levels[~settled], "float32")
        return ends
