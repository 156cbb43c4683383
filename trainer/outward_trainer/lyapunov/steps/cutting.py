"""Chooses how to cut each noise: a window whose tail is too small to matter, and cells where moments will not do."""

import math
from collections.abc import Collection, Mapping
from fractions import Fraction

from outward.interface.steps import Cut, Distribution
from outward.interface.systems import System
from outward_trainer.lyapunov.formulas import rounded_up

NEGLIGIBLE_TAIL = 1e-13  # over a billion steps, it is still a small risk
RISK_IF_NONE_IS_ASKED = 1e-6
# The edges between a noise's cells, from the coarsest to the finest.
EDGES = {
    "normal": ("", "3", "1.6 3.5", "0.5 1 1.5 2.2 3 4.5"),
    "uniform": ("", "0.6", "0.4 0.75", "0.25 0.5 0.7 0.85"),
    "exponential": ("3", "0.7 2 5 11", "0.3 0.7 1.2 2 3.5 6 11", "0.15 0.3 0.5 0.75 1 1.3 1.7 2.2 3 4 5.5 8 12"),
}
FINENESSES = range(4)
MOST_OUTCOMES = 64  # for any but the coarsest cells


def _law(stated: Distribution) -> str:
    return "normal" if stated.normal else "uniform" if stated.uniform else "exponential"


def _window(stated: Distribution, tail: float) -> Fraction:
    exponent = -math.log(min(max(tail, 1e-270), 0.01))
    if stated.normal:  # the tail is about e^(−r²/2)·0.8/r
        return rounded_up(math.sqrt(2 * exponent - math.log(exponent)), 3)
    return Fraction(1) if stated.uniform else rounded_up(exponent, 3)


def _tail_allowed(system: System, part: float) -> float:
    """For each noise and step, if all the tails together may take this part of the claim's risk."""
    aim = system.claim
    if aim.kind != "safety":
        return NEGLIGIBLE_TAIL
    allowed = float(1 - aim.probability) if aim.probability else RISK_IF_NONE_IS_ASKED
    return part * allowed / float(max(aim.horizon or 1, 1)) / len(system.noise or {})


def cuts_for(system: System, in_cells: Collection[str], every: bool, fineness: int = 0) -> dict[str, Cut]:
    """Cells for the noises `in_cells`; and with `every`, a window for each of the others."""
    cuts = {}
    for name, stated in (system.noise or {}).items():
        window = _window(stated, _tail_allowed(system, 1e-3))
        if name in in_cells:
            edges = map(Fraction, EDGES[_law(stated)][fineness].split())
            cuts[name] = Cut(window, tuple(edge for edge in edges if edge < window))
        elif every:
            cuts[name] = Cut(window)
    return cuts


def count_outcomes(system: System, cuts: Mapping[str, Cut]) -> int:
    """How many times W is taken after a step."""
    noises = system.noise or {}
    cells = {name: len(cut.cells) + 1 for name, cut in cuts.items() if cut.cells is not None}
    return math.prod(count * (1 if noises[name].exponential else 2) for name, count in cells.items())


def worst_case_cuts(system: System) -> dict[str, Cut]:
    """For a pathwise claim, whose whole risk is in the tails."""
    return {name: Cut(_window(stated, _tail_allowed(system, 0.8))) for name, stated in (system.noise or {}).items()}
