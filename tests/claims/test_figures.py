"""The side conditions, and the figures of a report, which follow from the constants alone.

Every obligation is taken as proved, so no claim here need be true.
"""

import math
from fractions import Fraction

import numpy as np
import pytest

from outward.certificate.codec import encode
from small_claims import chain, given_function
from system_claims import FOG, claim

STEPS = {"drift": [], "diffusion": None, "step": ["x/2 + v"], "noise": {"v": {"uniform": ["-0.1", "0.1"]}}}
QUIET_STEPS = {**STEPS, "step": ["x/2"], "noise": None}
TAIL = {**STEPS, "cuts": {"v": {"window": "0.999999"}}}  # of probability 10⁻⁶
SAMPLED = {"drift": ["u"], "sampled": {"period": "0.25", "held": {"u": "-x"}}}
CONVEX = "W is convex and no face is sealed, or the witness says where a step lands"
CLAIMED, POSITIVE = "the probability is at least the one claimed", "θ > 0, a′ > 0 and b′ ≥ 0"
LOWER_FACE = [{"state": "x", "side": "lower", "strict": False}]
LEAVING = {"leaving": "allowed", "hazard": ["1"]}


def rare(theta="50", a="0.5", b="0.01"):
    return {"theta": theta, "a": a, "b": b}


def details(stated, measured=1.0):
    proved = [np.array([measured if each.optional else 1.0]) for each in stated.obligations]
    conclusion = stated.conclude(proved)
    assert (conclusion.certified, conclusion.flaw) == (1, "")
    return conclusion.details


@pytest.mark.parametrize(
    ("kind", "changes", "failing"),
    [
        ("stability", {"c": "0", "rare": rare(b="0")}, []),
        ("stability", {"c": "-0.1"}, ["c ≥ 0"]),
        ("stability", {"c": "0.09"}, []),
        ("stability", {"c": "0.0901"}, ["m ≥ margin·c/α"]),
        ("stability", {"margin": "0", "m": "-1"}, []),
        *[
            ("stability", {"rare": rare(**{key: value})}, [POSITIVE])
            for key, value in [("theta", "0"), ("a", "0"), ("b", "-1")]
        ],
        ("stability", {"found": ["0.5"]}, ["x* is the origin, which is at rest"]),
        ("stability", {"found": ["0"]}, []),
        ("safety", {"a": "0", "c": "0", "probability": "1"}, []),
        ("safety", {"probability": "0.9725"}, []),
        ("safety", {"probability": "0.9726"}, [CLAIMED]),
        (
            "safety",
            {"a": "-0.1", "c": "-0.1", "start": ["0.2"]},
            ["0 ≤ a < b", "c ≥ 0", "the start given is in the initial set"],
        ),
        ("safety", {"a": "0.8", "probability": "0"}, ["0 ≤ a < b"]),
        ("safety", {"a": "0", "b": "0"}, ["0 ≤ a < b", CLAIMED]),
        ("safety", {"c": "0.789", "probability": None}, ["the probability is above 0"]),
        ("safety", {"rare": rare(a="0")}, [POSITIVE]),
        ("safety", LEAVING, []),
        ("safety", {"leaving": "allowed"}, ["the hazard given is in the unsafe set"]),
        ("safety", {**LEAVING, "hazard": ["2"]}, ["the hazard given is in the unsafe set"]),
        ("reach-avoid", {"zeta": "0", "a": "0", "b": "0"}, ["ζ > 0", "0 ≤ a < b", CLAIMED]),
        ("attraction", {"zeta": "0", "a": "0.9"}, ["a < b", "ζ > 0"]),
        *[("attraction", {"start": [x]}, ["the start given is in the region, outside the goal"]) for x in "02"],
        ("reach-avoid", {**SAMPLED, "theta": "0", "start": ["0.3", "0", "0"]}, ["θ > 0"]),
        ("reach-avoid", {**SAMPLED, "theta": "1", "start": ["0.3", "0", "0"]}, []),
        ("reach-avoid", {**SAMPLED, "start": ["0.3", "0", "0"]}, []),
        ("stability", {**STEPS, "moment": {"power": 2, "growth": "0"}, "invariant": "0.8"}, []),
        ("stability", {**STEPS, "moment": {"power": 2, "growth": "-1"}}, ["the high moment's growth is at least 0"]),
        ("stability", {**STEPS, "invariant": "0.9"}, ["the invariant level is below m"]),
        ("stability", {**STEPS, "margin": "1", "c": "0.9"}, ["c < m"]),
        ("stability", {**QUIET_STEPS, "margin": "0", "m": "0", "W": "sin(x)**2"}, []),
        (
            "stability",
            {**STEPS, "margin": "0", "W": "x**2 - 1"},
            ["W is nowhere negative, or the witness says where a step lands"],
        ),
        ("stability", {**STEPS, "sealed": LOWER_FACE}, [CONVEX]),
        *[
            (kind, {**QUIET_STEPS, "W": "sin(x)**2"}, [CONVEX])
            for kind in ("stability", "safety", "reach-avoid", "attraction")
        ],
        ("attraction", {**QUIET_STEPS, "W": "sin(x)**2", "landing": [["-1", "1"]], "zeta": "0"}, ["ζ > 0"]),
        ("safety", {**QUIET_STEPS, **LEAVING, "W": "-x", "pathwise": True}, []),
        ("safety", {**STEPS, "a": "-1", "growth_rate": "-1"}, ["0 ≤ a < b", "r ≥ 0"]),
        ("safety", {**STEPS, "growth_rate": "0"}, []),
        ("safety", {**TAIL, "c": "8e-7", "start": ["0", "0"]}, []),
        ("safety", {**TAIL, "c": "7.9e-7", "start": ["0", "0"]}, ["c covers the tails"]),
    ],
)
def test_the_side_conditions_that_fail(kind, changes, failing):
    assert [name for name, met in claim(kind, **changes).side_conditions().items() if not met] == failing


