"""Samples of a W that reads held values and a clock."""

import numpy as np

from outward.interface.graphs import Array
from outward.interface.systems import SystemClaim
from outward_trainer.lyapunov.constants.probe import RAYS, Probe
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.sampled.sampler import Sampler


class SampledProbe(Probe):
    """The shape and the volume are those of the starts. The table covers every held value and the whole period."""

    def __init__(self, problem: Problem, claim: SystemClaim) -> None:
        super().__init__(problem, claim)
        self.held, self.clock = problem.dynamics.held_inputs, problem.dynamics.clock_input
        self.sampler = Sampler(problem.dynamics)

    def with_parameters(self, count: int) -> Array:
        return self.sampler(super().with_parameters(count))

    def points_below(self, level: float, count: int = 4 * RAYS) -> Array:
        """Starts, and the same with the clock moved on and a hold error of any size that keeps W below the level."""
        starts = self.sampler(super().points_below(level, count))
        later, random = starts.copy(), self.random
        later[:, self.clock] = random.uniform(-0.1, 1.1, len(later)).clip(0, 1)
        held = later[:, self.held].copy()
        errors = random.normal(size=held.shape) * 10 ** random.uniform(-2.5, 0, (len(held), 1))
        errors *= self.problem.half_widths[self.held]
        for _ in range(6):
            later[:, self.held] = (held + errors).clip(self.box.lo[self.held], self.box.hi[self.held])
            errors[self.W(later) > level] /= 3
        return np.vstack([starts[::4], later]).clip(self.box.lo, self.box.hi)
