"""The public affine arithmetic, against exact rationals and torch."""

from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from outward.affine import AffineExpression, AffineExpressionEngine, layers, matmul_bounds, matrices
from outward_trainer.testing.oracle import assert_between, fractions
from outward_trainer.testing.strategies import hostile, rngs

exact = np.frompyfunc(Fraction, 1, 1)
seeds = st.integers(0, 2**32)
numbers = st.floats(-8, 8) | st.floats(allow_nan=False, allow_infinity=False)


def pairs(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


def assert_encloses(expressions, values):
    lo, hi = expressions.get_bounds()
    assert np.shape(lo) == np.shape(hi) == np.shape(values)
    assert all(
        a <= v <= b for a, v, b in zip(np.ravel(lo).tolist(), np.ravel(values), np.ravel(hi).tolist(), strict=True)
    )


def corner(rng, image, noise):
    return exact(image) + Fraction(noise) * rng.choice([-1, 1], image.shape).astype(object)


def exact_conv(x, weights, bias, stride, padding, dilation):
    """torch finds each window's places; the sums are in rationals."""
    places = torch.arange(1.0, x.size + 1).reshape(x.shape)
    windows = torch.nn.functional.unfold(places, weights.shape[2:], dilation, padding, stride).long().numpy()
    patches = np.append(Fraction(0), x)[windows]
    return (exact(weights).reshape(len(weights), -1) @ patches + exact(bias)[:, None]).ravel()


def test_an_expression_reads_back_and_cancels():
    x = AffineExpression(1.0, {0: 2.0, 5: -1.0}, {0: (-1, 1), 5: (2, 4)})
    assert (x.constant, x.coefficients, x.bounds) == (1, {0: 2, 5: -1}, {0: (-1, 1), 5: (2, 4)})
    assert x.get_bounds() == pytest.approx((-5, 1))
    assert (x - x).get_bounds() == pytest.approx((0, 0), abs=1e-12)
    assert (3 - 2 * x).coefficients == {0: -4, 5: 2}
    assert (AffineExpression(2.0) * AffineExpression(3.0) + AffineExpression()).get_bounds() == pytest.approx((6, 6))
    assert repr(x).startswith("AffineExpression(1.0, {0: 2.0")


@given(st.data())
def test_arithmetic_encloses_the_exact_value(data):
    bounds = {s: tuple(sorted(data.draw(st.tuples(numbers, numbers)))) for s in range(3)}
    point = {s: Fraction(data.draw(st.sampled_from(ends))) for s, ends in bounds.items()}
    pool = []
    for _ in range(2):
        constant, factors = data.draw(numbers), data.draw(st.dictionaries(st.integers(0, 2), numbers))
        value = Fraction(constant) + sum(Fraction(factor) * point[s] for s, factor in factors.items())
        pool.append((AffineExpression(constant, factors, bounds), value))
    for operation in data.draw(st.lists(st.sampled_from("+-*cr"), max_size=5)):
        (x, p), (y, q) = (pool[data.draw(st.integers(0, len(pool) - 1))] for _ in range(2))
        c = data.draw(numbers)
        results = {
            "+": (x + y, p + q),
            "-": (x - y, p - q),
            "*": (x * y, p * q),
            "c": (c - c * x, Fraction(c) * (1 - p)),
            "r": (AffineExpressionEngine().relu(x), max(p, 0)),
        }
        pool.append(results[operation])
    for expression, value in pool:
        assert_encloses(expression, value)


@given(seeds, pairs(1, 2), pairs(1, 5), pairs(1, 3), pairs(1, 3), pairs(0, 2), pairs(1, 2))
def test_a_convolution_has_the_bounds_that_torch_gives(seed, leading, size, kernel, stride, padding, dilation):
    assume(all(n + 2 * p > (k - 1) * d for n, p, k, d in zip(size, padding, kernel, dilation, strict=True)))
    rng, maker, geometry = np.random.default_rng(seed), AffineExpressionEngine(), (stride, padding, dilation)
    image, weights, bias = rng.random((*leading, *size)), rng.normal(size=(2, leading[1], *kernel)), rng.normal(size=2)
    y, shape = maker.conv2d_layer(maker.create_input_expressions(image, 0.1), weights, bias, image.shape, *geometry)
    centre = torch.conv2d(*map(torch.tensor, (image, weights, bias)), *geometry).numpy()
    radius = torch.conv2d(torch.tensor(0 * image + 0.1), torch.tensor(abs(weights)), None, *geometry).numpy()
    assert shape == centre.shape
    np.testing.assert_allclose(y.reshape(shape).get_bounds(), [centre - radius, centre + radius], atol=1e-11)
    assert_encloses(y, exact_conv(corner(rng, image, 0.1), weights, bias, *geometry))


@given(seeds, st.integers(1, 2), pairs(1, 2), pairs(1, 2), st.booleans(), st.booleans())
def test_a_chain_keeps_each_symbol_apart(seed, batch, strides, dilations, relu, shuffled):
    rng, maker = np.random.default_rng(seed), AffineExpressionEngine()
    image = rng.random((batch, 2, 6, 5))
    order = rng.permutation(image.size) // 2 if shuffled else np.arange(image.size)
    x, shape, point = maker.create_input_expressions(image, 0.05)[order], image.shape, corner(rng, image, 0.05)
    values = point.ravel()[order]
    slopes = torch.eye(image.size, dtype=torch.float64)[:, order]
    for stride, dilation in zip(strides, dilations, strict=True):
        weights, bias, geometry = rng.normal(size=(2, 2, 2, 3)), rng.normal(size=2), (stride, 2, dilation)
        values = exact_conv(values.reshape(shape), weights, bias, *geometry)
        slopes = torch.conv2d(slopes.reshape(-1, *shape[1:]), torch.tensor(weights), None, *geometry)
        x, shape = maker.conv2d_layer(x, weights, bias, shape, *geometry)
        if relu:
            x, values = maker.relu(x), np.maximum(values, 0)
        assert_encloses(x, values)
    weights, bias = rng.normal(size=(3, len(x))), rng.normal(size=3)
    y, values = maker.linear_layer(x, weights, bias), exact(weights) @ values + exact(bias)
    assert_encloses(y, values)
    assert_encloses(y[0] * y[1:] - y[2], values[0] * values[1:] - values[2])
    for one, value in zip(y, values, strict=True):
        assert abs(_value(one, point) - value) <= one.error + 1e-9
    if not relu:
        wanted = slopes.reshape(image.size, -1).numpy() @ weights[0]
        found = y[0].coefficients
        np.testing.assert_allclose([found.get(s, 0) for s in range(image.size)], wanted, atol=1e-10)


def _value(expression, point):
    return expression.constant + sum(factor * point.flat[s] for s, factor in expression.coefficients.items())


@pytest.mark.parametrize("elements", [5, 28])
def test_indexing_and_lists_of_expressions(monkeypatch, elements):
    monkeypatch.setattr(layers, "DENSE_ELEMENTS", elements)
    maker, image = AffineExpressionEngine(), np.arange(6.0).reshape(1, 2, 3)
    x = maker.create_input_expressions(image, 0.5)
    assert (len(x), x[-1].coefficients, x.reshape(2, 3)[1, 0].coefficients) == (6, {5: 1}, {3: 1})
    assert [one.get_bounds()[1] for one in x[::2]] == pytest.approx([0.5, 2.5, 4.5])
    assert maker.create_input_expressions([1.0], 0)[0].coefficients == {6: 1}
    y = maker.linear_layer([x[0], x[1] + x[0], AffineExpression(2.0), x[2:]], [[1, -1, 3, 0, 0, 0, 2]])
    assert (y[0].constant, y[0].coefficients, (y + y)[0].coefficients) == (6, {1: -1, 5: 2}, {1: -2, 5: 4})
    assert maker.conv2d_layer(list(x), np.ones((4, 1, 2, 2)), None, image.shape)[1] == (4, 1, 2)
    assert (np.arange(6) * x.reshape(6, 1)).shape == (6, 6)
    assert (x[:0] * 2 + x[0]).get_bounds()[0].shape == (0,)


def test_layers_take_constants():
    maker, ones = AffineExpressionEngine(), [AffineExpression(1.0)] * 4
    assert maker.linear_layer(ones, np.ones((1, 4)))[0].get_bounds() == pytest.approx((4, 4))
    y, _ = maker.conv2d_layer(ones, np.ones((1, 1, 2, 2)), [1], (1, 2, 2))
    assert maker.relu(y)[0].get_bounds() == pytest.approx((5, 5))


def test_overflow_gives_infinite_bounds_and_no_warning():
    maker = AffineExpressionEngine()
    with np.errstate(all="raise"):
        x = maker.create_input_expressions([1e308, 1e-310], 1e308)
        y = maker.linear_layer(maker.relu(x * x), [[1, 1]])
        assert y[0].get_bounds() == (-np.inf, np.inf)


def conv(shape=(1, 2, 2), kernel=(1, 1, 1, 1), **geometry):
    return lambda e, x: e.conv2d_layer(x, np.ones(kernel), None, shape, **geometry)


BAD_CALLS = {
    "holds exactly": [
        *[lambda e, x, each=each: AffineExpression(each) for each in (np.nan, 10**400, np.int64(-(2**53) - 1))],
        lambda e, x: AffineExpression(0, {0: 1}, {0: (0.5, 2**53 + 1)}),
        lambda e, x: x * Fraction(1, 3),
        lambda e, x: x + "1",
        lambda e, x: e.create_input_expressions(np.array([0, np.inf]), 1),
    ],
    "single numbers": [
        lambda e, x: AffineExpression([1.0, 2.0]),
        lambda e, x: AffineExpression(0, {0: [1]}, {0: (0, 1)}),
    ],
    "needs bounds": [
        lambda e, x: AffineExpression(0, {0: 1}),
        *[lambda e, x, s=s: AffineExpression(0, {0: 1, s: 1}, {0: (0, 1), s: (0, 1)}) for s in (-1, 2**31, "a")],
    ],
    "in that order": [
        lambda e, x, ends=ends: AffineExpression(0, {0: 1}, {0: ends}) for ends in ((1, 0), (0, 1, 2, 3), ((0, 1),))
    ],
    "share a number": [
        lambda e, x: AffineExpression(0, {0: 1}, {0: (0, 1)}) + AffineExpression(0, {0: 1}, {0: (0, 2)}),
        lambda e, x: x - AffineExpressionEngine().create_input_expressions(np.zeros(4), 1),
    ],
    "broadcast": [lambda e, x: x + x[:3]],
    "must not be empty, and the noise": [
        lambda e, x: e.create_input_expressions([], 1),
        lambda e, x: e.create_input_expressions([0, 0], [1, -1]),
    ],
    "weights need the shape": [
        lambda e, x, shape=shape: e.linear_layer(x, np.ones(shape)) for shape in ((2, 3), (0, 4), (2, 4, 1))
    ],
    "bias needs the shape": [lambda e, x: e.linear_layer(x, np.ones((2, 4)), [1])],
    "expected an array": [lambda e, x: e.relu([]), lambda e, x: e.relu("x"), lambda e, x: e.relu([x, 1.0])],
    "do not fit": [
        *[conv(shape) for shape in ((1, 2, 3), (1, -2, -2), (2, 2), (1, 1, 1, 2, 2))],
        *[conv(kernel=kernel) for kernel in ((1, 2, 1, 1), (1, 1, 0, 1), (1, 1, 1))],
        lambda e, x: conv((1, 0, 2), padding=1)(e, x[:0]),
    ],
    "larger than the padded image": [conv(kernel=(1, 1, 1, 3))],
    "stride must": [conv(stride=each) for each in ((1, 0), 1.5)],
    "padding must": [conv(padding=each) for each in ("same", (1, 0, 0, 1))],
}


@pytest.mark.parametrize(("message", "call"), [(words, call) for words in BAD_CALLS for call in BAD_CALLS[words]])
def test_bad_input_is_a_value_error_that_names_its_cause(message, call):
    maker = AffineExpressionEngine()
    with pytest.raises(ValueError, match=message):
        call(maker, maker.create_input_expressions(np.zeros(4), 1))


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="needs a long double that is longer than float64")
def test_a_long_double_is_not_rounded():
    with pytest.raises(ValueError, match="holds exactly"):
        AffineExpression() + np.ones(1, np.longdouble) / 3


