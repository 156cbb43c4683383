"""The table of facts about a function f near a point u₀ (lemmas `sector` and `taylor`).

    sector   f(u₀ + d) = f(u₀) + S·d                  for some S among `chord_slopes`
    Taylor   f(u₀ + d) = f(u₀) + f′(u₀)·d + R·d²      for some R among `curvatures`

Each holds for all d in a range. Where f is not defined or not smooth enough on it, the bounds are NaN.
"""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array, down, up
from outward.kernel.graph.functions import Function
from outward.kernel.graph.functions.slopes import chord_slopes as slopes_of_all_chords

PIECES = 32  # a power of two, so that each k/PIECES is a float
AT_ZERO = {  # f(0) and f′(0)
    **dict.fromkeys(("sin", "sinh", "tanh", "atan"), (Fraction(0), Fraction(1))),
    **dict.fromkeys(("cos", "cosh"), (Fraction(1), Fraction(0))),
    "exp": (Fraction(1), Fraction(1)),
}


def exact_value(function: Function, point: Fraction) -> Fraction | None:
    if not point and function.name in AT_ZERO:
        return AT_ZERO[function.name][0]
    values = function.exact(np.array([point], object))
    return None if values is None else Fraction(values[0])


def exact_slope(function: Function, point: Fraction) -> Fraction | None:
    return AT_ZERO[function.name][1] if not point and function.name in AT_ZERO else None


def slopes(function: Function, x: Interval) -> Interval:
    """f′ on x. For a function with kinks, x is widened so that a kink at its end gives the slopes of both sides."""
    if function.smooth:
        return _where_smooth(function, x, function.first)
    return slopes_of_all_chords(function, Interval(down(x.lo), up(x.hi))).only(x.lo <= x.hi)


def chord_slopes(function: Function, start: Interval, offset: Interval) -> Interval:
    return _means(lambda x: slopes(function, x), start, offset)


def curvatures(function: Function, start: Interval, offset: Interval) -> Interval:
    """R is ∫₀¹ t·S′(t·d) dt, where S′ is the slope of a chord of f′."""
    return _means(lambda x: _where_smooth(function, x, function.second), start, offset) * 0.5


def _where_smooth(function: Function, x: Interval, derivative: Callable[[Interval, Interval], Interval]) -> Interval:
    if not function.smooth:
        return Interval.of(np.full_like(x.lo, np.nan))
    y = function.enclose(x)
    regular = np.isfinite(y.lo + y.hi)
    if (singular := function.singularity(x, y)) is not None:
        regular &= (singular.lo > 0) | (singular.hi < 0)
    return derivative(x, y).only(regular)


def _means(enclose: Callable[[Interval], Interval], start: Interval, offset: Interval) -> Interval:
    """Bounds on the mean of a function between `start` and start + d, for each d in `offset` (lemma `means`).

    Each side of `start` is cut into equal pieces. A mean that ends within a piece lies between the bounds on the two
    means that end at that piece's ends.
    """
    ends = np.stack([np.minimum(offset.lo, 0.0), np.maximum(offset.hi, 0.0)], -1)
    cuts = np.arange(PIECES + 1) / PIECES
    values = enclose(start[..., None, None] + Interval(cuts[:-1], cuts[1:]) * ends[..., None])
    totals, step = values, 1
    while step < PIECES:  # running sums, by doubling
        totals = totals + Interval(*(_shifted(part, step) for part in (totals.lo, totals.hi)))
        step *= 2
    means = totals / np.arange(1.0, PIECES + 1)
    return Interval(means.lo.min((-2, -1)), means.hi.max((-2, -1))).only(offset.lo <= offset.hi)


def _shifted(values: Array, step: int) -> Array:
    return np.concatenate([np.zeros_like(values[..., :step]), values[..., :-step]], -1)
