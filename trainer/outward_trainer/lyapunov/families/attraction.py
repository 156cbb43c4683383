"""Turns a proof that W decays into one of attraction, which then needs no splitting either.

If LW + αW ≤ c where W ≤ m, then LW ≤ c − α·a wherever a ≤ W ≤ m. So the same sum of squares serves, with α times the
term a − W added to it.
"""

from dataclasses import replace
from fractions import Fraction

from outward.interface.proofs import Role
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.constants.estimates import start_outside_goal
from outward_trainer.lyapunov.constants.probe import Probe
from outward_trainer.lyapunov.formulas import rounded_down
from outward_trainer.lyapunov.plant.problem import Problem

GROWING, BELOW_TOP, ABOVE_BOTTOM = range(3)  # the terms of "LW ≤ −ζ where a ≤ W ≤ b"


def from_decay(problem: Problem, decaying: Candidate, alpha: Fraction) -> Candidate | None:
    """`decaying` has settled constants for stability at the rate `alpha`. None if the goal is too small for them."""
    given, zero = decaying.witness, Fraction(0)
    witness = replace(given, c=zero, m=zero, b=given.m)
    probe = Probe(problem, problem.claim(Candidate(decaying.family, witness)))
    floor, rim = float(given.c / alpha), probe.least_outside(problem.away)
    if not floor < rim < given.m:
        return None
    a = rounded_down((floor + rim) / 2, 6)  # samples may have missed the lowest point outside the goal
    zeta = rounded_down(float(alpha * a - given.c) / 2, 2)
    witness = replace(witness, a=a, zeta=zeta, start=start_outside_goal(probe, rim, float(given.m)))
    multipliers = ((GROWING, Fraction(1)), (ABOVE_BOTTOM, alpha), (BELOW_TOP, zero))
    outlines = dict(decaying.outlines)
    outlines[Role.GENERATOR] = [replace(rule, multipliers=multipliers) for rule in outlines[Role.GENERATOR]]
    return replace(decaying, witness=witness, theorem=probe.theorem, outlines=outlines, bowl=None)
