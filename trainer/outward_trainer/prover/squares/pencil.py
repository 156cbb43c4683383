"""The S-procedure in floats: multipliers τ ≥ 0 that make a matrix plus Σ τ·fact positive definite."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy  # it loads a submodule on first use
from scipy import sparse

from outward.interface.graphs import Array
from outward.interface.squares import Basis, Polynomial, RingExpansion, SectorBounds, Sectors, carriers
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.squares import sdp

WIDENING = 1e-7  # of a sector, so that another machine's rounding verifies it too
ENOUGH = 1e-5  # the least eigenvalue that counts as definite, where the diagonal is near 1
QUICK_ORDER = 64
LARGEST_PROGRAM = 2**23  # entries of all the facts' matrices


def vector(polynomial: Polynomial, basis: Basis) -> Array:
    """The coefficients of the members of the basis. Any other term is left out."""
    result = np.zeros(len(basis))
    for monomial, numerator in polynomial.numerators.items():
        if monomial in basis.places:
            result[basis.places[monomial]] = numerator / polynomial.denominator
    return result


class SectorTable(NamedTuple):
    """Sectors that a basis can express: each is about the member at `places`, and has a carrier over the basis."""

    variables: Array
    numbers: Array
    places: Array
    carriers: Array  # (sectors, basis)

    @staticmethod
    def of(expansion: RingExpansion, basis: Basis, used: Array) -> "SectorTable":
        """Those of the members that are `used`, and of all that their carriers read.

        Of a product's two sectors, one that would bring in a further input, such as a parameter, is left out.
        """
        rows, used = [], used.copy()
        foreign = ~used & np.array([len(member) == 1 and member[0] < expansion.inputs for member in basis.members])
        for place in range(len(basis) - 1, 0, -1):
            if used[place] and len(member := basis.members[place]) == 1:
                vectors = [vector(carrier, basis) for carrier in carriers(expansion.atoms.get(member[0]))]
                plain = [not each[foreign].any() for each in vectors]
                for number, carrier in enumerate(vectors):
                    if plain[number] or not any(plain[1:]):
                        rows.append((member[0], number, place, carrier))
                        used |= carrier != 0
        variables, numbers, places = (np.array([row[i] for row in rows], np.int32) for i in range(3))
        return SectorTable(variables, numbers, places, np.array([row[3] for row in rows]).reshape(-1, len(basis)))

    def take(self, rows: Array) -> "SectorTable":
        return SectorTable(*(part[rows] for part in self))

    def slopes(self, bounds: SectorBounds) -> tuple[Array, Array]:
        """The two ends of each sector, as (cells, sectors)."""
        slopes = bounds.slopes[:, self.variables, self.numbers]
        room = WIDENING * (np.abs(slopes.lo) + np.abs(slopes.hi)) + 1e-13 * (self.numbers > 0)
        return slopes.lo - room, slopes.hi + room

    def lines(self, slopes: Array) -> Array:
        """w − slope·d, for each sector."""
        lines = -slopes[:, None] * self.carriers
        lines[np.arange(len(lines)), self.places] += 1
        return lines

    def hints(self, low: Array, high: Array, multipliers: Array) -> Sectors:
        used = multipliers > 0
        return Sectors(self.variables[used], self.numbers[used], low[used], high[used], multipliers[used])


@dataclass(frozen=True)
class Pencil:
    """matrix + Σ τ·(left·z)(right·z) + Σ λ·other. The multipliers list each τ, and then each λ."""

    matrix: Array
    left: Array  # (facts, order)
    right: Array
    others: Array  # (count, order, order)

    def at(self, multipliers: Array) -> Array:
        tau, weights = np.split(multipliers, [len(self.left)])
        products = (self.left.T * tau) @ self.right
        return self.matrix + (products + products.T) / 2 + np.tensordot(weights, self.others, 1)

    def against(self, dual: Array) -> Array:
        """The inner product of a symmetric matrix with each fact's and each other matrix."""
        return np.concatenate([np.vecdot(self.left @ dual, self.right), np.tensordot(self.others, dual, 2)])

    def transformed(self, change: Array) -> "Pencil":
        """In the coordinates y, where z = change @ y."""
        matrix, others = (change.T @ each @ change for each in (self.matrix, self.others))
        return replace(self, matrix=matrix, left=self.left @ change, right=self.right @ change, others=others)

    def sizes(self) -> Array:
        facts = np.linalg.norm(self.left, axis=1) * np.linalg.norm(self.right, axis=1)
        return np.concatenate([facts, np.linalg.norm(self.others, axis=(1, 2))]) + 1e-300


