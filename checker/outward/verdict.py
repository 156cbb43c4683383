"""From a certificate's text to a verdict: the claim, its obligations, the replay of their proofs, and a report."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from outward.certificate.document import Certificate, digest, parse_certificate
from outward.claims.claim import Claim
from outward.claims.wording import shortened
from outward.demands import OwnFiles
from outward.errors import InputError, at, require
from outward.kernel.arithmetic.rounding import require_ieee_defaults
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.replay import count_leaves, count_pieces, replay, work
from outward.kernel.proof.shape import Proof
from outward.kernel.proof.tally import Tally
from outward.report import Report
from outward.subject import NARROWER_FLOAT32, Restatement, as_the_query_means, for_default_sessions, require_subject
from outward.summaries import summarised

MISREAD_QUERY = "it is not about the property given: it takes the query's float32 numbers and terms as exact"

Pairs = list[tuple[Obligation, Proof]]
Replayer = Callable[[Pairs], list[Tally]]  # it gives a tally for each pair
# A replayer that may use the user's workers, which are then trusted. They derive the pairs again from the
# certificate's text, so they are also told how its claim has been restated.
Workers = Callable[[Restatement, Pairs], list[Tally]]
Judge = Callable[[Certificate], Report]  # another checker, in place of `judge`


def replay_here(pairs: Pairs, worker: int = 0, workers: int = 1, threads: int = 1) -> list[Tally]:
    """The pieces of all the proofs are dealt out in turn, and this replays one worker's."""
    tallies, dealt = [], 0
    for number, (obligation, proof) in enumerate(pairs):
        with at(f"proofs[{number}]"):
            tallies.append(replay(obligation, proof, (worker - dealt) % workers, workers, threads))
        dealt += count_pieces(work(obligation, proof))
    return tallies


def replay_part(
    text: str, worker: int, workers: int, own: OwnFiles | None = None, restatement: Restatement | None = None
) -> list[Tally]:
    """For a worker, which derives everything again from the certificate's text, and any files that it names."""
    with np.errstate(all="ignore"):
        require_ieee_defaults()
        certificate = parse_certificate(text)
        if own is not None:
            certificate = replace(certificate, claim=own.completed(certificate.claim))
        _require_whole(certificate.claim)
        return replay_here(_paired(_restated(certificate, restatement)), worker, workers)


def verdict_on(text: str, own: OwnFiles, workers: Workers, other: Judge | None = None) -> Report:
    """Raises InputError if the text is no certificate, or is one about something other than `own`.

    A claim with one of format 1's weaker meanings stands only if its evidence decides what the user demands, too.
    """
    with np.errstate(all="ignore"):
        require_ieee_defaults()
        written = parse_certificate(text)
        certificate = replace(written, claim=own.completed(written.claim))
        as_meant = as_the_query_means(certificate.claim, own)
        require_subject(_restated(certificate, as_meant).claim, own)
        written_digest = digest(written.claim)

        def judged(restatement: Restatement) -> Report:
            restated = _restated(certificate, restatement)
            if other is not None:
                return replace(other(restated), digest=written_digest)
            return judge(restated, partial(workers, restatement), written_digest)

        report = judged({})
        if as_meant and report.verdict != "unproven":
            _require_again(report, partial(judged, as_meant), MISREAD_QUERY)
        # A counterexample in some executions is one in any more, so only a proof is judged again.
        if report.verdict == "holds" and (wider := for_default_sessions(certificate.claim, own)):
            _require_again(report, partial(judged, as_meant | wider), NARROWER_FLOAT32)
        return own.with_least_accuracy(summarised(report, certificate.claim, own), certificate.claim)


def _require_again(report: Report, judged_again: Callable[[], Report], refusal: str) -> None:
    failure = f"{refusal}, and its evidence does not decide what is demanded"
    try:
        verdict = judged_again().verdict
    except InputError as error:  # its hints may not fit the other obligations
        raise InputError(f"{failure} ({error}); run `certify` again") from None
    require(verdict == report.verdict, f"{failure}; run `certify` again")


def _restated(certificate: Certificate, restatement: Restatement | None) -> Certificate:
    return replace(certificate, claim=replace(certificate.claim, **restatement)) if restatement else certificate


def judge(certificate: Certificate, replayer: Replayer = replay_here, written_digest: str = "") -> Report:
    """`holds` needs every leaf of every required obligation closed, and every side condition of the claim met.

    proofs/README.md argues why that implies the claim's words.
    """
    claim: Claim = certificate.claim
    _require_whole(claim)
    with at("claim"):
        obligations = claim.obligations
    report = Report("unproven", "", claim.words(), written_digest or digest(claim))
    if certificate.counterexample is not None:
        require(not certificate.proofs, "it has both proofs and a counterexample")
        if reason := claim.refuted_by(certificate.counterexample):
            return replace(report, verdict="violated", reason=reason)
        return replace(report, reason="the counterexample given does not refute the claim")

    pairs = _paired(certificate)
    leaves, tallies = _leaves(pairs), replayer(pairs)
    require([tally.leaves for tally in tallies] == leaves, "some leaves were not checked")
    outcomes = list(zip(obligations, tallies, strict=True))
    conclusion = claim.conclude([tally.proved_fractions(each.boxes.count()) for each, tally in outcomes])
    failures = [_failure(obligation.name, tally) for obligation, tally in outcomes if not obligation.optional]
    if reasons := [reason for reason in (conclusion.flaw, *failures) if reason]:
        # A figure of 1 beside a failure measures some other obligation, and 0 is a lower bound that misleads nobody.
        certified = conclusion.certified if conclusion.certified < 1 else 0.0
        return replace(report, certified=certified, reason="; ".join(reasons[:3]))
    return replace(report, verdict="holds", certified=conclusion.certified, details=conclusion.details)


def _require_whole(claim: Claim) -> None:
    require(getattr(claim, "sha256", None) is None, "it says nothing without the files that it names")


def _failure(name: str, tally: Tally) -> str:
    if (first := tally.first) is None:
        return ""
    place = shortened(", ".join(f"{value:.6g}" for value in first.point), 160)
    if first.rule == "open":
        how = "is open"
    elif np.isnan(first.bound):
        how = f"is not closed by its {first.rule} rule"
    else:
        how = f"has the {first.rule} bound {first.bound:.3g}, and needs one above 0"
    count = f"{tally.failed:,} of {tally.leaves:,} leaves fail"
    return f"not shown that {name}: {count}, and step {first.step}, near ({place}), {how}"


def _paired(certificate: Certificate) -> Pairs:
    obligations, proofs = certificate.claim.obligations, certificate.proofs
    require(len(proofs) == len(obligations), f"the claim needs {len(obligations)} proofs, not {len(proofs)}")
    return list(zip(obligations, proofs, strict=True))


def _leaves(pairs: Pairs) -> list[int]:
    counts = []
    for number, (obligation, proof) in enumerate(pairs):
        with at(f"proofs[{number}]"):
            counts.append(count_leaves(obligation, proof))
    return counts
