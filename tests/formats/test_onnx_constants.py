"""Constants are computed exactly, or become nodes. Also branches, functions and dynamic axes."""

import operator
from fractions import Fraction

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper

from onnx_comparison import assert_agrees, bounds
from onnx_models import Net, as_model, lowered, run_onnxruntime, single
from outward.claims.networks.lowering import Lowering
from outward.claims.networks.model import Layer, Model, Port
from outward.errors import InputError
from outward.formats.labelled_images import model_for
from outward.formats.onnx_file import read_model, read_onnx
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.obligation import definedness
from outward.kernel.proof.points import bounds_on

EXACT = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Div": operator.truediv}


def value_of(op, *operands, arithmetic="real", **attributes):
    tensors = {f"c{i}": np.asarray(operand) for i, operand in enumerate(operands)}
    layers = [Layer(op, "", list(tensors), ["y"], attributes), Layer("Size", "", ["x"], ["size"], {})]
    return Lowering(Model(21, "float32", [Port("x", [1])], ["y"], tensors, layers), Graph(1).input, arithmetic).read(
        "y"
    )


short_floats = st.builds(np.ldexp, st.integers(-40, 40), st.integers(-30, 30))


@given(st.sampled_from(list(EXACT)), st.sampled_from([np.float16, np.float32, np.float64]), st.data())
def test_a_folded_float_is_the_exact_result(op, dtype, data):
    with np.errstate(over="ignore"):
        x, y = (dtype(data.draw(short_floats | st.floats(-1e30, 1e30))) for _ in range(2))
    if np.isfinite([x, y]).all() and y and (result := value_of(op, x, y)).node is None:
        assert Fraction(result.array.item()) == EXACT[op](Fraction(float(x)), Fraction(float(y)))


@pytest.mark.parametrize(
    ("op", "operands", "result"),
    [
        ("Div", (6, 4), 1.5),
        ("Div", (1, 3), None),
        ("Add", (2**24, 1), None),
        ("Mul", (4097, 4097), None),
        ("Mul", (-np.inf, 2), -np.inf),
        ("Sqrt", (16,), 4),
        ("Sqrt", (2,), None),
        ("Pow", (3, 2), 9),
    ],
)
def test_only_exact_floats_are_folded(op, operands, result):
    found = value_of(op, *map(np.float32, operands))
    assert (None if found.node else found.array) == result


def test_subnormals_are_not_folded_in_float32():
    tiny = np.float32(2.0**-140)
    assert value_of("Add", tiny, tiny).node is None
    assert value_of("Add", tiny, tiny, arithmetic="float32").node


@given(st.sampled_from(list(EXACT)), *[st.integers(-9, 9) | st.integers(-(2**63), 2**63 - 1)] * 2)
def test_integers_are_exact_or_refused(op, x, y):
    exact = None if op == "Div" and not y else int(EXACT[op](Fraction(x), y))
    if exact is None or not -(2**63) <= exact < 2**63:
        with pytest.raises(InputError, match=r"overflows|zero"):
            value_of(op, np.int64(x), np.int64(y))
    else:
        assert value_of(op, np.int64(x), np.int64(y)).array == exact


def test_dequantized_weights_are_exact_over_the_reals():
    scale = np.float32(0.1)
    assert Fraction(value_of("DequantizeLinear", np.int8(-77), scale, np.int8(2)).array.item()) == -79 * Fraction(
        float(scale)
    )


def _scaled_size(length, factor):
    net = Net(x=[length])
    size = net.add("Floor", net.add("Mul", net.add("Cast", net.add("Shape", "x"), to=1), factor))
    net.add("Slice", "x", [0], net.add("Cast", size, to=7))
    return as_model(net.proto())


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_a_size_from_an_inexact_product_must_not_depend_on_its_rounding(arithmetic):
    assert lowered(_scaled_size(9, 0.7), arithmetic).size == 6
    with pytest.raises(InputError):  # 6.9999999 over the reals, and 7 in float32
        lowered(_scaled_size(10, 0.7), arithmetic)


def test_an_inexact_range_has_the_error_of_adding_up_its_step():
    net = Net(x=[300])
    net.add("Add", "x", net.add("Range", 0.0, 29.95, 0.1))
    x = np.zeros(300, np.float32)
    assert_agrees(as_model(net.proto()), x, run_onnxruntime(net.proto(), x))


