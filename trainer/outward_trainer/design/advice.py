"""Says why no controller was found. Nothing that one controller fails at is said of all of them."""

import numpy as np

from outward.interface.graphs import Array
from outward_trainer.design.linear import Linearisation
from outward_trainer.lyapunov.search.advice import FOLLOW_THE_HINT
from outward_trainer.lyapunov.search.search import Search

UNBALANCED = 1e-3  # of the drift's size over the region
MOST_NAMED = 6


def obstacle(linear: Linearisation) -> str:
    """A cause at the set-point that no feedback removes, or "". It is an estimate, in floating point.

    A claim of safety or reach-avoid needs no point at which paths settle.
    """
    plant, rest, stated = linear.plant, linear.rest, linear.plant.stated
    if stated.claim.kind not in ("stability", "attraction"):
        return ""
    place = f"({', '.join(f'{x:.6g}' for x in rest.centre[:MOST_NAMED])}{', …' * (plant.count > MOST_NAMED)})"
    if rest.imbalance > UNBALANCED:
        if plant.has_meant_set_point:
            advice = "widen them, or write another `equilibrium`"
            return f"found no controls within the limits that hold the plant at rest at {place}; {advice}"
        return "found no point of the region at which controls within the limits hold the plant at rest; widen them"
    if linear.unreached is None or _is_moved_by_large_controls(linear, linear.unreached[1]):
        return ""
    rate, mode = linear.unreached
    moved = [name for name, weight in zip(stated.states, abs(mode), strict=True) if weight > 0.1 * abs(mode).max()]
    what = f"linearised at {place}, the plant has a mode in {', '.join(moved[:MOST_NAMED])} that no control moves"
    if rate > 1e-6 * np.abs(linear.A).max():
        return f"{what}, and it grows at the rate {rate:.3g}; add a control that acts on it"
    if 1e-6 * linear.needed_rate < -rate < linear.needed_rate:
        return f"{what}, and it decays at a rate of only {-rate:.3g}; lower alpha"
    return ""


def _is_moved_by_large_controls(linear: Linearisation, mode: Array) -> bool:
    """As by u³, which has no slope at 0."""
    plant, rest = linear.plant, linear.rest
    controls = np.vstack([rest.controls, plant.lower, plant.upper])
    drift = plant.evaluate(plant.nominal(np.tile(rest.centre, (3, 1)), controls))[:, 0] / linear.reach
    changes = drift[1:] - drift[0]
    return plant.period is None and bool((abs(changes @ mode) > 1e-3 * np.linalg.norm(changes, axis=1)).any())


def advise(search: Search, notes: dict[str, str], next_step: str, hint: str) -> tuple[dict[str, str], str]:
    """From what the search said of the closed loop under the most promising controller."""
    schedule = search.schedule
    assert schedule
    if schedule.failure and schedule.failure.is_in_the_equations:
        return notes, next_step
    notes = {key: note for key, note in notes.items() if key != "hint"}  # that one was about this controller's gains
    widen = "widen the limits of the controls"
    if schedule.refutation:
        notes["search"], next_step = "the W given fails its conditions", f"{widen}, or give another W, or none"
    elif schedule.trial and schedule.trial.refutes:
        notes["search"], next_step = "too many simulated paths fail", f"{widen}, or ask for less"
    elif not next_step.startswith("allow"):
        less = "ask for less" if next_step == FOLLOW_THE_HINT else next_step
        next_step = f"{widen}, or {less}"
    notes["search"] = f"under the best controller found, {notes['search']}. Another controller may do better"
    if hint:
        return notes | {"hint": hint}, "start with the hint, whose cause more search would not remove"
    return notes, next_step
