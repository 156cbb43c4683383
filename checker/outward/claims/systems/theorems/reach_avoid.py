"""The goal comes before anything unsafe. See "Reach-avoid" in proofs/theorems.md."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from outward.claims.systems.names import quoted
from outward.claims.systems.system import Witness
from outward.claims.systems.theorems import rare_exits
from outward.claims.systems.theorems.barrier import Barrier
from outward.claims.wording import exactly
from outward.kernel.proof.obligation import Obligation


class ReachAvoid(Barrier):
    needs, takes = ("initial", "goal"), ("unsafe", "probability")
    reads: tuple[str, ...] = ("sealed", "kept")

    def rate(self, witness: Witness) -> Fraction:
        return -witness.zeta

    def obligations(self, witness: Witness) -> Iterator[Obligation]:
        yield self.growth_obligation(witness, "LW ≤ −ζ where W ≤ b")
        yield self.nonnegative()
        yield from self.separation(witness)

    def risk(self, witness: Witness) -> Fraction:
        return witness.a / witness.b if witness.b > 0 else Fraction(1)

    def side_conditions(self, witness: Witness) -> dict[str, bool]:
        return {"ζ > 0": witness.zeta > 0, **super().side_conditions(witness)}

    def sharpened_risk(self, markov: Fraction, witness: Witness) -> Fraction:
        """Only for a theorem that reads `theta`, and whose obligations then keep the mean of e^(θW) from growing."""
        if not witness.a < witness.b:
            return markov
        if not self.dynamics.noisy:  # W falls along each path
            return Fraction(0)
        if witness.theta is None:
            return markov
        return min(markov, rare_exits.exponential(witness.theta * (witness.a - witness.b)))

    def tracked_until(self) -> str:
        return "the path reaches the goal"

    def event(self) -> str:
        return f"reaches {{{quoted(self.aim.goal or '')}}} before it {self.failure()}"

    def details(self, witness: Witness) -> dict[str, Any]:
        given = {"a": witness.a, "b": witness.b, "zeta": witness.zeta, "theta": witness.theta}
        constants = {key: exactly(value) for key, value in given.items() if value is not None}
        return {"probability_at_least": self.probability(witness), **constants}
