"""Proves or refutes one property of one network."""

from dataclasses import replace

import numpy as np

from outward import Report
from outward.interface.certificates import VERSION, Certificate
from outward.interface.commands import PathLike, at
from outward.interface.networks import Arithmetic, NetworkClaim
from outward.interface.readers import Models, named_paths
from outward_trainer.files.certificates import publish, require_usable_output
from outward_trainer.files.inputs import file_names
from outward_trainer.files.limits import require_within_limits
from outward_trainer.options import DEFAULT_SECONDS
from outward_trainer.properties.claims import read_claim
from outward_trainer.properties.rounding import with_note_on_property
from outward_trainer.properties.unbounded import Searcher, decide_unbounded, is_bounded
from outward_trainer.properties.witnesses import WitnessFinder
from outward_trainer.prover.bounders.cheap_rules import try_cheap_rules
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.portfolio import Decision
from outward_trainer.prover.schedule import decisions
from outward_trainer.prover.sketch import MOST_BYTES, Sketch, size_of
from outward_trainer.prover.strategies import Problem, cheap_attack, space_of
from outward_trainer.prover.trimming import worth_checking


def prove(
    model: Models,
    spec: PathLike,
    output: PathLike,
    *,
    timeout: float = DEFAULT_SECONDS,
    arithmetic: Arithmetic | None = None,
    jobs: int | None = None,
    progress: bool = False,
    by_hash: bool = False,
) -> Report:
    """Write a certificate, a partial one if time runs out, and return the checker's report on it.

    For a query about several networks, `model` is a list of files in their order, or a dict from their names to files.
    With `by_hash` the certificate names the weights by SHA-256, and a check needs the models' files.
    """
    budget = Budget.asked(timeout, jobs, progress)
    return prove_by(search, model, spec, output, arithmetic, budget, by_hash)


def prove_by(
    searcher: Searcher,
    model: Models,
    spec: PathLike,
    output: PathLike,
    arithmetic: Arithmetic | None,
    budget: Budget,
    by_hash: bool = False,
) -> Report:
    """As `prove`, by any search, such as one that runs on a cluster."""
    paths = [each.path for each in named_paths(model)]
    require_usable_output(output, *paths, spec)
    with np.errstate(all="ignore"):
        claim = read_claim(model, spec, arithmetic)
        with at(spec):
            require_within_limits(claim)
        certificate = searcher(claim, budget) if is_bounded(claim) else decide_unbounded(searcher, claim, spec, budget)
    certificate = replace(certificate, provenance={"model": file_names(paths), "spec": file_names([spec])})
    demands = {"model": model, "spec": spec, "arithmetic": claim.arithmetic}
    report = publish(output, certificate, budget, demands if by_hash else None)
    if report.verdict == "unproven" and claim.arithmetic == "float32" and is_bounded(claim):
        return with_note_on_property(report, lambda: read_claim(model, spec, "real"), searcher, budget.seconds)
    return report


def search(claim: NetworkClaim, budget: Budget) -> Certificate:
    """Every obligation gets the cheap rules and a cheap attack before any gets a search."""
    sketches = [Sketch(space_of(obligation)) for obligation in claim.obligations]
    problems: dict[int, Problem] = {}
    seconds = [0.0] * len(sketches)  # that each one's steps took to find
    examined = 0
    with budget.enforced():
        for number, sketch in enumerate(sketches):
            clock, space, safety = Budget(), sketch.space, number < len(claim.safety)
            cells = try_cheap_rules(sketch)
            seconds[number] = clock.spent()
            if len(cells.lo):
                judge = WitnessFinder(claim, number, space) if safety else lambda _: None
                problems[number] = Problem(space, cells, judge)
                if safety and (point := cheap_attack(problems[number])):
                    return Certificate(VERSION, claim, counterexample={"input": point})
            examined += 1
    latest: dict[int, Decision] = {}
    room = MOST_BYTES
    for number, decision in decisions(problems.__getitem__, list(problems), budget, "cases"):
        if decision.evidence:
            return Certificate(VERSION, claim, counterexample={"input": decision.evidence})
        latest[number] = decision
        room -= size_of(decision.steps) * decision.proved
        if room < 0 and len(latest) > 1:  # each search keeps within the limit, but several together may not
            del latest[number]
            break
    for number, decision in latest.items():
        sketches[number].adopt(decision.steps)
        seconds[number] += decision.seconds
    if examined < len(sketches) or sum(decision.proved for decision in latest.values()) < len(problems):
        sketches = worth_checking(sketches, seconds, budget.spent())
    return Certificate(VERSION, claim, tuple(sketch.proof() for sketch in sketches))
