"""Each condition of the theorems in discrete time, with a claim that it alone stops."""

from fractions import Fraction
from functools import partial

import pytest

import system_claims
from outward.errors import InputError
from outward.kernel.proof.quadratic import QuadraticRule
from outward.kernel.proof.replay import replay
from outward.kernel.proof.rules import AffineRule, IntervalRule, LinearRule
from outward.kernel.proof.squares import SquaresRule
from outward.kernel.proof.tree import FIRST_RULE
from small_claims import checked, given_function, proof, refuted

NORMAL, UNIFORM, EXPONENTIAL = {"normal": ["0", "0.05"]}, {"uniform": ["-0.1", "0.1"]}, {"exponential": "30"}
CONSTANTS = {
    "stability": {"alpha": "0.5", "c": "0.004"},
    "safety": {"horizon": "3", "c": "0.004"},
    "reach-avoid": {"zeta": "0.02"},
    "attraction": {"zeta": "0.02"},
}
NO_NOISE = {"step": ["x/2"], "noise": None}
WINDOW = {"cuts": {"v": {"window": "7"}}}
CELLS = {"cuts": {"v": {"window": "7", "cells": ["1", "2", "4"]}}}
WHOLE = {"noise": {"v": UNIFORM}, "cuts": {"v": {"window": "1"}}}
INSIDE = [["-1", "1"]]
BUMP = "sin(pi*x/2)**2"  # 1 on the boundary, and 0 again at 2
LEAP = {"step": ["2 + x/100"], "noise": None, "W": BUMP, "unsafe": None, "a": "0.03", "probability": "0.9"}
RARE = {"theta": "50", "a": "0.3", "b": "0.004"}
GROWING = {"unsafe": None, "a": "0.001", "c": "0", "growth_rate": "0.09", "probability": "0.998"}
CONVEX = "W is convex and no face is sealed, or the witness says where a step lands"
LANDS, BEYOND = "a step lands in the box given", "W ≥ b where a step lands beyond a face"
PATHWISE = "a step ends at most c above a or W, where W ≤ b"
TILTED = "a bound on log E"


def claim(kind, **changes):
    """x′ = x/2 + v, with no noise for attraction. For W = x², LW = 0.0025 − 0.75·x²."""
    system = {"drift": [], "diffusion": None, "step": ["x/2 + v"], "noise": {"v": NORMAL}}
    return system_claims.claim(kind, **system | (NO_NOISE if kind == "attraction" else {}) | CONSTANTS[kind] | changes)


proved = partial(system_claims.searched, boxes=400)
unmet = partial(system_claims.unmet, prove=proved)


def lower_face():
    return [{"state": "x", "side": "lower", "strict": False}]


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        *[(kind, {}) for kind in CONSTANTS],
        ("stability", {"noise": {"v": UNIFORM}}),
        ("stability", {"noise": {"v": EXPONENTIAL}, "step": ["x/2 + v - 1/30"]}),
        ("stability", {"noise": {"v": {"normal": ["0", "s"]}}, "parameters": {"s": ["0.04", "0.05"]}}),
        ("stability", {"step": ["x/2 + v + d"], "disturbances": {"d": ["-0.01", "0.01"]}}),
        ("stability", {"tolerance": "0.002"}),
        ("stability", {"scope": "sublevel", "step": ["x/2 + x**5 + v"], "m": "0.2"}),
        ("stability", {"margin": "0", "m": "0"}),
        ("stability", {"rare": RARE}),
        ("stability", {"moment": {"power": 2, "growth": "0.0001"}}),
        ("stability", WINDOW),
        ("stability", {**WINDOW, "rare": {**RARE, "b": "0.05"}}),
        ("stability", {**WINDOW, "invariant": "0.6"}),
        ("stability", {**CELLS, "step": ["x/2 + tanh(v)"], "c": "0.02"}),
        ("stability", {**NO_NOISE, "W": "abs(x)", "alpha": "0.4"}),  # W needs no derivative
        ("stability", {**NO_NOISE, "alpha": "1", "step": ["0"], "c": "0.001"}),
        ("stability", {**WHOLE, "W": "x**2*(1 - x**2/4)", "m": "0.7", "alpha": "0.4", "landing": INSIDE}),
        ("stability", {"step": ["x/2*exp(v)"], "c": "0.0001"}),
        ("stability", {"step": ["x/2*exp(v - v)"]}),
        ("safety", {"step": ["x + v"], "W": "exp(8*x - 8) + exp(-8*x - 8)", **GROWING}),
        ("stability", {"step": ["x/2 + v/(1 + v**2)"], **CELLS, "c": "0.02"}),  # defined for all noise
        ("stability", {**NO_NOISE, "region": {"x": ["0", "1"]}, "sealed": lower_face(), "landing": [["0", "1"]]}),
        ("safety", {**WHOLE, "pathwise": True, "a": "0.1", "c": "0", "start": ["0", "0"], "probability": "1"}),
        ("safety", {**LEAP, "leaving": "allowed", "unsafe": "x >= 0.95", "hazard": ["1"]}),
        ("safety", {"rare": RARE, "probability": "0.999999"}),
        ("safety", {"step": ["x + v"], "theta": "15", "c": "0.07", "probability": "0.9998"}),
        ("reach-avoid", {"theta": "20", "probability": "0.9999"}),
        ("attraction", {"W": BUMP, "landing": INSIDE, "a": "0.09"}),
    ],
)
def test_true_claims_hold(kind, changes):
    assert unmet(claim(kind, **changes)) == []


