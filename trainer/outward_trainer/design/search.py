"""Divides the time among controllers: regulators first, and a trained one if they fail or there is volume to gain."""

import math
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from outward.interface.certificates import Certificate, digest
from outward.interface.networks import Model
from outward.interface.systems import System, SystemClaim
from outward_trainer.design.advice import advise, obstacle
from outward_trainer.design.linear import Regulator, linear_controller, linearisations, regulators, saturations
from outward_trainer.design.open_loop import OpenLoop, SetPoint
from outward_trainer.lyapunov.deadline import MORE_TIME, without_proofs
from outward_trainer.lyapunov.families.workshop import set_up_torch
from outward_trainer.lyapunov.search.search import Outcome, Search
from outward_trainer.prover.budget import Budget

if TYPE_CHECKING:
    from outward_trainer.design.training import JointTrainer

MOST_STATES_TO_TRAIN = 6  # beyond them a neural W cannot be proved, so a controller is trained only on request
MOST_STATES_FOR_VOLUME = 4  # beyond them, training would not add to the volume of a regulator's ellipsoid
WORTHWHILE_GAIN = 0.1  # in the logarithm of the volume, for a trained controller to replace a regulator
QUICK_TURN = 10.0  # seconds for a regulator, when training is to follow
HOPELESS_SECONDS = 20.0  # for the whole search, when the linearisation shows an obstacle
STEPS = {1: 1000, 2: 2000, 3: 8000, 4: 10_000}  # of training for volume, by states. More makes W too sharp to prove
STEPS_WITHOUT_VOLUME = 1500  # at first, in two states. They double every second cycle
FOR_TRAINING = 0.3  # of the time that is left
CYCLES = 6  # of training, for a claim that does not ask for volume
TRAINED_ATTEMPTS = 5  # at a proof, after one cycle


class ClosedLoop(NamedTuple):
    """One controller, and the search for its W."""

    search: Search
    feedback: str
    rest: SetPoint

    @property
    def worth(self) -> float | None:
        """That of its proof, if it has one."""
        best = self.search.schedule and self.search.schedule.best
        return best.worth if best and best.proof else None

    @property
    def fails_in_the_equations(self) -> bool:
        failure = self.search.schedule and self.search.schedule.failure
        return bool(failure and failure.is_in_the_equations)

    @property
    def promise(self) -> tuple:
        """Of several failures, the greatest is reported."""
        schedule = self.search.schedule
        if not (schedule and schedule.failure):
            return (schedule is not None,)
        refuted = schedule.refutation or (schedule.trial and schedule.trial.refutes)
        return True, self.fails_in_the_equations, not refuted, *schedule.failure.promise


