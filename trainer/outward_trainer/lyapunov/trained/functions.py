"""Trainable functions V that are positive definite by construction, and their form in a certificate."""

from contextlib import suppress
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from outward.interface.graphs import Array
from outward.interface.systems import Dynamics, Witness
from outward_trainer.lyapunov.formulas import shifted, squares, unused_name
from outward_trainer.lyapunov.networks import tanh_network
from outward_trainer.lyapunov.plant.lyapunov_equation import lyapunov_matrix
from outward_trainer.lyapunov.plant.points import jacobian, rest_point

RIDGE = 1e-3  # a neural V is at least this much of the squared distance, in units of the region


def linearised_root(dynamics: Dynamics, alpha: float) -> Array:
    """R such that V = |R·(x - x*)/half|² solves the linearised Lyapunov equation; or I, if that is unstable."""
    n = len(dynamics.drift)
    half = (dynamics.box.hi - dynamics.box.lo)[0, :n] / 2
    entries = [*dynamics.drift, *(entry for column in dynamics.noise for entry in column)]
    A, *noises = np.nan_to_num(jacobian(dynamics, entries)).reshape(-1, n, n) * half / half[:, None]
    for rate in (alpha, 0.0):
        if (P := lyapunov_matrix(A, noises, rate)) is not None:
            with suppress(np.linalg.LinAlgError):
                return np.linalg.cholesky(P * np.linalg.inv(P).diagonal().max()).T  # V ≥ 1 on a centred box
    return np.eye(n)


class Quadratic(nn.Module):
    """V = |R·u|², with u the offset from the centre in half widths of the region. A `movable` centre is trained."""

    def __init__(self, dynamics: Dynamics, root: Array, movable: bool = False) -> None:
        super().__init__()
        self.names = dynamics.system.states[: len(root)]
        self.rest = rest_point(dynamics)[: len(root)]
        self.origin: Tensor
        self.reach: Tensor
        self.register_buffer("origin", torch.tensor(np.array(self.rest, float)))
        self.register_buffer("reach", torch.tensor((dynamics.box.hi - dynamics.box.lo)[0, : len(root)] / 2))
        self.root = nn.Parameter(torch.tensor(root))
        self.shift = nn.Parameter(torch.zeros_like(self.origin), requires_grad=movable)

    def unit(self, x: Tensor) -> Tensor:
        return (x - self.origin) / self.reach - self.shift

    def forward(self, x: Tensor) -> Tensor:
        return (self.unit(x) @ self.root.triu().T).square().sum(1)

    def offsets(self) -> list[str]:
        moved = (self.shift * self.reach).tolist()
        return shifted(self.names, [x + Fraction(f"{step:.5g}") for x, step in zip(self.rest, moved, strict=True)])

    def witness(self, scale: float = 1.0) -> Witness:
        return Witness(squares(scale**0.5 * to_array(self.root.triu() / self.reach), self.offsets()))


class Neural(Quadratic):
    """V = |R·u + φ(u) - φ(0)|² + RIDGE·|u|², with φ a tanh network and u the offset from the equilibrium."""

    def __init__(self, dynamics: Dynamics, root: Array, widths: tuple[int, ...] = (32, 32)) -> None:
        super().__init__(dynamics, root)
        sizes = [len(root), *widths, len(root)]
        self.layers: Any = nn.ModuleList(nn.Linear(a, b, dtype=torch.float64) for a, b in pairwise(sizes))
        with torch.no_grad():
            next(self.layers[-1].parameters()).mul_(0.1)
        self.name = unused_name("V", dynamics.scope)

    def features(self, u: Tensor) -> Tensor:
        for layer in self.layers[:-1]:
            u = torch.tanh(layer(u))
        return u @ self.layers[-1].weight.T

    def forward(self, x: Tensor) -> Tensor:
        u = self.unit(x)
        image = u @ self.root.T + self.features(u) - self.features(0 * u[:1])
        return image.square().sum(1) + RIDGE * u.square().sum(1)

    def witness(self, scale: float = 1.0) -> Witness:
        weights, biases = ([to_array(getattr(layer, part)) for layer in self.layers] for part in ("weight", "bias"))
        weights[0], weights[-1] = weights[0] / to_array(self.reach), scale**0.5 * weights[-1]
        biases[-1] = -(scale**0.5) * to_array(self.features(0 * self.origin[None]))[0]
        linear = scale**0.5 * to_array(self.root / self.reach).T
        model = tanh_network([weight.T for weight in weights], biases, linear)
        offsets, count = self.offsets(), len(self.names)
        outputs = " + ".join(f"{self.name}({', '.join(offsets)})[{i}]**2" for i in range(count))
        ridge = squares(np.diag((scale * RIDGE) ** 0.5 / to_array(self.reach)), offsets)
        return Witness(f"{outputs} + {ridge}", {self.name: model})


def to_array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy()
