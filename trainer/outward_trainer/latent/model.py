"""The trainable transport and drift. They work on u = (x − x*)/scales, and y has unit variance on typical states."""

from itertools import pairwise

import numpy as np
import torch
from scipy.linalg import schur
from torch import Tensor, nn

from outward.interface.graphs import Array

LOG_SCALE_BOUND = 0.25
SPECTRAL_CAP = 1.0
NARROW = 16


class Network(nn.Module):
    """Tanh layers that start at almost zero."""

    def __init__(self, *sizes: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList((2 * torch.rand(a, b) - 1) / a**0.5 for a, b in pairwise(sizes))
        self.biases = nn.ParameterList(torch.rand(size) - 0.5 for size in sizes[1:-1])
        self.weights[-1].data *= 0.01

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = self.weights
        for weight, bias in zip(hidden, self.biases, strict=True):
            x = torch.addmm(bias, x, weight).tanh()
        return x @ last

    def gain(self) -> Tensor:
        """How large intervals find its Jacobian to be, if it has one hidden layer."""
        return (self.weights[0].abs() @ self.weights[1].abs()).square().sum()


class Coupling(nn.Module):
    """An invertible layer: it scales and shifts the `moved` coordinates, by networks that read only the `kept` ones.

    The checker bounds the model's diffusion over all of ρ at once, so the networks that noise passes through are small.
    """

    def __init__(self, moved: Array, noisy: Array) -> None:
        super().__init__()
        self.moved, self.kept = np.flatnonzero(moved).tolist(), np.flatnonzero(~moved).tolist()
        self.carries_noise = bool(noisy[~moved].any())
        hidden = [NARROW] if self.carries_noise else [max(64, 10 * len(self.kept))] * 2
        self.log_scale = Network(len(self.kept), NARROW, len(self.moved))
        self.shift = Network(len(self.kept), *hidden, len(self.moved))
        self.take: Tensor
        self.give: Tensor
        self.register_buffer("take", torch.eye(len(moved))[:, self.kept])
        self.register_buffer("give", torch.eye(len(moved))[self.moved])

    def forward(self, u: Tensor, undo: bool = False) -> Tensor:
        kept = u @ self.take
        scale, shift = (LOG_SCALE_BOUND * self.log_scale(kept).tanh() @ self.give).exp(), self.shift(kept) @ self.give
        return (u - shift) / scale if undo else u * scale + shift

    def looseness(self) -> Tensor:
        """A penalty for weights that would widen the checker's bounds."""
        own = self.log_scale.weights[-1].abs().sum(0).square().mean()
        return own + 50 * (self.shift.gain() + self.log_scale.gain()) if self.carries_noise else own


class LatentModel(nn.Module):
    """It starts as the linear fit u̇ = `linear`·u, in coordinates where that is a cascade from its slowest modes."""

    def __init__(
        self, linear: Array, covariance: Array, noisy: Array, dimensions: int, couplings: int, cascade: bool
    ) -> None:
        super().__init__()
        count = len(linear)
        self.dimensions = d = min(dimensions, count)
        slowest = _slowest_first(linear, d)
        mixing = np.linalg.solve(np.linalg.cholesky(slowest @ covariance @ slowest.T), slowest)
        start = mixing @ linear @ np.linalg.inv(mixing)
        pace = np.linalg.norm(start, axis=1, keepdims=True) + 1e-3 * np.abs(start).max() + 1e-30
        allowed = np.ones((count, count))
        allowed[:d, d:] = not cascade
        self.pace: Tensor
        self.allowed: Tensor
        self.register_buffer("pace", torch.tensor(pace.T).float())  # the rows of A differ a hundredfold
        self.register_buffer("allowed", torch.tensor(allowed).float())
        self.mixing, self.rows = (nn.Parameter(torch.tensor(m).float()) for m in (mixing, start / pace))
        self.reads = d if cascade else count
        self.residual = Network(self.reads, NARROW, count)
        moved = noisy if 0 < noisy.sum() < count else np.arange(count) >= count // 2
        layers = []
        for number in range(couplings if count > 1 else 0):
            layers.append(Coupling(part := ~moved if number % 2 else moved, noisy))
            noisy = noisy | part & layers[-1].carries_noise
        self.couplings = nn.ModuleList(layers)

    def transport(self, u: Tensor) -> tuple[Tensor, Tensor]:
        """T, and where the couplings take the equilibrium."""
        u = torch.cat([torch.zeros_like(u[:1]), u])
        for layer in self.couplings:
            u = layer(u)
        return (u[1:] - u[:1]) @ self.mixing.T, u[:1]

    def inverse(self, y: Tensor, origin: Tensor) -> Tensor:
        u = y @ self.mixing.inverse().T + origin
        for layer in reversed(self.couplings):
            u = layer(u, undo=True)
        return u

    def matrix(self) -> Tensor:
        return self.rows * self.allowed * self.pace.T

    def drift(self, y: Tensor) -> Tensor:
        bent = self.residual(torch.cat([torch.zeros_like(y[:1]), y])[:, : self.reads])
        return y @ self.matrix().T + (bent[1:] - bent[:1]) * self.pace

    @torch.no_grad()
    def cap_residual(self) -> None:
        for weight in self.residual.weights:
            weight /= (torch.linalg.matrix_norm(weight, 2) / SPECTRAL_CAP).clamp(min=1)


def _slowest_first(linear: Array, count: int) -> Array:
    """Orthonormal rows, of which the first `count` span the slowest modes that cut no oscillation in two."""
    modes = np.sort(np.linalg.eigvals(linear))[::-1]
    chosen = list(modes[:count])
    if chosen[-1].imag > 0 and (real := [i for i, mode in enumerate(chosen) if not mode.imag]):
        chosen[real[-1]] = chosen[-1].conjugate()
    return schur(linear.T, sort=lambda re, im: np.isclose(chosen, complex(re, im), 1e-6, 0).any())[1].T
