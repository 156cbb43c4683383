"""`certify prove`."""

import argparse
import math
from collections import Counter
from pathlib import Path

from outward.interface.commands import InputError, Report, printable, require, show
from outward_trainer.cli.flags import ARITHMETIC, PATH, add_flag, add_search_flags, add_switch
from outward_trainer.options import DEFAULT_SECONDS, TEXT
from outward_trainer.prover.budget import interrupted, stopping_on_interrupt

SUMMARY = "prove or refute a property of a network"
EXAMPLES = (
    "certify prove net.onnx prop.vnnlib -o a.json",
    "certify prove f=old.onnx g=new.onnx query.vnnlib -o a.json",
    "certify prove instances.csv -o results/     (run it again to resume)",
)
EXTRA = "train"


def add_flags(parser: argparse.ArgumentParser) -> None:
    meaning = "M.onnx and P.vnnlib, with a model for each network, in order or as NAME=M.onnx; or one instances.csv"
    add_flag(parser, "files", TEXT, meaning, nargs="+", metavar="FILE")
    add_flag(parser, "--arithmetic", ARITHMETIC, "default: what the property declares")
    add_flag(parser, "--result", PATH, "also write VNN-COMP's result file")
    add_switch(parser, "--by-hash", "name the weights by SHA-256; `check` then needs --model")
    add_search_flags(parser, timeout=None)  # an instances.csv has limits of its own


def run(options: argparse.Namespace) -> int:
    *given, spec = options.files
    if not given:
        return _prove_all(Path(spec), options)
    from outward.interface.readers import named_paths
    from outward_trainer.files.outputs import RESULT, require_writable
    from outward_trainer.properties.instance_list import named_models
    from outward_trainer.properties.prove import prove
    from outward_trainer.properties.result_file import write_result

    timeout = DEFAULT_SECONDS if options.timeout is None else options.timeout
    models = (len(given) == 1 and named_models(given[0])) or given
    if options.result:
        require_writable(options.result, RESULT, *(each.path for each in named_paths(models)), spec, options.output)
    try:
        with stopping_on_interrupt():
            report = prove(
                models,
                spec,
                options.output,
                timeout=timeout,
                arithmetic=options.arithmetic,
                jobs=options.jobs,
                progress=True,
                by_hash=options.by_hash,
            )
    except InputError as error:
        report = Report("error", str(options.output), reason=str(error))
    if options.result:
        write_result(options.result, report, timeout, spec)
    show(report, options.json, "allow a longer --timeout, or ask for a smaller input set")
    return report.exit_code


def _prove_all(path: Path, options: argparse.Namespace) -> int:
    from outward_trainer.properties.instance_list import read_instances
    from outward_trainer.properties.instances import run_instances

    require(".csv" in path.name.lower(), "give a model and a property, or one instances.csv")
    require(not options.result, "--result is for one property; each instance gets a .result file in the folder")
    require(not options.by_hash, "--by-hash is for one property")
    instances, status, verdicts = read_instances(path), 0, Counter[str]()
    timeout = math.inf if options.timeout is None else options.timeout
    if not options.json:
        print(f"{'verdict':9}{'search s':>9}{'check s':>9}  instance")
    with stopping_on_interrupt():
        for instance, report in run_instances(instances, options.output, timeout, options.arithmetic, options.jobs):
            searched = "-" if "search_seconds" not in report.details else f"{report.details['search_seconds']:.2f}"
            row = f"{report.verdict:9}{searched:>9}{report.seconds:9.2f}  {instance.name}"
            row += f": {report.reason}" * (report.verdict == "error")
            row += f" (vacuous: {report.details['vacuous']})" if "vacuous" in report.details else ""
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
