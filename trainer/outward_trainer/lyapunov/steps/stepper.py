"""Takes steps of a discrete-time system in floating point: random ones, and those of a quadrature rule."""

from itertools import product

import numpy as np
from numpy.polynomial import hermite_e, laguerre, legendre

from outward.interface.graphs import Array
from outward.interface.steps import Cut, DiscreteDynamics, Exponential, Law, Normal
from outward_trainer.lyapunov.plant.integrator import Integrator
from outward_trainer.prover.evaluator import Evaluator

NODES = {1: 6, 2: 4, 3: 3}  # of a Gauss rule in each noise, by the number of noises


class Stepper(Integrator):
    """Time counts steps, so `dt` is always 1. A point's inputs after its disturbances are left alone."""

    switching = 0.3

    def __init__(self, dynamics: DiscreteDynamics, seed: int = 0) -> None:
        super().__init__(dynamics, seed)
        self.laws = [each.law for each in dynamics.noises]
        self.stated_inputs = self.count + len(dynamics.uncertain) + len(dynamics.disturbances)
        self.signals = slice(self.stated_inputs - len(dynamics.disturbances), self.stated_inputs)
        self.is_random = bool(self.laws)
        # With every noise as an input, the step is a plain function. Its evaluation does not mind the windows.
        drawn = DiscreteDynamics(dynamics.system, {each.name: Cut(each.law.widest) for each in dynamics.noises}, True)
        self.next = Evaluator(drawn.graph.concat(drawn.landing or []))

    def step(self, x: Array, dt: float) -> Array:
        self.disturb(x)
        self.euler_step(x, dt)
        return x

    def euler_step(self, x: Array, dt: float) -> None:
        draws = [_draws(law, self.random, len(x)) for law in self.laws]
        x[:, : self.count] = self.next(np.column_stack([x[:, : self.stated_inputs], *draws]))

    def usable_step(self, dt: float) -> float:
        return 1.0


def _draws(law: Law, random: np.random.Generator, count: int) -> Array:
    if isinstance(law, Normal):
        return random.normal(size=count)
    return random.exponential(size=count) - 1 if isinstance(law, Exponential) else random.uniform(-1, 1, count)


def quadrature(dynamics: DiscreteDynamics, most_nodes: int = 6) -> tuple[Array, Array]:
    """Points and weights for a mean over the noise. A point has a multiple of each column of `dynamics.noise`.

    The last column is the step's own change, so the state plus that mixture is where a step ends, if it is affine in
    the noise. Beyond a few noises, the rule only matches their variances.
    """
    laws = [each.law for each in dynamics.noises] if dynamics.noisy else []
    count = len(laws)
    if count > max(NODES):
        points, weights = count**0.5 * np.vstack([np.eye(count), -np.eye(count)]), np.full(2 * count, 0.5 / count)
    else:
        rules = [list(zip(*_gauss(law, min(NODES[count], most_nodes)), strict=True)) for law in laws]
        table = np.array(list(product(*rules))).reshape(-1 if count else 1, count, 2)
        points, weights = table[..., 0], table[..., 1].prod(1)
    return np.column_stack([points, np.ones(len(points))]), weights / weights.sum()


def _gauss(law: Law, nodes: int) -> tuple[Array, Array]:
    """In standard deviations from the mean."""
    if isinstance(law, Exponential):
        sizes, weights = laguerre.laggauss(nodes)
        return sizes - 1, weights
    points, weights = hermite_e.hermegauss(nodes) if isinstance(law, Normal) else legendre.leggauss(nodes)
    return points / float(law.deviation), weights
