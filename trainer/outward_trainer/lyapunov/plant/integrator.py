"""Moves a system's states through time, in floating point. It needs only numpy, since a report also runs it."""

import numpy as np

from outward.interface.graphs import Array
from outward.interface.steps import DiscreteDynamics
from outward.interface.systems import Dynamics
from outward_trainer.prover.evaluator import Evaluator


class Integrator:
    """Moves points in place. A point is the states, then the ranged parameters, and last the disturbances."""

    switching = 0.03  # the chance that a disturbance takes a new value at a step

    def __init__(self, dynamics: Dynamics, seed: int = 0) -> None:
        self.count, self.box, self.random = len(dynamics.drift), dynamics.box[0], np.random.default_rng(seed)
        self.signals = slice(len(dynamics.inputs) - len(dynamics.disturbances), None)
        self.drift = Evaluator(dynamics.graph.concat(dynamics.drift))
        columns = dynamics.noise if dynamics.system.step is None else dynamics.noise[:-1]  # a step's last is no noise
        entries = [entry for column in columns for entry in column]
        self.noise = Evaluator(dynamics.graph.concat(entries)) if dynamics.noisy else None
        self.is_random = dynamics.noisy
        self.stated = np.arange(len(self.box.lo))  # the inputs that a start may give

    def begin(self, x: Array) -> Array:
        """Makes points the starts of paths."""
        return x

    def kicks(self, x: Array, dt: float) -> Array | float:
        if self.noise is None:
            return 0.0
        columns = self.noise(x).reshape(len(x), -1, self.count)
        return (columns * self.random.normal(0, dt**0.5, (*columns.shape[:2], 1))).sum(1)

    def disturb(self, x: Array) -> None:
        """Each disturbance holds a value for a random time, and most often one at an end of its range."""
        lo, hi, now = self.box.lo[self.signals], self.box.hi[self.signals], x[:, self.signals]
        if now.size:
            fresh = lo + self.random.uniform(-2, 3, now.shape).clip(0, 1) * (hi - lo)
            now[:] = np.where(self.random.random(now.shape) < self.switching, fresh, now)

    def euler_step(self, x: Array, dt: float) -> None:
        x[:, : self.count] += self.drift(x) * dt + self.kicks(x, dt)

    def step(self, x: Array, dt: float) -> Array:
        """An Itô kick between two half steps of Heun's method. Euler's steps would feed energy into an oscillation."""
        states = slice(self.count)
        self.disturb(x)
        for half in range(2):
            if half:
                x[:, states] += self.kicks(x, dt)
            slope, ahead = self.drift(x), x.copy()
            ahead[:, states] += dt / 2 * slope
            x[:, states] += dt / 4 * (slope + self.drift(ahead))
        return x

    def usable_step(self, dt: float) -> float:
        """The length of a step, given the one that is wished for."""
        return dt

    def fastest_rate(self, points: Array) -> float:
        """From the Jacobians of the drift and the noise: a longer step would show the integrator, not the system."""
        count, widths = self.count, (self.box.hi - self.box.lo)[: self.count]
        steps = 1e-6 * np.eye(count, points.shape[1]) * widths[:, None]
        nearby, rates = points[:, None] + np.stack([steps, -steps])[:, None], [0.0]
        for field in filter(None, [self.drift, self.noise]):
            slopes = np.nan_to_num(np.subtract(*field(nearby)) / (2e-6 * widths[:, None]), posinf=0, neginf=0)
            radii = abs(np.linalg.eigvals(slopes.reshape(len(points), count, -1, count).swapaxes(1, 2))).max(-1)
            rates.append(radii.max() if field is self.drift else 10 * (radii**2).sum(1).max())
        speed = np.nan_to_num(np.abs(self.drift(points)) / widths, posinf=0).max()
        return float(max(*rates, speed) or 1e-3)


def integrator_for(dynamics: Dynamics, seed: int = 0) -> Integrator:
    from outward_trainer.lyapunov.sampled.holder import HoldingIntegrator
    from outward_trainer.lyapunov.steps.stepper import Stepper

    if dynamics.system.sampled:
        return HoldingIntegrator(dynamics, seed)
    return Stepper(dynamics, seed) if isinstance(dynamics, DiscreteDynamics) else Integrator(dynamics, seed)
