"""The three stochastic theorems: the conditions of each, what follows, and what refutes a given W.

`proofs/theorems.md` proves them. Each obligation lists the conditions of a point that would break it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import fields
from fractions import Fraction
from math import prod
from typing import Any

import numpy as np

from outward.claims.claim import at_least, at_most, exactly, shortened
from outward.claims.systems.dynamics import Dynamics
from outward.claims.systems.system import System, Witness
from outward.errors import at, require
from outward.kernel.arithmetic.interval import Interval, concatenate
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.formulas import intersect
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.obligation import Condition, Obligation
from outward.kernel.proof.points import Point, bounds_at, bounds_on, lies_in

Set = list[list[Condition]]  # a union of intersections
EVERYWHERE: Set = [[]]
DEFAULT_MARGIN = Fraction(10)


def below(a: Node | Fraction | int, b: Node | Fraction | int) -> Set:
    difference = a - b
    assert isinstance(difference, Node)
    return [[(difference, True)]]


def outside(inner: Set) -> Set:
    result = EVERYWHERE
    for conditions in inner:
        result = intersect(result, [[(-node, not strict)] for node, strict in conditions])
    return result


def _factor(value: Fraction) -> str:
    """A ratio needs brackets inside a formula: x/1/3 is not x over a third."""
    text = exactly(value)
    return f"({text})" if "/" in text else text


class Theorem(ABC):
    needs: tuple[str, ...]  # the keys of [claim] that it must have
    takes: tuple[str, ...]  # and those that it may

    def __init__(self, system: System, witness: Witness) -> None:
        self.system, self.aim, self.states = system, system.claim, len(system.states)
        for key in (field.name for field in fields(self.aim) if field.name not in ("kind", "function")):
            given = getattr(self.aim, key) is not None
            require(given or key not in self.needs, f"claim: a {self.aim.kind} claim needs {key}")
            require(not given or key in self.needs + self.takes, f"claim: a {self.aim.kind} claim takes no {key}")
        require(self.aim.function in (None, witness.function), "the witness is not the function that the claim gives")
        require(
            self.aim.function is None or not witness.networks, "the claim gives W, so the witness can add no network"
        )
        self.dynamics = dynamics = Dynamics(system)
        self.read_aim()
        dynamics.declare_networks(witness.networks)
        self.W = dynamics.formula("claim.function", witness.function, dynamics.state_scope())
        with at("claim.function"):
            self.LW = dynamics.generator(self.W)
        self.nodes = list(dynamics.graph.nodes)  # before any hint adds its own

    @abstractmethod
    def read_aim(self) -> None: ...

    @abstractmethod
    def obligations(self, witness: Witness) -> Iterator[Obligation]: ...

    @abstractmethod
    def side_conditions(self, witness: Witness) -> dict[str, bool]: ...

    @abstractmethod
    def words(self, witness: Witness) -> str: ...

    @abstractmethod
    def details(self, witness: Witness, last_shares: Array) -> dict[str, Any]: ...

    @abstractmethod
    def refuted_by(self, points: Mapping[str, Point]) -> str:
        """The points lie in the region."""

    def never(self, name: str, *sets: Set, boxes: Interval | None = None, cut: bool = True) -> Obligation:
        """No point of the region (or, without `cut`, of its box) lies in all of the sets."""
        dynamics, bad = self.dynamics, EVERYWHERE
        for each in (*sets, [[(h, False) for h in dynamics.constraints if cut]]):
            bad = intersect(bad, each)
        obligation = Obligation.of(name, dynamics.box if boxes is None else boxes, bad)
        obligation.scope, obligation.unknowns, obligation.equations = (
            dynamics.scope,
            dynamics.unknowns,
            dynamics.equations,
        )
        return obligation

    def never_on_boundary(self, name: str, *sets: Set) -> Iterator[Obligation]:
        dynamics, side = self.dynamics, np.arange(self.states)
        faces = dynamics.box[np.zeros(2 * self.states, int)]
        faces[2 * side, side], faces[2 * side + 1, side] = dynamics.low[side], dynamics.high[side]
        yield self.never(f"{name} on the faces of the region", *sets, boxes=faces)
        if dynamics.constraints:
            yield self.never(
                f"{name} where a constraint is tight", *sets, [[(-h, False)] for h in dynamics.constraints]
            )

    def _walls(self) -> list[Node]:
        """Each is ≤ 0 in the region; those before the ranged parameters' ends are zero on its boundary."""
        d = self.dynamics
        return d.constraints + [
            w for x, lo, hi in zip(d.inputs, d.lower, d.upper, strict=True) for w in (lo - x, x - hi)
        ]

    def contains(self, point: Point) -> bool:
        return len(point) == len(self.dynamics.inputs) and lies_in([[(wall, False) for wall in self._walls()]], point)

    def on_boundary(self, point: Point) -> bool:
        walls = self._walls()[: len(self.dynamics.constraints) + 2 * self.states]
        return lies_in(([(-wall, False)] for wall in walls), point)

    def sized(self, node: Node, points: Mapping[str, Point], name: str) -> Interval:
        """Bounds on a node at a named point; unknown if there is no such point."""
        return bounds_at(node, points[name])[0] if name in points else Interval.of(np.nan)


