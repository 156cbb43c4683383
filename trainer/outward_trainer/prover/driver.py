"""Branch and bound, on one core, on several, or on a cluster. A bounder, a brancher and a judge plug into it."""

import heapq
import itertools
import math
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol

import numpy as np

from outward.interface.graphs import Array
from outward.interface.proofs import Cells, Space
from outward_trainer.prover.branchers import Brancher
from outward_trainer.prover.branchers.inputs import InputBrancher, Unresolved
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.crew import can_hire, hired
from outward_trainer.prover.sketch import Sketch, Steps

__all__ = ["Bounder", "Judge", "Search", "Unresolved", "start_search"]

SOLO_SECONDS = 0.25  # most searches end before workers would have started
STEP_SECONDS = 1.0  # a batch is made smaller if it would take longer
LONGEST_TASK = 3.0  # seconds
FRONTIER_BYTES = 2**29
BUNDLE = 32
MOST_STUCK = 64
VOLUME_DOUBT = 1000.0  # the last of a box's volume takes far longer than the first, so it is a forecast of last resort
UNKNOWN = -1e300  # the priority of a cell that has no bound

Judge = Callable[[Array], Any]  # evidence that one of the points breaks the obligation, or None


class Bounder(Protocol):
    space: Space
    batch: int

    def examine(self, cells: Any, sketch: Sketch) -> Any:
        """Close what it can. The rest goes to the brancher: `cells`, their `bounds`, and `suspects` for the judge."""


class Bundle(NamedTuple):
    """Cells of like priority, which wait together."""

    priority: float
    ticket: int
    cells: Any


class Mark(NamedTuple):
    """Where a search stood at one time."""

    seconds: float
    examined: int
    waiting: int
    priority: float


class Handback(NamedTuple):
    """What a worker did with its cells."""

    steps: list[Steps]
    frontier: list[Bundle]
    examined: int
    stuck: int
    worst: Array | None
    evidence: Any


