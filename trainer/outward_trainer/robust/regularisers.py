"""Terms to add to a loss."""

import torch
from torch import Tensor, nn

from outward.interface.commands import require
from outward_trainer.options import POSITIVE, require_in
from outward_trainer.robust.engines import built_in_engine
from outward_trainer.robust.intervals import Box, ValidRange
from outward_trainer.robust.layers import Normalize, clean_statistics, per_channel

LEAST_RADIUS = 1e-6  # boxes must have a width for their growth to be measured


def shi_regulariser(
    model: nn.Module, inputs: Tensor, eps: float, *, valid_range: ValidRange = (0, 1), tolerance: float = 0.5
) -> Tensor:
    """The warm-up terms of Shi et al., "Fast Certified Robust Training with Short Warmup", averaged over the ReLUs.

    One is for tightness: a layer's boxes are wider than the normalised input's by more than 1/`tolerance`. Two are
    for balance: the active and the inactive units differ by more than that factor, in their sum or their spread.
    """
    require_in(POSITIVE, "tolerance", tolerance)
    box = Box.around(inputs, max(eps, LEAST_RADIUS), valid_range)
    layers = built_in_engine(model, inputs, clean_statistics(model, inputs), 1).relu_inputs(box)
    require(layers, "Shi et al.'s regularisers need a model with a ReLU")
    normalize = next((module for module in model.modules() if isinstance(module, Normalize)), None)
    input_radius = (box.radius / per_channel(normalize.std.abs(), inputs.dim()) if normalize else box.radius).mean()

    def shortfall(ratio: Tensor) -> Tensor:
        return (1 - ratio / tolerance).relu()

    total = inputs.new_zeros(())
    for layer in layers:
        centre, radius = (part.to(inputs.dtype) for part in layer)
        total = total + shortfall(input_radius / radius.mean().clamp(min=1e-12))
        active, inactive = centre > radius, centre < -radius
        if active.any() and inactive.any():
            for size in (centre.abs(), (centre - centre.mean()).square()):
                sums = torch.stack([(size * active).sum(), (size * inactive).sum()])
                total = total + shortfall(sums.min() / sums.max().clamp(min=1e-12))
    return total / len(layers)


def l1_regulariser(model: nn.Module) -> Tensor:
    """The absolute sum of the dense and convolutional weights."""
    layers = (m for m in model.modules() if isinstance(m, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d))
    return sum((layer.weight.abs().sum() for layer in layers), torch.zeros(()))
