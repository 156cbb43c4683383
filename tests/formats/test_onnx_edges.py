"""The edge of what each operator takes. A node just inside has another runtime's value, and one outside is refused."""

from fractions import Fraction
from math import prod
from typing import NamedTuple

import numpy as np
import pytest
from onnx import helper

from onnx_comparison import untyped
from onnx_models import Net, as_model, run_onnxruntime
from outward.claims.networks.lowering import Lowering, input_size
from outward.claims.networks.operators.tensors import Builder
from outward.errors import InputError
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.points import bounds_at


class Input(NamedTuple):
    shape: tuple


class Node(NamedTuple):
    op: str
    operands: tuple
    attributes: dict
    opset: int
    outputs: int


def x(*shape):
    return Input(shape)


def w(*shape):
    """Stored floats of both signs, no two alike."""
    return np.sin(np.arange(prod(shape)) + 1.0).reshape(shape)


def node(op, *operands, opset=21, outputs=1, **attributes):
    """An operand is an `Input`, another node, None, or a value to store."""
    return Node(op, operands, attributes, opset, outputs)


def ml(op, *operands, **attributes):
    return node(op, *operands, domain="ai.onnx.ml", **attributes)


def as_proto(root):
    net = Net(root.opset)

    def add(item):
        if isinstance(item, Input):
            net.inputs[name := f"x{len(net.inputs)}"] = item.shape
            return name
        return net.add(item.op, *map(add, item.operands), **item.attributes) if isinstance(item, Node) else item

    add(root)
    net.inputs = net.inputs or {"unread": [1]}
    net.nodes[-1].output.extend(f"y{number}" for number in range(1, root.outputs))
    proto = untyped(net.proto(*net.nodes[-1].output))
    proto.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    return proto


def lowering(root, *arithmetic):
    model = as_model(as_proto(root))
    return Lowering(model, Graph(input_size(model)).input, *arithmetic)


def outputs_at(found, point):
    for name in found.model.outputs:
        y = found.read(name)
        yield bounds_at(y.node, list(map(Fraction, point.tolist()))).hi[y.array] if y.node else y.array


def op_of(value):
    return value.op if isinstance(value, Node) else ""


def int64(*values):
    return np.array(values, np.int64)


LINE, IMAGE, HUGE, INF = x(1, 1, 4), x(1, 4, 2, 4), 2**40, np.inf
TRUTHS, WHOLE, BEST = node("Less", x(2), 0.0), node("Cast", x(2), to=7), node("ArgMax", x(4, 3), axis=1)
PARTS, TABLE, HEADS = node("SplitToSequence", x(2, 3)), x(2, 3), x(1, 2, 3, 2)
STEP, ZERO = np.float32(0.5), np.int8(1)


def pool(image=LINE, **window):
    return node("AveragePool", image, **{"kernel_shape": [2]} | window)


def transposed(kernel=3, **attributes):
    return node("ConvTranspose", x(1, 1, 3), w(1, 1, kernel), **attributes)


def attention(*others, q=HEADS, k=HEADS, v=HEADS, **attributes):
    return node("Attention", q, k, v, *others, **{"opset": 24} | attributes)


def rotary(*tables, heads=(1, 2, 3, 4), **attributes):
    return node("RotaryEmbedding", x(*heads), *tables, opset=23, **attributes)


def resize(scales=None, sizes=None, image=(1, 1, 3, 4), **attributes):
    return node("Resize", x(*image), w(0), scales, sizes, **attributes)


def recurrence(op="RNN", gates=1, *others, inputs=(3, 2, 1), of_input=None, of_state=None, **attributes):
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    weights = w(*of_input or (directions, 2 * gates, 1)), w(*of_state or (directions, 2 * gates, 2))
    return node(op, x(*inputs), *weights, *others, **{"hidden_size": 2} | attributes)


def machine(op="SVMRegressor", features=TABLE, **changes):
    counts = {"n_supports": 2} if op == "SVMRegressor" else {"vectors_per_class": [1, 1], "classlabels_ints": [4, 7]}
    attributes = {"coefficients": [0.5, -1.0], "support_vectors": w(6), "rho": [0.25], "kernel_params": [0.5, 1.0, 2.0]}
    return ml(op, features, **attributes | counts | changes)


def linear_classifier(features=TABLE, **changes):
    attributes = {"coefficients": w(6), "intercepts": w(2), "classlabels_ints": [4, 7], "outputs": 2}
    return ml("LinearClassifier", features, **attributes | changes)


