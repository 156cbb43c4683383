"""Runs the checker's graph in torch, so that a search or a loss sees the very function that will be checked."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from outward.interface.graphs import Array, Convolution, Gather, Linear, LinearMap, Matrix, Node, SparseMatrix
from outward_trainer.prover.evaluation import PointGraph
from outward_trainer.prover.torch_defaults import torch_defaults

# Tensors last as long as their nodes, so that the many problems of one network convert its weights once.
_TENSORS = WeakKeyDictionary[Node, dict[tuple[str, torch.dtype], Tensor]]()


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


class TorchGraph(PointGraph):
    xp = torch

    def __init__(self, targets: Sequence[Node], dtype: torch.dtype = torch.float32) -> None:
        super().__init__(targets)
        self.dtype, self.device = dtype, default_device()

    def tensor(self, values: Array) -> Tensor:
        return torch.tensor(np.ascontiguousarray(values), dtype=self.dtype, device=self.device)

    def _kept(self, node: Node, name: str, make: Callable[[], Tensor]) -> Tensor:
        tensors = _TENSORS.get(node) or _TENSORS.setdefault(node, {})
        if (name, self.dtype) not in tensors:
            with torch.inference_mode(False):
                tensors[name, self.dtype] = make()
        return tensors[name, self.dtype]

    def constant(self, node: Node, make: Callable[[], Array]) -> Tensor:
        return self._kept(node, "constant", lambda: self.tensor(make()))

    def gathered(self, node: Gather, x: Tensor) -> Tensor:
        return x.index_select(1, self._kept(node, "indices", lambda: torch.tensor(node.indices, device=self.device)))

    def linear_part(self, node: Linear, x: Tensor) -> Tensor:
        """A map that torch has no faster way for runs in the checker's own code."""
        if type(node.map) is Matrix:
            weights = self._kept(node, "weights", lambda: self.tensor(node.map.weights))
            return (x.reshape(-1, node.map.fan_in) @ weights).reshape(len(x), node.size)
        if type(node.map) is Convolution:
            return self._convolved(node, node.map, x).reshape(len(x), node.size)
        if type(sparse := node.map) is SparseMatrix:
            sources = self._kept(node, "sources", lambda: torch.tensor(sparse.sources, device=self.device))
            targets = self._kept(node, "targets", lambda: torch.tensor(sparse.targets, device=self.device))
            products = x.index_select(1, sources) * self._kept(node, "weights", lambda: self.tensor(sparse.weights))
            return x.new_zeros(len(x), node.size).index_add(1, targets, products)
        return _CheckersMap.apply(x, node.map, False)

    def _convolved(self, node: Node, conv: Convolution, x: Tensor) -> Tensor:
        def kernel() -> Tensor:
            weights = self.tensor(conv.weights).permute(0, 4, 3, 1, 2).flatten(0, 1)
            return weights.contiguous(memory_format=torch.channels_last)

        images, (top, left, bottom, right) = x.reshape(-1, *conv.in_shape).permute(0, 3, 1, 2), conv.pads
        if (top, left) != (bottom, right):
            images, top, left = F.pad(images, (left, right, top, bottom)), 0, 0
        weights = self._kept(node, "weights", kernel)
        result = F.conv2d(images, weights, None, conv.strides, (top, left), conv.dilations, len(conv.weights))
        return result.permute(0, 2, 3, 1)


class _CheckersMap(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, map: LinearMap, transposed: bool) -> Tensor:
        ctx.map, ctx.transposed, values = map, transposed, x.detach().cpu().double().numpy()
        return torch.tensor(map.transposed(values) if transposed else map.apply(values, map.weights)).to(x)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _CheckersMap.apply(gradients[0], ctx.map, not ctx.transposed), None, None
