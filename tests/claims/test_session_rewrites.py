"""Rewrites by which a default onnxruntime session computes something else: each is charged, or the model is refused."""

import numpy as np
import pytest

from default_sessions import assert_covered, bounds_at, layer_normalization, optimized_operators, run_session
from onnx_comparison import untyped
from onnx_models import Net, as_model
from outward.claims.networks.arithmetic import build
from outward.claims.networks.lowering import Lowering
from outward.claims.networks.session_faults import require_none
from outward.errors import InputError


def transposed(add, x):
    return add("Transpose", x, perm=[1, 0])


DISGUISES = {
    "times one": lambda add, w: add("MatMul", "x", add("Mul", w, 1.0)),
    "plus zero": lambda add, w: add("MatMul", "x", add("Add", w, 0.0)),
    "weights transposed twice": lambda add, w: add("Gemm", "x", transposed(add, w), transB=1),
    "input transposed twice": lambda add, w: add("Gemm", transposed(add, "x"), w, transA=1),
    "all transposed": lambda add, w: transposed(add, add("Gemm", w, "x", transA=1, transB=1)),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_product_that_a_session_quantizes_once_it_has_tidied_the_graph(disguise):
    rng, net = np.random.default_rng(0), Net(21, x=[3, 32])
    weights = net.add("DequantizeLinear", rng.integers(-100, 100, (32, 16)).astype(np.int8), 0.1, np.int8(0))
    net.add("Neg", DISGUISES[disguise](net.add, weights))
    x = rng.normal(size=96)
    assert "MatMulNBits" in optimized_operators(net.proto(), x)
    assert_covered(net.proto(), x)


@pytest.mark.parametrize("residual", [False, True])
def test_a_large_addend_may_absorb_a_product_with_dequantized_weights(residual):
    """A session keeps weights of 16 bits as floats, and starts their sum from the addend."""
    terms, net = 32768, Net(21, x=[2, 32768], skip=[2, 16])
    weights = net.add("DequantizeLinear", np.full((terms, 16), 2**14, np.int16), 0.95 / 2**24, np.int16(0))
    net.add("Neg", net.add("Add", net.add("MatMul", "x", weights), "skip" if residual else np.full(16, 2.0**24)))
    x = np.append(np.ones(2 * terms), np.full(32, 2.0**24))
    assert abs(run_session(net.proto(), x) - run_session(net.proto(), x, optimized=False)).min() > 20
    assert_covered(net.proto(), x)


def assert_misread_and_refused(proto, x):
    """The session departs from the file's meaning, which is still read over the reals."""
    assert abs(run_session(proto, x) - bounds_at(proto, x, "real").midpoint()).max() > 0.01
    with pytest.raises(InputError, match="onnxruntime may take these nodes for"):
        build(as_model(proto), "float32", "optimizing")


def test_a_normalization_with_the_exponent_zero():
    net = Net(17, x=[2, 8])
    net.add("Neg", layer_normalization(net, "x", 0.0))
    assert_misread_and_refused(net.proto(), np.arange(16))


NODES_THAT_DO_NOTHING = {
    "times one": lambda add, y: add("Mul", 1.0, y),
    "over one": lambda add, y: add("Div", y, 1.0),
    "less zero": lambda add, y: add("Sub", y, 0.0),
    "times what rounds to one": lambda add, y: add("Mul", y, add("Mul", add("Div", 1.0, 3.0), 3.0)),
    "times an element that rounds to one": lambda add, y: add(
        "Mul", y, add("Gather", add("Mul", add("Div", [2.0, 1.0], 3.0), 3.0), 1)
    ),
}


@pytest.mark.parametrize("name", NODES_THAT_DO_NOTHING)
def test_a_node_that_a_session_removes_hides_no_normalization(name):
    for exponent in (4.0, 2.0):
        net = Net(17, x=[2, 8])
        net.add("Neg", layer_normalization(net, "x", exponent, NODES_THAT_DO_NOTHING[name]))
        assert "LayerNormalization" in optimized_operators(net.proto(), np.arange(16))
        if exponent == 4:
            assert_misread_and_refused(net.proto(), np.arange(16))
        elif "rounds" not in name:
            assert_covered(net.proto(), 3000 + np.arange(16) / 7)


@pytest.mark.parametrize("folded", [False, True])
def test_a_sum_with_zero_that_a_session_keeps_completes_a_normalization(folded):
    """It keeps a zero that has more axes than the mean, and fuses before it looks again at one that it has folded."""
    for exponent in (4.0, 2.0):
        net = Net(17, x=[2, 8])
        zero = net.add("Sub", 1.0, 1.0) if folded else np.zeros((1, 1, 1))
        net.add("Neg", layer_normalization(net, "x", exponent, epsilon=zero))
        assert "LayerNormalization" in optimized_operators(net.proto(), np.arange(16))
        if exponent == 4:
            assert_misread_and_refused(net.proto(), np.arange(16))
        elif folded:
            assert np.isfinite(assert_covered(net.proto(), np.arange(16) / 1000).magnitude()).all()
            assert_covered(net.proto(), 3000 + np.arange(16) / 7)


def test_a_root_with_no_sum_under_it_is_no_normalization():
    net = Net(17, x=[2, 8])
    net.add("Div", "x", net.add("Sqrt", net.add("ReduceMean", net.add("Pow", "x", 4.0), axes=[-1])))
    assert_covered(net.proto(), np.arange(16))


def test_a_mask_times_one_is_still_a_mask():
    net = Net(17, x=[1, 4], mask=[1, 4])
    net.add("Softmax", net.add("Add", "x", net.add("Mul", net.add("Sub", 1.0, "mask"), 1.0)))
    with pytest.raises(InputError, match="a mask of integers"):
        build(as_model(net.proto()), "float32", "optimizing")


@pytest.mark.parametrize(("axis", "weight_shape"), [(0, [4]), (1, [4]), (1, [3, 4]), (2, [4])])
def test_a_normalization_of_several_axes_after_a_sum(axis, weight_shape):
    net, x = Net(17, x=[2, 3, 4], skip=[2, 3, 4]), np.random.default_rng(0).normal(size=48)
    net.add("Neg", net.add("LayerNormalization", net.add("Add", "x", "skip"), np.ones(weight_shape), axis=axis))
    (assert_covered if axis + len(weight_shape) == 3 else assert_misread_and_refused)(net.proto(), x)


def normalized_features(before=lambda add, y: y, after=lambda add, y: y):
    """A net, its scores, and a rearranged product on its way to them."""
    rng, net = np.random.default_rng(0), Net(17, x=[4, 4])
    features = net.add("Transpose", before(net.add, net.add("MatMul", "x", rng.normal(size=(4, 4)))), perm=[0, 1])
    moved = net.add("Reshape", after(net.add, features), [4, 4])
    return net, net.add("Neg", net.add("BatchNormalization", moved, *rng.uniform(1, 2, (4, 4)))), features


def test_an_output_between_a_product_and_its_batch_normalization():
    net, scores, features = normalized_features()
    assert_covered(untyped(net.proto(scores)), np.arange(16))
    assert_misread_and_refused(untyped(net.proto(scores, features)), np.arange(16))
    net, scores, features = normalized_features(after=lambda add, y: add("Relu", y))
    net.add("TopK", "x", [1])
    net.nodes[-1].output.append("indices")  # a value that is not lowered
    assert_covered(untyped(net.proto(scores, features)), np.arange(16))


@pytest.mark.parametrize("after", [lambda add, y: add("Mul", y, 1.0), lambda add, y: add("Concat", y, axis=0)])
def test_what_does_nothing_hides_no_output_in_the_layers_that_a_classifier_leaves_out(after):
    net, scores, features = normalized_features(after=after)
    with pytest.raises(InputError, match="no output inside it"):
        require_none(Lowering.alone(as_model(untyped(net.proto(scores, features)))).dataflow())


def test_casts_that_a_session_may_remove_hide_no_output_inside_a_fold():
    net, scores, features = normalized_features(after=lambda add, y: add("Cast", add("Cast", y, to=11), to=1))
    with pytest.raises(InputError, match="no output inside it"):
        build(as_model(untyped(net.proto(scores, features))), "float32", "optimizing")


def test_a_one_among_constants_alone_is_folded_and_hides_nothing():
    net = Net(17, x=[2, 8])
    half = NODES_THAT_DO_NOTHING["times what rounds to one"](net.add, 0.5)
    net.add("Softmax", net.add("Mul", "x", half))
    assert_covered(net.proto(), np.arange(16))


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("name", NODES_THAT_DO_NOTHING)
def test_a_node_that_a_session_removes_hides_no_output_inside_a_fold(name, side):
    net, scores, features = normalized_features(**{side: NODES_THAT_DO_NOTHING[name]})
    assert_misread_and_refused(untyped(net.proto(scores, features)), np.arange(16))


@pytest.mark.parametrize("name", [name for name in NODES_THAT_DO_NOTHING if "rounds" in name])
def test_a_node_that_a_session_removes_hides_no_quantized_product(name):
    rng, net = np.random.default_rng(0), Net(21, x=[3, 32])
    weights = net.add("DequantizeLinear", rng.integers(-100, 100, (32, 16)).astype(np.int8), 0.1, np.int8(0))
    net.add("Neg", net.add("MatMul", "x", NODES_THAT_DO_NOTHING[name](net.add, weights)))
    assert_misread_and_refused(net.proto(), rng.normal(size=96))


def dequantized(add, rng, *shape):
    return add("DequantizeLinear", rng.integers(-100, 100, shape).astype(np.int8), 0.1, np.int8(0))


@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_session_quantizes_a_stored_factor_as_it_does_an_input(disguise):
    rng, net = np.random.default_rng(0), Net(21, x=[3, 16])
    stored = net.tensor(rng.normal(size=(3, 32)))

    def add(op, *inputs, **attributes):
        return net.add(op, *(stored if isinstance(y, str) and y == "x" else y for y in inputs), **attributes)

    net.add("Mul", "x", DISGUISES[disguise](add, dequantized(net.add, rng, 32, 16)))
    assert "MatMulNBits" in optimized_operators(net.proto(), np.ones(48))
    assert np.isfinite(assert_covered(net.proto(), np.ones(48)).magnitude()).all()


def test_a_session_may_quantize_one_of_two_dequantized_factors_again():
    rng, net = np.random.default_rng(0), Net(21, x=[3, 16])
    left = net.add(
        "DequantizeLinear", rng.integers(-100, 100, (32, 3)).astype(np.int8), rng.uniform(0.1, 1, 32), axis=0
    )
    net.add("Mul", "x", net.add("MatMul", net.add("Transpose", left), dequantized(net.add, rng, 32, 16)))
    assert "MatMulNBits" in optimized_operators(net.proto(), np.ones(48))
    with pytest.raises(InputError, match="both factors are dequantized"):
        build(as_model(net.proto()), "float32", "optimizing")


@pytest.mark.parametrize("between", [lambda add, w: w, lambda add, w: add("Identity", w)])
def test_a_session_merges_two_quantizations_of_one_weight(between):
    net = Net(21, x=[16])

    def quantized(w, scale):
        return net.add("DequantizeLinear", net.add("QuantizeLinear", w, scale, np.int8(0)), scale, np.int8(0))

    once = quantized(np.linspace(-1, 1, 16), 0.3)
    assert_covered(net.proto(once), np.zeros(16))
    net.add("Add", "x", quantized(between(net.add, once), 0.02))
    merged, plain = (run_session(net.proto(), np.zeros(16), optimized) for optimized in (True, False))
    assert abs(merged - plain).max() > 0.01
    with pytest.raises(InputError, match="quantized twice"):
        build(as_model(net.proto()), "float32", "optimizing")
