"""The strategy that keeps a box whole: default slopes, then optimised slopes, then splits of neurons."""

import math
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from outward.kernel.arithmetic.rounding import Array
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.linear import Linearisation
from outward.kernel.proof.cells import EVERY, Cells, Space
from outward.kernel.proof.rules import IntervalRule, slope_hints, term_by_term
from outward_trainer.prover.attacks.pgd import towards_goals
from outward_trainer.prover.bounders.condensed import Condensed, Forms, TooLarge, condense
from outward_trainer.prover.bounders.domains import ROOT_STEPS, DomainBounder
from outward_trainer.prover.bounders.dual import Target, backward, default_rows, slope_bytes
from outward_trainer.prover.bounders.root import RootPlanner
from outward_trainer.prover.branchers.neurons import NeuronBrancher
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.driver import Judge, Search
from outward_trainer.prover.sketch import Sketch, Steps
from outward_trainer.prover.torch_graph import TorchGraph, torch_settings

FLOAT32_MARGIN = 4e-6  # of the size of a term's parts
# Ascent steps for each neuron's bound, and the most domains to try with them. The last is for a tree that is stuck.
ROOT_EFFORTS = ((0, 64), (10, math.inf), (50, math.inf))
ATTACK_ROWS = 64

Work = Generator[None, None, bool]  # it yields at the end of each turn, and returns whether its box is closed


