"""The noise of each kind of chain is what `docs/float32.md` states: no less, and hardly more."""

from fractions import Fraction

import numpy as np
import pytest

from default_sessions import bounds_at
from float32_noise import LARGEST, SLIP, Term, assert_terms, noise_terms, size, slips
from float32_noise import gamma_above as gamma
from onnx_models import Net
from outward.claims.networks.float32 import BatchNormalizationSizes
from outward.claims.networks.float32_chains import Chain, Chains, later_roundings
from outward.claims.networks.model import Layer, Model, Port
from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph

X, WEIGHTS, SKIP = [3.0, 2.0, 1.0], np.array([[1.0], [-2.0], [4.0]]), 100.0
SIZES, TOTAL = 11, 3  # Σ|term| and Σ term


def product(k):
    return (gamma(k) + gamma(k + 3)) / 2 * (SIZES + TOTAL)


def built(steps):
    net, y = Net(x=[1, 3], skip=[1, 1]), "x"
    for op, *operands in steps:
        y = net.add(op, y, *operands, **({"epsilon": 0.0} if op == "BatchNormalization" else {}))
    return net.proto()


MATMUL = ("MatMul", WEIGHTS)


@pytest.mark.parametrize(
    ("steps", "noise"),
    [
        ([MATMUL], product(1)),
        ([MATMUL, ("Add", [5.0])], (gamma(1) + gamma(4)) / 2 * (SIZES + 5 + TOTAL + 5)),
        ([MATMUL, ("Mul", 4.0)], 4 * (product(2) + gamma(1) * TOTAL)),
        ([MATMUL, ("Div", 4.0), ("Mul", 4.0)], product(4) + (gamma(3) + gamma(1)) * TOTAL),
        ([("Mul", 4.0), MATMUL], 4 * (gamma(1) * SIZES + product(3))),
        ([MATMUL, ("Add", "skip")], product(3) + gamma(2) * TOTAL + gamma(5) * SKIP),
        ([MATMUL, ("Sum", "skip", "skip")], product(6) + gamma(5) * TOTAL + 2 * gamma(8) * SKIP),
        ([MATMUL, ("Mul", -1.0), ("Sub", 50.0)], product(4) + (gamma(3) + gamma(2)) * TOTAL + gamma(5) * 50),
        (
            [MATMUL, ("BatchNormalization", [2.0], [7.0], [-5.0], [1.0])],
            2 * (product(11) + gamma(10) * TOTAL) + gamma(13) * (7 + 10),
        ),
    ],
)
def test_the_noise_of_a_chain(steps, noise):
    bounds = bounds_at(built(steps), [*X, SKIP])
    assert noise <= (bounds.hi[0] - bounds.lo[0]) / 2 <= 1.001 * noise


V = 2**40  # the limit on a computed factor
SIZE, SIZES_OF_TERMS = size(V), Term(1)


def folding(roundings, reach):
    return slips(3 * roundings + 1, reach)


def summed(k, gain=4, folded=0, products=3):
    return Term((gamma(k) + gamma(k + products)) / 2, 2 * (slips(4 * (products + 2), gain) + folded), LARGEST / 2)


def scaled(k, roundings_so_far, reach):
    return [SIZE, Term(gamma(k), folding(roundings_so_far, reach))]


def shifted(k, products, shift, reach):
    absolute = gamma(k + products) * shift + slips(products + 3)
    return Term(gamma(k), absolute, reach + absolute)


def added(k, products, addends=2):
    return Term(gamma(k + products), slips(products + 3), LARGEST / 4 / addends)


