"""Rigorous bounds beside auto_LiRPA's unrounded ones, and rigorous products beside plain BLAS. One thread each."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
from commands import ROOT, SHARED, add_parts, run
from peers import absent, compare, fastest, heading, lirpa_name, torch_module
from tables import duration, row
from threadpoolctl import threadpool_info, threadpool_limits

import outward
from outward.affine import matmul_bounds
from outward.certificate.document import parse_certificate
from outward.claims.networks.arithmetic import build
from outward.formats.onnx_file import read_model
from outward.formats.vnnlib import read_property
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.proof.cells import Space
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.tighten import Tighten
from outward_trainer.properties.instance_list import read_instances

FASHION = "/usr/share/datasets/fashion-mnist"  # where Debian's dataset-fashion-mnist puts it
NETWORKS = {
    "acasxu": ["ACASXU_run2a_2_7_batch_2000"],
    "eran": ["mnist_relu_9_200", "ffnnSIGMOID__Point_6x200"],
    "oval21": ["cifar_base_kw", "cifar_wide_kw", "cifar_deep_kw"],
    "cifar10_resnet": ["resnet_2b", "resnet_4b"],
}


def boxes_of(suite: str, name: str) -> tuple[Path, Interval]:
    """The boxes of the network's properties, as float32; for ACAS Xu, random parts of one, as a search makes."""
    instances = [i for i in read_instances(SHARED / "vnncomp2021" / suite / "instances.csv") if i.model.stem == name]
    boxes = [read_property(instance.spec).cases[0].boxes[0] for instance in instances[: 16 if suite == "eran" else 4]]
    lo, hi = (np.array([getattr(box, end) for box in boxes], float) for end in ("lower", "upper"))
    if suite == "acasxu":
        side = (hi - lo)[0] / 16
        lo = lo[0] + 15 * side * np.random.default_rng(0).random((1024, 5))
        hi = lo + side
    return instances[0].model, Interval(*(end.astype(np.float32).astype(float) for end in (lo, hi)))


def our_bounds(space: Space, count: int, batch: int = 1, float32: bool = False) -> np.ndarray:
    """A lower bound on each output, as the checker's `tighten` and `linear` steps give it."""
    cells, outputs, found = space.roots().take(slice(count)), space.obligation.terms, []
    for start in range(0, count, batch):
        part = cells.take(slice(start, start + batch))
        seeds = np.tile(np.eye(outputs.size), (len(part.lo), 1, 1))
        model = Tighten(float32=float32).linearise(space, part)
        found.append(np.fmax(model.lower({outputs: seeds}), model.bounds[outputs].lo))
    return np.concatenate(found)


def lirpa_bounds(bounded, shape, boxes: Interval, batch: int, method: str = "CROWN", rows=None) -> np.ndarray:
    from auto_LiRPA import BoundedTensor, PerturbationLpNorm

    found = []
    for start in range(0, len(boxes.lo), batch):
        part = boxes[start : start + batch]
        lo, hi = (
            torch.tensor(end, dtype=torch.get_default_dtype()).reshape(-1, *shape[1:]) for end in (part.lo, part.hi)
        )
        x, C = (
            BoundedTensor(lo, PerturbationLpNorm(x_L=lo, x_U=hi)),
            None if rows is None else rows[start : start + batch],
        )
        with torch.no_grad():
            found.append(bounded.compute_bounds((x,), C=C, method=method, bound_upper=False)[0].numpy())
    return np.concatenate(found)


def linear(only: list[str]) -> None:
    if absent("linear bounds", "auto_LiRPA", "onnx2pytorch"):
        return
    from auto_LiRPA import BoundedModule

    for suite, name in ((suite, name) for suite, names in NETWORKS.items() for name in names):
        if only and not any(part in name for part in only):
            continue
        path, boxes = boxes_of(suite, name)
        outputs, (network, shape), count = build(read_model(path), "real"), torch_module(path), len(boxes.lo)
        space = Space(Obligation("", boxes, outputs, np.zeros(outputs.size, bool), np.arange(outputs.size)[:, None]))
        modes = ["patches", "matrix"] if len(boxes.lo[0]) > 1000 else ["patches"]
        peers = [BoundedModule(network, torch.zeros(shape), bound_opts={"conv_mode": mode}) for mode in modes]
        times = [fastest(partial(lirpa_bounds, peer, shape, boxes[:1], 1), 0.5) for peer in peers]
        peer = peers[np.argmin(times)]
        sizes = [size for size in (1, 4, 16, 64, 256, 1024) if count / 16 <= size <= count]
        side_by_side(f"linear bounds, {name}, one box", peer, shape, space, boxes[:1], [1])
        side_by_side(f"the same, {count} boxes", peer, shape, space, boxes, sizes)


