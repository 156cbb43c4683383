"""A system's claim as functions of float points: W, its decrease, the sets, and the bounds that follow."""

import math
from fractions import Fraction
from functools import cached_property

import numpy as np

from outward.interface.graphs import Array, float_below
from outward.interface.proofs import Obligation, bounds_on
from outward.interface.steps import DiscreteBarrier
from outward.interface.systems import EVERYWHERE, Attraction, Barrier, Safety, Set, Stability, SystemClaim, Witness
from outward_trainer.lyapunov.plant.integrator import integrator_for
from outward_trainer.prover.evaluator import Clearance, Scalar


class Landscape:
    """A point is the states, then the ranged parameters and the disturbances.

    The claim's condition is that `growth` is at most `limit`, where W is from `floor` to `ceiling`.
    """

    def __init__(self, claim: SystemClaim) -> None:
        self.theorem, self.witness = theorem, witness = claim.theorem, claim.witness
        dynamics, self.states = theorem.dynamics, len(claim.system.states)
        self.box, self.names = dynamics.box[0], [*claim.system.states, *dynamics.ranged]
        self.W, self.integrator = Scalar(theorem.W), integrator_for(dynamics, seed=1)  # the starts are drawn with 0
        self.staying: Clearance | None = None  # in discrete time, nothing is asked of a step that may leave and does
        self.in_steps = claim.system.step is not None
        self.barrier, self.attraction = isinstance(theorem, Barrier), isinstance(theorem, Attraction)
        self.centre, self.c, self.alpha = self.box.midpoint(), float_below(witness.c), 0.0
        self.growth_node, self.floor, self.duration = theorem.LW, -np.inf, np.inf
        sets: dict[str, Set] = {"region": [[(h, False) for h in dynamics.constraints]] if dynamics.constraints else []}
        if isinstance(theorem, Stability):
            self._read_stability(theorem, witness)
        else:
            self.levels = {"a": float_below(witness.a), "b": float_below(witness.b)} if witness.a < witness.b else {}
            self.ceiling = self.levels.get("b", np.inf)
            if len(witness.start) == len(self.centre):
                self.centre = self.integrator.begin(self.inside(witness.start))
        if isinstance(theorem, Barrier):
            sets |= {"initial": theorem.initial, "goal": theorem.goal, "unsafe": theorem.unsafe}
            self._read_barrier(theorem, witness)
        elif isinstance(theorem, Attraction):
            sets["goal"], self.floor = theorem.goal, float_below(witness.a)
            self.limit, self.condition = float_below(-witness.zeta), "LW ≤ −ζ"
        if isinstance(theorem, DiscreteBarrier) and (staying := theorem.may_stay()) != EVERYWHERE:
            self.staying = Clearance(Obligation.of("", dynamics.box, staying))
        self.growth = Scalar(self.growth_node)
        self.sets = {name: Clearance(Obligation.of("", dynamics.box, each)) for name, each in sets.items() if each}

    def _read_stability(self, theorem: Stability, witness: Witness) -> None:
        self.centre, self.alpha = theorem.centre.midpoint()[0], float_below(theorem.alpha)
        self.levels = {"m": float_below(witness.m)} if theorem.margin and witness.m > 0 else {}
        self.ceiling = self.levels.get("m", np.inf) if theorem.sublevel else np.inf
        self.duration, self.growth_node = 4 / self.alpha, theorem.growth(witness) + theorem.alpha * theorem.W
        self.limit, self.condition = self.c, "LW + αW ≤ c"
        if self.levels and witness.c > (allowed := witness.m * theorem.alpha / theorem.margin):
            self.limit, self.condition = float_below(allowed), "LW + αW ≤ mα/margin"

    def _read_barrier(self, theorem: Barrier, witness: Witness) -> None:
        self.duration, self.limit = float_below(theorem.horizon) or np.inf, float_below(theorem.rate(witness))
        self.c, self.condition = max(self.limit, 0.0), "LW ≤ c" if theorem.horizon else "LW ≤ −ζ"
        self.growth_node = theorem.growth(witness)
        if witness.growth_rate:
            self.condition = "LW ≤ r·W + c"
        if witness.theta:
            self.condition = self.condition.replace("LW", "LθW")
        if witness.pathwise:
            self.floor = float_below(witness.a)
        if rare := witness.rare:
            self.growth_node = theorem.tilted(rare.theta) + rare.a * theorem.W
            self.condition = "LθW + a′W ≤ b′"

    @cached_property
    def W_at_rest(self) -> Fraction:
        """At least W at the equilibrium of a stability claim."""
        assert isinstance(self.theorem, Stability)
        return Fraction(min(bounds_on(self.theorem.starting, self.theorem.centre).hi.item(), self.witness.m))

    def W_at_start(self, points: Array) -> Array:
        """Under sampled control, that is just after a sample."""
        return self.W(self.integrator.begin(points.copy()))

    def inside(self, point: tuple[Fraction, ...] | list[float]) -> Array:
        return np.asarray(np.clip([float_below(Fraction(x)) for x in point], self.box.lo, self.box.hi))

    def within(self, name: str, points: Array) -> Array:
        """A set that the claim does not give is empty, except the region, which is then the whole box."""
        found = self.sets[name](points) <= 0 if name in self.sets else np.full(points.shape[:-1], name == "region")
        in_box = ((self.box.lo <= points) & (points <= self.box.hi))[..., : self.states].all(-1)
        return found & in_box if name == "region" else found

    def slack(self, points: Array) -> Array:
        """By how much the condition on LW holds; NaN where the claim does not ask for it."""
        W, ended = self.W(points), self.within("goal", points) | self.within("unsafe", points)
        asked = self.within("region", points) & (self.floor <= W) & (self.ceiling >= W) & ~(ended & self.barrier)
        asked &= self.staying(points) <= 0 if self.staying else True
        return np.where(asked, self.limit - self.growth(points), np.nan)

    def around(self, centre: Array, count: int, random: np.random.Generator) -> Array:
        """Points of the box, on its faces and at every distance from `centre`."""
        far = self.box.lo + random.uniform(-0.05, 1.05, (count, len(centre))).clip(0, 1) * (self.box.hi - self.box.lo)
        near = centre + (far - centre) * 10 ** random.uniform(-3, 1, (count, 1)).clip(max=0)
        near[:, self.states :] = far[:, self.states :]
        return np.asarray(near.clip(self.box.lo, self.box.hi))

    def mean_bound(self, start: float, times: Array) -> Array:
        if self.attraction:
            return np.maximum(start + self.limit * times, self.floor)
        if self.barrier:
            return (max(start, self.floor) + self.c * times) * (1 + float(self.witness.growth_rate or 0)) ** times
        if self.in_steps:
            return (1 - self.alpha) ** times * (start - self.c / self.alpha) + self.c / self.alpha
        return np.exp(-self.alpha * times) * start - self.c / self.alpha * np.expm1(-self.alpha * times)

    def risk_exponents(self, times: Array, at_rest: bool = False) -> Array:
        """The theorem's bound on the risk by each time, as a power of ten: a float cannot hold 10⁻⁴⁰⁰. 0 gives −inf."""
        theorem, witness = self.theorem, self.witness
        if isinstance(theorem, Stability):
            start = self.W_at_rest if at_rest else theorem.start_level(witness) or Fraction(0)
            risks = [theorem.risk(witness, start, Fraction(time)) for time in times]
        elif isinstance(theorem, Safety):
            risks = [theorem.risk_by(witness, Fraction(time)) for time in times]
        else:
            risks = [theorem.risk(witness) if isinstance(theorem, Barrier) else Fraction(0)] * len(times)
        exponents = [math.log10(r.numerator) - math.log10(r.denominator) if r > 0 else -math.inf for r in risks]
        return np.minimum(exponents, 0.0)
