"""The whole search for one system: a proof of its claim, and then the answers for its report."""

from contextlib import ExitStack
from typing import NamedTuple

from outward.interface.certificates import VERSION, Certificate
from outward.interface.commands import require
from outward.interface.systems import System
from outward_trainer.lyapunov.deadline import MORE_TIME, without_proofs
from outward_trainer.lyapunov.families.workshop import Workshop
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.proving.answers import Finisher
from outward_trainer.lyapunov.proving.obligations import Attempt, attempt
from outward_trainer.lyapunov.search.advice import diagnose
from outward_trainer.lyapunov.search.pursuit import Failure, Pursuit
from outward_trainer.lyapunov.search.schedule import Schedule
from outward_trainer.lyapunov.search.variants import sources_for, variant_of
from outward_trainer.prover.budget import Budget

LEAST_SECONDS_FOR_ANSWERS = 20.0  # and beyond that, as long as the proof took
KEPT_FOR_ANSWERS = 0.1  # of the time limit, where the answer is a volume
MEASURING_SECONDS = 3.0


class Outcome(NamedTuple):
    certificate: Certificate | None  # None if the time ran out before there was a claim
    notes: dict[str, str]  # for its report
    next_step: str  # advice, or "" if the certificate is a whole proof or a refutation


class Search:
    """`outcome` gives the best that there is, wherever `run` was stopped."""

    def __init__(self, system: System, family: str, budget: Budget, seed: int) -> None:
        self.system, self.family, self.budget, self.seed = system, family, budget, seed
        self.variant = variant_of(system)
        self.schedule: Schedule | None = None
        self.finisher: Finisher | None = None
        self.is_hurried = True  # until the answers have had all the time that a longer timeout would give them

    def scheduled(self, problem: Problem, budget: Budget, stack: ExitStack) -> Schedule:
        return Schedule(Workshop(problem, budget, stack), sources_for(problem, self.family))

    def run(self, stack: ExitStack) -> None:
        """Any setting of torch that a family changes is restored when `stack` is left."""
        problem = self.variant.problem(self.system, self.seed)
        searching = self.budget.part(1 - KEPT_FOR_ANSWERS if problem.maximises_volume else 1)
        self.schedule = schedule = self.scheduled(problem, searching, stack)
        schedule.run()
        if schedule.best:
            self._add_answers(schedule.best)
        elif schedule.failure and not schedule.refutation:
            self._measure(schedule.failure)
        else:
            require(
                self.family != "energy" or schedule.untried,
                "the energy family needs a claim of stability or attraction, positions and then their rates, and an α "
                "that the damping allows",
            )

    def _add_answers(self, best: Pursuit) -> None:
        assert best.proof
        self.finisher = self.variant.finisher(best.probe, best.proof, best.candidate)
        seconds = max(LEAST_SECONDS_FOR_ANSWERS, self.budget.spent())
        is_limited = self.budget.left() < seconds
        self.finisher.finish(self.budget.part(seconds=seconds))
        self.is_hurried = is_limited and self.finisher.ran_out

    def _measure(self, failure: Failure) -> None:
        """Proves what it can of a claim that a point breaks, so that the report can show where it does hold."""
        if failure.attempt.is_broken and self.budget.left():
            budget = self.budget.part(seconds=MEASURING_SECONDS)
            measured = attempt(failure.attempt.claim, failure.candidate, budget, measuring=True)
            failure.attempt = measured._replace(setback=failure.attempt.setback)

    def outcome(self) -> Outcome:
        if (schedule := self.schedule) is None:
            return Outcome(None, {}, MORE_TIME)
        problem, best, failure = schedule.problem, schedule.best, schedule.failure

        def certificate(tried: Attempt, notes: dict[str, str]) -> Certificate:
            return Certificate(VERSION, problem.as_stated(tried.claim), tried.proofs, provenance=notes)

        if best and best.proof:
            notes = {"family": best.candidate.family}
            if self.is_hurried:
                notes["answers"] = "their time ran out, so a longer --timeout may improve them"
            return Outcome(certificate(self.finisher.result if self.finisher else best.proof, notes), notes, "")
        if schedule.refutation:
            notes = {"simulation": schedule.trial.in_words(problem)} if schedule.trial else {}
            return Outcome(schedule.refutation, notes, "")
        notes, next_step = diagnose(problem, failure, schedule.trial, schedule.untried, self.family)
        if failure is None:
            return Outcome(without_proofs(problem.as_stated(problem.blank), notes), notes, next_step)
        notes = {"family": failure.candidate.family, **notes}
        return Outcome(certificate(failure.attempt, notes), notes, next_step)
