"""Trains the transport and the drift together, on observed transitions alone."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from outward.interface.graphs import Array
from outward.interface.systems import Dynamics
from outward_trainer.latent.adjoint import DifferentiableSolution
from outward_trainer.latent.linear_fit import Units
from outward_trainer.latent.model import Coupling, LatentModel
from outward_trainer.latent.observations import Observations
from outward_trainer.latent.settings import Settings
from outward_trainer.lyapunov.plant.lyapunov_equation import lyapunov_matrix
from outward_trainer.lyapunov.trained.functions import to_array
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.torch_graph import default_device

BATCH = 256
# Weights in the loss, beside 1 for the relative error in x.
LATENT_FIT, EACH_STATE, WHITENESS, LOOSENESS, SLOWNESS, ASCENT = 0.5, 0.02, 0.3, 0.02, 0.1, 10.0
SPARE = 0.5  # the fraction of the model's decay that the data should show too


class Fit:
    """A `LatentModel`, with the units of its inputs and the loss that trains it."""

    def __init__(self, data: Observations, settings: Settings) -> None:
        self.units = Units(data)
        linear, covariance = self.units.linear_fit(data), self.units.covariance
        dynamics = Dynamics(data.system)
        noisy = np.array([any(g[i] is not dynamics.graph.zero for g in dynamics.noise) for i in range(len(linear))])
        cascade = settings.mode != "full"
        self.model = LatentModel(linear, covariance, noisy, settings.dimensions, settings.couplings, cascade)
        self.model.to(default_device())

    def latent(self, x: Array) -> Array:
        with torch.no_grad():
            return self.model.transport(_tensor(self.units.of(x)))[0].double().cpu().numpy()

    def train(self, data: Observations, steps: int, budget: Budget, rate: float = 0.01) -> None:
        model = self.model
        before, after, dt = (
            _tensor(self.units.of(data.before)),
            _tensor(self.units.of(data.after)),
            _tensor(data.dt[:, None]),
        )
        typical = _tensor(data.typical[:, None])
        networks = [*model.couplings.parameters(), *model.residual.parameters()]
        optimiser = torch.optim.Adam([{"params": networks}, {"params": [model.mixing, model.rows]}], fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [rate, rate / 3], max(steps, 20), pct_start=0.1)
        slowest = float(np.linalg.eigvals(self.units.linear_fit(data)).real.max())
        with budget.bar("learning the model", steps) as bar:
            for _ in range(steps):
                if not budget.left():
                    break
                rows = torch.randint(len(dt), (BATCH,), device=dt.device)
                loss = self._loss(before[rows], after[rows], dt[rows], typical[rows])
                loss = loss + SLOWNESS * self._slowness(slowest)
                optimiser.zero_grad()
                loss.backward()
                if torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0, foreach=True).isfinite():
                    optimiser.step()
                    schedule.step()
                    model.cap_residual()
                if bar is not None:
                    bar.update()

    def _slowness(self, slowest: float) -> Tensor:
        """Short steps say little about slow modes, so A is kept from inventing one slower than the linear fit's."""
        rates = torch.linalg.eigvals(self.model.matrix()).real
        return ((rates - slowest) / (abs(slowest) + 1e-3 * self.model.pace.max())).relu().square().sum()

    def _ascent(self, y: Tensor, rates: Tensor) -> Tensor | float:
        """How far the data climbs a quadratic stand-in for W. A model may fit well on average and still allow that."""
        A, d = self.model.matrix(), self.model.dimensions
        P, Q = (lyapunov_matrix(to_array(block).astype(float)) for block in (A[:d, :d], A[d:, d:]))
        if P is None or Q is None:
            return 0.0
        weight = min(2 * len(A) * np.linalg.eigvalsh(Q)[0] / np.linalg.eigvalsh(P)[0], 1.0) if len(Q) else 1.0
        solution = DifferentiableSolution.apply
        form = torch.block_diag(weight * solution(A[:d, :d], P), solution(A[d:, d:], Q))
        decay = (weight * y[:, :d].square().sum(1) + y[:, d:].square().sum(1)).detach()  # what the linear part promises
        ascent = ((2 * ((y @ form) * rates).sum(1) + SPARE * decay) / (decay + 0.2 * decay.mean())).relu().mean()
        # Data is seldom at the ρ where η's pull raises W the most, so that worst case is taken from the model.
        pull = (self.model.drift(F.pad(y[:, :d], (0, len(Q)))) @ form)[:, d:].square().sum(1)
        return (
            ascent + 0.03 * (pull / (0.5 * weight * y[:, :d].square().sum(1).detach() + 1e-9)).clamp(min=1).log().mean()
        )

    def _loss(self, before: Tensor, after: Tensor, dt: Tensor, typical: Tensor) -> Tensor:
        """The fit counts in both coordinates: T alone could hide an error in y, but not in x."""
        model = self.model
        both, origin = model.transport(torch.cat([before, after]))
        y, later = both.chunk(2)
        step = model.drift(y) * dt
        y_errors, y_steps = _squares(step, later - y, dt)
        x_errors, x_steps = _squares(model.inverse(y + step, origin) - before, after - before, dt)
        loss = x_errors.sum() / x_steps.sum() + EACH_STATE * (x_errors / x_steps).mean()
        loss = loss + LATENT_FIT * y_errors.sum() / y_steps.sum()
        covariance = (y * typical).T @ y / typical.sum().clamp(min=1)
        loss = loss + WHITENESS * (covariance - torch.eye(len(covariance), device=y.device)).square().mean()
        loss = loss + LOOSENESS * sum(layer.looseness() for layer in model.couplings if isinstance(layer, Coupling))
        return loss + ASCENT * self._ascent(y, (later - y) / dt)


def _squares(predicted: Tensor, observed: Tensor, dt: Tensor) -> tuple[Tensor, Tensor]:
    """Of the error and of the observed step, for each coordinate."""
    return ((predicted - observed).square() / dt).sum(0), (observed.square() / dt).sum(0).clamp(min=1e-30)


def _tensor(values: Array) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device=default_device())
