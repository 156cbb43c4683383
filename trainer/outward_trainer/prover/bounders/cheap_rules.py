"""Rules that need no search."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np

from outward.interface.commands import InputError
from outward.interface.graphs import Array
from outward.interface.proofs import AffineRule, Cells, IntervalRule, LinearRule, QuadraticRule, Space, batch_size
from outward_trainer.prover.sketch import Sketch

Leaf = IntervalRule | AffineRule | LinearRule | QuadraticRule


def outcomes(space: Space, cells: Cells, rule: Leaf) -> Iterator[tuple[slice, Any]]:
    """The rule's outcome on each batch of the cells. Its hints must not differ from cell to cell."""
    step = batch_size(space)
    with suppress(InputError):  # past one of the checker's limits
        for start in range(0, len(cells.lo), step):
            part = cells.take(rows := slice(start, start + step))
            yield rows, rule.apply(space, part, np.zeros(len(part.lo), int))


def closes(space: Space, cells: Cells, rule: Leaf) -> Array:
    """Which cells a rule closes."""
    closed = np.zeros(len(cells.lo), bool)
    for rows, outcome in outcomes(space, cells, rule):
        closed[rows] = outcome.closed.all(1)
    return closed


def try_rule(sketch: Sketch, cells: Cells, rule: Leaf) -> Cells:
    """Close what the rule can, and return the rest."""
    closed = closes(sketch.space, cells, rule)
    sketch.close(cells, rule, closed)
    return cells.take(~closed)


def try_cheap_rules(sketch: Sketch) -> Cells:
    """The obligation's boxes that stay open after one pass of each kind."""
    cells = try_signs(sketch, try_rule(sketch, sketch.space.roots(), IntervalRule()))
    mostly_fixed = 2 * sum(node.size for node in sketch.space.fixed_nodes() if node.varies) > sketch.space.size
    return try_rule(sketch, cells, LinearRule(fixed=mostly_fixed or None))


def try_signs(sketch: Sketch, cells: Cells) -> Cells:
    """A strict term may be exactly zero, as a ReLU's output is; only exact expansion shows that it is never less."""
    obligation = sketch.space.obligation
    if len(cells.lo) and obligation.strict[obligation.alternatives].any() and obligation.terms.size <= 64:
        trial = sketch.branch_off()
        rest = cells if len(obligation.alternatives) == 1 else trial.cases(cells)
        before = len(rest.lo)
        for term in np.flatnonzero(obligation.strict):
            rest = try_rule(trial, rest, QuadraticRule(((int(term), Fraction(1)),)))
        if len(rest.lo) < before:
            sketch.steps += trial.steps
            return rest
    return cells