class Stability(Theorem):
    needs, takes = ("alpha",), ("tolerance", "margin", "scope")

    def read_aim(self) -> None:
        aim, dynamics = self.aim, self.dynamics
        self.alpha, self.margin = aim.alpha or Fraction(0), DEFAULT_MARGIN if aim.margin is None else aim.margin
        self.sublevel = aim.scope == "sublevel"
        require(self.alpha > 0, "claim.alpha: it must be above 0")
        require(self.margin == 0 or self.margin >= 1, "claim.margin: it must be 0, or at least 1")
        require(self.margin or not self.sublevel, "claim.margin: a sublevel claim needs a margin of at least 1")
        require((aim.tolerance or 0) >= 0, "claim.tolerance: it must be at least 0")
        texts = ("0",) * self.states if self.system.equilibrium is None else self.system.equilibrium
        require(len(texts) == self.states, f"equilibrium: write {self.states} numbers, one for each state")
        self.equilibrium = [dynamics.formula(f"equilibrium[{i}]", t, dynamics.constants) for i, t in enumerate(texts)]
        centre = dynamics.enclosures(self.equilibrium)
        inside = (dynamics.low.hi[: self.states] < centre.lo) & (centre.hi < dynamics.high.lo[: self.states])
        require(inside.all(), "equilibrium: it must lie strictly inside the region (the default is the origin)")
        self.centre = concatenate([centre[None], dynamics.box[:, self.states :]])

    def obligations(self, witness: Witness) -> Iterator[Obligation]:
        W, c, m, centre = self.W, witness.c, witness.m, self.centre
        low = outside(below(m, W)) if self.sublevel else EVERYWHERE
        yield self.never("LW + αW ≤ c", below(c, self.LW + self.alpha * W), low)
        yield self.never("W ≥ 0", below(W, 0))
        if self.dynamics.constraints:
            tight = [[(-h, False)] for h in self.dynamics.constraints]
            yield self.never("the equilibrium is interior", tight, boxes=centre, cut=False)
        if self.aim.tolerance is not None:
            yield self.never("c ≤ β + tolerance", below(self.LW + self.aim.tolerance, c), boxes=centre, cut=False)
        if self.margin:
            yield from self.never_on_boundary("W ≥ m", below(W, m))
            high = outside(below(W, m)) + below(m, self.margin * W)
            yield self.never("m > W(x*) and m ≥ margin·W(x*)", high, boxes=centre, cut=False)
        if self.sublevel:
            beyond = outside(below(W, m)) + [[(-h, True)] for h in self.dynamics.constraints]
            volume = self.never("W < m, which measures the volume", beyond, cut=False)
            volume.optional = True
            yield volume

    def side_conditions(self, witness: Witness) -> dict[str, bool]:
        return {
            "c ≥ 0": witness.c >= 0,
            "m ≥ margin·c/α": witness.m * self.alpha >= self.margin * witness.c or not self.margin,
        }

    def words(self, witness: Witness) -> str:
        alpha, c, m = map(_factor, (self.alpha, witness.c, witness.m))
        floor = at_most(witness.c / self.alpha)
        if blank := self.margin and witness.m <= 0:  # as beside a counterexample, which needs no constants
            c, m, floor = "c", "m", f"(c/{alpha})"
        where = f"in the region where W ≤ {m}" if self.sublevel else "throughout the region"
        inner = f"the part of the region where W < {m}" if self.sublevel else "the region"
        if self.aim.tolerance is not None:
            where += f", and {c} is at most {exactly(self.aim.tolerance)} above the noise floor"
        inequality = (
            f"W ≥ 0, and LW + {alpha}·W ≤ {c} {where}. So from any start in {inner}, with τ the first exit from it, "
            f"E[W(x_t); t < τ] ≤ e^(−{alpha}t)·W₀ + {floor}·(1 − e^(−{alpha}t))"
        )
        if not self.margin:
            return f"{inequality}. The margin is 0, so this is the bare inequality, and no exit bound follows."
        name = "Stability" if witness.c else "Stability, with attraction towards W = 0"
        name = "Stability, for some c and m" if blank else name
        return (
            f"{name}: W ≥ {m} on the boundary, with a margin of at least {exactly(self.margin)}, "
            f"{inequality} and P(τ ≤ T) ≤ (W₀ + {c}·T)/{m}."
        )

    def details(self, witness: Witness, last_shares: Array) -> dict[str, Any]:
        floor = bounds_on(self.LW, self.centre)[0, 0]
        found: dict[str, Any] = {"alpha": exactly(self.alpha), "c": exactly(witness.c)}
        found["noise_floor"] = [at_least(float(floor.lo)), at_most(float(floor.hi))]
        if self.margin:
            found["m"] = exactly(witness.m)
            found["ratio_at_least"] = at_least(witness.m * self.alpha / witness.c) if witness.c else "inf"
        if self.sublevel:
            low, high = self.dynamics.low[: self.states], self.dynamics.high[: self.states]
            inner = prod(Fraction(b) - Fraction(a) for a, b in zip(low.hi, high.lo, strict=True))
            outer = prod(Fraction(b) - Fraction(a) for a, b in zip(low.lo, high.hi, strict=True))
            found["volume_at_least"] = at_least(max(inner - outer * (1 - Fraction(last_shares[0])), Fraction(0)))
        return found

    def refuted_by(self, points: Mapping[str, Point]) -> str:
        alpha, margin, tolerance = (
            Interval.around([v])[0] for v in (self.alpha, self.margin, self.aim.tolerance or Fraction(0))
        )
        least_c = self.sized(self.LW + self.alpha * self.W, points, "inside").only(np.array(not self.sublevel))
        if self.aim.tolerance is not None and least_c.lo > (bounds_on(self.LW, self.centre)[0, 0] + tolerance).hi:
            return "LW + αW is above β + tolerance at the point inside"
        if self.margin and "edge" in points and self.on_boundary(points["edge"]):
            most_m, rest = self.sized(self.W, points, "edge").hi, bounds_on(self.W, self.centre)[0, 0]
            if most_m <= rest.lo or most_m < (margin * rest).lo:
                return "W at the point on the edge is not above W(x*) by the margin"
            if most_m < (margin * least_c / alpha).lo:
                return "the point inside needs a c so large that W at the point on the edge is below margin·c/α"
        return ""


