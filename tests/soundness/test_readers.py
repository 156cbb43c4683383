import json
import os
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import settings

from outward import certificate, formats

LONG = settings().max_examples > 100
# How many damaged files each reader gets: in a quick run, and in a long one.
COUNTS = {
    "certificate": (100, 4000),
    "sparse_certificate": (20, 500),
    "certificate_of_each_claim": (50, 2600),
    "certificate_of_each_rule": (15, 500),
    "query": (200, 8000),
    "system_file": (150, 6000),
    "onnx_file": (150, 6000),
    "onnx_operator": (0, 9000),  # its originals take seconds to make
    "table_of_samples": (50, 2500),
    "table_of_features": (50, 2000),
    "box": (50, 2000),
    "npz": (60, 2000),
    "idx": (30, 1000),
    "cifar": (20, 300),
    "image_folder": (40, 2000),
    "instance_list": (50, 2000),
    "table_of_trajectories": (50, 2000),
    "npz_of_trajectories": (60, 2000),
    "npz_for_training": (60, 2000),
}


@pytest.mark.soak
@pytest.mark.skipif(os.name != "posix", reason="the caps need setrlimit")
def test_every_reader_reads_a_damaged_file_or_clearly_refuses_it_within_the_caps(counts, tmp_path):
    orders = {reader: both[LONG] for reader, both in COUNTS.items() if both[LONG]}
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "soundness.fuzzing", tmp_path, *(f"{r}={count}" for r, count in orders.items())]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, f"status {run.returncode} on {tmp_path / 'current'}\n{run.stderr[-3000:]}"
    found = json.loads(run.stdout)
    for reader, outcomes in found["outcomes"].items():
        counts.update({"fuzzed files": orders[reader], "fuzzed files refused": outcomes.get("refused", 0)})
        counts[f"fuzzed files for {reader}"] += orders[reader]
    assert not found["faults"], "\n\n".join(found["faults"].values())
    for reader, outcomes in found["outcomes"].items():
        assert min(outcomes.get("read", 0), outcomes.get("refused", 0)) > orders[reader] / 20, reader
    assert found["readers"] == list(COUNTS)
    assert list(unreached(found["reached"])) == []


def unreached(reached):
    """The modules that read files, and their functions named read_…, that no damaged file has entered."""
    for package in (certificate, formats):
        for _, name, _ in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            entered = {each.removeprefix(f"{name}:") for each in reached if each.startswith(f"{name}:")} - {"<module>"}
            own = [key for key, value in vars(import_module(name)).items() if getattr(value, "__module__", "") == name]
            yield from [f"{name}:{key}" for key in own if key.startswith("read_") and key not in entered]
            yield from [name] * (not entered)
