"""Tensors as views of flat nodes, so that moving elements costs no node until arithmetic needs them in order."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import zip_longest
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.float32_chains import Chains
from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import LinearMap, Matrix
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.builder import MAX_ELEMENTS, Graph
from outward.kernel.graph.nodes import Node

MAX_RANK = 16
MAX_WORK = 2**28  # elements that all the layers in one graph read and build, together
# In a view of a node, this index stands for −∞, which masks a score before a softmax. Moving elements keeps it, and
# `Builder.flat` refuses it, so only an operator that looks for it can take it.
MINUS_INFINITY = -1
Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Tensor:
    """node[array]; or, without a node, the constant `array` itself."""

    array: Array
    node: Node | None = None
    dtype: np.dtype | None = None  # of its elements in the model, where that is known and is not the array's

    @property
    def shape(self) -> Shape:
        return self.array.shape

    def moved(self, array: Array) -> Self:
        return replace(self, array=np.asarray(array))

    def typed(self, dtype: np.dtype) -> Self:
        return replace(self, dtype=dtype)

    def is_permutation(self) -> bool:
        if self.node is None or self.array.size != self.node.size or self.is_masked():
            return False
        return bool(np.bincount(self.array.ravel(), minlength=self.node.size).all())

    def is_masked(self) -> bool:
        return self.node is not None and bool(self.array.min(initial=0) == MINUS_INFINITY)

    def minus_infinities(self) -> Array:
        return self.array == (MINUS_INFINITY if self.node else -np.inf)

    def scalar(self, what: str) -> Any:
        require(self.node is None and self.array.size == 1, f"{what} must be one constant")
        return self.array.flat[0]

    def is_integer(self) -> bool:
        return self.node is None and self.array.dtype.kind == "i"

    def integers(self, what: str) -> list[int]:
        require(self.is_integer() and self.array.ndim == 1, f"{what} must be a constant list of integers")
        require(self.array.size <= 2 * MAX_RANK, f"{what} is too long")
        return self.array.tolist()


class Origin(NamedTuple):
    """The operation that made a node."""

    op: str
    inputs: Sequence[Any]  # tensors, or None for one left out
    attributes: Mapping[str, Any]
    result: Tensor


def count(shape: Sequence[int]) -> int:
    """The elements of a shape that is within the limits. An empty axis counts as 1, so it hides no huge one."""
    require(len(shape) <= MAX_RANK, f"a tensor has more than {MAX_RANK} axes")
    require(min(shape, default=0) >= 0, f"the shape {list(shape)} has a negative size")
    size = prod(max(n, 1) for n in shape)
    require(size <= MAX_ELEMENTS, f"a tensor of shape {list(shape)} passes the limit of {MAX_ELEMENTS:,} elements")
    return size


def floats(values: Sequence[float] | float) -> Tensor:
    return Tensor(np.array(values, np.float32))


def row_major(shape: Sequence[int]) -> Array:
    return np.arange(prod(shape)).reshape(shape)


def broadcast(*shapes: Shape) -> Shape:
    sizes = [set(axis) - {1} or {1} for axis in zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)]
    require(all(len(size) == 1 for size in sizes), f"the shapes {[list(s) for s in shapes]} do not broadcast")
    return tuple(size.pop() for size in reversed(sizes))


def arranged(x: Tensor, layout: Array) -> Tensor:
    """x, broadcast and flat, with each element at the position that `layout` gives it."""
    flat = np.empty(layout.size, x.array.dtype)
    flat[layout] = x.array
    return x.moved(flat)


def _is_float32(values: Array) -> bool:
    """Whether float32's error bounds cover arithmetic on them: they are float32, perhaps held in a wider type."""
    with np.errstate(over="ignore"):
        return values.dtype == np.float32 or (values.itemsize > 4 and bool((values.astype(np.float32) == values).all()))


