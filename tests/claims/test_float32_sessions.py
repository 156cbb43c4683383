"""A float32 claim covers what a default onnxruntime session fuses and folds, on graphs built to cancel."""

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from default_sessions import F, assert_covered, assert_narrow, bounds_at, escapes, optimized_operators, run_session
from onnx_models import Net, as_model, flat, single
from outward.claims.networks.arithmetic import build, executions_in_words
from outward.claims.networks.float32 import LARGEST
from outward.claims.networks.float32_chains import later_roundings
from outward.errors import InputError
from outward_trainer.properties.prove import prove
from random_networks import RandomNetwork

CHANNELS = 16  # a whole block of onnxruntime's NCHWc layout
PRODUCTS = ["Conv", "depthwise", "MatMul", "Gemm", "scaled Gemm", "two computed", "stacked"]
STEPS = ["Add", "Sub", "Mul", "Div", "scalar", "folded scalar", "normalization", "residual", "Sum", "branch", "Relu"]


class Chain:
    """A product whose terms cancel, or are each lost beside an addend, followed by what a runtime may fold into it."""

    def __init__(self, seed, product, steps, exponents=(0,)):
        self.rng, self.product, self.exponents = np.random.default_rng(seed), product, exponents
        self.is_image = product in ("Conv", "depthwise")
        self.cancels = bool(self.rng.integers(2))  # a few terms that cancel, or many that a large addend absorbs
        self.shift = 1e-3 if self.cancels else 2.0**24
        self.inputs = CHANNELS if product == "depthwise" else 2 if self.cancels else 2048
        before, after = ([1], [2, 2]) if self.is_image else ([2, 2] if product == "stacked" else [2], [])
        self.shape = [*before, CHANNELS, *after]
        self.net = Net(x=[*before, self.inputs, *after], skip=self.shape)
        x = self.rng.uniform(1, 1.001, self.net.inputs["x"]) * self.size()
        self.x = flat([x, self.rng.uniform(1, 1.1, self.shape) * self.shift])
        y = self.multiplied()
        for step in steps:
            y = self.followed(y, step)
        self.proto = self.net.proto(self.net.add("Identity", y))

    def size(self):
        return 2.0 ** self.rng.choice(self.exponents)

    def weights(self, *shape):
        """The first axis is summed over. A block of terms adds up to less than half a unit of a large addend."""
        signs = np.resize([1, -1] if self.cancels else [2.0**-8], shape[::-1]).T
        return signs * self.rng.uniform(1.01, 1.02, shape) * (1 if self.cancels else 0.95) * self.size()

    def parameter(self, size=1.0):
        return self.rng.uniform(1, 1.02, [CHANNELS, 1, 1] if self.is_image else [CHANNELS]) * size * self.size()

    def multiplied(self):
        add, weights = self.net.add, self.weights(self.inputs, CHANNELS)
        bias = [self.parameter(self.shift).ravel()] * (self.rng.random() < 0.25)
        match self.product:
            case "Conv":
                return add("Conv", "x", weights.T[..., None, None], *bias)
            case "depthwise":
                kernel = self.weights(9, CHANNELS).T.reshape(-1, 1, 3, 3)
                return add("Conv", "x", kernel, *bias, pads=[1] * 4, group=CHANNELS)
            case "Gemm":
                return add("Gemm", "x", weights, *bias)
            case "scaled Gemm":
                return add("Gemm", "x", weights, "skip", alpha=0.7, beta=1.1)
            case "two computed":
                return add("MatMul", add("Mul", "x", 0.7 * self.size()), add("Div", weights, 1.1))
        return add("MatMul", add("Div", "x", 1.1 * self.size()) if bias else "x", weights)

    def followed(self, y, step):
        add, shift = self.net.add, self.shift
        match step:
            case "Add" | "Sub":
                return add(step, y, self.parameter(shift))
            case "Mul" | "Div":
                return add(step, y, self.parameter())
            case "scalar":
                return add("Mul", 1.1 * self.size(), y)
            case "folded scalar":
                return add("Mul", y, add("Div", 1.0, add("Sqrt", 3.0 * self.size())))
            case "normalization":
                sizes = (1, shift, shift, 1)
                return add("BatchNormalization", y, *(self.parameter(size).ravel()[: self.shape[1]] for size in sizes))
            case "residual":
                return add("Add", add("MaxPool", "skip", kernel_shape=[1, 1]) if self.is_image else "skip", y)
            case "Sum":
                return add("Sum", y, "skip")
            case "branch":
                return add("Add", y, self.multiplied())
        return add("Relu", y)


def chains(exponents):
    steps = st.lists(st.sampled_from(STEPS), min_size=1, max_size=4)
    return st.builds(Chain, st.integers(0, 10**6), st.sampled_from(PRODUCTS), steps, exponents)


@given(chains(st.just([0])))
def test_chains_that_cancel(chain):
    assert np.isfinite(assert_covered(chain.proto, chain.x).magnitude()).all()


