"""`certify verify`: the solver command of the VNN-LIB standard."""

import argparse
import tempfile
from pathlib import Path

from outward.interface.commands import InputError, require
from outward_trainer.cli.flags import PATH, add_flag, add_jobs
from outward_trainer.options import DEFAULT_SECONDS, SECONDS, TEXT
from outward_trainer.prover.budget import stopping_on_interrupt

SUMMARY = "answer a VNN-LIB query with sat, unsat, unknown or timed-out, as the standard spells it"
EXAMPLES = (
    "certify verify query.vnnlib --network N=net.onnx --timeout 60",
    "certify verify query.vnnlib --network f=a.onnx --network g=b.onnx -o a.json",
)
STATUS = "exit status: 0 after any answer, 2 after an error"
EXTRA = "train"
SEARCH_FRACTION = 0.8  # of --timeout, which here also covers starting up and checking


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "query", PATH, "Q.vnnlib", metavar="QUERY")
    add_flag(parser, "--network", TEXT, "for each network not equal-to another", action="append", metavar="NAME=FILE")
    add_flag(parser, "--timeout", SECONDS, "of the whole command", DEFAULT_SECONDS)
    add_flag(parser, "--serialise-assignments --assignments", PATH, "write NAME.pb files there", metavar="FOLDER")
    add_flag(parser, "-o --output", PATH, "keep the certificate: .json or .json.gz")
    add_jobs(parser)


def run(options: argparse.Namespace) -> int:
    from outward_trainer.files.outputs import require_writable_folder
    from outward_trainer.properties.prove import prove
    from outward_trainer.properties.result_file import answer, assignment, assignment_text, write_tensors

    models, folder = _models(options.network or [], options.query), options.serialise_assignments
    if folder:
        require_writable_folder(folder)
    seconds = SEARCH_FRACTION * options.timeout
    with tempfile.TemporaryDirectory() as scratch, stopping_on_interrupt():
        output = options.output or Path(scratch, "certificate.json")
        report = prove(models, options.query, output, timeout=seconds, jobs=options.jobs)
        if report.verdict == "error":
            raise InputError(report.reason)
        tensors = assignment(output, options.query) if report.verdict == "violated" else []
    if tensors and folder:
        write_tensors(folder, tensors)
    print(answer(report, seconds).replace("timeout", "timed-out"))
    if tensors and not folder:
        print(assignment_text(tensors), end="")
    return 0


def _models(arguments: list[str], query: Path) -> dict[str, str]:
    """The standard demands exactly one for each network that is not equal to another."""
    from outward.interface.readers import read_variables

    models: dict[str, str] = {}
    for argument in arguments:
        name, _, path = argument.partition("=")
        require(name and path, f"--network is written NAME=FILE, not {argument!r}")
        require(name not in models, f"--network gives {name} twice")
        models[name] = path
    require(models, "give each network's model with --network NAME=FILE")
    for network in read_variables(query).networks if len(models) > 1 else ():
        needless = network.equal_to is not None and network.name in models
        require(not needless, f"{network.name} is equal-to another network, so it takes no --network")
    return models
