"""Each condition of each theorem, with a claim that it alone stops; and each way to refute a given W."""

from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from outward.certificate.codec import encode
from outward.kernel.enclosures.exact import exact_value
from outward.kernel.proof.points import breaks
from outward.kernel.proof.quadratic import QuadraticRule
from outward.kernel.proof.tree import FIRST_RULE
from small_claims import NOISY_DECAY, chain, checked, given_function, proof, proved, refuted, system_claim
from system_claims import AIMS, FOG, FOGGY_ENDS, claim, unmet

RANGED = {"drift": ["-k*x"], "parameters": {"k": ["1", "2"]}}
NOISE_RANGE = {"diffusion": [["s"]], "parameters": {"s": ["0.05", "0.1"]}}
OUTSIDE_UNSTABLE = {"drift": ["2*x**3 - x"], "m": "0.2"}
PLANE = {"states": ["x", "y"], "drift": ["-x", "-y"], "diffusion": None, "region": {"x": ["-1", "1"], "y": ["-1", "1"]}}
FORCED = {"mass": [["1"]], "diffusion": None, "forcing": [["0.1"]]}
UNUSABLE_ENDS = [["1", "1"], [FOG, "1"], ["-1", FOG], ["-1e400", "1"], ["-1", "1e400"]]
NO_MARGIN = {"margin": "0", "m": "0"}


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        *[(kind, {}) for kind in AIMS],
        ("stability", {"tolerance": "0.002"}),
        ("stability", RANGED),
        ("stability", NO_MARGIN),
        ("stability", {"m": "0.11"}),
        ("stability", {"margin": "0", "m": "-1"}),
        ("stability", {"margin": "1", "m": "0.011"}),
        ("safety", {"probability": None}),
        ("stability", {**OUTSIDE_UNSTABLE, "scope": "sublevel"}),
        ("stability", {"constraints": ["x <= 0.5"], "m": "0.24"}),
        ("stability", {"mass": [["2 + x"]], "drift": ["-3*x"]}),
        ("stability", {"mass": [["2 + x"]], "drift": ["-3*x"], "definite_mass": True}),
        ("stability", {"mass": [["2"]], "drift": ["-2*x"], "diffusion": None, "forcing": [["0.2"]]}),
        ("stability", {"drift": ["-x - max(x, 0)"]}),
        ("stability", {"drift": ["-x + 0/(x - 2)"]}),
        ("stability", {**NOISE_RANGE, "calculus": "stratonovich"}),
        ("stability", {"W": "x**2*abs(-1)"}),  # a constant need not be smooth
        ("stability", {"W": "V(x)**2", "networks": encode({"V": chain(1, ("MatMul", [[1]]))})}),
        ("stability", {"W": "(x - 0.5)**2", "drift": ["0.5 - x"], "equilibrium": ["0.5"], "m": "0.2"}),
        ("stability", {"drift": ["-x"], "diffusion": [["1.2*x"]], "alpha": "0.5", "c": "0.01"}),
        ("safety", {**RANGED, "parameters": {"k": ["1", "1.01"]}, "start": ["0", "1"]}),
        ("safety", {"drift": ["-x + 99*max(x - 0.92, 0)"]}),  # LW is free where W > b
        ("reach-avoid", {"region": {"x": ["0", "1"]}}),  # the boundary is free inside the goal
    ],
)
def test_true_claims_hold(kind, changes):
    assert unmet(claim(kind, **changes)) == []


