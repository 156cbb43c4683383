"""Slices of a box through a point, and maps of a function on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from outward.interface.graphs import Array
from outward_trainer.prover.evaluator import Evaluator
from outward_trainer.reports.content import listed
from outward_trainer.reports.style import BLUE, FAINT, INK, MUTED, RED, name_axes

GRID_WORK = 2**26
GRID_NUMBERS = 2**22  # each point holds every input, and an image has thousands
LEAST_SIDE, MOST_SIDE = 9, 201


@dataclass(frozen=True)
class Plane:
    """One or two variables range from `lo` to `hi`, and the others keep the anchor's values."""

    moving: tuple[int, ...]
    anchor: Array
    lo: Array
    hi: Array
    names: Sequence[str]

    def grid(self, *evaluators: Evaluator) -> Array:
        """Points, as (side, side, inputs) or (side, inputs): as many as the evaluators can afford."""
        affordable = min(GRID_WORK / sum(each.cost for each in evaluators), GRID_NUMBERS / len(self.anchor))
        side = int(np.clip(affordable ** (1 / len(self.moving)), LEAST_SIDE, MOST_SIDE)) | 1
        points = np.tile(self.anchor, (*[side] * len(self.moving), 1))
        ticks = [np.linspace(self.lo[i], self.hi[i], side) for i in self.moving]
        points[..., self.moving] = np.stack(np.meshgrid(*ticks), -1)
        return points

    def coordinates(self, points: Array) -> list[Array]:
        return [points[..., i] for i in self.moving]

    def frame(self, axes: Axes) -> None:
        name_axes(axes, *(self.names[i] for i in self.moving))
        axes.set(**{key: (self.lo[i], self.hi[i]) for key, i in zip(("xlim", "ylim"), self.moving, strict=False)})
        axes.locator_params("x", nbins=5)

    def mark(self, axes: Axes, point: Array, label: str, marker: str = "X", colour: str = RED) -> None:
        if len(self.moving) == 1:
            axes.axvline(point[self.moving[0]], color=colour, linestyle=":", label=label, clip_on=False)
        else:
            look: dict[str, Any] = {"markersize": 9, "markeredgecolor": "white", "clip_on": False, "zorder": 9}
            axes.plot(*self.coordinates(point), marker, color=colour, label=label, **look)

    def in_words(self) -> str:
        fixed = [i for i in range(len(self.anchor)) if i not in self.moving]
        if len(fixed) > 4:
            return f" This is a slice through {listed(self.anchor)}."
        values = ", ".join(f"{self.names[i]} = {self.anchor[i]:.4g}" for i in fixed)
        return f" This is the slice at {values}." if fixed else ""


def spread_levels(values: Array, count: int) -> Array:
    """Short numbers that cut the values into like areas, so that a high power of a quadratic still shows."""
    values = values[np.isfinite(values)]
    if not values.size:
        return np.zeros(0)
    levels = np.quantile(values, np.arange(1, count) / count)
    shortened = [np.unique([float(f"{level:.{digits}g}") for level in levels]) for digits in (2, 3, 4)]
    return max(shortened, key=len)


def shade(axes: Axes, plane: Plane, grid: Array, inside: Array, colour: str, label: str) -> list[Patch]:
    """Fills the set where `inside` ≤ 0, and gives its entry for a legend."""
    if not (inside <= 0).any():
        return []
    if len(plane.moving) == 1:
        (x,), whole_height = plane.coordinates(grid), axes.get_xaxis_transform()
        axes.fill_between(x, 0, 1, where=inside <= 0, color=colour, alpha=0.45, transform=whole_height, linewidth=0)
    else:
        axes.contourf(*plane.coordinates(grid), inside, [-np.inf, 0], colors=[colour], alpha=0.45)
    return [Patch(facecolor=colour, alpha=0.45, label=label)]


def draw_slack(axes: Axes, plane: Plane, grid: Array, slack: Array) -> None:
    """Blue where `slack` is at least 0 and red where it is below. NaN, for a point that is exempt, is grey."""
    slack, ticks = np.where(np.isfinite(slack), slack, np.nan), plane.coordinates(grid)
    if len(ticks) == 1:
        axes.axhline(0, color=MUTED, linewidth=0.6)
        axes.plot(*ticks, slack, color=INK)
        for side, colour in ((slack >= 0, BLUE), (slack < 0, RED)):
            axes.fill_between(ticks[0], slack, 0, where=side, color=colour, alpha=0.3, linewidth=0)
    elif np.isfinite(slack).any():
        below, above = spread_levels(slack[slack < 0], 3), spread_levels(slack[slack > 0], 6)
        reds = colormaps["Reds"](np.linspace(0.7, 0.35, len(below) + 1))
        colours = [*reds, *colormaps["Blues"](np.linspace(0.08, 0.6, len(above) + 1))]
        levels = [*below, -np.finfo(float).tiny, *above]
        levels, colours = (levels, colours) if len(levels) > 1 else ([*levels, 1], [*colours, colours[-1]])
        filled = axes.contourf(*ticks, slack, levels, colors=colours, extend="both")
        bar = axes.figure.colorbar(filled, ax=axes, pad=0.02, ticks=levels)
        bar.set_ticklabels([f"{level:g}" if abs(level) > 1e-300 else "0" for level in levels])
        bar.outline.set_visible(False)
    axes.set_facecolor(FAINT if len(ticks) == 2 else "white")
    plane.frame(axes)
