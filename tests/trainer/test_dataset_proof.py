import numpy as np
import pytest

import outward
from onnx_models import mlp, run_onnxruntime
from outward.errors import InputError
from outward_trainer.dataset_proof import certify_dataset


@pytest.fixture(scope="module")
def data():
    net, images = mlp([16, 12, 12, 3], seed=1), np.random.default_rng(0).integers(256, size=(40, 16)).astype(np.uint8)
    labels = np.array([run_onnxruntime(net.proto(), x / np.float32(255))[0].argmax() for x in images])
    labels[:4] = (labels[:4] + 1) % 3
    return net, images, labels


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_search_decides_what_intervals_leave_open(tmp_path, data, arithmetic):
    net, images, labels = data
    model, options = net.save(tmp_path / "m.onnx"), {"divisor": 255, "arithmetic": arithmetic, "jobs": 1}
    plain = certify_dataset(model, images, labels, "0.06", tmp_path / "c.json", timeout=0, **options)
    full = certify_dataset(model, images, labels, "0.06", tmp_path / "c.json", **options)
    assert plain.verdict == full.verdict == outward.check(tmp_path / "c.json", model=model).verdict == "holds"
    assert plain.details["clean_accuracy"] == full.details["clean_accuracy"] == 0.9
    assert plain.certified < full.certified and full.details["refuted_accuracy"] > 0.1
    assert full.details["undecided_images"] == 0


def test_pixels_outside_the_valid_range_are_refused(tmp_path, data):
    net, images, labels = data
    with pytest.raises(InputError, match="outside the valid range"):
        certify_dataset(net.save(tmp_path / "m.onnx"), images, labels, 0.1, tmp_path / "c.json", divisor=1)
