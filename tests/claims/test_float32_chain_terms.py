"""The noise of each kind of chain is what `docs/float32.md` states: no less, and hardly more."""

from fractions import Fraction

import numpy as np
import pytest

from default_sessions import bounds_at
from onnx_models import Net
from outward.claims.networks.float32 import LARGEST
from outward.errors import InputError

X, WEIGHTS, SKIP = [3.0, 2.0, 1.0], np.array([[1.0], [-2.0], [4.0]]), 100.0
SIZES, TOTAL = 11, 3  # Σ|term| and Σ term


def gamma(k):
    return Fraction(k, 2**24 - k)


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
        ([MATMUL, ("Mul", 1.0), ("Sub", 50.0)], product(4) + (gamma(3) + gamma(2)) * TOTAL + gamma(5) * 50),
        (
            [MATMUL, ("BatchNormalization", [2.0], [7.0], [-5.0], [1.0])],
            2 * (product(11) + gamma(10) * TOTAL) + gamma(13) * (7 + 10),
        ),
    ],
)
def test_the_noise_of_a_chain(steps, noise):
    bounds = bounds_at(built(steps), [*X, SKIP])
    assert noise <= (bounds.hi[0] - bounds.lo[0]) / 2 <= 1.001 * noise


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
        [("Add", -LARGEST), ("Add", -1.0)],
        [("Add", -LARGEST), ("Add", "x")],
        [("Mul", 2.0**70), ("Add", -LARGEST)],
    ],
)
def test_constants_that_could_overflow_once_folded_are_refused(steps):
    with pytest.raises(InputError, match="once folded"):
        bounds_at(built(steps), [*X, SKIP])
