"""The side conditions of the operators: what would make a bound or a constant wrong is refused, or leaves no bounds."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from outward.claims.networks.arithmetic import build
from outward.claims.networks.lowering import Lowering
from outward.claims.networks.model import Layer, Model, Port
from outward.claims.networks.operators.quantization import Dequantized
from outward.claims.networks.operators.resizing import Filter, Stretch, _taps
from outward.claims.networks.operators.tensors import Tensor
from outward.errors import InputError
from outward.kernel.arithmetic.sparse_matrix import SparseMatrix
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import Bilinear, Linear, Noise, Product, ancestors
from outward.kernel.proof.points import bounds_at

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
        ({"inputs": [Port("x", [2, 0])]}, (2,), "'x': it is empty"),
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


def lowering(formula, mode="real", opset=21):
    """`formula` takes a function like `Net.add`, which checks nothing. The input x has two elements.

    The mode is an arithmetic, or "chains" for float32 with a runtime, or "format 1" for a real model with no folding.
    """
    layers, tensors = [], {}

    def add(op, *operands, **attributes):
        names = [
            each or "" if each is None or isinstance(each, str) else f"w{len(layers)} {i}"
            for i, each in enumerate(operands)
        ]
        for name, each in zip(names, operands, strict=True):
            if name.startswith("w"):
                is_plain = not isinstance(each, np.ndarray | np.generic) and np.asarray(each).dtype.kind == "f"
                tensors[name] = np.asarray(each, "f4" if is_plain else None)
        layers.append(Layer(op, "", names, [f"n{len(layers)}"], attributes))
        return layers[-1].outputs[0]

    output = formula(add)
    if mode != "format 1":
        add("Size", "x")
    model = Model(opset, "float32", [Port("x", [2])], [output], tensors, layers)
    arithmetic = "float32" if mode in ("float32", "chains") else "real"
    return Lowering(model, Graph(2).input, arithmetic, "optimizing" if mode == "chains" else None)


def one(op, *operands, **attributes):
    return lambda add: add(op, *(each(add) if callable(each) else each for each in operands), **attributes)


def test_only_float_outputs_in_float32_may_slip():
    for formula, mode, noises in [
        (one("Mean", "x", one("Cast", one("Cast", "x", to=11), to=1)), "real", 0),
        (one("Neg", "x"), "float32", 1),
        (TRUTH, "float32", 0),
    ]:
        assert sum(isinstance(node, Noise) for node in ancestors([lowering(formula, mode).output()])) == noises


TINY, INF, LARGEST = 2.0**-126, np.inf, float(np.finfo("f4").max)
TRUTH, WHOLE, NOTHING = one("Less", "x", 1.0), one("Cast", "x", to=7), one("Slice", "x", [0], [0])
FIRST, SECOND, ROW = one("Gather", "x", [0]), one("Gather", "x", [1]), one("Reshape", "x", [1, 2])
MASKED, ONES, SCALE = one("Add", "x", [0, -INF]), [1.0, 1.0], np.float32(0.5)
SEVEN = one("Mul", 0.7, 10.0)  # 6.9999999 over the reals, and 7 in float32
THIRD = one("Div", 1.0, 3.0)


def batch_normalization(x=ROW, mean=ONES, variance=ONES, **attributes):
    return one("BatchNormalization", x, ONES, ONES, mean, variance, **{"epsilon": 0.25} | attributes)


REFUSED = [
    (one("Mul", "x", np.array([1, 0.1])), "float32", "is float64"),
    (one("Mul", "x", np.float16(2)), "float32", "is float16"),
    (one("Mul", "x", [1, INF]), "real", "holds a value that is not finite"),
    (one("Max", "x", [1, -INF]), "real", "not finite"),
    (one("Mul", FIRST, []), "real", "an operand is empty"),
    (one("Relu", NOTHING), "real", "an operand is empty"),
    (one("Softmax", NOTHING), "real", "the input is empty"),
    (one("Relu", MASKED), "real", "only a softmax"),
    (one("Add", WHOLE, [1, -(2**24)]), "real", "too large to join"),
    (one("Concat", [1.0], [1], axis=0), "real", "differ in type"),
    (one("Concat", "x", [1], axis=0), "real", "is int64"),
    (one("Concat", NOTHING, [], axis=0), "real", "every operand is empty"),
    (one("Concat", "x", None, axis=0), "real", "is missing"),
    *[(one(op, *operands), "real", "is missing") for op, *operands in (["Sum"], ["Add", "x"], ["Add", "x", None])],
    (one("Relu", "x", "x"), "real", "too many inputs"),
    (one("LeakyRelu", "x", alpha=-TINY / 2), "float32", "subnormal"),
    *[(one("LeakyRelu", "x", alpha=alpha), "real", "a finite float32") for alpha in (INF, -INF)],
    *[(one("Transpose", "x", perm=perm), "real", "a list of integers") for perm in (0, [0, "a"], [0.0])],
    (one("Shape", "x", start=2**63), "real", "an integer"),
    (batch_normalization(spatial=0), "real", "only inference"),
    (batch_normalization("x"), "real", "a channel axis"),
    (batch_normalization(mean="x"), "real", "must be a stored constant"),
    (batch_normalization(variance=[1, -0.25]), "real", "is not positive"),
    (one("PRelu", FIRST, ONES), "real", "does not broadcast"),
    (one("Selu", "x", alpha=-1.0), "float32", "a negative alpha"),
    (one("Celu", "x", alpha=0.0), "real", "must be positive"),
    (one("Gelu", "x", approximate="other"), "real", "is unknown"),
    *[(one("Pow", FIRST, exponent), "real", "empty or not finite") for exponent in ([], [1, INF])],
    *[(one("Pow", "x", exponent), "chains", "for a whole number") for exponent in (2 + 2.0**-15, 3 - 2.0**-15)],
    (one("Less", TRUTH, "x"), "real", "differ in type"),
    (one("And", TRUTH, "x"), "real", "takes truth values"),
    *[(one("Where", condition, "x", "x"), "real", "must hold truth values") for condition in ("x", [1, 0])],
    (one("Where", True, "x"), "real", "is missing"),
    (one("Where", True, "x", None), "real", "is missing"),
    (one("Where", True, "x", "x", axis=0), "real", "is not supported"),
    (one("Add", MASKED), "real", "is missing"),
    (one("Add", MASKED, "x", "x"), "real", "too many inputs"),
    (one("Softmax", one("Add", "x", None)), "chains", "is missing"),
    (one("Sum", True, "x", "x"), "real", "is bool"),
    (one("MatMul", "x", one("DequantizeLinear", np.int8(1), SCALE)), "chains", "is a scalar"),
    (one("MatMul", one("Gather", "x", 0), one("DequantizeLinear", np.int8([1]), SCALE)), "chains", "is a scalar"),
    (one("Not", 1.0), "real", "takes truth values"),
    (one("Cast", "x", to=16), "real", "is not supported"),
    *[(one("Cast", [0, value], to=7), "real", "an integer overflows") for value in (-INF, 2.0**63)],
    *[(one("Cast", [0, value], to=3), "real", "an integer overflows") for value in (-129.0, 128.0)],
    (one("Cast", np.array(1 + 2.0**-11 + 2.0**-40), to=10), "real", "round a value differently"),
    (one("Cast", "x", to=10), "float32", "does not cover float16"),
    (one("Cast", "x", to=2), "real", "unsigned"),
    (one("Add", WHOLE, np.int32(1)), "real", "differ in type"),
    (one("ReduceSum", "x", WHOLE), "real", "differ in type"),
    (one("ReduceSum", WHOLE, WHOLE), "real", "an index depends on the input"),
    *[
        (one("Softmax", one("Mul", MASKED, factor)), "real", "only a softmax")
        for factor in ([1, -1.0], [1, TINY / 2], one("Gather", "x", [1, 1]))
    ],
    (one("Softmax", one("Div", ONES, MASKED)), "real", "only a softmax"),
    (one("Div", [1, -INF], "x"), "real", "not finite"),
    (one("Sub", "x", MASKED), "real", "only a softmax"),
    (one("LayerNormalization", "x", ONES, epsilon=-1.0), "real", "epsilon is negative"),
    (one("LayerNormalization", "x", [ONES] * 2), "real", "does not fit"),
    (one("LayerNormalization", "x", [1, -(2.0**21)]), "float32", "a weight is too large"),
    (one("LayerNormalization", "x", ONES, stash_type=10), "float32", "statistics in float32"),
    (one("LayerNormalization", one("Expand", FIRST, [2**21]), 1.0), "float32", "a row is too long"),
    (one("QuantizeLinear", "x", FIRST), "real", "must be stored"),
    (one("DequantizeLinear", np.int8(1), SCALE, one("Cast", FIRST, to=3)), "real", "must be stored"),
    (one("QuantizeLinear", "x", SCALE), "float32", "integer kernels"),
    *[(one("QuantizeLinear", "x", [1, scale], axis=0), "real", "must be positive") for scale in (0.0, INF)],
    (one("ReduceMean", [3, -1]), "real", "negative integers"),
    (one("ReduceProd", np.ones(4097, int)), "real", "is limited to"),
    (one("ReduceSum", [True]), "real", "is bool"),
    (
        one(
            "Resize",
            one("Expand", FIRST, [20]),
            None,
            [1.1],
            nearest_mode="floor",
            coordinate_transformation_mode="asymmetric",
        ),
        "real",
        "depends on rounding",
    ),
    (one("Resize", "x", None, None, [2**16], mode="linear"), "real", "an axis needs more"),
    (
        one("Resize", one("Expand", FIRST, [2**18]), None, None, [3], mode="linear", exclude_outside=1),
        "float32",
        "nearly 0",
    ),
    (one("ai.onnx.ml.Normalizer", "x"), "real", "the norm MAX"),
    (one("Mul", MASKED), "real", "input"),
    (one("MatMul", "x", one("DequantizeLinear", np.int8(2), SCALE)), "chains", "scalar|axis|axes|rank"),
    (one("Softmax", one("Mul", "x", one("Mul", THIRD, 3.0))), "chains", "may round to 1"),
    (one("Softmax", one("Sub", "x", one("Sub", THIRD, THIRD))), "chains", "may round to 0"),
]


@pytest.mark.parametrize(("formula", "mode", "cause"), REFUSED)
def test_what_is_refused(formula, mode, cause):
    with pytest.raises(InputError, match=cause):
        lowering(formula, mode).output()


SQUARE = one("Reshape", one("Concat", "x", one("Neg", "x"), axis=0), [2, 2])
# At x = (−3, 2).
VALUES = [
    (one("Mul", "x", np.array(0.5)), "float32", [-1.5, 1]),
    (one("Mul", "x", np.array(0.1)), "real", [-0.3, 0.2]),
    (one("Mul", SQUARE, one("Transpose", SQUARE)), "chains", [9, 6, 6, 4]),
    (one("Mul", "x", one("Gather", "x", [1, 0])), "chains", [-6, -6]),
    (one("Mul", "x", one("Neg", "x")), "chains", [-9, -4]),
    (one("Mul", "x", one("Mul", THIRD, 3.0)), "chains", [-3, 2]),
    (one("Softmax", one("Mul", "x", one("Mul", THIRD, 3.0))), "float32", [0.0066929, 0.9933071]),
    (one("Mean", "x", 1.0), "real", [-1, 1.5]),
    (one("Max", "x", [0, 3.0]), "real", [0, 3]),
    (one("Max", FIRST, FIRST), "real", [-3]),
    (one("LeakyRelu", "x", alpha=0.25), "real", [-0.75, 2]),
    *[(one("LeakyRelu", "x", alpha=alpha), "float32", [0, 2]) for alpha in (0.0, TINY)],
    (one("LeakyRelu", "x", alpha=TINY / 2), "real", [0, 2]),
    (one("ThresholdedRelu", "x", alpha=LARGEST), "real", [0, 0]),
    (one("Selu", "x", alpha=-1.0, gamma=1.0), "real", [0.9502129, 2]),
    (one("Pow", "x", 2.0), "chains", [9, 4]),
    (one("Pow", SECOND, 2 + 2.0**-20), "float32", [4]),
    (one("Shape", "x", start=-(2**63)), "real", [2]),
    (one("ai.onnx.ml.Scaler", "x", offset=[1.0], scale=[2.0]), "real", [-8, 2]),
    (one("Concat", WHOLE, [1], axis=0), "real", [None, None, 1]),
    (one("Concat", [1.0], one("DequantizeLinear", np.int8([4]), SCALE), axis=0), "real", [1, 2]),
    (one("Softmax", one("Concat", FIRST, [-3, -INF], axis=0)), "real", [0.5, 0.5, 0]),
    (one("Softmax", one("Mul", [TINY, 1], MASKED)), "real", [1, 0]),
    (one("Softmax", one("Div", MASKED, 2.0)), "float32", [1, 0]),
    (one("Softmax", one("Add", [0, -INF], "x")), "float32", [1, 0]),
    (one("ReduceMax", MASKED), "real", [-3]),
    (one("Where", [True, False], "x", 7.0), "real", [-3, 7]),
    (one("Size", one("Where", np.zeros(0, bool), FIRST, 7.0)), "real", [0]),
    (one("Where", TRUTH, 7.0, "x"), "real", [7, 2]),
    (batch_normalization(one("Reshape", SQUARE, [1, 2, 2]), [2.0, 4], [0.75, -0.1875]), "real", [-4, 1, -3, -23]),
    (one("MatMul", one("Gather", "x", [1, 1]), [[1.0], [2]]), "real", [6]),
    (one("Gemm", ROW, [[1.0], [2]]), "real", [1]),
    (one("Gemm", ROW, [[1.0], [2]], [1.0], alpha=2.0, beta=4.0), "chains", [6]),
    (one("Gemm", ROW, [[1.0], [2]], beta=4.0), "chains", [1]),
    (one("MatMul", [[[1.0, 0]], [[0, 1]]], "x"), "real", [-3, 2]),
    (one("SequenceLength", one("SequenceEmpty")), "chains", [0]),
    (one("Add", "x", one("DequantizeLinear", np.int8([0, 2]), SCALE)), "chains", [-3, 3]),
    (one("QuantizeLinear", "x", 0.75 / 64, np.int8(5)), "real", [-128, 127]),
    (one("Cast", "x", to=10), "real", [-3, 2]),
    (one("Cast", [-128.9, 127.9], to=3), "real", [-128, 127]),
    (one("Cast", [257], to=3), "real", [1]),
    (one("IsNaN", one("Cast", np.nan, to=11)), "real", [1]),
    (one("Cast", one("Cast", one("Cast", TRUTH, to=7), to=1), to=1), "real", [1, 0]),
    (one("Clip", one("Cast", TRUTH, to=7), None, 5), "real", [1, 0]),
    (one("ReduceSum", one("Cast", TRUTH, to=7), [0]), "real", [1]),
    (one("ReduceSum", one("Cast", TRUTH, to=7), None), "real", [1]),
    (one("LayerNormalization", "x", "x", epsilon=0.0, stash_type=10), "real", [3, 2]),
    (one("LayerNormalization", "x", one("Mul", "x", 2.0**30), epsilon=0.0), "real", [3 * 2**30, 2**31]),
    (one("QuantizeLinear", "x", 0.875, np.int8(5)), "real", [2, 7]),
    (one("QuantizeLinear", "x", 0.75 / 64, np.uint8(101)), "real", [0, 255]),
    (one("QuantizeLinear", "x", 1.125, np.int8(5)), "real", [2, 7]),
    (one("MatMul", [1.0], one("DequantizeLinear", np.int8([4]), SCALE)), "float32", [2]),
    (one("MatMul", FIRST, one("DequantizeLinear", np.int8([4]), SCALE)), "float32", [-6]),
    (one("ReduceMean", [3, 0]), "real", [1]),
    (one("ReduceMax", [[1.0, 2]]), "real", [2]),
    (one("ReduceMin", [[1.0, 2]]), "real", [1]),
    (one("ReduceProd", "x"), "real", [-6]),
    (one("ReduceProd", FIRST), "real", [-3]),
    (one("Resize", "x", None, [2.0], nearest_mode="ceil"), "real", [-3, 2, 2, 2]),
    (one("Resize", "x", None, [2.0], mode="cubic", exclude_outside=1), "real", [-3.683, -1.852, 0.852, 2.683]),
]


@pytest.mark.parametrize(("formula", "mode", "expected"), VALUES)
def test_what_is_computed(formula, mode, expected):
    """None stands for a value that bounds cannot settle, since x is on a jump."""
    bounds, expected = bounds_at(lowering(formula, mode).output(), [-3, 2]), np.array(expected, float)
    known = ~np.isnan(expected)
    assert np.allclose([bounds.lo[known], bounds.hi[known]], expected[known], 1e-3, 1e-6)


@pytest.mark.parametrize(
    ("formula", "opset", "expected"),
    [
        (one("Clip", "x", min=-0.5), 10, [-0.5, 2]),
        (one("Clip", "x", -0.5), 11, [-0.5, 2]),
        (one("Upsample", FIRST, scales=[2.0]), 7, [-3, -3]),
        (one("Softmax", one("Expand", FIRST, [1, 2, 4])), 12, [0.125] * 8),
        (one("Softmax", one("Expand", FIRST, [1, 2, 4])), 13, [0.25] * 8),
        (one("Softmax", one("Expand", FIRST, [2, 2]), axis=0), 13, [0.5] * 4),
    ],
)
def test_where_an_opset_changes_a_meaning(formula, opset, expected):
    assert np.allclose(bounds_at(lowering(formula, opset=opset).output(), [-3, 2]).lo, expected)


def test_a_quantizer_may_round_a_tie_either_way():
    bounds = bounds_at(lowering(one("QuantizeLinear", SECOND, 4.0)).output(), [0, 2 + Fraction(1, 2**42)])
    assert bounds.lo < 0.001 and bounds.hi > 0.999


LONG = np.array(1 + 2.0**-52)
# What is sure to be a constant, or None if it must stay a part of the graph.
CONSTANTS = [
    (one("Mul", 2.0, 3.0), "format 1", None),
    (one("Neg", 2.0), "format 1", -2),
    (one("Sub", 5.0, 3.0), "float32", 2),
    (one("Mul", 0.0, 3.0), "float32", 0),
    (one("Abs", -TINY), "float32", TINY),
    (one("Neg", TINY / 2), "float32", -TINY / 2),
    (one("Abs", [1, -TINY / 2]), "float32", None),
    (one("Mul", TINY, 0.5), "float32", None),
    (one("Less", 1.0, 2.0), "float32", True),
    (one("Add", -INF, 1.0), "real", -INF),
    (one("Add", -INF, INF), "real", "not finite"),
    (one("Less", [1, np.nan], 2.0), "real", "not finite"),
    (one("Div", [1, 1.0], [2, 3.0]), "real", None),
    (one("Mul", LONG, np.array(3.0)), "real", None),
    (one("Mul", np.array(3.0), LONG), "real", None),
    (one("Floor", one("Mul", 0.7, 9.0)), "real", 6),
    (one("Floor", SEVEN), "real", None),
    (one("Floor", one("Mul", 0.1, 10.0)), "real", None),
    (one("Floor", one("Mul", one("Neg", SEVEN), 0.5)), "real", -4),
    (one("Floor", one("Abs", one("Mul", 0.7, 9.0))), "real", None),
    (one("Floor", one("Pow", 0.7, 0.3)), "real", None),
    (one("Floor", one("Mul", THIRD, "x")), "real", None),
    *[(one("Sign", one("Mul", sign * 1e-30, 1e-30)), "real", None) for sign in (1, -1)],
    (one("Sign", one("Mul", [1.1, 1e30], 1.1e30)), "real", None),
    (one("Sign", one("Mul", TINY / 2, 1.1e30)), "float32", None),
    (one("Less", THIRD, 1.0), "real", True),
    *[(one(op, 7.0, SEVEN), "real", None) for op in ("Less", "GreaterOrEqual")],
    (one("Less", THIRD, [1, INF]), "real", "not finite"),
    (one("Less", THIRD, 1), "real", None),
    (one("Less", one("Add", THIRD, [0, -INF]), 1.0), "real", "only a softmax"),
    (one("ReduceSum", [3.0, -1.0]), "real", 2),
    (one("ReduceSum", [3, -1]), "real", 2),
    (one("ReduceSum", [3, 0.1]), "real", None),
    (one("ReduceSum", [[2.0**24, 1, -(2.0**24)], [0, 0, 0]], [1]), "real", None),
]


@pytest.mark.parametrize(("formula", "mode", "expected"), CONSTANTS)
def test_what_is_folded(formula, mode, expected):
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            lowering(formula, mode)
        return
    found = lowering(formula, mode)
    value = found.read(found.model.outputs[0])
    assert (None if value.node else value.array.item()) == expected
    assert value.node or (value.array.dtype == bool) == (expected is True)


@pytest.mark.parametrize(("x", "dtype"), [(0.7, "float32"), (np.array(0.7), "float64")])
def test_a_decided_constant_keeps_its_type(x, dtype):
    assert lowering(one("Floor", one("Div", x, 0.3))).ports()[0].dtype == dtype


def test_views():
    node = Graph(2).input
    permutations = [Tensor(np.array(places), node).is_permutation() for places in ([1, 0], [0, 1, 1], [-1, 0])]
    assert permutations == [True, False, False] and not Tensor(np.array([-1])).is_masked()


@pytest.mark.parametrize(
    ("rows", "mode", "sparse"), [(1, "real", True), (1, "chains", True), (1, "float32", False), (2, "real", False)]
)
def test_which_products_skip_zeros(rows, mode, sparse):
    y = lowering(one("MatMul", one("Expand", FIRST, [rows, 512]), np.eye(512, dtype="f4")), mode).output()
    assert any(isinstance(getattr(node, "map", None), SparseMatrix) for node in ancestors([y])) == sparse


def test_the_slips_of_a_product_grow_with_its_large_factors():
    bounds = bounds_at(lowering(one("ReduceProd", one("Concat", "x", [0.0], axis=0)), "float32").output(), [1, 1])
    assert bounds.hi >= 12 * 2.0**-125 * 4


@pytest.mark.parametrize(
    ("mode", "other", "guards"), [("real", [0, -INF], 0), ("float32", [0, -INF], 1), ("float32", 1.0, 0)]
)
def test_only_a_float32_value_that_meets_minus_infinity_is_guarded(mode, other, guards):
    assert len(lowering(one("Add", one("Where", [True, False], "x", -INF), other), mode).builder.graph.guards) == guards


@pytest.mark.parametrize(
    ("left", "mode", "most", "kind"),
    [
        ("x", "format 1", 2, Product),
        ("x", "format 1", 1, Bilinear),
        ("x", "real", 2, Bilinear),
        (ONES, "real", 2, Linear),
    ],
)
def test_the_node_of_a_matrix_product(monkeypatch, left, mode, most, kind):
    monkeypatch.setattr("outward.claims.networks.operators.products.MOST_SCALAR_PRODUCTS", most)
    y = lowering(one("MatMul", left, one("Gather", "x", [1, 0])), mode).output()
    assert next(type(node) for node in ancestors([y]) if isinstance(node, Product | Bilinear | Linear)) is kind


@pytest.mark.parametrize(("factor", "kept"), [(ONES, True), (2.0, False)])
def test_weights_stay_dequantized_only_while_they_do_not_change(factor, kept):
    found = lowering(one("Mul", factor, one("DequantizeLinear", np.int8([2, 2]), SCALE)), "chains")
    assert isinstance(found.read("n1"), Dequantized) == kept


@pytest.mark.parametrize(("size", "exact"), [(2**19, True), (2**21, False)])
def test_the_coordinates_of_a_resize_by_a_power_of_two_are_exact_while_they_are_short(size, exact):
    taps = _taps(Stretch(0, size, 1, Fraction(1, size)), "asymmetric", Filter(None, False, False), rounds=True)
    assert (taps.error == Fraction(8, 2**24)) == exact
