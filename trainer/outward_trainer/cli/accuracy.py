"""`certify accuracy`."""

import argparse

from outward.tools.console import show
from outward_trainer.cli.flags import (
    ARITHMETIC,
    DATA,
    PATH,
    add_flag,
    add_search_flags,
)
from outward_trainer.options import EXACT, EXACT_POSITIVE
from outward_trainer.prover.budget import stopping_on_interrupt

SUMMARY = "certify the robust accuracy of your own classifier"
EXAMPLES = (
    "certify accuracy net.onnx --data test.npz --eps 2/255 -o c.json",
    "certify accuracy net.onnx --data table.npz --eps 0.01 --unclipped -o c.json",
)
EXTRA = "train"


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "model", PATH, "M.onnx, with any normalisation inside it", metavar="MODEL")
    data = "an .npz file with x_test and y_test, a folder of IDX or CIFAR-10 files, or `digits`"
    add_flag(parser, "--data", DATA, data, required=True)
    add_flag(parser, "--eps", EXACT, "the radius, read exactly: 0.1, or 8/255", required=True, metavar="R")
    add_flag(parser, "--divisor", EXACT_POSITIVE, "the model sees the images over X (default: 255 for uint8)")
    clipping = parser.add_mutually_exclusive_group()
    add_flag(clipping, "--range", EXACT, "of an input", (0, 1), nargs=2, metavar=("LOW", "HIGH"))
    clipping.add_argument("--unclipped", dest="range", action="store_const", const=None, help="inputs have no range")
    add_flag(parser, "--arithmetic", ARITHMETIC, "of the claim", "float32")
    add_search_flags(parser)


def run(options: argparse.Namespace) -> int:
    from outward.formats.labelled_images import read_labelled_images
    from outward_trainer.files.certificates import require_usable_output

    require_usable_output(options.output, options.data)
    test = read_labelled_images(options.data)
    from outward_trainer.accuracy.certify import certify_dataset

    with stopping_on_interrupt():
        report = certify_dataset(
            options.model,
            test.images,
            test.labels,
            options.eps,
            options.output,
            valid_range=options.range,
            divisor=options.divisor or test.divisor,
            arithmetic=options.arithmetic,
            timeout=options.timeout,
            jobs=options.jobs,
            progress=True,
        )
    show(report, options.json)
    return report.exit_code
