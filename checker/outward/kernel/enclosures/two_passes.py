"""A backward pass over the bounds that affine forms give (lemma `two-passes`).

A form adds up the size of each error on its way through the graph, so in a network the errors grow with each layer.
A backward pass weighs each error once, by its true effect on the target. But with intervals for bounds, its relaxations
are far too wide. Together they suit smooth graphs in few inputs, such as the generator of a neural W.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from outward.deadline import raise_if_late
from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.arithmetic.steps import Step
from outward.kernel.enclosures.linear import Linearisation
from outward.kernel.graph.functions import Relaxation
from outward.kernel.graph.nodes import Apply, Input, Node
from outward.kernel.graph.nodes.elementwise import step_between


class TwoPasses(Linearisation):
    """The forward pass is made at once, and `lower` makes a backward one.

    `known` holds the input's boxes, and any bounds proved before. If `inputs` lists some, none of them twice, only
    those get symbols. `forms` ends with only the last node's form, unless a search asks to `keep` them all.
    """

    def __init__(
        self, nodes: list[Node], known: Mapping[Node, Interval], inputs: Array | None = None, keep: bool = False
    ) -> None:
        super().__init__(nodes, {})
        self.forms: dict[Node, Affine] = {}
        self._bands: dict[Node, Relaxation] = {}
        readers = Counter(arg for node in nodes for arg in node.args)
        for node in nodes:
            raise_if_late()
            self.forms[node], found = self._form(node, known, inputs)
            self.bounds[node] = self.forms[node].range()
            for other in (found, known.get(node)):
                if other is not None:
                    self.bounds[node] = self.bounds[node].meet(other)
            for arg in node.args:  # a form is large, so it goes with its last reader
                readers[arg] -= 1
                if not readers[arg] and not keep:
                    del self.forms[arg]

    def _form(self, node: Node, known: Mapping[Node, Interval], inputs: Array | None) -> tuple[Affine, Interval | None]:
        """The node's form, and any bounds that are found beside it."""
        if isinstance(node, Input):
            return Affine.of(known[node]).named(0, np.arange(node.size) if inputs is None else inputs), None
        if node.is_source:
            bounds = node.enclose([self.bounds[arg] for arg in node.args])
            return Affine.of(bounds), bounds
        if isinstance(node, Apply):  # a band is the costliest step, so both passes use the same one
            slope, offset, values = node.function.band(self.bounds[node.args[0]])
            self._bands[node] = Relaxation(slope[:, None], slope[:, None], offset[:, None])
            return self.forms[node.args[0]].scaled(slope, offset), values
        return node.affine([self.forms[arg] for arg in node.args], self.bounds.__getitem__)

    def step(self, node: Node) -> Step:
        if node in self._bands and node not in self._steps:
            self._steps[node] = step_between(self._bands[node], self.bounds[node.args[0]][:, None], self.gamma)
        return super().step(node)
