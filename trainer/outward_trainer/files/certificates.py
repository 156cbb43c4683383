"""Writes a certificate, and takes the verdict on it from the checker."""

import gzip
import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import outward
from outward.certificate.codec import encode
from outward.certificate.document import Certificate
from outward.errors import require
from outward.files import PathLike
from outward.tools.console import ticking
from outward_trainer.files.atomic import write_atomically
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.cluster import CURRENT


def write_certificate(path: PathLike, certificate: Certificate) -> None:
    data = (json.dumps(encode(certificate), allow_nan=False) + "\n").encode()
    write_atomically(path, gzip.compress(data, 6, mtime=0) if Path(path).suffix.lower() == ".gz" else data)


def require_usable_output(output: PathLike, *inputs: PathLike) -> None:
    """Found out before the search, so that neither the work nor an input is lost."""
    target = Path(output).resolve()
    require(all(target != Path(path).resolve() for path in inputs), f"{output}: the output would replace an input")
    require(not target.is_dir(), f"{output}: this is a folder; name a file")
    require(next(p for p in target.parents if p.exists()).is_dir(), f"{output}: its folder is a file")


def check_with_workers(path: PathLike, jobs: int) -> outward.Report:
    executor, jobs = CURRENT.get() or (None, jobs)
    return outward.check(path, jobs=jobs, executor=executor)


def publish(path: PathLike, certificate: Certificate, budget: Budget, **details: Any) -> outward.Report:
    seconds = round(time.monotonic() - budget.start, 3)
    write_certificate(path, replace(certificate, provenance=certificate.provenance | {"search_seconds": str(seconds)}))
    with ticking("checking", budget.progress):
        report = check_with_workers(path, budget.jobs)
    return replace(report, details=report.details | details | {"search_seconds": seconds})
