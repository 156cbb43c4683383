"""`outward.check`: reads the files, and has `verdict.py` judge them, with the workers and the time allowed."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

from outward.certificate.document import read_certificate_text
from outward.demands import Demands, OwnFiles
from outward.errors import InputError, at, require
from outward.files import PathLike
from outward.kernel.proof import replay
from outward.kernel.proof.tally import Tally
from outward.report import Report
from outward.subject import Restatement
from outward.tools.workers import process_pool, result_of, sent_once, submit
from outward.verdict import Judge, Pairs, replay_here, replay_part, verdict_on

# It replays a certificate's text, with any files that it names and any restatement, in so many parts on an executor.
Remote = Callable[[str, OwnFiles | None, Restatement, int], list[Tally]]


def check(
    path: PathLike,
    *,
    timeout: float | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
    **demands: Any,
) -> Report:
    """Check a certificate. Bad input gives the verdict `error`, not an exception.

    `model`, `spec`, `system` and `data` are your own files, and the certificate must be about exactly them. `eps`,
    `box` and the other options of the question likewise. `at_least` demands a certified accuracy.
    A large proof is checked in up to `jobs` parts, by `executor` or else by as many new processes.
    After `timeout` seconds the check is stopped, and the verdict is `unproven`.
    """
    return check_by(None, path, timeout=timeout, jobs=jobs, executor=executor, **demands)


def check_by(
    judge: Judge | None, path: PathLike, *, timeout: float | None, jobs: int, executor: Executor | None, **demands: Any
) -> Report:
    """`check`, by another checker if one is given."""
    work = partial(_read_and_judge, judge, path, Demands(**demands), jobs)
    remote = None if executor is None else partial(_replay_on, executor)
    return _reported(path, partial(_in_time, work, remote, timeout))


def check_each(
    paths: Iterable[PathLike],
    executor: Executor,
    jobs: int,
    *,
    timeout: float | None = None,
    judge: Judge | None = None,
    **demands: Any,
) -> Iterator[Report]:
    """Check many certificates, each whole on one of the `jobs` workers of `executor`. The files are read here."""
    own = Demands(**demands).read()

    def hand_over(path: PathLike) -> Report:
        work = partial(_in_time, partial(_judge, judge, path, _text(path), own, 1), None, timeout)
        with at(path):
            return result_of(submit(executor, _reported, path, work))

    submit(executor, int)  # a pool of processes forks now, before there are threads
    waiters = ThreadPoolExecutor(2 * jobs)
    try:
        yield from waiters.map(lambda path: _reported(path, partial(hand_over, path)), paths)
    finally:
        waiters.shutdown(wait=False, cancel_futures=True)


def _reported(path: PathLike, work: Callable[[], Report]) -> Report:
    start = time.perf_counter()
    try:
        report = work()
    except InputError as error:
        report = Report("error", "", reason=str(error))
    except MemoryError:
        report = Report("error", "", reason=f"{path}: memory ran out")
    return replace(report, path=str(path), seconds=report.seconds or time.perf_counter() - start)


def _in_time(work: Callable[[Remote | None], Report], remote: Remote | None, seconds: float | None) -> Report:
    if seconds is None or seconds == math.inf:
        return work(remote)
    require(seconds >= 0, "the timeout must be a number of seconds, at least 0")
    from outward.deadline import OutOfTime
    from outward.tools.processes import run_within

    try:
        return run_within(seconds, work, remote)
    except OutOfTime:
        reason = f"the check was stopped at its time limit of {seconds:g} s, before it had a verdict"
        return Report("unproven", "", reason=reason, next_step="allow the check a longer --timeout")


def _text(path: PathLike) -> str:
    with at(path):
        return read_certificate_text(path)


def _read_and_judge(judge: Judge | None, path: PathLike, demands: Demands, jobs: int, remote: Remote | None) -> Report:
    require(jobs >= 1, "jobs must be at least 1")
    own = demands.read()
    return _judge(judge, path, _text(path), own, jobs, remote)


def _judge(judge: Judge | None, path: PathLike, text: str, own: OwnFiles, jobs: int, remote: Remote | None) -> Report:
    with at(path):
        # JSON may spell a key with escapes. No verdict rests on this: a worker refuses a claim whose files it lacks.
        sent = own if '"sha256"' in text or "\\u" in text else None
        return verdict_on(text, own, partial(_replay, text, sent, jobs, remote), judge)


def _replay(
    text: str, own: OwnFiles | None, jobs: int, remote: Remote | None, restatement: Restatement, pairs: Pairs
) -> list[Tally]:
    units = [replay.work(obligation, proof) for obligation, proof in pairs]
    parts = min(jobs, 1 + int(sum(units)), max(1, sum(map(replay.count_pieces, units))))
    if remote:
        return remote(text, own, restatement, parts)
    if parts > 1:
        with process_pool(parts) as pool:
            return _replay_on(pool, text, own, restatement, parts)
    return replay_here(pairs, threads=jobs)


def _replay_on(
    executor: Executor, text: str, own: OwnFiles | None, restatement: Restatement, parts: int
) -> list[Tally]:
    sent = sent_once(executor, text) if parts > 1 else text
    futures = [submit(executor, replay_part, sent, part, parts, own, restatement) for part in range(parts)]
    totals, *others = map(result_of, futures)
    for tallies in others:
        for total, tally in zip(totals, tallies, strict=True):
            total.add(tally)
    return totals
