"""Lets a caller abandon a long computation. It ends with an exception, so nothing unfinished counts as proved."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LIMITS = ContextVar[tuple[Callable[[], bool], ...]]("time limits", default=())


class OutOfTime(Exception):
    """A time limit passed during a computation."""


@contextmanager
def time_limit(expired: Callable[[], bool]) -> Iterator[None]:
    """In this block and this thread, `raise_if_late` raises once `expired()` is true. Outer limits still hold."""
    token = _LIMITS.set((*_LIMITS.get(), expired))
    try:
        yield
    finally:
        _LIMITS.reset(token)


def raise_if_late() -> None:
    for expired in _LIMITS.get():
        if expired():
            raise OutOfTime
