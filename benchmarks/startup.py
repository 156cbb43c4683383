"""Installs the checker alone in a new environment, and times `check` on a small certificate as a whole process."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from commands import ROOT, SHARED, row, run, table

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder, acas = Path(name), SHARED / "vnncomp2021" / "acasxu"
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", ROOT], check=True)
        assert not list(folder.glob("lib/*/site-packages/torch"))
        model, spec = acas / "ACASXU_run2a_1_1_batch_2000.onnx", acas / "prop_1.vnnlib"
        run("certify", "prove", model, spec, "-o", folder / "a.json")
        table("command", "verdict", "median of 11")
        for label, options in (("check a.json", ()), ("with --model and --spec", ("--model", model, "--spec", spec))):
            runs = [run(folder / "bin" / "check", folder / "a.json", *options) for _ in range(11)]
            row(label, runs[0].reports[0]["verdict"], f"{statistics.median(each.seconds for each in runs):.3f} s")
