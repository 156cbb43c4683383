"""Runs a VNN-COMP `instances.csv`: a model, a property and a time limit on each row."""

import math
import multiprocessing
import re
import signal
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

import outward
from outward.certificate.document import Certificate, digest
from outward.claims.networks.arithmetic import Arithmetic
from outward.claims.networks.network import NetworkClaim
from outward.errors import InputError, at, require
from outward.kernel.proof.points import Point
from outward.kernel.proof.tree import Proof
from outward.tools.workers import result_of, submit
from outward_trainer.files.certificates import check_with_workers
from outward_trainer.files.tables import NUMBER, heading, read_table
from outward_trainer.properties.prove import prove_by, read_claim, search
from outward_trainer.properties.result_file import write_result
from outward_trainer.prover.budget import Budget, interrupted
from outward_trainer.prover.cluster import CURRENT

HEADINGS = ("onnx|model|net", "vnn|spec|prop", "time|second|limit")


@dataclass(frozen=True)
class Instance:
    name: str
    model: Path
    spec: Path
    seconds: float


def read_instances(path: Path) -> list[Instance]:
    """Paths are relative to the file. A path that is absent is also looked for with `.gz` added, as VNN-COMP has it."""
    instances, taken = [], Counter[str]()
    with at(path):
        rows, columns, width = read_table(path, _starts_the_list), [0, 1, 2], 3
        if rows and (named := _named_columns(rows[0].cells)):
            columns, width = named, len(rows.pop(0).cells)
        require(rows, "it lists no instance; write model.onnx,property.vnnlib,seconds on each row")
        for line, row in rows:
            with at(f"line {line}"):
                whole = len(row) > max(columns) and not any(row[width:]) and all(row[i] for i in columns)
                require(whole, "write model.onnx,property.vnnlib,seconds")
                *files, limit = (row[i] for i in columns)
                usable = NUMBER.fullmatch(limit) and float(limit) >= 0
                require(usable, f"the time limit {limit[:40]!r} is not a number of seconds")
                model, spec = (_located(path.parent / name.replace("\\", "/")) for name in files)
            name = f"{_stem(model)}--{_stem(spec)}"
            taken[name.lower()] += 1
            suffix = f"~{taken[name.lower()]}" if taken[name.lower()] > 1 else ""
            instances.append(Instance(name + suffix, model, spec, float(limit)))
    return instances


def _named_columns(row: list[str]) -> list[int]:
    """Those of the model, the property and the time limit, if the row is a header that names each once."""
    names = ["" if "." in cell else heading(cell) for cell in row]
    found = [[i for i, name in enumerate(names) if re.match(pattern, name)] for pattern in HEADINGS]
    return [i for (i,) in found] if all(len(each) == 1 for each in found) else []


def _starts_the_list(row: list[str]) -> bool:
    """A row that names a file counts however bad it is, so that it is refused and not passed over as a title."""
    instance = re.search(r"\.(onnx|vnnlib)", " ".join(row), re.IGNORECASE) or (row[2:] and NUMBER.fullmatch(row[2]))
    return bool(_named_columns(row) or (instance and not row[0].startswith("#")))


def _located(path: Path) -> Path:
    zipped = path.parent / f"{path.name}.gz"
    return zipped if not path.exists() and zipped.exists() else path


def _stem(path: Path) -> str:
    return re.sub(r"[^\w.-]", "_", Path(path.name.removesuffix(".gz")).stem)[:100]


def run_instances(
    instances: list[Instance],
    folder: Path,
    timeout: float = math.inf,
    arithmetic: Arithmetic | None = None,
    jobs: int = 1,
) -> Iterator[tuple[Instance, outward.Report]]:
    """An instance whose certificate is already in the folder, and decides that very claim, is only checked."""
    require(folder.is_dir() or not folder.exists(), f"{folder}: this is a file; name a folder")
    cluster, run = CURRENT.get(), partial(_run, folder=folder, timeout=timeout, arithmetic=arithmetic)
    pool: Executor
    if cluster and len(instances) >= cluster.jobs:
        pool = ThreadPoolExecutor(cluster.jobs, initializer=CURRENT.set, initargs=(cluster,))
        run = partial(run, searcher=partial(_search_on, cluster.executor))
    elif not cluster and jobs > 1 and len(instances) >= 4 * jobs and "fork" in multiprocessing.get_all_start_methods():
        pool = ProcessPoolExecutor(
            jobs, multiprocessing.get_context("fork"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
        )
    else:
        yield from filter(None, map(partial(run, jobs=jobs), instances))
        return
    with pool:
        yield from filter(None, pool.map(run, instances))


def _search_on(executor: Executor, claim: NetworkClaim, budget: Budget) -> Certificate:
    """A fresh copy of the claim travels, without the graph that it has cached."""
    return Certificate(1, claim, *result_of(submit(executor, _evidence, replace(claim), budget.left())))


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
    searcher: Callable[[NetworkClaim, Budget], Certificate] = search,
) -> tuple[Instance, outward.Report] | None:
    if interrupted():
        return None
    path, seconds = folder / f"{instance.name}.json.gz", min(instance.seconds, timeout)
    try:
        earlier = check_with_workers(path, jobs) if path.exists() else None
        decided = earlier is not None and earlier.verdict in ("holds", "violated")
        if (
            earlier is not None
            and decided
            and earlier.digest == digest(read_claim(instance.model, instance.spec, arithmetic))
        ):
            report = replace(earlier, details=earlier.details | {"resumed": True})
        else:
            report = prove_by(searcher, instance.model, instance.spec, path, arithmetic, Budget(seconds, jobs=jobs))
    except InputError as error:
        report = outward.Report("error", str(path), reason=str(error))
    write_result(folder / f"{instance.name}.result", report, seconds)
    return instance, report
