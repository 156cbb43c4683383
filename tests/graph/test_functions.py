from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import FUNCTIONS, Power
from outward.kernel.graph.functions.function import Banded
from outward.kernel.graph.functions.offsets import _tangent, offsets
from outward.kernel.graph.functions.shapes import CONVEX, Arc, overlaps
from outward.kernel.proof.obligation import definedness
from outward.kernel.proof.points import breaks
from outward_trainer.testing.oracle import DOMAINS, EXACT, assert_encloses, fractions, mp, real
from outward_trainer.testing.strategies import floats, interval, spans

ALL = [*FUNCTIONS.values(), Power(2), Power(3), Power(6)]
every = pytest.mark.parametrize("function", ALL, ids=lambda f: f.name)
smooth = pytest.mark.parametrize("function", [f for f in ALL if f.smooth], ids=lambda f: f.name)


def assert_between_lines(function, lower, upper, offset, points, exact=None):
    exact = exact or [EXACT[function.name](real(p)) for p in points]
    for p, value in zip(map(real, points), exact, strict=True):
        assert not real(lower[0]) * p + offset.lo[0].item() > value
        assert not real(upper[0]) * p + offset.hi[0].item() < value


SPANS = st.one_of(
    *map(spans, (floats, st.floats(-6, 6), st.floats(0.1, 3), st.floats(-1, 1), st.integers(-4, 4).map(float)))
)


@every
@settings(max_examples=settings().max_examples // 3)
@given(SPANS, st.none() | st.floats(0, 1))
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
    assert_between_lines(function, slope, slope, offset, points, exact)
    assert_between_lines(function, lower, upper, lines, points, exact)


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
    x = interval(
        {"log": abs(point), "sqrt": abs(point), "asin": point / 12, "acos": point / 12}.get(function.name, point)
    )
    for order, formula in enumerate((function.first, function.second), 1):
        bounds = formula(x, function.enclose(x))
        with mp.workprec(200):
            exact = mp.diff(EXACT[function.name], real(x.lo[0]), order)
        assert_encloses(bounds, exact)
        assert bounds.hi - bounds.lo <= 1e-11 * (1 + abs(float(exact)))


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


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "mish", "hardswish", "cos"])
@pytest.mark.parametrize("ends", [(-3, 2), (-4, -1), (1, 4), (40, 50)])
@pytest.mark.parametrize("guess", [-9.0, -0.5, 1.5])
def test_a_wrong_point_of_tangency_only_loosens_a_line(monkeypatch, name, ends, guess):
    function = FUNCTIONS[name]
    monkeypatch.setattr(type(function), "touch", lambda *_: guess)
    for hint in (0.0, 0.3):
        assert_between_lines(function, *function.relax(interval(*ends), np.array([hint])), np.linspace(*ends, 6))


def test_a_hint_runs_from_the_least_slope_to_the_greatest():
    slopes = FUNCTIONS["tanh"].relax(interval(-2, 1), np.array([0.0, 1.0])).lower_slope
    assert np.allclose(slopes, [np.cosh(2) ** -2, 1])


def test_exact_values():
    values = fractions([-2.0, 0.0])
    assert Power(3).exact(values).tolist() == [-8, 0]
    for name, kept, value in [("reciprocal", 0, Fraction(-1, 2)), ("elu", 1, 0)]:
        assert FUNCTIONS[name].exact(values) is None and FUNCTIONS[name].exact(values[[kept]]) == value
    assert FUNCTIONS["hardswish"].exact(fractions([-4.0, 1, 4])).tolist() == [0, Fraction(2, 3), 4]


@pytest.mark.parametrize("name", ["relu", "abs"])
@pytest.mark.parametrize("ratio", [1e-3, 1e3])
def test_a_lopsided_band_holds_at_its_far_end(name, ratio):
    lo, hi = np.random.default_rng(0).uniform(1, 2, (2, 50)) * [[-ratio], [1]]
    slope, band, _ = FUNCTIONS[name].band(Interval(lo, hi))
    for end in map(fractions, (lo, hi)):
        assert_encloses(band, (abs(end) if name == "abs" else np.maximum(end, 0)) - fractions(slope) * end)


def random_spans(function, count=60):
    """Intervals in the domain, of widths from 0.01 to 10, with a fine grid on each and the function's values there."""
    rng = np.random.default_rng(0)
    ends = np.sort(rng.normal(size=count) * 2 + rng.normal(size=(2, count)) * 10 ** rng.uniform(-2, 0.7, count), 0)
    if function.domain:
        ends = np.tanh(ends / 3) if function.name in ("asin", "acos") else np.exp(ends / 3)
    special = np.arange(-12.0, 13.0)[:, None]
    grid = np.vstack([np.linspace(*ends, 2001), *(np.clip(special + side, *ends) for side in (-1e-12, 0, 1e-12))])
    return Interval(*ends), grid, function.value(np, grid)


