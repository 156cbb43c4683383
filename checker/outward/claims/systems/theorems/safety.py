"""Nothing unsafe happens up to a horizon. See "Safety" in proofs/theorems.md.

The witness chooses one of three ways to bound the growth of W: in the mean, by rare exits, or along each path.
"""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from outward.claims.systems.sets import not_below, outside
from outward.claims.systems.system import Witness
from outward.claims.systems.theorems import rare_exits
from outward.claims.systems.theorems.barrier import Barrier
from outward.claims.wording import exactly
from outward.errors import require
from outward.kernel.proof.obligation import Obligation


class Safety(Barrier):
    needs, takes = ("initial", "horizon"), ("unsafe", "probability", "leaving")
    reads: tuple[str, ...] = ("rare", "pathwise", "sealed", "hazard", "kept")
    leaving_in_words = "which is allowed"

    def rate(self, witness: Witness) -> Fraction:
        """Since W ≥ 0, the inequality for rare exits implies LW ≤ b′."""
        return witness.rare.b if witness.rare else witness.c

    def obligations(self, witness: Witness) -> Iterator[Obligation]:
        if witness.pathwise:
            require(not self.dynamics.noisy and not witness.rare, "pathwise: it is for a system with no noise")
            yield self.pathwise_obligation(witness)
        elif witness.rare:
            yield self.rare_obligation(witness.rare, witness.b, outside(self.unsafe))
            yield self.nonnegative()
        else:
            yield self.growth_obligation(witness, "LW ≤ c where W ≤ b")
            yield self.nonnegative()
        yield from self.separation(witness)

    def pathwise_obligation(self, witness: Witness) -> Obligation:
        return self.growth_obligation(witness, "LW ≤ c where a ≤ W ≤ b", not_below(self.W, witness.a))

    def risk_by(self, witness: Witness, time: Fraction) -> Fraction:
        """That a path from `initial` fails by `time`: the rows of the table under "Safety"."""
        if witness.b <= 0:
            return Fraction(1)
        markov = (witness.a + self.rate(witness) * time) / witness.b
        if witness.pathwise:
            return Fraction(0 if markov < 1 else 1)
        return min(markov, self.rare_risk(witness.rare, witness.a, witness.b, time))

    def risk(self, witness: Witness) -> Fraction:
        return self.risk_by(witness, self.horizon)

    def risks(self, witness: Witness) -> dict[str, str]:
        spans = {"horizon": self.horizon, **self.spans}
        return {name: rare_exits.in_words(self.risk_by(witness, time)) for name, time in spans.items()}

    def side_conditions(self, witness: Witness) -> dict[str, bool]:
        conditions = super().side_conditions(witness) | rare_exits.side_conditions(witness.rare)
        if self.may_leave:  # or nothing at all could fail
            conditions["the hazard given is in the unsafe set"] = self.has_point(self.unsafe, witness.hazard or ())
        return conditions

    def tracked_until(self) -> str:
        return "the path first leaves the region, which it may" if self.may_leave else ""

    def event(self) -> str:
        until = f" or until it first leaves the region, {self.leaving_in_words}" if self.may_leave else ""
        return f"never {self.failure()} up to {self.horizon_in_words()}{until}"

    def horizon_in_words(self) -> str:
        return f"time {exactly(self.horizon)}"

    def details(self, witness: Witness) -> dict[str, Any]:
        constants = {"a": exactly(witness.a), "b": exactly(witness.b), "c": exactly(self.rate(witness))}
        return {"probability_at_least": self.probability(witness), **constants, **rare_exits.details(witness.rare)}
