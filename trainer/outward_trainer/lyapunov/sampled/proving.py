"""Closes the obligations of a sampled claim by sums of squares."""

from dataclasses import replace

from outward.interface.graphs import ancestors
from outward.interface.proofs import Cells, Role
from outward.interface.squares import SquaresRule
from outward.interface.systems import SystemClaim
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.plant.points import rest_point
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.squares.closing import close_by_squares
from outward_trainer.prover.squares.sweeping import MOST_MEMBERS, close_by_sweep

FEW_MEMBERS = 40  # beyond them, an obligation with no clock has a quicker search of its own


def by_sweeping(claim: SystemClaim, candidate: Candidate, sketch: Sketch, cells: Cells, budget: Budget) -> Cells:
    """Returns the cells that stay open."""
    dynamics, obligation = claim.theorem.dynamics, sketch.space.obligation
    if obligation.role is Role.MASS:
        return cells
    outline = SquaresRule((), rest_point(dynamics))
    swept = replace(outline, sweep=dynamics.clock_input)
    if dynamics.inputs[dynamics.clock_input] in ancestors([obligation.terms]):
        return close_by_sweep(sketch, cells, swept, budget, MOST_MEMBERS)
    if obligation.role is Role.SAMPLE:
        cells = close_by_sweep(sketch, cells, swept, budget, FEW_MEMBERS)
        if candidate.settled and Role.SAMPLE not in candidate.outlines:  # its W was made for splitting
            return cells
    return close_by_squares(sketch, cells, candidate.outlines.get(obligation.role, [outline]), budget)
