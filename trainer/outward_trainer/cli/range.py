"""`certify range`."""

import argparse

from outward.interface.commands import add_question_flags
from outward_trainer.cli.questions import add_claim_flags, add_model, answer

SUMMARY = "bound a model's outputs over a box, with a witness near each bound"
EXAMPLES = (
    "certify range net.onnx --box box.csv -o c.json",
    "certify range net.onnx --box 0:1,-2:2 --bounds 0:100 -o c.json      (proves or refutes those)",
)
EXTRA = "train"


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_question_flags(parser, "the question", ("box", "bounds"))
    add_claim_flags(parser)


def run(options: argparse.Namespace) -> int:
    from outward_trainer.properties.questions import certify_range

    return answer(options, certify_range, options.model, box=None)
