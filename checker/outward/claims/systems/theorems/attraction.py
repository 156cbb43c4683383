"""With no noise, every path from {W < b} enters the goal for good. See "Attraction" in proofs/theorems.md."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from outward.claims.claim import at_most, exactly
from outward.claims.systems.names import quoted
from outward.claims.systems.sets import below, outside
from outward.claims.systems.system import Witness
from outward.claims.systems.theorems.base import Theorem
from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.proof.obligation import Obligation, Role
from outward.kernel.proof.points import lies_in


class Attraction(Theorem):
    needs, takes = ("goal",), ()
    reads: tuple[str, ...] = ("sealed", "starts", "kept")
    level_name = "b"

    def read_aim(self) -> None:
        require(not self.dynamics.noisy, "claim.kind: attraction is for a system with no noise; ask for reach-avoid")
        self.goal = self.claimed_set("goal")

    def obligations(self, witness: Witness) -> Iterator[Obligation]:
        W, a, b = self.W, witness.a, witness.b
        between = (outside(below(b, W)), outside(below(W, a)))
        yield self.never("LW ≤ −ζ where a ≤ W ≤ b", Role.GENERATOR, below(-witness.zeta, self.LW), *between)
        yield self.never("the goal holds all of W ≤ a", Role.GOAL, outside(below(a, W)), outside(self.goal))
        yield from self.no_exit_below_level(witness)
        if len(witness.start) == len(self.dynamics.inputs):  # if not, a side condition fails
            start = self.over_all_parameters(Interval.around(witness.start[: self.states])[None])
            high = outside(below(self.starting, b))
            yield self.never("W < b at the start given", Role.CENTRE, high, boxes=start, cut=False)
        yield self.volume_obligation(witness)

    def side_conditions(self, witness: Witness) -> dict[str, bool]:
        start = witness.start
        return {
            "a < b": witness.a < witness.b,
            "ζ > 0": witness.zeta > 0,
            "the start given is in the region, outside the goal": self.contains(start)
            and lies_in(outside(self.goal), start),
        }

    def start_level(self, witness: Witness) -> Fraction:
        return witness.starts.level if witness.starts else witness.b - (witness.b - witness.a) / 100

    def words(self, witness: Witness) -> str:
        return (
            f"Attraction: from any start in the region where W < {exactly(witness.b)}, the path stays in that set, "
            f"and enters {{{quoted(self.aim.goal or '')}}} for good."
        )

    def details(self, witness: Witness) -> dict[str, Any]:
        constants = {key: exactly(getattr(witness, key)) for key in ("a", "b", "zeta")}
        return {"arrival_by": at_most((witness.b - witness.a) / witness.zeta, 3), **constants}
