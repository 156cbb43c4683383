"""`certify lyapunov`."""

import argparse
import math

from outward.interface.commands import require, show
from outward_trainer.cli.flags import (
    ARM_NOISE,
    PATH,
    add_flag,
    add_search_flags,
)
from outward_trainer.options import COUNT, SEED, one_of
from outward_trainer.prover.budget import stopping_on_interrupt

SUMMARY = "find a function W for a stochastic system, and prove its claim"
EXAMPLES = (
    "certify lyapunov pendulum.toml -o c.json",
    "certify lyapunov --arm 10 -o arm.json",
)
EXTRA = "train"


def add_flags(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    add_flag(source, "system", PATH, "S.toml", nargs="?", metavar="SYSTEM")
    add_flag(source, "--arm", COUNT, "the built-in arm with N links")
    add_flag(parser, "--noise", ARM_NOISE, "of the arm (default: additive)")
    families = one_of(("auto", "energy", "quadratic", "polynomial", "neural"))
    add_flag(parser, "--family", families, "of W; auto is the cheapest that works", "auto")
    add_flag(parser, "--max-boxes", COUNT, "for each branch and bound", math.inf)
    add_flag(parser, "--seed", SEED, "of the search", 0)
    add_search_flags(parser)


def run(options: argparse.Namespace) -> int:
    from outward_trainer.lyapunov import arm, certify_system

    require(options.arm or not options.noise, "--noise is for --arm; a system file states its own")
    with stopping_on_interrupt():
        report = certify_system(
            arm(options.arm, options.noise or "additive") if options.arm else options.system,
            options.output,
            family=options.family,
            timeout=options.timeout,
            max_boxes=options.max_boxes,
            jobs=options.jobs,
            seed=options.seed,
            progress=True,
        )
    show(report, options.json)
    return report.exit_code
