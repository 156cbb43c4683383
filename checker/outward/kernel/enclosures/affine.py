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


def propagate(
    nodes: list[Node],
    known: Mapping[Node, Interval],
    zonotope: bool = False,
    inputs: Array | None = None,
    second_order: bool = False,
) -> Affine:
    """The form of the last node. Each input has a symbol; in a zonotope, so does each neuron's relaxation error.

    `known` holds the input's boxes, and any bounds proved before. If `inputs` lists some, none of them twice, only
    those get symbols, and the others' ranges stay in the error. With `second_order`, each product of two of the
    inputs' symbols is a symbol too.
    """
    forms: dict[Node, Affine] = {}
    ranges = dict(known)  # bounds that may be tighter than a form's own range
    readers = Counter(arg for node in nodes for arg in node.args)
    symbols = first_order = 0

    def range_of(node: Node) -> Interval:
        return forms[node].range().meet(ranges[node]) if node in ranges else forms[node].range()

    for node in nodes:
        raise_if_late()
        if isinstance(node, Input):
            named = np.arange(node.size) if inputs is None else inputs
            forms[node], first_order = Affine.of(known[node]).named(0, named), len(named)
            symbols = count_symbols(first_order) if second_order else first_order
        elif node.is_source:
            ranges[node] = node.enclose([range_of(arg) for arg in node.args])
            forms[node] = Affine.of(ranges[node])
        elif second_order and isinstance(node, Product | Bilinear):
            shape = node.shape if isinstance(node, Bilinear) else None
            forms[node] = product(forms[node.args[0]], forms[node.args[1]], first_order, shape)
        else:
            forms[node], found = node.affine([forms[arg] for arg in node.args], range_of)
            if found is not None:
                ranges[node] = found.meet(ranges.get(node, found))
            if zonotope and isinstance(node, Apply) and node.function.splittable:
                bent = np.flatnonzero(node.function.bends(range_of(node.args[0])).any(0))
                forms[node], symbols = forms[node].named(symbols, bent), symbols + len(bent)
        for arg in node.args:  # a form is large, so it goes with its last reader
            readers[arg] -= 1
            if not readers[arg]:
                del forms[arg]
    return forms[nodes[-1]]


class RunningForms:
    """The form of each node in turn, for a caller that tightens `bounds` on the way (lemma `affine-forms`).

    At a node that `symbols` lists, that many of its largest errors get symbols. The input's errors are its radii.
    The form of a node in `sources` is that of its interval.
    """

    def __init__(
        self, nodes: list[Node], bounds: Mapping[Node, Interval], symbols: Mapping[Node, int], sources: set[Node]
    ) -> None:
        self._bounds, self._symbols, self._sources, self._used = bounds, symbols, sources, 0
        self._forms: dict[Node, Affine] = {}
        self._readers = Counter(arg for node in nodes for arg in node.args)

    def advance(self, node: Node) -> Affine:
        """The form of the next node, for which `bounds` must already have an entry."""
        if isinstance(node, Input) or node.is_source or node in self._sources:
            form = Affine.of(self._bounds[node])
        else:
            form, _ = node.affine([self._forms[arg] for arg in node.args], self._bounds.__getitem__)
        if (count := min(self._symbols.get(node, 0), node.size)) > 0:
            form = form.with_largest_named(self._used, count)
            self._used += count
        self._forms[node] = form
        for arg in node.args:
            self._readers[arg] -= 1
            if not self._readers[arg]:
                del self._forms[arg]
        return form
