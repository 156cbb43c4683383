"""Worst-first branch and bound, on one core or several."""

import heapq
import itertools
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from outward.kernel.arithmetic.rounding import Array
from outward.kernel.proof.cells import EVERY, Cells, Space, join
from outward.tools.workers import result_of
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.cluster import CURRENT
from outward_trainer.prover.crew import hired
from outward_trainer.prover.sketch import Sketch, Steps

SOLO_SECONDS = 0.25  # most searches end before workers would have started
FRONTIER_BYTES = 2**30
BUNDLE = 32
MOST_STUCK = 64
SMALLEST_SHARE = 2.0**-44  # of a side of the first box; a cell is not split finer


class Unresolved(NamedTuple):
    """The cells of a batch that a bounder could not close."""

    cells: Cells
    bounds: Array  # lowest for the cell that is furthest from closing
    gains: Array  # (cells, inputs): how much splitting each input promises; negative to forbid it
    suspects: Array  # (points, inputs): the likeliest counterexamples


class Bounder(Protocol):
    space: Space
    batch: int

    def examine(self, cells: Cells, sketch: Sketch) -> Unresolved: ...


Judge = Callable[[Array], Any]  # evidence that one of the points breaks the obligation, or None


@dataclass
class Search:
    """The state of one search. `run` may be called again, with more budget."""

    bounder: Bounder
    judge: Judge
    sketch: Sketch
    evidence: Any = None
    examined: int = 0
    stuck: int = 0  # cells left open because they were too small to split
    worst: Array | None = None  # the middle of the worst cell that was examined last
    _heap: list[tuple[float, int, Cells]] = field(default_factory=list)
    _ticket: Iterator[int] = field(default_factory=itertools.count)
    _series: int = 0

    @property
    def proved(self) -> bool:
        return not self._heap and not self.stuck and self.evidence is None

    def push(self, cells: Cells, bounds: Array | None = None) -> None:
        bounds = np.zeros(len(cells.lo)) if bounds is None else np.nan_to_num(bounds, nan=-1e300)
        if len(self._heap) * BUNDLE * cells.lo.shape[1] * 16 > FRONTIER_BYTES:
            bounds = np.full(len(bounds), self._heap[0][0] - abs(self._heap[0][0]) * 1e-9 - 1e-300)  # depth first
        order = np.argsort(bounds)
        for start in range(0, len(order), size := max(min(BUNDLE, self.bounder.batch), self.bounder.batch // 16)):
            rows = order[start : start + size]
            heapq.heappush(self._heap, (float(bounds[rows[0]]), next(self._ticket), cells.take(rows)))

    def _pop(self, count: int) -> list[tuple[float, int, Cells]]:
        bundles = []
        while self._heap and count > 0:
            bundles.append(heapq.heappop(self._heap))
            count -= len(bundles[-1][2].lo)
        return bundles

    def _adopt(self, bundles: list[tuple[float, int, Cells]]) -> None:
        for bound, _, cells in bundles:
            heapq.heappush(self._heap, (bound, next(self._ticket), cells))

    def _step(self) -> None:
        batch = join([cells for _, _, cells in self._pop(self.bounder.batch)])
        self.examined += len(batch.lo)
        for part in (batch.goal == EVERY, batch.goal != EVERY):
            if part.any() and self.evidence is None:
                self._branch(batch if part.all() else batch.take(part))

    def _branch(self, batch: Cells) -> None:
        cells, bounds, gains, suspects = self.bounder.examine(batch, self.sketch)
        if not len(cells.lo):
            return
        space = self.bounder.space
        lo, hi, boxes = cells.lo[:, : space.inputs], cells.hi[:, : space.inputs], space.obligation.boxes
        middles = 0.5 * lo + 0.5 * hi
        self.worst, self.evidence = middles[np.argmin(bounds)], self.judge(suspects)
        share = (0.5 * hi - 0.5 * lo) / (0.5 * boxes.hi - 0.5 * boxes.lo).max(0)
        usable = (lo < middles) & (middles < hi) & (share > SMALLEST_SHARE) & ~(gains < 0)
        informed = np.isfinite(gains).all(1) & (np.where(usable, gains, 0.0).max(1) > 0)
        variables = np.where(usable, np.where(informed[:, None], gains, share), -np.inf).argmax(1)
        rows = np.flatnonzero(usable.any(1))
        self.stuck += len(lo) - len(rows)
        if len(rows):
            halves = self.sketch.split(cells.take(rows), variables[rows], middles[rows, variables[rows]])
            self.push(join(halves), np.tile(bounds[rows], 2))

    def going(self, budget: Budget) -> bool:
        undecided = bool(self._heap) and self.evidence is None and not self.sketch.is_full()
        return undecided and budget.left() > 0 and self.examined < budget.cells and self.stuck < MOST_STUCK

    def run(self, budget: Budget) -> "Search":
        forks = budget.jobs > 1 and "fork" in multiprocessing.get_all_start_methods()
        shared = forks or CURRENT.get()
        solo = budget.part(seconds=0 if self._series else SOLO_SECONDS) if shared else budget
        with budget.bar(self.bounder.space.obligation.name) as bar:
            while self.going(solo):
                self._step()
                self._show(bar)
            if shared and self.going(budget):
                self._run_in_workers(budget, bar)
        return self

    def _show(self, bar: Any, busy: list[tuple[float, int, Cells]] | None = None) -> None:
        if bar is not None and bar.format_dict["elapsed"] > getattr(bar, "shown", 0) + 0.2:
            boxes, inputs = self.bounder.space.obligation.boxes, self.bounder.space.inputs
            sides = (boxes.hi - boxes.lo).max(0)
            volumes = [
                np.fmin((c.hi - c.lo)[:, :inputs] / sides, 1).prod(1).sum() for _, _, c in self._heap + (busy or [])
            ]
            bar.shown = bar.format_dict["elapsed"]
            bar.set_postfix_str(f"{self.examined:,} boxes", refresh=False)
            bar.update(max(1 - sum(volumes) / len(boxes.lo), 0) - bar.n)

    def _run_in_workers(self, budget: Budget, bar: Any) -> None:
        """Workers take the worst cells, search below them for a moment, and hand back what is left."""
        with hired((self.bounder, self.judge), budget.jobs) as crew:
            running: dict[Future, list] = {}
            while running or self.going(budget):
                while len(running) <= crew.jobs and self.going(budget):
                    waiting = sum(len(cells.lo) for _, _, cells in self._heap[:256])
                    bundles = self._pop(min(self.bounder.batch, max(waiting // 2, 1)))
                    self._series += 1
                    running[crew.submit(_work, bundles, self._series, min(crew.seconds, budget.left()))] = bundles
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    del running[future]
                    steps, bundles, examined, stuck, worst, evidence = result_of(future)
                    self.sketch.steps += steps
                    self._adopt(bundles)
                    self.examined, self.stuck = self.examined + examined, self.stuck + stuck
                    self.worst = self.worst if worst is None else worst
                    self.evidence = evidence if self.evidence is None else self.evidence
                self._show(bar, [bundle for bundles in running.values() for bundle in bundles])


def start_search(bounder: Bounder, judge: Judge, sketch: Sketch | None = None, cells: Cells | None = None) -> Search:
    search = Search(bounder, judge, sketch or Sketch(bounder.space))
    search.push(bounder.space.roots() if cells is None else cells)
    return search


def _work(
    tools: tuple[Bounder, Judge], bundles: list, series: int, seconds: float
) -> tuple[list[Steps], list, int, int, Array | None, Any]:
    bounder, judge = tools
    search = Search(bounder, judge, Sketch(bounder.space, series))
    search._adopt(bundles)
    with np.errstate(all="ignore"):
        search.run(Budget(seconds))
    return search.sketch.steps, search._heap, search.examined, search.stuck, search.worst, search.evidence
