"""The four kinds of claim in discrete time. proofs/steps.md has a section for each."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from typing import Any

from outward.claims.systems.discrete.rewriting import Rewriter
from outward.claims.systems.discrete.theorem import DiscreteTheorem
from outward.claims.systems.sets import EVERYWHERE, Set, above, not_above
from outward.claims.systems.system import HighMoment, RareExit, Witness
from outward.claims.systems.theorems import Attraction, Barrier, ReachAvoid, Safety, Stability, rare_exits
from outward.claims.wording import at_most, exactly
from outward.errors import InputError, at, require
from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.obligation import Obligation, Role
from outward.kernel.proof.points import Point, bounds_on

KEYS = ("cuts", "landing")  # of the witness, for every kind of claim
MAX_POWER = 64


class DiscreteStability(DiscreteTheorem, Stability):
    reads: tuple[str, ...] = (*Stability.reads, *KEYS, "moment", "invariant")
    mean_in_words = "at each step k, E[W(x_k); k < τ]"
    sealed_in_words = "which a step may cross only at the risk below"

    def read_aim(self) -> None:
        super().read_aim()
        if self.alpha > 1:
            raise InputError("claim.alpha: in discrete time it is the part of W that one step removes, so at most 1")

    @property
    def guards_boundary(self) -> bool:
        return bool(self.margin)

    def floor_outside(self, witness: Witness) -> Fraction:
        return witness.m if self.margin else Fraction(0)

    def tail_charge(self, witness: Witness) -> Fraction:
        """On a whole region the mean of W counts every path that is still inside, however high its W is."""
        if self.sublevel or not self.dynamics.tail:
            return super().tail_charge(witness)
        highest = bounds_on(self.W, self.dynamics.box).hi.item()
        require(math.isfinite(highest), "witness.cuts: intervals give W no bound on the region, to charge a tail with")
        return self.dynamics.tail * max(Fraction(highest), self.floor_outside(witness))

    def obligations(self, witness: Witness) -> Iterator[Obligation]:
        yield from self.leaps(witness)
        yield from super().obligations(witness)
        if witness.moment:
            yield self.moment_obligation(witness.moment, witness.m)
        if witness.invariant is not None:
            yield self.invariant_obligation(witness.invariant)

    def tilted(self, theta: Fraction) -> Node:
        """With windows, it bounds the exponential moment given that no noise is in its tail (lemma `concentration`)."""
        dynamics = self.dynamics
        if not dynamics.cuts:
            return super().tilted(theta)
        require(dynamics.tail < 1, "rare: the windows are too narrow")
        given_windows = Fraction(at_most(1 / (1 - dynamics.tail), 20)) * self.later
        return given_windows - self.W + theta / 2 * dynamics.steepness(self.W)

    def rare_risk(self, rare: RareExit | None, start: Fraction, level: Fraction, time: Fraction) -> Fraction:
        """With windows, each step may also have a noise in its tail."""
        return super().rare_risk(rare, start, level, time) + self.dynamics.tail * time

    def invariant_obligation(self, level: Fraction) -> Obligation:
        dynamics = self.dynamics
        if not self.margin or dynamics.landing is None:
            raise InputError("invariant: it needs a margin, and a window for every noise")
        later = dynamics.after(self.W, dynamics.landing, Rewriter())
        name = "no step within the windows passes the invariant level"
        return self.never(name, Role.INVARIANT, above(later, level), not_above(self.W, level))

    def moment_obligation(self, moment: HighMoment, m: Fraction) -> Obligation:
        require(self.margin and m > 0, "moment: it needs a margin, and m above 0")
        require(2 <= moment.power <= MAX_POWER, f"moment: the power must be from 2 to {MAX_POWER}")
        with at("moment"):
            growth = self.dynamics.generator((self.W / m) ** moment.power) + self.dynamics.tail
        name = "a high power of W/m gains little in a step, where W ≤ m"
        return self.never(name, Role.RARE_EXIT, above(growth, moment.growth), not_above(self.W, m))

    def side_conditions(self, witness: Witness) -> dict[str, bool]:
        return {
            **super().side_conditions(witness),
            **self.side_conditions_of_leaps(witness),
            "c < m": witness.c < witness.m or not self.margin,
            "the high moment's growth is at least 0": witness.moment is None or witness.moment.growth >= 0,
            "the invariant level is below m": witness.invariant is None or witness.invariant < witness.m,
        }

    def risk(self, witness: Witness, start: Fraction, time: Fraction) -> Fraction:
        """The least of the bounds that apply. "Rare exits" in proofs/steps.md proves all but the first."""
        if not 0 <= start < witness.m:
            return Fraction(1)
        bounds = [
            super().risk(witness, start, time),  # by Markov's inequality, or by the witness's `rare`
            self.rare_risk(self._rare_exit_by_decay(witness), start, witness.m, time),
        ]
        if moment := witness.moment:
            bounds.append((start / witness.m) ** moment.power + moment.growth * time)
        if witness.invariant is not None and start <= witness.invariant:
            bounds.append(self.dynamics.tail * time)
        return min(bounds)

    @cached_property
    def _curvature_if_tame(self) -> Fraction | None:
        """λ, if lemma `exponential-moment` applies and W is nowhere negative."""
        with suppress(InputError):
            return self.curvature_in_noise() if self.is_convex and self.is_nonnegative else None
        return None

    def _rare_exit_by_decay(self, witness: Witness) -> RareExit | None:
        """Constants that LW + αW ≤ c implies by itself, with half of α given up. See "From the decay alone"."""
        if not (curvature := self._curvature_if_tame):
            return None
        inflation = 1 / (1 - self.alpha / 2)  # κ
        return RareExit(self.alpha / 4 / curvature, 1 - inflation * (1 - self.alpha), inflation * witness.c)

    def generator_in_words(self) -> str:
        """Nothing bounds W after a step in a tail, so its true mean may even be infinite."""
        if not self.dynamics.tail:
            return "W's mean change in a step"
        tail = at_most(min(self.dynamics.tail, Fraction(1)), 3)
        return f"W's mean change in a step, with W counted as 0 after the rarest noise (probability at most {tail})"

    def decay_in_words(self, alpha: str) -> str:
        return f"(1 − {alpha})^k"

    def details(self, witness: Witness) -> dict[str, Any]:
        found = super().details(witness)
        if witness.moment:
            found["high_moment"] = {"power": witness.moment.power, "growth": exactly(witness.moment.growth)}
        if witness.invariant is not None:
            found["invariant"] = exactly(witness.invariant)
        return found

    def refuted_by(self, points: Mapping[str, Point], witness: Witness) -> str:
        return self.negative_at(points) if self.system.noise else Stability.refuted_by(self, points, witness)


class DiscreteBarrier(DiscreteTheorem, Barrier):
    """What safety and reach-avoid have in common, in discrete time."""

    @property
    def guards_boundary(self) -> bool:
        return not self.may_leave

    def floor_outside(self, witness: Witness) -> Fraction | None:
        if not self.may_leave:
            return witness.b
        return None if witness.pathwise else Fraction(0)

    def may_stay(self) -> Set:
        """Where the step ends in the region's box, for some noise in the windows.

        If leaving is allowed, a step that is sure to leave ends the claim, and W may do as it likes on it.
        """
        dynamics = self.dynamics
        if not (self.may_leave and dynamics.landing):
            return EVERYWHERE
        sides = zip(dynamics.landing, dynamics.lower, dynamics.upper, strict=False)
        return [[(wall, False) for x, lo, hi in sides for wall in (lo - x, x - hi)]]

    def growth_obligation(self, witness: Witness, name: str, *sets: Set) -> Obligation:
        return super().growth_obligation(witness, name, *sets, self.may_stay())

    def side_conditions(self, witness: Witness) -> dict[str, bool]:
        return super().side_conditions(witness) | self.side_conditions_of_leaps(witness)


class DiscreteSafety(DiscreteBarrier, Safety):
    reads: tuple[str, ...] = (*Safety.reads, *KEYS, "growth_rate", "theta")
    leaving_in_words = "which is allowed even by a step that lands in that set"

    def read_aim(self) -> None:
        super().read_aim()
        if self.horizon.denominator != 1:
            raise InputError("claim.horizon: in discrete time it counts steps, so it is a whole number")

    def tail_charge(self, witness: Witness) -> Fraction:
        """A pathwise claim counts a tail as a failure instead."""
        return Fraction(0) if witness.pathwise else super().tail_charge(witness)

    def growth(self, witness: Witness) -> Node:
        if witness.theta is not None:
            return self.tilted(witness.theta)
        return super().growth(witness) - (witness.growth_rate or 0) * self.W

    def growth_obligation(self, witness: Witness, name: str, *sets: Set) -> Obligation:
        return super().growth_obligation(witness, "LW ≤ r·W + c where W ≤ b" if witness.growth_rate else name, *sets)

    def pathwise_obligation(self, witness: Witness) -> Obligation:
        """A step from far below a may gain much, so long as it ends low."""
        ends_high = above(self.later, witness.a + witness.c)
        return self.growth_obligation(witness, "a step ends at most c above a or W, where W ≤ b", ends_high)

    def obligations(self, witness: Witness) -> Iterator[Obligation]:
        ways = (witness.pathwise, witness.rare, witness.growth_rate, witness.theta)
        require(sum(way is not None for way in ways) <= 1, "give at most one of pathwise, rare, growth_rate and theta")
        yield from self.leaps(witness)
        yield from super().obligations(witness)

    def side_conditions(self, witness: Witness) -> dict[str, bool]:
        return {
            **super().side_conditions(witness),
            "c covers the tails": self.rate(witness) >= self.tail_charge(witness),
            "r ≥ 0": (witness.growth_rate or 0) >= 0,
        }

    def risk_by(self, witness: Witness, time: Fraction) -> Fraction:
        """The rows of the table under "Safety" in proofs/steps.md. The plain theorem has Markov's bound and `rare`."""
        risk = super().risk_by(witness, time)
        if witness.pathwise:
            return risk + self.dynamics.tail * time
        if witness.theta:
            return min(risk, rare_exits.exponential(witness.theta * (witness.a + witness.c * time - witness.b)))
        if witness.growth_rate is None or witness.growth_rate <= 0:  # a side condition refuses one below 0
            return risk
        logarithm = elementary.log(Interval.around([1 + witness.growth_rate])) * Interval.around([time])
        compounded = elementary.exp(logarithm).hi[0]  # at least (1 + r)^time
        return risk * Fraction(compounded) if math.isfinite(compounded) else Fraction(1)

    def details(self, witness: Witness) -> dict[str, Any]:
        given = {"growth_rate": witness.growth_rate, "theta": witness.theta}
        return super().details(witness) | {key: exactly(value) for key, value in given.items() if value is not None}

    def horizon_in_words(self) -> str:
        return f"step {self.horizon}"


