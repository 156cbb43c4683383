"""A graph over one box, as the dual bounds see it: neurons h = f(z), joined by parts that are linear there.

The box is spanned by ε in [-1, 1]. A neuron is an element of a function that bends on the box.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from outward.interface.graphs import Apply, Array, Ball, Interval, Node, Relaxation
from outward.interface.proofs import Space
from outward_trainer.prover.balls import CutBox
from outward_trainer.prover.neurons.curves import Curve
from outward_trainer.prover.neurons.factors import Effect
from outward_trainer.prover.torch_graph import TorchGraph

NEGLIGIBLE = 1e-7  # a relaxation this narrow, beside its values, is left to the margin of a proof
UNLISTED = -1


class Layer(NamedTuple):
    place: slice  # among the neurons
    curve: Curve | None  # None for ReLUs


class Target(NamedTuple):
    """What each row bounds: a constant, and coefficients in the network's own terms."""

    centre: Tensor
    x: Tensor
    h: Tensor

    def take(self, rows: Tensor | slice) -> "Target":
        return Target(*(part[rows] for part in self))


class NeuronForms(NamedTuple):
    """For each row, constant + on_z·z + on_h·h. The coefficients are (rows, neurons)."""

    constants: Tensor
    on_z: Tensor
    on_h: Tensor


class Pulled(NamedTuple):
    constant: Tensor  # but for the neurons' offsets
    pull: Tensor  # the coefficients of ε
    weights: Tensor  # the coefficients of h
    others: dict[Node, Any]  # those of the nonlinear nodes that are no neurons, where `push` needs them


Through = Callable[[Layer, Tensor], Tensor]  # from the coefficients of a layer's h to those of its z


class Relaxed(ABC):
    cut_box: CutBox | None = None
    group_cuts: NeuronForms | None = None  # each is at most 0

    def __init__(self, graph: TorchGraph, moving: Array) -> None:
        self.graph, self.moving = graph, moving  # the input that each ε spans
        self.lo = self.hi = graph.tensor(np.zeros(0))  # of each z
        self.variables = np.zeros(0, np.int32)  # each neuron's number in a proof, or UNLISTED
        self.layers: list[Layer] = []

    def cut_by(self, ball: Ball | None, box: Interval) -> None:
        self.cut_box = ball and CutBox(ball, box, self.moving)

    def least(self, pull: Tensor) -> Tensor:
        """Of pull·ε, for each row."""
        if self.cut_box is None:
            return -torch.linalg.vector_norm(pull, 1, 1)
        return self.graph.tensor(self.cut_box.least(pull.double().cpu().numpy()))

    def corner(self, pull: Tensor) -> Tensor:
        """The ε at which that is attained."""
        if self.cut_box is None:
            return -torch.sign(pull)
        return self.graph.tensor(self.cut_box.corner(pull.double().cpu().numpy()))

    @abstractmethod
    def target(self, multipliers: Tensor) -> Target:
        """Σλe, for each row of λ: (rows, terms)."""

    @abstractmethod
    def pull_back(self, target: Target, through: Through, exact: bool) -> Pulled:
        """From the last layer to the first."""

    @abstractmethod
    def push(
        self, corner: Tensor, slopes: Tensor, offsets: Tensor, others: dict[Node, Tensor]
    ) -> tuple[Tensor, Callable[[], Tensor]]:
        """z at ε = corner, if each neuron is the given line, and a way to get the terms there."""

    def with_tilts(self, hints: Tensor, pieces: Tensor) -> "Relaxed":
        """The network for one pass, whose rows' hints and pieces choose the planes of its products."""
        return self

    def factor_effects(self, others: dict[Node, Any], z: Tensor) -> Iterator[tuple[slice, Effect]]:
        """For the neurons that are operands of products, after a pass whose minimum is at z."""
        return iter(())

    def add_cuts(self, constant: Tensor, pull: Tensor, weights: Tensor, offsets: Tensor, exact: bool) -> Tensor:
        """The constant of a finished pass, once a network with cuts has changed it and `pull` by them."""
        return constant

    @property
    def inputs(self) -> int:
        return len(self.moving)

    @property
    def size(self) -> int:
        return len(self.variables)

    @property
    def row_elements(self) -> int:
        """About how many numbers a pass holds for each row."""
        return self.inputs + self.size

    @property
    def curves(self) -> list[tuple[slice, Curve]]:
        return [(layer.place, layer.curve) for layer in self.layers if layer.curve]

    @property
    def listing(self) -> Array:
        """The neurons that take hints, in the order of their variables."""
        return np.argsort(self.variables)[np.count_nonzero(self.variables == UNLISTED) :]

    @property
    def listed(self) -> Array:
        return self.variables[self.listing]

    def add_layer(self, curve: Curve | None, bounds: Interval, variables: Array) -> None:
        self.layers.append(Layer(slice(self.size, self.size + len(variables)), curve))
        self.lo = torch.cat([self.lo, self.graph.tensor(bounds.lo)])
        self.hi = torch.cat([self.hi, self.graph.tensor(bounds.hi)])
        self.variables = np.concatenate([self.variables, variables]).astype(np.int32)

    def add_function(self, space: Space, node: Apply, x: Interval, lines: Relaxation) -> Array:
        """Makes a layer of the elements that bend on x, if any, and returns them. `lines` are the default ones.

        A hint serves every function of its variable, so where there are several they keep the default lines.
        """
        function, argument = node.function, node.args[0]
        bent = function.bends(x)
        if function.name != "relu":
            gap = lines.offset.hi - lines.offset.lo + np.abs(lines.upper_slope - lines.lower_slope) * x.magnitude()
            bent = bent & ~(gap <= NEGLIGIBLE * function.enclose(x).magnitude())
        if not len(kept := np.flatnonzero(bent)):
            return kept
        if [other for other in space.activations if other.args[0] is argument] == [node]:
            curve = None if function.name == "relu" else Curve(self.graph, x[kept], function)
            self.add_layer(curve, x[kept], space.places[argument].start + kept)
        else:
            fixed = np.array([[lines.lower_slope, lines.offset.lo], [lines.upper_slope, lines.offset.hi]])
            curve = Curve(self.graph, x[kept], None, fixed.transpose(2, 0, 1)[kept])
            self.add_layer(curve, x[kept], np.full_like(kept, UNLISTED))
        return kept
