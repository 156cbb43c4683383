"""Builds a graph. Asking twice for the same operation on the same operands gives the same node."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic.ball import Ball
from outward.kernel.arithmetic.linear_maps import LinearMap, Matrix
from outward.kernel.arithmetic.matrix_stacks import ProductShape
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph import functions
from outward.kernel.graph.nodes import (
    Apply,
    Bilinear,
    Concat,
    Constant,
    Gather,
    Input,
    Linear,
    LogSoftmax,
    LogSumExp,
    Maximum,
    Node,
    Noise,
    Pi,
    Product,
    Sum,
    Term,
    rational,
)
from outward.kernel.graph.numbers import count_bits

MAX_NODES = 1_000_000
MAX_ELEMENTS = 2**26  # in one tensor, and in all the nodes of a graph together
MAX_MULTIPLICATIONS = 2**32  # in one product of computed matrices
MAX_COPIED_FRACTIONS = 64  # a longer repetition of a constant stays a Gather, so that it is enclosed once
MAX_FOLDED_BITS = 4096  # larger constants stay as operations, so that no formula can ask for a huge integer


class Graph:
    """A claim's nodes are never removed, so one that a simplification drops must still be shown to be defined."""

    def __init__(self, inputs: int, ball: Ball | None = None) -> None:
        require(ball is None or inputs > 2 * len(ball.scales), "a ball needs inputs for its centre and its radius")
        self.ball = ball  # it cuts every box of the inputs
        self.nodes: list[Node] = []
        self._known: dict[Hashable, Node] = {}
        self._elements = 0
        self.work = 0  # elements that the layers of all its networks have read and built
        self.calls: dict[tuple[str, Node], Node] = {}  # of a formula's networks, by name and argument
        self.weights = 0  # that those calls hold
        self.guards: list[Node] = []  # a model's results are right only where these are defined, though none reads them
        self.input = self.add(Input, inputs, ())
        self.zero = self.node(0)

    def nodes_up_to(self, output: Node) -> list[Node]:
        """All that the models behind `output` have made, whether or not it reads them."""
        return self.nodes[: max(node.index for node in (output, *self.guards)) + 1]

    def add(self, kind: type[Node], size: int, args: Sequence[Node], *fields: Any) -> Node:
        """The node of this kind with these operands and fields. The methods below see that the sizes agree."""
        for arg in args:  # a key names an operand by its index, which a forgotten node has passed on to another
            if arg.index >= len(self.nodes) or self.nodes[arg.index] is not arg:
                raise ValueError("an operand is not a node of this graph")
        identity = kind.identity(*fields)
        key: Any = len(self.nodes) if identity is None else (kind, tuple(arg.index for arg in args), identity)
        if key not in self._known:
            self.require_room(1, size)
            self._elements += size
            varies = kind in (Input, Noise) or any(arg.varies for arg in args)
            self._known[key] = kind(self, len(self.nodes), size, tuple(args), varies, *fields)
            self.nodes.append(self._known[key])
        return self._known[key]

    def extent(self) -> tuple[int, int]:
        """Its nodes, and their elements."""
        return len(self.nodes), self._elements

    def require_room(self, nodes: int, elements: int) -> None:
        """Whoever knows what is to come may ask first, so that a refusal costs no time or memory."""
        require(len(self.nodes) + nodes <= MAX_NODES, f"the graph has more than {MAX_NODES:,} nodes")
        require(self._elements + elements <= MAX_ELEMENTS, f"the graph has more than {MAX_ELEMENTS:,} elements")

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Nodes built inside are forgotten afterwards, so that one hint cannot change what a later one means.

        They can still be evaluated, but nothing may be built on them.
        """
        count, calls, totals = len(self.nodes), len(self.calls), (self._elements, self.work, self.weights)
        guards = len(self.guards)
        try:
            yield
        finally:
            while len(self.nodes) > count:  # each node has one key, and both are kept in order
                self.nodes.pop()
                self._known.popitem()
            while len(self.calls) > calls:
                self.calls.popitem()
            del self.guards[guards:]
            self._elements, self.work, self.weights = totals

    def _broadcast(self, args: Sequence[Node]) -> list[Node]:
        size = max(arg.size for arg in args)
        require(all(arg.size in (1, size) for arg in args), "the operands differ in size")
        return [arg if arg.size == size else self.gather(arg, np.zeros(size, np.intp)) for arg in args]

    # One method for each primitive. None of them does arithmetic on its operands.

    def constant(self, values: Array) -> Node:
        """Floats, each the exact value of its bits, or an object array of Fractions."""
        values = values.ravel()
        if values.dtype != object:
            values = values.astype(np.float64)
            require(np.isfinite(values).all(), "a constant is not finite")
        if values.size == 1:
            return self.node(Fraction(values[0]))
        return self.add(Constant, values.size, (), values)

    def node(self, term: Term) -> Node:
        if isinstance(term, Node):
            return term
        return self.add(Constant, 1, (), np.array([Fraction(term)]))

    def pi(self) -> Node:
        return self.add(Pi, 1, ())

    def linear(self, x: Node, map: LinearMap, bias: Array | None = None) -> Node:
        require(x.size == map.inputs and (bias is None or bias.shape == (map.outputs,)), "a layer has the wrong size")
        return self.add(Linear, map.outputs, (x,), map, bias)

    def gather(self, x: Node, indices: Array | Sequence[int]) -> Node:
        chosen = np.asarray(indices, np.intp).ravel()
        require(chosen.size and chosen.min() >= 0 and chosen.max() < x.size, "an index is out of range")
        if chosen.size == x.size and (chosen == np.arange(x.size)).all():
            return x
        if isinstance(x, Constant) and (x.values.dtype != object or chosen.size <= MAX_COPIED_FRACTIONS):
            return self.constant(x.values[chosen])
        if isinstance(x, Concat) and chosen.size == 1 and len(x.args) == x.size:
            return x.args[chosen[0]]
        return self.add(Gather, chosen.size, (x,), chosen)

    def concat(self, parts: Sequence[Node]) -> Node:
        return parts[0] if len(parts) == 1 else self.add(Concat, sum(part.size for part in parts), parts)

    def sum(self, args: Sequence[Node], signs: Sequence[int]) -> Node:
        args = self._broadcast(args)
        return self.add(Sum, args[0].size, args, tuple(signs))

    def multiply(self, a: Node, b: Node) -> Node:
        if a is b:
            return self.apply(functions.Power(2), a)
        args = sorted(self._broadcast([a, b]), key=lambda node: node.index)
        return self.add(Product, args[0].size, args)

    def bilinear(self, a: Node, b: Node, pairs: int, rows: int, inner: int, columns: int) -> Node:
        """a is `pairs` matrices of (rows, inner), b as many of (inner, columns). All are row-major."""
        fits = a.size == pairs * rows * inner and b.size == pairs * inner * columns
        require(fits and min(pairs, rows, inner, columns) > 0, "the matrices of a product have the wrong sizes")
        require(
            a.size * columns <= MAX_MULTIPLICATIONS,
            f"a product passes the limit of {MAX_MULTIPLICATIONS:,} multiplications",
        )
        return self.add(Bilinear, pairs * rows * columns, (a, b), ProductShape(pairs, rows, inner, columns))

    def apply(self, function: functions.Function | str, x: Node) -> Node:
        function = functions.FUNCTIONS[function] if isinstance(function, str) else function
        return self.add(Apply, x.size, (x,), function)

    def maximum(self, a: Node, b: Node) -> Node:
        a, b = self._broadcast([a, b])
        same = self.sum([b, self.apply("relu", self.sum([a, b], [1, -1]))], [1, 1])
        return self.add(Maximum, a.size, (a, b, same))

    def minimum(self, a: Node, b: Node) -> Node:
        return -self.maximum(-a, -b)

    def known_at_least(self, x: Node, bound: Node) -> Node:
        """x, which the caller has shown never to be below `bound`. Intervals gain the bound, at no cost in neurons."""
        x, bound = self._broadcast([x, bound])
        return self.add(Maximum, x.size, (x, bound, x))

    def known_between(self, x: Node, least: Node, most: Node) -> Node:
        return -self.known_at_least(-self.known_at_least(x, least), -most)

    def log_sum_exp(self, x: Node, length: int) -> Node:
        """Like the next four, over each run of `length` consecutive elements."""
        return self.add(LogSumExp, _runs(x, length), (x,), length)

    def log_softmax(self, x: Node, length: int) -> Node:
        spread = self.gather(self.log_sum_exp(x, length), np.arange(x.size) // length)
        return self.add(LogSoftmax, x.size, (x, self.sum([x, spread], [1, -1])), length)

    def softmax(self, x: Node, length: int) -> Node:
        return self.apply("exp", self.log_softmax(x, length))

    def sums(self, x: Node, length: int) -> Node:
        runs = _runs(x, length)
        return x if length == 1 else self.linear(x, Matrix(np.ones((length, 1)), runs))

    def maxima(self, x: Node, length: int) -> Node:
        """A knock-out in rounds, each of which is one `maximum` over all the runs."""
        places = np.arange(x.size).reshape(_runs(x, length), length)
        while (half := places.shape[1] // 2) > 0:
            winners = self.maximum(self.gather(x, places[:, :half]), self.gather(x, places[:, half : 2 * half]))
            byes, places = places[:, 2 * half :], np.arange(winners.size).reshape(-1, half)
            x = self.concat([winners, self.gather(x, byes)]) if byes.size else winners
            places = np.hstack([places, winners.size + np.arange(byes.size).reshape(byes.shape)])
        return x

    def noise(
        self,
        x: Node,
        relative: float,
        absolute: Array | float,
        limit: float,
        map: LinearMap | None = None,
        offset: Array | float = 0.0,
    ) -> Node:
        size = map.outputs if map else x.size
        return self.add(Noise, size, (x,), relative, absolute, limit, map, offset)

    # Arithmetic over the reals, which folds single constants exactly.

    def total(self, terms: Sequence[Term], signs: Sequence[int] | None = None) -> Node:
        """Σ sign·term, with the constants added up into one last operand."""
        constant, args, kept = Fraction(0), [], []
        for term, sign in zip(map(self.node, terms), signs or [1] * len(terms), strict=True):
            if (value := _foldable(term)) is not None and count_bits(constant) <= MAX_FOLDED_BITS:
                constant += sign * value
            else:
                args.append(term)
                kept.append(sign)
        if constant or not args:
            args, kept = [*args, self.node(constant)], [*kept, 1]
        return args[0] if kept == [1] else self.sum(args, kept)

    def product(self, left: Term, right: Term) -> Node:
        a, b = self.node(left), self.node(right)
        p, q = _foldable(a), _foldable(b)
        if p is not None and q is not None:
            return self.node(p * q)
        if a is self.zero or b is self.zero:
            return self.zero
        if p == 1:
            return b
        return a if q == 1 else self.multiply(a, b)

    def power(self, x: Node, exponent: int) -> Node:
        value = _foldable(x)
        if value is not None and (value or exponent >= 0) and count_bits(value) * abs(exponent) <= MAX_FOLDED_BITS:
            return self.node(value**exponent)
        if exponent < 0:
            return self.power(self.apply("reciprocal", x), -exponent)
        if exponent == 0:
            return self.node(1)
        return x if exponent == 1 else self.apply(functions.Power(exponent), x)

    def elements(self, x: Node) -> list[Node]:
        return [self.gather(x, [i]) for i in range(x.size)]


def _runs(x: Node, length: int) -> int:
    require(length > 0 and x.size % length == 0, "the elements do not divide into runs of that length")
    return x.size // length


def _foldable(node: Node) -> Fraction | None:
    value = rational(node)
    return value if value is not None and count_bits(value) <= MAX_FOLDED_BITS else None
