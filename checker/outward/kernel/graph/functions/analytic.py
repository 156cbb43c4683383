"""The smooth functions of equations: powers, exponentials and trigonometry."""

from itertools import pairwise
from typing import Any

import numpy as np

from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic.elementary import LARGEST_ANGLE, PI
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.functions.function import Banded, Function, Interpolated
from outward.kernel.graph.functions.shapes import CONCAVE, CONVEX, Arc, Corner, alternating, between

ZERO = Interval.of(0.0)


class Power(Banded, Interpolated):
    """x to a whole exponent of at least 2."""

    def __init__(self, exponent: int) -> None:
        self.name, self.exponent, self.monotone = f"power {exponent}", exponent, exponent % 2 == 1

    def value(self, xp: Any, x: Any) -> Any:
        return x**self.exponent

    def enclose(self, x: Interval) -> Interval:
        return x**self.exponent

    def exact(self, x: Array) -> Array:
        return x * x if self.exponent == 2 else x**self.exponent  # in float32, libm's power may round otherwise

    def first(self, x: Any, y: Any) -> Any:
        return self.exponent * x ** (self.exponent - 1)

    def second(self, x: Any, y: Any) -> Any:
        return self.exponent * (self.exponent - 1) * x ** (self.exponent - 2)

    def arcs(self, x: Interval) -> list[Arc]:
        return alternating(CONCAVE, ZERO) if self.exponent % 2 else alternating(CONVEX)

    def touch(self, slope: Array, part: Interval, bend: int) -> Array:
        size = np.abs(slope / self.exponent) ** (1 / (self.exponent - 1))
        return bend * size * (slope > 0) if self.exponent % 2 else np.copysign(size, slope)


class Reciprocal(Banded, Interpolated):
    name, domain = "reciprocal", "nonzero"

    def value(self, xp: Any, x: Any) -> Any:
        return xp.reciprocal(x)

    def enclose(self, x: Interval) -> Interval:
        return 1.0 / x

    def exact(self, x: Array) -> Array | None:
        return 1 / x if x.all() else None

    def first(self, x: Any, y: Any) -> Any:
        return -(y**2)

    def second(self, x: Any, y: Any) -> Any:
        return 2 * y**3

    def arcs(self, x: Interval) -> list[Arc]:
        return alternating(CONCAVE, ZERO)

    def corners(self, x: Interval) -> list[Corner]:
        return [Corner(ZERO, Interval.of(np.nan))]

    def touch(self, slope: Array, part: Interval, bend: int) -> Array:
        return bend * np.abs(slope) ** -0.5


class Sqrt(Banded, Interpolated):
    name, domain, monotone = "sqrt", "nonnegative", True

    def value(self, xp: Any, x: Any) -> Any:
        return xp.sqrt(x)

    def enclose(self, x: Interval) -> Interval:
        return elementary.sqrt(x)

    def first(self, x: Any, y: Any) -> Any:
        return y**-1 / 2

    def second(self, x: Any, y: Any) -> Any:
        return -(y**-3) / 4

    def singularity(self, x: Any, y: Any) -> Any:
        return y

    def arcs(self, x: Interval) -> list[Arc]:
        return alternating(CONCAVE)

    def touch(self, slope: Array, part: Interval, bend: int) -> Array:
        return (2 * slope) ** -2.0


class Exp(Banded, Interpolated):
    name, monotone = "exp", True

    def value(self, xp: Any, x: Any) -> Any:
        return xp.exp(x)

    def enclose(self, x: Interval) -> Interval:
        return elementary.exp(x)

    def first(self, x: Any, y: Any) -> Any:
        return y

    def second(self, x: Any, y: Any) -> Any:
        return y

    def arcs(self, x: Interval) -> list[Arc]:
        return alternating(CONVEX)

    def touch(self, slope: Array, part: Interval, bend: int) -> Array:
        return np.log(np.abs(slope))


class Log(Banded, Interpolated):
    name, domain, monotone = "log", "positive", True

    def value(self, xp: Any, x: Any) -> Any:
        return xp.log(x)

    def enclose(self, x: Interval) -> Interval:
        return elementary.log(x)

    def first(self, x: Any, y: Any) -> Any:
        return x**-1

    def second(self, x: Any, y: Any) -> Any:
        return -(x**-2)

    def arcs(self, x: Interval) -> list[Arc]:
        return alternating(CONCAVE)

    def touch(self, slope: Array, part: Interval, bend: int) -> Array:
        return 1 / np.abs(slope)


