"""Completes an outline of a sums-of-squares rule with the multipliers and units that close some cells."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from typing import NamedTuple

import numpy as np

from outward.interface.commands import InputError
from outward.interface.graphs import Array, Interval
from outward.interface.proofs import EVERY, Cells, Space, join
from outward.interface.squares import (
    Basis,
    Combination,
    Ellipsoid,
    Polynomial,
    Ranges,
    SectorBounds,
    SquaresForm,
    SquaresRule,
)
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.squares.gram import by_gram
from outward_trainer.prover.squares.pencil import Procedure, SectorTable, vector

MOST_FAILURES = 2  # cells of one alternative on which the solver may fail before the rest are left to splitting
MOST_ALTERNATIVES = 256
GRAM_SECONDS = 20.0


def close_by_squares(
    sketch: Sketch, cells: Cells, outlines: Sequence[SquaresRule], budget: Budget, any_degree: bool = False
) -> Cells:
    """Returns the cells that stay open. An outline is a rule with no ellipsoid, units or forces yet.

    It uses each term of the alternative, unless its multipliers list some. The first is the one to be shown positive,
    and the search only adds to the multipliers that are listed.
    If it has sectors, the search starts from their multipliers. With `any_degree`, an outline whose basis is the first
    inputs less its centre may also get a Gram matrix over all their products.
    """

    def close(trial: Sketch, rest: Cells, terms: list[int]) -> Cells:
        for outline in outlines:
            if len(rest.lo) and budget.left():
                own = [term for term, _ in outline.multipliers] or terms
                rest = _close_alternative(trial, rest, outline, own, budget, any_degree)
        return rest

    return close_each_alternative(sketch, cells, close, must_close_all=True)


def close_each_alternative(
    sketch: Sketch, cells: Cells, close: Callable[[Sketch, Cells, list[int]], Cells], must_close_all: bool
) -> Cells:
    """`close` gets one alternative's cells and terms, and returns the cells that stay open.

    Splitting serves all the alternatives at once. So cells are not divided into cases if that closes none of them,
    nor, with `must_close_all`, if it leaves any open.
    """
    alternatives = sketch.space.obligation.alternatives
    if not len(cells.lo) or len(alternatives) > MOST_ALTERNATIVES:
        return cells
    trial = sketch.branch_off()
    cases = trial.cases(cells) if len(alternatives) > 1 and (cells.goal == EVERY).all() else cells
    left = []
    for goal in np.unique(cases.goal):
        terms = list(dict.fromkeys(alternatives[max(goal, 0)].tolist()))
        left.append(close(trial, cases.take(cases.goal == goal), terms))
        if must_close_all and len(left[-1].lo) and cases is not cells:
            return cells
    if cases is not cells and all(len(each.lo) == len(cells.lo) for each in left):
        return cells
    sketch.steps += trial.steps
    return join(left)


def _close_alternative(
    sketch: Sketch, cells: Cells, outline: SquaresRule, terms: list[int], budget: Budget, any_degree: bool
) -> Cells:
    with suppress(InputError, np.linalg.LinAlgError):  # past one of the checker's limits, or past the floats
        model = Model(sketch.space, outline, terms)
        if model.rule.ellipsoid == terms[0] and model.misses_ellipsoid(cells).any():
            cells = closed_by(
                sketch, cells, model.prepared(replace(model.rule, multipliers=())), model.misses_ellipsoid(cells)
            )
        if len(cells.lo) and not outline.sectors and (rule := model.by_sides(cells)):
            cells = closed_by(sketch, cells, model.prepared(rule))
        failures = 0
        for label in cells.label:
            if failures >= MOST_FAILURES or not budget.left():
                break
            cell = cells.take(cells.label == label)
            rules = map(model.prepared, model.by_solver(cell, budget))
            for rule in chain(rules, model.by_gram(cell, budget) if any_degree else ()):
                if label not in (cells := closed_by(sketch, cells, rule, cells.label == label)).label:
                    break
            failures += label in cells.label
    return cells


def closed_by(sketch: Sketch, cells: Cells, rule: SquaresRule, chosen: Array | None = None) -> Cells:
    """Closes what the checker's own rule closes, of the chosen cells. The hints have a row for each of those."""
    chosen = np.ones(len(cells.lo), bool) if chosen is None else chosen.copy()
    closed = np.all(rule.apply(sketch.space, cells.take(chosen), np.arange(chosen.sum())).closed, 1)
    sketch.close(cells.take(chosen), rule, closed)
    chosen[chosen] = closed
    return cells.take(~chosen)


