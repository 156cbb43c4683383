"""Backward passes in float32, which cost about half as much as those in float64 (lemma `single-precision`).

A pass is sound for any coefficients, if their rounding is charged. In float32 that charge would be far too large beside
the magnitudes of the nodes. So these passes bound *deviations*: each node has a reference value, from one float64 run
through the middle of the relaxations, and rounding multiplies only the distance from it.
"""

from collections import Counter
from typing import Any

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import CEILING32, FLOOR32, Array, gamma, gamma32, to_float32_above
from outward.kernel.arithmetic.steps import Step, pick
from outward.kernel.enclosures.intervals import Bounds
from outward.kernel.enclosures.linear import Hints, Linearisation, Pass
from outward.kernel.enclosures.pruning import Pruning, SparseRows, StripsMemo, distinct
from outward.kernel.graph.nodes import Linear, Lines, Node


class SinglePrecision(Linearisation):
    """The steps of `double`, restated for deviations. Only `lower_elements` uses them."""

    def __init__(self, double: Linearisation, strips: StripsMemo) -> None:
        self.double, self.nodes, self.sources, self.bounds = double, double.nodes, double.sources, double.bounds
        self.deviations = Bounds()  # of each node from its reference
        self.pruning: Pruning = Pruning(self.nodes, self.deviations, strips, np.float32)
        self.references: dict[Node, Array] = {}  # (boxes, 1, size)
        self._steps: dict[Node, Step] = {}
        self._readers = Counter(arg for node in self.nodes for arg in node.args)
        self._underflows = Interval.of(np.zeros((1, 1)))  # what all the steps so far cost a coefficient of FLOOR32

    def step(self, node: Node) -> Step:
        """It needs the references of all the earlier nodes, so their steps are made first."""
        while node not in self._steps:
            self._restate(self.nodes[len(self._steps)])
        return self._steps[node]

    def reference(self, node: Node) -> Array:
        """(boxes, size), or one box for all."""
        self.step(node)
        return self.references[node][:, 0]

    def lower(self, *arguments: Any, **options: Any) -> Array:
        return self.double.lower(*arguments, **options)

    def lower_elements(
        self, node: Node, elements: Array, signs: Array, boxes: Array | slice, hints: Hints | None = None
    ) -> Array:
        """As in `Linearisation`. Rows with lines of their own are left to float64."""
        if hints:
            return self.double.lower_elements(node, elements, signs, boxes, hints)
        step = self.step(node)
        settled = Interval.of(signs * _at(self.references[node], boxes, elements)) - pick(self._underflows.hi, boxes)
        if isinstance(node, Linear) and node in self.pruning.layers and node not in self.sources:
            # The node's own step, for a coefficient of ±1: it passes on a column of the weights.
            settled = settled - _at(step.radius, boxes, elements)
            seeds = {node.args[0]: self.pruning.weights_of(node, elements, signs)}
        else:
            listed = distinct(elements.ravel())
            seeds = {node: SparseRows(((elements[..., None] == listed) * signs[..., None]).astype(np.float32), listed)}
        deviation = Pass(self, seeds, boxes).lower({})
        bound = (settled + deviation).lo
        return np.where((deviation > -CEILING32) & (pick(self._underflows.hi, boxes) < CEILING32), bound, np.nan)

    def _restate(self, node: Node) -> None:
        """With v° = linear_part(references) + centre, the centre drops out of the step, and only a radius is left."""
        step = self.double.step(node)
        centre = np.zeros((1, 1, node.size)) if step.centre is None else step.centre
        radius = Interval.of(step.radius) - (0.0 if step.credit is None else step.credit)
        if node in self.sources:
            self.references[node] = centre
        else:
            origins = [self.references[arg] for arg in node.args]
            self.references[node] = node.linear_part(origins, step.slopes) + centre
            if isinstance(step.slopes, Lines):  # how far apart the two lines are at the reference, and not at 0
                radius = radius - Interval.of(step.slopes.half_gap) * origins[0]
            radius = radius + self._rounding(node, step, centre)
        # The charge is itself summed in float32, over at most the node's elements.
        upper = to_float32_above((np.maximum(radius.hi, 0.0) + FLOOR32) * (1 + gamma32(node.size)))
        slopes = step.slopes and step.slopes._make([part.astype(np.float32) for part in step.slopes])
        self._steps[node] = Step(upper, slopes=slopes)
        self._underflows = self._underflows + 2 * FLOOR32 * upper.sum(-1, np.float64)

    def _rounding(self, node: Node, step: Step, centre: Array) -> Array:
        """The float32 error in the operands' coefficients, and the float64 error in the reference."""
        for arg in node.args:
            if arg not in self.deviations:
                self.deviations[arg] = self.bounds[arg] - self.references[arg][:, 0]
        gamma_single = gamma32(node.fan_out + max(self._readers[arg] for arg in node.args))
        gamma_double = gamma(sum(arg.size for arg in node.args))
        sizes = [
            gamma_single * (self.deviations[arg].magnitude()[:, None] + FLOOR32)
            + gamma_double * np.abs(self.references[arg])
            for arg in node.args
        ]
        floors = FLOOR32 * sum(size.sum(-1, keepdims=True) for size in sizes)  # of the weights and slopes
        return (node.gain(sizes, step.slopes) + floors + gamma_double * np.abs(centre)) * (1 + gamma_double)


def _at(values: Array, boxes: Array | slice, elements: Array) -> Array:
    """From (boxes, 1, size) to the given elements of the given boxes."""
    return np.take_along_axis(pick(values, boxes)[:, 0], elements, -1).astype(np.float64)