FACES = "on the faces of the region"
STOPPED = [
    ("stability", "LW + αW ≤ c", {"c": "0.0099"}),
    ("stability", "LW + αW ≤ c", {"alpha": "2.1"}),
    ("stability", "LW + αW ≤ c", {"drift": ["-k*x"], "parameters": {"k": ["0.4", "2"]}}),
    ("stability", "LW + αW ≤ c", OUTSIDE_UNSTABLE),
    ("stability", "LW + αW ≤ c", {**OUTSIDE_UNSTABLE, "scope": "sublevel", "m": "0.4"}),
    ("stability", "LW + αW ≤ c", {"diffusion": [["0.1", "0.1"]]}),
    ("stability", "LW + αW ≤ c", {"diffusion": [["1.2*x"]], "alpha": "0.5", "calculus": "stratonovich"}),
    ("stability", "LW + αW ≤ c", {"mass": [["0.5"]], "diffusion": None, "forcing": [["0.1"]]}),
    ("stability", "W ≥ 0", {"W": "x**2 - 0.001"}),
    ("stability", f"W ≥ m {FACES}", {"m": "1.001"}),
    ("stability", f"W ≥ m {FACES}", {"region": {"x": ["-0.9", "1"]}}),
    ("stability", f"W ≥ m {FACES}", {"region": {"x": ["-1", "0.9"]}}),
    ("stability", "W ≥ m where a constraint is tight", {"constraints": ["x <= 0.5"]}),
    ("stability", "W ≥ m where a constraint is tight", {"constraints": ["(x - 0.3)**2 >= 0"]}),
    ("stability", "the equilibrium is interior", {"constraints": ["x >= 0"], **NO_MARGIN}),
    ("stability", "the equilibrium is interior", {"constraints": ["x >= 2"]}),
    ("stability", "m > W(x*) and m ≥ margin·W(x*)", {"W": "0", "c": "0", "m": "0"}),
    ("stability", "m > W(x*) and m ≥ margin·W(x*)", {"equilibrium": ["0.4"]}),
    ("stability", "m ≥ margin·c/α", {"m": "0.109999999999999999999"}),
    ("stability", "c ≤ β + tolerance", {"tolerance": "0.0009"}),
    ("stability", "c ≤ β + tolerance", {"tolerance": "0.002", **NOISE_RANGE}),
    ("stability", "a divisor is nonzero", {"drift": ["-x + 0/(x - 0.3)"]}),
    ("stability", "a divisor is nonzero", {"W": "sqrt(x**2)**0 * x**2 + 0/x"}),
    ("stability", "a divisor is nonzero", {"parameters": {"unused": ["1/0"]}}),
    ("stability", "a divisor is nonzero", {"mass": [["x"]], "drift": ["0"], "c": "1.1", **NO_MARGIN}),
    ("stability", "the argument of log is positive", {"drift": ["-x + 0*log(x + 1)"]}),
    ("stability", "the argument of log is positive", {"drift": ["-x + 0*log(x - 2)"]}),
    ("stability", "the argument of sqrt is nonnegative", {"drift": ["-x*sqrt(x + 0.99)**0"]}),
    ("safety", "LW ≤ c where W ≤ b", {"c": "0.0099"}),
    ("safety", "W ≥ 0", {"W": "x**2 - 0.001"}),
    ("safety", "W ≤ a on the initial set", {"a": "0.0099"}),
    ("safety", "W ≤ a on the initial set", {"initial": "-0.1 <= x <= 0.1 or x <= -1"}),
    ("safety", "W ≥ b on the unsafe set", {"unsafe": "x >= 0.9 or 0.5 <= x <= 0.5"}),
    ("safety", f"W ≥ b {FACES}", {"region": {"x": ["-0.5", "1"]}}),
    ("safety", "W ≥ b where a constraint is tight", {"constraints": ["x >= -0.5"]}),
    ("safety", "the start given is in the initial set", {"initial": "x >= 0.1 and x <= -0.1"}),
    ("safety", "the start given is in the initial set", {"initial": "x >= 2", "start": ["2"]}),
    ("safety", "the start given is in the initial set", {"start": []}),
    ("safety", "the probability is at least the one claimed", {"horizon": "2"}),
    ("safety", "the probability is at least the one claimed", {"probability": "0.97250000000000000001"}),
    ("safety", "the probability is above 0", {"horizon": "72", "probability": None}),
    ("safety", "the probability is above 0", {"a": "0.25", "horizon": "50", "probability": "0"}),
    ("safety", "0 ≤ a < b", {"a": "0.8", "c": "0", "probability": "0", "diffusion": None, "drift": ["0"]}),
    ("reach-avoid", "LW ≤ −ζ where W ≤ b", {"zeta": "0.071"}),
    ("reach-avoid", "LW ≤ −ζ where W ≤ b", {"goal": "x >= 5"}),
    ("reach-avoid", "ζ > 0", {"zeta": "0", "drift": ["0"], "diffusion": None}),
    ("reach-avoid", "W ≥ 0", {"W": "x**2 - 0.001"}),
    ("reach-avoid", "W ≤ a on the initial set", {"a": "0.159"}),
    ("reach-avoid", "W ≥ b on the unsafe set", {"unsafe": "0.1 <= x <= 0.15"}),
    ("reach-avoid", f"W ≥ b {FACES}", {"region": {"x": ["0.25", "1"]}}),
    ("reach-avoid", "0 ≤ a < b", {"a": "0.8", "probability": "0"}),
    ("reach-avoid", "the start given is in the initial set", {"start": ["0.29999999999999999999"]}),
    ("reach-avoid", "the probability is at least the one claimed", {"probability": "0.79"}),
]


