"""Runs the instances of a VNN-COMP `instances.csv`, and resumes such a run."""

import math
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from outward import Report
from outward.interface.certificates import VERSION, Certificate, digest
from outward.interface.commands import InputError, process_pool
from outward.interface.networks import Arithmetic, NetworkClaim
from outward.interface.proofs import Point, Proof
from outward_trainer.files.certificates import check_with_workers
from outward_trainer.files.outputs import CERTIFICATE, RESULT, require_writable, require_writable_folder
from outward_trainer.properties.claims import read_claim
from outward_trainer.properties.instance_list import Instance
from outward_trainer.properties.prove import prove_by, search
from outward_trainer.properties.result_file import write_result
from outward_trainer.properties.unbounded import Searcher
from outward_trainer.prover.budget import Budget, interrupted
from outward_trainer.prover.cluster import CURRENT
from outward_trainer.prover.crew import run_on_cluster


def run_instances(
    instances: list[Instance],
    folder: Path,
    timeout: float = math.inf,
    arithmetic: Arithmetic | None = None,
    jobs: int = 1,
) -> Iterator[tuple[Instance, Report]]:
    """An instance whose certificate is already in the folder, and decides that very claim, is only checked.

    Rows about the same files are run once, with the longest of their limits.
    """
    require_writable_folder(folder)
    distinct: dict[str, Instance] = {}
    for instance in instances:
        distinct[instance.name] = max(distinct.get(instance.name, instance), instance, key=lambda each: each.seconds)
    run = partial(_run, folder=folder, timeout=timeout, arithmetic=arithmetic)
    following, reports = _reports(run, list(distinct.values()), jobs), dict[str, Report | None]()
    for instance in instances:
        if instance.name not in reports:
            reports[instance.name] = next(following)
        if (report := reports[instance.name]) is not None:
            yield instance, report
    next(following, None)  # so that its workers end in good order


def _reports(run: Callable[..., Report | None], instances: list[Instance], jobs: int) -> Iterator[Report | None]:
    pool: Executor
    if (cluster := CURRENT.get()) and len(instances) >= cluster.jobs:
        pool = ThreadPoolExecutor(cluster.jobs, initializer=CURRENT.set, initargs=(cluster,))
        run = partial(run, searcher=_search_on_cluster)
    elif not cluster and jobs > 1 and len(instances) >= 4 * jobs and "fork" in multiprocessing.get_all_start_methods():
        pool = process_pool(jobs, fork=True)
    else:
        yield from map(partial(run, jobs=jobs), instances)
        return
    with pool:
        yield from pool.map(run, instances)


def _search_on_cluster(claim: NetworkClaim, budget: Budget) -> Certificate:
    """A fresh copy of the claim travels, without the graph that it has cached."""
    return Certificate(VERSION, claim, *run_on_cluster(_evidence, budget, replace(claim), budget.left()))


def _evidence(claim: NetworkClaim, seconds: float) -> tuple[tuple[Proof, ...], dict[str, Point] | None]:
    with np.errstate(all="ignore"):
        certificate = search(claim, Budget(seconds))
    return certificate.proofs, certificate.counterexample


def _run(
    instance: Instance,
    folder: Path,
    timeout: float,
    arithmetic: Arithmetic | None,
    jobs: int = 1,
    searcher: Searcher = search,
) -> Report | None:
    """None after Ctrl-C."""
    if interrupted():
        return None
    path, result = folder / f"{instance.name}.json.gz", folder / f"{instance.name}.result"
    seconds = min(instance.seconds, timeout)
    try:
        require_writable(result, RESULT)
        report = _resumed(instance, path, arithmetic, jobs)
        if report is None:
            report = prove_by(searcher, instance.model, instance.spec, path, arithmetic, Budget(seconds, jobs=jobs))
    except InputError as error:
        report = Report("error", str(path), reason=str(error))
    except MemoryError:
        report = Report("error", str(path), reason="memory ran out; try fewer --jobs")
    if report.verdict == "error":
        report = _retire(path, folder / f"{instance.name}.stale.gz", report)
    try:
        write_result(result, report, seconds, instance.spec)
    except InputError as error:
        return report if report.verdict == "error" else Report("error", str(path), reason=str(error))
    return report


def _resumed(instance: Instance, path: Path, arithmetic: Arithmetic | None, jobs: int) -> Report | None:
    if not path.exists() or (earlier := check_with_workers(path, jobs)).verdict not in ("holds", "violated"):
        return None
    claim = read_claim(instance.model, instance.spec, arithmetic)
    same = [claim, replace(claim, pooled=None)] if claim.pooled else [claim]
    if not any(earlier.digest == digest(each) for each in same):
        return None
    return replace(earlier, details=earlier.details | {"resumed": True})


def _retire(certificate: Path, stale: Path, report: Report) -> Report:
    """An earlier run's certificate must not answer for a row that now fails. `check FOLDER` skips its new name."""
    with suppress(InputError):  # a file that is not ours stays as it is, and `check` refuses it
        if certificate.exists():
            require_writable(certificate, CERTIFICATE)
            require_writable(stale, CERTIFICATE)
            certificate.replace(stale)
            return replace(report, reason=f"{report.reason}; the earlier certificate is now {stale}")
    return report
