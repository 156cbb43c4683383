from fractions import Fraction

import numpy as np
import pytest

from outward.formats.certificate import Certificate
from small_claims import checked, dataset_claim, proved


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
