"""The answers that follow from a quadratic W. Enclosures are made wide here, so that taking a wrong end shows."""

import math
from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from outward.claims.systems.answers import LITTLE_PULL, NO_START, NO_VOLUME, rounded_inward
from outward.claims.systems.bowls import Bowl, Shape
from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward_trainer.testing.strategies import rngs
from system_claims import FOGGY_ENDS, claim

THIRD = Fraction(1, 3)
PLANE = {"states": ["x", "y"], "drift": ["-x", "-y"], "diffusion": None, "region": {"x": ["-1", "1"], "y": ["-1", "1"]}}


def fractions(rows):
    return np.array([[Fraction(x) for x in row] for row in rows])


def between(lo, hi):
    return Interval(np.array(lo, float), np.array(hi, float))


@settings(max_examples=settings().max_examples // 2)
@given(rngs, st.integers(1, 5))
def test_a_shape_bounds_the_exact_inverse_and_determinant(rng, count):
    factor = rng.integers(-9, 10, (count, count)) * 10 ** rng.integers(0, 4, count)
    exact = sympy.Matrix(factor.T @ factor + np.eye(count, dtype=int)) / 7
    shape = Shape.of(np.array([[Fraction(x.p, x.q) for x in row] for row in exact.tolist()]))
    assert exact.det() <= shape.determinant <= 1.001 * exact.det()
    for bound, entry in zip(shape.inverse_diagonal.hi, exact.inv().diagonal(), strict=True):
        assert entry <= Fraction(bound) <= 1.001 * entry
    corner = sympy.Matrix([Fraction(x) for x in shape.inner_box(Fraction(3)) * rng.choice([-1, 1], count)])
    assert (corner.T * exact * corner)[0] <= 3
    ball = math.pi ** (count / 2) / math.gamma(count / 2 + 1)
    assert 0.999 < shape.squared_volume(Fraction(3)) * float(exact.det()) / (ball**2 * 3**count) <= 1


@pytest.mark.parametrize("rows", [[[1, 1], [1, 1]], [[1, 2], [2, 1]], [[-1]], [[10**400]]])
def test_a_matrix_that_is_not_definite_has_no_shape(rows):
    assert Shape.of(fractions(rows)) is None


@settings(max_examples=settings().max_examples // 2)
@given(rngs, st.integers(1, 4))
def test_a_mirrored_form_is_above_its_own_and_has_no_cross_term_in_those_states(rng, count):
    factor = rng.integers(-9, 10, (count, count)) * 10 ** rng.integers(0, 3, count)
    exact = (factor.T @ factor + np.eye(count, dtype=int)).astype(object) * Fraction(1, 7)
    states = np.flatnonzero(rng.random(count) < 0.5).tolist()
    mirrored = Shape.of(exact).mirrored(states).exact
    assert sympy.Matrix(mirrored - exact).is_positive_semidefinite
    assert all(np.count_nonzero(mirrored[i]) == np.count_nonzero(mirrored[:, i]) == 1 for i in states)


@pytest.mark.parametrize("miss", [0.95, 1.05])
def test_a_shape_is_true_of_its_whole_enclosure_whatever_the_guess(monkeypatch, miss):
    monkeypatch.setattr(Interval, "around", lambda _: between([0.9, 0, 0, 1], [1.1, 0, 0, 1]))
    monkeypatch.setattr(np.linalg, "cholesky", lambda _: np.diag([miss, 1]))
    shape, error = Shape.of(fractions(np.eye(2))), max(abs(end / miss**2 - 1) for end in (0.9, 1.1))
    assert shape.inverse_diagonal.hi == pytest.approx(np.array([miss**-2, 1]) / (1 - error))
    assert shape.determinant == pytest.approx((1 + error) ** 2 * miss**2)


def test_a_bad_guess_gives_no_shape(monkeypatch):
    monkeypatch.setattr(np.linalg, "cholesky", lambda _: np.array([[0.5]]))
    assert Shape.of(fractions([[1]])) is None


def test_an_inner_box_keeps_to_its_height_at_every_corner():
    assert Shape.of(fractions([[4, -3], [-3, 4]])).inner_box(Fraction(14)) == pytest.approx([1, 1])


def bowl_of(W, **changes):
    return claim("stability", W, **changes).answers.exact


@pytest.mark.parametrize(
    "W", ["x", "-x**2", "x**2 + x**3", "x**2 + sin(x)", "x**2 + pi", "x**2 + k", "x**2 + k*x", "x**2 + 1e400*x"]
)
def test_only_a_convex_quadratic_in_the_states_has_a_bowl(W):
    assert bowl_of(W, parameters={"k": ["0", "1"]}) is None


def test_a_bowl_is_centred_on_the_equilibrium_if_W_is():
    bowl = bowl_of("(x - 1/3)*(2*x - 2/3) + 5", equilibrium=["1/3"])
    assert (bowl.low, bowl.high, bowl.is_at_equilibrium, bowl.shape.exact.item()) == (5, 5, True, 2)
    assert not bowl_of("x**2", equilibrium=["pi/4"]).is_at_equilibrium
    assert not bowl_of("x**2 + x/2").is_at_equilibrium


@pytest.mark.parametrize(("centre", "reach"), [(-0.25, 2.25), (0.75, 1.75)])
def test_a_centre_that_misses_the_bottom_is_charged_to_the_ends(monkeypatch, centre, reach):
    monkeypatch.setattr(np.linalg, "solve", lambda *_: np.array([centre]))
    bowl = bowl_of("(x - 1/8)**2", region={"x": ["-1", "2"]})
    at_centre, tilt = (centre - 1 / 8) ** 2, abs(2 * (centre - 1 / 8)) * reach
    assert (bowl.low, bowl.high) == pytest.approx((at_centre - tilt, at_centre + tilt))


def test_no_bowl_has_a_centre_that_is_not_finite(monkeypatch):
    monkeypatch.setattr(np.linalg, "solve", lambda *_: np.array([0, math.inf]))
    assert bowl_of("x**2 + y**2 + x", **PLANE) is None


def answers_with(centre=(-0.125, 0.0625), low="-1/8", high="1/4", **changes):
    """P is known only to be from 4 to 16, and the level is 1. With FOGGY_ENDS, each end is known to within 1/2."""
    shape = Shape(fractions([[9]]), between([[4]], [[16]]), between([1 / 16], [1 / 4]), Fraction(16))
    answers = claim("stability", **{"m": "1", "c": "1/8"} | changes).answers
    answers.exact = Bowl(between([centre[0]], [centre[1]]), shape, Fraction(low), high and Fraction(high))
    return answers


def test_each_answer_takes_the_safe_ends_of_a_bowl():
    answers = answers_with()
    assert np.array(answers.starts(), float) == pytest.approx(np.array([[-0.0625, 0]]), abs=2e-5)  # ± √(1/4)/4
    reach = 1.125**0.5 / 2
    assert np.array(answers.kept(), float) == pytest.approx(np.array([[-0.125 - reach, 0.0625 + reach]]))
    assert answers.settled() == ["0.376"]  # √(1/8 + 1/8)/2 + 1/8
    assert answers_with(low="1/8", alpha="0.5").settled() == ["0.376"]
    assert answers.ellipsoid_volume() == pytest.approx(2 * 0.75**0.5 / 4)


@pytest.mark.parametrize("changes", [{"high": None}, {"high": "1"}, {"high": "2"}, {"centre": (math.nan, math.nan)}])
def test_a_bowl_that_is_not_below_the_level_covers_no_start(changes):
    answers = answers_with(**changes)
    assert answers.starts() is None and answers.ellipsoid_volume() == 0


def test_a_box_of_starts_must_have_width_in_every_state(monkeypatch):
    assert answers_with(centre=(-0.25, 0.25)).starts() is None
    assert answers_with(centre=(-1.5, -1.5)).starts() is None
    assert claim("stability", "(x - 3)**2 + y**2", **PLANE).answers.starts() is None
    assert claim("safety").answers.starts() is None
    monkeypatch.setattr(Shape, "inner_box", lambda *_: np.zeros(1))
    assert answers_with(centre=(0, 0)).starts() is None


def test_the_answers_keep_to_a_region_whose_ends_are_uncertain():
    answers = answers_with(region=FOGGY_ENDS, m="1000")
    assert np.array(answers.starts(), float) == pytest.approx(np.array([[-0.499, 0.499]]))
    assert np.array(answers.kept(), float) == pytest.approx(np.array([[-1.5, 1.5]]))
    answers.exact_at_starts = None
    assert answers.volume(Fraction(7, 8), None) == pytest.approx(1 - 3 / 8)
    assert answers.volume(Fraction(7, 8), ((Fraction(0), Fraction(3, 4)),)) == 0.75
    assert answers_with(region={"x": ["-1/3", "1/3"]}).kept() == [(-THIRD, THIRD)]


@pytest.mark.parametrize(("centre", "inside"), [((-1, 1), True), ((-1.25, 0), False), ((0, 1.25), False)])
def test_an_ellipsoid_counts_only_if_its_centre_is_in_the_region(centre, inside):
    assert bool(answers_with(centre).ellipsoid_volume()) == inside
    assert claim("stability", "(x - 3)**2 + y**2", **PLANE).answers.ellipsoid_volume() == 0


def test_each_sealed_face_halves_the_ellipsoid():
    corner = {**PLANE, "region": {"x": ["0", "1"], "y": ["0", "1"]}, "m": "1"}
    sealed = [{"state": name, "side": "lower", "strict": False} for name in "xy"]

    def volume(W, faces):
        return claim("stability", W, **corner, sealed=faces).answers.ellipsoid_volume()

    tilted = "2*x**2 + 2*x*y + 2*y**2 + 1/4"
    assert volume(tilted, sealed[:1]) == pytest.approx(math.pi * 0.75 / 3**0.5 / 2)
    assert volume(tilted, sealed) == pytest.approx(math.pi * 0.75 / 3 / 4)  # of 3x² + 3y²
    assert volume("(x - 0.1)**2 + y**2", sealed) == 0


def test_the_boxes_of_proposed_answers_hold_their_exact_ends():
    answers = claim("stability").answers
    starts = answers.starts_obligation(((-THIRD, THIRD),), THIRD).boxes
    assert starts.lo.item() < -THIRD and starts.hi.item() > THIRD
    slabs = answers.kept_obligation(((-THIRD, THIRD),)).boxes
    assert float(slabs.hi[0, 0]) > -THIRD and float(slabs.lo[1, 0]) < THIRD
    edges = answers.starts_obligation(((Fraction(-1), Fraction(1)),), THIRD).boxes
    assert (edges.lo.item(), edges.hi.item()) == (-1, 1)
    for side, slab in [((5, 6), [-1, 1]), ((-6, -5), [-1, 1]), ((0, 1), [-1, 0]), ((-1, 0), [0, 1])]:
        boxes = answers.kept_obligation((tuple(map(Fraction, side)),)).boxes
        assert [boxes.lo.item(), boxes.hi.item()] == slab


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"starts": {"level": "0.1", "box": [["-0.75", "0"]]}, "region": FOGGY_ENDS}, "leaves the region"),
        ({"starts": {"level": "0.1", "box": [["0", "0.75"]]}, "region": FOGGY_ENDS}, "leaves the region"),
        ({"starts": {"level": "0.1", "box": [["0", "1"], ["0", "2"]]}, **PLANE}, "leaves the region"),
        ({"kept": [["-1", "1"]]}, "holds the whole region"),
        ({"kept": [["0", "1"], ["1", "0"]], **PLANE}, "the lower one first"),
        ({"bowl": {"matrix": [["1", "0"], ["0", "1"]], "offset": "0"}}, "symmetric"),
        ({"bowl": {"matrix": [["1", "0"], ["0"]], "offset": "0"}, **PLANE}, "symmetric"),
        ({"bowl": {"matrix": [], "offset": "0"}}, "symmetric"),
    ],
)
def test_a_proposed_answer_that_does_not_fit_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        list(claim("stability", **changes).answers.obligations())


