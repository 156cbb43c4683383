"""What a user says of each input: how far it may move, and the ends of its range."""

import os
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from outward.errors import InputError, at, require
from outward.files import PathLike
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
Ends = tuple[Fraction, Fraction]


class Feature(NamedTuple):
    """None where the user says nothing."""

    radius: Fraction | None = None
    low: Fraction | None = None
    high: Fraction | None = None


def read_features(source: PathLike | Mapping[Any, Any]) -> dict[str, Feature]:
    """From a CSV file, or a table from each name to a table of those keys or to a pair of ends."""
    if isinstance(source, Mapping):
        return {str(name): _feature(f"feature {name!r}", entry) for name, entry in source.items()}
    with at(source):
        sizes = [*HEADINGS["radius"], *HEADINGS["low"], *HEADINGS["high"]]
        header, body = read_table(source, ["|".join(HEADINGS["feature"]), "|".join(sizes)])
        if not (header and body):
            raise InputError("it needs a header such as feature,radius,low,high, and then a row for each feature")
        for cell in header.cells:
            require(heading(cell) in _KEYS, f"the column {cell!r} is none of feature, radius, low, high and note")
            require("%" not in unit(cell), f"the column {cell!r} is relative; give it in each feature's own units")
        keys, found = [_KEYS[heading(cell)] for cell in header.cells], {}
        require(all(keys.count(key) == 1 for key in keys if key), "two columns mean the same")
        for line, cells in body:
            require(not any(cells[len(keys) :]), f"line {line} has more cells than the header")
            entry = {key: cell for key, cell in zip(keys, cells, strict=False) if key and cell}
            name = entry.pop("feature", "")
            require(name and name not in found, f"line {line}: the feature {name!r} has no name, or is listed twice")
            found[name] = _feature(f"line {line}", entry)
        return found


def _feature(place: str, entry: Any) -> Feature:
    with at(place):
        if not isinstance(entry, Mapping):
            return Feature(None, *_ends(entry))
        require(set(entry) <= set(Feature._fields), f"the keys are {', '.join(Feature._fields)}")
        return Feature(**{key: parse_number(str(value)) for key, value in entry.items() if value is not None})


def read_box(source: Any) -> tuple[list[Ends], tuple[str, ...] | None]:
    """The sides, and any names: from `read_features`, or from `pairs`."""
    is_file = isinstance(source, os.PathLike) or (
        isinstance(source, str) and (":" not in source or os.path.exists(source))
    )
    if not (is_file or isinstance(source, Mapping)):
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
