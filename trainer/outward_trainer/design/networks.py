"""What is trained: the controller, and the function V. Both read z = (x − x*)/reach, with half the region for reach."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from outward.interface.graphs import Array, Node
from outward.interface.networks import Model
from outward_trainer.design.controllers import Builder, tanh_range
from outward_trainer.design.linear import Regulator, linear_controller, squashing_at
from outward_trainer.design.open_loop import OpenLoop, SetPoint
from outward_trainer.lyapunov.networks import tanh_network
from outward_trainer.lyapunov.trained.functions import to_array
from outward_trainer.lyapunov.trained.generator import ito
from outward_trainer.prover.torch_graph import TorchGraph

LEAST_SLOPE = 0.3  # of tanh, for a gradient that leads out of saturation
FIRST_SPREAD = 1.5  # of the first layer's weights, so that its neurons bend within the region


class BentMap(nn.Module):
    """z ↦ z·linear + φ(z) − φ(0), with φ a tanh network that starts near zero."""

    def __init__(self, linear: Array, widths: Sequence[int]) -> None:
        super().__init__()
        sizes = [len(linear), *widths]
        weights = [torch.randn(a, b) / a**0.5 for a, b in pairwise(sizes)]
        self.linear = nn.Parameter(torch.tensor(linear, dtype=torch.float32))
        self.weights: Any = nn.ParameterList([FIRST_SPREAD * weights[0], *weights[1:]])
        self.biases: Any = nn.ParameterList(0.5 * torch.randn(size) for size in widths)
        self.last = nn.Parameter(0.01 * torch.randn(sizes[-1], linear.shape[1]))

    def _bend(self, z: Tensor) -> Tensor:
        for weight, bias in zip(self.weights, self.biases, strict=True):
            z = torch.addmm(bias, z, weight).tanh()
        return z @ self.last

    def _at_zero(self) -> Tensor:
        return self._bend(self.linear.new_zeros(1, len(self.linear)))

    def forward(self, z: Tensor) -> Tensor:
        return torch.addmm(self._bend(z) - self._at_zero(), z, self.linear)

    def jets(self, z: Tensor, drift: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The value, its Itô drift, and its change along each column of the noise. Forward mode is the cheapest."""
        hidden, moving, shaking = z, drift, noise
        for weight, bias in zip(self.weights, self.biases, strict=True):
            hidden = torch.addmm(bias, hidden, weight).tanh()
            slope, moving = 1 - hidden.square(), moving @ weight
            if noise.shape[1]:
                shaking = shaking @ weight
                moving = moving - hidden * shaking.square().sum(1)  # tanh″/2 = −tanh·tanh′
                shaking = shaking * slope[:, None]
            moving = moving * slope
        value = torch.addmm(hidden @ self.last - self._at_zero(), z, self.linear)
        spread = noise @ self.linear + shaking @ self.last if noise.shape[1] else noise
        return value, torch.addmm(moving @ self.last, drift, self.linear), spread

    def arrays(self, reach: Array) -> tuple[list[Array], list[Array], Array]:
        """The weights, the biases and the linear part, for inputs that are not yet divided by `reach`."""
        weights = [to_array(weight).astype(float) for weight in (*self.weights, self.last)]
        biases = [to_array(bias).astype(float) for bias in self.biases]
        weights[0], at_zero = weights[0] / reach[:, None], np.zeros(len(reach))
        for weight, bias in zip(weights, biases, strict=False):
            at_zero = np.tanh(at_zero @ weight + bias)
        return weights, [*biases, -at_zero @ weights[-1]], to_array(self.linear) / reach[:, None]


# Controllers. Each starts as a regulator.


