"""Made the example certificates. It writes only those that are missing: old files show that old files still open."""

import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from outward_trainer.accuracy.certify import certify_dataset
from outward_trainer.files.onnx_writer import Operation, chain_model
from outward_trainer.latent import Settings, certify_latent
from outward_trainer.lyapunov import arm, certify_system
from outward_trainer.properties.prove import prove
from outward_trainer.properties.questions import certify_agreement, certify_monotone
from outward_trainer.testing import twins

HERE = Path(__file__).resolve().parent
PENDULUM = HERE.parents[1] / "examples" / "pendulum.toml"
SUBLEVEL = """
states = ["x", "y"]
drift = ["-y", "x + (x**2 - 1)*y"]
diffusion = [["0"], ["0.1*y"]]
calculus = "stratonovich"
region = { x = [-2, 2], y = [-2, 2] }
claim = { kind = "stability", alpha = 0.1, scope = "sublevel", function = "1.5*x**2 - x*y + y**2" }
"""
SAFETY = """
states = ["x", "y"]
drift = ["-x + 0.5*y", "-y - 0.5*tanh(x)"]
diffusion = [["0.05", "0"], ["0", "0.05"]]
region = { x = [-1, 1], y = [-1, 1], constraints = ["x**2 + y**2 <= 1"] }
[claim]
kind = "safety"
initial = "x**2 + y**2 <= 0.01"
unsafe = "x >= 0.8 or y <= -0.8"
horizon = 5
probability = 0.9
function = "x**2 + y**2"
"""
REACH_AVOID = """
states = ["x", "y"]
drift = ["-x", "-y/(1 + x**2)"]
diffusion = [["0.05"], ["0.1*y"]]
region = { x = [-2, 2], y = [-2, 2] }
[claim]
kind = "reach-avoid"
initial = "0.4 <= x <= 0.5 and -0.1 <= y <= 0.1"
goal = "x**2 + y**2 <= 0.04"
unsafe = "x >= 1.8"
probability = 0.9
"""
STEPS_IN_CELLS = """
states = ["x"]
step = ["1.1*x - 0.5*tanh(x + error) + push - 0.005"]
noise = { error = { normal = [0, 0.01] }, push = { exponential = 200 } }
region = { x = [-1, 1] }
claim = { kind = "stability", alpha = 0.2, function = "x**2*(1 - x**2/8) + 0.001" }
"""
STEPS_BY_MOMENTS = """
states = ["x"]
step = ["x + v"]
noise = { v = { normal = [0, 0.03] } }
region = { x = [-1, 1] }
claim = { kind = "safety", initial = "-0.1 <= x <= 0.1", horizon = 20, probability = 0.999 }
"""
GENERATORS = """
states = ["a", "b", "u", "v", "field"]
drift = ["u", "v", "0.3 - u/2 - field*sin(a) - sin(a - b)", "-v/2 - sin(b) - sin(b - a)", "1 - field"]
diffusion = [["0"], ["0"], ["0.01"], ["0"], ["0"]]
equilibrium = [0.20092, 0.10046, 0, 0, 1]
region = {a = [-1, 1], b = [-1, 1], u = [-2, 2], v = [-2, 2], field = [0.5, 1.5]}
claim = {kind = "stability", alpha = 0.1, scope = "sublevel"}
"""


def perceptron(sizes, activation="Relu"):
    random, layers = np.random.default_rng(1), []
    for n, m in pairwise(sizes):
        weights = [random.normal(size=(n, m)) / n**0.5, random.normal(size=m) / 4]
        layers += [Operation(activation), Operation("Gemm", weights)]
    return chain_model(layers[1:], sizes[:1], sizes[-1:])


def convolutional():
    normal = np.random.default_rng(2).normal
    convolution = Operation("Conv", [normal(size=(3, 1, 3, 3)) / 3, normal(size=3) / 4])
    dense = Operation("Gemm", [normal(size=(48, 3)) / 7, np.zeros(3)])
    return chain_model([convolution, Operation("Relu"), Operation("Flatten"), dense], [1, 6, 6], [3])


def ceiling(model, inputs, level, arithmetic, scratch, output):
    """With each input from 0 to 1, neither of the first two outputs reaches `level`."""
    lines = [f"(declare-const {name}_{i} Real)" for name, count in (("X", inputs), ("Y", 3)) for i in range(count)]
    lines += [f"(assert (<= 0 X_{i} 1))" for i in range(inputs)]
    (scratch / "p.vnnlib").write_text("\n".join([*lines, f"(assert (or (>= Y_0 {level}) (>= Y_1 {level})))"]))
    onnx.save(model, scratch / "model.onnx")
    return prove(scratch / "model.onnx", scratch / "p.vnnlib", output, arithmetic=arithmetic, jobs=1, timeout=10)


