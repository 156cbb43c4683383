"""The stop that holds a search to its time limit."""

import cProfile
import threading

import pytest

from outward_trainer.lyapunov.deadline import ForcedStop, stopping_after


def test_work_that_never_looks_at_a_clock_is_stopped():
    with pytest.raises(ForcedStop), stopping_after(0.01):
        while True:
            try:  # noqa: SIM105
                sum(range(100))
            except Exception:
                pass


@pytest.mark.timeout(30, method="thread")
def test_nothing_arrives_after_the_block_even_under_a_profiler():
    def work():
        with stopping_after(60):
            pass
        return (lambda: 1)()

    before = set(threading.enumerate())
    assert cProfile.Profile().runcall(work) == 1
    for watcher in set(threading.enumerate()) - before:
        watcher.join()