def cutting_sides(inputs: Interval, basis: Basis, used: Array) -> Iterator[tuple[int, int, float]]:
    """The sides of one cell that cut the centre off: each one's input, the sign of its force, and its end."""
    for i in np.flatnonzero((inputs.lo > 0) | (inputs.hi < 0)).tolist():
        if (i,) in basis.places and used[basis.places[i,]]:
            yield (i, -1, inputs.lo[i]) if inputs.lo[i] > 0 else (i, 1, inputs.hi[i])


def side_forces(sides: Iterable[tuple[int, int]], multipliers: Array, inputs: int) -> Array | None:
    """A rule's `forces` for one cell, from the multipliers of some sides, each given by its input and its sign."""
    forces = np.zeros((1, inputs))
    for (i, sign), multiplier in zip(sides, multipliers, strict=True):
        forces[0, i] = sign * multiplier
    return forces if forces.any() else None


class Ball(NamedTuple):
    """All the symmetric matrices within `radius` of `centre`."""

    centre: Array
    radius: Array

    def least(self, units: Array) -> Array:
        """A matrix below all of them, as the checker finds it in these units."""
        return self.centre - np.diag(self.radius @ units / units)

    def used(self) -> Array:
        """Marks the rows that are not zero."""
        return np.any((self.centre != 0) | (self.radius != 0), 0)

    def part(self, rows: Array) -> "Ball":
        return Ball(*(each[np.ix_(rows, rows)] for each in self))

    def best_units(self, rounds: int = 30) -> tuple[Array, float]:
        """Those in which `least` is the most definite: the weakest directions. Also its least eigenvalue."""
        sizes = np.abs(self.centre.diagonal())
        scale = np.where(sizes > 0, sizes, 1.0) ** -0.5
        scaled, units = Ball(*(each * scale[:, None] * scale for each in self)), np.ones(len(scale))
        best = units * scale, -np.inf
        for _ in range(rounds if np.isfinite(scaled.radius).all() else 0):
            values, vectors = np.linalg.eigh(scaled.least(units))
            best = (units * scale, values[0]) if values[0] > best[1] else best
            if scaled.radius.sum(1).max() < 1e-9:
                break
            weakness = np.sqrt(vectors**2 @ (values - values[0] + 0.2 * abs(values[0]) + 1e-4) ** -2.0)
            units = units**0.6 * (weakness / weakness.max() + 0.005) ** 0.4
        return best


