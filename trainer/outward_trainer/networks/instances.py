"""Runs a VNN-COMP `instances.csv`: a model, a property and a time limit on each row."""

import csv
import io
import math
import multiprocessing
import re
import signal
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import outward
from outward.claims.network import Arithmetic
from outward.errors import InputError, at, require
from outward.formats.certificate import digest
from outward.formats.files import read_text
from outward_trainer.networks.prove import prove, read_claim
from outward_trainer.networks.result_file import write_result
from outward_trainer.search.budget import interrupted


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
        reader = csv.reader(io.StringIO(read_text(path), newline=""), skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
        except csv.Error as error:
            raise InputError(f"line {reader.line_num}: {error}") from None
        if rows and len(rows[0][1]) >= 3 and not any(re.search(r"[.0-9]", cell) for cell in rows[0][1]):
            del rows[0]  # a header
        require(rows, "it lists no instance")
        for line, row in rows:
            with at(f"line {line}"):
                require(len(row) >= 3 and not any(row[3:]), "write model.onnx,property.vnnlib,seconds with two commas")
                require(
                    re.fullmatch(r"[0-9]*\.?[0-9]+", row[2]), f"the time limit {row[2]!r} is not a number of seconds"
                )
                model, spec = (_located(path.parent / name.replace("\\", "/")) for name in row[:2])
            name = f"{_stem(model)}--{_stem(spec)}"
            taken[name.lower()] += 1
            suffix = f"~{taken[name.lower()]}" if taken[name.lower()] > 1 else ""
            instances.append(Instance(name + suffix, model, spec, float(row[2])))
    return instances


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
    together = jobs > 1 and len(instances) >= 4 * jobs and "fork" in multiprocessing.get_all_start_methods()
    run = partial(_run, folder=folder, timeout=timeout, arithmetic=arithmetic, jobs=1 if together else jobs)
    if not together:
        yield from filter(None, map(run, instances))
        return
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(jobs, context, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        yield from filter(None, pool.map(run, instances))


def _run(
    instance: Instance, folder: Path, timeout: float, arithmetic: Arithmetic | None, jobs: int
) -> tuple[Instance, outward.Report] | None:
    if interrupted():
        return None
    path, seconds = folder / f"{instance.name}.json.gz", min(instance.seconds, timeout)
    try:
        earlier = outward.check(path, jobs=jobs) if path.exists() else None
        decided = earlier is not None and earlier.verdict in ("holds", "violated")
        if (
            earlier is not None
            and decided
            and earlier.digest == digest(read_claim(instance.model, instance.spec, arithmetic))
        ):
            report = replace(earlier, details=earlier.details | {"resumed": True})
        else:
            report = prove(instance.model, instance.spec, path, timeout=seconds, arithmetic=arithmetic, jobs=jobs)
    except InputError as error:
        report = outward.Report("error", str(path), reason=str(error))
    write_result(folder / f"{instance.name}.result", report, seconds)
    return instance, report