class Design:
    """As `Search`, for a system whose controls have no controller yet."""

    def __init__(self, stated: System, family: str, feedback: str, budget: Budget, seed: int) -> None:
        self.stated, self.family, self.feedback, self.budget, self.seed = stated, family, feedback, budget, seed
        self.loops: list[ClosedLoop] = []
        self.hint = ""

    @property
    def best(self) -> ClosedLoop | None:
        proved = [loop for loop in self.loops if loop.worth is not None]
        return max(proved, key=lambda loop: loop.worth or 0.0, default=None)

    @property
    def _is_over(self) -> bool:
        return not self.budget.left() or any(loop.fails_in_the_equations for loop in self.loops)

    def run(self, stack: ExitStack) -> None:
        """Tries the best regulator, then training, and last the other regulators."""
        self.plant = plant = OpenLoop(self.stated, self.seed)
        linears = linearisations(plant)
        self.hint = obstacle(linears[0])
        if self.hint:  # the claim may still hold, of a neighbourhood
            self.budget = self.budget.part(seconds=HOPELESS_SECONDS)
        tuned = regulators(linears, self.budget.part(0.15))
        usual, *unusual = saturations(plant, tuned[0])
        choices = [(regulator, usual) for regulator in tuned]
        choices[2:2] = [(tuned[0], smooth) for smooth in unusual]

        if self.feedback != "neural" and self.family != "neural":
            self._begin_with(choices)
        if self._may_train and (self._trains_for_volume or not self.best) and not self._is_over:
            self._train(tuned[0], stack)
        rest = [*choices[1:], choices[0]] if self.feedback != "neural" else []
        for number, choice in enumerate(rest):
            if not (self.best or self._is_over):
                self._try_regulator(*choice, self.budget.part(1 / (len(rest) - number)), self.family)

    @property
    def _may_train(self) -> bool:
        return self.feedback == "neural" or self.plant.count <= MOST_STATES_TO_TRAIN

    @property
    def _trains_function(self) -> bool:
        """Whether the V of training can be the W of the proof. Under sampled control, W is quadratic."""
        return not (self.stated.claim.function or self.stated.sampled) and self.family in ("auto", "neural")

    @property
    def _trains_for_volume(self) -> bool:
        few = self.plant.count <= MOST_STATES_FOR_VOLUME
        return few and self._trains_function and self.plant.problem.maximises_volume

    def _begin_with(self, choices: list[tuple[Regulator, bool]]) -> None:
        """The first regulator. Where one of them will be the answer to a claim of volume, all that the time allows."""
        if self._trains_for_volume:
            self._try_regulator(*choices[0], self.budget.part(0.3, QUICK_TURN), "quadratic")
            return
        budget = self.budget.part(0.25 if self._may_train else 0.6)
        is_doubtful = self._may_train and not choices[0][0].is_promising
        self._try_regulator(*choices[0], budget.part(seconds=QUICK_TURN) if is_doubtful else budget.part(), self.family)
        for choice in choices[1:] if self.best and self.plant.problem.maximises_volume else ():
            if budget.left():
                self._try_regulator(*choice, budget.part(), self.family)

    def _try_regulator(self, regulator: Regulator, smooth: bool, budget: Budget, family: str) -> None:
        self._try(linear_controller(self.plant, regulator, smooth), "linear", regulator.rest, budget, family)

    def _try(self, controller: Model, feedback: str, rest: SetPoint, budget: Budget, family: str) -> None:
        self._follow(ClosedLoop(Search(self.plant.closed(controller, rest), family, budget, self.seed), feedback, rest))

    def _follow(self, loop: ClosedLoop) -> None:
        self.loops.append(loop)
        with ExitStack() as stack:
            loop.search.run(stack)

    def _train(self, start: Regulator, stack: ExitStack) -> None:
        """One long cycle for a claim of volume. Otherwise ever longer cycles, until the claim is proved."""
        from outward_trainer.design.joint import trainer_for

        set_up_torch(stack, self.seed)
        trainer = trainer_for(self.plant, start, neural=self.feedback != "linear")
        if self._trains_function and self.plant.problem.maximises_volume:
            steps = STEPS[min(self.plant.count, max(STEPS))]
            trainer.train(steps, self.budget.part(FOR_TRAINING))
            trainer.mend(max(steps // 8, 500), self.budget.part(0.1))
            self._prove_trained(trainer, start, self.budget.part(1 if self.best else 0.7))
            self._try_other_functions(trainer, start)
            return
        for cycle in range(CYCLES):
            if cycle and not trainer.is_clean:  # a set that has stopped short seldom moves on, and a new one may
                trainer = trainer_for(self.plant, start, neural=self.feedback != "linear")
            steps = STEPS_WITHOUT_VOLUME * 2 ** (cycle // 2) * max(self.plant.count - 1, 1)
            trainer.train(steps, self.budget.part(FOR_TRAINING))
            trainer.mend(steps // 8, self.budget.part(0.1))
            if self._trains_function:
                self._prove_trained(trainer, start, self.budget.part(0.5))
            if trainer.is_clean or not self._trains_function:
                self._try_other_functions(trainer, start)
            if self.best or self._is_over:
                return

    def _try_other_functions(self, trainer: "JointTrainer", start: Regulator) -> None:
        """The usual families, under the trained controller."""
        if not (self.best or self._is_over):
            feedback = trainer.conditions.feedback
            self._try(feedback.model(), feedback.kind, start.rest, self.budget.part(0.3), self.family)

    def _prove_trained(self, trainer: "JointTrainer", start: Regulator, budget: Budget) -> None:
        """Each point that breaks a proof goes back to training. A proof that would be too long gets more room."""
        from outward_trainer.design.joint import TrainedSearch

        earlier = self.best
        to_beat = None if earlier is None or earlier.worth is None else earlier.worth + WORTHWHILE_GAIN
        for _ in range(TRAINED_ATTEMPTS):
            if not budget.left() or (to_beat is not None and trainer.points.volume < math.exp(to_beat)):
                return
            search = TrainedSearch(trainer, start, budget.part(), to_beat)
            self._follow(ClosedLoop(search, trainer.conditions.feedback.kind, start.rest))
            if self.best is not earlier or not search.pursuit:
                return
            if search.was_too_long:
                trainer.conditions.spare *= 1.3
                trainer.train(max(trainer.steps // 4, 500), budget.part(0.15), boldness=0.25)
            elif (point := search.violation) and (trainer.is_clean or trainer.wants_volume):
                trainer.points.adopt(point)
                trainer.clean_steps = 0
            else:
                return
            trainer.mend(500, budget.part(0.1))

    def outcome(self) -> Outcome:
        """That of the best closed loop, restated for the user's system."""
        loop = self.best or max(reversed(self.loops), key=lambda each: each.promise, default=None)
        certificate, notes, next_step = loop.search.outcome() if loop else Outcome(None, {}, MORE_TIME)
        if loop is None or certificate is None:
            return Outcome(None, {"hint": self.hint} if self.hint else {}, next_step)
        claim = self._as_stated(certificate, loop)
        if loop is not self.best:
            notes, next_step = advise(loop.search, notes, next_step, self.hint)
        notes = {"feedback": loop.feedback, **notes}
        # A better certificate with another kind of controller does not answer a request for this kind.
        question = {} if self.feedback == "auto" else {"question": digest([self.stated, self.feedback])}
        if certificate.counterexample is not None:  # it refutes only this controller
            return Outcome(without_proofs(claim, notes | question), notes, next_step)
        return Outcome(replace(certificate, claim=claim, provenance=notes | question), notes, next_step)

    def _as_stated(self, certificate: Certificate, loop: ClosedLoop) -> SystemClaim:
        """The user's own system, with the controller in the witness. The obligations are the same."""
        found = certificate.claim
        assert isinstance(found, SystemClaim)
        is_chosen = self.stated.claim.kind == "stability" and self.stated.equilibrium is None and any(loop.rest.states)
        equilibrium = tuple(map(Fraction, loop.rest.states)) if is_chosen else None
        return SystemClaim(
            self.stated, replace(found.witness, controller=found.system.controller, equilibrium=equilibrium)
        )