class Model:
    """An outline's matrices in floats: the first term with the outline's own hints, and each other term by itself."""

    def __init__(self, space: Space, outline: SquaresRule, terms: list[int]) -> None:
        self.space, self.terms = space, terms
        multipliers = outline.multipliers or tuple((term, Fraction(term == terms[0])) for term in terms)
        self.rule, self.earlier = replace(outline, multipliers=multipliers, sectors=None), outline.sectors
        parts = Combination(self.rule, space.obligation)
        self.ellipsoid = self._find_ellipsoid(parts)
        if self.rule.centre != outline.centre:
            parts = Combination(self.rule, space.obligation)
            self.ellipsoid = self.ellipsoid and parts.ellipsoid(parts.terms[self.rule.ellipsoid or 0])
        self.expansion, self.basis = parts.expansion, parts.basis
        self.parts = parts
        first = self.expansion.add([*((weight, parts.terms[term]) for term, weight in multipliers), (1, parts.hinted)])
        self.forms = [parts.as_form(p) for p in (first, *(parts.terms[term] for term in terms[1:]))]
        in_basis = {v for member in self.basis.members for v in member} if outline.basis is None else set()
        self.ranges = Ranges(self.expansion, in_basis.union(*(form.entries.variables() for form in self.forms)))
        self.centre = Interval.around(self.expansion.centre)

    def _find_ellipsoid(self, parts: Combination) -> Ellipsoid | None:
        """The last term that is a convex quadratic. The rule's centre moves to its own."""
        inputs = self.space.inputs
        for term in reversed(self.terms):
            polynomial = parts.terms[term]
            quadratic = max(map(len, polynomial), default=0) == 2 and max(polynomial.variables()) < inputs
            if quadratic and polynomial[()] != 0 and (ellipsoid := Ellipsoid(polynomial, inputs)).is_convex:
                self.rule = replace(self.rule, ellipsoid=term)
                if self.rule.basis is None and any(len(monomial) == 1 for monomial in polynomial):
                    self.rule = replace(self.rule, centre=_bottom(polynomial, ellipsoid, parts.expansion.centre))
                return ellipsoid
        return None

    def prepared(self, rule: SquaresRule) -> SquaresRule:
        """Spares the trial of a rule the expansion that it has in common with the outline."""
        self.space.memo.remembered(rule, lambda: SquaresForm(rule, self.parts))
        return rule

    def _inputs(self, cells: Cells) -> tuple[Interval, Array | None]:
        inputs = Interval(cells.lo, cells.hi)[:, : self.space.inputs] - self.centre
        return inputs, self.ellipsoid.radii(self.ranges.directions, inputs) if self.ellipsoid else None

    def misses_ellipsoid(self, cells: Cells) -> Array:
        inputs, radii = self._inputs(cells)
        assert radii is not None
        return np.any(abs(inputs).lo > radii[:, : self.space.inputs], 1)

    def on(self, cell: Cells, level: float = 1.0) -> tuple[SectorBounds, list[Ball]]:
        """`level` multiplies that of the ellipsoid, if there is one."""
        inputs, radii = self._inputs(cell)
        radii = None if radii is None else radii * level**0.5
        bounds = self.ranges.on(inputs, self.space.known(cell), radii)
        return bounds, [Ball(*form.on(bounds.values)[0].ball()) for form in self.forms]

    def convex_part(self, cells: Cells) -> tuple[Array, Array] | None:
        """Units, and a matrix below the first term's on all of the cells, if that is definite but for its constant."""
        hull = Cells(cells.lo.min(0)[None], cells.hi.max(0)[None], cells.goal[:1], cells.label[:1])
        ball = self.on(hull)[1][0]
        rows = np.flatnonzero(ball.used()[1:]) + 1
        if not len(rows):
            return None
        units = np.ones(len(self.basis))
        units[rows], margin = ball.part(rows).best_units()
        if not margin > 0:
            return None
        # The constant pays for the uncertainty in its row as much as the others can spare, and no more.
        spare = 0.02 * margin * ball.centre.diagonal()[rows] * units[rows]
        units[0] = min((spare / (ball.radius[0, rows] + 1e-300)).min(), (abs(ball.centre[0, 0]) or 1.0) ** -0.5)
        return units, ball.least(units)

    def by_sides(self, cells: Cells) -> SquaresRule | None:
        """For a convex first term, and cells that one side each keeps away from its bottom."""
        if not (found := self.convex_part(cells)):
            return None
        units, matrix = found
        rows = np.flatnonzero(matrix.diagonal()[1:]) + 1
        inverse, bottom = np.zeros_like(matrix), np.zeros(len(matrix))
        inverse[np.ix_(rows, rows)] = np.linalg.inv(matrix[np.ix_(rows, rows)])
        bottom -= inverse @ matrix[0]
        inputs = [i for i in range(self.space.inputs) if self.basis.places.get((i,)) in rows]
        places, box = [self.basis.places[i,] for i in inputs], self._inputs(cells)[0][:, inputs]
        beyond = bottom[places] - np.clip(bottom[places], box.lo, box.hi)
        gains = beyond**2 / inverse[places, places]
        forces = np.zeros((len(cells.lo), self.space.inputs))
        if inputs:
            forces[:, inputs] = 2 * beyond / inverse[places, places] * (gains.argmax(1)[:, None] == range(len(inputs)))
        if not (matrix[0] @ bottom + matrix[0, 0] + gains.max(1, initial=0) >= 0).any():
            return None
        return replace(
            self.rule,
            ellipsoid=None if self.rule.ellipsoid == self.terms[0] else self.rule.ellipsoid,
            units=units,
            forces=forces if forces.any() else None,
        )

    def by_solver(self, cell: Cells, budget: Budget) -> Iterator[SquaresRule]:
        """The uncertain entries are charged first, in the best units for the first term alone."""
        bounds, balls = self.on(cell)
        if not all(np.isfinite(ball.radius).all() for ball in balls):
            return
        used = np.any([ball.used() for ball in balls], 0)
        units, rows = np.ones(len(self.basis)), np.flatnonzero(used)
        if not len(rows):
            yield self.rule
            return
        lifted = self.rule.basis is None
        if not lifted:
            units[rows], margin = balls[0].part(rows).best_units()
            if margin > 0:
                yield replace(self.rule, units=units)
        matrix, *others = (ball.centre if lifted else ball.least(units) for ball in balls)
        table = SectorTable.of(self.expansion, self.basis, used)
        low, high = (ends[0] for ends in table.slopes(bounds))
        # Where the constant plays no part, equality holds at the centre, and a fact with a constant would only lose.
        homogeneous = not balls[0].used()[0] and (low * high)[table.numbers == 0].max(initial=-1) <= 0
        others = [] if homogeneous else others
        kept = np.isfinite(low + high) & ((table.numbers > 0) | (not homogeneous))
        table, low, high = table.take(kept), low[kept], high[kept]
        sizes = np.array([np.prod(abs(bounds.values[0, list(member)]).hi) for member in self.basis.members])
        sizes = np.where(np.isfinite(sizes) & (sizes > 0), sizes, 1.0)
        inputs = self._inputs(cell)[0][0]
        sides = self._sides(inputs, used) if not homogeneous else {}
        extra = np.array([*others, *sides.values()]).reshape(-1, len(matrix), len(matrix))
        procedure = Procedure(matrix, table, (low, high), sizes, extra)
        if self.earlier:
            procedure.start_from(self.earlier)
        if found := procedure.search(budget):
            tau, weights, pushes = np.split(found.multipliers, [len(low), len(low) + len(others)])
            added = np.concatenate([[0.0], weights, np.zeros(len(self.terms))])
            pairs = zip(self.rule.multipliers, added, strict=False)
            yield replace(
                self.rule,
                multipliers=tuple((term, given + Fraction(f"{more:.12g}")) for (term, given), more in pairs),
                sectors=table.hints(low, high, tau),
                units=None if lifted else units,
                forces=side_forces(sides, pushes, self.space.inputs),
            )

    def by_gram(self, cell: Cells, budget: Budget) -> Iterator[SquaresRule]:
        if self.rule.basis is not None:
            sizes = abs(self.on(cell)[0].values[0]).hi
            inputs, own = self._inputs(cell)[0][0], budget.part(0.25, GRAM_SECONDS)
            if rule := by_gram(self.rule, self.parts.terms, inputs, sizes, self.rule.basis, own):
                yield rule

    def _sides(self, inputs: Interval, used: Array) -> dict[tuple[int, int], Array]:
        """The matrix of each of the `cutting_sides`, by its input and its sign."""
        sides = {}
        for i, sign, end in cutting_sides(inputs, self.basis, used):
            matrix = np.zeros((len(self.basis),) * 2)
            matrix[0] = sign * vector(Polynomial.variable(i), self.basis) / 2
            sides[i, sign] = matrix + matrix.T
            sides[i, sign][0, 0] = -sign * end
        return sides


def _bottom(polynomial: Polynomial, ellipsoid: Ellipsoid, centre: list[Fraction]) -> tuple[Fraction, ...]:
    slopes = np.array([float(polynomial[i,]) for i in range(len(centre))])
    steps = np.linalg.lstsq(ellipsoid.matrix.midpoint(), -slopes / 2)[0]
    return tuple(Fraction(f"{float(x) + step:.12g}") for x, step in zip(centre, steps, strict=True))
