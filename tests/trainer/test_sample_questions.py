"""Questions about samples. For a linear model each answer has a closed form, and the gates refuse every other claim."""

import csv
import json
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

import outward
from onnx_models import Net, mlp, run_onnxruntime
from outward.certificate.document import parse_certificate
from outward.errors import InputError
from outward.formats.feature_tables import Feature, read_box, read_features
from outward.kernel.proof import replay
from outward_trainer import certify_agreement, certify_dataset, certify_radius, export, sample_results, write_report
from outward_trainer.accuracy import claims
from outward_trainer.cli.main import main
from small_claims import checked

W = np.array([1.0, -2.0, 0.5])
X = np.round(np.random.default_rng(0).uniform(-2, 2, (24, 3)), 2)
LOGITS = X @ W
LABELS = (LOGITS > 0).astype(int)
RADII = {"age": {"radius": 0.5}, "debt": {"radius": "1/8"}, "rate": {"radius": 1}}
QUICK = {"jobs": 1, "timeout": 20}


def linear(path, weights=W):
    net = Net(x=[1, len(weights)])
    net.add("MatMul", "x", np.asarray(weights)[:, None])
    return net.save(path)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    linear("m.onnx")
    frame(label=LABELS).to_csv("t.csv", index=False)


def frame(**more):
    return pd.DataFrame(dict(zip(("age", "debt", "rate"), X.T, strict=True)) | more)


def results(path="c.json", **demands):
    return np.array([row["result"] for row in sample_results(path, **demands)])


def expected(robust):
    assert 0 < robust.sum() < len(robust)
    return np.where(robust, "certified", "has a counterexample").tolist()


def claim_in(path="c.json"):
    return parse_certificate(Path(path).read_text())


@pytest.mark.parametrize("arithmetic", ["float32", "real"])
@pytest.mark.parametrize(
    ("radius", "options", "reach"),
    [
        ("0.301", {}, 0.301 * 3.5),
        ("0.501", {"frozen": "debt"}, 0.501 * 1.5),
        (None, {"features": RADII}, 1.25),
        (None, {"features": pd.Series({"rate": 1, "age": 0.5, "debt": 0.125})}, 1.25),
        ("0.301", {"features": {"age": {"radius": 1}}}, 1 + 0.301 * 2.5),
        ("0.5", {"norm": "l2"}, 0.5 * np.linalg.norm(W)),
        (None, {"norm": "l2", "features": RADII, "frozen": ["rate"]}, np.hypot(0.5, 0.25)),
    ],
)
def test_each_row_of_a_table_gets_its_true_answer(radius, options, reach, arithmetic):
    options |= {"arithmetic": arithmetic}
    assert certify_dataset("m.onnx", "t.csv", "label", radius, "c.json", **options, **QUICK)
    assert results(model="m.onnx", data="t.csv", eps=radius, **options).tolist() == expected(np.abs(LOGITS) > reach)


def test_a_range_for_each_feature_clips_the_change():
    ranges = {"age": (X[:, 0].min(), X[:, 0].max()), "debt": {"low": -2}}
    assert certify_dataset("m.onnx", frame(y=LABELS), "y", "1.001", "c.json", features=ranges, frozen="rate", **QUICK)
    worst = X - 1.001 * np.sign(LOGITS)[:, None] * [1, -1, 0]
    worst = np.clip(worst, [X[:, 0].min(), -2, -9], [X[:, 0].max(), 9, 9])
    assert results().tolist() == expected(worst @ W * LOGITS > 0)
    with pytest.raises(InputError, match="a sample's age is outside its range"):
        certify_dataset("m.onnx", "t.csv", None, 1, "c.json", features={"age": (0, 1)})


