"""Each sample's result, as rows and as a CSV file. It needs only the checker."""

import csv
import io
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import outward
from outward import Report
from outward.interface.certificates import Demands, OwnFiles, at_least, at_most
from outward.interface.commands import InputError, PathLike
from outward.interface.graphs import Array
from outward.interface.networks import DatasetClaim
from outward.interface.readers import NUMBER, names
from outward_trainer.files.inputs import checked_certificate
from outward_trainer.files.outputs import Kind, require_writable, write_output

COLUMNS = ("sample", "name", "label", "result", "certified_radius", "refuted_radius")
RESULTS = ("certified", "undecided", "has a counterexample", "wrong as it stands")
CERTIFIED, UNDECIDED, ATTACKED, WRONG = range(4)
TABLE = Kind("a table of results", lambda data: data.startswith(f"\ufeff{','.join(COLUMNS)}\r\n".encode()))


def sample_results(certificate: PathLike, *, jobs: int = 1, **demands: Any) -> list[dict[str, Any]]:
    """Check a certificate with the `demands` of `outward.check`, and give a row for each sample if it holds.

    `pandas.DataFrame(rows)` takes them. With `data`, the rows bear the samples' own names and labels.
    """
    report = outward.check(certificate, jobs=jobs, **demands)
    if not report:
        raise InputError(f"{certificate} does not hold, so it has no results: {report.reason}")
    own = Demands(**demands).read()
    with np.errstate(all="ignore"):
        return list(rows(_checked_claim(report, own), own))


def require_usable_table(table: PathLike | None, *others: PathLike) -> None:
    if table is not None:
        require_writable(table, TABLE, *others)


def with_table(report: Report, table: PathLike | None, own: OwnFiles) -> Report:
    """Writes the results of the certificate that `report` is about. Those of a claim that fails are not results."""
    if table is None:
        return report
    if not report:
        return replace(report, details=report.details | {"table": "not written, as the verdict is not `holds`"})
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    with np.errstate(all="ignore"):
        writer.writerows(map(_as_text, row.values()) for row in rows(_checked_claim(report, own), own))
    write_output(table, TABLE, text.getvalue().encode("utf-8-sig", "backslashreplace"))  # the mark is for spreadsheets
    return replace(report, details=report.details | {"table": os.fspath(table)})


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    if not isinstance(value, str) or NUMBER.fullmatch(value):
        return value
    is_risky = value.startswith(("\t", "\r", "\n")) or value.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return f"'{value}" if is_risky else value


def _checked_claim(report: Report, own: OwnFiles) -> DatasetClaim:
    claim = checked_certificate(report, own).claim
    if not isinstance(claim, DatasetClaim):
        raise InputError(f"{report.path}: it is not about samples, so it has no table of them")
    return claim


def results(claim: DatasetClaim) -> Array:
    """A place in RESULTS for each sample. One with a radius of its own counts as certified if any radius is."""
    found = np.full(len(claim.labels), UNDECIDED)
    found[claim.refuted[claim.outcomes.checked]] = ATTACKED
    found[claim.certified] = CERTIFIED
    found[claim.outcomes.wrong] = WRONG
    return found


def class_names(claim: DatasetClaim, own: OwnFiles) -> list[str]:
    """As the user names them, or else the model, or else by their places."""
    known: Any = names(own.demands.classes) or claim.classifier.labels or (own.data and own.data.classes) or ()
    return list(map(str, known if len(known) == claim.goal.groups else range(claim.goal.groups)))


def rows(claim: DatasetClaim, own: OwnFiles) -> Iterator[dict[str, Any]]:
    """Radii are rounded to their safe sides, and are None where nothing is known."""
    found, given = results(claim), None if own.data is None else own.data.names
    entries = zip(_labels_in_words(claim, own), found.tolist(), _brackets(claim, found), strict=True)
    for number, (label, result, (certified, refuted)) in enumerate(entries):
        cells = (
            number,
            "" if given is None else str(given[number]),
            label,
            RESULTS[result],
            float(at_least(certified)) if result == CERTIFIED else None,
            float(at_most(refuted)) if refuted < math.inf else None,
        )
        yield dict(zip(COLUMNS, cells, strict=True))


def _labels_in_words(claim: DatasetClaim, own: OwnFiles) -> Iterable[str]:
    """Each sample's class, or else its targets. Two models that are compared within a tolerance have neither."""
    if claim.tolerance is None:
        classes = class_names(claim, own)
        return (classes[label] for label in claim.labels)
    if claim.targets is None:
        return [""] * len(claim.labels)
    return (" ".join(map(repr, row.tolist())) for row in claim.targets)


def _brackets(claim: DatasetClaim, found: Array) -> Iterable[tuple[Any, Any]]:
    """For each sample, the radius of its proof if it has one, and one within which it fails, or inf."""
    if claim.radii is not None:
        return zip(*(ends.tolist() for ends in claim.brackets()), strict=True)
    failing = {ATTACKED: claim.radius, WRONG: 0.0}
    return ((claim.radius, failing.get(result, math.inf)) for result in found.tolist())
