"""Learns a latent model, and looks for a certificate of it: fit, train V, prove, and learn from what fails."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction

import numpy as np
import torch

from outward import Report
from outward.interface.certificates import VERSION, Certificate, canonical
from outward.interface.commands import PathLike, cores, require
from outward.interface.proofs import bounds_at
from outward.interface.systems import DEFAULT_MARGIN, Dynamics, System, SystemClaim
from outward_trainer.files.certificates import publish, require_usable_output
from outward_trainer.latent.fitting import Fit
from outward_trainer.latent.function import LatentFunction, Motion, draw_from_region
from outward_trainer.latent.observations import Observations, observe
from outward_trainer.latent.proving import candidate, highest_trace
from outward_trainer.latent.scoring import Comparison, evaluate
from outward_trainer.latent.settings import Settings
from outward_trainer.latent.statement import state_model
from outward_trainer.latent.validation import contradiction
from outward_trainer.lyapunov.candidate import rounded_down, rounded_up
from outward_trainer.lyapunov.deadline import publish_unfinished, within, without_proofs
from outward_trainer.lyapunov.functions import to_array
from outward_trainer.lyapunov.proving import Attempt, attempt
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.torch_graph import torch_settings

ROUNDS, PLANT_ROUNDS = 3, 5
V_STEPS = 150
PROBES = 8192
BOXES_FOR_TIGHT_CONSTANTS = 60_000
CHECK_THE_DATA = (
    "the plant may not settle at this equilibrium; if it does, check --equilibrium and --sigma, "
    "and give more data, shorter time steps or more --steps"
)


def certify_latent(
    source: Observations | System | PathLike,
    output: PathLike,
    settings: Settings | None = None,
    *,
    timeout: float = 300.0,
    jobs: int | None = None,
    progress: bool = False,
) -> Report:
    """From observations, or from a system that is simulated for them. Returns the checker's report."""
    settings, budget = settings or Settings(), Budget(timeout, jobs=jobs or cores(), progress=progress)
    require_usable_output(output, *([] if isinstance(source, Observations | System) else [source]))
    learner = None
    with seeded(settings.seed):
        with within(budget):
            data = source if isinstance(source, Observations) else observe(source, seed=settings.seed)
            learner = Learner(data, settings)
            learner.learn(data, settings.steps, budget.part(0.6))
            learner.attempt(budget)
        return learner.publish(output, budget) if learner else publish_unfinished(output, None, budget)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """On one thread, as the tensors are too small to divide among threads."""
    with np.errstate(all="ignore"), torch_settings(threads=1), torch.random.fork_rng():
        torch.manual_seed(seed)
        yield


def _question(data: Observations, settings: Settings) -> str:
    """What was asked, so that a second run which times out does not replace the answer of the first."""
    digest = hashlib.sha256(f"{settings}{canonical(data.system)}".encode())
    for part in (data.before, data.after, data.dt):
        digest.update(part.tobytes())
    return digest.hexdigest()


