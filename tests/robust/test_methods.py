import copy
import json
import sys
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn import functional

import outward
from outward_trainer.robust import Normalize, crown_ibp_loss, ibp_loss, l1_regulariser, mtl_ibp_loss, shi_regulariser
from outward_trainer.robust.command import main
from outward_trainer.robust.data import Dataset, load_dataset
from outward_trainer.robust.intervals import margins_of
from outward_trainer.robust.options import Settings
from outward_trainer.robust.training import Trainer

SHORT = Settings(eps="0.05", epochs=2, precision="float32", batch_size=16)


@pytest.fixture(scope="module")
def few():
    digits = load_dataset("digits")
    return Dataset(digits.train[:32], digits.test[:8])


def test_mtl_ibp_mixes_the_adversarial_and_the_interval_loss():
    """For a linear model of two classes the worst point is a known corner."""
    x, y, model = torch.rand(5, 3), torch.zeros(5).long(), nn.Linear(3, 2)
    corner = x + 0.1 * (model.weight[1] - model.weight[0]).sign()
    hidden = nn.Linear(3, 6)  # cancels in the values, and not in the intervals
    hidden.weight.data, hidden.bias.data = torch.cat([2 * torch.eye(3), -torch.eye(3)]), torch.zeros(6)
    last = nn.Linear(6, 2)
    last.weight.data, last.bias.data = model.weight.data.repeat(1, 2), model.bias.data
    arguments = {"model": nn.Sequential(hidden, last), "inputs": x, "labels": y, "eps": 0.1, "valid_range": None}
    adversarial, interval = functional.cross_entropy(model(corner), y), ibp_loss(**arguments).value
    assert interval > adversarial + 0.01
    for weight in (0, 0.25, 1):
        mixed = mtl_ibp_loss(**arguments, ibp_weight=weight).value
        torch.testing.assert_close(mixed, (1 - weight) * adversarial + weight * interval)


def test_the_regularisers_by_hand():
    layer = nn.Linear(1, 3)
    layer.weight.data, layer.bias.data = torch.full((3, 1), -4.0), torch.tensor([3.0, 3, -1])
    model = nn.Sequential(Normalize([0.5], [0.25]), layer, nn.ReLU())
    # Boxes grow 4-fold. Active against inactive: sums 6 and 1, squared deviations 32/9 and 64/9.
    wanted = (1 - 2 / 4) + (1 - 2 / 6) + 0
    for eps in (0.01, 0.02):
        assert shi_regulariser(model, torch.full((1, 1), 0.5), eps).item() == pytest.approx(wanted, rel=1e-4)
    assert l1_regulariser(model) == 12


def test_crown_ibp_holds_samples(model, batch):
    x, y = batch
    torch.testing.assert_close(crown_ibp_loss(model, x, y, 0).proxy_margins, margins_of(model(x), y))
    least = crown_ibp_loss(model, x, y, 0.02).proxy_margins
    for _ in range(20):
        assert (least <= margins_of(model((x + 0.02 * torch.randn_like(x).sign()).clamp(0, 1)), y) + 1e-9).all()


def test_crown_ibp_trains_without_auto_lirpa_and_certifies_by_hash(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "auto_LiRPA", None)
    command = "--method crown-ibp --data digits --eps 0.02 --epochs 6 --timeout 0 --jobs 1 --by-hash -o"
    assert main([*command.split(), str(tmp_path)]) == 0
    assert json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-1])["proxy_error_rate"] < 0.5
    assert not outward.check(tmp_path / "certificate.json")
    assert outward.check(tmp_path / "certificate.json", model=tmp_path / "model.onnx", data="digits")


def test_the_average_is_the_mean_of_the_last_steps(few, tmp_path):
    trainer, seen = Trainer(replace(SHORT, epochs=4, average_last=0.3), few, tmp_path), []
    trainer.optimizer.register_step_post_hook(lambda *_: seen.append(copy.deepcopy(trainer.model[-1].weight.data)))
    torch.testing.assert_close(trainer.fit()[-1].weight, torch.stack(seen[-3:]).mean(0))


def test_a_regularised_and_averaged_run_resumes_to_the_same_bits(few, tmp_path):
    settings = replace(SHORT, method="mtl-ibp", model="cnn7", loss_options={"pgd_steps": 1}, average_last=0.8)
    settings = replace(settings, shi_weight=0.5, l1_weight=1e-5, batch_size=32)
    whole = Trainer(settings, few, tmp_path / "whole").fit()
    Trainer(settings, few, tmp_path / "cut").epoch()
    resumed = Trainer(settings, few, tmp_path / "cut", resume=True).fit()
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    inputs = torch.from_numpy(few.train.images) / few.divisor
    torch.testing.assert_close(whole[2].running_mean, whole[:2](inputs).mean((0, 2, 3)))


@pytest.mark.parametrize("name", ["shi_weight", "l1_weight"])
def test_each_regulariser_enters_the_loss(few, tmp_path, name):
    settings = replace(SHORT, batch_size=32)  # one step
    plain, regularised = (Trainer(replace(settings, **{name: n}), few, tmp_path / str(n)).epoch() for n in (0, 1))
    assert regularised["loss"] > plain["loss"]
