"""Einsum, as sums and matrix products of its operands from left to right."""

import re
from math import prod

import numpy as np

from outward.claims.networks.operators.signature import MANY, TEXT, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor, broadcast
from outward.errors import require

Labels = list[str]  # one for each axis; those under an ellipsis are numbered from the right
_TERM = r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?"


def einsum(b: Builder, *operands: Tensor, equation: str = "") -> Tensor:
    terms, wanted = _parsed(equation.replace(" ", ""), operands)
    require(all(x.array.size for x in operands), "an operand is empty")
    result, labels = _diagonal(operands[0], terms[0])
    for number in range(1, len(operands)):
        later = set(wanted).union(*terms[number + 1 :])
        result, labels = _contracted(b, result, labels, *_diagonal(operands[number], terms[number]), later)
    result, labels = _summed(b, result, labels, set(wanted))
    return result.moved(result.array.transpose([labels.index(label) for label in wanted]))


def _parsed(equation: str, operands: tuple[Tensor, ...]) -> tuple[list[Labels], Labels]:
    left, arrow, right = equation.partition("->")
    written = left.split(",")
    sound = len(written) == len(operands) <= 64 and all(re.fullmatch(_TERM, term) for term in [*written, right])
    require(sound, f"the equation {equation[:100]!r} does not fit {len(operands)} operands")
    hidden = [len(x.shape) - len(term.replace("...", "")) for x, term in zip(operands, written, strict=True)]
    terms = list(map(_labels, written, hidden))
    require([len(term) for term in terms] == [len(x.shape) for x in operands], "a term does not fit its operand's rank")
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    wanted = _labels(right, max(hidden))
    require(len(set(wanted)) == len(wanted) and set(wanted) <= set().union(*terms), "the result's term is not valid")
    return terms, wanted


def _labels(term: str, hidden: int) -> Labels:
    before, ellipsis, after = term.partition("...")
    return [*before, *(map(str, range(hidden, 0, -1)) if ellipsis else ()), *after]


def _diagonal(x: Tensor, labels: Labels) -> tuple[Tensor, Labels]:
    """With one axis for each label."""
    sizes = dict(zip(labels, x.shape, strict=True))
    require(tuple(sizes[label] for label in labels) == x.shape, "a repeated label has two sizes")
    places = dict(zip(sizes, np.indices(list(sizes.values()), sparse=True), strict=True))
    return x.moved(x.array[tuple(places[label] for label in labels)]), list(sizes)


def _summed(b: Builder, x: Tensor, labels: Labels, needed: set[str]) -> tuple[Tensor, Labels]:
    if axes := [axis for axis, label in enumerate(labels) if label not in needed]:
        x = b.call("ReduceSum", x, Tensor(np.array(axes)), keepdims=0)
    return x, [label for label in labels if label in needed]


def _contracted(
    b: Builder, x: Tensor, left: Labels, y: Tensor, right: Labels, later: set[str]
) -> tuple[Tensor, Labels]:
    """The product of two operands, summed over the labels that nothing `later` has."""
    x, left = _summed(b, x, left, later | set(right))
    y, right = _summed(b, y, right, later | set(left))
    sizes = dict(zip(left, x.shape, strict=True))
    for label, size in zip(right, y.shape, strict=True):
        [sizes[label]] = broadcast((sizes.get(label, 1),), (size,))
    batch = [label for label in left if label in right and label in later]
    inner = [label for label in left if label in right and label not in later]
    rows, columns = [label for label in left if label not in right], [label for label in right if label not in left]

    def matrices(operand: Tensor, labels: Labels, *groups: Labels) -> Tensor:
        order = [label for group in groups for label in group]
        b.reserve(shape := [sizes[label] for label in order])
        whole = np.broadcast_to(operand.array.transpose([labels.index(label) for label in order]), shape)
        return operand.moved(whole.reshape([prod(sizes[label] for label in group) for group in groups]))

    op = "MatMul" if inner else "Mul"
    result = b.call(op, matrices(x, left, batch, rows, inner), matrices(y, right, batch, inner, columns))
    b.reserve(shape := [sizes[label] for label in batch + rows + columns])
    return result.moved(result.array.reshape(shape)), batch + rows + columns


OPERATORS = {"Einsum": Operator(einsum, 1, MANY, {"equation": TEXT})}
