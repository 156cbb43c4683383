"""A system's claim, and all that a search needs to know of it before there is a W."""

from dataclasses import replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from outward.interface.certificates import exactly
from outward.interface.commands import require
from outward.interface.graphs import Array, Interval
from outward.interface.proofs import Obligation, Point, lies_in, met
from outward.interface.systems import (
    Aim,
    Attraction,
    Barrier,
    Face,
    Set,
    Stability,
    System,
    SystemClaim,
    Variables,
    Witness,
    crossing,
    dynamics_of,
    face_box,
    not_lipschitz,
    outside,
    zero_of,
)
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.formulas import rounded_down
from outward_trainer.lyapunov.plant.equilibrium import Flow, find_equilibrium, growth_rates
from outward_trainer.lyapunov.plant.points import draw_from_box, exact_point, jacobian, rest_point
from outward_trainer.lyapunov.plant.swarm import Swarm, Swarms, swarm_on
from outward_trainer.lyapunov.sampled.sampler import Sampler
from outward_trainer.prover.evaluator import Evaluator

WIDTHS = (1e-100, 1e100)  # of a range, beyond which the squares in a W leave float64
FINEST_WIDTH = 1e-9  # of a range, beside the size of its ends
FEW_STATES = 4  # for so many, each face gets a swarm of its own


