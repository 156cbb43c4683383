"""`certify accuracy`."""

import argparse

from outward_trainer.cli.questions import add_claim_flags, add_model, add_radius, add_sample_flags, answer

SUMMARY = "certify the robust accuracy of your own classifier or regression"
EXAMPLES = (
    "certify accuracy net.onnx --data test.npz --eps 2/255 -o c.json",
    "certify accuracy net.onnx --data pictures/ --norm l2 --eps 0.5 --by-hash -o c.json",
    "certify accuracy net.onnx --data loans.csv --label repaid --features radii.csv --frozen age -o c.json",
    "certify accuracy net.onnx --data houses.csv --label price --tolerance 20 --eps 0.1 --table t.csv -o c.json",
)
EXTRA = "train"


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_radius(parser)
    add_sample_flags(parser)
    add_claim_flags(parser)


def run(options: argparse.Namespace) -> int:
    from outward_trainer.accuracy.certify import certify_samples

    return answer(options, certify_samples, options.model)
