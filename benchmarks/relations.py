"""Networks against their own, pruned and quantised copies: python benchmarks/relations.py [--timeout 30] [--only TEXT]

Each network is random. A copy is pruned as far as leaves the greatest difference that sampling finds below two thirds
of the tolerance, which is 1% of the sampled output range. For a quantised copy the tolerance is twice that difference.
"""

import argparse
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import onnxruntime

from outward_trainer.properties.prove import prove
from outward_trainer.testing import twins

SAMPLES = 4000


class Case(NamedTuple):
    copy: str  # same, pruned or quantised
    widths: tuple[int, ...]
    activation: str = "Relu"
    files: str = "two"  # two files, or one with "branches" or "blocks"
    side: int = 0  # of an image
    radius: float = 1.0
    arithmetic: str = "real"

    def __str__(self) -> str:
        shape = "-".join(map(str, self.widths)) + f" conv {self.side}×{self.side}" * bool(self.side)
        return f"{self.copy} {shape} {self.activation} {self.files} ±{self.radius} {self.arithmetic}"


CASES = [
    Case("same", (8, 32, 32, 1)),
    Case("same", (8, 32, 32, 1), files="blocks"),
    Case("same", (8, 32, 32, 1), arithmetic="float32"),
    Case("same", (784, 256, 256, 1)),
    Case("same", (1, 4, 4, 1), side=8, files="branches"),
    Case("pruned", (4, 64, 1)),
    Case("pruned", (8, 64, 1)),
    Case("pruned", (16, 64, 1)),
    Case("pruned", (4, 32, 32, 1)),
    Case("pruned", (6, 32, 32, 1), files="blocks"),
    Case("pruned", (8, 32, 32, 1), files="branches"),
    Case("pruned", (5, 64, 64, 1)),
    Case("pruned", (5, 16, 16, 16, 16, 1)),
    Case("pruned", (5, 32, 32, 1), "Tanh"),
    Case("quantised", (1, 4, 4, 1), side=8, radius=0.1),
    Case("quantised", (5, 32, 32, 1)),
    Case("quantised", (5, 32, 32, 1), "Sigmoid"),
    Case("quantised", (100, 32, 32, 1), radius=0.03),
]


def run(case: Case, folder: Path, timeout: float) -> str:
    rng = np.random.default_rng(0)
    layers, inputs = twins.random_layers(rng, case.widths, case.side), case.widths[0] * max(case.side, 1) ** 2
    centre = rng.normal(size=inputs) * (case.radius < 1)
    lo, hi = centre - case.radius, centre + case.radius
    points = (centre + case.radius * rng.uniform(-1.5, 1.5, (SAMPLES, inputs)).clip(-1, 1)).astype(np.float32)

    def outputs(of: twins.Layers) -> np.ndarray:
        session = onnxruntime.InferenceSession(twins.write_model(folder / "f.onnx", [of], case.activation, case.side))
        return np.array([session.run(None, {"x": x.reshape(session.get_inputs()[0].shape)})[0] for x in points])

    copy, tolerance = layers, 0.001
    if case.copy == "pruned":
        tolerance = 0.01 * np.ptp(own := outputs(layers))
        copies = (twins.pruned(layers, fraction) for fraction in 0.3 * 0.75 ** np.arange(30))
        copy = next(each for each in copies if np.abs(outputs(each) - own).max() < 2 / 3 * tolerance)
    elif case.copy == "quantised":
        tolerance = 2 * np.abs(outputs(copy := twins.quantised(layers)) - outputs(layers)).max()
    if case.files == "two":
        files = [[layers], [copy]]
        query = twins.write_agreement(folder / "q.vnnlib", lo, hi, tolerance, case.arithmetic)
    else:
        files = [[layers, copy] if case.files == "branches" else [twins.side_by_side(layers, copy)]]
        query = twins.write_query(folder / "q.vnnlib", lo, hi, 2, [twins.apart(tolerance)])
    models = [twins.write_model(folder / f"{i}.onnx", each, case.activation, case.side) for i, each in enumerate(files)]
    wall, cpu = time.monotonic(), time.process_time()
    report = prove(models, query, folder / "a.json", timeout=timeout, jobs=1)
    changed = sum(np.count_nonzero(w != v) for (w, _), (v, _) in zip(layers, copy, strict=True))
    return f"{changed} | {report.verdict} | {time.monotonic() - wall:.2f} | {time.process_time() - cpu:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timeout", type=float, default=30.0)
    parser.add_argument("--only", nargs="*", default=[""], help="run the cases whose names have one of these texts")
    parser.add_argument("--without", action="store_true", help="leave the relation strategy out")
    options = parser.parse_args()
    disabled = mock.patch("outward_trainer.prover.strategies.find_relation", return_value=None)
    print("| case | weights changed | verdict | seconds, with the check | of CPU |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, disabled if options.without else nullcontext():
        for case in CASES:
            if any(text in str(case) for text in options.only):
                print(f"| {case} | {run(case, Path(folder), options.timeout)} |", flush=True)


if __name__ == "__main__":
    main()
