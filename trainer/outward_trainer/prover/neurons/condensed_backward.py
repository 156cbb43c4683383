"""Condenses a graph from each neuron back to the input, where `condense` goes forward from each input.

This takes a row for each neuron that bends, and not one for each input, and a row meets only the live elements that
it reaches. So it is far quicker for a convolutional network on a small box, in which few neurons bend.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from outward.interface.commands import raise_if_late
from outward.interface.enclosures import Linearisation, Pruning, SparseRows, StripsMemo
from outward.interface.graphs import Apply, Array, Concat, Gather, Linear, Node
from outward.interface.proofs import Space
from outward_trainer.prover.neurons.banded import GROUP
from outward_trainer.prover.neurons.condensed import MOST_ELEMENTS, Condensed, Forms, TooLarge, error_count, input_order
from outward_trainer.prover.torch_graph import TorchGraph


class Passage(NamedTuple):
    """How coefficients pass a function."""

    slopes: Array  # of each element; 0 for a neuron, since its h is a variable of the forms
    columns: Array  # each element's place among the variables (ε, h), or −1 if it is no neuron


def condense_backward(space: Space, graph: TorchGraph, model: Linearisation, terms: Array) -> Condensed:
    """`model` has the bounds of one box. Only the listed `terms` get their forms, and the others are left 0."""
    if error_count(space):
        raise TooLarge
    box, order = model.bounds[space.graph.input], input_order(space)
    net = Condensed(graph, order[box.ball()[1][0, order] > 0], rough=False)
    net.cut_by(space.graph.ball, box)
    substitution = Substitution(space, model, net)
    for node in space.nodes:
        substitution.add(node)
    target, forms = space.obligation.terms, substitution.forms(space.obligation.terms, terms, net.size)
    net.terms = Forms(*(part.new_zeros(len(part), target.size) for part in forms))
    net.terms.centre[:, terms], net.terms.slopes[:, terms] = forms
    return net


class Substitution:
    """Writes elements of the nodes that it has been given in terms of ε and of the earlier neurons' h."""

    def __init__(self, space: Space, model: Linearisation, net: Condensed) -> None:
        self.space, self.model, self.net = space, model, net
        self.pruning = Pruning(space.nodes, model.bounds, space.memo.remembered("strips", StripsMemo), np.float32)
        self.centres: dict[Node, Array] = {}  # each node's value where ε and every h are 0: (1, 1, size)
        self.passages: dict[Node, Passage] = {}
        self.half_sides = model.bounds[space.graph.input].ball()[1][0].astype(np.float32)
        self.input_columns = np.full(space.inputs, -1)
        self.input_columns[net.moving] = np.arange(net.inputs)

    def add(self, node: Node) -> None:
        """Nodes come operands first. A function with neurons becomes the network's next layer."""
        if node.is_source:
            self.centres[node] = self.model.bounds[node].midpoint()[None]
        elif isinstance(node, Apply):
            self._add_function(node)
        else:
            step = self.model.step(node)
            centre = node.linear_part([self.centres[arg] for arg in node.args], step.slopes)
            self.centres[node] = centre if step.centre is None else centre + step.centre

    def _add_function(self, node: Apply) -> None:
        net, argument, earlier = self.net, node.args[0], self.net.size
        lines = node.function.relax(x := self.model.bounds[argument][0])
        if len(kept := net.add_function(self.space, node, x, lines)):
            net.feed_last_layer(self.forms(argument, kept, earlier))
        columns = np.full(node.size, -1)
        columns[kept] = net.inputs + earlier + np.arange(len(kept))
        slopes, offsets = (np.where(columns < 0, part, 0.0) for part in (lines.upper_slope, lines.offset.midpoint()))
        self.passages[node] = Passage(slopes.astype(np.float32), columns)
        self.centres[node] = self.centres[argument] * slopes + offsets

    def forms(self, node: Node, elements: Array, neurons: int) -> Forms:
        """They read only the first so many neurons. Neighbouring elements go together, as they reach the same ones."""
        if (self.net.inputs + self.net.size) * self.net.size > MOST_ELEMENTS // 4:
            raise TooLarge
        slopes = np.zeros((len(elements), self.net.inputs + neurons), np.float32)
        for start in range(0, len(elements), GROUP):
            own = elements[start : start + GROUP]
            self._pull_back(node, SparseRows(np.eye(len(own), dtype=np.float32)[None], own), slopes[start:][:GROUP])
        centre = self.net.graph.tensor(self.centres[node][0][:, elements])
        return Forms(centre, torch.from_numpy(slopes).to(centre.device).T)

    def _pull_back(self, start: Node, seeds: SparseRows, slopes: Array) -> None:
        """Fills in `slopes`, which has a row for each row of the seeds."""
        pending = {start: seeds}
        for node in reversed(self.space.nodes):
            if (rows := pending.pop(node, None)) is None or rows.is_empty:
                continue
            raise_if_late()
            if node is self.space.graph.input:
                _record(slopes, self.input_columns, SparseRows(rows.a * self.half_sides[rows.listed()], rows.elements))
            elif node in self.passages:
                _record(slopes, self.passages[node].columns, rows)
            for arg, passed in [] if node.is_source else self._operands(node, rows):
                if arg is self.space.graph.input or not arg.is_source:
                    pending[arg] = pending[arg].plus(passed, arg.size) if arg in pending else passed

    def _operands(self, node: Node, rows: SparseRows) -> list[tuple[Node, SparseRows]]:
        if node in self.passages:
            slopes = self.passages[node].slopes[rows.listed()]
            passing = slopes != 0
            return [(node.args[0], SparseRows(rows.a.compress(passing, -1) * slopes[passing], rows.listed()[passing]))]
        if isinstance(node, Linear | Gather | Concat):
            return self.pruning.substitute(node, rows)
        a, elements = rows if node.elementwise else (rows.dense(node.size), None)
        planes: Any = self.model.step(node).on(elements).slopes
        planes = planes and planes._make(part.astype(np.float32) for part in planes)
        return [(arg, SparseRows(passed, elements)) for arg, passed in node.substitute(a, a, planes)]


def _record(slopes: Array, columns: Array, rows: SparseRows) -> None:
    """Each coefficient goes to its element's column, if that has one."""
    own = columns[rows.listed()]
    slopes[:, own[own >= 0]] = rows.a[0].compress(own >= 0, -1)
