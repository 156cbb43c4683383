"""Finds the time, the paths and the states among the columns of a CSV file. Where that is in doubt, it asks."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from outward.interface.commands import InputError, PathLike, require
from outward.interface.graphs import RESERVED, Array
from outward.interface.readers import NUMBER, Row, columns_headed, find, heading, read_table, unit

PATH = ("path", "trajectory", "episode", "run")
ROW_NUMBERS = ("", "index", "unnamed: 0")  # as pandas heads them
MEASURED = re.compile(r"\d|^[+-]?(nan|inf)|^#?n/?a$", re.IGNORECASE)  # a number, however badly written, or a gap
SECONDS = ("", "s", "sec", "secs", "second", "seconds")
TIME = re.compile(rf"(?:t|time)(?:[ _/]+(?:in )?({'|'.join(SECONDS[1:])}|[mµμun]s(?:ec)?|min|h))?")
LABEL = re.compile(
    r"(?:.*[\W_])?(?:id|idx|index|no|nr|num|number|seed|trial|traj|rollout|rep|repeat|replicate|experiment|test"
    r"|batch|group|subject|session|case|label|sample|step|frame|row|iteration|epoch|timestamp)s?"
)
RARELY = 0.05  # a column of whole numbers that changes on fewer steps than this may be a setting or a flag


class Layout(NamedTuple):
    """What the user says of the columns. Each entry settles a question that would otherwise be an error."""

    states: Sequence[str] | None = None
    path: str | None = None
    time_scale: float | None = None  # seconds in one unit of the time column


class Transitions(NamedTuple):
    before: Array
    after: Array
    dt: Array
    names: list[str]


def read_transitions(path: PathLike, layout: Layout) -> Transitions:
    """Each pair of rows that follow one another on a path."""
    top, body = read_table(path, [TIME.pattern], _is_record, numbers_may_head=False)  # "time, 5" is a title
    require(len(body) > (top is None), "it needs a header with a column called t or time, and rows of numbers")
    line, header = top or body.pop(0)  # numbers in its place are refused below
    has_units = len(body) > 1 and not any(re.match(r"[+-]?\.?\d[^/]*$", cell) for cell in body[0].cells)
    units = body.pop(0).cells if has_units else []  # such as m/s2 or 1/s
    time, paths, states = _columns(Row(line, header), body, layout)
    if layout.time_scale is None:
        _require_seconds(header[time], "".join(units[time : time + 1]))
    table = _numbers(header, body, [time, *states], paths)
    if paths:
        labels = np.unique([row[paths[0]] for _, row in body], return_inverse=True)[1]
        order = np.lexsort([table[:, 0], labels])
        table, body, joined = table[order], [body[i] for i in order], np.diff(labels[order]) == 0
    else:
        joined = table[1:, 0] > table[0, 0]  # a path starts wherever time returns to its first value
    before, after, dt = table[:-1, 1:][joined], table[1:, 1:][joined], np.diff(table[:, 0])[joined]
    for place, column in enumerate(states if layout.states is None else []):
        if doubt := _doubt_of_state(header[column], before[:, place], after[:, place], dt):
            advice = "name it with --path if it tells the paths apart, or list the states with --states"
            raise InputError(f"column {header[column][:40]} {doubt}, so it may not be a state; {advice}")
    if (stalled := np.flatnonzero(joined)[dt <= 0]).size:
        advice = "sort the rows by time, and name each path in a column called path"
        raise InputError(f"line {body[stalled[0] + 1].line}: time does not increase; {advice}")
    return Transitions(before, after, dt * (layout.time_scale or 1), [_identifier(header[i]) for i in states])


def _is_record(row: list[str]) -> bool:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in row) > 1


def _columns(header: Row, body: list[Row], layout: Layout) -> tuple[int, list[int], list[int]]:
    """The numbers of the column of times, of the one that names the paths (if any), and of the states."""
    line, keys = header.line, list(map(heading, header.cells))

    named = [find(name.strip(), header.cells) for name in layout.states or ()]
    times = [i for i in columns_headed(TIME.pattern, header.cells) if i not in named]
    require(times, f"line {line}: a row above the numbers must name the columns, and one of them t or time")
    require(len(times) == 1, f"line {line}: only one column may be called t or time")
    paths = [find(layout.path, header.cells)] if layout.path else [i for i, key in enumerate(keys) if key in PATH]
    require(len(paths) < 2, f"line {line}: {' and '.join(keys[i] for i in paths)} may name the path; give --path")
    others = [i for i, key in enumerate(keys) if key not in ROW_NUMBERS and i not in times + paths]
    remarks = [i for i in others if _holds_remarks(body, i)]
    for i in remarks if not paths and layout.states is None else []:
        advice = "name it with --path if so, or list the states with --states"
        require(not LABEL.fullmatch(keys[i]), f"column {header.cells[i][:40]} may tell the paths apart; {advice}")
    return times[0], paths, named or [i for i in others if i not in remarks]


def _holds_remarks(body: list[Row], column: int) -> bool:
    cells = [cell for _, row in body for cell in row[column : column + 1]]
    return any(cells) and not any(map(MEASURED.search, cells))


def _require_seconds(title: str, unit_below: str) -> None:
    """α and Σ are rates, and nothing says in which unit the user means them."""
    suffix = TIME.fullmatch(heading(title))
    for stated in (unit(title), (suffix and suffix[1]) or "", unit(unit_below) or unit_below):
        advice = "give the seconds in one unit with --time-scale (0.001 for ms), or 1 if α and Σ are in that unit too"
        require(
            stated.lower().strip("-–") in SECONDS,
            f"column {title[:40]} is in {stated[:20]}, and not in seconds; {advice}",
        )


def _numbers(header: list[str], body: list[Row], columns: list[int], paths: list[int]) -> Array:
    table = np.empty((len(body), len(columns)))
    for number, (line, row) in enumerate(body):
        whole = len(row) > max(columns + paths) and not any(row[len(header) :])
        require(whole, f"line {line}: there are {len(row)} cells, and the header has {len(header)}")
        require(not paths or row[paths[0]], f"line {line}: the path has no name")
        for place, i in enumerate(columns):
            if not NUMBER.fullmatch(row[i]):
                advice = "write it with a decimal point, and no unit or separator"
                raise InputError(f"line {line}, column {header[i][:40]}: {row[i][:40]!r} is not a number; {advice}")
            table[number, place] = float(row[i])
    return table


def _doubt_of_state(title: str, before: Array, after: Array, dt: Array) -> str:
    """Why a column looks like a label, a counter, a setting or a clock; or nothing."""
    if len(dt) < 2 or not np.isfinite(before + after).all() or before.min() == before.max():
        return ""  # each has a message of its own
    steps, whole = after - before, (before == np.round(before)).all()
    if not steps.any():
        return "is constant along each path"
    if np.ptp(steps) <= 1e-6 * abs(steps[0]) or np.allclose(steps * dt[0], steps[0] * dt, 1e-3, 0):
        return "counts the rows or the time"
    if whole and LABEL.fullmatch(heading(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", title))):
        return "holds whole numbers under the name of a label"
    if whole and (np.mean(steps != 0) < RARELY or len(np.unique(before)) <= 2 or (steps > 0).all()):
        return "holds whole numbers that only count up or seldom change"
    return ""


def _identifier(title: str) -> str:
    name = re.sub(r"\W+", "_", title).strip("_")
    return name if name[:1].isalpha() and name not in RESERVED else f"x_{name}"
