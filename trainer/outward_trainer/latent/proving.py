"""Proves a latent claim. The factorised mode splits η alone, and closes ρ with the quadratic-form rule."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from outward.interface.certificates import exactly
from outward.interface.graphs import Interval
from outward.interface.proofs import Cells, QuadraticRule, Role, Space, enclose_form
from outward.interface.systems import SystemClaim, Witness
from outward_trainer.latent.function import LatentFunction
from outward_trainer.latent.statement import squared_norm
from outward_trainer.lyapunov.candidate import FIRST_TERM, Candidate
from outward_trainer.lyapunov.formulas import rounded_down
from outward_trainer.prover.driver import Unresolved
from outward_trainer.prover.sketch import Sketch


def _in_rho(function: LatentFunction, multipliers: tuple = FIRST_TERM, rest: str = "0") -> QuadraticRule:
    names = function.dynamics.system.states
    return QuadraticRule(multipliers, names[function.d :], rest, variables=tuple(range(function.d, len(names))))


def _in_rho_and_one(function: LatentFunction) -> QuadraticRule:
    rule = _in_rho(function)
    return QuadraticRule(FIRST_TERM, (*rule.basis, "1"), variables=rule.variables)


def highest_trace(claim: SystemClaim, function: LatentFunction) -> float:
    """The checker's bound on the noise term at η = 0, over all of ρ. The claim's c must be 0."""
    space = Space(next(each for each in claim.obligations if each.role is Role.GENERATOR))
    cell = space.roots()
    at_rest = np.arange(space.inputs) >= function.d
    cell = cell._replace(lo=cell.lo * at_rest, hi=cell.hi * at_rest)
    return -float(enclose_form(space, _in_rho_and_one(function).form(space), cell)[0].lo[0, -1, -1])


def candidate(function: LatentFunction, witness: Witness, V: str, factorised: bool) -> Candidate:
    rho = list(function.dynamics.system.states[function.d :])
    if not rho:
        return Candidate("latent", witness)
    least = rounded_down(function.flattest * (1 - 1e-4), 6)
    rim = f"({V}) + {exactly(least)}*({squared_norm(rho)}) - {exactly(witness.m)}"
    hints = {
        Role.NONNEGATIVE: [_in_rho(function, rest=f"({V})")],
        Role.BOUNDARY: [_in_rho(function, rest=rim), _in_rho(function)],
        Role.CONSTRAINT: [_in_rho(function, (*FIRST_TERM, (1, least)), f"({V})")],
    }
    if factorised:
        hints[Role.GENERATOR] = [_in_rho_and_one(function)]
    return Candidate("latent", witness, hints=hints, bounder=partial(EtaBounder, function))


class EtaBounder:
    """Tries its last hint on each cell, and halves the longest side of η."""

    batch = 512

    def __init__(self, function: LatentFunction, space: Space, hints: Sequence[QuadraticRule], measuring: bool) -> None:
        self.function, self.space, self.rule, self.measuring = function, space, hints[-1], measuring

    def examine(self, cells: Cells, sketch: Sketch) -> Unresolved:
        outcome = self.rule.apply(self.space, cells, np.zeros(len(cells.lo), int))
        closed, d = outcome.closed[:, 0], self.function.d
        sketch.close(cells, self.rule, closed)
        cells, bounds = cells.take(~closed), outcome.bound[~closed, 0]
        box = Interval(cells.lo, cells.hi)[:, : self.space.inputs]
        gains = (box.hi - box.lo) / self.function.sides
        gains[:, d:] = -1
        bounds = -gains[:, :d].prod(1) if self.measuring else bounds
        suspects = box.midpoint()[np.argsort(bounds)[:32]]
        if len(suspects):
            suspects = np.concatenate([suspects, self.function.worst_rho(suspects[:, :d])])
        return Unresolved(cells, bounds, gains, suspects)
