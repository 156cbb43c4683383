import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import prune

from outward.errors import InputError
from outward_trainer.robust import (
    crown_ibp_loss,
    ibp_loss,
    mtl_ibp_loss,
    sabr_loss,
    shi_regulariser,
    staps_loss,
    taps_loss,
    zonotope_loss,
)
from outward_trainer.robust.engines import is_chain
from outward_trainer.robust.intervals import margins_of


class Module(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def residual():
    def forward(x, first, norm, second, hidden, last):
        x = F.relu(norm(first(x)), inplace=True)
        y = second(x)
        y += x
        return last(torch.tanh(hidden(F.max_pool2d(y, 2).view(-1, 27))))

    convolutions = nn.Conv2d(2, 3, 3, padding=1), nn.BatchNorm2d(3), nn.Conv2d(3, 3, 3, padding="same")
    return Module(forward, *convolutions, nn.Linear(27, 8), nn.Linear(8, 4))


def activations():
    def forward(x, *functions):
        x = 8 * x - 4
        more = [x.sin(), x.cos(), x.abs(), x * x, x**3, 1 / (x + 5), 2 - x, torch.where(x > 0.5, x, -2 * x)]
        return torch.cat([function(x) for function in functions] + more, 1).flatten(1)

    kinds = nn.GELU, nn.SiLU, nn.Mish, nn.Hardswish, nn.ELU, nn.SELU, nn.PReLU, nn.LeakyReLU, nn.Softplus, nn.ReLU6
    return Module(forward, *(kind() for kind in (*kinds, nn.Sigmoid, nn.Softsign)), nn.Softmax(2), nn.LogSoftmax(1))


def images():
    resize = nn.Upsample(scale_factor=2, mode="bilinear"), nn.ConvTranspose2d(4, 2, 2), nn.AdaptiveAvgPool2d(2)
    first = nn.Conv2d(2, 4, 3, padding=1, padding_mode="reflect")
    return nn.Sequential(first, nn.GroupNorm(2, 4), nn.InstanceNorm2d(4), *resize, nn.Dropout(), nn.Flatten())


def sequences():
    def forward(x, attention, recurrence):
        return recurrence(attention(x.reshape(len(x), 2, 36)[:, :, :4]))[0][:, -1]

    return Module(forward, nn.TransformerEncoderLayer(4, 2, 4, batch_first=True), nn.LSTM(4, 4, batch_first=True))


def masked():
    def forward(x, last):
        x = F.pad(x[:, :, 0], (1, 1), "circular") - 0.5
        x[:, 0] = -2 * x[:, 1]
        weights = (x + torch.tensor([0.0] * 7 + [-torch.inf])).softmax(2)
        return last(torch.cat([(weights * x).sum(2), x.var(2), x.prod(2), torch.ones_like(x)[:, 0, :2]], 1))

    return Module(forward, nn.Linear(8, 4))


def pruned():
    return nn.Sequential(nn.Flatten(), prune.l1_unstructured(nn.Linear(72, 4), "weight", 0.5))


@pytest.mark.parametrize(
    ("build", "method"),
    [(build, ibp_loss) for build in (residual, activations, images, sequences, masked, pruned)]
    + [(build, method) for build in (residual, images, masked) for method in (crown_ibp_loss, zonotope_loss)],
)
def test_bounds_hold_samples_and_close_on_a_point(build, method, batch):
    model, (x, y) = build().double().eval(), batch
    torch.testing.assert_close(method(model, x, y, 0).proxy_margins, margins_of(model(x), y))
    for eps in (1e-4, 0.1):
        loss = method(model, x, y, eps)
        for trial in range(20):
            noise = torch.randn_like(x).sign() if trial % 2 else 2 * torch.rand_like(x) - 1
            assert (loss.proxy_margins <= margins_of(model((x + eps * noise).clamp(0, 1)), y) + 1e-9).all()
        assert all(slope.isfinite().all() for slope in torch.autograd.grad(loss.value, list(model.parameters())))


@pytest.mark.parametrize("loss", [ibp_loss, taps_loss, crown_ibp_loss, zonotope_loss])
def test_a_traced_chain_has_the_chains_loss_and_gradient(model, batch, loss):
    twin = Module(lambda x, chain: chain(x + 0), copy.deepcopy(model.train()))
    assert is_chain(model) and not is_chain(twin)
    results = []
    for subject in (model, twin):
        torch.manual_seed(1)
        found = loss(subject, *batch, 0.02)
        found.backward()
        results.append([found.proxy_margins, *(p.grad for p in subject.parameters()), *subject.buffers()])
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(shi_regulariser(subject, batch[0], 0.02) for subject in (model, twin)))


@pytest.mark.parametrize("loss", [mtl_ibp_loss, sabr_loss, staps_loss])
def test_a_residual_network_trains(loss, batch):
    model, values = residual().double(), []
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(12):
        optimizer.zero_grad()
        values.append(loss(model, *batch, 0.002, pgd_steps=1).value)
        values[-1].backward()
        optimizer.step()
    assert values[-1] < 0.7 * values[0]


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (lambda x: x if x.sum() > 0 else -x, "cannot be traced"),
        (lambda x: x.lgamma(), "lgamma"),
        (lambda x: x.gather(1, x.sort(1).indices), "indices"),
        (lambda x: x.gather(1, (3 * x).long()), "indices"),
        (lambda x: (x, x), "returns a tuple"),
    ],
)
def test_what_has_no_bounds_is_refused_by_name(forward, cause):
    with pytest.raises(InputError, match=cause):
        ibp_loss(Module(forward), torch.rand(4, 6), torch.arange(4), 0.1)


@pytest.mark.parametrize("loss", [crown_ibp_loss, zonotope_loss])
def test_linear_bounds_refuse_a_moved_batch_axis(loss):
    with pytest.raises(InputError, match="moves its batch axis"):
        loss(Module(lambda x: x.T.relu().T), torch.rand(4, 4), torch.arange(4), 0.1)
