from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from outward.certificate.document import Certificate
from outward.claims.networks import dataset
from outward.kernel.arithmetic.interval import Interval
from small_claims import RECIPROCALS, chain, checked, dataset_claim, proved


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_accuracies_are_recomputed(arithmetic):
    report = checked(proved(dataset_claim(refuted=[3], counterexamples=[0.5625, 0.53125], arithmetic=arithmetic)))
    assert report.verdict == "holds"
    expected = {"clean_accuracy": 0.8, "certified_accuracy": 0.4, "refuted_accuracy": 0.4, "undecided_images": 1}
    assert expected.items() <= report.details.items()


def test_float_images():
    images = np.array([[1, 0], [0.25, 0.75], [0.5, 0.5], [0.5, 0.5625], [1, 0]], "f4")
    assert checked(proved(dataset_claim(refuted=[], counterexamples=[], images=images, divisor=Fraction(1))))


def test_nothing_need_be_claimed():
    report = checked(proved(dataset_claim([], [], [])))
    assert (report.verdict, report.certified, report.details["refuted_accuracy"]) == ("holds", 0, 0.2)


@pytest.mark.parametrize("image", [2, 3, 4])
def test_an_image_that_is_not_robust_is_not_certified(image):
    report = checked(proved(dataset_claim([0, 1, image], [], [])))
    assert (report.verdict, report.certified) == ("unproven", 0.4)


def test_the_box_is_clipped():
    wide = {"refuted": [], "counterexamples": [], "radius": Fraction(1, 10)}
    boxes = dataset_claim(**wide).boxes(np.array([0]))
    assert boxes.lo.tolist() == [[np.nextafter(0.9, 0), 0]]
    assert boxes.hi.tolist() == [[1, 0.1]]


@pytest.mark.parametrize(
    ("image", "point", "arithmetic"),
    [
        (2, [0.6, 0.4], "real"),  # rightly classified
        (2, [0.5, np.nextafter(0.5, 1)], "real"),  # just outside the box
        (2, [np.nextafter(0.5, 0), 0.5], "real"),
        (4, [np.nextafter(1, 2), 0.1], "real"),
        (3, [0.58, 0.52], "float32"),  # no float32 value
    ],
)
def test_a_bad_counterexample_is_a_flaw(image, point, arithmetic):
    report = checked(proved(dataset_claim(refuted=[image], counterexamples=point, arithmetic=arithmetic)))
    assert report.verdict == "unproven"
    assert f"image {image} is no counterexample" in report.reason


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"certified": [0, 0]}, "increasing order"),
        ({"certified": [-1]}, "increasing order"),
        ({"certified": [5]}, "increasing order"),
        ({"counterexamples": []}, "needs a counterexample"),
        ({"labels": np.array([0, 1, 0, 1, 2], "i4")}, "not one of the outputs"),
        ({"labels": np.array([0, 1], "i4")}, "each label needs an image"),
        ({"radius": Fraction(-1)}, "at least 0"),
        ({"divisor": Fraction(0)}, "above 0"),
        ({"valid_range": (Fraction(0), Fraction(1, 2))}, "outside the valid range"),
    ],
)
def test_a_malformed_claim_is_an_error(changes, message):
    report = checked(Certificate(1, dataset_claim(**changes)))
    assert report.verdict == "error"
    assert message in report.reason


def test_a_float32_box_has_float32_ends():
    boxes = dataset_claim(arithmetic="float32").boxes(np.array([0]))
    assert (boxes.lo[0, 0], boxes.hi[0, 1]) == (float(np.float32(0.9)), float(np.float32(0.1)))


def test_a_certified_image_needs_every_operation_defined():
    claim = dataset_claim([1], [], [], model=RECIPROCALS)
    assert [each.name for each in claim.obligations][1:] == ["a divisor is nonzero"]
    twice = dataset_claim([0, 1], [], [], model=RECIPROCALS)
    assert twice.conclude([np.ones(1), np.ones(1), np.ones(1), np.array([1, 0.5])]).certified == 0
    assert twice.conclude([np.ones(1)] * 4).certified == 0.4


@pytest.mark.parametrize(
    ("lo", "hi", "right", "wrong"),
    [
        ([2, 1, 1], [2, 1, 1], True, False),
        ([2, 1, 2], [2, 1, 2], False, True),  # a tie
        ([1, 2, 0], [3, 2, 0], False, False),
        ([2, 1, 0], [2, 3, 0], False, False),
    ],
)
def test_a_point_is_decided_only_by_its_worst_bounds(lo, hi, right, wrong):
    claim = dataset_claim([], [], [], model=chain(3, ("Relu",)), images=np.zeros((5, 3), "u1"))
    claim = replace(claim, counterexamples=np.zeros((0, 3)))
    assert claim.decided(np.array([0]), Interval(np.array([lo], float), np.array([hi], float))) == (right, wrong)


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_a_counterexample_may_reach_the_ends_of_its_box_and_no_further(arithmetic):
    claim = dataset_claim(arithmetic=arithmetic, images=np.array([[8, 2]] * 5, "u1"), labels=np.ones(5, "i4"))
    kind = np.float64 if arithmetic == "real" else np.float32
    for end, outwards in ((Fraction(7, 10), -1), (Fraction(9, 10), 1)):
        steps = np.array([np.nextafter(kind(end), kind(0)), kind(end), np.nextafter(kind(end), kind(1))])
        inner = np.nextafter(steps, kind(-outwards)) if arithmetic == "float32" else steps
        expected = [(Fraction(float(x)) - end) * outwards <= 0 for x in inner]
        assert claim.are_counterexamples(np.zeros(3, int), np.c_[steps, [0.25] * 3]).tolist() == expected


@pytest.mark.parametrize(
    ("radius", "refuted"), [(Fraction(1, 10) - Fraction(1, 10**12), False), (Fraction(1, 9), True)]
)
def test_a_float32_counterexample_is_judged_in_the_exact_box(radius, refuted):
    """The scores of the image (0.8, 0.6) meet at 0.7, which the widened box reaches at either radius."""
    images, labels = np.array([[8, 6]] * 5, "u1"), np.zeros(5, "i4")
    claim = dataset_claim(model=chain(2, ("Relu",)), arithmetic="float32", images=images, labels=labels, radius=radius)
    box = claim.boxes(np.array([0]))
    assert box.lo[0, 0] < box.hi[0, 1]
    assert claim.are_counterexamples(np.array([0]), np.array([[box.lo[0, 0], box.hi[0, 1]]])) == [refuted]


@pytest.mark.parametrize(
    ("certified", "free_work", "clean", "skipped"), [([], 0, 0, 5), ([0, 1], 0, 0.8, 1), ([], 2**38, 0.8, 0)]
)
def test_linear_bounds_go_to_no_more_images_than_were_settled(monkeypatch, certified, free_work, clean, skipped):
    """Intervals decide no image here, as in a deep network."""
    monkeypatch.setattr(dataset, "bounds_on", lambda node, boxes: Interval(np.array(-np.inf), np.array(np.inf)))
    monkeypatch.setattr(dataset, "FREE_WORK", free_work)
    details = checked(proved(dataset_claim(certified, [], [])), jobs=1).details
    assert (details["clean_accuracy"], details.get("unevaluated_images", 0)) == (clean, skipped)
