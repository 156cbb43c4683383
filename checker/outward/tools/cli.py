"""The commands `check` and `check-proved`."""

import argparse
import io
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import fields
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from outward import __version__
from outward.errors import require
from outward.layout import printable
from outward.report import Report
from outward.tools.console import crash_in_words, exit_status, show, ticking
from outward.tools.question_flags import add_question_flags

EXAMPLES = """examples:
  check a.json --model net.onnx --spec prop.vnnlib
  check c.json --system pendulum.toml --json
  check run/certificate.json --model run/model.onnx --data test.npz --eps 2/255 --at-least 0.8
  check r.json --model net.onnx --box box.csv --bounds 0:100
  check a.json --explain
  check certificates/ --timeout 60
  check certificates/ --scheduler tcp://127.0.0.1:8786

exit status: 0 holds, 1 unproven, 2 error, 3 violated; the highest, for several files"""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def seconds(text: str) -> float:
    if not float(text) >= 0:
        raise argparse.ArgumentTypeError("it must be at least 0")
    return float(text)


class _Once(argparse.Action):
    """A second file must not take the place of the first, which would then be demanded of nothing."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        if getattr(namespace, self.dest, values) != values:
            raise argparse.ArgumentError(self, "give it once; to demand several, run one check for each")
        setattr(namespace, self.dest, values)


def add_demands(parser: argparse.ArgumentParser) -> None:
    """A flag for each field of `Demands`. One that is not given is left out of the namespace."""
    about = parser.add_argument_group("demand that the claim is about", argument_default=argparse.SUPPRESS)
    about.add_argument("--model", action="append", metavar="M.onnx", help="this model; repeat it for several")
    about.add_argument("--spec", action=_Once, metavar="P.vnnlib", help="this property")
    about.add_argument("--system", action=_Once, metavar="S.toml", help="this system")
    default = "default: the one that --spec declares, or else that of `certify`"
    about.add_argument("--arithmetic", choices=["real", "float32"], help=f"this arithmetic ({default})")
    about.add_argument(
        "--data", action=_Once, metavar="PATH", help="these samples: an .npz, a .csv, a folder, or `digits`"
    )
    about.add_argument("--eps", metavar="R", help="this radius, read exactly: 0.1, or 8/255")
    about.add_argument("--divisor", metavar="D", help="the images of --data over D (default: 255 for uint8)")
    clipping = about.add_mutually_exclusive_group()
    ends = ("LOW", "HIGH")
    clipping.add_argument(
        "--range", dest="valid_range", nargs=2, metavar=ends, help="this range (default for images: 0 1)"
    )
    clipping.add_argument("--unclipped", dest="valid_range", action="store_const", const=None, help="no range")
    about.add_argument("--holdout", type=positive, metavar="N", help="the last N training images of --data")
    accuracy = "and certifies this fraction of them; it needs --model, --data and --eps"
    about.add_argument("--at-least", metavar="FRACTION", help=accuracy)
    add_question_flags(parser, "and about this question, as it was put to `certify`")


def given_demands(options: argparse.Namespace) -> dict[str, Any]:
    from outward.demands import Demands

    demands = {field.name: getattr(options, field.name) for field in fields(Demands) if field.name in options}
    Demands(**demands).require_consistent()  # once, and not for each certificate
    return demands


def prepare_process() -> None:
    """One BLAS thread for each process, since the work is split among processes; and no crash on an ASCII terminal."""
    for variable in ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def main_proved(arguments: Sequence[str] | None = None) -> int:
    return main(arguments, proved=True)


def main(arguments: Sequence[str] | None = None, proved: bool = False) -> int:
    prepare_process()
    name, how = ("check-proved", " with the checker that is proved sound in Coq") if proved else ("check", "")
    parser = argparse.ArgumentParser(
        name,
        description=f"Check certificates{how}. Nothing in them is believed.",
        epilog=EXAMPLES.replace("  check ", f"  {name} "),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    files = "a .json or .json.gz file from `certify`, or a folder of them"
    parser.add_argument("artifacts", nargs="+", type=Path, metavar="CERTIFICATE", help=files)
    add_demands(parser)
    parser.add_argument("--timeout", type=seconds, metavar="S", help="give up on a certificate after S seconds")
    style = parser.add_mutually_exclusive_group()
    style.add_argument("--explain", action="store_true", help="also print the whole claim and its assumptions")
    style.add_argument("--json", action="store_true", help="print one JSON object for each certificate")
    parser.add_argument("--jobs", type=positive, default=cores(), metavar="N", help="processes (default: every core)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster, whose workers you then trust")
    parser.add_argument("--version", action="version", version=f"outward {__version__}")
    options = parser.parse_args(arguments, argparse.Namespace(proved=proved))
    return exit_status(partial(_check_all, options), options.json)


def _check_all(options: argparse.Namespace) -> int:
    verdicts: Counter[str] = Counter()
    status = 0
    for report in _with_progress(_reports(options)):
        if verdicts and not options.json:
            print()
        show(report, options.json, "this refutes nothing: ask its author for a complete proof")
        if options.explain and report.digest:
            _explain(report, given_demands(options))
        verdicts[report.verdict] += 1
        status = max(status, report.exit_code)
    if verdicts.total() > 1 and not options.json:
        print("\n" + ", ".join(f"{number} {verdict}" for verdict, number in verdicts.most_common()))
    return status


def _with_progress(reports: Iterator[Report]) -> Iterator[Report]:
    for number in count(1):
        with ticking(f"checking certificate {number}"):
            if (report := next(reports, None)) is None:
                return
        yield report


def _explain(report: Report, demands: dict[str, Any]) -> None:
    from outward.certificate.document import digest, parse_certificate
    from outward.demands import Demands
    from outward.files import read_text
    from outward.tools.explanation import explanation

    claim = parse_certificate(read_text(report.path)).claim
    require(digest(claim) == report.digest, f"{report.path}: it changed while it was checked")
    if getattr(claim, "sha256", None):
        claim = Demands(**demands).read().completed(claim)
    for heading, lines in explanation(claim).items():
        print(f"  the claim {heading}:", *map(printable, lines), sep="\n    ")


def _reports(options: argparse.Namespace) -> Iterator[Report]:
    """One for each certificate, in order. With many, each goes whole to a worker; with few, each is divided."""
    from outward.tools.checking import check_by, check_each
    from outward.tools.workers import dask_cluster, process_pool

    keywords, paths = given_demands(options) | {"timeout": options.timeout}, list[Path]()
    for path in options.artifacts:
        inside = _certificates_in(path) if path.is_dir() else [path]
        if not inside:
            yield Report("error", str(path), reason=f"{path}: the folder holds no .json or .json.gz file")
        paths += inside
    judge = _proved_judge(options.timeout) if options.proved else None
    with ExitStack() as stack:
        executor, jobs = None, options.jobs
        if options.scheduler:
            executor, jobs = stack.enter_context(dask_cluster(options.scheduler))
        many = len(paths) >= (2 if judge else 4 * jobs)  # the proved checker does not divide one certificate
        # A time limit needs a process to kill, and a cluster's workers may not start one.
        has_workers = options.timeout is None if executor else jobs > 1
        if many and has_workers:
            executor = executor or stack.enter_context(process_pool(jobs))
            yield from check_each(paths, executor, jobs, judge=judge, **keywords)
            return
        for path in paths:
            try:
                report = check_by(judge, path, **keywords, jobs=jobs, executor=executor)
            except Exception as error:  # the other certificates still get their verdicts
                report = Report("error", str(path), reason=f"{path}: {crash_in_words(error)}")
            yield report


def _proved_judge(timeout: float | None) -> Any:
    from outward.proved.claims import judge
    from outward.proved.engine import Engine

    return partial(judge, Engine(timeout))


def _certificates_in(top: Path) -> list[Path]:
    """Nothing is passed over in silence: not upper case, a linked folder, nor one that cannot be listed."""
    found, seen, unlisted = list[Path](), set(), list[OSError]()
    for folder, inner, names in os.walk(top, onerror=unlisted.append, followlinks=True):
        inner.sort()
        if (real := os.path.realpath(folder)) in seen:
            inner.clear()
            continue
        seen.add(real)
        found += [Path(folder, name) for name in names if name.lower().endswith((".json", ".json.gz"))]
    return sorted(found + [Path(error.filename) for error in unlisted])  # to check those is an error
