"""An ℓ₂ ball that cuts every box of a graph's inputs (lemma `ball`).

The inputs are a point x of n numbers, a centre c of n more, and a radius r; others may follow. So one graph serves
balls of any centre and size, and a cell carries its own ball. To ignore the ball is always sound.
"""

from typing import NamedTuple

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import FLOOR, Array, capped, gamma, sum_down, up
from outward.kernel.arithmetic.steps import Sums, interval_step

NEWTON_STEPS = 3
TINY_STRIDE = 2.0**-40


class Ball(NamedTuple):
    """Only the inputs with Σ((xᵢ − cᵢ)/sᵢ)² ≤ r² count. The sum leaves out each i whose scale sᵢ is 0."""

    scales: Array  # (n,), at least 0

    def lower(self, a: Array, elements: Array, inputs: Interval) -> Array:
        """A lower bound on Σ a·input, over the part of each box that is in its ball.

        `a` is (boxes, rows, elements), and `inputs` is (boxes, size). For any multipliers v that are 0 off the ball,
        a·x = (a − v)·x + v·c + v·(x − c). Intervals bound the first two terms, and Cauchy–Schwarz the third.
        """
        x, centre, scales, radius = self.parts(elements, inputs)
        stride, shift = lowest_shift(a * scales, *self.sides(x, centre, scales), radius)
        v = np.where(scales > 0, -shift / (stride * scales), 0.0)
        rest, rounding = a - v, gamma(len(elements) + 4)
        sums = Sums(np.zeros((1, 1)), np.zeros((1, 1)))
        sums = sums.charged(rest, np.abs(rest), interval_step(x, rounding))
        sums = sums.charged(v, np.abs(v), interval_step(centre, rounding))
        lengths = np.abs(v) * scales + FLOOR
        norm = np.sqrt(np.vecdot(lengths, lengths)) * (1 + rounding)
        return sum_down(sums.lower() - capped(up(norm * radius[..., 0])))

    def parts(self, elements: Array, inputs: Interval) -> tuple[Interval, Interval, Array, Array]:
        """For those elements: their bounds, their centres' and their scales; and the greatest radius.

        An element that is no part of x gets the scale 0, and so no multiplier.
        """
        n = len(self.scales)
        own = np.minimum(elements, n - 1)
        scales = np.where(elements < n, self.scales[own], 0.0)
        return inputs[:, None, elements], inputs[:, None, n + own], scales, inputs.magnitude()[:, None, 2 * n, None]

    @staticmethod
    def sides(x: Interval, centre: Interval, scales: Array) -> tuple[Array, Array]:
        """About where (x − c)/s may lie. No bound rests on it."""
        inverse = np.divide(1.0, scales, out=np.zeros_like(scales), where=scales > 0)
        return (x.lo - centre.hi) * inverse, (x.hi - centre.lo) * inverse


def lowest_shift(slopes: Array, lo: Array, hi: Array, radius: Array) -> tuple[Array, Array]:
    """About the y in [lo, hi] with ‖y‖ ≤ radius at which slopes·y is least: y = clip(−t·slopes), for the stride t.

    It gives t and y, from which the best multipliers follow. No bound rests on them.
    """

    def squared(y: Array) -> Array:
        return np.vecdot(y, y)[..., None]

    room = radius * radius
    stride = first = radius / np.sqrt(squared(slopes) + FLOOR)
    for _ in range(NEWTON_STEPS):  # the coordinates that no side stops take up the length that the others leave
        free = -stride * slopes
        shift = np.clip(free, lo, hi)
        moving = squared(shift * (shift == free))
        left = np.maximum(room - squared(shift) + moving, room / 64)
        stride = stride * np.sqrt(left / np.maximum(moving, room * 2.0**-20))
    misses = squared(np.clip(0.0, lo, hi)) > room  # then the set is empty, and huge multipliers show it
    stride = np.where(misses, first * TINY_STRIDE, stride)
    return stride, np.clip(-stride * slopes, lo, hi)
