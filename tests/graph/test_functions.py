import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outward.graph.functions import FUNCTIONS, Power
from outward_trainer.testing.oracle import DOMAINS, EXACT, assert_encloses, mp, real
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
