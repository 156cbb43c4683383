"""From a certificate to a verdict."""

import time
from concurrent.futures import BrokenExecutor, Executor
from dataclasses import replace
from typing import Any

import numpy as np

from outward.arithmetic.rounding import require_ieee_defaults
from outward.claims.claim import Claim, shortened
from outward.errors import InputError, at, require
from outward.formats.certificate import Certificate, canonical, digest, parse_certificate
from outward.formats.files import PathLike, read_text
from outward.proof.tree import Tally, Tree
from outward.report import Report

PARALLEL_WORK = 2**21  # steps times graph elements; below this, starting workers costs more than it saves


def check(
    path: PathLike,
    *,
    model: PathLike | None = None,
    spec: PathLike | None = None,
    system: PathLike | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
) -> Report:
    """Check a certificate. Bad input gives the verdict `error`, not an exception.

    `model`, `spec` and `system` are your own files; the certificate must be about exactly them.
    A large proof is checked in `jobs` parts, by `executor` or else by as many new processes.
    """
    start = time.perf_counter()
    try:
        with np.errstate(all="ignore"):
            require(jobs >= 1, "jobs must be at least 1")
            require_ieee_defaults()
            own = _own_files(model, spec, system)
            with at(path):
                text = read_text(path)
                certificate = parse_certificate(text)
                for name, (file, content) in own.items():
                    stated = getattr(certificate.claim, name, None)
                    require(canonical(stated) == canonical(content), f"it is not about the {name} in {file}")
                report = _judge(certificate, text, jobs, executor)
    except InputError as error:
        report = Report("error", "", reason=str(error))
    except (MemoryError, BrokenExecutor) as error:
        report = Report("error", "", reason=f"{path}: memory ran out or a worker died ({type(error).__name__})")
    return replace(report, path=str(path), seconds=time.perf_counter() - start)


def _own_files(
    model: PathLike | None, spec: PathLike | None, system: PathLike | None
) -> dict[str, tuple[PathLike, Any]]:
    from outward.formats.onnx_file import read_model
    from outward.formats.system_file import read_system
    from outward.formats.vnnlib import read_property

    readers: Any = {"model": (model, read_model), "property": (spec, read_property), "system": (system, read_system)}
    return {name: (file, read(file)) for name, (file, read) in readers.items() if file is not None}


def _judge(certificate: Certificate, text: str, jobs: int, executor: Executor | None) -> Report:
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
    if jobs > 1 and sum(len(tree.proof.actions) * tree.space.size for tree in trees) > PARALLEL_WORK:
        tallies = _replay_in_parts(text, jobs, executor)
    else:
        for tree in trees:
            tree.space.threads = jobs
        tallies = _replay(trees, 0, 1)
    require([tally.leaves for tally in tallies] == [tree.leaves for tree in trees], "some leaves were not checked")
    conclusion = claim.conclude([tally.shares(len(o.boxes.lo)) for tally, o in zip(tallies, obligations, strict=True)])
    failures = [_failure(o.name, tally) for o, tally in zip(obligations, tallies, strict=True) if not o.optional]
    if reason := "; ".join(list(filter(None, [conclusion.flaw, *failures]))[:3]):
        return replace(report, certified=conclusion.certified, reason=reason)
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


def _replay(trees: list[Tree], part: int, parts: int) -> list[Tally]:
    tallies = []
    for number, tree in enumerate(trees):
        with at(f"proofs[{number}]"):
            tallies.append(tree.replay((part + number) % parts, parts))
    return tallies


def _replay_part(text: str, part: int, parts: int) -> list[Tally]:
    """A worker derives everything again from the certificate's text."""
    with np.errstate(all="ignore"):
        require_ieee_defaults()
        return _replay(_trees(parse_certificate(text)), part, parts)


def _replay_in_parts(text: str, parts: int, executor: Executor | None) -> list[Tally]:
    if executor is None:
        from concurrent.futures import ProcessPoolExecutor

        with ProcessPoolExecutor(parts) as pool:
            return _replay_in_parts(text, parts, pool)
    futures = [executor.submit(_replay_part, text, part, parts) for part in range(parts)]
    totals, *others = (future.result() for future in futures)
    for tallies in others:
        for total, tally in zip(totals, tallies, strict=True):
            total.add(tally)
    return totals
