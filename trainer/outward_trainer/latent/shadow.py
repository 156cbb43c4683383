"""An active model that serves, and a shadow that learns and takes its place only with a certificate."""

import copy
from collections import deque
from dataclasses import replace
from functools import reduce
from operator import add
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from outward import Report
from outward.interface.commands import PathLike, require
from outward.interface.systems import SystemClaim
from outward_trainer.files.certificates import require_usable_output
from outward_trainer.files.outputs import CERTIFICATE, write_output
from outward_trainer.latent.certify import Learners, seeded
from outward_trainer.latent.observations import Observations
from outward_trainer.latent.settings import Settings
from outward_trainer.lyapunov.deadline import within
from outward_trainer.options import COUNT
from outward_trainer.prover.budget import Budget


class Active(NamedTuple):
    claim: SystemClaim  # the model and its W, exactly as they were checked
    fit: object  # the same model in torch
    report: Report


class Shadow:
    """`certificate` only ever holds a file that `check` has accepted, and `active` is None until there is one."""

    def __init__(
        self, certificate: PathLike, settings: Settings | None = None, *, memory: int = 2, jobs: int | None = None
    ) -> None:
        """The shadow learns from the last `memory` batches."""
        require_usable_output(certificate)
        require(memory >= 1, "the memory must be at least 1")
        self.path, self.settings, self.jobs = Path(certificate), settings or Settings(), jobs
        self.active: Active | None = None
        self.proposal: SystemClaim | None = None  # what the last update put before the gate
        self.updates = self.swaps = 0
        self._batches: deque[Observations] = deque(maxlen=memory)
        self._learners = Learners(self.settings)

    def update(self, batch: Observations, steps: int | None = None, timeout: float = 120.0) -> Report:
        """`steps` replaces the settings' number for this update."""
        require(steps is None or COUNT.admits(steps), f"steps must be {COUNT.words}")
        budget, learners = Budget.asked(timeout, self.jobs, progress=False), self._learners
        data = reduce(add, [*self._batches, batch][-(self._batches.maxlen or 1) :])
        with seeded(self.settings.seed + self.updates), TemporaryDirectory() as folder:
            with within(budget):
                learners.run(data, steps, budget)
            self._batches.append(batch)
            learner, draft = learners.latest, Path(folder) / self.path.name
            report = learners.publish(draft, budget)
            claim = learner.certificate.claim if learner and learner.certificate else None
            assert claim is None or isinstance(claim, SystemClaim)
            self.proposal, self.updates = claim, self.updates + 1
            report = replace(report, path=str(self.path) if report else "the shadow")
            if report:
                assert learner and claim
                write_output(self.path, CERTIFICATE, draft.read_bytes())
                self.active, self.swaps = Active(claim, copy.deepcopy(learner.fit), report), self.swaps + 1
        return report