@pytest.mark.parametrize("way", ["added", "chosen"])
def test_minus_infinity_masks_a_softmax_and_nothing_else(way):
    net, hidden = Net(x=[3, 3]), np.triu(np.ones((3, 3), bool), 1)
    mask = net.add("Trilu", net.add("Expand", -np.inf, [3, 3]), 1)
    scores = net.add("Add", "x", mask) if way == "added" else net.add("Where", hidden, -np.inf, "x")
    net.add("Softmax", net.add("Mul", net.add("Transpose", scores), 0.5), axis=0)
    x = np.arange(9, dtype=np.float32)
    assert_agrees(as_model(net.proto()), x, run_onnxruntime(net.proto(), x))
    net.add("Sub", "x", scores)
    with pytest.raises(InputError, match="only a softmax"):
        lowered(as_model(net.proto()))


@pytest.mark.parametrize("op", ["Add", "IsInf"])
def test_an_overflow_that_no_output_reads_leaves_a_claim_undefined(op):
    net = Net(x=[2])
    huge = net.add("Mul", "x", [1.0, 1e30])
    if op == "Add":
        net.add("Softmax", net.add("Add", huge, [0, -np.inf]))
    else:
        net.add("Where", net.add("IsInf", huge), 0.0, "x")
    y = lowered(as_model(net.proto()), "float32")
    for x, defined in (([0.0, 1.0], True), ([0.0, 1e10], False)):
        guard = definedness(y.graph.nodes[: y.index + 1], box := Interval.of([x]))[0]
        assert (bounds_on(guard.terms, box).lo > 0).all() == defined


def test_computed_integers_are_counted_and_compared_until_they_wrap():
    net = Net(x=[4])
    count = net.add("ReduceSum", net.add("Cast", net.add("Greater", "x", 0.0), to=7))
    net.add("Where", net.add("Less", net.add("Mul", count, 3), 7), "x", net.add("Cast", count, to=1))
    for x in np.float32([[1, 2, -3, 4], [1, -2, -3, 4]]):
        assert_agrees(as_model(net.proto()), x, run_onnxruntime(net.proto(), x))
    net.add("Mul", net.add("Cast", "x", to=3), np.int8(50))
    assert np.isnan(bounds(as_model(net.proto()), np.array([1.5, 2.5, 3.5, 0.5]), "real").hi).tolist() == [0, 0, 1, 0]


def test_computed_integers_are_not_divided():
    net = Net(x=[2])
    whole = net.add("Cast", "x", to=7)
    net.add("Div", whole, net.add("Transpose", whole))
    with pytest.raises(InputError, match="integers that depend on the input"):
        lowered(as_model(net.proto()))


def _branch(*nodes):
    return helper.make_graph(nodes, "branch", [], [helper.make_tensor_value_info("t", TensorProto.FLOAT, None)])


@pytest.mark.parametrize("length", [1, 2, 3])
def test_if_takes_the_branch_that_a_shape_chooses(length):
    def choice(above, output, then, otherwise):
        return [
            helper.make_node("Constant", [], [f"limit{above}"], value_int=above),
            helper.make_node("Greater", ["n0", f"limit{above}"], [f"long{above}"]),
            helper.make_node("If", [f"long{above}"], [output], then_branch=then, else_branch=otherwise),
        ]

    leaves = [_branch(helper.make_node(op, ["x"], ["t"])) for op in ("Neg", "Relu", "Tanh")]
    net = Net(x=[length])
    net.add("Size", "x")
    inner = _branch(*choice(2, "u", leaves[0], leaves[1]), helper.make_node("Add", ["u", "x"], ["v"]))
    inner.output[0].name = "v"
    net.nodes += choice(1, "y", inner, leaves[2])
    net.add("Mul", "y", "x")
    x = np.float32([-1, 2, 3][:length])
    assert_agrees(as_model(net.proto()), x, run_onnxruntime(net.proto(), x))


def test_if_on_the_input_is_refused():
    net, branch = Net(x=[1]), _branch(helper.make_node("Neg", ["x"], ["t"]))
    net.add("If", net.add("Greater", "x", 0.0), then_branch=branch, else_branch=branch)
    with pytest.raises(InputError, match="condition must be one constant"):
        lowered(as_model(net.proto()))


