"""States an obligation in the words of `proofs/coq/theories/Kernel.v`, which are the kernel's own primitives.

It copies each node's fields, and computes nothing from them. A primitive that it does not know is `Missing`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from itertools import accumulate
from typing import Any

import numpy as np

from outward.kernel.arithmetic.convolution import Convolution
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.sparse_matrix import SparseMatrix
from outward.kernel.graph import nodes as kernel
from outward.kernel.graph.functions import Power
from outward.kernel.proof.obligation import Obligation
from outward.proved.known import Missing
from outward.proved.wire import Numbers, Request

VERSION = "outward 3"
MAX_WEIGHTS = 2**25
FUNCTIONS = ("relu", "abs", "reciprocal", "sqrt", "exp", "log", "sin", "cos", "atan", "sinh", "cosh", "tanh", "sigmoid")
# Each primitive's own fields. Classes are compared exactly, since a subclass may mean something else.
PRIMITIVES: dict[type, tuple[str, ...]] = {
    kernel.Constant: ("values",),
    kernel.Pi: (),
    kernel.Gather: ("indices",),
    kernel.Concat: (),
    kernel.Sum: ("signs",),
    kernel.Product: (),
    kernel.Maximum: (),
    kernel.Apply: ("function",),
    kernel.Linear: ("map", "bias"),
    kernel.Noise: ("relative", "absolute", "limit", "map", "offset"),
}
IDENTITY = np.ones((1, 1))

Box = tuple[Numbers, Numbers]


class Statement:
    """`kernel_obligation` in Kernel.v. Its graph has the terms, the equations, any further nodes, and all they read.

    It is written down at once, so that the code which makes its hints, and is handed the same arrays, cannot change it.
    """

    def __init__(
        self,
        obligation: Obligation,
        boxes: Sequence[Box],
        equations: Sequence[kernel.Node] = (),
        further: Iterable[kernel.Node] = (),
    ) -> None:
        self.obligation, self.boxes, self.equations = obligation, boxes, equations
        graph = obligation.terms.graph
        if graph.ball is not None:
            raise Missing("input sets that are ℓ₂ balls")
        self.nodes = kernel.ancestors([graph.input, obligation.terms, *equations, *further])
        assert self.nodes[0] is graph.input
        for node in self.nodes[1:]:
            _require_known(node)
        require_room(sum(map(_weights_of, self.nodes)))
        self._starts = dict(zip(self.nodes, accumulate((node.size for node in self.nodes), initial=0), strict=False))
        self._written = self._write()

    def variables(self, node: kernel.Node) -> range:
        return range(self._starts[node], self._starts[node] + node.size)

    def one(self, node: kernel.Node) -> int:
        [variable] = self.variables(node)
        return variable

    def request(self, kind: str) -> Request:
        """The start of every request."""
        out = Request()
        out.text(VERSION)
        out.text(kind)
        out += self._written
        return out

    def _write(self) -> Request:
        out, obligation = Request(), self.obligation
        out.whole(self.nodes[0].size)
        out.each(self.nodes[1:], lambda node: self._write_node(out, node))
        out.wholes(list(map(self.one, self.equations)))
        out.whole(len(self.boxes))
        for lower, upper in self.boxes:
            out.rationals(lower)
            out.rationals(upper)
        terms = list(zip(self.variables(obligation.terms), obligation.strict.tolist(), strict=True))
        out.each(obligation.alternatives.tolist(), lambda row: out.each(row, lambda term: out.whole(*terms[term])))
        return out

    def _write_node(self, out: Request, node: kernel.Node) -> None:
        out.whole(node.size)
        out.text(type(node).__name__.lower())
        out.each(node.args, lambda arg: out.whole(self._starts[arg], arg.size))
        match node:
            case kernel.Constant():
                out.rationals(node.values)
            case kernel.Gather():
                out.wholes(node.indices)
            case kernel.Sum():
                out.rationals(node.signs)
            case kernel.Apply():
                out.function(*function_of(node))
            case kernel.Linear():
                _write_map(out, node.map)
                out.rationals(np.zeros(node.size) if node.bias is None else node.bias)
            case kernel.Noise():
                _write_map(out, node.map or Matrix(IDENTITY, node.size))
                out.rationals(np.broadcast_to(np.asarray(node.offset if node.map else 0, float), node.size))
                out.rationals(np.broadcast_to(np.asarray(node.absolute, float), node.size))
                out.rational(node.relative)
                out.rational(node.limit)


def function_of(node: kernel.Apply) -> tuple[str, int]:
    """Its name, and the exponent of a power."""
    if isinstance(node.function, Power):
        return "power", node.function.exponent
    if node.function.name not in FUNCTIONS:
        raise Missing(f"the function {node.function.name}")
    return node.function.name, 0


def require_room(weights: int) -> None:
    if weights > MAX_WEIGHTS:
        raise Missing(f"room for more than {MAX_WEIGHTS:,} weights, with those of convolutions written out")


def _weights_of(node: kernel.Node) -> int:
    """Each element counts once, and once more for each value that it reads."""
    linear_map = getattr(node, "map", None)
    return node.size * (1 + (1 if linear_map is None else linear_map.fan_in))


def _require_known(node: kernel.Node) -> None:
    if PRIMITIVES.get(type(node)) != tuple(field.name for field in fields(node)[len(fields(kernel.Node)) :]):
        raise Missing(f"the primitive {type(node).__name__}")


def _write_map(out: Request, map: Any) -> None:
    if type(map) is Matrix:
        out.text("dense")
        out.whole(*map.weights.shape)
    elif type(map) is SparseMatrix:
        out.text("sparse")
        out.whole(map.outputs)
        out.wholes(map.targets)
        out.wholes(map.sources)
    elif type(map) is Convolution:
        groups, *taps, channels_in, channels_out = map.weights.shape
        out.text("convolution")
        for axis in (0, 1):
            sizes = map.in_shape[axis], map.out_shape[axis], taps[axis]
            out.wholes([*sizes, map.strides[axis], map.dilations[axis], map.pads[axis]])
        out.whole(groups, channels_in, channels_out)
    else:
        raise Missing(f"the linear map {type(map).__name__}")
    out.rationals(map.weights)
