"""Each operator has exactly the noise terms that `docs/float32.md` lists.

An execution meets few of the worst cases at once, so containment alone would not miss a term.
"""

from fractions import Fraction

import numpy as np
import pytest

from float32_noise import LARGEST, READ, SLIP, TINY, Term, assert_terms, noise_terms, size, slips
from float32_noise import gamma_above as gamma
from onnx_models import Net, as_model, single
from outward.claims.networks.arithmetic import build
from outward.claims.networks.operators.normalizations import _root_above
from outward.claims.networks.operators.recurrences import _mixture
from outward.claims.networks.operators.tensors import Builder
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import Maximum, Noise, ancestors
from outward.kernel.proof.points import bounds_at

E = Fraction(1, 2**20)
ODD = [Fraction(float(np.float32(0.1 * k + 1.03))) for k in range(8)]  # so that some sums with them round down


def library(relative=0, absolute=0, per_argument=0):
    """The terms of a function whose accuracy is assumed."""
    of_result = Term(relative, absolute + slips(3), LARGEST / 4)
    return [of_result, Term(per_argument, 0, LARGEST / 8)] if per_argument else [of_result]


def rounding(count, gain=1):
    return Term(gamma(count), slips(3, gain))


FUNCTIONS = [
    *[(op, (), {}, library(E)) for op in ("Exp", "Cosh")],
    *[(op, (), {}, library(0, E)) for op in ("Erf", "Atan")],
    *[(op, (), {}, library(E, E)) for op in ("Tan", "Sinh", "Asin", "Acos", "Asinh", "Acosh", "Atanh")],
    *[(op, (), {}, library(0, E, Fraction(1, 2**23))) for op in ("Sin", "Cos")],
    *[(op, (), {}, library(0, 0, 2 * E)) for op in ("Gelu", "HardSwish", "Swish")],
    *[(op, (), {}, [Term(0, E + SLIP)]) for op in ("Sigmoid", "Tanh")],
    *[(op, (), {}, [READ]) for op in ("Floor", "Ceil", "Round", "Sign")],
    ("Log", (), {}, [READ, *library(E, E)]),
    ("Reciprocal", (), {}, [READ, *library(E)]),
    ("Sqrt", (), {}, library(E, Fraction(1, 2**62))),
    ("Mish", (), {}, library(0, 0, 4 * E)),
    ("Softplus", (), {}, library(E, 2 * E)),
    ("Softsign", (), {}, library(0, E, slips(1))),
    ("Pow", (0.0,), {}, library()),
    ("Pow", (0.5,), {}, library(E, Fraction(1, 2**62))),
    ("Pow", (2.5,), {}, library(E)),
    ("Pow", (10.5,), {}, library(gamma(42))),
    ("Pow", (1024.0,), {}, library(gamma(2048))),
    ("Pow", (-20.0,), {}, [READ, *library(gamma(40))]),
    *[("Pow", (p,), {}, [READ, *library(16 * E)]) for p in (0.375, 1025.0, -1025.0, 2 + 2.0**-14, "x")],
    ("Elu", (), {"alpha": 0.25}, library(gamma(4), 2 * E)),
    ("Elu", (), {"alpha": -3.0}, library(gamma(4), 6 * E)),
    ("Celu", (), {"alpha": 2.5}, library() + library(gamma(4), 5 * E)),
    ("Selu", (), {"alpha": 3.0, "gamma": -2.0}, library(gamma(4), 12 * E)),
    ("Selu", (), {"alpha": 0.0, "gamma": 4.0}, library(gamma(4), 8 * E)),
    ("LeakyRelu", (), {"alpha": -8.0}, [rounding(1, 8)]),
    ("PRelu", (0.25,), {}, [READ, rounding(1)]),
    ("PRelu", (TINY / 2,), {}, [READ, READ, rounding(1)]),
    ("HardSigmoid", (), {"alpha": -8.0, "beta": 0.0}, [rounding(2, 8)]),
    *[("HardSigmoid", (), {"beta": -float(b)}, [Term(gamma(2), 2 * b * gamma(2) + slips(3))]) for b in ODD],
    ("Softmax", (), {}, [Term(gamma(166), Fraction(1, 2**120))]),
    ("LogSoftmax", (), {}, [Term(gamma(20), 2 * gamma(166))]),
    ("ReduceProd", (), {}, [Term(12 * SLIP, 0, LARGEST / 2), rounding(2)]),
    ("ReduceMean", (), {}, [Term(gamma(5), slips(20, 4), LARGEST / 2)]),
    ("Mul", ("x",), {}, [READ, rounding(1)]),
    ("Sum", ("x",), {}, [Term(gamma(2), slips(3), LARGEST / 8)] * 2),
    ("Div", ("x",), {}, [READ, READ, READ, rounding(2)]),
    ("Mean", ("x", "x"), {}, [*[Term(gamma(5), slips(3), LARGEST / 12)] * 3, rounding(0, 3)]),
    ("Sum", ("x", "x"), {}, [Term(gamma(5), slips(3), LARGEST / 12)] * 3),
    *[(op, (), {}, []) for op in ("Abs", "Neg", "Relu", "ReduceMax", "ReduceMin")],
]


