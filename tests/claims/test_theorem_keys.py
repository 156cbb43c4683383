"""Rare exits, sealed faces, disturbances, leaving and attraction: each condition, with a claim that it alone stops."""

from fractions import Fraction

import numpy as np
import pytest

from outward.certificate.codec import encode
from outward.claims.systems.regularity import continuity
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.replay import replay
from small_claims import bisected, chain, checked, given_function, proved, refuted
from system_claims import claim, unmet


def face(side, strict=False, state="x"):
    return [{"state": state, "side": side, "strict": strict}]


def rare(theta="50", a="0.9", b="0.011"):
    """For W = x², the left side is 0.01 + (θ/50 + a − 2)·x²."""
    return {"rare": {"theta": theta, "a": a, "b": b}}


RARE = "LW + (θ/2)·|gᵀ∇W|² + a′W ≤ b′ where W ≤ "
POSITIVE = "θ > 0, a′ > 0 and b′ ≥ 0"
CROSSED = "no path crosses the lower face of x where W < "
OTHER_FACES = "on the other faces of the region"
QUIET = {"diffusion": None}
HALF = {"region": {"x": ["0", "1"]}, "diffusion": [["0.1*x"]], "sealed": face("lower")}
SHIFTED = {"region": {"x": ["0.1", "1.1"]}, "W": "(x - 0.1)**2", "drift": ["0.1 - x"], "equilibrium": ["0.1"]}
PATHWISE = {**QUIET, "pathwise": True, "probability": "1", "c": "0"}
LEAVING = {"leaving": "allowed", "hazard": ["0.95"], "region": {"x": ["-0.2", "1"]}}
GUST = {"drift": ["d - x"], "disturbances": {"d": ["-0.1", "0.1"]}, "c": "0.021"}
READS_K = {"parameters": {"k": ["1", "2"]}, "W": "k*x**2", "c": "0.05"}
WELLS = {"region": {"x": ["-2", "2"]}, "W": "(x - 1)**2", "found": ["1"], "scope": "sublevel", "m": "0.2", **QUIET}
PLANE = {"states": ["x", "y"], "W": "x**2 + y**2", "region": {"x": ["0", "1"], "y": ["-1", "1"]}, **QUIET}


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("stability", rare()),
        ("safety", {**rare(), "horizon": "1e6", "probability": "0.9999999999"}),
        ("safety", {**rare(), "drift": ["-x + 99*max(x - 0.92, 0)"]}),  # it is free where W > b
        ("stability", HALF),
        ("stability", {**HALF, "drift": ["n(x)/100 - x"], "networks": encode({"n": chain(1, ("Gemm", [[1]], [1]))})}),
        ("stability", {**HALF, "drift": ["-x*(1 + sqrt(0))"]}),  # a constant is Lipschitz
        ("stability", {"starts": {"level": "0.1", "box": [["0.1", "0.1"]]}}),
        ("stability", {**HALF, **SHIFTED, "diffusion": [["(x - 0.1)/10"]]}),  # the end is not a float
        ("stability", {"region": {"x": ["-1", "0"]}, **QUIET, "sealed": face("upper")}),
        ("safety", {**HALF, "initial": "0 <= x <= 0.1"}),
        ("safety", {**HALF, **QUIET, "drift": ["0.01 - sqrt(x)"], "sealed": face("lower", True)}),
        ("reach-avoid", {**HALF, "goal": "0.05 <= x <= 0.2 or x <= 0.06", "unsafe": None}),
        # Paths leave through the face only where W is high.
        ("stability", {**PLANE, "drift": ["-x - max(y*y - 0.95, 0)", "-y"], "sealed": face("lower")}),
        ("safety", PATHWISE),
        ("safety", {**PATHWISE, "drift": ["0.2"], "c": "0.4"}),
        ("safety", {**PATHWISE, "drift": ["x*(0.25 - x*x)"], "a": "0.3", "horizon": "1e9"}),  # LW is free below a
        ("safety", LEAVING),
        ("stability", GUST),
        ("stability", {**GUST, "diffusion": [["d"]]}),
        ("stability", READS_K),
        ("stability", {**WELLS, "drift": ["x - x**3"], "constraints": ["x >= 0.1"]}),  # the origin is cut away
        ("stability", {"W": "(x - 0.5)**2", "drift": ["0.5 - x"], "found": ["0.5"], "m": "0.2"}),
        ("attraction", {}),
        ("attraction", {"W": "x**2 - 5", "a": "-4.97", "b": "-4.1"}),
        ("attraction", {"drift": ["x*(0.01 - x*x)"], "zeta": "0.001"}),  # the origin repels, inside the goal
        ("attraction", {"region": {"x": ["-0.5", "1"]}, "sealed": face("lower", True)}),
        ("attraction", {"diffusion": [["0"]]}),
    ],
)
def test_true_claims_hold(kind, changes):
    assert unmet(claim(kind, **changes)) == []


