"""Hands work to an executor. Whatever goes wrong there is an error, and never a result."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from outward.errors import InputError, require

T = TypeVar("T")
CONNECT_SECONDS = 10


def process_pool(jobs: int, initializer: Callable | None = None, initargs: tuple = (), fork: bool = False) -> Executor:
    """The one way to start workers, so that none outlives its parent. With `fork` they inherit `initargs`."""
    from outward.tools.processes import Pool  # multiprocessing is slow to import, and most checks need none

    return Pool(jobs, initializer, initargs, fork)


def submit(executor: Executor, work: Callable[..., T], *arguments: Any) -> Future[T]:
    try:
        return executor.submit(work, *arguments)
    except Exception as error:
        failed = Future[T]()
        failed.set_exception(error)
        return failed


def sent_once(executor: Any, text: str) -> Any:
    """What to pass to many tasks in place of `text`."""
    try:
        return executor.send_once(text)
    except Exception:  # most executors have no such call, and `submit` reports one that is broken
        return text


def result_of(future: Future[T]) -> T:
    try:
        return future.result()
    except InputError:
        raise
    except Exception as error:  # each kind of executor has its own for a worker that died
        raise InputError(f"a worker failed, perhaps for lack of memory ({type(error).__name__}: {error})") from None


@contextmanager
def dask_cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """An executor on the cluster, and the number of tasks that it runs at once."""
    try:
        from distributed import Client

        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ModuleNotFoundError:
        raise InputError('--scheduler needs Dask: in a clone of Outward, pip install ".[cluster]"') from None
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there ({error})") from None
    with client:
        jobs = sum(client.nthreads().values())
        require(jobs, f"{address}: the cluster has no workers")
        executor = client.get_executor(pure=False)
        executor.send_once = partial(client.submit, str, pure=False)  # the workers then copy it from each other
        executor.broadcast = client.run  # it reaches busy workers too, so that Ctrl-C can end their searches
        yield executor, jobs
