"""Whole runs beside Marabou and nnenum on ACAS Xu, and `check` on one core beside two."""

import argparse
import os
import subprocess
import sys
import time

from commands import ROOT, SHARED, add_parts, expected_cases, run
from peers import VERDICTS, absent, compare, heading

from outward_trainer.lyapunov import arm, write_system
from outward_trainer.properties.instance_list import Instance, read_instances

ACAS, FOLDER = SHARED / "vnncomp2021" / "acasxu", ROOT / "build" / "provers"
MARABOU = "import sys; from maraboupy import MarabouCore; MarabouCore.maraboupyMain(sys.argv)"


def ours(instance: Instance) -> tuple[str, float]:
    """`certify` ends with the checker's verdict on the file that it has written."""
    proving = run("certify", "prove", instance.model, instance.spec, "-o", FOLDER / "a.json", "--jobs", 2)
    return proving.reports[0]["verdict"], proving.seconds


def peer(*arguments: object, timeout: float) -> tuple[list[str], float]:
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    single = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    try:
        output = subprocess.run(command, capture_output=True, text=True, env=single, timeout=timeout, cwd=FOLDER).stdout
    except subprocess.TimeoutExpired:
        output = "timeout"
    return output.splitlines(), time.perf_counter() - start


def marabou(instances: list[Instance], timeout: float) -> None:
    """Its proof mode has one thread. A run that is out of time counts as its limit, so the ratio is a lower bound."""
    if absent("ACAS Xu, prove and check", "maraboupy"):
        return
    truths = [case["majority"] for case in expected_cases(ACAS)]
    true = [each for each, truth in zip(instances, truths, strict=True) if truth == "holds"]
    theirs, own, proved = 0.0, 0.0, 0
    for instance in (chosen := true[20::35]):
        lines, seconds = peer("-c", MARABOU, instance.model, instance.spec, "--prove-unsat", timeout=timeout)
        assert "unsat" in lines or lines == ["timeout"], lines[-5:]
        verdict, spent = ours(instance)
        assert verdict == "holds"
        theirs, own, proved = theirs + seconds, own + spent, proved + ("unsat" in lines)
    note = f"it proves {proved} within {timeout:g} s each"
    compare(f"ACAS Xu, {len(chosen)} true instances, prove and check", "Marabou with proofs", theirs, own, 100, note)


def nnenum(instances: list[Instance], every: int) -> None:
    if absent("ACAS Xu, prove and check", "nnenum", "swiglpk"):
        return
    theirs, own, decided, result = 0.0, 0.0, 0, FOLDER / "nnenum.txt"
    for instance in (chosen := instances[::every]):
        result.unlink(missing_ok=True)
        files = (instance.model, instance.spec, instance.seconds, result)
        theirs += peer("-m", "nnenum.nnenum", *files, 2, timeout=2 * instance.seconds)[1]
        (verdict, spent), answer = ours(instance), result.read_text().split()[0]
        answer = VERDICTS.get(answer, answer)
        assert answer in (verdict, "timeout"), instance
        own, decided = own + spent, decided + (answer == verdict)
    compare(f"ACAS Xu, {len(chosen)} instances, prove and check", "nnenum", theirs, own, 2, f"it decides {decided}")


def jobs() -> None:
    path = FOLDER / "large.json"
    if not path.exists():
        write_system(arm(2, rate=2, alpha=0.5), FOLDER / "arm.toml")
        run("certify", "lyapunov", FOLDER / "arm.toml", "--family", "neural", "-o", path)
    one, two = (min(run("check", path, "--jobs", count).seconds for _ in range(2)) for count in (1, 2))
    compare("`check --jobs 2`", "`--jobs 1`", one, two, 1.8)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {
        "marabou": lambda: marabou(listed, options.timeout),
        "nnenum": lambda: nnenum(listed, options.every),
        "jobs": jobs,
    }
    add_parts(parser, parts)
    parser.add_argument("--timeout", type=float, default=116, metavar="S", help="for Marabou (default: 116)")
    parser.add_argument("--every", type=int, default=8, metavar="N", help="nnenum gets each Nth instance (default: 8)")
    options = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    listed = read_instances(ACAS / "instances.csv")
    heading()
    for name in options.parts:
        parts[name]()