@pytest.mark.parametrize(("op", "operands", "attributes", "terms"), FUNCTIONS, ids=[row[0] for row in FUNCTIONS])
def test_the_terms_of_a_function(op, operands, attributes, terms):
    assert_terms(noise_terms(single(op, [3], *operands, opset=24, **attributes)), terms)


SIDE = Term(0, slips(2), 2 * LARGEST)


@pytest.mark.parametrize(
    ("other", "terms"), [("y", [SIDE]), ([1.0, TINY], [SIDE]), ([0.0, 1.0], [SIDE]), ([-2 * TINY, 1.0], [])]
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_comparison_may_slip_unless_one_side_is_normal(other, terms, order):
    net = Net(x=[2], y=[2])
    less = net.add("Less", *["x", other][::order])
    net.add("Cast", net.add("Equal", less, net.add("Not", less)), to=1)  # truth values never slip
    assert_terms(noise_terms(net.proto()), terms)


@pytest.mark.parametrize("length", range(2, 10))
@pytest.mark.parametrize("op", ["LayerNormalization", "RMSNormalization"])
@pytest.mark.parametrize("stored", [True, False])
def test_the_terms_of_a_normalization(op, length, stored):
    net, epsilon = Net(23, x=[1, length], w=[length]), ODD[length - 2] * stored
    net.add(op, "x", np.full(length, -(2.0**20)) if stored else "w", epsilon=float(epsilon))
    e = gamma(length + 2 * int(np.log2(length)) + 10)
    of_mean = Term(e / length if op[0] == "L" else 0, slips(length + 2), 2**40)
    of_variance = [Term(5 * e), Term(5 * e, epsilon * gamma(2) + slips(4 * length + 8))]
    of_values = [size(LARGEST), size(LARGEST), size(2**30), Term(gamma(40), Fraction(1, 2**48))]
    of_parameters = [Term(0, 0, 2**20)] * (not stored) + [Term(gamma(3), Fraction(1, 2**48), LARGEST / 4)]
    assert_terms(noise_terms(net.proto()), [of_mean, *of_variance, *of_values, *of_parameters])


@pytest.mark.parametrize(("alpha", "slips_grow", "limit"), [(None, 1, 2), (0.0, 1, 2), (0.25, 4, 2), (-8.0, 1, 16)])
def test_node_by_node_a_product_of_two_computed_matrices(alpha, slips_grow, limit):
    net = Net(x=[1, 3], y=[3, 1])
    net.add("Abs", net.add("MatMul", "x", "y") if alpha is None else net.add("Gemm", "x", "y", alpha=alpha))
    total = Term(gamma(5), slips(20, slips_grow), LARGEST / limit)
    assert_terms(noise_terms(net.proto(), None)[-5:], [READ, READ, size(LARGEST), size(LARGEST), total])


def test_node_by_node_a_sum_of_three():
    assert_terms(noise_terms(single("Sum", [1], "x", "x"), None), [Term(gamma(5), slips(3), LARGEST / 6)] * 3)


U = Fraction(1, 2**24)


def resampled(error, roundings, gain=1):
    return Term((error * U + gamma(roundings)) * gain, Fraction(1, 2**90), LARGEST / (4 if gain == 1 else 8))


@pytest.mark.parametrize(
    ("shape", "scales", "attributes", "terms"),
    [
        ([2], [2.0], {}, [resampled(8, 4)]),
        ([2], [2.0], {"mode": "cubic"}, [resampled(512, 6)]),
        ([2, 2], [2.0, 2.0], {}, [Term(1, 0, LARGEST / 4), resampled(16, 8)]),
        ([2], [1.5], {"coordinate_transformation_mode": "asymmetric"}, [resampled(136, 5, 1 + 136 * U)]),
        ([2], [2.0], {"coordinate_transformation_mode": "align_corners"}, [resampled(136, 5, 1 + 136 * U)]),
        (
            [2],
            [2.0],
            {"mode": "cubic", "coordinate_transformation_mode": "asymmetric"},
            [resampled(512, 6, 1 + 512 * U)],
        ),
        ([4], [0.5], {"antialias": 1}, [resampled(40, 6)]),
        ([2], [2.0], {"exclude_outside": 1}, [resampled(96, 4, 1 + 96 * U)]),
    ],
)
def test_the_terms_of_a_resize(shape, scales, attributes, terms):
    assert_terms(noise_terms(single("Resize", shape, None, scales, **{"mode": "linear"} | attributes)), terms)


@pytest.mark.parametrize(
    ("norm", "arithmetic", "count"), [("L2", "float32", 2), ("L1", "float32", 0), ("L2", "real", 0)]
)
def test_a_normalizer_takes_the_root_of_a_square(norm, arithmetic, count):
    y = build(as_model(single("Normalizer", [1, 2], norm=norm, domain="ai.onnx.ml")), arithmetic)
    own = [n for n in ancestors([y]) if isinstance(n, Noise) and n.absolute == 2.0**-62 and n.relative >= gamma(2)]
    assert len(own) == count


@pytest.mark.parametrize("point", [(-2, 3, -0.5), (3, -2, 0.25), (0, 0, 0), (5, 0, 0)])
def test_the_mixture_of_a_gru(point):
    (new, old, update), graph = map(Fraction, point), Graph(3)
    bounds = bounds_at(
        _mixture(Builder(graph, "float32", True, None), *graph.elements(graph.input)), (new, old, update)
    )
    noise = (abs(new) + abs(old) + Fraction(1, 2**90)) * (1 + abs(update)) * gamma(4)
    assert noise <= (bounds.hi - bounds.lo) / 2 <= 1.001 * noise
    assert abs(bounds.midpoint() - float((1 - update) * new + update * old)) < 1e-12


@pytest.mark.parametrize(
    ("shapes", "on_left", "attributes", "reach"),
    [
        (([2, 3], [3, 5]), False, {}, 128),
        (([3], [3]), False, {}, 128),
        (([3, 2], [3, 5]), False, {"transA": 1, "alpha": -8.0}, 1024),
        (([2, 3], [3, 5]), False, {"transA": 0, "alpha": 2.0**-9}, 128),
        (([3, 2], [3, 5]), True, {"transA": 1}, 128),
        (([2, 3], [3, 5]), True, {"transA": 1, "transB": 1}, 128),
        (([2, 3], [5, 3]), False, {"transB": 1}, None),
        (([3, 2], [5, 3]), True, {}, None),
    ],
)
def test_a_product_with_dequantized_weights(shapes, on_left, attributes, reach):
    net = Net(21, x=shapes[0])
    weights = net.add("DequantizeLinear", np.ones(shapes[1], np.int8), 0.25)
    net.add("Gemm" if attributes else "MatMul", *["x", weights][:: -1 if on_left else 1], **attributes)
    own = [term for term in noise_terms(net.proto()) if term.limit == LARGEST / 2**16]
    of_input = Term(Fraction(1 / 250), Fraction(1, 2**100), LARGEST / 2**16)
    assert_terms(
        own, [of_input, Term(4 * gamma(11) * reach, reach * of_input.absolute, of_input.limit)] if reach else []
    )


def test_node_by_node_each_factor_is_read_apart_and_a_product_with_1_rounds():
    assert_terms(noise_terms(single("Mul", [1], "x"), None), [READ, READ, rounding(1)])
    assert_terms(noise_terms(single("Mul", [1], 1.0), None), [rounding(1)])


def test_a_normalization_bounds_its_values_and_rounds_its_inverse():
    net = Net(x=[1, 4])
    net.add("LayerNormalization", "x", np.ones(4), epsilon=0.0)
    net.nodes[0].output.extend(["mean", "inverse"])
    assert noise_terms(net.proto("inverse"))[-1] == rounding(40)
    y, e = build(as_model(net.proto()), "float32", "optimizing"), gamma(18)
    least = [node for node in ancestors([y]) if isinstance(node, Maximum)][-2].args[1]
    for mean in (0, 30):
        bound = 2 * (1 + 5 * e) * (1 + 5 * e * mean**2 / 2)
        found = -bounds_at(least, [mean - 1, mean + 1] * 2).lo
        assert (bound * (1 - 1e-12) <= found).all() and (found < bound * (1 + 1e-4)).all()
    assert all(_root_above(n) ** 2 >= n for n in range(9))


@pytest.mark.parametrize(
    ("build_value", "terms"),
    [
        (lambda add: add("Cast", add("Cast", "x", to=11), to=1), [rounding(1)]),
        (lambda add: add("Cast", "x", to=11), []),
        (lambda add: add("Cast", add("Gather", [0, -(2**24)], add("ArgMax", "x")), to=1), [SIDE]),
        (lambda add: add("Cast", add("Gather", [0, -(2**25)], add("ArgMax", "x")), to=1), [SIDE, rounding(1)]),
    ],
)
def test_a_cast_rounds_only_what_float32_may_not_hold(build_value, terms):
    net = Net(x=[2])
    build_value(net.add)
    assert_terms(noise_terms(net.proto()), terms)


def test_rearranged_weights_and_single_rows_are_charged_too():
    for shape, build_product in [
        ([2, 3], lambda add, w: add("Gemm", "x", add("Transpose", w), transB=1)),
        ([2, 3], lambda add, w: add("MatMul", "x", add("Mul", 1.0, w))),
        ([3, 1], lambda add, w: add("MatMul", add("Transpose", w), "x")),
        ([3], lambda add, w: add("MatMul", add("Reshape", w, [1, 3, 3]), "x")),
        ([3], lambda add, w: add("Gemm", "x", w, transA=1)),
    ]:
        net = Net(29, x=shape)
        build_product(net.add, net.add("DequantizeLinear", np.ones((3, 3), np.int8), 0.25))
        assert sum(term.limit == LARGEST / 2**16 for term in noise_terms(net.proto())) == 2
