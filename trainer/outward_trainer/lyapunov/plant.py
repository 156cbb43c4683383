"""A system's drift and noise in torch, and the exact generator of a function by autograd."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from outward.interface.systems import Dynamics
from outward_trainer.prover.torch_graph import TorchGraph


class Action(NamedTuple):
    value: Tensor
    generator: Tensor  # LV = ∇V·f + ½ Σ gₖᵀ(Hess V)gₖ
    variance: Tensor  # Σ (∇V·gₖ)², which the generator of a function of V needs


class Plant:
    """A point is the states, then the ranged parameters."""

    def __init__(self, dynamics: Dynamics) -> None:
        self.states = len(dynamics.drift)
        entries = [*dynamics.drift, *(entry for column in dynamics.noise for entry in column)]
        self.graph = TorchGraph([dynamics.graph.concat(entries)], torch.float64)

    def fields(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The Itô drift, (points, states), and the columns of the diffusion, (points, noises, states)."""
        values = self.graph(points)[0].unflatten(1, (-1, self.states))
        return values[:, 0], values[:, 1:]

    def act_on(self, function: Callable[[Tensor], Tensor], points: Tensor) -> Action:
        return ito(function, points[:, : self.states], *self.fields(points))


def ito(function: Callable[[Tensor], Tensor], states: Tensor, drift: Tensor, noise: Tensor) -> Action:
    x = states.detach().requires_grad_()
    value = function(x)
    gradient = torch.autograd.grad(value.sum(), x, create_graph=True)[0]
    generator = (gradient * drift).sum(1)
    for column in noise.unbind(1):
        curvature = torch.autograd.grad(gradient, x, column, create_graph=True)[0]
        generator = generator + 0.5 * (curvature * column).sum(1)
    return Action(value, generator, (noise * gradient[:, None]).sum(2).square().sum(1))
