"""Workers that hold a search's tools: forked processes, which inherit them, or a cluster, which is sent them."""

import multiprocessing
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from outward.tools.workers import submit
from outward_trainer.prover.cluster import CURRENT

LOCAL_SECONDS, CLUSTER_SECONDS = 0.15, 1.0
_held = threading.local()


class Crew(NamedTuple):
    submit: Callable[..., Future]  # submit(work, *arguments) runs work(tools, *arguments)
    jobs: int
    seconds: float  # a task this long is worth its messages


@contextmanager
def hired(tools: Any, jobs: int) -> Iterator[Crew]:
    if cluster := CURRENT.get():
        import cloudpickle  # the tools hold closures

        yield Crew(
            partial(submit, cluster.executor, _unpack_and_run, cloudpickle.dumps(tools)), cluster.jobs, CLUSTER_SECONDS
        )
        return
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _inherit, (tools,)) as pool:
        yield Crew(partial(submit, pool, _run), jobs, LOCAL_SECONDS)


def _inherit(tools: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _held.tools = tools


def _run(work: Callable, *arguments: Any) -> Any:
    return work(_held.tools, *arguments)


def _unpack_and_run(packed: bytes, work: Callable, *arguments: Any) -> Any:
    if getattr(_held, "packed", None) != packed:
        _held.tools, _held.packed = pickle.loads(packed), packed
    return _run(work, *arguments)
