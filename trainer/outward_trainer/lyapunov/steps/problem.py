"""A claim about a discrete-time system, for one way to cut its noise."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from outward.interface.commands import InputError
from outward.interface.graphs import Apply, Array, Interval, ancestors
from outward.interface.proofs import Role, bounds_on
from outward.interface.steps import Cut, DiscreteBarrier, DiscreteDynamics, DiscreteTheorem, Distribution, NeedsCells
from outward.interface.systems import (
    EVERYWHERE,
    Barrier,
    Face,
    Set,
    Stability,
    System,
    SystemClaim,
    Witness,
    below,
    outside,
)
from outward_trainer.lyapunov.formulas import substituted
from outward_trainer.lyapunov.plant.points import draw_from_box
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.plant.swarm import Swarm, Swarms, always, swarm_on
from outward_trainer.lyapunov.steps.cutting import FINENESSES, MOST_OUTCOMES, count_outcomes, cuts_for, worst_case_cuts
from outward_trainer.prover.evaluator import Evaluator

MOST_NOISES_IN_CELLS = 12  # each doubles the work, at the least


class DiscreteProblem(Problem):
    """The cuts decide the inputs of the graph, so each way to cut has a problem of its own.

    A noise is cut to a *window*, beyond which a step counts as a failure, and perhaps into *cells* within that.
    A *landing* is where a step ends. The dynamics can bound it only if each noise has a window.
    """

    theorem: DiscreteTheorem
    dynamics: DiscreteDynamics

    def __init__(self, stated: System, seed: int = 0, cuts: dict[str, Cut] | None = None, pathwise: bool = False):
        self.cuts, self.pathwise = _least_cuts(stated, every=False) if cuts is None else cuts, pathwise
        self._variants = [self]
        super().__init__(stated, seed)
        if cuts is None and self._needs_landing and not self.dynamics.landing:
            self.cuts = _least_cuts(stated, every=True)
            super().__init__(stated, seed)
        _require_defined_for_all_noise(self.blank)

    def blank_witness(self) -> Witness:
        return replace(super().blank_witness(), cuts=self.cuts or None, pathwise=self.pathwise or None)

    @property
    def in_cells(self) -> list[str]:
        return [name for name, cut in self.cuts.items() if cut.cells is not None]

    @property
    def _needs_landing(self) -> bool:
        """Whether convexity cannot serve: W is given and not convex, or the equilibrium is on a face."""
        theorem = self.theorem
        if isinstance(theorem, Stability) and theorem.margin and any(map(theorem.holds_equilibrium, self._faces)):
            return True
        return not all(theorem.side_conditions_of_leaps(self.blank.witness).values())

    # The same claim with the noise cut in other ways.

    def for_witness(self, witness: Witness) -> "DiscreteProblem":
        return self._with(witness.cuts or {}, bool(witness.pathwise))

    def _with(self, cuts: dict[str, Cut], pathwise: bool = False) -> "DiscreteProblem":
        for known in self._variants:
            if (known.cuts, known.pathwise) == (cuts, pathwise):
                return known
        variant = DiscreteProblem(self.stated, self.seed, cuts, pathwise)
        variant._variants = self._variants  # one list for them all
        self._variants.append(variant)
        return variant

    @cached_property
    def windowed(self) -> "DiscreteProblem":
        """For a polynomial W that need not be convex."""
        return self._with(_least_cuts(self.stated, every=True))

    @cached_property
    def celled(self) -> "DiscreteProblem":
        """For any W."""
        return self._with(cuts_for(self.stated, self.stated.noise or {}, every=True))

    def refinements(self) -> Iterator["DiscreteProblem"]:
        """Itself, and then with ever finer cells. They lower the bound on the noise's effect, and slow a proof."""
        yield self
        for fineness in FINENESSES[1:] if self.in_cells else ():
            cuts = cuts_for(self.stated, self.in_cells, every=True, fineness=fineness)
            if count_outcomes(self.stated, cuts) <= MOST_OUTCOMES:
                yield self._with(cuts)

    @cached_property
    def nominal(self) -> "DiscreteProblem":
        """With no noise in cells, and a little more decay to make up for it. It only suggests a W."""
        system, aim = self.system, self.system.claim
        means = {name: _mean(stated) for name, stated in (system.noise or {}).items() if name in self.in_cells}
        steps = (substituted(text, means) for text in system.step or ())
        noise = {name: stated for name, stated in (system.noise or {}).items() if name not in means}
        aim = replace(aim, alpha=min(aim.alpha * Fraction(11, 10), Fraction(1))) if aim.alpha else aim
        return DiscreteProblem(replace(system, step=tuple(steps), noise=noise or None, claim=aim), self.seed)

    @cached_property
    def worst_case(self) -> "DiscreteProblem":
        """For a claim of safety, with each noise as a disturbance."""
        return self._with(worst_case_cuts(self.stated), pathwise=True)

    # The linearised step.

    @cached_property
    def kicks(self) -> Array:
        return super().kicks[:, :-1]  # the last column of `noise` is the step's own change

    # Where a step leaves.

    @property
    def _faces(self) -> list[Face]:
        return [Face(name, side, False) for name in self.system.states for side in ("lower", "upper")]

    @cached_property
    def sealable(self) -> list[Face]:
        theorem = self.theorem
        if not (theorem.guards_boundary and self.dynamics.landing):
            return []
        return [face for face in self._faces if not isinstance(theorem, Stability) or theorem.holds_equilibrium(face)]

    def crossing(self, face: Face) -> tuple[Set, Interval]:
        """A step may leap a face from anywhere."""
        dynamics, state = self.dynamics, self.system.states.index(face.state)
        assert dynamics.landing
        x = dynamics.landing[state]
        beyond = below(x, dynamics.lower[state]) if face.side == "lower" else below(dynamics.upper[state], x)
        return beyond, dynamics.box

    def _is_crossed(self, face: Face) -> bool:
        """The face of an equilibrium must be sealed. Only steps from below the level then have to respect it."""
        if isinstance(self.theorem, Stability):
            return False
        state = self.system.states.index(face.state)
        reach, box = self._landings[:, state], self.dynamics.box[0, state]
        return bool(reach.min() < box.lo if face.side == "lower" else reach.max() > box.hi)

    @cached_property
    def _landings(self) -> Array:
        """Of steps from all over the region, and many from its corners."""
        theorem, dynamics, box = self.theorem, self.dynamics, self.dynamics.box[0]
        running = swarm_on(
            theorem, outside(theorem.goal + theorem.unsafe) if isinstance(theorem, Barrier) else EVERYWHERE
        )
        corners = draw_from_box(box, 4096, 2, np.random.default_rng(0))
        points = np.vstack([running.reservoir, corners[running.holds(corners)], box.midpoint()])
        return np.nan_to_num(Evaluator(dynamics.graph.concat(dynamics.landing or []))(points))

    @cached_property
    def surroundings(self) -> Interval:
        """The box of inputs with its states widened to about where a step that matters can land."""
        box, count = self.dynamics.box[[0]], self.count
        lo, hi = box.lo[0, :count], box.hi[0, :count]
        under, over = (lo - self._landings.min(0)).clip(0), (self._landings.max(0) - hi).clip(0)
        if self.theorem.guards_boundary and (self.maximises_volume or isinstance(self.theorem, Barrier)):
            windows = [float(each.cut.window / each.law.deviation) for each in self.dynamics.noises if each.cut]
            by_noise = np.abs(self.kicks) @ windows if self.dynamics.noisy else 0.0  # the mean step stays inside
            under, over = np.minimum(under, by_noise), np.minimum(over, by_noise)
        lo -= 1.05 * under
        hi += 1.05 * over
        return box

    @cached_property
    def edges(self) -> list[Swarm]:
        edges, dynamics = list(super().edges), self.dynamics
        edges += [] if dynamics.landing else self.walls_in_goal  # convexity asks for the whole boundary
        if dynamics.landing and self.theorem.guards_boundary:
            sides = zip(self.surroundings.lo[0], self.surroundings.hi[0], strict=True)
            rounded = tuple((Fraction(lo), Fraction(hi)) for lo, hi in sides)[: self.count]
            open_faces = [face for face in self._faces if face not in self.sealed]
            slabs = [slab for face, slab in self.theorem.slabs(rounded).items() if face in open_faces]
            if slabs and dynamics.noisy:
                boxes = Interval(*(np.vstack([getattr(slab, end) for slab in slabs]) for end in ("lo", "hi")))
                edges.append(self.swarm_in(self.theorem.over_all_parameters(boxes)))
        return edges

    @cached_property
    def walls_in_goal(self) -> list[Swarm]:
        if not (isinstance(self.theorem, Barrier) and self.theorem.goal):
            return []
        swarms = (Swarm(wall, seed=self.seed) for wall in self.theorem.never_on_boundary("", self.theorem.goal))
        return [swarm for swarm in swarms if not swarm.empty]

    def swarm_in(self, boxes: Interval) -> Swarm:
        """On boxes that may reach beyond the region."""
        where = self.theorem.never("", Role.PROPERTY, always(self.theorem), boxes=boxes, cut=False)
        return Swarm(where, seed=self.seed)

    @cached_property
    def everywhere(self) -> Swarm:
        return self.swarm_in(self.surroundings) if self.dynamics.landing else super().everywhere

    @cached_property
    def swarms(self) -> Swarms:
        swarms, theorem = super().swarms, self.theorem
        if isinstance(theorem, DiscreteBarrier) and (staying := theorem.may_stay()) != EVERYWHERE:
            where = theorem.never("", Role.PROPERTY, staying, outside(theorem.unsafe))
            inside = Swarm(where, tuple(map(Fraction, self.centre[: self.count])), self.seed)
            swarms.inside = swarms.inside if inside.empty else inside
        return swarms


