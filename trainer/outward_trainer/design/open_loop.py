"""A plant before it has a controller: its equations with the controls as inputs, and the points that it can rest at."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy  # it loads a submodule on first use

from outward.interface.certificates import exactly
from outward.interface.commands import require
from outward.interface.graphs import Array, ancestors, rational
from outward.interface.networks import Model
from outward.interface.proofs import Point
from outward.interface.systems import Face, Set, System, Variables
from outward_trainer.design.controllers import float32_inside, with_some_controller
from outward_trainer.lyapunov.formulas import substituted
from outward_trainer.lyapunov.plant.points import rest_point
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.plant.swarm import Swarm, membership, swarm_on
from outward_trainer.prover.evaluator import Evaluator

AT_REST = 1e-7  # of the drift's size over the region
CONTROL_SIZES = (1e-30, 1e30)  # of a control's range, for float32


class SetPoint(NamedTuple):
    states: Point
    controls: Array
    imbalance: float  # the drift that is left there, beside its size over the region

    @property
    def centre(self) -> Array:
        return np.array(self.states, float)


class OpenLoop:
    """A point is the states, then the other inputs. The controls are among those, as if they were parameters."""

    def __init__(self, stated: System, seed: int = 0) -> None:
        self.stated, self.seed, self.count = stated, seed, len(stated.states)
        names = Variables(with_some_controller(stated))
        self.lower, self.upper = _float32_limits(names)
        # The time from one choice of the controls to the next, if there is any.
        self.period = 1.0 if self.takes_steps else None
        if stated.sampled:
            self.period = float(names.enclosures([names.period]).midpoint()[0])
        self.problem = Problem(_opened(stated), seed)
        self.dynamics, self.box = self.problem.dynamics, self.problem.dynamics.box[0]
        self.columns = np.array([self.count + self.dynamics.ranged.index(name) for name in names.controls])
        self.sides = (self.box.hi - self.box.lo)[: self.count]
        self.reach = self.sides / 2
        noise = self.dynamics.noise[:-1] if self.takes_steps else self.dynamics.noise  # a step's last is no noise
        self.fields = [entry for column in (self.dynamics.drift, *noise) for entry in column]
        self._rims: dict[Point, Array] = {}
        self._fields = Evaluator(self.dynamics.graph.concat(self.fields))
        self._drift = Evaluator(self.dynamics.graph.concat(self.fields[: self.count]))

    @property
    def takes_steps(self) -> bool:
        """Whether `drift` is the change in one step, and each column of `noise` one standard deviation of it."""
        return self.stated.step is not None

    @property
    def needs_smooth_controls(self) -> bool:
        """A Stratonovich noise is differentiated, and so is any control that it reads."""
        noise = ancestors(self.fields[self.count :]) if self.stated.calculus == "stratonovich" else []
        return any(self.dynamics.inputs[column] in noise for column in self.columns)

    def evaluate(self, points: Array) -> Array:
        """(points, 1 + noises, states): the drift, and then each column of the noise."""
        return self._fields(points).reshape(len(points), -1, self.count)

    def motion(self, points: Array) -> tuple[Array, Array]:
        """The mean rate of change until the controls are next chosen, and the columns of the noise.

        A constant noise has one row for all points, since its entries outnumber the drift's by far.
        """
        padding = np.eye(self.count, len(self.box.lo))
        if any(entry.varies for entry in self.fields[self.count :]):
            return self.motion_by(self.evaluate, points, padding)
        drift, _ = self.motion_by(lambda points: self._drift(points)[:, None], points, padding)
        return drift, self.evaluate(points[:1])[:, 1:]

    def motion_by(self, evaluate: Callable[[Any], Any], points: Any, padding: Any) -> tuple[Any, Any]:
        """In numpy or torch. `padding` takes a change of the states to one of a point."""
        fields = evaluate(points)
        if self.period and not self.takes_steps:  # the midpoint rule
            fields = evaluate(points + self.period / 2 * fields[:, 0] @ padding)
        return fields[:, 0], fields[:, 1:]

    def others(self, count: int, random: np.random.Generator) -> Array:
        """Points whose parameters and disturbances are often at an end of their ranges."""
        fractions = random.uniform(-1, 2, (count, len(self.box.lo))).clip(0, 1)
        return self.box.lo + fractions * (self.box.hi - self.box.lo)

    def nominal(self, states: Array, controls: Array) -> Array:
        """Points with each parameter and disturbance at the middle of its range."""
        points = np.tile(self.box.midpoint(), (len(states), 1))
        points[:, : self.count], points[:, self.columns] = states, controls
        return points

    @cached_property
    def _drift_sizes(self) -> Array:
        fractions = np.random.default_rng(0).random((64, len(self.box.lo)))
        drift = self.evaluate(self.box.lo + fractions * (self.box.hi - self.box.lo))[:, 0]
        return np.median(np.abs(np.nan_to_num(drift)), axis=0) + 1e-300

    def slopes(self, rest: SetPoint) -> tuple[Array, Array]:
        """The Jacobians of the drift in the states and in the controls, by differences that stay in the box."""
        moved = np.concatenate([np.arange(self.count), self.columns])
        steps = 1e-6 * np.diag(self.box.hi - self.box.lo)[moved]
        point = self.nominal(rest.centre[None], rest.controls)
        ahead, behind = ((point + side * steps).clip(self.box.lo, self.box.hi) for side in (1, -1))
        change = (self.evaluate(ahead) - self.evaluate(behind))[:, 0] / (ahead - behind).sum(1, keepdims=True)
        slopes = np.nan_to_num(change, posinf=0, neginf=0).T
        return slopes[:, : self.count], slopes[:, self.count :]

    @property
    def _holds_origin(self) -> bool:
        return bool(((self.box.lo < 0) & (self.box.hi > 0))[: self.count].all())

    @property
    def has_meant_set_point(self) -> bool:
        return self.stated.equilibrium is not None or (self.stated.claim.kind == "stability" and self._holds_origin)

    @cached_property
    def set_points(self) -> list[SetPoint]:
        """The one that the system means, or else those nearest to where its paths start or must end."""
        lo, hi, aim = self.box.lo[: self.count], self.box.hi[: self.count], self.stated.claim
        if self.has_meant_set_point:
            if self.stated.equilibrium is not None:
                require(len(self.stated.equilibrium) == self.count, f"equilibrium: write {self.count} numbers")
            meant = rest_point(self.dynamics)[: self.count] if self.stated.equilibrium else (Fraction(0),) * self.count
            return [self._held_at(meant)]
        homes = [(lo + hi) / 2]
        if aim.kind != "stability":
            key, theorem = "goal" if aim.goal else "initial", self.problem.theorem
            swarm = swarm_on(theorem, theorem.claimed_set(key))
            require(not swarm.empty, f"claim.{key}: found no point of it in the region")
            home = _middle_of(swarm, self.count)
            homes = [home] if aim.goal else [home, *homes, *[np.zeros(self.count)] * self._holds_origin]
        found = {(rest := self._nearest_to(home)).states: rest for home in homes}.values()
        return [rest for rest in found if rest.imbalance <= AT_REST] or list(found)[:1]

    def other_ways_to_hold(self, rest: SetPoint) -> list[SetPoint]:
        """The same states, with one control moved most of the way to a limit, where that leaves the plant at rest."""
        fractions, count = np.array([0.02, 0.98])[:, None, None], len(self.columns)
        controls = np.where(
            np.eye(count, dtype=bool), self.lower + fractions * (self.upper - self.lower), rest.controls
        )
        controls = controls.reshape(-1, count)
        drift = self.evaluate(self.nominal(np.tile(rest.centre, (len(controls), 1)), controls))[:, 0]
        holding = np.abs(drift / self._drift_sizes).max(1) <= max(rest.imbalance, AT_REST)
        return [rest._replace(controls=each) for each in controls[holding]]

    def _held_at(self, states: Point) -> SetPoint:
        centre = np.array(states, float)
        _, controls, imbalance = self._balanced(centre, np.zeros(0, int))
        return SetPoint(states, controls, imbalance)

    def _nearest_to(self, home: Array) -> SetPoint:
        """In the shortest decimals that can be held as well."""
        states, _, imbalance = self._balanced(home, np.arange(self.count))
        for digits in (2, 3, 5, 8, 12):
            steps = [Fraction(10) ** (int(np.floor(np.log10(side))) - digits) for side in self.sides]
            rest = self._held_at(tuple(round(Fraction(x) / s) * s for x, s in zip(states, steps, strict=True)))
            if rest.imbalance <= max(1.1 * imbalance, AT_REST / 100):
                break
        return rest

    def _balanced(self, home: Array, free: Array) -> tuple[Array, Array, float]:
        """States and controls with the least drift. Of many, those nearest to `home` and the controls' middle."""
        start = self.nominal(home[None], (self.lower + self.upper) / 2)[0].clip(self.box.lo, self.box.hi)
        moved = np.concatenate([free, self.columns])
        lo, sides = self.box.lo[moved], (self.box.hi - self.box.lo)[moved]
        unit = wanted = (start[moved] - lo) / sides
        weights = np.where(moved < self.count, 1.0, 0.01)

        def point_at(unit: Array) -> Array:
            point = start.copy()
            point[moved] = lo + unit * sides
            return point

        def residuals(unit: Array, pull: float) -> Array:
            drift = np.nan_to_num(self.evaluate(point_at(unit)[None])[0, 0] / self._drift_sizes, nan=1e3)
            return np.concatenate([drift.clip(-1e6, 1e6), pull * weights * (unit - wanted)])

        tolerances = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-15)
        for pull in (1e-2, 1e-4, 1e-6):  # with no pull at all, a step could slide anywhere along a line of equilibria
            if np.abs(residuals(unit, 0.0)).max() <= 1e-15:
                break
            fit = scipy.optimize.least_squares(residuals, unit, bounds=(0, 1), args=(pull,), max_nfev=40, **tolerances)
            unit = wanted = fit.x
        point = point_at(unit)
        controls = np.where(np.abs(point[self.columns]) < 1e-9 * sides[len(free) :], 0.0, point[self.columns])
        return point[: self.count], controls, float(np.abs(residuals(unit, 0.0)).max())

    def is_restless(self, rest: SetPoint) -> bool:
        """Whether noise, or some value of the other inputs, moves a path from the set-point."""
        points = self.others(32, np.random.default_rng(0))
        points[:, : self.count], points[:, self.columns] = rest.centre, rest.controls
        return bool((np.abs(self.evaluate(points)) > 10 * AT_REST * self._drift_sizes).any())

    # The claim's sets.

    @cached_property
    def has_arrived(self) -> Callable[[Array], Array]:
        return membership(self.problem.theorem, self.problem.theorem.claimed_set("goal"))

    @cached_property
    def barred(self) -> Set:
        """Where V must be above its level, apart from the faces."""
        theorem = self.problem.theorem
        return theorem.claimed_set("unsafe") + (
            theorem.constraint_reached() if theorem.aim.leaving != "allowed" else []
        )

    @cached_property
    def barred_points(self) -> Array:
        theorem, swarms = self.problem.theorem, [self.problem.swarms.unsafe]
        if self.dynamics.constraints and theorem.aim.leaving != "allowed":
            swarms.append(swarm_on(theorem, theorem.constraint_reached(), seed=self.seed))
        points = np.vstack([np.zeros((0, len(self.box.lo))), *(swarm.reservoir for swarm in swarms if swarm)])
        return np.random.default_rng(0).permutation(points)

    @cached_property
    def sealable(self) -> list[Face]:
        """The faces on which the search can let W be low, where the drift points inward."""
        return list(self.problem.face_swarms) if self.period is None else []

    def rim_of_goal(self, rest: SetPoint) -> Array:
        """Points just outside the goal, in all directions from the set-point."""
        if rest.states not in self._rims:
            outer = self.problem.away.reservoir[:1024]
            inner = self.nominal(rest.centre[None], rest.controls).repeat(len(outer), 0)
            for _ in range(24):
                middle = (inner + outer) / 2
                inside = self.has_arrived(middle)[:, None]
                inner, outer = np.where(inside, middle, inner), np.where(inside, outer, middle)
            self._rims[rest.states] = outer
        return self._rims[rest.states]

    def closed(self, controller: Model, rest: SetPoint) -> System:
        """The system under a controller, for the ordinary search. It names the set-point, which spares finding it."""
        equilibrium = self.stated.equilibrium or tuple(map(exactly, rest.states))
        return replace(self.stated, controller=controller, equilibrium=equilibrium)