CHAINS = [
    ([MATMUL], [SIZES_OF_TERMS, summed(1)]),
    ([("MatMul", WEIGHTS / 8)], [SIZES_OF_TERMS, summed(1, 1)]),
    ([("MatMul", -WEIGHTS)], [SIZES_OF_TERMS, summed(1)]),
    (
        [MATMUL, ("Sub", [1.0 * V]), ("Mul", -8.0)],
        [SIZE, SIZES_OF_TERMS, summed(2), *scaled(1, 2, 8 * 13 * V)],
    ),
    (
        [("Mul", [-8.0, 1, 2]), ("Mul", 0.5), ("Transpose",), ("Transpose",), MATMUL, ("Mul", 2.0)],
        [
            *scaled(2, 1, 8 * V),
            *scaled(1, 2, 8 * V),
            *[SIZE, SIZES_OF_TERMS, summed(6, folded=folding(3, 96 * V))],
            *scaled(1, 4, 192 * V),
        ],
    ),
    ([("Mul", 8.0), MATMUL], [*scaled(1, 1, 8 * V), SIZE, SIZES_OF_TERMS, summed(3, folded=folding(2, 96 * V))]),
    (
        [("Mul", 2.0**30), MATMUL],
        [*scaled(1, 1, 2**30 * V), SIZE, SIZES_OF_TERMS, summed(3, folded=folding(2, 12 * 2**30 * V))],
    ),
    (
        [("Add", 1 + 2.0**-18), ("Tanh",)],
        [Term(gamma(2), gamma(68) * (1 + Fraction(1, 2**18)) + slips(3), V), Term(0, Fraction(1, 2**20) + SLIP)],
    ),
    (
        [MATMUL, ("BatchNormalization", [2.0], [0.0], [0.0], [1.0]), ("Mul", 2.0)],
        [SIZE, SIZES_OF_TERMS, summed(12), SIZE, Term(gamma(11), folding(11, 28 * V)), *scaled(1, 12, 56 * V)],
    ),
    (
        [("Add", [0, 0, 4.0 * V]), ("Mul", 2.0)],
        [shifted(3, 0, 4 * V, V), *scaled(1, 1, 18 * V)],
    ),
    ([("Div", 1.0), ("Mul", [1.0, 1, 1])], []),
    ([("Mul", [1.0, 1, 2])], scaled(1, 1, 2 * V)),
    ([("Div", 0.25)], scaled(2, 2, 4 * V)),
    *[([("Sub", [1.0, -c, 0])], [shifted(2, 0, c, V)]) for c in range(2**20, 2**20 + 8)],
    ([("Add", [0.0, 0, 2.0**-100])], [shifted(2, 0, Fraction(1, 2**100), V)]),
    (
        [MATMUL, ("Mul", -1.0), ("Add", -1.0 * V), ("Mul", 2.0)],
        [SIZE, SIZES_OF_TERMS, summed(5), *scaled(4, 2, 12 * V), shifted(3, 3, V, 12 * V), *scaled(1, 3, 28 * V)],
    ),
    (
        [MATMUL, ("Mul", -1.0), ("Add", 2.0**-100)],
        [SIZE, SIZES_OF_TERMS, summed(4), *scaled(3, 2, 12 * V), shifted(2, 3, Fraction(1, 2**100), 12 * V)],
    ),
    ([MATMUL, ("Add", "skip")], [SIZE, SIZES_OF_TERMS, summed(3), added(2, 0), added(2, 3)]),
    ([MATMUL, ("Sum", "skip", "skip")], [SIZE, SIZES_OF_TERMS, summed(6), added(5, 0, 3), *[added(5, 3, 3)] * 2]),
]


@pytest.mark.parametrize(("steps", "terms"), CHAINS)
def test_the_terms_of_a_chain(steps, terms):
    assert_terms(noise_terms(built(steps)), terms)


@pytest.mark.parametrize("steps", [[("Mul", 0.5)], [("Add", 1.0)], [MATMUL, ("Add", "skip")]])
def test_a_factor_beyond_the_limit_leaves_nothing_known(steps):
    assert np.isfinite(bounds_at(built(steps), [2.0**36, 0, 0, 0]).hi).all()
    assert np.isnan(bounds_at(built(steps), [2.0**40 + 2.0**20, 0, 0, 0]).hi[0])