@pytest.mark.parametrize(("kind", "condition", "changes"), STOPPED)
def test_one_condition_alone_stops_a_claim(kind, condition, changes):
    assert unmet(claim(kind, **changes)) == [condition]


def test_c_cannot_be_negative():
    # W has its least value inside the region, where LW ≥ 0, so in a safety claim the condition on LW fails too.
    assert "c ≥ 0" in unmet(claim("safety", c="-0.01"))
    assert unmet(claim("stability", "2 - x", drift=["9"], diffusion=None, c="-1", **NO_MARGIN)) == ["c ≥ 0"]


def test_a_root_must_be_positive_only_where_it_is_differentiated():
    assert unmet(claim("stability", drift=["-x*(1 + sqrt(x**2))"])) == []
    assert "a divisor is nonzero" in unmet(claim("stability", "sqrt(x**2)", c="2", **NO_MARGIN))


def test_a_mass_matrix_that_is_not_definite():
    singular = claim("stability", mass=[["x**2"]], drift=["0"], c="1.1", definite_mass=True, **NO_MARGIN)
    assert unmet(singular) == ["the mass matrix is positive definite"]


def test_an_undefined_system_certifies_no_volume():
    assert checked(proved(claim("stability", drift=["-x + 0/(x - 0.3)"]))).certified == 0


@pytest.mark.parametrize(("factor", "verdict"), [("2*x", "holds"), ("-2*x", "unproven"), ("0", "unproven")])
def test_a_hint_turns_the_drift_into_the_force(factor, verdict):
    # W' = 2x(2 + x²) = mass·2x, so LW = -2x², with equality at the origin.
    exact = claim("stability", "2*x**2 + x**4/2", mass=[["2 + x**2"]], diffusion=None, alpha="0.5", c="0")
    steps = proof([FIRST_RULE], rules=[QuadraticRule(((0, Fraction(1)),), ("x",), equations=(factor,))])
    certificate = proved(exact)
    report = checked(replace(certificate, proofs=(certificate.proofs[0], steps, *certificate.proofs[2:])))
    assert report.verdict == verdict
    assert "attraction" in report.claim


