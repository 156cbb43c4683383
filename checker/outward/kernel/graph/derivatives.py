"""Second-order jets: derivatives along a direction, as new nodes of the same graph."""

from collections.abc import Sequence

from outward.errors import require
from outward.kernel.graph.nodes import Apply, Input, Node, ancestors

ROUGH = "Itô's formula needs two derivatives, so ReLU, abs, min and max cannot be used here, nor any other kink or jump"


class Jets:
    """The derivatives of one twice continuously differentiable node: by the input, or by `variables`.

    The target must read the input only through its variables, which are distinct nodes of one element.
    """

    def __init__(self, target: Node, variables: Sequence[Node] = ()) -> None:
        self.target, self.graph, self.variables = target, target.graph, variables
        given = set(variables)
        found = ancestors([target], lambda node: not node.varies or node in given)
        self.nodes = [node for node in found if node.varies and node not in given]
        self.cost = sum(len(node.args) for node in self.nodes)  # of one call of `along`
        for node in self.nodes:
            require(node.smooth, ROUGH)
            if isinstance(node, Apply) and (zero := node.function.singularity(node.args[0], node)) is not None:
                self.graph.apply("reciprocal", zero)  # the function is smooth only where this is defined

    def along(self, direction: Sequence[Node], second_order: bool = False) -> tuple[Node, Node]:
        """∇f·v and, if asked for, vᵀ(Hess f)v. The direction v covers the first inputs and is not differentiated."""
        graph, zero = self.graph, self.graph.zero
        first = dict(zip(self.variables, direction, strict=False))
        second: dict[Node, Node] = {}
        for node in self.nodes:
            if isinstance(node, Input):
                first[node] = graph.concat([*direction, *[zero] * (node.size - len(direction))])
                continue
            if first.keys().isdisjoint(node.args) and second.keys().isdisjoint(node.args):
                continue  # as most are, along one column of the noise
            d, dd = [first.get(arg, zero) for arg in node.args], [second.get(arg, zero) for arg in node.args]
            moves, accelerates = (any(change is not zero for change in changes) for changes in (d, dd))
            if moves:
                first[node] = node.tangent(d)
            if second_order and (moves or accelerates):  # the chain rule, twice
                second[node] = (node.tangent(dd) if accelerates else zero) + (node.curvature(d) if moves else zero)
        return first.get(self.target, zero), second.get(self.target, zero)
