"""What a page is made of. A `str` here is plain text, which the template escapes; only a `Markup` is HTML."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

MAX_ROWS = 64
OPEN_ROWS = 12  # a longer table starts folded
COLUMN_KINDS = {"#": "number", "=": "code", "~": "gauges"}


class Table:
    def __init__(
        self,
        title: str,
        head: Sequence[str],
        rows: Iterable[Sequence[object]],
        note: str = "",
        most: int = MAX_ROWS,
        folded: bool | None = None,
    ) -> None:
        """The last character of a heading may be one of COLUMN_KINDS. Only the `most` rows that are shown are read."""
        self.title, self.note, self.head = title, note, [name.rstrip("".join(COLUMN_KINDS)) for name in head]
        self.kinds = [COLUMN_KINDS.get(name[-1:], "text") for name in head]
        self.rows = list(islice(rows, most + 1))
        if self.rows[most:]:
            self.rows, self.note = self.rows[:most], f"{note} Only the first {most:,} rows are shown."
        self.folded = len(self.rows) > OPEN_ROWS if folded is None else folded


class Statement(NamedTuple):
    formula: Markup
    meaning: str = ""


class Formulas(NamedTuple):
    title: str
    statements: Sequence[Statement]
    note: str = ""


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
    formulas: Sequence[Formulas] = ()
    points: Sequence[str] = ()
    pictures: list[Picture] = field(default_factory=list)
    tables: Sequence[Table] = ()
    gallery: Sequence[Pair] = ()


def gauge(whole: Sequence[float], **bars: Sequence[float]) -> Markup:
    """Ranges drawn one over another within the range `whole`. Each bar's name is its class in page.css."""
    drawn = []
    for name, ends in bars.items():
        left, right = 100 * ((np.array(ends) - whole[0]) / (whole[1] - whole[0])).clip(0, 1)
        if left <= right:
            drawn.append(f'<i class="{name}" style="left: {left:.1f}%; width: {right - left:.1f}%"></i>')
    return Markup(f'<span class="gauge">{"".join(drawn)}</span>')


def listed(values: Iterable[float], most: int = 6) -> str:
    first = [f"{value:.5g}" for value in islice(values, most + 1)]
    return f"({', '.join(first[:most])}{', …' * (len(first) > most)})"
