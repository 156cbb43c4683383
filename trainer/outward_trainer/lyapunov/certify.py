"""From a system to a certificate: propose a W, prove it, and say what follows or why it failed."""

import gc
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from outward import Report
from outward.interface.certificates import VERSION, Certificate
from outward.interface.commands import PathLike, at, cores, require
from outward.interface.readers import read_system
from outward.interface.systems import System
from outward_trainer.design.controllers import (
    controller_beside,
    export_controller,
    needs_design,
    require_usable_controller_file,
)
from outward_trainer.files.certificates import publish, require_usable_output
from outward_trainer.lyapunov.advice import diagnose
from outward_trainer.lyapunov.answers import Finisher
from outward_trainer.lyapunov.deadline import publish_unfinished, within, without_proofs
from outward_trainer.lyapunov.families import FAMILIES, Workshop, sources_for
from outward_trainer.lyapunov.problem import Problem
from outward_trainer.lyapunov.proving import attempt
from outward_trainer.lyapunov.sampled.answers import SampledFinisher
from outward_trainer.lyapunov.schedule import Schedule
from outward_trainer.lyapunov.steps.answers import DiscreteFinisher
from outward_trainer.lyapunov.steps.problem import DiscreteProblem
from outward_trainer.options import SEED, require_in
from outward_trainer.prover.budget import Budget

FEEDBACKS = ("auto", "linear", "neural")
LEAST_SECONDS_FOR_ANSWERS = 20.0  # and beyond that, as long as the proof took
KEPT_FOR_ANSWERS = 0.1  # of the time limit, where the answer is a volume
OBJECTS_BETWEEN_COLLECTIONS = 20_000
MEASURING_SECONDS = 3.0


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """A large system is millions of small objects that all stay alive, and each full collection visits every one."""
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], OBJECTS_BETWEEN_COLLECTIONS) if usual[0] else 0)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_collecting_seldom()
def certify_system(
    system: System | PathLike,
    output: PathLike,
    *,
    family: str = "auto",
    feedback: str = "auto",
    controller: PathLike | None = None,
    timeout: float = 300.0,
    max_boxes: float = math.inf,
    jobs: int | None = None,
    seed: int = 0,
    progress: bool = False,
) -> Report:
    """Write a certificate, a partial one if the search fails, and return the checker's report on it.

    For a system with [controls] it designs a `feedback` too. If the claim holds, that is written to the ONNX file
    `controller`, by default beside the certificate.
    """
    budget = Budget(timeout, max_boxes, jobs or cores(), progress)
    require(family in ("auto", *FAMILIES), f"the family is auto, {', '.join(FAMILIES)}")
    require_in(SEED, "seed", seed)
    require_usable_output(output, *([] if isinstance(system, System) else [system]))
    stated = system if isinstance(system, System) else read_system(system)
    require(family == "auto" or not stated.claim.function, "claim.function gives W, so there is no family to choose")
    suits_sums = stated.step is not None and stated.noise and stated.claim.initial
    require(
        family != "exponential" or suits_sums,
        "the exponential family is for safety or reach-avoid, with step and [noise]",
    )
    require(
        family in ("auto", "quadratic", "polynomial") or not stated.sampled,
        "with [sampled], the families are quadratic and polynomial",
    )
    require(feedback in FEEDBACKS, f"the feedback is {', '.join(FEEDBACKS)}")
    search: Any
    if needs_design(stated):
        from outward_trainer.design.search import Design

        controller = controller_beside(output) if controller is None else controller
        require_usable_controller_file(controller, stated, output, *([] if isinstance(system, System) else [system]))
        search = Design(stated, family, feedback, budget, seed)
    else:
        unused = "--feedback and --controller are for a system that has [controls], and no controller of its own"
        require(feedback == "auto" and controller is None, unused)
        search = Search(stated, family, budget, seed)
    with np.errstate(all="ignore"), at("system" if system is stated else system):
        with ExitStack() as stack, within(budget):
            search.run(stack)
        certificate, notes, next_step = search.outcome()
    if next_step:
        report = publish_unfinished(output, certificate, budget, **notes)
        report = replace(report, next_step=next_step) if report.verdict == "unproven" else report
    else:
        assert certificate
        report = publish(output, certificate, budget, **notes)
    if controller is None or not report:
        return report
    export_controller(output, controller)  # from the file, which may be an earlier and better certificate
    return replace(report, details={"controller": str(controller), **report.details})


class Search:
    """`outcome` gives the best that there is, wherever `run` was stopped."""

    def __init__(self, system: System, family: str, budget: Budget, seed: int) -> None:
        self.system, self.family, self.budget, self.seed = system, family, budget, seed
        self.schedule: Schedule | None = None
        self.finisher: Finisher | None = None
        self.is_hurried = True  # until the answers have had all the time that a longer timeout would give them

    def scheduled(self, problem: Problem, budget: Budget, stack: ExitStack) -> Schedule:
        return Schedule(Workshop(problem, budget, stack), sources_for(problem, self.family))

    def run(self, stack: ExitStack) -> None:
        budget = self.budget
        problem = (Problem if self.system.step is None else DiscreteProblem)(self.system, self.seed)
        searching = budget.part(1 - KEPT_FOR_ANSWERS if problem.maximises_volume else 1)
        self.schedule = schedule = self.scheduled(problem, searching, stack)
        schedule.run()
        if (best := schedule.best) and best.proof:
            continuous = SampledFinisher if self.system.sampled else Finisher
            finisher = continuous if self.system.step is None else DiscreteFinisher
            self.finisher = finisher(best.probe, best.proof, best.candidate)
            seconds = max(LEAST_SECONDS_FOR_ANSWERS, budget.spent())
            is_limited = budget.left() < seconds
            self.finisher.finish(budget.part(seconds=seconds))
            self.is_hurried = is_limited and self.finisher.ran_out
        elif (failure := schedule.failure) and not schedule.refutation:
            if failure.attempt.setback and failure.attempt.setback.real and budget.left():
                measuring = budget.part(seconds=MEASURING_SECONDS)  # so that the report can show where it does hold
                measured = attempt(failure.attempt.claim, failure.candidate, measuring, measuring=True)
                failure.attempt = measured._replace(setback=failure.attempt.setback)
        else:
            no_energy = self.family == "energy" and not schedule.untried
            require(
                not no_energy,
                "the energy family needs a claim of stability or attraction, positions and then their rates, and an α "
                "that the damping allows",
            )

    def outcome(self) -> tuple[Certificate | None, dict[str, str], str]:
        """The certificate, notes for its report, and the next step if it is not a proof."""
        if (schedule := self.schedule) is None:
            return None, {}, "allow a longer --timeout"
        problem, best, failure = schedule.problem, schedule.best, schedule.failure
        if best and best.proof:
            proof, notes = self.finisher.result if self.finisher else best.proof, {"family": best.candidate.family}
            if self.is_hurried:
                notes["answers"] = "their time ran out, so a longer --timeout may improve them"
            return Certificate(VERSION, problem.as_stated(proof.claim), proof.proofs, provenance=notes), notes, ""
        if schedule.refutation:
            trial = schedule.trial
            return schedule.refutation, {"simulation": trial.in_words(problem)} if trial else {}, ""
        notes, next_step = diagnose(problem, failure, schedule.trial, schedule.untried)
        if failure is None:
            return without_proofs(problem.as_stated(problem.blank), notes), notes, next_step
        notes = {"family": failure.candidate.family, **notes}
        claim = problem.as_stated(failure.attempt.claim)
        return Certificate(VERSION, claim, failure.attempt.proofs, provenance=notes), notes, next_step
