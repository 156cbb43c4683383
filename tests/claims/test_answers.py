"""What a report says in the units of the states, and what it must not say at all."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import outward
from outward.certificate.codec import encode
from outward.certificate.document import Certificate
from outward.kernel.proof.rules import IntervalRule
from outward.kernel.proof.squares import SquaresRule
from outward.kernel.proof.tree import FIRST_RULE, OPEN, SPLIT
from small_claims import NOISY_DECAY, bisected, chain, checked, proof, proved, refuted, system_claim
from system_claims import claim, unmet


def ends(details, key):
    return np.array([[float(end) for end in side] for side in details[key].values()])


TILTED = {
    "states": ["x", "y"],
    "drift": ["1 - x", "-y"],
    "diffusion": [["0.01"], ["0"]],
    "region": {"x": ["-0.5", "2.5"], "y": ["-0.75", "0.75"]},
    "equilibrium": ["1", "0"],
    "W": "(x - 1 + y)**2 + 4*y**2",
    "scope": "sublevel",
    "m": "1",
    "c": "0.09",
}


def test_an_ellipsoid_answers_from_its_matrix():
    report = checked(proved(claim("stability", **TILTED)))
    details, reach = report.details, np.array([1.25**0.5, 0.5])  # the roots of the diagonal of P⁻¹
    assert 0.9999 * math.pi / 2 < float(details["volume_at_least"]) <= math.pi / 2
    beyond = np.abs(ends(details, "range_kept") - [[1], [0]]) - reach[:, None]
    assert ((beyond >= 0) & (beyond < 1e-4)).all()
    x, y = np.meshgrid(*ends(details, "starts"))
    assert 0.49 < ((x - 1 + y) ** 2 + 4 * y**2).max() <= 0.5 == float(details["starts_have_W_at_most"])
    sizes = np.array([float(size) for size in details["settles_to_rms"].values()]) / (0.3 * reach)
    assert ((sizes >= 1) & (sizes < 1.02)).all()
    _, answers, stated, _ = str(report).split("\n\n")
    rows = [line.split(":")[0].strip() for line in answers.splitlines()]
    assert rows == ["starts covered", "range kept", "risk at most", "settles to (root mean square)", "volume at least"]
    assert stated.startswith("  claim: ")


def test_a_bowl_that_is_off_centre_settles_by_its_offset_too():
    details = checked(proved(claim("stability", "(x - 0.1)**2", c="0.04", m="0.8"))).details
    assert 0.3 <= float(details["settles_to_rms"]["x"]) < 0.302
    assert np.allclose(ends(details, "range_kept"), [[0.1 - 0.8**0.5, 0.1 + 0.8**0.5]], atol=1e-5)


def test_a_face_that_cuts_the_ellipsoid_cuts_its_answers():
    sealed = [{"state": "x", "side": "lower", "strict": False}]
    half = claim("stability", region={"x": ["0", "1"]}, diffusion=None, sealed=sealed, scope="sublevel", m="0.25")
    details = checked(proved(half)).details
    assert 0.49 < float(details["volume_at_least"]) <= 0.5
    assert details["starts"]["x"][0] == details["range_kept"]["x"][0] == "0"


def test_a_volume_is_what_all_values_of_a_parameter_have_in_common():
    own = claim(
        "stability", "k*x**2", diffusion=None, parameters={"k": ["1", "9"]}, scope="sublevel", c="0.09", m="0.9"
    )
    certificate = proved(own)
    # Closed only for k ≤ 1.5 and |x| ≤ 0.75, which no state is for every k.
    steps = [SPLIT, SPLIT, OPEN, OPEN, SPLIT, FIRST_RULE, OPEN]
    partial = proof(steps, [1, 0, 0, 0, 0, 0, 0], [1.5, -0.75, 0.75], [IntervalRule()])
    details = checked(replace(certificate, proofs=(*certificate.proofs[:-1], partial))).details
    assert details["volume_at_least"] == "0" and "too small" in details["caution"]
    common = proof([SPLIT, OPEN, SPLIT, FIRST_RULE, OPEN], None, [-0.25, 0.25], [IntervalRule()])
    details = checked(replace(certificate, proofs=(*certificate.proofs[:-1], common))).details
    assert 0.499 < float(details["volume_at_least"]) <= 0.5


QUARTIC = {"W": "x**2 + x**4", "c": "0.02", "m": "0.3125"}  # which is m at ±0.5
STARTS = {"starts": {"level": "0.1", "box": [["-0.3", "0.25"]]}}


def test_proposed_answers_are_reported_once_they_are_proved():
    own = claim(
        "stability", **QUARTIC, **STARTS, kept=[["-0.51", "0.6"]], bowl={"matrix": [["0.5"]], "offset": "0.012"}
    )
    details = checked(proved(own)).details
    assert details["starts"] == {"x": ["-0.3", "0.25"]} and details["range_kept"] == {"x": ["-0.51", "0.6"]}
    assert details["settles_to_rms"] == {"x": "0.253"}  # √((0.02 + 0.012)/0.5)
    assert details["risk_at_most"]["minute"] == "1"


@pytest.mark.parametrize(
    ("condition", "changes"),
    [
        ("W is at most its starting level on the starts", {"starts": {"level": "0.1", "box": [["-0.31", "0"]]}}),
        ("W ≥ m outside the range kept", {"kept": [["-0.49", "0.6"]]}),
        ("W ≥ m outside the range kept", {"kept": [["-1", "0.49"]]}),
        ("W ≥ m outside the range kept", {"kept": [["5", "6"]]}),
        ("W is above a quadratic form", {"bowl": {"matrix": [["1.3"]], "offset": "0.01"}}),
    ],
)
def test_a_false_answer_stops_the_claim(condition, changes):
    assert unmet(claim("stability", **QUARTIC, **changes)) == [condition]


def test_starts_beyond_a_constraint_stop_the_claim():
    far = {"starts": {"level": "0.1", "box": [["3.1", "3.2"]]}, "region": {"x": ["-1", "4"]}, "constraints": ["x <= 1"]}
    assert unmet(claim("stability", "sin(x)**2", m="0.5", **far)) == ["W is at most its starting level on the starts"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"starts": {"level": "0.9"}}, "must be below m"),
        ({"starts": {"level": "0.1", "box": [["-2", "0"]]}}, "leaves the region"),
        ({"starts": {"level": "0.1", "box": [["0.1", "0"]]}}, "the lower one first"),
        ({"kept": []}, "two ends for each state"),
        ({"bowl": {"matrix": [["1", "0"]], "offset": "0"}}, "symmetric"),
        ({**TILTED, "bowl": {"matrix": [["1", "0"], ["1", "1"]], "offset": "0"}}, "symmetric"),
    ],
)
def test_a_malformed_answer_is_an_error(changes, message):
    assert message in checked(refuted(claim("stability", **changes))).reason


def test_each_report_gives_the_risk_in_three_spans():
    rare = {"theta": "50", "a": "0.9", "b": "0.011"}
    risks = checked(proved(claim("stability", rare=rare))).details["risk_at_most"]
    for span, seconds in (("minute", 60), ("hour", 3600), ("year", 365.25 * 86400)):
        exact = math.exp(-22.5) + 0.9 * seconds * math.exp(50 * 0.011 / 0.9 - 1 - 45)
        assert exact <= float(risks[span]) < 1.01 * exact
    assert set(checked(proved(claim("stability", diffusion=None))).details["risk_at_most"].values()) == {"0"}
    details = checked(proved(claim("safety", rare=rare))).details
    assert list(details["risk_at_most"]) == ["horizon", "minute", "hour", "year"]
    assert Fraction(details["probability_at_least"]) == 1 - Fraction(details["risk_at_most"]["horizon"])


# What a report must not say.


def test_only_a_margin_of_ten_is_called_stability():
    assert "stab" not in checked(proved(claim("stability", margin="9.99"))).claim.lower()
    words = checked(proved(claim("stability"))).claim
    assert "stability of a neighbourhood" in words and "not that paths approach the equilibrium" in words


def named(name, **changes):
    return claim("stability", f"{name}**2", states=[name], drift=[f"-{name}"], region={name: ["-1", "1"]}, **changes)


@pytest.mark.parametrize("name", ["θ", "ω_1", "Δφ", "ν", "x₁", "vitesse_é", "угол"])
def test_a_name_in_another_alphabet_is_printed_as_it_is(name):
    report = checked(proved(named(name, parameters={"v": ["1"], "w_1": ["2"]})))
    assert report.verdict == "holds" and f"{name} in [-1, 1]" in report.claim and name in report.details["range_kept"]


@pytest.mark.parametrize("name", ["\U0001d465", "\uff58", "\u5df2\u9a8c\u8bc1", "a\u02d0b"])
def test_a_name_that_could_pass_for_something_else_is_spelt_out(name):
    report = checked(proved(named(name)))
    assert report.verdict == "holds" and name not in str(report) and ascii(name)[1:-1] in report.claim


@pytest.mark.parametrize(
    ("name", "message"),
    [("\u0445", "look alike"), ("\u03bfr", "cannot be a name"), ("a\u3164b", "invisible"), ("\u115f", "invisible")],
)
def test_a_name_that_hides_or_mimics_another_is_refused(name, message):
    report = checked(refuted(claim("stability", parameters={name: ["0"]})))
    assert report.verdict == "error" and message in report.reason


def test_the_words_give_the_value_of_each_constant_that_they_name():
    own = claim("safety", unsafe="xl >= 0.5", parameters={"xl": ["0"], "unused": ["7"]})
    assert "where xl = 0. The function is W" in checked(proved(own)).claim


def test_the_author_cannot_write_in_the_words_by_naming_a_network():
    networks = encode({"Verified_on_the_plant": chain(1, ("MatMul", [[1]]))})
    report = checked(
        proved(system_claim(NOISY_DECAY, "Verified_on_the_plant(x)**2", networks=networks, c="0.011", m="0.9"))
    )
    assert report.verdict == "holds" and "W = <network 1>(x)**2" in report.claim and "Verified" not in str(report)


@pytest.mark.parametrize(
    ("name", "verdict", "says"),
    [
        ("authors_text", "error", "invisible"),
        ("lookalike", "error", "look alike"),
        ("probability_zero", "unproven", "certified: 0%"),
        ("certain_failure", "unproven", "certified: 0%"),
        ("brownian", "holds", "too small a margin"),
        ("repelling", "holds", "the system settles to within 1.1 of its equilibrium in each state"),
        ("no_volume", "holds", "starts covered: x from -9.94e-21 to 9.94e-21"),
    ],
)
def test_certificates_that_used_to_mislead(shared, name, verdict, says):
    report = outward.check(shared / "misleading" / f"{name}.json")
    assert report.verdict == verdict and says in str(report)


@pytest.mark.parametrize("starts", [{"level": "0"}, {"level": "1e-30"}, {"level": "1e-30", "box": [["0", "0"]]}])
def test_a_risk_is_not_made_small_by_starting_at_the_equilibrium(starts):
    """The noise vanishes at 0, so a path from there has no risk. From x = 0.7, 0.7⁹ of all paths reach 1: 4%."""
    own = claim("stability", diffusion=[["x/2"]], c="0", m="0.98", starts=starts)
    exact = SquaresRule(((0, Fraction(1)),), basis=("x",))
    proofs = tuple(bisected(each, 1, (IntervalRule(), exact)) for each in own.obligations)
    details = checked(Certificate(1, own, proofs)).details
    assert set(details["risk_at_most"].values()) == {"0.5"} and details["starts_have_W_at_most"] == "0.49"