@every
def test_an_enclosure_is_tight_on_wide_intervals(function):
    x, _, values = random_spans(function)
    y, allowed = function.enclose(x), 1e-4 * (1 + np.abs(values).max(0))
    for gap in (values.min(0) - y.lo, y.hi - values.max(0)):
        assert (gap > -1e-11 * allowed).all() and (gap < allowed).all()


@every
@pytest.mark.parametrize("hint", [None, 0.0, 0.4, 1.0])
def test_each_line_holds_on_a_grid_and_touches_the_function(function, hint):
    x, grid, values = random_spans(function)
    lower, upper, offset = function.relax(x, 0.7 if hint is None and isinstance(function, Banded) else hint)
    scale = 1 + np.abs(values).max(0) + (np.abs(lower) + np.abs(upper)) * x.magnitude()
    for gap in (values - lower * grid - offset.lo, upper * grid + offset.hi - values):
        assert (gap.min(0) > -1e-14 * scale).all() and (gap.min(0) < 1e-4 * scale).all()


@every
def test_the_central_lines_and_the_best_hints_are_near_the_best_of_all_lines(function):
    """At the middle, the best line below is as high as the lowest chord over it."""
    x, grid, values = random_spans(function)
    middle, rows = x.midpoint(), np.r_[0:2001:20, 2001 : len(grid)]
    a, b, at_a, at_b = grid[rows, None], grid[rows], values[rows, None], values[rows]
    chords = np.where((a <= middle) & (middle < b), at_a + (at_b - at_a) * (middle - a) / (b - a), np.nan)
    allowed = 0.03 * np.ptp(values, axis=0) + 1e-11
    every_byte = np.linspace(0, 1, 256)[:, None]
    for hints in [every_byte] if isinstance(function, Banded) else [every_byte, None]:
        lower, upper, offset = function.relax(x, hints)
        assert (np.atleast_2d(lower * middle + offset.lo).max(0) >= np.nanmin(chords, (0, 1)) - allowed).all()
        assert (np.atleast_2d(upper * middle + offset.hi).min(0) <= np.nanmax(chords, (0, 1)) + allowed).all()


@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "reciprocal", "sin", "cos", "abs"])
def test_a_function_of_format_1_keeps_its_band_and_is_no_neuron(name):
    function, x = FUNCTIONS[name], interval(0.5, 1.25)
    (lower, upper, offset), (slope, band, _) = function.relax(x), function.band(x)
    assert (lower, upper, offset.lo, offset.hi) == (slope, slope, band.lo, band.hi) and not function.splittable


@pytest.mark.parametrize("name", ["sign", "step", "floor"])
@pytest.mark.parametrize("ends", [(-1, 0), (0, 0), (0, 1), (-5e-324, 5e-324), (-3, 2), (2.0**53, 2.0**53 + 2)])
@pytest.mark.parametrize("hint", [None, 0.0, 1.0])
def test_a_jump_is_enclosed_on_both_sides_of_a_closed_split(name, ends, hint):
    function, x = FUNCTIONS[name], interval(*ends)
    points = np.clip([np.nextafter(k, k + side) for k in (*ends, -2, 0, 1) for side in (-9, 0, 9)], *ends)
    exact = function.exact(fractions(points))
    assert list(exact) == [EXACT[name](real(p)) for p in points]
    y = function.enclose(x)
    assert (y.lo, y.hi) == (min(exact), max(exact))
    assert_between_lines(function, *function.relax(x, hint), points)
    assert_encloses(function.jump_marker(interval(2.0 if name == "floor" else 0.0)), 0)


@pytest.mark.parametrize("function", [f for f in ALL if not f.smooth], ids=lambda f: f.name)
def test_a_rough_function_has_no_derivative(function):
    for formula in (function.first, function.second):
        with pytest.raises(NotImplementedError, match=function.name):
            formula(interval(1.0), interval(1.0))


