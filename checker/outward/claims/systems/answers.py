"""What a proved claim says in the units of the states. See "Answers in states" in proofs/theorems.md.

If W is a convex quadratic, all of it follows from W's own matrix. For any other W the witness may propose boxes and a
quadratic lower bound, and each proposal is one more obligation.
"""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from outward.claims.systems.bowls import Bowl, Shape, exact_bowl
from outward.claims.systems.names import spelt_out
from outward.claims.systems.sets import above, below
from outward.claims.systems.system import LowerBowl, Sides, Witness
from outward.claims.systems.theorems import Stability, Theorem
from outward.claims.systems.theorems.stability import STABLE_MARGIN
from outward.claims.wording import at_least, at_most, exactly
from outward.errors import require
from outward.kernel.arithmetic.interval import Interval, concatenate
from outward.kernel.graph.nodes import Node, rational
from outward.kernel.proof.obligation import Obligation, Role

# The cautions: each is for a claim that is true, and may say little.
NO_START = "no start is shown to have W as low as the starting level, so no risk is given for it"
NO_VOLUME = "the starts shown to be covered have no volume: the set may be too small to be of use"
LITTLE_PULL = (
    "the size settled to is more than half of the range kept, so the margin shows little pull towards the "
    "equilibrium: a W that is flat about it meets any margin"
)


