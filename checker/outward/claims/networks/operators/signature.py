"""How a module declares an operator: its function, and the inputs, attributes and outputs that a node may have."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from outward.claims.networks.operators.tensors import Tensor

# The kinds of attribute, in the words of the message that refuses another value.
FLAG, INT, FLOAT, TEXT = "0 or 1", "an integer", "a finite float32", "a string"
INTS, FLOATS, TEXTS = "a list of integers", "a list of finite float32", "a list of strings"

MANY = 2**31  # as `optional` or `outputs`: any number


class Operator(NamedTuple):
    """`function` takes a Builder, the inputs in order (None for one left out) and the attributes by name.

    It returns a tensor, or one for each output. An output that it does not give may be named, but not read.
    """

    function: Callable[..., Tensor | Sequence[Tensor | None]]
    required: int = 1  # inputs
    optional: int = 0  # inputs; with MANY, none may be left out
    attributes: Mapping[str, str] = {}
    outputs: int = 1  # at most; with MANY, the function is told their number as `outputs`
    moved_at: int = 0  # before this opset, the inputs after the first were the attributes `moved`
    moved: Mapping[str, str] = {}
    versioned: bool = False  # whether the function is told the model's `opset`, as its meaning has changed
