"""Processor time and peak memory of each command and Python call, on a small input, a usual one and one ten times that.

A command is a whole process, start-up included. A call runs in a fork of a process that has its modules loaded, and its
memory is what it adds to that. Each has one job and one thread. `workloads.py` makes the inputs, which stay in the
output folder. A row names its result unless that is `holds`.
"""

import argparse
import contextlib
import multiprocessing
import resource
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
from commands import ROOT, add_parts, run
from tables import duration, row, table
from threadpoolctl import threadpool_limits
from workloads import WORKLOADS, Call, Command, Workload

import outward
from outward.proved.engine import program

SIZES = ("small", "usual", "large")


class Cost(NamedTuple):
    cpu_seconds: float
    megabytes: float
    result: str

    def __str__(self) -> str:
        remark = "" if self.result in ("", "holds", "unsat") else f" (**{self.result}**)"
        return f"{duration(self.cpu_seconds)}, {self.megabytes:,.0f} MB{remark}"


def cost_of_command(command: Command) -> Cost | str:
    if command.words[0] == "check-proved" and not program().is_file():
        return "not built"
    if command.writes:  # or the command would also check its earlier output, or resume from it
        shutil.rmtree(command.writes, ignore_errors=True)
        Path(command.writes).unlink(missing_ok=True)
    done = run(*command.words, as_json=command.as_json)
    if not done.lines:
        result = "no output"
    elif command.as_json:
        result = ", ".join(sorted({report["verdict"] for report in done.reports}))
    else:
        result = done.lines[0] if "verify" in command.words else ""
    return Cost(done.cpu_seconds, done.megabytes, result)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def cost_here(work: Callable[[], object]) -> Cost:
    """It runs in an empty folder, where it may write."""
    with TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        before, start = peak_megabytes(), time.process_time()
        result = work()
        seconds = time.process_time() - start
    return Cost(seconds, peak_megabytes() - before, result.verdict if isinstance(result, outward.Report) else "")


def cost_of_call(call: Call) -> Cost | str:
    results, sender = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=lambda: sender.send(cost_here(call.work)))
    child.start()
    child.join()
    return results.recv() if results.poll() else "**failed**"


def measure(workload: Workload, sizes: Sequence[str], only: Sequence[str], top: Path) -> None:
    """Prints the workload's rows. A command that is not chosen still runs if the file that it writes is missing."""
    rows = defaultdict[str, dict[str, object]](dict)
    for size, count in zip(SIZES, workload.counts, strict=False):
        if size not in sizes:
            continue
        (folder := top / workload.name / str(count)).mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        with contextlib.chdir(folder):
            for task in workload.tasks(folder, count):
                is_chosen = any(text in task.name for text in only)
                if is_chosen and isinstance(task, Command):
                    rows[task.name][size] = cost_of_command(task)
                elif is_chosen:
                    if not rows[task.name]:
                        cost_here(task.work)  # loads the modules that it needs
                    rows[task.name][size] = cost_of_call(task)
                elif isinstance(task, Command) and task.is_read_later and not Path(task.writes).exists():
                    cost_of_command(task)
    if rows:
        counts = {size: f"**{count:,}**" for size, count in zip(SIZES, workload.counts, strict=False) if count}
        for name, cells in ({f"**{workload.counted}**": counts} | rows).items():
            row(name, *(cells.get(size, "") for size in sizes))


def main() -> None:
    workloads = {workload.name: workload for workload in WORKLOADS}
    parser = argparse.ArgumentParser(description=__doc__)
    add_parts(parser, workloads)
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="the rows whose names have such a text")
    parser.add_argument("--sizes", nargs="+", default=SIZES, choices=SIZES, help="default: all three")
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "build" / "breadth")
    options = parser.parse_args()
    torch.set_num_threads(1)
    table("work", *options.sizes)
    with threadpool_limits(1):
        for name in options.parts:
            measure(workloads[name], options.sizes, options.only, options.output.resolve())


if __name__ == "__main__":
    main()
