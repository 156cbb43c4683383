"""Each command and public call on a small input, a usual one and one ten times larger. The inputs are random."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from commands import row, run, table
from peers import duration

import outward
import outward_trainer
from outward.affine import AffineExpressionEngine
from outward.certificate.document import Certificate
from outward.kernel.proof.rules import LinearRule
from outward.kernel.proof.tree import FIRST_RULE, SPLIT, Proof
from outward_trainer.files.certificates import write_certificate
from outward_trainer.latent import Settings, read_observations
from outward_trainer.lyapunov import arm
from outward_trainer.properties.claims import read_claim
from outward_trainer.robust import export_onnx

Timings = Iterator[tuple[str, str]]


def command(*line: object) -> str:
    done = run(*line, "--jobs", 1) if line[1] != "train" else run(*line)
    assert {report["verdict"] for report in done.reports} == {"holds"}, done.reports
    return f"{duration(done.seconds)}, {done.megabytes:,.0f} MB"


def call(work: Callable[..., object], *arguments: object, **options: object) -> str:
    start = time.perf_counter()
    result = work(*arguments, **options)
    assert not isinstance(result, outward.Report) or result, result
    return duration(time.perf_counter() - start)


def perceptron(*sizes: int) -> torch.nn.Module:
    layers = [layer for n, m in pairwise(sizes) for layer in (torch.nn.Linear(n, m), torch.nn.ReLU())]
    return torch.nn.Sequential(*layers[:-1])


def problem(folder: Path, *sizes: int) -> tuple[Path, Path]:
    """A network, and a property that is true by a wide margin."""
    export_onnx(perceptron(*sizes, 2), sizes[:1], folder / "net.onnx")
    lines = [f"(declare-const X_{i} Real) (assert (>= X_{i} 0.25)) (assert (<= X_{i} 0.5))" for i in range(sizes[0])]
    lines += ["(declare-const Y_0 Real) (declare-const Y_1 Real) (assert (>= Y_0 1e6))"]
    (folder / "p.vnnlib").write_text("\n".join(lines))
    return folder / "net.onnx", folder / "p.vnnlib"


def checked(path: Path, *own: object) -> Timings:
    yield "`check`", command("check", path, *own)
    yield "`outward.check`", call(outward.check, path)
    yield "`certify report`", command("certify", "report", path)
    yield "`figures`", call(outward_trainer.figures, path)


def proved(folder: Path, *sizes: int) -> Timings:
    (model, spec), path = problem(folder, *sizes), folder / "c.json"
    yield "`certify prove`", command("certify", "prove", model, spec, "-o", path)
    yield "`prove`", call(outward_trainer.prove, model, spec, path, jobs=1)
    yield from checked(path, "--model", model, "--spec", spec)


def weights(folder: Path, count: int) -> Timings:
    yield from proved(folder, 10, *[int((count / 2) ** 0.5)] * 3)


def inputs(folder: Path, count: int) -> Timings:
    yield from proved(folder, count, 10)


def leaves(folder: Path, count: int) -> Timings:
    """Every cell of a level is halved along the same input."""
    claim, depth, middles, values = (
        read_claim(*problem(folder, 4, 32, 32)),
        count.bit_length() - 1,
        np.zeros((1, 4)),
        [],
    )
    for level in range(depth):
        values.append(0.375 + middles[:, level % 4])
        step = np.eye(4)[level % 4] * 2.0 ** (-4 - level // 4)
        middles = np.stack([middles - step, middles + step], 1).reshape(-1, 4)
    actions = np.repeat([SPLIT, FIRST_RULE], [count - 1, count]).astype(np.int32)
    arguments = np.append((np.arange(depth) % 4).repeat(2 ** np.arange(depth)), np.zeros(count)).astype(np.int32)
    proof = Proof(actions, arguments, np.concatenate(values), (LinearRule(),))
    write_certificate(folder / "c.json", replace(Certificate(1, claim), proofs=(proof,)))
    yield from checked(folder / "c.json")


def instances(folder: Path, count: int) -> Timings:
    problem(folder, 4, 32, 32)
    (folder / "instances.csv").write_text("net.onnx,p.vnnlib,60\n" * count)
    yield "`certify prove`", command("certify", "prove", folder / "instances.csv", "-o", folder / "all")
    yield "`check`", command("check", folder / "all")


def images(folder: Path, count: int) -> Timings:
    x, model = np.random.default_rng(0).integers(256, size=(count, 784), dtype=np.uint8), perceptron(784, 100, 10)
    y, data = model(torch.tensor(x) / 255).argmax(1).numpy(), ("--data", folder / "data.npz", "--eps", "0.0001")
    np.savez(folder / "data.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    options = ("--model", "mlp", "--epochs", 1, "--timeout", 0)
    yield "`certify train`, one epoch", command("certify", "train", *data, *options, "-o", folder / "trained")
    yield "`export`", call(outward_trainer.export, model, x, y, "0.0001", folder, timeout=0, jobs=1)
    options = ("--timeout", 0, "-o", folder / "c.json")
    yield "`certify accuracy`", command("certify", "accuracy", folder / "model.onnx", *data, *options)
    yield from checked(folder / "c.json")


def states(folder: Path, count: int) -> Timings:
    yield "`certify lyapunov`", command("certify", "lyapunov", "--arm", count // 2, "-o", folder / "c.json")
    yield "`certify_system`", call(outward_trainer.certify_system, arm(count // 2), folder / "c.json", jobs=1)
    yield from checked(folder / "c.json")


def samples(folder: Path, count: int) -> Timings:
    times, starts = np.arange(50) * 0.02, np.random.default_rng(0).uniform(-1, 1, (count // 50, 1, 2))
    paths = starts * np.exp(-times[:, None] * [1, 2])
    rows = np.column_stack([np.tile(times, len(paths)), paths.reshape(-1, 2)])
    np.savetxt(folder / "runs.csv", rows, "%.8f", ",", header="t,x,y", comments="")
    options = ("--sigma", 0.01, "--steps", 200, "-o", folder / "c.json")
    yield "`certify latent`, 200 steps", command("certify", "latent", folder / "runs.csv", *options)
    yield "`read_observations`", call(read_observations, folder / "runs.csv", 0.01)
    data = read_observations(folder / "runs.csv", 0.01)
    yield "`certify_latent`", call(outward_trainer.certify_latent, data, folder / "c.json", Settings(steps=200), jobs=1)


def pixels(folder: Path, count: int) -> Timings:
    image, engine = np.zeros((1, 3, *[round(count**0.5)] * 2)), AffineExpressionEngine()
    layer = partial(engine.conv2d_layer, weights=np.ones((64, 3, 3, 3)), bias=None, input_shape=image.shape)

    def bounds() -> object:
        return engine.relu(layer(engine.create_input_expressions(image, 0.01))[0]).get_bounds()

    yield "`outward.affine`, convolution and ReLU", call(bounds)


SIZES = {
    weights: (10**4, 10**6, 10**7),
    inputs: (100, 10**4, 10**5),
    leaves: (2**10, 2**17, 2**20),
    instances: (10, 100, 1000),
    images: (200, 5000, 50000),
    states: (2, 4, 40),
    samples: (2000, 50000, 500000),
    pixels: (64, 784, 7744),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"of {', '.join(kind.__name__ for kind in SIZES)} (default: all)")
    chosen = parser.parse_args().kinds
    table("work", "small", "usual", "large")
    for name in ("check", "certify"):
        line = [Path(sys.executable).with_name(name), "--help"]
        row(f"`{name} --help`", call(subprocess.run, line, capture_output=True, check=True), "", "")
    for kind, sizes in SIZES.items():
        if not chosen or kind.__name__ in chosen:
            columns = []
            for size in (sizes[0], *sizes):  # the first run only loads the modules
                torch.manual_seed(0)
                with tempfile.TemporaryDirectory() as scratch:
                    columns.append(dict(kind(Path(scratch), size)))
            row(f"**{kind.__name__}**", *(f"{size:,}" for size in sizes))
            for work in columns[0]:
                row(work, *(column[work] for column in columns[1:]))
