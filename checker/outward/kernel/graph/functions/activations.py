"""The curved activations of neural networks."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.functions.analytic import ZERO, Exp, Sqrt
from outward.kernel.graph.functions.function import Function, Interpolated, pi_like, two_like
from outward.kernel.graph.functions.guesses import chord
from outward.kernel.graph.functions.shapes import CONCAVE, CONVEX, Arc, alternating, between, overlaps

FAR = 40.0  # below -FAR, a gated activation is within 10⁻¹⁵ of zero


class SShaped(Function):
    """Increasing, convex below zero and concave above, with f(x) + f(-x) = 2·f(0). The symmetry only guides guesses."""

    splittable = monotone = True

    def arcs(self, x: Interval) -> list[Arc]:
        return alternating(CONVEX, ZERO)

    def slope_for(self, x: Interval, point: Array) -> Array:
        """Approximately the slope of the line below f on x that is highest at `point`."""
        top = self.value(np, x.hi)
        lo, hi = x.lo, np.maximum(np.minimum(point, 0.0), x.lo)
        for _ in range(20):  # bisect for the last tangent that passes under the right end
            t = 0.5 * (lo + hi)
            under = self.value(np, t) + self.slope_at(t) * (x.hi - t) <= top
            lo, hi = np.where(under, t, lo), np.where(under, hi, t)
        straight = (lo == x.lo) & (x.hi > np.maximum(x.lo, 0.0))
        return np.where(straight, chord(x, self.value(np, x.lo), top), self.slope_at(lo))

    def central_slopes(self, x: Interval) -> tuple[Array, Array]:
        mirrored = Interval(np.stack([x.lo, -x.hi]), np.stack([x.hi, -x.lo]))  # the line above is one below f on −x
        below, above = self.slope_for(mirrored, np.stack([x.midpoint(), -x.midpoint()]))
        return below, above

    def slope_ranges(self, x: Interval) -> tuple[Interval, Interval]:
        """For both lines, from the least slope that f takes on x to the greatest."""
        size = abs(x)
        slopes = Interval(self.slope_at(size.hi), self.slope_at(size.lo))
        return slopes, slopes


class Tanh(SShaped, Interpolated):
    name = "tanh"

    def value(self, xp: Any, x: Any) -> Any:
        return xp.tanh(x)

    def enclose(self, x: Interval) -> Interval:
        return elementary.tanh(x)

    def first(self, x: Any, y: Any) -> Any:
        return 1 - y**2

    def second(self, x: Any, y: Any) -> Any:
        return -2 * (y * (1 - y**2))

    def slope_at(self, x: Array) -> Array:
        return np.cosh(x) ** -2.0

    def touch(self, slope: Array, part: Interval, bend: int) -> Array:
        return -bend * np.arccosh(np.clip(slope, 1e-300, 1.0) ** -0.5)


class Sigmoid(SShaped, Interpolated):
    name = "sigmoid"

    def value(self, xp: Any, x: Any) -> Any:
        if xp is not np:
            return xp.sigmoid(x)
        with np.errstate(over="ignore"):  # 1/inf is the right answer
            return 1 / (1 + np.exp(-x))

    def enclose(self, x: Interval) -> Interval:
        return elementary.sigmoid(x)

    def first(self, x: Any, y: Any) -> Any:
        return y * (1 - y)

    def second(self, x: Any, y: Any) -> Any:
        return y * (1 - y) * (1 - 2 * y)

    def slope_at(self, x: Array) -> Array:
        return Tanh().slope_at(x / 2) / 4

    def touch(self, slope: Array, part: Interval, bend: int) -> Array:
        return 2 * Tanh().touch(4 * slope, part, bend)


class Erf(SShaped):
    name = "erf"

    def value(self, xp: Any, x: Any) -> Any:
        return _each(math.erf, x) if xp is np else xp.erf(x)

    def enclose(self, x: Interval) -> Interval:
        return elementary.erf(x)

    def first(self, x: Any, y: Any) -> Any:
        return 2 / Sqrt()(pi_like(x)) * Exp()(-(x**2))

    def second(self, x: Any, y: Any) -> Any:
        return -2 * (x * self.first(x, y))

    def slope_at(self, x: Array) -> Array:
        return self.first(x, None)

    def central_slopes(self, x: Interval) -> tuple[Array, Array]:
        return Function.central_slopes(self, x)  # it takes fewer values, which are dear

    def touch(self, slope: Array, part: Interval, bend: int) -> Array:
        return -bend * np.sqrt(-np.log(np.clip(slope / elementary.TWO_OVER_ROOT_PI, 1e-300, 1.0)))


def _each(function: Callable[[float], float], x: Array) -> Array:
    """numpy has no erf."""
    x = np.asarray(x)
    return np.fromiter(map(function, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


class Softplus(Function):
    """log(1 + exp x)."""

    name, splittable, monotone = "softplus", True, True

    def value(self, xp: Any, x: Any) -> Any:
        if xp is not np:
            return xp.nn.functional.softplus(x, threshold=FAR)
        return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))

    def enclose(self, x: Interval) -> Interval:
        return elementary.softplus(x)

    def first(self, x: Any, y: Any) -> Any:
        return Sigmoid()(x)

    def second(self, x: Any, y: Any) -> Any:
        return Sigmoid().first(x, Sigmoid()(x))

    def arcs(self, x: Interval) -> list[Arc]:
        return alternating(CONVEX)

    def touch(self, slope: Array, part: Interval, bend: int) -> Array:
        slope = np.clip(slope, 0.0, 1.0)
        return np.log(slope / (1 - slope))


class Elu(Function):
    """x above zero, and exp(x) - 1 below. With a scale α below zero, it is α·elu(x) + (1 - α)·relu(x)."""

    name, smooth, splittable, monotone = "elu", False, True, True

    def value(self, xp: Any, x: Any) -> Any:
        return np.maximum(x, 0) + np.expm1(np.minimum(x, 0)) if xp is np else xp.nn.functional.elu(x)

    def enclose(self, x: Interval) -> Interval:
        return elementary.elu(x)

    def exact(self, x: Array) -> Array | None:
        return x if (x >= 0).all() else None

    def arcs(self, x: Interval) -> list[Arc]:
        return [Arc(Interval.of(-np.inf), ZERO, CONVEX)]

    def arc_slope(self, x: Any, y: Any) -> Any:
        return y + 1

    def bends(self, x: Interval) -> Array:
        return x.lo < np.minimum(x.hi, 0.0)

    def touch(self, slope: Array, part: Interval, bend: int) -> Array:
        return np.log(np.abs(slope))


class Gated(Function):
    """x·gate(x), for a gate that rises from 0 to 1. It falls from 0 to one trough, and then rises (lemma `gates`)."""

    splittable = True
    trough: Interval
    inflections: tuple[Interval, Interval]

    def gate(self, x: Any) -> Any:
        raise NotImplementedError

    def gate_slope(self, x: Any) -> Any:
        raise NotImplementedError

    def gate_curvature(self, x: Any) -> Any:
        raise NotImplementedError

    def enclose(self, x: Interval) -> Interval:
        ends = self._at(x.lo) if x.lo is x.hi else self._at(x.lo).hull(self._at(x.hi))
        return Interval(np.where(overlaps(x, self.trough), np.minimum(ends.lo, self._least), ends.lo), ends.hi)

    def _at(self, x: Array) -> Interval:
        """Below -FAR the value lies between that at -FAR and 0, where a huge x would magnify the gate's error."""
        near = Interval.of(np.maximum(x, -FAR))
        value = near * self.gate(near).maximum(0.0)
        return Interval(value.lo, np.where(x < -FAR, 0.0, value.hi))

    @cached_property
    def _least(self) -> Array:
        return (self.trough * self.gate(self.trough)).lo

    def first(self, x: Any, y: Any) -> Any:
        return self.gate(x) + x * self.gate_slope(x)

    def second(self, x: Any, y: Any) -> Any:
        return 2 * self.gate_slope(x) + x * self.gate_curvature(x)

    def arcs(self, x: Interval) -> list[Arc]:
        return alternating(CONCAVE, *self.inflections)

    def slope_at(self, x: Array) -> Array:
        return self.first(x, None)

    def landmarks(self, x: Interval) -> list[Array]:
        return [self.trough.lo, np.array(0.0), *super().landmarks(x)]