@given(chains(st.lists(st.sampled_from([0, 0, 20, -20, 38, 60, -70, -126, -140]), min_size=1, max_size=3)))
def test_chains_whose_folded_constants_may_leave_the_range(chain):
    try:
        assert_covered(chain.proto, chain.x)
    except InputError as error:
        assert "float32 error bound" in str(error)
        reject()


@pytest.mark.parametrize(
    ("product", "steps"),
    [
        ("MatMul", ["residual"]),
        ("Gemm", ["Sum"]),
        ("Conv", ["residual"]),
        ("Conv", ["normalization", "Mul", "Mul", "Mul"]),
    ],
)
def test_the_chains_break_a_claim_of_format_1(product, steps):
    """So the tests above can fail."""
    broken = 0
    for seed in range(12):
        chain = Chain(seed, product, steps)
        assert_covered(chain.proto, chain.x)
        broken += escapes(bounds_at(chain.proto, chain.x, runtime=None), run_session(chain.proto, chain.x)).any()
    assert broken


@pytest.mark.parametrize("seed", range(60))
def test_ordinary_graphs(seed):
    network = RandomNetwork(seed)
    assert_narrow(assert_covered(network.proto, network.x), 0.01)


@pytest.mark.parametrize("activation", ["Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Selu", "Softplus", "Tanh"])
@pytest.mark.parametrize("op", ["Conv", "Gemm"])
def test_an_activation_inside_a_product(op, activation):
    shape = [1, CHANNELS, 8, 8] if op == "Conv" else [64, CHANNELS]
    net = Net(x=shape)
    net.add(activation, net.add(op, "x", np.eye(CHANNELS).reshape(CHANNELS, CHANNELS, *[1] * (len(shape) - 2))))
    assert_narrow(assert_covered(net.proto(), np.linspace(-6, 6, 64 * CHANNELS)), 1e-4)


def test_a_folded_weight_may_underflow():
    net = Net(x=[1, 1, 1, 1])
    net.add("Mul", net.add("Mul", net.add("Conv", "x", np.full((1, 1, 1, 1), 2.0**-100)), 2.0**-60), 2.0**80)
    bounds = assert_covered(net.proto(), [2.0**39])
    assert run_session(net.proto(), [2.0**39]) == 0 and bounds.hi >= 2.0**-41


def test_a_moved_scale_may_leave_a_sum_to_overflow():
    net = Net(x=[1, 4])
    net.add("MatMul", net.add("Mul", "x", 2.0**-100), np.ones((4, 1)))
    assert np.isinf(run_session(net.proto(), np.full(4, 2.0**127)))
    assert np.isnan(bounds_at(net.proto(), np.full(4, 2.0**127)).hi)


@given(st.integers(0, 10**6), st.integers(2, 200))
def test_sums_in_their_worst_order_stay_inside_and_come_close(seed, count):
    """The terms of one sign first, after a large one, and each just too small to count; then the other sign."""
    small = F(2.0**-24) * np.random.default_rng(seed).uniform(0.99, 1, count).astype(F)
    x = np.concatenate([[F(1)], small, [F(-1)]])
    result = np.cumsum(x, dtype=F)[-1]
    bounds = assert_covered(single("MatMul", [1, len(x)], np.ones((len(x), 1))), x, result)
    assert result - bounds.lo < (0.02 * count + 5) * 2.0**-24


def test_each_term_is_charged_for_its_own_chain():
    net = Net(x=[1, 2], skip=[1, 2])
    product = net.add("MatMul", "x", np.ones((2, 2)))
    scale = net.add("Sqrt", net.add("Cast", net.add("Shape", "x"), to=1))
    total = net.add("Add", net.add("Transpose", net.add("Div", net.add("Transpose", product), 3.0)), "skip")
    scaled = net.add("Mul", total, scale)
    net.add("Mul", net.add("Add", scaled, 1.0), "x")
    later = later_roundings(as_model(net.proto()))
    assert (later[product], later[total], later[scaled]) == (2 + 2, 1 + 2, 2)


@pytest.mark.parametrize("mask", [-1e4, -1e9, -LARGEST, -np.inf])
@pytest.mark.parametrize("chosen", [False, True])
def test_masked_attention(mask, chosen):
    rng, net, causal = np.random.default_rng(0), Net(x=[2, 6, 8]), np.tri(6, dtype=bool)
    query, key, value = (net.add("MatMul", "x", rng.normal(size=(8, 8))) for _ in range(3))
    scores = net.add("Div", net.add("MatMul", query, net.add("Transpose", key, perm=[0, 2, 1])), 8**0.5)
    scores = net.add("Where", causal, scores, mask) if chosen else net.add("Add", scores, np.where(causal, 0, mask))
    net.add("MatMul", net.add("Softmax", scores), value)
    x = rng.normal(size=96) / 2
    assert_narrow(assert_covered(net.proto(), x), 0.002)
    assert_narrow(real := bounds_at(net.proto(), x, "real"), 1e-10)
    assert np.allclose(real.lo, run_session(net.proto(), x), atol=1e-4)


