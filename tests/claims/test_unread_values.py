"""A value that no output reads may still change one, if it is no number. Such a point is no witness."""

from fractions import Fraction

import numpy as np
import onnx
import pytest

from onnx_models import Net, as_model, run_onnxruntime
from outward.certificate.document import Certificate
from outward.kernel.proof.rules import IntervalRule
from outward.kernel.proof.tree import FIRST_RULE
from outward_trainer.properties.claims import read_claim
from small_claims import checked, dataset_claim, never_above, proof, proved, refuted


def five_unless(test, function, inputs=1):
    net = Net(x=[1, inputs])
    net.add("Where", net.add(test, net.add(function, "x")), 0.0, 5.0)
    return net


@pytest.mark.parametrize(
    ("test", "function", "x", "arithmetic"),
    [("IsNaN", "Sqrt", -1, "real"), ("IsNaN", "Sqrt", -1, "float32"), ("IsInf", "Exp", 100, "float32")],
)
def test_a_point_where_a_tested_value_is_no_number_refutes_nothing(test, function, x, arithmetic):
    proto = five_unless(test, function).proto()
    assert [run_onnxruntime(proto, np.float32([value]))[0].item() for value in (x, 1)] == [0, 5]
    claim = never_above(as_model(proto), -1, 100, 4, arithmetic=arithmetic)
    assert [checked(refuted(claim, input=[value])).verdict for value in (x, 1)] == ["unproven", "violated"]


@pytest.mark.parametrize(("pixel", "refuted_accuracy"), [(-1, 0), (1, 1)])
def test_nor_is_an_image_misclassified_there(pixel, refuted_accuracy):
    net = five_unless("IsNaN", "Sqrt", 2)
    net.add("Add", net.nodes[-1].output[0], [1.0, 0.0])
    data = {"images": np.float32([[pixel, 1]]), "labels": np.int32([1]), "divisor": Fraction(1), "valid_range": None}
    report = checked(proved(dataset_claim([], [], [], model=as_model(net.proto()), **data)))
    assert report.details["refuted_accuracy"] == refuted_accuracy


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
@pytest.mark.parametrize(("low", "verdict"), [(-1, "unproven"), (0.5, "holds")])
def test_a_tested_value_must_be_defined_even_if_it_comes_after_the_output(arithmetic, low, verdict):
    net = Net(x=[1, 1])
    net.add("Where", net.add("IsNaN", net.add("Sqrt", "x")), 5.0, "x")
    assert run_onnxruntime(net.proto(), np.float32([-1]))[0] == 5
    assert checked(proved(never_above(as_model(net.proto()), low, 1, 4, arithmetic=arithmetic))).verdict == verdict


@pytest.mark.parametrize(("pixel", "refuted_accuracy"), [(-1, 0), (1, 1)])
def test_an_image_with_an_undefined_score_is_not_sure_to_be_misclassified(pixel, refuted_accuracy):
    net = Net(x=[1, 2])
    scores = net.add("Concat", net.add("Add", net.add("Abs", "x"), [0.0, 1.0]), net.add("Log", "x"), axis=1)
    net.add("Softmax", scores)
    assert run_onnxruntime(net.proto(), np.float32([pixel, 1]))[0].argmax() == refuted_accuracy
    data = {"images": np.float32([[pixel, 1]]), "labels": np.int32([0]), "divisor": Fraction(1), "valid_range": None}
    report = checked(proved(dataset_claim([], [], [], model=as_model(net.proto()), **data)))
    assert report.details["refuted_accuracy"] == refuted_accuracy


@pytest.mark.parametrize(("weight", "verdict"), [(1.0, "holds"), (100.0, "unproven")])
def test_a_ranking_of_two_probabilities_minds_another_score_that_overflows(tmp_path, monkeypatch, weight, verdict):
    """Class 1 is always above class 0, until the last score makes every probability NaN."""
    monkeypatch.setattr("outward.claims.networks.terms.SMALL_MATRIX", 0)  # as for many classes; a matrix spreads NaN
    net = Net(x=[1, 1])
    last = net.add("Exp", net.add("Mul", "x", [weight]))
    net.add("Softmax", net.add("Concat", net.add("Mul", "x", [[0.0, 1.0]]), last, axis=1))
    assert np.isnan(run_onnxruntime(net.proto(), np.float32([2]))[0]).all() == (verdict == "unproven")
    onnx.save(net.proto(), tmp_path / "m.onnx")
    (tmp_path / "q.vnnlib").write_text(
        """(vnnlib-version <2.0>)
        (declare-network f (declare-input X float32 [1, 1]) (declare-output Y float32 [1, 3]))
        (assert (and (<= 1.9 X[0, 0]) (<= X[0, 0] 2.0) (>= (* X[0, 0] X[0, 0]) 1.0)))
        (assert (and (not (< Y[0, 0] Y[0, 1])) (not (< Y[0, 0] Y[0, 2]))))"""
    )
    claim = read_claim(tmp_path / "m.onnx", tmp_path / "q.vnnlib", "float32")
    steps = tuple(proof([FIRST_RULE], rules=[IntervalRule()]) for _ in claim.obligations)
    assert checked(Certificate(2, claim, steps)).verdict == verdict
