"""`certify monotone`."""

import argparse

from outward.interface.commands import add_question_flags
from outward_trainer.cli.questions import add_claim_flags, add_model, answer

SUMMARY = "prove that an output never falls, or never rises, as one input rises"
EXAMPLES = (
    "certify monotone net.onnx --box box.csv --increasing income -o c.json",
    "certify monotone net.onnx --box 0:1 --decreasing 2 --tolerance 0.001 --arithmetic float32 -o c.json",
)
EXTRA = "train"


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_question_flags(parser, "the question", ("box", "increasing", "decreasing", "output_index", "step", "tolerance"))
    add_claim_flags(parser, "real")


def run(options: argparse.Namespace) -> int:
    from outward_trainer.properties.questions import certify_monotone

    return answer(options, certify_monotone, options.model, box=None)
