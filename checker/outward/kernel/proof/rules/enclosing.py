"""The rules that evaluate the terms forward, in intervals or in affine forms."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from outward.kernel.arithmetic.affine_forms import Affine, total
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.arithmetic.second_order import sum_of_squares
from outward.kernel.arithmetic.steps import scatter
from outward.kernel.enclosures.affine import propagate
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.linear import Coefficients
from outward.kernel.enclosures.two_passes import TwoPasses
from outward.kernel.proof.cells import Cells, Space
from outward.kernel.proof.rules.hints import Floats, Integers, hint_rows, term_multipliers
from outward.kernel.proof.rules.outcome import Outcome, require_room, term_by_term


@dataclass(frozen=True)
class IntervalRule:
    kind: ClassVar = "interval"

    def apply(self, space: Space, cells: Cells, rows: Array) -> Outcome:
        return term_by_term(space, enclose(space.nodes, space.known(cells))[space.obligation.terms], space.goals(cells))


@dataclass(frozen=True)
class AffineRule:
    kind: ClassVar = "affine"
    multipliers: Floats | None = None  # λ: (rows, goals, width)
    zonotope: bool = False
    inputs: Integers | None = None  # those that get symbols, if not all; the others cost a leaf no time
    second_order: bool | None = None  # whether products keep their quadratic part
    squares: Floats | None = None  # for `sum_of_squares`, with second_order: (rows, goals, n, 1 + n) for n inputs
    backward: bool | None = None  # whether the forms only give bounds, for a backward pass; see `TwoPasses`

    def apply(self, space: Space, cells: Cells, rows: Array) -> Outcome:
        named = None if self.inputs is None else np.flatnonzero(np.isin(np.arange(space.inputs), self.inputs))
        goals = space.goals(cells)
        if self.backward:
            require_room(goals[..., 0].size * space.size)
            model = TwoPasses(space.nodes, space.known(cells), named)
            return self.pass_back(space, model, goals, term_multipliers(self.multipliers, rows, goals))
        form = propagate(space.nodes, space.known(cells), self.zonotope, named, bool(self.second_order))
        squares = self._squares(space, rows, goals, space.inputs if named is None else len(named))
        return self.combine(space, form, goals, term_multipliers(self.multipliers, rows, goals), squares)

    def _squares(self, space: Space, rows: Array, goals: Array, symbols: int) -> Array | None:
        """The factors of the squares to subtract, if the first symbols are the inputs' (lemma `second-order`).

        Where the terms do not read the input, those symbols stand for other things, which no square may cancel.
        """
        if self.squares is None or not (self.second_order and symbols and space.graph.input in space.nodes):
            return None
        require_room(goals[..., 0].size * symbols**3)
        return hint_rows(self.squares, rows, (goals.shape[1], symbols, 1 + symbols), "squares").astype(np.float64)

    @staticmethod
    def pass_back(
        space: Space, model: TwoPasses, goals: Array, multipliers: Array, trace: Coefficients | None = None
    ) -> Outcome:
        """One backward pass from Σλe (lemmas `two-passes` and `rules`). `trace` receives each node's coefficients."""
        terms = space.obligation.terms
        lower = model.lower({terms: scatter(multipliers, goals, terms.size)}, trace=trace)
        return term_by_term(space, model.bounds[terms], goals).or_by_sum(lower)

    @staticmethod
    def combine(space: Space, form: Affine, goals: Array, multipliers: Array, squares: Array | None = None) -> Outcome:
        """From the terms' forms, in which what two terms have in common cancels (lemmas `affine-forms` and `rules`)."""
        alone = term_by_term(space, form.range(), goals)
        if goals.shape[-1] == 1 and squares is None:
            return alone
        require_room(goals.size * len(form.slopes))
        cell = np.arange(len(goals))[:, None] % len(form.centre)  # constant terms have one form for all the cells
        weighted = [] if squares is None else [-sum_of_squares(squares)]  # subtracting them only lowers Σλe
        for position in range(goals.shape[-1]):
            term = goals[..., position]
            own = Affine(form.centre[cell, term], form.slopes[:, cell, term], form.error[cell, term])
            weighted.append(own.scaled(multipliers[..., position], Interval.of(0.0)))
        return alone.or_by_sum(total(weighted).range().lo)
