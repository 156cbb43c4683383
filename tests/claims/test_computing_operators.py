"""Functions, conditions, softmax, normalisations and recurrences: their real values, and their float32 errors."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper
from torch.nn import functional

from default_sessions import F, assert_covered, assert_narrow, bounds_at, run_session
from onnx_models import Net, as_model, single
from outward.claims.networks.arithmetic import build
from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.enclosures.exact import exact_value
from outward.kernel.graph.nodes import Apply, ancestors
from outward.kernel.proof.points import bounds_on, tight_bounds_on

SEEDS = st.integers(0, 10**6)
MAGNITUDES = np.concatenate(
    [np.arange(0, 0x7F800000, 999_983, dtype=np.uint32).view(F), np.linspace(0, 20, 2001, dtype=F)]
)
SWEEP = np.concatenate([MAGNITUDES, -MAGNITUDES])
NATIVE = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Reciprocal Round Sign Sin Sinh Sqrt Tan"
FUNCTIONAL = "Celu Elu Gelu HardSwish Mish Selu Softsign"
UNARY = [(op, (), {}, getattr(torch, op.lower())) for op in NATIVE.split()]
UNARY += [(op, (), {}, getattr(functional, op.lower())) for op in FUNCTIONAL.split()]
UNARY += [("Elu", (), {"alpha": a}, partial(functional.elu, alpha=a)) for a in (0.25, 3.0, -0.5)]
UNARY += [
    ("Pow", (p,), {}, partial(torch.pow, exponent=p)) for p in (2.0, 3, 7.0, -1.0, -2.0, 0.5, -0.5, 1.5, 0.375, 0.0)
]
UNARY += [
    ("Celu", (), {"alpha": 2.5}, partial(functional.celu, alpha=2.5)),
    ("Gelu", (), {"approximate": "tanh"}, partial(functional.gelu, approximate="tanh")),
    ("HardSigmoid", (), {"alpha": 0.375, "beta": 0.25}, lambda x: (0.375 * x + 0.25).clamp(0, 1)),
    ("Max", (0.5, -np.inf), {}, lambda x: x.clamp(min=0.5)),
    ("Mean", (1.0, "x"), {}, lambda x: (x + 1 + x) / 3),
    ("Min", (0.0, 1.0), {}, lambda x: x.clamp(max=0)),
    ("PRelu", (-1.5,), {}, lambda x: torch.where(x > 0, x, -1.5 * x)),
    ("Shrink", (), {"bias": 0.5}, lambda x: functional.softshrink(x, 0.5)),
    ("Softplus", (), {}, partial(functional.softplus, threshold=40)),
    ("Sum", (1.0, "x"), {}, lambda x: x + 1 + x),
    ("Swish", (), {"alpha": 1.5}, lambda x: x * torch.sigmoid(1.5 * x)),
    ("ThresholdedRelu", (), {}, lambda x: functional.threshold(x, 1, 0)),
]
each_function = pytest.mark.parametrize(("op", "operands", "attributes", "reference"), UNARY, ids=[c[0] for c in UNARY])


def unary(op, operands, attributes, size):
    return single(op, [size], *operands, opset=24 if op == "Swish" else 20, **attributes)


def assert_real_value(proto, x, wanted, tolerance=1e-11):
    bounds, wanted = bounds_at(proto, x, "real"), np.asarray(wanted).ravel()
    assert np.allclose(bounds.lo, wanted, tolerance, tolerance) and np.allclose(bounds.hi, wanted, tolerance, tolerance)


@each_function
def test_a_function_has_its_real_value(op, operands, attributes, reference):
    x = np.arange(-6.25, 6.3, 0.125)
    x = x[x % 1 != 0.5] if op == "Round" else x  # intervals leave a tie open
    x = x[reference(torch.tensor(x)).isfinite().numpy() & (np.abs(x) != 1) & (x != 0)]
    tolerance = 1e-7 if op == "Selu" else 1e-11  # ONNX's constants are float32
    assert_real_value(unary(op, operands, attributes, len(x)), x, reference(torch.tensor(x)), tolerance)


@each_function
def test_the_assumed_error_covers_both_runtimes_twice_over(op, operands, attributes, reference):
    proto = unary(op, operands, attributes, len(SWEEP))
    bounds = assert_covered(proto, SWEEP, reference(torch.tensor(SWEEP)))
    exact = reference(torch.tensor(SWEEP).double()).numpy()
    usual = np.isfinite(exact) & (np.abs(SWEEP) > 1e-3) & (np.abs(SWEEP) < 20) & (np.abs(np.abs(SWEEP) - 1) > 1e-3)
    assert_narrow(bounds[usual & (SWEEP % 0.5 != 0)], 2e-4 if op == "Mish" else 1e-4)  # 4E·20, each way
    if op not in ("HardSigmoid", "Mean", "PRelu", "Shrink", "Sum"):  # their bounds are derived, and can be met
        for y in (run_session(proto, SWEEP), reference(torch.tensor(SWEEP)).numpy()):
            assert not (np.abs(y - exact) > (bounds.hi - bounds.lo) / 4)[usual].any()


def test_round_takes_a_tie_to_the_even_side():
    x = np.arange(-9, 10) / 2
    rounded = exact_value(build(as_model(single("Round", [19])), "real"), list(map(Fraction, x)))
    assert rounded.tolist() == x.round().tolist()


def test_powers_with_several_or_computed_exponents():
    x = np.array([-2.0, 3.0, -0.5, 4.0])
    assert_real_value(single("Pow", [4], np.array([3, 2, -1, 0.5])), x, [-8, 9, -2, 2])
    assert_real_value(single("Pow", [4], np.array([[2], [3]])), x, [x**2, x**3])
    net = Net(x=[4])
    net.add("Pow", 10000.0, "x")
    assert_real_value(net.proto(), x, 10000**x)
    assert_narrow(assert_covered(net.proto(), x), 1e-4)


CONDITIONS = {
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Equal": np.equal,
}


@pytest.mark.parametrize("comparison", CONDITIONS)
@pytest.mark.parametrize("logic", ["And", "Or", "Xor"])
def test_where_on_a_computed_condition(comparison, logic):
    x, y = (axis.ravel() for axis in np.meshgrid([-1, 0, 1e-42, 0.5, 2], [-1, 0, 0.5, 2]))
    net = Net(x=[20], y=[20])
    condition = net.add(logic, net.add(comparison, "x", "y"), net.add("Not", net.add("Less", "x", 0.5)))
    net.add("Where", condition, "y", np.full(20, 7.0))
    met = getattr(np, f"logical_{logic.lower()}")(CONDITIONS[comparison](x, y), x >= 0.5)
    assert_real_value(net.proto(), [x, y], np.where(met, y, 7))
    flushed = getattr(np, f"logical_{logic.lower()}")(CONDITIONS[comparison](x.round(9), y), x >= 0.5)
    assert_covered(net.proto(), [x, y], np.where(flushed, y, 7))


def test_an_undecided_where_stays_between_its_branches():
    net = Net(x=[1])
    net.add("Where", net.add("Greater", "x", 0.0), 5.0, 6.0)
    bounds = bounds_at(net.proto(), [0], "real", radius=1)
    assert 4.999 < bounds.lo <= 5 and 6 <= bounds.hi < 6.001


def test_the_root_of_a_sum_of_squares_is_defined_at_zero():
    net = Net(x=[1, 3])
    root = net.add("Sqrt", net.add("Add", net.add("ReduceSum", net.add("Mul", "x", "x")), 1e-8))
    net.add("Div", "x", root)
    assert np.isfinite(bounds_at(net.proto(), [0, 0, 0], radius=1).magnitude()).all()
    assert_covered(net.proto(), [0, 1e-30, 0])


@given(
    SEEDS, st.sampled_from([1, 3, 200]), st.sampled_from([0.01, 1, 40, 1e6]), st.sampled_from([0, 1e5]), st.booleans()
)
def test_softmax(seed, length, spread, offset, logarithm):
    x = (np.random.default_rng(seed).normal(size=(length, 2)) * spread + offset).astype(F)
    proto = single("LogSoftmax" if logarithm else "Softmax", x.shape, axis=0)
    reference = partial(torch.log_softmax if logarithm else torch.softmax, dim=0)
    assert_real_value(proto, x, reference(torch.tensor(x).double()), 1e-8)
    assert_narrow(assert_covered(proto, x, reference(torch.tensor(x))), 2e-4)


def test_softmax_before_opset_13_takes_all_the_last_axes():
    x = np.arange(12.0).reshape(2, 3, 2) / 4
    assert_real_value(single("Softmax", x.shape, opset=11), x, torch.softmax(torch.tensor(x).flatten(1), 1))


def test_a_row_that_is_all_masked_is_refused():
    net = Net(x=[2, 2])
    net.add("Softmax", net.add("Add", "x", np.array([[0.0], [-np.inf]])))
    with pytest.raises(InputError, match="every score"):
        build(as_model(net.proto()), "real")


def normalizations(rng, width):
    """For (2, 4, width): an operator with its parameters, and the same in torch."""
    last, channel = rng.normal(size=(2, width)).astype(F), rng.normal(size=(2, 4)).astype(F)
    epsilon = float(F(1e-5))
    return {
        "LayerNormalization": (last, {}, lambda x, w, b: functional.layer_norm(x, [width], w, b, epsilon)),
        "RMSNormalization": (last[:1], {}, lambda x, w: functional.rms_norm(x, [width], w, epsilon)),
        "GroupNormalization": (channel, {"num_groups": 2}, lambda x, w, b: functional.group_norm(x, 2, w, b, epsilon)),
        "InstanceNormalization": (channel, {}, lambda x, w, b: functional.group_norm(x, 4, w, b, epsilon)),
    }


KINDS = list(normalizations(np.random.default_rng(0), 1))


@given(
    SEEDS,
    st.sampled_from(KINDS),
    st.sampled_from([2, 7, 64]),
    st.sampled_from([1e-20, 1e-3, 1, 1e8]),
    st.sampled_from([0, 3, 100]),
)
def test_normalizations(seed, op, width, spread, offset):
    rng = np.random.default_rng(seed)
    parameters, attributes, reference = normalizations(rng, width)[op]
    x = ((rng.normal(size=(2, 4, width)) + offset) * spread).astype(F)
    proto = single(op, x.shape, *parameters, opset=23, **attributes)
    assert_real_value(proto, x, reference(*(torch.tensor(a).double() for a in (x, *parameters))), 1e-7)
    bounds = assert_covered(proto, x, reference(*map(torch.tensor, (x, *parameters))))
    if width > 2 and offset == 0:
        assert_narrow(bounds, 1e-3)


@pytest.mark.parametrize(("arithmetic", "most"), [("real", 3.88), ("float32", 4.1)])
def test_a_normalized_value_is_bounded_whatever_the_variance(arithmetic, most):
    bounds = bounds_at(single("LayerNormalization", [1, 16], np.ones(16)), np.zeros(16), arithmetic, radius=0.1)
    assert (bounds.hi >= 15**0.5).all() and (bounds.magnitude() < most).all()


@pytest.mark.parametrize("form", ["silu", "mish", "gelu"])
def test_a_written_out_activation_is_one_function(form):
    net, x = Net(x=[5]), np.array([-3, -0.75, 0, 0.5, 4])
    if form == "gelu":
        gate = net.add("Mul", 0.5, net.add("Add", net.add("Erf", net.add("Div", "x", 2**0.5)), 1.0))
    else:
        gate = net.add("Tanh", net.add("Softplus", "x")) if form == "mish" else net.add("Sigmoid", "x")
    net.add("Abs", net.add("Mul", "x", gate))
    varying = [n for n in ancestors([build(as_model(net.proto()), "real")]) if isinstance(n, Apply) and n.varies]
    assert [node.function.name for node in varying] == [form, "abs"]
    assert_real_value(net.proto(), x, getattr(functional, form)(torch.tensor(x)).abs(), 1e-7)
    assert_narrow(assert_covered(net.proto(), x), 1e-4)


def test_a_model_that_format_1_could_state_keeps_its_neurons():
    net = Net(x=[5])
    net.add("Mul", "x", net.add("Sigmoid", "x"))
    nodes = ancestors([build(as_model(net.proto()), "real")])
    assert [node.function.name for node in nodes if isinstance(node, Apply)] == ["sigmoid"]


@given(
    SEEDS,
    st.sampled_from(["RNN", "GRU", "LSTM"]),
    st.sampled_from(["forward", "reverse", "bidirectional"]),
    st.booleans(),
    st.sampled_from([1e-3, 1, 30]),
)
@settings(max_examples=20)
def test_recurrences(seed, op, direction, variant, size):
    """The variant is Relu, linear_before_reset, or peepholes."""
    rng, directions, gates = (
        np.random.default_rng(seed),
        1 + (direction == "bidirectional"),
        {"RNN": 1, "GRU": 3, "LSTM": 4}[op],
    )
    shapes = [(gates * 5, 3), (gates * 5, 5), (gates * 10,), None, (2, 5)] + [(2, 5), (15,) if variant else None] * (
        op == "LSTM"
    )
    attributes = (
        {"RNN": {"activations": ["Relu"] * directions}, "GRU": {"linear_before_reset": 1}}.get(op, {})
        if variant
        else {}
    )
    net, outputs = Net(x=[3, 2, 3]), ["all", "hidden", "cell"][: 2 + (op == "LSTM")]
    inputs = [net.tensor(shape and rng.normal(size=(directions, *shape)) / 2) for shape in shapes]
    net.nodes.append(helper.make_node(op, ["x", *inputs], outputs, direction=direction, hidden_size=5, **attributes))
    proto, x = net.proto(*outputs), rng.normal(size=18) * size
    assert_narrow(assert_covered(proto, x), 3e-3)
    assert_real_value(proto, x, run_session(proto, x), 1e-4)


@given(SEEDS, st.sampled_from([None, "optimizing"]))
def test_a_product_of_two_computed_stacks(seed, runtime):
    rng, net = np.random.default_rng(seed), Net(x=[2, 1, 3, 40], y=[3, 40, 2])
    net.add("Abs", net.add("MatMul", "x", "y"))
    x, y = rng.normal(size=(2, 1, 3, 40)).astype(F), rng.normal(size=(3, 40, 2)).astype(F)
    point = np.concatenate([x.ravel(), y.ravel()])
    assert_real_value(net.proto(), point, np.abs(x.astype(float) @ y))
    bounds, executed = bounds_at(net.proto(), point, runtime=runtime), run_session(net.proto(), point)
    assert (bounds.lo <= executed).all() and (executed <= bounds.hi).all()
    assert_narrow(bounds, 1e-3)


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_an_attention_layer_of_128_tokens_and_12_heads_fits(arithmetic):
    rng, net = np.random.default_rng(0), Net(x=[1, 128, 768])

    def dense(x):
        return net.add("Add", net.add("MatMul", x, rng.normal(size=(768, 768)) / 40), rng.normal(size=768))

    def heads(order):
        return net.add("Transpose", net.add("Reshape", dense("x"), [1, 128, 12, 64]), perm=order)

    scores = net.add(
        "MatMul", net.add("Mul", heads([0, 2, 1, 3]), 8**-0.5), net.add("Mul", heads([0, 2, 3, 1]), 8**-0.5)
    )
    weights = net.add("Softmax", net.add("Add", scores, np.where(np.tri(128), 0, -np.inf)))
    mixed = net.add("Transpose", net.add("MatMul", weights, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    net.add("LayerNormalization", net.add("Add", dense(net.add("Reshape", mixed, [1, 128, 768])), "x"), np.ones(768))
    y = build(as_model(net.proto()), arithmetic, "optimizing" if arithmetic == "float32" else None)
    assert y.size == 128 * 768 and sum(node.size for node in y.graph.nodes) < 2**24


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_linear_bounds_hold_through_a_transformer_block(arithmetic):
    rng, net = np.random.default_rng(0), Net(20, x=[4, 6])
    x = net.add("LayerNormalization", "x", np.ones(6))
    scores = net.add("MatMul", x, net.add("Transpose", net.add("MatMul", x, rng.normal(size=(6, 6)) / 4)))
    weights = net.add("Softmax", net.add("Add", scores, np.where(np.tri(4), 0, -np.inf)))
    y = net.add("Gelu", net.add("Add", net.add("MatMul", weights, x), "x"))
    net.add("Where", net.add("Greater", y, 0.3), y, net.add("Neg", y))
    proto, centre = net.proto(), rng.normal(size=24).astype(F).astype(float)
    output = build(as_model(proto), arithmetic, "optimizing" if arithmetic == "float32" else None)
    box = Interval(centre[None] - 2.0**-8, centre[None] + 2.0**-8)
    linear, plain = tight_bounds_on(output, box)[0], bounds_on(output, box)[0]
    for corner in rng.choice([-0.99, 0.99], (20, 24)):
        executed = run_session(proto, centre + corner * 2.0**-8)
        assert (linear.lo <= executed).all() and (executed <= linear.hi).all()
    assert np.median((linear.hi - linear.lo) / (plain.hi - plain.lo)) < 0.7
