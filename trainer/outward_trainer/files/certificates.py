"""Writes a certificate, never over a better one, and takes the verdict on it from the checker."""

import gzip
import json
import os
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from fractions import Fraction
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import outward
from outward.interface.certificates import (
    VERSION,
    Certificate,
    by_hash,
    canonical,
    encode,
    parse_certificate,
    require_certificate_name,
    written_compactly,
)
from outward.interface.commands import InputError, PathLike, at, read_text, require, ticking
from outward.interface.graphs import require_ieee_defaults
from outward.interface.networks import OutputRange
from outward.interface.systems import SystemClaim
from outward_trainer.files.atomic import drafted, put_in_place, write_atomically
from outward_trainer.files.limits import with_fewer_counterexamples
from outward_trainer.files.outputs import CERTIFICATE, is_stream, require_writable, write_output
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.cluster import CURRENT

# The trainer chooses these keys of a claim, and the user all the others.
NOT_ASKED = (
    "witness",
    "certified",
    "refuted",
    "counterexamples",
    "runtime",
    "implied_ends",
    "pooled",
    "radii",
    "refuted_radii",
    "batch",
)
# `violated` may be about one W of a system, so a proof with another W is worth more.
VERDICT_RANKS = {"error": 0, "unproven": 1, "violated": 2, "holds": 3}
YOUR_OWN = "It was made from what you gave, and `check` can compare it with your files again."
NAMED_BY_HASH = {
    "network": "by SHA-256 only: check this certificate with --model",
    "dataset": "by SHA-256 only: check this certificate with --model, --data and the other flags of its question",
}
BETTER = "the earlier certificate, which is better"


def require_usable_output(output: PathLike, *inputs: PathLike) -> None:
    """Call it before the search. `limits.require_within_limits` does the same for the claim."""
    require_writable(output, CERTIFICATE, *inputs)
    with at(output):
        require(not is_stream(output), "a certificate is checked after it is written, so it must be a plain file")
        require_certificate_name(output)
    require_ieee_defaults()  # or the checker would refuse whatever is found, as after torch.set_flush_denormal(True)


def write_certificate(path: PathLike, certificate: Certificate) -> None:
    """With no check. A search ends with `publish`."""
    write_output(path, CERTIFICATE, _file_content(path, certificate))


def check_with_workers(path: PathLike, jobs: int, demands: Mapping[str, Any] | None = None) -> outward.Report:
    executor, jobs = CURRENT.get() or (None, jobs)
    return outward.check(path, jobs=jobs, executor=executor, **(demands or {}))


def publish(
    path: PathLike, certificate: Certificate, budget: Budget, named: Mapping[str, Any] | None = None, /, **details: Any
) -> outward.Report:
    """Write what a search found, and return the checker's report on the file that is then at `path`.

    An earlier certificate stays if `check` refuses the new one, or if it answers the same question better. In the
    second case the report is about the earlier one, and says so in the detail `kept`.
    `named` holds the demands of `check` for a certificate that is to name its files by hash.
    """
    if named is not None:
        assert not isinstance(certificate.claim, SystemClaim)
        certificate = replace(certificate, claim=by_hash(certificate.claim))
        details["files"] = NAMED_BY_HASH[certificate.claim.kind]
    check = partial(check_with_workers, jobs=budget.jobs, demands=named)
    seconds = round(time.monotonic() - budget.start, 3)
    certificate = replace(certificate, provenance=certificate.provenance | {"search_seconds": str(seconds)})
    require_usable_output(path)  # once more: a file may have appeared there during the search
    data = _file_content(path, certificate)
    with ticking("checking", budget.progress):
        if os.path.exists(path):
            report = _replace_unless_worse(path, data, certificate, check)
        else:
            write_atomically(path, data)  # first, so that an interrupted check loses nothing
            report = check(path)
    about_earlier = report.details.get("kept", "").startswith(BETTER)
    notes = {} if about_earlier else details  # they describe the new certificate
    is_learned = isinstance(certificate.claim, SystemClaim) and certificate.claim.system.learned is not None
    subject = report.subject if named or is_learned or not report.subject else YOUR_OWN
    return replace(report, details=report.details | notes | {"search_seconds": seconds}, subject=subject)


