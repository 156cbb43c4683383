"""Holds a search to its time limit, also where it cannot look at a clock, as in deriving a large system's graph."""

import ctypes
import math
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from outward import Report
from outward.interface.certificates import VERSION, Certificate
from outward.interface.commands import PathLike
from outward.interface.proofs import Space
from outward.interface.systems import SystemClaim
from outward_trainer.files.certificates import publish
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.sketch import Sketch

OVERRUN = 0.03  # of the limit: a search that watches the clock gets this long, and a moment more, to end by itself
MOMENT = 0.5
CHECKING_SECONDS = 1.0  # for a proof that is known to be unfinished
MORE_TIME = "allow a longer --timeout"


class ForcedStop(BaseException):
    """Like KeyboardInterrupt, it may arrive anywhere, and so no library's `except Exception` may take it."""


@contextmanager
def stopping_after(seconds: float) -> Iterator[None]:
    """Raises ForcedStop in this thread. Whatever the block was building must then be thrown away."""
    if not seconds < threading.TIMEOUT_MAX:
        yield
        return
    thread, ended, lock = threading.get_ident(), threading.Event(), threading.Lock()
    imports = _import_depth(thread)

    def watch() -> None:
        pause = seconds
        while not ended.wait(pause) and running:
            with lock:
                if _import_depth(thread) > imports:  # half an import would leave the module broken for good
                    pause = 0.02
                elif running:
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(ForcedStop))
                    pause = 1.0  # Python drops an exception that lands in a finaliser

    running = True
    try:
        threading.Thread(target=watch, daemon=True).start()
        yield
    finally:
        running = False  # first, and with no call, so that no exception can come before it
        # One that is on its way arrives in the call below. To withdraw it would hang Python 3.11 under a profiler.
        with lock:
            ended.set()


def _import_depth(thread: int) -> int:
    frames = traceback.walk_stack(sys._current_frames()[thread])
    return sum(frame.f_code.co_filename.startswith("<frozen importlib") for frame, _ in frames)


@contextmanager
def within(budget: Budget) -> Iterator[None]:
    """Leaves the block, quietly, soon after the budget ends."""
    seconds = budget.left() + OVERRUN * budget.seconds + MOMENT if budget.seconds < math.inf else math.inf
    with suppress(ForcedStop), stopping_after(seconds):
        yield


def without_proofs(claim: SystemClaim, notes: dict[str, str]) -> Certificate:
    """A file that states the claim, and that no check passes."""
    proofs = tuple(Sketch(Space(obligation)).proof() for obligation in claim.obligations)
    return Certificate(VERSION, claim, proofs, provenance=notes)


def publish_unfinished(output: PathLike, certificate: Certificate | None, budget: Budget, **notes: Any) -> Report:
    """The checker says where such a proof fails, if there is time for that. The verdict is `unproven` either way."""
    if certificate is None:
        reason = "the time ran out before there was a claim to prove, so no certificate was written"
        return Report("unproven", str(output), reason=reason, details=notes, next_step=MORE_TIME)
    with suppress(ForcedStop), stopping_after(budget.left() + OVERRUN * budget.seconds + CHECKING_SECONDS):
        return publish(output, certificate, budget, **notes)
    reason = "the time ran out before the proof was finished, or its part checked"
    return Report("unproven", str(output), reason=reason, details=notes, next_step=MORE_TIME)