def test_the_report_states_the_conclusion():
    report = checked(proved(claim("stability")))
    assert report.details["ratio_at_least"] == "81.8181"
    assert Fraction(report.details["noise_floor"][0]) <= Fraction(1, 100) <= Fraction(report.details["noise_floor"][1])
    assert "stated Itô equations" in report.claim
    assert "attraction" not in report.claim
    bare = checked(proved(claim("stability", **NO_MARGIN))).claim
    assert "no exit bound follows" in bare
    assert "stability" not in bare
    volume = checked(proved(claim("stability", scope="sublevel", m="0.25"))).details["volume_at_least"]
    assert 0.99 < float(volume) <= 1
    assert checked(proved(claim("safety"))).details["probability_at_least"] == "0.9725"


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("stability", {"alpha": "0"}, "claim.alpha: it must be above 0"),
        ("stability", {"margin": "0.5"}, "0, or at least 1"),
        ("stability", {"margin": "0", "scope": "sublevel"}, "needs a margin"),
        ("stability", {"tolerance": "-1"}, "at least 0"),
        ("stability", {"equilibrium": ["1.000000000000000000001"]}, "strictly inside"),
        ("stability", {"equilibrium": ["-0.99999999999999999999"]}, "strictly inside"),
        ("stability", {**PLANE, "equilibrium": ["0", "2"]}, "strictly inside"),
        *[("stability", {"equilibrium": [f"{end} + {FOG}/9"]}, "strictly inside") for end in (-1, 1)],
        *[("stability", {"equilibrium": [end], "region": FOGGY_ENDS}, "strictly inside") for end in ("-1", "1")],
        ("stability", {"equilibrium": ["1"], "region": {"x": ["-1", "abs(1)"]}}, "strictly inside"),
        ("stability", {"equilibrium": ["0", "0"]}, "one for each state"),
        ("stability", {"horizon": "1"}, "takes no horizon"),
        ("stability", {"W": "abs(x)"}, "two derivatives"),
        ("stability", {"W": "max(x, 0)**2"}, "two derivatives"),
        ("stability", {"diffusion": [["abs(x)"]], "calculus": "stratonovich"}, "two derivatives"),
        ("stability", {"equilibrium": ["k/9"], **RANGED}, "unknown name 'k'"),
        ("stability", {"constraints": ["x <= k"], **RANGED}, "unknown name 'k'"),
        ("stability", {"constraints": ["x <= 0.5 or x >= 0.6"]}, "cannot use or"),
        ("stability", {"mass": [["0"]]}, "singular"),
        ("stability", {"region": {"x": ["1", "-1"]}}, "the lower one first"),
        *[("stability", {"region": {"x": ends}}, "the lower one first") for ends in UNUSABLE_ENDS],
        ("stability", {**PLANE, "region": {"x": ["-1", "1"], "y": ["1", "-1"]}}, "region.y: write finite ends"),
        ("stability", {"region": PLANE["region"]}, "a range for each of x, and no other"),
        ("stability", {"parameters": {"k": ["1", "2", "3"]}}, "a number, or a range"),
        ("stability", {"drift": ["-x", "-x"]}, "write 1 formulas"),
        ("stability", {"definite_mass": True}, "mass matrix of its own"),
        ("stability", {**FORCED, "diffusion": [["0"]]}, "not both"),
        ("stability", {**FORCED, "mass": None}, "forcing needs a mass matrix"),
        ("stability", {**FORCED, "calculus": "stratonovich"}, "for Itô systems only"),
        ("stability", {"parameters": {"x": ["1"]}}, "defined twice"),
        ("safety", {"initial": "x <= k", **RANGED}, "unknown name 'k'"),
        ("safety", {"horizon": "0"}, "above 0"),
        ("safety", {"horizon": None}, "needs horizon"),
        ("safety", {"probability": "1.1"}, "from 0 to 1"),
    ],
)
def test_a_claim_that_the_theorem_does_not_cover_is_an_error(kind, changes, message):
    report = checked(refuted(claim(kind, **changes)))
    assert report.verdict == "error"
    assert message in report.reason


def test_the_witness_must_be_the_users_function():
    own = given_function(claim("stability"))
    report = checked(refuted(replace(own, witness=replace(own.witness, function="-1")), inside=[0]))
    assert "not the function that the claim gives" in report.reason


GROWING = {"drift": ["x"]}
REFUTATIONS = [
    ("stability", {"W": "x**2 - 0.1"}, {"inside": [0]}, "W is negative"),
    ("stability", {**GROWING, "tolerance": "1"}, {"inside": [1]}, "above β + tolerance"),
    ("stability", {"W": "x**2 + 1"}, {"edge": [-1]}, "not above W(x*) by the margin"),
    ("stability", {"W": "0"}, {"edge": [1]}, "not above W(x*) by the margin"),
    ("stability", GROWING, {"inside": [1], "edge": [1]}, "below margin·c/α"),
    ("stability", {"constraints": ["x <= 0.1"]}, {"inside": [0], "edge": ["0.1"]}, "below margin·c/α"),
    ("safety", {"unsafe": "x >= 0.5"}, {"initial": ["0.1"], "edge": ["0.5"]}, "too small"),
    ("safety", {"horizon": "9"}, {"initial": ["0.1"], "inside": [0], "edge": [-1]}, "too small"),
    ("reach-avoid", GROWING, {"initial": ["0.4"], "inside": ["0.3"]}, "LW is not negative"),
    ("reach-avoid", {"probability": "0.85"}, {"initial": ["0.4"], "edge": [-1]}, "too small"),
]


