"""A pattern of nodes is read as one function only if it is that function, and look-alikes are refused in float32."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from default_sessions import bounds_at
from onnx_models import Net, as_model
from outward.claims.networks.arithmetic import build
from outward.errors import InputError
from outward.kernel.graph.nodes import Apply, Maximum, ancestors

X = np.float32([[-1.5, 0.25, 2, 0.75], [1, 3, -2, 0.5], [0.5, -1, 4, 2], [2, 2, -3, 1]])
ROOT = 2**0.5


def built(formula):
    """`formula` takes `Net.add`. A last Abs makes it a model that format 1 could not state."""
    net = Net(17, x=[4, 4], y=[4, 4])
    net.add("Abs", formula(net.add))
    return net.proto()


def varying_nodes(formula):
    """It also holds the model's value to that of ONNX's reference evaluator."""
    proto = built(formula)
    [expected] = ReferenceEvaluator(proto).run(None, {"x": X, "y": X.T + 1})
    assert np.allclose(bounds_at(proto, [X, X.T + 1], "real").midpoint(), expected.ravel(), 1e-4, 1e-5)
    return [node for node in ancestors([build(as_model(proto), "real")]) if node.varies]


def gelu(add, argument=("Div", "x", ROOT), one=1.0, halves=(0.5, 1), factor="x"):
    gate = add("Add", one, add("Erf", add(*argument)))
    factor, gate = (
        value if half == 1 else add("Mul", value, half) for value, half in zip((factor, gate), halves, strict=True)
    )
    return add("Mul", factor, gate)


def second_element(add):
    """A computed scalar whose place in the input is 1, which must not be taken for its value."""
    return add("Gather", add("Reshape", "x", [16]), 1)


def swish(add, alpha, argument="x"):
    return add("Mul", add("Sigmoid", add("Mul", alpha, argument)), "x")


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        (lambda add: add("Mul", "x", add("Sigmoid", "x")), "silu"),
        (lambda add: add("Mul", "y", add("Sigmoid", "x")), "sigmoid"),
        (lambda add: add("Mul", add("Transpose", "x"), add("Sigmoid", "x")), "sigmoid"),
        (lambda add: add("Mul", "x", add("Transpose", add("Sigmoid", "x"))), "sigmoid"),
        (lambda add: add("Mul", "x", add("Tanh", "x")), "tanh"),
        *[(lambda add, alpha=alpha: swish(add, alpha), "silu") for alpha in (-1.5, 2.0**-20, 2.0**20)],
        *[(lambda add, alpha=alpha: swish(add, alpha), "sigmoid") for alpha in (2.0**-21, 2.0**21, [1.0, 2, 3, 4])],
        (lambda add: swish(add, 2.0, "y"), "sigmoid"),
        (lambda add: swish(add, second_element(add)), "sigmoid"),
        (lambda add: swish(add, "y"), "sigmoid"),
        (lambda add: swish(add, [[[2.0]]]), "sigmoid"),
        (lambda add: add("Mul", "x", add("Tanh", add("Softplus", "x"))), "mish"),
        (lambda add: add("Mul", "y", add("Tanh", add("Softplus", "x"))), "softplus"),
        *[(lambda add, halves=halves: gelu(add, halves=halves), "gelu") for halves in ((0.5, 1), (1, 0.5), (1, 1))],
        (lambda add: gelu(add, ("Mul", ROOT / 2, "x")), "gelu"),
        *[(lambda add, halves=halves: gelu(add, halves=halves), "erf") for halves in ((0.5, 0.5), (2.0, 1))],
        (lambda add: gelu(add, ("Div", "x", 1.5)), "erf"),
        (lambda add: gelu(add, ("Div", ROOT, "x")), "reciprocal"),
        (lambda add: gelu(add, one=2.0), "erf"),
        (lambda add: gelu(add, factor="y"), "erf"),
    ],
)
def test_activations(formula, function):
    assert next(node.function.name for node in varying_nodes(formula) if isinstance(node, Apply)) == function


def normalization(add, centre="x", square="Pow", exponent=2.0, epsilon=1e-5, axes=((-1,), (-1,)), divide="Div", **more):
    """`centre` is what the mean is taken of, or None. `more` may name another `numerator`, and `keepdims`."""
    keepdims = more.get("keepdims", 1)

    def deviation():
        mean = centre and add("ReduceMean", centre, keepdims=keepdims, **({"axes": axes[0]} if axes[0] else {}))
        return add("Sub", *("x", mean)[:: more.get("order", 1)]) if centre else "x"

    first = deviation()
    squares = add("Pow", first, exponent) if square == "Pow" else add("Mul", first, square or first)
    variance = add("ReduceMean", squares, keepdims=keepdims, **({"axes": axes[1]} if axes[1] else {}))
    root, numerator = add("Sqrt", add("Add", variance, epsilon)), more.get("numerator", first) or deviation()
    if divide == "Div":
        return add("Div", *(numerator, root)[:: more.get("quotient", 1)])
    if divide is None:
        return add("Mul", numerator, root)
    divide = divide(add) if callable(divide) else divide
    return add("Mul", numerator, add("Reciprocal", root) if divide == "Reciprocal" else add("Div", divide, root))


@pytest.mark.parametrize(
    ("changes", "reading"),
    [
        ({}, "whole"),
        ({"centre": None}, "whole"),
        ({"square": None}, "whole"),
        ({"epsilon": 0.0}, "nodes"),
        ({"numerator": None}, "whole"),
        ({"axes": ((0,), (0,))}, "whole"),
        ({"axes": ((0, 1), (1, 0))}, "whole"),
        ({"divide": "Reciprocal"}, "whole"),
        ({"divide": 1.0}, "whole"),
        ({"divide": 2.0}, "nodes"),
        ({"divide": [[[1.0]]]}, "nodes"),
        ({"divide": [1.0] * 4}, "nodes"),
        ({"divide": "y"}, "nodes"),
        ({"divide": second_element}, "nodes"),
        ({"divide": None}, "nodes"),
        ({"numerator": "y"}, "nodes"),
        ({"centre": None, "numerator": "y"}, "refused"),
        ({"square": None, "centre": "y"}, "nodes"),
        ({"square": "x", "epsilon": 9.0}, "nodes"),
        ({"exponent": 4.0}, "refused"),
        ({"exponent": 4.0, "centre": None}, "refused"),
        ({"exponent": 4.0, "numerator": None}, "refused"),
        ({"epsilon": -1e-5}, "refused"),
        ({"centre": "y"}, "refused"),
        ({"order": -1}, "refused"),
        ({"quotient": -1}, "refused"),
        ({"keepdims": 0}, "refused"),
        ({"axes": ((0,), (1,))}, "refused"),
        ({"axes": ((), ())}, "refused"),
    ],
)
def test_normalizations(changes, reading):
    """Only one that is read whole has the bound of √n on its values, which is a Maximum."""
    nodes = varying_nodes(lambda add: normalization(add, **changes))
    assert any(isinstance(node, Maximum) for node in nodes) == (reading == "whole")
    assert is_refused(built(lambda add: normalization(add, **changes))) == (reading == "refused")


def test_a_normalization_is_read_from_its_input_and_not_from_the_rounded_deviations():
    """A session that fuses the nodes never computes them, and its error depends on the size of the input."""
    written_out = varying_nodes(normalization)
    fused = varying_nodes(lambda add: add("LayerNormalization", "x", [1.0] * 4))
    assert len(written_out) <= len(fused)


def nested(add, depth):
    return add("Mul", nested(add, depth - 1), 0.5) if depth else add("Abs", "x")


def is_refused(proto):
    assert build(as_model(proto), "float32").size  # node by node, nothing is fused
    try:
        build(as_model(proto), "float32", "optimizing")
    except InputError as error:
        assert "onnxruntime may take" in str(error)
        return True
    return False


@pytest.mark.parametrize(
    ("scores", "refused"),
    [
        (lambda add: add("Add", add("Mul", add("Transpose", add("Sub", 1.0, "y")), -1e4), "x"), True),
        (lambda add: add("Transpose", add("Add", "x", add("Mul", -1e4, add("Sub", 1.0, "y")))), True),
        (lambda add: add("Add", "x", add("Mul", add("Sub", "x", "y"), -1e4)), False),
        (lambda add: add("Add", "x", add("Mul", add("Sub", 1.0, add("Sqrt", [2.0] * 4)), -1e4)), False),
        (lambda add: add("Add", "x", add("Mul", add("Sub", "y", 1.0), -1e4)), False),
        (lambda add: add("Transpose", add("Where", add("Transpose", add("Equal", "y", 0.0)), -1e4, "x")), True),
        (lambda add: add("Where", add("Less", "y", 0.0), -1e4, "x"), False),
    ],
)
def test_a_mask_that_fused_attention_would_cut_to_integers(scores, refused):
    assert is_refused(built(lambda add: add("Softmax", scores(add)))) == refused


@pytest.mark.parametrize(
    ("shape", "weight", "axis", "refused"),
    [([2, 3, 4], [4], 1, True), ([2, 1, 4], [4], 1, False), ([2, 3, 4], [3, 4], 1, False), ([3, 4], [4], 0, False)],
)
def test_a_normalization_that_hides_its_axis(shape, weight, axis, refused):
    net = Net(17, x=shape)
    net.add("LayerNormalization", "x", np.ones(weight), axis=axis)
    assert is_refused(net.proto()) == refused


@pytest.mark.parametrize(
    ("ops", "exposed", "refused"),
    [
        (["MatMul", "Transpose", "Identity"], 1, True),
        (["MatMul", "Transpose", "Identity"], 2, True),
        (["MatMul", "Transpose", "Identity"], 0, False),
        (["MatMul", "Transpose", "Relu"], 1, False),
        (["Add", "Transpose"], 1, False),
    ],
)
def test_an_output_inside_a_fold(ops, exposed, refused):
    net, last = Net(17, x=[4, 4]), "x"
    for op in ops:
        last = net.add(op, last, *[X] * (op in ("MatMul", "Add")))
    assert is_refused(net.proto(net.add("BatchNormalization", last, *np.ones((4, 4))), f"n{exposed}")) == refused


@pytest.mark.parametrize(
    ("radicand", "floor"),
    [
        (lambda add: add("Add", add("Mul", "x", "x"), 8.0), 4),
        (lambda add: add("Add", [8.0, 18, 32, 8], add("ReduceMean", add("Pow", "x", 2.0))), 4),
        (lambda add: add("Mul", add("Add", add("Abs", "x"), 8.0), 0.5), 0),
        (lambda add: add("Add", add("Div", add("Relu", "x"), 3.0), 0.0), 0),
        (lambda add: add("Add", add("Abs", "x"), [8.0, 8, 8, -1]), None),
        (lambda add: add("Add", add("Mul", "x", "y"), 8.0), None),
        (lambda add: add("Sub", 8.0, add("Abs", "x")), None),
        (lambda add: add("Transpose", add("Relu", "x")), None),
        (lambda add: add("Add", "x", 8.0), None),
        (lambda add: add("Max", add("Abs", "x"), 0.0), None),
        (lambda add: add("Mul", add("Abs", "x"), [0, 1.0, 2, 3]), 0),
        *[(lambda add, n=n: nested(add, n), floor) for n, floor in ((7, 0), (8, None))],
    ],
)
def test_a_root_is_cut_off_only_below_where_no_execution_goes(radicand, floor):
    y = build(as_model(built(lambda add: add("Sqrt", radicand(add)))), "float32", "optimizing")
    nodes, plain = ancestors([y]), ancestors([build(as_model(built(radicand)), "float32", "optimizing")])
    relus = [sum(isinstance(n, Apply) and n.function.name == "relu" for n in each) for each in (nodes, plain)]
    assert relus[0] - relus[1] == (floor is not None)  # a maximum has one
    assert [max(n.args[0].values) for n in nodes if isinstance(n, Maximum)] == ([floor] if floor else [])


@pytest.mark.parametrize("moved", ["Pow", "ReduceMean", "Add", "Sqrt", "Sub", "mean", None])
def test_moving_elements_hides_no_look_alike(moved):
    """With None, the difference is of no mean, and so no look-alike."""

    def formula(add):
        def step(op, *operands, name=None, **attributes):
            y = add(op, *operands, **attributes)
            return add("Reshape", y, [1, 4, -1]) if (name or op) == moved else y

        deviation = step("Sub", "x", step("ReduceMean", "x", name="mean", axes=[-1]) if moved else "y")
        variance = step("ReduceMean", step("Pow", add("Abs", deviation), 4.0), axes=[-1])
        return add("Div", deviation, step("Sqrt", step("Add", variance, 1e-5)))

    assert is_refused(built(formula)) == bool(moved)


def test_a_mean_whose_axes_are_left_out_is_of_no_row():
    net = Net(18, x=[4, 4])
    net.add("Div", "x", net.add("Sqrt", net.add("Add", net.add("ReduceMean", net.add("Pow", "x", 2.0), None), 1e-5)))
    assert is_refused(net.proto())