class _Squash(torch.autograd.Function):
    """tanh. A control that is saturated the wrong way has no true gradient, so one that leads back gets a floor."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(y := x.tanh())
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        (y,), (gradient,) = ctx.saved_tensors, gradients
        return gradient * torch.maximum(1 - y.square(), LEAST_SLOPE * (gradient * y > 0))


class NeuralFeedback(nn.Module):
    """u = middle + half·tanh(bias + a bent map of z). At the set-point it gives the controls that hold it."""

    kind = "neural"

    def __init__(self, plant: OpenLoop, start: Regulator, widths: Sequence[int]) -> None:
        super().__init__()
        self.plant, self.rest = plant, start.rest
        self.bias, slope = squashing_at(plant, start.rest)
        self.steering = BentMap(-(start.gain * plant.reach).T / slope, widths)
        self.squashing: Tensor
        squashing = np.stack([self.bias, *tanh_range(plant.lower, plant.upper)])
        self.register_buffer("squashing", torch.tensor(squashing, dtype=torch.float32))

    def forward(self, z: Tensor) -> Tensor:
        bias, middle, half = self.squashing
        return middle + half * _Squash.apply(self.steering(z) + bias)

    def model(self) -> Model:
        builder, (weights, biases, linear) = Builder(self.plant.count), self.steering.arrays(self.plant.reach)
        hidden = offsets = builder.offsets(self.rest.centre)
        for weight, bias in zip(weights[:-1], biases, strict=False):
            hidden = builder.add("Tanh", builder.add("Gemm", hidden, weight, bias))
        bent = builder.add("Gemm", hidden, weights[-1], biases[-1] + self.bias)
        value = builder.add("Add", builder.add("Gemm", offsets, linear), bent)
        builder.squashed(value, self.plant.lower, self.plant.upper)
        return builder.model()


class LinearFeedback(nn.Module):
    """u = u* − gain·(x − x*), clipped to the limits."""

    kind = "linear"

    def __init__(self, plant: OpenLoop, start: Regulator) -> None:
        super().__init__()
        self.plant, self.start, self.half_ranges = plant, start, (plant.upper - plant.lower) / 2
        self.gain = nn.Parameter(torch.tensor((start.gain * plant.reach).T / self.half_ranges, dtype=torch.float32))
        self.constants: Tensor
        constants = np.stack([start.rest.controls, self.half_ranges, plant.lower, plant.upper])
        self.register_buffer("constants", torch.tensor(constants, dtype=torch.float32))

    def forward(self, z: Tensor) -> Tensor:
        at_rest, half, lower, upper = self.constants
        return (at_rest - half * (z @ self.gain)).clamp(lower, upper)

    def model(self) -> Model:
        gain = (to_array(self.gain) * self.half_ranges).T / self.plant.reach
        return linear_controller(self.plant, self.start._replace(gain=gain), self.plant.needs_smooth_controls)


# Functions.


class Action(NamedTuple):
    """With a period, each is the change until the controls are next chosen, per unit of time."""

    value: Tensor
    generator: Tensor
    variance: Tensor | float  # |gᵀ∇V|²
    speed: Tensor | float  # of which the generator is a part, by the cosine of an angle


class NeuralFunction(nn.Module):
    """V is the squared length of a bent map. So it is 0 at the set-point, and is plainly nowhere negative."""

    def __init__(self, plant: OpenLoop, start: Regulator, widths: Sequence[int]) -> None:
        super().__init__()
        self.reach = plant.reach
        self.root = BentMap(np.linalg.cholesky(start.form * plant.reach * plant.reach[:, None]), widths)

    def forward(self, z: Tensor) -> Tensor:
        return self.root(z).square().sum(1)

    def action(self, z: Tensor, drift: Tensor, noise: Tensor, period: float | None) -> Action:
        if period:
            root = self.root(z)
            later, bending, spread = self.root.jets(z + period * drift, 0 * drift, noise)
            moving = (later - root) / period
            generator = ((later + root) * moving + 2 * later * bending).sum(1)
        else:
            later, moving, spread = root, _, _ = self.root.jets(z, drift, noise)
            generator = 2 * (root * moving).sum(1)
        value = root.square().sum(1)
        speed = 2 * (value * moving.square().sum(1) + 1e-20).sqrt()
        if not noise.shape[1]:
            return Action(value, generator, 0.0, speed)
        variance = 4 * (spread * later[:, None]).sum(2).square().sum(1)
        return Action(value, generator + spread.square().sum((1, 2)), variance, speed)

    def model(self, scale: float = 1.0) -> Model:
        """From x − x* to the outputs whose squares add up to scale·V."""
        weights, biases, linear = self.root.arrays(self.reach)
        weights[-1], biases[-1] = scale**0.5 * weights[-1], scale**0.5 * biases[-1]
        return tanh_network(weights, biases, scale**0.5 * linear)


class GivenFunction(nn.Module):
    """The claim's own W, at the middle of any parameters, scaled to be 0 at `bottom` and 1 at `level`."""

    def __init__(self, plant: OpenLoop, rest: SetPoint, function: Node, bottom: float, level: float) -> None:
        super().__init__()
        self.graph, self.bottom, self.height = TorchGraph([function]), bottom, level - bottom
        self.origin = self.graph.tensor(plant.nominal(rest.centre[None], rest.controls))
        self.placing = self.graph.tensor(np.eye(plant.count, self.origin.shape[1]) * plant.reach[:, None])

    def forward(self, z: Tensor) -> Tensor:
        return ((self.graph(self.origin + z @ self.placing)[0][:, 0] - self.bottom) / self.height).clamp(min=0)

    def action(self, z: Tensor, drift: Tensor, noise: Tensor, period: float | None) -> Action:
        training = torch.is_grad_enabled()
        with torch.enable_grad():
            if period:
                value, later = self(z), z + period * drift
                _, bending, variance = ito(self, later, 0 * drift, noise)
                generator = (self(later) - value) / period + bending
            else:
                value, generator, variance = ito(self, z, drift, noise)
        if not training:
            generator, variance = generator.detach(), variance.detach()
        return Action(value.detach(), generator, variance, 0.0)
