import json
import math
import operator

import numpy as np
import pytest
from hypothesis import given

from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import TINY
from outward_trainer.testing.oracle import DOMAINS, EXACT, assert_encloses, mp, real, reals
from outward_trainer.testing.strategies import interval, spans

NAMES = ["exp", "log", "sqrt", "sin", "cos", "tanh", "sigmoid"]
NAMES += ["elu", "softplus", "erf", "atan", "asin", "acos", "sinh", "cosh"]


@pytest.mark.parametrize("name", NAMES)
@given(spans())
def test_intervals_enclose(name, span):
    x, points = span
    result = getattr(elementary, name)(x)
    if name in DOMAINS and not all(map(DOMAINS[name], points)):
        assert np.isnan([result.lo, result.hi]).all()
    else:
        with mp.workprec(300):
            assert_encloses(result, [EXACT[name](real(p)) for p in points])


def hard_points(name):
    """Where an argument reduction changes branch or cancels, with their neighbours."""
    rng = np.random.default_rng(0)
    if name in ("sin", "cos"):
        quarters = [*range(40), *rng.integers(2**26, size=100).tolist(), 2 * 29, 2 * 204551, 2 * 9206271]
        points = np.array([float(k * mp.pi / 4) for k in quarters] + [2.0**26])
    elif name in ("log", "sqrt"):
        points = np.ldexp([[0.5], [0.70703125], [0.99]], [-1070, -1022, -1, 0, 1, 2, 1023]).ravel()
        points = np.concatenate([points, 1 + rng.normal(size=100) * 2.0 ** -rng.integers(3, 50, 100)])
    elif name in ("asin", "acos"):
        points = np.concatenate([1 - 2.0 ** -np.arange(1, 54), 2.0 ** -np.arange(1, 1075, 13), rng.random(200), [1]])
        return np.concatenate([points, -points])
    elif name in ("atan", "erf"):
        points = np.concatenate([2.0 ** np.arange(-1074, 1023, 29), [0.4140625, 1, 2, 2.4140625, 6]])
    else:
        points = np.concatenate([np.arange(60), np.arange(60, 2044, 31)]) * math.log(2) / 4
        points = np.concatenate([points, 2.0 ** -np.arange(1, 1075, 13), [708.4, 709.7]])
    points = np.concatenate([points, np.nextafter(points, -np.inf), np.nextafter(points, np.inf), rng.random(200) * 9])
    return points if name in DOMAINS else np.concatenate([points, -points])


@pytest.mark.parametrize("name", NAMES)
def test_hard_points_are_enclosed_tightly(name):
    points = hard_points(name)
    result = getattr(elementary, name)(Interval.of(points))
    with mp.workprec(300):
        exact = [EXACT[name](real(p)) for p in points]
    assert_encloses(result, exact)
    wave = name in ("sin", "cos")
    allowed = (
        np.abs(np.array(exact, float)) * (2.0**-43 if name in ("sinh", "asin", "acos") else 2.0**-44)
        + 2.0**-1016
        + wave * np.abs(points) * 2.0**-97
    )
    assert (result.hi - result.lo <= allowed)[np.abs(points) < 2**25 if wave else ...].all()


@pytest.mark.parametrize("name", ["sin", "cos"])
@pytest.mark.parametrize("turns", [0, 1, -3, 10**6, 10**9])
def test_an_extreme_between_neighbouring_floats_is_seen(name, turns):
    for quarter in range(4):
        angle = (4 * turns + quarter) * mp.pi / 2
        x = interval(math.nextafter(float(angle), -math.inf), math.nextafter(float(angle), math.inf))
        assert_encloses(getattr(elementary, name)(x), EXACT[name](angle))


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_an_angle_too_large_to_reduce(name):
    points = [2.0**k * 1.1 for k in range(26, 50, 2)]
    assert_encloses(getattr(elementary, name)(Interval.of(points)), list(map(EXACT[name], points)))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("ends", [(0.0, 0.0), (0.0, 0.9), (0.1, 1.0)])
def test_a_monotone_stretch_is_tight(name, ends):
    ends = np.add(ends, name == "log")
    result = getattr(elementary, name)(interval(*ends))
    assert np.allclose([result.lo[0], result.hi[0]], sorted(float(EXACT[name](real(end))) for end in ends), 0, 1e-13)


def test_pi_and_overflow():
    assert_encloses(elementary.PI, +mp.pi)
    points = [709.8, 720, 1e300, -745.2, -1e300]
    assert_encloses(elementary.exp(Interval.of(points)), list(map(mp.exp, points)))


@pytest.mark.parametrize("name", NAMES)
def test_the_unknown_spreads(name):
    result = getattr(elementary, name)(interval(np.nan))
    assert np.isnan([result.lo, result.hi]).all()


@pytest.mark.parametrize("name", ["sin", "cos", "log"])
@pytest.mark.parametrize("ends", [(1.0, np.nan), (np.nan, 1.0), (1e9, 0.0)])
def test_one_unknown_end_or_crossed_ends_leave_nothing_known(name, ends):
    result = getattr(elementary, name)(interval(*ends))
    assert np.isnan([result.lo, result.hi]).all()


ITF1788 = {
    **{name: getattr(elementary, name) for name in NAMES},
    **{"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv, "pown": operator.pow},
    **{"sqr": lambda x: x**2, "recip": lambda x: 1.0 / x, "abs": abs, "min": Interval.minimum, "max": Interval.maximum},
}


def test_ieee_1788_vectors(shared):
    cases = [json.loads(line) for line in (shared / "itf1788/cases.jsonl").read_text().splitlines()]
    assert len(cases) == 1040
    missed, loose = [], []
    for case in cases:
        args = [a if isinstance(a, int) else interval(*map(float.fromhex, a)) for a in case["args"]]
        result, (lo, hi) = ITF1788[case["op"]](*args), map(float.fromhex, case["want"])
        if not (result.lo <= lo and hi <= result.hi):
            missed.append((case, result))
        wave = case["op"] in ("sin", "cos")
        slack = max(abs(lo), abs(hi)) * 2.0**-44 + (2.0**-90 if wave else 2.0**-1018)
        if wave and args[0].magnitude() > elementary.LARGEST_ANGLE:
            slack = 2.0  # such an angle is not reduced
        if not (lo - slack <= result.lo and result.hi <= hi + slack):
            loose.append((case, result))
    assert not missed
    assert not loose


def test_a_value_is_widened_by_the_whole_error_that_its_lemma_allows():
    values = np.random.default_rng(0).normal(size=20)
    errors = abs(reals(values)) * elementary.RELATIVE + TINY
    assert_encloses(elementary._widened(values), [values - errors, values + errors])
    assert_encloses(elementary._widened(np.zeros(1), 0.5), [-0.5, 0.5])
    assert_encloses(elementary.sin(interval(0.0)), [-TINY, TINY])


def test_each_end_of_a_root_is_rounded_outward():
    for k in range(2, 12):
        assert_encloses(elementary.sqrt(interval(k, 7 * k)), [mp.sqrt(k), mp.sqrt(7 * k)])


def test_cosh_is_least_at_zero():
    assert elementary.cosh(interval(-1, 2)).lo == 1