def exponential_bound(theta, a, b, start, level, time):
    return math.exp(theta * (start - level)) + a * time * math.exp(theta * (b / a - level) - 1)


SAFETY = {"a": "0.1", "b": "0.8", "c": "0.01", "horizon": "10", "probability": None}


@pytest.mark.parametrize(
    ("kind", "changes", "risk"),
    [
        ("safety", SAFETY, 0.25),
        ("safety", {**SAFETY, "rare": rare()}, exponential_bound(50, 0.5, 0.01, 0.1, 0.8, 10)),
        ("safety", {**SAFETY, "rare": rare("1", b="0.02")}, 0.375),
        ("safety", {**SAFETY, "pathwise": True, "c": "0.0699"}, 0),
        ("safety", {**SAFETY, "pathwise": True, "c": "0.07"}, 1),
        ("safety", {**SAFETY, **STEPS}, 0.25),
        ("safety", {**SAFETY, **STEPS, "rare": rare()}, exponential_bound(50, 0.5, 0.01, 0.1, 0.8, 20)),
        ("safety", {**SAFETY, **STEPS, "rare": rare(a="1")}, 0.25),
        ("safety", {**SAFETY, **STEPS, "theta": "20"}, math.exp(-12)),
        ("safety", {**SAFETY, **STEPS, "theta": "1"}, 0.25),
        ("safety", {**SAFETY, **STEPS, "growth_rate": "0.1"}, 0.25 * 1.1**10),
        ("safety", {**SAFETY, **STEPS, "growth_rate": "1e300"}, 1),
        ("safety", {**SAFETY, **TAIL, "pathwise": True}, 1e-5),
        ("safety", {**SAFETY, **TAIL, "pathwise": True, "c": "1"}, 1 + 1e-5),
        ("reach-avoid", {}, 0.2125),
        ("reach-avoid", {**STEPS}, 0.2125),
        ("reach-avoid", {**STEPS, "theta": "1"}, 0.2125),
        ("reach-avoid", {**STEPS, "theta": "10"}, math.exp(-6.3)),
        ("reach-avoid", {**SAMPLED, "theta": "10"}, math.exp(-6.3)),
        ("reach-avoid", QUIET_STEPS, 0),
        ("reach-avoid", {**QUIET_STEPS, "a": "0.8"}, 1),
    ],
)
def test_the_risk_of_a_failure(kind, changes, risk):
    stated = claim(kind, **changes)
    assert stated.theorem.risk(stated.witness) == pytest.approx(risk, rel=1e-9, abs=0)


