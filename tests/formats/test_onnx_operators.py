"""Lowered models compute what onnxruntime and torch compute, exactly and in few nodes."""

from fractions import Fraction
from itertools import product

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from onnx_models import Net, as_model, enclosure, flat, lowered, run_onnxruntime, single
from outward.claims.networks.lowering import input_size
from outward.formats.onnx_file import read_model
from outward.kernel.enclosures.exact import exact_value
from outward.kernel.graph.nodes import ancestors
from random_networks import RandomNetwork


def assert_matches_onnxruntime(proto, x=None, tolerance=1e-4):
    model = as_model(proto)
    x = np.random.default_rng(0).normal(size=input_size(model)).astype(model.dtype) if x is None else x
    bounds, wanted = enclosure(model, x), flat(run_onnxruntime(proto, x))
    np.testing.assert_allclose([bounds.lo, bounds.hi], [wanted, wanted], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("seed", range(300))
def test_random_graphs_match_onnxruntime(seed):
    network = RandomNetwork(seed)
    assert_matches_onnxruntime(network.proto, network.x)


@pytest.mark.parametrize(("op", "include"), [("MaxPool", None), ("AveragePool", 0), ("AveragePool", 1)])
def test_pools_at_the_edge_of_the_image(op, include):
    for size, stride, dilation, pads, ceil in product((5, 6), (2, 4), (1, 2), ([0, 0], [2, 0], [1, 2]), (0, 1)):
        window = {"strides": [stride], "dilations": [dilation], "pads": pads, "ceil_mode": ceil}
        assert_matches_onnxruntime(
            single(op, [1, 2, size], opset=22, kernel_shape=[3], count_include_pad=include, **window)
        )


def test_slices_clamp_as_onnx_does():
    for start, end, step in product([-(2**63), -4, -1, 0, 3, 2**63 - 1], [-(2**63), -4, -3, 1, 4], (1, -1, -2)):
        net = Net(x=[3])
        net.add("Concat", net.add("Slice", "x", [start], [end], None, [step]), "x", axis=0)
        assert_matches_onnxruntime(net.proto())


@pytest.mark.parametrize(
    "proto",
    [
        single("Exp", [2, 3]),
        single("Clip", [9], 0.5, -0.5),
        single("Clip", [9], -np.inf, np.inf),
        single("Clip", [9], -3e38, 0.1),
        single("Clip", [9], -1.0, 0.0),
        single("Add", [2], [0.0, 1.0]),
        single("MatMul", [2, 1, 2], np.arange(12.0).reshape(2, 2, 3)),
        single("Pad", [2, 3], [1, 2], 0.5, [-1]),
        single("Pad", [5], [-1, 3], mode="reflect"),
        single("Reshape", [2, 3], [3, 2], allowzero=1),
        single("Flatten", [2, 3, 2], axis=-1),
        single("Dropout", [3], 0.5, False),
        single("Add", [1, 3], np.zeros((2, 1))),
        single("Conv", [1, 1, 4], np.ones((1, 1, 1)), strides=[2], auto_pad="SAME_LOWER"),
    ],
    ids=lambda proto: proto.graph.node[0].op_type,
)
def test_corner_cases_match_onnxruntime(proto):
    assert_matches_onnxruntime(proto)


def test_several_inputs_and_outputs_in_float64():
    net = Net(dtype=np.float64, a=[2, 3], b=[], c=["batch", 3])
    quotient = net.add("Div", net.add("Gemm", "a", "c", "b", alpha=0.1, transB=1), "b")
    sizes = net.add("Div", net.add("Neg", net.add("Shape", "a", start=-1)), [2])  # -3 / 2 is -1
    moved = net.add("Reshape", net.add("Transpose", "a"), sizes)
    assert_matches_onnxruntime(net.proto(quotient, moved, net.add("Neg", [0.1])), tolerance=1e-12)


def test_no_float_is_rounded_while_lowering():
    net = Net(dtype=np.float64, x=[1, 1])
    y = net.add("Gemm", "x", net.add("Mul", [[0.1]], [[0.7]]), [0.3], alpha=0.1, beta=0.3)
    y = net.add("Add", net.add("Add", net.add("MatMul", y, [[0.9]]), [1e-30]), [1.0])
    net.add("LeakyRelu", net.add("Div", y, [-3.0]), alpha=1e-20)
    f, (alpha, beta, leak) = Fraction, map(Fraction, np.float32([0.1, 0.3, 1e-20]).tolist())
    wanted = ((alpha * f(0.1) * f(0.7) / 7 + beta * f(0.3)) * f(0.9) + f(1e-30) + 1) / -3 * leak
    assert exact_value(lowered(as_model(net.proto())), [f(1, 7)]) == [wanted]


def test_a_layer_read_twice_takes_each_bias_apart():
    net = Net(x=[1, 2])
    y = net.add("MatMul", "x", np.ones((2, 2)))
    assert_matches_onnxruntime(net.proto(y, net.add("Add", [1.0, 2.0], y), net.add("Sub", [1.0, 2.0], y)))


def test_a_constant_becomes_a_bias_only_if_it_meets_each_output_once():
    net = Net(x=[1, 2])
    y = net.add("MatMul", "x", [[1.0, 2.0], [3.0, 5.0]])
    repeated = net.add("Add", net.add("Gather", y, [0, 0], axis=1), [1.0, 2.0])
    assert_matches_onnxruntime(net.proto(repeated, net.add("Add", y, [[1.0], [2.0]])))


def test_computed_indices_and_bounds():
    net = Net(low=[], x=[9])
    y = net.add("Clip", "x", "low")
    net.add("Gather", y, net.add("Sub", net.add("Add", [3], [4]), [2]))
    assert_matches_onnxruntime(net.proto(y, net.nodes[-1].output[0]))


def test_a_function_sees_no_element_that_was_sliced_away():
    net = Net(x=[2])
    net.add("Div", 1.0, net.add("Slice", "x", [1], [2]))
    assert exact_value(lowered(as_model(net.proto())), [Fraction(0), Fraction(4)]) == [Fraction(1, 4)]


def test_the_graph_is_lean():
    rng, net = np.random.default_rng(0), Net(x=[1, 4, 4, 2])
    y = net.add("Transpose", net.add("Sub", "x", 0.0), perm=[0, 3, 1, 2])
    y = net.add("Relu", net.add("Conv", y, rng.normal(size=(3, 2, 1, 1)), rng.normal(size=3)))
    y = net.add("Add", y, net.add("Conv", y, rng.normal(size=(3, 3, 3, 3)), pads=[1] * 4))
    net.add("Add", net.add("MatMul", net.add("Flatten", y), rng.normal(size=(48, 2))), rng.normal(size=2))
    kinds = [type(node).__name__ for node in ancestors([lowered(as_model(net.proto()))])]
    assert kinds == ["Input", "Linear", "Apply", "Linear", "Sum", "Linear"]
    assert_matches_onnxruntime(net.proto())


def test_neurons_are_numbered_as_documented():
    """Certificates rely on this order: channels last after a convolution, and a pool's places before its outputs."""
    net = Net(x=[1, 1, 4])
    y = net.add("Relu", net.add("Conv", "x", [[[1.0]], [[10.0]]]))
    net.add("MaxPool", y, kernel_shape=[4])
    relus = [node for node in ancestors([lowered(as_model(net.proto()))]) if type(node).__name__ == "Apply"]
    neurons = [exact_value(node.args[0], list(map(Fraction, (1, 2, 4, 8)))).tolist() for node in relus]
    assert neurons == [[1, 10, 2, 20, 4, 40, 8, 80], [-3, -30, -6, -60], [-4, -40]]


class Exported(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.ReLU6(), nn.BatchNorm2d(4), nn.MaxPool2d(2))
        self.block = nn.Sequential(nn.Conv2d(4, 4, 3, padding=2, dilation=2, groups=2), nn.LeakyReLU())
        self.head = nn.Sequential(nn.Linear(4, 3), nn.Tanh(), nn.Dropout(), nn.Flatten(), nn.Linear(12, 5))
        self.pool = nn.AvgPool2d(2)
        nn.init.normal_(self.stem[2].running_mean)

    def forward(self, x):
        y = self.stem((x - 0.5) / 0.25)
        y = self.pool(y + self.block(y))
        y = self.head(y.view(y.size(0), 4, -1).permute(0, 2, 1))
        return torch.cat([y[:, 1:].sigmoid(), -y[:, 0].unsqueeze(1).clamp(min=-0.1)], 1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_what_torch_exports(tmp_path, dynamo):
    torch.manual_seed(0)
    module, x = Exported().eval(), torch.rand(2, 2, 8, 8)
    batch = {"dynamic_shapes": [{0: "batch"}]} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(module, (x,), tmp_path / "m.onnx", input_names=["x"], dynamo=dynamo, verbose=False, **batch)
    bounds = enclosure(read_model(tmp_path / "m.onnx"), x[0].numpy().ravel())
    np.testing.assert_allclose(bounds.midpoint(), module(x)[0].detach(), atol=1e-5)


def test_competition_models_match_onnxruntime(shared):
    paths = [path for path in shared.glob("vnncomp2021/**/*.onnx") if "ACAS" not in path.name or "1_1" in path.name]
    assert paths
    for path in paths:
        assert_matches_onnxruntime(onnx.load(path), tolerance=1e-3)
