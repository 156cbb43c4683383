"""Matrix products."""

from fractions import Fraction
from math import prod

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.float32_chains import SUM_ROUNDINGS, Chains
from outward.claims.networks.operators.elementwise import add, multiply
from outward.claims.networks.operators.signature import FLAG, FLOAT, Operator
from outward.claims.networks.operators.tensors import Builder, Shape, Tensor, broadcast, floats, row_major
from outward.errors import require
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.sparse_matrix import SparseMatrix
from outward.kernel.graph.builder import MAX_ELEMENTS
from outward.kernel.graph.nodes import Node

MOST_SCALAR_PRODUCTS = MAX_ELEMENTS // 2  # format 1 held no more: each has its factors or its sum beside it


def _transposed(x: Tensor) -> Tensor:
    return x.moved(x.array.swapaxes(-1, -2))


def _dense(b: Builder, x: Tensor, w: Tensor, factor: float | None) -> Tensor:
    """x @ w for one constant matrix w."""
    rows, shape = prod(x.shape[:-1]), (*x.shape[:-1], w.shape[-1])
    may_skip_zeros = rows == 1 and (b.chains or not b.rounds)  # format 1's float32 noise counts every weight
    if may_skip_zeros and (sparse := SparseMatrix.of(w.array.reshape(w.shape[-2:]))):
        b.weights(w.moved(w.array[w.array != 0]), "a weight matrix")  # which validates them
        return Tensor(row_major(shape), b.linear(b.flat(x), sparse, factor=factor))
    weights = b.weights(w, "a weight matrix").reshape(w.shape[-2:])
    if rows == 1 and x.is_permutation():
        weights, x = weights[np.argsort(x.array.ravel())], x.moved(row_major(x.shape))
    return Tensor(row_major(shape), b.linear(b.flat(x), Matrix(weights, rows), factor=factor))