class Problem:
    """`stated` is the user's system. `system` is the same, with the equilibrium that the search took.

    `blank` is the claim with no constants, and with the user's W or else 0. `count` is the number of states.
    A face of the region is *sealed* if no path crosses it, so that W need not be high there.
    """

    def __init__(self, stated: System, seed: int = 0) -> None:
        self.stated = self.system = stated
        self.seed = seed
        self.found: Point | None = None  # the equilibrium, if the search had to find it
        self._require_usable_ranges(names := Variables(stated))
        if stated.equilibrium is None:
            self.found = self._equilibrium(names)
            if self.found is not None:
                self.system = replace(stated, equilibrium=tuple(map(exactly, self.found)))
        self.blank = SystemClaim(self.system, self.blank_witness())
        self.blank.obligations  # noqa: B018  (a mistake in the system is reported before any search)
        self.theorem, self.dynamics = self.blank.theorem, self.blank.theorem.dynamics
        self.count = self.theorem.states

    def blank_witness(self) -> Witness:
        return Witness(self.stated.claim.function or "0")

    def for_witness(self, witness: Witness) -> "Problem":
        """The same problem, with the inputs that this witness's graph has."""
        return self

    @staticmethod
    def _require_usable_ranges(names: Variables) -> None:
        box = names.box[0]
        for name, lo, hi in zip(names.system.states, box.lo, box.hi, strict=False):
            usable = WIDTHS[0] <= hi - lo <= WIDTHS[1] and hi - lo >= FINEST_WIDTH * max(abs(lo), abs(hi))
            require(
                usable,
                f"region.{name}: the search needs a width from {WIDTHS[0]:g} to {WIDTHS[1]:g}, and at least "
                f"{FINEST_WIDTH:g} of the size of the ends; change the units or the origin of {name}",
            )

    def _equilibrium(self, names: Variables) -> Point | None:
        """For a claim with sets, the one that is nearest to where its paths must end, or else start."""
        aim = self.stated.claim
        if aim.kind == "stability":
            if _rests_at_origin(names):
                return None
            dynamics = dynamics_of(self.stated, self.blank_witness().cuts)
            given = dynamics.formula("claim.function", aim.function) if aim.function else None
            return find_equilibrium(dynamics, given)
        theorem = SystemClaim(self.stated, self.blank_witness()).theorem
        home = swarm_on(theorem, theorem.claimed_set("goal" if aim.goal else "initial"))
        near = None if home.empty else home.extent().midpoint()[: theorem.states]
        return find_equilibrium(theorem.dynamics, near=near)

    @property
    def maximises_volume(self) -> bool:
        return self.stated.claim.scope == "sublevel" or self.stated.claim.kind == "attraction"

    @property
    def scale_for_tolerance(self) -> float:
        return scale_for_tolerance(self.stated.claim)

    def as_stability(self, margin: Fraction | None = None) -> "Problem":
        """The same system, with a claim of decay on a level set: slow, unless it must outweigh a disturbance."""
        rates, part = self.decay_rates, 0.5 if self.is_restless else 0.02
        alpha = rounded_down(part * rates.min() if rates.min() > 1e-6 * rates.max() > 0 else 1e-3, 2)
        aim = Aim("stability", alpha=alpha, margin=margin, scope="sublevel")
        centre = tuple(map(exactly, rest_point(self.dynamics)[: self.count]))
        return type(self)(replace(self.system, claim=aim, equilibrium=centre), self.seed)

    def claim(self, candidate: Candidate) -> SystemClaim:
        """For the search, whose families read the equilibrium from the system."""
        claim = SystemClaim(self.system, candidate.witness)
        if candidate.theorem:
            vars(claim)["theorem"] = candidate.theorem
        return claim

    def as_stated(self, claim: SystemClaim) -> SystemClaim:
        """For the certificate, which has the same obligations but states the user's own system."""
        if self.found is None:
            return claim
        chosen = self.found if isinstance(self.theorem, Stability) else None
        return SystemClaim(self.stated, replace(claim.witness, equilibrium=chosen))

    @cached_property
    def centre(self) -> Array:
        """The rest point, in floats."""
        return np.array(rest_point(self.dynamics), float)

    @cached_property
    def half_widths(self) -> Array:
        return (self.dynamics.box.hi - self.dynamics.box.lo)[0] / 2

    @cached_property
    def slopes(self) -> Array:
        """The Jacobian of the drift at the centre."""
        flow = Flow(self.dynamics)
        return flow.slopes(flow.unit(self.centre[None, : self.count]))[0] * flow.sides[:, None] / flow.sides

    @property
    def decay_rates(self) -> Array:
        return -growth_rates(self.dynamics, self.slopes)

    @cached_property
    def noise_slopes(self) -> list[Array]:
        """The Jacobian of each column of g at the centre."""
        entries = [entry for column in self.dynamics.noise for entry in column]
        if not any(entry.varies for entry in entries):
            return []
        return list(np.nan_to_num(jacobian(self.dynamics, entries)).reshape(-1, self.count, self.count))

    @cached_property
    def kicks(self) -> Array:
        """g at the centre, as (states, noises)."""
        entries = [entry for column in self.dynamics.noise for entry in column]
        if not entries:
            return np.zeros((self.count, 0))
        return np.nan_to_num(Evaluator(self.dynamics.graph.concat(entries))(self.centre).reshape(-1, self.count).T)

    @cached_property
    def is_restless(self) -> bool:
        """Whether noise, or some value of the other inputs, moves a path that starts at the centre."""
        points = self.swarms.inside.reservoir[:256].copy()
        drift = Evaluator(self.dynamics.graph.concat(self.dynamics.drift))
        typical = np.nanmedian(np.abs(drift(points)), axis=0)
        points[:, : self.count] = self.centre[: self.count]
        return bool(self.kicks.any() or (np.abs(drift(Sampler(self.dynamics)(points))) > 1e-7 * typical).any())

    @cached_property
    def sealable(self) -> list[Face]:
        """The faces that the theorem lets a witness seal, each in the form that is easier to meet."""
        theorem, dynamics, faces = self.theorem, self.dynamics, []
        if theorem.aim.leaving == "allowed" or (isinstance(theorem, Stability) and not theorem.margin):
            return []
        for state, name in enumerate(self.system.states):
            for face in (Face(name, "lower", False), Face(name, "upper", False)):
                if not isinstance(theorem, Stability) or theorem.holds_equilibrium(face):
                    strict = not dynamics.noisy and bool(not_lipschitz([dynamics.drift[state]]))
                    faces.append(replace(face, strict=strict))
        return faces

    @cached_property
    def sealed(self) -> tuple[Face, ...]:
        """Those that no path seems to cross anywhere, whatever W is."""
        return tuple(face for face in self.sealable if not self._is_crossed(face))

    def crossing(self, face: Face) -> tuple[Set, Interval]:
        """The points from which a path may cross a face, and a box that holds them."""
        return crossing(self.dynamics, face), face_box(self.dynamics, face)

    def _is_crossed(self, face: Face) -> bool:
        crossed, box = self.crossing(face)
        if self.theorem.aim.kind == "reach-avoid":  # a path that runs along a face may never reach the goal
            crossed += zero_of(self.dynamics.drift[self.system.states.index(face.state)])
        where = Obligation.of("", box, crossed)
        points = draw_from_box(box, 512, 0.2, np.random.default_rng(0))
        return bool(met(where, Evaluator(where.terms)(points)).any())

    @property
    def _seals_in_part(self) -> bool:
        """Whether it is worth looking for faces that are crossed only where W is high."""
        return (
            self.theorem.aim.kind in ("safety", "attraction") and not self.dynamics.noisy and self.count <= FEW_STATES
        )

    @cached_property
    def face_swarms(self) -> dict[Face, Swarm]:
        """On each face that a witness may come to seal."""
        faces = self.sealable if self._seals_in_part else self.sealed
        swarms = {face: swarm_on(self.theorem, [[]], face_box(self.dynamics, face), self.seed) for face in faces}
        return {face: swarm for face, swarm in swarms.items() if not swarm.empty}

    @cached_property
    def edges(self) -> list[Swarm]:
        """On the sets where a path can fail, so that W must be high there."""
        theorem, dynamics = self.theorem, self.dynamics
        if not self._seals_in_part or not self.sealable:
            return self.swarms.edges
        crossed = [face for face in self.sealable if face not in self.sealed]
        found = [swarm_on(theorem, *self.crossing(face), self.seed) for face in crossed]
        found += [swarm_on(theorem, theorem.constraint_reached(), seed=self.seed)] if dynamics.constraints else []
        return [swarm for swarm in [*found, self.swarms.unsafe] if swarm and not swarm.empty]

    @cached_property
    def everywhere(self) -> Swarm:
        """Wherever W must not be negative: the whole region, goal and all."""
        return swarm_on(self.theorem, [[]])

    @cached_property
    def away(self) -> Swarm:
        """On the region outside the goal of a claim of attraction."""
        assert isinstance(self.theorem, Attraction)
        swarm = swarm_on(self.theorem, outside(self.theorem.goal), seed=self.seed)
        require(not swarm.empty, "claim.goal: found no point of the region outside it, so there is nothing to show")
        return swarm

    def adopt(self, point: Point) -> None:
        """Remember a point at which some W has failed."""
        others = [
            *self.edges,
            *self.face_swarms.values(),
            *([self.away] if self.theorem.aim.kind == "attraction" else []),
        ]
        for swarm in dict.fromkeys([self.swarms.inside, self.swarms.initial, *self.swarms.edges, *others]):
            if swarm:
                swarm.adopt(point)

    @cached_property
    def swarms(self) -> Swarms:
        swarms = Swarms(self.theorem, rest_point(self.dynamics), self.sealed, self.seed)
        require(not swarms.inside.empty, "found no point of the region outside the goal and the unsafe set")
        require(not (swarms.initial and swarms.initial.empty), "claim.initial: found no point of it in the region")
        if self.theorem.aim.leaving == "allowed":
            require(swarms.edges, "claim.unsafe: found no point of it in the region, so nothing could fail")
        return swarms

    def exact_point_of(self, swarm: Swarm, where: Set) -> Point:
        """A point that the checker accepts as lying in the region and in a set; empty if none is found."""
        samples = [swarm.reservoir.mean(0), *swarm.reservoir[:: max(len(swarm.reservoir) // 128, 1)]]
        for sample in samples:
            decimals = 5 - np.log10(self.half_widths).astype(int)  # few may land exactly on a set that has no volume
            for nearby in (sample, np.array(list(map(round, sample.tolist(), decimals.tolist())))):
                point = exact_point(self.theorem, nearby)
                if lies_in(where, point) and self.theorem.contains(point):
                    return point
        return ()

    @cached_property
    def points(self) -> dict[str, Point]:
        """The keys of a barrier's witness that show its sets not to be empty."""
        theorem, swarms = self.theorem, self.swarms
        assert isinstance(theorem, Barrier) and swarms.initial
        points = {"start": self.exact_point_of(swarms.initial, theorem.initial)}
        if theorem.may_leave and swarms.unsafe:
            points["hazard"] = self.exact_point_of(swarms.unsafe, theorem.unsafe)
        return points


def scale_for_tolerance(aim: Aim) -> float:
    """For a W that is 1 on the boundary. Scaling changes no ratio, and makes any tolerance easy: c ≤ α·m."""
    return min(1.0, float(aim.tolerance / aim.alpha)) if aim.tolerance and aim.alpha else 1.0


def with_constants(claim: SystemClaim, witness: Witness) -> SystemClaim:
    """The claim with another witness for the same W. It keeps the graph, which is costly to derive."""
    other = SystemClaim(claim.system, witness)
    vars(other)["theorem"] = claim.theorem
    return other


def _rests_at_origin(names: Variables) -> bool:
    """A quick test, which needs no elimination: the forces are exactly zero at an origin that is inside."""
    count, box = len(names.system.states), names.box[0]
    if len(names.system.drift) != count or not ((box.lo < 0) & (box.hi > 0))[:count].all():
        return False
    forces = [names.formula(f"drift[{i}]", text) for i, text in enumerate(names.system.drift)]
    origin = Sampler(names)(np.r_[np.zeros(count), box.midpoint()[count:]])
    return not Evaluator(names.graph.concat(forces))(origin).any()