class NeuronSearch:
    def __init__(self, space: Space, cells: Cells, judge: Judge) -> None:
        self.space, self.cells, self.judge = space, cells, judge
        self.graph, self.sketch = TorchGraph([space.obligation.terms]), Sketch(space)
        self.alternatives = torch.from_numpy(space.obligation.alternatives).to(self.graph.device)
        self.random = torch.Generator(self.graph.device).manual_seed(0)
        self.ended = False
        self.evidence: Any = None
        self._closed = 0  # boxes
        self._search: Search | None = None
        self._budget = self._turn = Budget()
        self._seconds = 0.0
        self._work = self._all_boxes()

    @property
    def proved(self) -> bool:
        return self._closed == len(self.cells.lo)

    @property
    def examined(self) -> int:
        return self._search.examined if self._search else 0

    @property
    def steps(self) -> list[Steps]:
        return self.sketch.steps

    def volume(self) -> float:
        return self._closed / len(self.cells.lo)

    def forecast(self) -> float:
        later = (len(self.cells.lo) - self._closed - 1) * self._seconds / (self._closed + 1)
        return later + (self._search.forecast() if self._search else self._seconds)

    def advance(self, budget: Budget, turn: float) -> None:
        self._budget, self._turn = budget, budget.part(seconds=turn)
        with torch_settings(budget.jobs), torch.no_grad():
            next(self._work, None)
        self._seconds += self._turn.spent()

    def _all_boxes(self) -> Iterator[None]:
        for row in range(len(self.cells.lo)):
            for steps, domains in ROOT_EFFORTS:
                cell, trial = self.cells.take(slice(row, row + 1)), self.sketch.branch_off()
                try:
                    closed = yield from self._attempt(cell, trial, steps, domains)
                except TooLarge:
                    closed = False
                    break
                if closed or self.evidence or trial.is_full():
                    break
            if not closed:
                break
            self.sketch.steps += trial.steps
            self._closed, self._search = self._closed + 1, None
            if not self.proved and not self._turn.left():
                yield
        self.ended = True

    def _attempt(self, cell: Cells, sketch: Sketch, steps: int, domains: float) -> Work:
        """Have the checker tighten the box by a plan made here, and then search below it."""
        space, planner = self.space, RootPlanner(self.space, steps)
        if steps == ROOT_EFFORTS[1][0] and self._attack(cell, self._goals(cell), 2, 20):
            return False
        net, terms, _ = condense(space, self.graph, space.known(cell), planner)
        if not (steps or self._promising(net, terms, cell, domains / 2)):
            return False
        del net, terms
        space.threads = self._budget.jobs
        cell = sketch.tighten(planner.rule().apply(space, cell), planner.rule())
        space.threads = 1
        net, terms, bounds = condense(space, self.graph, space.known(cell))
        cells = sketch.cases(cell) if cell.goal[0] == EVERY and len(self.alternatives) > 1 else cell
        easy = term_by_term(space, bounds[space.obligation.terms], space.goals(cells)).closed[:, 0]
        sketch.close(cells, IntervalRule(), easy)
        if easy.all():
            return True
        corners = Corners(space, net, cell)
        terms = Forms(
            terms.centre - self._margins(net, terms, cell, np.unique(space.goals(cells)[~easy])), terms.slopes
        )
        bounder = DomainBounder(space, net, terms, corners.suspects)
        search = Search(bounder, NeuronBrancher(bounder), self.judge, sketch)
        root = bounder.examine(bounder.roots(cells.label[~easy], cells.goal[~easy].clip(0)), sketch)
        if not len(goals := root.cells.goal.cpu().numpy()):
            return True
        if steps and self._attack(cell, goals, max(2, 24 // len(goals)), 100, corners.points(root.corner)):
            return False
        children = search.brancher.split(root, sketch)
        search.push(children.cells, children.priorities)
        search.stuck = children.stuck
        if domains == math.inf:
            self._search = search
        while not search.stuck and not search.ended and search.examined < domains:
            search.run(self._budget.part(cells=domains), self._turn.left() if domains == math.inf else math.inf)
            self.evidence = search.evidence
            if not search.ended and (domains == math.inf or not self._budget.left()):
                yield
            elif search.examined >= self._budget.cells:
                break
        return search.proved

    def _goals(self, cell: Cells) -> Array:
        return np.arange(len(self.alternatives)) if cell.goal[0] == EVERY else cell.goal

    def _attack(self, cell: Cells, goals: Array, restarts: int, steps: int, hints: Tensor | None = None) -> bool:
        """Descents towards each goal from random points, and from its row of `hints`."""
        box = self.space.known(cell)[self.space.graph.input]
        lo, hi = self.graph.tensor(box.lo), self.graph.tensor(box.hi)
        nearest = self.graph((lo + hi) / 2)[0][0, self.alternatives[goals]].amax(1).argsort()[:ATTACK_ROWS]
        chosen = self.alternatives[goals][nearest].repeat(restarts, 1)
        starts = lo + (hi - lo) * torch.rand(len(chosen), lo.shape[1], generator=self.random, device=lo.device)
        if hints is not None:
            starts[: len(nearest)] = hints[nearest]
        points, values = towards_goals(self.graph, starts, lo, hi, chosen, steps)
        if values.min() <= 0:
            self.evidence = self.judge(np.clip(points[values.argsort()[:2]].double().cpu().numpy(), box.lo, box.hi))
        return self.evidence is not None

    def _promising(self, net: Condensed, terms: Forms, cell: Cells, domains: float) -> bool:
        """A rehearsal on the planner's own bounds, which spares the checker's time on a plan that would fail."""
        bounder = DomainBounder(self.space, net, terms, lambda _: np.zeros(0), ROOT_STEPS // 2)
        search, goals = Search(bounder, NeuronBrancher(bounder), self.judge, Sketch(self.space)), self._goals(cell)
        search.push(bounder.roots(goals, goals))
        return search.run(Budget(cells=len(goals) + domains)).proved

    def _margins(self, net: Condensed, terms: Forms, cell: Cells, used: Array) -> Tensor:
        """Room for float32 error here, and for what the condensed network leaves out, measured against the checker."""
        space, margins = self.space, torch.zeros_like(terms.centre)
        model = Linearisation(space.nodes, enclose(space.nodes, space.known(cell)))
        for chosen in np.array_split(used, -(-len(used) // 64)):
            forms, rows = terms.take(torch.from_numpy(chosen)), default_rows(net, len(chosen))
            ours = backward(net, Target.of(net, forms), rows)
            hints = slope_hints(space, net.listed, slope_bytes(net, rows, ours)[None], model.bounds)
            seeds = (chosen[None, :, None] == np.arange(margins.shape[1])) * 1.0
            theirs = self.graph.tensor(model.lower({space.obligation.terms: seeds}, hints=hints)[0])
            heights = ours.slopes.abs() * torch.maximum(net.hi, -net.lo) + ours.offsets.abs()
            for at, curve, _ in net.layers:  # a ReLU's slope may grow to 1
                heights[:, at] = heights[:, at] if curve else torch.maximum(net.hi[at], -net.lo[at])
            size = forms.centre[0].abs() + ours.pull.abs().sum(1) + (ours.weights.abs() * heights).sum(1)
            margins[0, chosen] = 1.5 * (ours.bound - theirs).clamp(min=0) + FLOAT32_MARGIN * size
        return margins


class Corners:
    """Turns the ε at which a relaxation is least into inputs."""

    def __init__(self, space: Space, net: Condensed, cell: Cells) -> None:
        self.graph, self.moving = TorchGraph([space.obligation.terms]), net.moving
        self.box, self.alternatives = space.known(cell)[space.graph.input], space.obligation.alternatives

    def points(self, corners: Tensor) -> Tensor:
        middle, half = map(self.graph.tensor, self.box.ball())
        x = middle.repeat(len(corners), 1)
        x[:, self.moving] += corners * half[:, self.moving]
        return x

    def suspects(self, corners: Tensor) -> Array:
        x = self.points(corners)
        unsafe = self.graph(x)[0][:, self.alternatives].amax(2).amin(1) <= 0
        return np.clip(x[unsafe].double().cpu().numpy(), self.box.lo, self.box.hi)
