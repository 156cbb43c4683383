"""Each operation's error term must cover its own rounding. A range is rounded outward again, and would hide a gap."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given

from outward.kernel.arithmetic.affine_forms import Affine, total
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.matrix_stacks import ProductShape
from outward.kernel.arithmetic.rounding import FLOOR, gamma
from outward_trainer.testing.oracle import assert_between, assert_encloses, fractions
from outward_trainer.testing.strategies import hostile, rngs


def random_form(rng, symbols):
    """A form of three elements, and a value that it may take at `symbols`."""
    slopes = hostile(rng, rng.integers(3), 1, 3)
    form = Affine(hostile(rng, 1, 3), slopes, np.abs(hostile(rng, 1, 3)) * rng.integers(2))
    return form, linear_part(form, symbols) + fractions(form.error) * int(rng.choice([-1, 1]))


def linear_part(form, symbols):
    return fractions(form.centre) + sum(fractions(s) * e for s, e in zip(form.slopes, symbols, strict=False))


OPERATIONS = {
    "total": lambda a, b, x, y, w: (total([a, -b, a]), x - y + x),
    "product": lambda a, b, x, y, w: (a * b, x * y),
    "scaled": lambda a, b, x, y, w: (a.scaled(w[:1], Interval.of(w[1:2])), x * fractions(w[0]) + fractions(w[1])),
    "mapped": lambda a, b, x, y, w: (a.mapped(Matrix(w)), x @ fractions(w)),
}


@pytest.mark.parametrize("name", OPERATIONS)
@given(rngs)
def test_the_error_covers_what_the_slopes_leave(name, rng):
    symbols = [Fraction(int(k), 3) for k in rng.choice([-3, 1, 3], 2)]
    (a, x), (b, y) = random_form(rng, symbols), random_form(rng, symbols)
    form, exact = OPERATIONS[name](a, b, x, y, hostile(rng, 3, 3))
    assert_encloses(form.range(), exact)
    if np.isfinite(form.centre).all() and np.isfinite(form.slopes).all():
        assert_encloses(Interval(-form.error, form.error), exact - linear_part(form, symbols))


def floor(x):
    return abs(fractions(x)) + Fraction(FLOOR)


def reach(form):
    return sum(abs(fractions(form.slopes)), fractions(form.error))


def size(form):
    return floor(form.centre) + sum(floor(form.slopes), fractions(form.error))


def half_gamma(terms):
    return Fraction(gamma(terms)) / 2


def sparse_form(rng):
    """Each part is often zero, so that every term of a bound is sometimes the only one."""
    centre, slopes, error = (hostile(rng, *rows, 1, 6) * rng.integers(2, size=6) for rows in ((), (2,), ()))
    return Affine(centre, slopes, np.abs(error))


@given(rngs)
def test_each_error_is_at_least_what_its_proof_needs(rng):
    """The table of Lemma `affine-forms`. An example seldom meets a worst case, so a missing term could go unseen."""
    a, b, weights = sparse_form(rng), sparse_form(rng), hostile(rng, 6, 6)
    slope, offset = weights[:1] * rng.integers(2, size=6), Interval(*np.sort(weights[1:3, None] * rng.integers(2), 0))
    e, f, p, q = fractions(a.error), fractions(b.error), abs(fractions(a.centre)), abs(fractions(b.centre))
    shift, ends = fractions(offset.midpoint()), np.array([fractions(offset.lo), fractions(offset.hi)])
    scaling = half_gamma(2) * (floor(slope) * size(a) + abs(shift))
    needs = [
        (a.radius, reach(a)),
        (a.magnitude, size(a) * (1 - half_gamma(4))),
        (total([a, b]).error, e + f + half_gamma(4) * (size(a) + size(b))),
        ((a * b).error, q * e + p * f + reach(a) * reach(b) + half_gamma(4) * size(a) * size(b)),
        (a.scaled(slope, offset).error, abs(fractions(slope)) * e + abs(ends - shift).max(0) + scaling),
        (a.mapped(Matrix(weights)).error, (e + half_gamma(6) * size(a)) @ floor(weights)),
    ]
    for found, need in needs:
        assert_between(-np.inf, found, need)
    assert_encloses(a.range(), [fractions(a.centre) - reach(a), fractions(a.centre) + reach(a)])


def test_a_radius_is_charged_and_a_magnitude_floored_for_each_symbol():
    ones, zeros = (Affine(np.zeros((1, 1)), np.full((99, 1, 1), slope), np.zeros((1, 1))) for slope in (1.0, 0.0))
    assert ones.radius >= 99 * (1 + gamma(99) / 2) and zeros.magnitude >= 100 * FLOOR


def test_the_largest_errors_get_the_new_symbols():
    form = Affine(np.zeros((1, 3)), np.ones((1, 1, 3)), np.array([[1.0, 3, 2]])).with_largest_named(1, 2)
    assert (form.slopes[:, 0].tolist(), form.error.tolist()) == ([[1, 1, 1], [0, 3, 0], [0, 0, 2]], [[1, 0, 0]])


def test_a_product_of_matrices_has_the_error_of_a_product():
    x, y, huge = (Affine.of(Interval(*np.reshape(ends, (2, 1, 1)))) for ends in ((-2.5, -1.5), (-4.0, -2), (0, 1e200)))
    shape = ProductShape(1, 1, 1, 1)
    assert np.isclose(x.matrix_product(y, shape).error, 0.5 * 3 + 2 * 1 + 0.5 * 1)
    assert np.isnan(x.matrix_product(huge, shape).error)
