"""A deep residual network is certified in float32, though plain intervals lose everything on the way."""

import numpy as np

from default_sessions import bounds_at, run_session
from onnx_models import Net
from outward_trainer import certify_dataset
from outward_trainer.prover.bounders import waists


def test_twenty_layers_at_radius_0(tmp_path, monkeypatch):
    rng, net = np.random.default_rng(0), Net(x=[1, 16, 4, 4])

    def convolved(x):
        return net.add("Conv", x, rng.normal(size=(16, 16, 3, 3)) / 12, pads=[1] * 4)

    y = "x"
    for _ in range(10):
        y = net.add("Relu", net.add("Add", convolved(net.add("Relu", convolved(y))), y))
    net.add("Gemm", net.add("Flatten", net.add("GlobalAveragePool", y)), rng.normal(size=(16, 4)))
    image = rng.random((1, 256), np.float32)
    assert not (bounds_at(net.proto(), image).magnitude() < 1e4).any()

    outcomes, close = [], waists.close_by_waists
    monkeypatch.setattr(waists, "LEAST_BENT", 1)
    monkeypatch.setattr(waists, "close_by_waists", lambda *args: outcomes.append(close(*args)) or outcomes[-1])
    label = run_session(net.proto(), image).argmax()
    report = certify_dataset(net.save(tmp_path / "m.onnx"), image, [label], 0, tmp_path / "c.json", jobs=1)
    assert outcomes == [True] and report and report.certified == 1
