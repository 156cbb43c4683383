"""What safety and reach-avoid have in common: W is at most a at the start, and a path fails only where W ≥ b."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from fractions import Fraction

from outward.claims.systems.names import quoted
from outward.claims.systems.sets import Set, above, below, not_above, outside
from outward.claims.systems.system import Witness
from outward.claims.systems.theorems.base import Theorem
from outward.claims.wording import at_least, at_most, exactly
from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.proof.obligation import Obligation, Role
from outward.kernel.proof.points import Point, lies_in

NEARLY_CERTAIN = Fraction(1, 10**5)  # a risk below which six digits of the probability would hide it
LEAST_RISK_SHOWN = Fraction(1, 10**40)  # so that no probability has more than 40 nines


class Barrier(Theorem):
    """Safety has no goal, and reach-avoid no horizon."""

    level_name = "b"

    def read_aim(self) -> None:
        aim = self.aim
        self.initial, self.unsafe, self.goal = (self.claimed_set(key) for key in ("initial", "unsafe", "goal"))
        self.horizon, self.wanted = aim.horizon or Fraction(0), aim.probability or Fraction(0)
        self.may_leave = aim.leaving == "allowed"
        require(self.horizon > 0 or aim.horizon is None, "claim.horizon: it must be above 0")
        require(0 <= self.wanted <= 1, "claim.probability: it must be from 0 to 1")
        require(self.unsafe or not self.may_leave, "claim.leaving: if leaving is allowed, say what is unsafe")

    @abstractmethod
    def rate(self, witness: Witness) -> Fraction:
        """The bound on LW."""

    @abstractmethod
    def risk(self, witness: Witness) -> Fraction:
        """A bound on the probability that the claim's event fails."""

    @abstractmethod
    def event(self) -> str:
        """What the path is claimed to do, in words."""

    def running(self, witness: Witness) -> tuple[Set, ...]:
        """A path that has neither failed nor reached its goal is in each of these sets."""
        return not_above(self.W, witness.b), outside(self.goal), outside(self.unsafe)

    def growth_obligation(self, witness: Witness, name: str, *sets: Set) -> Obligation:
        """LW is at most the rate wherever a path may still be running."""
        running = self.running(witness)
        return self.never(name, Role.GENERATOR, above(self.growth(witness), self.rate(witness)), *running, *sets)

    def nonnegative(self) -> Obligation:
        return self.never("W ≥ 0", Role.NONNEGATIVE, below(self.W, 0))

    def separation(self, witness: Witness) -> Iterator[Obligation]:
        """W is low at each start, and high wherever a path fails."""
        yield self.never("W ≤ a on the initial set", Role.INITIAL, above(self.starting, witness.a), self.initial)
        if self.unsafe:
            yield self.never("W ≥ b on the unsafe set", Role.UNSAFE, below(self.W, witness.b), self.unsafe)
        require(not (self.may_leave and witness.sealed), "sealed: leaving is allowed, so no face needs it")
        if not self.may_leave:
            yield from self.no_exit_below_level(witness, outside(self.goal))

    def side_conditions(self, witness: Witness) -> dict[str, bool]:
        conditions = {
            "0 ≤ a < b": 0 <= witness.a < witness.b,
            "c ≥ 0": witness.c >= 0,
            "the start given is in the initial set": self.has_point(self.initial, witness.start),
        }
        if self.wanted:
            conditions["the probability is at least the one claimed"] = 1 - self.risk(witness) >= self.wanted
        elif conditions["0 ≤ a < b"]:
            conditions["the probability is above 0"] = self.risk(witness) < 1
        return conditions

    def has_point(self, where: Set, point: Point) -> bool:
        return self.contains(point) and lies_in(where, point)

    def probability(self, witness: Witness) -> str:
        """Rounded down, with enough digits to show a small risk, and never below the one that was asked for."""
        risk = min(max(self.risk(witness), Fraction(0)), Fraction(1))
        if 0 < risk < NEARLY_CERTAIN:
            shown = 1 - Fraction(at_most(max(risk, LEAST_RISK_SHOWN), 3))
        else:
            shown = Fraction(at_least(1 - risk))
        return exactly(max(shown, self.wanted))

    def words(self, witness: Witness) -> str:
        return (
            f"It is a barrier function for {self.aim.kind}. So from any start in {{{quoted(self.aim.initial or '')}}} "
            f"and the region, the path {self.event()}, with probability at least {self.probability(witness)}."
        )

    def failure(self) -> str:
        """What a path must not do, in words."""
        if not self.unsafe:
            return "leaves the region"
        meets = f"meets {{{quoted(self.aim.unsafe or '')}}}"
        return meets if self.may_leave else f"leaves the region or {meets}"

    def refuted_by(self, points: Mapping[str, Point], witness: Witness) -> str:
        """See "Refutations". It speaks of the plain theorem, by Markov's inequality and with no face sealed."""
        reason = self.negative_at(points) or self._no_plain_constants(points)
        return reason and f"{reason}, by Markov's inequality with no face sealed"

    def _no_plain_constants(self, points: Mapping[str, Point]) -> str:
        """Any certificate has a ≥ W(initial), b ≤ W(edge), and a rate of at least LW(inside)."""
        if "initial" not in points or not lies_in(self.initial, points["initial"]):
            return ""
        least_a, least_rate = self.bounds_at_named(self.W, points, "initial"), Interval.of(0.0)

        is_below_b = self.bounds_at_named(self.W, points, "inside").hi <= least_a.lo
        if is_below_b and _avoids(points["inside"], self.goal, self.unsafe):
            least_rate = self.bounds_at_named(self.LW, points, "inside")
            if least_rate.lo >= 0 and not self.horizon:
                return "LW is not negative at the point inside, where W is at most its value at the initial point"

        if "edge" not in points or not self._bounds_b(points["edge"]):
            return ""
        most_b = self.bounds_at_named(self.W, points, "edge")
        allowed_risk, horizon = Interval.around([1 - self.wanted])[0], Interval.around([self.horizon])[0]
        least_rise = least_a + horizon * least_rate.maximum(0.0)
        if most_b.hi <= least_a.lo or (allowed_risk * most_b).hi < least_rise.lo:
            return "W at the point on the edge is too small beside W at the initial point, for this probability"
        return ""

    def _bounds_b(self, point: Point) -> bool:
        """Whether every certificate has W ≥ b at a point of the region, because a path fails there."""
        leaves = not self.may_leave and self.on_boundary(point) and _avoids(point, self.goal)
        return leaves or lies_in(self.unsafe, point)


def _avoids(point: Point, *sets: Set) -> bool:
    return all(each == [] or lies_in(outside(each), point) for each in sets)
