"""The inputs of `breadth.py`, and the commands and calls that take them.

Each workload grows one thing, and writes its files into the working folder. The inputs are random or made by a formula,
and the claims are true with room to spare, so that the time is Outward's own overhead and not a hard search.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import sympy
import torch
from large_dataset import patterned_images
from sympy.physics import mechanics

import outward
import outward_trainer as trainer
from outward.affine import AffineExpressionEngine, matmul_bounds
from outward.certificate.document import VERSION, Certificate
from outward.kernel.proof.rules import LinearRule
from outward.kernel.proof.shape import FIRST_RULE, SPLIT, Proof
from outward_trainer import latent, robust
from outward_trainer.design import export_controller
from outward_trainer.files.certificates import write_certificate
from outward_trainer.lyapunov import arm, from_mechanics, from_sympy, write_system
from outward_trainer.lyapunov.simulation import simulate
from outward_trainer.properties.claims import read_claim
from outward_trainer.testing import exact_generator, twins

SEARCH_SECONDS, RADIUS_SECONDS, PROVED_SECONDS = 30, 3, 10  # `certify radius` uses all of its time on many rows
SEARCH = {"timeout": SEARCH_SECONDS, "jobs": 1}
CERTIFICATE = "c.json"
FAMILY = "quadratic"  # with two states the default would go on to other families, for a larger set of starts
TRAINING_STEPS = 100  # of a learned model


class Command(NamedTuple):
    name: str
    words: tuple[object, ...]
    writes: str = ""
    is_read_later: bool = False  # whether other rows need what it writes
    as_json: bool = True


class Call(NamedTuple):
    name: str
    work: Callable[[], object]


Tasks = Iterator[Command | Call]


class Workload(NamedTuple):
    tasks: Callable[[Path, int], Tasks]
    counted: str
    counts: tuple[int, ...]

    @property
    def name(self) -> str:
        return self.tasks.__name__


def call(function: Callable[..., object], *arguments: object, **options: object) -> Call:
    return Call(f"`{function.__name__}`", partial(function, *arguments, **options))


def certify(name: str, *words: object, output: str = CERTIFICATE, seconds: float = SEARCH_SECONDS) -> Command:
    flags = ("-o", output, "--timeout", seconds, "--jobs", 1)
    return Command(f"`certify {name}`", ("certify", name, *words, *flags), output, output == CERTIFICATE)


def check(*demands: object) -> Command:
    flags = "".join(f" {word}" for word in demands if str(word).startswith("--"))
    return Command(f"`check{flags}`", ("check", CERTIFICATE, *demands, "--jobs", 1))


def check_proved() -> Command:
    return Command("`check-proved`", ("check-proved", CERTIFICATE, "--jobs", 1, "--timeout", PROVED_SECONDS))


def report() -> Command:
    return Command("`certify report`", ("certify", "report", CERTIFICATE, "--jobs", 1), "c.html")


def start(folder: Path, count: int) -> Tasks:
    for words in ("check --help", "certify --help", "certify supports --onnx-operators"):
        yield Command(f"`{words}`", tuple(words.split()), as_json=False)


def write_property(folder: Path, *widths: int) -> tuple[Path, Path]:
    """A ReLU network with two outputs, and a property that is true by a wide margin."""
    model = twins.write_model(folder / "net.onnx", [twins.random_layers(np.random.default_rng(0), (*widths, 2))])
    ends = (np.full(widths[0], end) for end in (0.25, 0.5))
    return model, twins.write_query(folder / "p.vnnlib", *ends, 2, ["(>= Y_0 1e6)"])


def prove_on_a_thread(model: Path, spec: Path) -> outward.Report:
    with ThreadPoolExecutor(1) as executor, trainer.on_cluster(executor, jobs=1):
        return trainer.prove(model, spec, CERTIFICATE, **SEARCH)


def weights(folder: Path, count: int) -> Tasks:
    model, spec = write_property(folder, 10, *[round((count / 2) ** 0.5)] * 3)
    yield certify("prove", model, spec)
    yield call(trainer.prove, model, spec, CERTIFICATE, **SEARCH)
    yield Call("`prove`, in `on_cluster` with one thread", partial(prove_on_a_thread, model, spec))
    yield call(robust.export_onnx, torch.nn.Sequential(torch.nn.Linear(count // 100, 100)), [count // 100], "m.onnx")
    yield check("--model", model, "--spec", spec)
    yield Call("`outward.check`", partial(outward.check, folder / CERTIFICATE))
    yield check_proved()
    yield report()


def inputs(folder: Path, count: int) -> Tasks:
    model, spec = write_property(folder, count, 10)
    yield certify("prove", model, spec)
    yield Command("`certify verify`", ("certify", "verify", spec, f"--network=N={model}", "--jobs", 1), as_json=False)
    yield check("--model", model, "--spec", spec)
    yield report()


def halving_proof(leaves: int) -> Proof:
    """Of the box from 1/4 to 1/2 in four inputs. Level by level, each cell is halved along the next input."""
    middles, axes, values = np.full((1, 4), 0.375), [], []
    for level in range(leaves.bit_length()):
        axes.append(np.full(len(middles), level % 4))
        values.append(middles[:, level % 4])
        step = np.eye(4)[level % 4] * 2.0 ** (-4 - level // 4)
        middles = np.stack([middles - step, middles + step], 1).reshape(-1, 4)
    splits = leaves - 1
    actions = np.repeat([SPLIT, FIRST_RULE], [splits, leaves]).astype(np.int32)
    arguments = np.append(np.concatenate(axes)[:splits], np.zeros(leaves)).astype(np.int32)
    return Proof(actions, arguments, np.concatenate(values)[:splits], (LinearRule(),))


def write_halving_certificate(path: Path, leaves: int) -> Path:
    claim = read_claim(*write_property(path.parent, 4, 32, 32))
    write_certificate(path, Certificate(VERSION, claim, (halving_proof(leaves),)))
    return path


def leaves(folder: Path, count: int) -> Tasks:
    write_halving_certificate(folder / CERTIFICATE, count)
    yield check()
    yield check_proved()
    yield report()


def instances(folder: Path, count: int) -> Tasks:
    write_property(folder, 4, 32, 32)
    for number in range(count):
        twins.write_query(folder / f"{number}.vnnlib", np.zeros(4), np.ones(4), 2, [f"(>= Y_0 {10**6 + number})"])
    (folder / "instances.csv").write_text("".join(f"net.onnx,{number}.vnnlib,60\n" for number in range(count)))
    yield certify("prove", "instances.csv", output="all")._replace(is_read_later=True)
    yield Command("`check`", ("check", "all", "--jobs", 1))


def neurons(folder: Path, count: int) -> Tasks:
    """A model that rises with its first input, beside a copy with 12-bit weights, on a small box."""
    first, *later = twins.random_layers(np.random.default_rng(0), (6, count // 2, count // 2, 1))
    first[0][:, 0] = np.abs(first[0][:, 0])
    layers = [first, *((np.abs(matrix) / np.float32(count**0.5), bias) for matrix, bias in later)]
    model = twins.write_model(folder / "net.onnx", [layers])
    copy = twins.write_model(folder / "copy.onnx", [twins.quantised(layers, 12)])
    box = "0.4:0.5"
    yield certify("range", model, "--box", box, output="range.json")
    yield call(trainer.certify_range, model, box, CERTIFICATE, **SEARCH)
    yield certify("agree", model, copy, "--box", box, "--tolerance", 0.02, output="agree.json")
    yield call(trainer.certify_agreement, model, copy, CERTIFICATE, box=box, tolerance=0.02, **SEARCH)
    yield certify("monotone", model, "--box", box, "--increasing", 0, output="monotone.json")
    yield call(trainer.certify_monotone, model, box, CERTIFICATE, increasing=0, **SEARCH)


def images(folder: Path, count: int) -> Tasks:
    """At this radius, some images are certified and others have a counterexample."""
    module, floats, labels = patterned_images(count)
    pixels, model, radius = np.rint(floats * 255).astype(np.uint8), folder / "net.onnx", "0.2"
    robust.export_onnx(module, pixels.shape[1:], model)
    np.savez(folder / "data.npz", x_train=pixels, y_train=labels, x_test=pixels, y_test=labels)
    data = ("--data", "data.npz", "--eps", radius)
    yield certify("accuracy", model, *data)
    yield call(trainer.certify_dataset, model, pixels, labels, radius, CERTIFICATE, **SEARCH)
    yield call(trainer.export, module, pixels, labels, "0.1", "run", **SEARCH)
    yield check("--model", model, *data)
    yield call(trainer.sample_results, folder / CERTIFICATE)
    yield report()
    training = ("--data", "data.npz", "--eps", "0.01", "--method", "ibp", "--model", "mlp", "--epochs", 1)
    yield Command("`certify train`", ("certify", "train", *training, "--timeout", 0, "--jobs", 1, "-o", "run"), "run")


def rows(folder: Path, count: int) -> Tasks:
    """A table of 12 features, and a classifier of one hidden layer."""
    random = np.random.default_rng(0)
    layers, features = twins.random_layers(random, (12, 8, 2)), random.normal(size=(count, 12)).round(3)
    (inner, inner_bias), (outer, outer_bias) = layers
    labels = ((features @ inner.T + inner_bias).clip(0) @ outer.T + outer_bias).argmax(1)
    model, data = twins.write_model(folder / "net.onnx", [layers]), folder / "data.csv"
    header = ",".join([*(f"feature{number}" for number in range(12)), "label"])
    np.savetxt(data, np.column_stack([features, labels]), "%g", ",", header=header, comments="")
    yield certify("radius", model, "--data", data, seconds=RADIUS_SECONDS)
    yield call(trainer.certify_radius, model, data, "label", CERTIFICATE, timeout=RADIUS_SECONDS, jobs=1)
    yield check("--model", model, "--data", data)
    yield check_proved()


def batch(folder: Path, count: int) -> Tasks:
    """Each loss with its backward pass, on the model `mlp`."""
    model = robust.build_model("mlp", (1, 28, 28), 10)
    pixels, labels = torch.rand(count, 1, 28, 28), torch.arange(count) % 10

    def step(loss: Callable[..., robust.Loss]) -> None:
        loss(model, pixels, labels, 0.1).backward()

    yield call(robust.shi_regulariser, model, pixels, 0.1)
    for name in ("ibp", "crown_ibp", "sabr", "mtl_ibp", "taps", "staps", "zonotope"):
        yield Call(f"`{name}_loss`", partial(step, getattr(robust, f"{name}_loss")))


def pendulums(states: int, pushed: bool = False) -> dict[str, Any]:
    """Keywords of `from_sympy` for a row of shaken pendulums, joined by springs. If `pushed`, each has a torque."""
    count = states // 2
    angles, rates = [f"a{i}" for i in range(count)], [f"w{i}" for i in range(count)]
    forces = [
        f"-2*sin(a{i}) - 0.7*w{i}"
        + "".join(f" + 0.3*(a{j} - a{i})" for j in (i - 1, i + 1) if 0 <= j < count)
        + f" + u{i}" * pushed
        for i in range(count)
    ]
    return {
        "states": angles + rates,
        "drift": rates + forces,
        "diffusion": [[0.005 * (state == rate) for rate in rates] for state in angles + rates],
        "region": dict.fromkeys(angles + rates, (-1, 1)),
        "claim": {"kind": "stability", "alpha": 0.1, "scope": "sublevel"},
    }


def certify_file(keywords: dict[str, Any], *flags: str) -> Tasks:
    write_system(from_sympy(**keywords), "system.toml")
    yield certify("lyapunov", "system.toml", "--family", FAMILY, *flags)
    yield check("--system", "system.toml")


def continuous(folder: Path, count: int) -> Tasks:
    system = from_sympy(**(keywords := pendulums(count)))
    yield from certify_file(keywords)
    yield call(trainer.certify_system, system, CERTIFICATE, family=FAMILY, **SEARCH)
    yield check_proved()
    yield call(trainer.write_report, folder / CERTIFICATE, "c.html")
    yield call(trainer.figures, folder / CERTIFICATE)
    yield call(from_sympy, **keywords)
    yield call(write_system, system, "system.toml")
    yield Call("`simulate`, 100 paths of 1,000 steps", partial(simulate, system, np.zeros((100, count)), 5, 1000))
    squares = " + ".join(f"{state}**2" for state in system.states)
    yield Call("`exact_generator`", lambda: exact_generator(system, squares)([0.5] * count))


def discrete(folder: Path, count: int) -> Tasks:
    """The pendulums in Euler steps of 0.1."""
    keywords = pendulums(count)
    states, drift = keywords["states"], keywords.pop("drift")
    step = [f"{state} + 0.1*({change}) + v{state}" for state, change in zip(states, drift, strict=True)]
    noise = {f"v{state}": {"normal": [0, 0.0005]} for state in states}
    claim = keywords["claim"] | {"alpha": 0.01}
    yield from certify_file(keywords | {"step": step, "noise": noise, "diffusion": None, "claim": claim})


def sampled(folder: Path, count: int) -> Tasks:
    held = {f"u{i}": f"-a{i} - w{i}" for i in range(count // 2)}
    yield from certify_file(pendulums(count, pushed=True) | {"sampled": {"period": 0.05, **held}})


def design(folder: Path, count: int) -> Tasks:
    controls = {f"u{i}": (-3, 3) for i in range(count // 2)}
    yield from certify_file(pendulums(count, pushed=True) | {"controls": controls}, "--feedback", "linear")
    yield call(export_controller, folder / CERTIFICATE, "u.onnx")


def links(folder: Path, count: int) -> Tasks:
    """The built-in arm, whose mass matrix is dense."""
    yield call(arm, count)
    yield certify("lyapunov", "--arm", count)
    yield check()
    yield report()


def masses(folder: Path, count: int) -> Tasks:
    """A row of masses on springs, from their Lagrangian."""
    places = mechanics.dynamicsymbols(f"q:{count}")
    springs = sum(sympy.cos(a - b) for a, b in zip(places, [0, *places], strict=False))
    method = mechanics.LagrangesMethod(sum(place.diff() ** 2 for place in places) / 2 + springs, places)
    method.form_lagranges_equations()
    region = dict.fromkeys([*method.q, *method.u], (-1, 1))
    yield call(from_mechanics, method, region=region, claim={"kind": "stability", "alpha": 0.1})


def observations(folder: Path, count: int) -> Tasks:
    """Of one pendulum, in paths of 50 steps."""
    system, data, settings = from_sympy(**pendulums(2)), folder / "runs.csv", latent.Settings(steps=TRAINING_STEPS)
    paths = simulate(system, np.random.default_rng(0).uniform(-1, 1, (count // 50, 2)), 0.98, 49).swapaxes(0, 1)
    times, sigma = np.tile(np.arange(50) * 0.02, len(paths)), [0, 0.005]
    np.savetxt(data, np.column_stack([times, paths.reshape(-1, 2)]), "%.8f", ",", header="t,a,w", comments="")
    seen = latent.from_paths(paths, 0.02, sigma)
    yield certify("latent", data, "--sigma", "0,0.005", "--steps", TRAINING_STEPS, output="latent.json")
    yield call(trainer.certify_latent, seen, CERTIFICATE, settings, **SEARCH)
    yield Call("`Shadow.update`", lambda: latent.Shadow(CERTIFICATE, settings, jobs=1).update(seen))
    yield call(latent.read_observations, data, sigma)
    yield call(latent.from_paths, paths, 0.02, sigma)
    yield call(latent.observe, system, count)


def pixels(folder: Path, count: int) -> Tasks:
    image, engine = np.zeros((1, 3, *[round(count**0.5)] * 2)), AffineExpressionEngine()
    layer = partial(engine.conv2d_layer, weights=np.ones((64, 3, 3, 3)), bias=None, input_shape=image.shape)
    matrix = np.random.default_rng(0).normal(size=image.shape[2:])

    def bounds() -> object:
        return engine.relu(layer(engine.create_input_expressions(image, 0.01))[0]).get_bounds()

    yield Call("`outward.affine`, a convolution and a ReLU", bounds)
    yield call(matmul_bounds, (matrix, matrix + 0.01), (matrix, matrix + 0.01))


WORKLOADS = (
    Workload(start, "no input", (0,)),
    Workload(weights, "weights of a network", (3_000, 200_000, 2_000_000)),
    Workload(inputs, "inputs in a VNN-LIB property", (10, 3_072, 30_720)),
    Workload(leaves, "leaves of a proof", (100, 5_000, 50_000)),
    Workload(instances, "rows of `instances.csv`", (2, 20, 200)),
    Workload(neurons, "neurons, in a question about a box", (16, 64, 640)),
    Workload(images, "images of 784 pixels", (50, 1_000, 10_000)),
    Workload(rows, "rows of a table", (5, 100, 1_000)),
    Workload(batch, "images in a step of training", (8, 64, 640)),
    Workload(continuous, "states, in continuous time", (2, 4, 40)),
    Workload(discrete, "states, in discrete time", (2, 4, 40)),
    Workload(sampled, "states, under sampled control", (2, 4, 8)),  # its cost grows far faster than the states
    Workload(design, "states, with a controller to design", (2, 4, 40)),
    Workload(links, "links of the built-in arm", (1, 2, 20)),
    Workload(masses, "masses of a mechanical model", (1, 2, 20)),
    Workload(observations, "observed states", (1_000, 10_000, 100_000)),
    Workload(pixels, "pixels in each of three channels", (64, 784, 7_744)),
)
