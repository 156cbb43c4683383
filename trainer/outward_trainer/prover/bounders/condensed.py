"""A graph over one box with all that is linear there multiplied out, so that a bound costs a few dense products.

What is left is z = X·ε + H·h + b with h = f(z), where ε in [-1, 1] spans the box and H is strictly lower triangular.
A nonlinear node that is no elementwise function is taken at the checker's own step: a plane, and for each element an
error, which counts as a neuron between two level lines.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.enclosures.intervals import Bounds, enclose_node
from outward.kernel.graph.nodes import Apply, Gather, Input, Linear, Node
from outward.kernel.graph.nodes.base import Restated
from outward.kernel.graph.nodes.linear import Straight
from outward.kernel.proof.cells import Space
from outward_trainer.prover.bounders.banded import Banded
from outward_trainer.prover.bounders.curves import Curve
from outward_trainer.prover.torch_graph import TorchGraph

MOST_ELEMENTS = 2**29  # in the network and the forms that are held at one time
NEGLIGIBLE = 1e-7  # a relaxation this narrow, beside its values, is left to the margin of a proof
UNLISTED = -1


class TooLarge(Exception):
    """The forms would not fit in memory."""


class Forms(NamedTuple):
    """Affine functions of (ε, h), one for each column. Neurons that come after their node have no row."""

    centre: Tensor  # (1, count)
    slopes: Tensor  # (inputs + neurons, count)

    def take(self, columns: Tensor) -> "Forms":
        return Forms(self.centre[:, columns], self.slopes[:, columns])


class Layer(NamedTuple):
    place: slice  # among the neurons that are left
    curve: Curve | None  # None for ReLUs
    earlier: Banded  # its rows of H: (place.start, count)


@dataclass
class Condensed:
    moving: Array  # the input that each ε spans
    X: Banded  # (inputs, neurons)
    b: Tensor  # (neurons,), like the bounds on z that follow
    lo: Tensor
    hi: Tensor
    variables: Array = field(default_factory=lambda: np.zeros(0, np.int32))  # each one's number in a proof, or UNLISTED
    layers: list[Layer] = field(default_factory=list)

    @property
    def inputs(self) -> int:
        return len(self.moving)

    @property
    def size(self) -> int:
        return len(self.variables)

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

    def add(self, curve: Curve | None, z: Forms, bounds: Interval, variables: Array, graph: TorchGraph) -> None:
        slopes = padded(z.slopes, self.inputs + self.size)
        self.layers.append(Layer(slice(self.size, self.size + len(variables)), curve, Banded()))
        if self.size:
            self.layers[-1].earlier.append(slopes[self.inputs :])
        self.X.append(slopes[: self.inputs])
        self.b = torch.cat([self.b, z.centre[0]])
        self.lo, self.hi = torch.cat([self.lo, graph.tensor(bounds.lo)]), torch.cat([self.hi, graph.tensor(bounds.hi)])
        self.variables = np.concatenate([self.variables, variables]).astype(np.int32)


def padded(slopes: Tensor, rows: int) -> Tensor:
    return slopes if len(slopes) == rows else torch.cat([slopes, slopes.new_zeros(rows - len(slopes), slopes.shape[1])])


Improver = Callable[[Condensed, Node, Forms, Interval], Interval]


def condense(
    space: Space, graph: TorchGraph, known: Bounds, improve: Improver | None = None
) -> tuple[Condensed, Forms, Bounds]:
    """The condensed network and its terms. `improve` may tighten each variable's bounds before it is relaxed."""
    middle, half = known[space.graph.input].ball()
    order = _input_order(space)
    moving = order[half[0, order] > 0]
    empty = graph.tensor(np.zeros(0))
    net = Condensed(moving, Banded(), empty, empty, empty)
    forms: dict[Node, Forms] = {}
    bounds: Bounds = {}
    readers = Counter(arg for node in space.nodes for arg in node.args)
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
            forms[node] = _function(net, graph, space, node, args[0], bounds[node.args[0]][0])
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
    return net, Forms(terms.centre, padded(terms.slopes, net.inputs + net.size)), bounds


def _input_order(space: Space) -> Array:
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


def _function(net: Condensed, graph: TorchGraph, space: Space, node: Apply, z: Forms, x: Interval) -> Forms:
    """The elements that bend become neurons. A hint serves every function of its variable, so it needs just one."""
    function, argument = node.function, node.args[0]
    lines = function.relax(x)
    hinted = node in space.activations and sum(other.args[0] is argument for other in space.activations) == 1
    bent = function.bends(x)
    if function.name != "relu":
        gap = lines.offset.hi - lines.offset.lo + np.abs(lines.upper_slope - lines.lower_slope) * x.magnitude()
        bent = bent & ~(gap <= NEGLIGIBLE * function.enclose(x).magnitude())
    kept = np.flatnonzero(bent)
    slope, offset = (graph.tensor(np.where(bent, 0.0, v)) for v in (lines.upper_slope, lines.offset.midpoint()))
    slopes = _with_new_neurons(net, node, kept)
    torch.mul(z.slopes, slope, out=slopes[: len(z.slopes)])
    if len(kept):
        if hinted:
            curve = None if function.name == "relu" else Curve(graph, x[kept], function)
            variables = space.places[argument].start + kept
        else:
            fixed = np.array([[lines.lower_slope, lines.offset.lo], [lines.upper_slope, lines.offset.hi]])
            curve, variables = Curve(graph, x[kept], None, fixed.transpose(2, 0, 1)[kept]), np.full_like(kept, UNLISTED)
        net.add(curve, z.take(torch.from_numpy(kept)), x[kept], variables, graph)
    return Forms(z.centre * slope + offset, slopes)


def _with_new_neurons(net: Condensed, node: Node, kept: Array) -> Tensor:
    """Slopes that are zero, but for a new row for each kept element."""
    rows = net.inputs + net.size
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
    slopes = _with_new_neurons(net, node, kept) if len(kept) else net.b.new_empty(rows, node.size)
    slopes[:rows] = torch.from_numpy(changes)
    centre = node.linear_part([arg.centre.double().cpu().numpy() for arg in args], step.slopes)
    if len(kept):
        level = np.zeros((len(kept), 2, 2))
        level[:, :, 1] = radius[kept, None] * [-1, 1]
        nothing, unit = net.b.new_zeros(1, len(kept)), Interval(-np.ones(len(kept)), np.ones(len(kept)))
        net.add(Curve(graph, unit, None, level), Forms(nothing, nothing[:0]), unit, np.full_like(kept, UNLISTED), graph)
    return Forms(graph.tensor(centre if step.centre is None else centre + step.centre), slopes)
