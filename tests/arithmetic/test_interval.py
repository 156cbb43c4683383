import math
import operator
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outward.arithmetic.interval import Interval
from outward_trainer.testing.oracle import assert_encloses, fractions
from outward_trainer.testing.strategies import EDGES, hostile, interval, rngs, spans

BINARY = {
    "add": (operator.add, operator.add),
    "sub": (operator.sub, operator.sub),
    "mul": (operator.mul, operator.mul),
    "div": (operator.truediv, operator.truediv),
    "max": (Interval.maximum, max),
    "min": (Interval.minimum, min),
}
ordinary = st.floats(2.0**-20, 2.0**20)


@pytest.mark.parametrize("name", BINARY)
@given(spans(), spans())
def test_binary_operations_enclose(name, left, right):
    (x, xs), (y, ys), (ours, exact) = left, right, BINARY[name]
    if name == "div" and y.lo <= 0 <= y.hi:
        assert np.isnan([(x / y).lo, (x / y).hi]).all()
        return
    assert_encloses(ours(x, y), [exact(Fraction(a), Fraction(b)) for a, b in product(xs, ys)])
    assert_encloses(ours(x, ys[0]), [exact(Fraction(a), Fraction(ys[0])) for a in xs])
    if name not in ("max", "min"):
        assert_encloses(ours(np.array(xs[:1]), y), [exact(Fraction(xs[0]), Fraction(b)) for b in ys])


@pytest.mark.parametrize("name", BINARY)
def test_every_pair_of_edge_values(name):
    values, (ours, exact) = EDGES + [-x for x in EDGES], BINARY[name]
    a, b = np.array([pair for pair in product(values, values) if pair[1] or name != "div"]).T
    assert_encloses(ours(Interval.of(a), Interval.of(b)), list(map(exact, fractions(a), fractions(b))))


@pytest.mark.parametrize("name", BINARY)
@given(spans(ordinary), spans(ordinary))
def test_binary_operations_are_tight(name, left, right):
    ours, exact = BINARY[name]
    result, corners = ours(left[0], right[0]), [exact(a, b) for a, b in product(left[1][:2], right[1][:2])]
    assert min(corners) - 2 * math.ulp(min(corners)) <= result.lo
    assert result.hi <= max(corners) + 2 * math.ulp(max(corners))


@given(spans(), st.integers(-9, 12))
def test_powers_enclose(span, n):
    x, points = span
    if n < 0 and x.lo <= 0 <= x.hi:
        assert np.isnan((x**n).hi).all()
    else:
        assert_encloses(x**n, [Fraction(p) ** n for p in points])


@given(spans())
def test_unary_operations_enclose(span):
    x, points = span
    assert_encloses(-x, [-p for p in points])
    assert_encloses(abs(x), [abs(p) for p in points])
    assert_encloses(x.width(), Fraction(points[1]) - Fraction(points[0]))
    assert all(abs(p) <= x.magnitude() for p in points)
    centre, radius = x.ball()
    assert all(abs(Fraction(p) - Fraction(centre[0])) <= float(radius[0]) for p in points)


@given(rngs, st.integers(1, 9))
def test_sums_and_products_enclose(rng, count):
    values = hostile(rng, count)
    assert_encloses(Interval.of(values).sum(), sum(fractions(values)))
    assert_encloses(Interval.of(values).product(), math.prod(fractions(values)))


def test_a_bound_of_exactly_zero_survives():
    x, y = interval(0, 2), interval(-1, 3)
    assert [float(z.lo[0]) for z in (x + x, x * x, y**2, y**4, x**3, abs(y), x / interval(1, 2), y**2 * x)] == [0] * 8
    assert (-x * x).hi == 0


@pytest.mark.parametrize("name", BINARY)
def test_the_unknown_spreads(name):
    unknown, zero = interval(np.nan), interval(0)
    for result in (BINARY[name][0](unknown, zero), BINARY[name][0](zero, unknown), unknown**0, unknown.meet(zero)):
        assert np.isnan([result.lo, result.hi]).all()
