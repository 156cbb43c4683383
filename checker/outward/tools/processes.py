"""Processes that end with their parent: a pool of workers, and one that is stopped at a time limit."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeVar

from outward.deadline import OutOfTime
from outward.errors import InputError

T = TypeVar("T")
LONGEST_WAIT = 3600.0  # seconds; `poll` overflows on a huge limit


class Pool(ProcessPoolExecutor):
    """Its workers leave Ctrl-C to the parent. An exception that leaves its `with` block ends them at once."""

    def __init__(self, jobs: int, initializer: Callable | None, initargs: tuple, fork: bool) -> None:
        context = multiprocessing.get_context("fork" if fork else None)
        super().__init__(jobs, context, _start_worker, (initializer, initargs))

    def __exit__(self, kind: Any, *details: Any) -> Literal[False]:
        if kind is not None:
            for worker in list((self._processes or {}).values()):  # there is no public call before Python 3.14
                worker.kill()
        self.shutdown()
        return False


def _start_worker(initializer: Callable | None = None, initargs: tuple = ()) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _end_with_parent()
    if initializer:
        initializer(*initargs)


def _end_with_parent() -> None:
    """The parent holds one end of a pipe, which closes however the parent ends.

    A thread that waits for that cannot run while a huge integer power holds the interpreter's lock. So on Linux the
    closing also raises SIGIO, which ends the process with no Python code.
    """
    parent = multiprocessing.parent_process()
    assert parent is not None
    if sys.platform == "linux":
        import fcntl

        signal.signal(signal.SIGIO, signal.SIG_DFL)
        with suppress(OSError):
            fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
            fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, fcntl.fcntl(parent.sentinel, fcntl.F_GETFL) | os.O_ASYNC)

    def watch() -> None:
        parent.join()
        os._exit(2)

    threading.Thread(target=watch, daemon=True).start()


def run_within(seconds: float, work: Callable[[Any], T], service: Callable | None = None) -> T:
    """`work(service)` in a process that is killed after `seconds`: nothing else stops a long call into C.

    `service` stays in this process, and `work` gets a stand-in that calls it. That lets it use an executor.
    """
    deadline = time.monotonic() + seconds
    here, there = multiprocessing.Pipe()
    child = multiprocessing.Process(target=_work_and_report, args=(there, work, service is not None))
    child.start()
    there.close()
    try:
        while (left := deadline - time.monotonic()) > 0:
            if here.poll(min(left, LONGEST_WAIT)):
                kind, content = here.recv()
                if kind != "call":
                    return _outcome(kind, content)
                threading.Thread(target=_report, args=(here, service, *content), daemon=True).start()
        raise OutOfTime
    except (EOFError, ConnectionError):
        raise InputError("the check's process died, perhaps for lack of memory") from None
    finally:
        child.kill()
        child.join()
        child.close()


def _work_and_report(connection: Any, work: Callable, served: bool) -> None:
    _start_worker()
    _report(connection, work, partial(_call_parent, connection) if served else None)


def _call_parent(connection: Any, *arguments: Any) -> Any:
    connection.send(("call", arguments))
    return _outcome(*connection.recv())


def _report(connection: Any, work: Callable, *arguments: Any) -> None:
    try:
        message = "result", work(*arguments)
    except Exception as error:
        message = "exception", error
    with suppress(OSError):  # the other side's time ran out
        connection.send(message)


def _outcome(kind: str, content: Any) -> Any:
    if kind == "exception":
        raise content
    return content
