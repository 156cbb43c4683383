"""Trains a drift of all the states together with a quadratic W, so that the S-procedure will prove that W decays.

The states are rows u, in `Units`. The drift is f(u) = u·A + (φ(u·V + b) − φ(b))·U with φ = tanh, and W = |u·R|².
On the ellipsoid, the chord of each neuron has a slope within some distance h of a middle k. Then for any τ > 0,

    LW ≤ z·(Ã + Ãᵀ + Σ h·(τ·vvᵀ + wwᵀ/τ))·zᵀ   apart from the noise, where z = u·R,

Ã is the drift's matrix in z with each neuron at its middle slope, and v and w are a neuron's weights in and out, in z.
The loss asks for that matrix to be below −α, for W to fall along the data, and for a margin and a volume.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from outward.interface.graphs import Array
from outward_trainer.latent.linear_fit import Units
from outward_trainer.latent.observations import Observations
from outward_trainer.lyapunov.plant.lyapunov_equation import lyapunov_matrix
from outward_trainer.lyapunov.trained.descent import descend
from outward_trainer.lyapunov.trained.functions import to_array
from outward_trainer.prover.budget import Budget

BATCH = 512
NEURONS_PER_STATE, LEAST_NEURONS = 3, 16
QUANTILE = 0.999  # of each state's distance from the equilibrium, which the region holds
DECAY_CLAIMED = 0.4  # of what the linear fit allows, unless α is given
MARGIN_WANTED = 20.0
FREE_STEPS = 0.2  # the part of the training in which the drift is fitted with no regard for W
CLEAR_GROWTH = 0.5  # of the linear fit's decay. A network's slope at one point is less sure than that
# Weights in the loss, beside 1 for the squared relative error of the drift.
WHITENED_FIT, PROVABILITY, ASCENT, MARGIN, VOLUME = 0.1, 0.1, 1.0, 0.01, 0.005
SPARE_IN_MATRIX, SPARE_IN_DATA = 0.05, 0.2


class Steps(NamedTuple):
    states: Tensor
    rates: Tensor
    roots: Tensor  # of each step's length


class SectorFit(nn.Module):
    """It starts as the linear fit. Its corrections are in units of what that misses, so slow modes change slowly."""

    def __init__(self, data: Observations, kicks: Array, alpha: float | None) -> None:
        """`kicks` is Σ at the equilibrium, as (noises, states)."""
        super().__init__()
        self.units = units = Units(data)
        linear, u, rates = units.linear_fit(data).T, units.of(data.before), self._rates(data)
        count, missed = len(linear), rates - u @ linear
        self.slowest = float(np.linalg.eigvals(linear).real.max())  # the greatest real part of a mode
        self.pace = 2 * abs(self.slowest) or 1.0
        self.alpha = alpha or float(f"{DECAY_CLAIMED * self.pace:.2g}")
        self.reach = np.quantile(np.abs(u), QUANTILE, axis=0)
        form = lyapunov_matrix(linear.T, (), min(self.alpha, self.pace / 2), np.diag(self.reach**-2.0))
        variances, axes = np.linalg.eigh(missed.T @ missed / len(u) + 1e-6 * np.diag(rates.var(0) + 1e-30))

        self.linear, self.kicks, self.sides = map(_tensor, (linear, kicks / units.scales, self.reach))
        self.spread, self.whitening = (_tensor(axes * variances**power @ axes.T) for power in (0.5, -0.5))
        self.first_root = _tensor(np.diag(1 / self.reach) if form is None else np.linalg.cholesky(form))
        neurons = max(NEURONS_PER_STATE * count, LEAST_NEURONS)
        self.inward = nn.Parameter(0.6 * torch.randn(count, neurons) / count**0.5)
        self.biases, self.log_tau = nn.Parameter(0.3 * torch.randn(neurons)), nn.Parameter(torch.zeros(neurons))
        self.outward = nn.Parameter(torch.zeros(neurons, count))
        self.linear_change, self.root_change = (nn.Parameter(torch.zeros(count, count)) for _ in range(2))

    def _rates(self, data: Observations) -> Array:
        return (data.after - data.before) / self.units.scales / data.dt[:, None]

    # The model.

    def matrices(self) -> tuple[Tensor, Tensor]:
        """A and U. Half of each neuron's input is taken off again, so that a new neuron starts near its middle."""
        outward = self.outward @ self.spread
        return self.linear + self.linear_change @ self.spread - self.inward @ outward / 2, outward

    def drift(self, u: Tensor) -> Tensor:
        linear, outward = self.matrices()
        return u @ linear + (torch.addmm(self.biases, u, self.inward).tanh() - self.biases.tanh()) @ outward

    def root(self) -> Tensor:
        return self.first_root + self.first_root @ self.root_change

    # Training.

    def train_freely(self, data: Observations, steps: int, budget: Budget) -> None:
        """With nothing that forces the drift to be stable. If a mode then clearly grows, that is the `slowest`."""
        observed = self._steps(data)
        descend(self, lambda _: self._misfit(_batch(observed)), steps, 0.02, budget, steps)
        linear, outward = self.matrices()
        jacobian = to_array(linear + self.inward * (1 - self.biases.tanh() ** 2) @ outward)
        if (rate := float(np.linalg.eigvals(jacobian).real.max())) > CLEAR_GROWTH * self.pace:
            self.slowest = rate

    def train_for_proof(self, data: Observations, steps: int, budget: Budget, rate: float = 0.02) -> None:
        observed = self._steps(data)

        def loss(done: float) -> Tensor:
            batch, root = _batch(observed), self.root()
            inverse = root.inverse()
            levels = self.sides**2 / inverse.square().sum(0)  # at which the ellipsoid meets each face
            unprovable = min(1, 4 * done) * self._unprovable(root, inverse, levels.min())
            of_W = PROVABILITY * unprovable + ASCENT * self._ascent(batch, root) + self._smallness(root, levels)
            return self._misfit(batch) + of_W

        descend(self, loss, steps, rate, budget, steps)

    def _steps(self, data: Observations) -> Steps:
        return Steps(*map(_tensor, (self.units.of(data.before), self._rates(data), np.sqrt(data.dt)[:, None])))

    def _misfit(self, batch: Steps) -> Tensor:
        """The relative error is nearly all in the fast modes. The whitened one gives the slow modes a say."""
        weights = batch.roots / batch.roots.mean()
        missed = (self.drift(batch.states) - batch.rates) * weights
        relative = missed.square().sum() / (batch.rates * weights).square().sum()
        return relative + WHITENED_FIT * (missed @ self.whitening).square().mean()

    def _unprovable(self, root: Tensor, inverse: Tensor, level: Tensor) -> Tensor:
        """How far the S-procedure's matrix is above −α, beside what the neurons add to it."""
        linear, outward = self.matrices()
        inward, outward, b = inverse @ self.inward, outward @ root, self.biases
        reach = inward.norm(dim=0) * level.sqrt()
        least_slope = torch.minimum((b + reach).tanh() - b.tanh(), b.tanh() - (b - reach).tanh()) / reach
        middle, half = (1 + least_slope) / 2, (1 - least_slope) / 2
        tau = self.log_tau.exp() * ((outward.norm(dim=1) + 1e-6 * self.pace) / inward.norm(dim=0)).detach()
        uncertain = (inward * half * tau) @ inward.T + (outward.T * half / tau) @ outward
        central, identity = inverse @ linear @ root + (inward * middle) @ outward, torch.eye(len(root))
        unit = torch.linalg.cholesky_ex(uncertain.detach() + self.pace * identity).L.inverse()
        matrix = unit @ (central + central.T + uncertain + self.alpha * identity) @ unit.T
        return (torch.linalg.eigvalsh(matrix.nan_to_num()) + SPARE_IN_MATRIX).relu().sum()

    def _ascent(self, batch: Steps, root: Tensor) -> Tensor:
        """How far W falls short of its decay along the data, beyond the noise in a step, and beside it."""
        z = batch.states @ root
        heights = z.square().sum(1) + 1e-3 * z.detach().square().sum(1).mean()
        growth = 2 * (z * (batch.rates @ root)).sum(1) / heights
        noise = (2 * (z @ (self.kicks @ root).T).norm(dim=1) / batch.roots[:, 0] / heights).detach()
        excess = growth + self.alpha + SPARE_IN_DATA * self.pace - noise
        return (excess / (self.pace + noise)).relu().mean()

    def _smallness(self, root: Tensor, levels: Tensor) -> Tensor:
        """Of the margin and of the ellipsoid, in logarithms. A smooth least level lets each face pull."""
        least = levels.min().detach()
        level = least * (least / levels).pow(8).sum().pow(-1 / 8)
        floor = (self.kicks @ root).square().sum()
        lack = (MARGIN_WANTED * floor / (self.alpha * level)).clamp(min=1).log()
        log_radius = level.log() / 2 - root.slogdet()[1] / len(root)
        return MARGIN * lack - VOLUME * log_radius


def _batch(observed: Steps) -> Steps:
    rows = torch.randint(len(observed.roots), (BATCH,))
    return Steps(*(part[rows] for part in observed))


def _tensor(values: Array) -> Tensor:
    """On the CPU, as these are too small for a GPU to help."""
    return torch.tensor(values, dtype=torch.float32)
