"""Functions of one element, and the maximum of two."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array, floored
from outward.kernel.arithmetic.steps import Step
from outward.kernel.graph.functions import Function, Relaxation
from outward.kernel.graph.nodes.base import Convert, Enclosed, Node, Passed, RangeOf, Restated


class Lines(NamedTuple):
    """The slopes of a relaxation: mean + half_gap for the line below, and mean − half_gap for the line above."""

    mean: Array
    half_gap: Array


def step_between(relaxation: Relaxation, x: Interval, gamma: float) -> Step:
    """A positive coefficient takes the line below, and a negative one the line above (lemma `backward-pass`).

    One formula serves both signs: a·f(x) ≥ (a·mean + |a|·half_gap)·x + a·(middle offset) − |a|·(half the
    distance between the offsets). That distance is taken at x = 0, so it is negative if the lines cross there.
    """
    lower, upper, offset = relaxation
    rounding = gamma * ((floored(lower) + np.abs(upper)) * x.magnitude() + offset.magnitude())
    half = 0.5 * (offset.hi - offset.lo)
    credit = np.maximum(-half, 0.0) if (half < 0).any() else None
    lines = Lines(0.5 * (lower + upper), 0.5 * (lower - upper))
    return Step(np.maximum(half, 0.0) + rounding, offset.midpoint(), credit, lines)


@dataclass(eq=False, repr=False)
class Apply(Node):
    """An elementwise function."""

    function: Function

    elementwise = True

    @staticmethod
    def identity(*fields: Any) -> Hashable:
        return fields[0].name

    @property
    def smooth(self) -> bool:
        return self.function.smooth

    @property
    def relaxed_operands(self) -> tuple[Node, ...]:
        return self.args

    def exact(self, args: list[Array], convert: Convert) -> Array | None:
        return self.function.exact(args[0])

    def enclose(self, args: list[Interval]) -> Interval:
        return self.function.enclose(args[0])

    def affine(self, args: list[Affine], range_of: RangeOf) -> Enclosed:
        slope, offset, values = self.function.band(range_of(self.args[0]))
        return args[0].scaled(slope, offset), values

    def step(self, own: Interval, args: list[Interval], gamma: float) -> Step:
        return self.hinted_step(args[0], gamma, None)

    def hinted_step(self, x: Interval, gamma: float, hint: Array | None) -> Step:
        return step_between(self.function.relax(x, hint), x, gamma)

    def substitute(self, a: Array, magnitude: Array, slopes: Lines) -> Passed:
        magnitude *= slopes.half_gap  # in place: this is the innermost loop of a check
        magnitude += a * slopes.mean
        return [(self.args[0], magnitude)]

    def linear_part(self, changes: list[Array], slopes: Lines) -> Array:
        return changes[0] * slopes.mean

    def gain(self, sizes: list[Array], slopes: Lines) -> Array:
        return sizes[0] * (np.abs(slopes.mean) + np.abs(slopes.half_gap))

    def tangent(self, changes: list[Node]) -> Node:
        return self.function.first(self.args[0], self) * changes[0]

    def curvature(self, changes: list[Node]) -> Node:
        return self.function.second(self.args[0], self) * changes[0] ** 2


class Maximum(Restated):
    """max(a, b). Its operands are a, b and the same value again: b + relu(a − b), or a if that is never below b."""

    elementwise = True

    @property
    def smooth(self) -> bool:
        return False

    def exact(self, args: list[Array], convert: Convert) -> Array:
        return np.maximum(args[0], args[1])

    def enclose(self, args: list[Interval]) -> Interval:
        return args[0].maximum(args[1]).meet(args[2])
