"""What `make demo` runs: four certificates, written and checked, and a tampered one refused."""

import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

from outward_trainer.files.onnx_writer import Operation, chain_model

EXAMPLES = Path(__file__).resolve().parent
FOLDER = EXAMPLES.parent / "build" / "demo"


def run(line: str, expected: int = 0) -> None:
    print(f"\n$ {line}", flush=True)
    program, *arguments = line.split()
    status = subprocess.run([Path(sys.executable).with_name(program), *arguments], cwd=FOLDER).returncode
    if status != expected:
        sys.exit(f"that ended with status {status}, and not {expected}")


def write_braking_network(path: Path) -> None:
    """Random ReLU features, fitted by least squares to brake when the gap is under 8 m plus two seconds."""
    random = np.random.default_rng(0)
    x = random.uniform((0, 0), (100, 30), (4000, 2))
    hidden, bias = random.normal(size=(2, 48)) / [[50], [15]], random.normal(size=48) * 1.5
    urgency = np.tanh((8 + 2 * x[:, 1] - x[:, 0]) / 15)
    scores = np.linalg.lstsq(np.maximum(x @ hidden + bias, 0), np.stack([urgency, -urgency], 1), rcond=1e-3)[0]
    layers = [Operation("Gemm", [hidden, bias]), Operation("Relu"), Operation("MatMul", [scores])]
    onnx.save(chain_model(layers, [2], [2]), path)


def tamper(original: Path, copy: Path) -> None:
    """Keep the proof, and swap the network's two scores."""
    certificate = json.loads(original.read_text())
    model = certificate["claim"]["model"]
    tensor = model["tensors"][model["layers"][-1]["inputs"][1]]
    tensor["data"] = base64.b64encode((-np.frombuffer(base64.b64decode(tensor["data"]), "<f4")).tobytes()).decode()
    copy.write_text(json.dumps(certificate))


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    for name in ("brake.vnnlib", "pendulum.toml", "sampled_design.toml"):
        shutil.copy(EXAMPLES / name, FOLDER)
    write_braking_network(FOLDER / "brake.onnx")
    run("certify prove brake.onnx brake.vnnlib -o brake.json")
    run("check brake.json --model brake.onnx --spec brake.vnnlib")

    print("\nThe same proof, with the network inside it changed:")
    tamper(FOLDER / "brake.json", FOLDER / "tampered.json")
    run("check tampered.json", expected=1)
    run("check tampered.json --model brake.onnx", expected=2)

    run("certify lyapunov pendulum.toml -o pendulum.json")
    run("check pendulum.json --system pendulum.toml")
    run("certify report pendulum.json")

    print("\nDesign a controller that runs at 50 Hz, and prove it safe between its samples too:")
    run("certify lyapunov sampled_design.toml -o balance.json")
    run("check balance.json --system sampled_design.toml --model balance.onnx")

    run("certify train --method ibp --data digits --eps 0.05 -o digits")
    run("check digits/certificate.json --model digits/model.onnx --data digits --eps 0.05")
