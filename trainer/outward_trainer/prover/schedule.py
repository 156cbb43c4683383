"""Divides time and workers among the problems of one claim: a property's cases, or a data set's images."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, takewhile
from typing import Any, TypeVar

from outward_trainer.prover.budget import Budget, stopping_when
from outward_trainer.prover.crew import can_hire, crew_size, hired
from outward_trainer.prover.portfolio import Decision, decide
from outward_trainer.prover.strategies import Problem

EFFORTS = (100, 3000, 100_000)  # in cells. Every open problem gets one effort before any gets the next
PROBLEMS_PER_WORKER = 4  # with fewer, the workers all search the same problem
SOLO_SECONDS = 0.5  # what a few easy problems take, and workers to start

T = TypeVar("T")
Problems = Callable[[int], Problem]  # builds the problem of a number, so that not all need be in memory


def decisions(problems: Problems, numbers: Sequence[int], budget: Budget, name: str) -> Iterator[tuple[int, Decision]]:
    """Each attempt's outcome, as it ends. An open problem is tried again with more effort while there is time."""
    waiting, workers = list(numbers), crew_size(budget.jobs)
    for effort in (*EFFORTS, math.inf, math.inf):
        many = len(waiting) >= PROBLEMS_PER_WORKER * workers
        if effort < math.inf and not many:
            continue
        settled = set()
        counting = replace(budget, progress=budget.progress and many)
        each = replace(budget, cells=effort, progress=budget.progress and not many)
        with counting.bar(f"{len(waiting):,} open {name}", len(waiting)) as bar:
            for number, decision in _round(problems, waiting, each, workers if many else 1):
                if decision.final:
                    settled.add(number)
                if bar is not None:
                    bar.update()
                yield number, decision
        waiting = [number for number in waiting if number not in settled]
        if not settled and effort == math.inf:
            break


def _round(problems: Problems, numbers: list[int], budget: Budget, workers: int) -> Iterator[tuple[int, Decision]]:
    """One attempt at each problem: with the budget's cells if those are limited, and else with a part of its time."""
    if budget.cells < math.inf:
        tasks = ((number, math.inf, budget.cells) for number in numbers)
    else:  # twice an even part of the time that is left, since most problems need less
        tasks = (
            (number, budget.left() * min(1, 2 * workers / (len(numbers) - done + 1)), math.inf)
            for done, number in enumerate(numbers)
        )
    if workers > 1:
        yield from results(_decide, problems, tasks, budget, at_once=budget.cells > EFFORTS[0])
        return
    for number, seconds, _ in takewhile(lambda _: budget.left(), tasks):
        yield number, decide(problems(number), budget.part(seconds=seconds))


def _decide(problems: Problems, number: int, seconds: float, cells: float) -> tuple[int, Decision]:
    return number, decide(problems(number), Budget(seconds, cells))


def results(
    work: Callable[..., T], tools: Any, tasks: Iterable[tuple], budget: Budget, at_once: bool = False
) -> Iterator[T]:
    """`work(tools, *task)` for each task, in any order, until time is up. Workers soon take over, or `at_once`."""
    queue = takewhile(lambda _: budget.left(), tasks)
    solo = budget.part(seconds=SOLO_SECONDS * (not at_once) if can_hire(budget.jobs) else math.inf)
    for task in queue:
        if not solo.left():
            yield from _on_workers(work, tools, chain([task], queue), budget)
            return
        with stopping_when(lambda: budget.spent() > budget.seconds):
            result = work(tools, *task)
        yield result


def _on_workers(work: Callable[..., T], tools: Any, queue: Iterator[tuple], budget: Budget) -> Iterator[T]:
    with hired(tools, budget) as crew:
        running = {crew.submit(work, *task) for task in islice(queue, crew.jobs + 1)}
        try:
            while running:
                for future, result in crew.finished(running):
                    running.remove(future)
                    running |= {crew.submit(work, *task) for task in islice(queue, 1)}
                    yield result
        finally:
            if running:  # the caller has seen enough
                crew.recall()
