"""What the ways of learning a model have in common: the data, the score, the doubts and the certificate."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from outward import Report
from outward.interface.certificates import Certificate, canonical
from outward.interface.commands import PathLike, require
from outward.interface.graphs import Array
from outward.interface.systems import SystemClaim
from outward_trainer.files.certificates import publish
from outward_trainer.latent.observations import Observations, observe
from outward_trainer.latent.scoring import Comparison, evaluate
from outward_trainer.latent.settings import Settings
from outward_trainer.latent.validation import contradiction
from outward_trainer.lyapunov.deadline import publish_unfinished, without_proofs
from outward_trainer.lyapunov.formulas import rounded_up
from outward_trainer.prover.budget import Budget

PLANT_ROUNDS = 5
PROBES = 8192
CHECK_THE_DATA = (
    "the plant may not settle at this equilibrium; if it does, check --equilibrium and --sigma, "
    "and give more data, shorter time steps or more --steps"
)


class Learner(ABC):
    """`certificate` is the best that there is wherever `run` was stopped, and `proved` says if its proof is whole."""

    fit: object  # the model in torch

    def __init__(self, data: Observations, settings: Settings) -> None:
        require(data.simulated or settings.against == "model", "only a plant's equations can give its counterexamples")
        self.settings, self.random = settings, np.random.default_rng(settings.seed)
        self.data, self.held_out = data.split()
        self.forget_attempt()

    def forget_attempt(self) -> None:
        self.notes: dict[str, str | float] = {}
        self.certificate: Certificate | None = None
        self.proved, self.advice = False, ""

    def run(self, data: Observations, steps: int | None, budget: Budget) -> None:
        self.question = _question(data, self.settings)
        self.data, self.held_out = data.split()
        self.learn(steps, budget.part(0.6))
        self.attempt(budget)

    @abstractmethod
    def learn(self, steps: int | None, budget: Budget) -> None:
        """Fits the model to `data`."""

    @abstractmethod
    def attempt(self, budget: Budget) -> None:
        """Sets `certificate` and `proved`. A model that is in doubt gets no proof at all."""

    def publish(self, output: PathLike, budget: Budget) -> Report:
        if self.proved and self.certificate:
            return publish(output, self.certificate, budget, **self.notes)
        report = publish_unfinished(output, self.certificate, budget, **self.notes)
        return replace(report, next_step=report.next_step or self.advice)

    def observe_more(self, x: Array, excess: Array) -> None:
        """Adds transitions from the probes `x`, and more from the worst. The plant's generator only says where."""
        starts = np.concatenate([x, x[np.argsort(-excess)[: len(x) // 32]].repeat(8, 0)])
        self.data += observe(self.data.system, seed=int(self.random.integers(2**31)), starts=starts)

    def is_refused(self, claim: SystemClaim, slowest: float) -> bool:
        """`slowest` is the greatest real part of a mode. A large c would give the bare inequality to one that grows."""
        if slowest < 0:
            flaw = contradiction(claim, self.data, self.held_out)
            doubt = flaw and f"the data contradict the learned model: {flaw}"
        else:
            doubt = f"the learned drift has a mode of rate {slowest:.3g}, so its equilibrium does not attract"
        if doubt:
            self.notes["search"], self.advice = doubt, CHECK_THE_DATA
        self.certificate = without_proofs(claim, self.provenance())
        return bool(doubt)

    def provenance(self) -> dict[str, str]:
        return {name: str(note) for name, note in self.notes.items()} | {"question": self.question}

    def scored(self, claim: SystemClaim) -> SystemClaim:
        """With the error of its drift on the held-out data. The other scores go into the notes."""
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


def _question(data: Observations, settings: Settings) -> str:
    """What was asked, so that a second run which times out does not replace the answer of the first."""
    digest = hashlib.sha256(f"{settings}{canonical(data.system)}".encode())
    for part in (data.before, data.after, data.dt):
        digest.update(part.tobytes())
    return digest.hexdigest()
