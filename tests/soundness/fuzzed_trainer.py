"""The readers that only the trainer has. No verdict rests on them, but they too owe a damaged file a clear message."""

import numpy as np

from outward_trainer.latent.data_files import read_observations
from outward_trainer.properties.instance_list import read_instances
from outward_trainer.robust.data import load_dataset
from random_proofs import pick
from soundness.damage import garbled, garbled_table
from soundness.fuzzed_data import damaged_npz
from soundness.fuzzed_texts import write

INSTANCES = """onnx,vnnlib,timeout
nets/a.onnx,p.vnnlib,60
b/a.onnx.gz,p.vnnlib,0.5
"[('f', 'a.onnx'), ('g', 'b.onnx')]",q.vnnlib,9
"""
TIMES = np.arange(60) / 10
PATHS = np.sin(TIMES[:, None] + np.arange(4).reshape(2, 1, 2))  # (paths, steps, states)


def instance_list(rng, folder, number):
    read_instances(write(rng, folder / "input.csv", pick(rng, garbled, garbled_table)(rng, INSTANCES)))


def table_of_trajectories(rng, folder, number):
    rows = [f"{name},{t},{a},{w}" for name, path in enumerate(PATHS) for t, (a, w) in zip(TIMES, path, strict=True)]
    start = garbled_table(rng, "\n".join(["path,time (s),angle,rate", *rows[:2]]))  # the header's share of the damage
    text = pick(rng, "\n".join([start, *rows[2:]]), garbled_table(rng, "\n".join(["path,t,angle,rate", *rows])))
    layout = pick(rng, {}, {}, {"states": ["rate"]}, {"path_column": "path", "time_scale": 0.001})
    _ = read_observations(write(rng, folder / "input.csv", text), "0.1", **layout).scales


def npz_of_trajectories(rng, folder, number):
    times = pick(rng, {"t": TIMES}, {"dt": np.array([0.1])})
    path = damaged_npz(rng, folder, states=PATHS, sigma=np.eye(2), equilibrium=np.zeros(2), **times)
    _ = read_observations(path).scales


def npz_for_training(rng, folder, number):
    images, labels = np.arange(8, dtype="u1").reshape(2, 1, 2, 2), np.arange(2)
    path = damaged_npz(rng, folder, x_train=images, y_train=labels, x_test=images, y_test=labels)
    load_dataset(path).training_digest()


READERS = [instance_list, table_of_trajectories, npz_of_trajectories, npz_for_training]
