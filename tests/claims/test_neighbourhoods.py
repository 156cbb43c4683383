"""The set near a sample, against rationals: its box and ball hold all of it, and a counterexample lies inside it."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from outward.certificate.document import Certificate
from outward.claims.networks.goals import KeepsLabel, StaysWithin
from outward.claims.networks.neighbourhoods import Features, Neighbourhoods
from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.points import bounds_at
from small_claims import chain, checked, dataset_claim, proved

F, FIRST = Fraction, np.array([0])
SCALES = (F(1, 3), F(0), F(7, 10), F(2))
FEATURES = Features(SCALES, (F(1, 10), None, None, F(-9)), (None, None, F(11, 10), F(9)))
VALUES = np.array([[1, 2, 3, 0]], "f4")


def near(arithmetic="real", norm=None, features=FEATURES, values=VALUES, divisor=3, valid_range=None):
    return Neighbourhoods(values, F(divisor), valid_range, features, norm, arithmetic)


def exact_sides(radius):
    for value, scale, lo, hi in zip(VALUES[0].tolist(), SCALES, FEATURES.lower, FEATURES.upper, strict=True):
        yield (
            max(F(value) / 3 - radius * scale, -99 if lo is None else lo),
            min(F(value) / 3 + radius * scale, hi or 99),
        )


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
@pytest.mark.parametrize("radius", [F(0), F(1, 10), F(3, 10), F(7, 10), F(1), np.array([0.3])])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_the_box_and_the_ball_hold_the_exact_set(arithmetic, radius, dtype):
    sets = near(arithmetic, "l2", values=VALUES.astype(dtype))
    box, exact = sets.with_balls(FIRST, radius)[0], radius if isinstance(radius, F) else F(radius[0])
    slack = 1e-14 if arithmetic == "real" else 1e-6
    for i, (lo, hi) in enumerate(exact_sides(exact)):
        assert lo - slack < box.lo[i] <= lo and hi <= box.hi[i] < hi + slack
        centre = F(VALUES[0, i].item()) / 3
        step = max(abs(lo), abs(hi)) / 2**23 + F(1, 2**148) if arithmetic == "float32" else 0
        assert centre - slack < box.lo[4 + i] <= centre - step and centre + step <= box.hi[4 + i] < centre + slack
        assert SCALES[i] <= sets.ball.scales[i]
    assert exact <= box.hi[8] == box.lo[8] < exact + 1e-15
    assert arithmetic == "real" or (box.lo[:4] == box.lo[:4].astype("f4")).all()


def test_an_input_that_does_not_move_is_not_widened():
    sets = near(values=np.array([[1, 2, 1, 0]], "f4"), divisor=1)
    assert sets.boxes(FIRST, F(1, 10)).lo[0, 1] == sets.boxes(FIRST, F(1, 10)).hi[0, 1] == 2
    assert sets.boxes(FIRST, F(0)).lo.tolist() == sets.boxes(FIRST, F(0)).hi.tolist() == [[1, 2, 1, 0]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"valid_range": (F(0), F(9))}, "in place of valid_range"),
        *[({"features": replace(FEATURES, **{key: SCALES[:3]})}, "an entry") for key in ("scales", "lower", "upper")],
        ({"features": replace(FEATURES, names=("a",))}, "an entry"),
        ({"features": replace(FEATURES, scales=(F(1), F(-1), F(1), F(1)))}, "at least 0"),
        ({"features": replace(FEATURES, upper=(F(0), None, None, None))}, "range of input 0 is empty"),
        ({"values": np.array([[1, 2, 3, 0], [1, 2, 3.31, 0]], "f4")}, "input 2 is outside"),
        ({"values": np.array([[1, 2, 3, 0], [0.29, 2, 3, 0]], "f4")}, "input 0 is outside"),
        ({"values": np.array([[0.1, 2, 1.1, 9], [0.099999994, 2, 1, -9]], "f4"), "divisor": 1}, ""),
        ({"features": Features((F(1),), (F(1),), (F(1),)), "values": np.array([[3]], "f4")}, ""),
        ({"features": None, "valid_range": (F(0), F(1))}, ""),
        ({"features": None, "valid_range": (F(1, 3), F(1))}, "outside the valid range"),
        ({"features": None, "valid_range": (F(0), F(2, 3))}, "outside the valid range"),
    ],
)
def test_malformed_neighbourhoods(changes, cause):
    if cause:
        with pytest.raises(InputError, match=cause):
            near(**changes).validate()
    else:
        assert near(**changes).validate() is None


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
@pytest.mark.parametrize("radius", [F(1, 10), np.array([0.1])])
@pytest.mark.parametrize("features", [FEATURES, None])
def test_an_accepted_point_stands_for_one_of_the_exact_set(arithmetic, radius, features):
    sets, exact = near(arithmetic, features=features), radius if isinstance(radius, F) else F(radius[0])
    sides = list(exact_sides(exact)) if features else [(F(x) / 3 - exact, F(x) / 3 + exact) for x in (1, 2, 3, 0)]
    below, above = sets.ends(FIRST, -radius), sets.ends(FIRST, radius)
    is_strict = arithmetic == "real" and features is None and isinstance(radius, F)
    for corner, accepted in ((below.lo, not is_strict), (above.hi, not is_strict), (below.hi, 1), (above.lo, 1)):
        own, inside = sets.points_near(FIRST, corner, radius)
        assert inside.tolist() == [accepted]
        for (lo, hi), least, most in zip(sides, own.lo[0].tolist(), own.hi[0].tolist(), strict=True):
            assert lo <= least == most <= hi if lo < hi else least <= lo <= most < least + 1e-6
    for corner, outwards in ((below.lo, -1), (above.hi, 1)):
        for step in np.eye(4) * outwards * 2.0**-20:
            assert not sets.points_near(FIRST, corner + step, radius)[1].any()


@pytest.mark.parametrize(("norm", "distance"), [(None, 4), ("l2", 5)])
def test_a_distance_is_in_units_of_the_scales_and_rounded_up(norm, distance):
    features = Features((F(1), F(0), F(2)), (None,) * 3, (None,) * 3)
    sets = near(norm=norm, features=features, values=np.ones((1, 3), "f4"), divisor=1)
    assert distance <= sets.distances(FIRST, Interval.of([[-2.0, 77, 9]])) < distance + 1e-12
    for radius, inside in ((distance + F(1, 10**9), True), (distance - F(1, 10**9), False)):
        assert sets.points_near(FIRST, np.array([[-2.0, 1, 9]]), radius)[1].tolist() == [inside]


def test_a_length_is_never_rounded_down():
    points = np.random.default_rng(0).normal(size=(40, 400))
    sets = near(norm="l2", features=None, values=np.zeros((1, 400), "f4"), divisor=1)
    lengths = sets.distances(np.zeros(40, int), Interval.of(points)).tolist()
    assert all(
        F(length) ** 2 >= sum(F(x) ** 2 for x in row) for length, row in zip(lengths, points.tolist(), strict=True)
    )


def interval(*sides):
    return Interval(*np.array([sides], float).transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("scores", "agree", "disagree"),
    [
        ([(0, 0), (1, 1), (2, 2), (3, 3)], True, False),
        ([(0, 0), (1, 1), (3, 3), (2, 2)], False, True),
        ([(1, 1), (0, 0), (3, 3), (3, 3)], False, True),
        ([(0, 2), (1, 1), (2, 2), (3, 3)], False, False),
        ([(0, 2), (1, 1), (3, 3), (2, 2)], False, False),
        ([(0, 0), (1, 1), (2, 4), (3, 3)], False, False),
    ],
)
def test_two_classifiers_are_judged_on_the_first_ones_label(scores, agree, disagree):
    x = Graph(2).input
    assert KeepsLabel([x, -x]).decide(interval(*scores), FIRST) == (agree, disagree)


def test_a_score_that_is_no_number_makes_no_label_sure():
    goal = KeepsLabel([Graph(3).input])
    assert goal.decide(interval((0, 0), (1, 1), (np.nan, np.nan)), FIRST) == (False, False)


@pytest.mark.parametrize(
    ("first", "second", "cause"), [(1, 1, "from 2 to"), (8193, 8193, "from 2 to"), (8192, 2, "8192 and 2 classes")]
)
def test_the_number_of_classes(first, second, cause):
    graph = Graph(1)
    with pytest.raises(InputError, match=cause):
        KeepsLabel([graph.gather(graph.input, [0] * size) for size in (first, second)])


TENTH = (float(np.nextafter(0.1, 0)), 0.1)  # the floats on either side of it


@pytest.mark.parametrize(
    ("tolerance", "side", "within", "beyond"),
    [
        (1, (-1, 1), True, False),
        (1, (1, 1), True, False),
        (1, (-2, -1), False, False),
        (1, (0.5, 2), False, False),
        (1, (-3, -2), False, True),
        (0, (0, 0), True, False),
        ("0.1", (0, TENTH[0]), True, False),
        ("0.1", (0, TENTH[1]), False, False),
        ("0.3", (0.3, 0.3), True, False),
        ("0.3", (np.nextafter(0.3, 1), 1), False, False),
    ],
)
def test_a_difference_is_decided_only_by_its_worst_bounds(tolerance, side, within, beyond):
    x = Graph(2).input
    assert StaysWithin(x, x, F(tolerance)).decide(interval((0, 0), side), FIRST) == (within, beyond)


def test_the_terms_of_a_tolerance():
    graph = Graph(2)
    first, second = graph.elements(graph.input)
    assert np.allclose(bounds_at(StaysWithin(first, second, F(1)).terms(0), [7, 4]).midpoint(), [-2, 4])
    for arguments, cause in [((first, second, F(-1)), "at least 0"), ((first, graph.input, F(1)), "compared with 2")]:
        with pytest.raises(InputError, match=cause):
            StaysWithin(*arguments)


NONE = {"refuted": [], "counterexamples": []}
REGRESSION = NONE | {"tolerance": F(1, 4), "labels": np.zeros(5, "i4")}
TARGETS = np.array([[1, 0], [0.2, 0.7], [0.6, 0.2], [0.5, 0.1], [0.9, 0.1]])
RADII = {"radii": np.array([0.25, 0.125]), "refuted_radii": np.array([0.125]), "counterexamples": [0.49, 0.51]}
DOUBLED = chain(2, ("Mul", [2]))


@pytest.mark.parametrize(
    ("changes", "details"),
    [
        (REGRESSION | {"targets": TARGETS}, {"clean_accuracy": 0.8, "certified_accuracy": 0.4, "undecided_samples": 2}),
        (REGRESSION | {"targets": TARGETS, "norm": "l2"}, {"refuted_accuracy": 0.2, "certified_accuracy": 0.4}),
        (REGRESSION | {"other_model": DOUBLED, "tolerance": F(1)} | {"certified": [1]}, {"clean_accuracy": 0.8}),
        (NONE | {"other_model": DOUBLED}, {"clean_accuracy": 1, "certified_accuracy": 0.4}),
        (NONE | {"radius": F(0), "batch": 1, "certified": [0, 1, 2, 3]}, {"certified_accuracy": 0.8}),
        (RADII, {"median_radius": ["0", "inf"]}),
        (
            RADII | {"radii": np.array([0.25, 0.125, 0.0625]), "certified": [0, 1, 2]},
            {"median_radius": ["0.0625", "inf"]},
        ),
    ],
)
def test_each_kind_of_goal(changes, details):
    report = checked(proved(dataset_claim(**changes)))
    assert report and details.items() <= report.details.items(), report


@pytest.mark.parametrize(
    "changes",
    [
        REGRESSION | {"targets": TARGETS, "certified": [0, 2]},
        REGRESSION | {"other_model": DOUBLED},
        NONE | {"other_model": chain(2, ("Neg",))},
        RADII | {"radii": np.array([0.25, 0.375])},
        RADII | {"refuted_radii": np.array([0.0625]), "radius": F(1)},
        {"refuted": [2, 3], "counterexamples": [[0.5, 0.5], [0.5, 0.6]], "radius": F(1, 8)},
    ],
)
def test_each_kind_of_false_claim(changes):
    assert checked(proved(dataset_claim(**changes))).verdict == "unproven"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"labels": np.zeros((5, 1), "i4")}, "each label needs an image"),
        ({"labels": np.zeros(0, "i4"), "images": np.zeros((0, 2), "u1")}, "each label needs an image"),
        ({"labels": np.array([0, 1, 0, 1, -1], "i4")}, "not one of the outputs"),
        ({"batch": 0}, "a batch must hold"),
        ({"radii": np.ones(2)}, "go together"),
        ({"refuted_radii": np.ones(1)}, "go together"),
        (RADII | {"radii": np.ones(1)}, "needs a radius"),
        (RADII | {"radii": np.array([0.0, -1.0])}, "needs a radius"),
        ({"certified": [[0, 1]]}, "increasing order"),
        ({"targets": TARGETS}, "only one model with a tolerance"),
        (REGRESSION | {"targets": TARGETS, "other_model": DOUBLED}, "only one model with a tolerance"),
        *[(REGRESSION | {"targets": targets}, "a row of targets") for targets in (None, TARGETS[:4], TARGETS[:, 0])],
    ],
)
def test_a_malformed_claim(changes, cause):
    assert cause in checked(Certificate(2, dataset_claim(**changes))).reason


def test_a_radius_is_written_over_the_divisor():
    written = [dataset_claim(radius=F(r), divisor=F(255)).radius_in_words() for r in ("12/255", "0.2", "1/7")]
    assert written == ["12/255", "0.2", "1/7"]


def test_a_radius_of_a_samples_own_is_clipped_to_the_valid_range():
    box = near(features=None, valid_range=(F(0), F(1))).boxes(FIRST, np.array([0.5]))
    assert (box.lo.min(), box.hi.max()) == (0, 1)


def test_a_range_that_ends_between_floats_is_rounded_outwards():
    features = Features((F(1),), (F(1, 10),), (F(3, 10),))
    box = near(features=features, values=np.float32([[0.25]]), divisor=1).boxes(FIRST, F(1))
    assert box.lo.item() < F(1, 10) and box.hi.item() > F(3, 10)


@pytest.mark.parametrize(("scale", "radius"), [(F(1, 10**400), F(1)), (F(1), F(1, 10**400))])
def test_a_change_that_is_less_than_any_float_still_moves_its_input(scale, radius):
    sets = near(norm="l2", features=Features((scale,), (None,), (None,)), values=np.float32([[1]]), divisor=1)
    box = sets.boxes(FIRST, radius)
    assert box.lo < 1 < box.hi and not sets.distances(FIRST, Interval.of([[2.0]])) < 1


def test_a_length_is_compared_with_the_radius_rounded_down(monkeypatch):
    sets, point = near(norm="l2", features=None, values=np.float32([[0]]), divisor=1), np.zeros((1, 1))
    monkeypatch.setattr(Neighbourhoods, "distances", lambda *_: np.array([0.1]))
    assert [sets.points_near(FIRST, point, radius)[1].item() for radius in (F(1, 10), F(0.1))] == [False, True]


def test_the_rounding_of_a_sum_of_squares_is_charged():
    point = np.array([[1.0, *[2.0**-27] * 4095]])
    sets = near(norm="l2", features=None, values=np.zeros(point.shape, "f4"), divisor=1)
    assert sets.distances(FIRST, Interval.of(point)) >= 1 + 4096 * 2.0**-53


def test_the_median_radius_is_rounded_outwards():
    keys = {"certified": [0, 1, 2], "refuted": [2, 3], "counterexamples": [[0.45, 0.55], [0.65, 0.45]]}
    claim = dataset_claim(**keys, radii=np.full(3, 1 / 15), refuted_radii=np.full(2, 1 / 3))
    report = checked(proved(claim))
    assert report.details == {"images": 5, "clean_accuracy": 0.8, "median_radius": ["0.0666666", "0.333334"]}


def test_a_radius_may_be_0_and_a_batch_bounds_the_images_of_an_obligation():
    claim = dataset_claim([0, 1, 2], **NONE, radius=F(0), radii=np.zeros(3), refuted_radii=np.zeros(0), batch=1)
    assert [each.boxes.count() for each in claim.obligations] == [1, 1, 1]


def test_no_image_is_sure_to_be_right_where_a_guard_is_undefined():
    claim = dataset_claim()
    graph = claim.output.graph
    graph.guards.append(graph.apply("log", graph.input - F(1, 20)))
    assert claim.decided(np.array([0, 1]))[0].tolist() == [False, True]


def test_linear_bounds_go_to_as_many_undecided_images_as_were_certified_or_refuted(monkeypatch):
    def decided(self, images, points=None, tight=True):
        return (images < 4) & tight, images == 1

    monkeypatch.setattr("outward.claims.networks.dataset.FREE_WORK", 0)
    monkeypatch.setattr("outward.claims.networks.dataset.DatasetClaim.decided", decided)
    assert dataset_claim([0]).outcomes.skipped == 1