# For STEPS, λ = 1/300. With α = 1/2, the decay alone gives θ = 37.5, κ = 4/3, a′ = 1/3 and b′ = κc.
@pytest.mark.parametrize(
    ("changes", "risk"),
    [
        ({}, 0.3),
        ({"diffusion": None}, 0),
        ({"rare": rare()}, exponential_bound(50, 0.5, 0.01, 0.2, 1, 10)),
        (STEPS, exponential_bound(37.5, 1 / 3, 0.04 / 3, 0.2, 1, 15)),
        ({**STEPS, "W": "x**2 - 0.01"}, 0.3),
        (
            {**STEPS, "W": "x**2 + sin(y)**2", "parameters": {"y": ["0", "1"]}},
            exponential_bound(37.5, 1 / 3, 0.04 / 3, 0.2, 1, 15),
        ),
        ({**STEPS, "W": "x**4"}, 0.3),
        ({**STEPS, "W": "x**4", "moment": {"power": 3, "growth": "0.001"}}, 0.018),
        ({**TAIL, "invariant": "0.2"}, 1e-5),
        ({**TAIL, "invariant": "0.19"}, 0.3),
        ({**TAIL, "rare": rare()}, exponential_bound(50, 0.5, 0.01, 0.2, 1, 20) + 1e-5),
    ],
)
def test_the_risk_of_an_exit(changes, risk):
    stated = claim("stability", alpha="0.5", c="0.01", m="1", **changes)

    def from_level(start):
        return stated.theorem.risk(stated.witness, Fraction(start), Fraction(10))

    assert from_level("0.2") == pytest.approx(risk, rel=1e-9, abs=0)
    assert from_level(-1) == from_level(1) == 1 > from_level(0)


@pytest.mark.parametrize(
    ("a", "wanted", "shown"),
    [
        ("1/3", None, "0.666666"),
        ("1/3", "0.6666666", "0.6666666"),
        ("0", None, "1"),
        ("-1", None, "1"),
        ("2", None, "0"),
        ("1.2341e-5", None, "0.999987"),
        ("1.2341e-6", None, "0.99999876"),
        ("1e-50", None, "0." + "9" * 40),
    ],
)
def test_a_probability_is_rounded_down(a, wanted, shown):
    stated = claim("reach-avoid", a=a, b="1", probability=wanted)
    assert stated.theorem.probability(stated.witness) == shown


def test_all_the_figures_of_stability():
    assert details(claim("stability", "3*(x - 0.1)**2 + 0.003", alpha="0.7", c="0.0001", rare=rare("1"))) == {
        "starts": {"x": ["-0.286", "0.486"]},  # 0.1 ± √(0.447/3)
        "range_kept": {"x": ["-0.446809", "0.646809"]},  # 0.1 ± √(0.897/3)
        "risk_at_most": {"minute": "0.507", "hour": "0.9", "year": "1"},
        "settles_to_rms": {"x": "0.107"},  # 0.1 + √(c/3α)
        "starts_have_W_at_most": "0.45",
        "alpha": "0.7",
        "c": "0.0001",
        "noise_floor": ["0.0299999", "0.0300001"],
        "m": "0.9",
        "ratio_at_least": "6300",
        "rare_exit": rare("1"),
    }
    assert details(claim("stability", margin="0")).keys() == {"alpha", "c", "noise_floor"}


def test_all_the_figures_of_attraction():
    assert details(claim("attraction", zeta="0.07")) == {
        "starts": {"x": ["-0.944", "0.944"]},
        "range_kept": {"x": ["-0.948684", "0.948684"]},
        "volume_at_least": "2",  # all the cells are taken as closed
        "starts_have_W_at_most": "0.8913",
        "arrival_by": "12.5",
        "a": "0.03",
        "b": "0.9",
        "zeta": "0.07",
    }
    in_steps = details(claim("attraction", **QUIET_STEPS, zeta="0.07", starts={"level": "0.5"}))
    assert (in_steps["arrival_by"], in_steps["starts_have_W_at_most"]) == ("13", "0.5")


@pytest.mark.parametrize(
    ("kind", "changes", "expected"),
    [
        ("stability", {**STEPS, "moment": {"power": 2, "growth": "1"}}, {"high_moment": {"power": 2, "growth": "1"}}),
        ("stability", {**TAIL, "invariant": "0"}, {"invariant": "0", "m": "0.9"}),
        (
            "stability",
            {"starts": {"level": "0.6"}},
            {"starts_have_W_at_most": "0.6", "starts": {"x": ["-0.774", "0.774"]}},
        ),
        ("safety", {**STEPS, **LEAVING}, {"range_kept_until": "the path first leaves the region, which it may"}),
        ("stability", {"diffusion": None}, {"starts_have_W_at_most": "0.891"}),
        ("safety", {"rare": rare()}, {"c": "0.01", "rare_exit": rare()}),
        ("safety", {**STEPS, "growth_rate": "0"}, {"growth_rate": "0", "b": "0.8"}),
        ("safety", {**STEPS, "theta": "2"}, {"theta": "2"}),
        ("reach-avoid", {**STEPS, "theta": "2"}, {"theta": "2", "zeta": "0.05", "a": "0.17", "b": "0.8"}),
        ("stability", {"c": "0.007"}, {"ratio_at_least": "128.571"}),
        ("attraction", QUIET_STEPS, {"a": "0.03", "arrival_by": "18"}),
        (
            "stability",
            {**SAMPLED, "sampled": {"period": "1", "held": {"u": "(x - 1/7)/3"}}},
            {"held_values_within": {"u": ["-0.380953", "0.285715"]}, "m": "0.9"},
        ),
    ],
)
def test_a_key_of_the_witness_is_reported(kind, changes, expected):
    found = details(claim(kind, **changes))
    assert {key: found[key] for key in expected} == expected


