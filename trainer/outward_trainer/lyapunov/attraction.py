"""Turns a proof that W decays into one of attraction, which then needs no splitting either.

If LW + αW ≤ c where W ≤ m, then LW ≤ c − α·a wherever a ≤ W ≤ m. So the same sum of squares serves, with α times the
term a − W added to it.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from outward.interface.proofs import Point, Role, lies_in
from outward.interface.systems import Attraction, outside
from outward_trainer.lyapunov.candidate import Candidate, exact_point, rounded_down
from outward_trainer.lyapunov.probe import Probe
from outward_trainer.lyapunov.problem import Problem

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


def start_outside_goal(probe: Probe, rim: float, level: float) -> Point:
    """A start with W well below `level`, or () if none is found. `rim` is the least W outside the goal."""
    theorem, away = probe.theorem, probe.problem.away
    assert isinstance(theorem, Attraction)
    lowest = away.reservoir[np.argsort(probe.W(away.reservoir))[:32]]
    nearby = np.vstack([probe.points_below(level, 64), lowest])
    usable = nearby[away.holds(nearby, 0.0) & (probe.W(nearby) < (level + rim) / 2)]
    points = (exact_point(theorem, x) for x in usable)
    return next((point for point in points if lies_in(outside(theorem.goal), point) and theorem.contains(point)), ())