@pytest.mark.parametrize(
    ("kind", "changes", "condition"),
    [
        ("stability", {"c": "0.0024"}, "LW + αW ≤ c"),
        ("stability", {"noise": {"v": UNIFORM}, "c": "0.0033"}, "LW + αW ≤ c"),
        ("stability", {"noise": {"v": EXPONENTIAL}, "step": ["v"], "c": "0.0022"}, "LW + αW ≤ c"),
        ("stability", {"step": ["x/2 + v + d"], "disturbances": {"d": ["-0.1", "0.1"]}}, "LW + αW ≤ c"),
        # Within its window this noise is harmless. Its tail is not.
        ("stability", {"noise": {"v": {"normal": ["0", "1"]}}, "cuts": {"v": {"window": "0.01"}}}, "LW + αW ≤ c"),
        ("stability", {**NO_NOISE, "step": ["0.9"], "alpha": "1", "margin": "1", "c": "0.9", "m": "0.9"}, "c < m"),
        ("stability", {"rare": {**RARE, "b": "0.003"}}, TILTED),  # 0.0025 would do without κ
        ("stability", {"moment": {"power": 2, "growth": "0.00002"}}, "a high power of W/m gains little in a step"),
        (
            "stability",
            {**NO_NOISE, "step": ["x/2 - 0.01"], "region": {"x": ["0", "1"]}, "sealed": lower_face()},
            CONVEX,
        ),
        (
            "stability",
            {"W": "x**2*(2 - x**2)", "step": ["2"], "noise": None, "margin": "0"},  # W(2) is far below 0
            "W is nowhere negative, or the witness says where a step lands",
        ),
        ("stability", {**WINDOW, "invariant": "0.45"}, "no step within the windows"),  # 0.35 + x/2 passes x below 0.7
        ("stability", {**WINDOW, "invariant": "0.9"}, "the invariant level is below m"),
        ("stability", {**WINDOW, "rare": {**RARE, "b": "0.03"}}, TILTED),  # the slope is steepest at the window's end
        ("safety", LEAP, CONVEX),
        ("safety", {**LEAP, "landing": INSIDE}, LANDS),
        ("safety", {**LEAP, "landing": [["1.9", "2.1"]]}, BEYOND),
        ("safety", {**LEAP, "step": ["-2 + x/100"], "landing": [["-2.1", "-1.9"]]}, BEYOND),
        ("safety", {**LEAP, "pathwise": True}, CONVEX),
        (
            "safety",
            {**LEAP, "region": {"x": ["-1", "3"]}, "constraints": ["x <= 1"], "landing": [["-1", "3"]]},
            "W ≥ b where a constraint is broken",
        ),
        (
            "safety",
            {**NO_NOISE, "step": ["0.95"], "pathwise": True},
            PATHWISE,
        ),  # from below a, in one step
        (
            "safety",
            {"cuts": {"v": {"window": "2"}}, "pathwise": True, "a": "0.1", "start": ["0", "0"]},
            "the probability is at least the one claimed",
        ),
        (
            "safety",  # within its window every step leaves, and in its tail a step may be unsafe
            {
                "step": ["3 + 20*v"],
                "cuts": {"v": {"window": "1"}},
                "leaving": "allowed",
                "hazard": ["1", "0"],
                "start": ["0", "0"],
            },
            "c covers the tails",
        ),
        (
            "safety",
            {"step": ["x + v"], "W": "exp(8*x - 8) + exp(-8*x - 8)", **GROWING, "growth_rate": "0.08"},
            "LW ≤ r",
        ),
        ("safety", {"step": ["x + v"], "theta": "15", "c": "0.06"}, "LW ≤ c where W ≤ b"),
        ("safety", {"step": ["x + v"], "theta": "15", "c": "0.07", "probability": "0.9999"}, "the probability is at"),
        ("safety", {"growth_rate": "1"}, "the probability is at least the one claimed"),
        ("safety", {"growth_rate": "-0.01"}, "r ≥ 0"),
        ("reach-avoid", {"step": ["x + v"]}, "LW ≤ −ζ where W ≤ b"),
        ("reach-avoid", {"theta": "150"}, "LW ≤ −ζ where W ≤ b"),
        ("reach-avoid", {"region": {"x": ["0", "1"]}}, "W ≥ b on the faces of the region"),  # a step may leap the goal
        ("attraction", {"step": ["x/2 + 50*max(0.01 - abs(x), 0)"]}, "a step from W ≤ a ends with W ≤ a"),
        ("attraction", {"W": BUMP, "a": "0.09", "step": ["2"]}, CONVEX),
    ],
)
def test_a_false_claim_is_stopped_by_one_condition(kind, changes, condition):
    assert [name[: len(condition)] for name in unmet(claim(kind, **changes))] == [condition]


