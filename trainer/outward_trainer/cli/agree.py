"""`certify agree`."""

import argparse

from outward.interface.commands import add_question_flags
from outward_trainer.cli.flags import PATH, add_flag
from outward_trainer.cli.questions import add_claim_flags, add_model, add_radius, add_sample_flags, answer

SUMMARY = "prove that two models agree within a tolerance, or on their labels"
EXAMPLES = (
    "certify agree net.onnx pruned.onnx --box box.csv --tolerance 0.05 -o c.json",
    "certify agree net.onnx pruned.onnx --box 0:1 --margin 0.1 -o c.json             (on labels)",
    "certify agree net.onnx small.onnx --data test.npz --eps 1/255 -o c.json         (on labels, near each sample)",
)
EXTRA = "train"


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_flag(parser, "other", PATH, "the model to compare it with", metavar="OTHER")
    add_question_flags(parser, "over a box, in place of --data", ("box", "margin", "threshold"))
    add_radius(parser)
    add_sample_flags(parser, required=False)
    add_claim_flags(parser)


def run(options: argparse.Namespace) -> int:
    from outward_trainer.properties.questions import certify_agreement

    return answer(options, certify_agreement, options.model, options.other)
