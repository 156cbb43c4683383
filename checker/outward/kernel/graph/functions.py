"""The elementwise functions: each one's value, derivatives and relaxation, and the table that names them.

A derivative is a formula in the argument x and the value y. It is written once, for intervals and for graph nodes.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array, up

# Not 1: symmetric bounds are common, and a default that sits on a tie could differ between machines.
RELU_TIE_BREAK = 1.0009765625


class Relaxation(NamedTuple):
    """lower_slope·x + offset.lo ≤ f(x) ≤ upper_slope·x + offset.hi."""

    lower_slope: Array
    upper_slope: Array
    offset: Interval


class Function:
    """Twice continuously differentiable inside its domain, unless `smooth` is false."""

    name: str
    smooth = True
    domain = ""  # or "nonzero", "positive", "nonnegative"
    splittable = False  # whether its arguments are neurons, which a proof may tighten and split
    monotone = False  # whether its values at the ends of an interval bound those inside

    def enclose(self, x: Interval) -> Interval:
        return getattr(elementary, self.name)(x)

    def exact(self, x: Array) -> Array | None:
        """The value at Fractions, where it is sure to be rational."""
        return None

    def first(self, x: Any, y: Any) -> Any:
        raise NotImplementedError

    def second(self, x: Any, y: Any) -> Any:
        raise NotImplementedError

    def bends(self, x: Interval) -> Array:
        """Where tighter bounds on x would give a tighter relaxation."""
        return x.lo < x.hi

    def band(self, x: Interval) -> tuple[Array, Interval, Interval]:
        """The chord's slope s, with enclosures of f(x) - s·x and of f(x).

        f(x) = chord(x) - f''(ξ)·(x - lo)(hi - x)/2 for some ξ, and that product is at most width²/4.
        """
        lo, hi = Interval.of(x.lo), Interval.of(x.hi)
        at_lo, at_hi = self.enclose(lo), self.enclose(hi)
        y = at_lo.hull(at_hi) if self.monotone else self.enclose(x)
        slope = _chord(x, at_lo.lo, at_hi.lo)
        bulge = (x.width() ** 2 * 0.125).hull(Interval.of(0.0))
        offset = (at_lo - lo * slope).hull(at_hi - hi * slope) - bulge * self.second(x, y)
        flat = ~(offset.hi - offset.lo < y.hi - y.lo)  # a wide argument, or an unbounded derivative
        return np.where(flat, 0.0, slope), Interval(np.where(flat, y.lo, offset.lo), np.where(flat, y.hi, offset.hi)), y

    def relax(self, x: Interval, hint: Array | None = None) -> Relaxation:
        """A hint, from 0 to 1, places an activation's slope between the least and greatest that it takes on x."""
        slope, offset, _ = self.band(x)
        return Relaxation(slope, slope, offset)


def _chord(x: Interval, at_lo: Array, at_hi: Array) -> Array:
    return np.where(x.hi > x.lo, (at_hi - at_lo) / (x.hi - x.lo), 0.0)


def _call(name: str, x: Any) -> Any:
    return FUNCTIONS[name].enclose(x) if isinstance(x, Interval) else x.graph.apply(name, x)


class Kinked(Function):
    """Linear on each side of zero, so f(x) - s·x has its extremes at the ends or at zero."""

    smooth = False

    def band(self, x: Interval) -> tuple[Array, Interval, Interval]:
        points = [Interval.of(p) for p in (x.lo, x.hi, np.minimum(np.maximum(x.lo, 0.0), x.hi))]
        values = [self.enclose(p) for p in points]
        slope = _chord(x, values[0].lo, values[1].lo)
        a, b, c = (value - p * slope for p, value in zip(points, values, strict=True))
        return slope, a.hull(b).hull(c), self.enclose(x)


class Abs(Kinked):
    name = "abs"

    def enclose(self, x: Interval) -> Interval:
        return abs(x)

    def exact(self, x: Array) -> Array:
        return np.abs(x)


class Relu(Kinked):
    name, splittable, monotone = "relu", True, True

    def enclose(self, x: Interval) -> Interval:
        return x.maximum(0.0)

    def exact(self, x: Array) -> Array:
        return np.maximum(x, x - x)

    def bends(self, x: Interval) -> Array:
        return (x.lo < 0) & (x.hi > 0)

    def relax(self, x: Interval, hint: Array | None = None) -> Relaxation:
        """Any slope in [0, 1] through the origin lies below. The line above is lifted over both ends."""
        below, above = np.maximum(-x.lo, 0.0), np.maximum(x.hi, 0.0)
        upper = above / np.maximum(above + below, 2.0**-1074)
        unstable = self.bends(x)
        lower = (above > RELU_TIE_BREAK * below) * 1.0 if hint is None else np.where(unstable, hint, upper)
        lift = up(np.maximum(upper * below, up(1 - upper) * above)) * unstable
        return Relaxation(lower, upper, Interval(np.zeros_like(lift), lift))


