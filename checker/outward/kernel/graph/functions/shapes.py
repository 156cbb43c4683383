"""How a function bends. Cut at its corners and at the ends of its arcs, a function is convex, concave or linear."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array

CONVEX, CONCAVE = 1, -1


class Arc(NamedTuple):
    """A stretch on which a function is differentiable and bends one way. Its ends are known only by enclosures."""

    start: Interval
    end: Interval
    bend: int  # CONVEX or CONCAVE


class Corner(NamedTuple):
    """A kink, jump or pole. Away from its corners a function is differentiable, and away from its arcs too, linear."""

    place: Interval
    values: Interval  # the function's value there, and its limits from within the argument's interval


def between(lo: float, hi: float) -> Interval:
    return Interval(np.array(lo), np.array(hi))


def alternating(first: int, *inflections: Interval) -> list[Arc]:
    """The arcs of a function that starts with the bend `first`, and changes it at each inflection."""
    ends = [Interval.of(-np.inf), *inflections, Interval.of(np.inf)]
    return [Arc(start, end, first * (-1) ** i) for i, (start, end) in enumerate(pairwise(ends))]


def overlaps(x: Interval, place: Interval) -> Array:
    return (x.lo <= place.hi) & (place.lo <= x.hi)
