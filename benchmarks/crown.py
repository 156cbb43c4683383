"""Whole instances beside α,β-CROWN, on one core each. Our time includes writing the certificate and checking it.

Neither side's start-up is counted: each instance runs in a fork of a process that has already decided a small one.
"""

import argparse
import gzip
import multiprocessing
import signal
import sys
import time
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
from commands import add_parts
from networks import SUITES, source_of
from peers import absent, compare, heading
from tables import row
from threadpoolctl import threadpool_limits

from outward.report import EXIT_CODES
from outward_trainer.cli.main import main as certify
from outward_trainer.properties.instance_list import Instance, read_instances

Verifier = Callable[[str, Path, Path, float], str]
DECIDED = ("holds", "violated")


class Outcome(NamedTuple):
    verdict: str
    seconds: float


def ours(suite: str, model: Path, spec: Path, seconds: float) -> str:
    status = certify(["prove", str(model), str(spec), "-o", "a.json", "--jobs", "1", "--timeout", str(seconds)])
    return next(verdict for verdict, code in EXIT_CODES.items() if code == status)


def timed(verifier: Verifier, suite: str, instance: Instance, seconds: float, folder: Path) -> Outcome:
    """Both sides read plain files, in a folder of their own."""
    model, spec = (_unpacked(path, folder) for path in (instance.model, instance.spec))
    printed = StringIO()
    with chdir(folder), redirect_stdout(printed), redirect_stderr(printed):
        start = time.process_time()
        try:
            verdict = verifier(suite, model, spec, seconds)
        except Exception as error:
            verdict = f"error: {type(error).__name__}: {error}".splitlines()[0][:200]
        return Outcome(verdict, time.process_time() - start)


def _unpacked(path: Path, folder: Path) -> Path:
    copy = folder / path.name.removesuffix(".gz")
    copy.write_bytes(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    return copy


def forked(verifier: Verifier, suite: str, instance: Instance, seconds: float) -> Outcome:
    """The limit is the same for both: a verdict that comes later is no verdict."""
    results, sender = multiprocessing.Pipe()

    def work() -> None:
        signal.setitimer(signal.ITIMER_PROF, seconds + 1)  # ends the process
        sender.send(timed(verifier, suite, instance, seconds, Path(folder)))

    with TemporaryDirectory() as folder:
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        child.join()
    outcome = results.recv() if results.poll() else Outcome("unproven", seconds)
    return outcome if outcome.seconds <= seconds else Outcome("unproven", seconds)


def instances_of(suite: str, count: int) -> list[Instance]:
    """Evenly spaced ones."""
    listed = read_instances(source_of(suite) / "instances.csv")
    count = min(count, len(listed))
    return [listed[(2 * number + 1) * len(listed) // (2 * count)] for number in range(count)]


def side_by_side(peer: Verifier, suite: str, count: int, seconds: float) -> None:
    pairs = []
    for instance in instances_of(suite, count):
        theirs, own = (forked(verifier, suite, instance, seconds) for verifier in (peer, ours))
        print(suite, instance.name, theirs, own, file=sys.stderr, flush=True)
        assert {theirs.verdict, own.verdict} != set(DECIDED), f"the verdicts on {instance.name} contradict each other"
        pairs.append((theirs, own))
    decided = [sum(outcome.verdict in DECIDED for outcome in side) for side in zip(*pairs, strict=True)]
    failed = sum(theirs.verdict.startswith("error") for theirs, _ in pairs)
    work = f"{suite}, {len(pairs)} instances"
    note = f"it decides {decided[0]}, and we {decided[1]}" + f"; it fails to run on {failed}" * bool(failed)
    both = [(theirs.seconds, own.seconds) for theirs, own in pairs if theirs.verdict == own.verdict in DECIDED]
    if both:
        compare(work, "α,β-CROWN", *map(sum, zip(*both, strict=True)), 2, note)
    else:
        row(work, "α,β-CROWN", "", "", "", "", note)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_parts(parser, SUITES)
    parser.add_argument("--instances", type=int, default=4, metavar="N", help="of each suite (default: 4)")
    parser.add_argument("--timeout", type=float, default=30, metavar="S", help="for each instance (default: 30)")
    options = parser.parse_args()
    heading()
    if not absent("whole instances", "abcrown", "onnx2pytorch"):
        import crown_peer

        torch.set_num_threads(1)
        crown_peer.load()
        torch.optim.Adam([torch.zeros(1)])  # torch imports much for its first optimiser
        with threadpool_limits(1):
            for side in (crown_peer.decide, ours):
                with TemporaryDirectory() as scratch:
                    timed(side, "safenlp", instances_of("safenlp", 12)[0], 2, Path(scratch))
            for name in options.parts:
                side_by_side(crown_peer.decide, name, options.instances, options.timeout)
