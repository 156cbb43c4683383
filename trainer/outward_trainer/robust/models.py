"""The built-in networks, and their initialisation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from outward.interface.commands import require
from outward_trainer.options import one_of, require_in
from outward_trainer.robust.layers import Normalize
from outward_trainer.robust.options import MODELS


@dataclass(frozen=True)
class Architecture:
    convolutions: tuple[tuple[int, int, int], ...]  # channels, kernel, stride
    dense: tuple[int, ...]
    batch_norm: bool = False


ARCHITECTURES = {
    "mlp": Architecture((), (128, 64)),
    "cnn-small": Architecture(((16, 4, 2), (32, 4, 2)), (100,)),
    "cnn-wide": Architecture(((32, 4, 2), (64, 4, 2)), (256,)),
    "cnn-large": Architecture(((64, 4, 2), (96, 3, 2)), (384,)),
    "cnn-deep": Architecture(((16, 3, 1), (32, 4, 2), (64, 4, 2)), (384,)),
    "cnn7": Architecture(((64, 3, 1), (64, 3, 1), (128, 3, 2), (128, 3, 1), (128, 3, 1)), (512,), batch_norm=True),
}


def build_model(
    name: str,
    input_shape: Sequence[int],
    classes: int,
    mean: Sequence[float] | Tensor = (0.0,),
    std: Sequence[float] | Tensor = (1.0,),
) -> nn.Sequential:
    """A network that takes raw inputs, initialised for certified training."""
    require_in(one_of(MODELS), "model", name)
    architecture = ARCHITECTURES[name]
    require(
        not architecture.convolutions or (len(input_shape) == 3 and min(input_shape[1:]) >= 4),
        f"{name} needs images (channels, height, width) of at least 4×4 pixels, not {tuple(input_shape)}; try mlp",
    )
    layers: list[nn.Module] = [Normalize(mean, std)]
    width, *sides = input_shape
    for channels, kernel, stride in architecture.convolutions:
        layers.append(nn.Conv2d(width, channels, kernel, stride, padding=1))
        layers += [nn.BatchNorm2d(channels), nn.ReLU()] if architecture.batch_norm else [nn.ReLU()]
        width, sides = channels, [(side + 2 - kernel) // stride + 1 for side in sides]
    layers.append(nn.Flatten())
    width *= math.prod(sides)
    for units in architecture.dense:
        layers.append(nn.Linear(width, units))
        layers += [nn.BatchNorm1d(units), nn.ReLU()] if architecture.batch_norm else [nn.ReLU()]
        width = units
    model = nn.Sequential(*layers, nn.Linear(width, classes))
    initialize(model)
    return model


@torch.no_grad()
def initialize(model: nn.Module) -> None:
    """Draws all but the last affine layer anew, so that a layer and its ReLU keep a box's width on average."""
    for layer in [m for m in model.modules() if isinstance(m, nn.Linear | nn.Conv2d)][:-1]:
        layer.weight.copy_(sparse_weights(torch.ones(layer.weight.shape, dtype=torch.bool)))
        if layer.bias is not None:
            layer.bias.zero_()


def sparse_weights(preferred: Tensor) -> Tensor:
    """Random weights in the shape of `preferred`, with a few for each unit, at places where it is true if they suffice.

    With deviation √(2π)/k, a unit's k weights have an expected absolute sum of 2, and ReLU passes half. Spread over
    thousands of inputs, the same sum would let almost no signal through.
    """
    units, inputs = len(preferred), preferred[0].numel()
    k = min(4, inputs)
    values = torch.randn(units, k) * math.sqrt(2 * math.pi) / k
    places = (torch.rand(units, inputs) * preferred.flatten(1)).topk(k).indices
    return torch.zeros(units, inputs).scatter_(1, places, values).view(preferred.shape)
