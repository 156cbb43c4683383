"""Makes a line of any slope into a bound on a function, from the function's shape alone (lemma `offsets`).

Write g(x) = f(x) - slope·x. On a stretch where g is concave or linear, it is least at an end: an end of the interval, a
corner, or an end of a convex arc. On a convex arc, ends included, g lies above each of its tangents. So the least of g
at the ends, at the corners and on one tangent for each convex arc is a lower bound. The upper bound is its mirror.
"""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.functions.shapes import CONVEX, Arc, overlaps

if TYPE_CHECKING:
    from outward.kernel.graph.functions.function import Function


def offsets(f: Function, x: Interval, lower_slope: Array, upper_slope: Array) -> Interval:
    """A lower bound on f(x) - lower_slope·x and an upper bound on f(x) - upper_slope·x. They may cross."""
    lows, highs = [], []
    for end in (Interval.of(x.lo), Interval.of(x.hi)):
        value = f.enclose(end)
        lows.append((value - end * lower_slope).lo)
        highs.append((value - end * upper_slope).hi)
    for place, values in f.corners(x):
        present = overlaps(x, place)
        lows.append(np.where(present, (values - place * lower_slope).lo, lows[0]))
        highs.append(np.where(present, (values - place * upper_slope).hi, highs[0]))
    for arc in f.arcs(x):
        part = x.meet(Interval(arc.start.lo, arc.end.hi))
        present = part.lo < part.hi
        if not present.any():
            continue
        if arc.bend == CONVEX:
            lows.append(np.where(present, _tangent(f, arc, part, lower_slope).lo, lows[0]))
        else:
            highs.append(np.where(present, _tangent(f, arc, part, upper_slope).hi, highs[0]))
    return Interval(reduce(np.minimum, lows), reduce(np.maximum, highs))


def _tangent(f: Function, arc: Arc, part: Interval, slope: Array) -> Interval:
    """The range on `part` of a tangent to f(x) - slope·x. Any point of the arc gives one; the best gives a flat one."""
    guess = np.clip(f.touch(slope, part, arc.bend), part.lo, part.hi)
    point = Interval.of(np.clip(guess, arc.start.hi, arc.end.lo))
    value = f.enclose(point)
    return value - point * slope + (f.arc_slope(point, value) - slope) * (part - point)
