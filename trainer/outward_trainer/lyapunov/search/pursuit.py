"""Takes one proposed W as far as it will go: choose constants, prove, and learn from the points that break them."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from fractions import Fraction

import numpy as np

from outward.interface.certificates import VERSION, Certificate
from outward.interface.proofs import Role
from outward.interface.systems import Attraction, Barrier, SystemClaim, Witness
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.constants.estimates import Estimate
from outward_trainer.lyapunov.constants.probe import Probe
from outward_trainer.lyapunov.formulas import rounded_down
from outward_trainer.lyapunov.plant.problem import Problem, with_constants
from outward_trainer.lyapunov.proving.obligations import MOST_STATES_TO_SPLIT, Attempt, attempt
from outward_trainer.lyapunov.proving.powers import lowest_on_faces
from outward_trainer.lyapunov.search.variants import variant_of
from outward_trainer.prover.budget import Budget

ROUNDS = 4  # of choosing constants for one W, each after a point has broken the last ones
BOXES_FOR_TIGHT_CONSTANTS = 20_000
BOXES_TO_FIND_A_VIOLATION = 2_000
FAIR_TRIAL, HOPELESS = 20.0, 1000  # a proof that has had so many seconds, and needs so many times more, has stalled
WORTHWHILE_GAIN = 0.02  # in the logarithm of the volume or the risk


class Stop(Enum):
    """Why a pursuit ended with no proof, from the least promising to the most."""

    FALLS_SHORT = auto()  # no constants make this W meet the claim
    UNSETTLED = auto()  # a point broke each choice of constants
    STALLED = auto()  # the bounds stay too loose, however much is split
    OUT_OF_BOXES = auto()
    OUT_OF_TIME = auto()


@dataclass
class Failure:
    attempt: Attempt
    candidate: Candidate
    stop: Stop
    progress: float = 0.0  # from 0 to 1: the part of the open obligation that is proved, or how near W comes
    shortfall: str = ""

    @property
    def is_in_the_equations(self) -> bool:
        setback = self.attempt.setback
        return bool(setback and setback.real and setback.role in (Role.DEFINEDNESS, Role.CONTINUITY))

    @property
    def promise(self) -> tuple[bool, int, float]:
        """Of several failures, the one to report is the one that more work could still turn into a proof."""
        return self.is_in_the_equations, self.stop.value, self.progress


class Pursuit:
    """The work on one W. After `advance`, it has a `proof`, a `failure`, or neither if it could not beat another's.

    `advance` may be called again, with more time, for as long as the stop is OUT_OF_TIME.
    """

    def __init__(self, problem: Problem, candidate: Candidate, turn: float) -> None:
        self.problem, self.turn = problem.for_witness(candidate.witness), turn  # the seconds of its last turn
        self.variant = variant_of(problem.system)
        self.to_beat: float | None = None
        self.proof: Attempt | None = None
        self.failure: Failure | None = None
        self.refutation: Certificate | None = None
        self.worth, self.rounds = -np.inf, 0
        self._take(candidate)

    def _take(self, candidate: Candidate) -> None:
        self.candidate, self.probe = candidate, self.variant.probe(self.problem, self.problem.claim(candidate))
        self.estimate = Estimate([*self._higher_level(), candidate.witness]) if candidate.settled else None

    def _higher_level(self) -> list[Witness]:
        """A settled m comes from a quadratic under W. In few states, splitting the boundary soon shows W's own."""
        witness = self.candidate.witness
        if self.problem.count >= MOST_STATES_TO_SPLIT or self.problem.maximises_volume or not witness.c:
            return []
        if self.problem.system.sampled:  # its held values and clock would be split as well
            return []
        edge = 0.998 * self.probe.edge()
        return [replace(witness, m=rounded_down(edge))] if 0 < (1 + WORTHWHILE_GAIN) * witness.m < edge < np.inf else []

    @property
    def progress(self) -> float:
        return self.failure.progress if self.failure else 0.0

    @property
    def wants_more_time(self) -> bool:
        return self.proof is None and self.failure is not None and self.failure.stop is Stop.OUT_OF_TIME

    def advance(self, budget: Budget, worth_to_beat: float | None = None) -> None:
        self.to_beat, self.failure = worth_to_beat, None
        while True:
            if self.estimate is None:
                self.estimate = self._constants()
            if self.estimate.shortfall:
                self._fall_short(self.estimate, budget)
                return
            tried = self._try_each(self.estimate, budget)
            if tried is None or self.proof:
                return
            if not tried.is_broken:
                self._note_loose(tried, budget)
                return
            self.failure, self.rounds = Failure(tried, self.candidate, Stop.UNSETTLED), self.rounds + 1
            if self.rounds >= ROUNDS or self.failure.is_in_the_equations or not budget.left():
                return
            self._learn_from(tried)

    def _constants(self) -> Estimate:
        candidate = self.candidate
        if candidate.power or self.probe.claim.answers.exact:
            quadratic = candidate.power[0] if candidate.power else candidate.witness.function
            for point in lowest_on_faces(self.probe.theorem, quadratic):
                self.problem.adopt(point)
        return self.variant.estimate(self.probe, candidate.witness)

    def _learn_from(self, tried: Attempt) -> None:
        assert tried.setback
        self.problem.adopt(tried.setback.point)
        if self.candidate.retrain and self.rounds > 1:  # new constants are cheaper, so they have the first turn
            self._take(self.candidate.retrain())
        else:
            self.probe.adopt(tried.setback.point)
            self.candidate, self.estimate = replace(self.candidate, settled=False), None

    def _try_each(self, found: Estimate, budget: Budget) -> Attempt | None:
        """Tries the witnesses in turn, until one is proved or a point calls for new constants.

        Returns the last attempt; None if no witness would show more than is proved already.
        """
        tried = None
        for witness in found.witnesses:
            claim = with_constants(self.probe.claim, witness)
            self.worth = self._worth_of(claim)
            if self.to_beat is not None and self.worth < self.to_beat + WORTHWHILE_GAIN:
                break
            if witness is found.witnesses[-1]:
                allowance = budget
            elif isinstance(claim.theorem, Attraction):  # its volume is all that it has to show
                allowance = budget.part(0.6)
            else:
                allowance = budget.part(0.3, cells=BOXES_FOR_TIGHT_CONSTANTS)
            tried = attempt(claim, self.candidate, allowance)
            if not tried.setback and all(claim.side_conditions().values()):
                self.proof = tried
                break
            can_learn = self.rounds < ROUNDS - 1 and not self.candidate.settled
            if (tried.is_broken and can_learn) or not budget.left():
                break
        return tried

    def _worth_of(self, claim: SystemClaim) -> float:
        """What a proof would show: the logarithm of its volume, or of the reciprocal of its risk."""
        theorem = claim.theorem
        if isinstance(theorem, Barrier):
            return -math.log(float(min(max(theorem.risk(claim.witness), Fraction(1, 10**300)), Fraction(1))))
        return self.probe.log_volume(float(theorem.level(claim.witness))) if self.problem.maximises_volume else 0.0

    def _note_loose(self, tried: Attempt, budget: Budget) -> None:
        setback = tried.setback
        if setback is None:
            stop = Stop.UNSETTLED
        elif budget.left():
            stop = Stop.OUT_OF_BOXES if budget.cells < np.inf else Stop.STALLED
        else:
            hopeless = budget.seconds >= FAIR_TRIAL and setback.forecast > HOPELESS * budget.seconds
            stop = Stop.STALLED if hopeless else Stop.OUT_OF_TIME
        self.failure = Failure(tried, self.candidate, stop, setback.progress if setback else 0.0)

    def _fall_short(self, found: Estimate, budget: Budget) -> None:
        """No constants will do. A brief attempt still gives the report a certificate, and perhaps a point to name."""
        claim = with_constants(self.probe.claim, found.witnesses[0])
        self.refutation = _refutation(self.probe)
        cheap = budget.part(seconds=1, cells=BOXES_TO_FIND_A_VIOLATION)
        self.failure = Failure(attempt(claim, self.candidate, cheap), self.candidate, Stop.FALLS_SHORT, found.merit)
        self.failure.shortfall = found.shortfall


def _refutation(probe: Probe) -> Certificate | None:
    """A certificate that the user's own W meets the claim with no constants, if the probe's worst points show it."""
    claim = probe.problem.as_stated(probe.claim)
    if not claim.system.claim.function:
        return None
    points = {name: point for name, point in probe.worst.items() if claim.theorem.contains(point)}
    if not claim.refuted_by(points):
        return None
    for name in list(points):  # a point that plays no part would only mislead the reader
        fewer = {other: point for other, point in points.items() if other != name}
        points = fewer if claim.refuted_by(fewer) else points
    return Certificate(VERSION, claim, counterexample=points)
