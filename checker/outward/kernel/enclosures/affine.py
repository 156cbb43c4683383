"""The affine forms of a graph's nodes, for a batch of boxes (lemma `affine-forms`)."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from outward.deadline import raise_if_late
from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.arithmetic.second_order import count_symbols, product
from outward.kernel.graph.nodes import Apply, Bilinear, Input, Node, Product


class FormWalk:
    """The accounts of one walk through `nodes`, operands first: the forms so far, and the symbols that are in use.

    Each kind of walk decides which errors get symbols. It takes them from here, so none is given out twice.
    """

    def __init__(self, nodes: list[Node], keep: bool = False) -> None:
        self.forms: dict[Node, Affine] = {}
        self.symbols = 0  # how many are in use
        self._readers, self._keep = Counter(arg for node in nodes for arg in node.args), keep

    def new_symbols(self, count: int) -> int:
        """The first of so many symbols that no form has used."""
        first = self.symbols
        self.symbols += count
        return first

    def named(self, form: Affine, elements: Array) -> Affine:
        """With a new symbol for the error of each of the elements, none of which is listed twice."""
        return form.named(self.new_symbols(len(elements)), elements)

    def of_input(self, boxes: Interval, inputs: Array | None) -> Affine:
        """With a symbol for each of `inputs`, or for all. The others' ranges stay in the error."""
        return self.named(Affine.of(boxes), np.arange(boxes.lo.shape[1]) if inputs is None else inputs)

    def operands(self, node: Node) -> list[Affine]:
        return [self.forms[arg] for arg in node.args]

    def record(self, node: Node, form: Affine) -> None:
        """A form is large, so it is dropped with its last reader, unless the walk is to `keep` them all."""
        self.forms[node] = form
        for arg in node.args:
            self._readers[arg] -= 1
            if not self._readers[arg] and not self._keep:
                del self.forms[arg]


def propagate(
    nodes: list[Node],
    known: Mapping[Node, Interval],
    zonotope: bool = False,
    inputs: Array | None = None,
    second_order: bool = False,
) -> Affine:
    """The form of the last node. Each input has a symbol; in a zonotope, so does each neuron's relaxation error.

    `known` holds the input's boxes, and any bounds proved before. If `inputs` lists some, only those get symbols.
    With `second_order`, each product of two of the inputs' symbols is a symbol too.
    """
    walk, first_order = FormWalk(nodes), 0
    ranges = dict(known)  # bounds that may be tighter than a form's own range

    def range_of(node: Node) -> Interval:
        own = walk.forms[node].range()
        return own.meet(ranges[node]) if node in ranges else own

    for node in nodes:
        raise_if_late()
        if isinstance(node, Input):
            form = walk.of_input(known[node], inputs)
            first_order = walk.symbols
            if second_order:  # the symbols of their products come next
                walk.new_symbols(count_symbols(first_order) - first_order)
        elif node.is_source:
            ranges[node] = node.enclose([range_of(arg) for arg in node.args])
            form = Affine.of(ranges[node])
        elif second_order and isinstance(node, Product | Bilinear):
            x, y = walk.operands(node)
            form = product(x, y, first_order, node.shape if isinstance(node, Bilinear) else None)
        else:
            form, found = node.affine(walk.operands(node), range_of)
            if found is not None:
                ranges[node] = found.meet(ranges.get(node, found))
            if zonotope and isinstance(node, Apply) and node.function.splittable:
                form = walk.named(form, np.flatnonzero(node.function.bends(range_of(node.args[0])).any(0)))
        walk.record(node, form)
    return walk.forms[nodes[-1]]


class RunningForms(FormWalk):
    """The form of each node in turn, for a caller that tightens `bounds` on the way (lemma `affine-forms`).

    At a node that `counts` lists, that many of its largest errors get symbols. The input's errors are its radii.
    The form of a node in `sources` is that of its interval.
    """

    def __init__(
        self, nodes: list[Node], bounds: Mapping[Node, Interval], counts: Mapping[Node, int], sources: set[Node]
    ) -> None:
        super().__init__(nodes)
        self._bounds, self._counts, self._sources = bounds, counts, sources

    def advance(self, node: Node) -> Affine:
        """The form of the next node, for which `bounds` must already have an entry."""
        if node.is_source or node in self._sources:
            form = Affine.of(self._bounds[node])
        else:
            form, _ = node.affine(self.operands(node), self._bounds.__getitem__)
        if (count := min(self._counts.get(node, 0), node.size)) > 0:
            form = form.with_largest_named(self.new_symbols(count), count)
        self.record(node, form)
        return form
