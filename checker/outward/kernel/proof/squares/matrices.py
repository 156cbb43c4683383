"""Reads a polynomial as a quadratic form, whose matrix may vary over a cell."""

from collections.abc import Sequence
from itertools import combinations
from math import comb

import numpy as np

from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic.definite import HEADROOM, balanced, dominance
from outward.kernel.arithmetic.interval import Interval, either
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.polynomials import Monomial, Polynomial, PolynomialBounds, Ring, enclose_ratios
from outward.kernel.arithmetic.rounding import Array, gamma


class Basis:
    """z: the constant 1, and then some monomials. Any way to place a term is sound; earlier members go first."""

    def __init__(self, members: Sequence[Monomial], ring: Ring) -> None:
        self.members, self._ring = list(dict.fromkeys([(), *members])), ring
        self.places = {member: place for place, member in enumerate(self.members)}
        self._known: dict[Monomial, tuple[int, int, Monomial]] = {}
        self._degrees = sorted({len(member) for member in members} - {0})

    def __len__(self) -> int:
        return len(self.members)

    def factored(self, monomial: Monomial) -> tuple[int, int, Monomial]:
        """(i, j, cofactor), where the monomial is zᵢ·zⱼ·cofactor and i ≤ j."""
        if monomial not in self._known:
            self._known[monomial] = self._factored(monomial)
        return self._known[monomial]

    def _factored(self, monomial: Monomial) -> tuple[int, int, Monomial]:
        if monomial[::2] == monomial[1::2] and monomial[::2] in self.places:  # a square belongs on the diagonal
            return self.places[monomial[::2]], self.places[monomial[::2]], ()
        i, rest = self._divided(monomial)
        j, cofactor = self._divided(rest)
        return min(i, j), max(i, j), cofactor

    def missing(self, monomial: Monomial) -> int:
        """How many of its two factors are only the constant."""
        return self.factored(monomial)[:2].count(0)

    def _divided(self, monomial: Monomial) -> tuple[int, Monomial]:
        """The first member other than 1 that divides the monomial, or else 1; and the quotient."""
        if self._degrees != [1]:
            self._ring.spend(sum(comb(len(monomial), degree) for degree in self._degrees))
        divisors = (divisor for degree in self._degrees for divisor in combinations(monomial, degree))
        place = min((self.places[divisor] for divisor in divisors if divisor in self.places), default=0)
        quotient = list(monomial)
        for variable in self.members[place]:
            quotient.remove(variable)
        return place, tuple(quotient)


class QuadraticForm:
    """polynomial = zᵀQz, where Q is symmetric and each of its entries is a polynomial."""

    def __init__(self, polynomial: Polynomial, basis: Basis) -> None:
        entries: dict[tuple[int, int], dict[Monomial, int]] = {}
        for monomial, numerator in polynomial.numerators.items():
            i, j, cofactor = basis.factored(monomial)
            entries.setdefault((i, j), {})[cofactor] = numerator
        self.order = len(basis)
        self._rows, self._columns = np.array(list(entries), int).reshape(-1, 2).T
        halved = (Polynomial.of(entry, polynomial.denominator * (1 + (i != j))) for (i, j), entry in entries.items())
        self.entries = PolynomialBounds(list(halved))

    def on(self, variables: Interval) -> Interval:
        """Q, as (cells, order, order)."""
        matrices = Interval(*np.zeros((2, len(variables.lo), self.order, self.order)))
        matrices[:, self._rows, self._columns] = matrices[:, self._columns, self._rows] = self.entries.on(variables)
        return matrices


def semidefinite_slack(matrices: Interval, units: Array | None) -> Array:
    """For each matrix, a number that is at least 0 only if it is positive semidefinite (lemma `units`)."""
    idle = ((matrices.lo == 0) & (matrices.hi == 0)).all(-1)  # a row of zeros may as well have a 1 on the diagonal
    matrices = balanced(matrices) if units is None else matrices * units[:, None] * units
    ones = idle[..., None] * np.eye(idle.shape[-1], dtype=bool)
    headroom = max(HEADROOM, 4 * idle.shape[-1] * gamma(idle.shape[-1]))  # a row of the factor's errors grows as n²
    return dominance(either(ones, Interval.of(1.0), matrices), headroom)


class Ellipsoid:
    """Where a polynomial in the inputs, xᵀPx + rest, is at most 0. P is the matrix of its terms of degree two."""

    def __init__(self, polynomial: Polynomial, inputs: int) -> None:
        pairs = [monomial for monomial in polynomial if len(monomial) == 2]
        halves = enclose_ratios(
            (polynomial.numerators[i, j], polynomial.denominator * (1 + (i != j))) for i, j in pairs
        )
        rows, columns = np.array(pairs, int).reshape(-1, 2).T
        self.matrix = Interval(*np.zeros((2, inputs, inputs)))
        self.matrix[rows, columns] = self.matrix[columns, rows] = halves
        self.rest = PolynomialBounds([polynomial.without(pairs)])
        self.is_convex = bool(semidefinite_slack(self.matrix[None], None)[0] >= 0)

    def radii(self, directions: Array, inputs: Interval) -> Array:
        """Bounds on |a·x| for each direction a, over the part of each box that is in the ellipsoid (lemma `support`).

        For any y, a·x = yᵀPx + (a − Py)·x, and |yᵀPx| ≤ √(yᵀPy · xᵀPx) by the Cauchy–Schwarz inequality.
        """
        if not self.is_convex:
            return np.full((len(inputs.lo), len(directions)), np.nan)
        middle = self.matrix.midpoint()
        units = np.where(middle.diagonal() > 0, middle.diagonal(), 1.0) ** -0.5
        inverse = np.linalg.pinv(middle * units[:, None] * units, hermitian=True) * units[:, None] * units
        guesses = np.nan_to_num(inverse @ directions.T, nan=0.0, posinf=0.0, neginf=0.0)  # each y is a column
        images = Matrix(guesses).enclose(self.matrix)  # each Py is a column
        images = Interval(images.lo.T, images.hi.T)
        level = (-self.rest.on(inputs)).maximum(0.0)  # xᵀPx is at most its upper end
        inside = elementary.sqrt(abs((images * guesses.T).sum()) * level)
        return (inside + Matrix(abs(directions - images).hi.T).enclose(abs(inputs))).hi