def _mean(stated: Distribution) -> str:
    """As a formula."""
    if stated.uniform:
        return "((({}) + ({}))/2)".format(*stated.uniform)
    return f"({stated.normal[0]})" if stated.normal else f"(1/({stated.exponential}))"


def _least_cuts(system: System, every: bool) -> dict[str, Cut]:
    """Cells for just the noises that moments cannot serve, for the given W or else for a quadratic."""
    function = system.claim.function or " + ".join(f"{name}**2" for name in system.states)
    in_cells: Collection[str] = set()
    while True:
        cuts = cuts_for(system, in_cells, every or bool(in_cells))
        dynamics = DiscreteDynamics(system, cuts)
        try:
            dynamics.generator(dynamics.formula("claim.function", function, dynamics.function_scope()))
        except NeedsCells as error:
            in_cells = {*in_cells, *error.names}
        else:
            return cuts
        if len(in_cells) > MOST_NOISES_IN_CELLS:
            raise InputError(
                f"noise: at most {MOST_NOISES_IN_CELLS} noises may enter other than as polynomials or exponents; "
                "write some of them as [disturbances]"
            )


def _require_defined_for_all_noise(claim: SystemClaim) -> None:
    """No split of the states can mend a function whose domain some rare value of a noise leaves."""
    dynamics = claim.theorem.dynamics
    assert isinstance(dynamics, DiscreteDynamics)
    middle = Interval.of(dynamics.box.midpoint())
    for node in ancestors(dynamics.next):
        if isinstance(node, Apply) and node.function.domain:
            read = [each.name for each in dynamics.noises if each.z in ancestors([node])]
            if read and np.isnan(bounds_on(node, middle).lo).any():
                what = "a divisor" if node.function.domain == "nonzero" else f"the argument of {node.function.name}"
                raise InputError(
                    f"step: {what} must be {node.function.domain} for every value of the noise {', '.join(read)}, "
                    "however rare; bound it with min or max, or use a uniform noise"
                )
