"""Each noise term is at least what the table in `proofs/float32.md` derives, in rationals.

An execution meets few of the worst cases at once, so containment alone would not miss a term.
"""

from fractions import Fraction

import numpy as np
import pytest

from float32_noise import LARGEST, SLIP, TINY, gamma
from onnx_models import Net, as_model, lowered, single
from outward.claims.networks import float32
from outward.errors import InputError
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import Noise, ancestors
from outward_trainer.testing.oracle import fractions, mp, real

FACTORS = [1.0, 0.0, *(float(np.float32(sign * size)) for sign in (1, -1) for size in (0.3, 0.7, 7.1, 11.3))]


def assert_covers(total, roundings, slips, limit=LARGEST):
    """`total` is a value plus its noise. `slips` is their number times their gain."""
    noise = total.args[1]
    assert total.signs == (1, 1)
    assert noise.relative >= gamma(roundings) and noise.absolute >= 2 * slips * SLIP and 0 < noise.limit <= limit
    return noise


@pytest.fixture
def x():
    return Graph(3).input


def test_gamma_is_rounded_up():
    assert all(float32.gamma(k) >= gamma(k) for k in (*range(40), 2**23))
    with pytest.raises(InputError, match="too long"):
        float32.gamma(2**23 + 1)


@pytest.mark.parametrize("factor", FACTORS)
def test_single_values(x, factor):
    size = abs(Fraction(factor))
    assert_covers(float32.operand(x, factor), 0, 2 * max(1, 1 / (size or 1)), LARGEST / max(size, 1))
    assert_covers(float32.rounded(x, 2, size), 2, 3 * max(size, 1))
    assert_covers(float32.addend(x, 5, size), 6, 7 * max(size, 1), LARGEST / 2)
    assert float32.activation(x).args[1].absolute >= Fraction(float32.ACTIVATION_ERROR) + SLIP


@pytest.mark.parametrize("factor", [None, *FACTORS])
@pytest.mark.parametrize(("largest", "bias"), [(0.5, None), (-9.0, np.array([-2.0]))])
def test_a_dot_product(x, factor, largest, bias):
    map, size = Matrix(np.array([[largest], [0.0], [-TINY / 2]])), abs(Fraction(factor or 1))
    assert map.magnitudes[2] < TINY  # cached, and not to be carried over
    noise = assert_covers(
        float32.dot(x.graph.linear(x, map, bias), x, map, bias, factor),
        3 + (bias is not None) + 2 * (factor is not None),
        4 * (3 + 2) * max(abs(Fraction(largest)), 1) * max(1, 1 / size),
        LARGEST if factor is None else LARGEST / 2 / max(size, 1),
    )
    assert noise.map.magnitudes[0] >= abs(largest) and noise.map.magnitudes[2] >= TINY * 2**24 > noise.map.magnitudes[1]
    assert noise.offset == (0 if bias is None else 2)


@pytest.mark.parametrize(
    ("values", "factor", "tame"),
    [
        ([0, -TINY, 1 / TINY], 1, True),
        ([1, -2], -3, True),
        ([1, TINY / 2], 4, False),
        ([1, 2 / TINY], 0.25, False),
        ([1, TINY], 0.5, False),
        ([1, 1 / TINY], 2, False),
        ([1, 2], 0, True),
    ],
)
def test_constants_that_need_no_noise(values, factor, tame):
    assert float32.is_tame(np.array(values, float), factor) == tame


def normalized(weight=1.0, bias=0.0, mean=0.0, variance=1.0, epsilon=0.0):
    """Each parameter is that of the middle channel of three."""
    x = Graph(3).input
    parameters = (np.array([usual, own, usual]) for usual, own in ((1, weight), (0, bias), (0, mean), (1.0, variance)))
    return float32.normalized(x, x, np.arange(3), float32.batch_normalization_sizes(*parameters, epsilon)).args[1]


@pytest.mark.parametrize("weight", [0.0, 0.5, -3.0])
@pytest.mark.parametrize(("bias", "mean"), [(0.0, 0.0), (-2.0, 0.0), (0.0, -2.0)])
@pytest.mark.parametrize(("variance", "epsilon"), [(0.0, 2.0**-9), (0.125, 0.25), (7.0, 0.0)])
def test_batch_normalization(weight, bias, mean, variance, epsilon):
    noise, inverse = normalized(weight, bias, mean, variance, epsilon), 1 / mp.sqrt(variance + epsilon)
    gain, scales = max(1, abs(weight)) * max(1, inverse), noise.args[0].args[1].values
    scale = abs(weight) * inverse + gain / 2**60
    assert scale <= float(scales[1]) <= scale * 1.001 and noise.relative >= gamma(11)
    assert float(noise.absolute[1]) >= real(gamma(11)) * (scale * abs(mean) + abs(bias)) + 16 * gain * real(SLIP)
    assert real(Fraction(noise.limit) / min(fractions(scales))) <= real(LARGEST) / 8 / gain


