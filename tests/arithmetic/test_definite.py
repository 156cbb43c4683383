from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outward.kernel.arithmetic.definite import balanced, dominance
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import FLOOR, gamma
from outward_trainer.testing.oracle import assert_encloses, fractions
from outward_trainer.testing.strategies import hostile, rngs


def is_semidefinite(matrix):
    rest = fractions(matrix)
    while len(rest):
        pivot, row = rest[0, 0], rest[0, 1:]
        if pivot < 0 or (pivot == 0 and row.any()):
            return False
        rest = rest[1:, 1:] - np.outer(row, row) / (pivot or 1)
    return True


@given(rngs, st.integers(1, 6), st.sampled_from([-1070, -800, -500, 0, 0, 0, 400, 1015]))
def test_dominance_accepts_only_semidefinite_matrices(rng, n, exponent):
    factor = rng.normal(size=(n, n - 1))
    shifts = np.array([0, 1e-16, -1e-16, 1e-10, -1e-10, 1e-3, -1e-3, 1])[:, None, None]
    centres = np.ldexp((factor @ factor.T + (factor @ factor.T).T) / 2 + shifts * np.eye(n), exponent)
    radius = np.ldexp(rng.choice([0, 1e-10, 1e-3]), exponent)
    matrices = Interval(centres - radius, centres + radius)
    worst = np.sign(np.linalg.svd(np.c_[factor, np.zeros(n)])[0][:, -1])
    for k in np.flatnonzero(dominance(matrices) >= 0):
        assert is_semidefinite(np.where(np.outer(worst, worst) >= 0, matrices.lo[k], matrices.hi[k]))


@given(rngs, st.integers(1, 30))
def test_dominance_accepts_a_clear_margin(rng, n):
    factor = rng.normal(size=(n, n - 1))
    assert dominance(Interval.of((factor @ factor.T + 1e-6 * np.eye(n))[None]) + Interval.of(0.0)) >= 0


@pytest.mark.parametrize("entry", [np.nan, np.inf, -np.inf, 1.7e308, 1.0000001])
def test_dominance_refuses_a_bad_entry(entry):
    assert not dominance(Interval.of([[[1, entry], [entry, 1]]])) >= 0


@given(rngs)
def test_balancing_is_a_congruence(rng):
    matrix = hostile(rng, 3, 3)
    np.fill_diagonal(matrix, 4.0 ** (powers := rng.integers(-90, 90, 3)))
    scales = fractions(2.0**-powers)
    assert_encloses(balanced(Interval.of(matrix[None])), fractions(matrix) * np.outer(scales, scales))


@given(rngs, st.integers(1, 4), st.sampled_from([-1000, 0, 0, 400]))
def test_dominance_charges_the_error_of_its_factor(rng, n, exponent):
    """The factor is only a guess, so a wild one must be paid for: Lemma `dot-product`, in every row."""
    factor = np.ldexp(rng.integers(-9, 10, (n, n)), exponent // 2)
    sizes, rest = abs(fractions(factor)) + Fraction(FLOOR), np.eye(n) * rng.choice([0, 2.0**exponent])
    with mock.patch.object(np.linalg, "eigh", lambda _: (np.ones((1, n)), factor[None])):
        found = dominance(Interval.of((factor @ factor.T + rest)[None]))
    assert found <= rest[0, 0] - Fraction(gamma(n)) / 2 * (sizes @ sizes.T).sum(1).max()


def test_dominance_takes_the_worst_row_and_the_worst_end():
    for lo, hi in [([[1, 0], [0, -1]], [[1, 0], [0, 1]]), ([[1, 0], [0, 1]], [[1, 1.1], [1.1, 1]])]:
        assert dominance(Interval(np.array([lo], float), np.array([hi], float))) < 0


def test_a_factor_that_may_overflow_shows_nothing():
    assert not dominance(Interval.of(np.eye(2)[None] * 1e300)) >= 0


def test_a_long_row_is_summed_downwards():
    """Each row sums to a hair below zero, so the vector of ones shows that the matrix is not semidefinite."""
    n = 128
    matrix = np.where(np.eye(n), np.nextafter(n - 1, 0), -1.0)
    with mock.patch.object(np.linalg, "eigh", lambda _: (np.zeros((1, n)), np.zeros((1, n, n)))):
        assert dominance(Interval.of(matrix[None])) < 0
