"""Trains a controller with its own W, and proves the claim with that W at a level that the time allows."""

from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction

import numpy as np

from outward.interface.graphs import Array
from outward.interface.proofs import Point, Role, Space
from outward.interface.systems import Stability, SystemClaim
from outward_trainer.design.conditions import GUARD, Conditions, Feedback, Function
from outward_trainer.design.forecast import forecast
from outward_trainer.design.linear import Regulator
from outward_trainer.design.networks import GivenFunction, LinearFeedback, NeuralFeedback, NeuralFunction
from outward_trainer.design.open_loop import OpenLoop
from outward_trainer.design.training import JointTrainer
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.constants.estimates import Estimate
from outward_trainer.lyapunov.constants.probe import Probe
from outward_trainer.lyapunov.families.workshop import Workshop
from outward_trainer.lyapunov.formulas import shifted, unused_name
from outward_trainer.lyapunov.plant.problem import Problem, with_constants
from outward_trainer.lyapunov.search.pursuit import ROUNDS, Pursuit, Stop
from outward_trainer.lyapunov.search.schedule import Schedule
from outward_trainer.lyapunov.search.search import Search
from outward_trainer.lyapunov.steps.problem import DiscreteProblem
from outward_trainer.prover.bounders.two_passes import bounder_for
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.evaluator import Scalar

LEVELS = (1.0, 0.9, 0.75)  # as parts of the highest. Beyond these, more room to spare saves more cells
FOR_THE_GENERATOR = 0.45  # of the time that is left. Its forecast may be off by half, and the volume comes after it
MOST_CELLS = 5e6  # a proof may have about ten million, and can take half as many again as its forecast
LEAST_STATES_TO_FORECAST = 3


def trainer_for(plant: OpenLoop, start: Regulator, neural: bool) -> JointTrainer:
    """Small networks, since each neuron slows every cell of the proof."""
    width = 24 if plant.count <= 2 else 32
    control_width = (12 if plant.count <= 2 else 24) + 4 * (len(plant.columns) - 1)
    feedback: Feedback = NeuralFeedback(plant, start, [control_width]) if neural else LinearFeedback(plant, start)
    function: Function = (
        _given(plant, start) if plant.stated.claim.function else NeuralFunction(plant, start, [width] * 2)
    )
    return JointTrainer(Conditions(plant, start, feedback, function), start)


def _given(plant: OpenLoop, start: Regulator) -> GivenFunction:
    """Its level is its least value where a path could fail."""
    dynamics, aim = plant.dynamics, plant.stated.claim
    node = dynamics.formula("claim.function", aim.function or "", dynamics.function_scope())
    W, swarms = Scalar(node), plant.problem.swarms
    bottom = (
        float(W(plant.nominal(start.rest.centre[None], start.rest.controls))[0]) if aim.kind == "attraction" else 0.0
    )
    edges = [-swarm.climb(lambda points: -W(points)).score for swarm in swarms.edges]
    level = min(edges, default=float(np.nanmax(W(swarms.inside.reservoir))))
    return GivenFunction(plant, start.rest, node, bottom, level if level > bottom else bottom + 1)


