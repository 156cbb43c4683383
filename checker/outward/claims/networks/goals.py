"""What must stay true near each sample of a data set. Each goal is a list of terms, of which none may be met."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array, float_above, float_below
from outward.kernel.graph.builder import MAX_ELEMENTS
from outward.kernel.graph.nodes import Node


class KeepsLabel:
    """In each of one or two classifiers, the label's score is above every other. A tie is an error."""

    strict = False

    def __init__(self, scores: Sequence[Node]) -> None:
        self.scores, self.groups = scores, scores[0].size
        require(1 < self.groups <= MAX_ELEMENTS**0.5, "a classifier needs from 2 to 8,192 outputs")
        require(scores[-1].size == self.groups, f"the models have {self.groups} and {scores[-1].size} classes")
        self.output = scores[0].graph.concat(scores)

    def terms(self, label: int) -> Node:
        """The label's score less each other one."""
        graph, others = self.output.graph, np.delete(np.arange(self.groups), label)
        sides = (np.full_like(others, label), others)
        return graph.concat([graph.sum([graph.gather(y, side) for side in sides], [1, -1]) for y in self.scores])

    def name(self, label: int) -> str:
        return f"the certified images of class {label} are robust"

    def decide(self, output: Interval, labels: Array) -> tuple[Array, Array]:
        """Whether each point is sure to get its label, and sure not to.

        Two classifiers are judged on the label that the first gives at that point: whether they agree, or disagree.
        """
        if len(self.scores) == 1:
            return self._gets(output, labels)
        first, second = output[:, : self.groups], output[:, self.groups :]
        labels = first.lo.argmax(1)
        sure = self._gets(first, labels)[0]
        same, other = self._gets(second, labels)
        return sure & same, sure & other

    def _gets(self, scores: Interval, labels: Array) -> tuple[Array, Array]:
        own, lo, hi = labels[:, None] == np.arange(self.groups), scores.lo, scores.hi
        defined = np.isfinite(scores.magnitude()).all(1)  # one NaN makes a softmax all NaN, and any label may result
        return (own | (lo[own][:, None] > hi)).all(1), defined & (~own & (hi[own][:, None] <= lo)).any(1)


class StaysWithin:
    """Each output differs by at most the tolerance from its reference: a target, or another model's output."""

    strict, groups = True, 1

    def __init__(self, output: Node, reference: Node, tolerance: Fraction) -> None:
        require(tolerance >= 0, "the tolerance must be at least 0")
        require(output.size == reference.size, f"{output.size} outputs cannot be compared with {reference.size}")
        self.output, self.tolerance = output.graph.sum([output, reference], [1, -1]), tolerance

    def terms(self, label: int) -> Node:
        return self.output.graph.concat([self.tolerance - self.output, self.tolerance + self.output])

    def name(self, label: int) -> str:
        return "the certified samples stay within the tolerance"

    def decide(self, output: Interval, labels: Array) -> tuple[Array, Array]:
        """Whether each point is sure to be within the tolerance, and sure not to be."""
        size = abs(output)
        return np.all(size.hi <= float_below(self.tolerance), 1), np.any(size.lo > float_above(self.tolerance), 1)
