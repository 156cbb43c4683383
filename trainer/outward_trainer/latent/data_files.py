"""Reads trajectories from an .npz or CSV file."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from outward.errors import InputError, at, require
from outward.files import MAX_BYTES, PathLike, read_bytes
from outward.kernel.graph.formulas import RESERVED
from outward_trainer.files.tables import NUMBER, Row, heading, read_table
from outward_trainer.latent.observations import Observations, from_paths, from_transitions

TIME, PATH = ("t", "time"), ("path", "trajectory", "episode", "run")
ROW_NUMBERS = ("", "index", "unnamed: 0")  # as pandas heads them
MEASURED = re.compile(r"\d|^[+-]?(nan|inf)|^#?n/?a$", re.IGNORECASE)  # a number, however badly written, or a gap


def read_observations(path: PathLike, sigma: Any = None, equilibrium: Sequence[Any] | None = None) -> Observations:
    with at(path):
        return (_read_npz if Path(path).suffix.lower() == ".npz" else _read_csv)(path, sigma, equilibrium)


def _read_npz(path: PathLike, sigma: Any, equilibrium: Sequence[Any] | None) -> Observations:
    try:
        data = io.BytesIO(read_bytes(path))
        size = sum(member.file_size for member in zipfile.ZipFile(data).infolist())
        require(size <= MAX_BYTES, f"its arrays hold more than the limit of {MAX_BYTES:,} bytes")
        data.seek(0)
        arrays = dict(np.load(data, allow_pickle=False))
    except (zipfile.BadZipFile, ValueError, EOFError, MemoryError, zlib.error) as error:
        raise InputError(f"not an .npz of numbers: {error}") from None
    found = ", ".join(arrays)
    require("states" in arrays and ("dt" in arrays) != ("t" in arrays), f"it needs states, and dt or t; it has {found}")
    if "t" in arrays:
        require(arrays["t"].ndim and arrays["t"].dtype.kind in "fiu", "t must list the time of each step")
        arrays["dt"] = np.diff(arrays["t"].astype(float))
    if equilibrium is None and "equilibrium" in arrays:
        equilibrium = arrays["equilibrium"].ravel().tolist()
    return from_paths(
        arrays["states"], arrays["dt"], arrays.get("sigma") if sigma is None else sigma, None, equilibrium
    )


def _read_csv(path: PathLike, sigma: Any, equilibrium: Sequence[Any] | None) -> Observations:
    rows = read_table(path, _starts_the_table)
    require(len(rows) > 1, "it needs a header with a column called t or time, and rows of numbers")
    (first, header), *body = rows
    keys = list(map(heading, header))
    times, paths = ([i for i, key in enumerate(keys) if key in names] for names in (TIME, PATH))
    require(times, f"line {first}: a row above the numbers must name the columns, and one of them t or time")
    require(len(times) == 1, f"line {first}: only one column may be called t or time")
    require(len(paths) < 2, f"line {first}: only one column may name the path")
    if len(body) > 1 and not any(re.match(r"[+-]?\.?\d[^/]*$", cell) for cell in body[0].cells):
        del body[0]  # units, such as m/s2 or 1/s
    others = (i for i, key in enumerate(keys) if key not in ROW_NUMBERS and i not in times + paths)
    states = [i for i in others if not _holds_remarks(body, i)]
    table = np.empty((len(body), 1 + len(states)))
    for number, (line, row) in enumerate(body):
        whole = len(row) > max(times + paths + states) and not any(row[len(header) :])
        require(whole, f"line {line}: there are {len(row)} cells, and the header has {len(header)}")
        require(not paths or row[paths[0]], f"line {line}: the path has no name")
        for place, i in enumerate(times + states):
            if not NUMBER.fullmatch(row[i]):
                advice = "write it with a decimal point, and no unit or separator"
                raise InputError(f"line {line}, column {header[i][:40]}: {row[i][:40]!r} is not a number; {advice}")
            table[number, place] = float(row[i])
    if paths:
        labels = np.unique([row[paths[0]] for _, row in body], return_inverse=True)[1]
        order = np.lexsort([table[:, 0], labels])
        table, body, joined = table[order], [body[i] for i in order], np.diff(labels[order]) == 0
    else:
        joined = table[1:, 0] > table[0, 0]  # a path starts wherever time returns to its first value
    dt = np.diff(table[:, 0])
    if (stalled := np.flatnonzero(joined & (dt <= 0))).size:
        advice = "sort the rows by time, and name each path in a column called path"
        raise InputError(f"line {body[stalled[0] + 1][0]}: time does not increase; {advice}")
    names = [_identifier(header[i]) for i in states]
    return from_transitions(table[:-1, 1:][joined], table[1:, 1:][joined], dt[joined], sigma, names, equilibrium)


def _starts_the_table(row: list[str]) -> bool:
    """The header does. So do numbers, which must be refused and not passed over as a title."""
    numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in row)
    return numbers > 1 or (not numbers and sum(map(bool, row)) > 1 and any(heading(cell) in TIME for cell in row))


def _holds_remarks(body: list[Row], column: int) -> bool:
    cells = [cell for _, row in body for cell in row[column : column + 1]]
    return any(cells) and not any(map(MEASURED.search, cells))


def _identifier(title: str) -> str:
    name = re.sub(r"\W+", "_", title).strip("_")
    return name if name[:1].isalpha() and name not in RESERVED else f"x_{name}"