def _file_content(path: PathLike, certificate: Certificate) -> bytes:
    encoded = encode(replace(certificate, version=VERSION), weights=written_compactly)
    data = (json.dumps(encoded, allow_nan=False) + "\n").encode()
    if smaller := with_fewer_counterexamples(certificate, len(data)):
        return _file_content(path, smaller)
    return gzip.compress(data, 6, mtime=0) if Path(path).suffix.lower() == ".gz" else data


def _replace_unless_worse(
    path: PathLike, data: bytes, certificate: Certificate, check: Callable[[PathLike], outward.Report]
) -> outward.Report:
    """Checks the new certificate as a draft beside the earlier one, and returns the report on the one that stays."""
    with drafted(path, data) as draft:
        report = check(draft)
        report = replace(report, path=str(path), reason=report.reason.replace(str(draft), f"the new {path}"))
        if report.verdict == "error":
            return replace(report, reason=f"{report.reason}; the earlier {path} is kept")
        if earlier := _rival(path, certificate, report):
            checked = check(path)
            better = _merit(checked, earlier) > _merit(report, certificate)
            # The first release's float32 claims cover fewer executions, so their verdicts cannot stand in for ours.
            narrower = getattr(earlier.claim, "runtime", None) != getattr(certificate.claim, "runtime", None)
            if better and not narrower:
                outcome = f"certified {report.percent}" if report else f"ended {report.verdict}"
                return _with_note(checked, f"{BETTER}: this search {outcome}")
            if better and report.verdict == "unproven":
                return _with_note(report, f"the earlier file, whose claim is narrower: {checked.verdict}")
            if better or checked.verdict == "error":  # neither file makes the other useless
                report = _with_note(report, f"the earlier certificate, as {_set_aside(path)}")
        put_in_place(draft, path)
    return report


def _set_aside(path: PathLike) -> Path:
    names = (Path(path).with_name(f"earlier-{number}-{Path(path).name}") for number in count(1))
    copy = next(name for name in names if not os.path.lexists(name))
    shutil.copy(path, copy)
    return copy


def _with_note(report: outward.Report, kept: str) -> outward.Report:
    return replace(report, details=report.details | {"kept": kept})


def _rival(path: PathLike, new: Certificate, report: outward.Report) -> Certificate | None:
    """The certificate at `path`, if it is about the same question and may answer it better."""
    if new.claim.kind == "network" and report.verdict != "unproven" and _found_range(new) is None:
        return None
    try:
        earlier = parse_certificate(read_text(path))
    except InputError:
        return None
    return earlier if _question(earlier) == _question(new) else None


def _question(certificate: Certificate) -> str:
    """What the user asked. A search that also chooses its model, as `latent` does, notes that in the provenance."""
    if "question" in certificate.provenance:
        return certificate.provenance["question"]
    claim: Any = certificate.claim
    if found := _found_range(certificate):
        return canonical([claim.model, claim.sha256, claim.arithmetic, found.sides])
    asked = {f.name: getattr(claim, f.name) for f in fields(claim) if f.name not in NOT_ASKED}
    # A search for radii keeps its limit in `radius`, so only this tells it from the accuracy at that radius.
    return canonical(asked | {"asks_for_radii": getattr(claim, "radii", None) is not None})


def _found_range(certificate: Certificate) -> OutputRange | None:
    """If its bounds are the search's own, and not the user's."""
    question = getattr(certificate.claim, "question", None)
    return question if isinstance(question, OutputRange) and question.witnesses is not None else None


def _merit(report: outward.Report, certificate: Certificate) -> tuple[Any, ...]:
    """Orders the answers to one question. Unfinished proofs about different functions W have no order."""
    rank = VERDICT_RANKS[report.verdict]
    if certificate.claim.kind == "system":
        return rank, Fraction(report.details.get("volume_at_least", 0))
    if found := _found_range(certificate):
        return rank, sum(found.lower) - sum(found.upper)
    if (radii := getattr(certificate.claim, "radii", None)) is not None:
        return rank, float(radii.sum())
    return rank, report.certified, report.details.get("refuted_accuracy", 0)
