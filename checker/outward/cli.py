"""The `check` command."""

import argparse
import io
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from outward.report import Report

EXAMPLES = """examples:
  check a.json --model net.onnx --spec prop.vnnlib
  check c.json --system pendulum.toml --json
  check certificates/

exit status: 0 holds, 1 unproven, 2 error, 3 violated; the highest, for several files"""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def prepare_process() -> None:
    """One BLAS thread for each process, since the work is shared among processes; and no crash on an ASCII terminal."""
    for variable in ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def show(report: Report, as_json: bool) -> None:
    stream = sys.stderr if report.verdict == "error" and not as_json else sys.stdout
    print(report.to_json() if as_json else report, file=stream, flush=True)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "check",
        description="Check certificates. Nothing in them is believed.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("artifacts", nargs="+", type=Path, metavar="ARTIFACT", help="a .json or .json.gz, or a folder")
    parser.add_argument("--model", metavar="M.onnx", help="demand that the claim is about this model")
    parser.add_argument("--spec", metavar="P.vnnlib", help="demand that the claim is this property")
    parser.add_argument("--system", metavar="S.toml", help="demand that the claim is about this system")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each certificate")
    parser.add_argument("--jobs", type=positive, default=cores(), metavar="N", help="processes (default: every core)")
    options = parser.parse_args(arguments)
    prepare_process()
    verdicts: Counter[str] = Counter()
    status = 0
    try:
        for report in _reports(options):
            show(report, options.json)
            verdicts[report.verdict] += 1
            status = max(status, report.exit_code)
    except KeyboardInterrupt:
        return 130
    if verdicts.total() > 1 and not options.json:
        print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return status


def _reports(options: argparse.Namespace) -> Iterator[Report]:
    from outward.checking import check

    paths: list[Path] = []
    for path in options.artifacts:
        inside = sorted([*path.rglob("*.json"), *path.rglob("*.json.gz")]) if path.is_dir() else [path]
        if not inside:
            yield Report("error", str(path), reason=f"{path}: the folder holds no .json or .json.gz file")
        paths += inside
    run = partial(check, model=options.model, spec=options.spec, system=options.system)
    if len(paths) < 4 * options.jobs or options.jobs == 1:
        yield from map(partial(run, jobs=options.jobs), paths)
        return
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    with ProcessPoolExecutor(options.jobs) as pool:
        try:
            yield from pool.map(run, paths)
        except BrokenExecutor:
            yield Report("error", "", reason="a worker died, so not every certificate was checked")
