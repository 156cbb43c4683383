"""Linear bounds by backward substitution, as in CROWN (lemma `backward-pass`).

To bound a target from below, a pass keeps this true at every point of the cell:

    target ≥ Σ coefficients[node]·node + value − spread.

It starts from the target's own coefficients, the *seeds*. It then takes the last node that has any, and replaces it by
its operands through the node's `Step`. A source has no operands, and is replaced by its interval. When no node is
left, value − spread is the bound.

For example, take y = relu(x) with x in [−1, 3], and the target −y. The line above the ReLU is y ≤ ¾x + ¾, so
−y ≥ −¾x − ¾: x gets the coefficient −¾, and value − spread is −¾. Then x ≤ 3 leaves −3.

The inequality holds for whatever floats the coefficients are. So they need no intervals: when one is rounded, the step
adds to `spread` the most that this can matter, which is the rounding error times the size of that operand.
Each step's radius holds that charge, as a multiple of `gamma`: twice the relative error of the longest sum in a pass.
The same charge pays for adding the new coefficients to those from an operand's other readers, and for adding the
step into `value` and `spread`. So nothing in this file rounds outward until `Sums.lower`.

A pass serves a batch of cells at once, here called *boxes*, and has a *row* for each target on each of them.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from outward.deadline import raise_if_late
from outward.kernel.arithmetic.ball import Ball
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array, gamma, sum_down
from outward.kernel.arithmetic.steps import Step, Sums, interval_step, pick
from outward.kernel.enclosures.intervals import Bounds
from outward.kernel.enclosures.pruning import Pruning, SparseRows, StripsMemo, distinct, rescaled_input
from outward.kernel.graph.nodes import Apply, Concat, Gather, Linear, Maximum, Node, OfTwoFactors

Coefficients = dict[Node, Array]  # each (boxes, rows, size)
ALL = slice(None)


class Hint(NamedTuple):
    """Slopes of one's own choice for some elements of a function."""

    elements: Array | slice  # none of them twice
    fractions: Array  # (boxes, rows, elements), from 0 to 1
    bounds: Interval  # on their arguments, for each box of the pass; the lines and their charge rest on these alone


class Tilts(NamedTuple):
    """Planes of one's own choice for a product: a hint for either operand, or for both."""

    left: Hint | None
    right: Hint | None


Hints = Mapping[Node, Hint | Tilts]


class Linearisation:
    """The steps of `nodes` over one batch of cells. Each is made when a pass first reaches its node.

    A `shallow` pass stops at the first functions that it meets, and takes their intervals.
    To `prune` pays where many rows have the same dead neurons. Such a pass may stop short of the input.
    `strips` keeps the layers' matrices for pruning, from one batch to the next.
    """

    def __init__(
        self,
        nodes: list[Node],
        bounds: Bounds,
        shallow: bool = False,
        prune: bool = False,
        strips: StripsMemo | None = None,
    ) -> None:
        self.nodes, self.bounds = nodes, bounds
        self.pruning = Pruning(nodes, bounds, strips) if prune else None
        # It is sound to treat any node as a source, since its bounds hold throughout the cell.
        self.sources = {node for node in nodes if node.is_source or (shallow and isinstance(node, Apply | Maximum))}
        if prune and nodes[0].graph.ball is None:  # a ball is about the input itself
            self.sources.add(rescaled_input(nodes))
        self.gamma = gamma(_longest_sum(nodes))
        self._steps: dict[Node, Step] = {}

    def step(self, node: Node) -> Step:
        if node not in self._steps:
            own = self.bounds[node][:, None]  # one row, for all the rows of a pass
            if node in self.sources:
                self._steps[node] = interval_step(own, self.gamma)
            else:
                self._steps[node] = node.step(own, [self.bounds[arg][:, None] for arg in node.args], self.gamma)
        return self._steps[node]

    def lower(
        self,
        seeds: Coefficients,
        boxes: Array | slice = ALL,
        hints: Hints | None = None,
        trace: Coefficients | None = None,
    ) -> Array:
        """A lower bound, (boxes, rows), on Σ seeds[node]·node.

        `boxes` picks the cells of the batch that the seeds are for. `trace` receives each node's coefficients.
        """
        return Pass(self, {node: SparseRows(a) for node, a in seeds.items()}, boxes).lower(hints or {}, trace)

    def lower_elements(
        self, node: Node, elements: Array, signs: Array, boxes: Array | slice, hints: Hints | None = None
    ) -> Array:
        """A lower bound on each sign times its element of a node. `elements` and `signs` are (boxes, rows)."""
        if isinstance(node, Linear) and self.pruning and node in self.pruning.layers:
            # An element of a layer is exactly a column of its weights, plus a bias. Starting there saves a step.
            # Copying and negating round nothing, so there is no charge.
            columns = self.pruning.weights_of(node, elements, signs)
            bound = Pass(self, {node.args[0]: columns}, boxes).lower(hints or {})
            return bound if node.bias is None else (Interval.of(bound) + signs * node.bias[elements]).lo
        listed = distinct(elements.ravel())
        seed = SparseRows((elements[..., None] == listed) * signs[..., None], listed)
        return Pass(self, {node: seed}, boxes).lower(hints or {})


def _longest_sum(nodes: list[Node]) -> int:
    """The most terms in any sum of a pass: a dot product over one node, and then a few for each node and edge.

    An edge adds once to its operand's coefficients. A node adds its seed's charge, centre, credit, radius and floor to
    the sums. The counts below are larger than that, which only costs precision.
    """
    dot_product = max(max(node.size, node.fan_out) for node in nodes)
    return dot_product + sum(2 * len(node.args) + 6 for node in nodes)


