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
from outward.kernel.arithmetic.rounding import Array, down, sum_down, sum_up, up
from outward.kernel.graph.functions.shapes import CONVEX, Arc, overlaps

if TYPE_CHECKING:
    from outward.kernel.graph.functions.function import Function


def offsets(f: Function, x: Interval, lower_slope: Array, upper_slope: Array) -> Interval:
    """A lower bound on f(x) - lower_slope·x and an upper bound on f(x) - upper_slope·x. They may cross."""
    lows, highs = [], []
    for end in (x.lo, x.hi):
        value = f.enclose(Interval.of(end))
        lows.append(sum_down(value.lo - up(end * lower_slope)))
        highs.append(sum_up(value.hi - down(end * upper_slope)))
    for place, values in f.corners(x):
        present = overlaps(x, place)
        lows.append(np.where(present, (values - place * lower_slope).lo, lows[0]))
        highs.append(np.where(present, (values - place * upper_slope).hi, highs[0]))
    least, most = np.asanyarray(reduce(np.minimum, lows)), np.asanyarray(reduce(np.maximum, highs))
    for arc in f.arcs(x):
        if arc.bend == CONVEX:
            present, tangent = _tangent(f, arc, x, lower_slope)
            least[present] = np.minimum(least[present], tangent.lo)
        else:
            present, tangent = _tangent(f, arc, x, upper_slope)
            most[present] = np.maximum(most[present], tangent.hi)
    return Interval(least, most)


def _tangent(f: Function, arc: Arc, x: Interval, slope: Array) -> tuple[Array, Interval]:
    """Which elements of x reach into the arc; and for those alone, the range there of a tangent to f(x) - slope·x.

    Any point of the arc gives a tangent. The best point gives a flat one.
    """
    part = x.meet(Interval(arc.start.lo, arc.end.hi))
    first, last = (np.minimum(np.maximum(end, arc.start.hi), arc.end.lo) for end in (part.lo, part.hi))  # on the arc
    reaches, *arrays = np.broadcast_arrays(part.lo < part.hi, part.lo, part.hi, first, last, slope)
    present = np.asarray(reaches, bool)
    lo, hi, first, last, slope = (values[present] for values in arrays)
    part = Interval(lo, hi)
    if not len(slope):
        return present, part
    point = Interval.of(np.minimum(np.maximum(f.touch(slope, part, arc.bend), first), last))
    value = f.enclose(point)
    return present, value - point * slope + (f.arc_slope(point, value) - slope) * (part - point)
