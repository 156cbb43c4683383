"""Runs the two commands as whole processes, as a user would."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
# A process inherits its parent's peak memory, so a small parent starts the command.
WATCHER = """import os, sys, time
start = time.perf_counter()
usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2]
print([time.perf_counter() - start, usage.ru_maxrss, usage.ru_utime + usage.ru_stime])"""


class Run(NamedTuple):
    reports: list[dict[str, Any]]
    seconds: float
    megabytes: float  # the peak of its largest process
    cpu_seconds: float  # of all its processes


def run(program: str | Path, *arguments: object) -> Run:
    command = [str(Path(sys.executable).parent / program), *map(str, arguments), "--json"]
    output = subprocess.run([sys.executable, "-S", "-c", WATCHER, *command], stdout=subprocess.PIPE, text=True).stdout
    *reports, (seconds, kilobytes, cpu_seconds) = map(json.loads, output.splitlines())
    return Run(reports, seconds, kilobytes / 1024, cpu_seconds)


def table(*headings: str) -> None:
    print()
    row(*headings)
    print("|---" * len(headings) + "|")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
