"""With no noise, every path from {W < b} enters the goal for good. See "Attraction" in proofs/theorems.md."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from outward.claims.systems.names import quoted
from outward.claims.systems.sets import Set, above, not_above, not_below, outside
from outward.claims.systems.system import Witness
from outward.claims.systems.theorems.base import Theorem
from outward.claims.wording import at_most, exactly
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

    def running(self, witness: Witness) -> tuple[Set, ...]:
        return (not_above(self.W, witness.b),)

    def obligations(self, witness: Witness) -> Iterator[Obligation]:
        W, a, b = self.W, witness.a, witness.b
        between = (*self.running(witness), not_below(W, a))
        yield self.never("LW ≤ −ζ where a ≤ W ≤ b", Role.GENERATOR, above(self.LW, -witness.zeta), *between)
        yield self.never("the goal holds all of W ≤ a", Role.GOAL, not_above(W, a), outside(self.goal))
        yield from self.no_exit_below_level(witness)
        if len(witness.start) == len(self.dynamics.inputs):  # if not, a side condition fails
            start = self.over_all_parameters(Interval.around(witness.start[: self.states])[None])
            high = not_below(self.starting, b)
            yield self.never("W < b at the start given", Role.CENTRE, high, boxes=start, cut=False)
        yield self.volume_obligation(witness)

    def side_conditions(self, witness: Witness) -> dict[str, bool]:
        has_way_to_go = self.contains(witness.start) and lies_in(outside(self.goal), witness.start)
        return {
            "a < b": witness.a < witness.b,
            "ζ > 0": witness.zeta > 0,
            "the start given is in the region, outside the goal": has_way_to_go,  # or the claim would be empty
        }

    def start_level(self, witness: Witness) -> Fraction:
        """Every level below b is as good as any other, so by default it is close to b."""
        return witness.starts.level if witness.starts else witness.b - (witness.b - witness.a) / 100

    def words(self, witness: Witness) -> str:
        return (
            f"It shows attraction. From any start in the region where W < {exactly(witness.b)}, the path stays in "
            f"that set, and enters {{{quoted(self.aim.goal or '')}}} for good."
        )

    def details(self, witness: Witness) -> dict[str, Any]:
        constants = {key: exactly(getattr(witness, key)) for key in ("a", "b", "zeta")}
        return {"arrival_by": at_most((witness.b - witness.a) / witness.zeta, 3), **constants}
