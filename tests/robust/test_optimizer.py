"""`CubicAdam` keeps the contract of a torch optimiser."""

import copy
import io

import pytest
import torch
from torch import nn

from outward_trainer.robust import CubicAdam


def network(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Conv2d(2, 3, 2), nn.Flatten(), nn.Linear(12, 2))


def train(model, optimizer, steps=3):
    x = torch.linspace(-1, 1, 36).view(2, 2, 3, 3)

    def closure():
        optimizer.zero_grad()
        (loss := model(x).square().sum()).backward()
        return loss

    return [optimizer.step(closure).item() for _ in range(steps)]


def assert_same(first, second, atol=0.0):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=atol)


@pytest.mark.parametrize("steps_before", [0, 2])
@pytest.mark.parametrize("through_data", [False, True])
def test_weights_that_are_loaded_later_are_kept(steps_before, through_data):
    model, loaded = network(0), network(1)
    optimizer = CubicAdam(model.parameters(), lr=1e-6)
    train(model, optimizer, steps_before)
    if through_data:
        for own, other in zip(model.parameters(), loaded.parameters(), strict=True):
            own.data = other.data.clone()
    else:
        model.load_state_dict(loaded.state_dict())
    train(model, optimizer)
    assert_same(model, loaded, 1e-4)


def test_it_is_adamw_on_the_cube_roots():
    weight, root = (nn.Parameter(torch.tensor([[0.5, -2.0]]) ** power) for power in (3, 1))
    optimizers = CubicAdam([weight], 0.1, 0.3), torch.optim.AdamW([root], 0.1, weight_decay=0.3)
    for gradient in torch.randn(5, 1, 2, generator=torch.Generator().manual_seed(0)):
        weight.grad = root.grad = gradient
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(weight, root**3)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_saved_state_goes_on_as_if_unbroken(layout):
    model = network(0)
    train(model, optimizer := CubicAdam(model.parameters(), 0.01, 0.1))
    torch.save(optimizer.state_dict(), file := io.BytesIO())
    twin = copy.deepcopy(model).to(memory_format=layout)
    resumed = CubicAdam(twin.parameters(), 99)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    train(model, optimizer)
    train(twin, resumed)
    assert_same(model, twin, 0 if layout == torch.contiguous_format else 1e-6)


def test_groups_schedulers_and_frozen_layers():
    model, before = network(0), network(0)
    optimizer = CubicAdam([{"params": model[0].parameters(), "lr": 0}], lr=0.01)
    optimizer.add_param_group({"params": model[2].parameters()})
    model[2].bias.requires_grad_(False)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0)
    losses = train(model, optimizer)
    assert losses[-1] < losses[0] and torch.equal(model[2].bias, before[2].bias)
    assert_same(model[0], before[0], 1e-6)
    scheduler.step()
    assert len(set(train(model, optimizer))) == 1
    torch.optim.lr_scheduler.OneCycleLR(CubicAdam(model.parameters()), 0.1, 10)  # it also moves the betas