def test_a_product_that_nothing_follows_has_the_whole_range():
    assert np.isfinite(bounds_at(built([MATMUL, ("Relu",)]), [2.0**120, 0, 0, 0]).hi)


@pytest.mark.parametrize(
    "steps",
    [
        [("Mul", 2.0**50), ("Mul", 2.0**-50), ("Mul", 2.0**50)],
        [("Mul", 2.0**50), ("MatMul", WEIGHTS * 2.0**50)],
        [("Add", -float(LARGEST)), ("Add", -1.0)],
        [("Add", -float(LARGEST)), ("Add", "x")],
        [("Mul", 2.0**70), ("Add", -float(LARGEST))],
    ],
)
def test_constants_that_could_overflow_once_folded_are_refused(steps):
    with pytest.raises(InputError, match="once folded"):
        bounds_at(built(steps), [*X, SKIP])


@pytest.mark.parametrize("products", range(1, 12))
def test_the_terms_of_a_product_of_two_computed_matrices(products):
    net = Net(x=[1, products], y=[products, 1])
    net.add("MatMul", net.add("Mul", "x", 2.0), net.add("Mul", net.add("Mul", "y", 2.0), 2.0))
    total = summed(7, V, folding(4, products * 8 * V**2), products)
    assert_terms(noise_terms(net.proto())[-3:], [SIZE, SIZE, total])


def model_of(*layers):
    """Each layer is its operator, the names that it reads and those that it writes."""
    return Model(18, "float32", [Port("x", [1])], [], {}, [Layer(op, "", list(a), list(b), {}) for op, a, b in layers])


@pytest.mark.parametrize(
    ("layers", "later"),
    [
        ([("Concat", "xx", "a"), ("Div", "ac", "b")], 2),
        ([("Split", "x", "ab"), ("Div", "ac", "d")], 2),
        ([("CastLike", "cx", "k"), ("Div", "xk", "a")], 2),
        ([("Shape", "x", "k"), ("Div", "xk", "a")], 2),
        ([("Neg", "x", "k"), ("Div", "xk", "a")], 0),
        ([("Max", "cx", "k"), ("Div", "xk", "a")], 0),
        ([("Relu", "c", "k"), ("Relu", "x", "k"), ("Div", "xk", "a")], 2),  # as the branches of an If may
        ([("Relu", "c", "k"), ("Relu", "x", "k"), ("Relu", "k", "j"), ("Div", "xj", "a")], 2),
    ],
)
def test_a_chain_goes_on_through_whatever_may_be_a_constant(layers, later):
    assert later_roundings(model_of(*layers))["x"] == later


def test_a_layer_is_charged_for_its_longest_chain_and_its_own_later_parts():
    model = model_of(("Split", "x", "ab"), ("Div", "ac", "d"))
    chains = Chains(model)
    chains.enter(model.layers[0])
    with chains.followed_by(3):
        assert chains.later == 5
    assert chains.later == 2


@pytest.mark.parametrize(
    ("lo", "hi", "roundings"),
    [
        ([0], [0], 0),
        ([4], [4], 66),
        ([-4], [-4], 66),
        ([16], [16], 258),
        ([17], [17], 0),
        ([-8, 0], [0, 4], 130),
        ([-4, 0], [0, 8], 130),
    ],
)
def test_a_constant_near_an_expected_one_is_charged_its_distance(lo, hi, roundings):
    """The ends are in units of 2⁻²⁰ of ½, from ½."""
    values = Interval(*(0.5 * (1 + np.array(end) * 2.0**-20) for end in (lo, hi)))
    assert Chains(model_of(("Erf", "x", "y")))._substitution(values) == roundings
    assert Chains(model_of(("Exp", "x", "y")))._substitution(values) == 0


@pytest.fixture
def chains():
    return Chains(model_of())


