import copy
import sys

import pytest
import torch
from torch import nn

from outward.errors import InputError
from outward_trainer.robust import (
    LirpaEngine,
    bound_zonotope,
    box_zonotope,
    crown_ibp_loss,
    ibp_loss,
    sabr_loss,
    taps_loss,
)
from outward_trainer.robust.intervals import margins_of


@pytest.fixture
def single(batch):
    return batch[0].float(), batch[1]


def network():
    features = [nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 4, 2, 2), nn.ReLU()]
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(36, 12), nn.ReLU(), nn.Linear(12, 4))


def assert_same(ours, model, theirs, twin):
    torch.testing.assert_close(ours.proxy_margins, theirs.proxy_margins, rtol=1e-4, atol=1e-5)
    ours.backward()
    theirs.backward()
    torch.testing.assert_close(*([p.grad for p in m.parameters()] for m in (model, twin)), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("training", [False, True])
def test_our_ibp_agrees_with_auto_lirpa(lirpa, single, training):
    model = network().train(training)
    twin = copy.deepcopy(model)
    engine = LirpaEngine(twin, single[0])
    assert_same(ibp_loss(model, *single, 0.03), model, ibp_loss(engine, *single, 0.03), twin)
    torch.testing.assert_close(model[1].running_var, twin[1].running_var)
    assert all(parameter.requires_grad for parameter in twin.parameters())


def test_taps_agrees_across_engines(lirpa, single):
    model = network().eval()
    twin = copy.deepcopy(model)
    halves = LirpaEngine(twin[:6], single[0]), LirpaEngine(twin[6:], torch.zeros(2, 36))
    losses = []
    for subject in (model, halves):
        torch.manual_seed(2)
        losses.append(taps_loss(subject, *single, 0.03))
    assert_same(losses[0], model, losses[1], twin)


def test_our_zonotope_agrees_with_same_slope_crown(lirpa, single):
    model, x = network().eval(), single[0]
    slopes = dict.fromkeys(["relu", "activation_bound_option"], "same-slope")  # its old name and its new
    theirs = lirpa.BoundedModule(model, x, bound_opts=slopes | {"conv_mode": "matrix"})
    region = lirpa.BoundedTensor(x, lirpa.PerturbationLpNorm(norm=float("inf"), eps=0.1))
    ours = bound_zonotope(model, box_zonotope(x - 0.1, x + 0.1), "generators").bounds()
    torch.testing.assert_close(ours, theirs.compute_bounds(x=(region,), method="CROWN"), rtol=1e-4, atol=1e-5)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = nn.Linear(6, 8), nn.Linear(8, 8), nn.Linear(8, 3)

    def forward(self, x):
        x = self.a(x).relu()
        return self.c(x + self.b(x).relu())


@pytest.mark.parametrize("method", ["IBP", "CROWN-IBP", "CROWN"])
def test_the_engine_bounds_and_trains_a_residual_network(lirpa, method):
    model, x, y = Residual(), torch.rand(6, 6), torch.arange(6) % 3
    engine, optimizer = LirpaEngine(model, x, method), torch.optim.Adam(model.parameters(), 0.02)
    before = ibp_loss(engine, x, y, 0.05).value
    for _ in range(30):
        optimizer.zero_grad()
        sabr_loss(engine, x, y, 0.05, pgd_steps=2).backward()
        optimizer.step()
    after = ibp_loss(engine, x, y, 0.05)
    assert after.value < 0.9 * before
    for _ in range(30):
        point = (x + 0.05 * torch.randn_like(x).sign()).clamp(0, 1)
        assert (after.proxy_margins <= margins_of(model(point), y) + 1e-5).all()


@pytest.mark.parametrize("training", [False, True])
def test_our_crown_ibp_agrees_with_auto_lirpa(lirpa, single, training):
    model = network().train(training)
    twin = copy.deepcopy(model)
    engine = LirpaEngine(twin, single[0], "CROWN-IBP")
    assert_same(crown_ibp_loss(model, *single, 0.03), model, ibp_loss(engine, *single, 0.03), twin)


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "auto_LiRPA", None)
    with pytest.raises(InputError, match="install it from"):
        LirpaEngine(Residual(), torch.rand(2, 6))
