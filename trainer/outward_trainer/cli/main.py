"""The `certify` command. It imports little until it knows what it has to do."""

import argparse
import math
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from outward import __version__
from outward.errors import InputError, require
from outward.report import Report, printable
from outward.tools.cli import add_own_files, cores, positive, prepare_process
from outward.tools.console import exit_status, show, ticking
from outward.tools.workers import dask_cluster
from outward_trainer.latent import command as learning
from outward_trainer.prover.budget import interrupted, stopping_on_interrupt
from outward_trainer.prover.cluster import on_cluster
from outward_trainer.robust import command as training

DEFAULT_SECONDS = 300.0
EXTRAS = {
    "report": ("matplotlib", "jinja2"),
    "train": ("torch", "scipy", "sympy", "tqdm"),
}
STATUS = "exit status: 0 holds, 1 unproven, 2 error, 3 violated"
EXAMPLES = f"""examples:
  certify prove net.onnx prop.vnnlib -o a.json
  certify accuracy net.onnx --data test.npz --eps 2/255 -o b.json
  certify lyapunov pendulum.toml -o c.json
  certify report c.json
  certify COMMAND --help

{STATUS}"""


def _seconds(text: str) -> float:
    if not float(text) >= 0:
        raise argparse.ArgumentTypeError("it must be at least 0")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    layout, purpose = argparse.RawDescriptionHelpFormatter, "Search for proofs and write certificates."
    parser = argparse.ArgumentParser("certify", description=purpose, epilog=EXAMPLES, formatter_class=layout)
    parser.add_argument("--version", action="version", version=f"outward {__version__}")
    parser.set_defaults(extra="train", scheduler=None)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, *examples: str) -> argparse.ArgumentParser:
        epilog = "\n  ".join(["examples:", *examples]) + f"\n\n{STATUS}"
        return commands.add_parser(name, help=summary, description=summary, epilog=epilog, formatter_class=layout)

    prove = command(
        "prove",
        "prove or refute a property of a network",
        "certify prove net.onnx prop.vnnlib -o a.json",
        "certify prove instances.csv -o results/     (run it again to resume)",
    )
    prove.add_argument("model", type=Path, help="M.onnx, or a VNN-COMP instances.csv")
    prove.add_argument("spec", type=Path, nargs="?", help="P.vnnlib")
    prove.add_argument("--arithmetic", choices=["real", "float32"], help="default: what the property declares")
    prove.add_argument("--result", type=Path, metavar="FILE", help="also write VNN-COMP's result file")
    prove.set_defaults(run=_prove)

    accuracy = command(
        "accuracy",
        "certify the robust accuracy of your own classifier",
        "certify accuracy net.onnx --data test.npz --eps 2/255 -o c.json",
        "certify accuracy net.onnx --data table.npz --eps 0.01 --unclipped -o c.json",
    )
    accuracy.add_argument("model", type=Path, help="M.onnx, with any normalisation inside it")
    data = "an .npz file with x_test and y_test, a folder of IDX or CIFAR-10 files, or `digits`"
    accuracy.add_argument("--data", required=True, metavar="PATH", help=data)
    accuracy.add_argument("--eps", required=True, metavar="R", help="the radius, read exactly: 0.1, or 8/255")
    accuracy.add_argument("--divisor", metavar="D", help="the model sees the images over D (default: 255 for uint8)")
    clipping = accuracy.add_mutually_exclusive_group()
    clipping.add_argument(
        "--range", nargs=2, default=(0, 1), metavar=("LOW", "HIGH"), help="of an input (default: 0 1)"
    )
    clipping.add_argument("--unclipped", dest="range", action="store_const", const=None, help="inputs have no range")
    accuracy.add_argument("--arithmetic", choices=["real", "float32"], default="float32", help="default: float32")
    accuracy.set_defaults(run=_accuracy)

    lyapunov = command(
        "lyapunov",
        "find a function W for a stochastic system, and prove its claim",
        "certify lyapunov pendulum.toml -o c.json",
        "certify lyapunov --arm 10 -o arm.json",
    )
    source = lyapunov.add_mutually_exclusive_group(required=True)
    source.add_argument("system", type=Path, nargs="?", help="S.toml")
    source.add_argument("--arm", type=positive, metavar="N", help="the built-in arm with N links")
    lyapunov.add_argument("--noise", choices=["additive", "state", "actuator"], help="of the arm (default: additive)")
    families = ["auto", "quadratic", "energy", "neural"]
    lyapunov.add_argument("--family", choices=families, default="auto", help="of W (default: the cheapest that works)")
    lyapunov.add_argument("--max-boxes", type=positive, default=math.inf, metavar="N", help="for each branch and bound")
    lyapunov.add_argument("--seed", type=int, default=0, metavar="N", help="of the search (default: 0)")
    lyapunov.set_defaults(run=_lyapunov)

    latent = command(
        "latent",
        "learn a model from trajectories, and prove that model stable",
        "certify latent runs.csv --sigma 0,0.05 -o c.json",
        "certify latent --arm 4 -o arm.json",
    )
    learning.add_arguments(latent)
    latent.set_defaults(run=_latent)

    train = command(
        "train",
        "train a robust classifier and certify its accuracy",
        "certify train --method ibp --data digits --eps 0.1 -o run/",
        "certify train --method taps --data fashion-mnist/ --eps 0.1 -o run/",
    )
    training.add_arguments(train)
    train.set_defaults(run=training.run)

    report = command(
        "report",
        "check a certificate, and show it as one HTML page",
        "certify report c.json                       (writes c.html)",
        "certify report a.json --model net.onnx -o page.html",
    )
    report.add_argument("artifact", type=Path, metavar="ARTIFACT", help="a .json or .json.gz")
    report.add_argument("-o", "--output", type=Path, metavar="PAGE", help="default: beside it, ending in .html")
    add_own_files(report)
    report.add_argument("--timeout", type=_seconds, default=60, metavar="S", help="of the illustrations (default: 60)")
    report.add_argument("--json", action="store_true", help="print the report as one JSON object")
    report.add_argument("--jobs", type=positive, default=cores(), metavar="N", help="default: every core")
    report.set_defaults(run=_report, extra="report")

    for each in (prove, accuracy, lyapunov, latent):
        each.add_argument("-o", "--output", type=Path, required=True, help="the certificate: .json or .json.gz")
        each.add_argument("--timeout", type=_seconds, metavar="S", help=f"of the search (default: {DEFAULT_SECONDS:g})")
        each.add_argument("--json", action="store_true", help="print one JSON object for each result")
        each.add_argument("--jobs", type=positive, default=cores(), metavar="N", help="default: every core")
        each.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster, to search and check on")
    return parser


