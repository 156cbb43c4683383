"""Runs the checker's graph in torch, so that a search or a loss sees the very function that will be checked."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from outward.kernel.arithmetic.convolution import Convolution
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.nodes import (
    Apply,
    Concat,
    Constant,
    Gather,
    Input,
    Linear,
    Maximum,
    Node,
    Noise,
    Pi,
    Product,
    Sum,
    ancestors,
)
from outward_trainer.prover.torch_defaults import torch_defaults


@cache
def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def torch_settings(threads: int) -> Iterator[None]:
    """Around all of a search's use of torch."""
    previous = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch_defaults():
            yield
    finally:
        torch.set_num_threads(previous)


class TorchGraph:
    def __init__(self, targets: Sequence[Node], dtype: torch.dtype = torch.float32) -> None:
        self.targets, self.dtype, self.device = targets, dtype, default_device()
        self.nodes = ancestors(targets, lambda node: isinstance(node, Noise))
        self._data: dict[Node, Tensor] = {}
        self._biases: dict[Node, Tensor] = {}
        for node in self.nodes:
            if isinstance(node, Constant):
                self._data[node] = self.tensor(node.enclosure.midpoint()[None])
            elif isinstance(node, Gather):
                self._data[node] = torch.tensor(node.indices, device=self.device)
            elif isinstance(node, Linear):
                weights = self.tensor(node.map.weights)
                if isinstance(node.map, Convolution):
                    weights = weights.permute(0, 4, 3, 1, 2).flatten(0, 1).contiguous(memory_format=torch.channels_last)
                self._data[node] = weights
                if node.bias is not None:
                    self._biases[node] = self.tensor(node.bias)

    def tensor(self, values: Array) -> Tensor:
        return torch.tensor(np.ascontiguousarray(values), dtype=self.dtype, device=self.device)

    def __call__(self, x: Tensor) -> list[Tensor]:
        """The targets at each row of x."""
        values: dict[Node, Tensor] = {}
        for node in self.nodes:
            if isinstance(node, Input | Noise):
                values[node] = x if isinstance(node, Input) else x.new_zeros(1, node.size)
            else:
                values[node] = self.operation(node, [values[arg] for arg in node.args])
        return [values[target].expand(len(x), -1) for target in self.targets]

    def linear_part(self, node: Linear, x: Tensor) -> Tensor:
        conv, weights = node.map, self._data[node]
        if not isinstance(conv, Convolution):
            return (x.reshape(-1, conv.fan_in) @ weights).reshape(len(x), node.size)
        images, (top, left, bottom, right) = x.reshape(-1, *conv.in_shape).permute(0, 3, 1, 2), conv.pads
        if (top, left) != (bottom, right):
            images, top, left = F.pad(images, (left, right, top, bottom)), 0, 0
        result = F.conv2d(images, weights, None, conv.strides, (top, left), conv.dilations, len(conv.weights))
        return result.permute(0, 2, 3, 1).reshape(len(x), node.size)

    def operation(self, node: Node, args: list[Tensor]) -> Tensor:
        match node:
            case Constant():
                return self._data[node]
            case Pi():
                return self.tensor(np.array([[math.pi]]))
            case Linear():
                image = self.linear_part(node, args[0])
                return image + self._biases[node] if node in self._biases else image
            case Gather():
                return args[0].index_select(1, self._data[node])
            case Concat():
                rows = max(map(len, args))
                return torch.cat([arg.expand(rows, -1) for arg in args], 1)
            case Sum():
                result = args[0] if node.signs[0] > 0 else -args[0]
                for sign, arg in zip(node.signs[1:], args[1:], strict=True):
                    result = result + arg if sign > 0 else result - arg
                return result
            case Product():
                return args[0] * args[1]
            case Apply():
                return node.function.value(torch, args[0])
            case Maximum():
                return torch.maximum(args[0], args[1])
        raise TypeError(node)
