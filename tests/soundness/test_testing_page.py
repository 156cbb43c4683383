"""The examples of docs/testing.md, and the test in docs/ci.md, pass, and each fails when it should."""

import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings

from onnx_models import Net
from outward.claims.systems.system import Aim, System
from outward.errors import InputError
from outward_trainer import testing
from outward_trainer.properties.prove import prove

ROOT = Path(__file__).resolve().parents[2]
PYTHON = re.compile(r"```python\n(.*?)```", re.S)
BOUNDS, GENERATOR = PYTHON.findall((ROOT / "docs/testing.md").read_text())
GUARD = PYTHON.findall((ROOT / "docs/ci.md").read_text())[1]
BRIEFLY = settings(max_examples=30, phases=[Phase.generate], report_multiple_bugs=False)


def defined(example):
    exec(example, names := {})
    return names


def save_model(threshold):
    """It brakes if the gap is under `threshold` seconds."""
    net = Net(x=[1, 2])
    net.add("Gemm", "x", [[0.0, 1.0], [threshold, 0.0]], [1.0, 0.0])
    net.save("model.onnx")


def test_the_guard_fails_when_the_model_changes_until_it_is_proved_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    guard, spec = defined(GUARD)["test_the_certificate_is_about_this_model"], Path("property.vnnlib")
    spec.write_text((ROOT / "examples/brake.vnnlib").read_text())
    certify = partial(prove, "model.onnx", spec, "certificate.json", timeout=60, jobs=1)
    save_model(2.0)
    certify()
    guard()
    save_model(2.0000002)  # one unit in the last place
    with pytest.raises(AssertionError, match="not about the model"):
        guard()
    certify()
    guard()
    spec.write_text(spec.read_text().replace("(* 1.5", "(* 1.4"))
    with pytest.raises(AssertionError, match="not about the property"):
        guard()


def test_bounds_pass_only_if_they_allow_for_rounding():
    defined(BOUNDS)["test_my_bounds"]()
    with pytest.raises(AssertionError, match=r"the (lower|upper) end"):
        BRIEFLY(defined(BOUNDS.replace("slack=1e-14", "slack=0"))["test_my_bounds"])()


def test_a_generator_passes_only_with_its_second_order_term(monkeypatch):
    monkeypatch.chdir(ROOT)
    defined(GENERATOR)["test_my_generator"]()
    with pytest.raises(AssertionError):
        BRIEFLY(defined(GENERATOR.replace(" + 0.05**2 / 2", ""))["test_my_generator"])()


def test_names_that_python_or_sympy_would_misread():
    region = {"lambda": ("-1", "1"), "E": ("-1", "1")}
    system = System(("lambda", "E"), ("007*E", "-lambda"), region, Aim("stability"), constraints=("E >= lambda",))
    assert testing.exact_generator(system, "lambda**2 + 0.5*E")([0.5, 0.25]) == 1.5
    with pytest.raises(InputError, match="unknown name"):
        testing.exact_generator(system, "print(1)")

    @BRIEFLY
    @given(testing.region_points(system))
    def keeps_to_the_region(point):
        assert -1 <= point[0] <= point[1] <= 1

    keeps_to_the_region()


@BRIEFLY
@given(testing.graphs(wild=False))
def test_a_tame_graph_has_a_value_for_each_node(case):
    assert case.values(case.point_in(case.boxes(1)[0])).keys() == set(case.nodes)


def test_it_needs_no_torch_and_no_scipy():
    block = "import sys; sys.modules.update(torch=None, scipy=None); import outward_trainer.testing"
    assert subprocess.run([sys.executable, "-c", block], check=False).returncode == 0
