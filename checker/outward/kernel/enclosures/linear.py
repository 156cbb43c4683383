"""Linear bounds by backward substitution (CROWN).

The pass keeps: target ≥ Σ coefficients[node]·node + value - spread, for whatever floats the coefficients are.
So their rounding never needs an interval: each step charges it to `spread`, against the bounds of its operands.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array, gamma
from outward.kernel.enclosures.intervals import Bounds
from outward.kernel.enclosures.pruning import Pruning, Share, rescaled_input
from outward.kernel.enclosures.steps import Step, Sums, function_step, interval_step, operation_step, substitute
from outward.kernel.graph.nodes import Apply, Concat, Gather, Input, Linear, Maximum, Node, Noise

Coefficients = dict[Node, Array]  # each (boxes, rows, size)
ALL = slice(None)


class Hint(NamedTuple):
    """Slopes of one's own choice for some elements of an activation."""

    elements: Array | slice  # none of them twice
    fractions: Array  # (boxes, rows, elements), from 0 to 1
    bounds: Interval  # on their arguments, for each box of the pass, within the linearisation's own bounds


class Linearisation:
    """The relaxations of `nodes` over one batch of cells. Each is made when a pass first reaches its node.

    A `shallow` pass stops at the first functions that it meets, and takes their intervals.
    To `prune` pays where many rows share the same dead neurons. Such a pass may stop short of the input.
    """

    def __init__(self, nodes: list[Node], bounds: Bounds, shallow: bool = False, prune: bool = False) -> None:
        self.nodes, self.bounds = nodes, bounds
        self.pruning = Pruning(nodes, bounds) if prune else None
        kinds = (Input, Noise, Apply, Maximum) if shallow else (Input, Noise)
        self.sources = {node for node in nodes if not node.varies or isinstance(node, kinds)}
        if prune:
            self.sources.add(rescaled_input(nodes))
        # No sum in a pass is longer than a node's products plus one term for each edge of the graph.
        longest = max(max(n.size, n.map.fan_out if isinstance(n, Linear) else 0) for n in nodes)
        self.gamma = gamma(longest + 2 * sum(len(n.args) + 3 for n in nodes))
        self._steps: dict[Node, Step] = {}

    def step(self, node: Node) -> Step:
        if node not in self._steps:
            own = self.bounds[node][:, None]
            if node in self.sources:
                self._steps[node] = interval_step(own, self.gamma)
            else:
                self._steps[node] = operation_step(node, own, [self.bounds[x][:, None] for x in node.args], self.gamma)
        return self._steps[node]

    def lower(
        self,
        seeds: Coefficients,
        boxes: Array | slice = ALL,
        hints: Mapping[Node, Hint] | None = None,
        trace: Coefficients | None = None,
    ) -> Array:
        """A lower bound, (boxes, rows), on Σ seeds[node]·node. `trace` receives each node's coefficients."""
        return Pass(self, {node: Share(a) for node, a in seeds.items()}, boxes).lower(hints or {}, trace)


class Pass:
    """One backward pass over some boxes of a linearisation."""

    def __init__(self, model: Linearisation, seeds: dict[Node, Share], boxes: Array | slice) -> None:
        self.model, self.pending, self.boxes = model, dict(seeds), boxes
        self.sums = Sums(np.zeros((1, 1)), np.zeros((1, 1)))
        for node, (a, columns) in seeds.items() if len(seeds) > 1 else ():  # adding to a seed rounds it
            step = Step(model.gamma * model.bounds[node].magnitude()[:, None])
            self.sums = self.sums.charged(a, np.abs(a), step.at(boxes, columns))

    def lower(self, hints: Mapping[Node, Hint], trace: Coefficients | None = None) -> Array:
        for node in reversed(self.model.nodes):
            if node in self.pending and self.pending[node].a.shape[-1]:
                if trace is not None:
                    trace[node] = self.pending[node].dense(node.size)
                self._advance(node, hints.get(node))
        return self.sums.lower()

    def _advance(self, node: Node, hint: Hint | None) -> None:
        """Replace a node by its operands."""
        share = self.pending.pop(node)
        step = self.model.step(node).at(self.boxes, share.columns)
        if node in self.model.sources:
            self.sums = self.sums.charged(share.a, np.abs(share.a), step)
            return
        if hint and isinstance(node, Apply):
            shares = self._hinted(node, share, step, hint)
        else:
            shares = self._through(node, share, step)
        for arg, passed in shares:
            self.pending[arg] = self.pending[arg].plus(passed, arg.size) if arg in self.pending else passed

    def _through(self, node: Node, share: Share, step: Step) -> list[tuple[Node, Share]]:
        (a, columns), size, pruning = share, np.abs(share.a), self.model.pruning
        self.sums = self.sums.charged(a, size, step)
        if pruning and isinstance(node, Linear) and node in pruning.layers:
            return [(node.args[0], pruning.transposed(node, share))]
        if isinstance(node, Linear | Concat | Gather):
            a, columns = share.dense(node.size), None
        shares = [(arg, Share(passed, columns)) for arg, passed in substitute(node, a, size, step.factors)]
        if not pruning or isinstance(node, Apply):
            return shares
        return [(arg, pruning.pruned(arg, passed)) for arg, passed in shares]

    def _hinted(self, node: Apply, share: Share, step: Step, hint: Hint) -> list[tuple[Node, Share]]:
        places = np.full(node.size, -1)
        places[ALL if share.columns is None else share.columns] = np.arange(share.a.shape[-1])
        places = places[hint.elements]
        used = ALL if (places >= 0).all() else places >= 0
        hinted, others = share.a[..., places[used]], share.a.copy()
        others[..., places[used]] = 0.0
        shares = self._through(node, Share(others, share.columns), step)
        own = function_step(node, hint.bounds[:, None, used], self.model.gamma, hint.fractions[..., used])
        shares[0][1].a[..., places[used]] = self._through(node, Share(hinted), own)[0][1].a
        return shares
