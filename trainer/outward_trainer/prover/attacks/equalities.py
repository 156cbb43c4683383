"""Linear equalities among the inputs, which no sample meets by chance and no signed step keeps."""

import numpy as np

from outward.interface.graphs import Array, Interval
from outward.interface.proofs import Obligation
from outward_trainer.prover.evaluation import PointGraph, gradient

MOST_EQUALITIES = 256
ROUNDS = 8


class Equalities:
    """An equality is a term and its negative, both in every alternative. They are found by their values."""

    def __init__(self, obligation: Obligation, graph: PointGraph, probes: Array) -> None:
        """`probes` are a few points in general position."""
        common = set.intersection(*map(set, obligation.alternatives.tolist()))
        self.terms: list[int] = []  # both of each pair
        self.normals, self.offsets = np.zeros((0, probes.shape[1])), np.zeros(0)
        if len(common) < 2:
            return
        values = graph(probes)[0].astype(np.float32) + np.float32(0)  # so that rounding and −0 make no difference
        numbers = {values[:, term].tobytes(): term for term in sorted(common)}
        pairs = [(term, numbers.get((np.float32(0) - values[:, term]).tobytes(), -1)) for term in numbers.values()]
        for term, opposite in [pair for pair in pairs if pair[0] < pair[1]][:MOST_EQUALITIES]:
            nodes, seeds = graph.values(probes), np.zeros(values.shape)
            seeds[:, term] = 1.0
            normals = gradient(nodes, obligation.terms, seeds, np.zeros((1, 1)))
            offsets = nodes[obligation.terms][:, term] - np.vecdot(normals, probes)
            if normals.any() and np.allclose(normals, normals[0]) and np.allclose(offsets, offsets[0]):
                self.terms += [term, opposite]
                self.normals, self.offsets = np.vstack([self.normals, normals[0]]), np.append(self.offsets, offsets[0])

    def project(self, x: Array, boxes: Interval) -> Array:
        """Least-squares moves onto the equalities. An input that reaches a face of its box stays there."""
        free = np.broadcast_to((boxes.hi - boxes.lo) ** 2, x.shape)
        for _ in range(ROUNDS if self.terms else 0):
            moves = self.normals * free[:, None]
            inverse = np.linalg.pinv(np.nan_to_num(moves @ self.normals.T), hermitian=True)
            unclipped = x - np.vecmat(np.matvec(inverse, x @ self.normals.T + self.offsets), moves)
            x = np.clip(unclipped, boxes.lo, boxes.hi)
            if (x == unclipped).all():
                break
            free = free * (x == unclipped)
        return x

    def missed(self, x: Array) -> Array:
        """Marks the points that are off an equality by more than rounding."""
        size = np.abs(x) @ np.abs(self.normals.T) + np.abs(self.offsets)
        return (np.abs(x @ self.normals.T + self.offsets) > 1e-9 * size).any(1)
