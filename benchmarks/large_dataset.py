"""CPU time and peak memory of `certify accuracy` and `check` on many images, as uint8 and as float32.

    python benchmarks/large_dataset.py [IMAGES] [ARITHMETIC]

The images are ten random patterns of 28 × 28 with noise, and the model is a fixed 784-32-10 network that tells them
apart. Each command runs in a process of its own, with one job. The float32 images all differ in their values.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

PIXELS, HIDDEN, CLASSES = 784, 32, 10


def write_files(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    patterns, labels = random.random((CLASSES, PIXELS), np.float32) - 0.5, random.integers(CLASSES, size=count)
    first = np.vstack([patterns / 16, random.normal(size=(HIDDEN - CLASSES, PIXELS)) / 400]).T
    weights = {
        "A": first,
        "a": -first.sum(0) / 2,
        "B": np.eye(HIDDEN, CLASSES) + random.normal(size=(HIDDEN, CLASSES)) / 50,
    }
    nodes = [("Gemm", ["x", "A", "a"], ["z"]), ("Relu", ["z"], ["h"]), ("MatMul", ["h", "B"], ["y"])]
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, k]) for n, k in (("x", PIXELS), ("y", CLASSES)))
    stored = [numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()]
    graph = helper.make_graph([helper.make_node(*node) for node in nodes], "patterns", [x], [y], stored)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), folder / "m.onnx")
    images = (random.random((count, PIXELS), np.float32) + patterns[labels] * 0.8).clip(0, 1)
    np.savez(folder / "float32.npz", x_test=images, y_test=labels)
    np.savez(folder / "uint8.npz", x_test=np.rint(images * 255).astype(np.uint8), y_test=labels)


def measured(folder: Path, module: str, *arguments: str) -> str:
    code = f"import sys; from {module} import main; sys.exit(main())"
    command = [sys.executable, "-c", code, *arguments, "--json", "--jobs", "1"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        report, usage = json.loads(child.stdout.read()), os.wait4(child.pid, 0)[2]
    outcome = f"{report['verdict']} {report['certified']:.4f} {report['reason']}"
    return f"{usage.ru_utime + usage.ru_stime:6.1f} CPU s {usage.ru_maxrss / 1024:6.0f} MiB  {outcome}"


def main() -> None:
    count, arithmetic = int(sys.argv[1]) if sys.argv[1:] else 100_000, sys.argv[2] if sys.argv[2:] else "float32"
    with TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([sys.executable, __file__, "--write", name, str(count)], check=True)  # a peak is inherited
        for kind in ("uint8", "float32"):
            asked, output = ["--data", f"{kind}.npz", "--eps", "0.1", "--arithmetic", arithmetic], f"{kind}.json"
            making = ["accuracy", "m.onnx", *asked, "--by-hash", "-o", output]
            print(f"{kind:8} certify", measured(folder, "outward_trainer.cli.main", *making))
            print(f"{kind:8} check  ", measured(folder, "outward.tools.cli", output, "--model", "m.onnx", *asked))
            print(f"{kind:8} file    {(folder / output).stat().st_size:,} bytes", flush=True)


if __name__ == "__main__":
    write_files(Path(sys.argv[2]), int(sys.argv[3])) if sys.argv[1:2] == ["--write"] else main()
