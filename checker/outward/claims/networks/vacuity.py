"""Notices a property whose own conditions conflict, so that a report can say that it holds of every network.

No verdict rests on this. It reasons exactly, by Fourier–Motzkin elimination, and takes each output and each result of
an operation as any real. It gives up after a fixed amount of work, so it may miss a conflict, but never invents one.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import product
from typing import NamedTuple

from outward.claims.networks.property import Box, Comparison, Linear, Property, Region, combination

MOST_TERMS = 20_000  # that are read or written, for one property


class Row(NamedTuple):
    """Σ coefficients[variable]·variable + constant ≤ 0, or < 0 if strict. No coefficient is 0."""

    coefficients: Linear
    constant: Fraction
    strict: bool


class _GivenUp(Exception):
    pass


def conditions_conflict(spec: Property) -> bool:
    """Whether no input and no output at all could meet any alternative. The first that might be met settles it."""
    elimination = _Elimination()
    try:
        return all(
            elimination.conflict(box, alternative)
            for case in spec.cases
            for box, alternative in product(case.input_sets, case.alternatives)
        )
    except _GivenUp:
        return False


class _Elimination:
    def __init__(self) -> None:
        self.terms_left = MOST_TERMS

    def _spend(self, terms: int) -> None:
        self.terms_left -= terms
        if self.terms_left < 0:
            raise _GivenUp

    def conflict(self, box: Box | Region, comparisons: Sequence[Comparison]) -> bool:
        """Removes one variable at a time, by adding each row that bounds it above to each that bounds it below."""
        self._spend(1 + sum(1 + len(each.terms) for each in comparisons))
        rows = [_row(each) for each in comparisons]
        if any(_fails_throughout(box, row) for row in rows):
            return True
        # Outputs go first. They have no ends, so most rows go with them.
        for variable in sorted({variable for row in rows for variable in row.coefficients}, reverse=True):
            self._spend(len(rows))
            rows += _ends(box, variable)
            above, below = ([row for row in rows if sign * row.coefficients.get(variable, 0) > 0] for sign in (1, -1))
            rows = [row for row in rows if variable not in row.coefficients]
            for upper, lower in product(above, below):
                rows.append(_without(variable, upper, lower))
                self._spend(_cost(rows[-1]) + len(upper.coefficients) + len(lower.coefficients))
                if _fails_throughout(box, rows[-1]):
                    return True
        return False


def _row(comparison: Comparison) -> Row:
    nonzero = {variable: coefficient for variable, coefficient in comparison.terms if coefficient}
    return Row(nonzero, comparison.constant, comparison.strict)


def _cost(row: Row) -> int:
    """A long number counts as many terms, since its digits can double with each variable."""
    numbers = (row.constant, *row.coefficients.values())
    return sum(1 + (n.numerator * n.denominator).bit_length() // 256 for n in numbers)


def _ends(box: Box | Region, variable: int) -> list[Row]:
    """The box's own conditions on a variable. Only an input has any."""
    if not 0 <= variable < len(box.lower):
        return []
    sides = ((-1, box.lower[variable], box.strict_lower), (1, box.upper[variable], box.strict_upper))
    return [
        Row({variable: Fraction(sign)}, -sign * end, variable in strict)
        for sign, end, strict in sides
        if end is not None
    ]


def _without(variable: int, upper: Row, lower: Row) -> Row:
    """The sum of positive multiples of the two rows in which the variable cancels."""
    weighted = [(row, 1 / abs(row.coefficients[variable])) for row in (upper, lower)]
    coefficients = combination((row.coefficients, weight) for row, weight in weighted)
    constant = sum((weight * row.constant for row, weight in weighted), Fraction(0))
    return Row(coefficients, constant, upper.strict or lower.strict)


def _fails_throughout(box: Box | Region, row: Row) -> bool:
    """Whether even the row's least value on the closed box is too large."""
    least = row.constant
    for variable, coefficient in row.coefficients.items():
        ends = box.lower if coefficient > 0 else box.upper
        if not 0 <= variable < len(ends) or (end := ends[variable]) is None:
            return False
        least += coefficient * end
    return least > 0 or (least == 0 and row.strict)
