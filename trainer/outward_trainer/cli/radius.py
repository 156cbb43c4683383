"""`certify radius`."""

import argparse

from outward_trainer.cli.flags import add_flag
from outward_trainer.cli.questions import add_claim_flags, add_model, add_sample_flags, answer
from outward_trainer.options import EXACT_POSITIVE

SUMMARY = "find each sample's largest certified radius, and its smallest refuted one"
EXAMPLES = (
    "certify radius net.onnx --data test.npz --table radii.csv -o c.json",
    "certify radius net.onnx --data loans.csv --label repaid --norm l2 --up-to 5 -o c.json",
)
EXTRA = "train"


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    meaning = "the greatest radius to try (default: one that spans the range, or else the data)"
    add_flag(parser, "--up-to", EXACT_POSITIVE, meaning, metavar="R")
    add_sample_flags(parser)
    add_claim_flags(parser)


def run(options: argparse.Namespace) -> int:
    from outward_trainer.accuracy.certify import certify_samples

    return answer(options, certify_samples, options.model, each_radius=True)
