"""Random graphs with every kind of node, and their values by a route that shares no arithmetic with the checker."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np
from hypothesis import strategies as st

from outward.interface.graphs import (
    FUNCTIONS,
    Array,
    Convolution,
    Graph,
    Interval,
    LinearMap,
    Matrix,
    Node,
    Pair,
    Power,
)
from outward.interface.graphs import nodes as kinds
from outward_trainer.testing.oracle import DOMAINS, EXACT, mp, reals
from outward_trainer.testing.strategies import hostile, point_in, rngs

Values = dict[Node, Array]
USUAL_FUNCTIONS = (*FUNCTIONS, *["relu"] * 5, "tanh", "tanh")


def dense_convolution(
    weights: Array, image: Pair, strides: Pair, dilations: Pair, pads: tuple[int, ...], blocks: int
) -> Array:
    groups, rows, columns, taken, given = weights.shape
    reach = [(k - 1) * d + 1 for k, d in zip((rows, columns), dilations, strict=True)]
    out = [(image[i] + pads[i] + pads[i + 2] - reach[i]) // strides[i] + 1 for i in (0, 1)]
    dense = np.zeros((*image, groups, taken, *out, groups, given))
    for g, r, c, i, j in product(*map(range, (groups, rows, columns, *out))):
        y, x = i * strides[0] + r * dilations[0] - pads[0], j * strides[1] + c * dilations[1] - pads[1]
        if 0 <= y < image[0] and 0 <= x < image[1]:
            dense[y, x, g, :, i, j, g] = weights[g, r, c]
    return np.kron(np.eye(blocks), dense.reshape(np.prod(dense.shape[:4]), -1))


def random_convolution(rng: np.random.Generator, numbers: Callable[..., Array]) -> tuple[Convolution, Array]:
    """The map, and its dense matrix."""
    shape, strides, dilations = (tuple(rng.integers(1, 3, n).tolist()) for n in (5, 2, 2))
    image, pads = tuple(rng.integers(3, 5, 2).tolist()), tuple(rng.integers(0, 3, 4).tolist())
    layout = (numbers(*shape), image, strides, dilations, pads, int(rng.integers(1, 3)))
    return Convolution(*layout), dense_convolution(*layout)


class RandomGraph:
    """`wild` graphs have hostile scales; the others are defined and of moderate size on their boxes.

    With `axes` it also has the primitives that work along an axis: matrix products and softmaxes.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        wild: bool = True,
        noise: bool = True,
        functions: Sequence[str] = USUAL_FUNCTIONS,
        axes: bool = False,
    ) -> None:
        self.rng, self.wild, self.functions = rng, wild, functions
        self.dense: dict[LinearMap | None, Array] = {}
        self.graph = Graph(int(rng.integers(1, 4)))
        self.made = [self.graph.input]
        makers = [self.linear, self.linear, self.apply, self.apply, self.apply, self.power, self.sum, self.multiply]
        makers += [self.maximum, self.convolve, self.concat, self.constant, *[self.noise] * noise]
        makers += [self.bilinear, self.log_sum_exp, self.log_softmax] * axes
        for _ in range(rng.integers(2, 9)):
            self.made.append(makers[rng.integers(len(makers))](self.made[-1]))
        self.output = self.made[-1]
        self.nodes = kinds.ancestors([self.output])

    def numbers(self, *shape: int) -> Array:
        return hostile(self.rng, *shape) if self.wild and self.rng.random() < 0.4 else self.rng.normal(size=shape) / 2

    def other(self, size: int) -> Node:
        node = self.made[self.rng.integers(len(self.made))]
        return self.graph.gather(node, self.rng.integers(node.size, size=size))

    def layer(self, x: Node, map: LinearMap, dense: Array) -> Node:
        self.dense[map] = dense
        return self.graph.linear(x, map, self.numbers(map.outputs) if self.rng.random() < 0.7 else None)

    def linear(self, x: Node) -> Node:
        weights = self.numbers(x.size, int(self.rng.integers(1, 5)))
        return self.layer(x, Matrix(weights), weights)

    def convolve(self, x: Node) -> Node:
        layout = (self.numbers(1, 2, 2, 1, 1), (2, 2), (1, 2), (1, 1), (1, 0, 0, 1), 1)
        image = self.graph.gather(x, self.rng.integers(x.size, size=4))
        return self.layer(image, Convolution(*layout), dense_convolution(*layout))

    def apply(self, x: Node) -> Node:
        name = self.functions[int(self.rng.integers(len(self.functions)))]
        if name in DOMAINS and not (self.wild and self.rng.random() < 0.3):
            x = self.graph.apply("tanh", x) * Fraction(9, 10) if name in ("asin", "acos") else x**2 + Fraction(1, 3)
        return self.graph.apply(name, x)

    def power(self, x: Node) -> Node:
        return self.graph.apply(Power(int(self.rng.integers(2, 4))), x)

    def sum(self, x: Node) -> Node:
        return self.graph.sum([x, self.other(x.size), self.other(1)], self.rng.choice([1, -1], 3).tolist())

    def multiply(self, x: Node) -> Node:
        return self.graph.multiply(x, self.other(x.size))

    def maximum(self, x: Node) -> Node:
        return self.graph.maximum(x, self.other(x.size)) if "relu" in self.functions else -x

    def some_of(self, x: Node, size: int) -> Node:
        return self.graph.gather(x, self.rng.integers(x.size, size=size))

    def bilinear(self, x: Node) -> Node:
        pairs, rows, inner, columns = self.rng.integers(1, 3, 4).tolist()
        left, right = self.some_of(x, pairs * rows * inner), self.other(pairs * inner * columns)
        return self.graph.bilinear(left, right, pairs, rows, inner, columns)

    def log_sum_exp(self, x: Node) -> Node:
        return self.graph.log_sum_exp(
            self.graph.concat([self.some_of(x, 3), self.other(3)]), int(self.rng.integers(1, 4))
        )

    def log_softmax(self, x: Node) -> Node:
        return self.graph.log_softmax(
            self.graph.concat([self.some_of(x, 3), self.other(3)]), int(self.rng.integers(1, 4))
        )

    def concat(self, x: Node) -> Node:
        return self.graph.concat([self.other(2), x, self.graph.pi()])

    def constant(self, x: Node) -> Node:
        return self.graph.multiply(x, self.graph.constant(self.numbers(x.size))) + Fraction(1, 10)

    def noise(self, x: Node) -> Node:
        weights = self.numbers(x.size, x.size)
        map = Matrix(weights) if self.rng.random() < 0.5 else None
        self.dense[map] = weights
        return self.graph.sum([x, self.graph.noise(x, 2.0**-10, 2.0**-20, 1e30, map, 0.5)], [1, 1])

    def boxes(self, count: int = 2) -> Interval:
        centre = self.numbers(count, self.graph.input.size)
        radius = np.abs(self.numbers(*centre.shape)) * self.rng.choice([0, 1e-9, 0.1, 1, 1])
        return Interval(centre - radius, centre + radius)

    def point_in(self, box: Interval) -> Array:
        return point_in(self.rng, box)

    def values(self, point: Any) -> Values | None:
        return evaluate(self.nodes, point, self.dense, self.rng)