class Barrier(Theorem):
    """What safety and reach-avoid share. Safety has no goal, and reach-avoid no horizon."""

    def read_aim(self) -> None:
        aim = self.aim
        self.initial, self.unsafe, self.goal = (self._set(key) for key in ("initial", "unsafe", "goal"))
        self.horizon, self.wanted = aim.horizon or Fraction(0), aim.probability or Fraction(0)
        require(self.horizon > 0 or aim.horizon is None, "claim.horizon: it must be above 0")
        require(0 <= self.wanted <= 1, "claim.probability: it must be from 0 to 1")

    def _set(self, key: str) -> Set:
        text = getattr(self.aim, key)
        return [] if text is None else [[(h, False) for h in each] for each in self.dynamics.set(f"claim.{key}", text)]

    @abstractmethod
    def rate(self, witness: Witness) -> Fraction:
        """The bound on LW."""

    def risk(self, witness: Witness) -> Fraction:
        return (witness.a + self.rate(witness) * self.horizon) / witness.b if witness.b > 0 else Fraction(1)

    def obligations(self, witness: Witness) -> Iterator[Obligation]:
        W, a, b, name = self.W, witness.a, witness.b, "LW ≤ c" if self.horizon else "LW ≤ −ζ"
        running = (outside(below(b, W)), outside(self.goal), outside(self.unsafe))
        yield self.never(f"{name} where W ≤ b", below(self.rate(witness), self.LW), *running)
        yield self.never("W ≥ 0", below(W, 0))
        yield self.never("W ≤ a on the initial set", below(a, W), self.initial)
        if self.unsafe:
            yield self.never("W ≥ b on the unsafe set", below(W, b), self.unsafe)
        yield from self.never_on_boundary("W ≥ b", below(W, b), outside(self.goal))

    def side_conditions(self, witness: Witness) -> dict[str, bool]:
        return {
            "0 ≤ a < b": 0 <= witness.a < witness.b,
            "c ≥ 0": witness.c >= 0,
            "ζ > 0": witness.zeta > 0 or self.horizon > 0,
            "the start given is in the initial set": self.contains(witness.start)
            and lies_in(self.initial, witness.start),
            "the probability is at least the one claimed": 1 - self.risk(witness) >= self.wanted,
        }

    def words(self, witness: Witness) -> str:
        initial, unsafe, goal = (shortened(text or "") for text in (self.aim.initial, self.aim.unsafe, self.aim.goal))
        bad = f"leaves the region or meets {{{unsafe}}}" if unsafe else "leaves the region"
        event = f"reaches {{{goal}}} before it {bad}" if goal else f"never {bad} up to time {exactly(self.horizon)}"
        chance = exactly(max(Fraction(at_least(min(1 - self.risk(witness), Fraction(1)))), self.wanted))
        return (
            f"W is a {self.aim.kind} certificate. So from any start in {{{initial}}} and the region, "
            f"the path {event}, with probability at least {chance}."
        )

    def details(self, witness: Witness, last_shares: Array) -> dict[str, Any]:
        constants = {key: exactly(getattr(witness, key)) for key in ("a", "b", "c" if self.horizon else "zeta")}
        return constants | {"probability_at_least": at_least(1 - self.risk(witness))}

    def refuted_by(self, points: Mapping[str, Point]) -> str:
        if "initial" not in points or not lies_in(self.initial, points["initial"]):
            return ""
        least_a, rate = self.sized(self.W, points, "initial"), Interval.of(0.0)

        def avoids(name: str, *sets: Set) -> bool:
            return all(each == [] or lies_in(outside(each), points[name]) for each in sets)

        if self.sized(self.W, points, "inside").hi <= least_a.lo and avoids("inside", self.goal, self.unsafe):
            rate = self.sized(self.LW, points, "inside")
            if rate.lo >= 0 and not self.horizon:
                return "LW is not negative at the point inside, where W is at most its value at the initial point"
        edge = points.get("edge")
        if edge and (lies_in(self.unsafe, edge) or (self.on_boundary(edge) and avoids("edge", self.goal))):
            most_b = self.sized(self.W, points, "edge")
            allowed, horizon = (Interval.around([value])[0] for value in (1 - self.wanted, self.horizon))
            if most_b.hi <= least_a.lo or (allowed * most_b).hi < (least_a + horizon * rate.maximum(0.0)).lo:
                return "W at the point on the edge is too small beside W at the initial point, for this probability"
        return ""


class Safety(Barrier):
    needs, takes = ("initial", "horizon"), ("unsafe", "probability")

    def rate(self, witness: Witness) -> Fraction:
        return witness.c


class ReachAvoid(Barrier):
    needs, takes = ("initial", "goal"), ("unsafe", "probability")

    def rate(self, witness: Witness) -> Fraction:
        return -witness.zeta


THEOREMS: dict[str, type[Stability | Safety | ReachAvoid]] = {
    "stability": Stability,
    "safety": Safety,
    "reach-avoid": ReachAvoid,
}
