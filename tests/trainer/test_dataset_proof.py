import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
import torch

import outward
from onnx_models import Net, mlp, run_onnxruntime
from outward.errors import InputError
from outward_trainer import on_cluster
from outward_trainer.accuracy import search
from outward_trainer.accuracy.certify import certify_dataset
from outward_trainer.cli.main import main
from outward_trainer.prover import schedule
from outward_trainer.robust import export_onnx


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
    with pytest.raises(InputError, match="from 0 to 255, outside the valid range; set that range"):
        certify_dataset(net.save(tmp_path / "m.onnx"), images, labels, 0.1, tmp_path / "c.json", divisor=1)


def test_a_fixed_batch_size_is_named(tmp_path, data):
    model = Net(x=[2, 16])
    model.add("Relu", "x")
    with pytest.raises(InputError, match="takes 32 numbers, and an image has 16; export it with a batch size of 1"):
        certify_dataset(model.save(tmp_path / "m.onnx"), *data[1:], 0.1, tmp_path / "c.json")


def test_the_command_takes_a_test_set_alone_with_any_range(tmp_path, data, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    net, images, labels = data
    np.savez("test.npz", x_test=images / 64 - 2, y_test=labels[:, None])
    command = ["accuracy", str(net.save("m.onnx")), "--data", "test.npz", "--eps", "1/100", "--timeout", "0", "-o"]
    assert main([*command, "c.json"]) == main([*command, "test.npz", "--unclipped"]) == 2
    assert re.search("outside the valid range.*would replace an input", capsys.readouterr().err, re.S)
    for flags, clipped in ((["--unclipped"], False), (["--range", "-2", "2"], True)):
        assert main([*command, "c.json", "--jobs", "1", *flags]) == 0
        assert ("0.01 to each input, clipped to [-2, 2]" in capsys.readouterr().out) == clipped


def test_channels_go_where_the_model_wants_them(tmp_path):
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(60, 2))
    images, labels = torch.randint(256, (3, 3, 4, 5), dtype=torch.uint8), [0, 1, 0]
    export_onnx(model, (3, 4, 5), tmp_path / "m.onnx")

    def digest(pixels):
        return certify_dataset(tmp_path / "m.onnx", pixels, labels, 0, tmp_path / "c.json", timeout=0, jobs=1).digest

    assert digest(images) == digest(images.permute(0, 2, 3, 1)) == digest(images.flatten(1))
    with pytest.raises(InputError, match=r"takes images of shape \(3, 4, 5\)"):
        digest(images.permute(0, 1, 3, 2))


@pytest.mark.parametrize("workers", ["processes", "cluster"])
def test_workers_decide_the_same_images(tmp_path, data, workers, monkeypatch):
    net, images, labels = data
    question = (net.save(tmp_path / "m.onnx"), np.tile(images, (3, 1)), np.tile(labels, 3), "0.08")
    alone = certify_dataset(*question, tmp_path / "a.json", jobs=1)
    monkeypatch.setattr(schedule, "SOLO_SECONDS", 0)
    monkeypatch.setattr(schedule, "PROBLEMS_PER_WORKER", 1)
    monkeypatch.setattr(search, "CHUNK_IMAGES", 16)
    with ThreadPoolExecutor(2) as pool, on_cluster(pool, 2) if workers == "cluster" else nullcontext():
        together = certify_dataset(*question, tmp_path / "b.json", jobs=2)
    assert together.verdict == "holds" and together.details["undecided_images"] == 0
    assert 0 < together.certified == alone.certified
