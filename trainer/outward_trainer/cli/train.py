"""`certify train`."""

import argparse
import sys

from outward.interface.commands import InputError, Report, show
from outward_trainer.cli.flags import (
    DATA,
    PATH,
    add_common_flags,
    add_flag,
    add_options,
    add_switch,
    given_options,
)
from outward_trainer.options import COUNT, DEFAULT_SECONDS, SECONDS, TEXT
from outward_trainer.prover.budget import stopping_on_interrupt
from outward_trainer.robust.options import EveryLossOption, Settings

SUMMARY = "train a robust classifier and certify its accuracy"
EXAMPLES = (
    "certify train --method ibp --data digits --eps 0.1 -o run/",
    "certify train --method taps --data fashion-mnist/ --eps 0.1 -o run/",
)
EXTRA = "train"


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "--data", DATA, "a folder of IDX or CIFAR-10 files, an .npz file, or `digits`", required=True)
    radius = "the radius on pixels in [0, 1], read exactly: 0.1, or 8/255"
    add_flag(parser, "--eps", TEXT, radius, required=True, metavar="R")
    add_flag(parser, "-o --output", PATH, "where the model and its certificate go", required=True, metavar="FOLDER")
    add_switch(parser, "--resume", "continue the run in FOLDER")
    add_flag(parser, "--device", TEXT, "such as cpu or cuda:1 (default: CUDA where there is one)", metavar="NAME")
    add_flag(parser, "--holdout", COUNT, "certify the last N training images, unseen, not the test set")
    add_flag(parser, "--timeout", SECONDS, "of the search for a proof", DEFAULT_SECONDS)
    add_switch(parser, "--by-hash", "name the model and the data by SHA-256; `check` then needs those files")
    add_common_flags(parser)
    add_options(parser.add_argument_group("training"), Settings)
    add_options(parser.add_argument_group("losses"), EveryLossOption)


def run(options: argparse.Namespace) -> int:
    try:
        report = _train(options)
    except InputError as error:
        report = Report("error", str(options.output), reason=str(error))
    except KeyboardInterrupt:
        print("interrupted: the same command with --resume continues from the last whole epoch", file=sys.stderr)
        return 130
    if report is None:
        return 0
    show(report, options.json)
    return report.exit_code


def _train(options: argparse.Namespace) -> Report | None:
    """None in all but the first of torchrun's processes."""
    loss_options = given_options(options, EveryLossOption)
    settings = Settings(eps=options.eps, loss_options=loss_options, **given_options(options, Settings))
    from outward_trainer.files.limits import require_within_limits
    from outward_trainer.robust.data import load_dataset

    data = load_dataset(options.data)
    data = data.held_out(options.holdout) if options.holdout else data
    require_within_limits(data.test)  # now, and not after the training
    from outward_trainer.robust.devices import choose_device, join, keep_freed_memory
    from outward_trainer.robust.exporting import export, require_exportable_to
    from outward_trainer.robust.training import Trainer

    keep_freed_memory()
    with join(choose_device(options.device)) as team:
        trainer = Trainer(settings, data, options.output, team, options.resume)
        require_exportable_to(options.output)
        model = trainer.fit()
    if not team.leads:
        return None
    proof = {"divisor": data.divisor, "timeout": options.timeout, "jobs": options.jobs, "progress": True}
    proof["by_hash"] = options.by_hash
    with stopping_on_interrupt():  # the trainer has made sure that the folder is this run's own
        return export(model, data.test.images, data.test.labels, options.eps, options.output, overwrite=True, **proof)
