"""Estimates the constants that a W supports, from the worst points that a search can find."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from outward.claims.systems.system import Witness
from outward.claims.systems.theorems import Barrier, Stability, Theorem
from outward.kernel.proof.points import Point, bounds_on, lies_in
from outward_trainer.lyapunov.candidate import exact_point, rounded_down, rounded_up
from outward_trainer.lyapunov.swarm import Swarm, Swarms
from outward_trainer.prover.torch_graph import TorchGraph


class Estimate(NamedTuple):
    witnesses: list[Witness]  # the strongest first, and then ones that are easier to prove
    plausible: bool  # whether the points that were found allow the claim
    points: dict[str, Point]  # the worst ones, under the names that a refutation uses


def estimate(theorem: Theorem, witness: Witness, swarms: Swarms) -> Estimate:
    estimator = _Estimator(theorem, witness, swarms)
    return estimator.stability(theorem) if isinstance(theorem, Stability) else estimator.barrier()


class _Estimator:
    def __init__(self, theorem: Theorem, witness: Witness, swarms: Swarms) -> None:
        self.theorem, self.witness, self.swarms = theorem, witness, swarms
        self.both, self.alone = (TorchGraph(nodes, torch.float64) for nodes in ([theorem.W, theorem.LW], [theorem.W]))
        self.points: dict[str, Point] = {}
        edges = [swarm.climb(lambda x: -self.alone(x)[0][:, 0]) for swarm in swarms.edges]
        if edges:
            least, place = max(edges, key=lambda found: found[0])
            self.edge, self.points["edge"] = -least, self._exact(place)
        else:  # the goal covers the whole boundary
            self.edge = 1e6 * float(self.alone(swarms.inside.reservoir)[0].max())
        self.edge = _finite(self.edge)

    def _exact(self, place: Tensor) -> Point:
        return exact_point(self.theorem, place.cpu().numpy())

    def _most(
        self, score: Callable[[Tensor, Tensor], Tensor], name: str = "inside", swarm: Swarm | None = None
    ) -> float:
        best, place = (swarm or self.swarms.inside).climb(lambda x: score(*(v[:, 0] for v in self.both(x))))
        self.points[name] = self._exact(place)
        return best

    def stability(self, theorem: Stability) -> Estimate:
        alpha, margin, m = float(theorem.alpha), float(theorem.margin), self.edge
        floor = _finite(float(bounds_on(theorem.LW, theorem.centre).lo[0, 0]))
        ceiling = np.inf if theorem.aim.tolerance is None else floor + float(theorem.aim.tolerance)
        negative = self._most(lambda W, LW: -W, "low") > 0
        if theorem.sublevel:  # the highest level below which the inequality holds

            def breaking(W: Tensor, LW: Tensor) -> Tensor:
                limit = (
                    (alpha * W * 0.9 / margin).clamp(max=2 * max(floor, 0) + 1e-3 * alpha * m).clamp(min=1.2 * floor)
                )
                return torch.where(LW + alpha * W > limit.clamp(max=ceiling), -W, -torch.inf)

            m = 0.99 * _finite(min(m, -self._most(breaking)))
        needed = _finite(
            self._most(lambda W, LW: torch.where((m >= W) | (not theorem.sublevel), LW + alpha * W, -torch.inf))
        )
        witnesses = []
        for shrink, share in ((0.998, 0.0), (0.99, 0.02), (0.95, 0.7)):
            level = rounded_down(shrink * m) if margin else Fraction(0)
            most = min(ceiling, float(level) * alpha / margin if margin else 2 * max(needed, 1e-3 * alpha * abs(m)))
            c = (
                0.0
                if needed <= 1e-9 * alpha * abs(m) and not share
                else 1.02 * max(needed, 0) * (1 - share) + share * most
            )
            witnesses.append(replace(self.witness, m=level, c=max(min(rounded_up(c), rounded_down(most)), Fraction(0))))
        if self.witness.networks:  # without the exact rule, a tight c only makes a huge tree
            witnesses = witnesses[1 if needed <= 1e-3 * alpha * m else 2 :]
        plausible = (
            not negative
            and (m > 0 or not margin)
            and needed <= min(ceiling, m * alpha / margin if margin else np.inf) + 1e-12 * abs(m)
        )
        fitting = [witness for witness in witnesses if witness.c >= needed - 1e-9 * alpha * abs(m)]
        return Estimate(fitting or witnesses[:1], plausible, self.points)

    def barrier(self) -> Estimate:
        theorem, swarm, b = self.theorem, self.swarms.initial, self.edge
        assert isinstance(theorem, Barrier) and swarm
        negative = self._most(lambda W, LW: -W, "low") > 0
        a = _finite(self._most(lambda W, LW: W, "initial", swarm))
        rate = _finite(self._most(lambda W, LW: torch.where(b >= W, LW, -torch.inf)), -1.0)
        samples = [swarm.reservoir.mean(0), *swarm.points[:64], *swarm.reservoir[:64]]
        start = next((p for p in map(self._exact, samples) if lies_in(theorem.initial, p) and theorem.contains(p)), ())
        horizon, allowed = float(theorem.horizon), float(1 - theorem.wanted)
        risk = (a + horizon * max(rate, 0)) / b if b > 0 else np.inf
        plausible = not negative and risk < allowed and (rate < 0 or horizon > 0)
        room = min((allowed / max(risk, 1e-12)) ** (1 / 3), 1.5) if plausible else 1.0
        witnesses = []
        for ease in (1 + 0.3 * (room - 1), 1 + 0.98 * (room - 1)):
            c = ease * max(rate, 0) + (ease - 1) * max(risk, 1e-12) * b / horizon if horizon else 0.0
            zeta = Fraction(0) if horizon else rounded_down(1e-3 * abs(rate) or 1e-9, 1)
            constants: dict[str, Any] = {
                "a": rounded_up(ease * max(a, 1e-12 * b)),
                "b": rounded_down(b / ease),
                "c": rounded_up(c * plausible),
            }
            witnesses.append(replace(self.witness, zeta=zeta, start=start, **constants))
        return Estimate(witnesses, plausible, self.points)


def _finite(value: float, default: float = 0.0) -> float:
    return value if abs(value) < 1e290 else default
