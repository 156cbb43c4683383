"""A graph over one box with all that is linear there multiplied out, so that a bound costs a few dense products.

What is left is z = X·ε + H·h + b with h = f(z), where ε in [-1, 1] spans the box and H is strictly lower triangular.
A nonlinear node that is no elementwise function is taken at the checker's own step: a plane, and for each element an
error, which counts as a neuron between two level lines.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from outward.interface.enclosures import Bounds, enclose_node
from outward.interface.graphs import Apply, Array, Gather, Input, Interval, Linear, Node, Restated, Straight
from outward.interface.proofs import Space
from outward_trainer.prover.neurons.banded import Banded
from outward_trainer.prover.neurons.curves import Curve
from outward_trainer.prover.neurons.relaxed import NEGLIGIBLE, UNLISTED, Pulled, Relaxed, Target, Through
from outward_trainer.prover.torch_graph import TorchGraph

MOST_ERRORS = 1024  # with more, a pass through the graph itself is cheaper
MOST_ELEMENTS = 2**29  # in the network and the forms that are held at one time


class TooLarge(Exception):
    """The forms would not fit in memory, or would save no time."""


class Forms(NamedTuple):
    """Affine functions of (ε, h), one for each column. Neurons that come after their node have no row."""

    centre: Tensor  # (1, count)
    slopes: Tensor  # (inputs + neurons, count)

    def take(self, columns: Tensor) -> "Forms":
        return Forms(self.centre[:, columns], self.slopes[:, columns])


class Condensed(Relaxed):
    """A target's `x` and `h` are the coefficients of ε and h."""

    def __init__(self, graph: TorchGraph, moving: Array, rough: bool = True) -> None:
        super().__init__(graph, moving)
        self.X, self.b = Banded(rough), self.lo  # (inputs, neurons) and (neurons,)
        self.H: list[Banded] = []  # for each layer: (earlier neurons, its own)
        self.terms = Forms(self.lo, self.lo)

    def feed_last_layer(self, z: Forms) -> None:
        earlier = self.layers[-1].place.start
        slopes = padded(z.slopes, self.inputs + earlier)
        self.H.append(Banded(self.X.rough))
        if earlier:
            self.H[-1].append(slopes[self.inputs :])
        self.X.append(slopes[: self.inputs])
        self.b = torch.cat([self.b, z.centre[0]])

    def target(self, multipliers: Tensor) -> Target:
        return self.target_of(Forms(*(part @ multipliers.T for part in self.terms)))

    def target_of(self, forms: Forms) -> Target:
        """A row for each of the forms."""
        slopes = forms.slopes.T
        h = slopes.new_zeros(len(slopes), self.size)
        h[:, : slopes.shape[1] - self.inputs] = slopes[:, self.inputs :]
        return Target(forms.centre[0], slopes[:, : self.inputs].contiguous(), h)

    def pull_back(self, target: Target, through: Through, exact: bool) -> Pulled:
        weights, pull = target.h.clone(), target.x.clone()
        passed = torch.empty_like(weights)
        for layer, earlier in zip(reversed(self.layers), reversed(self.H), strict=True):
            passed[:, layer.place] = own = through(layer, weights[:, layer.place])
            earlier.add_left(weights, own, exact)
        self.X.add_left(pull, passed, exact)
        return Pulled(target.centre + passed @ self.b, pull, weights, {})

    def push(
        self, corner: Tensor, slopes: Tensor, offsets: Tensor, others: dict[Node, Tensor]
    ) -> tuple[Tensor, Callable[[], Tensor]]:
        z = self.b.repeat(len(corner), 1)
        self.X.add_right(z, corner)
        h = torch.empty_like(z)
        for (at, _), earlier in zip(self.layers, self.H, strict=True):
            earlier.add_right(z[:, at], h[:, : at.start])
            torch.addcmul(offsets[:, at], slopes[:, at], z[:, at], out=h[:, at])
        return z, lambda: self.terms.centre + torch.cat([corner, h], 1) @ self.terms.slopes


def padded(slopes: Tensor, rows: int) -> Tensor:
    return slopes if len(slopes) == rows else torch.cat([slopes, slopes.new_zeros(rows - len(slopes), slopes.shape[1])])


Improver = Callable[[Condensed, Node, Forms, Interval], Interval]


