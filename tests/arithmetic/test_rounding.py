import ctypes
import math
import platform
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outward import check
from outward.kernel.arithmetic.rounding import (
    CEILING,
    FLOOR,
    ULP,
    capped,
    down,
    float_above,
    float_below,
    floored,
    gamma,
    gamma32,
    sum_down,
    sum_up,
    to_float32_above,
    up,
)
from outward_trainer.testing.strategies import LARGEST, floats, rngs


@given(floats)
def test_down_and_up_pass_the_neighbours(x):
    assert down(np.float64(x)) <= math.nextafter(x, -math.inf)
    assert up(np.float64(x)) >= math.nextafter(x, math.inf)


@given(floats, floats)
def test_a_rounded_sum_is_enclosed(a, b):
    total, exact = np.float64(a) + b, Fraction(a) + Fraction(b)
    assert not float(sum_down(total)) > exact
    assert not float(sum_up(total)) < exact
    if exact == 0:
        assert sum_down(total) == 0 == sum_up(total)


def test_an_overflow_is_no_lower_bound():
    assert np.isnan([down(np.inf), sum_down(np.inf), up(-np.inf), sum_up(-np.inf)]).all()


@given(st.fractions(), st.integers(-1200, 1100))
def test_the_floats_around_a_rational_are_the_nearest(fraction, exponent):
    value = fraction * Fraction(2) ** exponent
    below, above = float_below(value), float_above(value)
    assert below <= value < math.nextafter(below, math.inf)
    assert math.nextafter(above, -math.inf) < value <= above


def test_rationals_past_the_range():
    assert (float_below(Fraction(10**400)), float_above(Fraction(10**400))) == (LARGEST, math.inf)


def test_a_huge_error_bound_becomes_unknown():
    assert np.isnan(capped(np.array([1.0, CEILING, np.inf, np.nan]))).tolist() == [False, True, True, True]
    assert np.isnan(capped(np.array([1.0, CEILING]))).tolist() == [False, True]


@pytest.mark.skipif(platform.machine() != "x86_64" or platform.libc_ver()[0] != "glibc", reason="needs x86-64 glibc")
@pytest.mark.parametrize(
    ("bits", "words"),
    [
        (0, "cannot be read"),
        *[(bits, "does not round to nearest") for bits in (0x2000, 0x4000, 0x6000)],
        *[(bits, "flushes subnormal") for bits in (0x8000, 0x0040)],
    ],
)
def test_a_changed_floating_point_mode_is_refused(tmp_path, bits, words):
    libm, usual = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(usual)
    libm.fesetenv((ctypes.c_uint32 * 8)(*usual[:7], usual[7] | bits))  # fenv_t ends with MXCSR
    try:
        report = check(tmp_path / "absent.json")
    finally:
        libm.fesetenv(usual)
    assert words in report.reason


@pytest.mark.parametrize("terms", [1, 2, 9, 1000])
def test_half_of_gamma_covers_a_dot_product(terms):
    assert Fraction(gamma(terms)) / 2 >= (1 + Fraction(ULP)) ** terms - 1 + Fraction(1, 2**219)


@given(floats)
def test_a_floored_magnitude_has_a_floor(x):
    assert floored(np.float64(x)) >= max(abs(x), FLOOR)


@pytest.mark.parametrize("terms", [1, 100, 4000])
def test_gamma32_covers_that_many_roundings_of_any_mode(terms):
    assert gamma32(terms) >= (1 + Fraction(1, 2**23)) ** (terms + 7) - 1
    assert gamma32(terms) < 2.0**-22 * (terms + 8) and np.isnan(gamma32(2**21))


@given(rngs)
def test_a_conversion_rounds_up(rng):
    x = np.ldexp(1 + rng.random(20), rng.integers(-60, 140, 20))
    found = to_float32_above(x)
    assert (x <= found).all() and ((found < 1.001 * x) | (x > 1e38)).all()


def test_gamma32_covers_the_compounding_of_a_long_sum():
    assert gamma32(2**20) >= math.expm1(2**20 * math.log1p(2.0**-23))
