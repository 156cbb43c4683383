"""The `certify` command. It imports little until it knows what it has to do.

Each command is a module with SUMMARY, EXAMPLES, the EXTRA that it needs, `add_flags(parser)` and `run(options)`.
"""

import argparse
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from importlib.util import find_spec

from outward import __version__
from outward.interface.commands import InputError, dask_cluster, exit_status, prepare_process, require
from outward_trainer.cli import (
    accuracy,
    agree,
    latent,
    lyapunov,
    monotone,
    prove,
    radius,
    report,
    supports,
    train,
    verify,
)
from outward_trainer.cli import range as output_range
from outward_trainer.prover.cluster import on_cluster

COMMANDS = (prove, accuracy, radius, output_range, agree, monotone, lyapunov, latent, train, report, verify, supports)
EXTRAS = {
    "report": ("matplotlib", "jinja2"),
    "train": ("torch", "scipy", "sympy", "tqdm", "onnxruntime"),
}
STATUS = "exit status: 0 holds, 1 unproven, 2 error, 3 violated"
EXAMPLES = f"""examples:
  certify prove net.onnx prop.vnnlib -o a.json
  certify accuracy net.onnx --data test.npz --eps 2/255 -o b.json
  certify range net.onnx --box 0:1 -o r.json
  certify lyapunov pendulum.toml -o c.json
  certify report c.json
  certify COMMAND --help

{STATUS}"""


def _parser() -> argparse.ArgumentParser:
    layout, purpose = argparse.RawDescriptionHelpFormatter, "Search for proofs and write certificates."
    parser = argparse.ArgumentParser("certify", description=purpose, epilog=EXAMPLES, formatter_class=layout)
    parser.add_argument("--version", action="version", version=f"outward {__version__}")
    parser.add_argument("--name", action="version", version="Outward", help="show the program's name and exit")
    parser.set_defaults(scheduler=None)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        name, summary = command.__name__.rpartition(".")[2], command.SUMMARY
        epilog = "\n  ".join(["examples:", *command.EXAMPLES]) + "\n\n" + getattr(command, "STATUS", STATUS)
        own = commands.add_parser(name, help=summary, description=summary, epilog=epilog, formatter_class=layout)
        own.set_defaults(run=command.run, extra=command.EXTRA)
        command.add_flags(own)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    prepare_process()
    words = sys.argv[1:] if arguments is None else list(arguments)
    if not words:  # argparse would ask for a command without naming any
        _parser().print_help(sys.stderr)
        return 2
    return exit_status(lambda: _run(_parser().parse_args(words)), as_json="--json" in words)


def _run(options: argparse.Namespace) -> int:
    try:
        for package in EXTRAS[options.extra]:  # now, and not when a long search first needs it
            if package not in sys.modules and not find_spec(package):
                raise ModuleNotFoundError(name=package)
        if not options.scheduler:
            return options.run(options)
        with dask_cluster(options.scheduler) as cluster, on_cluster(*cluster):
            return options.run(options)
    except BrokenExecutor:
        raise InputError("a worker died, perhaps for lack of memory; try fewer --jobs") from None
    except MemoryError:
        raise InputError("memory ran out; try fewer --jobs, or a smaller problem") from None
    except ModuleNotFoundError as error:
        for extra, packages in EXTRAS.items():
            require(
                error.name not in packages,
                f'this needs {error.name}, from the {extra} extra: in a clone of Outward, pip install ".[{extra}]"',
            )
        raise


if __name__ == "__main__":
    sys.exit(main())
