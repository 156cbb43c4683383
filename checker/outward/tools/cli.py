"""The `check` command."""

import argparse
import io
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from outward import __version__
from outward.errors import require
from outward.report import Report, printable
from outward.tools.console import exit_status, show, ticking

EXAMPLES = """examples:
  check a.json --model net.onnx --spec prop.vnnlib
  check c.json --system pendulum.toml --json
  check run/certificate.json --model run/model.onnx --at-least 0.8
  check a.json --explain
  check certificates/
  check certificates/ --scheduler tcp://127.0.0.1:8786

exit status: 0 holds, 1 unproven, 2 error, 3 violated; the highest, for several files"""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError("it must be from 0 to 1")
    return float(text)


def add_own_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="M.onnx", help="demand that the claim is about this model")
    parser.add_argument("--spec", metavar="P.vnnlib", help="demand that the claim is this property")
    parser.add_argument("--system", metavar="S.toml", help="demand that the claim is about this system")


def prepare_process() -> None:
    """One BLAS thread for each process, since the work is shared among processes; and no crash on an ASCII terminal."""
    for variable in ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "check",
        description="Check certificates. Nothing in them is believed.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("artifacts", nargs="+", type=Path, metavar="ARTIFACT", help="a .json or .json.gz, or a folder")
    add_own_files(parser)
    parser.add_argument("--at-least", type=share, default=0, metavar="SHARE", help="demand this certified accuracy")
    style = parser.add_mutually_exclusive_group()
    style.add_argument("--explain", action="store_true", help="also print the whole claim and its assumptions")
    style.add_argument("--json", action="store_true", help="print one JSON object for each certificate")
    parser.add_argument("--jobs", type=positive, default=cores(), metavar="N", help="processes (default: every core)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster, whose workers you then trust")
    parser.add_argument("--version", action="version", version=f"outward {__version__}")
    options = parser.parse_args(arguments)
    prepare_process()
    return exit_status(partial(_check_all, options), options.json)


def _check_all(options: argparse.Namespace) -> int:
    verdicts: Counter[str] = Counter()
    status, reports = 0, _reports(options)
    while True:
        with ticking(f"checking certificate {verdicts.total() + 1}"):
            if (report := next(reports, None)) is None:
                break
        if report and report.certified < options.at_least:
            reason = f"the claim holds, but it certifies less than the {options.at_least} demanded"
            advice = "train for robustness, or certify again with a longer --timeout if images are undecided"
            report = replace(report, verdict="unproven", reason=reason, next_step=advice)
        show(report, options.json, "this refutes nothing: ask its author for a complete proof")
        if options.explain and report.verdict != "error":
            _explain(report)
        verdicts[report.verdict] += 1
        status = max(status, report.exit_code)
    if verdicts.total() > 1 and not options.json:
        print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return status


def _explain(report: Report) -> None:
    from outward.certificate.document import digest, parse_certificate
    from outward.files import read_text
    from outward.tools.explanation import explanation

    claim = parse_certificate(read_text(report.path)).claim
    require(digest(claim) == report.digest, f"{report.path}: it changed while it was checked")
    for heading, lines in explanation(claim).items():
        print(f"  the claim {heading}:", *map(printable, lines), sep="\n    ")


def _reports(options: argparse.Namespace) -> Iterator[Report]:
    from outward.tools.workers import dask_cluster
    from outward.verdict import check, check_each

    paths: list[Path] = []
    for path in options.artifacts:
        inside = sorted([*path.rglob("*.json"), *path.rglob("*.json.gz")]) if path.is_dir() else [path]
        if not inside:
            yield Report("error", str(path), reason=f"{path}: the folder holds no .json or .json.gz file")
        paths += inside
    own = {"model": options.model, "spec": options.spec, "system": options.system}
    with ExitStack() as stack:
        executor, jobs = None, options.jobs
        if options.scheduler:
            executor, jobs = stack.enter_context(dask_cluster(options.scheduler))
        if len(paths) < 4 * jobs or (jobs == 1 and not executor):
            yield from (check(path, **own, jobs=jobs, executor=executor) for path in paths)
            return
        from concurrent.futures import ProcessPoolExecutor

        yield from check_each(paths, executor or stack.enter_context(ProcessPoolExecutor(jobs)), jobs, **own)
