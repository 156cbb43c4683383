"""Gives the same drawn and forged certificates to `check` and to the proved checker."""

from collections import Counter
from dataclasses import replace

import numpy as np

from outward.certificate.document import Certificate, digest
from outward.errors import InputError
from outward.proved import claims
from outward.proved.engine import Engine
from outward.verdict import judge
from soundness.forging import broken, forged
from soundness.planted import PLANTED, honest_certificate


def verdict(certificate):
    try:
        return judge(certificate).verdict
    except InputError:
        return "error"


def proved_verdict(certificate):
    try:
        report = claims.judge(Engine(), certificate)
    except InputError as error:
        return "error", str(error)
    assert report.digest == digest(certificate.claim)
    return report.verdict, report.reason


def forgery(rng, honest, false, point, paths):
    proofs = dict(enumerate(honest.proofs))
    proofs |= {i: forged(rng, false.obligations[i], proofs[i], point, path, whole=True) for i, path in paths.items()}
    return Certificate(1, false, tuple(proofs.values()))


def compare(kind, seed, forgeries):
    """One false claim, with its nearest true one. Returns the verdicts, and why the proved checker left any true one.

    The verdicts are counted by (the truth, that of `check`, that of the proved checker).
    """
    rng, counts, left = np.random.default_rng(seed), Counter(), []
    false, point, claim_at = PLANTED[kind](rng)
    if (honest := honest_certificate(rng, claim_at)) is None:
        return counts, left
    paths = broken(false, honest, point)
    cases = [("true", honest), ("false", replace(honest, claim=false))]
    cases += [("false", forgery(rng, honest, false, point, paths)) for _ in range(forgeries)]
    if false.kind == "network" and len(point) == false.property.inputs:
        cases.append(("true", Certificate(1, honest.claim, counterexample={"input": tuple(point)})))
    for truth, certificate in cases:
        first, (second, reason) = verdict(certificate), proved_verdict(certificate)
        counts[truth, first, second] += 1
        if first == "holds" != second:
            left.append(f"{kind}, seed {seed}: {reason}")
    return counts, left


def wrong(counts):
    """How many verdicts of either checker are false."""
    return sum(
        n for (truth, *verdicts), n in counts.items() if ("holds" if truth == "false" else "violated") in verdicts
    )
