"""`certify prove`, from files to the checker's verdict."""

import csv
import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import outward
from onnx_models import Net, mlp, run_onnxruntime
from outward.certificate.document import parse_certificate
from outward.kernel.proof import tighten
from outward.kernel.proof.cells import Space
from outward.kernel.proof.rules import LinearRule
from outward.kernel.proof.tree import SPLIT
from outward_trainer.cli.main import main
from outward_trainer.properties.prove import prove
from outward_trainer.prover import sketch

CERTIFY = Path(sys.executable).with_name("certify")


def write_spec(path, lower, upper, outputs, unsafe):
    lines = [f"(declare-const {v}_{i} Real)" for v, n in (("X", len(lower)), ("Y", outputs)) for i in range(n)]
    for i, (lo, hi) in enumerate(zip(lower, upper, strict=True)):
        lines += [f"(assert (>= X_{i} {lo:.9f}))", f"(assert (<= X_{i} {hi:.9f}))"]
    path.write_text("\n".join([*lines, f"(assert {unsafe})"]))
    return path


def highest(net, inputs, radius, score=lambda y: y[:, 0]):
    """The greatest score that a long attack finds, and the score at the middle."""
    import torch

    from onnx_models import as_model, lowered
    from outward_trainer.prover.torch_graph import TorchGraph

    graph = TorchGraph([lowered(as_model(net.proto()))])
    x = radius * (2 * torch.rand(128, inputs, generator=torch.Generator().manual_seed(0)) - 1)
    for step in range(150):
        (slope,) = torch.autograd.grad(score(graph(x.requires_grad_())[0]).sum(), x)
        x = (x.detach() + radius * 0.3 * 0.96**step * slope.sign()).clamp(-radius, radius)
    return float(score(graph(x)[0]).max()), float(score(graph(0 * x)[0])[0])


def instance(folder, net, inputs, outputs, radius, above):
    """Unsafe if Y_0 passes its greatest value by the fraction `above` of its rise: false if that is negative."""
    top, middle = highest(net, inputs, radius)
    unsafe = f"(>= Y_0 {top + above * (top - middle):.9f})"
    return net.save(folder / "m.onnx"), write_spec(
        folder / "p.vnnlib", [-radius] * inputs, [radius] * inputs, outputs, unsafe
    )


def residual_cnn():
    rng, net = np.random.default_rng(0), Net(x=[1, 2, 8, 8])
    first = net.add(
        "Relu", net.add("Conv", "x", rng.normal(size=(3, 2, 3, 3)) / 3, rng.normal(size=3) / 3, pads=[1] * 4)
    )
    joined = net.add(
        "Relu", net.add("Add", first, net.add("Conv", first, rng.normal(size=(3, 3, 3, 3)) / 4, pads=[1] * 4))
    )
    pooled = net.add("MaxPool", joined, kernel_shape=[2, 2], strides=[2, 2])
    net.add("MatMul", net.add("Flatten", pooled), rng.normal(size=(48, 2)))
    return net


CASES = {
    "few inputs": (lambda: mlp([3, 24, 24, 2]), 3, 1.0, 0.02),
    "few inputs, tanh": (lambda: mlp([2, 12, 12, 2], "Tanh"), 2, 1.0, 0.02),
    "many inputs": (lambda: mlp([60, 16, 16, 2]), 60, 0.1, 0.03),
    "many inputs, sigmoid": (lambda: mlp([60, 16, 16, 2], "Sigmoid"), 60, 0.05, 0.2),
    "convolutions": (residual_cnn, 128, 0.004, 0.3),
}


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
@pytest.mark.parametrize("name", CASES)
def test_a_tight_property_holds_and_a_slightly_false_one_is_violated(tmp_path, name, arithmetic):
    build, inputs, radius, above = CASES[name]
    for fraction, verdict in ((above, "holds"), (-0.05, "violated")):
        files = instance(tmp_path, build(), inputs, 2, radius, fraction)
        report = prove(*files, tmp_path / "c.json", timeout=60, arithmetic=arithmetic, jobs=1)
        assert report.verdict == verdict, report
        checked = outward.check(tmp_path / "c.json", model=files[0], spec=files[1], arithmetic=arithmetic)
        assert checked.verdict == verdict


def test_many_inputs_are_proved_by_splitting_neurons(tmp_path):
    prove(*instance(tmp_path, mlp([60, 16, 16, 2]), 60, 2, 0.1, 0.03), tmp_path / "c.json", jobs=1)
    (proof,) = parse_certificate((tmp_path / "c.json").read_text()).proofs
    assert (proof.actions == SPLIT).any() and (proof.arguments[proof.actions == SPLIT] >= 60).all()
    assert any(isinstance(rule, LinearRule) and rule.forces is not None for rule in proof.rules)


