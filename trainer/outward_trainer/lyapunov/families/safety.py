"""Turns a proof that W decays into one of safety, for systems that have too many states to split.

The sums of squares that show LW + αW ≤ c on a level set also serve for rare exits from it, or with no noise for the
bound on LW along each path.
"""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from outward.interface.proofs import Role, bounds_on
from outward.interface.systems import Safety, Witness
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.constants import rare_exits
from outward_trainer.lyapunov.constants.estimates import log_of_allowed_risk
from outward_trainer.lyapunov.constants.probe import Probe
from outward_trainer.lyapunov.formulas import rounded_down, rounded_up
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.plant.swarm import extent

BELOW_UNSAFE = 0.8  # of the least W that samples find on the unsafe set


def safety_from_decay(problem: Problem, decaying: Candidate, alpha: Fraction) -> Iterator[Candidate]:
    """`decaying` has settled constants for stability at the rate `alpha`. The least risk comes first."""
    given, zero = decaying.witness, Fraction(0)
    witness = replace(given, c=zero, m=zero, **problem.points)  # type: ignore[arg-type]
    probe = Probe(problem, problem.claim(Candidate(decaying.family, witness)))
    theorem, unsafe = probe.theorem, problem.swarms.unsafe
    assert isinstance(theorem, Safety)
    # In many states, intervals are all that can show W to be low on the starts.
    starts = theorem.over_all_parameters(extent(theorem, "initial", 2e-4)[None])
    a, b = float(bounds_on(theorem.W, starts).hi[0, 0]), float(given.m)
    if unsafe and not unsafe.empty:
        b = min(b, BELOW_UNSAFE * float(probe.extreme(unsafe, -1)))
    if not max(a, float(given.c / alpha)) < b:
        return
    witness = replace(witness, a=rounded_up(a), b=rounded_down(b))
    candidate = replace(decaying, theorem=theorem, bowl=None)
    if not problem.dynamics.noisy:
        yield _pathwise(
            theorem, candidate, replace(witness, a=max(witness.a, (given.c / alpha + witness.b) / 2)), alpha
        )
        return

    probe.explore(b)
    wish = rare_exits.Wish(a, np.array([b]), float(theorem.horizon), 1.0, log_of_allowed_risk(theorem))
    modest = rare_exits.within_decay(probe.table(), wish, float(alpha), float(given.c))
    for choice in sorted([*filter(None, [rare_exits.choose(probe, wish)]), *modest], key=lambda each: each.log_risk):
        if theorem.risk(stated := replace(witness, rare=choice.constants())) < 1 - theorem.wanted:
            yield replace(candidate, witness=stated)


def _pathwise(theorem: Safety, decaying: Candidate, witness: Witness, alpha: Fraction) -> Candidate:
    """LW ≤ c − α·a < 0 where a ≤ W ≤ b. The obligation's terms begin with LW and W − b, and end with a − W."""
    witness = replace(witness, pathwise=True)
    last = theorem.pathwise_obligation(witness).terms.size - 1
    multipliers = ((0, Fraction(1)), (last, alpha), (1, Fraction(0)))
    outlines = [replace(rule, multipliers=multipliers) for rule in decaying.outlines[Role.GENERATOR]]
    return replace(decaying, witness=witness, outlines=decaying.outlines | {Role.GENERATOR: outlines})