class DiscreteReachAvoid(DiscreteBarrier, ReachAvoid):
    reads: tuple[str, ...] = (*ReachAvoid.reads, *KEYS, "theta")

    def growth(self, witness: Witness) -> Node:
        """With `theta`, e^(θW) falls in the mean, and so does W."""
        return super().growth(witness) if witness.theta is None else self.tilted(witness.theta)

    def risk(self, witness: Witness) -> Fraction:
        return self.sharpened_risk(super().risk(witness), witness)

    def obligations(self, witness: Witness) -> Iterator[Obligation]:
        yield from self.leaps(witness)
        yield from super().obligations(witness)


class DiscreteAttraction(DiscreteTheorem, Attraction):
    reads: tuple[str, ...] = (*Attraction.reads, "landing")

    def obligations(self, witness: Witness) -> Iterator[Obligation]:
        yield from self.leaps(witness)
        rises, low = above(self.later, witness.a), not_above(self.W, witness.a)
        yield self.never("a step from W ≤ a ends with W ≤ a", Role.INVARIANT, rises, low)
        yield from super().obligations(witness)

    def side_conditions(self, witness: Witness) -> dict[str, bool]:
        return super().side_conditions(witness) | self.side_conditions_of_leaps(witness)

    def details(self, witness: Witness) -> dict[str, Any]:
        steps = math.ceil((witness.b - witness.a) / witness.zeta)
        return super().details(witness) | {"arrival_by": at_most(Fraction(steps), 3)}


DISCRETE_THEOREMS: dict[str, type[DiscreteStability | DiscreteSafety | DiscreteReachAvoid | DiscreteAttraction]] = {
    "stability": DiscreteStability,
    "safety": DiscreteSafety,
    "reach-avoid": DiscreteReachAvoid,
    "attraction": DiscreteAttraction,
}
