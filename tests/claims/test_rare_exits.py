"""The bound on rare exits: its arithmetic against mpmath, and its truth against exact exit times."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.linalg import eigh_tridiagonal

from outward.certificate.document import VERSION, Certificate
from outward.claims.systems.system import RareExit
from outward.claims.systems.theorems import rare_exits
from outward.kernel.proof.quadratic import QuadraticRule
from small_claims import CHEAP_RULES, bisected, checked
from system_claims import claim

sizes = st.builds(lambda digits, power: digits * Fraction(10) ** power, st.integers(1, 999), st.integers(-9, 3))


@given(sizes, sizes, sizes, sizes, sizes, sizes)
def test_the_risk_is_rounded_up_and_is_tight(theta, a, b, start, level, time):
    with mpmath.workdps(60):
        t, a_, b_, w, m, T = (mpmath.mpf(x.numerator) / x.denominator for x in (theta, a, b, start, level, time))
        exact = min(mpmath.exp(t * (w - m)) + a_ * T * mpmath.exp(t * (b_ / a_ - m) - 1), 1)
        risk = rare_exits.risk(RareExit(theta, a, b), start, level, time)
        assert exact <= mpmath.mpf(risk.numerator) / risk.denominator <= 1.000001 * max(exact, mpmath.mpf(10) ** -9999)


@pytest.mark.parametrize("huge", ["theta", "a", "b"])
def test_constants_beyond_the_floats_give_no_false_bound(huge):
    rare = RareExit(**{"theta": Fraction(50), "a": Fraction(1), "b": Fraction(2), huge: Fraction(10) ** 900})
    assert rare_exits.risk(rare, Fraction(0), Fraction(1), Fraction(1)) == 1


def test_each_logarithm_is_rounded_up(monkeypatch):
    monkeypatch.setattr(rare_exits, "_as_probability", Fraction)
    assert rare_exits.exponential(Fraction(-1, 3)) > Fraction(-1, 3)
    one = Fraction(1)
    assert rare_exits.risk(RareExit(one, one, one), -one, one, 1 / Fraction(10**30)) > -2


@pytest.mark.parametrize("time", [Fraction(10) ** 900, Fraction(10) ** -900])
def test_a_time_beyond_the_floats_has_its_logarithm(time):
    one = Fraction(1)
    risk = rare_exits.risk(RareExit(one, one, one), Fraction(-9000), Fraction(3000), time)
    assert 1.30e-3 < risk / time * 10**1300 < 1.31e-3  # e⁻³⁰⁰⁰ is 1.3078e-1303


def exit_probability(sigma, time):
    """Of dx = −x dt + σ dB from 0 through ±1, from the spectrum of its generator on a fine grid."""
    x = np.linspace(-1, 1, 801)
    step, density = x[1] - x[0], lambda x: np.exp(-(x**2) / sigma**2)
    flux, mass = sigma**2 / 2 * density(x[:-1] + step / 2) / step**2, density(x[1:-1])
    rates, modes = eigh_tridiagonal((flux[:-1] + flux[1:]) / mass, -flux[1:-1] / np.sqrt(mass[:-1] * mass[1:]))
    return 1 - modes[len(mass) // 2] @ (np.exp(-rates * time) * (mass**0.5 @ modes))


def mean_exit_time(sigma):
    def inner(y):
        return np.exp(y**2 / sigma**2) * quad(lambda z: np.exp(-(z**2) / sigma**2), 0, y)[0]

    return 2 / sigma**2 * quad(inner, 0, 1, epsabs=0)[0]


def proved_risk(sigma, time):
    """With W = x², the left side is σ² + (2θσ² + a − 2)·x², and a = √2·σ is about the best."""
    size = Fraction(str(sigma))
    rare = {"theta": str((1 - size * Fraction("0.7")) / size**2), "a": str(size * Fraction("1.39"))}
    rare["b"] = str(size**2 * Fraction("1.001"))
    changes = {"initial": "0 <= x <= 0", "unsafe": None, "probability": None, "a": "1e-9", "b": "0.9999"}
    own = claim("safety", diffusion=[[str(sigma)]], horizon=str(time), rare=rare, **changes)
    rules = (*CHEAP_RULES, QuadraticRule(((0, Fraction(1)),), ("x",)))
    report = checked(Certificate(VERSION, own, tuple(bisected(each, 20, rules) for each in own.obligations)))
    assert report.verdict == "holds"
    return float(report.details["risk_at_most"]["horizon"])


@pytest.mark.parametrize(("sigma", "time"), [(0.5, 2), (0.4, 10), (0.2828, 30), (0.2828, 1000), (0.25, 1000)])
def test_the_bound_holds_the_exact_probability_of_an_exit(sigma, time):
    exact = exit_probability(sigma, time)
    assert 0 < exact < proved_risk(sigma, time) < 25 * exact


@pytest.mark.parametrize("sigma", [0.15, 0.1, 0.05])
def test_the_bound_has_the_exponent_of_the_mean_exit_time(sigma):
    """So rare an exit comes at a steady rate, the reciprocal of its mean time."""
    exact = 10**6 / mean_exit_time(sigma)
    assert exact < proved_risk(sigma, 10**6) < exact**0.7
