from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from outward.claims.networks.pixels import PixelMap

floats = st.floats(width=32, allow_nan=False, allow_infinity=False) | st.floats(-2, 2, width=32)
numbers = st.fractions() | floats.map(Fraction) | st.sampled_from(["0", "1", "0.1", "1e-60", "1e400"]).map(Fraction)
ranges = st.none() | st.tuples(numbers, numbers).map(lambda ends: tuple(sorted(ends)))


def rounded(value, side):
    """The nearest float32 on that side, found by stepping."""
    largest = Fraction(float(np.finfo("f4").max))
    if abs(value) > largest:
        return side * np.inf if value * side > 0 else float(-side * largest)
    near = np.float32(float(value))
    while (Fraction(float(near)) - value) * side < 0:
        near = np.nextafter(near, np.float32(side * np.inf))
    return float(near)


@given(st.lists(floats, min_size=1, max_size=20), numbers.map(lambda x: abs(x) or Fraction(1)), numbers, ranges)
@example([3.0, 0.0, 1.0], Fraction(3), Fraction(0), None)  # exact results that float64 cannot show to be exact
@example([1.0, -1.0], Fraction(1), Fraction("1e-60"), (Fraction(-1), Fraction("1.1")))
@example([0.0, 0.5, 1.0], Fraction(1), Fraction("0.1"), (Fraction("0.2"), Fraction("0.7")))
def test_the_ends_are_the_nearest_float32s(values, divisor, shift, valid_range):
    exact = [Fraction(value) / divisor + shift for value in values]
    exact = [min(max(x, valid_range[0]), valid_range[1]) for x in exact] if valid_range else exact
    ends = PixelMap(divisor, shift, valid_range).enclose(np.array([values], "f4"), "float32")
    assert ends.lo.tolist() == [[rounded(x, -1) for x in exact]]
    assert ends.hi.tolist() == [[rounded(x, 1) for x in exact]]


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
@given(
    st.lists(floats, min_size=1, max_size=20),
    st.sampled_from(["1", "1", "16", "255", "1/2", "3/2", "1e-30"]).map(Fraction),
    numbers,
    ranges,
)
@example([0.1, -0.1, 0.0, 0.9, 1e-45, 3.4028235e38], Fraction(1), Fraction("-0.1"), None)
@example([0.25, -0.25, 0.0, 0.75, 1e-45, 3.4028235e38], Fraction(1), Fraction("0.25"), None)
@example([1e-45], Fraction(16), Fraction(0), None)
@example(
    [-0.5625 * 2**-53], Fraction(1), 1 + Fraction(49, 100 * 2**52), None
)  # the sum is below 1, and the result above
@example([-0.5625 * 2**-53], Fraction(1), 1 + Fraction(9, 2**57) + Fraction(1, 2**200), None)
@example([0.5625 * 2**-53], Fraction(1), -1 - Fraction(9, 2**57) - Fraction(1, 2**200), None)
@example([2.0**-56], Fraction(1), 1 - Fraction(1, 2**56) - Fraction(1, 2**200), None)
@example([1.0, -1.0, 0.5], Fraction(1), 1 + Fraction(1, 2**200), None)
def test_floats_give_the_ends_that_fractions_do(arithmetic, values, divisor, shift, valid_range):
    pixels, values = PixelMap(divisor, shift, valid_range), np.array(values, "f4")
    with np.errstate(all="ignore"):
        fast, exact = pixels.enclose(values, arithmetic), pixels.by_fractions(values, arithmetic)
    assert (fast.lo.tolist(), fast.hi.tolist()) == (exact.lo.tolist(), exact.hi.tolist())


@pytest.mark.parametrize(("arithmetic", "kind"), [("real", np.float64), ("float32", np.float32)])
@pytest.mark.parametrize("divisor", ["1", "16", "3", "255"])
def test_results_that_lie_within_a_hair_of_a_float(arithmetic, kind, divisor):
    rng, divisor = np.random.default_rng(0), Fraction(divisor)
    for value, near in zip(*rng.normal(size=(2, 10)) * 10.0 ** rng.integers(-4, 3, (2, 10)), strict=True):
        values, near = np.float32([value]), Fraction(float(kind(near)))
        for hair in (0, *(Fraction(sign, 2**bits) for sign in (1, -1) for bits in (25, 53, 56, 108, 130, 1200))):
            pixels = PixelMap(divisor, near * (1 + hair) - Fraction(values.item()) / divisor, None)
            fast, exact = pixels.enclose(values, arithmetic), pixels.by_fractions(values, arithmetic)
            assert (fast.lo, fast.hi) == (exact.lo, exact.hi)


@pytest.mark.parametrize(
    ("arithmetic", "divisor", "shift"),
    [("real", 1, "0"), ("real", 16, "-1.6"), ("real", 1, "0.25"), ("float32", 255, "8/255"), ("float32", 1, "-0.1")],
)
def test_ordinary_pixels_need_no_fractions(monkeypatch, arithmetic, divisor, shift):
    monkeypatch.setattr("outward.claims.networks.pixels.BLOCK", 16)
    values, pixels = (
        np.float32(np.random.default_rng(0).normal(size=99)),
        PixelMap(Fraction(divisor), Fraction(shift), None),
    )
    exact, left = pixels.by_fractions(values, arithmetic), []
    monkeypatch.setattr(PixelMap, "by_fractions", lambda _, levels, __: left.extend(levels) or exact[: len(levels)])
    fast = pixels.enclose(values, arithmetic)
    assert len(left) < 5 and ((fast.lo != exact.lo) | (fast.hi != exact.hi)).sum() <= len(left)


@pytest.mark.parametrize(("divisor", "shift"), [("1e-400", 0), ("1e400", 0), (1, "1e400"), (1, "-1e400"), (1, "2e31")])
def test_numbers_at_the_end_of_the_range_of_floats(divisor, shift):
    pixels, values = PixelMap(Fraction(divisor), Fraction(shift), None), np.float32([1, 3.4028235e38])
    fast, exact = pixels.enclose(values, "float32"), pixels.by_fractions(values, "float32")
    assert (fast.lo.tolist(), fast.hi.tolist()) == (exact.lo.tolist(), exact.hi.tolist())