@pytest.mark.parametrize(
    ("step", "noise", "cuts"),
    [
        ("x/2 + (sqrt(1 + v/1000) - 1)", NORMAL, CELLS),
        ("x/2 + v + 0*log(9 + v)", NORMAL, {}),  # even where a simplification drops it
        ("x/2 + 0/(v - 1000)", EXPONENTIAL, {}),
    ],
)
def test_the_step_must_be_defined_for_all_noise(step, noise, cuts):
    found = unmet(claim("stability", step=[step], noise={"v": noise}, c="0.02", **cuts))
    assert len(found) == 1 and found[0].startswith(("a divisor is", "the argument of"))


@pytest.mark.parametrize("noise", [NORMAL, EXPONENTIAL])
def test_no_rule_takes_an_unbounded_noise_for_a_bounded_one(noise):
    obligation = claim("stability", step=["x/2 + 0*log(1e300 - v)"], noise={"v": noise}).obligations[0]
    once = ((0, Fraction(1)),)
    rules = [IntervalRule(), AffineRule(), AffineRule(zonotope=True, second_order=True), LinearRule()]
    for rule in [*rules, QuadraticRule(once), SquaresRule(once), SquaresRule(once, basis=())]:
        assert replay(obligation, proof([FIRST_RULE], rules=[rule])).failed


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("stability", {"alpha": "1.01"}, "claim.alpha: in discrete time"),
        ("safety", {"horizon": "2.5"}, "it counts steps"),
        ("attraction", {"step": ["x/2 + v"], "noise": {"v": NORMAL}}, "attraction is for a system with no noise"),
        ("stability", {"drift": ["-x"]}, "drift: it is for continuous time"),
        ("stability", {"diffusion": [["1"]]}, "diffusion: it is for continuous time"),
        ("stability", {"mass": [["1"]]}, "mass: it is for continuous time"),
        ("stability", {"calculus": "stratonovich"}, "calculus: it is for continuous time"),
        ("stability", {"step": None, "drift": ["-x"]}, "noise: it is for a system with step"),
        ("stability", {"step": ["x", "x"]}, "step: write 1 formulas"),
        ("stability", {"noise": {"v": {}}}, "noise.v: write one of"),
        ("stability", {"noise": {"v": NORMAL | UNIFORM}}, "noise.v: write one of"),
        ("stability", {"noise": {"v": {"normal": ["0", "-1"]}}}, "deviation must be at least 0"),
        ("stability", {"noise": {"v": {"normal": ["0", "x"]}}}, "unknown name 'x'"),
        ("stability", {"noise": {"v": {"uniform": ["1", "0"]}}}, "the lower end first"),
        ("stability", {"noise": {"v": {"exponential": "0"}}}, "the rate must be above 0"),
        ("stability", {"noise": {"x": NORMAL}}, "x is defined twice"),
        ("stability", {"W": "x**2 + v"}, "unknown name 'v'"),
        ("safety", {"unsafe": "v >= 1"}, "unknown name 'v'"),
        ("stability", {"step": ["x/2 + tanh(v)"]}, "no closed form in the noise v"),
        ("stability", {"cuts": {"w": {"window": "1"}}}, "a cut names no noise"),
        ("stability", {"cuts": {"v": {"window": "0"}}}, "the edges must rise"),
        ("stability", {"cuts": {"v": {"window": "7", "cells": ["2", "1"]}}}, "the edges must rise"),
        ("stability", {**WHOLE, "cuts": {"v": {"window": "2"}}}, "a window of at most 1"),
        ("stability", {"landing": INSIDE}, "it needs a window for every noise"),
        ("safety", {"pathwise": True}, "needs a window for every noise"),
        ("safety", {"pathwise": True, **CELLS}, "has no cells"),
        ("stability", {"rare": {**RARE, "theta": "200"}}, "small enough for the moment to exist"),
        ("stability", {"rare": RARE, "noise": {"v": EXPONENTIAL}}, "for normal and uniform noises"),
        ("safety", {"rare": RARE, **WINDOW}, "that are not cut"),
        ("stability", {"rare": RARE, **CELLS}, "with no cells"),
        ("stability", {"rare": RARE, **WINDOW, "noise": {"v": EXPONENTIAL}}, "no exponential noise"),
        ("stability", {"rare": RARE, "step": ["x/2 + v**2"]}, "affine in the noise"),
        ("stability", {"rare": RARE, "W": "x**4"}, "quadratic in the noise"),
        ("stability", {"rare": RARE, "W": "1 - x**2"}, "W must be convex"),
        ("stability", {"moment": {"power": 1, "growth": "0"}}, "the power must be from 2"),
        ("stability", {"W": "exp(30*x)", "noise": {"v": EXPONENTIAL}}, "no closed form"),  # its mean is infinite
        ("stability", {"W": "exp(x)", **WINDOW}, "no closed form"),
        ("safety", {"growth_rate": "1", "rare": RARE}, "at most one of"),
        ("reach-avoid", {"theta": "-1"}, "θ must be above 0"),
        ("stability", {"invariant": "0.6"}, "a window for every noise"),
        ("stability", {"W": "x**1000"}, "passes degree 128"),
    ],
)
def test_what_has_no_meaning_is_refused(kind, changes, message):
    with pytest.raises(InputError, match=message):
        claim(kind, **changes).obligations  # noqa: B018


