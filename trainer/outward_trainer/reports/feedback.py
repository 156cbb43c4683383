"""The controller of a system with controls: its limits, what it reads, and a map of each control."""

import numpy as np
from matplotlib.lines import Line2D

from outward.interface.certificates import model_in_words
from outward.interface.systems import SystemClaim
from outward_trainer.prover.evaluator import Evaluator
from outward_trainer.reports.content import Picture, Section, Table
from outward_trainer.reports.landscape import Landscape
from outward_trainer.reports.planes import Plane
from outward_trainer.reports.style import BLUE, INK, MUTED, legend_below, name_axes, panels

MOST_DRAWN = 3  # controls
SHADES = 12


def feedback_section(claim: SystemClaim, land: Landscape, plane: Plane, holds: bool) -> Section:
    system = claim.theorem.system
    assert system.controls and system.controller
    whose = "The system gives it" if claim.witness.controller is None else "It is part of the certificate"
    shown = "is proved" if holds else "is claimed, but not proved,"
    text = (
        f"{whose}: a network of {model_in_words(system.controller)}. Its inputs are the states, in their order, and "
        f"its outputs are the controls below. It {shown} to be continuous, and to keep to the limits on the region's "
        "whole box. It is read over the reals, so the rounding of the processor that runs it is not covered."
    )
    rows = ((number, each.name, f"[{each.lower}, {each.upper}]") for number, each in enumerate(system.controls))
    table = Table("Controls", ["output#", "control=", "limits="], rows)
    return Section("The controller", text, pictures=[_maps(land, plane)], tables=[table])


def _maps(land: Landscape, plane: Plane) -> Picture:
    dynamics = land.theorem.dynamics
    names = list(dynamics.controls)[:MOST_DRAWN]
    controller = Evaluator(dynamics.graph.concat([dynamics.controls[name] for name in names]))
    grid, (figure, row) = plane.grid(controller, land.W), panels(len(names), 3.6)
    ticks, W, level = plane.coordinates(grid), land.W_at_start(grid), land.levels.get(land.theorem.level_name)
    entries = []
    for axes, name, values in zip(row, names, np.moveaxis(controller(grid), -1, 0), strict=True):
        lower, upper = dynamics.enclosures(dynamics.limits[name]).midpoint()
        values = np.where(np.isfinite(values), values, np.nan)
        if len(ticks) == 1:
            axes.plot(*ticks, values, color=BLUE)
            for limit in (lower, upper):
                axes.axhline(limit, color=MUTED, linewidth=1, linestyle="--", label="limit")
            plane.frame(axes)
            name_axes(axes, land.names[0], name)
            continue
        shades = np.linspace(lower, upper, SHADES + 1)
        if (np.diff(shades) > 0).all() and np.isfinite(values).any():
            filled = axes.contourf(*ticks, values, shades, cmap="PuOr", extend="both")
            name_axes(figure.colorbar(filled, ax=axes, pad=0.02, ticks=shades[::3], format="%.3g").ax, "", name)
        if level is not None and (level > W).any() and (level < W).any():
            axes.contour(*ticks, W, [level], colors=INK, linewidths=1.4)
            entries.append(Line2D([], [], color=INK, label=f"W = {land.theorem.level_name}"))
        plane.frame(axes)
    legend_below(figure, *entries)
    which = "Each control" if len(names) == len(dynamics.controls) else f"Each of the first {MOST_DRAWN} controls"
    return Picture("controller", figure, f"{which}, as a function of the state.{plane.in_words() * (land.states > 2)}")
