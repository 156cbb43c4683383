"""A model in a certificate may be anything. Lowering accepts it or raises InputError, before memory is spent."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from onnx_models import Net, as_model, lowered, single
from outward.claims.networks.model import Layer, Model, Port
from outward.claims.networks.operators import tensors
from outward.claims.networks.operators.table import OPERATORS
from outward.errors import InputError
from random_networks import RandomNetwork

IMAGE, KERNEL, ONES = [1, 2, 4, 4], np.ones((2, 2, 3, 3)), np.ones(2)


@pytest.mark.parametrize(
    ("proto", "cause"),
    [
        (single("Relu", [2], alpha=0.5), "'alpha' is not supported"),
        (single("Clip", [2], min=0.0), "'min' is not supported in opset 18"),
        (single("Clip", [2], 0.0, opset=9), "one input"),
        (single("Clip", [2], ONES), "scalar"),
        (single("Clip", [2], np.nan), "not finite"),
        (single("LeakyRelu", [2], alpha=1), "finite float32"),
        (single("Relu", [2], "x"), "too many"),
        (single("Add", [2]), "missing"),
        (single("Add", [2], None), "missing"),
        (single("Add", [2], "n0"), "not defined before"),
        (single("Add", [2], np.ones(3)), "do not broadcast"),
        (single("Add", [2], [1, 2]), "is int64"),
        (single("Add", [2], [np.inf, 0]), "not finite"),
        (single("Div", [2], [1.0, 0.0]), "zero"),
        (single("MatMul", [2], np.ones((3, 2))), "cannot be multiplied"),
        (single("MatMul", [2], np.full((2, 2), np.nan)), "not finite"),
        (single("Gemm", [1, 2], np.ones((2, 2)), transA=2), "0 or 1"),
        (single("Gemm", [1, 2], np.ones((2, 2)), np.ones((3, 2))), "C does not broadcast"),
        (single("Gemm", [1, 1, 2], np.ones((2, 2))), "matrices"),
        (single("Dropout", [2], 0.5, True), "inference"),
        (single("BatchNormalization", IMAGE, ONES, ONES, ONES, ONES, training_mode=1), "inference"),
        (single("BatchNormalization", IMAGE, ONES, ONES, ONES, -ONES), "not positive"),
        (single("BatchNormalization", IMAGE, ONES, ONES, ONES, [1.0]), "each channel"),
        (single("Reshape", [6], [-1, -1]), "negative"),
        (single("Reshape", [6], [4, -1]), "cannot become"),
        (single("Reshape", [2], "x"), "constant list"),
        (single("Transpose", [2, 2], perm=[0, 0]), "permutation"),
        (single("Squeeze", [2, 1], [0]), "not of size 1"),
        (single("Unsqueeze", [2], [0, -3]), "repeat"),
        (single("Concat", [2], ONES), "'axis' is missing"),
        (single("Concat", [2, 1], ONES, axis=0), "differ"),
        (single("Gather", [2], [2]), "out of range"),
        (single("Gather", [2], "x"), "constant integers"),
        (single("Slice", [2], [0], [2], [0], [0]), "step"),
        (single("Slice", [2], [1], [2**63 - 1], [0], [-1]), "disagree"),
        (single("Pad", [2], [2, 0], mode="reflect"), "wider"),
        (single("Pad", [2], [1, 0], mode="mirror"), "unknown"),
        (single("Conv", IMAGE, KERNEL, group=2), "channels"),
        (single("Conv", IMAGE, KERNEL, kernel_shape=[2, 2]), "kernel_shape"),
        (single("Conv", IMAGE, KERNEL, strides=[0, 1]), "positive"),
        (single("Conv", IMAGE, KERNEL, dilations=[2, 2]), "larger than"),
        (single("Conv", IMAGE, KERNEL, pads=[1] * 4, auto_pad="VALID"), "cannot go with"),
        (single("MaxPool", IMAGE), "kernel_shape"),
        (single("MaxPool", IMAGE, kernel_shape=[1, 1], pads=[1] * 4), "nothing but padding"),
        (single("MaxPool", IMAGE, kernel_shape=[2, 2], dilations=[2, 2], auto_pad="SAME_UPPER"), "disagree"),
    ],
    ids=lambda value: value if isinstance(value, str) else value.graph.node[0].op_type,
)
def test_a_bad_node_is_refused_by_name(proto, cause):
    with pytest.raises(InputError, match=rf"node 'n0' \({proto.graph.node[0].op_type}\): .*{cause}"):
        lowered(as_model(proto))


def _layer(op, inputs, outputs, **attributes):
    return Layer(op, "", inputs.split(), outputs.split(), attributes)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"opset": 6}, "opset 6"),
        ({"opset": 99}, "opset 99"),
        ({"dtype": "int64"}, "int64"),
        ({"inputs": []}, "no input"),
        ({"inputs": [Port("x", [0])]}, "empty"),
        ({"inputs": [Port("x", [2**40])]}, "limit"),
        ({"inputs": [Port("x", [1] * 70)]}, "axes"),
        ({"inputs": [Port("x", [1])] * 2}, "twice"),
        ({"outputs": []}, "no output"),
        ({"outputs": ["z"]}, "not defined"),
        ({"tensors": {"x": np.float32([1])}}, "twice"),
        ({"tensors": {"w": np.uint64([1])}}, "uint64"),
        ({"tensors": {"w": np.int8([1])}, "layers": [_layer("Add", "x w", "y")]}, "is int8"),
        ({"tensors": {"w": np.int64([2**62])}, "layers": [_layer("Add", "w w", "y")]}, "overflows"),
        ({"layers": [_layer("Relu", "x", "y")] * 2}, "twice"),
        ({"layers": [_layer("Relu", "z", "y"), _layer("Relu", "y", "z")]}, "not defined before"),
        ({"layers": [_layer("Relu", "x", "")]}, "number of outputs"),
        ({"layers": [_layer("Relu", "x", "y z")]}, "number of outputs"),
        (
            {"layers": [_layer("MaxPool", "w", "z y", kernel_shape=[1])], "tensors": {"w": np.float32([[[1]]])}},
            "an output of its node",
        ),
        ({"layers": [_layer("LeakyRelu", "x", "y", alpha=0.1)]}, "finite float32"),
        ({"layers": [_layer("Re\nlu", "x", "y")]}, r"Re\\nlu \(1 node\)"),
    ],
)
def test_a_bad_model_is_refused(changes, cause):
    model = Model(18, "float32", [Port("x", [2])], ["y"], {}, [_layer("Relu", "x", "y")])
    with pytest.raises(InputError, match=cause):
        lowered(replace(model, **changes))


@pytest.mark.parametrize(
    "proto",
    [
        single("Mul", [2**14, 1], np.ones(2**14)),
        single("MatMul", [2**14, 1], np.ones((1, 2**14))),
        single("MatMul", [2**14, 1], np.ones((2, 1, 2**14))),
        single("Gather", [1, 2**14], np.zeros(2**14, int)),
        single("Pad", [2], [0, 2**62]),
        single("Reshape", [2], [0, 2**62, 2**62], allowzero=1),
        single("Conv", IMAGE, KERNEL, pads=[2**20] * 4, strides=[2**20] * 2),
        single("Conv", [1, 1, 2**8, 2**8], np.ones((1, 1, 2**7, 2**7))),
        single("AveragePool", [1, 1, 2**8, 2**8], kernel_shape=[2**7] * 2),
    ],
    ids=lambda proto: proto.graph.node[0].op_type,
)
def test_a_huge_result_is_refused_before_it_is_built(proto):
    model = as_model(proto)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit"):
            lowered(model)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_the_work_of_all_layers_is_limited(monkeypatch):
    monkeypatch.setattr(tensors, "MAX_WORK", 10_000)
    net, last = Net(x=[2]), "x"
    for _ in range(20):
        last = net.add("Concat", last, last, axis=0)
    with pytest.raises(InputError, match="read and build"):
        lowered(as_model(net.proto()))


NUMBERS = [0, 1, -1, 2, 3, -5, 2**31, 2**63 - 1, -(2**63)]
ARRAYS = [np.zeros(shape, dtype) for shape in [(), (0,), (1,), (2, 0), (1, 1, 1)] for dtype in ("f4", "i8", "i4", "?")]


@pytest.mark.parametrize("seed", range(40))
def test_damaged_models_raise_only_input_errors(seed):
    network = RandomNetwork(seed, steps=4)
    model, choose = as_model(network.proto), network.choose
    names = ["", "x", *model.tensors, *(layer.outputs[0] for layer in model.layers)]
    for _ in range(60):
        layers, stored, place = list(model.layers), dict(model.tensors), network.number(0, len(model.layers) - 1)
        layer, numbers = layers[place], [choose(*NUMBERS) for _ in range(choose(0, 1, 1, 2, 2, 4))]
        operator = OPERATORS[layer.op]
        attribute = {choose("b", *operator.attributes, *operator.moved): choose(*numbers, numbers, 0.0, np.nan, "")}
        layers[place] = choose(
            layer,
            replace(layer, op=choose(*OPERATORS), attributes={}),
            replace(layer, inputs=[choose(name, choose(*names)) for name in layer.inputs]),
            replace(layer, attributes=layer.attributes | attribute),
        )
        if layers[place] is layer and stored:
            stored[choose(*stored)] = choose(choose(*ARRAYS), np.array(numbers, np.int64))
        try:
            lowered(replace(model, layers=layers, tensors=stored), choose("real", "float32"))
        except InputError:
            continue


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_the_exact_coordinates_of_a_resize_count_as_work(monkeypatch, mode):
    monkeypatch.setattr(tensors, "MAX_WORK", 2**14)
    assert lowered(as_model(single("Resize", [2], None, [2.0], mode=mode))).size == 4
    with pytest.raises(InputError, match="read and build more than"):
        lowered(as_model(single("Resize", [2], None, [32.0], mode=mode)))
