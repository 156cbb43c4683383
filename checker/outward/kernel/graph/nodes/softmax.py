"""The logarithm of a sum of exponentials, and the softmax that follows from it (lemma `log-sum-exp`).

Both read their operand in runs of `length` elements. No exponential here has a large positive argument unless the
bounds are that wide, so scores of any size and masks such as −10³⁸ do no harm.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from outward.kernel.arithmetic.affine_forms import Affine, total
from outward.kernel.arithmetic.elementary import exp, log
from outward.kernel.arithmetic.interval import Interval, either
from outward.kernel.arithmetic.rounding import Array, floored
from outward.kernel.arithmetic.steps import Step
from outward.kernel.graph.nodes.base import Convert, Enclosed, Node, Passed, RangeOf, Restated


class Gradient(NamedTuple):
    weights: Array  # one for each element of the operand


def _runs(x: Interval, length: int) -> Interval:
    shape = (*x.lo.shape[:-1], -1, length)
    return Interval(x.lo.reshape(shape), x.hi.reshape(shape))


def _flat(runs: Array) -> Array:
    return runs.reshape(*runs.shape[:-2], -1)


def _log_sum_exp(points: Array) -> Interval:
    """Along the last axis. Taking out the greatest element leaves a sum from 1 to its length."""
    greatest = points.max(-1)
    return log(exp(Interval.of(points) - greatest[..., None]).sum()) + greatest


@dataclass(eq=False, repr=False)
class LogSumExp(Node):
    """log Σ exp x over each run. It is convex, and increases with each element."""

    length: int

    @property
    def mixes(self) -> bool:
        return True

    @property
    def relaxed_operands(self) -> tuple[Node, ...]:
        return self.args

    @property
    def operations(self) -> int:
        return self.args[0].size

    def exact(self, args: list[Array], convert: Convert) -> None:
        return None

    def enclose(self, args: list[Interval]) -> Interval:
        x = _runs(args[0], self.length)
        return Interval(_log_sum_exp(x.lo).lo, _log_sum_exp(x.hi).hi)

    def _plane(self, bounds: Interval, values: Interval) -> tuple[Array, Interval]:
        """Weights w, and bounds on the value less w·x. The weights are any floats; these are the gradient's.

        Below, the function lies over its tangent at the middle c, whose exact slope is softmax(c).
        Above, log S ≤ t − 1 + S·exp(−t) for any t, which leaves one convex term for each element: it is greatest at
        an end. Where all that is wider than the `values` themselves, the plane is flat.
        """
        x = _runs(bounds, self.length)
        middle = x.midpoint()
        at_middle = _log_sum_exp(middle)
        gradient = exp(middle - at_middle[..., None])
        weights, t = gradient.midpoint(), at_middle.lo
        below = at_middle + ((gradient - weights) * (x - middle) - Interval.of(weights) * middle).sum()
        at_lo, at_hi = (exp(end - t[..., None]) - end * weights for end in map(Interval.of, (x.lo, x.hi)))
        above = at_lo.maximum(at_hi).sum() + t - 1.0
        flat = ~(above.hi - below.lo < values.hi - values.lo)
        offset = either(flat, values, Interval(below.lo, above.hi))
        return _flat(np.where(flat[..., None], 0.0, weights)), offset

    def affine(self, args: list[Affine], range_of: RangeOf) -> Enclosed:
        x = range_of(self.args[0])
        values = self.enclose([x])
        weights, offset = self._plane(x, values)
        return total([args[0].weighted_sums(weights, self.length), Affine.of(offset)]), values

    def step(self, own: Interval, args: list[Interval], gamma: float) -> Step:
        """a·value = (a·w)·x + a·offset."""
        weights, offset = self._plane(args[0], own)
        centre, radius = offset.ball()
        charge = gamma * (self._run_sums(floored(weights) * args[0].magnitude()) + offset.magnitude())
        return Step(np.abs(radius) + charge, centre, None, Gradient(weights))

    def substitute(self, a: Array, magnitude: Array, slopes: Gradient) -> Passed:
        return [(self.args[0], a.repeat(self.length, -1) * slopes.weights)]

    def linear_part(self, changes: list[Array], slopes: Gradient) -> Array:
        return self._run_sums(changes[0] * slopes.weights)

    def gain(self, sizes: list[Array], slopes: Gradient) -> Array:
        return self._run_sums(sizes[0] * np.abs(slopes.weights))

    def _run_sums(self, values: Array) -> Array:
        return values.reshape(*values.shape[:-1], self.size, self.length).sum(-1)

    def tangent(self, changes: list[Node]) -> Node:
        return self._mean(changes[0])

    def curvature(self, changes: list[Node]) -> Node:
        """The variance of the changes, with the softmax as their probabilities."""
        return self._mean(changes[0] ** 2) - self._mean(changes[0]) ** 2

    def _mean(self, values: Node) -> Node:
        return self.graph.sums(self.graph.softmax(self.args[0], self.length) * values, self.length)


@dataclass(eq=False, repr=False)
class LogSoftmax(Restated):
    """x − log Σ exp x over each run. Its operands are x and that difference."""

    length: int

    @property
    def fan_out(self) -> int:
        return 1

    def exact(self, args: list[Array], convert: Convert) -> None:
        return None

    def enclose(self, args: list[Interval]) -> Interval:
        """Element i increases with xᵢ and falls with each other element, so its extremes are at two corners."""
        x = _runs(args[0], self.length)
        least, most = _at_corners(x.lo, x.hi).lo, _at_corners(x.hi, x.lo).hi
        # A corner whose sum underflows gives NaN. The last operand still bounds it, and is NaN whenever x is.
        return args[1].meet(Interval(_flat(np.fmax(least, -np.inf)), _flat(np.fmin(most, 0.0))))

    def affine(self, args: list[Affine], range_of: RangeOf) -> Enclosed:
        return args[-1], self.enclose(list(map(range_of, self.args)))


def _at_corners(own: Array, others: Array) -> Interval:
    """For each i: the log-softmax of element i, where it is own[i] and every other element j is others[j]."""
    shift = others.max(-1, keepdims=True)
    terms = exp(Interval.of(others) - shift)
    rest = (terms.sum()[..., None] - terms).maximum(0.0)
    shifted = Interval.of(own) - shift
    return shifted - log(exp(shifted) + rest)
