"""Lemmas: linear inequalities over nodes, each proved once on a cell (lemma `lemma-step`).

A lemma says that a form is at most 0. The form is a variable, and the step that proves it is a split: the part of the
cell where the form is at least 0 gets a proof of its own, and the rest keeps the bound. So a lemma holds only below
the cell, splits and alternative that proved it, and a leaf uses it as it uses any split, with a multiplier.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, ClassVar

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.arithmetic.sparse_matrix import SparseMatrix
from outward.kernel.graph.nodes import Node


@dataclass(frozen=True)
class LemmaForms:
    """Form i is constants[i] + Σ coefficients[p]·elements[p], over starts[i] ≤ p < starts[i + 1]."""

    starts: Annotated[Array, "int32"]
    elements: Annotated[Array, "int32"]  # numbered through the nodes that the terms read, in turn
    coefficients: Annotated[Array, "float32", "float64"]
    constants: Annotated[Array, "float32", "float64"]

    def node(self, nodes: list[Node]) -> Node:
        """A new node, with an element for each form."""
        starts, elements, count = self.starts.astype(np.intp), self.elements.astype(np.intp), self.constants.size
        shaped = self.constants.ndim == elements.ndim == 1 and starts.shape == (count + 1,)
        require(shaped and self.coefficients.shape == elements.shape, "the lists of the lemmas differ in length")
        lengths = np.diff(starts)
        require(count and starts[0] == 0 and starts[-1] == len(elements) and lengths.min() > 0, "a lemma has no terms")
        firsts = np.cumsum([0, *(node.size for node in nodes)])
        require(elements.min() >= 0 and elements.max() < firsts[-1], "a lemma names an unknown element")
        graph, (read, sources) = nodes[0].graph, np.unique(elements, return_inverse=True)
        parts = [
            graph.gather(node, read[start:stop] - first)
            for node, first, (start, stop) in zip(nodes, firsts, pairwise(read.searchsorted(firsts)), strict=False)
            if start < stop
        ]
        map = SparseMatrix(self.coefficients, sources, np.arange(count).repeat(lengths), len(read), count)
        return graph.linear(graph.concat(parts), map, self.constants.astype(np.float64))


@dataclass(frozen=True)
class Lemmas:
    """The step. Child j has form first + j ≥ 0, for each j < count. The last child has all those forms ≤ 0."""

    kind: ClassVar = "lemmas"
    first: int
    count: int
