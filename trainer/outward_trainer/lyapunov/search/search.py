"""The whole search for one system: a proof of its claim, and then the answers for its report."""

from contextlib import ExitStack

from outward.interface.certificates import VERSION, Certificate
from outward.interface.commands import require
from outward.interface.systems import System
from outward_trainer.lyapunov.deadline import without_proofs
from outward_trainer.lyapunov.families.sources import sources_for
from outward_trainer.lyapunov.families.workshop import Workshop
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.proving.answers import Finisher
from outward_trainer.lyapunov.proving.obligations import attempt
from outward_trainer.lyapunov.sampled.answers import SampledFinisher
from outward_trainer.lyapunov.search.advice import diagnose
from outward_trainer.lyapunov.search.schedule import Schedule
from outward_trainer.lyapunov.steps.answers import DiscreteFinisher
from outward_trainer.lyapunov.steps.problem import DiscreteProblem
from outward_trainer.prover.budget import Budget

LEAST_SECONDS_FOR_ANSWERS = 20.0  # and beyond that, as long as the proof took
KEPT_FOR_ANSWERS = 0.1  # of the time limit, where the answer is a volume
MEASURING_SECONDS = 3.0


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
