"""From a certificate to a verdict."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from outward.certificate.document import Certificate, canonical, digest, parse_certificate, read_certificate_text
from outward.claims.claim import Claim, shortened
from outward.errors import InputError, at, require
from outward.files import PathLike
from outward.kernel.arithmetic.rounding import require_ieee_defaults
from outward.kernel.proof.tree import Tally, Tree
from outward.report import Report
from outward.tools.workers import result_of, share, submit

PARALLEL_WORK = 2**21  # steps times graph elements; a smaller part costs more to start than it saves
OwnFiles = dict[str, tuple[PathLike, Any]]  # for a part of the claim: the user's file, and what it holds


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
    A large proof is checked in up to `jobs` parts, by `executor` or else by as many new processes.
    """
    return _reported(path, lambda: _verdict(path, *_read(path, model, spec, system), jobs, executor))


def check_each(
    paths: Iterable[PathLike],
    executor: Executor,
    jobs: int,
    *,
    model: PathLike | None = None,
    spec: PathLike | None = None,
    system: PathLike | None = None,
) -> Iterator[Report]:
    """Check many certificates, each whole on one of the `jobs` workers of `executor`. The files are read here."""

    def hand_over(path: PathLike) -> Report:
        work = partial(_verdict, path, *_read(path, model, spec, system), 1, None)
        with at(path):
            return result_of(submit(executor, _reported, path, work))

    submit(executor, int)  # a pool of processes forks now, before there are threads
    with ThreadPoolExecutor(2 * jobs) as waiters:
        yield from waiters.map(lambda path: _reported(path, partial(hand_over, path)), paths)


def _reported(path: PathLike, work: Callable[[], Report]) -> Report:
    start = time.perf_counter()
    try:
        with np.errstate(all="ignore"):
            require_ieee_defaults()
            report = work()
    except InputError as error:
        report = Report("error", "", reason=str(error))
    except MemoryError:
        report = Report("error", "", reason=f"{path}: memory ran out")
    return replace(report, path=str(path), seconds=report.seconds or time.perf_counter() - start)


def _read(
    path: PathLike, model: PathLike | None, spec: PathLike | None, system: PathLike | None
) -> tuple[OwnFiles, str]:
    from outward.formats.onnx_file import read_model
    from outward.formats.system_file import read_system
    from outward.formats.vnnlib import read_property

    readers: Any = {"model": (model, read_model), "property": (spec, read_property), "system": (system, read_system)}
    own = {name: (file, read(file)) for name, (file, read) in readers.items() if file is not None}
    with at(path):
        return own, read_certificate_text(path)


def _verdict(path: PathLike, own: OwnFiles, text: str, jobs: int, executor: Executor | None) -> Report:
    require(jobs >= 1, "jobs must be at least 1")
    with at(path):
        certificate = parse_certificate(text)
        for name, (file, content) in own.items():
            stated = getattr(certificate.claim, name, None)
            if canonical(stated) != canonical(content):
                raise InputError(f"it is not about the {name} in {file}: {_difference(stated, content)}")
        return _judge(certificate, text, jobs, executor)


def _difference(stated: Any, own: Any) -> str:
    if stated is None:
        return "it is another kind of claim; --model is for networks and data sets, and --system covers a controller"
    if getattr(stated, "learned", None):
        return "it is about a learned model"
    names = [f.name for f in fields(own) if canonical(getattr(stated, f.name)) != canonical(getattr(own, f.name))]
    return f"they differ in {', '.join(names)}"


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
    parts = min(jobs, 1 + sum(len(tree.proof.actions) * tree.space.size for tree in trees) // PARALLEL_WORK)
    if parts > 1 or executor:
        tallies = _replay_in_parts(text, parts, executor)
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
    shared = share(executor, text) if parts > 1 else text
    futures = [submit(executor, _replay_part, shared, part, parts) for part in range(parts)]
    totals, *others = map(result_of, futures)
    for tallies in others:
        for total, tally in zip(totals, tallies, strict=True):
            total.add(tally)
    return totals