STOPPED = [
    ("stability", RARE + "m", rare(theta="56")),
    ("stability", RARE + "m", rare(a="1.01")),
    ("stability", RARE + "m", rare(b="0.0099")),
    ("stability", POSITIVE, rare(theta="-50")),
    ("stability", POSITIVE, rare(theta="0")),
    ("stability", POSITIVE, rare(a="0")),
    ("safety", RARE + "b", rare(theta="56")),
    ("safety", POSITIVE, rare(a="-1")),
    ("safety", "W ≥ 0", {**rare(), "W": "x**2 - 0.001"}),
    (
        "safety",
        "the probability is at least the one claimed",
        {**rare(), "horizon": "1e9", "probability": "0.9999999999"},
    ),
    ("stability", "W ≥ m on the faces of the region", {**HALF, "sealed": None}),
    ("stability", f"W ≥ m {OTHER_FACES}", {**HALF, "m": "1.01"}),
    ("stability", CROSSED + "m", {**HALF, "diffusion": [["0.1"]]}),
    ("stability", CROSSED + "m", {**HALF, "diffusion": [["0", "-0.1"]]}),
    ("stability", CROSSED + "m", {**HALF, "drift": ["-x - 0.001"]}),
    ("stability", CROSSED + "m", {**HALF, "drift": ["-x + d"], "disturbances": {"d": ["-0.01", "0.01"]}}),
    ("stability", CROSSED + "m", {**HALF, "drift": ["-x - sqrt(x)"]}),  # it arrives in finite time, and may go on
    ("stability", CROSSED + "m", {**HALF, "diffusion": [["0.1*sqrt(x)"]]}),
    ("stability", CROSSED + "m", {**HALF, **QUIET, "sealed": face("lower", True)}),  # zero is not strictly inward
    ("stability", CROSSED + "m", {**PLANE, "drift": ["-x - max(y*y - 0.8, 0)", "-y"], "sealed": face("lower")}),
    (
        "safety",
        "no path crosses the upper face of x where W < b",
        {**QUIET, "region": {"x": ["-1", "0.5"]}, "drift": ["0.001"], "sealed": face("upper"), "unsafe": None},
    ),
    ("safety", "LW ≤ c where a ≤ W ≤ b", {**PATHWISE, "drift": ["0.2"], "c": "0.35"}),
    ("safety", "the probability is at least the one claimed", {**PATHWISE, "drift": ["0.2"], "c": "0.789"}),
    ("safety", "the probability is above 0", {**PATHWISE, "c": "0.789", "probability": None}),
    ("safety", "W ≥ b on the faces of the region", {**LEAVING, "leaving": "failure", "hazard": None}),
    ("safety", "W ≥ b on the unsafe set", {**LEAVING, "unsafe": "x >= 0.5"}),
    ("safety", "the hazard given is in the unsafe set", {**LEAVING, "unsafe": "x >= 2", "hazard": ["2"]}),
    ("safety", "the hazard given is in the unsafe set", {**LEAVING, "hazard": ["0.5"]}),
    ("safety", "the hazard given is in the unsafe set", {**LEAVING, "hazard": None}),
    ("stability", "LW + αW ≤ c", {**GUST, "c": "0.0199"}),
    ("stability", "LW + αW ≤ c", {**READS_K, "c": "0.0199"}),
    ("stability", "W ≥ m on the faces of the region", {**READS_K, "m": "1.01"}),
    ("stability", "m > W(x*) and m ≥ margin·W(x*)", {"drift": ["0.001 - x"], "found": ["0.4"]}),
    ("stability", "x* is the origin, which is at rest", {**WELLS, "drift": ["x - x**3"]}),  # the origin repels
    ("stability", "x* is the origin, which is at rest", {**WELLS, "drift": ["x - x**3 + sin(pi)"]}),
    ("attraction", "LW ≤ −ζ where a ≤ W ≤ b", {"zeta": "0.061"}),
    ("attraction", "LW ≤ −ζ where a ≤ W ≤ b", {"drift": ["2*x**3 - x"]}),
    ("attraction", "ζ > 0", {"drift": ["0"], "zeta": "0"}),
    ("attraction", "the goal holds all of W ≤ a", {"a": "0.041"}),
    ("attraction", "the goal holds all of W ≤ a", {"goal": "0.01 <= x <= 0.2 or -0.2 <= x <= -0.01"}),
    ("attraction", "W ≥ b on the faces of the region", {"b": "1.01"}),
    ("attraction", "W ≥ b where a constraint is tight", {"constraints": ["x <= 0.6"]}),
    ("attraction", "W < b at the start given", {"b": "0.035"}),  # all that is covered is in the goal already
    ("attraction", "W < b at the start given", {**READS_K, "a": "0.02", "zeta": "0.005", "start": ["0.7", "1"]}),
    ("attraction", "the start given is in the region, outside the goal", {"start": ["0.2"]}),
    ("attraction", "the start given is in the region, outside the goal", {"start": []}),
]


