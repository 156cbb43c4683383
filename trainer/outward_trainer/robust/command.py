"""`certify train`. torch loads only once the arguments are known to be good."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from outward import Report
from outward.errors import InputError
from outward.tools.cli import positive
from outward.tools.console import show
from outward_trainer.prover.budget import stopping_on_interrupt
from outward_trainer.robust.options import NONNEGATIVE, Options, Settings, StapsOptions, ZonotopeOptions, require_in

_LOSS_OPTIONS = (StapsOptions, ZonotopeOptions)  # between them, those of every loss


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", required=True, metavar="PATH", help="a folder of IDX or CIFAR-10 files, an .npz file, or `digits`")
    add("--eps", required=True, metavar="R", help="the radius on pixels in [0, 1], read exactly: 0.1, or 8/255")
    add("-o", "--output", required=True, metavar="FOLDER", help="where the model and its certificate go")
    add("--resume", action="store_true", help="continue the run in FOLDER")
    add("--device", help="such as cpu or cuda:1 (default: CUDA where there is one)")
    add("--holdout", type=positive, metavar="N", help="certify the last N training images, unseen, not the test set")
    add("--timeout", type=float, default=300, metavar="S", help="seconds of search beyond intervals (default: 300)")
    add("--jobs", type=positive, metavar="N", help="processes for the proof (default: every core)")
    add("--json", action="store_true", help="print the report as one JSON object")
    for title, kinds in (("training", (Settings,)), ("losses", _LOSS_OPTIONS)):
        group = parser.add_argument_group(title)
        for entry in (entry for kind in kinds for entry in fields(kind) if entry.metadata):
            allowed, meaning = entry.metadata["range"], entry.metadata["meaning"]
            default = ",".join(map(str, entry.default)) if isinstance(entry.default, tuple) else entry.default
            group.add_argument(
                "--" + entry.name.replace("_", "-"),
                type=allowed.parse,
                metavar={int: "N", float: "X", str: "NAME"}.get(allowed.parse, "N,N"),
                help=(f"{allowed.words}: " if allowed.parse is str else "")
                + (meaning if default is None else f"{meaning} (default: {default})"),
            )


def _given(args: argparse.Namespace, *kinds: type[Options]) -> dict[str, Any]:
    names = (entry.name for kind in kinds for entry in fields(kind) if entry.metadata)
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def run(args: argparse.Namespace) -> int:
    try:
        report = _train(args)
    except InputError as error:
        report = Report("error", args.output, reason=str(error))
    except KeyboardInterrupt:
        print("interrupted: the same command with --resume continues from the last whole epoch", file=sys.stderr)
        return 130
    if report is None:
        return 0
    show(report, args.json)
    return report.exit_code


def _train(args: argparse.Namespace) -> Report | None:
    """None in all but the first of torchrun's processes."""
    settings = Settings(eps=args.eps, loss_options=_given(args, *_LOSS_OPTIONS), **_given(args, Settings))
    require_in(NONNEGATIVE, "timeout", args.timeout)
    from outward_trainer.robust.data import load_dataset

    data = load_dataset(args.data)
    data = data.held_out(args.holdout) if args.holdout else data
    from outward_trainer.robust.devices import choose_device, join, keep_freed_memory
    from outward_trainer.robust.exporting import export
    from outward_trainer.robust.training import Trainer

    keep_freed_memory()
    with join(choose_device(args.device)) as team:
        model = Trainer(settings, data, args.output, team, args.resume).fit()
    if not team.leads:
        return None
    proof = {"divisor": data.divisor, "timeout": args.timeout, "jobs": args.jobs, "progress": True}
    with stopping_on_interrupt():  # the trainer has made sure that the folder is this run's own
        return export(model, data.test.images, data.test.labels, args.eps, args.output, overwrite=True, **proof)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("certify train", description="Train a robust classifier and certify it.")
    add_arguments(parser)
    return run(parser.parse_args(arguments))


if __name__ == "__main__":  # torchrun -m outward_trainer.robust.command
    sys.exit(main())
