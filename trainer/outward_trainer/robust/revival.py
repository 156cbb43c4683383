"""Gives dead units a new start. An interval loss rewards a unit for being off, and half of them would stay so."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from outward_trainer.robust.layers import evaluating
from outward_trainer.robust.models import sparse_weights

DEAD_BELOW, REVIVED_AT = 0.002, 0.2  # how often a unit is active
MOST_QUANTILE_VALUES = 1024


@torch.no_grad()
def revive(model: nn.Sequential, inputs: Tensor) -> None:
    """Draws new weights for each unit or channel that `inputs` hardly ever activate.

    The next layer's weights on it become 0, so the model's function stays all but the same.
    """
    weighted = [(index, layer) for index, layer in enumerate(model) if isinstance(layer, nn.Linear | nn.Conv2d)]
    done = 0
    with evaluating(model):
        for (index, layer), (_, following) in pairwise(weighted):
            inputs, done = model[done:index](inputs), index
            if isinstance(model[index + 1], nn.ReLU):  # a batch norm keeps its units alive
                _revive_layer(layer, following, inputs)


def _revive_layer(layer: nn.Linear | nn.Conv2d, following: nn.Linear | nn.Conv2d, inputs: Tensor) -> None:
    dead = (_by_unit(layer(inputs)) > 0).float().mean(1) < DEAD_BELOW
    if layer.bias is None or not dead.any():
        return
    varies = (_by_unit(inputs).std(1) > 0).view(1, -1, *[1] * (layer.weight.dim() - 2))
    layer.weight[dead] = sparse_weights(varies.expand_as(layer.weight[dead]).cpu()).to(layer.weight)
    layer.bias[dead] = 0
    values = _by_unit(layer(inputs))[dead]
    some = torch.randperm(values.shape[1])[:MOST_QUANTILE_VALUES]
    layer.bias[dead] = -values[:, some].quantile(1 - REVIVED_AT, 1)
    # After a Flatten, a channel is a run of the next layer's inputs.
    following.weight[:, dead.repeat_interleave(following.weight.shape[1] // len(dead))] = 0


def _by_unit(values: Tensor) -> Tensor:
    return values.transpose(0, 1).flatten(1)
