"""Lemma `second-order`, sampled against rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outward.kernel.arithmetic.affine_forms import Affine, total
from outward.kernel.arithmetic.matrix_stacks import ProductShape
from outward.kernel.arithmetic.rounding import gamma
from outward.kernel.arithmetic.second_order import _quadratic, count_symbols, product, sum_of_squares

exactly = np.vectorize(Fraction, otypes=[object])


def value(form, symbols):
    return exactly(form.centre) + sum(exactly(s) * e for s, e in zip(form.slopes, symbols, strict=False))


@given(st.integers(0, 2**32), st.integers(1, 3), st.booleans(), st.booleans(), st.sampled_from([1.0, 1e-160, 1e30]))
def test_the_form_stands_for_the_exact_product(seed, inputs, matrices, plain, scale):
    """A plain form has only the inputs' symbols, so that nothing but rounding is left for the error to cover."""
    random, shape = np.random.default_rng(seed), ProductShape(1, 2, 2, 2) if matrices else None
    symbols = inputs if plain else count_symbols(inputs) + 1

    def draw():
        centre, error = random.normal(size=(1, 4)) * (not plain), random.random((1, 4)) * (not plain)
        return Affine(scale * centre, scale * random.normal(size=(symbols, 1, 4)), scale * error)

    x, y = draw(), draw()
    point = exactly(random.uniform(-2, 2, inputs).clip(-1, 1))
    pairs = [
        point[i] * point[j] if i < j else 2 * point[i] ** 2 - 1 for i, j in zip(*np.triu_indices(inputs), strict=True)
    ]
    epsilons = [*point, *pairs, Fraction(-1)]
    a, b = (value(form, epsilons) + exactly(form.error * random.choice([-1, 1], 4)) for form in (x, y))
    found = product(x, y, inputs, shape)
    assert (abs((shape.times(a, b) if shape else a * b) - value(found, epsilons)) <= exactly(found.error)).all()


@given(st.integers(0, 2**32))
def test_a_sum_of_squares_stands_for_its_exact_value(seed):
    random = np.random.default_rng(seed)
    factors, (a, b) = random.normal(size=(1, 3, 2, 3)), exactly(random.uniform(-1, 1, 2))
    form, exact = sum_of_squares(factors), ((exactly(factors) @ np.array([1, a, b])) ** 2).sum(-1)
    assert (abs(exact - value(form, [a, b, 2 * a * a - 1, a * b, 2 * b * b - 1])) <= exactly(form.error)).all()
    assert form.error.max() < 1e-11


def test_quadratic_terms_cancel():
    x, y = (
        Affine(np.ones((1, 1)), np.array(slopes)[:, None, None], np.zeros((1, 1))) for slopes in ([1.0, 2], [3.0, -1])
    )
    assert total([x * y, -(y * x)]).radius > 20
    assert total([product(x, y, 2), -product(y, x, 2)]).radius < 1e-12


def ones(symbols, size=1, scale=1.0):
    return Affine(np.zeros((1, size)), np.full((symbols, 1, size), scale), np.zeros((1, size)))


@pytest.mark.parametrize("symbols", [0, 1])
def test_a_factor_that_lacks_some_input_s_symbol_gives_a_first_order_product(symbols):
    assert np.isclose(product(ones(symbols), ones(2), 2).error, 2 * symbols)


@pytest.mark.parametrize(("inputs", "inner"), [(1, 50), (50, 1)])
def test_the_quadratic_part_is_charged_for_its_longest_sum(inputs, inner):
    x, shape = ones(inputs, inner), ProductShape(1, 1, inner, 1)
    assert _quadratic(x, x, shape).error >= gamma(inputs + inner + 1) / 2 * inner * inputs**2
    assert np.isnan(_quadratic(x, ones(inputs, inner, 1e300), shape).error)