@pytest.mark.parametrize("key", [WINDOW, {"landing": INSIDE}, {"moment": {"power": 2, "growth": "1"}}])
def test_continuous_time_takes_none_of_these_keys(key):
    with pytest.raises(InputError, match="takes no"):
        system_claims.claim("stability", **key).obligations  # noqa: B018


def test_the_report_counts_steps_and_states_the_noise():
    report = checked(proved(claim("stability", rare={**RARE, "theta": "60"})))
    assert "v normal with mean 0 and standard deviation 0.05" in report.claim
    assert "(1 − 0.5)^k" in report.claim
    # e^(−θ·0.45), with the witness's θ = 60, and with the θ = α/(4λ) = 50 that the decay gives by itself
    assert report.details["risk_at_most"]["thousand_steps"] == "1.88e-12"
    assert checked(proved(claim("stability"))).details["risk_at_most"]["million_steps"] == "1.7e-10"
    assert checked(proved(claim("attraction"))).details["arrival_by"] == "44"


def test_a_pathwise_claim_risks_its_tails():
    stated = claim("safety", cuts={"v": {"window": "4"}}, pathwise=True, a="0.2", start=["0", "0"])
    assert 3 * 6.33e-5 < stated.theorem.risk(stated.witness) < 3 * 6.7e-5