def _scalar_products(b: Builder, left: Tensor, right: Tensor, batch: Shape, factor: float | None) -> Tensor:
    """A node with every product in it. Proofs of format 1 were found for this graph."""
    (rows, inner), columns = left.shape[-2:], right.shape[-1]
    shape = (*batch, rows, columns, inner)
    b.reserve(shape)
    left, right = b.operand(left), _transposed(b.operand(right))
    p = b.flat(left.moved(np.broadcast_to(left.array[..., :, None, :], shape)))
    q = b.flat(right.moved(np.broadcast_to(right.array[..., None, :, :], shape)))
    total = b.linear(b.graph.multiply(p, q), Matrix(np.ones((inner, 1)), p.size // inner), factor=factor)
    return Tensor(row_major(shape[:-1]), total)


def _bilinear(b: Builder, left: Tensor, right: Tensor, batch: Shape, factor: float | None) -> Tensor:
    (rows, inner), columns = left.shape[-2:], right.shape[-1]
    factors = []
    for x in (left, right):
        b.reserve((*batch, *x.shape[-2:]))
        x = x if b.chains else b.operand(x)
        factors.append(b.flat(x.moved(np.broadcast_to(x.array, (*batch, *x.shape[-2:])))))
    y = b.graph.bilinear(factors[0], factors[1], prod(batch), rows, inner, columns)
    if b.chains:
        y = b.chains.bilinear(y)
    elif b.rounds:
        y = float32.bilinear(y, factor)
    return Tensor(row_major((*batch, rows, columns)), y)


def matmul(b: Builder, x: Tensor, y: Tensor, factor: float | None = None) -> Tensor:
    """x @ y, as numpy broadcasts it. `factor` is as for `Builder.linear`."""
    require(x.shape and y.shape, "an operand is a scalar")
    left = x.moved(x.array[None]) if len(x.shape) == 1 else x
    right = y.moved(y.array[:, None]) if len(y.shape) == 1 else y
    (rows, inner), columns = left.shape[-2:], right.shape[-1]
    require(inner == right.shape[-2], f"the shapes {list(x.shape)} and {list(y.shape)} cannot be multiplied")
    batch = broadcast(left.shape[:-2], right.shape[:-2])
    b.reserve((*batch, rows, columns))
    if right.node is None and prod(right.shape[:-2]) == 1 and left.node is not None:
        result = _dense(b, left, right, factor)
    elif left.node is None and prod(left.shape[:-2]) == 1 and right.node is not None:
        result = _transposed(_dense(b, _transposed(right), _transposed(left), factor))
    elif b.as_format_1 and prod((*batch, rows, columns, inner)) <= MOST_SCALAR_PRODUCTS:
        result = _scalar_products(b, left, right, batch, factor)
    else:
        result = _bilinear(b, left, right, batch, factor)
    return result.moved(result.array.reshape(batch + x.shape[-2:-1] + (y.shape[-1:] if len(y.shape) > 1 else ())))


def _gemm_as_chain(
    b: Builder, chains: Chains, x: Tensor, y: Tensor, c: Tensor | None, alpha: float, beta: float
) -> Tensor:
    """A runtime that may fold MatMul, Mul and Add may do all that a Gemm can."""

    def times(value: Tensor, factor: float) -> Tensor:
        return value if factor == 1 else multiply(b, value, floats(factor))

    with chains.followed_by(0 if c is None else SUM_ROUNDINGS):
        with chains.followed_by(int(alpha != 1)):
            product = matmul(b, x, y)
        product, addend = times(product, alpha), c and times(c, beta)
    return add(b, product, addend) if addend else product


def gemm(
    b: Builder,
    x: Tensor,
    y: Tensor,
    c: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    opset: int = 0,
) -> Tensor:
    """α·A·B + β·C. From opset 29 on, any number of axes may hold the rows of A."""
    are_matrices = len(y.shape) == 2 and (len(x.shape) == 2 or (opset >= 29 and x.shape))
    require(are_matrices, f"A and B must be matrices, not {list(x.shape)} and {list(y.shape)}")
    x = _transposed(x) if transA and len(x.shape) > 1 else x
    y = _transposed(y) if transB else y
    shape = (*x.shape[:-1], y.shape[1])
    require(c is None or broadcast(c.shape, shape) == shape, f"C does not broadcast to {list(shape)}")
    if len(shape) == 2:
        return _gemm_of_matrices(b, x, y, c, alpha, beta)
    b.reserve(shape)
    rows = prod(shape[:-1])
    c = c and c.moved(np.broadcast_to(c.array, shape).reshape(rows, shape[-1]))
    result = _gemm_of_matrices(b, x.moved(x.array.reshape(rows, x.shape[-1])), y, c, alpha, beta)
    return result.moved(result.array.reshape(shape))


def _gemm_of_matrices(b: Builder, x: Tensor, y: Tensor, c: Tensor | None, alpha: float, beta: float) -> Tensor:
    if b.chains:
        return _gemm_as_chain(b, b.chains, x, y, c, alpha, beta)
    if alpha == 1 and (c is None or (beta == 1 and c.node is None)):
        return matmul(b, x, y) if c is None else add(b, matmul(b, x, y), c)  # which makes c the layer's bias

    def total(product: Node, addend: Node | None = None) -> Node:
        if addend is None:
            return b.scaled(product, alpha)
        addend = b.scaled(addend, beta)
        addend = float32.addend(addend, x.shape[1], abs(Fraction(beta))) if b.rounds else addend
        return b.graph.sum([b.scaled(product, alpha), addend], [1, 1])

    product = matmul(b, b.operand(x, alpha), b.operand(y, alpha), alpha)
    return b.each(total, product) if c is None else b.each(total, product, c)


OPERATORS = {
    "Gemm": Operator(gemm, 2, 1, {"alpha": FLOAT, "beta": FLOAT, "transA": FLAG, "transB": FLAG}, versioned=True),
    "MatMul": Operator(matmul, 2),
}
