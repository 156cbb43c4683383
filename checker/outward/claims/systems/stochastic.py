"""The claim that a function W meets the conditions of a stochastic theorem."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from outward.claims.claim import Conclusion, at_most, shortened
from outward.claims.systems.dynamics import definite_mass
from outward.claims.systems.system import System, Witness
from outward.claims.systems.theorems import THEOREMS, Theorem
from outward.errors import require
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.proof.obligation import Obligation, definedness
from outward.kernel.proof.points import Point, bounds_at

POINT_NAMES = {"inside", "edge", "initial", "low"}


@dataclass(frozen=True)
class SystemClaim:
    kind: ClassVar = "system"
    system: System
    witness: Witness

    @cached_property
    def theorem(self) -> Theorem:
        return THEOREMS[self.system.claim.kind](self.system, self.witness)

    @cached_property
    def obligations(self) -> list[Obligation]:
        dynamics, nodes, mass = self.theorem.dynamics, self.theorem.nodes, []
        if self.witness.definite_mass:
            require(self.system.mass is not None, "definite_mass: the system has no mass matrix of its own")
            nodes, mass = [node for node in nodes if node not in dynamics.pivots], [definite_mass(self.system)]
        defined = definedness(nodes, dynamics.box)
        for obligation in defined:
            obligation.scope = dynamics.scope
        return [*mass, *defined, *self.theorem.obligations(self.witness)]

    def words(self) -> str:
        system = self.system
        sides = [f"{name} in [{', '.join(system.region[name])}]" for name in system.states]
        ranges = [f"{name} in [{', '.join(system.parameters[name])}]" for name in self.theorem.dynamics.ranged]
        region = ", ".join(shortened(", ".join(part)) for part in (sides, system.constraints) if part)
        return (
            f"{_subject(system)}, on the region {region}, "
            + (f"for every {shortened(', '.join(ranges))}, " if ranges else "")
            + f"with W = {shortened(self.witness.function, 160)}. {self.theorem.words(self.witness)}"
        )

    def conclude(self, shares: list[Array]) -> Conclusion:
        """The share is of the region's box: where the condition on LW is proved, if the equations are defined."""
        first = next(i for i, obligation in enumerate(self.obligations) if obligation.name.startswith("LW"))
        defined = all((share == 1).all() for share in shares[:first])
        failed = [name for name, met in self.theorem.side_conditions(self.witness).items() if not met]
        flaw = f"the side condition fails that {failed[0]}" if failed else ""
        return Conclusion(float(shares[first][0]) * defined, self.theorem.details(self.witness, shares[-1]), flaw)

    def refuted_by(self, points: Mapping[str, Point]) -> str:
        theorem = self.theorem
        require(points.keys() <= POINT_NAMES, "counterexample: the points are named inside, edge, initial and low")
        if self.system.claim.function is None or not all(map(theorem.contains, points.values())):
            return ""  # a W that the trainer chose says nothing against the claim
        negative = [name for name, point in points.items() if bounds_at(theorem.W, point).hi[0] < 0]
        reason = f"W is negative at the point {negative[0]}" if negative else theorem.refuted_by(points)
        places = "; ".join(f"{name} near ({', '.join(map(at_most, point))})" for name, point in points.items())
        return reason and f"no constants make this W a certificate: {reason} ({shortened(places)})"


def _subject(system: System) -> str:
    if learned := system.learned:
        against = {"plant": "the plant's equations", "data": "held-out data"}[learned.measured_on]
        noise = "states the plant's noise" if learned.diffusion else "gives it no noise"
        return (
            f"This is about a learned model, and not about the plant. Its author puts the error of its drift at "
            f"{at_most(100 * learned.error, 3)}% against {against}, and {noise}; neither is checked. For that model, "
            f"whose states are a change of the coordinates {shortened(', '.join(learned.states), 160)}"
        )
    calculus = {"ito": "Itô", "stratonovich": "Stratonovich"}[system.calculus]
    return f"For the stated {calculus if system.diffusion or system.forcing else 'deterministic'} equations"
