"""Reads a CSV file as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from outward.errors import InputError
from outward.files import PathLike, read_text
from outward.kernel.graph.numbers import DECIMAL

NUMBER = re.compile(rf"[+-]?(?:{DECIMAL})")
_STARTS_AS_NUMBER = re.compile(r"[+\-−]?[.,]?\d")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")  # 1,234 is either of two numbers


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    header: Row | None
    body: list[Row]


def read_table(
    path: PathLike,
    headings: Sequence[str] = (),
    is_record: Callable[[list[str]], bool] = lambda _: False,
    numbers_may_head: bool = True,
) -> Table:
    """The rows that are not blank, from the header on. Titles and comments may stand above it.

    A row that `is_record` starts a table with no header, so that data are never passed over as a title.
    The first row shows the delimiter. Numbers come back with a decimal point and an ASCII minus.
    """
    lines = io.StringIO(read_text(path), newline="").readlines()
    for skipped, line in enumerate(lines):
        delimiter = max(",;\t", key=line.count)
        for _, cells in _rows([line], delimiter, skipped):
            headed = _is_header(cells, headings, numbers_may_head)
            if headed or is_record(cells):
                rows = _rows(lines[skipped:], delimiter, skipped)
                rows = _with_plain_numbers(rows, delimiter != "," and _has_decimal_commas(rows))
                return Table(rows[0], rows[1:]) if headed else Table(None, rows)
    return Table(None, [])


def _is_header(cells: list[str], headings: Sequence[str], numbers_may_head: bool) -> bool:
    """It has several cells, and one for each of the patterns. With none to look for, each cell must be a name."""
    if not headings:
        names = without_blank_end(cells)[1:]  # the column of row numbers may have none
        return bool(names) and all(name and not _STARTS_AS_NUMBER.match(name) for name in names)
    if sum(map(bool, cells)) < 2 or (not numbers_may_head and any(map(NUMBER.fullmatch, cells))):
        return False
    return all(columns_headed(pattern, cells) for pattern in headings)


def columns_headed(pattern: str, cells: list[str]) -> list[int]:
    return [i for i, cell in enumerate(cells) if re.fullmatch(pattern, heading(cell))]


def without_blank_end(cells: list[str]) -> list[str]:
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell), default=0)]


def heading(cell: str) -> str:
    """Without its case, its unit, or the # that numpy writes before a header."""
    return re.sub(r"^#\s*|\s*[(\[].*", "", cell).lower()


def unit(cell: str) -> str:
    """What a heading has in brackets."""
    found = re.search(r"[(\[]([^)\]]*)", cell)
    return found[1].strip() if found else ""


def _rows(lines: list[str], delimiter: str, skipped: int) -> list[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [Row(skipped + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"line {skipped + reader.line_num}: {error}") from None
    return [row for row in rows if any(row.cells)]


def _has_decimal_commas(rows: list[Row]) -> bool:
    """No number has a point, and some comma cannot be there to group thousands."""
    cells = (cell.replace("−", "-") for row in rows for cell in row.cells)
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell.replace(",", "."))]
    return not any("." in n for n in numbers) and any("," in n and not _GROUPED.fullmatch(n) for n in numbers)


def _with_plain_numbers(rows: list[Row], decimal_commas: bool) -> list[Row]:
    def plain(cell: str) -> str:
        number = (cell.replace(",", ".") if decimal_commas else cell).replace("−", "-")
        return number if number != cell and NUMBER.fullmatch(number) else cell

    return [Row(line, list(map(plain, cells))) for line, cells in rows]
