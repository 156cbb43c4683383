"""Polynomials with exact rational coefficients, and their enclosure over boxes (lemma `polynomial-range`)."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from outward.deadline import raise_if_late
from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import capped, down, floored, gamma, sum_down, sum_up, up

Monomial = tuple[int, ...]  # the numbers of its variables, sorted, with repeats

MAX_WORK = 2**24  # products of two terms, over one whole expansion; those of long numbers count as several
MAX_DEGREE = 64
MAX_BITS = 2**15


@dataclass(frozen=True, slots=True)
class Polynomial:
    """Whole numbers over one denominator, in lowest terms and with no zero among them. So equal values are equal."""

    numerators: dict[Monomial, int]
    denominator: int = 1

    @staticmethod
    def of(numerators: dict[Monomial, int], denominator: int) -> Polynomial:
        divisor = math.gcd(denominator, *numerators.values())
        if divisor == 1 and all(numerators.values()):
            return Polynomial(dict(numerators), denominator)
        return Polynomial({m: n // divisor for m, n in numerators.items() if n}, denominator // divisor)

    @staticmethod
    def constant(value: Fraction | float) -> Polynomial:
        top, bottom = value.as_integer_ratio()
        return Polynomial({(): top} if top else {}, bottom)

    @staticmethod
    def variable(number: int) -> Polynomial:
        return Polynomial({(number,): 1})

    def __hash__(self) -> int:
        return hash((frozenset(self.numerators.items()), self.denominator))

    def __len__(self) -> int:
        return len(self.numerators)

    def __iter__(self) -> Iterator[Monomial]:
        return iter(self.numerators)

    def __getitem__(self, monomial: Monomial) -> Fraction:
        return Fraction(self.numerators.get(monomial, 0), self.denominator)

    def variables(self) -> set[int]:
        return {variable for monomial in self for variable in monomial}

    def without(self, monomials: Iterable[Monomial]) -> Polynomial:
        dropped = set(monomials)
        return Polynomial.of({m: n for m, n in self.numerators.items() if m not in dropped}, self.denominator)

    @property
    def bits(self) -> int:
        return max(map(int.bit_length, [self.denominator, *self.numerators.values()]))


ZERO, ONE = Polynomial({}), Polynomial({(): 1})


class Ring:
    """Exact sums and products, which count their work so that no input can ask for too much."""

    def __init__(self) -> None:
        self._work = 0

    def spend(self, work: int, bits: int = 0) -> None:
        raise_if_late()
        self._work += work * (1 + (bits // 1024) ** 2)
        require(self._work <= MAX_WORK, f"the expansion needs more than {MAX_WORK:,} terms")
        require(bits <= MAX_BITS, f"the expansion needs more than {MAX_BITS:,} bits in a coefficient")

    def add(self, parts: Iterable[tuple[Fraction | float, Polynomial]]) -> Polynomial:
        """Σ scale·part."""
        scaled, denominator = [], 1
        for scale, part in parts:
            if scale and part:
                top, bottom = scale.as_integer_ratio()
                scaled.append((top, bottom * part.denominator, part))
                denominator = math.lcm(denominator, bottom * part.denominator)
                self.spend(len(part), max(denominator.bit_length(), part.bits + top.bit_length()))
        total: dict[Monomial, int] = defaultdict(int)
        for top, bottom, part in scaled:
            factor = top * (denominator // bottom)
            for monomial, numerator in part.numerators.items():
                total[monomial] += factor * numerator
        return Polynomial.of(total, denominator)

    def multiply(self, a: Polynomial, b: Polynomial) -> Polynomial:
        if not (a and b):
            return ZERO
        if ONE in (a, b):
            return b if a == ONE else a
        degree = max(map(len, a)) + max(map(len, b))
        require(degree <= MAX_DEGREE, f"the expansion passes degree {MAX_DEGREE}")
        self.spend(len(a) * len(b) * (1 + degree // 8), a.bits + b.bits)
        product: dict[Monomial, int] = defaultdict(int)
        for left, p in a.numerators.items():
            for right, q in b.numerators.items():
                product[tuple(sorted(left + right))] += p * q
        return Polynomial.of(product, a.denominator * b.denominator)

    def product(self, factors: Iterable[Polynomial]) -> Polynomial:
        result = ONE
        for factor in factors:
            result = self.multiply(result, factor)
        return result


def enclose_ratios(ratios: Iterable[tuple[int, int]]) -> Interval:
    """Python divides whole numbers with one correct rounding."""

    def nearest(top: int, bottom: int) -> float:
        try:
            return top / bottom
        except OverflowError:
            return math.nan

    values = np.array([nearest(*ratio) for ratio in ratios], float)
    return Interval(down(values), up(values))


class PolynomialBounds:
    """Encloses several polynomials at once, term by term. One with no terms is exactly zero."""

    def __init__(self, polynomials: Sequence[Polynomial]) -> None:
        self.count = len(polynomials)
        self._coefficients = enclose_ratios((n, p.denominator) for p in polynomials for n in p.numerators.values())
        lengths = np.array([len(p) for p in polynomials], int)
        self._filled, self._longest = np.flatnonzero(lengths), int(lengths.max(initial=0))
        self._starts = (lengths.cumsum() - lengths)[self._filled]
        # Each term has one of the distinct monomials, and each of those is a product of distinct powers.
        monomials: dict[Monomial, int] = {}
        self._monomial = np.array([monomials.setdefault(m, len(monomials)) for p in polynomials for m in p], int)
        powers: dict[tuple[int, int], int] = {}  # (variable, exponent); number 0 is left for the constant 1
        rows = [[powers.setdefault(power, len(powers) + 1) for power in Counter(m).items()] for m in monomials]
        width = max([1, *map(len, rows)])
        self._factors = np.array([row + [0] * (width - len(row)) for row in rows], int).reshape(-1, width)
        self._bases, self._exponents = np.array(list(powers), int).reshape(-1, 2).T
        self.size = len(self._monomial) + self._factors.size + self.count

    def variables(self) -> set[int]:
        return set(self._bases.tolist())

    def on(self, variables: Interval) -> Interval:
        """From (boxes, variables) to (boxes, polynomials)."""
        boxes = len(variables.lo)
        result = Interval(*np.zeros((2, boxes, self.count)))
        if not self._longest:
            return result
        powers = Interval(*np.ones((2, boxes, 1 + len(self._bases))))
        for exponent in set(self._exponents.tolist()):
            alike = np.flatnonzero(self._exponents == exponent)
            powers[:, 1 + alike] = variables[:, self._bases[alike]] ** exponent
        terms = powers[:, self._factors].product()[:, self._monomial] * self._coefficients
        # A sum is a dot product with ones, so `gamma` bounds its error.
        lo, hi = (np.add.reduceat(ends, self._starts, 1) for ends in (terms.lo, terms.hi))
        sizes = np.add.reduceat(np.maximum(floored(terms.lo), floored(terms.hi)), self._starts, 1)
        error = capped(gamma(self._longest) * sizes)
        result[:, self._filled] = Interval(sum_down(lo - error), sum_up(hi + error))
        return result
