"""Learns a drift in the plant's own coordinates, and proves it stable on an ellipsoid by a sum of squares."""

import time
from dataclasses import replace
from fractions import Fraction

import numpy as np

from outward.interface.certificates import VERSION, Certificate
from outward.interface.graphs import Array
from outward.interface.systems import DEFAULT_MARGIN, Dynamics, Stability, System, SystemClaim, Witness
from outward_trainer.latent.function import draw_from_ball
from outward_trainer.latent.learner import PLANT_ROUNDS, PROBES, Learner
from outward_trainer.latent.scoring import Comparison
from outward_trainer.latent.sector_fit import FREE_STEPS, SectorFit
from outward_trainer.latent.statement import state_sector_model
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.families.ellipsoid import candidate_for_form
from outward_trainer.lyapunov.families.quadratic import quadratic_witness
from outward_trainer.lyapunov.formulas import rounded_down, rounded_up
from outward_trainer.lyapunov.plant.points import rest_point, values_at
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.proving.answers import Finisher
from outward_trainer.lyapunov.search.pursuit import Pursuit
from outward_trainer.lyapunov.trained.functions import to_array
from outward_trainer.prover.budget import Budget

SHRINKINGS = 8
NEAR_MISS = 0.1  # of the linear fit's decay


def draw_from_ellipsoid(form: Array, count: int, random: np.random.Generator) -> Array:
    """Uniformly from {yᵀ·form·y ≤ 1}."""
    return draw_from_ball(len(form), count, random) @ np.linalg.inv(np.linalg.cholesky(form))


class EllipsoidLearner(Learner):
    fit: SectorFit

    def learn(self, steps: int | None, budget: Budget) -> None:
        """From the start each time, since the region and α follow the data."""
        steps, alpha = steps or self.settings.steps, self.settings.alpha and float(self.settings.exact("alpha"))
        self.fit = SectorFit(self.data, self._kicks(), alpha or None)
        self.level = 1.0  # of the ellipsoid, over that at which it meets a face
        self.fit.train_freely(self.data, free := round(FREE_STEPS * steps) + 1, budget.part(FREE_STEPS))
        if not self.fit.slowest < 0:
            return
        self.fit.train_for_proof(self.data, max(steps - free, 1), budget)
        if self.settings.against == "plant":
            self._learn_from_plant(steps // 5 + 1, budget)

    def _learn_from_plant(self, steps: int, budget: Budget) -> None:
        """Learns from where the plant breaks the inequality. If it still does, the ellipsoid shrinks."""
        for turn in range(PLANT_ROUNDS + SHRINKINGS):
            x, excess = self._probe_plant()
            if not budget.left() or not (excess > 0).any():
                return
            if turn < PLANT_ROUNDS:
                self.observe_more(x, excess)
                self.fit.train_for_proof(self.data, steps, budget, 0.005)
            else:
                self.level *= 0.8

    def _probe_plant(self) -> tuple[Array, Array]:
        """Points of the ellipsoid, and the plant's excess at each. A near miss counts, as they are only a sample."""
        claim, form = self._promised(), self._form()
        y = draw_from_ellipsoid(form, PROBES, self.random)
        x = y + np.array(self.data.rest, float)
        excess = Comparison(claim.system, self.data.system).excess(claim.witness, x)
        return x, excess + NEAR_MISS * self.fit.pace * np.vecdot(y @ form, y)

    def _kicks(self) -> Array:
        """Σ at the equilibrium, as (noises, states)."""
        plant = Dynamics(self.data.system)
        entries, count = [entry for column in plant.noise for entry in column], len(plant.drift)
        if not entries:
            return np.zeros((0, count))
        return np.nan_to_num(values_at(entries, np.array([rest_point(plant)], float))).reshape(-1, count)

    def _form(self) -> Array:
        """W's matrix, in the plant's units. W is 1 on the ellipsoid."""
        root = to_array(self.fit.root()).astype(float)
        form = root @ root.T
        form *= (np.linalg.inv(form).diagonal() / self.fit.reach**2).max() / self.level
        return form / np.outer(self.fit.units.scales, self.fit.units.scales)

    def _promised(self) -> SystemClaim:
        """What the training aimed at: the whole ellipsoid, and a c a little above the noise floor."""
        system, form, kicks = state_sector_model(self.fit, self.data, self.settings), self._form(), self._kicks()
        witness = quadratic_witness(Stability(system, Witness("0")), form)
        c = 1.2 * np.vecdot(kicks @ form, kicks).sum() + 1e-4 * self.fit.alpha
        return SystemClaim(system, replace(witness, c=rounded_up(c), m=rounded_down(0.999)))

    def attempt(self, budget: Budget) -> None:
        start, promised = time.monotonic(), self._promised()
        assert isinstance(promised.theorem, Stability)
        found = candidate_for_form(promised.theorem, self._form(), budget.part(0.5)) if self.fit.slowest < 0 else None
        claim = self.scored(SystemClaim(_with_margin(promised.system, found), found.witness) if found else promised)
        if self.is_refused(claim, self.fit.slowest):
            return
        pursuit = Pursuit(Problem(claim.system), found, 0.0) if found else None
        if pursuit:
            pursuit.advance(budget)
        if not (pursuit and pursuit.proof):
            self.notes["search"] = "no ellipsoid was found on which W decays at the rate alpha, with a margin of 1"
            self.advice = "lower --alpha, or give more --steps, or try --mode factorised"
            return
        self.certificate = Certificate(VERSION, *pursuit.proof[:2], provenance=self.provenance())
        self.proved = True
        finisher = Finisher(pursuit.probe, pursuit.proof, pursuit.candidate)
        finisher.finish(budget.part(0.8))
        self.notes["proof_seconds"] = round(time.monotonic() - start, 3)
        self.certificate = Certificate(VERSION, *finisher.result[:2], provenance=self.provenance())


def _with_margin(system: System, found: Candidate) -> System:
    """The usual one, or as much as the constants give."""
    aim, witness = system.claim, found.witness
    assert aim.alpha
    margin = min(Fraction(int(witness.m * aim.alpha / witness.c)), DEFAULT_MARGIN) if witness.c else DEFAULT_MARGIN
    return replace(system, claim=replace(aim, margin=margin))
