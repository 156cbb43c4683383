"""The slopes of a function's chords, from its shape alone (lemma `chord-slopes`).

A continuous function is the integral of its derivative, so a chord's slope lies between the least and the greatest
derivative. That is monotone on an arc and constant on a straight stretch. So it is extreme at an end of the interval,
at an end of an arc, or on one side of a kink.
"""

import numpy as np

from outward.kernel.arithmetic.interval import Interval, either
from outward.kernel.graph.functions.activations import Elu
from outward.kernel.graph.functions.analytic import Wave
from outward.kernel.graph.functions.function import Function
from outward.kernel.graph.functions.piecewise import Abs, HardSwish, Relu
from outward.kernel.graph.functions.shapes import overlaps


def chord_slopes(f: Function, x: Interval) -> Interval:
    """For all a and b in x, f(a) − f(b) = s·(a − b) for some s in the result. NaN if f may jump or be undefined."""
    values = f.enclose(x)
    match f:
        case Relu():
            slopes = Interval(1.0 * (x.lo >= 0) * (x.hi > 0), 1.0 * (x.hi > 0))
        case Abs():
            slopes = Interval(np.where(x.lo >= 0, 1.0, -1.0), np.where((x.lo >= 0) | (x.hi > 0), 1.0, -1.0))
        case Elu():
            slopes = (values.minimum(0.0) + 1.0).maximum(0.0)
        case HardSwish():
            slopes = _of_hardswish(x)
        case Wave():  # its arcs do not cover a wide interval, and its derivative's enclosure is tight
            slopes = f.first(x, values)
        case _ if f.smooth:
            slopes = _of_smooth(f, x)
        case _:
            slopes = Interval.of(np.nan)
    return slopes.only(np.isfinite(values.lo) & np.isfinite(values.hi))


def _of_smooth(f: Function, x: Interval) -> Interval:
    def derivative(at: Interval) -> Interval:
        return f.first(at, f.enclose(at))

    slopes = derivative(Interval.of(x.lo)).hull(derivative(Interval.of(x.hi)))
    for arc in f.arcs(x)[:-1]:  # the arcs of a smooth function follow each other from −∞ to ∞
        if (present := overlaps(x, arc.end)).any():
            slopes = either(present, slopes.hull(derivative(arc.end)), slopes)
    # The derivative's formula may show a sign that rounding at the ends has lost.
    return slopes.meet(derivative(x).unbounded_where_unknown())


def _of_hardswish(x: Interval) -> Interval:
    """0 below −3, 1 above 3, and x/3 + ½ between."""
    slopes = x.maximum(-3.0).minimum(3.0) / 3.0 + 0.5  # on the parabola
    for reaches, lies_within, slope in ((x.lo < -3, x.hi <= -3, 0.0), (x.hi > 3, x.lo >= 3, 1.0)):  # each straight part
        slopes = either(reaches, slopes.hull(Interval.of(slope)), slopes)
        slopes = either(lies_within, Interval.of(slope), slopes)
    return slopes
