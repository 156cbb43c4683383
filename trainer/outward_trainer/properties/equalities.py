"""Moves points onto the linear equalities that a case sets among its inputs, which no sample meets by chance.

This is in exact arithmetic, for a counterexample that the checker is to accept. An attack has its own way, in floats.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from outward.interface.graphs import Array, Interval
from outward.interface.networks import (
    CONSTANT,
    Affine,
    Comparison,
    Linear,
    Property,
    binary32,
    combination,
    operations_behind,
)

THIN = Fraction(1, 10**6)  # a band this narrow, beside its own level, counts as an equality: float32 terms make such
GRID_BITS = 16  # so that sums of a few coordinates are float32 numbers too
PROJECTIONS = 12
ZERO = Fraction(0)


class ExactEqualities:
    def __init__(self, spec: Property, comparisons: Sequence[Comparison], sources: Array) -> None:
        """Of `comparisons`, the pairs that bound one linear form of the inputs from both sides."""
        self.forms: list[Linear] = []  # each is to be 0
        self.comparisons: set[Comparison] = set()
        known = {i: {source: Fraction(1)} for i, source in enumerate(sources.tolist())} if comparisons[1:] else {}
        for variable, operation in operations_behind(spec, comparisons).items():
            operands = [form for operand in operation.operands if (form := _expanded(operand, known)) is not None]
            if len(operands) == len(operation.operands) and operation.operator == "+":
                known[variable] = combination([(operand, Fraction(1)) for operand in operands])
            elif len(operands) == len(operation.operands) and not operation.operands[0].terms:
                known[variable] = combination([(operands[1], operation.operands[0].constant)])
        upper_limits: dict[frozenset[tuple[int, Fraction]], tuple[Fraction, Comparison]] = {}
        for comparison in comparisons:
            if (form := _expanded(comparison, known)) and form.keys() != {CONSTANT}:
                limit = -form.pop(CONSTANT, ZERO)
                upper_limits[frozenset(form.items())] = limit, comparison
                if opposite := upper_limits.get(frozenset((i, -value) for i, value in form.items())):
                    self._add(form, -opposite[0], limit, {comparison, opposite[1]})

    def _add(self, form: Linear, least: Fraction, most: Fraction, comparisons: set[Comparison]) -> None:
        if 0 <= most - least <= THIN * abs(most):
            simple = binary32.nearest((least + most) / 2)
            self.forms.append(form | {CONSTANT: -(simple if least <= simple <= most else most)})
            self.comparisons |= comparisons

    def nearby(self, points: Array, boxes: Interval) -> Array:
        """Alternate projections onto each equality and onto the box. Wider sides move more."""
        points, weights = points.copy(), (boxes.hi - boxes.lo) ** 2
        for _ in range(PROJECTIONS):
            for form in self.forms:
                read = [i for i in form if i != CONSTANT]
                normal = np.array([float(form[i]) for i in read])
                excess, direction = points[:, read] @ normal + float(form[CONSTANT]), weights[:, read] * normal
                points[:, read] -= np.nan_to_num(excess / (direction @ normal))[:, None] * direction
            points = np.clip(points, boxes.lo, boxes.hi)
        return points

    def exactly(self, point: list[Fraction], lower: list[Fraction], upper: list[Fraction]) -> list[Fraction]:
        """Each equality is solved for the input with the most room, after the others are put on a coarse grid."""
        point = list(point)
        for i in {i for form in self.forms for i in form} - {CONSTANT}:
            if lower[i] < upper[i]:
                step = Fraction(2) ** (math.frexp(float(upper[i] - lower[i]))[1] - GRID_BITS)
                inside = min(max(point[i], lower[i] + step), upper[i] - step)
                point[i] = round(inside / step) * step
        solved: list[tuple[int, Linear]] = []  # no form here reads an earlier pivot
        for form in self.forms:
            for pivot, earlier in solved:
                if pivot in form:
                    form = combination([(form, Fraction(1)), (earlier, -form[pivot] / earlier[pivot])])
            room = {i: abs(form[i]) * min(point[i] - lower[i], upper[i] - point[i]) for i in form if i != CONSTANT}
            if room:
                solved.append((max(room, key=room.__getitem__), form))
        for pivot, form in reversed(solved):
            point[pivot] -= sum(value * (1 if i == CONSTANT else point[i]) for i, value in form.items()) / form[pivot]
        return point


def _expanded(form: Affine | Comparison, known: dict[int, Linear]) -> Linear | None:
    """In the inputs alone, with no rounding. None if it is not linear in them."""
    if any(variable not in known for variable, _ in form.terms):
        return None
    parts = [(known[variable], coefficient) for variable, coefficient in form.terms]
    return combination([*parts, ({CONSTANT: Fraction(1)}, form.constant)])
