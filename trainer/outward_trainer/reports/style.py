"""The look of every figure, and the one way in which a certificate's text gets into one."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from outward.interface.commands import printable

INK, MUTED, FAINT = "#1c2430", "#667085", "#e4e7ec"
BLUE, GREEN, AMBER, RED, PURPLE = "#1f63b5", "#1d8660", "#e8a020", "#c5392f", "#7a4fb0"
PALE_GREEN = "#cfeadd"
WIDTH, DOTS_PER_INCH = 9.0, 180
SETTINGS = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.labelcolor": INK,
    "text.color": INK,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
}


@contextmanager
def drawing() -> Iterator[None]:
    """Whatever the user's own settings are: with TeX on, a name from a certificate would reach a program."""
    with matplotlib.style.context(["default", SETTINGS]), np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support|constrained_layout")
        yield


class Plot(Figure):
    def _repr_png_(self) -> bytes:
        """So that a notebook shows it even where pyplot was never imported."""
        return png(self)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with drawing():
        figure.savefig(buffer, format="png", dpi=DOTS_PER_INCH, metadata={"Software": None})
    return buffer.getvalue()


def panels(columns: int = 1, height: float = 3.4, rows: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Plot(figsize=(WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def name_axes(axes: Axes, *names: str) -> None:
    for axis, name in zip((axes.xaxis, axes.yaxis), names, strict=False):
        text = printable(name)
        axis.set_label_text(text if len(text) <= 32 else f"{text[:31]}…", parse_math=False, usetex=False)


def legend_below(figure: Figure, *extra: Any) -> None:
    """One entry for each label, from all the panels."""
    entries = {label: handle for a in figure.axes for handle, label in zip(*a.get_legend_handles_labels(), strict=True)}
    entries |= {handle.get_label(): handle for handle in extra}
    if entries:
        columns = len(entries) if len(entries) <= 5 else (len(entries) + 1) // 2
        figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=columns)
