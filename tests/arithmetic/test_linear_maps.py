from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outward.kernel.arithmetic.convolution import Convolution
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import FLOOR, gamma
from outward.kernel.arithmetic.sparse_matrix import SparseMatrix
from outward_trainer.testing.graphs import dense_convolution, random_convolution
from outward_trainer.testing.oracle import assert_between, assert_encloses, fractions
from outward_trainer.testing.strategies import hostile, rngs


def random_matrix(rng, numbers):
    weights, blocks = numbers(*rng.integers(1, 8, 2)), int(rng.integers(1, 4))
    return Matrix(weights, blocks), np.kron(np.eye(blocks), weights)


def random_sparse_matrix(rng, numbers):
    dense = numbers(*rng.integers(1, 8, 2))
    kept = rng.random(dense.shape) < 0.3
    kept.flat[rng.integers(kept.size)] = True
    return SparseMatrix(dense[kept], *np.nonzero(kept), *dense.shape), np.where(kept, dense, 0)


maps = pytest.mark.parametrize("make", [random_matrix, random_convolution, random_sparse_matrix])


@maps
@given(rngs)
def test_apply_and_transposed_are_the_dense_matrix(make, rng):
    def whole(*shape):
        return rng.integers(-9, 10, shape).astype(float)

    map, dense = make(rng, whole)
    x, y = whole(2, 3, map.inputs), whole(2, 3, map.outputs)
    assert np.array_equal(map.apply(x, map.weights), x @ dense)
    assert np.array_equal(map.transposed(y), y @ dense.T)
    for sparse in (y * (np.arange(map.outputs) == rng.integers(map.outputs)), y * 0):
        assert np.array_equal(map.transposed(sparse), sparse @ dense.T)
    assert np.array_equal(map.apply(fractions(x[0, 0]), fractions(map.weights)), x[0, 0] @ dense)
    assert map.apply(x[:0], map.weights).shape == (0, 3, map.outputs)
    assert not map.is_dense or np.array_equal(map.weights, dense)
    assert (dense != 0).sum(0).max() <= map.fan_in
    assert (dense != 0).sum(1).max() <= map.fan_out


@maps
@given(rngs, st.booleans())
def test_enclose_holds_the_exact_range(make, rng, point):
    map, dense = make(rng, lambda *shape: hostile(rng, *shape))
    lo, hi = np.sort(hostile(rng, 2, map.inputs), 0)
    hi = lo if point else hi
    bounds = map.enclose(Interval(lo[None], hi[None]))[0]
    for j in rng.integers(map.outputs, size=4):
        ends = [sorted(Fraction(w) * Fraction(x[i]) for x in (lo, hi)) for i, w in enumerate(dense[:, j]) if w]
        assert_encloses(bounds[j], [sum(end[side] for end in ends) for side in (0, 1)])


@maps
@given(rngs)
def test_enclose_is_tight(make, rng):
    map, dense = make(rng, lambda *shape: rng.normal(size=shape))
    centre, radius = rng.normal(size=(1, map.inputs)), rng.random((1, map.inputs))
    bounds = map.enclose(Interval(centre - radius, centre + radius))
    assert (bounds.hi - bounds.lo <= 2 * radius @ np.abs(dense) + 1e-11).all()


@pytest.mark.parametrize(
    ("x", "weights"),
    [([2.0**53, 1, -(2.0**53)], [1, 1, 1]), ([2.0**-1030], [2.0**400]), ([2.0**-600] * 9, [2.0**-480] * 9)],
)
def test_cancellation_and_underflow(x, weights):
    bounds = Matrix(np.array(weights, float)[:, None]).enclose(Interval.of([x]))
    assert np.isfinite([bounds.lo, bounds.hi]).all()
    assert_encloses(bounds, [[fractions(x) @ fractions(weights), 0]])  # 0 is what flushing, or one order, gives


def test_a_possible_overflow_is_unknown():
    bounds = Matrix(np.array([[1e308], [1e308], [-1e308]])).enclose(Interval.of([[1.0, 1, 1]]))
    assert np.isnan([bounds.lo, bounds.hi]).all()