def test_features_are_the_same_however_pandas_holds_or_writes_them():
    by_index = pd.DataFrame({"radius": [0.5, 0.125], "Min": [None, -2]}, index=["age", "debt"])
    by_column = by_index.rename_axis("feature").reset_index()
    by_index.to_csv("index.csv"), by_column.to_csv("column.csv")
    wanted = {"age": Feature(Fraction(1, 2)), "debt": Feature(Fraction(1, 8), Fraction(-2))}
    for source in (by_index, by_column, "index.csv", "column.csv", {"age": "1/2", "debt": wanted["debt"]._asdict()}):
        assert read_features(source) == wanted
    assert read_box(pd.DataFrame({"low": [0], "high": [1]}, index=["age"])) == ([(0, 1)], ("age",))
    with pytest.raises(InputError, match="listed twice"):
        read_features(pd.Series([2, 1], index=["age", "age"]))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"at_least": 1}, "give it to outward.check"),
        ({"tolerence": 1}, "no option 'tolerence'"),
        ({"up_to": 1}, "for certify_radius"),
        ({"timeout": None}, "timeout must be"),
        ({"jobs": -1}, "jobs must be"),
        ({"features": [1, 2, 3]}, "given by name"),
    ],
)
def test_no_option_is_passed_over(options, cause):
    with pytest.raises(InputError, match=cause):
        certify_dataset("m.onnx", "t.csv", ["label"], 1, "c.json", **options)


def test_radii_and_the_accuracy_at_their_limit_are_different_questions():
    radii = certify_radius("m.onnx", "t.csv", ["label"], "c.json", up_to="0.5", **QUICK)
    accuracy = certify_dataset("m.onnx", "t.csv", ["label"], "0.5", "c.json", **QUICK)
    assert "kept" not in accuracy.details and accuracy.certified == (np.abs(LOGITS) > 0.5 * 3.5).mean()
    assert radii.digest != accuracy.digest
    with pytest.raises(InputError, match="less than the 1 demanded"):
        sample_results("c.json", model="m.onnx", data="t.csv", eps="0.5", at_least=1)


def test_a_module_exports_with_a_table():
    module = torch.nn.Linear(3, 1, bias=False)
    module.weight.data = torch.tensor(W[None], dtype=torch.float32)
    assert export(
        module, frame(label=LABELS, id=range(len(X))), "label", "0.501", "run", frozen="debt", ignore="id", **QUICK
    )
    assert results("run/certificate.json", data="t.csv", frozen="debt").tolist() == expected(abs(LOGITS) > 0.501 * 1.5)


def test_a_gate_refuses_every_other_question():
    own = {"model": "m.onnx", "data": "t.csv", "eps": "0.1", "frozen": "debt", "norm": "l2", "at_least": 0.5}
    certify_dataset("m.onnx", "t.csv", None, "0.1", "c.json", frozen="debt", norm="l2", **QUICK)
    assert outward.check("c.json", **own)
    frame(label=1 - LABELS).to_csv("other.csv", index=False)
    for change, cause in [
        ({"frozen": None}, "their radii differ"),
        ({"frozen": "age"}, "their radii differ"),
        ({"norm": None}, "the norm"),
        ({"eps": "0.2"}, "the radius"),
        ({"valid_range": (-2, 2)}, "their ranges differ"),
        ({"tolerance": 1}, "the tolerance"),
        ({"data": "other.csv"}, "label of sample 0"),
        ({"classes": "1,0"}, "label of sample 0"),
        ({"model": ["m.onnx", "m.onnx"]}, "about 1 models"),
        ({"data": None, "frozen": None, "at_least": None}, "radii of their own"),
    ]:
        report = outward.check("c.json", **own | change)
        assert report.verdict == "error" and cause in report.reason, change


