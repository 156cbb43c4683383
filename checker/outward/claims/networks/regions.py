"""Finds a box around a region from the linear constraints on its inputs. `proofs/queries.md` has the argument.

A certificate gives only multipliers. Every end is derived here, in rationals, so a bad hint leaves an end infinite.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from outward.claims.networks import binary32
from outward.claims.networks.float32 import gamma
from outward.claims.networks.property import (
    CONSTANT,
    ZERO,
    Affine,
    Case,
    Comparison,
    Linear,
    Operation,
    Property,
    Region,
    combination,
)
from outward.claims.networks.terms import operations_behind
from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import float_above

MAX_WORK = 2**24  # coefficients that one region's constraints and hints may combine
Side = tuple[int, int]  # a variable and a sign, which stand for sign·variable


@dataclass(frozen=True)
class ImpliedEnd:
    """A hint: this combination of the constraints bounds this input."""

    input: int
    upper: bool
    multipliers: tuple[tuple[int, Fraction], ...]  # each the number of a constraint, and a multiplier of at least 0


class _Estimate(NamedTuple):
    """Of a term from below, at the finite points of a region where it is not +∞ or NaN."""

    linear: Linear  # the term is at least this
    depth: Fraction | None  # and at least minus this, if that is known


def stated_ends(region: Region) -> dict[Side, Fraction]:
    """Upper bounds on each sign·input that has one."""
    lower = {(i, -1): -end for i, end in enumerate(region.lower) if end is not None}
    return lower | {(i, 1): end for i, end in enumerate(region.upper) if end is not None}


class Constraints:
    """Linear forms in the inputs, each at most 0 at every unsafe input of a case with a region.

    See lemma `region-constraints`.
    """

    def __init__(self, spec: Property, case: Case) -> None:
        assert case.region is not None
        self.inputs, self.stated, self._work = spec.inputs, stated_ends(case.region), 0
        self._estimates: dict[Side, _Estimate | None] = {}
        comparisons = case.common_comparisons()
        for variable, operation in operations_behind(spec, comparisons).items():
            for sign in (1, -1):
                self._estimates[variable, sign] = self._rounded(operation, sign)
        self.forms = [estimate.linear for each in comparisons if (estimate := self._estimate(each, Fraction(1)))]

    def enclosure(self, hints: tuple[ImpliedEnd, ...]) -> Interval:
        """The stated ends, and those that the hints imply (lemma `region-box`).

        With M the largest |input| of a point, each end is kept as sign·input ≤ offset + slope·M. Where nothing is known
        the slope is 1. So multipliers need not cancel exactly: if every slope is below 1, that bounds M itself.
        """
        ends = {(i, sign): (ZERO, Fraction(1)) for i in range(self.inputs) for sign in (1, -1)}
        ends |= {side: (end, ZERO) for side, end in self.stated.items()}
        for hint in hints:
            side = (hint.input, 1 if hint.upper else -1)
            require(side in ends and side not in self.stated, "an implied end must be one that the region lacks")
            ends[side] = self._implied(hint, side, ends) or ends[side]
        bounded = all(slope < 1 for _, slope in ends.values())
        largest = max(ZERO, *(offset / (1 - slope) for offset, slope in ends.values())) if bounded else None

        def end(side: Side) -> float:
            offset, slope = ends[side]
            return math.inf if slope and largest is None else float_above(offset + slope * (largest or ZERO))

        lo, hi = (sign * np.array([end((i, sign)) for i in range(self.inputs)]) for sign in (-1, 1))
        return Interval(lo, hi)

    def _implied(
        self, hint: ImpliedEnd, side: Side, ends: dict[Side, tuple[Fraction, Fraction]]
    ) -> tuple[Fraction, Fraction] | None:
        """Solves Σ multiplier·constraint ≤ 0 for one input, with each other input at its worst end."""
        usable = all(0 <= number < len(self.forms) and multiplier >= 0 for number, multiplier in hint.multipliers)
        require(usable, "an implied end needs multipliers of at least 0, on constraints that exist")
        total = self._combined([(self.forms[number], multiplier) for number, multiplier in hint.multipliers])
        leading = side[1] * total.pop(side[0], ZERO)
        if leading <= 0:
            return None
        offset, slope = -total.pop(CONSTANT, ZERO), ZERO
        for other, coefficient in total.items():
            other_offset, other_slope = ends[other, -1 if coefficient > 0 else 1]
            offset += abs(coefficient) * other_offset
            slope += abs(coefficient) * other_slope
        short = [float_above(value / leading) for value in (offset, slope)]  # so that the numbers never grow long
        return (Fraction(short[0]), Fraction(short[1])) if all(map(math.isfinite, short)) else None

    def _estimate(self, form: Affine | Comparison, factor: Fraction) -> _Estimate | None:
        """Of factor·form. None if it reads a network's result or a product of variables."""
        parts: list[tuple[Linear, Fraction]] = [({CONSTANT: form.constant}, factor)]
        depth: Fraction | None = max(ZERO, -factor * form.constant)
        for variable, coefficient in form.terms:
            weight = factor * coefficient
            if not weight or (estimate := self._of_variable(variable, 1 if weight > 0 else -1)) is None:
                return None
            parts.append((estimate.linear, abs(weight)))
            depth = None if depth is None or estimate.depth is None else depth + abs(weight) * estimate.depth
        return _Estimate(self._combined(parts), depth)

    def _of_variable(self, variable: int, sign: int) -> _Estimate | None:
        if variable >= self.inputs:
            return self._estimates.get((variable, sign))
        opposite = self.stated.get((variable, -sign))
        return _Estimate({variable: Fraction(sign)}, None if opposite is None else max(ZERO, opposite))

    def _rounded(self, operation: Operation, sign: int) -> _Estimate | None:
        """Of sign times a float32 sum, or product with a constant. None unless it cannot overflow downward.

        The result is at least Σ o − γ·Σ|o| − underflow over its summands o, and |o| ≤ o + 2·depth(o).
        """
        first, second = operation.operands[:2]
        if operation.operator == "+":
            summands = [self._estimate(operand, Fraction(sign)) for operand in operation.operands]
        else:
            summands = [None if first.terms else self._estimate(second, sign * first.constant)]
        known = [(summand.linear, summand.depth) for summand in summands if summand and summand.depth is not None]
        if len(known) < len(summands):
            return None
        error, underflow = Fraction(gamma(len(operation.operands) - 1)), len(known) * binary32.SMALLEST
        depth = sum((depth for _, depth in known), ZERO)
        deepest = (1 + error) * depth + underflow
        if deepest > binary32.LARGEST:
            return None
        slack = ({CONSTANT: -2 * error * depth - underflow}, Fraction(1))
        return _Estimate(self._combined([*((linear, 1 - error) for linear, _ in known), slack]), deepest)

    def _combined(self, parts: list[tuple[Linear, Fraction]]) -> Linear:
        self._work += sum(len(linear) for linear, _ in parts)
        require(self._work <= MAX_WORK, "the constraints on the inputs are too large")
        return combination(parts)
