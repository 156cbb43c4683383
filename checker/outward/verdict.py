"""From a certificate's text to a verdict: the claim, its obligations, the replay of their proofs, and a report."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from outward.certificate.document import Certificate, digest, parse_certificate
from outward.claims.claim import Claim, shortened
from outward.demands import OwnFiles
from outward.errors import at, require
from outward.kernel.arithmetic.rounding import require_ieee_defaults
from outward.kernel.proof.tree import Tally, Tree
from outward.report import Report

# It gives a tally for each tree. Any but `replay_here` is the user's choice of workers, which are then trusted.
Replayer = Callable[[list[Tree]], list[Tally]]


def replay_here(trees: list[Tree], part: int = 0, parts: int = 1) -> list[Tally]:
    tallies = []
    for number, tree in enumerate(trees):
        with at(f"proofs[{number}]"):
            tallies.append(tree.replay((part + number) % parts, parts))
    return tallies


def replay_part(text: str, part: int, parts: int) -> list[Tally]:
    """For a worker, which derives everything again from the certificate's text."""
    with np.errstate(all="ignore"):
        require_ieee_defaults()
        return replay_here(_trees(parse_certificate(text)), part, parts)


def verdict_on(text: str, own: OwnFiles, replay: Replayer = replay_here) -> Report:
    """Raises InputError if the text is no certificate, or is one about something other than `own`."""
    with np.errstate(all="ignore"):
        require_ieee_defaults()
        certificate = parse_certificate(text)
        own.require_subject(certificate.claim)
        return own.with_least_accuracy(judge(certificate, replay))


def judge(certificate: Certificate, replay: Replayer = replay_here) -> Report:
    """`holds` needs every leaf of every required obligation closed, and every side condition of the claim met.

    proofs/README.md argues why that implies the claim's words.
    """
    claim: Claim = certificate.claim
    with at("claim"):
        obligations = claim.obligations
    report = Report("unproven", "", claim.words(), digest(claim))
    if certificate.counterexample is not None:
        require(not certificate.proofs, "it has both proofs and a counterexample")
        if reason := claim.refuted_by(certificate.counterexample):
            return replace(report, verdict="violated", reason=reason)
        return replace(report, reason="the counterexample given does not refute the claim")

    trees = _trees(certificate)
    tallies = replay(trees)
    require([tally.leaves for tally in tallies] == [tree.leaves for tree in trees], "some leaves were not checked")
    outcomes = list(zip(obligations, tallies, strict=True))
    conclusion = claim.conclude([tally.shares(len(obligation.boxes.lo)) for obligation, tally in outcomes])
    failures = [_failure(obligation.name, tally) for obligation, tally in outcomes if not obligation.optional]
    if reasons := [reason for reason in (conclusion.flaw, *failures) if reason]:
        # A figure of 1 beside a failure measures some other obligation, and 0 is a lower bound that misleads nobody.
        certified = conclusion.certified if conclusion.certified < 1 else 0.0
        return replace(report, certified=certified, reason="; ".join(reasons[:3]))
    return replace(report, verdict="holds", certified=conclusion.certified, details=conclusion.details)


def _failure(name: str, tally: Tally) -> str:
    if (first := tally.first) is None:
        return ""
    place = shortened(", ".join(f"{value:.6g}" for value in first.point), 160)
    how = "is open" if first.rule == "open" else f"has the {first.rule} bound {first.bound:.3g}, and needs one above 0"
    count = f"{tally.failed:,} of {tally.leaves:,} leaves fail"
    return f"not shown that {name}: {count}, and step {first.step}, near ({place}), {how}"


def _trees(certificate: Certificate) -> list[Tree]:
    obligations, proofs = certificate.claim.obligations, certificate.proofs
    require(len(proofs) == len(obligations), f"the claim needs {len(obligations)} proofs, not {len(proofs)}")
    trees = []
    for number, (obligation, proof) in enumerate(zip(obligations, proofs, strict=True)):
        with at(f"proofs[{number}]"):
            trees.append(Tree(obligation, proof))
    return trees
