"""The change of coordinates y = T(x) of a learned model. It is invertible by construction, and T(x*) = 0.

See lemma `transport` in proofs/theorems.md.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import reduce

import numpy as np

from outward.claims.networks.lowering import lower
from outward.claims.systems.system import Coupling, Learned
from outward.errors import at, require
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.enclosures.exact import to_fractions
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.derivatives import Jets
from outward.kernel.graph.nodes import Node

MAX_LEARNED_STATES = 64
MAX_COUPLINGS = 16


class Transport:
    """T(x) = matrix·(C((x − x*)/scales) − C(0))/divisor, where C applies the couplings in order."""

    def __init__(self, learned: Learned, graph: Graph) -> None:
        self.learned, self.graph, count = learned, graph, len(learned.states)
        require(count <= MAX_LEARNED_STATES, f"there are more than {MAX_LEARNED_STATES} states")
        require(len(learned.couplings) <= MAX_COUPLINGS, f"there are more than {MAX_COUPLINGS} couplings")
        require(len(learned.rest) == len(learned.scales) == count, "each state needs a rest value and a scale")
        require(all(learned.scales) and learned.divisor, "a scale or the divisor is zero")
        require(learned.matrix.shape == (count, count), f"the matrix must be {count} by {count}")
        for layer in learned.couplings:
            ordered = list(layer.moved) == sorted(set(layer.moved) & set(range(count)))
            require(ordered and 0 < len(layer.moved) < count, "a coupling moves some states but not all, in order")
        self.mixing, self.adding = Matrix(learned.matrix.T), Matrix(np.ones((count, 1)), count)
        self.unmixing = graph.constant(_inverse(learned.matrix) * learned.divisor)
        self.origin = reduce(self._coupled, learned.couplings, [graph.zero] * count)

    def _coupled(self, u: list[Node], layer: Coupling, undo: bool = False) -> list[Node]:
        """The networks read only the states that the layer leaves alone, so it can be undone."""
        graph, u = self.graph, list(u)
        kept = graph.concat([x for i, x in enumerate(u) if i not in layer.moved])
        with at("a coupling"):
            raw, shifts = lower(layer.log_scale, kept), lower(layer.shift, kept)
            require(raw.size == shifts.size == len(layer.moved), "each network needs an output for each moved state")
        bound = graph.node(-layer.bound if undo else layer.bound)
        scales = graph.apply("exp", graph.multiply(bound, graph.apply("tanh", raw)))  # `*` would fold 0 to one element
        for i, scale, shift in zip(layer.moved, graph.elements(scales), graph.elements(shifts), strict=True):
            u[i] = (u[i] - shift) * scale if undo else u[i] * scale + shift
        return u

    def _mixed(self, u: list[Node]) -> Node:
        return self.graph.linear(self.graph.concat(u), self.mixing) / self.learned.divisor

    def forward(self, x: Sequence[Node]) -> Node:
        learned = self.learned
        u = [(v - rest) / scale for v, rest, scale in zip(x, learned.rest, learned.scales, strict=True)]
        u = reduce(self._coupled, learned.couplings, u)
        return self._mixed([v - origin for v, origin in zip(u, self.origin, strict=True)])

    def _stages(self, y: Sequence[Node]) -> list[list[Node]]:
        """What each coupling takes on the way to y, and then what the last one gives."""
        graph, count = self.graph, len(y)
        repeated = graph.gather(graph.concat(y), np.tile(np.arange(count), count))
        rows = graph.linear(graph.multiply(self.unmixing, repeated), self.adding)
        stages = [[v + origin for v, origin in zip(graph.elements(rows), self.origin, strict=True)]]
        for layer in reversed(self.learned.couplings):
            stages.append(self._coupled(stages[-1], layer, undo=True))
        return stages[::-1]

    def inverse(self, y: Sequence[Node]) -> list[Node]:
        u, learned = self._stages(y)[0], self.learned
        return [v * scale + rest for v, rest, scale in zip(u, learned.rest, learned.scales, strict=True)]

    def push(self, y: Sequence[Node], vectors: list[list[Node]], jets_of: Callable[..., Jets]) -> list[list[Node]]:
        """J_T(x)·v for each vector, at x = T⁻¹(y), by the chain rule."""
        graph = self.graph
        vectors = [[entry / scale for entry, scale in zip(v, self.learned.scales, strict=True)] for v in vectors]
        for layer, stage in zip(self.learned.couplings, self._stages(y), strict=False):
            u = [graph.sum([x], [1]) for x in stage]  # nodes of their own, which no simplification looks through
            jets = jets_of(graph.concat(self._coupled(u, layer)), len(vectors), u)
            changes = (jets.along(v)[0] for v in vectors)
            vectors = [[change] * len(u) if change is graph.zero else graph.elements(change) for change in changes]
        return [graph.elements(self._mixed(v)) for v in vectors]


def _inverse(matrix: Array) -> Array:
    """Gauss–Jordan elimination in exact rationals."""
    count = len(matrix)
    rows = to_fractions(np.hstack([matrix, np.eye(count, dtype=int)]).astype(object))
    for k in range(count):
        usable = k + np.flatnonzero(rows[k:, k] != Fraction(0))
        require(len(usable), "the matrix is singular")
        rows[[k, usable[0]]] = rows[[usable[0], k]]
        pivot = rows[k] / rows[k, k]
        rows -= np.outer(rows[:, k], pivot)
        rows[k] = pivot
    return rows[:, count:]