class Silu(Gated):
    name = "silu"
    trough = between(-1.278464542761074, -1.278464542761073)
    inflections = between(-2.399357280515469, -2.399357280515467), between(2.399357280515467, 2.399357280515469)

    def value(self, xp: Any, x: Any) -> Any:
        return x * Sigmoid().value(xp, x)

    def gate(self, x: Any) -> Any:
        return Sigmoid()(x)

    def gate_slope(self, x: Any) -> Any:
        return Sigmoid().first(x, Sigmoid()(x))

    def gate_curvature(self, x: Any) -> Any:
        return Sigmoid().second(x, Sigmoid()(x))


class Gelu(Gated):
    """The gate is the normal distribution function."""

    name = "gelu"
    trough = between(-0.751791524693565, -0.751791524693564)
    inflections = between(-1.414213562373096, -1.414213562373094), between(1.414213562373094, 1.414213562373096)

    def value(self, xp: Any, x: Any) -> Any:
        return x * (_each(math.erfc, x * -(0.5**0.5)) / 2) if xp is np else xp.nn.functional.gelu(x)

    def gate(self, x: Any) -> Any:
        return (1 + Erf()(x / Sqrt()(two_like(x)))) / 2

    def gate_slope(self, x: Any) -> Any:
        return Exp()(-(x**2) / 2) / Sqrt()(2 * pi_like(x))

    def gate_curvature(self, x: Any) -> Any:
        return -(x * self.gate_slope(x))


