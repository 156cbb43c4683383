from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.functions import FUNCTIONS, Power
from outward_trainer.testing.oracle import DOMAINS, EXACT, assert_encloses, fractions, mp, real
from outward_trainer.testing.strategies import floats, interval, spans

ALL = [*FUNCTIONS.values(), Power(2), Power(3), Power(6)]
every = pytest.mark.parametrize("function", ALL, ids=lambda f: f.name)
smooth = pytest.mark.parametrize("function", [f for f in ALL if f.smooth], ids=lambda f: f.name)


def assert_between_lines(function, lower, upper, offset, points):
    for p in map(real, points):
        value = EXACT[function.name](p)
        assert not real(lower[0]) * p + offset.lo[0].item() > value
        assert not real(upper[0]) * p + offset.hi[0].item() < value


@every
@settings(max_examples=settings().max_examples // 2)
@given(st.one_of(spans(floats), spans(st.floats(-6, 6)), spans(st.floats(0.1, 3))), st.none() | st.floats(0, 1))
def test_enclose_band_and_relax_hold(function, span, hint):
    x, points = span
    slope, offset, y = function.band(x)
    lower, upper, lines = function.relax(x, None if hint is None else np.array([hint]))
    if not all(map(DOMAINS.get(function.name, lambda p: True), points)):
        assert np.isnan([function.enclose(x).lo, offset.lo, offset.hi, y.hi, lines.lo, lines.hi]).all()
        return
    exact = [EXACT[function.name](real(p)) for p in points]
    assert_encloses(function.enclose(x), exact)
    assert_encloses(y, exact)
    assert_between_lines(function, slope, slope, offset, points)
    assert_between_lines(function, lower, upper, lines, points)


@pytest.mark.parametrize("name", ["relu", "tanh", "sigmoid"])
@pytest.mark.parametrize("ends", [(-3, 2), (-0.5, 4), (-4, -1), (1, 4), (-30, 30), (0, 1), (-1, 0)])
@pytest.mark.parametrize("hint", [None, 0, 0.3, 1])
def test_an_activation_touches_its_lines(name, ends, hint):
    lower, upper, offset = FUNCTIONS[name].relax(interval(*ends), None if hint is None else np.array([hint]))
    x = np.append(np.linspace(*ends, 20001), np.clip(0, *ends))
    y = {"relu": np.maximum(x, 0), "tanh": np.tanh(x), "sigmoid": 1 / (1 + np.exp(-x))}[name]
    for gap in (y - lower * x - offset.lo, upper * x + offset.hi - y):
        assert -1e-15 <= gap.min() < 1e-5


@smooth
def test_a_band_narrows_with_the_square_of_the_width(function):
    _, offset, _ = function.band(interval(0.7, 0.7 + 1e-4))
    assert offset.hi - offset.lo < 2e-8


@smooth
@pytest.mark.parametrize("point", [1e-3, 0.7, 5.0, -0.3, -11.0])
def test_derivatives(function, point):
    x = interval(abs(point) if function.name in ("log", "sqrt") else point)
    for order, formula in enumerate((function.first, function.second), 1):
        bounds = formula(x, function.enclose(x))
        with mp.workprec(200):
            exact = mp.diff(EXACT[function.name], real(x.lo[0]), order)
        assert_encloses(bounds, exact)
        assert bounds.hi - bounds.lo <= 1e-12 * (1 + abs(float(exact)))


@pytest.mark.parametrize("name", ["relu", "abs"])
def test_kinked_lines_pass_both_ends_after_rounding(name):
    rng, function = np.random.default_rng(0), FUNCTIONS[name]
    hi = rng.uniform(1, 2, 1500 if name == "relu" else 50)
    x = Interval(-hi * rng.uniform(0.9, 1.2, len(hi)), hi)
    (slope, band, _), (_, upper, lines) = function.band(x), function.relax(x)
    for end in map(fractions, (x.lo, x.hi)):
        value = abs(end) if name == "abs" else np.maximum(end, 0)
        assert (function.exact(end[:9]) == value[:9]).all()
        assert_encloses(band[:50], value[:50] - fractions(slope[:50]) * end[:50])
        assert (fractions(upper) * end + fractions(lines.hi) >= value).all()


@pytest.mark.parametrize("ends", [(0, 1), (-1, 0), (-1, 3), (-3, 1)])
def test_the_line_above_relu_is_its_chord(ends):
    (lo, hi), (lower, upper, offset) = ends, FUNCTIONS["relu"].relax(interval(*ends), np.array([0.5]))
    assert upper == hi / (hi - lo) and np.isclose(offset.hi, -upper * lo, 1e-15, 0)
    assert lower == (0.5 if lo * hi else upper)


@pytest.mark.parametrize("name", ["tanh", "sigmoid"])
@pytest.mark.parametrize("ends", [(-3, 2), (-4, -1), (1, 4), (40, 50)])
@pytest.mark.parametrize("guess", [-9.0, -0.5, 1.5])
def test_a_wrong_point_of_tangency_only_loosens_a_line(monkeypatch, name, ends, guess):
    function = FUNCTIONS[name]
    monkeypatch.setattr(type(function), "touch", lambda self, slope: guess)
    for hint in (0.0, 0.3):
        assert_between_lines(function, *function.relax(interval(*ends), np.array([hint])), np.linspace(*ends, 6))


def test_a_hint_runs_from_the_least_slope_to_the_greatest():
    slopes = FUNCTIONS["tanh"].relax(interval(-2, 1), np.array([0.0, 1.0])).lower_slope
    assert np.allclose(slopes, [np.cosh(2) ** -2, 1])


def test_exact_values():
    values = fractions([-2.0, 0.0])
    assert Power(3).exact(values).tolist() == [-8, 0]
    assert FUNCTIONS["reciprocal"].exact(values) is None and FUNCTIONS["reciprocal"].exact(values[:1]) == Fraction(
        -1, 2
    )


@pytest.mark.parametrize("name", ["relu", "abs"])
@pytest.mark.parametrize("ratio", [1e-3, 1e3])
def test_a_lopsided_band_holds_at_its_far_end(name, ratio):
    lo, hi = np.random.default_rng(0).uniform(1, 2, (2, 50)) * [[-ratio], [1]]
    slope, band, _ = FUNCTIONS[name].band(Interval(lo, hi))
    for end in map(fractions, (lo, hi)):
        assert_encloses(band, (abs(end) if name == "abs" else np.maximum(end, 0)) - fractions(slope) * end)
