"""What the comparisons with peers have in common. A peer is never a dependency: its row says so when it is absent."""

import sys
import time
import warnings
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

from tables import duration, row, table

VERDICTS = {"sat": "violated", "unsat": "holds", "unknown": "unproven"}  # a solver's answers, in our words


def heading() -> None:
    table("work", "peer", "peer's time", "ours", "ratio", "goal", "note")


def installed(package: str) -> bool:
    """The auto_LiRPA on PyPI is too old to import beside numpy 2, and counts as absent."""
    if package != "auto_LiRPA":
        return bool(find_spec(package))
    try:
        return bool(import_module(package))
    except ImportError:
        return False


def absent(work: str, *packages: str) -> bool:
    if missing := [name for name in packages if not installed(name)]:
        row(work, f"{missing[0]} is absent, or too old", *[""] * 5)
    return bool(missing)


def compare(work: str, peer: str, theirs: float, ours: float, goal: float, note: str = "") -> None:
    ratio = f"{theirs / ours:,.{2 if theirs < 10 * ours else 0}f}×"
    row(
        work,
        peer,
        duration(theirs),
        duration(ours),
        ratio if theirs >= goal * ours else f"**{ratio}**",
        f"≥ {goal}×",
        note,
    )


def fastest(work: Callable[[], object], seconds: float = 1.0) -> float:
    """The least time of at least two runs, so that a warm-up counts against nobody."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def lirpa_name() -> str:
    import auto_LiRPA

    return f"auto_LiRPA {auto_LiRPA.__version__}"


def torch_module(path: str | Path):
    """An ONNX file as auto_LiRPA's users convert it, and the shape of one input."""
    for name in ("torchvision", "torchvision.io", "torchvision.ops"):  # onnx2pytorch needs them only for detection
        sys.modules[name] = Mock()
    import onnx
    import onnx2pytorch
    import torch

    warnings.simplefilter("ignore")
    proto = onnx.load(path)
    stored = {tensor.name for tensor in proto.graph.initializer}
    port = next(each for each in proto.graph.input if each.name not in stored)
    network = onnx2pytorch.ConvertModel(proto, experimental=True)
    shape = [axis.dim_value or 1 for axis in port.type.tensor_type.shape.dim]
    return torch.nn.Sequential(network, torch.nn.Flatten()).eval(), shape
