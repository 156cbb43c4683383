"""What the theorems have in common. Each keeps a path below a level of W, and W at least that high on the boundary.

An obligation is written as the points that would break it. So "W ≥ 0" is `never(..., below(W, 0))`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from fractions import Fraction
from typing import Any

import numpy as np

from outward.claims.systems.dynamics import Dynamics
from outward.claims.systems.faces import crossing, face_box, face_in_words, faces_other_than
from outward.claims.systems.feedback import closed_loop
from outward.claims.systems.sets import EVERYWHERE, Set, above, below, not_above, not_below
from outward.claims.systems.system import Face, RareExit, Sides, System, Witness
from outward.claims.systems.theorems import rare_exits
from outward.claims.wording import exactly
from outward.errors import at, require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.formulas import intersect
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.obligation import Obligation, Role
from outward.kernel.proof.points import Point, bounds_at, lies_in


class Theorem(ABC):
    """It holds the equations and W. The constants come with each call, so that a search can try several."""

    needs: tuple[str, ...]  # the keys of [claim] that it must have
    takes: tuple[str, ...]  # and those that it may
    reads: tuple[str, ...]  # the optional keys of the witness that it has a use for
    level_name: str  # the constant of the witness below which W stays
    spans = rare_exits.SPANS  # the lengths of time for which the report gives a risk
    tilted_name = "LW + (θ/2)·|gᵀ∇W|² + a′W"  # the left side of the condition for rare exits

    def __init__(self, system: System, witness: Witness) -> None:
        self.aim, self.states = system.claim, len(system.states)
        self._require_known_keys(witness)
        require(self.aim.function in (None, witness.function), "the witness is not the function that the claim gives")
        if self.aim.function is not None:
            require(not witness.networks, "the claim gives W, so the witness can add no network")
        if witness.equilibrium is not None:
            require(system.equilibrium is None, "the system gives the equilibrium, so the witness cannot")
            system = replace(system, equilibrium=tuple(map(exactly, witness.equilibrium)))
        self.system = system = closed_loop(system, witness)
        self.dynamics = dynamics = self.read_dynamics(system, witness)
        self._sets: dict[str, Set] = {}
        self.read_aim()
        dynamics.declare_networks(witness.networks)
        self.W = dynamics.formula("claim.function", witness.function, dynamics.function_scope())
        self.starting = self.W  # wherever this is at most the level, a path that starts there has no higher W
        with at("claim.function"):
            self.derive()

    def _require_known_keys(self, witness: Witness) -> None:
        """A key that nothing reads would seem to be part of the claim."""
        kind = self.aim.kind
        for key in (field.name for field in fields(self.aim) if field.name not in ("kind", "function")):
            given = getattr(self.aim, key) is not None
            require(given or key not in self.needs, f"claim: a {kind} claim needs {key}")
            require(not given or key in self.needs + self.takes, f"claim: a {kind} claim takes no {key}")
        require(witness.definite_mass or witness.mass_weights is None, "witness: mass_weights needs definite_mass")
        known = (*self.reads, "mass_weights", "controller")
        for key in (field.name for field in fields(witness) if field.default is None):
            require(getattr(witness, key) is None or key in known, f"witness: a {kind} claim takes no {key}")

    # What a theorem in discrete time, or under sampled control, may replace.

    def read_dynamics(self, system: System, witness: Witness) -> Dynamics:
        return Dynamics(system)

    def derive(self) -> None:
        """LW, and the `nodes` that must be defined, before any hint adds its own."""
        self.LW = self.dynamics.generator(self.W)
        self.nodes = list(self.dynamics.graph.nodes)

    def continuous_nodes(self) -> list[Node]:
        """Those that must not jump."""
        return self.nodes

    def growth(self, witness: Witness) -> Node:
        """What the theorem's inequality bounds."""
        return self.LW

    def tilted(self, theta: Fraction) -> Node:
        """L e^(θW), over θ·e^(θW)."""
        return self.LW + theta / 2 * self.dynamics.variance(self.W)

    def rare_risk(self, rare: RareExit | None, start: Fraction, level: Fraction, time: Fraction) -> Fraction:
        """That W reaches `level` by `time`, from where it is at most `start`."""
        return rare_exits.risk(rare, start, level, time)

    # What each kind of claim gives.

    @abstractmethod
    def read_aim(self) -> None:
        """Check the claim's own keys, and build its sets."""

    @abstractmethod
    def running(self, witness: Witness) -> tuple[Set, ...]:
        """Sets that hold each point of the region from which the theorem still follows a path."""

    @abstractmethod
    def obligations(self, witness: Witness) -> Iterator[Obligation]: ...

    @abstractmethod
    def side_conditions(self, witness: Witness) -> dict[str, bool]:
        """Those that exact arithmetic on the constants decides."""

    @abstractmethod
    def words(self, witness: Witness) -> str: ...

    @abstractmethod
    def details(self, witness: Witness) -> dict[str, Any]:
        """The constants, and what follows from them alone."""

    def risks(self, witness: Witness) -> dict[str, str]:
        """Bounds on the probability that W reaches its level, by the length of time."""
        return {}

    def tracked_until(self) -> str:
        """The event after which the theorem no longer keeps a path below the level, or "" if there is none."""
        return ""

    def start_level(self, witness: Witness) -> Fraction | None:
        """How high W may be at the starts that the report gives; None if the claim names its own."""
        return None

    def refuted_by(self, points: Mapping[str, Point], witness: Witness) -> str:
        """Why no constants make this W a certificate, or "". The points lie in the region."""
        return ""

    # Building obligations.

    def level(self, witness: Witness) -> Fraction:
        return getattr(witness, self.level_name)

    def never(self, name: str, role: Role, *sets: Set, boxes: Interval | None = None, cut: bool = True) -> Obligation:
        """No point of the region (or, without `cut`, of its box) lies in all of the sets."""
        dynamics, bad = self.dynamics, EVERYWHERE
        for each in (*sets, [[(h, False) for h in dynamics.constraints if cut]]):
            bad = intersect(bad, each)
        obligation = Obligation.of(name, dynamics.box if boxes is None else boxes, bad, role)
        obligation.scope = dynamics.scope
        obligation.unknowns, obligation.equations = dynamics.unknowns, dynamics.equations
        obligation.noise_unknowns, obligation.noise_equations = dynamics.noise_unknowns, dynamics.noise_equations
        return obligation

    def never_on_boundary(self, name: str, *sets: Set, sealed: tuple[Face, ...] = ()) -> Iterator[Obligation]:
        """No point of the region's boundary lies in all of the sets, unless it is only on sealed faces."""
        dynamics = self.dynamics
        boxes = faces_other_than(dynamics, sealed)
        if len(boxes.lo):
            which = "the other faces" if sealed else "the faces"
            yield self.never(f"{name} on {which} of the region", Role.BOUNDARY, *sets, boxes=boxes)
        if dynamics.constraints:
            yield self.never(f"{name} where a constraint is tight", Role.CONSTRAINT, *sets, self.constraint_reached())

    def no_exit_below_level(self, witness: Witness, *sets: Set) -> Iterator[Obligation]:
        """Within `sets`, a path cannot leave the region while W is below its level. See "Sealed faces"."""
        low, sealed = below(self.W, self.level(witness)), witness.sealed or ()
        yield from self.never_on_boundary(f"W ≥ {self.level_name}", low, *sets, sealed=sealed)
        for face in sealed:
            name = f"no path crosses {face_in_words(face)} where W < {self.level_name}"
            yield self.never(name, Role.INWARD, crossing(self.dynamics, face), low, boxes=face_box(self.dynamics, face))

    def rare_obligation(self, rare: RareExit, level: Fraction, *sets: Set) -> Obligation:
        """See "Rare exits" in proofs/theorems.md."""
        with at("claim.function"):
            growth = self.tilted(rare.theta) + rare.a * self.W
        name = f"{self.tilted_name} ≤ b′ where W ≤ {self.level_name}"
        return self.never(name, Role.RARE_EXIT, above(growth, rare.b), not_above(self.W, level), *sets)

    def volume_obligation(self, witness: Witness) -> Obligation:
        """It may stay open: the cells that its proof does close lie in {W < level} and in the region."""
        beyond = not_below(self.starting, self.level(witness)) + self.constraint_broken()
        obligation = self.never(f"W < {self.level_name}, which measures the volume", Role.VOLUME, beyond, cut=False)
        obligation.optional = True
        if self.dynamics.reads_parameters(self.starting):  # a state counts only if it is covered for all their values
            obligation.measured_inputs = self.states
        return obligation

    def constraint_reached(self) -> Set:
        return [[(-h, False)] for h in self.dynamics.constraints]

    def constraint_broken(self) -> Set:
        return [[(-h, True)] for h in self.dynamics.constraints]

    def claimed_set(self, key: str) -> Set:
        """A set of [claim]; empty if it is not given.

        It is read once, in `read_aim`. After that a network of the witness, named erf say, could hide a function in it.
        """
        if key not in self._sets:
            text = getattr(self.aim, key)
            alternatives = [] if text is None else self.dynamics.set(f"claim.{key}", text)
            self._sets[key] = [[(h, False) for h in each] for each in alternatives]
        return self._sets[key]

    def over_all_parameters(self, states: Interval) -> Interval:
        """Boxes of starts, each extended by every value that the other inputs may have at time 0."""
        boxes = self.dynamics.box[np.zeros(len(states.lo), int)]
        boxes[:, : self.states] = states
        return self.dynamics.just_sampled(boxes)

    def enclosed_ends(self, key: str, sides: Sides) -> tuple[Interval, Interval]:
        """The lower ends of a box of states that the witness gives, and its upper ends."""
        shaped = len(sides) == self.states and all(lo <= hi for lo, hi in sides)
        require(shaped, f"{key}: give two ends for each state, the lower one first")
        return Interval.around(lo for lo, _ in sides), Interval.around(hi for _, hi in sides)

    # Deciding things at single points.

    def _walls(self) -> list[Node]:
        """Each is ≤ 0 in the region; those before the ranged parameters' ends are zero on its boundary."""
        dynamics = self.dynamics
        sides = zip(dynamics.inputs, dynamics.lower, dynamics.upper, strict=True)
        return dynamics.constraints + [wall for x, lo, hi in sides for wall in (lo - x, x - hi)]

    def contains(self, point: Point) -> bool:
        """Whether the point is sure to be in the exact region, with every other input in its range."""
        return len(point) == len(self.dynamics.inputs) and lies_in([[(wall, False) for wall in self._walls()]], point)

    def on_boundary(self, point: Point) -> bool:
        """For a point that the region contains."""
        walls = self._walls()[: len(self.dynamics.constraints) + 2 * self.states]
        return lies_in(([(-wall, False)] for wall in walls), point)

    def bounds_at_named(self, node: Node, points: Mapping[str, Point], name: str) -> Interval:
        """Bounds on a node at a named point; unknown if there is no such point."""
        return bounds_at(node, points[name])[0] if name in points else Interval.of(np.nan)

    def negative_at(self, points: Mapping[str, Point]) -> str:
        """A refutation for each theorem that needs W ≥ 0."""
        negative = [name for name, point in points.items() if bounds_at(self.W, point).hi[0] < 0]
        return f"W is negative at the point {negative[0]}" if negative else ""