@given(rngs)
def test_the_transpose_of_a_convolution_is_exact_on_any_band_of_rows(rng):
    for _ in range(5):
        kernel, strides, dilations = (tuple(rng.integers(1, n, 2).tolist()) for n in (4, 5, 4))
        weights = rng.integers(-9, 9, (rng.integers(1, 3), *kernel, 2, 1)).astype(float)
        layout = (weights, tuple(rng.integers(7, 10, 2)), strides, dilations, tuple(rng.integers(0, 6, 4)), 1)
        conv = Convolution(*layout)
        y = rng.integers(-9, 9, (2, *conv.out_shape)).astype(float)
        first, last = np.sort(rng.integers(conv.out_shape[0], size=2))
        y[:, :first] = y[:, last + 1 :] = 0
        assert (conv.transposed(y.reshape(2, -1)) == y.reshape(2, -1) @ dense_convolution(*layout).T).all()


@given(rngs)
def test_a_spread_covers_the_worst_product(rng):
    """Lemma `linear-maps`: whatever order and rounding mode BLAS takes, and not only those that it takes here."""
    weights, radius, size = hostile(rng, 5, 6), *(np.abs(hostile(rng, 4, 5)) * rng.integers(2) for _ in range(2))
    floor = Fraction(FLOOR)
    need = (fractions(radius) + Fraction(gamma(5)) / 2 * (fractions(size) + floor)) @ (abs(fractions(weights)) + floor)
    assert_between(-np.inf, Matrix(weights).spread(radius, size), need)


def test_a_spread_that_an_overflow_could_hide_in_is_unknown():
    assert np.isnan(Matrix(np.full((1, 1), 1e300)).spread(np.zeros(1), np.ones(1))).all()


def test_an_image_is_rounded_outward_from_its_spread(monkeypatch):
    monkeypatch.setattr(Matrix, "spread", lambda *_: 2.0**-60)
    bounds = Matrix(np.ones((1, 1))).enclose(Interval.of([[1.0]]))
    assert bounds.lo < 1 < bounds.hi


@pytest.mark.parametrize("images", [1, 2, 3])
def test_a_convolution_may_take_a_few_images_at_a_time(monkeypatch, images):
    rng = np.random.default_rng(0)
    map, dense = random_convolution(rng, lambda *shape: rng.integers(-9, 10, shape).astype(float))
    monkeypatch.setattr("outward.kernel.arithmetic.convolution.PATCH_ELEMENTS", images * map.scratch)
    monkeypatch.setattr("outward.kernel.arithmetic.convolution.TRANSPOSE_ELEMENTS", 1)
    x, y = (rng.integers(-9, 10, (7, size)).astype(float) for size in dense.shape)
    assert np.array_equal(map.apply(x, map.weights), x @ dense) and np.array_equal(map.transposed(y), y @ dense.T)


@pytest.mark.parametrize("most_zeros", [0, 256])
@given(rng=rngs)
def test_part_of_a_sparse_transpose_is_that_of_the_whole(most_zeros, rng):
    """Whole numbers, so that both are exact. Some weights have the same place, and some columns are zero."""
    sources, targets = rng.integers(9, size=(2, rng.integers(1, 14)))
    matrix = SparseMatrix(rng.integers(-3, 4, len(sources)), sources, targets, 9, 9)
    outputs, y = np.flatnonzero((rng.random(9) < 0.5) | (np.arange(9) == 0)), np.zeros((2, 3, 9))
    y[..., outputs] = rng.integers(-3, 4, (2, 3, len(outputs))) * rng.integers(2, size=len(outputs))
    with mock.patch("outward.kernel.arithmetic.sparse_matrix.MOST_ZEROS", most_zeros):
        entries, inputs = matrix.transposed_part(y[..., outputs], outputs)
    whole = matrix.transposed(y)
    assert (whole[..., inputs] == entries).all() and not np.delete(whole, inputs, -1).any()


def test_only_a_large_matrix_with_few_weights_is_made_sparse():
    dense = np.roll(np.diag(np.arange(256.0)), 1, 0)
    sparse = SparseMatrix.of(dense)
    assert np.array_equal(sparse.apply(np.eye(256), sparse.weights), dense)
    assert not any(SparseMatrix.of(other) for other in (dense[:100, :100], dense + 1, 0 * dense))


def test_a_spread_is_charged_for_its_own_sum():
    assert Matrix(np.ones((99, 1))).spread(np.ones(99), np.zeros(99)) >= 99 * (1 + gamma(99) / 2)
