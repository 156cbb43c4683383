"""The sentences that open a report. They say less than the claim's own words, and never more."""

import os
from dataclasses import replace
from fractions import Fraction
from typing import Any

from outward.claims.claim import Claim
from outward.claims.networks.dataset import DatasetClaim
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.questions import Agreement, Monotone, OutputRange
from outward.claims.systems.claim import SystemClaim
from outward.claims.systems.system import System
from outward.claims.systems.theorems.stability import STABLE_MARGIN, Stability
from outward.claims.wording import exactly
from outward.demands import OwnFiles
from outward.formats.samples import is_path
from outward.layout import percent, probability, span_in_words
from outward.report import Report

USEFUL_RISK = 0.1  # the summary gives the longest span of time whose risk is below this
UNSAFE_INPUT = "an input that the property allows and that meets its unsafe condition"


def summarised(report: Report, claim: Claim, own: OwnFiles) -> Report:
    """`report` is the verdict on the claim itself, before any accuracy is demanded of it."""
    assert isinstance(claim, NetworkClaim | DatasetClaim | SystemClaim)
    return replace(report, summary=_summary(report, claim), subject=_subject(claim, own))


def _summary(report: Report, claim: NetworkClaim | DatasetClaim | SystemClaim) -> str:
    if "vacuous" in report.details:
        return "It holds, but says nothing about the network: the property's own conditions can never be met."
    if isinstance(claim, SystemClaim):
        gist, caveat = _of_system(claim, report.details)
    else:
        gist = _of_dataset(claim, report.details) if isinstance(claim, DatasetClaim) else _of_network(claim)
        caveat = _of_arithmetic(claim)
    if report.verdict == "holds":
        return f"Proved: {gist}. {caveat}".strip()
    is_property = isinstance(claim, NetworkClaim) and claim.question is None
    if report.verdict == "unproven" and is_property:
        return f"Not proved: the certificate does not rule out {UNSAFE_INPUT}. There may still be none."
    if report.verdict == "unproven":
        return f"Not proved: the certificate does not show that {gist}. That may still be true."
    if isinstance(claim, SystemClaim):
        return f"Refuted: the given function W fails a condition for showing that {gist}. That may still be true."
    if is_property:
        return f"Refuted: the checker confirmed {UNSAFE_INPUT}."
    return f"Refuted: the checker confirmed a counterexample to the claim that {gist}."


def _of_network(claim: NetworkClaim) -> str:
    question = claim.question
    if isinstance(question, OutputRange):
        return "on the whole box of inputs, each output of the network stays within the bounds below"
    if isinstance(question, Agreement) and question.tolerance is not None:
        return f"on the whole box of inputs, the two networks differ by at most {exactly(question.tolerance)}"
    if isinstance(question, Agreement):
        lead = exactly((question.margin or Fraction(0)) + (question.gap or Fraction(0)))
        return f"on the box of inputs, the two networks give one label wherever the first decides by more than {lead}"
    if isinstance(question, Monotone):
        return question.words().replace(question.sides.words(), "the inputs in their box", 1)
    networks = "network meet its" if len(claim.declared_models) == 1 else "networks meet their"
    return f"no input that the property allows makes the {networks} unsafe condition"


def _of_dataset(claim: DatasetClaim, details: dict[str, Any]) -> str:
    count, robust = len(claim.labels), len(claim.certified)
    samples = f"{robust:,} of the {count:,} {claim.noun}s"
    if claim.radii is not None:  # a radius may be 0, so a percentage would be no certified accuracy
        own = f"{samples} {claim.goal_in_words()}, each within a radius of its own"
        if "median_radius" not in details:
            return own
        return f"{own}. Over all {count:,}, the median radius is at least {details['median_radius'][0]}"
    changes = claim.near.words(exactly(claim.radius))
    return f"{samples} ({percent(robust / count)}) {claim.goal_in_words()} under every change of {changes}"


def _of_arithmetic(claim: NetworkClaim | DatasetClaim) -> str:
    if claim.arithmetic == "real":
        return "This is in exact arithmetic, and does not cover a runtime's rounding."
    if claim.runtime is None:
        return "This covers float32 rounding node by node, but not a default onnxruntime session."
    return "This covers float32 rounding, as in a default onnxruntime CPU session."


def _of_system(claim: SystemClaim, details: dict[str, Any]) -> tuple[str, str]:
    """What is claimed, and what the reader must know beside it. `details` is empty unless the claim holds."""
    system, aim = claim.system, claim.system.claim
    it = "the learned model" if system.learned else "the controlled system" if system.controls else "the system"
    caveats = ["Nothing is proved of the plant itself."] if system.learned else []
    if aim.kind == "stability":
        gist, more = _of_stability(it, claim, details)
        caveats += more
    elif aim.kind == "attraction":
        gist = f"from each start that is covered, {it} enters its goal and stays there"
    else:
        gist = f"from each start in both its initial set and its region, {it} {_success(system)}"
        chance = details.get("probability_at_least", aim.probability and exactly(aim.probability))
        if chance and chance != "1":
            gist += f", with probability at least {probability(chance)}"
        if aim.leaving == "allowed" and system.step is not None:
            caveats.append("The step that leaves is not checked, and may land in the unsafe set.")
    if "caution" in details:
        caveats.append(f"Caution: {details['caution']}.")
    return gist, " ".join(caveats)


