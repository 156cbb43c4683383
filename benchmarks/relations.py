"""Networks against their copies, and at two inputs.

A network is random, or trained briefly on a smooth function. A copy must be within 1% of the output's range. It is
pruned or quantised as far as leaves the greatest difference that an attack finds below two thirds of that, and the
table gives the *room*: the tolerance over that difference. With room under 1 the claim would be false.

A `robust` network moves by at most twice what the attack finds, when each input moves by 1% of its side. A `monotone`
one has had a path added, so that its least slope in the first input is 30% of the greatest size that it had.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch
from tables import row, table
from torch import Tensor
from torch.nn import functional

from outward import Report
from outward_trainer.properties.prove import prove
from outward_trainer.properties.questions import certify_agreement, certify_monotone
from outward_trainer.testing import twins

STEP = 0.02  # of each input, for a robust network


class Case(NamedTuple):
    kind: str  # same, pruned, narrowed (by whole neurons), quantised, robust or monotone
    widths: tuple[int, ...]
    trained: bool = False
    files: str = "two"  # two files, one with "branches" or "blocks", or "agree" for `certify agree` in float32
    activation: str = "Relu"

    def __str__(self) -> str:
        shape = "-".join(map(str, self.widths))
        return f"{self.kind} {shape} {'trained' if self.trained else 'random'} {self.activation} {self.files}"


CASES = [
    Case("same", (784, 256, 256, 1)),
    Case("pruned", (2, 64, 64, 1)),
    Case("pruned", (8, 64, 1), files="blocks"),
    Case("pruned", (30, 64, 1)),
    Case("pruned", (30, 64, 4), trained=True, files="agree"),
    Case("pruned", (5, 32, 32, 3), files="agree"),
    Case("pruned", (8, 32, 32, 1), files="branches"),
    Case("pruned", (8, 32, 32, 1), trained=True),
    Case("pruned", (16, 32, 32, 1)),
    Case("pruned", (16, 32, 32, 3), trained=True, files="blocks"),
    Case("pruned", (30, 32, 32, 1)),
    Case("pruned", (30, 32, 32, 1), trained=True, files="agree"),
    Case("pruned", (5, 64, 64, 1)),
    Case("pruned", (12, 64, 64, 1), trained=True),
    Case("pruned", (30, 64, 64, 1)),
    Case("pruned", (5, 32, 32, 1), activation="Tanh"),
    Case("narrowed", (30, 64, 1), files="branches"),
    Case("narrowed", (8, 32, 32, 1), files="agree"),
    Case("narrowed", (30, 32, 32, 2)),
    Case("narrowed", (12, 64, 64, 1), trained=True),
    Case("quantised", (30, 64, 1), files="agree"),
    Case("quantised", (10, 32, 32, 1)),
    Case("quantised", (30, 32, 32, 1), trained=True),
    Case("quantised", (16, 64, 64, 1)),
    Case("robust", (4, 32, 32, 1), files="blocks"),
    Case("robust", (16, 32, 32, 1), trained=True, files="blocks"),
    Case("monotone", (4, 16, 16, 1)),
    Case("monotone", (4, 16, 16, 1), activation="Tanh"),
    Case("monotone", (8, 32, 32, 1), trained=True),
]


def activations(layers: list, activation: str, x: Tensor) -> list[Tensor]:
    """Of each hidden layer, and then the outputs."""
    values = [x]
    for depth, (weights, bias) in enumerate(layers):
        z = functional.linear(values[-1], torch.as_tensor(weights).float(), torch.as_tensor(bias).float())
        values.append(getattr(torch, activation.lower())(z) if depth < len(layers) - 1 else z)
    return values[1:]


def outputs(layers: list, activation: str, x: Tensor) -> Tensor:
    return activations(layers, activation, x)[-1]


def uniform(count: int, inputs: int) -> Tensor:
    return 2 * torch.rand(count, inputs, generator=torch.Generator().manual_seed(0)) - 1


def trained(layers: twins.Layers, activation: str) -> twins.Layers:
    """With a lasso penalty, as for a network that is meant to be pruned."""
    x = uniform(512, layers[0][0].shape[1])
    teacher = twins.random_layers(np.random.default_rng(1), (x.shape[1], 8, len(layers[-1][1])))
    y, own = outputs(teacher, "Tanh", x), [[torch.tensor(part, requires_grad=True) for part in each] for each in layers]
    optimiser = torch.optim.Adam([part for each in own for part in each], 0.01)
    for step in range(300):
        optimiser.zero_grad()
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / 300)
        loss = functional.mse_loss(outputs(own, activation, x), y) + 1e-4 * sum(w.abs().sum() for w, _ in own)
        loss.backward()
        optimiser.step()
    return [(w.detach().numpy(), bias.detach().numpy()) for w, bias in own]


def greatest(function: Callable[[Tensor], Tensor], inputs: int) -> float:
    """Of any element, on the box from −1 to 1, by signed gradient ascent from the best of many points."""
    x = (1.5 * uniform(4000, inputs)).clamp(-1, 1)
    x, best = x[function(x).detach().amax(1).topk(128).indices], -np.inf
    for step in range(50):
        values = function(x.requires_grad_()).amax(1)
        [gradient] = torch.autograd.grad(values.sum(), x)
        x, best = (x.detach() + 0.4 * 0.92**step * gradient.sign()).clamp(-1, 1), max(best, values.max().item())
    return best


def copies(case: Case, layers: twins.Layers) -> Iterator[twins.Layers]:
    """The most changed first."""
    fractions = 0.9 * 0.85 ** np.arange(40)
    if case.kind == "pruned":
        yield from (twins.pruned(layers, fraction) for fraction in fractions)
    elif case.kind == "quantised":
        yield from (twins.quantised(layers, bits) for bits in range(6, 17))
    elif case.kind == "narrowed":
        hidden = activations(layers, case.activation, uniform(1000, case.widths[0]))[:-1]
        uses = [h.abs().amax(0).numpy() * np.abs(w).sum(0) for h, (w, _) in zip(hidden, layers[1:], strict=True)]
        for fraction in fractions:
            yield twins.without_neurons(layers, [use.argsort().argsort() < int(fraction * len(use)) for use in uses])
    yield layers


Question = tuple[Callable[..., Report], float]  # it takes the output and the options; and its room


def agreement(case: Case, layers: twins.Layers, folder: Path) -> Question:
    inputs, count, own = case.widths[0], case.widths[-1], partial(outputs, layers, case.activation)
    ends = [greatest(lambda x, i=i, s=s: s * own(x)[:, [i]], inputs) for i in range(count) for s in (1, -1)]
    tolerance, points = 0.01 * np.reshape(ends, (-1, 2)).sum(1).max(), uniform(500, inputs).sign()
    for copy in copies(case, layers):

        def apart(x: Tensor, copy: twins.Layers = copy) -> Tensor:
            return (own(x) - outputs(copy, case.activation, x)).abs()

        if apart(points).max() < tolerance / 1.5 and (difference := greatest(apart, inputs)) < tolerance / 1.5:
            break
    joined = {"branches": [[layers, copy]], "blocks": [[twins.side_by_side(layers, copy)]]}
    files = joined.get(case.files, [[layers], [copy]])
    models = [twins.write_model(folder / f"{i}.onnx", each, case.activation) for i, each in enumerate(files)]
    room, box = tolerance / difference if difference else np.inf, (-np.ones(inputs), np.ones(inputs))
    if case.files == "agree":
        return partial(certify_agreement, *models, box=[(-1, 1)] * inputs, tolerance=f"{tolerance:.9f}"), room
    if case.files in joined:
        query = twins.write_query(folder / "q.vnnlib", *box, 2 * count, [twins.apart(tolerance, count)])
    else:
        query = twins.write_agreement(folder / "q.vnnlib", *box, tolerance, outputs=count)
    return partial(prove, models, query), room


def robustness(case: Case, layers: twins.Layers, folder: Path) -> Question:
    inputs, own = case.widths[0], partial(outputs, layers, case.activation)

    def moved(x: Tensor) -> Tensor:
        return (own(x[:, :inputs]) - own((x[:, :inputs] + STEP * x[:, inputs:]).clamp(-1, 1))).abs()

    model = twins.write_model(folder / "f.onnx", [twins.side_by_side(layers, layers, False)], case.activation)
    close = [f"(<= {-STEP} (- X_{i} X_{inputs + i}) {STEP})" for i in range(inputs)]
    conditions = [*close, twins.apart(2 * greatest(moved, 2 * inputs))]
    query = twins.write_query(folder / "q.vnnlib", -np.ones(2 * inputs), np.ones(2 * inputs), 2, conditions)
    return partial(prove, model, query), 2.0


def monotonicity(case: Case, layers: twins.Layers, folder: Path) -> Question:
    """The added path is one neuron in each layer, which a ReLU passes on as it is, and tanh nearly so."""
    x = (1.2 * uniform(200_000, case.widths[0])).clamp(-1, 1).requires_grad_()
    slopes = torch.autograd.grad(outputs(layers, case.activation, x).sum(), x)[0][:, 0]
    rise, lift = float(0.3 * slopes.abs().max() - slopes.min()), 0.02 * (case.activation == "Relu")
    first = (0.01 * np.eye(1, case.widths[0]), np.array([lift]))
    path = [first, *[(np.ones((1, 1)), np.zeros(1))] * (len(layers) - 2), (np.array([[100 * rise]]), np.zeros(1))]
    *hidden, (weights, bias) = twins.side_by_side(layers, path)
    added = [*hidden, (weights.sum(0, keepdims=True), bias.sum(keepdims=True))]
    model = twins.write_model(folder / "f.onnx", [added], case.activation)
    return partial(certify_monotone, model, [(-1, 1)] * case.widths[0], increasing=0), np.nan


def measure(case: Case, folder: Path, timeout: float) -> None:
    layers = twins.random_layers(np.random.default_rng(0), case.widths)
    if case.trained:
        layers = trained(layers, case.activation)
    elif case.kind == "narrowed":  # random neurons matter about equally, and none could go
        layers[1:] = [(w * np.geomspace(0.002, 1, w.shape[1], dtype=w.dtype), bias) for w, bias in layers[1:]]
    question, room = {"robust": robustness, "monotone": monotonicity}.get(case.kind, agreement)(case, layers, folder)
    wall, cpu = time.monotonic(), time.process_time()
    report = question(folder / "a.json", timeout=timeout, jobs=1)
    row(case, f"{room:.2f}", report.verdict, f"{time.monotonic() - wall:.1f}", f"{time.process_time() - cpu:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timeout", type=float, default=30.0)
    parser.add_argument("--only", nargs="*", default=[""], help="run the cases whose names have one of these texts")
    parser.add_argument("--without", action="store_true", help="leave the relation strategies out")
    options = parser.parse_args()
    disabled = mock.patch("outward_trainer.prover.strategies.find_relation", return_value=None)
    table("case", "room", "verdict", "seconds, with the check", "of CPU")
    with tempfile.TemporaryDirectory() as folder, disabled if options.without else nullcontext():
        for case in CASES:
            if any(text in str(case) for text in options.only):
                measure(case, Path(folder), options.timeout)


if __name__ == "__main__":
    main()