@every
def test_the_value_is_the_same_in_numpy_and_torch_and_has_finite_gradients(function):
    import torch

    points = np.array([-0.9, -0.3, 0.2, 0.7])
    if function.splittable or function.name == "atan":
        points = np.array([*points, -1e30, -800, -30, -4, 4, 30, 800, 1e30])
    points = np.abs(points) if function.name in ("log", "sqrt") else points
    with mp.workprec(100):
        exact = np.array([EXACT[function.name](real(p)) for p in points], float)
    for dtype, error in ((np.float64, 1e-13), (np.float32, 1e-5)):
        x = torch.tensor(points.astype(dtype), requires_grad=True)
        with np.errstate(over="raise", invalid="raise"):
            values = function.value(np, points.astype(dtype)), function.value(torch, x)
        assert values[0].dtype == dtype and values[1].dtype == x.dtype
        assert np.allclose([values[0], values[1].detach().numpy()], exact, error, error)
        (slope,) = torch.autograd.grad(values[1].sum(), x)
        assert slope.isfinite().all()
        if function.smooth:
            assert np.allclose(slope[:4], function.first(points, exact)[:4], 10 * error, 0)


@pytest.mark.parametrize("function", [f for f in ALL if f.domain], ids=lambda f: f.name)
def test_definedness_is_broken_exactly_outside_the_domain(function):
    graph = Graph(2)
    [obligation] = definedness([graph.apply(function, graph.input)], Interval.of(0.0))
    for value in map(Fraction, ("-2", "-1.000001", "-1", "0", "1/2", "1", "1.000001")):
        for point in ((value, Fraction(1, 2)), (Fraction(1, 2), value)):
            assert breaks(obligation, point) != DOMAINS[function.name](value)


def test_an_offset_is_rounded_outward_where_it_cancels_is_absorbed_or_underflows():
    rng = np.random.default_rng(0)
    ends = np.concatenate([rng.uniform(1, 2, 40), [1.0, 1, -5e-324, -5e-324]])
    slopes = np.concatenate([1 + 1e-9 * rng.normal(size=40), [1e-20, -1e-20, 0.3, -0.3]])
    exact = fractions(ends.clip(0)) - fractions(slopes) * fractions(ends)
    assert assert_encloses(offsets(FUNCTIONS["relu"], Interval.of(ends), slopes, slopes), exact) == len(ends)


def test_an_offset_reaches_the_foot_of_a_jump():
    found = offsets(FUNCTIONS["floor"], interval(0.5, 2.5), np.ones(1), np.ones(1))
    assert np.allclose([found.lo, found.hi], [[-1], [0]])


@pytest.mark.parametrize(("slope", "ends"), [(0.0, (-1, 7)), (100.0, (-385, -9))])
def test_a_tangent_touches_what_is_sure_to_be_on_its_arc_and_covers_all_that_may_be(slope, ends):
    """It touches x² at 1 or at 3, and is followed from 0 to 4."""
    _, found = _tangent(Power(2), Arc(interval(0, 1), interval(3, 4), CONVEX), interval(-5, 9), np.full(1, slope))
    assert np.allclose([found.lo[0], found.hi[0]], ends)


def test_an_interval_overlaps_a_place_if_it_meets_either_end():
    assert overlaps(Interval.of([0.0, 1, 2, 3]), interval(1, 2)).tolist() == [False, True, True, False]


def test_a_wave_s_arcs_cover_only_what_is_sure_to_lie_between_their_zeros(monkeypatch):
    sine, x = FUNCTIONS["sin"], Interval(np.array([1, 0.5, 2, 2]), np.array([10, 5, 10.5, 2.0**27]))
    [corner] = sine.corners(interval(0, 99))
    assert (corner.place.hi, corner.values.lo, corner.values.hi) == (99, -1, 1)
    last = Interval(np.array([10, 10, 10, 1e20]), np.array([11, 11, 11, 1e20]))
    monkeypatch.setattr(type(sine), "_zeros", lambda *_: [interval(0, 1), last])
    assert sine._covered(x).tolist() == [True, False, False, False]


def test_a_slope_that_fails_gives_way_to_level_lines(monkeypatch):
    tanh = FUNCTIONS["tanh"]
    monkeypatch.setattr(type(tanh), "central_slopes", lambda *_: [np.array([np.nan, 0.5])] * 2)
    lower, _, offset = tanh.relax(Interval(np.zeros(2), np.ones(2)))
    assert lower.tolist() == [0, 0.5] and np.isclose(offset.hi[0], np.tanh(1))


def test_the_trough_of_a_gate_is_rounded_down():
    silu = type(FUNCTIONS["silu"])()  # a new one has not yet found its least value
    assert assert_encloses(silu.enclose(interval(-2, 0)), EXACT["silu"](real(silu.trough.lo.item())))


def test_an_odd_power_is_monotone_and_a_continuous_function_marks_no_jump():
    assert [Power(2).monotone, Power(3).monotone, Power(2).jump_marker(interval(0))] == [False, True, None]
