"""A matrix that is nearly all zeros, as a linear map that stores and multiplies only the rest."""

from __future__ import annotations

from typing import Any

import numpy as np

from outward.kernel.arithmetic.linear_maps import LinearMap, Strips, expanded
from outward.kernel.arithmetic.rounding import Array

LEAST_SIZE = 2**15  # below this, or above the density, a dense product is faster
MOST_DENSITY = 1 / 64
MOST_ZEROS = 256  # for each weight in a block that BLAS multiplies; zeros cause no rounding
MOST_PER_ELEMENT = 8  # weights for each element of the longer side, so that the products take little more memory
SHORT_RUN = 16


class SparseMatrix(LinearMap):
    """y[targets[k]] += x[sources[k]]·weights[k]. Each output is a dot product, as lemma `linear-maps` needs."""

    strip_inputs = np.inf

    def __init__(self, weights: Array, sources: Array, targets: Array, inputs: int, outputs: int) -> None:
        self.weights, self.sources, self.targets = np.asarray(weights, np.float64), sources, targets
        self.inputs, self.outputs = inputs, outputs
        self.fan_in, self.fan_out = (int(np.bincount(ends).max()) for ends in (targets, sources))
        self._forward, self._backward = _Sums(sources, targets, outputs), _Sums(targets, sources, inputs)

    @staticmethod
    def of(dense: Array) -> SparseMatrix | None:
        """x ↦ x @ dense, if it is sparse enough to gain."""
        most = min(dense.size * MOST_DENSITY, MOST_PER_ELEMENT * max(dense.shape))
        if dense.size < LEAST_SIZE or not 0 < np.count_nonzero(dense) <= most:
            return None
        sources, targets = np.nonzero(dense)
        return SparseMatrix(dense[sources, targets], sources, targets, *dense.shape)

    def arguments(self) -> tuple[Any, ...]:
        return self.weights, self.sources, self.targets, self.inputs, self.outputs

    def strips(self) -> Strips:
        raise NotImplementedError("a sparse matrix has no strips")

    def apply(self, x: Array, weights: Array) -> Array:
        return self._forward(x, weights)

    def transposed(self, y: Array) -> Array:
        return self._backward(y, self.weights)

    def transposed_part(self, y: Array, outputs: Array) -> tuple[Array, Array]:
        """Only the weights of outputs that some row uses take part. If few do, they make a small dense block."""
        used = np.flatnonzero(y.reshape(-1, len(outputs)).any(0))
        columns = np.full(self.outputs, -1)
        columns[outputs[used]] = np.arange(len(used))
        entries = np.flatnonzero(columns[self.targets] >= 0)
        inputs, places = np.unique(self.sources[entries], return_inverse=True)
        y, columns, weights = y.take(used, -1), columns[self.targets[entries]], self.weights[entries]
        if len(used) * len(inputs) <= MOST_ZEROS * len(entries) or not len(entries):
            block = np.zeros((len(used), len(inputs)))
            block[columns, places] = weights
            if np.count_nonzero(block) == np.count_nonzero(weights):  # else two weights have the same place
                return y @ block, inputs
        return _Sums(columns, places, len(inputs))(y, weights), inputs


class _Sums:
    """The products in the order of their targets, so that each target's are one run.

    numpy is slow to add up many short runs. Those are padded with zero weights to one length, and added as rows.
    """

    def __init__(self, sources: Array, targets: Array, size: int) -> None:
        self.order, self.size = np.argsort(targets, kind="stable"), size
        self.reached, self.starts, lengths = np.unique(targets[self.order], return_index=True, return_counts=True)
        self.in_run = None  # if they are padded: (place in a run, run)
        if lengths.max() <= SHORT_RUN and lengths.max() * len(lengths) <= 2 * len(targets):
            places = np.arange(lengths.max())[:, None]
            self.in_run = places < lengths
            self.order = self.order[self.starts + places * self.in_run]  # padding reads the run's first source again
        self.sources = sources[self.order]

    def __call__(self, x: Array, weights: Array) -> Array:
        if self.in_run is None:
            sums = np.add.reduceat(x.take(self.sources, -1) * weights[self.order], self.starts, -1)
        else:
            padded = np.where(self.in_run, weights[self.order], 0)
            sums = x.take(self.sources[0], -1) * padded[0]
            for sources, factors in zip(self.sources[1:], padded[1:], strict=True):
                sums += x.take(sources, -1) * factors
        return expanded(sums, self.reached, self.size)