@pytest.mark.parametrize(
    "changes",
    [
        *[{"bias": -1e38}, {"mean": -1e38}, {"variance": 1e38}, {"weight": 1e38}, {"variance": 1e-31}],
        {"variance": 2.0**-100, "epsilon": -(2.0**-160)},
    ],
)
def test_batch_normalization_refuses_what_could_overflow(changes):
    with pytest.raises(InputError, match="for a float32 error bound"):
        normalized(**changes)


def test_a_limit_is_rounded_down(x):
    for factor in range(3, 40):
        assert float32.operand(x, float(factor)).args[1].limit <= LARGEST / factor


def test_batch_normalization_keeps_strictly_within_its_room(monkeypatch):
    monkeypatch.setattr(float32, "_limit", lambda gain, parts: 7.0)
    for weight in np.linspace(0.1, 0.9, 20):
        noise = normalized(weight)
        assert noise.limit <= 7 * min(fractions(noise.args[0].args[1].values))
    with pytest.raises(InputError, match="too large"):
        normalized(variance=7.0, epsilon=2.0**-60)


def computed(op, *shapes, **attributes):
    """An operator whose operands are all inputs."""
    net = Net(**{f"x{i}": shape for i, shape in enumerate(shapes)})
    net.add(op, *(f"x{i}" for i in range(len(shapes))), **attributes)
    return net.proto()


def product_then_sum():
    net = Net(x=[1, 3])
    net.add("Add", net.add("MatMul", "x", WEIGHTS), [2.0])
    return net.proto()


READ, WEIGHTS = (0, 2), np.array([[1.0], [-8.0], [0.5]])
# The (roundings, slips times gain) of each noise node, in order. A last READ covers the outputs.
CHARGES = {
    "Add": (single("Add", [2], [1.0, 2.0]), [(1, 3)]),
    "Mul": (single("Mul", [2], [0.5, -8.0]), [(1, 3 * 8)]),
    "Mul by a subnormal": (single("Mul", [2], [1.0, TINY / 2]), [READ, READ, (1, 3)]),
    "Mul of two inputs": (computed("Mul", [2], [2]), [READ, READ, (1, 3)]),
    "Div": (single("Div", [2], [-0.125, 8.0]), [(2, 3 * 8)]),
    "Div of two inputs": (computed("Div", [2], [2]), [READ, READ, READ, (2, 3)]),
    "LeakyRelu": (single("LeakyRelu", [2], alpha=-8.0), [(1, 3 * 8)]),
    "Tanh": (single("Tanh", [2]), [(0, 2**104)]),
    "MatMul": (single("MatMul", [1, 3], WEIGHTS), [(3, 20 * 8)]),
    "MatMul and Add": (product_then_sum(), [(4, 20 * 8)]),
    "MatMul of two inputs": (computed("MatMul", [1, 3], [3, 1]), [READ, READ, (3, 20)]),
    "Gemm": (single("Gemm", [1, 3], WEIGHTS, [2.0]), [(4, 20 * 8)]),
    "Gemm with α": (single("Gemm", [1, 3], WEIGHTS, alpha=0.25), [(0, 8), (5, 20 * 8 * 4)]),
    "Gemm with β": (single("Gemm", [1, 3], WEIGHTS, [2.0], beta=-8.0), [READ, (5, 20 * 8), (4, 5 * 8)]),
    "Gemm of inputs": (computed("Gemm", [1, 3], [3, 1], [1]), [READ, READ, READ, READ, (5, 20), (4, 5)]),
    "an average": (single("GlobalAveragePool", [1, 1, 3]), [(5, 20 * 3)]),
    "BatchNormalization": (single("BatchNormalization", [1, 1], [1.0], [0.0], [0.0], [1.0]), [(11, 8)]),
}


@pytest.mark.parametrize("name", CHARGES)
def test_each_operator_has_the_noise_of_its_row(name):
    proto, charges = CHARGES[name]
    noises = [node for node in ancestors([lowered(as_model(proto), "float32")]) if isinstance(node, Noise)]
    for noise, (roundings, slips) in zip(noises, [*charges, READ], strict=True):
        assert noise.relative >= gamma(roundings) and float(np.min(noise.absolute)) >= 2 * slips * SLIP