def condense(space: Space, graph: TorchGraph, known: Bounds, improve: Improver | None = None) -> Condensed:
    """`improve` may tighten each variable's bounds before it is relaxed."""
    middle, half = known[space.graph.input].ball()
    order = input_order(space)
    moving = order[half[0, order] > 0]
    empty = graph.tensor(np.zeros(0))
    net = Condensed(graph, moving)
    net.cut_by(space.graph.ball, known[space.graph.input])
    forms: dict[Node, Forms] = {}
    bounds: Bounds = {}
    readers = Counter(arg for node in space.nodes for arg in node.args)
    if error_count(space) > MOST_ERRORS:
        raise TooLarge
    widest = max(node.size for node in space.nodes)
    for node in space.nodes:
        held = sum(form.slopes.numel() for form in forms.values()) + (net.inputs + net.size) * net.size
        if max(held + 2 * (net.inputs + net.size) * node.size, 3 * net.inputs * widest) > MOST_ELEMENTS:
            raise TooLarge
        bounds[node] = enclose_node(node, bounds, known)
        args = [forms[arg] for arg in node.args]
        if isinstance(node, Input):
            forms[node] = Forms(graph.tensor(middle), empty.new_zeros(len(moving), node.size))
            forms[node].slopes[np.arange(len(moving)), moving] = graph.tensor(half[0, moving])
        elif node.is_source:
            forms[node] = Forms(graph.tensor(bounds[node].midpoint()), empty.new_zeros(0, node.size))
        elif isinstance(node, Apply):
            forms[node] = _function(net, space, node, args[0], bounds[node.args[0]][0])
        elif isinstance(node, Restated):
            forms[node] = args[-1]
        elif isinstance(node, Straight):
            forms[node] = _straight(graph, node, args)
        else:
            forms[node] = _by_the_checkers_step(net, graph, node, args, bounds)
        if improve and node in space.readers and node.varies:
            bounds[node] = improve(net, node, forms[node], bounds[node][0])[None]
        for arg in node.args:
            readers[arg] -= 1
            if not readers[arg]:
                del forms[arg]
    terms = forms[space.obligation.terms]
    net.terms = Forms(terms.centre, padded(terms.slopes, net.inputs + net.size))
    return net


def is_modest(space: Space) -> bool:
    """Whether the graph is likely to fit, even if all its neurons bend."""
    widest = max(space.width, *(node.size for node in space.nodes))
    return (
        error_count(space) <= MOST_ERRORS and widest**2 <= MOST_ELEMENTS and 3 * space.inputs * widest <= MOST_ELEMENTS
    )


def error_count(space: Space) -> int:
    """The elements of the nonlinear nodes that are no elementwise functions."""
    return sum(node.size for node in space.nodes if node.relaxed_operands and not isinstance(node, Apply))


def input_order(space: Space) -> Array:
    """Pixel by pixel if the graph reorders its input for a convolution, so that each neuron reads one stretch."""
    for node in space.nodes:
        if isinstance(node, Gather) and np.array_equal(np.sort(node.indices), np.arange(space.inputs)):
            return node.indices
    return np.arange(space.inputs)


def _straight(graph: TorchGraph, node: Node, args: list[Forms]) -> Forms:
    centre, rows = graph.operation(node, [arg.centre for arg in args]), max(len(arg.slopes) for arg in args)
    if isinstance(node, Linear):
        return Forms(centre, graph.linear_part(node, args[0].slopes) if rows else centre[:0])
    return Forms(centre, graph.operation(node, [padded(arg.slopes, rows) for arg in args]))


def _function(net: Condensed, space: Space, node: Apply, z: Forms, x: Interval) -> Forms:
    lines, rows = node.function.relax(x), net.inputs + net.size
    kept = net.add_function(space, node, x, lines)
    slope, offset = net.graph.tensor(lines.upper_slope), net.graph.tensor(lines.offset.midpoint())
    slope[kept] = offset[kept] = 0.0
    slopes = _with_new_neurons(net, rows, node, kept)
    torch.mul(z.slopes, slope, out=slopes[: len(z.slopes)])
    if len(kept):
        net.feed_last_layer(z.take(torch.from_numpy(kept)))
    return Forms(z.centre * slope + offset, slopes)


def _with_new_neurons(net: Condensed, rows: int, node: Node, kept: Array) -> Tensor:
    """Slopes that are zero in the first `rows`, and have a new row for each kept element."""
    if (rows + len(kept)) * node.size > MOST_ELEMENTS // 2:
        raise TooLarge
    slopes = net.b.new_zeros(rows + len(kept), node.size)
    slopes[rows + np.arange(len(kept)), kept] = 1.0
    return slopes


def _by_the_checkers_step(net: Condensed, graph: TorchGraph, node: Node, args: list[Forms], bounds: Bounds) -> Forms:
    step, rows = node.step(bounds[node], [bounds[arg] for arg in node.args], 0.0), max(len(a.slopes) for a in args)
    plane = step.slopes and step.slopes._make(part.astype(np.float32) for part in step.slopes)
    radius = (step.radius - (0.0 if step.credit is None else step.credit))[0]
    kept = np.flatnonzero(~(radius <= NEGLIGIBLE * bounds[node].magnitude()[0]))
    changes = node.linear_part([padded(arg.slopes, rows).cpu().numpy() for arg in args], plane)
    slopes = (
        _with_new_neurons(net, net.inputs + net.size, node, kept) if len(kept) else net.b.new_empty(rows, node.size)
    )
    slopes[:rows] = torch.from_numpy(changes)
    centre = node.linear_part([arg.centre.double().cpu().numpy() for arg in args], step.slopes)
    if len(kept):
        level = np.zeros((len(kept), 2, 2))
        level[:, :, 1] = radius[kept, None] * [-1, 1]
        nothing, unit = net.b.new_zeros(1, len(kept)), Interval(-np.ones(len(kept)), np.ones(len(kept)))
        net.add_layer(Curve(graph, unit, None, level), unit, np.full_like(kept, UNLISTED))
        net.feed_last_layer(Forms(nothing, nothing[:0]))
    return Forms(graph.tensor(centre if step.centre is None else centre + step.centre), slopes)
