"""A backward pass over the bounds that affine forms give (lemma `two-passes`).

A form adds up the size of each error on its way through the graph, so in a network the errors grow with each layer.
A backward pass weighs each error once, by its true effect on the target. But with intervals for bounds, its relaxations
are far too wide. Together they suit smooth graphs in few inputs, such as the generator of a neural W.
"""

from collections.abc import Mapping

import numpy as np

from outward.deadline import raise_if_late
from outward.kernel.arithmetic.affine_forms import Affine, total
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.arithmetic.steps import Step
from outward.kernel.enclosures.affine import FormWalk
from outward.kernel.enclosures.linear import Linearisation
from outward.kernel.graph.functions import Relaxation
from outward.kernel.graph.nodes import Apply, Concat, Input, Linear, Node, Product
from outward.kernel.graph.nodes.base import Enclosed
from outward.kernel.graph.nodes.elementwise import step_between
from outward.kernel.graph.nodes.products import Centres

MOST_OWN_SYMBOLS = 16


class TwoPasses(Linearisation):
    """The forward pass is made at once, and `lower` makes a backward one.

    `known` holds the input's boxes, and any bounds proved before. If `inputs` lists some, none of them twice, only
    those get symbols. `forms` ends with only the last node's form, unless a search asks to `keep` them all.
    """

    def __init__(
        self, nodes: list[Node], known: Mapping[Node, Interval], inputs: Array | None = None, keep: bool = False
    ) -> None:
        super().__init__(nodes, {})
        self._walk = FormWalk(nodes, keep)
        self.forms, own_symbols = self._walk.forms, _worth_symbols(nodes)
        for node in nodes:
            raise_if_late()
            form, found = self._form(node, known, inputs)
            if node in own_symbols:
                form = self._walk.named(form, own_symbols[node])
            self._walk.record(node, form)
            self.bounds[node] = form.range()
            for other in (found, known.get(node)):
                if other is not None:
                    self.bounds[node] = self.bounds[node].meet(other)

    def _form(self, node: Node, known: Mapping[Node, Interval], inputs: Array | None) -> Enclosed:
        """The node's form, and any bounds that are found beside it. It may also fix the node's backward step."""
        if isinstance(node, Input):
            return self._walk.of_input(known[node], inputs), None
        if node.is_source:
            bounds = node.enclose([self.bounds[arg] for arg in node.args])
            return Affine.of(bounds), bounds
        if isinstance(node, Apply):  # a band is the costliest step, so both passes use the same one
            x = self.bounds[node.args[0]]
            slope, offset, values = node.function.band(x)
            band = Relaxation(slope[:, None], slope[:, None], offset[:, None])
            self._steps[node] = step_between(band, x[:, None], self.gamma)
            return self.forms[node.args[0]].scaled(slope, offset), values
        forms = self._walk.operands(node)
        if isinstance(node, Product) and all(len(form.slopes) for form in forms):
            self._steps[node] = _product_step(forms[0], forms[1], self.gamma)
        return node.affine(forms, self.bounds.__getitem__)


def _worth_symbols(nodes: list[Node]) -> dict[Node, Array]:
    """Computed values that enter a layer, such as a drift. Their errors get symbols, which layers do not inflate.

    Any choice is sound.
    """
    entries = {node.args[0] for node in nodes if isinstance(node, Linear)}
    curved, chosen, room = set[Node](), dict[Node, Array](), MOST_OWN_SYMBOLS
    for node in nodes:
        if node.varies and (node.relaxed_operands or not curved.isdisjoint(node.args)):
            curved.add(node)
            if isinstance(node, Concat) and node in entries and node.size <= room:
                is_curved = np.repeat([arg in curved for arg in node.args], [arg.size for arg in node.args])
                chosen[node], room = np.flatnonzero(is_curved), room - int(is_curved.sum())
    return chosen


def _product_step(x: Affine, y: Affine, gamma: float) -> Step:
    """xy = q·x + p·y − pq + (x − p)(y − q), about the forms' centres p and q."""
    p, q, remainder = x.centre, y.centre, _product_of_deviations(x, y)
    middle, radius = remainder.ball()
    charge = 4 * gamma * (x.magnitude * y.magnitude + remainder.magnitude())
    return Step((np.abs(radius) + charge)[:, None], (middle - p * q)[:, None], None, Centres(p[:, None], q[:, None]))


def _product_of_deviations(x: Affine, y: Affine) -> Interval:
    """Of X = x − p and Y = y − q, by 4s·XY = (sX + Y)² − (sX − Y)², which holds for any s.

    If the two move together, the second square is small, and so is the bound below. In the generator of a W they do:
    a state that decays is multiplied by its own rate of change.
    """
    s = np.nan_to_num(y.radius / x.radius, nan=1.0).clip(2.0**-300, 2.0**300)  # a guess, which balances the two
    sX = Affine(np.zeros_like(x.centre), x.slopes, x.error).scaled(s, Interval.of(0.0))
    Y = Affine(np.zeros_like(y.centre), y.slopes, y.error)
    return (total([sX, Y]).range() ** 2 - total([sX, -Y]).range() ** 2) / (4 * s)
