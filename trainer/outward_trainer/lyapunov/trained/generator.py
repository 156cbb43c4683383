"""A system's drift and noise in torch, and the exact generator of a function by autograd."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from outward.interface.steps import DiscreteDynamics
from outward.interface.systems import Dynamics
from outward_trainer.lyapunov.steps.stepper import quadrature
from outward_trainer.prover.torch_graph import TorchGraph


class Action(NamedTuple):
    value: Tensor
    generator: Tensor  # LV = ∇V·f + ½ Σ gₖᵀ(Hess V)gₖ
    variance: Tensor  # Σ (∇V·gₖ)², which the generator of a function of V needs


class TorchPlant:
    """A point is the states, then the ranged parameters."""

    def __init__(self, dynamics: Dynamics) -> None:
        self.states = len(dynamics.drift)
        entries = [*dynamics.drift, *(entry for column in dynamics.noise for entry in column)]
        self.graph = TorchGraph([dynamics.graph.concat(entries)], torch.float64)
        self.rule = quadrature(dynamics, 3) if isinstance(dynamics, DiscreteDynamics) else None

    def fields(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The Itô drift, (points, states), and the columns of the diffusion, (points, noises, states)."""
        values = self.graph(points)[0].unflatten(1, (-1, self.states))
        return values[:, 0], values[:, 1:]

    def act_on(self, function: Callable[[Tensor], Tensor], points: Tensor) -> Action:
        states, (drift, noise) = points[:, : self.states], self.fields(points)
        if self.rule is None:
            return ito(function, states, drift, noise)
        return after_step(function, states, noise, *(points.new_tensor(part) for part in self.rule))


def after_step(
    function: Callable[[Tensor], Tensor], states: Tensor, columns: Tensor, mixtures: Tensor, weights: Tensor
) -> Action:
    """In discrete time, by a quadrature rule. In place of the variance there is the mean square of the change."""
    value, later = function(states), states[:, None] + mixtures @ columns
    changes = function(later.flatten(0, 1)).unflatten(0, later.shape[:2]) - value[:, None]
    return Action(value, changes @ weights, changes.square() @ weights)


def ito(function: Callable[[Tensor], Tensor], states: Tensor, drift: Tensor, noise: Tensor) -> Action:
    """`noise` has the columns of the diffusion, as (points, noises, states)."""
    x = states.detach().requires_grad_()
    value = function(x)
    gradient = torch.autograd.grad(value.sum(), x, create_graph=True)[0]
    generator = (gradient * drift).sum(1)
    for column in noise.unbind(1):
        curvature = torch.autograd.grad(gradient, x, column, create_graph=True)[0]
        generator = generator + 0.5 * (curvature * column).sum(1)
    return Action(value, generator, (noise * gradient[:, None]).sum(2).square().sum(1))
