"""The flags of the commands that ask about samples or about a box, and how each of them runs."""

import argparse
from collections.abc import Callable
from typing import Any

from outward.interface.commands import OF_SAMPLES, Report, add_question_flags, show
from outward_trainer.cli.flags import ARITHMETIC, DATA, PATH, add_flag, add_search_flags, add_switch
from outward_trainer.options import EXACT, EXACT_POSITIVE
from outward_trainer.prover.budget import stopping_on_interrupt

SEARCH_KEYWORDS = ("table", "up_to", "by_hash", "timeout", "jobs")


def add_model(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "model", PATH, "M.onnx, with any normalisation inside it", metavar="MODEL")


def add_radius(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "--eps", EXACT, "the radius, read exactly: 0.1, or 8/255", metavar="R")


def add_sample_flags(parser: argparse.ArgumentParser, required: bool = True) -> None:
    data = "a .csv file, an .npz with x_test and y_test, a folder of pictures or of IDX or CIFAR-10 files, or `digits`"
    add_flag(parser, "--data", DATA, data, required=required)
    add_flag(parser, "--divisor", EXACT_POSITIVE, "the model sees the images over X (default: 255 for uint8)")
    clipping = parser.add_mutually_exclusive_group()
    absent: dict[str, Any] = {"dest": "valid_range", "default": argparse.SUPPRESS}
    meaning = "of every input (default: 0 1 for images, and none for a table)"
    clipping.add_argument("--range", help=meaning, nargs=2, metavar=("LOW", "HIGH"), **absent)
    clipping.add_argument("--unclipped", action="store_const", const=None, help="inputs have no range", **absent)
    add_flag(parser, "--table", PATH, "also write each sample's result", metavar="T.csv")
    add_question_flags(parser, "the samples, and how they may change", OF_SAMPLES)


def add_claim_flags(parser: argparse.ArgumentParser, arithmetic: str = "float32") -> None:
    add_flag(parser, "--arithmetic", ARITHMETIC, "of the claim", arithmetic)
    add_switch(parser, "--by-hash", "name the model and the data by SHA-256; `check` then needs those files")
    add_search_flags(parser)


def answer(options: argparse.Namespace, certify: Callable[..., Report], *models: Any, **defaults: Any) -> int:
    """Passes each flag that was given to `certify` as a keyword, and prints the report."""
    from outward_trainer.files.inputs import QUESTION_KEYWORDS

    given = {name: value for name, value in vars(options).items() if name in QUESTION_KEYWORDS + SEARCH_KEYWORDS}
    with stopping_on_interrupt():
        report = certify(*models, output=options.output, progress=True, **defaults | given)
    show(report, options.json)
    return report.exit_code