class GeluTanh(Gated):
    """The gate is (1 + tanh(√(2/π)·(x + 0.044715·x³)))/2, which is the sigmoid of twice that argument."""

    name = "gelu_tanh"
    trough = between(-0.752461422071017, -0.752461422071015)
    inflections = between(-1.418504008790829, -1.418504008790827), between(1.418504008790827, 1.418504008790829)

    def value(self, xp: Any, x: Any) -> Any:
        near = xp.clip(x, -FAR, FAR)  # so that the cube cannot overflow
        return x * Sigmoid().value(xp, math.sqrt(8 / math.pi) * (near + 0.044715 * (near * near * near)))

    def _logit(self, x: Any) -> tuple[Any, Any, Any]:
        """The sigmoid's argument, and its two derivatives. Whole numbers keep 0.044715 exact."""
        scale = Sqrt()(8 / pi_like(x))
        cubic = scale * 44715 / 1000000
        square = x**2
        return x * (scale + cubic * square), scale + 3 * cubic * square, 6 * cubic * x

    def gate(self, x: Any) -> Any:
        return Sigmoid()(self._logit(x)[0])

    def gate_slope(self, x: Any) -> Any:
        logit, slope, _ = self._logit(x)
        return Sigmoid().first(logit, Sigmoid()(logit)) * slope

    def gate_curvature(self, x: Any) -> Any:
        logit, slope, curvature = self._logit(x)
        gate = Sigmoid()(logit)
        return Sigmoid().second(logit, gate) * slope**2 + Sigmoid().first(logit, gate) * curvature


class Mish(Gated):
    name = "mish"
    trough = between(-1.192431214515496, -1.192431214515494)
    inflections = between(-2.256376396360794, -2.256376396360792), between(1.490571179485427, 1.490571179485429)

    def value(self, xp: Any, x: Any) -> Any:
        return x * xp.tanh(Softplus().value(xp, x))

    def gate(self, x: Any) -> Any:
        return Tanh()(Softplus()(x))

    def gate_slope(self, x: Any) -> Any:
        return (1 - self.gate(x) ** 2) * Sigmoid()(x)

    def gate_curvature(self, x: Any) -> Any:
        return self.gate_slope(x) * (1 - Sigmoid()(x) * (1 + 2 * self.gate(x)))