READ = [
    # Windows and convolutions
    pool(kernel_shape=[4]),
    pool(pads=[0, 0], auto_pad="VALID"),
    pool(x(1, 1, 5), strides=[2], ceil_mode=1),
    pool(x(1, 1, 5), strides=[2]),
    pool(x(1, 1, 4), strides=[2], pads=[0, 1], ceil_mode=1),
    pool(x(1, 1, 4), kernel_shape=[3], strides=[2], pads=[1, 0], ceil_mode=1),
    pool(x(1, 1, 4), kernel_shape=[3], strides=[3], pads=[2, 0], ceil_mode=1),
    pool(x(1, 1, 4), kernel_shape=[3], strides=[2], pads=[1, 2], ceil_mode=1),
    pool(x(1, 1, 5), kernel_shape=[3], strides=[2], ceil_mode=1),
    *[
        node("Conv", x(1, 1, size), w(1, 1, kernel), strides=[stride], auto_pad=side)
        for size, kernel, stride in [(4, 1, 2), (4, 2, 1), (4, 3, 1), (4, 3, 2), (5, 4, 2)]
        for side in ("SAME_UPPER", "SAME_LOWER")
    ],
    node("Conv", x(1, 4, 5), w(2, 2, 2), w(2), group=2, dilations=[2], pads=[2, 1], kernel_shape=[2]),
    node("Conv", x(1, 1, 5), x(1, 1, 2), dilations=[2], strides=[2]),
    node("Conv", LINE, x(1, 1, 2), None),
    node("Conv", LINE, w(2, 1, 2), x(2)),
    node("Conv", LINE, w(2, 1, 2), None),
    node("Conv", x(1, 1, 3, 2, 2), w(1, 1, 2, 2, 2), w(1), pads=[1, 0, 1, 0, 1, 0]),
    node("Conv", x(1, 1, 1, 1, 2), w(1, 1, 1, 1, 2), None),
    node("ConvTranspose", x(1, 2, 2, 3), w(2, 2, 3, 2), w(4), group=2, strides=[2, 3], dilations=[1, 2]),
    node("ConvTranspose", x(1, 1, 2, 1, 2), w(1, 1, 1, 2, 2)),
    transposed(strides=[2], pads=[1, 2], output_padding=[1], kernel_shape=[3]),
    transposed(strides=[2], pads=[0, 4]),
    transposed(auto_pad="VALID"),
    transposed(2, strides=[2], auto_pad="SAME_UPPER"),
    *[transposed(kernel, strides=[2], auto_pad=side) for kernel in (3, 5) for side in ("SAME_UPPER", "SAME_LOWER")],
    transposed(strides=[2], auto_pad="SAME_UPPER", opset=11),
    transposed(4, strides=[2], auto_pad="SAME_UPPER", opset=10),
    *[transposed(strides=[2], output_shape=[length]) for length in (4, 7, 8)],
    # Movement and indexing
    node("Dropout", x(2), outputs=2),
    node("Dropout", x(2), 0.5, False),
    *[node("Flatten", TABLE, axis=axis) for axis in (-2, 2)],
    node("Reshape", TABLE, [0, -1, 1]),
    node("Reshape", x(1), [1] * 16),
    node("Reshape", w(2, 0), [0, 3], allowzero=1),
    node("Squeeze", x(1, 2, 1), [-3]),
    node("Unsqueeze", TABLE, [3, 0]),
    node("Transpose", TABLE),
    node("Transpose", x(1, 2, 3), perm=[2, 0, 1]),
    node("Concat", TABLE, w(2, 1), axis=-1),
    node("Gather", TABLE, [[-3, 2]], axis=1),
    node("Slice", x(3), [1], [2**63 - 1]),
    node("Slice", x(3), [-9], [-9], [0], [-1]),
    node("Slice", x(3), [2], [0], [0], [-1]),
    node("Pad", TABLE, [1, -1, 0, 2], 0.5),
    node("Pad", TABLE, [0, 1, 0, -2]),
    node("Pad", TABLE, [0, 0, 0, -1]),
    *[node("Pad", x(4), [-1, after], mode=mode) for mode, after in [("reflect", 2), ("edge", 5)]],
    node("Pad", x(3), [3, 1], mode="wrap"),
    *[node("Tile", TABLE, times) for times in ([2, 1], [0, 1])],
    node("Split", x(7), outputs=3, num_outputs=3),
    node("Split", x(6), outputs=3, opset=13),
    node("Split", x(3), [1, 0, 2], outputs=3),
    node("Trilu", x(3, 3)),
    *[node("Trilu", x(3, 4), k, upper=upper) for k in (-1, 2, -9) for upper in (0, 1)],
    node("Compress", TABLE, [False, True]),
    node("Compress", TABLE, [False, True], axis=1),
    *[node("DepthToSpace", x(1, 8, 1, 2), blocksize=2, mode=mode) for mode in ("DCR", "CRD")],
    node("DepthToSpace", x(1, 1, 1, 1), blocksize=1),
    node("SpaceToDepth", IMAGE, blocksize=2),
    node("GatherElements", TABLE, [[-3, 2, 0, 0], [1, 1, 2, 0]], axis=1),
    node("GatherND", TABLE, [[1, -3]]),
    node("GatherND", TABLE, [[2], [0]], batch_dims=1),
    node("ScatterElements", TABLE, [[1, 0]], x(1, 2)),
    node("ScatterND", TABLE, np.zeros((0, 1), int), w(0, 3)),
    *[node("ScatterND", x(3), [[2], [0], [2], [2]], x(4), reduction=how) for how in ("add", "mul", "max", "min")],
    node("ScatterND", [1, 2], [[0], [0]], [3, 4], reduction="add"),
    # Einsum
    node("Einsum", x(2, 2, 3), x(2, 3, 2), equation="bij, bjk -> bik"),
    node("Einsum", x(2, 3, 2), x(2, 1), equation="...ij,ja"),
    node("Einsum", x(2, 1, 3), x(1, 2, 3), equation="...a,...a->..."),
    node("Einsum", x(2), x(3, 2, 2), x(2), equation="i,oij,j->o"),
    node("Einsum", x(2, 2, 3), x(2, 2), equation="iij,kl->kj"),
    # Constants
    *[node("Range", *ends) for ends in [(2, 9, 3), (2, -3, -2), (3, 1, 1), (1.5, 2.6, 0.25), (1.0, 0.0, 0.5)]],
    node("Range", 0.7, 1.15, 0.1),
    *[node("EyeLike", TABLE, k=k) for k in (-1, 0, 2)],
    node("OneHot", [[0, -1, 3], [-3, 1, -4]], 3, [0.5, 2.0], axis=1),
    node("OneHot", [1], 2, [0.5, 2.0], axis=1),
    node("NonZero", [[0, 1], [2, 0]]),
    *[node("Mod", [7, -7, 7, -7, 6, -6], [3, 3, -3, -3, -3, 3], fmod=fmod) for fmod in (0, 1)],
    *[node("IsInf", [INF, -INF, 1], **{sign: 0}) for sign in ("detect_negative", "detect_positive")],
    node("IsInf", node("Add", x(2), [0, -INF]), detect_positive=0),
    node("Neg", node("DequantizeLinear", ZERO, STEP)),
    node("Less", node("DequantizeLinear", ZERO, STEP), 1.0),
    node("Add", np.ones(4097, int), 1),
    node("Clip", [1.5, 5, 9], None, 7.5),
    node("Clip", [1, 5, 9], 2, 7),
    node("Clip", [1, 5, 9], None, 7),
    node("Clip", x(4), -0.5),
    node("Div", [7, -7, 7, -7, 0], [2, 2, -2, -2, -2]),
    node("Pow", [3, 2], [2, 62]),
    node("Pow", [3, 2], 2.0),
    node("Pow", [4.0, 9], 0.5),
    node("Pow", [2.0, 3], [[2.0]]),
    node("Pow", [2.0, 3], [2.0, 3]),
    node("Add", [1, 2**40], 1),
    node("Equal", [True, False], True),
    node("And", [True, False], True),
    node("Less", [1, 3], 2),
    node("Max", [1, 3], 2, 0),
    # Labels and sorting
    *[node(op, x(2, 5), axis=1, keepdims=0) for op in ("ArgMax", "ArgMin")],
    *[node("ArgMax", [1.0, 3, 3, 0], select_last_index=last) for last in (0, 1)],
    node("ArgMax", x(1, 2)),
    node("Gather", [5, -7, 9], BEST),
    node("Gather", [0, 1, 2], BEST),
    node("Gather", [5, -7, 9], [2, 0]),
    node("Split", node("Cast", x(4), to=11), outputs=2, num_outputs=2),
    node("Gather", [0, 0, -(2**52)], node("ArgMax", node("Add", x(3), [0, 0, 9.0]))),
    *[node("TopK", [[1.0, 3, 3, 0]], [3], largest=largest, outputs=2) for largest in (0, 1)],
    # Sequences
    *[node("SequenceAt", PARTS, place) for place in (-2, 1)],
    *[node("ConcatFromSequence", node("SequenceInsert", PARTS, x(1, 3), place), axis=0) for place in (-2, 2)],
    node("ConcatFromSequence", node("Identity", PARTS), axis=2, new_axis=1),
    node("SequenceAt", node("SplitToSequence", TABLE, keepdims=0), 0),
    node("SequenceAt", node("SplitToSequence", TABLE, 2, axis=1), 1),
    node("SequenceAt", node("SplitToSequence", TABLE, [1, 1], keepdims=0), 1),
    *[node("SequenceAt", node("SplitToSequence", w(4096), sizes), -1) for sizes in (1, [1] * 4096)],
    node("SequenceAt", node("SplitToSequence", TABLE, [1, 2], axis=1), 1),
    # Attention
    attention(outputs=1, is_causal=1),
    attention(q=x(1, 3, 4), k=x(1, 2, 2), v=x(1, 2, 3), q_num_heads=2, kv_num_heads=1, scale=0.5, softcap=2.0),
    attention(None, x(1, 2, 1, 2), x(1, 2, 1, 2), is_causal=1, outputs=3),
    attention(np.tri(3, dtype=bool)),
    attention(x(3, 3)),
    rotary(w(1, 3, 2), -w(1, 3, 2)[:, ::-1]),
    rotary(w(4, 1), w(4, 1)[::-1], [[3, 0, 1]], heads=(1, 3, 8), num_heads=2, interleaved=1, rotary_embedding_dim=2),
    # Normalisations, products and reductions
    node("LayerNormalization", x(2, 2, 3), w(2, 3), axis=1, outputs=3),
    node("RMSNormalization", TABLE, w(3), opset=23),
    node("GroupNormalization", x(2, 8), w(8), w(8), num_groups=2),
    node("InstanceNormalization", x(1, 2, 3), w(2), w(2)),
    node("LpNormalization", TABLE, p=1),
    node("Gemm", x(3, 2), w(4, 3), w(2, 1), transA=1, transB=1),
    node("Gemm", TABLE, w(3, 2)),
    node("ReduceSum", x(2, 3, 2), [2, 0], keepdims=0),
    node("ReduceSum", TABLE, noop_with_empty_axes=1),
    node("ReduceSum", TABLE),
    node("ReduceProd", w(2, 0), [1]),
    node("ReduceMax", TABLE, axes=[1], opset=13),
    *[node("CumSum", values, 0, exclusive=1, reverse=1) for values in (TABLE, [1, 2, 4])],
    node("GlobalMaxPool", x(1, 2, 3)),
    # Quantisation
    node("DequantizeLinear", np.int8([[1, 2, 3], [4, 5, 6]]), [0.5, 2], np.int8([1, -1]), axis=0),
    node("DequantizeLinear", np.int8([[1, 2, 3], [4, 5, 6]]), [[0.5, 2], [3, 4]], block_size=2),
    node("DequantizeLinear", np.int8([1, 2]), [0.5]),
    node("DequantizeLinear", np.int32([2**24, -(2**24)]), STEP),
    node("DequantizeLinear", node("QuantizeLinear", x(3), STEP, ZERO), STEP, ZERO),
    node("QuantizeLinear", [-99, 0.8, 99], STEP, ZERO),
    node("QuantizeLinear", [-99, 0.8, 999], STEP),
    node("QuantizeLinear", [-99, 0.8, 99], STEP, output_dtype=5),
    # Recurrences
    recurrence("RNN", 1, w(2, 4), np.int32([3, 3]), x(2, 2, 2), direction="bidirectional", outputs=2),
    recurrence(activations=["Relu"]),
    *[recurrence("GRU", 3, w(1, 12), linear_before_reset=first) for first in (0, 1)],
    recurrence("LSTM", 4, None, None, None, x(1, 2, 2), w(1, 6), outputs=3),
    # Resizing
    *[
        resize(*target, mode="linear", coordinate_transformation_mode=coordinates)
        for coordinates in ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric")
        for target in ([[1, 1, 1.5, 0.625]], [None, [1, 1, 1, 5]])
    ],
    resize([1, 1, 1, 0.5], coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor", opset=11),
    resize([1, 1, 1, 2.0], coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor", opset=11),
    resize([1, 1, 1, 2.0], mode="cubic", cubic_coeff_a=-0.625),
    resize([1, 1, 1, 0.5], mode="linear", antialias=1, exclude_outside=1),
    resize(w(0), [1, 1, 6, 4]),
    *[resize(None, [5, 5], axes=[2, 3], keep_aspect_ratio_policy=how) for how in ("not_larger", "not_smaller")],
    node("Resize", x(1, 1, 2, 4), [1, 1, 1, 0.5], mode="linear", opset=10),
    node("Upsample", x(1, 1, 2, 2), [1, 1, 1, 2.0], opset=9),
    # Tables
    *[ml("Scaler", TABLE, offset=w(count), scale=-w(count)) for count in (1, 3)],
    ml("Imputer", x(3), imputed_value_floats=[0.5], replaced_value_float=9.0),
    ml("LinearRegressor", TABLE, coefficients=w(6), intercepts=w(2), targets=2),
    ml("LinearRegressor", TABLE, coefficients=w(3)),
    *[linear_classifier(post_transform=how) for how in ("NONE", "LOGISTIC", "SOFTMAX")],
    ml("ArrayFeatureExtractor", TABLE, [0, 2]),
    ml("ArrayFeatureExtractor", [5, -7, 9], BEST),
    *[machine(kernel_type=kind) for kind in ("LINEAR", "POLY", "RBF", "SIGMOID")],
    machine("SVMClassifier", x(4, 3), outputs=2),
]


@pytest.mark.parametrize("root", READ, ids=op_of)
def test_a_node_has_onnxruntimes_value(root):
    found = lowering(root)
    point = np.sin(np.arange(input_size(found.model)) ** 2 + 1.0).astype("f4")
    expected = run_onnxruntime(as_proto(root), point)
    assert found.ports() == [(y.shape, y.dtype.name) for y in expected]
    for ours, theirs in zip(outputs_at(found, point), expected, strict=True):
        assert np.allclose(ours, theirs, 1e-4, 1e-4)


def attended(*others, queries=3, **attributes):
    """With equal scores and unit values, a row has equal weights on the keys that its query may attend to."""
    weights = attention(*others, q=np.zeros((1, 1, queries, 1)), k=x(1, 1, 3, 1), v=[[np.eye(3)]], **attributes)
    return node("Greater", node("Squeeze", weights, [0, 1]), 0.1, opset=weights.opset)


def top(values, k, **attributes):
    return node("TopK", node("Gather", x(5), values), [k], **attributes)


# What onnxruntime cannot run, or only with outputs that the checker leaves out. The inputs are 1, 2, 3, …
KNOWN = [
    (node("SpaceToDepth", x(1, 2, 2, 2), blocksize=2, mode="CRD"), np.arange(1, 9).reshape(1, 8, 1, 1)),
    (node("ScatterND", x(2), [[0], [0]], x(2), reduction="mean"), [8 / 3, 2]),
    *[
        (node("Trilu", x(2, 2), k), [[kept, 2 * kept], [3 * kept, 4 * kept]])
        for k, kept in [(2**63 - 1, 0), (-(2**63), 1)]
    ],
    (node("OneHot", [1], 2, x(2)), [[1, 2]]),
    (node("Gemm", x(2), [[1.0], [2]], [1.0], transA=1, opset=29), [6]),
    (node("Gemm", x(2, 1, 1), [[2.0]], opset=29), [[[2]], [[4]]]),
    (node("Gemm", x(2, 2, 1), [[2.0]], [[[1.0]], [[2]]], opset=29), [[[3], [5]], [[8], [10]]]),
    (node("GroupNormalization", x(1, 2), [2.0], [1.0], num_groups=1, epsilon=0.0, opset=18), [[-1, 3]]),
    (top([4, 2, 0, 3, 1], 5), [5, 4, 3, 2, 1]),
    (top([1, 3, 2, 4, 0], 2, largest=0), [1, 2]),
    (top([1, 2, 0], 1, sorted=0), [3]),
    (top([1, 0], 2), [2, 1]),
    (attended(left_window_size=1, right_window_size=0), [[1, 0, 0], [1, 1, 0], [0, 1, 1]]),
    (attended(left_window_size=0), [[1, 1, 1], [0, 1, 1], [0, 0, 1]]),
    (attended(None, None, None, [2], queries=1), [[1, 1, 0]]),
    (attended(None, None, None, [2], is_causal=1), [[0, 0, 0], [1, 0, 0], [1, 1, 0]]),
    *[(attended(mask, queries=1), [[1, 1, 0]]) for mask in ([0.0, 0.0], [[0.0, 0.0]])],
    (attended([False, True, True], is_causal=1), [[0, 0, 0], [0, 1, 0], [0, 1, 1]]),
    (attended([0.0, -INF, 0.0], queries=1, softmax_precision=10), [[1, 0, 1]]),
    (ml("ZipMap", x(1, 2), classlabels_int64s=[3, 4]), [[1, 2]]),
    (ml("ZipMap", x(1, 2), classlabels_strings=["a", "b"]), [[1, 2]]),
    (ml("ArrayFeatureExtractor", np.array(["a", "b"], object), node("ArgMax", x(2))), [[1]]),
    (linear_classifier(x(3), classlabels_ints=None, classlabels_strings=["a", "b"], outputs=1), [0]),
    (machine("SVMClassifier", x(3), vectors_per_class=[0, 2]), [4]),
]


@pytest.mark.parametrize(("root", "expected"), KNOWN, ids=op_of)
def test_a_node_has_the_value_in_the_specification(root, expected):
    found = lowering(root)
    [y] = outputs_at(found, np.arange(input_size(found.model)) + 1)
    assert y.shape == np.shape(expected) and np.allclose(y, expected)


REFUSED = {
    # Windows and convolutions
    "a channel axis and an image": [
        pool(TABLE),
        pool(w(1, 0, 2)),
        node("GlobalMaxPool", TABLE),
        node("InstanceNormalization", TABLE, w(3), w(3)),
    ],
    "'SAME' is unknown": [pool(auto_pad="SAME"), transposed(auto_pad="SAME")],
    "cannot go with pads": [
        pool(auto_pad="VALID", pads=[0, 1]),
        pool(auto_pad="VALID", ceil_mode=1),
        transposed(auto_pad="VALID", pads=[0, 1]),
    ],
    "must fit an image": [pool(**{key: [1, 1, 1]}) for key in ("kernel_shape", "strides", "dilations", "pads")],
    "must be positive": [pool(**{key: [0]}) for key in ("kernel_shape", "strides", "dilations")],
    "must not be negative": [pool(pads=[-1, 0])],
    "disagree on this auto_pad": [
        pool(kernel_shape=[1], strides=[4], auto_pad="SAME_UPPER"),
        pool(x(1, 1, 3), kernel_shape=[1], strides=[3], auto_pad="SAME_UPPER"),
        pool(dilations=[2], auto_pad="SAME_UPPER"),
    ],
    "larger than the padded image": [pool(kernel_shape=[5])],
    rf"\[{HUGE}\] passes the limit": [
        pool(pads=[HUGE - 5, 1]),
        pool(strides=[HUGE]),
        node("Tile", x(2), [HUGE // 2]),
    ],
    "need one rank": [node("Conv", LINE, w(1, 1, 1, 1)), node("Conv", TABLE, w(1, 3))],
    "the kernel is empty": [
        node("Conv", LINE, w(0, 1, 1)),
        node("Conv", LINE, w(0, 1, 1), node("Slice", x(1), [0], [0])),
    ],
    "not that of the weights": [node("Conv", LINE, w(1, 1, 1), kernel_shape=[2]), transposed(kernel_shape=[2])],
    "the channels do not fit": [
        node("Conv", LINE, w(1, 2, 1)),
        node("Conv", w(1, 0, 2), w(1, 1, 1), group=0),
        node("Conv", x(1, 2, 2), w(3, 1, 1), group=2),
        node("ConvTranspose", LINE, w(2, 1, 1)),
        node("ConvTranspose", x(1, 2, 2), w(3, 1, 1), group=2),
        *[transposed(group=group) for group in (0, 2)],
    ],
    "one value for each channel": [
        node(op, LINE, w(1, 1, 1), bias) for op in ("Conv", "ConvTranspose") for bias in (w(2), w(1, 1))
    ],
    "1 to 3 image axes": [
        node("ConvTranspose", x(*[1] * image), w(*[1] * kernel)) for image, kernel in [(3, 4), (2, 2), (6, 6)]
    ],
    "an operand is empty": [
        transposed(0),
        node("ConvTranspose", w(1, 1, 0), x(1, 1, 1)),
        *[node("Einsum", x(2), w(0), equation=text) for text in ("i,j", "i,j->i")],
    ],
    "strides and dilations do not fit": [transposed(strides=[0]), transposed(strides=[1, 1], dilations=[1, 1])],
    "must fit 1 axes": [
        *[transposed(**{key: [1, 1, 1]}) for key in ("pads", "output_padding", "output_shape")],
        transposed(pads=[0, -1]),
    ],
    "disagree on this padding": [
        transposed(1, strides=[2], auto_pad="SAME_UPPER"),
        transposed(strides=[2], auto_pad="SAME_UPPER", opset=10),
    ],
    "leave nothing": [transposed(pads=[2, 3])],
    # Movement and indexing
    "fit a tensor of rank 2": [
        *[node("Squeeze", x(1, 1), [0, axis]) for axis in (-3, 2)],
        *[node("Flatten", TABLE, axis=axis) for axis in (-3, 3)],
    ],
    "repeat one": [node("Squeeze", x(1, 1), [0, -2])],
    "cannot become": [node("Reshape", TABLE, [5])],
    "only inference": [node("Dropout", x(2), 0.5, on) for on in (node("Less", x(), 0.0), [True, False])],
    "that the input lacks": [node("Reshape", x(2), [2, 0])],
    "has a negative size": [
        node("ConstantOfShape", [2, -1]),
        node("Reshape", TABLE, [-2, 3]),
        node("Reshape", TABLE, [-1, 0], allowzero=1),
    ],
    "axes is empty": [node("Squeeze", x(1), int64())],
    "not of size 1": [node("Squeeze", x(1, 2), [0, 1])],
    "not a permutation": [node("Transpose", TABLE, perm=[0, 0])],
    "differ outside axis": [node("Concat", TABLE, w(1, 2), axis=0)],
    "must be constant integers": [
        node("Gather", TABLE, [0.0]),
        *[node("Gather", table, BEST) for table in ([1.0, 2, 3], [[1], [2], [3]])],
    ],
    "out of range": [
        *[node(op, x(2), [0, index]) for op in ("Gather", "GatherElements") for index in (-3, 2)],
    ],
    r"\[128, 16384, 128\] passes": [node("Gather", x(128, 1, 128), np.zeros(2**14, int), axis=1)],
    "differ in length": [node("Slice", x(2), [0], [1, 1])],
    "a step is 0": [node("Slice", x(2), [0], [1], [0], [0])],
    "backward slice": [node("Slice", x(2), [1], [end], [0], [-1]) for end in (2**31 - 1, 2**63 - 1)],
    "'mirror' is unknown": [node("Pad", x(2), [1, 0], mode="mirror")],
    "two values for each axis": [node("Pad", x(2), [1])],
    "a tensor to pad and a single value": [node("Pad", w(0), [1, 0]), node("Pad", x(2), [1, 0], w(2))],
    "remove a whole axis": [node("Pad", x(2), [-1, -1])],
    "wider than": [node("Pad", x(4), [-1, after], mode=mode) for mode, after in [("reflect", 3), ("wrap", 4)]],
    rf"\[{HUGE + 2}\] passes": [node("Pad", x(2), [0, HUGE])],
    "a count for each axis": [node("Tile", TABLE, times) for times in ([1], [1, -1])],
    "one constant size for each output": [node("Split", x(2), sizes, outputs=2) for sizes in ([1.0, 1], [2])],
    "not even": [node("Split", x(3), outputs=2), node("Split", x(4), outputs=2, num_outputs=4)],
    "do not make up": [node("Split", x(2), sizes, outputs=2) for sizes in ([3, -1], [1, 2])],
    "a constant integer k": [node("Trilu", x(2)), node("Trilu", TABLE, 1.0)],
    "a constant list$": [node("Compress", x(2), condition) for condition in (TRUTHS, [[True]])],
    "must be images": [node("DepthToSpace", image, blocksize=1) for image in (LINE, w(1, 1, 1, 0))],
    "needs a blocksize": [node("DepthToSpace", IMAGE), node("DepthToSpace", IMAGE, blocksize=2, mode="RCD")],
    "divide into blocks": [node(op, IMAGE, blocksize=4) for op in ("DepthToSpace", "SpaceToDepth")],
    "constants of its rank": [node("GatherElements", TABLE, indices) for indices in ([0], [[0.0]])],
    "must be constant rows": [
        node("GatherND", TABLE, [[0.0]]),
        *[node("GatherND", TABLE, [[0], [0]], batch_dims=batches) for batches in (-1, 2)],
    ],
    "the indices do not fit": [
        node("GatherElements", x(1, 2, 2), np.zeros((1, 2, 3), int)),
        node("GatherND", TABLE, np.zeros((1, 0), int)),
        *[node("GatherND", TABLE, indices, batch_dims=1) for indices in ([[0, 0], [0, 0]], [[0]])],
    ],
    "the updates do not fit": [node("ScatterND", x(2), [[0]], w(2))],
    "'sum' is not supported": [node("ScatterND", x(2), [[0]], w(1), reduction="sum")],
    "a mean of integers": [node("ScatterND", [1, 2], [[0]], [2], reduction="mean")],
    "an index is repeated": [node("ScatterND", x(2), [[0], [-2]], w(2))],
    # Einsum
    "does not fit 1 operands": [node("Einsum", x(2), equation=text) for text in ("i,j", "i->1")],
    "its operand's rank": [node("Einsum", x(2), equation="ij")],
    "term is not valid": [node("Einsum", x(2), equation=text) for text in ("i->ii", "i->j")],
    "two sizes": [node("Einsum", TABLE, equation="ii")],
    # Constants
    "the operands differ in type": [
        node("Range", 0, 2.0, 1),
        node("Range", False, True, True),
        node("Mod", 1, 1.0),
        node("Mod", True, True),
        node("Add", 1, np.int32(1)),
    ],
    "the step not 0": [node("Range", 0.0, INF, 1.0), node("Range", 0, 1, 0)],
    "an integer overflows": [
        *[node("Range", *ends) for ends in [(-(2**62), 0, 2**61), (0, -(2**62), -(2**61)), (0, -1, -(2**62))]],
        *[node("Mul", [1, sign * 2**40], 2**30) for sign in (1, -1)],
        *[node("Mul", [sign * 2**40], sign * 2**40) for sign in (1, -1)],
        node("Pow", 3, 63),
        *[node("Cast", node("Gather", [5, label, 9], BEST), to=3) for label in (-300, 300)],
    ],
    "its length depends on rounding": [node("Range", 0.0, 1.0, 0.04)],
    "must be one constant": [node("Range", start, 2.0, 1.0) for start in (x(), [0.0, 1])],
    "must be a matrix": [node("EyeLike", x(2))],
    "constant indices and": [node("OneHot", x(1), 2, w(2)), node("OneHot", [0], x(), w(2))],
    "a positive depth": [node("OneHot", [0], 0, w(2)), node("OneHot", [0], 2, w(3))],
    "a constant with an axis": [node("NonZero", x(2)), node("NonZero", 1)],
    "the operands must be constants": [node("Mod", x(), 1.0), node("Mod", 1.0, x())],
    "it is not defined": [node("Mod", *pair) for pair in [([1, INF], 1.0), (1.0, [1, INF]), (1, [1, 0])]],
    "it does not take": [node("And", 1, 1), node("Less", True, True), node("Add", True, True), node("Sqrt", 4)],
    "a whole exponent": [node("Pow", 2, [1, -1])],
    "long integers is limited": [node("Add", np.ones(4097, int), 2**40)],
    "holds a zero": [node("Div", 1, [1, 0])],
    "'axis' is not supported": [node("Add", 1, 1, axis=0), node("Clip", 1, 1, axis=0)],
    "is missing": [node("Add", 1), node("Add", 1, None), node("Clip"), node("Clip", None, 1), node("Max")],
    "a constant list of integers": [node("Reshape", x(2), shape) for shape in (x(1), [2.0], [[2]])],
    "is too long": [node("Reshape", x(1), [1] * 33)],
    "more than 16 axes": [node("Reshape", x(1), [1] * length) for length in (17, 32)],
    "do not broadcast": [node("Add", TABLE, w(2, 2))],
    # Labels and sorting
    "the input is empty": [
        node("ArgMax", w(0)),
        node("ReduceMax", w(0)),
        node("LayerNormalization", w(0, 1), w(1)),
        node("Resize", w(0), None, [2.0]),
    ],
    "must come from ArgMax": [node("Gather", [5, 7], BEST), node("Gather", [5, 7], WHOLE)],
    "a label is too large": [node("Gather", [0, 1, -(2**52) - 1], BEST)],
    "k must be from 1": [*[node("TopK", x(2), [k]) for k in (0, 3, 1.0)], node("TopK", w(0, 2), [1])],
    "sorted = 0": [node("TopK", x(2), [2], sorted=0)],
    # Sequences
    "takes no sequence": [node("Concat", TABLE, PARTS, axis=0)],
    "more than 4,096 tensors": [node("SequenceInsert", node("SplitToSequence", w(4096)), x(1))],
    "holds another": [node("SequenceConstruct", TABLE, PARTS)],
    "is not a sequence": [node("SequenceLength", TABLE)],
    "is a sequence": [node("SplitToSequence", PARTS)],
    "the position is not in range": [
        *[node("SequenceAt", PARTS, place) for place in (-3, 2, 0.0)],
        *[node("SequenceInsert", PARTS, TABLE, place) for place in (-3, 3)],
    ],
    "must be constant sizes": [node("SplitToSequence", x(2), sizes) for sizes in (1.0, [[2]])],
    "empty, or too many": [node("SplitToSequence", w(0), 0), node("SplitToSequence", x(4097))],
    "an axis, and a sequence": [
        node("ConcatFromSequence", PARTS),
        node("ConcatFromSequence", node("SequenceEmpty"), axis=0),
    ],
    # Attention
    "3 or 4 axes": [attention(q=TABLE), attention(q=w(1, 2, 0, 2))],
    "the number of heads": [attention(q=x(1, 3, 4), q_num_heads=heads) for heads in (0, 3)],
    "do not go together": [attention(None, HEADS), attention(None, HEADS, HEADS, [3])],
    "operands or attributes do not fit": [
        attention(q=x(2, 2, 3, 2)),
        attention(v=x(1, 1, 3, 2)),
        attention(q=x(1, 3, 3, 2)),
        attention(qk_matmul_output_mode=4),
        attention(softcap=-1.0),
    ],
    "the lengths must be constants": [attention(None, None, None, lengths) for lengths in ([3.0], [3, 3])],
    "size is negative": [attention(left_window_size=-2)],
    "does not fit the keys": [attention(w(4)), attention(0.0)],
    "does not fit the scores": [attention(w(2, 1, 1, 3))],
    "must be a constant$": [attention(node("Less", x(3), 0.0))],
    "tables of angles": [
        rotary(w(1, 3, 2), w(1, 3, 1)),
        rotary(w(1, 1, 2), w(1, 1, 2)),
        *[rotary(w(1, 3, size // 2), w(1, 3, size // 2), rotary_embedding_dim=size) for size in (3, 6)],
    ],
    # Normalisations, products and reductions
    "a batch axis and a channel axis": [node("GroupNormalization", x(2), w(2), w(2), num_groups=1)],
    "num_groups must divide": [node("GroupNormalization", TABLE, w(3), w(3), num_groups=count) for count in (0, 2)],
    "needs 3 values": [node("GroupNormalization", TABLE, w(3), w(1), num_groups=1)],
    "p must be": [node("LpNormalization", TABLE, p=3)],
    "must be matrices": [
        node("Gemm", TABLE, w(3)),
        node("Gemm", x(3), w(3, 1), opset=28),
        node("Gemm", x(), w(1, 1), opset=29),
    ],
    "C does not broadcast": [node("Gemm", x(1, 2), w(2, 2), w(2, 2))],
    "a constant axis": [node("CumSum", x(2), 0.0), node("CumSum", w(0), 0)],
    # Quantisation
    "do not fit the axis": [node("DequantizeLinear", np.int8([[1, 2]]), scale) for scale in (w(3), w(1, 1))],
    "do not fit the blocks": [
        node("DequantizeLinear", np.int8([[1, 2]]), w(1, 2), block_size=2),
        node("DequantizeLinear", np.int8([[1, 2]]), w(1, 0), block_size=-3),
    ],
    "it needs integers": [node("DequantizeLinear", 1.0, STEP), node("DequantizeLinear", np.uint8(1), STEP, ZERO)],
    "float32 or float16": [node("DequantizeLinear", ZERO, 1)],
    "short integers into floats": [
        node("DequantizeLinear", 1, STEP),
        node("DequantizeLinear", ZERO, STEP, output_dtype=6),
    ],
    "too long to be exact": [node("DequantizeLinear", np.int32([0, -(2**24) - 1]), STEP)],
    "8 or 16 bits": [node("QuantizeLinear", 1.0, STEP, output_dtype=kind) for kind in (6, 10)],
    "it needs floats": [node("QuantizeLinear", TRUTHS, STEP), node("QuantizeLinear", x(2), 1)],
    "the scale must be float32$": [node("QuantizeLinear", 1, STEP)],
    "a quotient is not finite": [node("QuantizeLinear", [1, INF], STEP)],
    # Recurrences
    "'up' is unknown": [recurrence(direction="up")],
    "X and R need three axes": [recurrence(inputs=(3, 1)), node("RNN", w(0, 1, 1), w(1, 1, 1), w(1, 1, 1))],
    "not that of R": [recurrence(hidden_size=3)],
    "W has the wrong shape": [recurrence(of_input=(2, 2, 1))],
    "R has the wrong shape": [recurrence(of_state=(2, 2, 2))],
    "B has the wrong shape": [recurrence("RNN", 1, w(4))],
    "P has the wrong shape": [
        recurrence("LSTM", 4, *[None] * 4, w(2, 6)),
        recurrence("LSTM", 4, *[None] * 4, w(1, 6), of_state=(8, 2)),
    ],
    "is not full": [recurrence("RNN", 1, None, lengths) for lengths in ([3, 2], [3.0, 3])],
    "only the activations": [recurrence("GRU", 3, activations=["Sigmoid", "Elu"])],
    "too few activations": [recurrence("GRU", 3, activations=["Sigmoid"])],
    "an initial state needs": [recurrence("RNN", 1, None, None, w(2))],
    "an initial state has": [recurrence("RNN", 1, None, None, w(2, 2, 2))],
    "coupled": [recurrence("LSTM", 4, input_forget=1)],
    # Resizing
    "only scales and mode": [node("Resize", x(2), opset=10), node("Resize", x(2), [2.0], antialias=1, opset=10)],
    "before opset 11": [
        node("Resize", TABLE, [1, 0.5], opset=10),
        node("Resize", TABLE, [1, 2.0], mode="cubic", opset=10),
    ],
    "'tf_half_pixel_for_nn' is not": [resize(None, [1] * 4, coordinate_transformation_mode="tf_half_pixel_for_nn")],
    "its mode is unknown": [resize(None, [1] * 4, **{key: "area"}) for key in ("mode", "nearest_mode")],
    "the nearest element": [resize(None, [1] * 4, coordinate_transformation_mode="half_pixel_symmetric")],
    "a constant scale for each axis": [
        *[resize(scales) for scales in (x(4), [1, 1, 1, 2], [2.0], [1, 1, 1, 0.0], [1, 1, 1, 2.0**26])],
        node("Resize", x(2), x(1), opset=10),
    ],
    "give sizes, not scales": [resize([0.7], image=[10])],
    "a size for each axis": [resize(None, [2])],
    "policy is unknown": [resize(None, [1] * 4, keep_aspect_ratio_policy="fit")],
    "with no policy": [resize(None, [13, 99], image=[22, 11], keep_aspect_ratio_policy="not_larger")],
    "either scales or sizes": [resize(), resize([1.0] * 4, [1] * 4), node("Resize", x(2), None, opset=10)],
    "a new size is not between": [resize(None, [1, 1, 1, size]) for size in (0, 2**16 + 1)],
    "changes no size": [resize([1, 1, 1.25, 2])],
    # Tables
    "rows of features": [ml("ZipMap", LINE), ml("ZipMap", w(0))],
    "two lists of labels": [linear_classifier(classlabels_strings=["a", "b"])],
    "do not fit the features": [
        *[ml("Scaler", TABLE, offset=w(first), scale=w(second)) for first, second in [(1, 3), (2, 2)]],
        ml("Imputer", TABLE, imputed_value_floats=w(2)),
        ml("LinearRegressor", TABLE, targets=0),
        ml("LinearRegressor", TABLE, coefficients=w(3), intercepts=w(2)),
        machine(n_supports=0, coefficients=None, support_vectors=None),
        *[machine(**{key: w(4)}) for key in ("coefficients", "support_vectors", "rho", "kernel_params")],
    ],
    "post_transform": [
        ml("LinearRegressor", TABLE, coefficients=w(3), post_transform="PROBIT"),
        linear_classifier(post_transform="PROBIT"),
        machine(post_transform="PROBIT"),
        machine(one_class=1),
    ],
    "an intercept for each class": [
        linear_classifier(intercepts=w(1), classlabels_ints=ints) for ints in ([4], [4, 7])
    ],
    "must depend on the model's": [linear_classifier(w(3)), machine("SVMClassifier", w(3))],
    "is a scalar": [ml("ArrayFeatureExtractor", x(), [0])],
    "a constant list of labels": [ml("ArrayFeatureExtractor", table, BEST) for table in (w(3), [[1, 2, 3]])],
    "an index is negative": [ml("ArrayFeatureExtractor", TABLE, [0, -1])],
    "may only name": [
        ml("LabelEncoder", [0], keys_int64s=[0], values_strings=["a"]),
        ml("LabelEncoder", BEST),
        ml("LabelEncoder", BEST, keys_int64s=[0, 2, 1], values_strings=["a", "b", "c"]),
    ],
    "a label for each column": [ml("ZipMap", TABLE, classlabels_int64s=[1])],
    "'TANH' is unknown": [machine(kernel_type="TANH")],
    "of two classes": [machine("SVMClassifier", vectors_per_class=counts) for counts in ([1, 1, 0], [3, -1])],
    "its probabilities": [machine("SVMClassifier", **{key: [1.0]}) for key in ("prob_a", "prob_b")],
    "no coefficient is negative": [machine("SVMClassifier", coefficients=[0.0, 1.0])],
}


@pytest.mark.parametrize(
    ("root", "cause"), [(root, cause) for cause, roots in REFUSED.items() for root in roots], ids=op_of
)
def test_a_node_is_refused(root, cause):
    with pytest.raises(InputError, match=cause):
        lowering(root)


@pytest.mark.parametrize(
    ("root", "runtime", "cause"),
    [
        (attention(), None, "an optimizing runtime"),
        (attention(softmax_precision=10), "optimizing", "its softmax_precision"),
        (node("DequantizeLinear", ZERO, STEP, output_dtype=10), None, "the type of the scale"),
        (node("DequantizeLinear", ZERO, 2.0**-130), None, "subnormal or huge"),
        *[
            (resize([1, 1, 1, 2.0], mode="cubic", cubic_coeff_a=a), None, "cubic_coeff_a must be")
            for a in (-0.625, 0.5)
        ],
    ],
    ids=op_of,
)
def test_a_node_is_refused_in_float32(root, runtime, cause):
    with pytest.raises(InputError, match=cause):
        lowering(root, "float32", runtime)


def test_attention_is_charged_the_roundings_in_its_lemma(monkeypatch):
    """The scores meet the scale's 14 and the mask's 2, their scaling meets 14, and the last product 2."""
    charged, followed_by = [], Builder.followed_by
    monkeypatch.setattr(Builder, "followed_by", lambda b, count: charged.append(count) or followed_by(b, count))
    lowering(attention(), "float32", "optimizing")
    assert charged == [16, 14, 2]


@pytest.mark.parametrize(("mode", "coefficient"), [("cubic", -0.5), ("cubic", -0.75), ("linear", -0.625)])
def test_a_resizing_is_read_in_float32(mode, coefficient):
    found = lowering(resize([1, 1, 1, 2.0], mode=mode, cubic_coeff_a=coefficient), "float32")
    assert found.ports() == [((1, 1, 3, 8), "float32")]


@pytest.mark.parametrize(
    ("start", "step", "length", "is_stored"),
    [
        (1.5, 0.25, 5, True),
        (0.1, 1, 0, True),
        (0, 2**-14, 3, True),
        (0, 2**21, 4, True),
        (0, 2**-140, 3, False),  # exact, but a runtime may flush it to 0
        (0.1, 1, 3, False),
        (2**24 + 2, 2**23 + 1, 2, False),
        *[(sign * 2**24, sign * 3, 4, False) for sign in (1, -1)],
        *[(sign, sign * 2**24, 3, False) for sign in (1, -1)],
    ],
)
def test_a_range_is_a_constant_only_if_no_sum_in_it_rounds(start, step, length, is_stored):
    start, step = Fraction(float(np.float32(start))), Fraction(step)
    found = lowering(node("Range", float(start), float(start + (length - Fraction(1, 2)) * step), float(step)))
    y = found.read(found.model.outputs[0])
    assert y.shape == (length,) and (y.node is None) == is_stored
    assert not is_stored or y.array.tolist() == [start + number * step for number in range(length)]


@pytest.mark.parametrize("scale", [0.5, -0.5])
def test_the_reach_of_dequantized_weights_has_the_size_of_their_scale(scale):
    found = lowering(node("DequantizeLinear", ZERO, scale), "float32")
    assert found.read(found.model.outputs[0]).reach == 256


def test_the_results_of_an_operator_with_several_have_their_operands_type():
    assert lowering(node("TopK", node("Cast", x(3), to=11), [2])).ports() == [((2,), "float64")]


def test_a_resizing_that_changes_nothing_rounds_nothing():
    found = lowering(resize([1.0] * 4, mode="linear"), "float32")
    assert found.read(found.model.outputs[0]).node is found.builder.graph.input
