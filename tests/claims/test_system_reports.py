"""Each sentence of a report on a system is true as it is written, and a small file cannot ask for unbounded work."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

from outward.certificate.codec import encode
from outward.claims.systems import variables
from outward.errors import InputError
from outward.kernel.enclosures import polynomial
from outward.kernel.proof import quadratic
from outward.kernel.proof.cells import Space
from outward.kernel.proof.quadratic import QuadraticRule
from small_claims import NOISY_DECAY, chain, checked, given_function, proved, refuted, system_claim

SAFETY = {"kind": "safety", "initial": "-0.1 <= x <= 0.1", "horizon": "1"}
ONCE = ((0, Fraction(1)),)


def decay(function="x**2", aim=None, system=None, **witness):
    aim = {**NOISY_DECAY["claim"], **(aim or {})} if "kind" not in (aim or {}) else aim
    return system_claim({**NOISY_DECAY, **(system or {}), "claim": aim}, function, **witness)


def test_a_ratio_is_bracketed():
    report = checked(proved(decay(aim={"alpha": "2/3"}, c="1/90", m="1/3")))
    assert report.verdict == "holds"
    assert "e^(−(2/3)t)" in report.claim
    assert "P(τ ≤ T) ≤ (W₀ + (1/90)·T)/(1/3)." in report.claim


def test_a_rate_of_one_and_a_c_of_zero_are_not_written_out():
    words = decay(c="0", m="0.9").words()
    assert "LW + W ≤ 0," in words and "≤ e^(−t)·W₀. " in words and "P(τ ≤ T) ≤ W₀/0.9." in words


def test_a_sublevel_set_is_cut_to_the_region():
    # W is below m near x = π too, from where the path must cross W = 1.
    report = checked(proved(decay("sin(x)**2", {"scope": "sublevel"}, c="0.011", m="0.5")))
    assert report.verdict == "holds"
    assert "any start in the part of the region where W < 0.5;" in report.claim


@pytest.mark.parametrize(
    ("claim", "points", "false_part"),
    [
        (decay("x**2 + 1", c="1.02", m="2"), {"edge": [1]}, "with a margin of at least 10"),
        (
            decay(aim={"alpha": "3", "tolerance": "0.5", "margin": "0"}, c="2"),
            {"inside": [1]},
            "2 is at most 0.5 above the noise floor",
        ),
        (decay("0*x"), {"edge": [1]}, "P(τ ≤ T) ≤ (W₀ + c·T)/m."),
        (decay("x**2 - 1", {**SAFETY, "probability": "0.5"}), {"inside": [0]}, "a barrier function for safety"),
        (decay(aim={**SAFETY, "probability": "0.99999999"}), {"initial": ["0.1"], "edge": [1]}, "least 0.99999999."),
    ],
)
def test_a_violated_claim_states_the_part_that_is_false(claim, points, false_part):
    report = checked(refuted(given_function(claim), **points))
    assert report.verdict == "violated"
    assert false_part in report.claim


def test_a_certificate_cannot_write_its_own_reason():
    report = checked(refuted(given_function(decay("-1")), **{"0, and every path explodes": [0]}))
    assert report.verdict == "error"
    assert "explodes" not in report.reason


@pytest.mark.parametrize(
    "initial",
    [" and ".join(["x <= 1"] * 9000), "x <= 0 or " * 4000 + " <= ".join(["x"] * 1000)],
    ids=["long", "padded"],
)
def test_a_set_is_limited_at_its_padded_size(initial):
    assert "too many comparisons" in checked(refuted(decay(aim={**SAFETY, "initial": initial}))).reason


def test_each_call_of_a_network_counts_its_weights(monkeypatch):
    monkeypatch.setattr(variables, "MAX_ELEMENTS", 300)
    networks = encode({"V": chain(1, ("MatMul", np.ones((1, 100))), ("MatMul", np.ones((100, 1))))})
    assert checked(refuted(decay("V(x) + V(x)", networks=networks))).verdict == "unproven"
    assert "more than 300 weights" in checked(refuted(decay("V(x) + V(2*x)", networks=networks))).reason


def test_repeated_derivatives_are_counted():
    claim = decay("+".join(["x"] * 40_000), system={"diffusion": [["1"] * 128]})
    assert "the derivatives need more than" in checked(refuted(claim)).reason


def test_a_partial_sum_is_held_to_the_limit(monkeypatch):
    monkeypatch.setattr(polynomial, "MAX_BITS", 32)
    rest = "x/1000003 + x/1000033 + x/1000037 - x/1000003 - x/1000033 - x/1000037"
    with pytest.raises(InputError, match="bits in a coefficient"):
        QuadraticRule((), rest=rest).form(Space(decay().obligations[0]))


def test_the_search_for_pairs_is_limited(monkeypatch):
    monkeypatch.setattr(quadratic, "MAX_PAIRS", 1000)
    with pytest.raises(InputError, match="trials of a pair"):
        QuadraticRule(ONCE, ("x**2",) * 64).form(Space(decay().obligations[0]))


def test_a_large_form_is_enclosed_a_few_cells_at_a_time():
    space = Space(decay(c="0.011").obligations[0])
    waves = [f"sin({k}*x)" for k in range(1, 41)]
    rule = QuadraticRule(ONCE, ("x",), rest=f"({'+'.join(waves)})**2/10**9")
    cells = space.roots().take(np.zeros(8000, int))
    tracemalloc.start()
    closed = rule.apply(space, cells, cells.label).closed
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert closed.all()
    assert peak < 2**28
