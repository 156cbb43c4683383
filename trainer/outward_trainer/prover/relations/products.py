"""Bounds the cells of a related obligation by the checker's `products` rule, and splits their inputs.

One cell costs as much as hundreds do by linear bounds. But its bound hardly worsens with the number of inputs.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from outward.interface.graphs import Array
from outward.interface.proofs import Cells
from outward_trainer.prover.branchers import Children
from outward_trainer.prover.branchers.inputs import InputBrancher, Unresolved
from outward_trainer.prover.driver import Judge, Search
from outward_trainer.prover.relations.bounder import PairBounder
from outward_trainer.prover.relations.relaxation import Relaxation, twin_relus
from outward_trainer.prover.sketch import Sketch

NEW_PRODUCTS = 200  # for each program, which also keeps as many old ones
# What further rounds of products on a cell gain in all, beside the gain of the last round, or of the cell's own split.
AFTER_A_ROUND, AFTER_A_SPLIT = 1.5, 0.3
FAR = 2.0  # gains of one split


class Attempt(NamedTuple):
    """One cell, with what the last program on it or on its parent has left."""

    lo: Array
    hi: Array
    goal: Array
    label: Array
    products: Array  # the optional ones: (1, count, 2)
    bound: Array  # −∞ before the first
    gain: Array  # by how much that bound rose, for each split or round
    splits: Array  # since then

    def take(self, rows: Array | slice) -> "Attempt":
        return Attempt(*(part[rows] for part in self))


def attempts(cells: Cells, products: Array, bound: float, gain: float, splits: int) -> Attempt:
    count = len(cells.lo)
    return Attempt(*cells, np.tile(products, (count, 1, 1)), *(np.full(count, each) for each in (bound, gain, splits)))


class Unclosed(NamedTuple):
    """As `Unresolved`, and more."""

    cells: Cells
    bounds: Array
    gains: Array
    suspects: Array
    products: Array
    gain: float
    again: bool  # whether other products may close the cell as it is


class ProductBounder:
    batch = 1

    def __init__(self, linear: PairBounder) -> None:
        """`linear` tightens each cell, and closes the easy ones."""
        self.linear, self.space, self.twins = linear, linear.space, twin_relus(linear.space)

    def examine(self, cells: Attempt, sketch: Sketch) -> Unclosed:
        unresolved = self.linear.examine(Cells(*cells[:4]), sketch)
        cell = unresolved.cells
        if not len(cell.lo) or not np.isfinite(unresolved.bounds).all():
            return Unclosed(*unresolved, cells.products[0], gain=0.0, again=False)
        relaxation = Relaxation(self.space, self.twins, cell, self._weights(cell))
        for _ in range(2):
            bound = relaxation.bound(cells.products[0], NEW_PRODUCTS)
            if bound.rule is None:
                break
            if bound.rule.apply(self.space, cell, np.zeros(1, int)).closed.all():
                sketch.close_labels(cell.label, bound.rule)
                cell = cell.take(slice(0))
                break
            relaxation.widen_margins(bound.rule)  # the solver's own test is in plain floats, and in another basis
        gain = (bound.value - cells.bound[0]) / max(cells.splits[0], 1)
        again = (AFTER_A_SPLIT if cells.splits[0] else AFTER_A_ROUND) * gain > abs(bound.value)
        bounds = np.array([bound.value])
        return Unclosed(cell, bounds, bound.gains[None], unresolved.suspects, bound.products, gain, again)

    def _weights(self, cell: Cells) -> Array:
        """Two terms that cancel, or else all those that read the networks."""
        cancelling = self.linear.cancelling[max(cell.goal[0], 0)]
        return 1.0 * (cancelling if cancelling.any() else np.isin(self.space.goals(cell)[0, 0], self.linear.weighed))


class ProductBrancher(InputBrancher):
    """To split a neuron gains these bounds less than to split an input does."""

    def batches(self, parts: Sequence[Any]) -> list[Any]:
        return list(parts)

    def split(self, unresolved: Any, sketch: Sketch) -> Children[Any]:
        """A cell that is far from closing is split twice, which spares the programs for its halves."""
        cells, bounds, gains, suspects, products, gain, again = unresolved
        if again:
            return Children(attempts(cells, products, bounds[0], gain, 0), bounds, 0)
        children: Children[Any] = super().split(Unresolved(cells, bounds, gains, suspects), sketch)
        if twice := not children.stuck and -bounds[0] > FAR * gain:
            halved = (children.cells.hi[:1] != cells.hi)[:, : self.space.inputs]
            left = np.tile(np.where(halved, gains / 4, gains), (2, 1))
            children = super().split(Unresolved(children.cells, children.priorities, left, suspects), sketch)
        return replace(children, cells=attempts(children.cells, products, bounds[0], gain, 1 + twice))


class ProductSearch(Search):
    def __init__(self, linear: PairBounder, judge: Judge, sketch: Sketch, cells: Cells) -> None:
        """Each of the cells must have one goal."""
        super().__init__(ProductBounder(linear), ProductBrancher(linear.space), judge, sketch)
        self.push(attempts(cells, np.zeros((0, 2), int), -np.inf, np.inf, 0))

    def forecast(self) -> float:
        """It examines too few cells for their trend to tell. So let each level gain what the last one did."""
        if not self.examined or not self._frontier:
            return 0.0
        bounds, gains = np.array([[each.cells.bound[0], each.cells.gain[0]] for each in self._frontier]).T
        known = np.isfinite(gains)
        levels = np.abs(bounds[known]) / max(gains[known].mean(), 1e-300) if known.any() else np.zeros(0)
        cells = (2 ** np.fmin(levels, 60)).sum() + 2 * np.count_nonzero(~known)
        return float(cells * self.seconds / self.examined)