def dataset(scratch, output):
    model, images = perceptron([16, 12, 12, 3]), np.random.default_rng(0).integers(256, size=(20, 16)).astype("u1")
    onnx.save(model, scratch / "model.onnx")
    labels = ReferenceEvaluator(model).run(None, {"input": images / np.float32(255)})[0].argmax(1)
    return certify_dataset(scratch / "model.onnx", images, labels, "0.06", output, jobs=1)


def paired_relus(count):
    """Σ relu(a + b − 1) − a over pairs of inputs from 0 to 1. A pair gives at most 0, which only a cut shows."""
    first, second = np.kron(np.eye(count), [[1, 1], [1, 0]]), np.tile([[1.0], [-1.0]], (count, 3))
    layers = [Operation("Gemm", [first, np.tile([-1.0, 0], count)]), Operation("Relu")]
    return chain_model([*layers, Operation("Gemm", [second, np.zeros(3)])], [2 * count], [3])


def monotone(scratch, output):
    """Every weight is positive, so the output never falls as an input rises."""
    random = np.random.default_rng(3)
    layers = [Operation("Gemm", [random.random(shape), random.normal(size=shape[1])]) for shape in ((2, 6), (6, 1))]
    onnx.save(chain_model([layers[0], Operation("Relu"), layers[1]], [2], [1]), scratch / "model.onnx")
    return certify_monotone(scratch / "model.onnx", [(-1, 1)] * 2, output, increasing=0, jobs=1)


def agreement(scratch, output):
    onnx.save(perceptron([3, 12, 12, 3]), scratch / "model.onnx")
    model = scratch / "model.onnx"
    return certify_agreement(model, model, output, box=[(-1, 1)] * 3, tolerance="0.001", jobs=1)


def products(scratch, output):
    """A 7-bit copy, with too many inputs to split."""
    layers = twins.random_layers(np.random.default_rng(0), (24, 16, 16, 1))
    both = enumerate((layers, twins.quantised(layers, 7)))
    models = [twins.write_model(scratch / f"{number}.onnx", [each]) for number, each in both]
    return certify_agreement(*models, output, box=[(-1, 1)] * 24, tolerance="0.4", jobs=1)


def system(text, scratch, output):
    (scratch / "system.toml").write_text(text)
    return certify_system(scratch / "system.toml", output, jobs=1)


EXAMPLES = {
    "network_real.json": partial(ceiling, perceptron([3, 12, 12, 3], "Tanh"), 3, 0.01, "real"),
    "network_float32.json": partial(ceiling, perceptron([3, 12, 12, 3]), 3, 0.2, "float32"),
    "convolution.json": partial(ceiling, convolutional(), 36, 1.05, "float32"),
    "neuron_splits.json": partial(ceiling, perceptron([16, 12, 12, 3]), 16, 0.55, "real"),
    "cuts.json": partial(ceiling, paired_relus(20), 40, 3, "real"),
    "monotone.json": monotone,
    "agreement.json": agreement,
    "products.json.gz": products,
    "dataset.json": dataset,
    "stability.json": partial(system, PENDULUM.read_text()),
    "sublevel.json.gz": partial(system, SUBLEVEL),
    "safety.json": partial(system, SAFETY),
    "reach_avoid.json.gz": partial(system, REACH_AVOID),
    "steps_in_cells.json": partial(system, STEPS_IN_CELLS),
    "steps_by_moments.json": partial(system, STEPS_BY_MOMENTS),
    "sampled.json": partial(system, PENDULUM.with_name("sampled.toml").read_text()),
    "controller.json": partial(system, PENDULUM.with_name("design.toml").read_text()),
    "mass_matrix.json": lambda _, output: certify_system(arm(2), output, jobs=1),
    "squares_energy.json": lambda _, output: certify_system(
        arm(3, "actuator", gravity=9.81, pose=[0.3, -0.2, 0.1], alpha=1), output, jobs=1
    ),
    "squares_sectors.json": partial(system, GENERATORS),
    "learned.json.gz": lambda _, output: certify_latent(arm(2, rate=0.7), output, Settings(steps=600), jobs=1),
}

if __name__ == "__main__":
    for name, make in EXAMPLES.items():
        if not (HERE / name).exists():
            with tempfile.TemporaryDirectory() as scratch:
                report = make(Path(scratch), HERE / name)
            print(name, report.verdict, report.digest)
