"""Each operation's error term must cover its own rounding. A range is rounded outward again, and would hide a gap."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given

from outward.arithmetic.interval import Interval
from outward.arithmetic.linear_maps import Matrix
from outward.enclosures.affine import Affine, total
from outward_trainer.testing.oracle import assert_encloses, fractions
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
