import sys
import types
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from torch import nn

from outward_trainer.robust import Normalize


@pytest.fixture(autouse=True)
def seeded_and_single_threaded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def _convolutional():
    return nn.Sequential(
        Normalize([0.4, 0.6], [0.5, 0.25]),
        nn.Conv2d(2, 4, 3, padding=1),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.Conv2d(4, 4, 2, stride=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(36, 12),
        nn.BatchNorm1d(12),
        nn.ReLU(),
        nn.Linear(12, 4),
    )


def _pooled():
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=2, dilation=2, groups=2, bias=False),
        nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm2d(4), nn.MaxPool2d(2)),
        nn.AvgPool2d(2, stride=1, padding=1, count_include_pad=False),
        nn.Flatten(),
        nn.Linear(64, 8),
        nn.ReLU(),
        nn.Linear(8, 4),
    )


def _dense():
    hidden = [nn.Linear(72, 16), nn.ReLU(), nn.Linear(16, 12), nn.ReLU(), nn.Linear(12, 8), nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(8, 4))


@pytest.fixture(params=[_convolutional, _pooled, _dense], ids=lambda build: build.__name__[1:])
def model(request, seeded_and_single_threaded):
    """Float64, in evaluation mode, from (2, 6, 6) to 4 classes, with batch norms far from the identity."""
    network = request.param()
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            for values in (layer.weight, layer.bias, layer.running_mean):
                values.data.normal_()
            layer.running_var.uniform_(0.5, 2)
    return network.double().eval()


@pytest.fixture
def batch():
    generator = torch.Generator().manual_seed(1)
    return torch.rand(8, 2, 6, 6, dtype=torch.float64, generator=generator), torch.arange(8) % 4


@pytest.fixture(scope="session")
def lirpa():
    """auto_LiRPA. Version 0.3 needs three names that numpy and torch have dropped."""
    if find_spec("auto_LiRPA") is None:
        pytest.skip("auto_LiRPA is not installed; `make test` installs it")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "numpy.lib.arraysetops", types.SimpleNamespace(isin=np.isin))
        patch.setattr(import_module("torch.onnx.symbolic_helper"), "_set_opset_version", lambda _: None, raising=False)
        patch.setattr(torch._C.Node, "__getitem__", lambda node, key: getattr(node, node.kindOf(key))(key), False)
        yield import_module("auto_LiRPA")
