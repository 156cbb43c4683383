"""Divides the time among the families of W, by the progress that each has made."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from outward.interface.certificates import Certificate
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.constants.estimates import SMALL_RISK
from outward_trainer.lyapunov.families.workshop import Source, Workshop
from outward_trainer.lyapunov.search.pursuit import Failure, Pursuit
from outward_trainer.lyapunov.search.trials import Trial, try_to_fail, try_to_settle

FIRST_TURN = 8.0  # seconds for a proof; each later turn of the same proof is GROWTH times as long
GROWTH = 3.0
PROVING_PER_TRAINING = 5.0  # the least first turn of a trained W, over the time that its training took
HEAD_START = 10.0  # seconds that a family may use before the next one begins
FOR_MORE_VOLUME = 0.25  # of the time limit, once there is a proof
SIMULATING_SECONDS = 3.0


@dataclass
class Lane:
    """The state of one source of W in a schedule."""

    source: Source
    handicap: float  # seconds that count as spent, so that earlier lanes go first
    candidates: Iterator[Candidate] | None = None
    exhausted: bool = False
    waiting: list[Pursuit] = field(default_factory=list)  # its proofs that ran out of time
    spent: float = 0.0

    @property
    def progress(self) -> float:
        return max((pursuit.progress for pursuit in self.waiting), default=0.0)

    @property
    def cost(self) -> float:
        """The lane with the least goes next. One that is nearly done may use up to four times as much as another."""
        return self.handicap + self.spent * (GROWTH if self.exhausted else 1) / (1 + 3 * self.progress**4)


class Schedule:
    """Runs the lane that has cost least so far, one turn at a time.

    `best` is the pursuit with the best proof, and `failure` the most promising one without. These and the other
    attributes are whole at every moment, so the search may be cut short anywhere.
    """

    def __init__(self, shop: Workshop, sources: list[Source]) -> None:
        self.shop, self.problem, self.budget = shop, shop.problem, shop.budget
        self.lanes = [Lane(source, number * HEAD_START) for number, source in enumerate(sources)]
        self.best: Pursuit | None = None
        self.failure: Failure | None = None
        self.refutation: Certificate | None = None
        self.trial: Trial | None = None
        self._simulated = self._is_pursuing = False

    @property
    def untried(self) -> bool:
        """Whether some family may still have a W that was not tried to the end."""
        return self._is_pursuing or not all(lane.exhausted for lane in self.lanes)

    def run(self) -> None:
        """Until there is a proof; or, for a claim that asks for volume, until no family can add to it."""
        while self.budget.left() and not self._is_decided() and (lanes := self._open_lanes()):
            lane, clock = min(lanes, key=lambda lane: lane.cost), self.budget.part()
            self._take_turn(lane, alone=len(lanes) == 1)
            lane.spent += clock.spent()
            patience = SIMULATING_SECONDS if self.problem.dynamics.noisy else 0  # with no noise, few steps decide
            if self.failure and lane.spent > patience:
                self._simulate()
        self._simulate()

    def _simulate(self) -> None:
        """Once, and only while there is no proof. A claim that simulation refutes is not worth more search."""
        if not self.best and not self._simulated and self.budget.left():
            self._simulated = True
            simulate = try_to_settle if self.problem.stated.claim.kind == "attraction" else try_to_fail
            self.trial = simulate(self.problem, self.budget.part(0.5, SIMULATING_SECONDS))

    def _is_decided(self) -> bool:
        if self.best:
            aim = self.problem.stated.claim
            modest = aim.initial is not None and not aim.probability and self.best.worth < -math.log(SMALL_RISK)
            return not (self.problem.maximises_volume or modest)
        hopeless = (self.failure and self.failure.is_in_the_equations) or (self.trial and self.trial.refutes)
        return bool(self.refutation or hopeless)

    def _open_lanes(self) -> list[Lane]:
        lanes = [lane for lane in self.lanes if lane.waiting or not lane.exhausted]
        return [lane for lane in lanes if not self.best or self.problem.count <= lane.source.most_states_to_improve]

    def _take_turn(self, lane: Lane, alone: bool) -> None:
        """A new W if the family has one, and otherwise more time for the best of its old ones."""
        if lane.exhausted:
            pursuit = max(lane.waiting, key=lambda each: (each.progress + 0.1) / each.turn)
            lane.waiting.remove(pursuit)
            pursuit.turn *= GROWTH
        else:
            lane.candidates = lane.candidates or iter(lane.source.candidates(self.shop))
            clock = self.budget.part()
            candidate = next(lane.candidates, None)
            lane.exhausted = candidate is None or candidate.family == "given"
            if candidate is None:
                return
            # A settled W needs no splitting, but its one step takes longer in more states.
            turn = max(FIRST_TURN, 0.1 * self.problem.count**2 if candidate.settled else 0)
            if candidate.retrain:  # it is cheaper to finish this proof than to train another W
                turn = max(turn, PROVING_PER_TRAINING * clock.spent())
            self._is_pursuing = True
            pursuit = Pursuit(self.problem, candidate, turn)
        is_last = lane.exhausted and ((alone and not lane.waiting) or self.budget.left() < 1.5 * pursuit.turn)
        budget = self.budget if is_last else self.budget.part(seconds=pursuit.turn)
        pursuit.advance(budget, self.best.worth if self.best else None)
        self._record(pursuit, lane)
        self._is_pursuing = False

    def _record(self, pursuit: Pursuit, lane: Lane) -> None:
        self.refutation = pursuit.refutation
        if pursuit.proof:
            if not self.best:
                end = self.budget.spent() + FOR_MORE_VOLUME * self.budget.seconds
                self.budget.seconds = min(self.budget.seconds, end)  # in place, since the families hold this budget
            self.best = pursuit
        elif pursuit.failure:
            if (
                not self.failure
                or pursuit.failure.promise >= self.failure.promise
                or self.failure.candidate is pursuit.candidate
            ):
                self.failure = pursuit.failure
            if pursuit.wants_more_time:
                lane.waiting.append(pursuit)