def test_a_regression_within_a_tolerance():
    noise = np.random.default_rng(1).uniform(-1, 1, len(X))
    frame(price=LOGITS + noise).to_csv("r.csv")  # with the row numbers that pandas writes
    flags = ["--data", "r.csv", "--label", "price", "--eps", "0.1", "--tolerance", "0.8", "--jobs", "1"]
    assert main(["accuracy", "m.onnx", *flags, "-o", "c.json"]) == 0
    truth = np.where(np.abs(noise) > 0.8, "wrong as it stands", expected(np.abs(noise) + 0.35 < 0.8))
    assert results().tolist() == truth.tolist()
    own = {"model": "m.onnx", "data": "r.csv", "label": "price", "eps": 0.1, "tolerance": 0.8}
    assert write_report("c.json", **own, timeout=0) and "off by" in Path("c.html").read_text("utf-8")
    assert "the tolerance" in outward.check("c.json", **own | {"tolerance": 0.7}).reason
    assert "targets of sample 0" in outward.check("c.json", **own | {"data": frame(price=LOGITS)}).reason


@pytest.mark.parametrize(("norm", "dual"), [("linf", 1), ("l2", 2)])
def test_radii_bracket_the_true_distance(norm, dual):
    wrong = np.arange(len(X)) == 3
    assert certify_radius("m.onnx", frame(), LABELS ^ wrong, "c.json", norm=norm, **QUICK)
    truth, rows = np.abs(LOGITS) / np.linalg.norm(W, dual), sample_results("c.json")
    assert (rows[3]["certified_radius"], rows[3]["refuted_radius"]) == (None, 0)
    for row, distance in zip(np.array(rows)[~wrong], truth[~wrong], strict=True):
        assert 0.98 * distance <= row["certified_radius"] < distance <= row["refuted_radius"] <= 1.02 * distance
        assert row["refuted_radius"] == float(f"{row['refuted_radius']:.4g}")
    own = {"model": "m.onnx", "data": (frame(), LABELS ^ wrong), "norm": norm, "eps": "0.5"}
    assert "add --at-least" in outward.check("c.json", **own).reason
    reaching = Fraction(sum((row["certified_radius"] or 0) >= 0.5 for row in rows), len(X))
    assert outward.check("c.json", **own, at_least=reaching).certified == float(reaching)
    assert outward.check("c.json", **own, at_least=reaching + Fraction(1, 100)).verdict == "unproven"
    honest = claim_in()
    for key, factor in (("radii", 1.05), ("refuted_radii", 0.95)):
        forged = replace(honest.claim, **{key: getattr(honest.claim, key) * factor})
        assert checked(replace(honest, claim=forged)).verdict == "unproven"


def test_a_counterexample_must_lie_in_the_ball():
    certify_dataset("m.onnx", "t.csv", None, "0.5", "c.json", **QUICK)
    boxes = claim_in()
    assert (
        "is no counterexample"
        in checked(
            replace(boxes, claim=replace(boxes.claim, norm="l2", certified=boxes.claim.certified[:0]), proofs=())
        ).reason
    )


def test_a_ball_certifies_what_its_box_cannot_in_a_deep_network():
    net, images = mlp([16, 12, 12, 3], seed=1), np.random.default_rng(0).integers(256, size=(16, 16)).astype(np.uint8)
    labels = np.array([run_onnxruntime(net.proto(), x / np.float32(255))[0].argmax() for x in images])
    net.save("deep.onnx")
    box = certify_dataset("deep.onnx", images, labels, "0.3", "box.json", timeout=0, jobs=1)
    ball = certify_dataset("deep.onnx", images, labels, "0.3", "c.json", norm="l2", **QUICK)
    assert ball.certified > 1 - box.details["refuted_accuracy"] and ball.details["undecided_images"] == 0
    claim = claim_in().claim
    assert len(claim.refuted)
    for image, point in zip(claim.refuted, claim.counterexamples, strict=True):
        assert np.linalg.norm(point - images[image] / 255) <= 0.3
        assert run_onnxruntime(net.proto(), point)[0].argmax() != labels[image]