def test_which_constants_may_equal_a_number(chains):
    graph = Graph(1)
    one = graph.node(1)
    noisy = graph.sum([one, graph.noise(one, 0.0, 0.5, 9.0)], [1, 1])
    assert [chains.may_equal(noisy, [0], value) for value in (0, 0.75, 1.25, 2)] == [False, True, True, False]
    assert chains.may_equal(one, [0], 1) and not chains.may_equal(graph.input, [0], 1)
    vector = graph.constant(np.array([1.0, 2.0, 1.0]))
    views = ([0], [1], [2, 2], [0, 2], [])
    assert [chains.may_equal(vector, places, 1) for places in views] == [True, False, True, False, False]


def test_the_gain_of_several_scales_is_rounded_up(chains):
    graph, gain = Graph(1), Fraction(1)
    x = graph.input
    for scale in np.float32(np.linspace(1.1, 1.9, 9)).tolist():
        x, before = chains.scaled(x, graph.node(Fraction(scale)), 1, graph.zero), gain
        gain = chains._chain(x).last_gain
        assert before * Fraction(scale) <= gain


def test_a_shift_may_be_a_product_whose_sum_starts_from_the_value(chains):
    graph = Graph(1)
    shift = graph.constant(np.array([1.0, 2.0]))
    moved = graph.gather(graph.input, [0, 0])
    chains._record(shift, Chain(products=5))
    chains._record(moved, Chain(reach=3 * V))
    assert chains.shifted(moved, shift, [1, 1]).args[2].relative >= gamma(7)
    for size_of_shift in range(2**20, 2**24, 2**20 + 1234):
        noise = chains.shifted(moved, graph.constant(np.array([1.0, size_of_shift])), [1, 1]).args[2]
        assert 3 * V < noise.limit <= 3 * V + Fraction(noise.absolute.max())


@pytest.mark.parametrize(("chain", "refused"), [(Chain(reach=2**101), False), (Chain(products=2**23 - 2), True)])
def test_a_huge_mask_may_end_a_chain_only_if_it_cannot_overflow(chains, chain, refused):
    graph = Graph(1)
    x, mask = chains._record(graph.input, chain), graph.node(-LARGEST)
    if refused:
        with pytest.raises(InputError, match="once folded"):
            chains.shifted(x, mask, [1, 1])
    else:
        assert chains._chain(chains.shifted(x, mask, [1, 1])).reach > 2 * LARGEST


def test_a_normalization_takes_the_upper_end_of_its_shift_and_limits_it(chains):
    x, sizes = Graph(1).input, BatchNormalizationSizes(np.ones(1), Interval(np.zeros(1), np.ones(1)), 1.0, V)
    assert chains.normalized(x, x, np.zeros(1, int), sizes).args[1].absolute >= gamma(10)
    with pytest.raises(InputError, match="a parameter is too large"):
        chains.normalized(x, x, np.zeros(1, int), sizes._replace(largest_shift=2 * V))


def test_a_constant_with_no_bounds_is_refused(chains):
    graph = Graph(2)
    with pytest.raises(InputError, match="no float32 error bound"):
        chains.shifted(graph.input, graph.apply("log", graph.constant(np.array([1.0, -1.0]))), [1, 1])


@pytest.mark.parametrize("runtime", [None, "optimizing"])
@pytest.mark.parametrize("huge", [False, True])
def test_a_huge_mask_is_no_bias_of_a_chain(runtime, huge):
    terms = noise_terms(built([("MatMul", np.ones((3, 2))), ("Add", [0, -2.0 * V if huge else 1.0])]), runtime)
    assert len(terms) == (1 if runtime is None else 4 if huge else 2)


def test_a_gemm_is_a_chain_and_so_is_a_scale_that_is_computed_from_constants():
    net = Net(x=[1, 3])
    net.add("Gemm", "x", WEIGHTS, alpha=2.0)
    assert_terms(noise_terms(net.proto()), [SIZE, SIZES_OF_TERMS, summed(2), *scaled(1, 2, 24 * V)])
    net.add("Mul", net.add("Sqrt", 2.0), "x")
    assert noise_terms(net.proto())[-2] == SIZE