class Pass:
    """One backward pass over some boxes of a linearisation."""

    def __init__(self, model: Linearisation, seeds: dict[Node, SparseRows], boxes: Array | slice) -> None:
        self.model, self.boxes = model, boxes
        self.pending = dict(seeds)  # the coefficients of the nodes that are still to be replaced
        self.sums = Sums(np.zeros((1, 1)), np.zeros((1, 1)))
        if len(seeds) > 1:  # what comes back from one seed may be added to another, which rounds that one too
            for node, (a, elements) in seeds.items():
                rounding = Step(model.gamma * model.bounds[node].magnitude()[:, None])
                self.sums = self.sums.charged(a, np.abs(a), rounding.at(boxes).on(elements))

    def lower(self, hints: Hints, trace: Coefficients | None = None) -> Array:
        """Readers come before their operands, so a node has all its coefficients when its turn comes."""
        in_ball = None
        for node in reversed(self.model.nodes):
            rows = self.pending.pop(node, None)
            if rows is None or rows.is_empty:
                continue
            raise_if_late()
            if trace is not None:
                trace[node] = rows.dense(node.size)
            if node is node.graph.input and node.graph.ball is not None:
                in_ball = self._lower_in_ball(node, rows, node.graph.ball)
            for arg, passed in self._replace(node, rows, hints.get(node)):
                self.pending[arg] = self.pending[arg].plus(passed, arg.size) if arg in self.pending else passed
        if self.pending:  # to leave a term out would be unsound
            raise AssertionError("a seed is on a node that the pass does not have")
        return self.sums.lower() if in_ball is None else np.fmax(self.sums.lower(), in_ball)

    def _lower_in_ball(self, node: Node, rows: SparseRows, ball: Ball) -> Array:
        """Another way to end the pass, whose last node is the input (lemma `ball`).

        The input's coefficients are charged for their rounding, as its own step would charge them.
        """
        inputs = self.model.bounds[node]
        inputs = Interval(pick(inputs.lo, self.boxes), pick(inputs.hi, self.boxes))
        rounding = Step(self.model.gamma * inputs.magnitude()[:, None]).on(rows.elements)
        settled = self.sums.charged(rows.a, np.abs(rows.a), rounding).lower()
        return sum_down(settled + ball.lower(rows.a, rows.listed(), inputs))

    def _replace(self, node: Node, rows: SparseRows, hint: Hint | Tilts | None) -> list[tuple[Node, SparseRows]]:
        """Charges the node's step, and gives the coefficients that pass to its operands."""
        step, pruning = self.model.step(node).at(self.boxes), self.model.pruning
        if node in self.model.sources:
            self._charge(rows.a, step.on(rows.elements))
            return []
        if isinstance(node, Apply):
            step = step.on(rows.elements)
            if isinstance(hint, Hint):
                passed = self._hinted(node, rows, step, hint)
            else:
                passed = self._through(node, rows.a, step)
            return [(node.args[0], SparseRows(passed, rows.elements))]
        if pruning and isinstance(node, Linear | Gather | Concat):
            self._charge(rows.a, step.on(rows.elements))
            return pruning.substitute(node, rows)
        if isinstance(node, OfTwoFactors) and isinstance(hint, Tilts):
            (x, left_tilts), (y, right_tilts) = map(self._factor, node.args, hint)
            step = node.tilted_step([x, y], self.model.gamma, [left_tilts, right_tilts])
        a, elements = rows if node.elementwise else (rows.dense(node.size), None)
        step = step.on(elements)
        operands = [(arg, SparseRows(b, elements)) for arg, b in node.substitute(a, self._charge(a, step), step.slopes)]
        return [(arg, pruning.pruned(arg, passed)) for arg, passed in operands] if pruning else operands

    def _factor(self, operand: Node, hint: Hint | None) -> tuple[Interval, Array]:
        """Its bounds and its tilts. An element with no hint has the model's bounds, and no tilt."""
        lo, hi = (pick(end, self.boxes) for end in (self.model.bounds[operand].lo, self.model.bounds[operand].hi))
        if hint is None:
            return Interval(lo, hi)[:, None], np.zeros((1, 1, operand.size))
        shape = (max(len(lo), len(hint.bounds.lo)), operand.size)
        bounds = Interval(np.broadcast_to(lo, shape).copy(), np.broadcast_to(hi, shape).copy())
        tilts = np.zeros((*hint.fractions.shape[:2], operand.size))
        bounds[:, hint.elements], tilts[..., hint.elements] = hint.bounds, 2 * hint.fractions - 1
        return bounds[:, None], tilts

    def _charge(self, a: Array, step: Step) -> Array:
        """Adds a step to the sums. Returns |a|, which `substitute` needs too."""
        magnitude = np.abs(a)
        self.sums = self.sums.charged(a, magnitude, step)
        return magnitude

    def _through(self, node: Apply, a: Array, step: Step) -> Array:
        """The coefficients of a function's argument."""
        [(_, passed)] = node.substitute(a, self._charge(a, step), step.slopes)
        return passed

    def _hinted(self, node: Apply, rows: SparseRows, default: Step, hint: Hint) -> Array:
        """As `_through`, in two parts: the hinted elements take their own lines, and the others the default ones."""
        columns = rows.columns_of(hint.elements, node.size)
        present = ALL if (columns >= 0).all() else columns >= 0  # an element with no coefficient needs no line
        columns = columns[present]
        others = rows.a.copy()
        others[..., columns] = 0.0
        passed = self._through(node, others, default)
        own = node.hinted_step(hint.bounds[:, None, present], self.model.gamma, hint.fractions[..., present])
        passed[..., columns] = self._through(node, rows.a[..., columns], own)
        return passed
