"""`certify latent`."""

import argparse
from typing import Any

from outward.interface.commands import Report, require, show
from outward_trainer.cli.flags import (
    add_flag,
    add_options,
    add_search_flags,
    add_system_source,
    given_options,
    given_system,
)
from outward_trainer.latent.settings import Settings
from outward_trainer.options import POSITIVE, TEXT
from outward_trainer.prover.budget import Budget, stopping_on_interrupt

ARM_RATE = 0.7
SUMMARY = "learn a model from trajectories, and prove that model stable"
EXAMPLES = (
    "certify latent runs.csv --sigma 0,0.05 -o c.json",
    "certify latent --arm 4 -o arm.json",
)
EXTRA = "train"


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_system_source(parser, "S.toml to simulate, or trajectories as .npz or .csv", "SOURCE")
    sigma = "Σ of the data: one entry, one for each state, or rows split by ; as in 0;0.05"
    add_flag(parser, "--sigma", TEXT, sigma, metavar="S")
    equilibrium = "of the data (default: the origin); write --equilibrium=-1,0 for a minus"
    add_flag(parser, "--equilibrium", TEXT, equilibrium, metavar="X,X")
    add_flag(parser, "--states", TEXT, "the CSV columns that are states (default: all of numbers)", metavar="A,B")
    add_flag(parser, "--path", TEXT, "the CSV column that tells the paths apart (default: path)", metavar="NAME")
    add_flag(parser, "--time-scale", POSITIVE, "seconds in one unit of the CSV column of times")
    add_options(parser, Settings)
    add_search_flags(parser)


def run(options: argparse.Namespace) -> int:
    with stopping_on_interrupt():
        report = _learn(options)
    show(report, options.json, "see the search line; more --steps, a lower --alpha or a higher --tolerance may help")
    return report.exit_code


def _learn(options: argparse.Namespace) -> Report:
    settings = Settings(**given_options(options, Settings))
    simulated = options.arm or options.source.suffix.lower() == ".toml"
    given = given_system(options, rate=ARM_RATE)
    require(
        not simulated or not (options.sigma or options.equilibrium), "a system states its own noise and equilibrium"
    )
    layout = {"states": options.states and options.states.split(","), "path_column": options.path}
    layout["time_scale"] = options.time_scale
    require(not simulated or not any(layout.values()), "--states, --path and --time-scale are for a CSV file")
    budget = Budget(options.timeout)  # loading torch and reading the data count too
    from outward_trainer.files.certificates import require_usable_output
    from outward_trainer.latent.certify import certify_latent
    from outward_trainer.latent.data_files import read_observations
    from outward_trainer.lyapunov.deadline import publish_unfinished, within

    require_usable_output(options.output, *filter(None, [options.source]))
    source: Any = None
    with within(budget):
        if simulated:
            source = given
        else:
            rows = options.sigma and [row.split(",") for row in options.sigma.split(";")]
            sigma = rows[0] if rows and len(rows) == 1 else rows
            equilibrium = options.equilibrium and options.equilibrium.split(",")
            source = read_observations(options.source, sigma, equilibrium, **layout)
    if source is None or not budget.left():
        return publish_unfinished(options.output, None, budget)
    return certify_latent(source, options.output, settings, timeout=budget.left(), jobs=options.jobs, progress=True)
