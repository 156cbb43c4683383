"""The functions with kinks or jumps. None has a derivative."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array, up
from outward.kernel.graph.functions import guesses
from outward.kernel.graph.functions.analytic import ZERO, Sin
from outward.kernel.graph.functions.function import Banded, Function, Relaxation, pi_like
from outward.kernel.graph.functions.shapes import CONVEX, Arc, Corner, overlaps

# Not 1: symmetric bounds are common, and a default that sits on a tie could differ between machines.
RELU_TIE_BREAK = 1.0009765625
STEEPEST = 2.0**30  # a steeper line across a jump would only magnify the rounding errors of its argument


class Kinked(Function):
    """Zero at zero, and linear on each side of it."""

    smooth = False

    def arcs(self, x: Interval) -> list[Arc]:
        return []

    def corners(self, x: Interval) -> list[Corner]:
        return [Corner(ZERO, ZERO)]

    def band(self, x: Interval) -> tuple[Array, Interval, Interval]:
        """f(x) - s·x has its extremes at the ends or at zero (lemma `kinked-band`)."""
        points = [Interval.of(p) for p in (x.lo, x.hi, np.minimum(np.maximum(x.lo, 0.0), x.hi))]
        values = [self.enclose(p) for p in points]
        slope = guesses.chord(x, values[0].lo, values[1].lo)
        a, b, c = (value - p * slope for p, value in zip(points, values, strict=True))
        return slope, a.hull(b).hull(c), self.enclose(x)


class Abs(Banded, Kinked):
    name = "abs"

    def value(self, xp: Any, x: Any) -> Any:
        return xp.abs(x)

    def enclose(self, x: Interval) -> Interval:
        return abs(x)

    def exact(self, x: Array) -> Array:
        return np.abs(x)


class Relu(Kinked):
    name, splittable, monotone = "relu", True, True

    def value(self, xp: Any, x: Any) -> Any:
        return np.maximum(x, 0.0) if xp is np else xp.relu(x)

    def enclose(self, x: Interval) -> Interval:
        return x.maximum(0.0)

    def exact(self, x: Array) -> Array:
        return np.maximum(x, x - x)

    def bends(self, x: Interval) -> Array:
        return (x.lo < 0) & (x.hi > 0)

    def band(self, x: Interval) -> tuple[Array, Interval, Interval]:
        """The line above, and its parallel through the origin, which lies below (lemma `relu-lines`)."""
        lines = self.relax(x)
        return lines.upper_slope, lines.offset, self.enclose(x)

    def slope_ranges(self, x: Interval) -> tuple[Interval, Interval]:
        upper, unstable = self.relax(x).upper_slope, self.bends(x)
        return Interval(np.where(unstable, 0.0, upper), np.where(unstable, 1.0, upper)), Interval.of(upper)

    def relax(self, x: Interval, hint: Array | None = None) -> Relaxation:
        """Any slope in [0, 1] through the origin lies below. The line above is lifted over both ends.

        It is written out because most of a network's check is spent here (lemma `relu-lines`).
        """
        below, above = np.maximum(-x.lo, 0.0), np.maximum(x.hi, 0.0)
        upper = above / np.maximum(above + below, 2.0**-1074)
        unstable = self.bends(x)
        lower = (above > RELU_TIE_BREAK * below) * 1.0 if hint is None else np.where(unstable, hint, upper)
        lift = up(np.maximum(upper * below, up(1 - upper) * above)) * unstable
        return Relaxation(lower, upper, Interval(np.zeros_like(lift), lift))


class HardSwish(Function):
    """0 below -3, x above 3, and the parabola x·(x + 3)/6 between, whose least value is -3/8 at -3/2."""

    name, smooth, splittable = "hardswish", False, True

    def value(self, xp: Any, x: Any) -> Any:
        return x * (xp.clip(x + 3, 0, 6) / 6)

    def enclose(self, x: Interval) -> Interval:
        lo, hi = (end * ((end + 3.0) / 6.0).maximum(0.0).minimum(1.0) for end in (Interval.of(x.lo), Interval.of(x.hi)))
        ends = lo.hull(hi)
        return Interval(np.where(overlaps(x, Interval.of(-1.5)), np.minimum(ends.lo, -0.375), ends.lo), ends.hi)

    def exact(self, x: Array) -> Array | None:
        rational = all(isinstance(v, Fraction) for v in x)  # in float32, the order of the roundings is not specified
        return x * np.clip(x + 3, 0, 6) / 6 if rational else None

    def arcs(self, x: Interval) -> list[Arc]:
        return [Arc(Interval.of(-3.0), Interval.of(3.0), CONVEX)]

    def corners(self, x: Interval) -> list[Corner]:
        return [Corner(Interval.of(-3.0), ZERO), Corner(Interval.of(3.0), Interval.of(3.0))]

    def arc_slope(self, x: Any, y: Any) -> Any:
        return x / 3 + 0.5

    def bends(self, x: Interval) -> Array:
        return (x.lo < x.hi) & (x.lo < 3) & (x.hi > -3)

    def touch(self, slope: Array, part: Interval, bend: int) -> Array:
        return 3 * slope - 1.5

    def landmarks(self, x: Interval) -> list[Array]:
        return [np.array(-1.5), np.array(0.0)]


class Staircase(Function):
    """Constant between its jumps, and never falling. Its float value is exact, so it needs no widening."""

    continuous = smooth = False
    splittable = monotone = True

    def enclose(self, x: Interval) -> Interval:
        return Interval(self.value(np, x.lo), self.value(np, x.hi))

    def arcs(self, x: Interval) -> list[Arc]:
        return []

    def bends(self, x: Interval) -> Array:
        return self.value(np, x.lo) < self.value(np, x.hi)

    def central_slopes(self, x: Interval) -> tuple[Array, Array]:
        lower, upper = (np.where(slope < STEEPEST, slope, 0.0) for slope in super().central_slopes(x))
        return lower, upper


class OneJump(Staircase):
    """It jumps at zero alone, so its values on x are also its limits there."""

    def corners(self, x: Interval) -> list[Corner]:
        return [Corner(ZERO, self.enclose(x))]

    def jump_marker(self, x: Any) -> Any:
        return x


class Sign(OneJump):
    name = "sign"

    def value(self, xp: Any, x: Any) -> Any:
        return xp.sign(x)

    def exact(self, x: Array) -> Array:
        return np.array([int(v > 0) - int(v < 0) for v in x], object)


class UnitStep(OneJump):
    """1 if x > 0, and 0 if x ≤ 0."""

    name = "step"

    def value(self, xp: Any, x: Any) -> Any:
        return Relu().value(xp, xp.sign(x))

    def exact(self, x: Array) -> Array:
        return np.array([int(v > 0) for v in x], object)


class Floor(Staircase):
    name = "floor"

    def value(self, xp: Any, x: Any) -> Any:
        return xp.floor(x)

    def exact(self, x: Array) -> Array:
        return np.array([math.floor(v) for v in x], object)

    def corners(self, x: Interval) -> list[Corner]:
        """The first jump and the last. The others lie in line with these two, so no line meets them first."""
        y = self.enclose(x)
        first, last = Interval.of(y.lo) + 1.0, Interval.of(y.hi)
        return [Corner(place, place.hull(place - 1.0).meet(y)) for place in (first, last)]

    def jump_marker(self, x: Any) -> Any:
        return Sin()(pi_like(x) * x)
