"""`certify lyapunov`."""

import argparse
import math

from outward.interface.commands import show
from outward_trainer.cli.flags import (
    PATH,
    add_flag,
    add_search_flags,
    add_system_source,
    given_system,
)
from outward_trainer.options import COUNT, SEED, one_of
from outward_trainer.prover.budget import stopping_on_interrupt

SUMMARY = "prove that a dynamical system is stable or safe, or that it reaches a goal"
EXAMPLES = (
    "certify lyapunov pendulum.toml -o c.json",
    "certify lyapunov --arm 10 -o arm.json",
)
EXTRA = "train"


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_system_source(parser, "a TOML file with the equations, the region and the claim", "SYSTEM")
    families = one_of(("auto", "energy", "quadratic", "polynomial", "neural", "exponential"))
    add_flag(parser, "--family", families, "the kind of Lyapunov or barrier function W; auto tries each", "auto")
    feedbacks = one_of(("auto", "linear", "neural"))
    add_flag(parser, "--feedback", feedbacks, "to design for [controls]; auto is linear if that is enough", "auto")
    add_flag(parser, "--controller", PATH, "the ONNX file to write for [controls] (default: the output, as .onnx)")
    add_flag(parser, "--max-boxes", COUNT, "for each branch and bound", math.inf)
    add_flag(parser, "--seed", SEED, "of the search", 0)
    add_search_flags(parser)


def run(options: argparse.Namespace) -> int:
    from outward_trainer.lyapunov import certify_system

    with stopping_on_interrupt():
        report = certify_system(
            given_system(options),
            options.output,
            family=options.family,
            feedback=options.feedback,
            controller=options.controller,
            timeout=options.timeout,
            max_boxes=options.max_boxes,
            jobs=options.jobs,
            seed=options.seed,
            progress=True,
        )
    show(report, options.json)
    return report.exit_code
