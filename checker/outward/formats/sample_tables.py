"""Reads samples from a CSV file or a DataFrame: a header, and then a row for each."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from outward.errors import InputError, require
from outward.files import PathLike
from outward.formats.labelled_images import LabelledImages
from outward.formats.tables import NUMBER, heading, read_table, unit, without_blank_end

SUFFIXES = (".csv", ".tsv", ".txt")
LABEL_HEADINGS = ("label", "target", "class", "y")
INDEX_HEADINGS = ("", "Unnamed: 0")  # of the row numbers that pandas and R write
SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")  # which a spreadsheet may have in its last row
TRUTH = {"false": "0", "true": "1"}


class Columns(NamedTuple):
    """Those that are not features."""

    labels: Sequence[str] | None  # None for the one with a usual name, if there is one
    ignored: Sequence[str] = ()  # the first of them names the rows


def is_table(path: PathLike) -> bool:
    return str(path).lower().removesuffix(".gz").endswith(SUFFIXES)


def read_csv(path: PathLike, columns: Columns) -> LabelledImages:
    wanted = [*(columns.labels or ()), *columns.ignored]
    header, body = read_table(path, [re.escape(heading(name)) for name in wanted[:1]])
    if header is None and not wanted:  # some names start with a digit, as 1stFloor does
        header, body = read_table(path, ["|".join(LABEL_HEADINGS)], numbers_may_head=False)
        require(header, "it needs a header that names its columns; if their names are numbers, give --label")
    if header is None:
        raise InputError(f"no row names a column {wanted[0]!r}")
    names = without_blank_end(header.cells)
    for row in body:
        count = len(without_blank_end(row.cells))
        require(count <= len(names), f"line {row.line} has {count} cells, and the header {len(names)}")
    cells = [[row.cells[i] if i < len(row.cells) else "" for row in body] for i in range(len(names))]
    return _samples(names, cells, [f"line {row.line}" for row in body], columns)


def from_frame(frame: Any, columns: Columns) -> LabelledImages:
    """Of pandas, or of any library whose frames have `columns`, and columns with `to_numpy`."""
    names = list(map(str, frame.columns))
    _require_distinct(names)
    cells = [frame[column].to_numpy() for column in frame.columns]
    return _samples(names, cells, [f"row {number}" for number in range(len(frame))], columns)


def find(name: str, names: Sequence[str], kind: str = "column") -> int:
    found = matches(name, names)
    require(len(found) == 1, f"{'several' if found else 'no'} {kind}s are named {name!r}, among {list(names)[:30]}")
    return found[0]


def matches(name: str, names: Sequence[str]) -> list[int]:
    """The places of the exact name, or else of those that differ only in case, or in that one of the two has a unit."""
    exact = [i for i, each in enumerate(names) if each == name]
    return exact or [
        i for i, each in enumerate(names) if heading(each) == heading(name) and len({unit(each), unit(name)} - {""}) < 2
    ]


def _require_distinct(names: list[str]) -> None:
    name, count = Counter(names).most_common(1)[0] if names else ("", 0)
    require(count < 2, f"{count} columns are named {name!r}")


def _samples(names: list[str], cells: Sequence[Any], places: list[str], columns: Columns) -> LabelledImages:
    """`cells` holds each column, and `places` names each row for messages."""
    _require_distinct(names)
    require(names and places, "it has no rows of samples")
    ignored = [find(name, names) for name in columns.ignored] + [0] * (names[0] in INDEX_HEADINGS)
    if columns.labels is None:
        labels = [i for i, name in enumerate(names) if heading(name) in LABEL_HEADINGS and i not in ignored]
        require(len(labels) < 2, f"{[names[i] for i in labels]} may each be the label; name it with --label")
    else:
        labels = [find(name, names) for name in columns.labels]
    for last in (str(cells[i][-1]) for i in ignored):
        require(last.lower().rstrip(":") not in SUMMARIES, f"{places[-1]}: the row {last!r} is no sample; remove it")
    features = [i for i in range(len(names)) if i not in (*labels, *ignored)]
    require(features, "it has no column of features")
    values = np.column_stack([_numbers(cells[i], names[i], places) for i in features])
    answers = [_labels(cells[i], names[i], places) for i in labels]
    stacked = np.column_stack(answers) if answers else np.zeros((len(places), 0))
    return LabelledImages(
        values,
        stacked[:, 0] if len(answers) == 1 else stacked,
        1,
        columns=tuple(names[i] for i in features),
        names=np.asarray(cells[ignored[0]]).astype(str) if ignored else None,
    )


def _numbers(cells: Any, name: str, places: list[str]) -> np.ndarray:
    """As float32, which is what a model is given."""
    if not (isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf"):
        cells = [TRUTH.get(text.lower(), text) for text in map(str, cells)]
        for place, text in zip(places, cells, strict=True):
            if not NUMBER.fullmatch(text):
                advice = "write it as a plain decimal, or leave the column out with --ignore if it is no input"
                raise InputError(f"{place}, column {name!r}: {text[:40]!r} is not a number; {advice}")
    values = np.asarray(cells, np.float64).astype(np.float32)
    finite = np.isfinite(values)
    require(finite.all(), f"{places[finite.argmin()]}, column {name!r}: it is missing, or is no finite float32")
    return values


def _labels(cells: Any, name: str, places: list[str]) -> np.ndarray:
    """Text stays text, as only the model can tell whether "1" is a number or a name."""
    labels = np.asarray(cells)
    labels = labels if labels.dtype.kind in "biuf" else labels.astype(str)
    missing = np.isin(labels, ("", "nan", "None", "<NA>")) if labels.dtype.kind == "U" else ~np.isfinite(labels)
    require(not missing.any(), f"{places[missing.argmax()]}, column {name!r}: the label is missing")
    return labels


def as_numbers(labels: np.ndarray) -> np.ndarray | None:
    """None unless each is a number, or a text that spells one."""
    if labels.dtype.kind in "biuf":
        return labels
    texts, places = np.unique(labels.astype(str), return_inverse=True)
    spelled = [TRUTH.get(text.lower(), text) for text in texts.tolist()]
    return np.array(spelled, np.float64)[places].reshape(labels.shape) if all(map(NUMBER.fullmatch, spelled)) else None
