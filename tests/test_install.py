"""A wheel, built from the sdist, works in an environment of its own and outside the checkout. No index is needed."""

import importlib.util
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from onnx_models import mlp

ROOT = Path(__file__).resolve().parents[1]
SPEC = "(declare-const X_0 Real) (declare-const Y_0 Real) (assert (and (>= X_0 0) (<= X_0 1) (>= Y_0 100)))"


@pytest.mark.timeout(300)
def test_the_installed_commands(tmp_path):
    def run(*command, status=0):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", ".", ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
        metadata = archive.read(next(name for name in names if name.endswith("METADATA"))).decode().splitlines()
    assert {"outward/py.typed", "outward_trainer/py.typed"} <= names and any(n.endswith("LICENSE") for n in names)
    needed = [line.split()[1] for line in metadata if line.startswith("Requires-Dist") and "extra" not in line]
    assert [requirement.partition(">")[0] for requirement in needed] == ["numpy", "onnx"]

    venv.create(tmp_path / "env", symlinks=True)
    python, check, certify = (tmp_path / "env/bin" / name for name in ("python", "check", "certify"))
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "--no-deps", "--no-compile", wheel)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    mlp([1, 3, 1]).save(tmp_path / "m.onnx")
    (tmp_path / "p.vnnlib").write_text(SPEC)

    everything = packages / "libraries.pth"  # it adds this environment's libraries, but not its editable Outward
    everything.write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "import outward; print(outward.__file__)").startswith(str(packages))
    assert run(certify, "prove", "m.onnx", "p.vnnlib", "-o", "c.json").startswith("holds")
    assert run(certify, "report", "c.json").startswith("holds") and "<figure" in (tmp_path / "c.html").read_text()

    everything.unlink()
    for name in ("numpy", "onnx", "google"):
        (folder,) = importlib.util.find_spec(name).submodule_search_locations
        (packages / name).symlink_to(folder)
    assert run(check, "c.json", "--model", "m.onnx", "--spec", "p.vnnlib").startswith("holds")
    assert 'pip install ".[train]"' in run(certify, "lyapunov", "--arm", "2", "-o", "a.json", status=2)
    assert 'pip install ".[report]"' in run(certify, "report", "c.json", status=2)