class Builder:
    """What the operators of one model share."""

    def __init__(self, graph: Graph, dtype: str, rounds: bool, call: Callable[..., Tensor]) -> None:
        self.graph, self.dtype = graph, np.dtype(dtype)
        self.rounds = rounds  # whether the arithmetic is float32
        self.unbiased: dict[Node, tuple[Node, LinearMap]] = {}  # the layers that a constant can join as their bias
        self.folds_floats = False  # whether exact arithmetic on constant floats is computed, not made into nodes
        self.enclosures: dict[Node, Interval] = {}  # of inexact arithmetic on a few constants
        self.ranges: dict[Node, tuple[int, int]] = {}  # of the nodes whose elements are labels, and so whole
        self.chains: Chains | None = None  # builds sums and products in float32, if the runtime may fold them
        self.origins: dict[Node, Origin] = {}  # in which patterns of several operators are found
        self.passed_on: set[Node] = set()  # by a sum with 0 or a product with 1, which leaves no origin
        self._call = call

    @property
    def as_format_1(self) -> bool:
        """Whether a certificate of format 1 could state this model and arithmetic, whose graph must then be kept."""
        return not self.folds_floats and self.chains is None

    def followed_by(self, roundings: int) -> AbstractContextManager[None]:
        """For a part of an operator, whose terms meet that many more roundings in its other parts."""
        return self.chains.followed_by(roundings) if self.chains else nullcontext()

    def call(self, op: str, *inputs: Tensor | None, **attributes: Any) -> Tensor:
        """The first result of another operator, as the newest opset defines it."""
        return self._call(self, op, *inputs, **attributes)

    def type_of(self, x: Tensor) -> np.dtype:
        return x.dtype if x.dtype is not None else self.dtype if x.node else x.array.dtype

    def filler(self, x: Tensor, value: int) -> Tensor:
        """A scalar that can stand among the elements of x."""
        return Tensor(np.array(value, self.dtype if x.node else x.array.dtype))

    def as_floats(self, x: Tensor) -> Tensor:
        """Constant integers and truth values, as the same numbers in a type that nodes take."""
        if x.node or x.array.dtype.kind == "f":
            return x
        require((abs(x.array.astype(np.float64)) < 2**24).all(), "an integer is too large to join computed values")
        return Tensor(x.array.astype(np.float32))

    def reserve(self, shape: Sequence[int]) -> None:
        """Comes before an array of this shape is read or built."""
        self.graph.work += count(shape)
        require(self.graph.work <= MAX_WORK, f"the layers read and build more than {MAX_WORK:,} elements")

    def require_room_for_copies(self, size: int, operands: Sequence[Tensor]) -> None:
        """A constant or a repeated node is copied out to `size` elements, and a node as large then reads the copies."""
        copied = {x for x in operands if (x.node.size < size if x.node else not self.as_format_1)}
        if size > 1 and copied:
            self.graph.require_room(0, (len(copied) + 1) * size)

    def require_room_to_read(self, x: Tensor, size: int | None = None) -> None:
        """Comes before arrays are built for an operator that reads x, or `size` of its elements with repeats."""
        size = x.array.size if size is None else size
        if not self.as_format_1:
            self.require_room_for_copies(size, [x] if x.node else [])
        elif x.node and size > x.node.size:  # a graph of format 1 may fill the limit with one copy
            self.graph.require_room(0, size)

    def weights(self, x: Tensor, what: str = "an operand") -> Array:
        """The exact values of a stored tensor of finite floats."""
        require(x.node is None, f"{what} must be a stored constant")
        usable = x.array.dtype.kind == "f" and (not self.rounds or _is_float32(x.array))
        require(usable, f"{what} is {x.array.dtype}, but the model is {self.dtype}")
        require(x.array.size, f"{what} is empty")
        require(np.isfinite(x.array).all(), f"{what} holds a value that is not finite")
        return x.array.astype(np.float64)

    def flat(self, x: Tensor) -> Node:
        """The elements in row-major order."""
        if x.node is None:
            return self.graph.constant(self.weights(x))
        require(x.array.size, "an operand is empty")
        require(not x.is_masked(), "an operand holds −∞, which only a softmax can take")
        self.require_room_to_read(x)
        return self.graph.gather(x.node, x.array)

    def layout(self, *operands: Tensor) -> Array:
        """Where an elementwise result keeps its elements: as the first operand that has them all, else row-major."""
        shape = broadcast(*(x.shape for x in operands))
        self.reserve(shape)
        self.require_room_for_copies(prod(shape), operands)
        whole = (x.array.reshape(shape) for x in operands if x.array.size == prod(shape) and x.is_permutation())
        return next(whole, row_major(shape))

    def each(self, function: Callable[..., Node], *operands: Tensor) -> Tensor:
        """An elementwise function of nodes. It sees no element that the tensors leave out."""
        layout = self.layout(*operands)
        return Tensor(layout, function(*(self.flat(arranged(x, layout)) for x in operands)))

    def scaled(self, x: Node, factor: float) -> Node:
        return x if factor == 1 else self.graph.multiply(x, self.graph.constant(np.full(x.size, factor)))

    def joined(self, parts: Sequence[Tensor]) -> list[Tensor]:
        """The same tensors, as views of one node or as constants of one type."""
        if len({x.node or x.array.dtype for x in parts}) == 1:
            return list(parts)
        if all(x.node is None for x in parts):
            require(len({self.type_of(x) for x in parts}) == 1, "the operands differ in type")
            return [x.moved(x.array.astype(np.float64)).typed(self.type_of(x)) for x in parts]  # exact weights
        kinds = {self.type_of(x).kind for x in parts if x.node}
        views, nodes, offset = [], [], 0
        for x in parts:
            hidden = x.minus_infinities()
            if hidden.any():
                x = x.moved(np.where(hidden, 0, x.array))
            elif kinds != {"f"}:  # computed integers or truth values may be joined by stored ones
                x = self.as_floats(x)
            view = self.each(lambda node: node, x) if x.array.size else Tensor(row_major(x.shape))
            views.append(np.where(hidden, MINUS_INFINITY, view.array + offset))
            nodes += [view.node] if view.node else []
            offset += x.array.size
        require(nodes, "every operand is empty")
        node = self.graph.concat(nodes)
        return [Tensor(np.asarray(view), node) for view in views]

    def unchanged(self, x: Tensor, shape: Shape) -> Tensor:
        """x + 0 or x·1, which needs no node. An optimizing runtime may remove that layer, or keep it in a pattern."""
        if self.chains and x.node:
            self.passed_on.add(x.node)
        return x.moved(np.broadcast_to(x.array, shape))

    def knock_out(self, combine: Callable[[Tensor, Tensor], Tensor], level: Tensor) -> Node:
        """Reduces the first axis in rounds. Each combines the first half with the second, and an odd element waits."""
        while half := len(level.array) // 2:
            first, second, odd = (level.moved(part) for part in np.split(level.array, [half, 2 * half]))
            pairs, odd = self.joined([combine(first, second), odd])
            level = pairs.moved(np.concatenate([pairs.array, odd.array]))
        return self.flat(level)

    def operand(self, x: Tensor, factor: float = 1.0) -> Tensor:
        """x as a product reads it, perhaps after scaling it by `factor`."""
        if not self.rounds or (x.node is None and float32.is_tame(self.weights(x), factor)):
            return x
        return self.each(lambda node: float32.operand(node, factor), x)

    def sums_to_average(self, rows: Tensor) -> Node:
        """The sum of each row. A runtime may divide the terms first, so their slips are charged as if it did."""
        count, terms = rows.shape
        below_reciprocal = 0.5 ** terms.bit_length()
        return self.linear(self.flat(rows), Matrix(np.ones((terms, 1)), count), factor=below_reciprocal)

    def linear(self, x: Node, map: LinearMap, bias: Array | None = None, factor: float | None = None) -> Node:
        """map(x) + bias. `factor` is one that the caller applies next, and an execution may apply anywhere."""
        y = self.graph.linear(x, map, bias)
        if self.chains and factor is None:
            y = self.chains.dot(y, x, map, bias)
        elif self.rounds:
            y = float32.dot(y, x, map, bias, factor)
        if bias is None and factor is None:
            self.unbiased[y] = (x, map)
        return y
