"""Condenses the kernel's graph into scalar nodes, with no copies and few repeats. It is not trusted.

`proofs/coq/theories/Condensing.v` verifies the result against the graph, and all other hints are about these nodes.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from outward.kernel.arithmetic.convolution import Convolution
from outward.kernel.arithmetic.linear_maps import LinearMap, Matrix
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.arithmetic.sparse_matrix import SparseMatrix
from outward.kernel.graph import nodes as kernel
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.obligation import Obligation
from outward.proved.known import Missing
from outward.proved.statement import Statement, function_of, require_room
from outward.proved.wire import Number, Numbers, Request

PARTIAL = ("reciprocal", "sqrt", "log")  # outside their domains they may have any value


class Affine(NamedTuple):
    operands: Any  # whole numbers; the checker is fastest if they fall
    weights: Numbers
    bias: Number


class Product(NamedTuple):
    operands: tuple[int, int]


class Maximum(NamedTuple):
    operands: tuple[int, int]


class Apply(NamedTuple):
    operands: tuple[int]
    function: str
    exponent: int = 0  # of "power"


class Pi(NamedTuple):
    operands: tuple[()] = ()


class Noise(NamedTuple):
    operands: Any
    weights: Numbers
    offset: float
    relative: float
    absolute: float
    limit: float


Scalar = Affine | Product | Maximum | Apply | Pi | Noise
Alternative = list[tuple[int, bool]]  # each term's variable, and whether it is strict


class Scalars:
    """A growing list of scalar nodes, and the variables that hold the elements of each of the kernel's nodes."""

    def __init__(self, graph: Graph) -> None:
        self.inputs = graph.input.size
        self.nodes: list[Scalar] = []
        self.variables: dict[kernel.Node, Array] = {graph.input: np.arange(self.inputs)}
        self._known: dict[Any, int] = {}
        self._layers: dict[Any, list[int]] = {}
        self._weights = 0

    def __getitem__(self, variable: int) -> Scalar | None:
        """None for an input."""
        return self.nodes[variable - self.inputs] if variable >= self.inputs else None

    def operands(self, variable: int) -> Any:
        return self.nodes[variable - self.inputs].operands

    def add(self, node: Scalar) -> int:
        self._weights += len(node.operands) + 1
        require_room(self._weights)
        self.nodes.append(node)
        return self.inputs + len(self.nodes) - 1

    def once(self, node: Scalar) -> int:
        """Equal nodes are one variable. That would be wrong for two rounding errors."""
        key = (type(node), node)
        if key not in self._known:
            self._known[key] = self.add(node)
        return self._known[key]

    def apart(self, node: Scalar) -> int:
        """A new variable, for a node whose operands do not fix its value. `once` finds the first of its kind."""
        self._known.setdefault((type(node), node), variable := self.add(node))
        return variable

    def affine(self, terms: Iterable[tuple[int, Number]], bias: Number = 0) -> int:
        ordered = sorted(terms, reverse=True)
        return self.once(Affine(tuple(k for k, _ in ordered), tuple(weight for _, weight in ordered), bias))

    def product(self, a: int, b: int) -> int:
        for factor, other in ((self[a], b), (self[b], a)):
            if isinstance(factor, Affine) and not len(factor.operands):
                return self.affine([(other, factor.bias)])
        return self.once(Product((a, b)))

    def of(self, target: kernel.Node) -> Array:
        for node in kernel.ancestors([target], self.variables.__contains__):
            if node not in self.variables:
                self.variables[node] = np.asarray(self._elements(node), int)
                assert self.variables[node].shape == (node.size,)
        return self.variables[target]

    def one(self, node: kernel.Node) -> int:
        [variable] = self.of(node).tolist()
        return variable

    def behind(self, targets: Iterable[int]) -> list[int]:
        """The nodes among the targets, and all that they read, in order."""
        wanted = np.zeros(self.inputs + len(self.nodes), bool)
        wanted[list(targets)] = True
        for variable in range(len(wanted) - 1, self.inputs - 1, -1):
            if wanted[variable]:
                wanted[np.asarray(self.nodes[variable - self.inputs].operands, int)] = True
        return (self.inputs + np.flatnonzero(wanted[self.inputs :])).tolist()

    def _elements(self, node: Any) -> Array | list[int]:
        kind, args = type(node), [self.variables[arg] for arg in node.args]
        columns = zip(*(arg.tolist() for arg in args), strict=True)
        if kind is kernel.Gather:
            return args[0][node.indices]
        if kind is kernel.Concat:
            return np.concatenate(args)
        if kind is kernel.Constant:
            return [self.affine([], value) for value in node.values.tolist()]
        if kind is kernel.Pi:
            return [self.once(Pi())]
        if kind is kernel.Sum:
            return [self.affine(zip(column, node.signs, strict=True)) for column in columns]
        if kind is kernel.Product:
            return [self.product(a, b) for a, b in columns]
        if kind is kernel.Maximum:
            return [self.once(Maximum((a, b))) for a, b, _ in columns]
        if kind is kernel.Apply:
            variable_for = self.apart if node.function.name in PARTIAL else self.once
            return [variable_for(Apply((a,), *function_of(node))) for [a] in columns]
        if kind is kernel.Linear:
            biases = (0.0,) * node.size if node.bias is None else tuple(node.bias.tolist())
            if (key := (node.map, args[0].tobytes(), biases)) not in self._layers:
                rows = zip(_rows(node.map, args[0]), biases, strict=True)
                self._layers[key] = [self.add(Affine(*row, bias)) for row, bias in rows]
            return self._layers[key]
        if kind is kernel.Noise:
            scales: Any = _rows(node.map, args[0]) if node.map else (([a], [1]) for [a] in columns)
            offsets = np.broadcast_to(node.offset if node.map else 0.0, node.size).tolist()
            absolutes = np.broadcast_to(node.absolute, node.size).tolist()
            return [
                self.add(Noise(row[0], row[1], offset, node.relative, absolute, node.limit))
                for row, offset, absolute in zip(scales, offsets, absolutes, strict=True)
            ]
        raise Missing(f"the primitive {kind.__name__}")

    def alternatives(self, obligation: Obligation) -> list[Alternative]:
        terms = list(zip(self.of(obligation.terms).tolist(), obligation.strict.tolist(), strict=True))
        return [[terms[number] for number in row] for row in obligation.alternatives.tolist()]

    def condensing(self, statement: Statement) -> bytes:
        """As driver/hints.ml reads it: the nodes so far, the image of each variable, and the owner of each image."""
        images, out = np.concatenate([self.of(node) for node in statement.nodes]), Request()
        used, first = np.unique(images, return_index=True)
        owners = np.zeros(self.inputs + len(self.nodes), int)
        owners[used] = first
        out.each(self.nodes, lambda node: write_node(out, node))
        out.wholes(images)
        out.wholes(owners)
        return bytes(out)


