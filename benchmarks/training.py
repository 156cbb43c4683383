"""Trains with the defaults, or each of some methods on equal terms, and prints what `check` says of the certificates.

Options that are not listed here go to `certify train`, for every method alike.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from commands import run
from tables import row, table

from outward.tools.cli import cores
from outward_trainer.robust.options import METHODS


def report_of(*command: Any) -> dict[str, Any]:
    (report,) = run(*command).reports
    if report["verdict"] == "error":
        sys.exit(report["reason"])
    return report


def measure(method: str | None, output: Path, subject: list[str], options: list[str]) -> None:
    """`subject` has the flags that training and checking have in common."""
    folder = output / (method or "defaults")
    report_of("certify", "train", *(["--method", method] if method else []), "-o", folder, *subject, *options)
    report = report_of("check", folder / "certificate.json", "--model", folder / "model.onnx", *subject)
    last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
    accuracies = (report["details"]["clean_accuracy"], report["certified"], report["details"]["refuted_accuracy"])
    cells = [folder.name, last["epoch"], f"{last['seconds']:.0f} s", *(f"{accuracy:.2%}" for accuracy in accuracies)]
    row(*cells, report["verdict"], f"{report['seconds']:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist", help="default: Debian's Fashion-MNIST")
    parser.add_argument("--eps", default="0.1")
    parser.add_argument("--holdout", metavar="N", help="certify the last N training images, and not the test set")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=[None], help="default: the trainer's choice")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/training"), help="gets a folder a method")
    terms = parser.add_mutually_exclusive_group()
    terms.add_argument("--train-seconds", default="600", metavar="S", help="for each method (default: 600)")
    terms.add_argument("--epochs", metavar="N", help="equal epochs in place of equal time")
    args, rest = parser.parse_known_args()
    subject = ["--data", args.data, "--eps", args.eps, *(["--holdout", args.holdout] if args.holdout else [])]
    options = [*(["--epochs", args.epochs] if args.epochs else ["--train-seconds", args.train_seconds]), *rest]
    print(f"{' '.join(subject + options)}; {cores()} cores")
    table("method", "epochs", "training", "clean", "certified", "refuted", "verdict", "check")
    for method in args.methods:
        measure(method, args.output, subject, options)


if __name__ == "__main__":
    main()
