"""The linear primitives applied to polynomials, for both of the exact expansions (lemma `expansion`).

The quadratic rule and the sums-of-squares rule each have their own kind of polynomial, and give its `add` and its 1.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.graph.nodes import Concat, Gather, Linear, Node, Sum
from outward.kernel.graph.nodes.base import Restated

P = TypeVar("P")  # a polynomial, which is false if it is zero
Add = Callable[[Iterable[tuple[float, P]]], P]  # Σ scale·polynomial, exactly


def is_linear(node: Node) -> bool:
    """Whether `expand_linear` takes the node."""
    if isinstance(node, Linear):
        return isinstance(node.map, Matrix)
    return isinstance(node, Gather | Concat | Sum | Restated)


def expand_linear(node: Node, args: list[list[P]], add: Add[P], one: P) -> list[P]:
    """A polynomial for each element of the node, from those of its operands. It makes no new atom."""
    match node:
        case Gather():
            return [args[0][i] for i in node.indices]
        case Concat():
            return [element for arg in args for element in arg]
        case Sum():
            return [add(zip(node.signs, parts, strict=True)) for parts in zip(*args, strict=True)]
        case Restated():
            return args[-1]
        case Linear():
            return _expand_layer(node, args[0], add, one)
    raise TypeError(node)


def _expand_layer(node: Linear, elements: list[P], add: Add[P], one: P) -> list[P]:
    """Each block of elements times the weights, plus its part of the bias. Elements that are zero cost no work."""
    weights, result = node.map.weights, []
    biases = (np.zeros(node.size) if node.bias is None else node.bias).reshape(-1, node.map.fan_out)
    for number, bias in enumerate(biases):
        block = elements[number * len(weights) : (number + 1) * len(weights)]
        used = [i for i, element in enumerate(block) if element]
        columns, parts = np.vstack([weights[used], bias]).T, [*(block[i] for i in used), one]
        result += [add(zip(column.tolist(), parts, strict=True)) for column in columns]
    return result
