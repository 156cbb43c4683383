"""Where on a constant condition, and the −∞ that hides a score from a softmax."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.operators.tensors import MINUS_INFINITY, Builder, Tensor, broadcast


def require_numbers(b: Builder, x: Tensor) -> None:
    """For values that no output reads, but that would change one if they were undefined, or overflowed float32.

    The noise is 0 where they have bounds, and undefined elsewhere. A claim must show that its root is defined.
    """
    if (finite := x.array[~x.minus_infinities()]).size:
        guard = b.flat(x.moved(finite))
        if b.rounds:
            noise = b.graph.noise(guard, 0.0, 0.0, float32.LARGEST)
            guard = b.graph.apply("sqrt", b.graph.sums(noise, noise.size) + 1)
        b.graph.guards.append(guard)


def select(b: Builder, condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """Where on a constant condition only moves elements."""
    shape = broadcast(condition.shape, chosen.shape, other.shape)
    b.reserve(shape)
    if condition.array.all() == condition.array.any():
        only = chosen if condition.array.all() else other
        return only.moved(np.broadcast_to(only.array, shape))
    chosen, other = b.joined([chosen, other])
    return chosen.moved(np.where(condition.array, chosen.array, other.array))


def masked(b: Builder, op: str, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Tensor | None:
    """Where on a constant condition; and a sum with −∞, or its product with a positive constant, which is −∞."""
    if attributes or not all(inputs):
        return None
    if op == "Where" and len(inputs) == 3 and inputs[0].node is None and inputs[0].array.dtype == bool:
        return select(b, *inputs)
    if op not in ("Add", "Mul", "Div") or len(inputs) != 2 or not any(x.node for x in inputs):
        return None
    hidden = [x.minus_infinities() for x in inputs]
    if not any(map(np.any, hidden)):
        return None
    if op != "Add":
        factor = inputs[1] if inputs[0].node or op == "Div" else inputs[0]
        if factor.node or not (factor.array >= 2.0**-126).all():
            return None
    for x, other in zip(inputs, hidden[::-1], strict=True):
        if b.rounds and x.node and other.any():  # ∞ − ∞ is no number
            require_numbers(b, x)
    finite = [x.moved(np.where(places, 0, x.array)) for x, places in zip(inputs, hidden, strict=True)]
    result = b.call(op, *finite)
    return result.moved(np.where(hidden[0] | hidden[1], MINUS_INFINITY, result.array))