@pytest.mark.parametrize(("kind", "changes", "points", "reason"), REFUTATIONS)
def test_points_refute_only_the_users_function(kind, changes, points, reason):
    report = checked(refuted(given_function(claim(kind, **changes)), **points))
    assert report.verdict == "violated"
    assert reason in report.reason
    assert checked(refuted(claim(kind, **changes), **points)).verdict == "unproven"


@pytest.mark.parametrize(
    ("kind", "changes", "points"),
    [
        # Outside the region, or not a point of it.
        ("stability", {"W": "1 - x**2"}, {"inside": ["1.00000000000000000001"]}),
        ("stability", {"W": "0.5 - x", "constraints": ["x <= 0.4"]}, {"inside": ["0.9"]}),
        ("stability", {**RANGED, "tolerance": "0.1"}, {"inside": [1, 0]}),
        ("stability", {"W": "-1"}, {"inside": [0, 0]}),
        # Not on the boundary, which a parameter's ends are no part of.
        ("stability", {}, {"inside": [0], "edge": ["0.1"]}),
        ("stability", RANGED, {"edge": [0, 1]}),
        ("safety", {}, {"initial": ["0.1"], "edge": ["0.2"]}),
        ("reach-avoid", {"region": {"x": ["0", "1"]}}, {"initial": ["0.4"], "edge": [0]}),
        # Some other constant would do, or the condition is not asked for there.
        ("stability", {"c": "0"}, {"inside": [0], "edge": [1]}),
        ("stability", GROWING, {"inside": [1]}),
        ("stability", {**GROWING, **NO_MARGIN}, {"inside": [1], "edge": [1]}),
        ("stability", {**OUTSIDE_UNSTABLE, "scope": "sublevel", "tolerance": "0.1"}, {"inside": [1], "edge": [1]}),
        ("safety", {}, {"initial": ["0.5"], "edge": [1]}),
        ("safety", {}, {"initial": ["0.1"], "inside": [0], "edge": [1]}),
        (
            "safety",
            {"drift": ["-x + 99*max(x - 0.92, 0)"], "unsafe": None},
            {"initial": [0], "inside": [1], "edge": [1]},
        ),
        ("reach-avoid", {}, {"initial": ["0.4"], "inside": [0]}),
        ("reach-avoid", {}, {}),
    ],
)
def test_points_that_refute_nothing(kind, changes, points):
    assert checked(refuted(given_function(claim(kind, **changes)), **points)).verdict == "unproven"


def test_a_network_that_the_prover_chose_refutes_nothing():
    networks = encode({"V": chain(1, ("Sub", [5]))})
    aim = {**NOISY_DECAY["claim"], "function": "V(x)"}
    theirs = system_claim({**NOISY_DECAY, "claim": aim}, "V(x)", networks=networks)
    ours = system_claim({**NOISY_DECAY, "claim": aim, "networks": networks}, "V(x)")
    assert checked(refuted(ours, inside=[0])).verdict == "violated"
    assert checked(refuted(theirs, inside=[0])).verdict == "error"


STEEP = {"drift": ["-x + 99*max(x - 0.92, 0)"], "unsafe": None, "diffusion": None}
NEAR_THE_ENDS, NEAR_THE_MIDDLE = f"x**2 + {FOG}*x**2*(2 - x**2)", f"x**2 + {FOG}*(1 - x**2)**2"
CERTAIN = {"initial": "0 <= x <= 0", "probability": "1", "diffusion": None}


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        *product(
            ["stability", "safety", "reach-avoid"],
            [{"W": NEAR_THE_ENDS}, {"W": NEAR_THE_MIDDLE}, {"drift": [f"-x + {FOG}"]}],
        ),
        *[("safety", {**STEEP, "W": W}) for W in (NEAR_THE_ENDS, NEAR_THE_MIDDLE)],
        ("reach-avoid", {**STEEP, "W": f"x**2 + {FOG}*(x**2*(2 - x**2))"}),
        ("safety", CERTAIN),
        ("stability", {"tolerance": "0", "diffusion": None}),
        ("stability", {"tolerance": "0", "drift": [f"-x + {FOG}*x"]}),
        ("stability", {"tolerance": "0", "diffusion": [[f"1 + {FOG}*(1 - x**2)"]], "alpha": "2", **NO_MARGIN}),
        ("stability", {"tolerance": "1", "alpha": "3", "diffusion": [["1"]], **NO_MARGIN}),
        ("stability", {"W": "0", **NO_MARGIN}),
    ],
)
def test_no_points_refute_a_function_that_some_constants_make_a_certificate(kind, changes):
    own = given_function(claim(kind, **changes))
    starts = {"stability": [0], "safety": [0, Fraction(1, 10)], "reach-avoid": [Fraction(2, 5)]}[kind]
    for start, inside in product(starts, [0, Fraction(3, 10), 1]):
        points = {"initial": start, "inside": inside, "edge": 1, "low": 0}
        assert own.refuted_by({name: (Fraction(x),) for name, x in points.items()}) == ""