class TrainedSearch(Search):
    """The ordinary search, but with only the W that was trained. `worth_to_beat` is that of an earlier proof."""

    def __init__(self, trainer: JointTrainer, start: Regulator, budget: Budget, worth_to_beat: float | None) -> None:
        conditions = trainer.conditions
        system = conditions.plant.closed(conditions.feedback.model(), start.rest)
        super().__init__(system, "neural", budget, conditions.plant.seed)
        self.conditions, self.rest, self.worth_to_beat = conditions, start.rest, worth_to_beat
        self.pursuit: TrainedPursuit | None = None

    def scheduled(self, problem: Problem, budget: Budget, stack: ExitStack) -> Schedule:
        candidate, scale = self._candidate(problem), problem.scale_for_tolerance
        top = np.inf if self.conditions.demand.everywhere else scale * np.exp(GUARD * self.conditions.demand.power)
        self.pursuit = TrainedPursuit(problem, candidate, top, budget)
        return OnePursuit(Workshop(problem, budget, stack), self.pursuit, self.worth_to_beat)

    def _candidate(self, problem: Problem) -> Candidate:
        function, power = self.conditions.function, self.conditions.demand.power
        assert isinstance(function, NeuralFunction)
        name = unused_name("V", problem.dynamics.scope)
        call = f"{name}({', '.join(shifted(problem.system.states, self.rest.states))})"
        text = " + ".join(f"{call}[{i}]**2" for i in range(problem.count))
        blank = (problem.celled if isinstance(problem, DiscreteProblem) else problem).blank.witness
        networks = {name: function.model(problem.scale_for_tolerance)}
        return Candidate(
            "neural", replace(blank, function=f"({text})**{power}" if power > 1 else text, networks=networks)
        )

    @property
    def was_too_long(self) -> bool:
        """Whether the proof, as it was forecast or as it went, needs more cells than there was time or room for."""
        if not self.pursuit:
            return False
        failure = self.pursuit.failure
        return self.pursuit.is_too_costly or bool(failure and failure.stop not in (Stop.FALLS_SHORT, Stop.UNSETTLED))

    @property
    def violation(self) -> Point | None:
        """A point that breaks the last attempt, or at which its forecast found no end."""
        if self.pursuit and self.pursuit.obstinate is not None:
            return tuple(map(Fraction, self.pursuit.obstinate.tolist()))
        setback = self.pursuit and self.pursuit.failure and self.pursuit.failure.attempt.setback
        return setback.point if setback and setback.real else None


class OnePursuit(Schedule):
    """A schedule that gives all of its time to one W."""

    def __init__(self, shop: Workshop, pursuit: Pursuit, worth_to_beat: float | None) -> None:
        super().__init__(shop, [])
        self.pursuit, self.worth_to_beat = pursuit, worth_to_beat

    def run(self) -> None:
        self.pursuit.advance(self.budget, self.worth_to_beat)
        self.best, self.failure = self.pursuit if self.pursuit.proof else None, self.pursuit.failure


class CappedProbe(Probe):
    """It offers no level above `top`."""

    top = np.inf  # nothing was asked of W above it

    def edge(self) -> float:
        return min(super().edge(), self.top)


class TrainedPursuit(Pursuit):
    """It ends at the first point that breaks a long proof, which training mends sooner than a lower level would."""

    probe: CappedProbe

    def __init__(self, problem: Problem, candidate: Candidate, top: float, budget: Budget) -> None:
        super().__init__(problem, candidate, budget.seconds)
        self.probe, self.budget = CappedProbe(self.problem, self.probe.claim), budget
        self.probe.top, self.is_too_costly = top, False
        self.obstinate: Array | None = None  # where the last forecast did not end
        self._forecasts = problem.maximises_volume and problem.count >= LEAST_STATES_TO_FORECAST
        self.rounds = ROUNDS - 2 if self._forecasts else 0

    def advance(self, budget: Budget, worth_to_beat: float | None = None) -> None:
        if not self._forecasts:
            super().advance(budget, worth_to_beat)
        elif (found := self._affordable(self._constants())) is None:
            self.is_too_costly = self.obstinate is None
        else:
            self.estimate, self.rounds = found._replace(witnesses=found.witnesses[:1]), ROUNDS - 1
            super().advance(budget, worth_to_beat)

    def _affordable(self, found: Estimate) -> Estimate | None:
        """The constants for the highest level whose proof is forecast to fit in the time."""
        if found.shortfall:
            return found
        theorem = self.probe.theorem
        highest = float(theorem.level(found.witnesses[0]))
        for part in LEVELS:
            if part < 1:
                self.probe.top = part * highest
                found = self._constants()
            if isinstance(theorem, Stability):  # the loosest c makes the smallest proof
                found = found._replace(witnesses=found.witnesses[-1:])
            if found.shortfall or not self.budget.left():
                break
            if self._fits(with_constants(self.probe.claim, found.witnesses[0])):
                return found
        return None

    def _fits(self, claim: SystemClaim) -> bool:
        obligation = next(each for each in claim.obligations if each.role is Role.GENERATOR)
        cells, seconds, self.obstinate = forecast(bounder_for(Space(obligation)), self.budget, self.problem.seed)
        in_time = seconds <= FOR_THE_GENERATOR * self.budget.left() * self.budget.jobs**0.8
        return in_time and cells <= min(MOST_CELLS, self.budget.cells)
