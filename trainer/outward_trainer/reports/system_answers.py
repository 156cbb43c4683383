"""What a system's claim says in the user's own units, as tables. Every number in them is the checker's."""

from fractions import Fraction
from typing import Any

from markupsafe import Markup

from outward.interface.certificates import at_most
from outward.interface.commands import ANSWERS, label, plain, span_in_words
from outward.interface.graphs import float_below
from outward.interface.systems import MAX_STATES, Barrier, Stability, SystemClaim
from outward_trainer.reports.content import Section, Table, gauge
from outward_trainer.reports.typesetting import typeset, typeset_risk

BY_STATE = ("starts", "range_kept", "settles_to_rms")
SHOWN_ELSEWHERE = (*BY_STATE, "risk_at_most", "range_kept_until", "caution")
MOST_OPEN_STATES = 48


def answers_section(claim: SystemClaim, details: dict[str, Any]) -> Section:
    """For a claim that holds, and that keeps the states in a range."""
    if isinstance(claim.theorem, Barrier):
        origin = "the initial set"
    elif "starts" in details:
        origin = "any of the starts covered"
    else:
        origin = f"a start where the function W, given below, is at most {details['starts_have_W_at_most']}"
    until = f" until {details['range_kept_until']}" if "range_kept_until" in details else ""
    risky = "risk_at_most" in details or "probability_at_least" in details
    text = f"From {origin}, each state stays in its range kept{until}{', but for the risk below' * risky}."
    if "settles_to_rms" in details:
        centre = "the point x* below" if any(claim.witness.equilibrium or ()) else "the equilibrium"
        text += (
            f" What a state settles to is its typical distance from {centre} in the long run. A path that has"
            " left counts as 0 in that, so read it together with the risk."
        )
    return Section("The answers", text, tables=[_states(claim, details), _risks(claim, details), _others(details)])


def _states(claim: SystemClaim, details: dict[str, Any]) -> Table:
    keys, theorem = [key for key in BY_STATE if key in details], claim.theorem
    region, rows = theorem.dynamics.box[0], []
    for number, name in enumerate(details["range_kept"]):
        bars = {"kept": _floats(details["range_kept"][name])}
        if "starts" in details:
            bars["starts"] = _floats(details["starts"][name])
        if isinstance(theorem, Stability) and "settles_to_rms" in details:
            rest, size = theorem.centre.midpoint()[0, number], float(details["settles_to_rms"][name])
            bars["settled"] = [rest - size, rest + size]
        drawn = gauge((region.lo[number], region.hi[number]), **bars)
        rows.append((name, *(plain(details[key][name]) for key in keys), drawn))
    shades = {"range_kept": "pale blue", "starts": "blue", "settles_to_rms": "black"}
    legend = "; ".join(f"{shades[key]}, {label(key)}" for key in keys)
    head = ["state=", *(f"{label(key)}#" for key in keys), "within the region~"]
    note = f"Each grey bar is the state's whole range in the region. On it: {legend}."
    return Table("Each state", head, rows, note, MAX_STATES, folded=len(rows) > MOST_OPEN_STATES)


def _risks(claim: SystemClaim, details: dict[str, Any]) -> Table:
    rows = [(span_in_words(span), _risk(risk)) for span, risk in details.get("risk_at_most", {}).items()]
    timed = bool(rows) and claim.system.step is None
    if not rows and "probability_at_least" in details:
        rows = [("at any time", _risk(_complement(details["probability_at_least"])))]
    event = "failure" if isinstance(claim.theorem, Barrier) else "leaving"
    note = "A risk is a probability, from 0 to 1." + " Time is taken to be in seconds." * timed
    return Table(f"The risk of {event}", ["when", label("risk_at_most")], rows, note)


def _risk(decimal: str) -> Markup:
    return typeset_risk(decimal) + " (no useful bound)" * (decimal == "1")


def _complement(probability: str) -> str:
    return at_most(1 - Fraction(probability), 3)


def _figure(key: str, value: Any) -> Markup | str:
    """A long row of nines is hard to count."""
    if key == "probability_at_least" and value.startswith("0.999999"):
        return typeset(f"1 - {_complement(value)}")
    return plain(value, key)


def _others(details: dict[str, Any]) -> Table:
    keys = [key for key in ANSWERS if key in details and key not in SHOWN_ELSEWHERE]
    note = "The volume is that of the part of the region where W, below, is under its level."
    note *= "volume_at_least" in details
    return Table("Also proved", ["", ""], [(label(key), _figure(key, details[key])) for key in keys], note)


def _floats(ends: list[str]) -> list[float]:
    return [float_below(Fraction(end)) for end in ends]
