"""A check stops at its time limit, and no process outlives its parent."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import outward
from outward.deadline import OutOfTime
from outward.tools.cli import main
from outward.tools.processes import run_within
from sample_certificates import sample
from small_claims import written

pytestmark = pytest.mark.timeout(120)


def endless(_=None):
    """One call into C that holds the interpreter's lock."""
    return 3 ** (10**9)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(sample("stability"), "c.json")


def test_a_long_call_into_c_is_stopped():
    with pytest.raises(OutOfTime):
        run_within(0.1, endless)


def test_out_of_time_is_unproven_and_shows_no_figure(capsys):
    assert main(["c.json", "--timeout", "0", "--explain"]) == 1
    printed = capsys.readouterr().out
    assert "time limit of 0 s" in printed and "certified" not in printed


@pytest.mark.parametrize("path", ["c.json", "absent.json"])
def test_a_limit_that_is_not_reached_changes_nothing(monkeypatch, path):
    monkeypatch.setattr("outward.kernel.proof.replay.WORK_UNIT", 1)
    with ThreadPoolExecutor(1) as pool:
        ways = [{}, {"timeout": 1e300}, {"timeout": 100, "jobs": 2}, {"timeout": 100, "jobs": 2, "executor": pool}]
        plain, *others = (replace(outward.check(path, **way), seconds=0) for way in ways)
    assert others == [plain] * 3 and plain.verdict == ("holds" if path == "c.json" else "error")


def test_many_files_each_have_the_limit(capsys):
    assert [main(["c.json"] * 8 + ["--jobs", "2", "--timeout", limit]) for limit in ("0", "100")] == [1, 0]
    assert capsys.readouterr().out.endswith("8 holds\n")


PARENT = """
import os, time
from outward.tools.processes import run_within
from outward.tools.workers import process_pool

def work(_=None):
    os.write(1, b"%d\\n" % os.getpid())
    return 3 ** (10**9)

def in_a_pool(_=None):
    with process_pool(2) as pool:
        list(pool.map(work, range(2)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a worker ends only between calls into C")
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("call", ["in_a_pool()", "run_within(100, in_a_pool)"])
def test_workers_end_with_their_parent(call, how):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{PARENT}\n{call}"
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        workers = [int(parent.stdout.readline()) for _ in range(2)]
        time.sleep(0.05)  # so that they are inside the power
        parent.send_signal(how)
        try:
            parent.communicate(timeout=30)  # it returns only once nobody holds the pipe open
        except subprocess.TimeoutExpired:
            for worker in workers:
                os.kill(worker, signal.SIGKILL)
            raise
