"""Second-order jets: derivatives along a direction, as new nodes of the same graph."""

from collections.abc import Sequence

from outward.errors import require
from outward.kernel.graph.nodes import Apply, Concat, Gather, Input, Linear, Maximum, Node, Product, Sum, ancestors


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
            rough = isinstance(node, Maximum) or (isinstance(node, Apply) and not node.function.smooth)
            require(not rough, "Itô's formula needs two derivatives, so ReLU, abs, min and max cannot be used here")
            if isinstance(node, Apply) and node.function.domain == "nonnegative":
                self.graph.apply("reciprocal", node)  # a root is smooth only where this is defined

    def along(self, direction: Sequence[Node], second_order: bool = False) -> tuple[Node, Node]:
        """∇f·v and, if asked for, vᵀ(Hess f)v. The direction v covers the first inputs and is not differentiated."""
        graph, zero = self.graph, self.graph.zero
        first = dict(zip(self.variables, direction, strict=False))
        second: dict[Node, Node] = {}
        for node in self.nodes:
            if isinstance(node, Input):
                first[node] = graph.concat([*direction, *[zero] * (node.size - len(direction))])
                continue
            d, dd = [first.get(arg, zero) for arg in node.args], [second.get(arg, zero) for arg in node.args]
            if any(change is not zero for change in d):
                first[node] = _tangent(node, d)
            if second_order and any(change is not zero for change in d + dd):
                second[node] = _tangent(node, dd) + _curvature(node, d)
        return first.get(self.target, zero), second.get(self.target, zero)


def _tangent(node: Node, d: list[Node]) -> Node:
    """The change in a node, to first order in the changes d of its operands."""
    graph = node.graph
    if all(change is graph.zero for change in d):
        return graph.zero
    match node:
        case Linear():
            return graph.linear(d[0], node.map)
        case Gather():
            return graph.gather(d[0], node.indices)
        case Concat():
            sized = zip(d, node.args, strict=True)
            return graph.concat([graph.gather(c, [0] * arg.size) if c is graph.zero else c for c, arg in sized])
        case Sum():
            return graph.total(d, node.signs)
        case Product():
            return d[0] * node.args[1] + node.args[0] * d[1]
        case Apply():
            return node.function.first(node.args[0], node) * d[0]
    raise TypeError(node)


def _curvature(node: Node, d: list[Node]) -> Node:
    if isinstance(node, Product):
        return 2 * (d[0] * d[1])
    if isinstance(node, Apply) and d[0] is not node.graph.zero:
        return node.function.second(node.args[0], node) * d[0] ** 2
    return node.graph.zero
