"""The noise of each kind of chain is what `docs/float32.md` states: no less, and hardly more."""

from fractions import Fraction

import numpy as np
import pytest

from default_sessions import bounds_at
from float32_noise import LARGEST, Term, assert_terms, gamma, noise_terms, size, slips
from onnx_models import Net
from outward.errors import InputError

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
