"""Every planted claim, and honest proofs of the true claims beside them."""

from fractions import Fraction

from outward.certificate.document import Certificate
from outward.kernel.proof.rules import AffineRule, IntervalRule, LinearRule
from outward.kernel.proof.tree import OPEN
from random_proofs import pick
from small_claims import bisected
from soundness.planted_networks import ABOUT_NETWORKS
from soundness.planted_systems import ABOUT_SYSTEMS

PLANTED = ABOUT_NETWORKS | ABOUT_SYSTEMS
GAPS = [Fraction(1, 10**n) for n in (12, 9, 6, 4, 3, 2, 1)] + [Fraction(1, 4), Fraction(3, 4)]


def honest_certificate(rng, claim_at):
    """Of the nearest claim that a small tree proves, if there is one."""
    if (farthest := claim_at(GAPS[-1])).kind == "system":
        gaps, depth, rule = GAPS[-4:], 4 + 3 * len(farthest.theorem.dynamics.inputs), AffineRule(second_order=True)
    else:
        gaps, depth = GAPS, 4
        rule = pick(rng, AffineRule(), AffineRule(zonotope=True), LinearRule(), LinearRule(shallow=True))
    for claim in map(claim_at, gaps):
        if claim.kind == "system" and not all(claim.side_conditions().values()):
            continue
        proofs = []
        for obligation in claim.obligations:
            proofs.append(bisected(obligation, 1 if obligation.optional else depth, [IntervalRule(), rule]))
            if OPEN in proofs[-1].actions and not obligation.optional:
                break
        else:
            return Certificate(1, claim, tuple(proofs))
    return None
