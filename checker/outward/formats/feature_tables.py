"""What a user says of each input: how far it may move, and the ends of its range."""

import os
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from outward.errors import InputError, at, require
from outward.formats.tables import heading, read_table, unit
from outward.kernel.graph.numbers import parse_number

HEADINGS = {
    "feature": ("feature", "name", "input"),
    "radius": ("radius", "eps"),
    "low": ("low", "lower", "min"),
    "high": ("high", "upper", "max"),
    "": ("", "note", "notes", "comment", "comments", "remarks", "description", "unit"),  # which are not read
}
_KEYS = {word: key for key, words in HEADINGS.items() for word in words}
MISSING = ("nan", "None", "<NA>")  # how a DataFrame's empty cells read as text
Ends = tuple[Fraction, Fraction]


class Feature(NamedTuple):
    """None where the user says nothing."""

    radius: Fraction | None = None
    low: Fraction | None = None
    high: Fraction | None = None


def read_features(source: Any) -> dict[str, Feature]:
    """From a CSV file or a DataFrame; or a dict or Series from each name to a radius, a pair of ends or those keys."""
    if hasattr(source, "columns"):
        return _from_rows(*_frame_as_rows(source))
    if hasattr(source, "items"):
        found = {str(name): _feature(f"feature {name!r}", entry) for name, entry in source.items()}
        require(len(found) == len(source), "a feature is listed twice")
        return found
    require(isinstance(source, str | os.PathLike), "features are given by name: in a CSV file, a DataFrame or a dict")
    with at(source):
        sizes = [*HEADINGS["radius"], *HEADINGS["low"], *HEADINGS["high"]]
        header, body = read_table(source, ["|".join([*HEADINGS["feature"], ""]), "|".join(sizes)])
        if not (header and body):
            raise InputError("it needs a header such as feature,radius,low,high, and then a row for each feature")
        return _from_rows(header.cells, {f"line {line}": cells for line, cells in body})


def _frame_as_rows(frame: Any) -> tuple[list[str], dict[str, list[str]]]:
    """As pandas would write it: the index comes first, with no heading, and a missing value is an empty cell."""
    columns = [getattr(frame, "index", range(len(frame))), *(frame[name].to_numpy() for name in frame.columns)]
    rows = (["" if text in MISSING else text for text in map(str, cells)] for cells in zip(*columns, strict=True))
    return ["", *map(str, frame.columns)], {f"row {number}": cells for number, cells in enumerate(rows)}


def _from_rows(header: list[str], rows: Mapping[str, list[str]]) -> dict[str, Feature]:
    """`rows` are by their places. If no column is headed as the names, a first one with no heading holds them."""
    for cell in header:
        require(heading(cell) in _KEYS, f"the column {cell!r} is none of feature, radius, low, high and note")
        require("%" not in unit(cell), f"the column {cell!r} is relative; give it in each feature's own units")
    keys, found = [_KEYS[heading(cell)] for cell in header], {}
    require(all(keys.count(key) == 1 for key in keys if key), "two columns mean the same")
    if "feature" not in keys and not header[0]:
        keys[0] = "feature"
    for place, cells in rows.items():
        require(not any(cells[len(keys) :]), f"{place} has more cells than the header")
        entry = {key: cell for key, cell in zip(keys, cells, strict=False) if key and cell}
        name = entry.pop("feature", "")
        require(name and name not in found, f"{place}: the feature {name!r} has no name, or is listed twice")
        found[name] = _feature(place, entry)
    return found


def _feature(place: str, entry: Any) -> Feature:
    with at(place):
        if isinstance(entry, Mapping):
            require(set(entry) <= set(Feature._fields), f"the keys are {', '.join(Feature._fields)}")
            return Feature(**{key: parse_number(str(value)) for key, value in entry.items() if value is not None})
        if isinstance(entry, str) or not hasattr(entry, "__len__"):
            return Feature(radius=parse_number(str(entry)))
        return Feature(None, *_ends(entry))


def read_box(source: Any) -> tuple[list[Ends], tuple[str, ...] | None]:
    """The sides, and any names: from `read_features`, or from `pairs`."""
    is_file = isinstance(source, os.PathLike) or (
        isinstance(source, str) and (":" not in source or os.path.exists(source))
    )
    if not (is_file or hasattr(source, "items") or hasattr(source, "columns")):
        return pairs(source), None
    features = read_features(source)
    for name, feature in features.items():
        require(None not in feature[1:], f"the feature {name!r} needs a low and a high end")
    return pairs([feature[1:] for feature in features.values()]), tuple(features)


def pairs(source: Any) -> list[Ends]:
    """From text such as "0:1,-2:2", a list of pairs, or one pair."""
    if isinstance(source, str):
        source = [side.split(":") for side in source.split(",")]
    require(hasattr(source, "__len__") and len(source), "expected pairs of a low and a high end")
    is_one = isinstance(source[0], str) or not hasattr(source[0], "__len__")
    found = list(map(_ends, [source] if is_one else source))
    require(all(lo <= hi for lo, hi in found), "a low end is above its high end")
    return found


def _ends(pair: Sequence[Any]) -> Ends:
    require(hasattr(pair, "__len__") and len(pair) == 2, "expected a low and a high end, as in 0:1")
    return parse_number(str(pair[0]).strip()), parse_number(str(pair[1]).strip())
