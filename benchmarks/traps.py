"""Runs Outward, auto_LiRPA and Marabou on ../shared/traps. A peer that is not installed is reported as absent."""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from commands import SHARED, expected_cases, run
from peers import VERDICTS, installed, torch_module
from tables import row, table

NEEDS = {
    "auto_LiRPA, float32": ("auto_LiRPA", "onnx2pytorch"),
    "auto_LiRPA, float64": ("auto_LiRPA", "onnx2pytorch"),
    "Marabou, command": ("maraboupy",),
    "Marabou, Python": ("maraboupy",),
}


def lirpa(model: str, spec: str, precision: str) -> str:
    """α-CROWN bounds, with no splitting or attack. It reads no VNN-LIB, so it gets ours, with boxes rounded outward."""
    import torch
    from auto_LiRPA import BoundedModule, BoundedTensor, PerturbationLpNorm

    from outward.formats.vnnlib import read_property

    dtype, unsafe = getattr(torch, precision), read_property(spec)
    torch.set_default_dtype(dtype)
    network, shape = torch_module(model)
    bounded = BoundedModule(network.to(dtype), torch.zeros(shape))

    def corner(ends, outward):
        nearest = torch.tensor([float(end) for end in ends])
        pairs = zip(nearest.tolist(), ends, strict=True)
        inward = torch.tensor([x < end if outward > 0 else x > end for x, end in pairs])
        return torch.where(inward, nearest.nextafter(torch.tensor(outward * torch.inf)), nearest).reshape(shape)

    def is_ruled_out(comparison, x):
        weights = torch.zeros(1, 1, unsafe.outputs)
        for variable, coefficient in comparison.terms:
            assert variable >= unsafe.inputs, "a comparison reads an input"
            weights[0, 0, variable - unsafe.inputs] = float(coefficient)
        least = bounded.compute_bounds((x,), C=weights, method="alpha-CROWN", bound_upper=False)[0]
        return least.item() > -comparison.constant

    for case in unsafe.cases:
        for box in case.boxes:
            lower, upper = corner(box.lower, -1), corner(box.upper, 1)
            x = BoundedTensor(lower, PerturbationLpNorm(x_L=lower, x_U=upper))
            if not all(any(is_ruled_out(each, x) for each in alternative) for alternative in case.alternatives):
                return "unknown"
    return "unsat"


def marabou(model: str, spec: str, interface: str) -> str:
    """With its defaults. The two interfaces have different ONNX readers."""
    from maraboupy import Marabou, MarabouCore

    if interface == "command":
        sys.exit(MarabouCore.maraboupyMain(["Marabou", model, spec, "--verbosity", "0"]))
    options = Marabou.createOptions(verbosity=0)
    return Marabou.read_onnx(model).solve(verbose=False, options=options, propertyFilename=spec)[0]


def ask(peer: str, files: list[Path], timeout: float) -> str:
    """A crash or a refusal is an error, and not a wrong answer."""
    if not all(map(installed, NEEDS[peer])):
        return "absent"
    try:
        command = [sys.executable, __file__, "--peer", peer, *map(str, files)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=timeout)
    except subprocess.TimeoutExpired:
        return "timeout"
    if answers := [VERDICTS[line] for line in done.stdout.splitlines() if line in VERDICTS]:
        return answers[-1]
    last_words = (done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2]
    print(f"{peer} on {files[0].stem}: status {done.returncode}: {last_words[:200]}", file=sys.stderr)
    return "error"


def outward(files: list[Path], timeout: float) -> str:
    with tempfile.TemporaryDirectory() as folder:
        options = ("-o", Path(folder, "trap.json"), "--timeout", timeout, "--jobs", 1)
        return run("certify", "prove", *files, *options).reports[0]["verdict"]


def compare(names: list[str], timeout: float) -> None:
    table("trap", "truth", "Outward", *NEEDS)
    tallies = [Counter[str]() for _ in range(1 + len(NEEDS))]
    for case in expected_cases(SHARED / "traps"):
        files, cells = [SHARED / "traps" / case[kind] for kind in ("onnx", "vnnlib")], []
        if names and files[0].stem not in names:
            continue
        verdicts = [outward(files, timeout), *(ask(peer, files, timeout) for peer in NEEDS)]
        for tally, verdict in zip(tallies, verdicts, strict=True):
            wrong = verdict in ("holds", "violated") and verdict != case["real"]
            tally["right" if verdict == case["real"] else f"wrong `{verdict}`" if wrong else "no answer"] += 1
            cells.append(f"**{verdict}**" if wrong else verdict)
        row(files[0].stem, case["real"], *cells)
    for outcome in ("right", "no answer", "wrong `violated`", "wrong `holds`"):
        row(outcome, "", *(tally[outcome] for tally in tallies))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TRAP", help="default: all")
    parser.add_argument("--timeout", type=float, default=60, metavar="S", help="for each answer (default: 60)")
    parser.add_argument("--peer", nargs=3, metavar=("NAME", "MODEL", "SPEC"), help="run one peer on one case")
    options = parser.parse_args()
    if options.peer:
        name, variant = options.peer[0].split(", ")
        print(f"\n{(marabou if name == 'Marabou' else lirpa)(*options.peer[1:], variant)}")
    else:
        compare(options.names, options.timeout)
