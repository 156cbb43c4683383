"""A relaxed network that is too large to condense: each pass goes through the graph, by the checker's own steps."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from outward.interface.commands import raise_if_late
from outward.interface.enclosures import Bounds, Linearisation, Sums
from outward.interface.graphs import Apply, Array, Node
from outward.interface.proofs import Space
from outward_trainer.prover.bounders.relaxed import Layer, Pulled, Relaxed, Target, Through
from outward_trainer.prover.torch_graph import TorchGraph


class Stepwise(Relaxed):
    """A target's `x` holds the multipliers of the terms. Arrays have one box, as the first axis that steps expect."""

    def __init__(self, space: Space, graph: TorchGraph, bounds: Bounds) -> None:
        self.middle, self.half = bounds[space.graph.input].ball()
        super().__init__(graph, np.flatnonzero(self.half[0] > 0))
        self.cut_by(space.graph.ball, bounds[space.graph.input])
        self.space, self.model = space, Linearisation(space.nodes, bounds)
        self.neurons: dict[Node, tuple[Layer, Array]] = {}  # a function's layer, and the elements in it
        for node in space.nodes:
            if isinstance(node, Apply) and node.varies:
                x = bounds[node.args[0]][0]
                if len(kept := self.add_function(space, node, x, node.function.relax(x))):
                    self.neurons[node] = self.layers[-1], kept

    @property
    def row_elements(self) -> int:
        return self.space.size

    def target(self, multipliers: Tensor) -> Target:
        return Target(multipliers.new_zeros(len(multipliers)), multipliers, multipliers[:, :0])

    def pull_back(self, target: Target, through: Through, exact: bool) -> Pulled:
        rows, tensor = len(target.x), self.graph.tensor
        pending = {self.space.obligation.terms: _array(target.x)}
        sums, weights = Sums(np.zeros((1, rows)), np.zeros((1, rows))), target.x.new_zeros(rows, self.size)
        others: dict[Node, Tensor] = {}
        for node in reversed(self.model.nodes):
            if node is self.space.graph.input or not (node in pending or node in self.neurons):
                continue
            raise_if_late()
            a, step = pending.pop(node) if node in pending else np.zeros((1, rows, node.size)), self.model.step(node)
            if node in self.neurons:
                layer, kept = self.neurons[node]
                weights[:, layer.place], a = tensor(a[0][:, kept]), a.copy()
                a[..., kept] = 0.0
            elif node.relaxed_operands and not isinstance(node, Apply):
                others[node] = tensor(a[0])
            sums = sums.charged(a, magnitude := np.abs(a), step)
            for arg, passed in [] if node.is_source else node.substitute(a, magnitude, step.slopes):
                if node in self.neurons:
                    passed[..., kept] = _array(through(layer, weights[:, layer.place]))
                pending[arg] = pending[arg] + passed if arg in pending else passed
        a = pending.get(self.space.graph.input, np.zeros((1, rows, self.space.inputs)))[0]
        constant = (sums.value - sums.spread)[0] + a @ self.middle[0]
        return Pulled(target.centre + tensor(constant), tensor((a * self.half)[:, self.moving]), weights, others)

    def push(
        self, corner: Tensor, slopes: Tensor, offsets: Tensor, others: dict[Node, Tensor]
    ) -> tuple[Tensor, Callable[[], Tensor]]:
        x, z = np.tile(self.middle, (1, len(corner), 1)), torch.empty_like(slopes)
        x[..., self.moving] += _array(corner) * self.half[:, self.moving]
        values = {self.space.graph.input: x}
        for node in self.model.nodes:
            if node in values:
                continue
            step = self.model.step(node)
            value = 0.0 if node.is_source else node.linear_part([values[arg] for arg in node.args], step.slopes)
            value = np.broadcast_to(value if step.centre is None else value + step.centre, (*x.shape[:2], node.size))
            if node in self.neurons:
                (at, _), kept = self.neurons[node]
                z[:, at], value = self.graph.tensor(values[node.args[0]][0][:, kept]), value.copy()
                value[..., kept] = _array(z[:, at] * slopes[:, at] + offsets[:, at])
            elif node in others:
                value = value - np.sign(_array(others[node])) * step.radius
            values[node] = value
        terms = self.graph.tensor(values[self.space.obligation.terms][0])
        return z, lambda: terms


def _array(rows: Tensor) -> Array:
    return rows.double().cpu().numpy()[None]
