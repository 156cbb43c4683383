"""How both commands meet a terminal, a pipe or a log."""

import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from outward.errors import InputError
from outward.report import Report

CLEAR_LINE = "\r\x1b[K"
WIDEST = 110  # longer lines are hard to read. In a pipe or a log nothing is wrapped, so that grep finds a whole entry


def show(report: Report, as_json: bool, advice: str = "ask for less, or allow a longer --timeout") -> None:
    if report.verdict == "unproven" and not report.next_step:
        report = replace(report, next_step=f"{advice}; `certify report {report.path}` shows where this proof fails")
    stream = sys.stderr if report.verdict == "error" and not as_json else sys.stdout
    width = min(shutil.get_terminal_size().columns, WIDEST) if stream and stream.isatty() else None
    print(report.to_json() if as_json else report.text(width), file=stream, flush=True)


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


def crash_in_words(error: Exception) -> str:
    """For an exception that no input should cause."""
    import traceback

    if sys.flags.dev_mode:
        traceback.print_exception(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__}: {str(error)[:500]} ({os.path.basename(frame.filename)}, line {frame.lineno})"
    return f"a fault in Outward or its libraries, and no verdict: {cause}; PYTHONDEVMODE=1 shows the traceback"


def exit_status(command: Callable[[], int], as_json: bool) -> int:
    """Runs a command. No exception gets out, since Python would then exit with 1, which means `unproven`."""
    try:
        status = command()
        print(end="", flush=True)
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        status = 141
    except Exception as error:
        reason = str(error) if isinstance(error, InputError | OSError) else crash_in_words(error)
        status, failure = 2, Report("error", "", reason=reason)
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
