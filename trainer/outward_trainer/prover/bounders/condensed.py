"""A network over one box with its stable neurons multiplied out, so that a bound costs a few dense products.

What is left is z = X·ε + H·h + b with h = f(z), where ε in [-1, 1] spans the box and H is strictly lower triangular.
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
from outward.kernel.graph.functions import Function, SShaped
from outward.kernel.graph.nodes import Apply, Constant, Gather, Input, Linear, Maximum, Node, Noise, Pi, Product
from outward.kernel.proof.cells import Space
from outward_trainer.prover.bounders.banded import Banded
from outward_trainer.prover.torch_graph import TorchGraph


class Forms(NamedTuple):
    """Affine functions of (ε, h), one for each column. Neurons that come after their node have no row."""

    centre: Tensor  # (1, count)
    slopes: Tensor  # (inputs + neurons, count)

    def take(self, columns: Tensor) -> "Forms":
        return Forms(self.centre[:, columns], self.slopes[:, columns])


class Layer(NamedTuple):
    place: slice  # among the neurons that are left
    function: Function
    earlier: Banded  # its rows of H: (place.start, count)


@dataclass
class Condensed:
    moving: Array  # the input that each ε spans
    X: Banded  # (inputs, neurons)
    b: Tensor  # (neurons,), like the bounds on z that follow
    lo: Tensor
    hi: Tensor
    variables: Array = field(default_factory=lambda: np.zeros(0, np.int32))  # each neuron's number in a proof
    layers: list[Layer] = field(default_factory=list)
    curves: dict[int, Tensor] = field(default_factory=dict)  # by layer start; see `curve_table`

    @property
    def inputs(self) -> int:
        return len(self.moving)

    @property
    def size(self) -> int:
        return len(self.variables)

    @property
    def listed(self) -> Array:
        """The neurons as a hint lists them: increasing, and once each."""
        return np.unique(self.variables)

    def add(self, function: Function, z: Forms, bounds: Interval, variables: Array, graph: TorchGraph) -> None:
        slopes = padded(z.slopes, self.inputs + self.size)
        if isinstance(function, SShaped):
            self.curves[self.size] = graph.tensor(curve_table(function, bounds))
        self.layers.append(Layer(slice(self.size, self.size + len(variables)), function, Banded()))
        if self.size:
            self.layers[-1].earlier.append(slopes[self.inputs :])
        self.X.append(slopes[: self.inputs])
        self.b = torch.cat([self.b, z.centre[0]])
        self.lo, self.hi = torch.cat([self.lo, graph.tensor(bounds.lo)]), torch.cat([self.hi, graph.tensor(bounds.hi)])
        self.variables = np.concatenate([self.variables, variables]).astype(np.int32)


def curve_table(function: SShaped, x: Interval) -> Array:
    """The least slope on x and the span of its slopes; then, as hints, the first, default and last useful slope
    of the line below, and of the line above."""
    least, most = function.slope_at(abs(x).hi), function.slope_at(abs(x).lo)
    slopes = [function.slope_for(side, point) for side in (x, -x) for point in (side.lo, side.midpoint(), side.hi)]
    return np.stack([least, most - least, *(np.nan_to_num((s - least) / (most - least)).clip(0, 1) for s in slopes)])


def padded(slopes: Tensor, rows: int) -> Tensor:
    return slopes if len(slopes) == rows else torch.cat([slopes, slopes.new_zeros(rows - len(slopes), slopes.shape[1])])


Improver = Callable[[Condensed, Node, Forms, Interval], Interval]


def condense(
    space: Space, graph: TorchGraph, known: Bounds, improve: Improver | None = None
) -> tuple[Condensed, Forms, Bounds]:
    """The condensed network and its terms. `improve` may tighten each layer's bounds before it is relaxed."""
    middle, half = known[space.graph.input].ball()
    order = _input_order(space)
    moving = order[half[0, order] > 0]
    empty = graph.tensor(np.zeros(0))
    net = Condensed(moving, Banded(), empty, empty, empty)
    forms: dict[Node, Forms] = {}
    bounds: Bounds = {}
    readers = Counter(arg for node in space.nodes for arg in node.args)
    for node in space.nodes:
        bounds[node] = enclose_node(node, bounds, known)
        args = [forms[arg] for arg in node.args]
        if isinstance(node, Input):
            forms[node] = Forms(graph.tensor(middle), torch.diag(graph.tensor(half[0]))[moving])
        elif not node.varies or isinstance(node, Noise | Constant | Pi):
            forms[node] = Forms(graph.tensor(bounds[node].midpoint()), empty.new_zeros(0, node.size))
        elif isinstance(node, Apply) and node.function.splittable:
            forms[node] = _activation(
                net, graph, node, args[0], bounds[node.args[0]][0], space.places[node.args[0]].start
            )
        else:
            forms[node] = _linearised(graph, node, args, [bounds[arg] for arg in node.args])
        if improve and node in space.neurons:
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


def _activation(net: Condensed, graph: TorchGraph, node: Apply, z: Forms, bounds: Interval, first: int) -> Forms:
    bent = node.function.bends(bounds)
    kept, rows = np.flatnonzero(bent), net.inputs + net.size
    lines = node.function.relax(bounds)
    slope, offset = (graph.tensor(np.where(bent, 0.0, v)) for v in (lines.upper_slope, lines.offset.midpoint()))
    slopes = z.slopes.new_zeros(rows + len(kept), node.size)
    torch.mul(z.slopes, slope, out=slopes[: len(z.slopes)])
    slopes[rows + np.arange(len(kept)), kept] = 1.0
    if len(kept):
        net.add(node.function, z.take(torch.from_numpy(kept)), bounds[kept], first + kept, graph)
    return Forms(z.centre * slope + offset, slopes)


def _linearised(graph: TorchGraph, node: Node, args: list[Forms], bounds: list[Interval]) -> Forms:
    """Products and other functions are taken at their middle lines; the margin of a proof must cover the rest."""
    if isinstance(node, Maximum):
        return args[2]
    if isinstance(node, Apply):
        slope, offset, _ = node.function.band(bounds[0])
        return Forms(
            args[0].centre * graph.tensor(slope) + graph.tensor(offset.midpoint()), args[0].slopes * graph.tensor(slope)
        )
    centre, rows = graph.operation(node, [arg.centre for arg in args]), max(len(arg.slopes) for arg in args)
    if isinstance(node, Linear):
        return Forms(centre, graph.linear_part(node, args[0].slopes) if rows else centre[:0])
    if isinstance(node, Product):
        parts = [padded(a.slopes * b.centre, rows) for a, b in (args, args[::-1]) if len(a.slopes)]
        return Forms(centre, sum(parts[1:], parts[0]) if parts else centre[:0])
    return Forms(centre, graph.operation(node, [padded(arg.slopes, rows) for arg in args]))
