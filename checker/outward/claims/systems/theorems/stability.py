"""The mean of W decays to a floor, and exits are unlikely. See "Stability" in proofs/theorems.md."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from outward.claims.systems.faces import end_of, face_in_words, face_number
from outward.claims.systems.sets import Set, above, below, not_above, not_below
from outward.claims.systems.system import Face, Witness
from outward.claims.systems.theorems import rare_exits
from outward.claims.systems.theorems.base import Theorem
from outward.claims.wording import at_least, at_most, exactly, shortened
from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.obligation import Obligation, Role
from outward.kernel.proof.points import Point, bounds_on, lies_in

DEFAULT_MARGIN = Fraction(10)
STABLE_MARGIN = Fraction(10)  # Brownian motion meets a margin of nearly 2, so a small one does not earn the word


class Stability(Theorem):
    needs, takes = ("alpha",), ("tolerance", "margin", "scope")
    reads: tuple[str, ...] = ("equilibrium", "rare", "sealed", "starts", "kept", "bowl")
    level_name = "m"
    mean_in_words = "E[W(x_t); t < τ]"
    sealed_in_words = "which no path crosses"

    def read_aim(self) -> None:
        aim = self.aim
        self.alpha, self.margin = aim.alpha or Fraction(0), DEFAULT_MARGIN if aim.margin is None else aim.margin
        self.sublevel = aim.scope == "sublevel"
        require(self.alpha > 0, "claim.alpha: it must be above 0")
        require(self.margin == 0 or self.margin >= 1, "claim.margin: it must be 0, or at least 1")
        require(self.margin or not self.sublevel, "claim.margin: a sublevel claim needs a margin of at least 1")
        require((aim.tolerance or 0) >= 0, "claim.tolerance: it must be at least 0")
        self._read_equilibrium()

    def _read_equilibrium(self) -> None:
        """`equilibrium` is x* exactly. `centre` is a box that holds it, with every value of the other inputs."""
        dynamics = self.dynamics
        texts = ("0",) * self.states if self.system.equilibrium is None else self.system.equilibrium
        require(len(texts) == self.states, f"equilibrium: write {self.states} numbers, one for each state")
        self.equilibrium = [dynamics.formula(f"equilibrium[{i}]", t, dynamics.constants) for i, t in enumerate(texts)]
        centre = dynamics.enclosures(self.equilibrium)
        inside = (dynamics.low.hi[: self.states] < centre.lo) & (centre.hi < dynamics.high.lo[: self.states])
        on_face = [x is dynamics.lower[i] or x is dynamics.upper[i] for i, x in enumerate(self.equilibrium)]
        require(
            (inside | np.array(on_face)).all(),
            "equilibrium: it must lie strictly inside the region or exactly on a face (the default is the origin)",
        )
        self.centre = self.over_all_parameters(centre[None])

    def holds_equilibrium(self, face: Face) -> bool:
        return end_of(self.dynamics, face) is self.equilibrium[face_number(self.dynamics, face) // 2]

    @property
    def floor(self) -> Node:
        """Its value at x* is the noise floor, β."""
        return self.LW

    def running(self, witness: Witness) -> tuple[Set, ...]:
        return (not_above(self.W, witness.m),) if self.sublevel else ()

    def obligations(self, witness: Witness) -> Iterator[Obligation]:
        W, c, m = self.W, witness.c, witness.m
        about_exits = (witness.rare, witness.sealed, witness.starts, witness.kept, witness.bowl)
        require(self.margin or all(key is None for key in about_exits), "with a margin of 0, W has no level to keep")
        # With no face left to bound m, W = 0 would meet any margin.
        require(all(map(self.holds_equilibrium, witness.sealed or ())), "sealed: a face does not hold the equilibrium")

        def never_at_equilibrium(name: str, bad: Set) -> Obligation:
            return self.never(name, Role.CENTRE, bad, boxes=self.centre, cut=False)

        running = self.running(witness)
        yield self.never("LW + αW ≤ c", Role.GENERATOR, above(self.growth(witness) + self.alpha * W, c), *running)
        yield self.never("W ≥ 0", Role.NONNEGATIVE, below(W, 0))
        if self.dynamics.constraints:
            yield never_at_equilibrium("the equilibrium is interior", self.constraint_reached())
        if self.aim.tolerance is not None:
            yield never_at_equilibrium("c ≤ β + tolerance", above(c, self.floor + self.aim.tolerance))
        if self.margin:
            yield from self.no_exit_below_level(witness)
            high = not_below(self.starting, m) + above(self.margin * self.starting, m)
            yield never_at_equilibrium("m > W(x*) and m ≥ margin·W(x*)", high)
        if self.sublevel:
            yield self.volume_obligation(witness)
        if witness.rare:
            yield self.rare_obligation(witness.rare, m)

    def side_conditions(self, witness: Witness) -> dict[str, bool]:
        return {
            "c ≥ 0": witness.c >= 0,
            "m ≥ margin·c/α": witness.m * self.alpha >= self.margin * witness.c or not self.margin,
            **rare_exits.side_conditions(witness.rare),
            **self._choice_of_equilibrium(witness),
        }

    def _choice_of_equilibrium(self, witness: Witness) -> dict[str, bool]:
        """A system that names none means the origin if that is at rest. Another, stable point must not stand in."""
        if not any(witness.equilibrium or ()):
            return {}
        if witness.controller is not None:  # whoever chose it could make any point the one that is at rest
            inside = ((self.dynamics.low.lo < 0) & (self.dynamics.high.hi > 0))[: self.states].all()
            return {"x* is the origin, as the region holds it and the system names no other set-point": not inside}
        return {"x* is the origin, which is at rest": not self.dynamics.rests_at_origin()}

    def start_level(self, witness: Witness) -> Fraction | None:
        """The witness may raise it, and not lower it: from starts near enough to x*, a risk may be as small as any."""
        if not self.margin:
            return None
        usual = witness.m * (Fraction(1, 2) if self.dynamics.noisy else Fraction(99, 100))
        return max(usual, witness.starts.level) if witness.starts else usual

    def starts_hold_equilibrium(self, witness: Witness) -> bool:
        """Whether W(x*) is shown to be at most the starting level: by the margin's obligation, or by intervals."""
        if (level := self.start_level(witness)) is None:
            return False
        highest = bounds_on(self.starting, self.centre).hi.item()
        return self.margin * level >= witness.m or highest <= level

    def risk(self, witness: Witness, start: Fraction, time: Fraction) -> Fraction:
        """Of an exit by `time`, from where W ≤ `start`."""
        if not 0 <= start < witness.m:
            return Fraction(1)
        if not self.dynamics.noisy:  # W moves towards c/α ≤ m along each path
            return Fraction(0)
        return min((start + witness.c * time) / witness.m, self.rare_risk(witness.rare, start, witness.m, time))

    def risks(self, witness: Witness) -> dict[str, str]:
        if (start := self.start_level(witness)) is None:
            return {}
        return {name: rare_exits.in_words(self.risk(witness, start, time)) for name, time in self.spans.items()}

    def words(self, witness: Witness) -> str:
        """The conditions on W, and then what follows from them."""
        alpha, c, m = map(_factor, (self.alpha, witness.c, witness.m))
        settled = at_most(witness.c / self.alpha)
        blank = bool(self.margin) and witness.m <= 0  # as beside a counterexample, which needs no constants
        if blank:
            c, m, settled = "c", "m", f"(c/{alpha})"
        sentences = [self._title(witness, blank)] if self.margin else []
        sentences += self._conditions_in_words(witness, alpha, c, m)

        inner = f"the part of the region where W < {m}" if self.sublevel else "the region"
        sentences.append(f"Take any start in {inner}; let W₀ be W there, and τ the time of the first exit")
        decay = self.decay_in_words(alpha)
        by_noise = "" if c == "0" else f" + {settled}·(1 − {decay})"
        sentences.append(f"Then {self.mean_in_words} ≤ {decay}·W₀{by_noise}")
        if self.margin:
            gained = "W₀" if c == "0" else f"(W₀ + {c}·T)"
            sentences.append(f"The risk of an exit by a time T is P(τ ≤ T) ≤ {gained}/{m}")
        else:
            sentences.append("The margin is 0, so this is the bare inequality, and no exit bound follows")
        if self.margin and witness.c and not blank:
            sentences.append(
                f"As c > 0, this shows settling to a neighbourhood, in which the mean of W is at most {settled}, and "
                "not that paths approach the equilibrium"
            )
        if witness.equilibrium is not None:
            place = shortened(", ".join(map(exactly, witness.equilibrium)))
            sentences.append(f"The system names no equilibrium, and the search took x* = ({place})")
        return ". ".join(sentences) + "."

    def _conditions_in_words(self, witness: Witness, alpha: str, c: str, m: str) -> Iterator[str]:
        where = f"In the region where W ≤ {m}" if self.sublevel else "Throughout the region"
        rated = "W" if alpha == "1" else f"{alpha}·W"
        yield f"{where}, W ≥ 0 and LW + {rated} ≤ {c}, where LW is {self.generator_in_words()}"
        if self.aim.tolerance is not None:
            yield f"That {c} is at most {exactly(self.aim.tolerance)} above the noise floor"
        if self.margin:
            sealed = shortened(", ".join(map(face_in_words, witness.sealed or ())))
            but = f" (but for {sealed}, {self.sealed_in_words})" if sealed else ""
            yield f"On the boundary{but}, W ≥ {m}, with a margin of at least {exactly(self.margin)}"

    def generator_in_words(self) -> str:
        return "W's mean rate of change"

    def decay_in_words(self, alpha: str) -> str:
        return "e^(−t)" if alpha == "1" else f"e^(−{alpha}t)"

    def _title(self, witness: Witness, blank: bool) -> str:
        if self.margin < STABLE_MARGIN:
            return "It bounds W and the exits, with too small a margin to show a pull towards the equilibrium"
        if blank:
            return "It shows stability, for some c and m"
        return "It shows stability" + (" of a neighbourhood" if witness.c else ", with attraction towards W = 0")

    def details(self, witness: Witness) -> dict[str, Any]:
        floor = bounds_on(self.floor, self.centre)[0, 0]
        found: dict[str, Any] = {"alpha": exactly(self.alpha), "c": exactly(witness.c)}
        found["noise_floor"] = [at_least(float(floor.lo)), at_most(float(floor.hi))]
        if self.margin:
            found["m"] = exactly(witness.m)
            found["ratio_at_least"] = at_least(witness.m * self.alpha / witness.c) if witness.c else "inf"
        return found | rare_exits.details(witness.rare)

    def refuted_by(self, points: Mapping[str, Point], witness: Witness) -> str:
        """Any certificate has c ≥ (LW + αW)(inside), unless it is sublevel, and m ≤ W(edge). See "Refutations".

        Whoever chose x* could make it a bad one, so nothing about x* refutes unless the system has `stated` it.
        """
        if reason := self.negative_at(points):
            return reason
        stated = witness.equilibrium is None
        assumed = self.system.equilibrium is None and not self.dynamics.rests_at_origin()
        proviso = ", if x* is the origin" if assumed else ""
        least_c = Interval.of(np.nan)
        if not self.sublevel:
            least_c = self.bounds_at_named(self.LW + self.alpha * self.W, points, "inside")

        if stated and self.aim.tolerance is not None:
            most_c = bounds_on(self.floor, self.centre)[0, 0] + Interval.around([self.aim.tolerance])[0]
            if least_c.lo > most_c.hi:
                return f"LW + αW is above β + tolerance at the point inside{proviso}"

        if not (self.margin and "edge" in points and self._bounds_m(points["edge"], stated)):
            return ""
        most_m = self.bounds_at_named(self.W, points, "edge").hi
        at_rest = bounds_on(self.W, self.centre)[0, 0]
        alpha, margin = Interval.around([self.alpha])[0], Interval.around([self.margin])[0]
        if stated and (most_m <= at_rest.lo or most_m < (margin * at_rest).lo):
            return f"W at the point on the edge is not above W(x*) by the margin{proviso}"
        if most_m < (margin * least_c / alpha).lo:
            return "the point inside needs a c so large that W at the point on the edge is below margin·c/α"
        return ""

    def _bounds_m(self, point: Point, stated: bool) -> bool:
        """Whether every certificate has W ≥ m at a point of the region: it is on a part that cannot be sealed.

        If x* is not `stated`, another certificate may put it on any face.
        """
        dynamics = self.dynamics
        walls = [[(-h, False)] for h in dynamics.constraints]
        for x, rest, lo, hi in zip(dynamics.inputs, self.equilibrium, dynamics.lower, dynamics.upper, strict=False):
            walls += [[(wall, False)] for end, wall in ((lo, x - lo), (hi, hi - x)) if stated and rest is not end]
        return lies_in(walls, point)


def _factor(value: Fraction) -> str:
    """A ratio needs brackets inside a formula: x/1/3 is not x over a third."""
    text = exactly(value)
    return f"({text})" if "/" in text else text
