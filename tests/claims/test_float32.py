"""Every float32 execution lies inside the enclosure, with no tolerance. Tightness is asserted apart."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from hypothesis import given, reject
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from torch.nn import functional

from onnx_models import Net, as_model, enclosure, flat, lowered, mlp, run_onnxruntime, single
from outward.claims.networks.float32 import ACTIVATION_ERROR, LARGEST, TINY
from outward.errors import InputError
from outward.kernel.graph.nodes import Noise, ancestors
from random_networks import RandomNetwork

F = np.float32
EDGES = [sign * size for sign in (1, -1) for size in (TINY / 2, TINY, 2.0**-70, 1 + 2.0**-23, 2.0**24, 2.0**126)]
FLOATS = st.floats(-4, 4, width=32) | st.floats(-LARGEST, LARGEST, width=32) | st.sampled_from(EDGES)


def floats(*shape):
    return arrays(F, shape, elements=FLOATS)


@contextmanager
def flushing(on):
    """Flush-to-zero and denormals-are-zero in this thread, where onnxruntime and numpy run too."""
    torch.set_flush_denormal(on)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def assert_encloses(proto, x, *executions):
    """onnxruntime and each execution, with and without flushing. Unknown bounds claim nothing."""
    x = np.asarray(x, F).ravel()
    bounds = enclosure(as_model(proto), x, "float32")
    known = ~(np.isnan(bounds.lo) | np.isnan(bounds.hi))
    for number, execute in enumerate([lambda: flat(run_onnxruntime(proto, x)), *executions]):
        for flush in (False, True):
            with flushing(flush):
                y = np.asarray(execute()).ravel()
            assert y.dtype == F
            inside = (bounds.lo <= y) & (y <= bounds.hi)
            assert inside[known].all(), f"execution {number}, flush {flush}: {y} is outside {bounds}"
    return bounds


@pytest.mark.parametrize("seed", range(100))
def test_ordinary_graphs_have_known_bounds(seed):
    network = RandomNetwork(seed)
    bounds = assert_encloses(network.proto, network.x)
    assert (bounds.hi - bounds.lo < 0.01 * (1 + bounds.magnitude())).all()


@given(st.integers(0, 10**6), st.lists(st.sampled_from([0, 0, -10, 24, 60, -63, -126, -140, 120]), min_size=1))
def test_graphs_at_hostile_scales(seed, exponents):
    try:
        network = RandomNetwork(seed, lambda rng, shape: rng.normal(size=shape) * 2.0 ** rng.choice(exponents, shape))
        lowered(as_model(network.proto), "float32")
    except Fail:  # onnx's shape inference and onnxruntime's kernels disagree on a few windows
        reject()
    except InputError as error:
        assert "too large for a float32 error bound" in str(error)
        reject()
    assert_encloses(network.proto, network.x)


FACTORS = st.sampled_from([1.0, 1.0, 0.0, 0.3, -7.0, 2.0**-100, 2.0**100])


@given(floats(1, 3), floats(3, 2), floats(2), FACTORS, FACTORS)
def test_gemm_with_its_factors_anywhere(x, w, c, alpha, beta):
    a, b = F(alpha), F(beta)
    assert_encloses(
        single("Gemm", [1, 3], w, c, alpha=alpha, beta=beta),
        x,
        lambda: torch.addmm(*map(torch.tensor, (c, x, w)), alpha=alpha, beta=beta),
        lambda: (a * x) @ w + b * c,
        lambda: x @ (a * w) + b * c,
        lambda: sum(a * (x.T * w), b * c),
    )


@given(floats(4), floats(4), st.sampled_from(["Add", "Sub", "Mul", "Div"]), st.booleans())
def test_arithmetic(x, y, op, stored):
    y = np.where(y == 0, F(3), y)
    net = Net(x=[4]) if stored else Net(x=[4], y=[4])
    net.add(op, "x", y if stored else "y")
    executions = [lambda: getattr(torch, op.lower())(torch.tensor(x), torch.tensor(y))]
    executions += [lambda: x * (1 / y)] * (op == "Div")
    assert_encloses(net.proto(), x if stored else [x, y], *executions)


@given(floats(1, 1, 2), floats(4, 1), st.sampled_from([2.0**-17, 2.0**-90]))
def test_batch_normalization_by_every_formula(x, parameters, epsilon):
    weight, bias, mean, variance = *parameters[:3], abs(parameters[3])
    proto = single("BatchNormalization", x.shape, weight, bias, mean, variance, epsilon=epsilon)

    def root():
        return np.sqrt(variance + F(epsilon))

    try:
        assert_encloses(
            proto,
            x,
            lambda: functional.batch_norm(*map(torch.tensor, (x, mean, variance, weight, bias)), eps=epsilon),
            lambda: (x - mean) / root() * weight + bias,
            lambda: (x - mean) * weight * (1 / root()) + bias,
            lambda: x * (weight / root()) + (bias - mean * (weight / root())),
        )
    except InputError as error:
        assert "too large for a float32 error bound" in str(error)


@given(floats(1, 2, 3, 3), floats(2, 2, 2, 2), floats(2))
def test_a_convolutional_network_in_torch(x, w, bias):
    net = Net(x=x.shape)
    y = net.add("LeakyRelu", net.add("Conv", "x", w, bias, pads=[1] * 4), alpha=0.25)
    net.add("GlobalAveragePool", net.add("MaxPool", y, kernel_shape=[2, 2]))

    def execute():
        y = functional.leaky_relu(functional.conv2d(*map(torch.tensor, (x, w, bias)), padding=1), 0.25)
        return functional.adaptive_avg_pool2d(functional.max_pool2d(y, 2, 1), 1)

    assert_encloses(net.proto(), x, execute)


@pytest.mark.parametrize(("op", "exact"), [("Sigmoid", torch.sigmoid), ("Tanh", torch.tanh)])
def test_the_activation_error_covers_both_runtimes_twice_over(op, exact):
    x = np.concatenate([np.arange(0, 0x7F800000, 9973, dtype=np.uint32).view(F), np.linspace(0, 20, 10**5, dtype=F)])
    x = np.concatenate([x, -x])
    wanted = exact(torch.tensor(x, dtype=torch.float64)).numpy()
    for y in (flat(run_onnxruntime(single(op, x.shape), x)), exact(torch.tensor(x)).numpy()):
        assert np.abs(y - wanted).max() < ACTIVATION_ERROR / 2


def test_the_worst_order_of_a_sum_nearly_meets_the_bound():
    """Starting from the bias, every term is lost. Runtimes that fuse MatMul and Add may do just that."""
    net, x = Net(x=[1, 500]), np.full(500, 2.0**-24, F)
    net.add("Add", net.add("MatMul", "x", np.ones((500, 1))), [1.0])
    fused = flat(run_onnxruntime(net.proto(), x, optimize=True))
    bounds = assert_encloses(net.proto(), x, lambda: sum(x, F(1)), lambda: fused)
    assert bounds.lo > 1 - 2.0**-23


@pytest.mark.parametrize(("x", "w"), [(TINY / 2, 2.0**120), (2.0**120, TINY / 2)])
@pytest.mark.parametrize("op", ["MatMul", "Mul"])
def test_a_subnormal_factor_may_be_read_as_zero(op, x, w):
    bounds = assert_encloses(single(op, [1, 1], [[w]]), [x])
    assert bounds.lo <= 0 < 2.0**-7 <= bounds.hi < 1


@pytest.mark.parametrize(
    "proto",
    [
        single("MatMul", [1, 3], [[1.0], [1.0], [-1.0]]),
        single("Gemm", [1, 3], np.full((3, 1), 2.0**-9), alpha=4.0),
        single("Gemm", [1, 3], np.ones((3, 1)), alpha=2.0**-9),
        single("Add", [3], "x"),
        single("GlobalAveragePool", [1, 1, 3]),
        single("BatchNormalization", [3, 1], [4.0], [0.0], [0.0], [2.0**20]),
    ],
    ids=lambda proto: proto.graph.node[0].op_type,
)
def test_an_overflow_in_any_order_leaves_nothing_known(proto):
    assert np.isnan(enclosure(as_model(proto), np.full(3, 2.0**127), "float32").hi).all()


def test_one_noise_term_for_each_layer_and_one_for_the_output():
    nodes = ancestors([lowered(as_model(mlp([3, 4, 4, 2]).proto()), "float32")])
    assert sum(isinstance(node, Noise) for node in nodes) == 4


def test_refusals():
    double = Net(dtype=np.float64, x=[1])
    double.add("Relu", "x")
    for proto, arithmetic, cause in [
        (double.proto(), "float32", "needs a float32 model"),
        (double.proto(), "float64", "unknown"),
        (single("LeakyRelu", [1], alpha=TINY / 2), "float32", "subnormal"),
        (single("BatchNormalization", [1, 1], [1.0], [0.0], [0.0], [TINY], epsilon=0.0), "float32", "too small"),
    ]:
        with pytest.raises(InputError, match=cause):
            lowered(as_model(proto), arithmetic)