class Found(NamedTuple):
    multipliers: Array
    margin: float  # the least eigenvalue

    def __bool__(self) -> bool:
        return bool(self.margin > ENOUGH)


class _Enough(Exception):
    pass


def climb(pencil: Pencil, start: Array, steps: int = 40, enough: float = 0.02) -> Found:
    """Raises a smoothed least eigenvalue by the logarithms of the multipliers. It is quick, and may stop short."""
    best = Found(start, -np.inf)

    def loss(logarithms: Array, softness: float) -> tuple[float, Array]:
        nonlocal best
        multipliers = start * np.exp(logarithms)
        values, vectors = np.linalg.eigh(np.nan_to_num(pencil.at(multipliers), nan=-1e30, posinf=1e30, neginf=-1e30))
        best = Found(multipliers, values[0]) if values[0] > best.margin else best
        if best.margin > enough or not len(start):
            raise _Enough
        weights = np.exp((values[0] - values) / softness)
        dual = (vectors * (weights / weights.sum())) @ vectors.T
        return softness * np.log(weights.sum()) - values[0], -pencil.against(dual) * multipliers

    try:
        if not len(start):  # nothing to move, which the optimiser refuses
            loss(start, 1.0)
        for softness in (0.05, 0.004):
            first = np.log(best.multipliers / start)
            options = {"maxfun": steps // 2, "maxls": 5, "ftol": 1e-5}
            scipy.optimize.minimize(
                loss, first, (softness,), "L-BFGS-B", True, bounds=[(-25, 25)] * len(start), options=options
            )
            if best or best.margin < -0.3:
                break
    except _Enough:
        pass
    return best


def solve(pencil: Pencil, budget: Budget, iterations: int = 2000) -> Found:
    """The multipliers with the greatest least eigenvalue, by a semidefinite program."""
    count, order, sizes = len(pencil.left) + len(pencil.others), len(pencil.matrix), pencil.sizes()
    if not count or count * order**2 > LARGEST_PROGRAM:
        return Found(np.zeros(count), -np.inf)
    products = pencil.left[:, :, None] * pencil.right[:, None]
    matrices = np.concatenate([(products + products.mT) / 2, pencil.others]) / sizes[:, None, None]
    definite = sdp.Affine(sdp.packed(pencil.matrix), sdp.packed(np.concatenate([matrices, -np.eye(order)[None]])).T)
    # The last variable is the least eigenvalue, and there is no use in one above a tenth.
    signs = sdp.Affine(np.append(np.zeros(count), 0.1), sparse.diags_array(np.append(np.ones(count), -1)))
    x = sdp.minimise(np.append(np.zeros(count), -1), [definite], budget, nonnegative=[signs], iterations=iterations)
    if x is None:
        return Found(np.zeros(count), -np.inf)
    multipliers = x[:-1].clip(0) / sizes
    return Found(multipliers, np.linalg.eigvalsh(pencil.at(multipliers))[0])


class Procedure:
    """One instance: a matrix over a basis, and the sectors of its members. It is posed where all is of size 1."""

    def __init__(
        self, matrix: Array, table: SectorTable, slopes: tuple[Array, Array], sizes: Array, others: Array | None = None
    ) -> None:
        """`sizes` are those of the members of the basis, or rough guesses at them."""
        others = np.zeros((0, *matrix.shape)) if others is None else others
        self.table, self.slopes = table, slopes
        self.pencil = Pencil(matrix, table.lines(slopes[0]), table.lines(slopes[1]), others)
        self.active = np.any([matrix.any(0), others.any((0, 1)), self.pencil.left.any(0)], 0)
        self.start = np.concatenate([np.zeros(len(table.places)), np.ones(len(others))])
        self._is_warm = False
        self._pose(sizes)

    def _pose(self, sizes: Array) -> None:
        """Whitens the members whose own block is definite, and guesses the multipliers from that.

        A member w enters as 2·w·(b·z), and its sector adds τ·(w² − (ρ·d)²). The best τ is near |b|/|ρ·d|.
        """
        pencil, table, matrix = self.pencil, self.table, self.pencil.matrix
        scale = np.abs(matrix * sizes[:, None] * sizes).max(initial=0) or 1.0
        change = np.diag(sizes / scale**0.5)
        bounded = np.zeros(len(matrix), bool)
        bounded[table.places[table.numbers > 0]] = True
        own = np.flatnonzero((matrix.diagonal() > 0) & ~bounded)
        change[own, own] = matrix[own, own] ** -0.5
        own = own[own > 0]
        values, vectors = np.linalg.eigh((change @ matrix @ change)[np.ix_(own, own)])
        if len(own) and values[0] > 1e-9:
            change[np.ix_(own, own)] = change[own, own][:, None] * vectors / np.sqrt(values)

        reach = np.linalg.norm(change, axis=1)  # of each member, where |y| = 1
        widths = np.maximum(np.abs(self.slopes[0]), np.abs(self.slopes[1]))
        free = table.carriers * ~bounded @ change
        spreads = np.zeros(len(widths))
        for place in np.flatnonzero(bounded):  # each reads only earlier members
            rows = np.flatnonzero((table.places == place) & (table.numbers > 0))
            carried = np.linalg.norm(free[rows], axis=1) + np.abs(table.carriers[rows]) @ (reach * bounded)
            spreads[rows] = widths[rows] * carried
            reach[place] = max(spreads[rows].min(), 1e-9 * reach[place], 1e-100)
        pulls = np.linalg.norm(matrix * ~bounded @ change, axis=1) + np.abs(matrix) @ (reach * bounded)
        for place in np.flatnonzero(bounded)[::-1]:
            rows = np.flatnonzero((table.places == place) & (table.numbers > 0))
            pulls[place] = max(pulls[place], 1e-6 / reach[place])
            portions = (reach[place] / np.maximum(spreads[rows], reach[place])) ** 2
            self.start[rows] = pulls[place] / reach[place] * portions / portions.sum()
            pulls += (self.start[rows] * spreads[rows] * widths[rows]) @ np.abs(table.carriers[rows])
            change[place, place] = self.start[rows].sum() ** -0.5
        self.change = change[:, self.active]
        self.posed = pencil.transformed(self.change)
        unset = np.append(table.numbers == 0, np.ones(len(pencil.others), bool))
        self.start[unset] = 0.05 / max(unset.sum(), 1) / self.posed.sizes()[unset]

    def start_from(self, sectors: Sectors) -> None:
        """Takes the multipliers of a similar instance. Any other starts small."""
        known = dict(zip(zip(sectors.variables, sectors.numbers, strict=True), sectors.multipliers, strict=True))
        self.start, self._is_warm = 1e-4 * self.start, True
        for row, sector in enumerate(zip(self.table.variables, self.table.numbers, strict=True)):
            self.start[row] = max(known.get(sector, 0.0), self.start[row])

    def search(self, budget: Budget) -> Found:
        if not self.active.any():
            return Found(0 * self.start, 1.0)
        found = climb(self.posed, self.start, enough=100 * ENOUGH)
        if found or (self._is_warm and self.active.sum() > QUICK_ORDER):  # a slow program would gain little
            return found
        return solve(self.posed, budget)
