"""W = V(η) + κ·ρᵀQρ, and the training of V on violations of the exact generator."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from outward.interface.graphs import Array
from outward.interface.systems import Dynamics, Witness
from outward_trainer.lyapunov.networks import squared, tanh_network
from outward_trainer.lyapunov.plant.lyapunov_equation import lyapunov_matrix
from outward_trainer.lyapunov.trained.descent import descend
from outward_trainer.lyapunov.trained.functions import Neural, to_array
from outward_trainer.lyapunov.trained.generator import TorchPlant, ito
from outward_trainer.prover.budget import Budget

SAMPLES = 4096
ORIGIN = SAMPLES + SAMPLES // 4  # its row among the points of `_motion`
BATCH = 512
SPARE = 0.35  # the fraction of V's decay that is left unused, to keep the proof small


class Motion(NamedTuple):
    """Points of the latent space, with the drift and the columns of the noise there."""

    points: Tensor
    drift: Tensor
    noise: Tensor


def draw_from_ball(dimensions: int, count: int, random: np.random.Generator) -> Array:
    """Uniformly from the unit ball."""
    points = random.normal(size=(count, dimensions))
    points *= random.random((count, 1)) ** (1 / max(dimensions, 1)) / np.linalg.norm(points, axis=1, keepdims=True)
    return points


def draw_from_region(dynamics: Dynamics, dimensions: int, count: int, random: np.random.Generator) -> Array:
    """Uniformly from the box of η times the ball of ρ."""
    sides = dynamics.box.hi[0]
    ball = draw_from_ball(len(sides) - dimensions, count, random)
    return np.hstack([random.uniform(-1, 1, (count, dimensions)), ball]) * sides


class LatentFunction:
    """The first `d` coordinates are η, and the others ρ. `Q` includes κ, and V enters W times `level`."""

    def __init__(
        self, dynamics: Dynamics, A: Array, dimensions: int, kappa: float, random: np.random.Generator
    ) -> None:
        self.dynamics, self.plant, self.d, self.random = dynamics, TorchPlant(dynamics), dimensions, random
        d, self.alpha = dimensions, float(dynamics.system.claim.alpha or 0)
        self.sides = dynamics.box.hi[0]
        linearised = torch.func.jacrev(lambda y: self.plant.fields(y[None])[0][0])(self.plant.graph.tensor(0 * A[0]))
        self.slowest = float(np.linalg.eigvals(to_array(linearised)).real.max())
        P, Q = lyapunov_matrix(to_array(linearised)[:d, :d]), lyapunov_matrix(A[d:, d:])
        P, self.Q = np.eye(d) if P is None else P, kappa * (np.eye(len(A) - d) if Q is None else Q)
        self.falling = kappa * np.eye(len(self.Q)) - self.alpha * self.Q  # LW + αW has the term −ρᵀ·falling·ρ
        self.flattest = float(np.linalg.eigvalsh(self.Q).min(initial=np.inf))
        self.rim = self.flattest * self.sides[-1] ** 2  # the least of W where ‖ρ‖ = r
        shape = P * np.outer(self.sides[:d], self.sides[:d])
        self.V = Neural(dynamics, np.linalg.cholesky(shape * np.linalg.inv(shape).diagonal().max()).T, (16, 16))
        self.V.to(self.plant.graph.device)
        self.rate = 1 / np.linalg.eigvalsh(P)[-1]
        self.level = self.rim if len(self.Q) else float(np.linalg.eigvalsh(P)[0])  # about the least of V on a face
        self.counterexamples = np.zeros((0, len(A)))

    def worst_rho(self, eta: Array) -> Array:
        """The points above η where the terms of LW + αW in ρ are highest, if the drift is a cascade."""
        points = np.hstack([eta, np.zeros((len(eta), len(self.Q)))])
        pull = to_array(self.plant.fields(self.plant.graph.tensor(points))[0])[:, self.d :] @ self.Q
        rho = pull @ np.linalg.pinv(self.falling)
        points[:, self.d :] = rho / np.maximum(np.linalg.norm(rho, axis=1, keepdims=True) / self.sides[-1] / 0.999, 1)
        return points

    def _motion(self) -> Motion:
        points = draw_from_region(self.dynamics, self.d, SAMPLES, self.random)
        points[::2] *= 10 ** self.random.uniform(-2, 0, (SAMPLES // 2, 1))  # much is decided near the equilibrium
        points = np.concatenate([points[: SAMPLES // 4], self.worst_rho(points[:, : self.d]), 0 * points[:1]])
        tensor = self.plant.graph.tensor(np.concatenate([points, self.counterexamples.repeat(16, 0)]))
        return Motion(tensor, *self.plant.fields(tensor))

    def _parts(self, motion: Motion) -> tuple[Motion, Tensor]:
        """The motion of η, with no more noises than dimensions; and the terms of LW + αW that do not read V."""
        (y, drift, noise), d, Q = motion, self.d, self.plant.graph.tensor(self.Q)
        rest = ((y[:, d:] @ Q) * (2 * drift + self.alpha * y)[:, d:]).sum(1)
        rest = rest + ((noise[..., d:] @ Q) * noise[..., d:]).sum((1, 2))
        return Motion(y[:, :d], drift[:, :d], torch.linalg.qr(noise[..., :d]).R), rest

    def _own(self, motion: Motion) -> tuple[Tensor, Tensor]:
        """V and LV + αV, at a level of 1."""
        value, generator, _ = ito(self.V, *motion)
        return value, generator + self.alpha * value

    def train(self, steps: int, budget: Budget, observed: Motion | None = None) -> None:
        """Then choose the level of V that gives the best margin. `observed` motion has a say in it too."""
        motion, rest = self._parts(self._motion())
        self._choose_level(motion, rest, observed)
        descend(self.V, lambda _: self._loss(motion, rest), steps, 0.003, budget, patience=1)
        self._choose_level(motion, rest, observed)

    def _loss(self, motion: Motion, rest: Tensor) -> Tensor:
        """How far LW + αW passes its value at the origin, on a batch of the points."""
        rows = torch.randint(len(rest), (BATCH,), device=rest.device)
        rows[0] = ORIGIN
        value, own = self._own(Motion(*(part[rows] for part in motion)))
        total = torch.maximum(own, (1 - SPARE) * own) + rest[rows] / self.level + 0.1 * self.rate * value
        floor = total[0].detach()
        excess = ((total - 1.1 * floor) / (self.rate * (value.detach() + 1e-4) + floor)).relu()
        if not excess.any():
            return excess.sum()
        return excess.mean() + 0.1 * excess.max() + (1 - self._on_faces().min()).relu()

    def _on_faces(self, count: int = 256) -> Tensor:
        points = self.random.uniform(-1, 1, (count, self.d))
        return self.V(self.plant.graph.tensor(points / np.abs(points).max(1, keepdims=True) * self.sides[: self.d]))

    def _choose_level(self, motion: Motion, rest: Tensor, observed: Motion | None) -> None:
        """A higher V outweighs more of what η does to ρ, but raises the noise floor."""
        own = to_array(self._own(motion)[1])
        least = float(self._on_faces(16 * SAMPLES).min().detach())
        levels = self.rim / least * 2 ** np.arange(0, 12, 0.25)[:, None] if len(self.Q) else np.array([[self.level]])
        needed = (
            (levels * np.maximum(own, (1 - SPARE) * own) + to_array(rest)).max(1).clip(1e-6 * self.alpha * levels[0])
        )
        cost = np.log(needed)
        if observed:
            seen, seen_rest = self._parts(observed)
            climbs = levels * to_array(self._own(seen)[1]) + to_array(seen_rest) > needed[:, None]
            cost += 0.5 * np.log(climbs.mean(1) + 1e-3)
        best = int(cost.argmin())
        self.level = float(levels[best, 0])
        self.highest = float((self.level * own + to_array(rest)).max())  # of LW + αW, at the points tried
        self.edge = min(self.level * least, self.rim)

    def witness(self) -> tuple[Witness, str]:
        """W with no constants, and V's formula."""
        own, rho = self.V.witness(self.level), self.dynamics.system.states[self.d :]
        if not rho:
            return own, own.function
        networks = own.networks | {"latent_Q": squared(tanh_network([np.linalg.cholesky(self.Q)], [None]))}
        return Witness(f"({own.function}) + latent_Q({', '.join(rho)})", networks), own.function
