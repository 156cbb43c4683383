"""One Lyapunov inequality, proved by one branch and bound with our bounds and with auto_LiRPA's. One thread each."""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch
from commands import ROOT, run
from peers import absent, compare, heading, lirpa_name
from threadpoolctl import threadpool_limits

from outward.certificate.document import parse_certificate
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.enclosures.affine import propagate
from outward.kernel.graph.nodes import Concat, Gather, Linear, Node
from outward.kernel.proof.cells import Cells, Space
from outward.kernel.proof.points import bounds_on
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.driver import Unresolved, start_search
from outward_trainer.prover.evaluation import operands
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.torch_graph import TorchGraph

BATCH = 2048


class Module(torch.nn.Module, TorchGraph):
    """The checker's graph in operators that auto_LiRPA bounds: whatever is linear becomes a dense layer."""

    def __init__(self, target: Node) -> None:
        torch.nn.Module.__init__(self)
        TorchGraph.__init__(self, [target])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        values = {}
        for node in self.nodes:
            args = [values[arg] for arg in operands(node)]
            if node is node.graph.input:
                values[node] = x
            elif not node.varies:
                values[node] = self.tensor(bounds_on(node, Interval.of(np.zeros((1, 0)))).midpoint()[0])
            elif isinstance(node, Linear | Gather):
                unit = np.eye(node.args[0].size)
                matrix = unit[:, node.indices] if isinstance(node, Gather) else node.map.apply(unit, node.map.weights)
                bias = self.tensor(node.bias) if isinstance(node, Linear) and node.bias is not None else None
                values[node] = torch.nn.functional.linear(args[0], self.tensor(matrix.T), bias)
            elif isinstance(node, Concat):
                blank = [self.tensor(np.zeros((arg.size, x.shape[1]))) for arg in node.args]
                spread = [torch.nn.functional.linear(x, zeros) for zeros in blank]
                parts = [v if arg.varies else s + v for arg, v, s in zip(node.args, args, spread, strict=True)]
                values[node] = torch.cat(parts, 1)
            else:
                values[node] = self.operation(node, args)
        return values[self.targets[0]]


class Halving:
    """Closes a cell where a term is above zero, and halves the relatively longest side of the others."""

    batch = BATCH

    def __init__(self, space: Space, lower: Callable[[Interval], np.ndarray]) -> None:
        self.space, self.lower, boxes = space, lower, space.obligation.boxes
        self.sides = (boxes.hi - boxes.lo).max(0)

    def examine(self, cells: Cells, sketch: Sketch) -> Unresolved:
        bounds = np.fmax(self.lower(Interval(cells.lo, cells.hi)), -1e300)
        bounds = bounds[:, self.space.obligation.alternatives].max(2).min(1)
        cells = cells.take(bounds <= 0)
        return Unresolved(cells, bounds[bounds <= 0], (cells.hi - cells.lo) / self.sides, cells.lo[:0])


def searched(space: Space, lower: Callable[[Interval], np.ndarray], timeout: float) -> tuple[float, str]:
    start = time.perf_counter()
    search = start_search(Halving(space, lower), lambda points: None).run(Budget(timeout))
    return time.perf_counter() - start, f"{search.examined:,}" + " (out of time)" * (not search.proved)


def generator(family: str, timeout: float) -> None:
    work, path = f"Lyapunov inequality, pendulum, {family} W", ROOT / "build" / "provers" / f"{family}.json"
    if absent(work, "auto_LiRPA"):
        return
    from auto_LiRPA import BoundedModule, BoundedTensor, PerturbationLpNorm

    if not path.exists():
        run("certify", "lyapunov", ROOT / "examples" / "pendulum.toml", "--family", family, "-o", path)
    space = Space(parse_certificate(path.read_text()).claim.obligations[0])
    peer = BoundedModule(Module(space.obligation.terms), torch.zeros(1, space.inputs))

    def crown(boxes: Interval) -> np.ndarray:
        lo, hi = (torch.tensor(end, dtype=torch.float32) for end in (boxes.lo, boxes.hi))
        x = BoundedTensor(lo, PerturbationLpNorm(x_L=lo, x_U=hi))
        return peer.compute_bounds((x,), method="CROWN", bound_upper=False)[0].double().numpy()

    def affine(boxes: Interval) -> np.ndarray:
        return propagate(space.nodes, {space.graph.input: boxes}).range().lo

    with torch.no_grad():
        (theirs, many), (ours, few) = (searched(space, lower, timeout) for lower in (crown, affine))
    compare(work, lirpa_name(), theirs, ours, 10, f"boxes: {many} and {few}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timeout", type=float, default=90, metavar="S", help="of each search (default: 90)")
    seconds = parser.parse_args().timeout
    torch.set_num_threads(1)
    heading()
    with threadpool_limits(1), np.errstate(all="ignore"):
        for name in ("quadratic", "neural"):
            generator(name, seconds)
