"""Chooses slopes and points of tangency in plain floats. No verdict rests on them: `offsets` makes any choice valid."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.functions.shapes import overlaps

if TYPE_CHECKING:
    from outward.kernel.graph.functions.function import Function

# Where an interval is sampled. The samples next to the ends and around the middle give the tangents there.
SAMPLES = np.array([0, 1, 128, 256, 384, 496, 528, 640, 768, 896, 1023, 1024]) / 1024
BISECTIONS, SECANTS = 9, 3


def chord(x: Interval, at_lo: Array, at_hi: Array) -> Array:
    return np.where(x.hi > x.lo, (at_hi - at_lo) / (x.hi - x.lo), 0.0)


def touch(slope_at: Callable[[Array], Array], slope: Array, part: Interval, bend: int) -> Array:
    """About the point of `part` at which the derivative, which is monotone there, is nearest to `slope`."""
    slope, lo, hi, at_lo, at_hi = np.broadcast_arrays(slope, part.lo, part.hi, slope_at(part.lo), slope_at(part.hi))
    short, over = bend * (at_lo - slope), bend * (at_hi - slope)
    result = np.where(over <= 0, hi, lo)
    inside = (lo < hi) & (short < 0) & (over > 0)
    if not inside.any():
        return result
    slope, lo, hi, short, over = (values[inside] for values in (slope, lo, hi, short, over))
    for step in range(BISECTIONS + SECANTS):
        # Halving asinh(x) finds the bend of an activation even in a huge interval.
        t = np.sinh((np.arcsinh(lo) + np.arcsinh(hi)) / 2) if step < BISECTIONS else _secant(lo, hi, short, over)
        excess = bend * (slope_at(t) - slope)
        early = excess < 0
        lo, short = np.where(early, t, lo), np.where(early, excess, short)
        hi, over = np.where(early, hi, t), np.where(early, over, excess)
    result[inside] = _secant(lo, hi, short, over)
    return result


def _secant(lo: Array, hi: Array, at_lo: Array, at_hi: Array) -> Array:
    root = lo + (hi - lo) * (at_lo / (at_lo - at_hi))
    return np.where(np.isfinite(root), root, hi)


def central_slopes(f: Function, x: Interval) -> tuple[Array, Array]:
    """The slopes of the lines below and above f that are nearest to it in the middle of x, and so in area."""
    points, lows, highs = _samples(f, x)
    return _central_slope(points, lows, x.midpoint()), -_central_slope(points, -highs, x.midpoint())


def _central_slope(points: Array, values: Array, middle: Array) -> Array:
    """Lowers a line onto the samples on each side of the middle, joins the two that it meets, and repeats."""
    sides = [np.where(side, values, np.inf) for side in (points <= middle, points > middle)]
    left, right = (np.full((1, *middle.shape), len(SAMPLES) // 2 + i) for i in (-1, 0))

    def joining() -> Array:
        rise, run = (np.take_along_axis(v, right, 0) - np.take_along_axis(v, left, 0) for v in (values, points))
        return np.where(run > 0, rise / run, 0.0)[0]

    for _ in range(4):
        line = joining() * (points - middle)
        left, right = ((side - line).argmin(0, keepdims=True) for side in sides)
    return joining()


def slope_ranges(f: Function, x: Interval) -> tuple[Interval, Interval]:
    """The useful slopes of the lines below and above f: from the best line at one end of x to that at the other."""
    points, lows, highs = _samples(f, x)

    def useful(values: Array) -> Interval:
        from_lo = np.where(points > x.lo, (values - values[0]) / (points - x.lo), np.inf)
        to_hi = np.where(points < x.hi, (values[len(SAMPLES) - 1] - values) / (x.hi - points), -np.inf)
        return Interval(*(np.where(x.lo < x.hi, slope, 0.0) for slope in (from_lo.min(0), to_hi.max(0))))

    return useful(lows), -useful(-highs)


def _samples(f: Function, x: Interval) -> tuple[Array, Array, Array]:
    """Points of x along a new first axis, with the least and greatest value at each. Those differ at a jump."""
    spread = [x.lo * (1 - fraction) + x.hi * fraction for fraction in SAMPLES]
    points = np.clip(np.stack(np.broadcast_arrays(*spread, *f.landmarks(x))), x.lo, x.hi)
    values = f.value(np, points)
    samples = [(points, values, values)]
    for place, limits in f.corners(x):
        present = overlaps(x, place)
        point = np.where(present, np.clip(place.lo, x.lo, x.hi), x.lo)
        low, high = (np.where(present, end, values[:1]) for end in (limits.lo, limits.hi))
        samples.append((point[None], low, high))
    points, lows, highs = map(np.concatenate, zip(*samples, strict=True))
    return points, lows, highs