def normalization(centred=True, exponent=2.0, keepdims=1, swapped="", residual=False, by_inverse=False):
    net = Net(17, x=[1, 8, 8])

    def apply(op, *operands):
        return net.add(op, *(operands[::-1] if op == swapped else operands))

    x = net.add("Add", net.add("Add", net.add("Neg", "x"), np.full(8, 3.3)), net.add("Relu", "x")) if residual else "x"
    deviation = apply("Sub", x, net.add("ReduceMean", x, axes=[-1], keepdims=keepdims)) if centred else x
    variance = net.add("ReduceMean", net.add("Pow", deviation, exponent), axes=[-1], keepdims=keepdims)
    root = net.add("Sqrt", net.add("Add", variance, 1e-5))
    y = net.add("Mul", deviation, net.add("Div", 1.0, root)) if by_inverse else apply("Div", deviation, root)
    y = net.add("Mul", y, np.linspace(1, 2, 8))
    net.add("Add", y, np.ones(8))
    return net.proto()


@given(st.integers(0, 10**6), st.sampled_from([0, 1, 30, 1e4]), st.booleans(), st.booleans())
def test_normalizations_that_a_session_fuses(seed, offset, centred, residual):
    proto, x = (
        normalization(centred, residual=residual, by_inverse=seed % 2),
        np.random.default_rng(seed).normal(size=64) - offset,
    )
    assert any("LayerNormalization" in op for op in optimized_operators(proto, x))
    bounds = assert_covered(proto, x)
    if offset <= 1 and not residual:
        assert_narrow(bounds, 0.002)


@pytest.mark.parametrize(
    "changes",
    [
        {"exponent": 4.0},
        {"exponent": 4.0, "by_inverse": True},
        {"keepdims": 0},
        {"keepdims": 0, "centred": False},
        {"swapped": "Sub"},
        {"swapped": "Div"},
    ],
)
def test_what_a_session_may_mistake_for_a_normalization_is_refused(changes):
    model = as_model(normalization(**changes))
    assert build(model, "real").size == 64
    with pytest.raises(InputError, match="may take these nodes for a normalization"):
        build(model, "float32", "optimizing")


def test_a_computed_padding_mask_is_refused():
    net = Net(x=[2, 2], mask=[2])
    net.add("Softmax", net.add("Add", "x", net.add("Mul", net.add("Sub", 1.0, "mask"), -1e4)))
    with pytest.raises(InputError, match="a mask of integers"):
        build(as_model(net.proto()), "float32", "optimizing")


NEARLY_ONE = st.sampled_from([1.0, 1.0, 1 + 9e-6, 1 - 9e-6])


@given(NEARLY_ONE, NEARLY_ONE, NEARLY_ONE, NEARLY_ONE, st.sampled_from(["erf", "erf, halved last", "tanh"]))
def test_gelu_with_constants_that_a_session_takes_for_its_own(p, q, r, s, form):
    net, x = Net(x=[400]), np.linspace(-9, 9, 400)
    if form == "tanh":
        cubic = net.add("Add", "x", net.add("Mul", net.add("Pow", "x", 3.0), 0.044715 * s))
        curve = net.add("Tanh", net.add("Mul", cubic, (2 / np.pi) ** 0.5 * p))
    else:
        curve = net.add("Erf", net.add("Div", "x", 2**0.5 * p))
    gate = net.add("Add", curve, q)
    if form == "erf, halved last":
        net.add("Mul", net.add("Mul", "x", gate), 0.5 * r)
    else:
        net.add("Mul", net.add("Mul", "x", 0.5 * r), gate)
    proto = net.proto(net.add("Neg", net.nodes[-1].output[0]))
    assert any("Gelu" in op for op in optimized_operators(proto, x))
    assert_narrow(assert_covered(proto, x), 3e-4)


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_padding_before_a_pool(pool):
    net = Net(x=[1, CHANNELS, 4, 4])
    net.add(pool, net.add("Pad", "x", [0, 0, 1, 1, 0, 0, 1, 1]), kernel_shape=[3, 3], pads=[0] * 4)
    assert_narrow(assert_covered(net.proto(), -1 - np.random.default_rng(0).random(16 * CHANNELS)), 1e-5)


def test_the_words_tell_the_two_meanings_apart():
    assert "not about a default onnxruntime session" in executions_in_words("float32", None)
    assert "On a GPU, switch off TF32" in executions_in_words("float32", "optimizing")


@pytest.mark.parametrize("name", ["matmul_residual", "conv_bn_mul"])
def test_the_reported_fusions_do_not_hold(name, shared, tmp_path):
    model, spec = (shared / "reported" / f"{name}.{kind}.gz" for kind in ("onnx", "vnnlib"))
    assert prove(model, spec, tmp_path / "c.json", timeout=2, arithmetic="float32", jobs=1).verdict != "holds"