@pytest.mark.parametrize(("kind", "condition", "changes"), STOPPED)
def test_one_condition_alone_stops_a_claim(kind, condition, changes):
    assert unmet(claim(kind, **changes)) == [condition]


def test_constants_out_of_order_stop_a_claim():
    """Neither can fail alone: another condition then fails too."""
    assert "a < b" in unmet(claim("attraction", a="0.9"))
    assert POSITIVE in unmet(claim("stability", **rare(b="-0.1")))


WALLED_IN = {"drift": ["x - x**3"], "region": {"x": ["-2", "2"]}, **QUIET, "W": "0*x"}


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("stability", {**WALLED_IN, "sealed": face("lower") + face("upper")}, "does not hold the equilibrium"),
        ("stability", {**HALF, "sealed": face("lower") + face("upper")}, "does not hold the equilibrium"),
        ("stability", {**HALF, "sealed": face("lower") * 2}, "listed twice"),
        ("stability", {**HALF, "sealed": face("lower", state="y")}, "names no state"),
        ("stability", {**HALF, "sealed": face("lower", True)}, "no noise"),
        ("stability", {**rare(), "margin": "0"}, "no level to keep"),
        ("stability", {**GUST, "W": "d*x**2"}, "unknown name 'd'"),
        ("stability", {**GUST, "diffusion": [["d*x"]], "calculus": "stratonovich"}, "unknown name 'd'"),
        ("stability", {**GUST, "constraints": ["x <= 1 + d"]}, "unknown name 'd'"),
        ("stability", {"disturbances": {"x": ["0", "1"]}}, "defined twice"),
        ("stability", {"disturbances": {"d": ["1", "0"]}}, "disturbances.d: write finite ends"),
        ("stability", {"found": ["0"], "equilibrium": ["0"]}, "so the witness cannot"),
        ("stability", {"pathwise": True}, "takes no pathwise"),
        ("stability", {"mass": [["1"]], "mass_weights": ["1"]}, "mass_weights needs definite_mass"),
        ("stability", {"mass": [["1"]], "mass_weights": [], "definite_mass": True}, "give 1 numbers"),
        ("stability", {"kept": []}, "two ends for each state"),
        ("stability", {**PLANE, "drift": ["0", "0"], "kept": [["0", "0.5"], ["1", "0"]]}, "the lower one first"),
        ("stability", {"leaving": "allowed"}, "takes no leaving"),
        ("safety", {"pathwise": True}, "no noise"),
        ("safety", {**PATHWISE, **rare()}, "no noise"),
        ("safety", {**LEAVING, "unsafe": None}, "say what is unsafe"),
        ("safety", {**LEAVING, "sealed": face("lower")}, "leaving is allowed"),
        ("reach-avoid", rare(), "takes no rare"),
        ("reach-avoid", {"leaving": "allowed"}, "takes no leaving"),
        ("attraction", {"diffusion": [["0.001*x"]]}, "no noise"),
        ("attraction", {"goal": None}, "needs goal"),
    ],
)
def test_what_a_theorem_does_not_cover_is_an_error(kind, changes, message):
    report = checked(refuted(claim(kind, **changes)))
    assert report.verdict == "error" and message in report.reason


