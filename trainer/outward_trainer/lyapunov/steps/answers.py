"""The risk of an exit, for a proved claim of stability: by exponential or high moments, or by an invariant level."""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from outward.interface.commands import InputError
from outward.interface.graphs import Array
from outward.interface.proofs import Obligation
from outward.interface.steps import DiscreteStability, HighMoment
from outward.interface.systems import Witness
from outward_trainer.lyapunov.constants import rare_exits
from outward_trainer.lyapunov.formulas import rounded_up
from outward_trainer.lyapunov.proving.answers import Finisher
from outward_trainer.lyapunov.steps.families import MOST_STATES_FOR_POWERS, is_affordable
from outward_trainer.lyapunov.steps.problem import DiscreteProblem
from outward_trainer.prover.evaluator import Evaluator, Scalar

POWERS = (16, 8, 4, 2)
MOST_MONOMIALS = 50  # for a mere addition to the report
MOST_POWER_IN_CELLS = 8
WORTHWHILE_RISK = Fraction(2, 5)  # Markov's inequality gives a half


class DiscreteFinisher(Finisher):
    theorem: DiscreteStability

    def _rare_exits(self) -> Iterator[tuple[Witness, Obligation]]:
        self.probe.explore(self.level)
        yield from self._invariant_levels()
        yield from self._exponential_moments()
        if self.probe.count == 1 or (self.probe.count <= MOST_STATES_FOR_POWERS and self.probe.claim.answers.exact):
            yield from self._high_moments()

    def _risk(self, witness: Witness) -> Fraction:
        """Over the report's shortest span."""
        return self.theorem.risk(witness, witness.m / 2, min(self.theorem.spans.values()))

    def _gains(self, witness: Witness) -> bool:
        return self._risk(witness) < min(WORTHWHILE_RISK, self._risk(self.witness) / 2)

    def _exponential_moments(self) -> Iterator[tuple[Witness, Obligation]]:
        for choice in self._rare_choices():
            witness = replace(self.witness, rare=choice.constants())
            is_small = self._risk(witness) < WORTHWHILE_RISK / 10  # or else a high moment may do better
            if is_small and self._gains(witness):
                yield witness, self.theorem.rare_obligation(choice.constants(), witness.m)

    def _rare_choices(self) -> Iterator[rare_exits.Choice]:
        """The boldest that samples allow, and then ones with more room for the proof."""
        theorem, m, terms = self.theorem, self.level, rare_exits.StepTerms.of(self.theorem)
        if theorem.dynamics.cuts and theorem.dynamics.variance(theorem.W).varies:  # by concentration, which needs no κ
            terms = rare_exits.StepTerms(0.0, 0.0)
        if terms is None or terms.curvature == np.inf:
            return
        shortest, *_, longest = map(float, theorem.spans.values())
        wish = rare_exits.Wish(m / 2, np.array([m]), longest, 0.0, math.log(longest / shortest), step=terms)
        for ease in (0.25, 1.0, 3.0):
            if (choice := rare_exits.choose(self.probe, wish._replace(ease=ease))) and math.isfinite(choice.log_risk):
                yield choice

    def _invariant_levels(self) -> Iterator[tuple[Witness, Obligation]]:
        """The one, from that of the starts up, that steps stay furthest below."""
        probe, dynamics = self.probe, self.theorem.dynamics
        if not dynamics.landing:
            return
        landing, inside = Evaluator(dynamics.graph.concat(dynamics.landing)), probe.problem.swarms.inside

        def overshoot(level: Fraction) -> float:
            def later(x: Array) -> Array:
                return np.where(
                    probe.W(x) <= float(level), probe.W(np.hstack([landing(x), x[:, probe.count :]])), -np.inf
                )

            return inside.climb(later, probe.points_below(float(level)), 16).score / float(level)

        overshoots = {level: overshoot(level) for level in (self.witness.m * tenths / 10 for tenths in (5, 7, 9))}
        if overshoots[best := min(overshoots, key=overshoots.__getitem__)] < 0.998:
            yield replace(self.witness, invariant=best), self.theorem.invariant_obligation(best)

    def _high_moments(self) -> Iterator[tuple[Witness, Obligation]]:
        problem = self.probe.problem
        assert isinstance(problem, DiscreteProblem)
        powers = [
            p
            for p in POWERS
            if is_affordable(problem, p, MOST_MONOMIALS) and (p <= MOST_POWER_IN_CELLS or not problem.in_cells)
        ]
        witnesses = [replace(self.witness, moment=moment) for power in powers if (moment := self._moment(power))]
        for witness in sorted(witnesses, key=self._risk):
            if witness.moment and self._gains(witness):
                yield witness, self.theorem.moment_obligation(witness.moment, witness.m)

    def _moment(self, power: int) -> HighMoment | None:
        """With room for the proof, which costs a thousand steps about 1% of the risk at the start."""
        probe, dynamics = self.probe, self.theorem.dynamics
        try:
            growth = Scalar(dynamics.generator((self.theorem.W / self.witness.m) ** power))
        except InputError:  # it is too large to derive, or infinite
            return None
        starts, inside = probe.points_below(self.level), probe.problem.swarms.inside
        most = inside.climb(lambda x: np.where(probe.W(x) <= self.level, growth(x), -np.inf), starts, 16).score
        needed = 2 * max(most, 0) + 2 * float(dynamics.tail) + 1e-5 * 0.5**power
        return HighMoment(power, rounded_up(needed, 2)) if needed < 1 else None
