"""Bounds cells with the checker's affine rule, for smooth graphs in few dimensions."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from outward.interface.enclosures import Affine, propagate
from outward.interface.graphs import Array, Gather, Interval
from outward.interface.proofs import AffineRule, Cells, IntervalRule, Space, batch_size, met
from outward_trainer.prover.bounders.cheap_rules import Leaf, try_rule
from outward_trainer.prover.bounders.goals import with_one_goal
from outward_trainer.prover.bounders.multipliers import best_mixture
from outward_trainer.prover.branchers.inputs import Unresolved, first_sides, is_moving, middle_half, moving_inputs
from outward_trainer.prover.sketch import Sketch

MARGIN = 2.0**-40  # of a term's size, so that another machine's rounding accepts the leaf too
LEAST_GAIN = 0.03  # that any split is credited with, in units of a term's radius
MANY_GOALS = 8  # from here on, a cell with one goal left hands down only that one
RESTING_BATCHES = 8
MOST_TRIALS = 128  # with more inputs, it costs too much to try a split of each


class AffineBounder:
    """`hints` are tried on each cell first. With `measuring`, large cells go first and false ones are left open."""

    def __init__(self, space: Space, hints: Sequence[Leaf] = (), measuring: bool = False) -> None:
        self.space, self.hints, self.measuring = space, hints, measuring
        self.batch = int(np.clip(batch_size(space), min(64, 8 * batch_size(space)), 2048))
        readers = [node for node in space.nodes if space.graph.input in node.args]
        read = np.zeros(space.inputs, bool)
        for node in readers:
            read[node.indices if isinstance(node, Gather) else slice(None)] = True
        self.read = np.flatnonzero(read)
        if len(moving := np.intersect1d(self.read, moving_inputs(space))):
            self.read = moving
        # Where most inputs are points, only those that move in a batch get symbols.
        self.sparing = 2 * np.median(is_moving(space.obligation.boxes).sum(1)) < space.inputs and space.inputs > 16
        self.resting = 0
        self.sides = first_sides(space)

    def examine(self, cells: Cells, sketch: Sketch) -> Unresolved:
        space = self.space
        cells = self._after_other_rules(cells, sketch)
        if not len(cells.lo):
            return Unresolved(cells, cells.lo[:, 0], cells.lo, cells.lo)
        box = Interval(cells.lo, cells.hi)[:, : space.inputs]
        named = np.flatnonzero(is_moving(box).any(0)).astype(np.int32) if self.sparing else None
        form, goals, rule = self._form(cells, named), space.goals(cells), partial(AffineRule, inputs=named)
        weights = self._weights(form, goals)
        multipliers = np.ones(goals.shape) if weights is None else weights.astype(float)
        outcome = AffineRule.combine(space, form, goals, multipliers)
        closed = np.all(outcome.closed, 1)
        sketch.close(cells, rule(weights), closed)
        rest = np.flatnonzero(~closed & ~(self.measuring & met(space.obligation, form.range().hi).any(1)))
        worst = np.where(outcome.closed, np.inf, np.nan_to_num(outcome.bound, nan=-1e300))[rest].argmin(1)
        cells, box, terms, form = cells.take(rest), box[rest], goals[rest, worst], _rows_of(form, rest)
        if goals.shape[1] >= MANY_GOALS and not self.measuring:
            cells = with_one_goal(
                cells, ~outcome.closed[rest], [None if weights is None else weights[rest]], rule, sketch
            )
        rows, sizes = np.arange(len(rest)), (box.hi - box.lo) / self.sides
        # Each term's middle in units of its radius: above 1 it closes the cell, and below -1 it holds throughout.
        nearness = np.nan_to_num((form.centre / form.radius)[rows[:, None], terms], nan=0.0)
        pull, symbols = np.zeros_like(sizes), np.arange(space.inputs) if named is None else named
        pull[:, symbols[: len(form.slopes)]] = form.slopes[:, rows, terms[rows, nearness.argmax(1)]].T
        gains, read = np.full_like(sizes, -1.0), np.intersect1d(self.read, symbols)
        gains[:, self.read] = sizes[:, self.read]
        choice = named is None or is_moving(box).sum(1).max(initial=0) > 1
        if choice and 1 < len(read) <= MOST_TRIALS and len(rest) and not self.measuring:
            measured = self._gains(cells, terms, nearness, form, read, named)
            known = np.isfinite(measured).all(1) & (measured.max(1) > 0)
            gains[np.ix_(known, read)] = measured[known]
        bounds = -sizes[:, self.read].prod(1) if self.measuring else nearness.max(1) - 1
        likeliest = np.argsort(np.nan_to_num(bounds, nan=0.0))[:32]
        suspects = np.concatenate([box.midpoint()[likeliest], np.where(pull > 0, box.lo, box.hi)[likeliest]])
        return Unresolved(cells, bounds, gains, suspects)

    def _after_other_rules(self, cells: Cells, sketch: Sketch) -> Cells:
        """Intervals close small cells ever more rarely, so they rest for a few batches after closing none."""
        self.resting -= 1
        if self.resting <= 0:
            before, cells = len(cells.lo), try_rule(sketch, cells, IntervalRule())
            self.resting = RESTING_BATCHES if len(cells.lo) == before >= self.batch // 4 else 0
        for rule in self.hints:
            cells = try_rule(sketch, cells, rule)
        return cells

    def _form(self, cells: Cells, named: Array | None) -> Affine:
        return with_margin(propagate(self.space.nodes, self.space.known(cells), inputs=named), len(cells.lo))

    def _weights(self, form: Affine, goals: Array) -> Array | None:
        if goals.shape[-1] == 1 or not len(form.slopes):
            return None
        cell = np.arange(len(goals))[:, None, None]
        return best_mixture((form.centre - form.error)[cell, goals], np.moveaxis(form.slopes, 0, -1)[cell, goals])

    def _gains(
        self, cells: Cells, terms: Array, nearness: Array, form: Affine, inputs: Array, named: Array | None
    ) -> Array:
        """How much halving each of `inputs` about its middle raises the terms' bounds, in units of their radii."""
        rows, rises = np.arange(len(terms))[:, None], []
        for i in inputs:
            raised = self._form(middle_half(cells, i), named).range().lo
            rises.append(((raised - form.range().lo) / form.radius)[rows, terms])
        sizes = ((cells.hi - cells.lo)[:, : len(self.sides)] / self.sides)[:, inputs]
        # Any term may be the one to close the cell, and no side may stay long for ever.
        promise = np.exp(3 * nearness.clip(-1.5, 1))
        return np.vecdot(np.stack(rises, 1).clip(0) + LEAST_GAIN, promise[:, None]) * sizes**0.25


def with_margin(form: Affine, cells: int) -> Affine:
    """With a row for each cell, even if it is constant, and the margin added to its error."""
    rows = np.arange(cells) % len(form.centre)
    return Affine(form.centre[rows], form.slopes[:, rows], (form.error + MARGIN * form.magnitude)[rows])


def _rows_of(form: Affine, rows: Array | slice) -> Affine:
    return Affine(form.centre[rows], form.slopes[:, rows], form.error[rows])
