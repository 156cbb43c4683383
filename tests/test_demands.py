"""A gate passes only a claim about the user's own model, data, radius and arithmetic."""

import json
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import outward
from onnx_models import mlp
from outward.certificate.codec import decode
from outward.claims.networks.network import NetworkClaim
from outward.formats.onnx_file import read_model
from outward.formats.vnnlib import read_property
from outward.kernel.arithmetic.rounding import Array
from outward.tools.cli import main
from outward_trainer import certify_dataset
from outward_trainer.cli.main import main as certify
from sample_certificates import sample
from small_claims import proved, written

IMAGES = np.random.default_rng(0).integers(0, 256, (10, 2), np.uint8)
LABELS = np.array([0] * 3 + [1] * 7)
GATE = "--model m.onnx --data d.npz --eps 1/255 --at-least"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mlp([2, 3, 2]).save("m.onnx")
    np.savez("d.npz", x_test=IMAGES, y_test=LABELS)


def certified(images=IMAGES, labels=LABELS, radius="1/255", **keywords):
    report = certify_dataset("m.onnx", images, labels, radius, "c.json", timeout=0, jobs=1, **keywords)
    assert report
    return report


def test_the_accuracy_demanded_is_compared_exactly():
    count = round(10 * certified().certified)
    assert 0 < count < 10
    demanded = [f"0.{count}", f"{count}/10", f"0.{count}00000000000000000001", "1"]
    assert [main(f"c.json {GATE} {least}".split()) for least in demanded] == [0, 0, 1, 1]
    gate = {"model": "m.onnx", "data": (IMAGES, LABELS), "eps": Fraction(1, 255)}
    assert outward.check("c.json", **gate, at_least=count / 10)
    assert "less than the 1 demanded" in outward.check("c.json", **gate, at_least=1).reason


@pytest.mark.parametrize(
    ("change", "cause", "admission"),
    [
        ({"images": IMAGES[:1], "labels": LABELS[:1]}, "it has 1 images, and the data 10", None),
        ({"images": IMAGES ^ (np.arange(10) == 4)[:, None]}, "the pixels of image 4", None),
        ({"labels": LABELS ^ (np.arange(10) == 9)}, "the label of image 9", None),
        ({"radius": 0}, "radius demanded: it has 0, not 1/255", "--eps 0"),
        ({"divisor": 256}, "divisor demanded: it has 256, not 255", "--divisor 256"),
        ({"valid_range": None}, "its inputs are unclipped", "--unclipped"),
        ({"valid_range": (-1, 1)}, "clipped to [-1, 1], and yours clipped to [0, 1]", "--range -1 1"),
        ({"arithmetic": "real"}, "not about the float32 arithmetic", "--arithmetic real"),
    ],
)
def test_the_author_chooses_nothing(capsys, change, cause, admission):
    certified(**change)
    assert main(f"c.json {GATE} 0".split()) == 2 and cause in capsys.readouterr().err
    if admission:
        assert main(f"c.json {GATE} 0 {admission}".split()) == 0


@pytest.mark.parametrize("kind", ["network", "counterexample", "stability"])
def test_only_a_data_set_has_an_accuracy(kind):
    assert main([written(sample(kind), "c.json"), *GATE.split(), "0"]) == 2
    assert "not about a data set" in outward.check("c.json", eps=1).reason


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--at-least 0", "also needs --model, --data, --eps"),
        ("--model m.onnx --data d.npz --at-least 0.1", "also needs --eps"),
        (f"{GATE} 80", "from 0 to 1"),
        ("--eps nan", "--eps: 'nan'"),
        ("--unclipped", "need --data"),
        ("--data absent.npz", "absent.npz: no such file"),
    ],
)
def test_a_demand_that_binds_nothing_is_refused(capsys, flags, cause):
    certified()
    assert main(["c.json", *flags.split()]) == 2 and cause in capsys.readouterr().err


def test_python_refuses_it_too():
    certified()
    assert outward.check("c.json", model="m.onnx", at_least=0).verdict == "error"


def test_the_arithmetic_is_that_of_the_spec(tmp_path):
    names = "(declare-const X_0 Real) (declare-const Y_0 Real)"
    (tmp_path / "p.vnnlib").write_text(f"{names} (assert (and (<= 0 X_0 1) (>= Y_0 100)))")
    mlp([1, 3, 1]).save("m.onnx")
    claim = NetworkClaim(read_model("m.onnx"), read_property("p.vnnlib"), "real")
    written(proved(claim), "real.json")
    written(proved(replace(claim, arithmetic="float32")), "float32.json")
    for flags, statuses in [
        ("--spec p.vnnlib", [0, 2]),
        ("--spec p.vnnlib --arithmetic float32", [2, 0]),
        ("--arithmetic real", [0, 2]),
        ("--model m.onnx", [0, 0]),
    ]:
        assert [main([name, *flags.split()]) for name in ("real.json", "float32.json")] == statuses


def test_the_misleading_certificates_pass_no_gate(shared):
    folder = shared / "misleading"
    honest = json.loads((folder / "honest_accuracy.json").read_text())["claim"]
    data = tuple(decode(Array, honest[name]) for name in ("images", "labels"))
    gate = {"model": folder / "classifier.onnx", "data": data, "eps": "0.1", "valid_range": None, "at_least": 0.5}
    names = ("honest_accuracy", "other_divisor", "empty_property")
    assert [outward.check(folder / f"{name}.json", **gate).verdict for name in names] == ["unproven", "error", "error"]
    own = {"model": folder / "absorbing.onnx", "spec": folder / "absorbing.vnnlib"}
    assert "not about the real arithmetic" in outward.check(folder / "other_arithmetic.json", **own).reason


@pytest.mark.parametrize("flags", ["--data digits", "--data colour.npz --holdout 4"])
def test_a_training_run_is_bound_with_no_torch(flags):
    images = np.random.default_rng(0).random((12, 4, 5, 3))  # float64, with the channels last
    np.savez("colour.npz", x_train=images, y_train=np.arange(12) % 2, x_test=images[:2], y_test=[0, 1])
    assert certify(f"train {flags} --eps 0.01 --epochs 1 --timeout 0 --jobs 1 -o run".split()) == 0
    words = f"run/certificate.json --model run/model.onnx {flags} --eps 0.01 --at-least 0".split()
    script = f"import sys, outward.tools.cli; print(outward.tools.cli.main({words}), *sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    status, *modules = done.stdout.splitlines()[-1].split()
    assert status == "0" and not {"torch", "scipy", "sklearn", "outward_trainer"} & set(modules)


@pytest.mark.parametrize("flag", ["--spec", "--system", "--data"])
def test_a_second_file_does_not_replace_the_first(flag, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["a.json", flag, "mine", flag, "other"])
    assert f"{flag}: give it once" in capsys.readouterr().err
