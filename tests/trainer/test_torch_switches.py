"""A search works whatever the caller has set in torch, and leaves that as it was."""

from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
import torch

from outward_trainer import certify_system, export
from outward_trainer.prover.torch_graph import torch_settings

PENDULUM = Path(__file__).resolve().parents[2] / "examples" / "pendulum.toml"
BACKENDS = torch.backends
SWITCHES = (BACKENDS, BACKENDS.cuda.matmul, BACKENDS.cudnn.conv, BACKENDS.mkldnn.matmul, BACKENDS.mkldnn.conv)


def state():
    flags = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
    return [each.fp32_precision for each in SWITCHES], torch.get_default_dtype(), torch.get_default_device(), flags


@contextmanager
def calling(setter, value, plain):
    setter(value)
    try:
        yield
    finally:
        setter(plain)
        BACKENDS.cuda.matmul.fp32_precision = BACKENDS.mkldnn.matmul.fp32_precision = "none"


def precision(switch, value):
    return partial(calling, partial(setattr, switch, "fp32_precision"), value, "none")


SETTINGS = {
    "tf32 products": precision(BACKENDS.cuda.matmul, "tf32"),
    "tf32 everywhere": precision(BACKENDS, "tf32"),
    "ieee everywhere": precision(BACKENDS, "ieee"),
    "bfloat16 products": precision(BACKENDS.mkldnn.matmul, "bf16"),
    "the old switch": partial(calling, torch.set_float32_matmul_precision, "medium", "highest"),
    "float64": partial(calling, torch.set_default_dtype, torch.float64, torch.float32),
    "another device": partial(torch.device, "meta"),
    "autocast": partial(torch.autocast, "cpu"),
    "no gradients": torch.no_grad,
    "inference": torch.inference_mode,
}


@pytest.mark.parametrize("name", SETTINGS)
def test_export_under_a_setting(name, tmp_path):
    torch.manual_seed(0)
    layers = torch.nn.Linear(3, 8, bias=False), torch.nn.ReLU(), torch.nn.Linear(8, 3, bias=False)
    model, images = torch.nn.Sequential(*layers), torch.rand(6, 3)
    arguments = model, images, model(images).argmax(1), 0.5
    plain, outside = export(*arguments, tmp_path / "plain", timeout=0, jobs=1), state()
    with SETTINGS[name]():
        before = state()
        with torch_settings(1):
            assert not {"tf32", "bf16"} & {BACKENDS.cuda.matmul.fp32_precision, BACKENDS.mkldnn.matmul.fp32_precision}
        report = export(*arguments, tmp_path / "set", timeout=0, jobs=1)
        assert state() == before
    assert report and report.details["refuted_accuracy"] == plain.details["refuted_accuracy"] > 0
    assert state() == outside


def test_a_system_under_several(tmp_path):
    with SETTINGS["tf32 products"](), SETTINGS["float64"](), torch.inference_mode(), torch.autocast("cpu"):
        assert certify_system(PENDULUM, tmp_path / "c.json", family="quadratic", jobs=1)