def test_what_is_certified_of_an_unfinished_proof():
    stated = claim("stability", drift=["-x + 0/(x - 3)"], scope="sublevel")

    def certified(*parts):
        conclusion = stated.conclude([np.array(each) for each in parts])
        assert bool(conclusion.details) == (conclusion.certified == 1)
        return conclusion.certified

    assert certified([1], [1], [1], [1, 1], [1], [0]) == 1
    assert certified([1], [0.75], [1], [1, 0.5], [1], [0]) == 0.5
    assert certified([0.75], [1], [1], [1, 1], [1], [1]) == 0
    assert claim("stability", c="-1").conclude([]) == (0, {}, "the side condition fails that c ≥ 0")


def test_the_risk_by_the_horizon():
    assert details(claim("safety", **SAFETY))["risk_at_most"] == {
        "horizon": "0.25",
        "minute": "0.875",
        "hour": "1",
        "year": "1",
    }


def test_the_decay_alone_bounds_exits_only_for_a_convex_W():
    """This W is not negative, and is quadratic in the noise, which moves x alone."""
    plane = {"states": ["x", "y"], "region": {"x": ["-1", "1"], "y": ["-1", "1"]}, "step": ["x/2 + v", "y/2"]}
    stated = claim("stability", "x**2 + sin(y)**2", **STEPS | plane, alpha="0.5", c="0.01", m="1")
    assert stated.theorem.risk(stated.witness, Fraction("0.2"), Fraction(10)) == Fraction("0.3")


@pytest.mark.parametrize(
    ("W", "margin", "holds"),
    [("0.5", "1", True), ("0.51", "1", False), (FOG, "1", False), (FOG, "2", True), ("0", "0", False)],
)
def test_whether_the_equilibrium_is_shown_to_be_a_start(W, margin, holds):
    stated = claim("stability", W, margin=margin, m="1")
    assert stated.theorem.starts_hold_equilibrium(stated.witness) == holds


@pytest.mark.parametrize(
    ("ends", "allowed"),
    [
        (["-1", "1"], False),
        (["0", "1"], True),
        (["-1", "0"], True),
        ([f"{FOG}/9", "1"], False),
        (["-1", f"{FOG}/9"], False),
    ],
)
def test_a_designed_controller_may_choose_its_set_point_only_if_the_origin_is_not_inside(ends, allowed):
    stated = claim(
        "stability",
        states=["x", "y"],
        drift=["u", "u"],
        diffusion=None,
        region={"x": ["-1", "1"], "y": ends},
        controls=[{"name": "u", "lower": "-1", "upper": "1"}],
        controller=encode(chain(2, ("MatMul", [[1], [1]]))),
        found=["0", "0.5" if ends[1] == "1" else "-0.5"],
    )
    assert all(stated.side_conditions().values()) == allowed


GROWING = {"drift": ["x"], "diffusion": None}
CUT = {"constraints": ["x <= 0.5"], "W": "x**2 + 1", "drift": ["0.1 - x"]}


@pytest.mark.parametrize(
    ("kind", "changes", "points", "ending"),
    [
        ("stability", GROWING, {"inside": 1, "edge": -1}, "below margin·c/α"),
        ("stability", GROWING, {"inside": 1, "edge": "-0.5"}, ""),
        ("stability", {**GROWING, "region": {"x": ["0", "1"]}}, {"inside": 1, "edge": 0}, ""),  # it may be sealed
        ("stability", {**CUT, "equilibrium": ["0.1"]}, {"edge": "0.5"}, "by the margin"),
        ("stability", CUT, {"edge": "0.5"}, "by the margin, if x* is the origin"),
        ("stability", {**CUT, "found": ["0.1"]}, {"edge": "0.5"}, ""),
        (
            "safety",
            {"W": "x"},
            {"low": -1},
            "W is negative at the point low, by Markov's inequality with no face sealed",
        ),
    ],
)
def test_the_reason_of_a_refutation(kind, changes, points, ending):
    stated = given_function(claim(kind, **changes))
    reason = stated.theorem.refuted_by({name: (Fraction(x),) for name, x in points.items()}, stated.witness)
    assert reason.endswith(ending) and bool(reason) == bool(ending)