def side_by_side(work: str, peer, shape, space: Space, boxes: Interval, sizes: list[int]) -> None:
    """Each side has its best batch size, and we the faster of our two precisions. Both are rigorous."""
    count = len(boxes.lo)
    theirs, batch = min((fastest(partial(lirpa_bounds, peer, shape, boxes, size), 0.5), size) for size in sizes)
    double, single = (
        min((fastest(partial(our_bounds, space, count, size, float32), 0.5), size, float32) for size in sizes)
        for float32 in (False, True)
    )
    ours, own, float32 = min(double, single)
    middle = lirpa_bounds(peer, shape, Interval.of(boxes.midpoint()), batch, "IBP")
    gap = (middle - our_bounds(space, count, own, float32)).sum()
    gap /= (middle - lirpa_bounds(peer, shape, boxes, batch)).sum()
    note = f"float32 ({theirs / double[0]:.2f}× in float64)" if float32 else "float64"
    note += f"; gap {gap:.3f}" if np.isfinite(gap) else ""
    compare(work, lirpa_name(), theirs, ours, 2, note)


def intervals(folder: Path) -> None:
    """Ours is the whole of `check`, which also reads the file and finds the clean and refuted accuracies."""
    if absent("interval check", "auto_LiRPA", "onnx2pytorch"):
        return
    if not Path(FASHION).is_dir():
        return row("interval check", f"{FASHION} is absent", *[""] * 5)
    from auto_LiRPA import BoundedModule

    data, model = ("--data", FASHION, "--eps", 0.1, "--timeout", 0), folder / "model.onnx"
    if not model.exists():
        run("certify", "train", *data, "--model", "cnn-small", "--epochs", 2, "-o", folder)
    paths = {arithmetic: folder / f"{arithmetic}.json" for arithmetic in ("real", "float32")}
    for arithmetic, path in paths.items():
        run("certify", "accuracy", model, *data, "--arithmetic", arithmetic, "-o", path)
    claim, (network, shape) = parse_certificate(paths["real"].read_text()).claim, torch_module(model)
    torch.set_default_dtype(torch.float64)
    peer = BoundedModule(network[0].double(), torch.zeros(shape))  # it folds the margins only into a last dense layer
    boxes, unit = claim.boxes(np.arange(10000)), torch.eye(10)
    rows = unit[claim.labels, None] - unit[(claim.labels[:, None] + np.arange(1, 10)) % 10]
    theirs, batch = min((fastest(partial(lirpa_bounds, peer, shape, boxes, n, "IBP", rows)), n) for n in (64, 256))
    certified = (lirpa_bounds(peer, shape, boxes, batch, "IBP", rows) > 0).all(1).mean()
    torch.set_default_dtype(torch.float32)
    for arithmetic, path in paths.items():
        note = f"batch {batch}; certified {certified:.2%} and {outward.check(path).certified:.2%}"
        ours = fastest(partial(outward.check, path))
        compare(f"interval check, 10,000 images, `{arithmetic}`", f"{lirpa_name()}, float64", theirs, ours, 1, note)


def products() -> None:
    for size in (1000, 3000):
        a, b = np.random.default_rng(0).normal(size=(2, size, size))
        left, plain = (a, a + 1e-3), fastest(partial(np.matmul, a, b))
        weights, both = partial(Matrix(b).enclose, Interval(*left)), partial(matmul_bounds, left, (b, b + 1e-3))
        for name, work, goal in (("exact weights", weights, 2.5), ("two intervals", both, 3.5)):
            ours = fastest(work)
            cost = f"{ours / plain:.2f}× the time" if ours <= goal * plain else f"**{ours / plain:.2f}× the time**"
            row(f"product, {size}×{size}, {name}", "BLAS", duration(plain), duration(ours), cost, f"≤ {goal}×", "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {
        "linear": lambda: linear(options.networks),
        "intervals": lambda: intervals(options.run),
        "products": products,
    }
    add_parts(parser, parts)
    parser.add_argument("--networks", nargs="+", default=[], metavar="NAME", help="for `linear` (default: all)")
    parser.add_argument("--run", type=Path, default=ROOT / "build" / "fashion", help="a folder of `certify train`")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print("OpenBLAS kernels:", *{pool["architecture"] for pool in threadpool_info() if "architecture" in pool})
    heading()
    with threadpool_limits(1), np.errstate(all="ignore"):
        for name in options.parts:
            parts[name]()
