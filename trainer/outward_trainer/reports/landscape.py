"""A system's claim as functions of float points: W, its decrease, the sets, and the bounds that follow."""

from fractions import Fraction

import numpy as np

from outward.claims.systems.stochastic import SystemClaim
from outward.claims.systems.theorems import Barrier, Set, Stability
from outward.kernel.arithmetic.rounding import Array, float_below
from outward.kernel.proof.obligation import Obligation
from outward_trainer.reports.evaluation import Clearance, Evaluator, Scalar


class Landscape:
    """A point is the states, then the ranged parameters."""

    def __init__(self, claim: SystemClaim) -> None:
        theorem, witness = claim.theorem, claim.witness
        dynamics, self.states = theorem.dynamics, len(claim.system.states)
        self.box, self.names = dynamics.box[0], [*claim.system.states, *dynamics.ranged]
        self.W, self.LW = Scalar(theorem.W), Scalar(theorem.LW)
        self.drift = Evaluator(dynamics.graph.concat(dynamics.drift))
        entries = [entry for column in dynamics.noise for entry in column]
        self.noise = Evaluator(dynamics.graph.concat(entries)) if entries else None
        sets: dict[str, Set] = {"region": [[(h, False) for h in dynamics.constraints]] if dynamics.constraints else []}
        self.centre, self.c = self.box.midpoint(), float_below(witness.c)
        self.barrier = isinstance(theorem, Barrier)
        if isinstance(theorem, Stability):
            self.centre, self.alpha = theorem.centre.midpoint()[0], float_below(theorem.alpha)
            self.levels = {"m": float_below(witness.m)} if theorem.margin and witness.m > 0 else {}
            self.ceiling = self.levels.get("m", np.inf) if theorem.sublevel else np.inf
            self.duration, self.condition = 4 / self.alpha, "LW + αW ≤ c"
            self.limit = self.c
            if self.levels and witness.c > (allowed := witness.m * theorem.alpha / theorem.margin):
                self.limit, self.condition = float_below(allowed), "LW + αW ≤ mα/margin"
        elif isinstance(theorem, Barrier):
            sets |= {"initial": theorem.initial, "goal": theorem.goal, "unsafe": theorem.unsafe}
            if len(witness.start) == len(self.centre):
                self.centre = self.inside(witness.start)
            self.levels = {"a": float_below(witness.a), "b": float_below(witness.b)} if witness.b > 0 else {}
            self.ceiling, self.alpha = self.levels.get("b", np.inf), 0.0
            self.duration = float_below(theorem.horizon) or np.inf
            self.limit = float_below(theorem.rate(witness))
            self.c, self.condition = max(self.limit, 0.0), "LW ≤ c" if theorem.horizon else "LW ≤ −ζ"
        self.sets = {name: Clearance(Obligation.of("", dynamics.box, each)) for name, each in sets.items() if each}

    def inside(self, point: tuple[Fraction, ...] | list[float]) -> Array:
        return np.asarray(np.clip([float_below(Fraction(x)) for x in point], self.box.lo, self.box.hi))

    def within(self, name: str, points: Array) -> Array:
        """A set that the claim does not give is empty, except the region, which is then the whole box."""
        found = self.sets[name](points) <= 0 if name in self.sets else np.full(points.shape[:-1], name == "region")
        return found & ((self.box.lo <= points) & (points <= self.box.hi)).all(-1) if name == "region" else found

    def slack(self, points: Array) -> Array:
        """By how much the condition on LW holds; NaN where the claim does not ask for it."""
        W, ended = self.W(points), self.within("goal", points) | self.within("unsafe", points)
        asked = self.within("region", points) & (self.ceiling >= W) & ~ended
        return np.where(asked, self.limit - self.LW(points) - self.alpha * W, np.nan)

    def around(self, centre: Array, count: int, random: np.random.Generator) -> Array:
        """Points of the box, on its faces and at every distance from `centre`."""
        far = self.box.lo + random.uniform(-0.05, 1.05, (count, len(centre))).clip(0, 1) * (self.box.hi - self.box.lo)
        near = centre + (far - centre) * 10 ** random.uniform(-3, 1, (count, 1)).clip(max=0)
        near[:, self.states :] = far[:, self.states :]
        return np.asarray(near.clip(self.box.lo, self.box.hi))

    def mean_bound(self, start: float, times: Array) -> Array:
        if self.barrier:
            return start + self.c * times
        return np.exp(-self.alpha * times) * start - self.c / self.alpha * np.expm1(-self.alpha * times)

    def risk_bound(self, start: float, times: Array) -> Array:
        level = self.levels["b" if self.barrier else "m"]
        return np.minimum((self.levels.get("a", start) + self.c * times) / level, 1.0)
