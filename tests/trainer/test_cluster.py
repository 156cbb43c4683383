"""Searches and checks on a real Dask cluster of two local processes."""

import json
import os
import shutil
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import dask
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import outward
from outward.tools import checking, cli
from outward.tools.workers import dask_cluster
from outward_trainer import certify_system, on_cluster
from outward_trainer.cli import main as certify
from outward_trainer.prover import driver
from outward_trainer.prover.budget import Budget, interrupted, stopping_on_interrupt
from outward_trainer.prover.crew import run_on_cluster

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "proofs" / "examples"


@pytest.fixture(scope="module")
def client():
    layout = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        LocalCluster(**layout, silence_logs=50) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def reports(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def timeless(report):
    return replace(report, seconds=0)


def test_proving_and_checking(client, capsys, monkeypatch, tmp_path):
    address, before = ("--scheduler", client.scheduler.address), tasks_done(client)
    assert cli.main([str(EXAMPLES), "--json", *address]) == 0
    assert tasks_done(client) >= before + len(shared := reports(capsys)) > before + 8
    assert cli.main([str(EXAMPLES), "--json", "--jobs", "1"]) == 0
    assert [each | {"seconds": 0} for each in shared] == [each | {"seconds": 0} for each in reports(capsys)]

    with monkeypatch.context() as patch:
        patch.setattr("outward.kernel.proof.replay.WORK_UNIT", 1)
        before = tasks_done(client)
        assert cli.main([str(EXAMPLES / "stability.json"), "--json", *address]) == 0
    assert reports(capsys)[0]["verdict"] == "holds" and tasks_done(client) == before + 3  # the text, and two parts

    with dask_cluster(client.scheduler.address) as (closed, _):
        pass
    with monkeypatch.context() as patch:
        patch.setattr("outward.kernel.proof.replay.WORK_UNIT", 1)
        assert outward.check(EXAMPLES / "stability.json", jobs=2, executor=closed).verdict == "error"

    shutil.copy(ROOT / "examples/controller.onnx", tmp_path)
    names = "".join(f"(declare-const {name} Real)" for name in ("X_0", "X_1", "Y_0"))
    (tmp_path / "p.vnnlib").write_text(f"{names} (assert (and (<= 0 X_0 1) (<= 0 X_1 1) (>= Y_0 1000)))")
    shutil.copy(tmp_path / "p.vnnlib", tmp_path / "q.vnnlib")
    (tmp_path / "instances.csv").write_text("controller.onnx,p.vnnlib,60\ncontroller.onnx,q.vnnlib,60\n")
    before = tasks_done(client)
    assert certify.main(["prove", str(tmp_path / "instances.csv"), "-o", str(tmp_path), "--json", *address]) == 0
    assert [each["verdict"] for each in reports(capsys)] == ["holds"] * 2
    assert tasks_done(client) == before + 4  # a search and a check for each

    monkeypatch.setattr(driver, "SOLO_SECONDS", 0)
    before = tasks_done(client)
    assert (
        certify.main(["lyapunov", str(ROOT / "examples/pendulum.toml"), "-o", str(tmp_path / "c.json"), *address]) == 0
    )
    assert tasks_done(client) > before + 1


def test_ctrl_c_recalls_a_task_and_keeps_its_work(client):
    def work_until_stopped():
        while Budget().left():  # it has no limit, so only the recall can end it
            time.sleep(0.01)
        return "the work"

    def press_ctrl_c():
        while not any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
            time.sleep(0.05)
        signal.raise_signal(signal.SIGINT)

    with dask_cluster(client.scheduler.address) as cluster, on_cluster(*cluster), stopping_on_interrupt():
        threading.Thread(target=press_ctrl_c).start()
        assert run_on_cluster(work_until_stopped, Budget()) == "the work" and interrupted()


def dying(mark, always):
    class Dying(WorkerPlugin):  # local, so that it travels by value
        """Ends the worker's process as it starts a task: once, or every time."""

        def transition(self, key, start, finish, **_):
            if finish == "executing" and (always or not mark.exists()):
                mark.touch()
                os._exit(1)

    return Dying()


@pytest.mark.parametrize("always", [False, True])
def test_a_killed_worker_costs_a_retry_or_an_error(client, monkeypatch, tmp_path, always):
    monkeypatch.setattr("outward.kernel.proof.replay.WORK_UNIT", 1)
    path, mark = EXAMPLES / "stability.json", tmp_path / "died"
    client.wait_for_workers(2, timeout=60)
    client.register_plugin(dying(mark, always), name="dying")
    report = outward.check(path, jobs=2, executor=client.get_executor(pure=False))
    assert mark.exists()
    if always:
        assert report.verdict == "error" and "a worker failed" in report.reason
    else:
        assert timeless(report) == timeless(outward.check(path))


def test_a_search_runs_on_any_executor(monkeypatch, tmp_path):
    monkeypatch.setattr(driver, "SOLO_SECONDS", 0)
    with ThreadPoolExecutor(3) as pool, on_cluster(pool, 3):
        assert certify_system(ROOT / "examples/pendulum.toml", tmp_path / "c.json", jobs=1)


def test_a_broken_or_closed_pool_is_an_error():
    with ProcessPoolExecutor(1) as pool:
        pool.submit(os._exit, 1).exception()
        assert outward.check(EXAMPLES / "safety.json", executor=pool).verdict == "error"
    assert [report.verdict for report in checking.check_each([EXAMPLES / "safety.json"], pool, 1)] == ["error"]


def test_a_part_that_loses_leaves_is_an_error(monkeypatch):
    class Forgetful(ThreadPoolExecutor):
        def submit(self, work, text, part, parts, *rest):
            return super().submit(work, text, part, parts + 1, *rest)

    monkeypatch.setattr("outward.kernel.proof.replay.WORK_UNIT", 1)
    with Forgetful(1) as pool:
        report = outward.check(EXAMPLES / "stability.json", jobs=2, executor=pool)
    assert report.verdict == "error" and "some leaves were not checked" in report.reason


def test_an_address_that_is_none(capsys):
    assert cli.main([str(EXAMPLES / "safety.json"), "--scheduler", "nonsense://"]) == 2
    assert "nonsense://: no Dask scheduler" in capsys.readouterr().err
