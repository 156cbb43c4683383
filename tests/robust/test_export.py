import copy
import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn
from torch.nn.utils import prune

import outward
from onnx_models import mlp
from outward.errors import InputError
from outward_trainer.robust import export, export_onnx
from outward_trainer.robust.command import main
from outward_trainer.robust.options import exact_radius


def operators_after_comparing(path, model, x):
    onnx.checker.check_model(path, full_check=True)
    (logits,) = onnxruntime.InferenceSession(path).run(None, {"input": x.float().numpy()})
    np.testing.assert_allclose(logits, model.eval()(x).detach(), rtol=1e-4, atol=1e-5)
    return {node.op_type for node in onnx.load(path).graph.node}


def test_the_file_computes_the_model_in_evaluation_mode(model, batch, tmp_path):
    before = copy.deepcopy(model.train().state_dict())
    export_onnx(model, (2, 6, 6), tmp_path / "m.onnx")
    assert model.training
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    operators = operators_after_comparing(tmp_path / "m.onnx", model, batch[0])
    assert operators <= {"Conv", "Gemm", "Relu", "MaxPool", "AveragePool", "Flatten", "Mul", "Add"}


def test_other_modules_go_through_torch(tmp_path):
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Tanh(), nn.Flatten(), nn.Linear(8, 3))
    model(torch.rand(5, 1, 4, 4))
    export_onnx(model, (1, 4, 4), tmp_path / "m.onnx")
    operators = operators_after_comparing(tmp_path / "m.onnx", model, torch.rand(5, 1, 4, 4))
    assert operators == {"Conv", "Tanh", "Flatten", "Gemm"}


def test_a_broken_model_is_not_written(tmp_path):
    model = nn.Linear(3, 2)
    with pytest.raises(InputError, match=r"does not take inputs of shape \(4,\)"):
        export_onnx(model, (4,), tmp_path / "m.onnx")
    model.bias.data[0] = torch.nan
    with pytest.raises(InputError, match="not finite"):
        export_onnx(model, (3,), tmp_path / "m.onnx")
    assert not any(tmp_path.iterdir())


def test_the_radius_stays_the_decimal_that_was_typed():
    long = "0.1000000000000000000000001"
    assert [*map(exact_radius, [0.1, "0.1", np.float32(0.1), "8/255", long])] == ["0.1"] * 3 + ["8/255", long]


def test_export_certifies_what_is_robust_and_keeps_earlier_files(tmp_path):
    model = nn.Linear(2, 2, bias=False)
    model.weight.data = torch.eye(2)
    # Robust; right but within reach of the other class; wrong; robust.
    images, labels = torch.tensor([[200, 20], [130, 120], [20, 200], [0, 255]]).byte(), torch.tensor([0, 0, 0, 1])
    report = export(model, images, labels, 0.1, tmp_path, timeout=1, jobs=1)
    assert (report.certified, report.details["clean_accuracy"]) == (0.5, 0.75)
    with pytest.raises(InputError, match="overwrite=True"):
        export(model, images, labels, 0.2, tmp_path)
    assert outward.check(tmp_path / "certificate.json", jobs=1).digest == report.digest


def test_a_refused_model_does_not_block_the_next_try(tmp_path):
    model, images, labels = nn.Linear(2, 2), torch.zeros(1, 2), [0]
    with pytest.raises(InputError, match="label"):
        export(model, images, [5], 0.1, tmp_path, jobs=1)
    assert export(model, images, labels, 0.1, tmp_path, timeout=0, jobs=1)


def test_the_command_trains_and_certifies_digits(tmp_path, capsys):
    options = "--data digits --eps 0.05 --epochs 20 --timeout 0 --jobs 1 --json"
    arguments = [*options.split(), "-o", str(tmp_path)]
    status = main(arguments)
    printed = json.loads(capsys.readouterr().out)
    checked = outward.check(tmp_path / "certificate.json", jobs=1)
    assert status == checked.exit_code == 0 and printed["certified"] == checked.certified > 0.7
    assert main(arguments) == 2 and "--resume" in json.loads(capsys.readouterr().out)["reason"]
    assert main([*arguments, "--resume"]) == 0 and json.loads(capsys.readouterr().out)["digest"] == checked.digest


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--eps nan", "not a finite number"),
        ("--eps=-0.1", "at least 0"),
        ("--method pgd", "method must be one of ibp, sabr"),
        ("--method ibp --pgd-steps 3", "pgd_steps is no option of the method ibp"),
        ("--epochs 1 --train-seconds 1", "not both"),
        ("--lr nan", "lr must be a positive number"),
        ("--timeout -1", "timeout must be"),
        ("--device abacus", "device abacus cannot be used"),
        ("--data nowhere", "nowhere: no such file"),
    ],
)
def test_bad_usage_is_one_line_and_writes_nothing(tmp_path, capsys, arguments, cause):
    assert main(["--data", "digits", "--eps", "0.1", "-o", str(tmp_path / "run"), *arguments.split()]) == 2
    output = capsys.readouterr()
    assert cause in output.err and output.err.count("\n") == 1 and not output.out and not any(tmp_path.iterdir())


