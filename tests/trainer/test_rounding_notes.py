"""A float32 search says when rounding is what stopped it, and only then."""

import numpy as np
import pytest

from onnx_models import Net
from outward_trainer import certify_dataset, prove


@pytest.fixture
def absorbing(tmp_path):
    """Scores (x, 0) over the reals. In float32, x is added to 4,096 and taken out again."""
    net = Net(x=[1, 1])
    large = net.add("Relu", net.add("Gemm", "x", [[1.0, 0.0]], [4096.0, 0.0]))
    net.add("Gemm", large, np.eye(2), [-4096.0, 0.0], alpha=1.0)
    return net.save(tmp_path / "model.onnx")


def test_a_property_whose_margin_is_below_the_rounding(absorbing, tmp_path):
    spec = tmp_path / "spec.vnnlib"
    names = "".join(f"(declare-const {name} Real)" for name in ("X_0", "Y_0", "Y_1"))
    spec.write_text(f"{names} (assert (>= X_0 0.5)) (assert (<= X_0 1)) (assert (<= Y_0 0.49999))")
    report = prove(absorbing, spec, tmp_path / "c.json", timeout=1, arithmetic="float32", jobs=1)
    assert report.verdict == "unproven"
    assert "holds over the reals" in report.details["rounding"] and "--arithmetic real" in report.next_step


@pytest.mark.parametrize(("pixel", "noted"), [(1e-4, True), (0.5, False), (0.0, False)])
def test_images_whose_margin_is_below_the_rounding(absorbing, tmp_path, pixel, noted):
    images = np.array([[pixel], [1]], np.float32)
    report = certify_dataset(absorbing, images, [0, 0], 0, tmp_path / "c.json", timeout=0, jobs=1)
    assert ("at least 1 of the images" in report.details.get("rounding", "")) == noted
