"""Trains each method on equal terms, and prints one table of what `check` says about its certificate.

Options that are not listed here go to `certify train`, for every method alike.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from outward.tools.cli import cores
from outward_trainer.robust.options import METHODS

TRAIN = [sys.executable, "-m", "outward_trainer.robust.command"]
CHECK = [sys.executable, "-c", "import sys, outward.tools.cli; sys.exit(outward.tools.cli.main())"]


def report_of(command: list[str]) -> dict[str, Any]:
    output = subprocess.run([*command, "--json"], stdout=subprocess.PIPE, text=True).stdout
    if not output:
        sys.exit(f"no report came from: {' '.join(command)}")
    report = json.loads(output)
    if report["verdict"] == "error":
        sys.exit(report["reason"])
    return report


def row(method: str, folder: Path, options: list[str]) -> str:
    report_of([*TRAIN, "--method", method, "-o", str(folder), *options])
    report = report_of([*CHECK, str(folder / "certificate.json")])
    last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
    shares = (report["details"]["clean_accuracy"], report["certified"], report["details"]["refuted_accuracy"])
    cells = [method, last["epoch"], f"{last['seconds']:.0f} s", *(f"{share:.2%}" for share in shares)]
    return f"| {' | '.join(map(str, cells))} | {report['verdict']} | {report['seconds']:.1f} s |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist", help="default: Debian's Fashion-MNIST")
    parser.add_argument("--eps", default="0.1")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["ibp", "sabr", "taps", "staps", "zonotope"])
    parser.add_argument("-o", "--output", type=Path, default=Path("build/training"), help="gets a folder a method")
    terms = parser.add_mutually_exclusive_group()
    terms.add_argument("--train-seconds", default="600", metavar="S", help="for each method (default: 600)")
    terms.add_argument("--epochs", metavar="N", help="equal epochs in place of equal time")
    args, rest = parser.parse_known_args()
    budget = ["--epochs", args.epochs] if args.epochs else ["--train-seconds", args.train_seconds]
    options = ["--data", args.data, "--eps", args.eps, *budget, *rest]
    print(f"{' '.join(options)}; {cores()} cores\n")
    print("| method | epochs | training | clean | certified | refuted | verdict | check |\n" + "|---" * 8 + "|")
    for method in args.methods:
        print(row(method, args.output / method, options), flush=True)


if __name__ == "__main__":
    main()
