"""Processor time and peak memory of `certify accuracy` and `check` on many images, as uint8 and as float32.

The images are ten random patterns of 28 × 28 with noise, and the model is a fixed 784-32-10 network that tells them
apart. Intervals certify them all, so this measures the handling of the data, and no attack or search.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from commands import run
from tables import duration, row, table

from outward_trainer.robust import export_onnx

PIXELS, HIDDEN, CLASSES = 784, 32, 10


def patterned_images(count: int) -> tuple[torch.nn.Module, np.ndarray, np.ndarray]:
    """The model, the images as float32, and their labels."""
    random = np.random.default_rng(0)
    patterns = random.random((CLASSES, PIXELS), np.float32) - 0.5
    first = np.vstack([patterns / 16, random.normal(size=(HIDDEN - CLASSES, PIXELS)) / 400])
    second = np.eye(CLASSES, HIDDEN) + random.normal(size=(CLASSES, HIDDEN)) / 50
    model = torch.nn.Sequential(torch.nn.Linear(PIXELS, HIDDEN), torch.nn.ReLU(), torch.nn.Linear(HIDDEN, CLASSES))
    weights = {"0.weight": first, "0.bias": -first.sum(1) / 2, "2.weight": second, "2.bias": np.zeros(CLASSES)}
    model.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    labels = random.integers(CLASSES, size=count)
    return model, (random.random((count, PIXELS), np.float32) + patterns[labels] * 0.8).clip(0, 1), labels


def write_files(folder: Path, count: int) -> None:
    model, images, labels = patterned_images(count)
    export_onnx(model, (PIXELS,), folder / "model.onnx")
    np.savez(folder / "float32.npz", x_test=images, y_test=labels)
    np.savez(folder / "uint8.npz", x_test=np.rint(images * 255).astype(np.uint8), y_test=labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000, metavar="N", help="default: 100,000")
    parser.add_argument("--arithmetic", choices=["real", "float32"], default="float32", help="of the claim")
    options = parser.parse_args()
    table("images", "their file", "certified", "certify", "check", "the certificate")
    with TemporaryDirectory() as name:
        write_files(folder := Path(name), options.images)
        for kind in ("uint8", "float32"):
            model, data, output = folder / "model.onnx", folder / f"{kind}.npz", folder / f"{kind}.json"
            question = ("--data", data, "--eps", "0.1", "--arithmetic", options.arithmetic, "--jobs", 1)
            proving = run("certify", "accuracy", model, *question, "--by-hash", "-o", output)
            checking = run("check", output, "--model", model, *question)
            costs = (f"{duration(each.cpu_seconds)}, {each.megabytes:,.0f} MB" for each in (proving, checking))
            stored, written = (f"{path.stat().st_size / 2**20:.3g} MB" for path in (data, output))
            row(kind, stored, f"{checking.reports[0]['certified']:.2%}", *costs, written)


if __name__ == "__main__":
    main()
