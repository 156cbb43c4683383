"""When a search must stop, and what it shows meanwhile."""

import math
import mmap
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from outward.interface.commands import OutOfTime, cores, time_limit
from outward_trainer.options import JOBS, SECONDS, require_in

_interrupted = mmap.mmap(-1, 1)  # forked workers share this byte
_recalled = ContextVar[Callable[[], bool]]("whether this worker's task is no longer wanted", default=lambda: False)


def interrupted() -> bool:
    return bool(_interrupted[0]) or _recalled.get()()


@contextmanager
def stopping_when(recalled: Callable[[], bool]) -> Iterator[None]:
    """Every budget in this block and this thread ends once `recalled()` is true."""
    outer = _recalled.get()
    token = _recalled.set(lambda: recalled() or outer())
    try:
        yield
    finally:
        _recalled.reset(token)


@dataclass
class Budget:
    """A limit on time and on examined cells, counted from when it is made. `Budget()` serves as a stopwatch."""

    seconds: float = math.inf
    cells: float = math.inf
    jobs: int = 1
    progress: bool = False
    start: float = field(default_factory=time.monotonic)

    @staticmethod
    def asked(timeout: float, jobs: int | None, progress: bool) -> "Budget":
        """From the keywords of a public call. With no `jobs`, it has every core."""
        require_in(SECONDS, "timeout", timeout)
        require_in(JOBS, "jobs", jobs := jobs or cores())
        return Budget(timeout, jobs=jobs, progress=progress)

    def spent(self) -> float:
        return time.monotonic() - self.start

    def left(self) -> float:
        return 0.0 if interrupted() else max(self.seconds - self.spent(), 0.0)

    def part(self, fraction: float = 1.0, seconds: float = math.inf, cells: float = math.inf) -> "Budget":
        return Budget(min(self.left() * fraction, seconds), min(self.cells, cells), self.jobs, self.progress)

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Leave the block when the time is up, even from the middle of one of the checker's passes."""
        try:
            with time_limit(lambda: not self.left()):
                yield
        except OutOfTime:
            if self.left():  # the limit that passed belongs to a block further out
                raise

    @contextmanager
    def bar(self, name: str, total: float = 1.0) -> Iterator[Any]:
        """A tqdm bar on a terminal; None elsewhere."""
        if not (self.progress and sys.stderr.isatty()):
            yield None
            return
        from tqdm import tqdm

        layout = "{desc}: {percentage:5.1f}%|{bar}| {elapsed}{postfix}"
        with tqdm(desc=name, total=total, leave=False, delay=0.3, bar_format=layout, miniters=0) as bar:
            yield bar


@contextmanager
def stopping_on_interrupt() -> Iterator[None]:
    """The first Ctrl-C ends every budget, so that what is proved so far is still written. The second one quits."""

    def stop(*_: object) -> None:
        _interrupted[0] = 1
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        _interrupted[0] = 0
