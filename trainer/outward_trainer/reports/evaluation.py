"""Plain float64 values of the checker's graph, for pictures.

A system has thousands of scalar nodes, so all the like nodes of one depth share one numpy call.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np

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
from outward.kernel.proof.obligation import Obligation

TABLE_ELEMENTS = 2**21
PRODUCTS_PER_ELEMENT = 64  # that BLAS does while numpy moves one number


class Evaluator:
    """Each element of each node has a row in one table. Row 0 is zero, and the inputs follow it."""

    def __init__(self, target: Node) -> None:
        self.inputs = target.graph.input.size
        self.size = 1 + self.inputs
        rows: dict[Node, Array] = {}
        depths: dict[Node, int] = {}
        groups: dict[tuple[int, object], list[Node]] = defaultdict(list)
        for node in ancestors([target], lambda node: isinstance(node, Noise)):
            depths[node] = max((depths.get(arg, 0) for arg in node.args), default=0)
            rows[node] = self._rows(node, rows)
            if isinstance(node, Linear | Sum | Product | Apply | Maximum):
                depths[node] += 1
                kind = node.function.name if isinstance(node, Apply) else node if isinstance(node, Linear) else None
                groups[depths[node], (type(node), len(node.args), kind)].append(node)
        self.steps = [
            (
                _operation(nodes),
                np.concatenate([rows[node] for node in nodes]),
                [np.concatenate([rows[node.args[i]] for node in nodes]) for i in range(len(nodes[0].args))],
            )
            for _, nodes in sorted(groups.items(), key=lambda group: group[0][0])
        ]
        fixed = {
            n: n.enclosure.midpoint() if isinstance(n, Constant) else [np.pi]
            for n in rows
            if isinstance(n, Constant | Pi)
        }
        self.constant_rows = np.concatenate([[0], *(rows[node] for node in fixed)])
        self.constants = np.concatenate([[0.0], *fixed.values()])
        self.outputs = rows[target]
        products = sum(node.size * node.map.fan_in for node in rows if isinstance(node, Linear))
        self.cost = self.size + target.size + products // PRODUCTS_PER_ELEMENT  # of one point

    def _rows(self, node: Node, rows: dict[Node, Array]) -> Array:
        match node:
            case Input():
                return np.arange(1, 1 + self.inputs)
            case Noise():
                return np.zeros(node.size, int)
            case Gather():
                return rows[node.args[0]][node.indices]
            case Concat():
                return np.concatenate([rows[arg] for arg in node.args])
        self.size += node.size
        return np.arange(self.size - node.size, self.size)

    def __call__(self, points: Array) -> Array:
        """From (..., inputs) to (..., the target's size)."""
        flat, chunk = points.reshape(-1, self.inputs), max(1, TABLE_ELEMENTS // self.cost)
        values = np.concatenate([self._chunk(flat[start : start + chunk]) for start in range(0, len(flat), chunk)])
        return values.reshape(points.shape[:-1] + values.shape[1:])

    def _chunk(self, points: Array) -> Array:
        table = np.empty((self.size, len(points)))
        table[self.constant_rows], table[1 : 1 + self.inputs] = self.constants[:, None], points.T
        for operation, rows, operands in self.steps:
            table[rows] = operation(*(table[operand] for operand in operands))
        return table[self.outputs].T


class Scalar(Evaluator):
    """Of a node with one element: from (..., inputs) to (...)."""

    def _chunk(self, points: Array) -> Array:
        return super()._chunk(points)[:, 0]


class Clearance(Evaluator):
    """One number for each point: at most 0 where it meets one of the obligation's alternatives, and above 0 if not."""

    def __init__(self, obligation: Obligation) -> None:
        super().__init__(obligation.terms)
        self.alternatives = obligation.alternatives
        self.cost += self.alternatives.size

    def _chunk(self, points: Array) -> Array:
        return np.asarray(super()._chunk(points)[:, self.alternatives].max(2).min(1))


def _operation(nodes: list[Node]) -> Callable[..., Array]:
    match first := nodes[0]:
        case Linear(map=linear, bias=bias):
            return lambda x: (linear.apply(x.T, linear.weights) + (0.0 if bias is None else bias)).T
        case Sum():
            each = [node.signs for node in nodes if isinstance(node, Sum)]
            signs = np.repeat(np.array(each, float), [node.size for node in nodes], 0).T[..., None]
            return lambda *args: sum(map(np.multiply, signs[1:], args[1:]), signs[0] * args[0])
        case Product():
            return np.multiply
        case Maximum():
            return lambda a, b, _: np.maximum(a, b)
        case Apply(function=function):
            return partial(function.value, np)
    raise TypeError(first)
