"""The four kinds of claim under sampled control. See proofs/sampled.md.

The held values and the clock are inputs of the graph, so every obligation of the plain theorems already ranges over all
of them. What is added here: LW includes the change of W with the clock, a sample must not raise W, and a start is
judged just after its first sample.
"""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

from outward.claims.systems.dynamics import Dynamics
from outward.claims.systems.names import quoted, spelt_out
from outward.claims.systems.sets import EVERYWHERE, Set, above, not_above
from outward.claims.systems.system import System, Witness
from outward.claims.systems.theorems.attraction import Attraction
from outward.claims.systems.theorems.base import Theorem
from outward.claims.systems.theorems.reach_avoid import ReachAvoid
from outward.claims.systems.theorems.safety import Safety
from outward.claims.systems.theorems.stability import Stability
from outward.claims.wording import at_least, at_most
from outward.errors import at
from outward.kernel.graph.nodes import Node, ancestors
from outward.kernel.proof.obligation import Obligation, Role
from outward.kernel.proof.points import Point


class SampledTheorem(Theorem):
    """In the proof's names, `before` is W⁻, `after` is W⁺, and `between` is V."""

    def __init__(self, system: System, witness: Witness) -> None:
        super().__init__(system, witness)
        dynamics, graph = self.dynamics, self.dynamics.graph
        scope = dynamics.function_scope()

        def W_with(values: Mapping[str, Node]) -> Node:
            return dynamics.formula("claim.function", witness.function, {**scope, **values})

        self.before = W_with({dynamics.clock: graph.node(1)})  # W as a period ends
        self.after = W_with({dynamics.clock: graph.zero, **dynamics.samples})  # and as the next begins
        self.between: Node | None = None
        if witness.between is not None:
            steady = {name: meaning for name, meaning in scope.items() if name not in (dynamics.clock, *dynamics.held)}
            self.between = dynamics.formula("witness.between", witness.between, steady)
        self.starting = self.after if self.between is None else self.between
        self.nodes = list(graph.nodes)

    def derive(self) -> None:
        """The held values stand still, and the clock gains 1 in each period."""
        dynamics = self.dynamics
        self.change_by_states = dynamics.generator(self.W)
        self.LW = self.change_by_states + dynamics.partial(self.W, dynamics.clock_input) / dynamics.period

    def tilted(self, theta: Fraction) -> Node:
        """The same value as in the plain theorem. Each entry of g is one factor here, and so needs only one sector."""
        dynamics, graph = self.dynamics, self.dynamics.graph
        shaken = {i for column in dynamics.noise for i, entry in enumerate(column) if entry is not graph.zero}
        slopes = {i: dynamics.partial(self.W, i) for i in sorted(shaken)}
        kicks = [graph.total([column[i] * slope for i, slope in slopes.items()]) for column in dynamics.noise]
        return self.LW + theta / 2 * graph.total([kick**2 for kick in kicks])

    def continuous_nodes(self) -> list[Node]:
        """What is sampled may jump, as a quantised controller does. The flow and the sets may not."""
        dynamics = self.dynamics
        flow = [*dynamics.drift, *(entry for column in dynamics.noise for entry in column)]
        sets = [self.claimed_set(key) for key in ("initial", "unsafe", "goal")]
        walls = [node for each in sets for conditions in each for node, _ in conditions]
        return ancestors([*flow, *dynamics.constraints, *walls])

    def where_tracked(self, value: Node, witness: Witness) -> Set:
        """Where a value of W is one that the theorem follows a path through."""
        return not_above(value, self.level(witness))

    def obligations(self, witness: Witness) -> Iterator[Obligation]:
        """The plain theorem's, after those that keep a sample from raising W."""
        before, between, after = self.before, self.between, self.after
        if between is None:
            steps = [("no sample raises W", after, before)]
        else:
            steps = [("W ≥ V just before a sample", between, before), ("W ≤ V just after a sample", after, between)]
        for name, later, earlier in steps:
            if later is not earlier:
                yield self.never(name, Role.SAMPLE, above(later, earlier), self.where_tracked(earlier, witness))
        yield from super().obligations(witness)  # type: ignore[safe-super]

    def words(self, witness: Witness) -> str:
        plain, clock = super().words(witness), quoted(self.dynamics.clock)  # type: ignore[safe-super]
        return (
            f"{plain} This covers the times between samples. W may read the held values and {clock}, "
            "which runs from 0 to 1 in each period; LW includes its change with that, and no sample raises it. At a "
            "start, W is taken just after the first sample."
        )

    def details(self, witness: Witness) -> dict[str, Any]:
        box = self.dynamics.box[0, self.dynamics.held_inputs]
        ends = zip(self.dynamics.held, box.lo.tolist(), box.hi.tolist(), strict=True)
        ranges = {spelt_out(name): [at_least(lo), at_most(hi)] for name, lo, hi in ends}
        return super().details(witness) | {"held_values_within": ranges}  # type: ignore[safe-super]

    def refuted_by(self, points: Mapping[str, Point], witness: Witness) -> str:
        """A point of the box may have held values that no path ever has there, so it refutes nothing."""
        return ""


class SampledStability(SampledTheorem, Stability):
    reads = (*Stability.reads, "between")

    @property
    def floor(self) -> Node:
        """Without W's change with the clock, by which the witness could give any system a floor as high as c."""
        return self.change_by_states

    def where_tracked(self, value: Node, witness: Witness) -> Set:
        return super().where_tracked(value, witness) if self.sublevel else EVERYWHERE


class SampledSafety(SampledTheorem, Safety):
    reads = (*Safety.reads, "between")


class SampledReachAvoid(SampledTheorem, ReachAvoid):
    """With `theta`, e^(θW) does not grow in the mean either, which bounds the risk far better than W does."""

    reads = (*ReachAvoid.reads, "between", "theta")

    def growth(self, witness: Witness) -> Node:
        with at("claim.function"):
            return self.LW if witness.theta is None else self.tilted(witness.theta)

    def risk(self, witness: Witness) -> Fraction:
        return self.sharpened_risk(super().risk(witness), witness)

    def side_conditions(self, witness: Witness) -> dict[str, bool]:
        return {"θ > 0": witness.theta is None or witness.theta > 0, **super().side_conditions(witness)}


class SampledAttraction(SampledTheorem, Attraction):
    reads = (*Attraction.reads, "between")


SAMPLED_THEOREMS: dict[str, type[SampledStability | SampledSafety | SampledReachAvoid | SampledAttraction]] = {
    "stability": SampledStability,
    "safety": SampledSafety,
    "reach-avoid": SampledReachAvoid,
    "attraction": SampledAttraction,
}


def sampling_in_words(dynamics: Dynamics) -> str:
    assert dynamics.system.sampled
    held, period = quoted(", ".join(dynamics.held)), quoted(dynamics.system.sampled.period)
    return f"with {held} sampled at time 0 and then every {period}, and held in between"
