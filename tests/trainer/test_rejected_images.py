"""A search's faulty proof of one image must not cost the other images their verdict."""

import numpy as np
import pytest

import outward
from onnx_models import Net
from outward.interface.proofs import LinearRule
from outward_trainer import certify_dataset
from outward_trainer.accuracy.findings import Chunk
from outward_trainer.accuracy.search import Images
from outward_trainer.prover.sketch import Sketch


def claims_every_image(tools, images):
    space, cells = tools.cells(images)
    (sketch := Sketch(space)).close_labels(cells.label, LinearRule())
    return Chunk(images, sketch.steps, np.ones(len(images), bool))


@pytest.mark.parametrize("by_hash", [False, True])
def test_an_image_whose_proof_fails_is_left_undecided(by_hash, monkeypatch, tmp_path):
    net = Net(17, x=[1, 2])
    net.add("Relu", "x")
    model, output = net.save(tmp_path / "m.onnx"), tmp_path / "c.json"
    images, labels = np.float32([[0.9, 0.1], [0.55, 0.5], [0.1, 0.9], [0.8, 0.2]]), [0, 0, 1, 0]
    monkeypatch.setattr(Images, "screen", claims_every_image)
    for _ in range(2):  # the second time, over the first one's file
        report = certify_dataset(model, images, labels, "0.1", output, timeout=0, jobs=1, by_hash=by_hash)
        assert (report.verdict, report.certified, report.details["undecided_images"]) == ("holds", 0.75, 1)
        assert "kept" not in report.details
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.json", "m.onnx"]
    assert by_hash or outward.check(output).verdict == "holds"
