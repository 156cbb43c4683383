"""Ranges, agreement and monotonicity over a box, on models whose answers are known."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import outward
from onnx_models import Net, mlp, run_onnxruntime
from outward.certificate.document import parse_certificate
from outward.errors import InputError
from outward_trainer import certify_agreement, certify_monotone, certify_range, write_report
from outward_trainer.cli.main import main
from small_claims import checked

QUICK = {"jobs": 1, "timeout": 20}
BOX = {"a": (-1, 2), "b": (0, "0.1")}


def model(path, slope=1.0, outputs=(1.0,)):
    """Each output is its factor times |a| + slope·b."""
    net = Net(x=[1, 2])
    hidden = net.add("Relu", net.add("MatMul", "x", np.array([[1.0, -1, 0], [0, 0, 1]])))
    net.add("MatMul", hidden, np.outer([1, 1, slope], outputs))
    return net.save(path)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model("m.onnx")


def certificate():
    return parse_certificate(Path("c.json").read_text())


@pytest.mark.parametrize("arithmetic", ["float32", "real"])
def test_the_true_range_lies_between_each_bound_and_its_witness(arithmetic):
    report = certify_range(model("m.onnx", outputs=(1, -2)), BOX, "c.json", arithmetic=arithmetic, **QUICK)
    for name, (least, most) in {"Y_0": (0, Fraction("2.1")), "Y_1": (Fraction("-4.2"), 0)}.items():
        (lo, hi), (low, high) = (map(Fraction, report.details[key][name]) for key in ("bounds", "reached"))
        assert lo <= least <= low < lo + 0.01 and hi - 0.01 < high <= most <= hi


def test_the_range_of_a_network_holds_its_outputs():
    net = mlp([3, 10, 10, 2], "Tanh")
    report = certify_range(net.save("m.onnx"), (-1, 1), "c.json", **QUICK)
    outputs = np.array(
        [run_onnxruntime(net.proto(), x)[0].ravel() for x in np.random.default_rng(0).uniform(-1, 1, (20, 3))]
    )
    bounds, reached = (np.array(list(report.details[key].values()), float) for key in ("bounds", "reached"))
    assert (bounds[:, 0] <= outputs).all() and (outputs <= bounds[:, 1]).all() and np.abs(bounds - reached).max() < 0.01
    assert "kept" in certify_range("m.onnx", (-1, 1), "c.json", timeout=0, jobs=1).details


def test_a_gate_on_a_range():
    Path("box.csv").write_text("Feature;Min;Max\na;-1;2\nb;0;0,1\n")
    assert main(["range", "m.onnx", "--box", "box.csv", "--by-hash", "-o", "c.json", "--jobs", "1"]) == 0
    own = {"model": "m.onnx", "box": BOX, "bounds": "-0.1:2.2"}
    assert write_report("c.json", **own, timeout=0) and "comes down to" in Path("c.html").read_text("utf-8")
    for change, cause in [
        ({"bounds": "0.5:2.2"}, "the bounds"),
        ({"bounds": (-1, 2)}, "the bounds"),
        ({"box": BOX | {"a": (-1, 3)}}, "the box"),
        ({"arithmetic": "real"}, "arithmetic"),
        ({"bounds": None, "increasing": "b"}, "the question `range`"),
        ({"model": model("n.onnx", 2)}, "SHA-256"),
        ({"tolerance": 1}, "means nothing for a range"),
    ]:
        report = outward.check("c.json", **own | change)
        assert report.verdict == "error" and cause in report.reason, change
    assert outward.check("c.json").verdict == "error"


def test_given_bounds_are_proved_or_refuted():
    flags = ["range", "m.onnx", "--box", "-1:2,0:0.1", "-o", "c.json", "--jobs", "1", "--bounds"]
    assert main([*flags, "-1:2"]) == 3
    assert outward.check("c.json", model="m.onnx", box="-1:2,0:0.1", bounds="-1:3").verdict == "error"
    assert main([*flags, "-1:3"]) == 0
    honest = certificate()
    words_alone = replace(honest.claim, question=replace(honest.claim.question, upper=(Fraction(1),)))
    assert "its property is not its question's" in checked(replace(honest, claim=words_alone)).reason


@pytest.mark.parametrize(("tolerance", "verdict"), [("0.051", "holds"), ("0.049", "violated")])
@pytest.mark.parametrize("slope", [0.5, 1.5])
def test_agreement_within_a_tolerance(slope, tolerance, verdict):
    report = certify_agreement("m.onnx", model("n.onnx", slope), "c.json", box=BOX, tolerance=tolerance, **QUICK)
    own = {"model": ["m.onnx", "n.onnx"], "box": BOX, "tolerance": tolerance}
    assert report.verdict == outward.check("c.json", **own).verdict == verdict
    for change in ({"tolerance": "0.01"}, {"tolerance": None}, {"model": ["m.onnx"] * 2}, {"model": "m.onnx"}):
        assert outward.check("c.json", **own | change).verdict == "error"


@pytest.mark.parametrize(("margin", "verdict"), [("0.06", "holds"), ("0.04", "violated")])
@pytest.mark.parametrize("slope", [0.5, 1.5])
def test_agreement_on_a_threshold(slope, margin, verdict):
    report = certify_agreement("m.onnx", model("n.onnx", slope), "c.json", box=BOX, threshold=1, margin=margin, **QUICK)
    assert report.verdict == verdict


@pytest.mark.parametrize(("margin", "verdict"), [("0.11", "holds"), ("0.09", "violated")])
def test_agreement_on_labels(margin, verdict):
    for path, bias in (("m.onnx", 0.0), ("n.onnx", 0.1)):
        net = Net(x=[1, 3])
        net.add("Add", "x", np.array([0, 0, bias]))
        net.save(path)
    flags = ["--box", "0:1", "--margin", margin, "--jobs", "1"]
    main(["agree", "m.onnx", "n.onnx", *flags, "-o", "c.json", "--timeout", "20"])
    assert write_report("c.json", model=["m.onnx", "n.onnx"], box=(0, 1), margin=margin, timeout=0).verdict == verdict


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({"increasing": "b", "step": "0.01"}, "holds"),
        ({"increasing": "b"}, "holds"),
        ({"decreasing": "b"}, "violated"),
        ({"increasing": "a"}, "violated"),
        ({"increasing": "a", "tolerance": "1.1"}, "holds"),
        ({"increasing": "a", "step": "2.2"}, "holds"),
        ({"increasing": "b", "tolerance": "0.01", "arithmetic": "float32"}, "holds"),
    ],
)
def test_monotonicity(options, verdict):
    assert certify_monotone("m.onnx", BOX, "c.json", **options, **QUICK).verdict == verdict
    assert outward.check("c.json", model="m.onnx", box=BOX, **options).verdict == verdict
    assert outward.check("c.json", model="m.onnx", box=BOX, **options | {"step": "0.02"}).verdict == "error"


@pytest.mark.parametrize(
    ("box", "options", "cause"),
    [
        ("0:1,0:1,0:1", {"increasing": 0}, "2 inputs, and the box 3 sides"),
        ("1:0", {"increasing": 0}, "low end is above"),
        ("0:0,0:1", {"increasing": 0}, "no room to rise"),  # or it would hold of every model
        (BOX, {"increasing": "b", "step": 1}, "no room to rise"),
        (BOX, {"increasing": "c"}, "no features are named 'c'"),
        (BOX, {"increasing": "a", "output_index": 1}, "no output 1"),
        (BOX, {}, "name a feature"),
        (BOX, {"increasing": None}, "name a feature"),  # or it would hold as a range
        (None, {"increasing": 0}, "give --box"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(box, options, cause):
    with pytest.raises(InputError, match=cause):
        certify_monotone("m.onnx", box, "c.json", **options)


def test_a_range_answers_no_other_question():
    with pytest.raises(InputError, match="for certify_monotone"):
        certify_range("m.onnx", BOX, "c.json", increasing="b")


def test_a_property_by_hash():
    declared = "".join(f"(declare-const {name} Real)" for name in ("X_0", "X_1", "Y_0"))
    box = "".join(f"(assert (<= X_{i} 1)) (assert (>= X_{i} 0))" for i in range(2))
    Path("p.vnnlib").write_text(f"{declared} {box} (assert (>= Y_0 3))")
    assert main(["prove", "m.onnx", "p.vnnlib", "--by-hash", "-o", "c.json", "--jobs", "1"]) == 0
    assert not certificate().claim.model.tensors and outward.check("c.json", model="m.onnx")
    assert outward.check("c.json", spec="p.vnnlib").verdict == "error"
