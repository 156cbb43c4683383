"""Times a training step (loss, backward pass, Adam) against auto_LiRPA and CTRAIN, where they can be imported.

Both sides get the same weights and batch, and their losses and gradients are compared first.
"""

import argparse
import copy
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from unittest.mock import Mock, patch

import torch
from torch import Tensor, nn

from outward_trainer.robust import LirpaEngine, build_model, ibp_loss
from outward_trainer.robust.devices import autocast, keep_freed_memory
from outward_trainer.robust.options import MODELS, TapsOptions
from outward_trainer.robust.training import LOSSES

EPS, SHAPE, CLASSES = 0.1, (1, 28, 28), 10
Objective = Callable[[], Tensor]


def ours(method: str, precision: str, model: nn.Sequential, x: Tensor, y: Tensor) -> Objective:
    return autocast(x.device, precision)(lambda: LOSSES[method](model, x, y, EPS).value)


def lirpa_ibp(model: nn.Sequential, x: Tensor, y: Tensor) -> Objective:
    engine = LirpaEngine(model, x)
    return lambda: ibp_loss(engine, x, y, EPS).value


def ctrain_taps(model: nn.Sequential, x: Tensor, y: Tensor) -> Objective:
    sys.modules["CTRAIN.eval"] = Mock()  # it imports a whole verifier, which no loss uses
    lirpa, bounds = import_module("auto_LiRPA"), import_module("CTRAIN.bound.taps")
    loss = import_module("CTRAIN.train.certified.losses").get_taps_loss
    split = [index for index, layer in enumerate(model) if isinstance(layer, nn.Linear)][-2]
    whole = lirpa.BoundedModule(model, x)
    blocks = [lirpa.BoundedModule(model[:split], x), lirpa.BoundedModule(model[split:], model[:split](x).detach())]
    search = partial(bounds._get_pivotal_points_one_batch, device="cpu")  # it is never told the device

    def objective() -> Tensor:
        box = lirpa.PerturbationLpNorm(x_L=(x - EPS).clamp(0, 1), x_U=(x + EPS).clamp(0, 1))
        arguments = model, whole, blocks, nn.CrossEntropyLoss(reduction="none"), x, y, CLASSES, box, "cpu"
        with patch.object(bounds, "_get_pivotal_points_one_batch", search):
            return loss(*arguments, pgd_step_size=TapsOptions().step_sizes()[0])[0]

    return objective


PEERS = {"ibp": ("auto_LiRPA", lirpa_ibp), "taps": ("CTRAIN", ctrain_taps)}


def measure(sides: list[Callable[..., Objective]], name: str, batch: int, steps: int) -> list[tuple[float, Tensor]]:
    """Each side's median step in ms, and its first loss followed by its gradient. The sides take turns."""
    torch.manual_seed(0)
    x, y = torch.rand(batch, *SHAPE), torch.randint(CLASSES, (batch,))
    start = build_model(name, SHAPE, CLASSES).to(memory_format=torch.channels_last)
    models = [copy.deepcopy(start) for _ in sides]
    objectives = [side(model, x, y) for side, model in zip(sides, models, strict=True)]
    optimizers = [torch.optim.Adam(model.parameters(), 1e-5, fused=True) for model in models]
    times: list[list[float]] = [[] for _ in sides]
    firsts = []
    for step in range(steps + 2):
        for model, objective, optimizer, own in zip(models, objectives, optimizers, times, strict=True):
            began = time.perf_counter()
            value = objective()
            optimizer.zero_grad()
            value.backward()
            optimizer.step()
            own.append(time.perf_counter() - began)
            if step == 0:
                firsts.append(torch.cat([value.detach()[None], *(p.grad.flatten() for p in model.parameters())]))
    return [(1000 * statistics.median(own[2:]), first) for own, first in zip(times, firsts, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="cnn-small", help="zonotopes always use mlp")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # the peers' use of torch's tracer
    keep_freed_memory()
    print(f"batch {args.batch_size}, {torch.get_num_threads()} threads, median of {args.steps} steps\n")
    print("| method | model | float32 | bfloat16 | peer, float32 | speed-up | loss differs by | gradients' cosine |")
    print("|---" * 8 + "|")
    for method in ("ibp", "sabr", "taps", "staps", "mtl-ibp", "zonotope"):
        name = "mlp" if method == "zonotope" else args.model
        sides: list[Callable[..., Objective]] = [partial(ours, method, kind) for kind in ("float32", "bfloat16")]
        if method in PEERS and find_spec(PEERS[method][0]):
            sides.append(PEERS[method][1])
        (single, own), (half, _), *peer = measure(sides, name, args.batch_size, args.steps)
        compared = " | | |"
        for slow, theirs in peer:
            cosine = torch.cosine_similarity(own[1:].double(), theirs[1:].double(), 0)
            compared = f"{PEERS[method][0]} {slow:.1f} ms | {slow / single:.2f}×, {slow / half:.2f}× | "
            compared += f"{abs(own[0] / theirs[0] - 1):.0e} | {cosine:.4f}"
        print(f"| {method} | {name} | {single:.1f} ms | {half:.1f} ms | {compared} |", flush=True)


if __name__ == "__main__":
    main()
