"""The rule that bounds Σλe by one backward pass (lemmas `backward-pass` and `rules`)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.arithmetic.steps import scatter
from outward.kernel.enclosures.intervals import Bounds, enclose
from outward.kernel.enclosures.linear import Coefficients, Hints, Linearisation
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.cells import Anchor, Cells, Space
from outward.kernel.proof.rules.hints import Bytes, Floats, Integers, hint_rows, slope_hints, term_multipliers
from outward.kernel.proof.rules.outcome import Outcome, require_room, term_by_term


@dataclass(frozen=True)
class LinearRule:
    """Its hints answer four questions, each on its own, and each may be left out."""

    kind: ClassVar = "linear"
    # How are the terms weighed?
    multipliers: Floats | None = None  # λ: (rows, goals, width)
    # Which lines relax the neurons? See `_slopes`.
    neurons: Integers | None = None
    slopes: Bytes | None = None  # (rows, goals, neurons)
    # Which of the cell's splits does the bound use? See `_split_constraints`.
    held: Integers | None = None  # variables v: (rows, count)
    forces: Floats | None = None  # their multipliers ν: (rows, goals, count)
    # What work may be saved?
    shallow: bool = False  # go back only through the last linear layers
    reuse: bool = False  # see `_may_reuse`
    fixed: bool | None = None  # stop at the nodes that each box fixes
    empty: bool | None = None  # λ is 0, so one pass serves all goals, and the hints are for one: see `_term_seeds`

    def apply(self, space: Space, cells: Cells, rows: Array) -> Outcome:
        reusing = self._may_reuse(space, cells)
        if reusing.any() and not reusing.all():  # each kind of cell is a batch of its own
            parts = [self.apply(space, cells.take(part), rows[part]) for part in (reusing, ~reusing)]
            order = np.argsort(np.concatenate([np.flatnonzero(reusing), np.flatnonzero(~reusing)]))
            return Outcome(*(np.concatenate(field)[order] for field in zip(*parts, strict=True)))
        every_goal = space.goals(cells)
        goals = every_goal[:, :1] if self.empty else every_goal  # those that get a pass
        require_room(goals[..., 0].size * space.size)
        if space.anchor is not None and reusing.all():
            model, bounds = self._reused(space, space.anchor, cells)
        else:
            model = self._linearised(space, cells)
            bounds = model.bounds
        seeds = self._term_seeds(space.obligation.terms, rows, goals)
        constraints, their_value = self._split_constraints(space, bounds, rows, goals)
        lower = model.lower(seeds | constraints, hints=self._slopes(space, bounds, rows, goals))
        by_terms = term_by_term(space, model.bounds[space.obligation.terms], every_goal)
        return by_terms.or_by_sum((Interval.of(lower) - their_value).lo)

    def _term_seeds(self, terms: Node, rows: Array, goals: Array) -> Coefficients:
        """The seeds of Σλe. With none the rule bounds 0 itself, and a bound above 0 shows that the cell is empty."""
        if self.empty:
            return {}
        return {terms: scatter(term_multipliers(self.multipliers, rows, goals), goals, terms.size)}

    def _linearised(self, space: Space, cells: Cells) -> Linearisation:
        nodes = space.nodes_with_lemmas
        model = Linearisation(nodes, enclose(nodes, space.known(cells)), self.shallow)
        if self.fixed:
            model.sources |= space.fixed_nodes()
        return model

    def _reused(self, space: Space, anchor: Anchor, cells: Cells) -> tuple[Linearisation, Bounds]:
        """The anchor's steps, and the cells' own bounds on the variables, which the hints read."""
        model = anchor.remembered((self.shallow, self.fixed), lambda: self._linearised(space, anchor.cell))
        # A cut that the terms do not read has no step in the pass, so it must not be seeded.
        bounds = {node: x for node, x in space.known(cells).items() if node in model.bounds}
        for forms in space.lemma_forms:  # a cell may leave them unbounded, and 0·∞ is NaN
            bounds[forms] = bounds[forms].meet(model.bounds[forms])
        return model, bounds

    def _may_reuse(self, space: Space, cells: Cells) -> Array:
        """Marks the cells that take the relaxations of the anchor, which is the cell of the last `tighten` above.

        Those hold on any cell inside it. A cell takes them if it differs from the anchor only in the listed neurons,
        since these get lines of their own from the cell's bounds, and nothing is lost.
        """
        if not self.reuse or space.anchor is None:
            return np.zeros(len(cells.lo), bool)
        anchor = space.anchor.cell
        inside = (anchor.lo <= cells.lo) & (cells.hi <= anchor.hi)
        same = (anchor.lo == cells.lo) & (cells.hi == anchor.hi)
        listed = np.isin(np.arange(space.width), [] if self.neurons is None else self.neurons)
        listed[space.first_lemma :] = True  # nothing is relaxed over a lemma's form
        return np.all(np.where(listed, inside, same), 1)

    def _slopes(self, space: Space, bounds: Bounds, rows: Array, goals: Array) -> Hints:
        if self.neurons is None or self.slopes is None:
            return {}
        slopes = hint_rows(self.slopes, rows, (goals.shape[1], self.neurons.size), "slopes")
        return slope_hints(space, self.neurons, slopes, bounds)

    def _split_constraints(
        self, space: Space, bounds: Bounds, rows: Array, goals: Array
    ) -> tuple[Coefficients, Interval]:
        """The seeds of Σνv, and bounds on its value.

        Σλe = (Σλe + Σνv) − Σνv for any ν. The pass bounds the first part, in which v can cancel against the terms.
        The cell bounds the second, and that is where a split of v counts.
        """
        seeds: Coefficients = {}
        value = Interval.of(0.0)
        if self.held is None or self.forces is None:
            return seeds, value
        require(self.held.ndim == 2, "held must be a list of rows")
        variables = hint_rows(self.held, rows, self.held.shape[-1:], "held")[:, None]
        multipliers = hint_rows(self.forces, rows, (goals.shape[1], variables.shape[-1]), "forces").astype(np.float64)
        for node, place in space.places.items():
            here = (place.start <= variables) & (variables < place.stop)
            if not here.any() or node not in bounds or node is space.obligation.terms:
                continue
            elements = (variables - place.start) * here  # the variables of other nodes add 0 to element 0
            seeds[node] = scatter(multipliers * here, elements, node.size)
            # A variable that is listed twice gets a rounded sum, so read back what was really seeded, once.
            seeded = np.take_along_axis(seeds[node], elements, -1) * (here & _once(variables))
            cell = np.arange(len(variables))[:, None, None] % len(bounds[node].lo)
            value = value + (bounds[node][cell, elements] * seeded).sum()
        return seeds, value


def _once(values: Array) -> Array:
    """Marks one occurrence of each value that is not negative, along the last axis."""
    order = np.argsort(values, -1)
    marks = np.empty(values.shape, bool)
    np.put_along_axis(marks, order, np.diff(np.take_along_axis(values, order, -1), prepend=-1) != 0, -1)
    return marks
