"""Certificates and files that once passed a gate while they were about something else."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import outward
from onnx_models import Net
from outward.errors import InputError
from outward.verdict import replay_part
from outward_trainer import certify_agreement, certify_dataset, certify_monotone, certify_radius, certify_range

QUICK = {"jobs": 1, "timeout": 20}
TABLE = pd.DataFrame({"income": [1.0, 2.0], "debt": [0.25, 0.5], "label": [1, 1]})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def linear(path, *weights):
    net = Net(x=[1, len(weights)])
    net.add("MatMul", "x", np.array(weights, float)[:, None])
    return net.save(path)


def difference(path, *ports):
    """income − debt, with an input for each, in the order given."""
    net = Net(**{port: [1, 1] for port in ports})
    debt, income = sorted(ports, key=str.lower)
    net.add("Add", income, net.add("Neg", debt))
    return net.save(path)


def document(path):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize("key", ['"sha256"', r'"\u0073ha256"'])
def test_no_worker_proves_weights_that_stand_beside_the_hashes(key):
    assert certify_dataset(linear("good.onnx", 1, -1), TABLE, "label", "0.1", "good.json", **QUICK).certified == 1
    bad = certify_dataset(linear("bad.onnx", -1, 1), TABLE, "label", "0.1", "bad.json", by_hash=True, **QUICK)
    forged = document("good.json")
    forged["claim"]["sha256"] = document("bad.json")["claim"]["sha256"]
    Path("c.json").write_text(text := json.dumps(forged).replace('"sha256"', key))
    with ThreadPoolExecutor(1) as pool:
        report = outward.check("c.json", model="bad.onnx", data=TABLE, eps="0.1", at_least=1, executor=pool)
    assert bad.certified == 0 and report.verdict == "error" and "SHA-256" in report.reason
    with pytest.raises(InputError, match="says nothing without"):
        replay_part(text, 0, 1)


def test_workers_get_the_files_however_the_key_is_spelled():
    certify_dataset(linear("m.onnx", 1, -1), TABLE, "label", "0.1", "c.json", by_hash=True, **QUICK)
    Path("c.json").write_text(Path("c.json").read_text().replace('"sha256"', r'"\u0073ha256"'))
    with ThreadPoolExecutor(1) as pool:
        assert outward.check("c.json", model="m.onnx", data=TABLE, eps="0.1", at_least=1, executor=pool)


def test_a_gate_never_passes_over_its_radius():
    """The two samples fail at 3.75 and 7.5 times these radii."""
    own = {"features": {"income": {"radius": 0.1}, "debt": {"radius": 0.1}}}
    assert certify_radius(linear("m.onnx", 1, -1), TABLE, "label", "c.json", **own, **QUICK)
    own |= {"model": "m.onnx", "data": TABLE, "at_least": 1}
    assert outward.check("c.json", **own)
    report = outward.check("c.json", **own, eps=100)
    assert report.verdict == "error" and "--eps" in report.reason


@pytest.mark.parametrize("ports", [("income", "debt"), ("debt", "income"), ("Debt", "Income")])
def test_a_model_with_named_inputs_takes_boxes_and_columns_by_name(ports):
    model, box = difference("m.onnx", *ports), {"income": (2, 3), "debt": (0, 1)}
    assert certify_monotone(model, box, "c.json", increasing="income", **QUICK)
    assert certify_monotone(model, box, "c.json", increasing="debt", **QUICK).verdict == "violated"
    assert certify_range(model, box, "c.json", bounds=(0.9, 3.1), **QUICK)
    assert outward.check("c.json", model=model, box=dict(reversed(box.items())), bounds=(0.9, 3.1))
    assert certify_dataset(model, TABLE, "label", "0.1", "c.json", **QUICK).certified == 1


@pytest.mark.parametrize(("direction", "feature"), [("increasing", 0), ("decreasing", 1)])
def test_a_linear_regression_is_monotone(direction, feature):
    assert certify_monotone(linear("m.onnx", 2, -1, 0.3), (0, 1), "c.json", **{direction: feature}, **QUICK)


def test_names_that_fit_only_in_part_are_refused_out_of_order():
    model = difference("m.onnx", "debts", "income")
    with pytest.raises(InputError, match="'income' is input 1"):
        certify_dataset(model, TABLE, "label", "0.1", "c.json", **QUICK)
    with pytest.raises(InputError, match="'income' is input 1"):
        certify_range(model, {"income": (2, 3), "debt": (0, 1)}, "c.json", **QUICK)


@pytest.mark.parametrize("where", [{"box": (0, 1)}, {"data": TABLE, "eps": "0.1"}])
def test_two_models_must_take_their_inputs_alike(where):
    first, swapped = difference("a.onnx", "income", "debt"), Net(debt=[1, 1], income=[1, 1])
    swapped.add("Sub", "debt", "income")  # by place it is the first model, and by name its negative
    with pytest.raises(InputError, match="in another order"):
        certify_agreement(first, swapped.save("b.onnx"), "c.json", tolerance="0.01", **where, **QUICK)


def test_two_models_must_lay_their_inputs_out_alike():
    for path, shape in (("a.onnx", [1, 2, 3]), ("b.onnx", [1, 3, 2]), ("flat.onnx", [1, 6])):
        net = Net(x=shape)
        net.add("MatMul", net.add("Flatten", "x"), np.arange(6.0)[:, None])
        net.save(path)
    assert certify_agreement("a.onnx", "flat.onnx", "c.json", box=(0, 1), tolerance="0.01", **QUICK)
    with pytest.raises(InputError, match="other shapes"):
        certify_agreement("a.onnx", "b.onnx", "c.json", box=(0, 1), tolerance="0.01", **QUICK)


@pytest.mark.parametrize(("weight", "agreeing"), [(1.0, 1), (-1.0, 0)])
def test_two_classifiers_agree_by_label_and_not_by_place(weight, agreeing):
    """The second model lists the class 1 first."""
    net = Net(x=[1, 2])
    place = net.add("ArgMax", net.add("MatMul", "x", weight * np.array([[1, -1], [-1, 1]])), axis=1, keepdims=0)
    net.add("Gather", np.array([1, 0]), place)
    models = linear("a.onnx", 1, -1), net.save("b.onnx")
    assert certify_agreement(*models, "c.json", data=TABLE, eps="0.1", **QUICK).certified == agreeing


def test_a_name_never_finds_one_with_another_unit():
    table = TABLE.rename(columns={"income": "income (EUR)"})
    assert certify_dataset(linear("m.onnx", 1, -1), table, "label", "0.1", "c.json", frozen="Income", **QUICK)
    with pytest.raises(InputError, match="no features are named"):
        certify_dataset("m.onnx", table, "label", "0.1", "c.json", features={"income (kEUR)": {"radius": 1}})
    Path("f.csv").write_text("feature,radius (%)\ndebt,5\n")
    with pytest.raises(InputError, match="own units"):
        certify_dataset("m.onnx", table, "label", "0.1", "c.json", features="f.csv")


def test_the_search_for_radii_starts_nothing_after_its_timeout():
    report = certify_radius(linear("m.onnx", 1, -1), TABLE, "label", "c.json", timeout=0, jobs=1)
    assert report.verdict == "holds" and report.details["median_radius"] == ["0", "inf"]
    assert "the median radius is at least 0." in report.summary