def write_node(out: Request, node: Scalar) -> None:
    out.text(type(node).__name__.lower())
    match node:
        case Affine(operands, weights, _) | Noise(operands, weights):
            out.wholes(operands)
            out.rationals(weights)
            for number in node[2:]:
                out.rational(number)
        case Product(operands) | Maximum(operands):
            out.whole(*operands)
        case Apply(operands, name, exponent):
            out.function(name, exponent)
            out.whole(*operands)


def _rows(map: LinearMap, variables: Array) -> Iterator[tuple[Array, Array]]:
    """For each output, the variables that it reads, from the last, and their weights. Zeros are left out."""
    for places, weights in _entries(map):
        read, weights = variables[places[weights != 0]], weights[weights != 0]
        order = np.argsort(-read, kind="stable")
        yield read[order], weights[order]


def _entries(map: Any) -> Iterator[tuple[Array, Array]]:
    if type(map) is Matrix:
        for block in np.arange(map.inputs).reshape(-1, map.fan_in):
            yield from ((block, column) for column in map.weights.T)
    elif type(map) is SparseMatrix:
        order = np.argsort(map.targets, kind="stable")
        for run in np.split(order, np.searchsorted(map.targets[order], np.arange(1, map.outputs))):
            yield map.sources[run], map.weights[run]
    elif type(map) is Convolution:
        yield from _windows(map)
    else:
        raise Missing(f"the linear map {type(map).__name__}")


def _windows(map: Convolution) -> Iterator[tuple[Array, Array]]:
    """Output i reads the padded image at i·stride + k·dilation. The padding has the place −1."""
    groups, rows, columns, _, channels_out = map.weights.shape
    top, left, bottom, right = map.pads
    for image in np.arange(map.inputs).reshape(-1, *map.in_shape):
        padded = np.pad(image, ((top, bottom), (left, right), (0, 0)), constant_values=-1)
        for y, x in np.ndindex(*map.out_shape[:2]):
            ys = y * map.strides[0] + np.arange(rows) * map.dilations[0]
            xs = x * map.strides[1] + np.arange(columns) * map.dilations[1]
            for group, window in enumerate(np.split(padded[np.ix_(ys, xs)], groups, -1)):
                inside = window >= 0
                places, weights = window[inside], map.weights[group][inside]
                yield from ((places, weights[:, channel]) for channel in range(channels_out))
