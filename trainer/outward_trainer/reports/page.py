"""From a certificate's file to a page, or to figures."""

import base64
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

import outward
from outward import Report
from outward.interface.certificates import Demands, shortened
from outward.interface.commands import InputError, PathLike, at, printable, require
from outward_trainer.accuracy.results import require_usable_table, with_table
from outward_trainer.files.inputs import checked_certificate, files_among
from outward_trainer.files.outputs import PAGE, require_writable, write_output
from outward_trainer.prover.budget import Budget
from outward_trainer.reports.datasets import DatasetView
from outward_trainer.reports.networks import NetworkView
from outward_trainer.reports.style import drawing, png
from outward_trainer.reports.systems import SystemView
from outward_trainer.reports.view import View

VIEWS: dict[str, type[DatasetView | NetworkView | SystemView]] = {
    "dataset": DatasetView,
    "network": NetworkView,
    "system": SystemView,
}
MOST_CHARACTERS = 2500


def write_report(
    certificate: PathLike,
    output: PathLike | None = None,
    *,
    timeout: float = 60.0,
    jobs: int = 1,
    table: PathLike | None = None,
    **demands: Any,
) -> Report:
    """Check a certificate with the `demands` of `outward.check`, write its page, and return the checker's report.

    The page goes beside the certificate unless `output` is given. `timeout` limits the illustrations, not the check.
    `table` is a CSV file for each sample's result.
    """
    inputs = files_among(demands)
    name = Path(certificate).name
    require(name, f"{certificate}: name a certificate, not a folder")
    stem = Path(name[:-3] if name.lower().endswith(".gz") else name).stem
    output = Path(certificate).with_name(f"{stem}.html") if output is None else output
    require_writable(output, PAGE, certificate, *inputs)
    require_usable_table(table, certificate, output, *inputs)
    report = outward.check(certificate, jobs=jobs, **demands)
    with drawing():
        view = _view(report, timeout, demands)
        page = _template().render(
            view=view, report=report, name=name, sections=view.sections(), version=outward.__version__
        )
    write_output(output, PAGE, page.encode())
    report = with_table(report, table, view.own)
    return replace(report, details=report.details | {"page": os.fspath(output)})


def figures(certificate: PathLike, *, timeout: float = 60.0, jobs: int = 1, **demands: Any) -> dict[str, Figure]:
    """The page's plots, by name. Each says what the checker's verdict is."""
    report = outward.check(certificate, jobs=jobs, **demands)
    with drawing():
        view = _view(report, timeout, demands)
        found = {picture.name: picture.figure for section in view.sections() for picture in section.pictures}
        for figure in found.values():
            figure.suptitle(f"Illustration of a {view.topic}. Verdict: {report.verdict}", x=0.01, ha="left", size=9)
    return found


def _view(report: Report, timeout: float, demands: dict[str, Any]) -> View:
    if report.verdict == "error":
        raise InputError(report.reason)
    own = Demands(**demands).read()
    certificate = checked_certificate(report, own)
    with at(report.path):
        return VIEWS[certificate.claim.kind](certificate, report, Budget(timeout), own)


def _data_url(picture: Figure | bytes) -> Markup:
    try:
        data = picture if isinstance(picture, bytes) else png(picture)
    except (ArithmeticError, ValueError):  # matplotlib meets a number that no axis can show only as it draws
        return Markup()
    return Markup(f"data:image/png;base64,{base64.b64encode(data).decode()}")


def _as_text(value: Any) -> Any:
    """All that the template prints passes through here, and is then escaped."""
    return value if isinstance(value, Markup) else printable(shortened(str(value), MOST_CHARACTERS))


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_url"] = _data_url
    return environment.get_template("page.html")
