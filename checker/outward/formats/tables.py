"""Reads a CSV file as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Callable
from typing import NamedTuple

from outward.errors import InputError
from outward.files import PathLike, read_text
from outward.kernel.graph.numbers import DECIMAL

NUMBER = re.compile(rf"[+-]?(?:{DECIMAL})")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")  # 1,234 is either of two numbers


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(path: PathLike, starts: Callable[[list[str]], bool]) -> list[Row]:
    """The rows that are not blank, from the first that `starts` the table. Titles and comments may stand above it.

    That row shows the delimiter. Numbers come back with a decimal point and an ASCII minus.
    """
    lines = io.StringIO(read_text(path), newline="").readlines()
    for skipped, line in enumerate(lines):
        delimiter = max(",;\t", key=line.count)
        if any(starts(row.cells) for row in _rows([line], delimiter, skipped)):
            rows = _rows(lines[skipped:], delimiter, skipped)
            return _with_plain_numbers(rows, delimiter != "," and _has_decimal_commas(rows))
    return []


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
