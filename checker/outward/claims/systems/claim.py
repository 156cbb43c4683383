"""The claim that a function W meets the conditions of a theorem about a system, in any kind of time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import ClassVar

from outward.claims.claim import Conclusion
from outward.claims.systems.answers import Answers
from outward.claims.systems.discrete.laws import noises_in_words, numbers_of
from outward.claims.systems.discrete.theorems import DISCRETE_THEOREMS
from outward.claims.systems.dynamics import definite_mass
from outward.claims.systems.feedback import feedback_in_words, feedback_obligations
from outward.claims.systems.names import names_in, quoted
from outward.claims.systems.regularity import continuity
from outward.claims.systems.system import System, Witness
from outward.claims.systems.theorems import THEOREMS, Theorem
from outward.claims.systems.theorems.sampled import SAMPLED_THEOREMS, sampling_in_words
from outward.claims.wording import at_most, shortened
from outward.errors import require
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.proof.obligation import Obligation, Role, definedness
from outward.kernel.proof.points import Point

POINT_NAMES = {"inside", "edge", "initial", "low"}
WELL_POSED = (Role.MASS, Role.DEFINEDNESS, Role.CONTINUITY, Role.LIMITS)  # all others rest on these


@dataclass(frozen=True)
class SystemClaim:
    kind: ClassVar = "system"
    system: System
    witness: Witness

    @cached_property
    def theorem(self) -> Theorem:
        if self.system.step is not None:
            theorems: Mapping[str, type[Theorem]] = DISCRETE_THEOREMS
        else:
            theorems = THEOREMS if self.system.sampled is None else SAMPLED_THEOREMS
        return theorems[self.system.claim.kind](self.system, self.witness)

    @cached_property
    def answers(self) -> Answers:
        return Answers(self.theorem, self.witness)

    @cached_property
    def obligations(self) -> list[Obligation]:
        """That the equations make sense, then the theorem's own, then those of the answers in states."""
        dynamics, nodes, mass = self.theorem.dynamics, self.theorem.nodes, []
        if self.witness.definite_mass:
            require(self.system.mass is not None, "definite_mass: the system has no mass matrix of its own")
            mass = [definite_mass(self.theorem.system, self.witness.mass_weights)]
            nodes = [node for node in nodes if node not in dynamics.pivots]  # that shows each to be defined
        regular = [*definedness(nodes, dynamics.box), *continuity(self.theorem.continuous_nodes(), dynamics.box)]
        for obligation in regular:
            obligation.scope = dynamics.scope
        feedback = feedback_obligations(dynamics)
        return [*mass, *regular, *feedback, *self.theorem.obligations(self.witness), *self.answers.obligations()]

    def side_conditions(self) -> dict[str, bool]:
        return self.theorem.side_conditions(self.witness)

    def words(self) -> str:
        """What the claim is about, then W, then the theorem's own words."""
        system, witness, dynamics = self.system, self.witness, self.theorem.dynamics
        region = [_ranges(system.states, system.region), quoted(", ".join(system.constraints))]
        parts = [f"{_subject(system)}, on the region {', '.join(filter(None, region))}"]
        if constants := self._constants_in_words():
            parts[0] += f", where {constants}"
        if dynamics.uncertain:
            parts.append(f"It is for every {_ranges(dynamics.uncertain, system.parameters)}")
        if system.disturbances:
            parts.append(f"It is for every signal {_ranges(dynamics.disturbances, system.disturbances)}")
        if system.noise:
            parts.append(f"The system runs {noises_in_words(system.noise)}")
        if system.controls:
            parts.append(f"The system runs {feedback_in_words(system)}")
        if system.sampled:
            parts.append(f"The system runs {sampling_in_words(dynamics)}")
        parts.append(f"The function is W = {quoted(witness.function, witness.networks, 160)}")
        return ". ".join([*parts, self.theorem.words(witness)])

    def _constants_in_words(self) -> str:
        """Those that the words name, so that none passes for a state."""
        system, aim = self.system, self.system.claim
        ends = [end for side in system.region.values() for end in side]
        ends += [end for control in system.controls or () for end in (control.lower, control.upper)]
        ends += [number for law in (system.noise or {}).values() for number in numbers_of(law)]
        ends += [system.sampled.period] if system.sampled else []
        texts = [*ends, *system.constraints, aim.initial, aim.unsafe, aim.goal, self.witness.function]
        named = set(names_in(" ".join(filter(None, texts))))
        fixed = sorted(named & self.theorem.dynamics.constants.keys())
        return quoted(", ".join(f"{name} = {system.parameters[name][0]}" for name in fixed))

    def conclude(self, proved: list[Array]) -> Conclusion:
        """What is certified is the least part of any box that must be proved, and nothing if a side condition fails."""
        if failed := [name for name, met in self.side_conditions().items() if not met]:
            return Conclusion(0.0, {}, f"the side condition fails that {failed[0]}")
        pairs = list(zip(self.obligations, proved, strict=True))
        required = [(obligation, float(parts.min())) for obligation, parts in pairs if not obligation.optional]
        if any(part < 1 and obligation.role in WELL_POSED for obligation, part in required):
            return Conclusion(0.0, {})
        if (least := min(part for _, part in required)) < 1:
            return Conclusion(least, {})
        measured = next((Fraction(parts[0]) for obligation, parts in pairs if obligation.role is Role.VOLUME), None)
        return Conclusion(1.0, self.answers.in_states(measured) | self.theorem.details(self.witness))

    def refuted_by(self, points: Mapping[str, Point]) -> str:
        """Points can only show that the user's own W is no certificate. See "Refutations" in proofs/theorems.md."""
        theorem = self.theorem
        require(points.keys() <= POINT_NAMES, "counterexample: the points are named inside, edge, initial and low")
        if self.system.claim.function is None or self.witness.controller is not None:
            return ""  # a W or a controller that the author chose says nothing against the claim
        if not all(map(theorem.contains, points.values())):
            return ""
        reason = theorem.refuted_by(points, self.witness)
        places = "; ".join(f"{name} near ({', '.join(map(at_most, point))})" for name, point in points.items())
        return reason and f"no constants make this W a certificate: {reason} ({shortened(places)})"


def _ranges(names: Sequence[str], ends: Mapping[str, Sequence[str]]) -> str:
    return quoted(", ".join(f"{name} in [{', '.join(ends[name])}]" for name in names))


def _subject(system: System) -> str:
    if learned := system.learned:
        against = {"plant": "the plant's equations", "data": "held-out data"}[learned.measured_on]
        coordinates = quoted(", ".join(learned.states), length=160)
        noise = "states the plant's noise" if learned.diffusion else "gives it no noise"
        return (
            f"This is about a learned model, and not about the plant. Its author puts the error of its drift at "
            f"{at_most(100 * learned.error, 3)}% against {against}, and {noise}; neither is checked. The claim is "
            f"for that model, whose states are a change of the coordinates {coordinates}"
        )
    if system.step is not None:
        return "This is for the stated step in discrete time"
    calculus = {"ito": "Itô", "stratonovich": "Stratonovich"}[system.calculus]
    return f"This is for the stated {calculus if system.diffusion or system.forcing else 'deterministic'} equations"
