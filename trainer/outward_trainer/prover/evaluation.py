"""Plain floating-point values of the checker's graph, in numpy or torch. A new primitive needs a case in `operation`.

Rounding noise counts as zero. Arrays are (points, elements), and a constant has one row for all points.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from outward.interface.commands import raise_if_late
from outward.interface.graphs import (
    Apply,
    Array,
    Bilinear,
    Concat,
    Constant,
    Function,
    Gather,
    Input,
    Interval,
    Linear,
    LogSumExp,
    Maximum,
    Node,
    Noise,
    Pi,
    Product,
    Restated,
    Straight,
    Sum,
)

# Rough speeds of one core, which only order the strategies of a search before any has been measured.
SECONDS_PER_PRODUCT, SECONDS_PER_ELEMENT = 6e-11, 3e-9


def operands(node: Node) -> tuple[Node, ...]:
    """Those that `operation` reads."""
    if isinstance(node, Maximum):
        return node.args[:2]
    return () if isinstance(node, Noise) else node.args[-1:] if isinstance(node, Restated) else node.args


def needed_for(targets: Iterable[Node]) -> list[Node]:
    """The targets and all that their values need, operands first."""
    found = set(targets)
    stack = list(found)
    while stack:
        fresh = set(operands(stack.pop())) - found
        found |= fresh
        stack += fresh
    return sorted(found, key=lambda node: node.index)


def pass_seconds(nodes: Iterable[Node]) -> float:
    """About how long one row of a batch takes through the nodes."""
    return sum(SECONDS_PER_PRODUCT * node.operations + SECONDS_PER_ELEMENT * node.size for node in nodes)


class PointGraph:
    """Evaluates in numpy. `TorchGraph` replaces the module `xp`, and the three methods that bring in a node's data."""

    xp: Any = np

    def __init__(self, targets: Sequence[Node]) -> None:
        self.targets, self.nodes = targets, needed_for(targets)

    def constant(self, node: Node, make: Callable[[], Array]) -> Any:
        return make()

    def linear_part(self, node: Linear, x: Any) -> Any:
        return node.map.apply(x, node.map.weights)

    def gathered(self, node: Gather, x: Any) -> Any:
        return x.take(node.indices, 1)

    def operation(self, node: Node, args: list[Any]) -> Any:
        """The node's value, from those of its `operands`."""
        xp = self.xp
        match node:
            case Linear(bias=None):
                return self.linear_part(node, args[0])
            case Linear():
                return self.linear_part(node, args[0]) + self.constant(node, lambda: np.asarray(node.bias))
            case Apply():
                return node.function.value(xp, args[0])
            case Sum():
                result = args[0] if node.signs[0] > 0 else -args[0]
                for sign, arg in zip(node.signs[1:], args[1:], strict=True):
                    result = result + arg if sign > 0 else result - arg
                return result
            case Product():
                return args[0] * args[1]
            case Gather():
                return self.gathered(node, args[0])
            case Concat():
                rows = max(map(len, args))
                return xp.concatenate([xp.broadcast_to(arg, (rows, arg.shape[1])) for arg in args], 1)
            case Constant():
                return self.constant(node, lambda: node.enclosure.midpoint()[None])
            case Pi():
                return self.constant(node, lambda: np.array([[math.pi]]))
            case Noise():
                return self.constant(node, lambda: np.zeros((1, node.size)))
            case Maximum():
                return xp.maximum(args[0], args[1])
            case Restated():
                return args[0]
            case Bilinear():
                return node.shape.times(args[0], args[1])
            case LogSumExp():
                runs = args[0].reshape(len(args[0]), node.size, node.length)
                greatest = xp.amax(runs, -1)
                return xp.log(xp.exp(runs - greatest[..., None]).sum(-1)) + greatest
        raise NotImplementedError(f"the primitive {type(node).__name__} has no float value")

    def values(self, x: Any) -> dict[Node, Any]:
        values: dict[Node, Any] = {}
        for node in self.nodes:
            raise_if_late()
            values[node] = x if isinstance(node, Input) else self.operation(node, [values[a] for a in operands(node)])
        return values

    def __call__(self, x: Any) -> list[Any]:
        """The targets at each row of x."""
        values = self.values(x)
        return [self.xp.broadcast_to(values[target], (len(x), target.size)) for target in self.targets]


def gradient(values: dict[Node, Array], target: Node, seeds: Array, blur: Array) -> Array:
    """Of Σ seeds·target in the input, at the points of `PointGraph.values`, for a search that does without torch.

    `blur` has a row for each point: 0 for the true gradient, and about 1 for one that sees past flat stretches.
    """
    pending = {target: seeds}
    for node in reversed(values):
        if node not in pending or node.is_source:
            continue
        raise_if_late()
        a, args = pending.pop(node), [values[arg] for arg in operands(node)]
        if isinstance(node, Apply):
            passed = [(node.args[0], a * _slope(node.function, args[0], blur))]
        elif isinstance(node, Maximum):
            first = a * (args[0] >= args[1])
            passed = [(node.args[0], first), (node.args[1], a - first)]
        elif isinstance(node, Straight | Restated):
            passed = node.substitute(a, a, None)
        else:  # on a cell of one point, the checker's own step is the derivative
            step = node.step(Interval(values[node] - 1, values[node] + 1), list(map(Interval.of, args)), 0.0)
            passed = node.substitute(a, np.abs(a), step.slopes)
        for arg, part in passed:
            pending[arg] = pending[arg] + part if arg in pending else part
    return pending.get(target.graph.input, np.zeros((len(seeds), target.graph.input.size)))


def _slope(function: Function, x: Array, blur: Array) -> Array:
    """A blurred slope is that of a chord which reaches across zero, where a dead ReLU wakes and a sign turns."""
    if function.smooth:
        return function.slope_at(x)
    size = np.abs(x)
    near = 0.3 * size.mean(1, keepdims=True) + 1e-30
    reach = (1.5 * blur + 1e-9) * size + (blur * near + 1e-30)
    slope = (function.value(np, x + reach) - function.value(np, x - reach)) / (2 * reach)
    return slope if function.continuous else slope * (near / (near + size)) ** 2  # only the nearest signs can be turned