@pytest.mark.parametrize(("inputs", "radius"), [(3, 1.0), (60, 0.05)])
def test_two_conditions_that_exclude_each_other_only_together(tmp_path, inputs, radius):
    net = mlp([inputs, 16, 16, 2])
    top, middle = highest(net, inputs, radius, lambda y: y[:, 0] + y[:, 1])
    y = run_onnxruntime(net.proto(), np.zeros(inputs, np.float32))[0].ravel()
    rise = 0.55 * (top - middle)
    unsafe = f"(and (>= Y_0 {y[0] + rise:.9f}) (>= Y_1 {y[1] + rise:.9f}))"
    spec = write_spec(tmp_path / "p.vnnlib", [-radius] * inputs, [radius] * inputs, 2, unsafe)
    assert prove(net.save(tmp_path / "m.onnx"), spec, tmp_path / "c.json", timeout=60, jobs=1).verdict == "holds"


def test_a_relu_is_never_negative(tmp_path):
    net = mlp([2, 4, 1])
    net.add("Relu", net.nodes[-1].output[0])
    spec = write_spec(tmp_path / "p.vnnlib", [-9, -9], [9, 9], 1, "(< Y_0 0)")
    assert prove(net.save(tmp_path / "m.onnx"), spec, tmp_path / "c.json", timeout=5, jobs=1).verdict == "holds"


def test_the_witness_in_the_result_file_replays_in_onnxruntime(tmp_path):
    net = mlp([3, 24, 24, 2])
    model, spec = instance(tmp_path, net, 3, 2, 0.7, -0.05)
    assert main(["prove", str(model), str(spec), "-o", str(tmp_path / "c.json"), "--result", str(tmp_path / "r")]) == 3
    text = (tmp_path / "r").read_text()
    x, y = (np.array(re.findall(rf"\({v}_\d+ (\S+?)\)", text), float) for v in "XY")
    replayed = run_onnxruntime(net.proto(), x.astype(np.float32))[0].ravel()
    assert text.startswith("sat\n((X_0 ") and (x == x.astype(np.float32)).all() and (abs(x) <= 0.7).all()
    assert replayed[0] >= float(re.findall(r"Y_0 (\S+?)\)\)", spec.read_text())[0])
    assert np.allclose(y, replayed, atol=1e-4)


@pytest.fixture
def endless(tmp_path):
    return instance(tmp_path, mlp([12, 64, 64, 64, 64, 2]), 12, 2, 1.0, 0.3)


@pytest.mark.parametrize("jobs", [1, 2])
def test_out_of_time_leaves_a_partial_certificate(tmp_path, endless, jobs):
    options = ["-o", tmp_path / "c.json", "--timeout", "1", "--result", tmp_path / "r", "--jobs", str(jobs)]
    assert subprocess.run([CERTIFY, "prove", *endless, *options]).returncode == 1
    report = outward.check(tmp_path / "c.json")
    assert report.verdict == "unproven" and "is open" in report.reason and report.certified < 1
    assert (tmp_path / "r").read_text() == "timeout\n"


def test_a_terminal_shows_progress_and_ctrl_c_keeps_the_work(tmp_path, endless):
    import termios

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [CERTIFY, "prove", *endless, "-o", tmp_path / "c.json", "--jobs", "2", "--timeout", "100"]
    with subprocess.Popen(command, stderr=theirs, stdout=subprocess.PIPE, start_new_session=True) as process:
        os.close(theirs)
        shown = b""
        while b"boxes" not in shown:
            shown += os.read(ours, 1024)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 1
    certificate = parse_certificate((tmp_path / "c.json").read_text())
    assert (certificate.proofs[0].actions == SPLIT).any() and float(certificate.provenance["search_seconds"]) < 100


def test_few_inputs_need_no_torch(tmp_path):
    files = [str(path) for path in (*instance(tmp_path, mlp([3, 8, 2]), 3, 2, 1.0, 0.1), tmp_path / "c.json")]
    arguments = ["prove", *files[:2], "-o", files[2]]
    code = f"import sys, outward_trainer.cli.main as c; c.main({arguments}); print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert words[0] == "holds:" and "torch" not in words


def test_an_output_never_replaces_an_input(tmp_path, capsys):
    model, spec = instance(tmp_path, mlp([3, 8, 2]), 3, 2, 1.0, 0.1)
    before = model.read_bytes()
    assert main(["prove", str(model), str(spec), "-o", str(model)]) == 2
    assert "would replace an input" in capsys.readouterr().err and model.read_bytes() == before


