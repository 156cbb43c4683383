"""Puts the searches and checks of a block on an executor of the user's, such as a Dask cluster's."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from outward.interface.commands import require


class Cluster(NamedTuple):
    executor: Executor
    jobs: int


CURRENT = ContextVar[Cluster | None]("cluster", default=None)


@contextmanager
def on_cluster(executor: Executor, jobs: int) -> Iterator[None]:
    """`jobs` is the number of tasks that `executor` runs at once. Its workers need Outward, and none of your files."""
    require(jobs >= 1, "jobs must be at least 1")
    token = CURRENT.set(Cluster(executor, jobs))
    try:
        yield
    finally:
        CURRENT.reset(token)
