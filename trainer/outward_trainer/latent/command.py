"""`certify latent`."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import Any

from outward import Report
from outward.errors import require
from outward.tools.cli import positive
from outward_trainer.latent.settings import Settings

ARM_RATE = 0.7


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source, add, default = parser.add_mutually_exclusive_group(required=True), parser.add_argument, Settings()
    source.add_argument("source", type=Path, nargs="?", help="S.toml to simulate, or trajectories as .npz or .csv")
    source.add_argument("--arm", type=positive, metavar="N", help="simulate the built-in arm with N links")
    add("--noise", choices=["additive", "state", "actuator"], help="of the arm (default: additive)")
    add("--sigma", metavar="S", help="Σ of the data: one entry, one for each state, or rows split by ; as in 0;0.05")
    add("--equilibrium", metavar="X,X", help="of the data (default: the origin); write --equilibrium=-1,0 for a minus")
    add("--mode", choices=["factorised", "full"], help="split η alone, or every coordinate (default: factorised)")
    add("--dimensions", type=int, choices=[2, 3, 4], help=f"of η (default: {default.dimensions})")
    add("--alpha", metavar="X", help=f"the decay rate (default: {default.alpha})")
    add("--kappa", metavar="X", help=f"the weight of ρ in W (default: {default.kappa})")
    add("--tolerance", metavar="X", help=f"how far c may pass the noise floor (default: {default.tolerance})")
    add("--couplings", type=int, metavar="N", help=f"layers of the transport (default: {default.couplings})")
    add("--steps", type=positive, metavar="N", help=f"of training (default: {default.steps})")
    add("--against", choices=["model", "plant"], help="where counterexamples are sought (default: model)")
    add("--seed", type=int, metavar="N", help="of the data and the training (default: 0)")


def run(options: argparse.Namespace, timeout: float) -> Report:
    given = {field.name: getattr(options, field.name) for field in fields(Settings)}
    settings = Settings(**{name: value for name, value in given.items() if value is not None})
    simulated = options.arm or options.source.suffix.lower() == ".toml"
    require(options.arm or not options.noise, "--noise is for --arm")
    require(
        not simulated or not (options.sigma or options.equilibrium), "a system states its own noise and equilibrium"
    )
    from outward_trainer.files.certificates import require_usable_output
    from outward_trainer.latent.certify import certify_latent
    from outward_trainer.latent.data_files import read_observations
    from outward_trainer.lyapunov import arm

    source: Any = arm(options.arm, options.noise or "additive", rate=ARM_RATE) if options.arm else options.source
    if not simulated:
        require_usable_output(options.output, source)
        rows = options.sigma and [row.split(",") for row in options.sigma.split(";")]
        sigma = rows[0] if rows and len(rows) == 1 else rows
        source = read_observations(source, sigma, options.equilibrium and options.equilibrium.split(","))
    return certify_latent(source, options.output, settings, timeout=timeout, jobs=options.jobs, progress=True)
