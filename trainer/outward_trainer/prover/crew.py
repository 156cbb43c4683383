"""Workers that hold a search's tools: forked processes, which inherit them, or a cluster, which is sent them."""

import base64
import mmap
import multiprocessing
import pickle
import sys
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager, suppress
from contextvars import Context
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from outward.interface.commands import InputError, process_pool, result_of, sent_once, submit
from outward_trainer.prover.budget import Budget, stopping_when
from outward_trainer.prover.cluster import CURRENT

LOCAL_SECONDS, CLUSTER_SECONDS = 0.15, 1.0
POLL_SECONDS = 0.1
_held = threading.local()
_recalled: set[str] = set()  # the crews whose tasks this process must end


class LostWorker(InputError):
    """A worker died, or could not be reached."""


@dataclass
class Crew:
    executor: Executor
    runner: tuple  # the function that a worker calls, and its first arguments
    signal: Callable[[], object]
    jobs: int
    seconds: float  # a task this long is worth its messages
    budget: Budget
    recalled: bool = False

    def submit(self, work: Callable, *arguments: Any) -> Future:
        """Run `work(tools, *arguments)`. Every budget in it ends when the crew's does."""
        return submit(self.executor, *self.runner, self.budget.left(), work, *arguments)

    def recall(self) -> None:
        """Have the workers hand back at once what they have."""
        if not self.recalled:
            self.recalled = True
            self.signal()

    def finished(self, futures: Collection[Future]) -> list[tuple[Future, Any]]:
        """Wait for at least one result. A timeout or Ctrl-C recalls the tasks, and so keeps their work."""
        while futures:
            if not self.budget.left():
                self.recall()
            if done := wait(futures, POLL_SECONDS, FIRST_COMPLETED).done:
                return [(future, _result(future)) for future in done]
        return []


def _result(future: Future) -> Any:
    try:
        return result_of(future)
    except InputError as error:
        raise error if error is future.exception() else LostWorker(str(error)) from None


def can_hire(jobs: int) -> bool:
    """A process that uses a GPU cannot fork."""
    if CURRENT.get() is not None:
        return True
    on_gpu = "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
    return jobs > 1 and not on_gpu and "fork" in multiprocessing.get_all_start_methods()


def crew_size(jobs: int) -> int:
    return cluster.jobs if (cluster := CURRENT.get()) else jobs if can_hire(jobs) else 1


@contextmanager
def hired(tools: Any, budget: Budget) -> Iterator[Crew]:
    if cluster := CURRENT.get():
        import cloudpickle  # the tools hold closures

        name, executor = uuid.uuid4().hex, cluster.executor
        packed = base64.b64encode(cloudpickle.dumps(tools)).decode()
        runner = (_unpack_and_run, name, packed if tools is None else sent_once(executor, packed))
        yield Crew(executor, runner, partial(_recall_on, executor, name), cluster.jobs, CLUSTER_SECONDS, budget)
        return
    flag = mmap.mmap(-1, 1)  # forked workers see this byte change
    with process_pool(budget.jobs, _inherit, (tools, flag), fork=True) as pool:
        yield Crew(pool, (_run_inherited,), partial(flag.write_byte, 1), budget.jobs, LOCAL_SECONDS, budget)


def run_on_cluster(work: Callable, budget: Budget, *arguments: Any) -> Any:
    """`work(*arguments)` as one task, whose budgets end with `budget` and on Ctrl-C."""
    with hired(None, budget) as crew:
        [(_, result)] = crew.finished([crew.submit(_without_tools, work, *arguments)])
    return result


def _without_tools(_: None, work: Callable, *arguments: Any) -> Any:
    return work(*arguments)


def _recall_on(executor: Any, name: str) -> None:
    _note_recall(name)  # for an executor of threads
    with suppress(Exception):  # most executors have no such call; their tasks run until their own time is up
        executor.broadcast(_note_recall, name)


def _note_recall(name: str) -> None:
    _recalled.add(name)


def _inherit(tools: Any, flag: mmap.mmap) -> None:
    _held.tools, _held.flag = tools, flag
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # the parent's threads do not survive a fork


def _run_inherited(seconds: float, work: Callable, *arguments: Any) -> Any:
    return _run(lambda: bool(_held.flag[0]), seconds, work, arguments)


def _unpack_and_run(name: str, packed: str, seconds: float, work: Callable, *arguments: Any) -> Any:
    if getattr(_held, "name", None) != name:
        _held.tools, _held.name = pickle.loads(base64.b64decode(packed)), name
    return _run(lambda: name in _recalled, seconds, work, arguments)


def _run(recalled: Callable[[], bool], seconds: float, work: Callable, arguments: tuple) -> Any:
    end = time.monotonic() + seconds

    def task() -> Any:
        with np.errstate(all="ignore"), stopping_when(lambda: recalled() or time.monotonic() > end):
            return work(_held.tools, *arguments)

    return Context().run(task)  # a forked worker must not keep the time limits that its parent was under