def test_each_operation_by_hand():
    x, y = AffineExpression(1.0, {0: 1}, {0: (1, 3)}), AffineExpression(2.0, {1: 1, 2: 1}, {1: (2, 4), 2: (0, 0)})
    assert [each.constant for each in (x + y, x - y, x + 5, x - 5, 5 - x)] == [3, -1, 6, -4, 4]
    assert (x * y).get_bounds() == pytest.approx((15 - 5 - 3 - 1, 15 + 5 + 3 + 1))
    ragged = AffineExpression.stack([x, y]) + y  # x has an empty slot
    assert [each.coefficients for each in ragged] == [{0: 1, 1: 1, 2: 1}, {1: 2, 2: 2}]


def test_what_cancels_in_a_new_expression_or_in_a_layer_leaves_its_rounding():
    x, left = AffineExpression(-(0.1 * 3), {0: 0.1}, {0: (3, 3)}), Fraction(0.1) * 3 - Fraction(0.1 * 3)
    assert x.get_bounds()[0] < left < 0 < x.error and x.error >= 2.0**-52 * 0.3
    ones = [AffineExpression(1.0)] * 100
    assert AffineExpressionEngine().linear_layer(ones, [[1, -1] * 50])[0].error >= 100 * 100 * 2.0**-52


def test_a_convolution_needs_a_slot_only_for_each_pixel_of_its_window():
    maker, shape = AffineExpressionEngine(), (2, 8, 8)
    y, _ = maker.conv2d_layer(maker.create_input_expressions(np.ones(shape), 1), np.ones((1, 2, 3, 3)), None, shape)
    assert len(y.columns().owners) == 2 * 3 * 3


