"""What a page is made of. Every string here is plain text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from matplotlib.figure import Figure

MAX_ROWS = 64
OPEN_ROWS = 12  # a longer table starts folded


class Table:
    def __init__(
        self, title: str, head: Sequence[str], rows: Iterable[Sequence[object]], note: str = "", most: int = MAX_ROWS
    ) -> None:
        """A column whose heading ends in # holds numbers, and one whose heading ends in = holds formulas."""
        self.title, self.note, self.head = title, note, [name.rstrip("#=") for name in head]
        self.kinds = [{"#": "number", "=": "formula"}.get(name[-1:], "text") for name in head]
        self.rows = list(islice(rows, most + 1))
        if self.rows[most:]:
            self.rows, self.note = self.rows[:most], f"{note} Only the first {most:,} rows are shown."
        self.folded = len(self.rows) > OPEN_ROWS


class Picture(NamedTuple):
    name: str  # its key among the figures
    figure: Figure
    caption: str


class Pair(NamedTuple):
    png: bytes  # an original, with its counterexample on the right
    caption: str


@dataclass
class Section:
    title: str
    text: str = ""
    formulas: Sequence[str] = ()
    points: Sequence[str] = ()
    pictures: list[Picture] = field(default_factory=list)
    tables: Sequence[Table] = ()
    gallery: Sequence[Pair] = ()


def listed(values: Iterable[float], most: int = 6) -> str:
    first = [f"{value:.5g}" for value in islice(values, most + 1)]
    return f"({', '.join(first[:most])}{', …' * (len(first) > most)})"
