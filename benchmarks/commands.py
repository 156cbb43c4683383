"""Runs the two commands as whole processes, as a user would."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


class Run(NamedTuple):
    reports: list[dict[str, Any]]
    seconds: float
    megabytes: float  # the peak of its largest process


def run(program: str | Path, *arguments: object) -> Run:
    start = time.perf_counter()
    command = [str(Path(sys.executable).parent / program), *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        reports = [json.loads(line) for line in process.stdout or ()]
        usage = os.wait4(process.pid, 0)[2]
    return Run(reports, time.perf_counter() - start, usage.ru_maxrss / 1024)


def table(*headings: str) -> None:
    print()
    row(*headings)
    print("|---" * len(headings) + "|")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
