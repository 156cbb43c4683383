"""Learns a change of coordinates and a drift; then trains a neural V, proves it, and learns from what fails."""

import time
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from outward.interface.certificates import VERSION, Certificate
from outward.interface.proofs import bounds_at
from outward.interface.systems import DEFAULT_MARGIN, Dynamics, SystemClaim
from outward_trainer.latent.fitting import Fit
from outward_trainer.latent.function import LatentFunction, Motion, draw_from_region
from outward_trainer.latent.learner import PLANT_ROUNDS, PROBES, Learner
from outward_trainer.latent.observations import Observations
from outward_trainer.latent.proving import candidate, highest_trace
from outward_trainer.latent.scoring import Comparison, evaluate
from outward_trainer.latent.settings import Settings
from outward_trainer.latent.statement import state_model
from outward_trainer.lyapunov.formulas import rounded_down, rounded_up
from outward_trainer.lyapunov.proving.obligations import Attempt, attempt
from outward_trainer.lyapunov.trained.functions import to_array
from outward_trainer.prover.budget import Budget

ROUNDS = 3
V_STEPS = 150
BOXES_FOR_TIGHT_CONSTANTS = 60_000


class NeuralLearner(Learner):
    def __init__(self, data: Observations, settings: Settings) -> None:
        super().__init__(data, settings)
        self.fit: Fit = Fit(self.data, settings)
        self._is_new = True

    def learn(self, steps: int | None, budget: Budget) -> None:
        """A model that has learned before goes on from there, with a fifth of the steps."""
        fraction, rate = (1, 0.01) if self._is_new else (5, 0.005)
        self._is_new = False
        self.fit.train(self.data, steps or self.settings.steps // fraction, budget, rate)
        for _ in range(PLANT_ROUNDS if self.settings.against == "plant" else 0):
            if not budget.left() or not self._observe_plant(budget):
                break
            self.fit.train(self.data, self.settings.steps // 10, budget, 0.003)

    def _observe_plant(self, budget: Budget) -> bool:
        """Adds transitions from where the plant breaks the present W's inequality. Returns whether it does anywhere."""
        function = self._function(budget)
        claim, comparison = next(self._claims(function)), Comparison(function.dynamics.system, self.data.system)
        y = draw_from_region(function.dynamics, function.d, PROBES, self.random)
        y[::2, function.d :] *= self.random.random((PROBES // 2, 1))
        x = evaluate(comparison.x, y)
        # A near miss counts too, since the probes are only a sample.
        rho = y[:, function.d :]
        excess = comparison.excess(claim.witness, x) + 0.15 * np.vecdot(rho @ function.falling, rho)
        if broken := bool((excess > 0).any()):
            self.observe_more(x, excess)
        return broken

    def _function(self, budget: Budget) -> LatentFunction:
        """A W that is trained for the present model."""
        model, system = self.fit.model, state_model(self.fit, self.data, self.settings)
        A, kappa = to_array(model.matrix()).astype(float), float(self.settings.exact("kappa"))
        function = LatentFunction(Dynamics(system), A, model.dimensions, kappa, self.random)
        some = self.data.take(self.random.integers(len(self.data), size=PROBES))
        y, later = self.fit.latent(some.before), self.fit.latent(some.after)
        points, rates = map(function.plant.graph.tensor, (y, (later - y) / some.dt[:, None]))
        function.train(V_STEPS, budget, Motion(points, rates, points.new_zeros(len(y), 1, y.shape[1])))
        return function

    def _claims(self, function: LatentFunction) -> Iterator[SystemClaim]:
        """The best margin first, and last the c that the tolerance allows, which is the easiest to prove."""
        system, witness = function.dynamics.system, function.witness()[0]
        blank, alpha = SystemClaim(system, witness), self.settings.exact("alpha")
        floor = float(np.nan_to_num(bounds_at(blank.theorem.LW, (Fraction(0),) * len(system.states)).lo[0]))
        m = rounded_down(0.95 * function.edge, 3)
        needed = max(function.highest, floor, 1e-4 * float(alpha * m))
        if self.settings.mode != "full" and len(function.Q):
            needed += max(highest_trace(blank, function) - floor, 0)
        most = rounded_down(max(floor, 0) + float(self.settings.exact("tolerance")) * (1 - 1e-9))
        tight = (rounded_up(np.fmin(ease * needed, float(most)), 3) for ease in (1.2, 2))
        for c in sorted({*(min(c, most) for c in tight), most}):
            margin = min(Fraction(int(m * alpha / c)), DEFAULT_MARGIN)
            stated = replace(system, claim=replace(system.claim, margin=margin))
            yield SystemClaim(stated, replace(witness, c=c, m=m if margin else Fraction(0)))

    def attempt(self, budget: Budget) -> None:
        """Each point that breaks a proof joins the training of V, for a few rounds."""
        function = self._function(budget.part(0.2))
        start = time.monotonic()
        claim = self.scored(next(self._claims(function)))
        stated = claim.system.learned
        for turn in range(ROUNDS):
            if self.is_refused(claim, function.slowest):
                return
            tried = self._prove(function, budget, settle=turn == ROUNDS - 1)
            if not (tried.setback and tried.is_broken and budget.left()) or turn == ROUNDS - 1:
                break
            function.counterexamples = np.vstack([function.counterexamples, np.array(tried.setback.point, float)])
            function.train(V_STEPS, budget.part(0.2))
            claim = self.scored(next(self._claims(function)))
        self.notes["proof_seconds"] = round(time.monotonic() - start, 3)
        if tried.setback:
            self.notes["search"] = tried.setback.describe(tried.claim.system.states)
        if tried.setback and function.slowest > -float(self.settings.exact("alpha")) / 2:
            self.notes["search"] = f"the learned drift has a mode of rate {function.slowest:.3g}, not below −α/2"
        claim = replace(tried.claim, system=replace(tried.claim.system, learned=stated))
        self.certificate = Certificate(VERSION, claim, tried.proofs, provenance=self.provenance())
        self.proved = not tried.setback

    def _prove(self, function: LatentFunction, budget: Budget, settle: bool) -> Attempt:
        """A real violation ends the attempt so that V can learn from it, unless it is time to `settle` for any c."""
        claims, V = list(self._claims(function)), function.witness()[1]
        for claim in claims:
            plan = candidate(function, claim.witness, V, self.settings.mode != "full")
            last = claim is claims[-1]
            tried = attempt(
                claim, plan, budget.part(0.5) if last else budget.part(0.25, cells=BOXES_FOR_TIGHT_CONSTANTS)
            )
            if not tried.setback or (tried.is_broken and not settle and budget.left()):
                return tried
        return attempt(claim, plan, budget, measuring=True)
