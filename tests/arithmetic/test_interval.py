import math
import operator
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outward.kernel.arithmetic.interval import Interval, either
from outward.kernel.arithmetic.rounding import FLOOR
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


# Every interval between two of these: each sign, zero, products that underflow to zero or not, and inexact ones.
ENDS = np.array([-7.1, -1.3, -(2.0**-600), -5e-324, 0.0, 5e-324, 2.0**-600, 1.3, 1e3 / 3])
LOW, HIGH = np.triu_indices(len(ENDS))


def assert_tight(result, least, most):
    """`least` and `most` are the floats just outside the exact range."""
    for end, exact in ((-result.lo, -least), (result.hi, most)):
        assert ((exact <= end) & (end <= exact + np.abs(exact) * 2.0**-48 + 2.0**-1019)).all()


@pytest.mark.parametrize("name", BINARY)
def test_every_pair_of_signs_is_tight_and_keeps_a_zero(name):
    (ours, exact), ends = BINARY[name], fractions(ENDS)
    table = Interval.around(exact(a, b or Fraction(name == "div")) for a, b in product(ends, ends))
    x, y = np.divmod(np.arange(len(LOW) ** 2), len(LOW))
    corners = np.array([len(ENDS) * i[x] + j[y] for i, j in product((LOW, HIGH), repeat=2)])
    least, most = table.lo[corners].min(0), table.hi[corners].max(0)
    x, y = (Interval(ENDS[LOW[k]], ENDS[HIGH[k]]) for k in (x, y))
    usable = np.isfinite(least - most) & ((y.lo > 0) | (y.hi < 0) | (name != "div"))
    for rows in (
        usable,
        *(usable & (np.abs(end) > 5e-324) for end in (least, most, np.minimum(abs(least), abs(most)))),
    ):
        result = ours(x[rows], y[rows])
        assert_tight(result, least[rows], most[rows])
        for end, exact_end, other in (
            (result.lo, least, table.hi[corners].min(0)),
            (result.hi, most, table.lo[corners].max(0)),
        ):
            assert (end[((exact_end == 0) & (other == 0))[rows]] == 0).all()


def test_a_subnormal_product_is_rounded_outward():
    assert_encloses(Interval.of([1.3, -1.3, 1.7, -1.7]) * 5e-324, fractions([1.3, -1.3, 1.7, -1.7]) * Fraction(5e-324))


@pytest.mark.parametrize("n", [0, 2, 3, 4])
def test_every_power_is_tight(n):
    ends = np.sort([*ENDS, 1.3 * 2.0**-537, 1.1, 0.7, 0.1])
    x = Interval(*(ends[i] for i in np.triu_indices(len(ends))))
    values = [Interval.around(fractions(p) ** n) for p in (x.lo, x.hi, np.clip(0, x.lo, x.hi))]
    assert_tight(x**n, np.min([v.lo for v in values], 0), np.max([v.hi for v in values], 0))


def test_exact_operations():
    x, y = Interval(ENDS[LOW], ENDS[HIGH]), interval(-1, 1)
    assert (abs(x).lo == np.abs(np.clip(0, x.lo, x.hi))).all()
    assert (x.magnitude() >= np.maximum(np.maximum(-x.lo, x.hi), FLOOR)).all()
    for a, b in ((x, y), (y, x)):
        assert np.array_equal([a.hull(b).lo, a.hull(b).hi], [np.minimum(x.lo, -1), np.maximum(x.hi, 1)])
        assert np.array_equal([a.meet(b).lo, a.meet(b).hi], [np.maximum(x.lo, -1), np.minimum(x.hi, 1)])


def test_a_ball_reaches_both_ends_and_no_further():
    lo, hi = np.sort(np.random.default_rng(0).normal(size=(2, 200)) * 10.0 ** np.arange(-2, 2).repeat(50), 0)
    centre, radius = map(fractions, Interval(lo, hi).ball())
    need = np.maximum(fractions(hi) - centre, centre - fractions(lo))
    assert ((need <= radius) & (radius <= need * (1 + Fraction(1, 2**50)))).all()


def test_rationals_are_enclosed():
    values = [Fraction(1, 10), Fraction(1, 3)]
    assert_encloses(Interval.around(values), values)


@pytest.mark.parametrize("ends", [(1.0, np.nan), (np.nan, 1.0)])
def test_one_unknown_end_leaves_a_zeroth_power_unknown(ends):
    assert np.isnan((interval(*ends) ** 0).lo)


def test_an_unknown_end_may_be_made_infinite():
    x = Interval(np.array([np.nan, 1]), np.array([2, np.nan])).unbounded_where_unknown()
    assert (x.lo.tolist(), x.hi.tolist()) == ([-np.inf, 1], [2, np.inf])


def test_either_takes_both_ends_from_one_interval():
    x = either(np.array([True, False]), interval(1, 2), interval(3, 4))
    assert (x.lo.tolist(), x.hi.tolist()) == ([1, 3], [2, 4])


def test_an_element_is_set_at_both_ends_and_its_midpoint_lies_between():
    x = Interval(np.zeros(2), np.ones(2))
    x[1:] = interval(2, 6)
    assert (x.lo.tolist(), x.hi.tolist(), x.midpoint().tolist()) == ([0, 2], [1, 6], [0.5, 4])
