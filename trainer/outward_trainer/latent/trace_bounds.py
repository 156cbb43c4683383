"""Two upper bounds on the noise term of LW. The checker uses the first; the second is a baseline."""

import numpy as np

from outward.interface.graphs import Array, Interval, Jets, elementary
from outward.interface.proofs import bounds_on
from outward.interface.systems import Theorem


def exact_trace(theorem: Theorem, boxes: Interval) -> Array:
    """½ tr(Bᵀ Hess W B), enclosed over each box."""
    jets = Jets(theorem.W)
    terms = [jets.along(column, True)[1] for column in theorem.dynamics.noise]
    return bounds_on(theorem.W.graph.total(terms) / 2, boxes).hi[:, 0]


def cauchy_schwarz(theorem: Theorem, boxes: Interval) -> Array:
    """½‖B‖²·‖Hess W‖ in the Frobenius norm. It is above the trace even on a single point."""
    graph, jets = theorem.W.graph, Jets(theorem.W)
    axes = [[graph.node(int(entry)) for entry in row] for row in np.eye(theorem.states)]
    gradient = Jets(graph.concat([jets.along(axis)[0] for axis in axes]))
    hessian = graph.concat([gradient.along(axis)[0] for axis in axes])
    noise = graph.concat([graph.zero, *(entry for column in theorem.dynamics.noise for entry in column)])
    squares = [(bounds_on(node, boxes) ** 2).sum() for node in (noise, hessian)]
    return (0.5 * squares[0] * elementary.sqrt(squares[1])).hi
