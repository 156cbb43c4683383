"""Rules that need no search."""

from fractions import Fraction

import numpy as np

from outward.interface.commands import InputError
from outward.interface.graphs import Array
from outward.interface.proofs import AffineRule, Cells, IntervalRule, LinearRule, QuadraticRule, Space, batch_size
from outward_trainer.prover.sketch import Sketch

Leaf = IntervalRule | AffineRule | LinearRule | QuadraticRule


def closes(space: Space, cells: Cells, rule: Leaf) -> Array:
    """Which cells a rule closes. Its hints must not differ from cell to cell."""
    closed, step = np.zeros(len(cells.lo), bool), batch_size(space)
    try:
        for start in range(0, len(closed), step):
            part = cells.take(slice(start, start + step))
            closed[start : start + step] = rule.apply(space, part, np.zeros(len(part.lo), int)).closed.all(1)
    except InputError:  # past one of the checker's limits
        pass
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
