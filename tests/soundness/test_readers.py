import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

HERE = Path(__file__).parent


@pytest.mark.soak
@pytest.mark.skipif(os.name != "posix", reason="the caps need setrlimit")
@pytest.mark.parametrize("reader", ["certificate", "vnnlib", "equations"])
def test_a_damaged_file_is_read_or_clearly_refused_within_the_caps(counts, tmp_path, reader):
    count = 30_000 if settings().max_examples > 100 else 300
    environment = os.environ | {"PYTHONPATH": str(HERE.parent), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, HERE / "fuzzing.py", reader, str(count), tmp_path]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, f"status {run.returncode} on {tmp_path / 'input'}\n{run.stderr[-3000:]}"
    outcomes = json.loads(run.stdout)
    assert min(outcomes["read"], outcomes["refused"]) > count / 20
    counts["fuzzed files"] += count
    counts["fuzzed files refused"] += outcomes["refused"]