def graphs(wild: bool = True, noise: bool = False) -> st.SearchStrategy[RandomGraph]:
    return st.builds(RandomGraph, rngs, st.just(wild), st.just(noise))


def _log_total(run: Array) -> Any:
    """log Σ exp(x − max x). A term that is too small for the sum's precision is left out, since it is slow."""
    return mp.log(mp.fsum(mp.exp(x) for x in run - max(run) if x > -mp.prec))


def evaluate(
    nodes: Sequence[Node],
    point: Any,
    dense: Mapping[LinearMap | None, Array] | None = None,
    rng: np.random.Generator | None = None,
) -> Values | None:
    """Each node's value, in mpmath; or None if one is undefined or astronomic. Noise takes an extreme at random."""
    values: Values = {}
    dense, rng = dense or {}, rng or np.random.default_rng(0)
    for node in nodes:
        args = [values[arg] for arg in node.args]
        match node:
            case kinds.Input():
                value = reals(np.array(point, object))
            case kinds.Pi():
                value = [+mp.pi]
            case kinds.Constant():
                value = reals(node.values)
            case kinds.Linear():
                value = args[0] @ reals(dense[node.map]) + (0 if node.bias is None else reals(node.bias))
            case kinds.Gather():
                value = args[0][node.indices]
            case kinds.Concat():
                value = np.concatenate(args)
            case kinds.Sum():
                value = sum(sign * arg for sign, arg in zip(node.signs, args, strict=True))
            case kinds.Product():
                value = args[0] * args[1]
            case kinds.Maximum():
                value = list(map(max, args[0], args[1]))
            case kinds.Bilinear():
                pairs, rows, inner, columns = node.shape
                value = (args[0].reshape(pairs, rows, inner) @ args[1].reshape(pairs, inner, columns)).ravel()
            case kinds.LogSumExp():
                value = [max(run) + _log_total(run) for run in args[0].reshape(-1, node.length)]
            case kinds.LogSoftmax():
                value = np.concatenate([run - max(run) - _log_total(run) for run in args[0].reshape(-1, node.length)])
            case kinds.Apply():
                if not all(map(DOMAINS.get(node.function.name, lambda x: True), args[0])):
                    return None
                value = list(map(EXACT[node.function.name], args[0]))
            case kinds.Noise():
                scale = abs(args[0]) @ reals(abs(dense[node.map])) + node.offset if node.map else abs(args[0])
                value = (scale * node.relative + node.absolute) * int(rng.choice([-1, 1]))
            case _:
                raise TypeError(f"the oracle does not know {type(node).__name__}")
        values[node] = np.array(value, object)
        if any(v and abs(mp.mag(v)) > 10**4 for v in values[node]):
            return None
    return values
