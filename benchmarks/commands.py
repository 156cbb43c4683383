"""What the scripts have in common: their parts, their inputs in ../shared, and Outward's commands as processes."""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
# A process inherits its parent's peak memory, so a small parent starts the command.
WATCHER = """import os, sys, time
start = time.perf_counter()
usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2]
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)"""


class Run(NamedTuple):
    lines: list[str]  # that it printed
    seconds: float
    cpu_seconds: float  # of all its processes
    megabytes: float  # the peak of its largest process

    @property
    def reports(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.lines]


def run(program: str | Path, *arguments: object, as_json: bool = True) -> Run:
    """`program` is sought beside this Python first."""
    found = shutil.which(program, path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    if not found:
        sys.exit(f"{program} is not installed")
    command = [found, *map(str, arguments), *["--json"] * as_json]
    output = subprocess.run([sys.executable, "-S", "-c", WATCHER, *command], stdout=subprocess.PIPE, text=True).stdout
    *lines, usage = output.splitlines()
    return Run(lines, *map(float, usage.split()))


def expected_cases(folder: Path) -> list[dict[str, str]]:
    """The rows of a folder's `expected.csv`, which names each of its cases and the right answer."""
    return list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))


def add_parts(parser: argparse.ArgumentParser, parts: Collection[str], left_out: Collection[str] = ()) -> None:
    """The script's positional arguments, `parts`. By default it runs all but those `left_out`."""

    def known(name: str) -> str:
        if name not in parts:
            raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(parts)}")
        return name

    meaning = f"of {', '.join(parts)} (default: all{' but ' * bool(left_out)}{' and '.join(left_out)})"
    parser.add_argument("parts", nargs="*", type=known, default=[p for p in parts if p not in left_out], help=meaning)