def _success(system: System) -> str:
    """What a path must do in a claim of safety or reach-avoid. A short horizon, or no unsafe set, must show."""
    aim = system.claim
    if aim.kind == "reach-avoid":
        or_unsafe = "" if aim.unsafe is None else " or meeting its unsafe set"
        return f"reaches its goal without first leaving the region{or_unsafe}"
    assert aim.horizon is not None
    until = f"up to {'time' if system.step is None else 'step'} {exactly(aim.horizon)}"
    if aim.leaving == "allowed":
        return f"stays out of its unsafe set {until}, or until it leaves the region"
    and_safe = "" if aim.unsafe is None else " and out of its unsafe set"
    return f"stays in the region{and_safe} {until}"


def _of_stability(it: str, claim: SystemClaim, details: dict[str, Any]) -> tuple[str, list[str]]:
    """With noise, a repelling equilibrium can meet any margin. So this says how far paths settle, and not "stable"."""
    theorem = claim.theorem
    assert isinstance(theorem, Stability)
    leaves = f"it leaves {'the part of its region that is covered' if theorem.sublevel else 'its region'}"
    if theorem.margin < STABLE_MARGIN:
        gist = f"{it} keeps the mean of a function W bounded, until {leaves}"
        return gist, [f"A margin of {exactly(theorem.margin)} is too small to show stability."]
    if "settles_to_rms" not in details:
        caveats = ["How near that is to its equilibrium is not shown.", _of_risk(details)] if details else []
        return f"{it} settles to where a function W is small, unless {leaves}", caveats
    centre = _centre_in_words(claim)
    farthest = max(details["settles_to_rms"].values(), key=lambda size: (float(size), size != "0"))
    settles = f"tends to {centre}" if farthest == "0" else f"settles to within {farthest} of {centre} in each state"
    measure = "That is in root mean square, with a distance of 0 for paths that have left."
    return f"{it} {settles}, unless {leaves}", [measure, _of_risk(details)]


def _centre_in_words(claim: SystemClaim) -> str:
    """A point that the system does not name is not the user's set-point, and may not be at rest."""
    if any(claim.witness.equilibrium or ()):
        return "the point x* below"
    is_equilibrium = claim.system.equilibrium is not None or claim.theorem.dynamics.rests_at_origin()
    return "its equilibrium" if is_equilibrium else "the origin"


def _of_risk(details: dict[str, Any]) -> str:
    """The spans are listed from the shortest."""
    starts = "the starts below" if "starts" in details else f"where W ≤ {details['starts_have_W_at_most']}"
    risks = list(details["risk_at_most"].items())
    span, risk = ([each for each in risks if float(each[1]) < USEFUL_RISK] or risks[:1])[-1]
    if risk == "1":
        return "No useful bound on the risk of leaving is proved."
    within = span_in_words(span)
    unit = "" if span.endswith("steps") else ", if time is in seconds"
    if risk == "0":
        return f"From {starts}, it does not leave {within}{unit}."
    return f"From {starts}, the risk of leaving {within} is at most {risk}{unit}."


def _subject(claim: NetworkClaim | DatasetClaim | SystemClaim, own: OwnFiles) -> str:
    """Which of the user's files the claim was found to be about, and which flags would bind the rest."""
    given = own.demands
    if isinstance(claim, SystemClaim) and claim.system.learned:
        return "It was not compared with any file of yours: its equations are its author's model."
    bound: dict[str, object]  # for each flag, None if it was not given
    if isinstance(claim, SystemClaim):
        bound = {"--system": own.system}
        bound |= {"--model": own.model} if claim.witness.controller is not None else {}
    elif isinstance(claim, DatasetClaim):
        radius = given.eps is not None or (own.changes is not None and own.changes.radius is not None)
        bound = {"--model": own.model, "--data": own.data, "--eps": radius or claim.radii is not None or None}
    else:
        bound = {"--model": own.model, "--box" if claim.question else "--spec": own.sides or own.spec}
    names = [os.fspath(file.path) for file in own.model.files] if own.model else []
    names += [os.fspath(each) for each in (given.spec, given.system) if each is not None]
    if own.data is not None:
        names.append(os.fspath(given.data) if is_path(given.data) else "your data")
    names += ["your box"] * (own.sides is not None) + ["your radius"] * (given.eps is not None)
    missing = _listed([flag for flag, value in bound.items() if value is None])
    if not names:
        return f"It was not compared with any file of yours, so it may be about something else: add {missing}."
    found = f"It was compared with {_listed(names)}, and is about exactly {'those' if names[1:] else 'that'}."
    return found + f" The rest is its author's choice: add {missing}." * bool(missing)


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
