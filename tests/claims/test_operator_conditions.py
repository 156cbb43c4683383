"""The side conditions of the operators: what would make a bound or a constant wrong is refused, or leaves no bounds."""

from dataclasses import replace

import numpy as np
import pytest

from onnx_models import Net, as_model
from outward.claims.networks.arithmetic import build
from outward.claims.networks.lowering import Lowering
from outward.claims.networks.model import Layer, Model, Port
from outward.errors import InputError
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import Noise, ancestors

PLAIN = Model(18, "float32", [Port("x", [2])], ["y"], {"no": np.array(False)}, [Layer("Neg", "", ["x"], ["y"], {})])


def branching(inputs=("no",), outputs=(), **lengths):
    first = Layer("Neg", "", ["x"], ["z"], {})
    return [first, Layer("If", "", list(inputs), list(outputs), lengths), *PLAIN.layers]


@pytest.mark.parametrize(
    ("changes", "arguments", "cause"),
    [
        ({}, (3,), "2 inputs, but is given 3"),
        ({}, (2, "float16"), "is unknown"),
        ({}, (2, "real", "optimizing"), "only float32"),
        ({"dtype": "float64"}, (2, "float32"), "needs a float32 model"),
        ({"opset": 6}, (2,), "opset 6"),
        ({"inputs": [Port("x", [2, 0])]}, (2,), "empty"),
        ({"tensors": {"": np.float32([1])}}, (2,), "empty or defined twice"),
        *[
            ({"layers": layers}, (2,), "a condition and two branches")
            for layers in (
                branching(**{"then": 1, "else": 1}),
                branching(**{"then": -1, "else": 1}),
                branching(**{"then": 0, "else": 1, "other": 0}),
                branching(("no", "no"), **{"then": 0, "else": 1}),
                branching(outputs=["z"], **{"then": 0, "else": 1}),
            )
        ],
    ],
)
def test_a_model_that_cannot_be_read(changes, arguments, cause):
    with pytest.raises(InputError, match=cause):
        Lowering(replace(PLAIN, **changes), Graph(arguments[0]).input, *arguments[1:])


def test_a_branch_may_be_empty():
    assert build(replace(PLAIN, layers=branching(**{"then": 0, "else": 1})), "real").size == 2


def model_of(formula, opset=21, shape=(2,)):
    """`formula` takes `Net.add`. A Size beside it makes it a model that format 1 could not state."""
    net = Net(opset, x=list(shape))
    output = formula(net.add)
    net.add("Size", "x")
    return as_model(net.proto(output))


def noises(model, arithmetic):
    return sum(isinstance(node, Noise) for node in ancestors([build(model, arithmetic)]))


def test_only_float_outputs_in_float32_may_slip():
    assert [noises(PLAIN, arithmetic) for arithmetic in ("real", "float32")] == [0, 1]
    assert noises(model_of(lambda add: add("Less", "x", 1.0)), "float32") == 0
