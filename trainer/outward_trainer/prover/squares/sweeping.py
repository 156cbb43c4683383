"""The S-procedure for terms that are polynomials in one input, which the sums-of-squares rule then sweeps.

One set of multipliers must make every Bernstein coefficient's matrix definite. A *stack* below holds the factor of each
power of that input, from the constant up.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from math import comb

import numpy as np

from outward.interface.commands import InputError
from outward.interface.graphs import Array, Interval
from outward.interface.proofs import Cells, Space
from outward.interface.squares import (
    Combination,
    Ellipsoid,
    Polynomial,
    Ranges,
    SquaresForm,
    SquaresRule,
    carriers,
    degree_in,
)
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.squares.closing import close_each_alternative, closed_by, cutting_sides, side_forces
from outward_trainer.prover.squares.inequalities import Inequalities, value_of
from outward_trainer.prover.squares.pencil import SectorTable

MOST_MEMBERS = 160  # of the matrices, for the solver
COST_OF_MULTIPLIERS = 1e-8  # beside the margin; without any, some grow without bound


def close_by_sweep(
    sketch: Sketch, cells: Cells, outline: SquaresRule, budget: Budget, most_members: int = MOST_MEMBERS
) -> Cells:
    """Returns the cells that stay open. The outline has a centre and a sweep, and nothing else."""

    def close(trial: Sketch, rest: Cells, terms: list[int]) -> Cells:
        with suppress(InputError, np.linalg.LinAlgError):  # past one of the checker's limits, or past the floats
            model = SweptModel(sketch.space, outline, terms)
            for rule in model.plain_rules():
                rest = closed_by(trial, rest, model.prepared(rule)) if len(rest.lo) else rest
            for label in rest.label:
                if rule_found := model.by_solver(rest.take(rest.label == label), budget, most_members):
                    rest = closed_by(trial, rest, model.prepared(rule_found), rest.label == label)
                if label in rest.label:
                    break
        return rest

    return close_each_alternative(sketch, cells, close, must_close_all=False)


def as_bernstein(stack: Array, degree: int) -> Array:
    weights = [[comb(k, j) / comb(degree, j) for j in range(len(stack))] for k in range(degree + 1)]
    return np.tensordot(weights, stack, 1)


class SweptModel:
    """The terms of one alternative, as stacks of matrices in floats. The first is the one to be shown positive."""

    def __init__(self, space: Space, outline: SquaresRule, terms: list[int]) -> None:
        assert outline.sweep is not None
        self.space, self.terms, self.swept = space, terms, outline.sweep
        self.rule = replace(outline, multipliers=tuple((term, Fraction(term == terms[0])) for term in terms))
        self.parts = Combination(self.rule, space.obligation)
        self.expansion, self.basis = self.parts.expansion, self.parts.basis
        self.ellipsoids: list[Ellipsoid] = []
        for term in reversed(terms):
            if ellipsoids := self._ellipsoids_of(self.parts.terms[term]):
                self.ellipsoids, self.rule = ellipsoids, replace(self.rule, ellipsoid=term)
                break

    def _ellipsoids_of(self, polynomial: Polynomial) -> list[Ellipsoid]:
        """Those of a term that is a convex quadratic about the rule's centre, for each value of the swept input."""
        degrees = {len(monomial) - monomial.count(self.swept) for monomial in polynomial}
        if degrees != {0, 2} or max(polynomial.variables()) >= self.space.inputs or polynomial[()] >= 0:
            return []
        ellipsoids = [self.parts.ellipsoid(part) for part in self.parts.swept(polynomial)]
        return ellipsoids if all(each.is_convex for each in ellipsoids) else []

    def prepared(self, rule: SquaresRule) -> SquaresRule:
        """Spares the trial of a rule the expansion of its terms."""
        self.space.memo.remembered(rule, lambda: SquaresForm(rule, self.parts))
        return rule

    def plain_rules(self) -> Iterator[SquaresRule]:
        """They need no search: a cell may miss the ellipsoid, and a term may be positive by itself."""
        if self.rule.ellipsoid == self.terms[0]:
            yield replace(self.rule, multipliers=tuple((term, Fraction(0)) for term in self.terms))
        elif not self.expansion.atoms:
            yield replace(self.rule, ellipsoid=None)

    def _stack(self, polynomial: Polynomial, axes: int) -> Array:
        """Of vectors, or of symmetric matrices. The atoms that stand for the last digits of constants are left out."""
        stack = np.zeros((degree_in(polynomial, self.swept) + 1, *[len(self.basis)] * axes))
        for monomial, numerator in polynomial.numerators.items():
            places = [self.basis.places.get((v,), -1) for v in monomial if v != self.swept]
            if len(places) <= axes and -1 not in places:
                stack[(monomial.count(self.swept), *[*places, 0, 0][:axes])] += numerator / polynomial.denominator
        return stack if axes == 1 else (stack + stack.mT) / 2

    def _fact(self, variable: int, number: int, low: float, high: float) -> Array:
        """(w − low·d)(w − high·d)."""
        carrier = self._stack(carriers(self.expansion.atoms.get(variable))[number], 1)
        left, right = -low * carrier, -high * carrier
        for line in (left, right):
            line[0, self.basis.places[variable,]] += 1
        stack = np.zeros((2 * len(carrier) - 1, len(self.basis), len(self.basis)))
        for power, line in enumerate(left):
            stack[power : power + len(right)] += line[:, None] * right[:, None]
        return (stack + stack.mT) / 2

    def by_solver(self, cell: Cells, budget: Budget, most_members: int) -> SquaresRule | None:
        if len(self.basis) > 2 * most_members:
            return None
        first, *others = (self._stack(self.parts.terms[term], 2) for term in self.terms)
        # Where the constant plays no part, equality holds at the centre, and anything with a constant would only lose.
        homogeneous = not first[:, 0].any()
        others = [0 * each if homogeneous and each[:, 0].any() else each for each in others]
        used = np.any([each.any((0, 1)) for each in (first, *others)], 0)

        variables = [member[0] for member in self.basis.members[1:]]
        ranges = Ranges(self.expansion, variables)
        inputs = Interval(cell.lo, cell.hi)[:, : self.space.inputs] - Interval.around(self.expansion.centre)
        radii = [each.radii(ranges.directions, inputs) for each in self.ellipsoids]
        bounds = ranges.on(inputs, self.space.known(cell), np.max(radii, 0) if radii else None)
        table = SectorTable.of(self.expansion, self.basis, used)
        low, high = (ends[0] for ends in table.slopes(bounds))
        kept = np.isfinite(low + high) & ((table.numbers > 0) | (not homogeneous))
        table, low, high = table.take(kept), low[kept], high[kept]
        facts = [self._fact(*each) for each in zip(table.variables, table.numbers, low, high, strict=True)]
        sides = {} if homogeneous else self._sides(inputs[0], used)

        sizes = np.append(1.0, abs(bounds.values[0, variables]).hi)
        sizes = np.where(np.isfinite(sizes) & (sizes > 0), sizes, 1.0)
        reach = np.abs(table.carriers) @ sizes  # an atom in a sector of no width still needs a scale
        np.maximum.at(sizes, table.places[table.numbers > 0], 1e-5 * reach[table.numbers > 0])
        found = self._multipliers(first, [*facts, *others, *sides.values()], sizes, budget, most_members)
        if found is None:
            return None
        tau, weights, pushes = np.split(found, [len(facts), len(facts) + len(others)])
        weights = np.append(1.0, weights)
        return replace(
            self.rule,
            multipliers=tuple((t, Fraction(f"{w:.12g}")) for t, w in zip(self.terms, weights, strict=True)),
            sectors=table.hints(low, high, tau),
            forces=side_forces(sides, pushes, self.space.inputs),
        )

    def _sides(self, inputs: Interval, used: Array) -> dict[tuple[int, int], Array]:
        """The stack of each of the `cutting_sides`, by its input and its sign."""
        sides = {}
        for i, sign, end in cutting_sides(inputs, self.basis, used):
            sides[i, sign] = sign * self._stack(Polynomial.variable(i), 2)
            sides[i, sign][0, 0, 0] = -sign * end
        return sides

    def _whitening(self, first: Array, sizes: Array, active: Array) -> Array:
        """Coordinates in which each member is about 1 in size, the ellipsoid is round, and the first term is near 1."""
        gram = np.diag(sizes**-2.0)
        if self.ellipsoids:
            assert self.rule.ellipsoid is not None
            shape = as_bernstein(stack := self._stack(self.parts.terms[self.rule.ellipsoid], 2), len(stack) - 1).mean(0)
            gram[1:, 1:] += shape[1:, 1:] / abs(shape[0, 0])
        gram = gram[np.ix_(active, active)]
        change = np.zeros((len(sizes), active.sum()))
        change[active] = np.linalg.inv(np.linalg.cholesky(gram)).T
        posed = np.abs(change.T @ first @ change).max(0)
        if active[0] and 0 < posed[0, 0] < posed.max():
            change[:, 0] *= (posed.max() / posed[0, 0]) ** 0.5
        return change / (posed.max() or 1.0) ** 0.5

    def _multipliers(
        self, first: Array, others: list[Array], sizes: Array, budget: Budget, most_members: int
    ) -> Array | None:
        """Those of `others` that give the greatest least eigenvalue."""
        degree = max(map(len, [first, *others])) - 1
        active = np.any([each.any((0, 1)) for each in (first, *others)], 0)
        if not 0 < active.sum() <= most_members:
            return None
        first = as_bernstein(first, degree)
        change = self._whitening(first, sizes, active)
        posed = np.array([change.T @ as_bernstein(each, degree) @ change for each in others] or np.zeros((0, 1, 1, 1)))
        scales = np.abs(posed).max((1, 2, 3), initial=0)
        factors = np.divide(1, scales, where=scales > 0, out=np.zeros(len(scales)))

        program = Inequalities(len(others) + 1)
        multipliers, margin = program.positive(len(others)), program.unknowns(1)[:, 0]
        program.require_nonnegative(program.constant(0.01) - margin)
        for k, matrix in enumerate(change.T @ first @ change):
            total = program.constant(matrix) + (np.tensordot(multipliers * factors, posed[:, k], 1) if others else 0)
            rows = np.flatnonzero(total.any((0, 1)))
            program.require_semidefinite(total[:, rows[:, None], rows] - margin[:, None, None] * np.eye(len(rows)))
        point = program.minimise(COST_OF_MULTIPLIERS * multipliers.sum(1) - margin, budget, 1e-9)
        if point is None or value_of(margin, point) < -1e-6:
            return None
        return value_of(multipliers, point).clip(0) * factors
