"""Gives the same drawn and forged certificates to `check` and to the proved checker."""

from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np

from outward.certificate.document import Certificate, digest
from outward.errors import InputError
from outward.proved import claims
from outward.proved.engine import Engine
from soundness.test_forgery import KINDS, forgeries, honest_certificate, verdict


def proved_verdict(certificate):
    try:
        report = claims.judge(Engine(), certificate)
    except InputError as error:
        return "error", str(error)
    assert report.digest == digest(certificate.claim)
    return report.verdict, report.reason


def compare(kind, seed, forged):
    """One false claim, with its nearest true one. Returns the verdicts, and why the proved checker left any true one.

    The verdicts are counted by (the truth, that of `check`, that of the proved checker).
    """
    draw, _, gaps, depth = KINDS[kind]
    rng, counts, left = np.random.default_rng(seed), Counter(), []
    false, point, claim_at = draw(rng)
    if (honest := honest_certificate(rng, claim_at, gaps, depth)) is None:
        return counts, left
    cases = [("true", honest), ("false", replace(honest, claim=false))]
    cases += [
        ("false", Certificate(1, false, proofs)) for proofs in islice(forgeries(rng, honest, false, point), forged)
    ]
    if false.kind == "network":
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