def test_the_help_needs_no_torch():
    script = "import sys; sys.modules['torch'] = None; from outward_trainer.robust.command import main; main(['-h'])"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "--gradient-link-thresh" in done.stdout


class Custom(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.layer, self.apply_to = nn.Linear(2, 2), forward
        self.layer.weight.data, self.layer.bias.data = torch.eye(2), torch.zeros(2)

    def forward(self, x):
        return self.apply_to(self.layer, x)


POINTS = torch.tensor([[0.1, 0.4], [0.4, 0.1], [0.8, 0.1], [0.1, 0.3]]), torch.tensor([1, 0, 0, 1])
QUICK = {"timeout": 0, "jobs": 1}


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (lambda f, x: f(1 - x if x.max() > 0.5 else x), "differs from the module: on image 0"),
        (lambda f, x: f(1 - x if x.max() > 0.5 and x.min() > 0 and x.mean() > 0.4 else x), "on image 2"),
        (lambda f, x: f(1 - x if x.max() > 0.81 else x), "on a corner of the box of image 2"),
        (lambda f, x: f(x * (1 + x.mean().item())), "differs from the module"),
        (lambda f, x: f(torch.from_numpy(x.numpy() * 2)), "differs from|fails on"),
        (lambda f, x: f(x + torch.randn_like(x)), "differs from the module"),
        (lambda f, x: f(x - x.mean(0)), "image 0 depend on the rest of its batch"),
        (lambda f, x: f(x / x.max()), "image 0 depend on the rest of its batch"),
        (lambda f, x: f(x.reshape(2, -1)), "fails on a batch of 4"),
        (lambda f, x: (f(x), x.sum(1)), "several results.*output=0 or output=1"),
        (lambda f, x: {"logits": f(x), "value": x}, "output='logits' or output='value'"),
    ],
)
def test_a_file_that_is_not_the_module_is_refused(tmp_path, forward, cause):
    with pytest.raises(InputError, match=cause):
        export(Custom(forward), *POINTS, 0.02, tmp_path, **QUICK)
    assert not any(tmp_path.iterdir())


def test_a_model_alone_is_compared_too(tmp_path):
    with pytest.raises(InputError, match="differs from the module: on random input"):
        export_onnx(Custom(lambda f, x: f(1 - x if x.max() > 0.5 else x)), (2,), tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("forward", "output"),
    [
        (lambda f, x: (x.sum(1) + 9, f(x)), 1),
        (lambda f, x: {"value": x + 9, "logits": f(x)}, "logits"),
        (lambda f, x: [f(x)], None),
        (lambda f, x: f(x.mul_(2)), None),
        (lambda f, x: f(x) if x.shape[1] == 2 and not x.isnan().any() else x, None),
    ],
)
def test_the_scores_are_those_that_the_user_names(tmp_path, forward, output):
    report = export(Custom(forward), *POINTS, 0.02, tmp_path, output=output, **QUICK)
    assert report.certified == 1 and len(onnx.load(tmp_path / "model.onnx").graph.output) == 1


def test_a_pruned_module_exports(tmp_path):
    model = Custom(lambda f, x: f(x))
    prune.l1_unstructured(model.layer, "weight", 2)
    assert export(model, *POINTS, 0.02, tmp_path, **QUICK).certified == 1


def test_a_failed_export_leaves_the_earlier_pair(tmp_path):
    export(nn.Linear(2, 2), *POINTS, 0.02, tmp_path, **QUICK)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match="outside the valid range"):
        export(nn.Linear(2, 2), *POINTS, 0.02, tmp_path, overwrite=True, valid_range=(0, 0.5), **QUICK)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert export(nn.Linear(2, 2), *POINTS, 0.02, tmp_path, overwrite=True, **QUICK)
    assert outward.check(tmp_path / "certificate.json", model=tmp_path / "model.onnx")
    assert all(path.read_bytes() != before[path] for path in tmp_path.iterdir())


def test_only_our_own_model_is_replaced(tmp_path):
    path = tmp_path / "model.onnx"
    for model in (nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2)):
        export_onnx(model, (2,), path)
    mlp([2, 2]).save(path)
    with pytest.raises(InputError, match="not a model that Outward wrote"):
        export_onnx(model, (2,), path)
    with pytest.raises(InputError, match="not a model that Outward wrote"):
        export(model, *POINTS, 0.02, tmp_path, overwrite=True, **QUICK)


def test_what_tracing_refuses_goes_through_the_newer_exporter(tmp_path):
    model = nn.Sequential(nn.Conv2d(1, 2, 1), nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(18, 3))
    export_onnx(model, (1, 4, 4), tmp_path / "m.onnx")
    operators_after_comparing(tmp_path / "m.onnx", model, torch.rand(5, 1, 4, 4))