@pytest.mark.parametrize(
    ("kind", "changes", "points"),
    [
        ("stability", {**HALF, "sealed": None}, {"edge": [0], "inside": [0]}),  # that face may be sealed
        ("stability", {**HALF, "W": "x**2 + 0.001", "sealed": None, "found": ["0.5"]}, {"edge": [0], "inside": [0]}),
        ("stability", {"found": ["0.9"]}, {"edge": [1]}),  # the author's x* is a bad one
        ("stability", {"found": ["0.9"], "tolerance": "0.01"}, {"inside": [0]}),
        ("safety", LEAVING, {"initial": ["0.1"], "edge": ["-0.2"]}),
        ("attraction", {"W": "x**2 - 5"}, {"low": [0]}),
    ],
)
def test_points_that_refute_nothing(kind, changes, points):
    assert checked(refuted(given_function(claim(kind, **changes)), **points)).verdict == "unproven"


@pytest.mark.parametrize(
    ("function", "lo", "hi", "continuous"),
    [
        *[(name, *case) for name in ("sign", "step") for case in [(0.1, 1, True), (-1, 1, False), (0, 1, False)]],
        ("step", -1, 0, False),  # constant on the box, but not on both sides of its face
        ("floor", 2.1, 2.9, True),
        ("floor", 2.1, 3.1, False),
        ("floor", 2, 2.9, False),
    ],
)
def test_a_jump_in_the_box_is_refused(function, lo, hi, continuous):
    graph = Graph(2)
    graph.apply(function, graph.input)
    graph.apply(function, graph.node(Fraction(0)))  # a constant is continuous
    [obligation] = continuity(graph.nodes, Interval(np.array([[0.4, lo]]), np.array([[0.6, hi]])))
    assert (replay(obligation, bisected(obligation)).failed == 0) == continuous


def test_the_cut_of_atan2_is_refused():
    plane = {**PLANE, "region": {"x": ["-1", "1"], "y": ["-1", "1"]}}
    assert unmet(claim("stability", **plane, drift=["-x + 0*atan2(y, x + 2)", "-y"])) == []
    assert unmet(claim("stability", **plane, drift=["-x + 0*atan2(y, x - 2)", "-y"])) == ["a divisor is nonzero"]


def test_the_words_name_each_key():
    assert "for every signal d in [-0.1, 0.1]" in checked(proved(claim("stability", **GUST))).claim
    assert "but for the lower face of x, which no path crosses" in checked(proved(claim("stability", **HALF))).claim
    assert "until it first leaves the region, which is allowed" in checked(proved(claim("safety", **LEAVING))).claim
    assert "the search took x* = (0)" in checked(proved(claim("stability", found=["0"]))).claim
    assert "enters {-0.2 <= x <= 0.2} for good" in checked(proved(claim("attraction"))).claim
