import itertools
import json
import os
import socket
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from outward.errors import InputError
from outward_trainer.robust import CubicAdam, build_model, ibp_loss
from outward_trainer.robust.augmentation import augment
from outward_trainer.robust.data import load_dataset
from outward_trainer.robust.intervals import Box, propagate
from outward_trainer.robust.options import Settings
from outward_trainer.robust.stages import folded_stages
from outward_trainer.robust.training import Trainer, schedule

SHORT = Settings(eps="0.05", epochs=2, precision="float32")


@pytest.fixture(scope="module")
def digits():
    return load_dataset("digits")


@pytest.fixture(scope="module")
def few(digits):
    return replace(digits, train=digits.train[:32])


def same_weights(one, other):
    return all(map(torch.equal, one.state_dict().values(), other.state_dict().values()))


@pytest.mark.parametrize("method", [None, "sabr", "taps", "staps", "zonotope"])
def test_each_method_learns_robust_digits(digits, tmp_path, method, capsys):
    model = Trainer(replace(SHORT, method=method, epochs=12), digits, tmp_path).fit()
    images, labels = torch.from_numpy(digits.test.images) / 16, torch.from_numpy(digits.test.labels)
    assert ibp_loss(model, images, labels, 0.02).proxy_error_rate < 0.4
    rows = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert [row["epoch"] for row in rows] == [*range(1, 13)] and rows[0]["eps"] < rows[-1]["eps"] == 0.05
    assert capsys.readouterr() == ("", "")  # no bar off a terminal


@pytest.mark.parametrize(("method", "model"), [("staps", "cnn-small"), ("ibp", "cnn7")])
def test_a_resumed_run_ends_with_the_same_bits(few, tmp_path, method, model):
    settings = replace(SHORT, method=method, model=model, batch_size=16, clean_weight=0.2, shift_share=0.5)
    whole = Trainer(settings, few, tmp_path / "whole").fit()
    Trainer(settings, few, tmp_path / "cut").epoch()
    (tmp_path / "cut/metrics.jsonl").unlink()
    assert same_weights(whole, Trainer(settings, few, tmp_path / "cut", resume=True).fit())
    assert len((tmp_path / "cut/metrics.jsonl").read_text().splitlines()) == 2


def test_the_seed_matters(few, tmp_path):
    assert not same_weights(*(Trainer(replace(SHORT, seed=n), few, tmp_path / str(n)).fit() for n in (0, 1)))


def test_an_earlier_run_is_never_overwritten(digits, few, tmp_path):
    Trainer(SHORT, few, tmp_path).fit()
    saved = (tmp_path / "checkpoint.pt").read_bytes()
    for settings, data, resume, cause in [
        (SHORT, few, False, "already holds.*--resume"),
        (replace(SHORT, eps="0.1"), few, True, "eps 1/20, not 1/10"),
        (replace(SHORT, loss_options={"relu_upper_retention": 0.5}), few, True, "relu_upper_retention"),
        (SHORT, digits, True, "training data"),
    ]:
        with pytest.raises(InputError, match=cause):
            Trainer(settings, data, tmp_path, resume=resume)
    assert (tmp_path / "checkpoint.pt").read_bytes() == saved


def test_resume_does_not_adopt_a_foreign_model(few, tmp_path):
    (tmp_path / "model.onnx").write_text("mine")
    with pytest.raises(InputError, match=r"already holds model\.onnx"):
        Trainer(SHORT, few, tmp_path, resume=True)


def test_a_checkpoint_runs_no_code(few, tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"identity": {}, "state": Code()}, tmp_path / "checkpoint.pt")
    with pytest.raises(InputError, match="no checkpoint of this trainer"):
        Trainer(SHORT, few, tmp_path, resume=True)
    assert not (tmp_path / "ran").exists()


def test_divergence_keeps_the_last_good_checkpoint(few, tmp_path):
    with pytest.raises(InputError, match="diverged"):
        Trainer(replace(SHORT, lr=1e4, epochs=9), few, tmp_path).fit()
    weights = torch.load(tmp_path / "checkpoint.pt", weights_only=True)["state"]["model"]
    assert all(values.isfinite().all() for values in weights.values())


def test_a_bad_split_fails_before_the_warm_up(few, tmp_path):
    with pytest.raises(InputError, match="split must be"):
        Trainer(replace(SHORT, method="taps", loss_options={"split": 99}), few, tmp_path)


def test_a_timed_run_stops_inside_an_epoch(digits, tmp_path):
    trainer = Trainer(Settings(eps="0.1", train_seconds=1e-9), digits, tmp_path)
    trainer.fit()
    assert [(row["steps"], row["progress"]) for row in trainer.history] == [(1, 1)]


def test_augmentation_moves_and_mirrors_the_asked_share():
    images = torch.zeros(400, 2, 5, 7, dtype=torch.uint8)
    images[:, :, 2, 1] = 9
    moved = augment(images, 1, 0.5, 0)
    places = Counter(map(tuple, moved[:, 1].nonzero()[:, 1:].tolist()))
    assert set(places) == set(itertools.product([1, 2, 3], [0, 1, 2])) and 190 < places[2, 1] < 260
    assert torch.equal(moved[:, 0], moved[:, 1])
    assert 70 < augment(images, 1, 0, 0.25)[:, 0, 2, 5].count_nonzero() < 130


def test_the_optimiser_keeps_jitter_small_and_frees_zero_weights():
    weight = torch.zeros(2, 500, requires_grad=True)
    optimizer = CubicAdam([weight], 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        (weight[0] * torch.randn(500) + 3 * weight[0].abs() - weight[1]).sum().backward()
        optimizer.step()
    assert weight[0].abs().max() < 1e-3 and weight[1].min() > 0.99


def test_the_schedule():
    settings = Settings(eps="8/255", warmup=0.5, lr=1, train_eps_factor=2)
    radii, rates = zip(*(schedule(settings, progress) for progress in (0, 0.25, 0.5, 1)), strict=True)
    assert radii == pytest.approx([0, 8 / 255, 16 / 255, 16 / 255])
    assert 0 == rates[3] < rates[0] < rates[2] < rates[1] == 1


def test_the_initialisation_keeps_a_box_narrow():
    model, x = build_model("cnn-wide", (1, 28, 28), 10), torch.rand(4, 1, 28, 28)
    assert 0.01 < propagate(folded_stages(model)[:-1], Box.around(x, 0.1, None)).radius.mean() < 1


def test_two_processes_train_as_one_does(few, tmp_path):
    arrays = {"x_train": few.train.images * 15, "y_train": few.train.labels}
    np.savez(tmp_path / "data.npz", **arrays, x_test=few.test.images[:8] * 15, y_test=few.test.labels[:8])
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    train = "--data data.npz --eps 0.05 -o two --epochs 2 --batch-size 16 --precision float32 --device cpu"
    command = f"{launch} -m outward_trainer.robust.command {train} --timeout 0 --jobs 1 --json"
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    done = subprocess.run(
        [sys.executable, *command.split()], cwd=tmp_path, env=loopback, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) == 1 and json.loads(done.stdout)["digest"]
    saved = torch.load(tmp_path / "two/checkpoint.pt", weights_only=True)
    one = Trainer(replace(SHORT, batch_size=16), load_dataset(tmp_path / "data.npz"), tmp_path / "one").fit()
    assert saved["identity"]["processes"] == 2
    torch.testing.assert_close(saved["state"]["model"], one.state_dict(), rtol=0, atol=1e-4)