def _prove(options: argparse.Namespace) -> int:
    if options.spec is None:
        return _prove_all(options)
    from outward_trainer.files.certificates import require_usable_output
    from outward_trainer.properties.prove import prove
    from outward_trainer.properties.result_file import write_result

    timeout = DEFAULT_SECONDS if options.timeout is None else options.timeout
    files = (options.model, options.spec, options.output)
    if options.result:
        require_usable_output(options.result, *files)
    try:
        with stopping_on_interrupt():
            report = prove(*files, timeout=timeout, arithmetic=options.arithmetic, jobs=options.jobs, progress=True)
    except InputError as error:
        report = Report("error", str(options.output), reason=str(error))
    if options.result:
        write_result(options.result, report, timeout)
    show(report, options.json, "allow a longer --timeout, or ask for a smaller input set")
    return report.exit_code


def _prove_all(options: argparse.Namespace) -> int:
    from outward_trainer.properties.instances import read_instances, run_instances

    require(".csv" in options.model.name.lower(), "give a model and a property, or one instances.csv")
    require(not options.result, "--result is for one property; each instance gets a .result file in the folder")
    instances, status, verdicts = read_instances(options.model), 0, Counter[str]()
    timeout = math.inf if options.timeout is None else options.timeout
    if not options.json:
        print(f"{'verdict':9}{'search s':>9}{'check s':>9}  instance")
    with stopping_on_interrupt():
        for instance, report in run_instances(instances, options.output, timeout, options.arithmetic, options.jobs):
            searched = "-" if "search_seconds" not in report.details else f"{report.details['search_seconds']:.2f}"
            row = f"{report.verdict:9}{searched:>9}{report.seconds:9.2f}  {instance.name}"
            row += f": {report.reason}" * (report.verdict == "error")
            if options.json:
                show(report, True, "allow a longer time limit")
            else:
                print(printable(row), flush=True)
            verdicts[report.verdict] += 1
            status = max(status, report.exit_code)
        if interrupted():
            verdicts["not run"], status = len(instances) - verdicts.total(), max(status, 1)
    if not options.json:
        print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
        if verdicts["unproven"] or verdicts["not run"]:
            print("next step: run it again with longer time limits; what is decided is kept")
    return status


def _accuracy(options: argparse.Namespace) -> int:
    from outward_trainer.files.certificates import require_usable_output
    from outward_trainer.robust.data import load_test_set

    require_usable_output(options.output, options.data)
    test, divisor = load_test_set(options.data)
    from outward_trainer.accuracy.certify import certify_dataset

    with stopping_on_interrupt():
        report = certify_dataset(
            options.model,
            test.images,
            test.labels,
            options.eps,
            options.output,
            valid_range=options.range,
            divisor=options.divisor or divisor,
            arithmetic=options.arithmetic,
            timeout=DEFAULT_SECONDS if options.timeout is None else options.timeout,
            jobs=options.jobs,
            progress=True,
        )
    show(report, options.json)
    return report.exit_code


def _report(options: argparse.Namespace) -> int:
    with ticking("checking and drawing"):
        from outward_trainer.reports import write_report

        own = {"model": options.model, "spec": options.spec, "system": options.system}
        report = write_report(options.artifact, options.output, **own, timeout=options.timeout, jobs=options.jobs)
    if report.verdict == "unproven":
        report = replace(report, next_step="open the page, which shows where this proof fails")
    show(report, options.json)
    return report.exit_code


def _lyapunov(options: argparse.Namespace) -> int:
    from outward_trainer.lyapunov import arm, certify_system

    require(options.arm or not options.noise, "--noise is for --arm; a system file states its own")
    with stopping_on_interrupt():
        report = certify_system(
            arm(options.arm, options.noise or "additive") if options.arm else options.system,
            options.output,
            family=options.family,
            timeout=DEFAULT_SECONDS if options.timeout is None else options.timeout,
            max_boxes=options.max_boxes,
            jobs=options.jobs,
            seed=options.seed,
            progress=True,
        )
    advice = 'lower alpha or probability, shrink the region, or set scope = "sublevel"'
    loose = report.details.get("search", "").startswith("a loose bound")
    show(report, options.json, "allow a longer --timeout" if loose else advice)
    return report.exit_code


def _latent(options: argparse.Namespace) -> int:
    with stopping_on_interrupt():
        report = learning.run(options, DEFAULT_SECONDS if options.timeout is None else options.timeout)
    show(report, options.json, "see the search line; more --steps, a lower --alpha or a higher --tolerance may help")
    return report.exit_code


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    prepare_process()
    return exit_status(partial(_run, options), options.json)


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