class SShaped(Function):
    """Increasing, convex below zero and concave above, with f(x) + f(-x) = 2·f(0)."""

    splittable = monotone = True
    at_zero: float

    def value_at(self, x: Array) -> Array:
        """Approximately f(x). Like the next two, it only chooses a line; `_least` makes that line valid."""
        raise NotImplementedError

    def slope_at(self, x: Array) -> Array:
        """Approximately f'(x)."""
        raise NotImplementedError

    def touch(self, slope: Array) -> Array:
        """Approximately the x ≤ 0 at which f' is `slope`."""
        raise NotImplementedError

    def _least(self, x: Interval, slope: Array) -> Array:
        """A lower bound on f(x) - slope·x: by a tangent where f is convex, and by the ends where it is concave."""
        convex = Interval(x.lo, np.maximum(np.minimum(x.hi, 0.0), x.lo))  # the point lo, if lo > 0
        t = Interval.of(np.clip(self.touch(slope), convex.lo, convex.hi))
        value = self.enclose(t)
        tangent = value - t * slope + (self.first(t, value) - slope) * (convex - t)
        end = Interval.of(x.hi)
        return np.minimum(tangent.lo, (self.enclose(end) - end * slope).lo)

    def slope_for(self, x: Interval, point: Array) -> Array:
        """Approximately the slope of the line below f on x that is highest at `point`."""
        top = self.value_at(x.hi)
        lo, hi = x.lo, np.maximum(np.minimum(point, 0.0), x.lo)
        for _ in range(20):  # bisect for the last tangent that passes under the right end
            t = 0.5 * (lo + hi)
            under = self.value_at(t) + self.slope_at(t) * (x.hi - t) <= top
            lo, hi = np.where(under, t, lo), np.where(under, hi, t)
        chord = (lo == x.lo) & (x.hi > np.maximum(x.lo, 0.0))
        return np.where(chord, _chord(x, self.value_at(x.lo), top), self.slope_at(lo))

    def relax(self, x: Interval, hint: Array | None = None) -> Relaxation:
        if hint is None:
            lower, upper = self.slope_for(x, x.midpoint()), self.slope_for(-x, -x.midpoint())
        else:
            size = abs(x)
            least, most = self.slope_at(size.hi), self.slope_at(size.lo)
            lower = upper = least + hint * (most - least)
        highest = (2 * self.at_zero - Interval.of(self._least(-x, upper))).hi
        return Relaxation(lower, upper, Interval(self._least(x, lower), highest))


class Tanh(SShaped):
    name, at_zero = "tanh", 0.0

    def first(self, x: Any, y: Any) -> Any:
        return 1 - y**2

    def second(self, x: Any, y: Any) -> Any:
        return -2 * (y * (1 - y**2))

    def value_at(self, x: Array) -> Array:
        return np.tanh(x)

    def slope_at(self, x: Array) -> Array:
        return np.cosh(x) ** -2.0

    def touch(self, slope: Array) -> Array:
        return -np.arccosh(np.clip(slope, 1e-300, 1.0) ** -0.5)


class Sigmoid(SShaped):
    name, at_zero = "sigmoid", 0.5

    def first(self, x: Any, y: Any) -> Any:
        return y * (1 - y)

    def second(self, x: Any, y: Any) -> Any:
        return y * (1 - y) * (1 - 2 * y)

    def value_at(self, x: Array) -> Array:
        return 1 / (1 + np.exp(-x))

    def slope_at(self, x: Array) -> Array:
        return Tanh().slope_at(x / 2) / 4

    def touch(self, slope: Array) -> Array:
        return 2 * Tanh().touch(4 * slope)


class Exp(Function):
    name = "exp"

    def first(self, x: Any, y: Any) -> Any:
        return y

    second = first


class Log(Function):
    name, domain = "log", "positive"

    def first(self, x: Any, y: Any) -> Any:
        return x**-1

    def second(self, x: Any, y: Any) -> Any:
        return -(x**-2)


class Sqrt(Function):
    name, domain = "sqrt", "nonnegative"

    def first(self, x: Any, y: Any) -> Any:
        return y**-1 / 2

    def second(self, x: Any, y: Any) -> Any:
        return -(y**-3) / 4


class Sin(Function):
    name = "sin"

    def first(self, x: Any, y: Any) -> Any:
        return _call("cos", x)

    def second(self, x: Any, y: Any) -> Any:
        return -y


class Cos(Sin):
    name = "cos"

    def first(self, x: Any, y: Any) -> Any:
        return -_call("sin", x)


class Reciprocal(Function):
    name, domain = "reciprocal", "nonzero"

    def enclose(self, x: Interval) -> Interval:
        return 1.0 / x

    def exact(self, x: Array) -> Array | None:
        return 1 / x if x.all() else None

    def first(self, x: Any, y: Any) -> Any:
        return -(y**2)

    def second(self, x: Any, y: Any) -> Any:
        return 2 * y**3


class Power(Function):
    """x to a whole exponent of at least 2."""

    def __init__(self, exponent: int) -> None:
        self.name, self.exponent = f"power {exponent}", exponent

    def enclose(self, x: Interval) -> Interval:
        return x**self.exponent

    def exact(self, x: Array) -> Array:
        return x * x if self.exponent == 2 else x**self.exponent  # in float32, libm's power may round otherwise

    def first(self, x: Any, y: Any) -> Any:
        return self.exponent * x ** (self.exponent - 1)

    def second(self, x: Any, y: Any) -> Any:
        return self.exponent * (self.exponent - 1) * x ** (self.exponent - 2)


FUNCTIONS: dict[str, Function] = {
    f.name: f for f in (Relu(), Abs(), Tanh(), Sigmoid(), Exp(), Log(), Sqrt(), Sin(), Cos(), Reciprocal())
}