def test_a_list_of_instances_resumes_and_notices_a_changed_file(tmp_path, capsys):
    model, _ = instance(tmp_path, mlp([3, 8, 2]), 3, 2, 1.0, 0.1)
    write_spec(tmp_path / "q.vnnlib", [0] * 3, [1] * 3, 2, "(<= Y_0 1000)")
    rows = "\ufeffonnx,vnnlib,timeout\r\nm.onnx, p.vnnlib, 10\r\n\r\nm.onnx,q.vnnlib,10.5\r\ngone.onnx,q.vnnlib,1\r\n"
    (tmp_path / "instances.csv").write_bytes(rows.encode())

    def run():
        main(["prove", str(tmp_path / "instances.csv"), "-o", str(tmp_path / "out"), "--json", "--jobs", "1"])
        reports = map(json.loads, capsys.readouterr().out.splitlines())
        return [(report["verdict"], "resumed" in report["details"]) for report in reports]

    assert run() == [("holds", False), ("violated", False), ("error", False)]
    assert run() == [("holds", True), ("violated", True), ("error", False)]
    write_spec(tmp_path / "q.vnnlib", [0] * 3, [1] * 3, 2, "(>= Y_0 1000)")
    assert run() == [("holds", True), ("holds", False), ("error", False)]
    assert (tmp_path / "out" / f"{model.stem}--q.result").read_text() == "unsat\n"


def test_a_bad_row_is_named(tmp_path, capsys):
    (tmp_path / "i.csv").write_text("a.onnx,p.vnnlib,5\na.onnx;p.vnnlib;5\n")
    assert main(["prove", str(tmp_path / "i.csv"), "-o", str(tmp_path / "out")]) == 2
    assert "i.csv: line 2: write model.onnx,property.vnnlib,seconds" in capsys.readouterr().err


def test_every_trap_gives_what_it_must(shared, tmp_path):
    for case in csv.DictReader((shared / "traps" / "expected.csv").read_text().splitlines()):
        report = prove(shared / "traps" / case["onnx"], shared / "traps" / case["vnnlib"], tmp_path / "c.json", jobs=1)
        assert report.verdict == case["real"], case
        assert ("input set is empty" in report.claim) == (case["onnx"] == "crossed_bounds.onnx")


def test_what_holds_over_the_reals_can_fail_in_float32(shared, tmp_path):
    files = (shared / "traps" / f"real_not_float.{kind}" for kind in ("onnx", "vnnlib"))
    assert prove(*files, tmp_path / "c.json", arithmetic="float32", jobs=1).verdict == "violated"


@pytest.mark.parametrize(("net", "spec", "verdict"), [("1_1", 1, "holds"), ("1_1", 5, "holds"), ("2_1", 2, "violated")])
def test_acas_xu(shared, tmp_path, net, spec, verdict):
    folder = shared / "vnncomp2021" / "acasxu"
    files = folder / f"ACASXU_run2a_{net}_batch_2000.onnx", folder / f"prop_{spec}.vnnlib"
    assert prove(*files, tmp_path / "c.json.gz", jobs=1).verdict == verdict


def test_a_large_proof_stays_within_the_checkers_limits(tmp_path, endless, monkeypatch):
    monkeypatch.setattr(sketch, "TABLE_BYTES", 1)
    (tmp_path / "small").mkdir()
    files = instance(tmp_path / "small", mlp([60, 16, 16, 2]), 60, 2, 0.1, 0.03)
    assert prove(*files, tmp_path / "c.json", jobs=1).verdict == "holds"
    (proof,) = parse_certificate((tmp_path / "c.json").read_text()).proofs
    shapes = [rule.held.shape[1:] for rule in proof.rules if getattr(rule, "held", None) is not None]
    assert len(shapes) > len(set(shapes))

    monkeypatch.setattr(sketch, "MOST_BYTES", 5000)
    assert prove(*endless, tmp_path / "c.json", timeout=float("inf"), jobs=1).verdict == "unproven"


def test_threads_prove_the_same_bounds(tmp_path, monkeypatch):
    prove(*instance(tmp_path, mlp([60, 16, 16, 2]), 60, 2, 0.1, 0.03), tmp_path / "c.json", jobs=1)
    certificate = parse_certificate((tmp_path / "c.json").read_text())
    (rule,) = (rule for rule in certificate.proofs[0].rules if isinstance(rule, tighten.Tighten))
    space = Space(certificate.claim.obligations[0])
    monkeypatch.setattr(tighten, "_rows_per_pass", lambda model: 1)
    alone, space.threads = rule.apply(space, space.roots()), 2
    together, plain = rule.apply(space, space.roots()), tighten.Tighten(()).apply(space, space.roots())
    assert (alone.lo == together.lo).all() and (alone.hi == together.hi).all() and (alone.lo > plain.lo).sum() > 4
