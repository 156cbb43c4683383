"""A box cut by an ℓ₂ ball: bounds hold at exact points of the set, and are near the true least value."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from outward.kernel.arithmetic.ball import Ball, lowest_shift
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import FLOOR, float_above, gamma
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.cells import Space
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.tighten import Tighten
from outward.tools.lowered import read_obligation, write_obligation


def inputs(lo, hi, centre, radius):
    return Interval(np.r_[lo, centre, radius][None], np.r_[hi, centre, radius][None])


def least_radius(x, centre, scales):
    """A float whose ball holds x, with as little to spare as floats allow."""
    square = sum(
        ((Fraction(p) - Fraction(c)) / Fraction(s)) ** 2 for p, c, s in zip(x, centre, scales, strict=True) if s
    )
    radius = float(np.sqrt(float_above(square)))
    while Fraction(radius) ** 2 < square:
        radius = float(np.nextafter(radius, np.inf))
    return radius


@given(st.integers(0, 2**32), st.integers(1, 7), st.sampled_from([1.0, 1e-160, 1e-310, 1e100, 1e305]), st.booleans())
def test_no_exact_point_of_the_set_is_below_the_bound(seed, n, size, far):
    """The point is the one at which the bound is meant to be attained, so only rounding separates the two."""
    random = np.random.default_rng(seed)
    a, centre = size * random.normal(size=n), random.normal(size=n) * (1e6 if far else 1)
    scales = random.choice([0.0, 1.0, 0.3, 17.0], n)
    lo = centre + random.uniform(-1, 0.2, n)
    hi = lo + random.choice([0.0, 0.4, 50.0], n)
    sides = Ball.sides(Interval(lo, hi), Interval.of(centre), scales)
    shift = np.nan_to_num(lowest_shift(a / size * scales, *sides, np.array([random.random()]))[1])
    x = np.where(scales > 0, np.clip(centre + shift * scales, lo, hi), np.where(a > 0, lo, hi))
    box = inputs(lo, hi, centre, least_radius(x, centre, scales))
    [[bound]] = Ball(scales).lower(a[None, None], np.arange(n), box)
    assert not bound > sum(Fraction(p) * Fraction(q) for p, q in zip(a, x, strict=True))


@pytest.mark.parametrize("seed", range(5))
def test_the_bound_is_the_least_value(seed):
    random = np.random.default_rng(seed)
    a, centre = random.normal(size=12), random.choice([0.0, 0.05, 0.5, 1.0], 12)
    inside = {"type": "ineq", "fun": lambda x: 0.25 - np.sum((x - centre) ** 2)}
    least = minimize(lambda x: a @ x, centre, bounds=[(0, 1)] * 12, constraints=inside, tol=1e-10).fun
    [[bound]] = Ball(np.ones(12)).lower(a[None, None], np.arange(12), inputs(np.zeros(12), np.ones(12), centre, 0.5))
    assert bound == pytest.approx(least, abs=1e-4)


@pytest.mark.parametrize("float32", [None, True])
def test_tighten_uses_the_ball_from_the_first_layer_on_and_after_writing_out(float32):
    graph = Graph(9, Ball(np.ones(4)))
    total = graph.linear(graph.gather(graph.input, range(4)), Matrix(np.ones((4, 1)), 1))
    box = inputs(-np.ones(4), np.ones(4), np.zeros(4), 1.0)
    obligation = Obligation.of("", box, [[(graph.apply("relu", total), False)]])
    for space in map(Space, (obligation, read_obligation(write_obligation(obligation)))):
        cell = Tighten(float32=float32).apply(space, space.roots())
        assert 2 <= cell.hi[0, -1] < 2 + 1e-9  # the box alone gives 4


def test_a_box_that_misses_its_ball_gets_a_huge_bound():
    box = inputs([0.8, 0.8], [1, 1], [0, 0], 1.0)
    assert Ball(np.ones(2)).lower(-np.ones((1, 1, 2)), np.arange(2), box) > 1e6


@pytest.fixture
def lower(monkeypatch):
    """The bound on Σ a·x when every multiplier is v. All n coordinates are alike, and x is a point."""

    def bound(a, v, n=1, x=0.0, centre=(0.0, 0.0), radius=0.0):
        monkeypatch.setattr("outward.kernel.arithmetic.ball.lowest_shift", lambda *_: (1.0, np.full((1, 1, n), -v)))
        box = Interval(*(np.r_[[x] * n, [end] * n, radius][None] for end in centre))
        return Ball(np.ones(n)).lower(np.full((1, 1, n), a), np.arange(n), box).item()

    return bound


@pytest.mark.parametrize("n", [1, 400])
def test_both_sums_and_the_norm_are_charged_for_their_length(lower, n):
    assert lower(1.0, 0.0, n, x=1.0) <= n * (1 - gamma(n) / 2)
    assert lower(-1.0, -1.0, n, centre=(0.0, 1.0)) <= -n * (1 + gamma(n) / 2)
    assert lower(1.0, 1.0, n, radius=1.0) <= -(n**0.5) * (1 + gamma(n) / 4)


@pytest.mark.parametrize("v", [1e-200, FLOOR, -FLOOR])
def test_the_norm_neither_underflows_nor_overflows(lower, v):
    assert lower(v, v, radius=1e130) <= -abs(v) * 1e130
    assert np.isnan(lower(1.0, 1.0, radius=1e200))


def test_what_is_not_in_the_ball_is_bounded_by_its_box():
    """Those are a coordinate whose scale is 0, the centre and the radius."""
    box = inputs([-3.0, -3], [3, 3], [0.0, 0], 1.0)
    assert Ball(np.array([0.0, 1])).lower(np.ones((1, 1, 5)), np.arange(5), box) == pytest.approx(-3 - 1 + 1)
    assert Ball(np.ones(2)).parts(np.arange(5), box)[2].tolist() == [1, 1, 0, 0, 0]
