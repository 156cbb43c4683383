"""Plain float64 values of one node at many points, for simulations and pictures.

A system has thousands of scalar nodes, so all the like nodes of one depth go through one numpy call.
"""

from collections import defaultdict

import numpy as np

from outward.interface.graphs import Apply, Array, Concat, Gather, Input, Node, Noise, Sum
from outward.interface.proofs import Obligation
from outward_trainer.prover.evaluation import PointGraph, operands

TABLE_ELEMENTS = 2**21
PRODUCTS_PER_ELEMENT = 64  # that BLAS does while numpy moves one number
ELEMENTS_PER_CALL = 512  # that numpy moves in the time that one call to it takes


class Evaluator:
    """Each element of each node has a row in one table. Row 0 is zero, and the inputs follow it."""

    def __init__(self, target: Node) -> None:
        self.inputs = target.graph.input.size
        self.size = 1 + self.inputs
        rows: dict[Node, Array] = {}
        depths: dict[Node, int] = {}
        self.graph = PointGraph([target])
        groups: dict[tuple[int, object], list[Node]] = defaultdict(list)
        fixed: dict[Node, Array] = {}
        for node in self.graph.nodes:
            depths[node] = max((depths[arg] for arg in operands(node)), default=0)
            rows[node] = self._rows(node, rows)
            if isinstance(node, Input | Noise | Gather | Concat):  # these only name rows
                continue
            if node.args:
                depths[node] += 1
                groups[depths[node], _kind(node)].append(node)
            else:
                fixed[node] = self.graph.operation(node, [])[0]
        self.steps = [
            (
                nodes[0],
                np.concatenate([rows[node] for node in nodes]),
                [np.concatenate([rows[arg] for arg in args]) for args in zip(*map(operands, nodes), strict=True)],
            )
            for _, nodes in sorted(groups.items(), key=lambda group: group[0][0])
        ]
        self.constant_rows = np.concatenate([[0], *(rows[node] for node in fixed)])
        self.constants = np.concatenate([[0.0], *fixed.values()])
        self.outputs = rows[target]
        products = sum(node.operations for node in rows if not node.elementwise)
        self.cost = self.size + target.size + products // PRODUCTS_PER_ELEMENT  # of one point
        self.overhead = ELEMENTS_PER_CALL * sum(4 + 2 * len(sources) for _, _, sources in self.steps)  # of one call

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
        for node, rows, sources in self.steps:
            table[rows] = self.graph.operation(node, [table[source].T for source in sources]).T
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


def _kind(node: Node) -> object:
    """Nodes of one kind can be evaluated as one long node."""
    if not node.elementwise:
        return node
    return type(node), node.function.name if isinstance(node, Apply) else node.signs if isinstance(node, Sum) else None
