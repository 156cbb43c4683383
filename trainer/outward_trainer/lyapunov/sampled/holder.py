"""Simulates a sampled loop in floating point."""

import math
from collections.abc import Iterator

import numpy as np

from outward.interface.graphs import Array
from outward.interface.systems import Dynamics
from outward_trainer.lyapunov.plant.integrator import Integrator
from outward_trainer.lyapunov.sampled.sampler import Sampler


class HoldingIntegrator(Integrator):
    """A step of any length is cut at the samples that fall within it. All the points have one clock."""

    def __init__(self, dynamics: Dynamics, seed: int = 0) -> None:
        super().__init__(dynamics, seed)
        self.sampler, self.clock = Sampler(dynamics), dynamics.clock_input
        self.period = dynamics.enclosures([dynamics.period]).midpoint().item()
        self.stated = np.delete(self.stated, np.arange(self.sampler.held.start, self.clock + 1))

    def begin(self, x: Array) -> Array:
        return self.sampler(x)

    def _pieces(self, x: Array, dt: float) -> Iterator[float]:
        """Yields the length of each. Once the caller has moved the states, it moves the clock, and may sample."""
        while dt > 1e-9 * self.period and len(x):
            piece = min(dt, (1 - x[0, self.clock]) * self.period)
            yield piece
            dt -= piece
            x[:, self.clock] += piece / self.period
            if x[0, self.clock] > 1 - 1e-9:
                self.begin(x)

    def euler_step(self, x: Array, dt: float) -> None:
        for piece in self._pieces(x, dt):
            super().euler_step(x, piece)

    def step(self, x: Array, dt: float) -> Array:
        for piece in self._pieces(x, dt):
            super().step(x, piece)
        return x

    def usable_step(self, dt: float) -> float:
        return self.period / math.ceil(self.period / dt)