def test_two_models_agree_near_samples():
    other = W + np.array([0.1, 0, 0])
    linear("n.onnx", other)
    own = {"data": "t.csv", "eps": "0.301"}
    assert certify_agreement("m.onnx", "n.onnx", "c.json", tolerance="0.15", **own, **QUICK)
    assert (results() == "certified").tolist() == (0.1 * (np.abs(X[:, 0]) + 0.301) < 0.15).tolist()
    report = certify_agreement("m.onnx", "n.onnx", "c.json", **own, **QUICK)
    robust = (np.abs(LOGITS) > 0.301 * 3.5) & (np.abs(X @ other) > 0.301 * 3.6)
    assert (results() == "certified").tolist() == robust.tolist()
    points = claim_in().claim.counterexamples
    assert len(points) and ((points @ W) * (points @ other) < 0).all()
    assert write_report("c.json", model=["m.onnx", "n.onnx"], **own, timeout=0).digest == report.digest
    for models in (None, "m.onnx", ["m.onnx", "m.onnx"]):
        assert outward.check("c.json", model=models, **own).verdict == "error"


def test_a_certificate_by_hash_needs_its_files(monkeypatch):
    monkeypatch.setattr(claims, "BATCH_NUMBERS", 12)
    monkeypatch.setattr(replay, "WORK_UNIT", 16)  # so that workers get the files too
    whole = certify_dataset("m.onnx", "t.csv", None, "0.1", "whole.json", **QUICK)
    named = certify_dataset("m.onnx", "t.csv", None, "0.1", "c.json", by_hash=True, **QUICK)
    claim = claim_in().claim
    assert not claim.model.tensors and not claim.images.size and len(claim_in().proofs) > 2
    own = {"model": "m.onnx", "data": "t.csv"}
    assert outward.check("c.json", **own, jobs=2).certified == named.certified == whole.certified > 0
    assert (
        write_report("c.json", **own, timeout=0)
        and outward.tools.cli.main(["c.json", "--model", "m.onnx", "--data", "t.csv", "--explain"]) == 0
    )
    for change in (
        {"model": None},
        {"data": None},
        {"model": linear("n.onnx", 2 * W)},
        {"data": frame(label=LABELS)[::-1]},
    ):
        report = outward.check("c.json", **own | change)
        assert report.verdict == "error" and "SHA-256" in report.reason
    for source, target in (("c.json", "whole.json"), (None, "c.json")):  # hashes beside the contents, and neither
        document = json.loads(Path(target).read_text())
        document["claim"]["sha256"] = source and json.loads(Path(source).read_text())["claim"]["sha256"]
        Path("mixed.json").write_text(json.dumps(document))
        assert outward.check("mixed.json").verdict == "error"


def test_every_source_of_images_gives_the_same_claim():
    mlp([12, 3]).save("p.onnx")
    images, labels = np.random.default_rng(0).integers(256, size=(6, 3, 2, 2)).astype(np.uint8), np.arange(6) // 2
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (path := Path("pictures", ["ant", "bee", "cat"][label], f"{number}.PNG")).parent.mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(image.transpose(1, 2, 0)).save(path, "png")
    dataset = TensorDataset(torch.tensor(images), torch.tensor(labels))
    assert certify_dataset("p.onnx", images, labels, "1/255", "c.json", **QUICK)
    for source in ("pictures", dataset, DataLoader(dataset, 4), DataLoader(dataset, None)):
        assert outward.check("c.json", model="p.onnx", data=source, eps="1/255")
    assert [sample_results("c.json", data="pictures")[2][key] for key in ("name", "label")] == ["bee/2.PNG", "bee"]
    assert "shuffle=False" in outward.check("c.json", data=DataLoader(dataset, shuffle=True)).reason
    Path("pictures/ant").rename("ant")  # the others must not move up a place
    with pytest.raises(InputError, match="has 3 classes, and 2 are named"):
        certify_dataset("p.onnx", "pictures", None, 0, "c.json")
    Path("pictures/cat/cut.png").write_bytes(b"\x89PNG")
    assert "cut.png: cannot be read as a picture" in outward.check("c.json", data="pictures").reason