class Learner:
    def __init__(self, data: Observations, settings: Settings) -> None:
        require(data.simulated or settings.against == "model", "only a plant's equations can give its counterexamples")
        self.settings, self.random = settings, np.random.default_rng(settings.seed)
        self.data, self.held_out = data.split()
        self.fit = Fit(self.data, settings)
        self.forget_attempt()

    def forget_attempt(self) -> None:
        self.notes: dict[str, str | float] = {}
        self.certificate: Certificate | None = None
        self.proved, self.advice = False, ""

    def learn(self, data: Observations, steps: int, budget: Budget, rate: float = 0.01) -> None:
        self.question = _question(data, self.settings)
        self.data, self.held_out = data.split()
        self.fit.train(self.data, steps, budget, rate)
        for _ in range(PLANT_ROUNDS if self.settings.against == "plant" else 0):
            if not budget.left() or not self._learn_from_plant(self.settings.steps // 10, budget):
                break

    def _learn_from_plant(self, steps: int, budget: Budget) -> bool:
        """The plant's generator only says where to observe; the model learns from those transitions."""
        function = self._function(budget)
        claim, comparison = next(self._claims(function)), Comparison(function.dynamics.system, self.data.system)
        y = draw_from_region(function.dynamics, function.d, PROBES, self.random)
        y[::2, function.d :] *= self.random.random((PROBES // 2, 1))
        x = evaluate(comparison.x, y)
        # A near miss counts too, since the probes are only a sample.
        excess = comparison.excess(claim.witness, x) + 0.15 * np.vecdot(
            y[:, function.d :] @ function.falling, y[:, function.d :]
        )
        if broken := (excess > 0).any():
            starts = np.concatenate([x, x[np.argsort(-excess)[: PROBES // 32]].repeat(8, 0)])
            self.data += observe(self.data.system, seed=int(self.random.integers(2**31)), starts=starts)
            self.fit.train(self.data, steps, budget, 0.003)
        return bool(broken)

    def _function(self, budget: Budget) -> LatentFunction:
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
        if self.settings.mode == "factorised" and len(function.Q):
            needed += max(highest_trace(blank, function) - floor, 0)
        most = rounded_down(max(floor, 0) + float(self.settings.exact("tolerance")) * (1 - 1e-9))
        tight = (rounded_up(np.fmin(ease * needed, float(most)), 3) for ease in (1.2, 2))
        for c in sorted({*(min(c, most) for c in tight), most}):
            margin = min(Fraction(int(m * alpha / c)), DEFAULT_MARGIN)
            stated = replace(system, claim=replace(system.claim, margin=margin))
            yield SystemClaim(stated, replace(witness, c=c, m=m if margin else Fraction(0)))

    def attempt(self, budget: Budget) -> None:
        """Sets `certificate`, and `proved` if its proof is whole. A model that is in doubt gets no proof at all."""
        function = self._function(budget.part(0.2))
        start = time.monotonic()
        claim = self._scored(next(self._claims(function)))
        stated = claim.system.learned
        for turn in range(ROUNDS):
            if doubt := self._doubt(function, claim):
                self.notes["search"], self.advice = doubt, CHECK_THE_DATA
                self.certificate = without_proofs(claim, self._provenance())
                return
            self.certificate = without_proofs(claim, self._provenance())
            tried = self._prove(function, budget, settle=turn == ROUNDS - 1)
            if not (tried.setback and tried.setback.real and budget.left()) or turn == ROUNDS - 1:
                break
            function.counterexamples = np.vstack([function.counterexamples, np.array(tried.setback.point, float)])
            function.train(V_STEPS, budget.part(0.2))
            claim = self._scored(next(self._claims(function)))
        self.notes["proof_seconds"] = round(time.monotonic() - start, 3)
        if tried.setback:
            self.notes["search"] = tried.setback.describe(tried.claim.system.states)
        if tried.setback and function.slowest > -float(self.settings.exact("alpha")) / 2:
            self.notes["search"] = f"the learned drift has a mode of rate {function.slowest:.3g}, not below −α/2"
        claim = replace(tried.claim, system=replace(tried.claim.system, learned=stated))
        self.certificate = Certificate(VERSION, claim, tried.proofs, provenance=self._provenance())
        self.proved = not tried.setback

    def _doubt(self, function: LatentFunction, claim: SystemClaim) -> str:
        """A large enough c gives the bare inequality to a model that repels, too."""
        if not function.slowest < 0:
            return f"the learned drift has a mode of rate {function.slowest:.3g}, so its equilibrium does not attract"
        flaw = contradiction(claim, self.data, self.held_out)
        return flaw and f"the data contradict the learned model: {flaw}"

    def _provenance(self) -> dict[str, str]:
        return {name: str(note) for name, note in self.notes.items()} | {"question": self.question}

    def publish(self, output: PathLike, budget: Budget) -> Report:
        if self.proved and self.certificate:
            return publish(output, self.certificate, budget, **self.notes)
        report = publish_unfinished(output, self.certificate, budget, **self.notes)
        return replace(report, next_step=report.next_step or self.advice)

    def _prove(self, function: LatentFunction, budget: Budget, settle: bool) -> Attempt:
        """A real violation ends the attempt so that V can learn from it, unless it is time to `settle` for any c."""
        claims, V = list(self._claims(function)), function.witness()[1]
        for claim in claims:
            plan = candidate(function, claim.witness, V, self.settings.mode == "factorised")
            last = claim is claims[-1]
            tried = attempt(
                claim, plan, budget.part(0.5) if last else budget.part(0.25, cells=BOXES_FOR_TIGHT_CONSTANTS)
            )
            if not tried.setback or (tried.setback.real and not settle and budget.left()):
                return tried
        return attempt(claim, plan, budget, measuring=True)

    def _scored(self, claim: SystemClaim) -> SystemClaim:
        system, x = claim.system, self.held_out.before
        assert system.learned
        comparison = Comparison(system, self.data.system)
        error = rounded_up(np.fmin(comparison.error(self.held_out), 1e6), 3)
        if self.data.simulated:
            inside = x[comparison.inside(evaluate(comparison.y, x))]
            self.notes["latent_drift_error"] = round(comparison.latent_error(x), 4)
            self.notes["plant_violations"] = round(float((comparison.excess(claim.witness, inside) > 0).mean()), 4)
        self.notes["drift_error"] = float(error)
        return replace(claim, system=replace(system, learned=replace(system.learned, error=error)))
