import ctypes.util
import math
import platform
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outward.arithmetic.rounding import CEILING, capped, down, float_above, float_below, sum_down, sum_up, up
from outward_trainer.testing.strategies import LARGEST, floats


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


# fenv_t on x86-64 ends with MXCSR.
CHANGE_MODE = """
import ctypes, ctypes.util, sys, outward.checking
libm, state = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()
libm.fegetenv(state)
usual = state[7]
for bits in (0, 0x2000, 0x4000, 0x6000, 0x8000, 0x0040):
    state[7] = usual | bits
    libm.fesetenv(state)
    print(outward.check("absent.json").reason)
"""


@pytest.mark.skipif(platform.machine() != "x86_64" or platform.libc_ver()[0] != "glibc", reason="needs x86-64 glibc")
def test_a_changed_floating_point_mode_is_refused(tmp_path):
    assert ctypes.util.find_library("m")
    run = subprocess.run([sys.executable, "-c", CHANGE_MODE], capture_output=True, text=True, cwd=tmp_path, check=True)
    expected = ["cannot be read", *["does not round to nearest"] * 3, *["flushes subnormal"] * 2]
    for reason, words in zip(run.stdout.splitlines(), expected, strict=True):
        assert words in reason