class Answers:
    """`level` is the theorem's m or b. The *starting level* is a lower one, which W is at most on the starts."""

    def __init__(self, theorem: Theorem, witness: Witness) -> None:
        self.theorem, self.witness, self.level = theorem, witness, theorem.level(witness)
        dynamics, count = theorem.dynamics, theorem.states
        self.outer = dynamics.box[0, :count]  # it holds the region's box
        self.inner = Interval(dynamics.low.hi[:count], dynamics.high.lo[:count])  # and this lies in it

    # The obligations of what the witness proposes.

    def obligations(self) -> Iterator[Obligation]:
        witness = self.witness
        if witness.starts:
            require(witness.starts.level < self.level, f"starts: the level must be below {self.theorem.level_name}")
            if witness.starts.box is not None:
                yield self.starts_obligation(witness.starts.box, witness.starts.level)
        if witness.kept is not None:
            yield self.kept_obligation(witness.kept)
        if witness.bowl:
            yield self.bowl_obligation(witness.bowl)

    def starts_obligation(self, sides: Sides, level: Fraction) -> Obligation:
        """Each point of the box is in the region, and has W at most `level`."""
        theorem = self.theorem
        lower, upper = theorem.enclosed_ends("starts", sides)
        box = Interval(lower.lo, upper.hi)
        require(((self.inner.lo <= box.lo) & (box.hi <= self.inner.hi)).all(), "starts: the box leaves the region")
        bad = above(theorem.starting, level) + theorem.constraint_broken()
        boxes = theorem.over_all_parameters(box[None])
        return theorem.never("W is at most its starting level on the starts", Role.STARTS, bad, boxes=boxes, cut=False)

    def kept_obligation(self, sides: Sides) -> Obligation:
        """W is at least its level on each slab of the region that lies beyond one side of the box."""
        theorem = self.theorem
        lower, upper = theorem.enclosed_ends("kept", sides)
        slabs = []
        for state, (lo, hi) in enumerate(sides):
            if lo > Fraction(self.outer.lo[state]):
                slabs.append(theorem.dynamics.box[[0]])
                slabs[-1].hi[0, state] = min(lower.hi[state], self.outer.hi[state])
            if hi < Fraction(self.outer.hi[state]):
                slabs.append(theorem.dynamics.box[[0]])
                slabs[-1].lo[0, state] = max(upper.lo[state], self.outer.lo[state])
        require(slabs, "kept: the box holds the whole region")
        name, low = f"W ≥ {theorem.level_name} outside the range kept", below(theorem.W, self.level)
        return theorem.never(name, Role.RANGE, low, boxes=concatenate(slabs, 0))

    def bowl_obligation(self, bowl: LowerBowl) -> Obligation:
        """W ≥ (x − x*)ᵀ·matrix·(x − x*) − offset, wherever the theorem follows a path."""
        theorem, rows, count = self.theorem, bowl.matrix, self.theorem.states
        assert isinstance(theorem, Stability)
        square = len(rows) == count and all(len(row) == count for row in rows)
        require(square and rows == tuple(zip(*rows, strict=True)), f"bowl: give a symmetric matrix of {count} rows")
        graph = theorem.dynamics.graph
        z = [x - rest for x, rest in zip(theorem.dynamics.inputs, theorem.equilibrium, strict=False)]
        images = [graph.total([entry * zj for entry, zj in zip(row, z, strict=True)]) for row in rows]
        form = graph.total([zi * image for zi, image in zip(z, images, strict=True)])
        running = theorem.running(self.witness)
        return theorem.never("W is above a quadratic form", Role.BOWL, below(theorem.W + bowl.offset, form), *running)

    # What follows once every obligation and side condition is met.

    def in_states(self, measured: Fraction | None) -> dict[str, Any]:
        """`measured` is the part of the box that the volume's obligation closed, if the claim has one."""
        theorem = self.theorem
        if isinstance(theorem, Stability) and not theorem.margin:
            return {}
        starts, kept, settled = self.starts(), self.kept(), self.settled()
        volume = None if measured is None else self.volume(measured, starts)
        # With a margin below 2, W may be above the starting level everywhere. Any risk is true of no start.
        no_start = isinstance(theorem, Stability) and not starts and not theorem.starts_hold_equilibrium(self.witness)

        found: dict[str, Any] = {}
        if starts:
            found["starts"] = self._by_state([[exactly(lo), exactly(hi)] for lo, hi in starts])
        found["range_kept"] = self._by_state([[at_least(lo), at_most(hi)] for lo, hi in kept])
        if until := theorem.tracked_until():
            found["range_kept_until"] = until
        if risks := theorem.risks(self.witness):
            found["risk_at_most"] = dict.fromkeys(risks, "1") if no_start else risks
        if settled:
            found["settles_to_rms"] = self._by_state(settled)
        if volume is not None:
            found["volume_at_least"] = at_least(volume)
        if (level := theorem.start_level(self.witness)) is not None:
            found["starts_have_W_at_most"] = exactly(level)

        covered = _volume_of(starts) if volume is None and starts else volume
        if no_start:
            found["caution"] = NO_START
        elif covered == 0:
            found["caution"] = NO_VOLUME
        elif settled and self._fills_range(settled, kept):
            found["caution"] = LITTLE_PULL
        return found

    def _fills_range(self, settled: list[str], kept: list[tuple[Fraction, Fraction]]) -> bool:
        """For a quadratic W, a margin of 10 keeps each size below a third of the state's reach."""
        assert isinstance(self.theorem, Stability)
        if self.theorem.margin < STABLE_MARGIN:  # the report says already that this shows no stability
            return False
        rest = map(Fraction, self.theorem.centre.midpoint()[0])
        reaches = (max(x - lo, hi - x) for x, (lo, hi) in zip(rest, kept, strict=False))
        return any(float(size) > reach / 2 for size, reach in zip(settled, reaches, strict=True))

    def _by_state(self, values: list[Any]) -> dict[str, Any]:
        names = self.theorem.system.states
        return {spelt_out(name): value for name, value in zip(names, values, strict=True)}

    @cached_property
    def exact(self) -> Bowl | None:
        """W's own bowl, if it is a convex quadratic in the states."""
        return self._bowl_of(self.theorem.W)

    @cached_property
    def exact_at_starts(self) -> Bowl | None:
        """The same, unless the control is sampled. Then it bounds W from above alone, and only at a start."""
        return self.exact if self.theorem.starting is self.theorem.W else self._bowl_of(self.theorem.starting)

    def _bowl_of(self, function: Node) -> Bowl | None:
        theorem = self.theorem
        return exact_bowl(function, theorem.dynamics, theorem.equilibrium if isinstance(theorem, Stability) else [])

    @cached_property
    def bowls(self) -> list[Bowl]:
        """All that are known to lie under W."""
        found = [self.exact] if self.exact else []
        if (given := self.witness.bowl) and (shape := Shape.of(np.array(given.matrix))):
            assert isinstance(self.theorem, Stability)
            found.append(Bowl(self.theorem.centre[0, : self.theorem.states], shape, -given.offset))
        return found

    def starts(self) -> Sides | None:
        """A box in the region on which W is at most the starting level, for all values of the parameters."""
        level, bowl = self.theorem.start_level(self.witness), self.exact_at_starts
        if self.witness.starts and self.witness.starts.box is not None:
            return self.witness.starts.box
        if level is None or bowl is None or bowl.high is None or level <= bowl.high:
            return None
        half = bowl.shape.inner_box(level - bowl.high)
        box = Interval((bowl.centre - half).hi, (bowl.centre + half).lo).meet(self.inner)
        if not (box.lo < box.hi).all():  # also if an end is NaN
            return None
        ends = zip(box.lo.tolist(), box.hi.tolist(), strict=True)
        return tuple(rounded_inward(Fraction(lo), Fraction(hi)) for lo, hi in ends)

    def kept(self) -> list[tuple[Fraction, Fraction]]:
        """A box that holds the part of the region where W is below its level."""
        box = self.outer
        for bowl in self.bowls:
            reach = bowl.shape.reach(self.level - bowl.low).hi
            box = Interval(np.fmax(box.lo, (bowl.centre - reach).lo), np.fmin(box.hi, (bowl.centre + reach).hi))
        dynamics, sides = self.theorem.dynamics, []
        for state in range(self.theorem.states):
            lows, highs = [Fraction(box.lo[state])], [Fraction(box.hi[state])]
            for ends, node in ((lows, dynamics.lower[state]), (highs, dynamics.upper[state])):
                if (exact := rational(node)) is not None:
                    ends.append(exact)
            if self.witness.kept is not None:
                lows.append(self.witness.kept[state][0])
                highs.append(self.witness.kept[state][1])
            sides.append((max(lows), min(highs)))
        return sides

    def settled(self) -> list[str]:
        """For each state, the root mean square of x − x* that is left once the start is forgotten."""
        theorem = self.theorem
        if not isinstance(theorem, Stability) or not self.bowls:
            return []
        rest, sizes = theorem.centre[0, : theorem.states], np.full(theorem.states, np.inf)
        for bowl in self.bowls:
            height = self.witness.c / theorem.alpha + max(-bowl.low, Fraction(0))
            spread = bowl.shape.reach(height) if height else Interval.of(0.0)
            sizes = np.fmin(sizes, (spread + abs(bowl.centre - rest)).hi)
        return [at_most(size, 3) for size in sizes.tolist()]

    def volume(self, measured: Fraction, starts: Sides | None) -> Fraction:
        """Of the states in the region at which W is below its level: the best of three lower bounds."""
        inner, outer = (_volume_of(zip(box.lo, box.hi, strict=True)) for box in (self.inner, self.outer))
        by_cells = inner - outer * (1 - measured)
        return max(by_cells, _volume_of(starts) if starts else Fraction(0), self.ellipsoid_volume())

    def ellipsoid_volume(self) -> Fraction:
        """The ellipsoid is connected and misses each face on which W is high, so it is inside if its centre is."""
        bowl = self.exact_at_starts
        if bowl is None or bowl.high is None or self.level <= bowl.high:
            return Fraction(0)
        if self.witness.sealed:
            return self._volume_within_sealed_faces(bowl, self.level - bowl.high)
        if not ((self.inner.lo <= bowl.centre.lo) & (bowl.centre.hi <= self.inner.hi)).all():
            return Fraction(0)
        return _root_from_below(bowl.shape.squared_volume(self.level - bowl.high))

    def _volume_within_sealed_faces(self, bowl: Bowl, height: Fraction) -> Fraction:
        """Each passes through x*. The first halves any ellipsoid about x*, and each other one halves a mirrored one."""
        if not bowl.is_at_equilibrium:
            return Fraction(0)
        states = [self.theorem.system.states.index(face.state) for face in self.witness.sealed or ()]
        shape = bowl.shape.mirrored(states[1:])  # x* is on at most one face of a state, so these all differ
        return _root_from_below(shape.squared_volume(height)) / 2 ** len(states) if shape else Fraction(0)


def _volume_of(sides: Iterable[tuple[Any, Any]]) -> Fraction:
    return math.prod((Fraction(hi) - Fraction(lo) for lo, hi in sides), start=Fraction(1))


def _root_from_below(value: Fraction) -> Fraction:
    """√(p/q) = √(pq·4⁴⁰)/(q·2⁴⁰), and the integer root rounds down."""
    return Fraction(math.isqrt(value.numerator * value.denominator << 80), value.denominator << 40)


def rounded_inward(lo: Fraction, hi: Fraction) -> tuple[Fraction, Fraction]:
    """To about four digits of the width."""
    width = hi - lo
    unit = Fraction(10) ** (math.floor(math.log10(width.numerator) - math.log10(width.denominator)) - 3)
    return math.ceil(lo / unit) * unit, math.floor(hi / unit) * unit
