"""The figures of a system: level sets with paths, the condition beside the proof's boxes, and the bounds in time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from outward.interface.graphs import Array
from outward.interface.proofs import Tree
from outward_trainer.prover.budget import Budget
from outward_trainer.reports.boxes import draw_boxes
from outward_trainer.reports.content import Picture
from outward_trainer.reports.landscape import Landscape
from outward_trainer.reports.paths import Paths
from outward_trainer.reports.planes import Plane, draw_slack, shade, spread_levels
from outward_trainer.reports.style import BLUE, GREEN, INK, MUTED, PURPLE, RED, legend_below, name_axes, panels

SET_COLOURS = {"initial": PURPLE, "goal": GREEN, "unsafe": RED}
RISK_TIMES = 24
LEVEL_LINES: dict[str, Literal["-", "--"]] = {"m": "-", "b": "-", "a": "--"}


def level_sets(land: Landscape, planes: list[Plane], paths: Paths | None, marks: Mapping[str, Array]) -> Picture:
    if land.states == 1:
        return _graph_of_w(land, planes[0], paths, marks)
    figure, row = panels(len(planes), 4.4 if len(planes) == 1 else 3.3)
    entries, zoomed = list[Any](), False
    for axes, whole in zip(row, planes, strict=True):
        plane = _zoomed(land, whole, paths) if not marks and not land.barrier else whole
        zoomed |= any(plane.hi[i] - plane.lo[i] < whole.hi[i] - whole.lo[i] for i in plane.moving)
        grid = plane.grid(land.W, *land.sets.values())
        W, ticks = land.W_at_start(grid), plane.coordinates(grid)
        if len(levels := spread_levels(W, 9)) > 1:
            tints = colormaps["Blues"](np.linspace(0.0, 0.42, len(levels) + 1))
            axes.contourf(*ticks, W, levels, colors=tints, extend="both")
            lines = axes.contour(*ticks, W, levels, colors=MUTED, linewidths=0.4)
            axes.clabel(lines, levels[::2], fmt="%g", fontsize=7)
        entries += _draw_sets(axes, land, plane, grid)
        for name, level in land.levels.items():
            if (level > W).any() and (level < W).any():
                axes.contour(*ticks, W, [level], colors=INK, linewidths=1.4, linestyles=LEVEL_LINES[name])
                entries.append(Line2D([], [], color=INK, linestyle=LEVEL_LINES[name], label=f"W = {name}"))
        if paths:
            axes.plot(*plane.coordinates(paths.points), color=BLUE, linewidth=0.6, alpha=0.75)
            entries += _draw_failing(axes, paths, *plane.coordinates(paths.points[:, paths.failing]))
            axes.plot(*plane.coordinates(paths.points[0]), "o", color=BLUE, markersize=3, label="start of a path")
        for label, point in marks.items():
            plane.mark(axes, point, label, *_look(label, marks))
        plane.frame(axes)
    legend_below(figure, *entries)
    caption = f"Level sets of W{_when(land)}, with simulated paths."
    if land.states > 2:
        caption += " Each panel is a slice, and the paths are projected onto it."
    caption += " The view is zoomed in on W ≤ m." * zoomed
    return Picture("level_sets", figure, caption)


def _when(land: Landscape) -> str:
    return " just after a sample" if land.theorem.system.sampled else ""


def _draw_failing(axes: Axes, paths: Paths, across: Array, up: Array) -> list[Any]:
    if not paths.failing.any():
        return []
    axes.plot(across, up, color=RED, linewidth=0.9)
    return [Line2D([], [], color=RED, label="a path that fails")]


def _look(label: str, marks: Mapping[str, Array]) -> tuple[str, str]:
    return "XPDs"[list(marks).index(label) % 4], RED


def _zoomed(land: Landscape, plane: Plane, paths: Paths | None) -> Plane:
    """Where the set W ≤ m is a sliver of the region, to that set and the paths."""
    if "m" not in land.levels or paths is None:
        return plane
    grid = plane.grid(land.W)
    shown = np.vstack([grid[land.W_at_start(grid) <= land.levels["m"]], paths.points.reshape(-1, len(plane.anchor))])
    lo, hi = np.nanmin(shown, 0), np.nanmax(shown, 0)
    thin, room = (hi > lo) & (hi - lo < (plane.hi - plane.lo) / 3), (hi - lo) / 4
    lo, hi = np.where(thin, lo - room, plane.lo), np.where(thin, hi + room, plane.hi)
    return replace(plane, lo=np.maximum(lo, plane.lo), hi=np.minimum(hi, plane.hi))


def _draw_sets(axes: Axes, land: Landscape, plane: Plane, grid: Array) -> list[Any]:
    entries = []
    for name, clearance in land.sets.items():
        if name == "region":
            entries += shade(axes, plane, grid, -clearance(grid), MUTED, "outside the region")
        else:
            entries += shade(axes, plane, grid, clearance(grid), SET_COLOURS[name], name)
    return entries


def _graph_of_w(land: Landscape, plane: Plane, paths: Paths | None, marks: Mapping[str, Array]) -> Picture:
    figure, row = panels(2 if paths else 1)
    grid = plane.grid(land.W, *land.sets.values())
    W, top = land.W_at_start(grid), max(land.levels.values(), default=np.inf)
    if W.max() > 100 * top:  # its levels would be lost at the bottom
        W = np.where(3 * top > W, W, np.nan)
    row[0].plot(grid[:, 0], W, color=BLUE)
    entries = _draw_sets(row[0], land, plane, grid)
    for name, level in land.levels.items():
        row[0].axhline(level, color=INK, linewidth=1, linestyle=LEVEL_LINES[name], label=f"W = {name}")
    for label, point in marks.items():
        plane.mark(row[0], point, label)
    plane.frame(row[0])
    name_axes(row[0], land.names[0], "W")
    if paths:
        row[1].plot(paths.times, paths.points[..., 0], color=BLUE, linewidth=0.6)
        entries += _draw_failing(row[1], paths, paths.times, paths.points[:, paths.failing, 0])
        name_axes(row[1], "step" if land.in_steps else "time", land.names[0])
    legend_below(figure, *entries)
    return Picture("level_sets", figure, f"The function W{_when(land)}, and simulated paths.")


def condition(
    land: Landscape, plane: Plane, tree: Tree | None, marks: Mapping[str, Array], budget: Budget, holds: bool
) -> Picture:
    figure, row = panels(2 if tree else 1)
    grid = plane.grid(land.W, land.growth, *land.sets.values())
    draw_slack(row[0], plane, grid, land.slack(grid))
    row[0].set_title(f"Slack in {land.condition}")
    caption = "The condition holds where the slack is blue, is false where it is red, and is not asked for on grey."
    entries = draw_boxes(row[1], tree, 0, plane, budget, holds) if tree else []
    if tree:
        row[1].set_title("Boxes of its proof")
        caption += " An open box over blue may need only more search." * (not holds)
    for axes in row:
        for label, point in marks.items():
            plane.mark(axes, point, label, *_look(label, marks))
    legend_below(figure, *entries)
    return Picture("boxes", figure, caption + plane.in_words())


def expectation(land: Landscape, paths: Paths, bound: str) -> Picture:
    """`bound` names the bound, or is empty if the certificate gives none."""
    risk = _risk_curve(land, paths) if bound and land.levels and not land.attraction else None
    figure, row = panels(2 if risk else 1, 3.0)
    times, start = paths.times, paths.mean[0]
    row[0].set_title("Mean of W, stopped at b" if land.barrier else "Mean of W, counting 0 after an exit")
    if bound:
        row[0].plot(times, land.mean_bound(start, times), color=INK, linestyle="--", label=bound)
    row[0].plot(times, paths.mean, color=BLUE, label=f"{paths.simulated} simulated paths")
    if 0 < 10 * paths.mean[paths.mean > 0].min(initial=np.inf) < start < np.inf:
        row[0].set_yscale("log", nonpositive="mask")
    if risk:
        _draw_risk(row[1], land, paths, *risk)
    for axes in row:
        name_axes(axes, "step" if land.in_steps else "time")
    legend_below(figure)
    end = f"step {times[-1]:.0f}" if land.in_steps else f"time {times[-1]:.3g}"
    caption = f"The paths start with a mean W of {start:.3g}, and are followed up to {end}."
    caption += " Sampling error can put a mean above a tight bound."
    if risk:
        caption += " Both scales of the risk are logarithmic."
        caption += " No simulated path failed." * (not paths.failed.any())
    return Picture("expectation", figure, caption)


def _risk_curve(land: Landscape, paths: Paths) -> tuple[Array, Array] | None:
    """Times, and the bound's exponent at each, until soon after it reaches 1. None if a number says it better."""
    last = max(float(max(land.theorem.spans.values())), 10 * paths.times[-1])
    times = np.geomspace(1 if land.in_steps else (paths.times[-1] or 1) / 100, last, RISK_TIMES)
    times = np.unique(times.round()) if land.in_steps else times
    exponents = land.risk_exponents(times)
    useful = np.isfinite(exponents) & (exponents < 0)
    timeless = land.theorem.aim.kind == "reach-avoid"
    if not useful.any() or (timeless and not paths.failed.any()):
        return None
    end = np.flatnonzero(useful)[-1] + 2
    return times[:end], exponents[:end]


def _draw_risk(axes: Axes, land: Landscape, paths: Paths, times: Array, exponents: Array) -> None:
    axes.set_title("Risk of failure so far" if land.barrier else "Risk of leaving so far")
    axes.plot(times, exponents, color=INK, linestyle="--", clip_on=False)
    seen = (paths.failed > 0) & (paths.times > 0)
    observed = np.log10(paths.failed[seen])
    axes.plot(paths.times[seen], observed, color=BLUE, clip_on=False)
    at_rest = land.risk_exponents(times, at_rest=True)
    if (at_rest < exponents - 0.1).any():
        axes.plot(times, at_rest, color=MUTED, linestyle=":", clip_on=False, label="the bound from x*")
    lowest = min(each[np.isfinite(each)].min(initial=0) for each in (exponents, at_rest, observed))
    axes.set(xscale="log", ylim=(np.floor(1.05 * lowest), 0))
    axes.minorticks_off()
    as_power = FuncFormatter(lambda exponent, _: f"$10^{{{exponent:.0f}}}$" if exponent else "1")
    axes.yaxis.set(major_locator=MaxNLocator(5, integer=True), major_formatter=as_power)
