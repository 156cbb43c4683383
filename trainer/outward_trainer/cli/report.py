"""`certify report`."""

import argparse
from dataclasses import replace

from outward.interface.commands import add_demands, given_demands, show, ticking
from outward_trainer.cli.flags import PATH, add_common_flags, add_flag
from outward_trainer.options import SECONDS

SUMMARY = "check a certificate, and show it as one HTML page"
EXAMPLES = (
    "certify report c.json                       (writes c.html)",
    "certify report a.json --model net.onnx -o page.html",
)
EXTRA = "report"


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "artifact", PATH, "a .json or .json.gz file", metavar="CERTIFICATE")
    add_flag(parser, "-o --output", PATH, "default: beside it, ending in .html", metavar="PAGE")
    add_flag(parser, "--table", PATH, "also write each sample's result", metavar="T.csv")
    add_demands(parser)
    add_flag(parser, "--timeout", SECONDS, "of the illustrations", 60)
    add_common_flags(parser)


def run(options: argparse.Namespace) -> int:
    with ticking("checking and drawing"):
        from outward_trainer.reports import write_report

        own = given_demands(options) | {"table": options.table}
        report = write_report(options.artifact, options.output, **own, timeout=options.timeout, jobs=options.jobs)
    if report.verdict == "unproven":
        report = replace(report, next_step="open the page, which shows where this proof fails")
    show(report, options.json)
    return report.exit_code
