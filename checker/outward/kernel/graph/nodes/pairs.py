"""The primitives that relate a function's values at two arguments (lemma `pair-facts`). Only a proof builds them.

Relaxed one by one, relu(a) and relu(b) each lose a part of their whole range, however close a is to b. But
relu(a) − relu(b) lies between 0 and a − b, and in a − b all that two networks have in common cancels.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.interval import Interval, either
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.arithmetic.steps import Step
from outward.kernel.graph.functions import Function, Relaxation
from outward.kernel.graph.functions.slopes import chord_slopes
from outward.kernel.graph.nodes.base import Convert, Enclosed, Node, Passed, RangeOf, Restated
from outward.kernel.graph.nodes.elementwise import Lines, step_between


@dataclass(eq=False, repr=False)
class Change(Node):
    """f(a) − f(b). Its operands are a, b and a − b, and its lines are in the last."""

    function: Function

    @staticmethod
    def identity(*fields: Any) -> Hashable:
        return fields[0].name

    @property
    def smooth(self) -> bool:
        return self.function.smooth

    @property
    def relaxed_operands(self) -> tuple[Node, ...]:
        return self.args[2:]

    def bends(self, a: Interval, b: Interval) -> Array:
        """Where tighter bounds on a − b may be of use: elsewhere each of f(a) and f(b) is linear."""
        return self.function.bends(a) | self.function.bends(b)

    def exact(self, args: list[Array], convert: Convert) -> Array | None:
        at_a, at_b = self.function.exact(args[0]), self.function.exact(args[1])
        return None if at_a is None or at_b is None else at_a - at_b

    def enclose(self, args: list[Interval]) -> Interval:
        return self.function.enclose(args[0]) - self.function.enclose(args[1])

    def affine(self, args: list[Affine], range_of: RangeOf) -> Enclosed:
        return Affine.of(self.enclose([range_of(arg) for arg in self.args])), None

    def relax(self, a: Interval, b: Interval, difference: Interval) -> Relaxation:
        """s·d = σ·d + (s − σ)·d for any σ, so intervals bound the offset. The chords of the two envelopes give σ.

        Where no slope is known, as across a jump or a pole, the lines are level.
        """
        slopes = chord_slopes(self.function, a.hull(b))
        above, below = np.maximum(difference.hi, 0.0), np.maximum(-difference.lo, 0.0)
        tilt = (slopes.hi - slopes.lo) * (above / np.maximum(above + below, 2.0**-1074))
        lower, upper = slopes.hi - tilt, slopes.lo + tilt
        offset = Interval(((slopes - lower) * difference).lo, ((slopes - upper) * difference).hi)
        known = np.isfinite(offset.lo + offset.hi)
        if known.all():
            return Relaxation(lower, upper, offset)
        offset = either(known, offset, self.enclose([a, b]))
        return Relaxation(np.where(known, lower, 0.0), np.where(known, upper, 0.0), offset)

    def step(self, own: Interval, args: list[Interval], gamma: float) -> Step:
        return step_between(self.relax(*args), args[2], gamma)

    def substitute(self, a: Array, magnitude: Array, slopes: Lines) -> Passed:
        return [(self.args[2], a * slopes.mean + magnitude * slopes.half_gap)]

    def linear_part(self, changes: list[Array], slopes: Lines) -> Array:
        return changes[2] * slopes.mean


class Routes(NamedTuple):
    """For each pair, 1 if a bound on its change from that side goes by `Change`, and 0 if by its two values."""

    from_below: Array
    from_above: Array


@dataclass(eq=False, repr=False)
class Paired(Restated):
    """The values h of a function. Its operands are a, b, a − b, their `Change` h[left] − h[right], and h.

    No element is listed twice in `left` and `right` together.
    """

    left: Array
    right: Array

    @staticmethod
    def identity(*fields: Any) -> Hashable:
        return fields[0].tobytes(), fields[1].tobytes()

    def exact(self, args: list[Array], convert: Convert) -> Array:
        return args[-1]

    def enclose(self, args: list[Interval]) -> Interval:
        return args[-1]

    def step(self, own: Interval, args: list[Interval], gamma: float) -> Step:
        """Both routes are exact, so the radius only pays for rounding (lemma `pair-facts`)."""
        return Step(gamma * args[-1].magnitude(), slopes=self._routes(*args[:3]))

    def _routes(self, a: Interval, b: Interval, difference: Interval) -> Routes:
        """Each side takes the route whose lines promise the closer bound. Any choice is sound.

        Lines with different slopes do not cancel, which costs the gap between the slopes times the arguments' radius.
        """
        change = self.args[3]
        assert isinstance(change, Change)
        together = _at_middle(change.relax(a, b, difference), difference)
        of_a, of_b, radius = change.function.relax(a), change.function.relax(b), (a.hi - a.lo + b.hi - b.lo) / 4
        at_a, at_b, bends = _at_middle(of_a, a), _at_middle(of_b, b), change.bends(a, b)
        lower = at_a.lo - at_b.hi - radius * np.abs(of_a.lower_slope - of_b.upper_slope)
        upper = at_a.hi - at_b.lo + radius * np.abs(of_a.upper_slope - of_b.lower_slope)
        return Routes(bends & (together.lo > lower), bends & (together.hi < upper))

    def substitute(self, a: Array, magnitude: Array, slopes: Any) -> Passed:
        """p·h[left] + q·h[right] = m·change + (p − m)·h[left] + (q + m)·h[right], for any m.

        m is as much as p and −q have in common, so that no coefficient grows.
        """
        left, minus_right = a[..., self.left], -a[..., self.right]
        common = np.maximum(np.minimum(left, minus_right), 0.0) * slopes.from_below
        common += np.minimum(np.maximum(left, minus_right), 0.0) * slopes.from_above
        rest = np.broadcast_to(a, (*common.shape[:-1], self.size)).copy()
        rest[..., self.left], rest[..., self.right] = left - common, common - minus_right
        return [(self.args[3], common), (self.args[4], rest)]

    def gain(self, sizes: list[Array], slopes: Any) -> Array:
        """Its routes depend on the coefficients, so no one plane can be the reference of a float32 pass."""
        raise self._lacks("gain")


def _at_middle(lines: Relaxation, x: Interval) -> Interval:
    """Approximately the heights of the two lines."""
    middle = x.midpoint()
    return Interval(lines.lower_slope * middle + lines.offset.lo, lines.upper_slope * middle + lines.offset.hi)
