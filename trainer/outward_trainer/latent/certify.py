"""From observations to a certificate about a model of them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from outward import Report
from outward.interface.commands import PathLike
from outward.interface.systems import System
from outward_trainer.files.certificates import require_usable_output
from outward_trainer.latent.ellipsoid_learner import EllipsoidLearner
from outward_trainer.latent.learner import Learner
from outward_trainer.latent.neural_learner import NeuralLearner
from outward_trainer.latent.observations import Observations, observe
from outward_trainer.latent.settings import Settings
from outward_trainer.lyapunov.deadline import publish_unfinished, within
from outward_trainer.options import DEFAULT_SECONDS
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.torch_graph import torch_settings


def certify_latent(
    source: Observations | System | PathLike,
    output: PathLike,
    settings: Settings | None = None,
    *,
    timeout: float = DEFAULT_SECONDS,
    jobs: int | None = None,
    progress: bool = False,
) -> Report:
    """From observations, or from a system that is simulated for them. Returns the checker's report."""
    settings, budget = settings or Settings(), Budget.asked(timeout, jobs, progress)
    require_usable_output(output, *([] if isinstance(source, Observations | System) else [source]))
    learners = Learners(settings)
    with seeded(settings.seed):
        with within(budget):
            data = source if isinstance(source, Observations) else observe(source, seed=settings.seed)
            learners.run(data, None, budget)
        return learners.publish(output, budget)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """On one thread, as the tensors are too small to divide among threads."""
    with np.errstate(all="ignore"), torch_settings(threads=1), torch.random.fork_rng():
        torch.manual_seed(seed)
        yield


class Learners:
    """Tries each mode that the settings allow, until one has a proof. Each is kept, to learn on from later data."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.latest: Learner | None = None
        self._by_mode: dict[str, Learner] = {}

    def run(self, data: Observations, steps: int | None, budget: Budget) -> None:
        self.latest, modes = None, self.settings.modes(len(data.system.states))
        for mode in modes:
            if mode not in self._by_mode:
                self._by_mode[mode] = (EllipsoidLearner if mode == "ellipsoid" else NeuralLearner)(data, self.settings)
            self._by_mode[mode].forget_attempt()
            self.latest = self._by_mode[mode]
            self.latest.run(data, steps, budget if mode == modes[-1] else budget.part(0.6))
            if self.latest.proved or not budget.left():
                return

    def publish(self, output: PathLike, budget: Budget) -> Report:
        return self.latest.publish(output, budget) if self.latest else publish_unfinished(output, None, budget)