def test_a_proposed_bowl_counts_only_if_it_is_convex():
    def settled(entry):
        bowl = {"matrix": [[entry]], "offset": "0.25"}
        return claim("stability", "x**4", c="0", equilibrium=["0.5"], bowl=bowl).answers.settled()

    assert (settled("3"), settled("-1")) == (["0.289"], [])


@pytest.mark.parametrize(
    ("W", "changes", "measured", "caution"),
    [
        ("x**2", {}, None, None),
        ("x**4", {}, None, None),
        ("x**4 + 0.6", {"margin": "1", "c": "0"}, None, NO_START),
        ("x**4 + 0.44", {"margin": "1"}, None, None),
        ("x**4 + 0.6", {"margin": "2"}, None, None),  # an obligation would have stopped it
        ("x**4 + 0.6", {"margin": "1", "starts": {"level": "0.7", "box": [["0", "0.1"]]}}, None, None),
        ("(x - 0.9)**2", {"margin": "1"}, None, None),
        ("x**4", {"starts": {"level": "0.1", "box": [["0", "0"]]}}, None, NO_VOLUME),
        ("x**4", {"starts": {"level": "0.1", "box": [["0", "0"]]}}, Fraction(1, 2), None),
        ("x**4", {}, Fraction(0), NO_VOLUME),
        ("x**2", {"c": "0.23"}, None, LITTLE_PULL),
        ("x**2", {"c": "0.22"}, None, None),
        ("x**2", {"c": "0.23", "margin": "9"}, None, None),
        ("x**2 + y**2", {**PLANE, "region": {"x": ["-1", "1"], "y": ["-0.1", "0.1"]}}, None, LITTLE_PULL),
        *[(f"(x - {x})**2", {"equilibrium": [x], "c": "0.2"}, None, None) for x in ("-0.9", "0.9")],
        *[(f"(x - {x})**2/9", {"equilibrium": [x], "c": "0.09"}, None, None) for x in ("-0.9", "0.9")],
        *[(f"(x - {x})**2", {"equilibrium": [x], "c": "0.23"}, None, LITTLE_PULL) for x in ("-0.9", "0.9")],
    ],
)
def test_when_a_report_cautions(W, changes, measured, caution):
    found = claim("stability", W, **changes).answers.in_states(measured)
    assert found.get("caution") == caution
    assert caution != NO_START or set(found["risk_at_most"].values()) == {"1"}


def test_the_ends_of_starts_are_rounded_inward():
    assert rounded_inward(-THIRD / 100, 2 * THIRD / 100 + 1 / Fraction(10**4)) == (
        Fraction("-0.00333"),
        Fraction("0.00676"),
    )
