"""What the theorems in discrete time have in common. See "Leaps" in proofs/steps.md.

A step can leap over the boundary, to a place where W is low again. So W must be high wherever a step can land outside
the region: either because W is convex, or on a box that the witness gives and that holds every landing.
"""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import cached_property

import numpy as np

from outward.claims.systems.bowls import exact_bowl
from outward.claims.systems.discrete.convexity import is_convex, is_nonnegative
from outward.claims.systems.discrete.dynamics import DiscreteDynamics
from outward.claims.systems.sets import Set, above, below
from outward.claims.systems.system import Face, RareExit, Sides, System, Witness
from outward.claims.systems.theorems import rare_exits
from outward.claims.systems.theorems.base import Theorem
from outward.claims.wording import at_most
from outward.errors import InputError, require
from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic.interval import Interval, concatenate
from outward.kernel.graph.nodes import Node, ancestors, rational
from outward.kernel.proof.obligation import Obligation, Role
from outward.kernel.proof.points import Point, bounds_on

SPANS = {"thousand_steps": Fraction(10**3), "million_steps": Fraction(10**6), "billion_steps": Fraction(10**9)}


class DiscreteTheorem(Theorem):
    """Each kind of claim puts this before its theorem in continuous time, and replaces what differs."""

    dynamics: DiscreteDynamics
    spans = SPANS
    tilted_name = "a bound on log E e^(θ·(W(next) − W))/θ, plus a′W,"

    def read_dynamics(self, system: System, witness: Witness) -> DiscreteDynamics:
        return DiscreteDynamics(system, witness.cuts, bool(witness.pathwise))

    def derive(self) -> None:
        """The step must be defined for all noise. W need not be, outside the region's box."""
        self.nodes = list(self.dynamics.graph.nodes)
        self.later = self.dynamics.mean_after(self.W)
        self.LW = self.later - self.W

    def continuous_nodes(self) -> list[Node]:
        """A step may jump, as a quantised controller does. The region must have a boundary."""
        return ancestors(self.dynamics.constraints)

    def tail_charge(self, witness: Witness) -> Fraction:
        """The noise is in a tail with at most this probability, times the most that W then counts for."""
        return self.dynamics.tail * self.level(witness)

    def growth(self, witness: Witness) -> Node:
        return self.LW + self.tail_charge(witness)

    # Leaps.

    def floor_outside(self, witness: Witness) -> Fraction | None:
        """How high W must be where a step lands outside the region; None if that does not matter."""
        return self.level(witness)

    @property
    def guards_boundary(self) -> bool:
        """Whether the theorem has W at least its level on the boundary."""
        return True

    @cached_property
    def is_convex(self) -> bool:
        return is_convex(self.W, self.dynamics) or exact_bowl(self.W, self.dynamics, []) is not None

    @cached_property
    def is_nonnegative(self) -> bool:
        return is_nonnegative(self.W, self.dynamics)

    def side_conditions_of_leaps(self, witness: Witness) -> dict[str, bool]:
        """What must stand in for a landing box, if the witness gives none."""
        if witness.landing is not None or self.floor_outside(witness) is None:
            return {}
        if self.guards_boundary:
            name = "W is convex and no face is sealed, or the witness says where a step lands"
            return {name: self.is_convex and not witness.sealed}
        return {"W is nowhere negative, or the witness says where a step lands": self.is_nonnegative}

    def no_exit_below_level(self, witness: Witness, *sets: Set) -> Iterator[Obligation]:
        """A sealed face is only excused, as `leaps` covers all that lies beyond it. Convexity needs every face."""
        low, excused = below(self.W, self.level(witness)), sets if witness.landing is not None else ()
        yield from self.never_on_boundary(f"W ≥ {self.level_name}", low, *excused, sealed=witness.sealed or ())

    def leaps(self, witness: Witness) -> Iterator[Obligation]:
        """Each step lands in the witness's box, and W is high where that box is not in the region."""
        dynamics, floor, sides = self.dynamics, self.floor_outside(witness), witness.landing
        if sides is None:
            return
        if floor is None:
            raise InputError("landing: the claim does not depend on where a path leaves")
        if dynamics.landing is None:
            raise InputError("landing: it needs a window for every noise, in witness.cuts")
        slabs = self.slabs(sides)

        missed: Set = []
        for x, (lo, hi) in zip(dynamics.landing, sides, strict=True):
            missed += below(x, lo) + above(x, hi)
        yield self.never("a step lands in the box given", Role.LANDING, missed, *self.running(witness))

        name, low = f"W ≥ {self.level_name if self.guards_boundary else 0}", below(self.W, floor)
        if slabs:
            boxes = self.over_all_parameters(concatenate(list(slabs.values()), 0))
            yield self.never(f"{name} where a step lands beyond a face", Role.LEAP, low, boxes=boxes, cut=False)
        if broken := self.constraint_broken():
            yield self.never(f"{name} where a constraint is broken", Role.LEAP, low, broken, cut=False)

    def slabs(self, sides: Sides) -> dict[Face, Interval]:
        """For each face of the region that the box `sides` may pass, a box that holds all of it beyond that face."""
        dynamics, slabs = self.dynamics, {}
        lower, upper = self.enclosed_ends("landing", sides)
        whole = Interval(lower.lo, upper.hi)[None]
        require(np.isfinite(whole.lo + whole.hi).all(), "landing: an end is too large")
        for state, (name, (lo, hi)) in enumerate(zip(self.system.states, sides, strict=True)):
            if lo < _exactly_or(dynamics.lower[state], dynamics.low.hi[state]):
                slabs[Face(name, "lower", False)] = slab = whole[[0]]
                slab.hi[0, state] = dynamics.low.hi[state]
            if hi > _exactly_or(dynamics.upper[state], dynamics.high.lo[state]):
                slabs[Face(name, "upper", False)] = slab = whole[[0]]
                slab.lo[0, state] = dynamics.high.lo[state]
        return slabs

    # Rare exits, by exponential moments.

    def curvature_in_noise(self) -> Fraction:
        """λ, which is at least the norm of M on the region's box: the lesser of two norms that bound it."""
        dynamics = self.dynamics
        entries, count = dynamics.spread(self.W).entries, len(dynamics.noises)
        if not entries:
            return Fraction(0)
        sizes, (rows, columns) = np.zeros((count, count)), np.array(list(entries)).T
        found = abs(bounds_on(dynamics.graph.concat(list(entries.values())), dynamics.box)).hi[0]
        sizes[rows, columns] = sizes[columns, rows] = found
        by_rows, by_squares = Interval.of(sizes).sum(), elementary.sqrt((Interval.of(sizes.ravel()) ** 2).sum())
        norm = np.minimum(by_rows.hi.max(), by_squares.hi)
        require(np.isfinite(norm), "rare: the noise's effect on W has no finite bound")
        return Fraction(float(norm))

    def tilted(self, theta: Fraction) -> Node:
        """At least log E e^(θ·(W(x′) − W)), over θ (lemma `exponential-moment`)."""
        require(self.is_convex, "rare: W must be convex")
        spread, room = self.dynamics.spread(self.W), 1 - 2 * theta * self.curvature_in_noise()
        require(theta > 0 and room > 0, "rare: θ must be above 0, and small enough for the moment to exist")
        inflation = Fraction(at_most(1 / room))  # κ
        return self.LW + (inflation - 1) * spread.trace + inflation * theta / 2 * spread.slopes_squared

    def rare_risk(self, rare: RareExit | None, start: Fraction, level: Fraction, time: Fraction) -> Fraction:
        if rare is None or rare.a >= 1:
            return Fraction(1)
        return rare_exits.risk(rare, start, level, time / (1 - rare.a))

    def refuted_by(self, points: Mapping[str, Point], witness: Witness) -> str:
        """Another witness may cut the noise in another way, so this one's LW refutes nothing."""
        return ""


def _exactly_or(end: Node, inner: float) -> Fraction:
    """An end of the region, or a float beside it on the region's side if it is not rational."""
    return Fraction(inner) if (exact := rational(end)) is None else exact
