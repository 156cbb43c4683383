import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import outward
from onnx_models import mlp
from outward.claims.networks.network import NetworkClaim
from outward.claims.systems.claim import SystemClaim
from outward.claims.systems.system import Witness
from outward.formats.onnx_file import read_model
from outward.formats.system_file import read_system
from outward.formats.vnnlib import read_property
from outward.tools.cli import main
from sample_certificates import sample
from small_claims import ABSOLUTE, checked, never_above, proved, written

SPEC = """(declare-const X_0 Real) (declare-const Y_0 Real)
(assert (>= X_0 0)) (assert (<= X_0 1)) (assert (>= Y_0 100))"""
SYSTEM = """states = ["x"]
drift = ["-x"]
region.x = [-1, 1]
claim = {kind = "stability", alpha = 1, margin = 0}"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(sample("network"), "holds.json")
    written(proved(never_above(ABSOLUTE, -1, 1, "0.5")), "unproven.json")
    written(sample("counterexample"), "violated.json")
    written({}, "error.json")


@pytest.mark.parametrize(("status", "verdict"), [(0, "holds"), (1, "unproven"), (2, "error"), (3, "violated")])
def test_exit_status_text_and_json(files, capsys, status, verdict):
    assert main([f"{verdict}.json"]) == status
    output = capsys.readouterr()
    assert (output.err if verdict == "error" else output.out).startswith(f"{verdict}: {verdict}.json")
    assert main([f"{verdict}.json", "--json"]) == status
    report = json.loads(capsys.readouterr().out)
    assert report.keys() >= {"verdict", "claim", "digest", "seconds", "certified"}
    assert report["verdict"] == verdict
    assert bool(outward.check(f"{verdict}.json")) == (verdict == "holds")


def test_an_unproven_report_names_the_leaf(files):
    report = outward.check("unproven.json")
    assert "no input X in [-1, 1] gives 0.5 <= Y_0" in report.claim
    assert "not shown that case 1 is unreachable" in report.reason
    assert "is open" in report.reason
    assert 0.49 < report.certified <= 0.5


def test_a_next_step_follows_unproven_and_nothing_else(files, capsys):
    for verdict in ("holds", "unproven", "violated"):
        main([f"{verdict}.json"])
        assert ("next step: " in capsys.readouterr().out) == (verdict == "unproven")


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("network", ["cases[0].alternatives: unsafe if 1.5 <= Y_0", "boxes[0].lower: -1", "over the real numbers"]),
        ("dataset", ["radius: 0.1", "images: uint8 of shape [5, 2]", "no other image is covered"]),
        ("stability", ["system.drift: -x", "system.mass[0]: k", "W ≥ m on the faces", "a solution exists"]),
    ],
)
def test_explain_states_the_whole_claim(files, capsys, name, lines):
    assert main([written(sample(name), "c.json"), "--explain"]) == 0
    explained = capsys.readouterr().out.partition("the claim states:")[2]
    assert [line for line in lines if line not in explained] == []


def test_several_files_and_folders(files, tmp_path, capsys):
    assert main(["unproven.json", "holds.json"]) == 1
    assert capsys.readouterr().out.endswith("1 unproven, 1 holds\n")
    assert main([".", "--json", "--jobs", "1"]) == 3
    assert len(capsys.readouterr().out.splitlines()) == 4
    (tmp_path / "empty").mkdir()
    assert main(["empty"]) == main(["absent.json", "holds.json"]) == 2


@pytest.mark.parametrize("arguments", [[], ["a.json", "--jobs", "0"], ["a.json", "--fast"], ["a", "--timeout", "nan"]])
def test_bad_usage(arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code == 2


def test_the_claim_must_be_about_the_files_given(files, tmp_path, capsys):
    texts = {"p.vnnlib": SPEC, "same.vnnlib": SPEC.replace("100", "1e2"), "q.vnnlib": SPEC.replace("100", "99")}
    texts |= {"s.toml": SYSTEM, "same.toml": f"# a note\n{SYSTEM}", "t.toml": SYSTEM.replace("-x", "-2*x")}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    mlp([1, 3, 1]).save("m.onnx")
    mlp([1, 3, 1], seed=1).save("n.onnx")
    written(proved(NetworkClaim(read_model("m.onnx"), read_property("p.vnnlib"), "real")), "n.json")
    written(proved(SystemClaim(read_system("s.toml"), Witness("0"))), "s.json")
    for same in ("n.json --model m.onnx --spec same.vnnlib", "s.json --system same.toml"):
        assert main(same.split()) == 0
    for other in (
        "n.json --model n.onnx --spec p.vnnlib",
        "n.json --model m.onnx --spec q.vnnlib",
        "n.json --system s.toml",
        "s.json --system t.toml",
        "s.json --model m.onnx",
    ):
        assert main(other.split()) == 2
        assert "it is not about the" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["x**2\x1c\x85\nholds: forged", "x**2\r\n\x0b", "x**2 \x1b[2J"])
def test_text_from_a_file_cannot_steer_the_terminal(files, capsys, text):
    document = sample("stability")
    document["claim"]["witness"]["function"] = text
    main([written(document, "\x1b[2J\nholds.json"), "--explain"])
    output = "".join(capsys.readouterr())
    assert output.replace("\n", "").isprintable()
    assert all(line.startswith("  ") for line in output.splitlines()[1:] if line)


@pytest.mark.parametrize("level", ["0.5", "1.001"])
def test_workers_reach_the_same_report(monkeypatch, level):
    monkeypatch.setattr("outward.kernel.proof.replay.WORK_UNIT", 1)
    certificate = proved(never_above(ABSOLUTE, -1, 1, level))
    with ThreadPoolExecutor(1) as pool:
        reports = [checked(certificate), checked(certificate, jobs=3, executor=pool)]
    alone, shared = (replace(report, path="", seconds=0) for report in reports)
    assert alone == shared


def test_check_loads_only_the_checker(files):
    written(sample("stability"), "system.json")
    script = "import sys, outward.tools.cli; print(outward.tools.cli.main(['holds.json', 'system.json']), *sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    status, *modules = run.stdout.splitlines()[-1].split()
    assert status == "0"
    assert not {"torch", "sympy", "scipy", "onnx", "onnxruntime", "outward_trainer"} & set(modules)


def test_a_folder_hides_no_certificate(files, tmp_path, capsys):
    for name in ("top", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "holds.json").rename("top/a.json")
    (tmp_path / "unproven.json").rename("top/B.JSON")
    (tmp_path / "violated.json").rename("elsewhere/c.Json")
    (tmp_path / "top/link").symlink_to("../elsewhere")
    (tmp_path / "top/loop").symlink_to(".")
    assert main(["top", "--jobs", "1"]) == 3
    assert capsys.readouterr().out.endswith("1 unproven, 1 holds, 1 violated\n")


def test_a_crash_is_an_error_and_the_other_files_are_still_checked(files, monkeypatch, capsys):
    monkeypatch.setattr(NetworkClaim, "refuted_by", lambda *_: 1 / 0)
    assert main(["violated.json", "holds.json", "--json"]) == 2
    crashed, checked = map(json.loads, capsys.readouterr().out.splitlines())
    assert "ZeroDivisionError" in crashed["reason"] and checked["verdict"] == "holds"


def test_an_unproven_claim_is_never_wholly_certified(files):
    document = sample("stability")
    document["claim"]["system"]["claim"]["margin"] = "1e30"
    report = outward.check(written(document, "c.json"))
    assert report.verdict == "unproven" and report.certified < 1 and "100%" not in str(report)
