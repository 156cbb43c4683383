"""Turns layers into the few kinds of stage that bounds and export work on. Batch norm is folded here."""

from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from outward_trainer.robust.layers import (
    BatchNorm,
    Normalize,
    Statistics,
    UnsupportedModel,
    layers_of,
    per_channel,
)

_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.backends.mkldnn.is_available()
_IMAGES = 16  # the least batch for which torch always gives a 1×1 convolution to oneDNN
_LEAST_ROWS = 512  # with fewer, rearranging the weights costs what the product saves


@dataclass(frozen=True)
class Weighted:
    """A dense layer or a convolution."""

    weight: Tensor
    bias: Tensor | None
    convolution: nn.Conv2d | None

    def __call__(self, x: Tensor) -> Tensor:
        return self._apply(x, self.weight, self.bias)

    def linear(self, x: Tensor) -> Tensor:
        return self._apply(x, self.weight, None)

    def absolute(self, radius: Tensor) -> Tensor:
        return self._apply(radius, self.weight.abs(), None)

    def _apply(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if (c := self.convolution) is None:
            return _dense(x, weight, bias)
        return functional.conv2d(_channels_last(x), weight, bias, c.stride, c.padding, c.dilation, c.groups)


def _dense(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A large float32 product goes to oneDNN as a 1×1 convolution: torch's BLAS uses no AVX-512 on AMD's processors."""
    is_plain = x.dim() == 2 and x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if not (_HAS_AVX512 and is_plain and len(x) >= _LEAST_ROWS and len(x) % _IMAGES == 0 and weight.numel() >= 2**16):
        return functional.linear(x, weight, bias)
    images = x.reshape(_IMAGES, -1, 1, x.shape[1]).permute(0, 3, 1, 2)
    return functional.conv2d(images, weight[:, :, None, None], bias).permute(0, 2, 3, 1).reshape(len(x), -1)


def _channels_last(x: Tensor) -> Tensor:
    """With one channel `contiguous` leaves the strides ambiguous, and a centre and its radius may part ways."""
    if x.shape[1] == 1:
        return x[:, 0, :, :, None].permute(0, 3, 1, 2)
    return x.contiguous(memory_format=torch.channels_last)


@dataclass(frozen=True)
class Scaling:
    """x·scale + shift for each channel."""

    scale: Tensor
    shift: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return self.linear(x) + per_channel(self.shift, x.dim())

    def linear(self, x: Tensor) -> Tensor:
        return x * per_channel(self.scale, x.dim())

    def absolute(self, radius: Tensor) -> Tensor:
        return radius * per_channel(self.scale.abs(), radius.dim())


@dataclass(frozen=True)
class Averaging:
    """A linear map with no negative entry."""

    layer: nn.Flatten | nn.AvgPool2d

    def __call__(self, x: Tensor) -> Tensor:
        return self.layer(x)

    linear = absolute = __call__


Affine = Weighted | Scaling | Averaging
Stage = Affine | nn.ReLU | nn.MaxPool2d
_RELU = nn.ReLU()  # never in place, whatever the model's own is
_SKIPPED = (nn.Identity, nn.Dropout, nn.Dropout2d)


def folded_stages(model: nn.Module, statistics: Statistics | None = None) -> list[Stage]:
    """Differentiable in the parameters and in `statistics`; a batch norm without any uses its running ones."""
    stages: list[Stage] = []
    for layer in layers_of(model):
        if type(layer) in _SKIPPED:
            continue
        stage = _stage(layer, statistics or {})
        if isinstance(layer, BatchNorm) and stages and isinstance(before := stages[-1], Weighted):
            assert isinstance(stage, Scaling)
            weight = before.weight * stage.scale.view(-1, *[1] * (before.weight.dim() - 1))
            bias = stage.shift if before.bias is None else before.bias * stage.scale + stage.shift
            stages[-1] = replace(before, weight=weight, bias=bias)
        else:
            stages.append(stage)
    return stages


def is_stage(layer: nn.Module) -> bool:
    try:
        return type(layer) in _SKIPPED or isinstance(layer, BatchNorm) or _stage(layer, {}) is not None
    except UnsupportedModel:
        return False


def _stage(layer: nn.Module, statistics: Statistics) -> Stage:
    if type(layer) is nn.Linear:
        return Weighted(layer.weight, layer.bias, None)
    if type(layer) is nn.Conv2d and layer.padding_mode == "zeros":
        return Weighted(layer.weight, layer.bias, layer)
    if type(layer) is nn.ReLU:
        return _RELU
    if type(layer) is nn.MaxPool2d and not layer.return_indices:
        return layer
    if type(layer) is nn.Flatten and (layer.start_dim, layer.end_dim) == (1, -1):
        return Averaging(layer)
    if type(layer) is nn.AvgPool2d and layer.divisor_override is None:
        return Averaging(layer)
    if type(layer) is Normalize:
        return Scaling(1 / layer.std, -layer.mean / layer.std)
    if isinstance(layer, BatchNorm):
        mean, variance = statistics.get(layer, (layer.running_mean, layer.running_var))
        if mean is None or variance is None:
            raise UnsupportedModel("a batch norm with neither running nor given statistics")
        scale = (variance + layer.eps).rsqrt() * (layer.weight if layer.affine else 1)
        return Scaling(scale, (layer.bias if layer.affine else 0) - mean * scale)
    raise UnsupportedModel(repr(layer))


def training_stages(model: nn.Module, statistics: Statistics | None = None) -> list[Stage]:
    """The same function as `folded_stages`, arranged for speed."""
    stages = folded_stages(model, statistics)
    # Gradients leave a Flatten channels first; met there by channels-last bounds, a ReLU would run unvectorised.
    for index, (stage, after) in enumerate(pairwise(tuple(stages))):
        if stage is _RELU and isinstance(after, Averaging) and isinstance(after.layer, nn.Flatten):
            stages[index : index + 2] = after, stage
    # Cast once, not at each use. The last layer keeps its precision for the differences that margins take.
    for index, stage in enumerate(stages[:-1]):
        if isinstance(stage, Weighted) and torch.is_autocast_enabled(device := stage.weight.device.type):
            stages[index] = replace(stage, weight=stage.weight.to(torch.get_autocast_dtype(device)))
    return stages