def _middle_of(swarm: Swarm, count: int) -> Array:
    """Of a set's extent, if the set holds that; otherwise its nearest point."""
    middle, points = swarm.extent().midpoint(), swarm.reservoir
    if not swarm.holds(middle[None])[0]:
        middle = points[(np.abs(points - middle) / (swarm.sizes + 1e-300))[:, :count].sum(1).argmin()]
    return middle[:count]


def _float32_limits(names: Variables) -> tuple[Array, Array]:
    ends = []
    for name, limits in names.limits.items():
        enclosed = names.enclosures(limits)
        low, high = float(enclosed.hi[0]), float(enclosed.lo[1])
        size = max(abs(low), abs(high))
        require(
            CONTROL_SIZES[0] <= size <= CONTROL_SIZES[1] and high - low >= 1e-4 * size,
            f"controls.{name}: a float32 controller needs limits from {CONTROL_SIZES[0]:g} to {CONTROL_SIZES[1]:g} in "
            f"size, and a range of at least 0.0001 of that; change the units or the origin of {name}",
        )
        lower, upper = (
            Fraction(x) if (exact := rational(end)) is None else exact
            for end, x in zip(limits, (low, high), strict=True)
        )
        ends.append((float32_inside(lower, 1), float32_inside(upper, -1)))
    return np.array(ends)[:, 0], np.array(ends)[:, 1]


def _opened(stated: System) -> System:
    """The controls become ranged parameters, and each held value becomes its formula."""
    limits = {control.name: (control.lower, control.upper) for control in stated.controls or ()}
    aim = replace(stated.claim, function=None)
    opened = replace(stated, controls=None, sampled=None, parameters=stated.parameters | limits, claim=aim)
    if not (held := stated.sampled and stated.sampled.held):
        return opened

    inlined = partial(substituted, replacements={name: f"({text})" for name, text in held.items()})
    matrices = {key: getattr(stated, key) for key in ("diffusion", "forcing", "mass")}
    matrices = {key: rows and tuple(tuple(map(inlined, row)) for row in rows) for key, rows in matrices.items()}
    return replace(opened, drift=tuple(map(inlined, stated.drift)), **matrices)