@pytest.mark.parametrize(
    ("kind", "changes", "points", "refutes"),
    [
        ("stability", {"alpha": "3", "tolerance": "0.9", **NO_MARGIN}, {"inside": 1}, True),
        ("stability", {"W": "1 - x**2"}, {"inside": 0, "low": 2}, False),
        ("reach-avoid", {"drift": ["0"], "diffusion": None}, {"initial": "0.4", "inside": "0.3"}, True),
        ("reach-avoid", {"W": "0", "probability": "0"}, {"initial": "0.4", "inside": "0.3"}, True),
        ("safety", {"W": "0", "probability": "0"}, {"initial": 0, "edge": 1}, True),
    ],
)
def test_refutations_at_the_limit(kind, changes, points, refutes):
    named = {name: (Fraction(x),) for name, x in points.items()}
    reason = given_function(claim(kind, **changes)).refuted_by(named)
    assert reason.startswith("no constants make this W a certificate") == refutes


def broken_at(claim, name, *points):
    [obligation] = [each for each in claim.obligations if each.name.startswith(name)]
    return [breaks(obligation, (Fraction(point),)) for point in points]


def test_a_region_holds_its_boundary_and_a_volume_only_what_is_inside():
    assert broken_at(claim("stability", "-x", constraints=["x <= 0.25"]), "W ≥ 0", 0.25, 0.3) == [True, False]
    sublevel = claim("stability", scope="sublevel", m="0.25", constraints=["x <= 0.25"])
    assert broken_at(sublevel, "W < m", -0.6, -0.5, 0, 0.25, 0.3) == [True, True, False, False, True]


def test_a_full_mass_matrix_is_solved_exactly():
    drift = claim("stability", **PLANE, mass=[["2", "1"], ["1", "3"]]).theorem.dynamics.drift
    assert [exact_value(each, (Fraction(4), Fraction(7)))[0] for each in drift] == [-1, -2]


def test_a_may_be_zero_and_b_may_not():
    certain, empty = claim("safety", a="0", c="0", **CERTAIN), claim("safety", b="0")
    assert all(certain.theorem.side_conditions(certain.witness).values())
    assert not empty.theorem.side_conditions(empty.witness)["0 ≤ a < b"]


def test_each_figure_is_rounded_to_its_safe_side():
    ranged = {"diffusion": [["s"]], "parameters": {"s": ["1/30", "1/3"]}, "region": FOGGY_ENDS}
    stable, safe = (
        claim("stability", "x**2 + x**4/10**9", scope="sublevel", **ranged),
        claim("safety", b="0.7", probability="0.9"),
    )
    found = stable.conclude([*[np.ones(1)] * (len(stable.obligations) - 1), np.array([0.875])]).details
    assert (found["alpha"], found["c"], found["noise_floor"]) == ("1", "0.011", ["0.00111111", "0.111112"])
    assert found["volume_at_least"] == "0.624999"  # a length of at least 1, less an eighth of at most 3
    found = safe.theorem.details(safe.witness)
    assert found == {"a": "0.011", "b": "0.7", "c": "0.011", "probability_at_least": "0.968571"}


def test_one_box_of_one_undefined_operation_certifies_no_volume():
    own = claim("stability", drift=["-x + 0/(x - 3) + 0/(x - 4)"])
    assert own.conclude([np.ones(2), np.array([1, 0.5]), *[np.ones(1)] * 4]).certified == 0
