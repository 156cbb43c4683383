"""Writes the files that a supplier sends in docs/tutorials/auditor.md. That page shows their digests."""

import runpy
import tempfile
from pathlib import Path

from outward_trainer import prove

FOLDER = Path(__file__).resolve().parent
MODEL, REQUIREMENT = FOLDER / "brake.onnx", FOLDER.parent / "brake.vnnlib"

if __name__ == "__main__":
    runpy.run_path(str(FOLDER.parent / "demo.py"))["write_braking_network"](MODEL)
    assert prove(MODEL, REQUIREMENT, FOLDER / "first.json", jobs=1)
    with tempfile.TemporaryDirectory() as scratch:
        slow = Path(scratch, "slow.vnnlib")
        slow.write_text(REQUIREMENT.read_text().replace("(<= X_1 30)", "(<= X_1 3)"))
        assert prove(MODEL, slow, FOLDER / "second.json", arithmetic="float32", jobs=1)