def test_a_table_as_a_spreadsheet_saves_it_and_its_results_as_text():
    names = ["=1+1", "<b>", *map(str, range(len(X) - 2))]
    text = frame(Outcome=np.array(["no", "yes"])[LABELS], id=names).to_csv(index=False, sep=";", decimal=",")
    Path("saved.csv").write_text(f"Loans;;;;\n\n{text};;;;\n", "utf-8-sig", newline="\r\n")
    flags = ["--data", "saved.csv", "--label", "outcome", "--ignore", "id", "--classes", "no,yes", "--jobs", "1"]
    assert main(["radius", "m.onnx", *flags, "--table", "out.csv", "-o", "c.json"]) == 0
    assert outward.check("c.json", data="t.csv")
    rows = list(csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert [row["name"] for row in rows[:3]] == ["'=1+1", "<b>", "0"] and rows[0]["label"] == ["no", "yes"][LABELS[0]]
    assert main(["report", "c.json", *flags, "--table", "out.csv", "--timeout", "0"]) == 0
    assert "&lt;b&gt;" in Path("c.html").read_text("utf-8")
    for precious in ("saved.csv", "t.csv"):
        assert main(["report", "c.json", *flags, "--table", precious]) == 2


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("a,b,c,label\n1,2,x,0", {}, "line 2, column 'c': 'x' is not a number"),
        ("a,b,c,label\n1,2,,0", {}, "line 2, column 'c'"),
        ("a,b,c,label\n1,2,1e99,0", {}, "no finite float32"),
        ("a,b,c,label\n1,2,3", {}, "the label is missing"),
        ("a,b,c,label\n1,2,3,0,7", {}, "line 2 has 5 cells"),
        ("a,a,c,label\n1,2,3,0", {}, "2 columns are named 'a'"),
        ("id,a,b,c,label\nx,1,2,3,0\nTotal,1,2,3,0", {"ignore": "id"}, "line 3: the row 'Total' is no sample"),
        ("1,2,3,0\n1,2,3,0", {}, "needs a header"),
        ("a,b,c\n1,2,3", {}, "name their column with --label"),
        ("a,b,c,label\n1,2,3,yes", {}, "with --classes"),
        ("a,b,c,label\n1,2,3,0.5", {}, "give --tolerance"),
        ("a,b,c,label\n1,2,3,0", {"frozen": "d"}, "no features are named 'd'"),
        ("a,b,c,label\n1,2,3,0", {"frozen": "a,b,c"}, "every feature is frozen"),
        ("a,b,c,label\n1,2,3,0", {"features": {"a": {"raduis": 1}}}, "the keys are radius"),
        ("a,b,c,label\n1,2,3,0", {"features": {"a": {"radius": -1}}}, "at least 0"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(text, options, cause):
    Path("bad.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        certify_dataset("m.onnx", "bad.csv", None, 1, "c.json", **options)


@pytest.mark.parametrize("normed", [torch.nn.utils.spectral_norm, torch.nn.utils.parametrizations.spectral_norm])
def test_a_spectral_normed_module_exports_from_a_loader(normed):
    torch.manual_seed(0)
    module = torch.nn.Sequential(normed(torch.nn.Linear(3, 8)), torch.nn.ReLU(), normed(torch.nn.Linear(8, 2)))
    x = torch.rand(8, 3)
    module(x).sum().backward()  # which leaves computed weights on the module
    before = {name: value.clone() for name, value in module.state_dict().items()}
    loader = DataLoader(TensorDataset(x, module.eval()(x).argmax(1)), 3)
    report = export(module.train(), loader, None, "0.001", "run", norm="l2", by_hash=True, **QUICK)
    assert report.certified == 1 and all(torch.equal(before[name], v) for name, v in module.state_dict().items())
    assert outward.check("run/certificate.json", model="run/model.onnx", data=loader, eps="0.001", norm="l2")