@given(rngs, st.booleans())
def test_matmul_bounds_hold_the_exact_range(rng, exact):
    (a_lo, a_hi), (b_lo, b_hi) = np.sort(hostile(rng, 2, 2, 3), 0), np.sort(hostile(rng, 2, 3, 2), 0)
    b_hi = b_lo if exact else b_hi
    corners = np.array([fractions(a)[:, :, None] * fractions(b) for a in (a_lo, a_hi) for b in (b_lo, b_hi)])
    lower, upper = matmul_bounds((a_lo, a_hi), (b_lo, b_hi))
    assert not np.isnan([lower, upper]).any()
    for ends in (corners.min(0), corners.max(0)):
        assert_between(lower, upper, ends.sum(1))


def test_matmul_bounds_are_tight_and_refuse_bad_ends():
    assert np.allclose(matmul_bounds(([[-1, 2]], [[1, 2]]), ([[3], [0]], [[3], [1]])), [[[-3]], [[5]]])
    for left in (([[1], [1]], [[0], [2]]), ([1], [1]), ([[1]], [[1], [1]]), ([[]], [[]]), ([[np.nan]], [[1]])):
        with pytest.raises(ValueError, match="the left matrix"):
            matmul_bounds(left, ([[1]], [[1]]))
    with pytest.raises(ValueError, match="have no product"):
        matmul_bounds(([[1, 1]], [[1, 1]]), ([[1]], [[1]]))


@pytest.mark.parametrize("kind", [int, np.int64, np.uint64, np.array])
def test_no_integer_is_rounded_on_its_way_into_a_product(kind):
    one = ([[1]], [[1]])
    assert matmul_bounds(([[kind(2**53)]],) * 2, one)[1] >= 2**53
    with pytest.raises(ValueError, match="holds exactly"):
        matmul_bounds(([[kind(2**53 + 1)]],) * 2, one)


def test_a_product_of_matrices_tests_the_rounding_mode(monkeypatch):
    calls = []
    monkeypatch.setattr(matrices, "require_ieee_defaults", lambda: calls.append(True))
    matmul_bounds(([[1]], [[1]]), ([[1]], [[1]]))
    assert calls
