"""How both commands meet a terminal, a pipe or a log."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from outward.errors import InputError
from outward.report import Report

CLEAR_LINE = "\r\x1b[K"


def show(report: Report, as_json: bool, advice: str = "ask for less, or allow a longer --timeout") -> None:
    if report.verdict == "unproven" and not report.next_step:
        report = replace(report, next_step=f"{advice}; `certify report {report.path}` shows where this proof fails")
    stream = sys.stderr if report.verdict == "error" and not as_json else sys.stdout
    print(report.to_json() if as_json else report, file=stream, flush=True)


@contextmanager
def ticking(activity: str, wanted: bool = True) -> Iterator[None]:
    """Counts the seconds on stderr, if that is a terminal."""
    if not (wanted and sys.stderr and sys.stderr.isatty()):
        yield
        return
    done, start = threading.Event(), time.monotonic()

    def tick() -> None:  # os.write takes no lock that a forked worker could inherit
        while not done.wait(1):
            os.write(2, f"{CLEAR_LINE}{activity}: {time.monotonic() - start:.0f} s".encode())
        os.write(2, CLEAR_LINE.encode())

    (clock := threading.Thread(target=tick, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        clock.join()


def exit_status(command: Callable[[], int], as_json: bool) -> int:
    """Runs a command, so that neither a user's mistake nor a closed pipe ends in a traceback."""
    try:
        status = command()
        print(end="", flush=True)
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        status = 141
    except (InputError, OSError) as error:
        status, failure = 2, Report("error", "", reason=str(error))
        try:
            show(failure, as_json)
            print(end="", flush=True)
            return status
        except OSError:
            if as_json:
                with suppress(OSError):
                    show(failure, False)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would fail to flush it once more, on the way out
    return status