class Wave(Banded, Interpolated):
    """sin(x + phase·π). It is concave on the first half of each period, and convex on the second."""

    phase: float

    def second(self, x: Any, y: Any) -> Any:
        return -y

    def _zeros(self, x: Interval) -> list[Interval]:
        """The five zeros that bound two whole periods, of which the first should hold x.lo."""
        periods = np.floor((x.lo / np.pi + self.phase) / 2 - 2.0**-20)
        return [PI * (2 * periods + (i - self.phase)) for i in range(5)]

    def _covered(self, x: Interval) -> Array:
        """Where x lies within the arcs, and is small enough for the zeros' multiples of π to be exact."""
        zeros = self._zeros(x)
        return (zeros[0].hi <= x.lo) & (x.hi <= zeros[-1].lo) & (x.magnitude() <= LARGEST_ANGLE)

    def arcs(self, x: Interval) -> list[Arc]:
        return [Arc(start, end, CONCAVE * (-1) ** i) for i, (start, end) in enumerate(pairwise(self._zeros(x)))]

    def corners(self, x: Interval) -> list[Corner]:
        """Where the arcs do not cover x, all of it counts as one corner. Elsewhere the place is NaN, and so absent."""
        return [Corner(x.only(~self._covered(x)), between(-1.0, 1.0))]

    def slope_ranges(self, x: Interval) -> tuple[Interval, Interval]:
        lower, upper = (slopes * (1.0 * self._covered(x)) for slopes in super().slope_ranges(x))
        return lower, upper

    def touch(self, slope: Array, part: Interval, bend: int) -> Array:
        nearest_period = np.rint((part.midpoint() / np.pi + self.phase) / 2)
        return np.pi * (2 * nearest_period - self.phase) - bend * np.arccos(np.clip(slope, -1.0, 1.0))


class Sin(Wave):
    name, phase = "sin", 0.0

    def value(self, xp: Any, x: Any) -> Any:
        return xp.sin(x)

    def enclose(self, x: Interval) -> Interval:
        return elementary.sin(x)

    def first(self, x: Any, y: Any) -> Any:
        return Cos()(x)


class Cos(Wave):
    name, phase = "cos", 0.5

    def value(self, xp: Any, x: Any) -> Any:
        return xp.cos(x)

    def enclose(self, x: Interval) -> Interval:
        return elementary.cos(x)

    def first(self, x: Any, y: Any) -> Any:
        return -Sin()(x)


class Atan(Function):
    name, monotone = "atan", True

    def value(self, xp: Any, x: Any) -> Any:
        return xp.arctan(x)

    def enclose(self, x: Interval) -> Interval:
        return elementary.atan(x)

    def first(self, x: Any, y: Any) -> Any:
        return (1 + x**2) ** -1

    def second(self, x: Any, y: Any) -> Any:
        return -2 * (x * (1 + x**2) ** -2)

    def arcs(self, x: Interval) -> list[Arc]:
        return alternating(CONVEX, ZERO)

    def touch(self, slope: Array, part: Interval, bend: int) -> Array:
        return -bend * np.sqrt(1 / np.clip(slope, 1e-300, 1.0) - 1)


class Asin(Function):
    name, domain, monotone = "asin", "between -1 and 1", True

    def value(self, xp: Any, x: Any) -> Any:
        return xp.arcsin(x)

    def enclose(self, x: Interval) -> Interval:
        return elementary.asin(x)

    def first(self, x: Any, y: Any) -> Any:
        return self.singularity(x, y) ** -1

    def second(self, x: Any, y: Any) -> Any:
        return x * self.singularity(x, y) ** -3

    def singularity(self, x: Any, y: Any) -> Any:
        return Sqrt()(1 - x**2)

    def arcs(self, x: Interval) -> list[Arc]:
        return alternating(CONCAVE, ZERO)


class Acos(Function):
    name, domain, monotone = "acos", "between -1 and 1", True

    def value(self, xp: Any, x: Any) -> Any:
        return xp.arccos(x)

    def enclose(self, x: Interval) -> Interval:
        return elementary.acos(x)

    def first(self, x: Any, y: Any) -> Any:
        return -(self.singularity(x, y) ** -1)

    def second(self, x: Any, y: Any) -> Any:
        return -(x * self.singularity(x, y) ** -3)

    def singularity(self, x: Any, y: Any) -> Any:
        return Sqrt()(1 - x**2)

    def arcs(self, x: Interval) -> list[Arc]:
        return alternating(CONVEX, ZERO)


class Sinh(Function):
    name, monotone = "sinh", True

    def value(self, xp: Any, x: Any) -> Any:
        return xp.sinh(x)

    def enclose(self, x: Interval) -> Interval:
        return elementary.sinh(x)

    def first(self, x: Any, y: Any) -> Any:
        return Cosh()(x)

    def second(self, x: Any, y: Any) -> Any:
        return y

    def arcs(self, x: Interval) -> list[Arc]:
        return alternating(CONCAVE, ZERO)

    def touch(self, slope: Array, part: Interval, bend: int) -> Array:
        return bend * np.arccosh(np.maximum(slope, 1.0))


class Cosh(Function):
    name = "cosh"

    def value(self, xp: Any, x: Any) -> Any:
        return xp.cosh(x)

    def enclose(self, x: Interval) -> Interval:
        return elementary.cosh(x)

    def first(self, x: Any, y: Any) -> Any:
        return Sinh()(x)

    def second(self, x: Any, y: Any) -> Any:
        return y

    def arcs(self, x: Interval) -> list[Arc]:
        return alternating(CONVEX)

    def touch(self, slope: Array, part: Interval, bend: int) -> Array:
        return np.arcsinh(slope)
