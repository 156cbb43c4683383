"""Runs `certify verify` on the cases of vnnlib-satisfactory, the VNN-LIB project's test suite for solvers.

It needs `pip install vnnlib-satisfactory`. The cases run in this process, which saves starting Python for each. The
suite's own command is `vnnlib-satisfactory run --solver certify`.
"""

import argparse
import contextlib
import io
import sys
import tempfile
from collections import Counter
from pathlib import Path

from outward_trainer.cli.main import main as certify


def answer(case: dict, seconds: float) -> str:
    folder = Path(".vnnlib-satisfactory", "tests", case["category"])
    networks = [f"--network={name}={folder / file}" for name, file in case["networks"].items()]
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        certify(["verify", str(folder / case["vnnlib"]), *networks, f"--timeout={seconds}", "--jobs=1"])
    return printed.getvalue().partition("\n")[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timeout", type=float, default=5.0, help="for each case (default: 5, the suite's own)")
    options = parser.parse_args()
    try:
        from vnntest.core.generator import generate_all_tests
    except ImportError:
        print("vnnlib-satisfactory is absent")
        return 0
    outcomes = Counter[str]()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        with contextlib.redirect_stdout(io.StringIO()):
            cases = generate_all_tests()
        for case in cases:
            given, expected = answer(case, options.timeout), case["expected"].lower()
            outcome = "passed" if given == expected else "wrong" if given in ("sat", "unsat") else "not answered"
            outcomes[outcome] += 1
            if outcome != "passed":
                print(f"{case['name']}: {outcome}: expected {expected}, got {given}", flush=True)
    print(f"of {len(cases)} cases:", ", ".join(f"{outcomes[k]} {k}" for k in ("passed", "wrong", "not answered")))
    return int(outcomes["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