class Search:
    """The state of one search. `run` may be called again, with more budget."""

    def __init__(self, bounder: Bounder, brancher: Brancher, judge: Judge, sketch: Sketch) -> None:
        self.bounder, self.brancher, self.judge, self.sketch = bounder, brancher, judge, sketch
        self.evidence: Any = None
        self.examined = 0
        self.stuck = 0  # cells left open because they could not be split
        self.worst: Array | None = None  # an input in the worst cell that was examined last
        self.seconds = 0.0
        self.waiting = 0
        self._marks: list[Mark] = []
        self._closings = [(0.0, 0.0)]  # the seconds and the closed fraction at each forecast
        self._frontier: list[Bundle] = []  # a heap
        self._tickets = itertools.count()
        self._batch = bounder.batch
        self._first_weight = 0.0

    @property
    def proved(self) -> bool:
        return not self._frontier and not self.stuck and self.evidence is None

    @property
    def ended(self) -> bool:
        """Whether more time would change nothing."""
        return not self._frontier or self.evidence is not None or self.stuck >= MOST_STUCK or self.sketch.is_full()

    def going(self, budget: Budget) -> bool:
        return not self.ended and budget.left() > 0 and self.examined < budget.cells

    def push(self, cells: Any, priorities: Array | None = None) -> None:
        count = len(cells.label)
        priorities = np.full(count, UNKNOWN) if priorities is None else np.nan_to_num(priorities, nan=UNKNOWN)
        size = max(min(BUNDLE, self.bounder.batch), self.bounder.batch // 16)
        if count and len(self._frontier) * size * sum(part.nbytes for part in cells) / count > FRONTIER_BYTES:
            priorities = np.full(count, np.nextafter(self._frontier[0].priority, -np.inf))  # depth first from here on
        order = np.argsort(priorities, kind="stable")
        for start in range(0, count, size):
            self._wait(float(priorities[order[start]]), cells.take(order[start : start + size]))

    def _wait(self, priority: float, cells: Any) -> None:
        self.waiting += len(cells.label)
        heapq.heappush(self._frontier, Bundle(priority, next(self._tickets), cells))

    def _adopt(self, bundles: list[Bundle]) -> None:
        for bundle in bundles:
            self._wait(bundle.priority, bundle.cells)

    def _pop(self, count: int) -> list[Bundle]:
        """The first `count` cells, or up to a bundle more."""
        bundles: list[Bundle] = []
        while self._frontier and count > 0:
            bundle = heapq.heappop(self._frontier)
            self.waiting -= len(bundle.cells.label)
            if not bundles and len(bundle.cells.label) > count:
                self._wait(bundle.priority, bundle.cells.take(slice(count, None)))
                bundle = bundle._replace(cells=bundle.cells.take(slice(count)))
            bundles.append(bundle)
            count -= len(bundle.cells.label)
        return bundles

    def _step(self) -> None:
        """Examine one batch. If time runs out on the way, the search is left as it was."""
        clock, bundles, trial = Budget(), self._pop(self._batch), self.sketch.branch_off()
        families = []
        try:
            for batch in self.brancher.batches([bundle.cells for bundle in bundles]):
                unresolved = self.bounder.examine(batch, trial)
                if len(unresolved.cells.label):
                    if self.evidence is None and len(unresolved.suspects):
                        self.evidence = self.judge(unresolved.suspects)
                    families.append(self.brancher.split(unresolved, trial))
        except BaseException:
            self._adopt(bundles)
            raise
        count = sum(len(bundle.cells.label) for bundle in bundles)
        self.sketch.steps += trial.steps
        self.examined += count
        for children in families:
            self.stuck, self.worst = self.stuck + children.stuck, children.worst
            self.push(children.cells, children.priorities)
        self._batch = int(np.clip(count * STEP_SECONDS / (clock.spent() + 1e-9), 1, self.bounder.batch))

    def run(self, budget: Budget, turn: float = math.inf) -> "Search":
        """Search for about `turn` seconds. The budget is the firm limit, which cuts even a batch short."""
        self._first_weight = self._first_weight or self._weight([])
        budget, soft = budget.part(), budget.part(seconds=turn)
        hires = can_hire(budget.jobs) and getattr(self.bounder, "portable", True)
        solo = soft.part(seconds=SOLO_SECONDS - self.seconds) if hires else soft
        with budget.bar(self.bounder.space.obligation.name) as bar:
            with budget.enforced():
                while self.going(solo):
                    self._step()
                    self._note_progress(budget, bar, [])
            if hires and self.going(soft):
                self._run_in_workers(budget, soft, bar)
        self.seconds += budget.spent()
        return self

    def _run_in_workers(self, budget: Budget, soft: Budget, bar: Any) -> None:
        """Workers take the first cells, search below them for a moment, and hand back what is left."""
        with hired((self.bounder, self.brancher, self.judge), budget) as crew:
            running: dict[Future, list[Bundle]] = {}
            while running or self.going(soft):
                while len(running) <= crew.jobs and self.going(soft):
                    bundles = self._pop(min(self._batch, max(self.waiting // 2, 1)))
                    # Later tasks are longer, since each hands back a frontier that is costly to send.
                    seconds = min(max(crew.seconds, (self.seconds + soft.spent()) / 16), LONGEST_TASK, soft.left())
                    cells = (budget.cells - self.examined) / crew.jobs
                    running[crew.submit(_work, bundles, self.sketch.new_series(), seconds, cells)] = bundles
                for future, done in crew.finished(running):
                    del running[future]
                    self.sketch.steps += done.steps
                    self._adopt(done.frontier)
                    self.examined, self.stuck = self.examined + done.examined, self.stuck + done.stuck
                    self.worst = self.worst if done.worst is None else done.worst
                    if self.evidence is None and done.evidence is not None:
                        self.evidence = done.evidence
                        crew.recall()
                self._note_progress(budget, bar, [bundle for bundles in running.values() for bundle in bundles])

    def _weight(self, busy: list[Bundle]) -> float:
        return sum(self.brancher.weight(bundle.cells) for bundle in self._frontier + busy)

    def closed(self) -> float:
        """The fraction of the first cells that no longer waits."""
        return 1 - self._weight([]) / self._first_weight if self._first_weight else 0.0

    def forecast(self) -> float:
        """The seconds that the search still needs, by its progress since half of its time or its cells.

        Deepest first, the tree closes by fits and starts, so the overall rate and the latest both count. Worst first,
        either the frontier shrinks, or the worst bound rises by about the same amount each time the effort doubles.
        """
        then = next((mark for mark in reversed(self._marks) if 2 * mark.examined <= self.examined), None)
        closed = self.closed()
        seconds, earlier = next(pair for pair in reversed(self._closings) if 2 * pair[0] <= self.seconds)
        if not self.seconds or (self.brancher.deepest_first and closed <= 0):
            return math.inf
        self._closings.append((self.seconds, closed))
        overall, lately = closed / self.seconds, (closed - earlier) / (self.seconds - seconds)
        steady = (1 - closed) / math.sqrt(overall * max(lately, 1e-4 * overall)) if closed > 0 else math.inf
        if self.brancher.deepest_first:
            return steady
        forecast = max(steady, self.seconds) * (2 if lately > overall else VOLUME_DOUBT)
        if then:
            now = self._marks[-1]
            if now.waiting < then.waiting:
                forecast = min(forecast, (now.seconds - then.seconds) * now.waiting / (then.waiting - now.waiting))
            if UNKNOWN < then.priority < now.priority < 0:
                doublings = math.log2(now.examined / then.examined) * now.priority / (then.priority - now.priority)
                forecast = min(forecast, self.seconds * 2 ** min(doublings, 60))
        return forecast

    def _note_progress(self, budget: Budget, bar: Any, busy: list[Bundle]) -> None:
        priority = min((bundle.priority for bundle in self._frontier[:1] + busy), default=0.0)
        if self.examined:
            self._marks.append(Mark(self.seconds + budget.spent(), self.examined, self.waiting, priority))
        if bar is not None and bar.format_dict["elapsed"] > getattr(bar, "shown", 0) + 0.2:
            bar.shown = bar.format_dict["elapsed"]
            bar.set_postfix_str(f"{self.examined:,} {self.brancher.unit}", refresh=False)
            bar.update(max(1 - self._weight(busy) / (self._first_weight or 1), 0) - bar.n)


def start_search(bounder: Bounder, judge: Judge, sketch: Sketch | None = None, cells: Cells | None = None) -> Search:
    """A search that splits inputs, from `cells` or else from the obligation's boxes."""
    search = Search(bounder, InputBrancher(bounder.space), judge, sketch or Sketch(bounder.space))
    search.push(bounder.space.roots() if cells is None else cells)
    return search


def _work(
    tools: tuple[Bounder, Brancher, Judge], bundles: list[Bundle], series: int, seconds: float, cells: float
) -> Handback:
    """It has no firm limit of its own, since the crew ends a task when the search's time is up."""
    search = Search(*tools, Sketch(tools[0].space, series))
    search._adopt(bundles)
    search.run(Budget(cells=cells), seconds)
    return Handback(search.sketch.steps, search._frontier, search.examined, search.stuck, search.worst, search.evidence)