def test_each_bound_on_an_exit_is_for_its_own_starts():
    kept, high = (
        claim("stability", **WINDOW, invariant="0.6"),
        claim("stability", **WINDOW, moment={"power": 2, "growth": "1e-4"}),
    )
    assert kept.theorem.risk(kept.witness, Fraction("0.6"), Fraction(10)) == pytest.approx(10 * 2.61e-12, rel=0.01)
    assert kept.theorem.risk(kept.witness, Fraction("0.63"), Fraction(0)) == Fraction("0.7")
    rare = claim("stability", **WINDOW, rare={**RARE, "b": "0.05"})
    assert rare.theorem.risk(rare.witness, Fraction(0), Fraction(10)) == pytest.approx(10 * 2.61e-12, rel=0.01)
    assert high.theorem.risk(high.witness, Fraction("0.45"), Fraction(100)) == Fraction("0.26")


@pytest.mark.parametrize("level", ["0.005", "-1"])
def test_no_risk_is_given_for_starts_that_do_not_exist(level):
    """W is at least 0.01, so the level is invariant for want of any point. A thousandth of all steps leave."""
    leaking = {
        "W": "x**2 + 0.01",
        "step": ["x/2 + v + min(1e9*max(v - 0.0998, 0), 2)"],
        "noise": {"v": UNIFORM},
        "cuts": {"v": {"window": "1", "cells": ["0.5", "0.9975"]}},
    }
    report = checked(proved(claim("stability", **leaking, c="0.04", invariant=level, starts={"level": level})))
    assert report.verdict == "holds" and set(report.details["risk_at_most"].values()) == {"1"}
    assert "No useful bound" in report.summary


def test_starts_with_no_box_have_a_risk_if_they_hold_the_equilibrium():
    kept = claim("stability", W="x**2 + x**4 + 0.01", **WHOLE, c="0.04", m="2", invariant="1")
    details = checked(proved(kept)).details
    assert "starts" not in details and set(details["risk_at_most"].values()) == {"0"}
    lifted = claim("stability", W="x**2 + x**4 + 3", **WHOLE, c="1.6", m="4.5", margin="1", invariant="2.25")
    report = checked(proved(lifted))  # W is nowhere as low as m/2
    assert set(report.details["risk_at_most"].values()) == {"1"} and "no start is shown" in report.summary


def test_the_words_leave_the_tails_out_of_the_mean():
    """With its tail, the mean of W after this step is above 10⁷."""
    report = checked(proved(claim("stability", step=["x/2 + v + 1e12*max(v - 0.36, 0)"], **CELLS, c="0.02")))
    assert report.verdict == "holds"
    assert "with W counted as 0 after the rarest noise (probability at most 2.61e-12)" in report.claim


def test_the_words_do_not_say_that_no_step_crosses_a_sealed_face():
    """From 0, one step in 750 does."""
    system = {"step": ["x/2 + 0.06 + 0.4*v"], "region": {"x": ["0", "1"]}}
    witness = {"cuts": {"v": {"window": "2.9"}}, "sealed": lower_face(), "landing": [["0", "1"]], "c": "0.04"}
    report = checked(proved(claim("stability", **system, **witness)))
    assert report.verdict == "holds" and "which a step may cross only at the risk below" in report.claim


def test_the_report_warns_that_a_step_may_leave_into_the_unsafe_set():
    """Every path is near 2 after one step."""
    leaving = {"leaving": "allowed", "unsafe": "x >= 0.95", "hazard": ["1"]}
    report = checked(proved(claim("safety", **LEAP | leaving)))
    assert "even by a step that lands in that set" in report.claim
    assert "may land in the unsafe set" in report.summary


def test_a_rate_of_one_gives_no_bound_on_rare_exits():
    stated = claim("stability", rare={**RARE, "a": "1"})
    assert stated.theorem.rare_risk(stated.witness.rare, Fraction(0), Fraction(1), Fraction(1)) == 1


def test_only_an_exact_generator_refutes_a_given_function():
    points = {"inside": ["0.9"], "edge": ["1"]}
    assert checked(refuted(given_function(claim("stability", step=["x"], noise=None)), **points)).verdict == "violated"
    assert checked(refuted(given_function(claim("stability", step=["x + v"])), **points)).verdict != "violated"
