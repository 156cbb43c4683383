"""Products of two computed operands: element by element, and as matrices.

With x in p ± r and y in q ± s, both rest on xy = q·x + p·y − pq + (x − p)(y − q), whose last term is at most rs.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from outward.kernel.arithmetic import rounding
from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.matrix_stacks import ProductShape
from outward.kernel.arithmetic.rounding import Array, capped, sum_down, sum_up
from outward.kernel.arithmetic.steps import Step
from outward.kernel.graph.nodes.base import Convert, Enclosed, Node, Passed, RangeOf


class Centres(NamedTuple):
    """Where a product is linearised. Each operand's centre is the slope for the other."""

    left: Array
    right: Array


class Planes(NamedTuple):
    """The slopes of a tilted step. A coefficient a takes those of the first two, and |a| those of the others."""

    left: Array
    right: Array
    left_radius: Array
    right_radius: Array
    left_tilt: Array  # halved, like the next
    right_tilt: Array


class OfTwoFactors(Node):
    def times(self, left: Array, right: Array) -> Array:
        """The node's own product, of floats."""
        raise self._lacks("product")

    def transposed(self, a: Array, left: Array, right: Array) -> tuple[Array, Array]:
        """The coefficients of x in a·times(x, right), and those of y in a·times(left, y)."""
        raise self._lacks("product")

    @property
    def relaxed_operands(self) -> tuple[Node, ...]:
        return self.args if all(arg.varies for arg in self.args) else ()

    def exact(self, args: list[Array], convert: Convert) -> Array:
        return self.times(args[0], args[1])

    def tilted_step(self, args: list[Interval], gamma: float, tilts: list[Array]) -> Step:
        """A step between McCormick's planes, chosen by a tilt in [−1, 1] for each element (lemma `backward-pass`).

        For σ = ±1 and any t in [−1, 1], σ(x − p)(y − q) ≥ −rs + t·(s(x − p) + σr(y − q)). With the tilts u of x and w
        of y, and σ the sign of the coefficient, each product of two numbers takes t = (u + σw)/2.
        """
        (p, r), (q, s), times = args[0].ball(), args[1].ball(), self.times
        r, s, u, w = np.abs(r), np.abs(s), 0.5 * tilts[0], 0.5 * tilts[1]
        left, right = p + u * r, q + w * s
        centre = -(times(p, right) + times(u * r, q))
        half_width = times(r + u * p, s) + times(r, w * q)
        charge = 12 * gamma * times(args[0].magnitude(), args[1].magnitude())
        radius, credit = capped(np.maximum(half_width, 0.0) + charge), np.maximum(-half_width, 0.0)
        return Step(radius, centre, credit, Planes(left, right, r, s, u, w))

    def substitute(self, a: Array, magnitude: Array, slopes: Centres | Planes) -> Passed:
        left, right = self.transposed(a, slopes.left, slopes.right)
        if isinstance(slopes, Planes):
            left_lever, right_lever = self.transposed(magnitude, slopes.left_radius, slopes.right_radius)
            left, right = left + slopes.left_tilt * left_lever, right + slopes.right_tilt * right_lever
        return [(self.args[0], left), (self.args[1], right)]

    def linear_part(self, changes: list[Array], slopes: Centres | Planes) -> Array:
        return self.times(changes[0], slopes.right) + self.times(slopes.left, changes[1])

    def gain(self, sizes: list[Array], slopes: Centres) -> Array:
        return self.linear_part(sizes, Centres(np.abs(slopes.left), np.abs(slopes.right)))


class Product(OfTwoFactors):
    """The elementwise product."""

    elementwise = True

    def times(self, left: Array, right: Array) -> Array:
        return left * right

    def transposed(self, a: Array, left: Array, right: Array) -> tuple[Array, Array]:
        return a * right, a * left

    def enclose(self, args: list[Interval]) -> Interval:
        return args[0] * args[1]

    def affine(self, args: list[Affine], range_of: RangeOf) -> Enclosed:
        return args[0] * args[1], None

    def step(self, own: Interval, args: list[Interval], gamma: float) -> Step:
        """The identity rounds four terms, each at most the product of the magnitudes (lemma `backward-pass`)."""
        (p, r), (q, s) = args[0].ball(), args[1].ball()
        charge = 4 * gamma * (args[0].magnitude() * args[1].magnitude())
        return Step(np.abs(r * s) + charge, -(p * q), None, Centres(p, q))

    def tangent(self, changes: list[Node]) -> Node:
        return changes[0] * self.args[1] + self.args[0] * changes[1]

    def curvature(self, changes: list[Node]) -> Node:
        return 2 * (changes[0] * changes[1])


@dataclass(eq=False, repr=False)
class Bilinear(OfTwoFactors):
    """The matrix products of two stacks of matrices (lemma `matrix-products`)."""

    shape: ProductShape

    @property
    def mixes(self) -> bool:
        return True

    @property
    def operations(self) -> int:
        return self.size * self.shape.inner

    @property
    def fan_out(self) -> int:
        return max(self.shape.rows, self.shape.columns)

    def times(self, left: Array, right: Array) -> Array:
        return self.shape.times(left, right)

    def transposed(self, a: Array, left: Array, right: Array) -> tuple[Array, Array]:
        return self.shape.transposed(a, left, right)

    def enclose(self, args: list[Interval]) -> Interval:
        """xy − pq = p·(y − q) + (x − p)·y, and |y| ≤ |q| + s."""
        (p, r), (q, s), times = args[0].ball(), args[1].ball(), self.shape.times
        exact_reach = times(np.abs(p), np.abs(s)) + times(np.abs(r), np.abs(q) + np.abs(s))
        charge = 4 * rounding.gamma(self.shape.inner) * times(args[0].magnitude(), args[1].magnitude())
        centre, reach = times(p, q), capped(exact_reach + charge)
        return Interval(sum_down(centre - reach), sum_up(centre + reach))

    def affine(self, args: list[Affine], range_of: RangeOf) -> Enclosed:
        return args[0].matrix_product(args[1], self.shape), None

    def step(self, own: Interval, args: list[Interval], gamma: float) -> Step:
        """As for `Product`. No sum here is longer than the node or an operand, so the pass's gamma covers it."""
        (p, r), (q, s), times = args[0].ball(), args[1].ball(), self.shape.times
        charge = 4 * gamma * times(args[0].magnitude(), args[1].magnitude())
        return Step(capped(times(np.abs(r), np.abs(s)) + charge), -times(p, q), None, Centres(p, q))

    def tangent(self, changes: list[Node]) -> Node:
        return self._built(changes[0], self.args[1]) + self._built(self.args[0], changes[1])

    def curvature(self, changes: list[Node]) -> Node:
        return 2 * self._built(changes[0], changes[1])

    def _built(self, left: Node, right: Node) -> Node:
        zero = self.graph.zero
        return zero if left is zero or right is zero else self.graph.bilinear(left, right, *self.shape)
