"""Lemma `whole-numbers`, sampled against rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.enclosures.exact import exact_value
from outward.kernel.enclosures.whole_numbers import enclose_at
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import ancestors

NUMBERS = st.sampled_from([0.0, 1.0, -1.0, 3.0, 0.1, 2.0**-60, 2.0**51 + 1, -(2.0**53), 2.0**26 + 1])


def sums_and_signs(weights, bias):
    graph = Graph(3)
    sums = graph.linear(graph.input, Matrix(np.reshape(weights, (3, 2))), np.array(bias))
    return graph.concat([sums, graph.apply("sign", sums)])


@given(st.tuples(*[NUMBERS] * 6), st.tuples(NUMBERS, NUMBERS), st.tuples(*[NUMBERS] * 3), st.booleans())
def test_the_bounds_hold_the_exact_value(weights, bias, x, thirds):
    target = sums_and_signs(weights, bias)
    point = [Fraction(each) + thirds * Fraction(i == 0, 3) for i, each in enumerate(x)]
    bounds = enclose_at(ancestors([target]), Interval.around(point)[None])[0]
    for lo, value, hi in zip(bounds.lo.tolist(), exact_value(target, point), bounds.hi.tolist(), strict=True):
        assert lo <= value <= hi


def test_a_whole_sum_of_zero_has_the_sign_zero():
    """The first sum does not read the third input, so only the second is widened."""
    target = sums_and_signs([1.0, 1, -1, 1, 0, 2], [1.0, -6])
    bounds = enclose_at(ancestors([target]), Interval.of(np.array([[2, 3, 0.5]])))[0]
    assert bounds.lo[2:].tolist() == [0, -1] and bounds.hi[2:].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("ends", "weight", "bias"),
    [
        ((2, 2.5), 1, 0),
        ((1, 1), 1, 2.0**53),
        ((-1, -1), 1, -(2.0**53)),
        ((1, 1), 1, 0.1),
        ((3, 3), 0.1, 0),
        ((-(2.0**51) - 1,) * 2, 7, 0),
        ((np.nan, np.nan), 0, 0),
    ],
)
def test_any_other_sum_is_not_a_point(ends, weight, bias):
    target = sums_and_signs([weight, 0, 0, 0, 0, 0], [bias, 0.0])
    bounds = enclose_at(
        ancestors([target]), Interval(*np.pad(np.reshape(ends, (2, 1, 1)) * 1.0, [(0, 0), (0, 0), (0, 2)]))
    )
    assert bounds.lo[0, 0] != bounds.hi[0, 0]