def _with_functions(net, bodies):
    proto, opsets = net.proto(), [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    proto.opset_import.append(opsets[1])
    for name, body in bodies.items():
        proto.functions.append(helper.make_function("local", name, ["a"], ["b"], body, opsets, ["slope"]))
    return proto


def test_local_functions_are_written_out():
    leaky = helper.make_node("LeakyRelu", ["a"], ["t"])
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    twice = [
        helper.make_node("Leak", ["a"], ["t"], domain="local", slope=0.5),
        helper.make_node("Leak", ["t"], ["b"], domain="local"),
    ]
    net = Net(x=[2])
    net.add("Twice", net.add("Leak", "x", domain="local", slope=3.0), domain="local")
    proto = _with_functions(net, {"Leak": [leaky, helper.make_node("Add", ["t", "a"], ["b"])], "Twice": twice})
    x = np.float32([-1, 2])
    assert_agrees(as_model(proto), x, run_onnxruntime(proto, x))


@pytest.mark.parametrize(("calls", "cause"), [(1, "nested"), (2, "nodes")])
def test_functions_cannot_grow_without_bound(calls, cause):
    net, depth = Net(x=[2]), 40 // calls
    net.add("f0", "x", domain="local")
    bodies = {f"f{i}": [helper.make_node(f"f{i + 1}", ["a"], ["b"], domain="local")] * calls for i in range(depth)}
    with pytest.raises(InputError, match=cause):
        as_model(_with_functions(net, bodies | {f"f{depth}": [helper.make_node("Neg", ["a"], ["b"])] * 50}))


def test_a_refusal_lists_every_unsupported_operator():
    net = Net(x=[2, 2])
    net.add("Det", net.add("Relu", net.add("Det", net.add("Fused", "x", domain="com.example"))))
    net.add("Loop", "", "", body=_branch())
    with pytest.raises(InputError, match=r"Det \(2 nodes\), Loop \(1 node\), com.example.Fused \(1 node\)"):
        as_model(net.proto())


@pytest.mark.parametrize(
    ("axes", "given", "shape"),
    [
        (["n", 3], {}, [1, 3]),
        (["n", 3], {"size": 6}, [2, 3]),
        (["n", 3], {"size": 7}, [1, 3]),
        (["n", 3], {"shapes": [[2, 4]]}, [2, 3]),
        (["n", "tokens", 3], {"size": 12}, [1, 4, 3]),
        (["tokens", "batch", 3], {"size": 12}, [4, 1, 3]),
        ([None, 1, "side", "side"], {"size": 25}, [1, 1, 5, 5]),
        ([None, 1, None, None], {"shapes": [[1, 1, 2, 8]]}, [1, 1, 2, 8]),
        ([None, 1, None, None], {"size": 16}, None),
        (["n", "tokens", 3], {"size": 13}, None),
        (["n", "m"], {"shapes": [[2, 3]], "size": 4}, [2, 3]),
        (["side", "side"], {"shapes": [[2, 3]]}, None),
    ],
)
def test_dynamic_axes(tmp_path, axes, given, shape):
    onnx.save(single("Relu", axes), path := tmp_path / "m.onnx")
    if shape:
        assert read_model(path, **given).inputs == [Port("x", shape)]
    else:
        with pytest.raises(InputError, match=r"m\.onnx: .*dynamic"):
            read_model(path, **given)


@pytest.mark.parametrize(
    ("axes", "example", "shape"),
    [
        (["n", 3, "h", "w"], (4, 5, 3), [1, 3, 4, 5]),
        (["t", "batch", "d"], (4, 2), [4, 1, 2]),
        (["n", "d"], (2, 3), [1, 6]),
        (["n", 3], (2, 3), [1, 3]),
        (["n", 1, "d"], (1, 2, 3), [1, 1, 6]),
    ],
)
def test_data_fix_dynamic_axes(tmp_path, axes, example, shape):
    onnx.save(single("Relu", axes), tmp_path / "m.onnx")
    assert model_for(read_onnx(tmp_path / "m.onnx"), np.zeros((7, *example))).inputs == [Port("x", shape)]


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("kind", ["FLOAT16", "BFLOAT16", "INT4", "UINT4", "INT8", "UINT8", "INT16", "UINT16"])
def test_narrow_types_keep_their_values(kind, raw):
    code, values = getattr(TensorProto, kind), [7, 0, 3] if kind[0] == "U" else [7, -8, -1]
    array = np.array(values).astype(helper.tensor_dtype_to_np_dtype(code))
    net = Net(21, x=[3])
    net.tensors.append(onnx.numpy_helper.from_array(array, "w") if raw else helper.make_tensor("w", code, [3], values))
    net.add("Add", "x", net.add("Cast", "w", to=1))
    assert bounds(as_model(net.proto()), np.zeros(3), "real").midpoint().round(9).tolist() == values
