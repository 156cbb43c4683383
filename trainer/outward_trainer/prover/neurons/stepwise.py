"""A relaxed network whose passes go through the graph, by the checker's own steps.

It serves a graph that is too large to condense, and one whose products need planes of their own in each row.
"""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from outward.interface.commands import raise_if_late
from outward.interface.enclosures import Bounds, Linearisation, Sums
from outward.interface.graphs import Apply, Array, Interval, Node, OfTwoFactors
from outward.interface.proofs import Space
from outward_trainer.prover.neurons.factors import Effect, Factor, Tilted, as_array, tiltable
from outward_trainer.prover.neurons.relaxed import UNLISTED, Layer, Pulled, Relaxed, Target, Through
from outward_trainer.prover.torch_graph import TorchGraph


class Stepwise(Relaxed):
    """A target's `x` holds the multipliers of the terms. Arrays have one box, as the first axis that steps expect."""

    def __init__(self, space: Space, graph: TorchGraph, bounds: Bounds, tilting: bool = False) -> None:
        self.middle, self.half = bounds[space.graph.input].ball()
        super().__init__(graph, np.flatnonzero(self.half[0] > 0))
        self.cut_by(space.graph.ball, bounds[space.graph.input])
        self.space, self.model = space, Linearisation(space.nodes, bounds)
        self.neurons: dict[Node, tuple[Layer, Array]] = {}  # a function's layer, and the elements in it
        self.factors: dict[Node, tuple[Layer, Factor]] = {}  # of the operands of the `tilted` products
        self.tilted = {
            node for node in space.nodes if tilting and isinstance(node, OfTwoFactors) and tiltable(space, node)
        }
        self._choices: dict[Node, tuple[Interval, Array]] = {}
        for node in space.nodes:
            if isinstance(node, Apply) and node.varies:
                x = bounds[node.args[0]][0]
                if len(kept := self.add_function(space, node, x, node.function.relax(x))):
                    self.neurons[node] = self.layers[-1], kept
            elif node in self.tilted:
                for operand in node.args:
                    if operand not in self.factors:
                        self._add_factor(operand, bounds[operand][0], named=space.readers[operand] == [node])

    def _add_factor(self, operand: Node, x: Interval, named: bool) -> None:
        factor, place = Factor(self.graph, x, named), self.space.places[operand]
        self.add_layer(factor, x, np.arange(place.start, place.stop) if named else np.full(operand.size, UNLISTED))
        self.factors[operand] = self.layers[-1], factor

    @property
    def row_elements(self) -> int:
        return self.space.size + 4 * sum(operand.size for operand in self.factors)

    def target(self, multipliers: Tensor) -> Target:
        return Target(multipliers.new_zeros(len(multipliers)), multipliers, multipliers[:, :0])

    def with_tilts(self, hints: Tensor, pieces: Tensor) -> "Stepwise":
        chosen = copy(self)
        chosen._choices = {
            operand: factor.choice(hints[:, at], pieces[:, at]) for operand, ((at, _), factor) in self.factors.items()
        }
        return chosen

    def pull_back(self, target: Target, through: Through, exact: bool) -> Pulled:
        rows, tensor, source = len(target.x), self.graph.tensor, self.space.graph.input
        pending = {self.space.obligation.terms: as_array(target.x)}
        sums, weights = Sums(np.zeros((1, rows)), np.zeros((1, rows))), target.x.new_zeros(rows, self.size)
        others: dict[Node, Any] = {}
        for node in reversed(self.model.nodes):
            if not (node in pending or node in self.neurons or node in self.tilted):
                continue
            raise_if_late()
            a = pending.pop(node) if node in pending else np.zeros((1, rows, node.size))
            if node in self.factors:  # only the multipliers of its splits change its coefficients
                layer = self.factors[node][0]
                weights[:, layer.place] = tensor(a[0])
                a = as_array(through(layer, weights[:, layer.place]))
            if node is source:
                pending[source] = a
                break
            step = self.model.step(node)
            if node in self.neurons:
                layer, kept = self.neurons[node]
                weights[:, layer.place], a = tensor(a[0][:, kept]), a.copy()
                a[..., kept] = 0.0
            elif isinstance(node, OfTwoFactors) and node in self.tilted:
                (x, left_tilts), (y, right_tilts) = (self._choices[operand] for operand in node.args)
                step = node.tilted_step([x, y], self.model.gamma, [left_tilts, right_tilts])
                others[node] = Tilted(node, a, step, (x.midpoint(), y.midpoint()))
            elif node.relaxed_operands and not isinstance(node, Apply):
                others[node] = tensor(a[0])
            sums = sums.charged(a, magnitude := np.abs(a), step)
            for arg, passed in [] if node.is_source else node.substitute(a, magnitude, step.slopes):
                if node in self.neurons:
                    passed[..., kept] = as_array(through(layer, weights[:, layer.place]))
                pending[arg] = pending[arg] + passed if arg in pending else passed
        a = pending.get(source, np.zeros((1, rows, self.space.inputs)))[0]
        constant = (sums.value - sums.spread)[0] + a @ self.middle[0]
        return Pulled(target.centre + tensor(constant), tensor((a * self.half)[:, self.moving]), weights, others)

    def push(
        self, corner: Tensor, slopes: Tensor, offsets: Tensor, others: dict[Node, Any]
    ) -> tuple[Tensor, Callable[[], Tensor]]:
        x, z = np.tile(self.middle, (1, len(corner), 1)), torch.empty_like(slopes)
        x[..., self.moving] += as_array(corner) * self.half[:, self.moving]
        values = {self.space.graph.input: x}
        for node in self.model.nodes:
            if node in self.tilted:
                values[node] = others[node].value(*(values[operand] for operand in node.args))
            elif node not in values:
                step = self.model.step(node)
                value = 0.0 if node.is_source else node.linear_part([values[arg] for arg in node.args], step.slopes)
                value = value if step.centre is None else value + step.centre
                value = np.broadcast_to(value, (*x.shape[:2], node.size))
                if node in self.neurons:
                    (at, _), kept = self.neurons[node]
                    z[:, at], value = self.graph.tensor(values[node.args[0]][0][:, kept]), value.copy()
                    value[..., kept] = as_array(z[:, at] * slopes[:, at] + offsets[:, at])
                elif node in others:
                    value = value - np.sign(as_array(others[node])) * step.radius
                values[node] = value
        for operand, ((at, _), _) in self.factors.items():
            z[:, at] = self.graph.tensor(values[operand][0])
        terms = self.graph.tensor(values[self.space.obligation.terms][0])
        return z, lambda: terms

    def factor_effects(self, others: dict[Node, Any], z: Tensor) -> Iterator[tuple[slice, Effect]]:
        for node in self.tilted:
            places = [self.factors[operand][0].place for operand in node.args]
            yield from zip(places, others[node].effects(*(as_array(z[:, at]) for at in places)), strict=True)
