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
@example([1.0, -1.0, 0.5], Fraction(1), 1 + Fraction(1, 2**200), None)
def test_floats_give_the_ends_that_fractions_do(arithmetic, values, divisor, shift, valid_range):
    pixels, values = PixelMap(divisor, shift, valid_range), np.array(values, "f4")
    with np.errstate(all="ignore"):
        fast, exact = pixels.enclose(values, arithmetic), pixels.by_fractions(values, arithmetic)
    assert (fast.lo.tolist(), fast.hi.tolist()) == (exact.lo.tolist(), exact.hi.tolist())
