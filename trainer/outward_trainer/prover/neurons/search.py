"""The strategy that keeps a box whole: default slopes, then optimised slopes, then splits of neurons.

A tree that grows too large gives way to a refinement of the neurons' bounds, below which a new tree begins.
"""

import math
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from outward.interface.enclosures import Linearisation, enclose
from outward.interface.graphs import Array
from outward.interface.proofs import EVERY, Cells, IntervalRule, Space, Tighten, term_by_term
from outward_trainer.prover.attacks.pgd import towards_goals
from outward_trainer.prover.bounders.symbols import for_large_graph, narrowed_by_forms
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.driver import Judge, Search
from outward_trainer.prover.neurons.brancher import NeuronBrancher
from outward_trainer.prover.neurons.condensed import Condensed, TooLarge, condense, is_modest
from outward_trainer.prover.neurons.cuts import FirstLayer, with_planes
from outward_trainer.prover.neurons.domains import ROOT_STEPS, Bounded, DomainBounder
from outward_trainer.prover.neurons.factors import products_matter
from outward_trainer.prover.neurons.margins import term_margins
from outward_trainer.prover.neurons.refinement.groups import with_groups
from outward_trainer.prover.neurons.refinement.refiner import Refiner, tightened
from outward_trainer.prover.neurons.refinement.schedule import Schedule
from outward_trainer.prover.neurons.relaxed import Relaxed
from outward_trainer.prover.neurons.root import RootPlanner
from outward_trainer.prover.neurons.stepwise import Stepwise
from outward_trainer.prover.sketch import Sketch, Steps
from outward_trainer.prover.torch_graph import TorchGraph, torch_settings

# Ascent steps for each neuron's bound, and the most domains to try with them. The last is for a tree that is stuck.
ROOT_EFFORTS = ((0, 64), (10, math.inf), (50, math.inf))
ATTACK_ROWS = 64
DOMAINS_BEFORE_CUTS = 128  # a tree this small costs less than cuts do
DOMAINS_BEFORE_GROUPS = 512

Work = Generator[None, None, bool]  # it yields at the end of each turn, and returns whether its box is closed


class NeuronSearch:
    """It is written as generators, so that a turn can end deep inside the work on a box, and the next go on there."""

    def __init__(self, space: Space, cells: Cells, judge: Judge) -> None:
        self.space, self.cells, self.judge = space, cells, judge
        self.graph, self.sketch = TorchGraph([space.obligation.terms]), Sketch(space)
        self.alternatives = torch.from_numpy(space.obligation.alternatives).to(self.graph.device)
        self.random = torch.Generator(self.graph.device).manual_seed(0)
        self.ended = False
        self.evidence: Any = None
        self._closed = 0  # boxes
        self._search: Search | None = None
        self._trial: Search | None = None  # the last tree that had a limit of its own
        self._schedule = Schedule(space)
        self._abandoned = 0  # domains of this box's refinements, and of the trees that gave way to them
        self._budget = self._turn = Budget()
        self._seconds = 0.0
        self._work = self._all_boxes()

    @property
    def proved(self) -> bool:
        return self._closed == len(self.cells.lo)

    @property
    def examined(self) -> int:
        return self._abandoned + (self._search.examined if self._search else 0)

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
            if not (yield from self._one_box(self.cells.take(slice(row, row + 1)))):
                break
            self._closed, self._search, self._abandoned = self._closed + 1, None, 0
            self._schedule = Schedule(self.space)
            if not self.proved and not self._turn.left():
                yield
        self.ended = True

    def _one_box(self, cell: Cells) -> Work:
        """Each effort has the checker tighten the box by a plan made here, and then searches below it."""
        space = self.space
        cell = narrowed_by_forms(self.sketch, cell)
        for steps, domains in ROOT_EFFORTS:
            if steps == ROOT_EFFORTS[1][0] and self._attack(cell, self._goals(cell), 2, 20):
                return False
            try:
                rule, last = self._plan(cell, steps, domains), False
            except TooLarge:
                rule, last, domains = for_large_graph(space, cell), True, math.inf
            if rule is None:
                continue
            trial = self.sketch.branch_off()
            below = trial.tighten(tightened(space, cell, rule, self._budget.jobs), rule)
            closed = yield from self._below(below, trial, domains)
            while self._schedule.due is not None:
                trial = self.sketch.branch_off()
                closed = yield from self._refined(cell, trial, steps, self._schedule.due)
            if closed:
                self.sketch.steps += trial.steps
                return True
            if last or self.evidence or trial.is_full():
                break
        return False

    def _plan(self, cell: Cells, steps: int, domains: float) -> Tighten | None:
        """How the checker should tighten the box, or None if that would not be enough."""
        if not steps and is_modest(self.space):  # the checker's own passes then cost less than a plan for them
            return Tighten()
        planner = RootPlanner(self.space, steps)
        net = condense(self.space, self.graph, self.space.known(cell), planner)
        return planner.rule() if self._promising(net, cell, domains / 2) else None

    def _refined(self, cell: Cells, sketch: Sketch, steps: int, splits: Array) -> Work:
        """Gives the neurons' bounds so many splits each, and then searches below them."""
        clock, refiner = Budget(), Refiner(sketch, cell, steps, splits, self._budget.jobs)
        net = condense(self.space, self.graph, self.space.known(cell), refiner)
        refiner.tighten()
        self._schedule.note_refinement(clock.spent())
        self._abandoned, self._search = self.examined + refiner.examined, None
        return (yield from self._below(refiner.cell, sketch, math.inf, net))

    def _below(self, cell: Cells, sketch: Sketch, domains: float, net: Relaxed | None = None) -> Work:
        """Searches a tightened cell. `net` is its relaxed network, if that is at hand."""
        space, bounds = self.space, enclose(self.space.nodes, self.space.known(cell))
        cells = sketch.cases(cell) if cell.goal[0] == EVERY and len(self.alternatives) > 1 else cell
        easy = term_by_term(space, bounds[space.obligation.terms], space.goals(cells)).closed[:, 0]
        sketch.close(cells, IntervalRule(), easy)
        if easy.all():
            return True
        model, used = Linearisation(space.nodes, bounds), np.unique(space.goals(cells)[~easy])
        if domains == math.inf and products_matter(space, model, used):
            net = Stepwise(space, self.graph, bounds, tilting=True)
        try:
            net = net or condense(space, self.graph, space.known(cell))
        except TooLarge:
            net = Stepwise(space, self.graph, bounds)
        corners, margins = Corners(space, net, cell), term_margins(space, net, model, used)
        bounder = DomainBounder(space, net, margins, corners.suspects)
        root = bounder.examine(bounder.roots(cells.label[~easy], cells.goal[~easy].clip(0)), sketch)
        if not len(goals := root.cells.goal.cpu().numpy()):
            return True
        if domains < math.inf:
            return (yield from self._branch(bounder, root, sketch, domains))
        if self._attack(cell, goals, max(2, 24 // len(goals)), 100, corners.points(root.corner)):
            return False
        self._schedule.note_root(net, root)
        # A proof numbers its lemmas once for all its boxes, and each cell pays for them all.
        has_relus = isinstance(net, Condensed) and not all(layer.curve for layer in net.layers)
        if not has_relus or space.obligation.boxes.count() > 1:
            return (yield from self._branch(bounder, root, sketch))
        return (yield from self._with_cuts(bounder, root, model, sketch))

    def _with_cuts(self, plain: DomainBounder, roots: Bounded, model: Linearisation, sketch: Sketch) -> Work:
        """Each goal gets cuts of its own, the worst goal first. Each kind waits until a small tree has failed."""
        if (yield from self._closes_soon(plain, roots, sketch, DOMAINS_BEFORE_CUTS)):
            return True
        net = plain.net
        assert isinstance(net, Condensed)
        layer = FirstLayer.of(self.space, net)
        for row in roots.result.bound.argsort().tolist():
            bounder, root = plain, roots.only(row)
            if self.evidence is None and layer and (cut := with_planes(layer, plain, root, model.bounds, sketch)):
                bounder, root = cut[0], cut[0].examine(cut[1], sketch)
            if (yield from self._closes_soon(bounder, root, sketch, DOMAINS_BEFORE_GROUPS)):
                continue
            if self.evidence is not None or (self._trial and self._schedule.review_trial(self._trial, self._budget)):
                return False
            if cut := with_groups(bounder, net, root, model, sketch, self._schedule.group_splits):
                bounder, root = cut[0], cut[0].examine(cut[1], sketch)
            if not (yield from self._branch(bounder, root, sketch)):
                return False
        return True

    def _closes_soon(self, bounder: DomainBounder, root: Bounded, sketch: Sketch, domains: int) -> Work:
        """Tries a tree of about so many domains, and keeps its steps only if it closes."""
        trial = sketch.branch_off()
        if closed := self.evidence is None and (yield from self._branch(bounder, root, trial, domains)):
            sketch.steps += trial.steps
        return closed

    def _branch(self, bounder: DomainBounder, root: Bounded, sketch: Sketch, domains: float = math.inf) -> Work:
        """Closes the domains that a bound has left open, by splitting their neurons."""
        if not len(root.cells.label):
            return True
        search = Search(bounder, NeuronBrancher(bounder), self.judge, sketch)
        children = search.brancher.split(root, sketch)
        search.push(children.cells, children.priorities)
        search.stuck = children.stuck
        if domains == math.inf:
            return (yield from self._in_turns(search))
        self._trial = search
        while not search.stuck and not search.ended and search.examined < domains:
            search.run(self._budget.part(cells=domains))
            self.evidence = search.evidence
            if not search.ended and not self._budget.left():
                yield
            elif search.examined >= self._budget.cells:
                break
        return search.proved

    def _in_turns(self, search: Search) -> Work:
        """Runs a tree that has no limit of its own, until it ends or gives way to a refinement."""
        self._search = search
        while not search.stuck and not search.ended:
            allowed = self._budget.cells - self._abandoned
            search.run(
                self._budget.part(cells=min(self._schedule.next_review(search.examined), allowed)), self._turn.left()
            )
            self.evidence = search.evidence
            if search.ended:
                break
            if not self._turn.left() or search.examined >= allowed:
                yield
            if self._schedule.review(search, self._budget):
                return False
        self._schedule.note_closed(search)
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

    def _promising(self, net: Relaxed, cell: Cells, domains: float) -> bool:
        """A rehearsal on the planner's own bounds, which spares the checker's time on an effort that would fail."""
        if domains == math.inf:
            return True
        no_margins, goals = net.lo.new_zeros(self.space.obligation.terms.size), self._goals(cell)
        bounder = DomainBounder(self.space, net, no_margins, lambda _: np.zeros(0), ROOT_STEPS // 2)
        search = Search(bounder, NeuronBrancher(bounder), self.judge, Sketch(self.space))
        search.push(bounder.roots(goals, goals))
        return search.run(Budget(cells=len(goals) + domains)).proved


class Corners:
    """Turns the ε at which a relaxation is least into inputs."""

    def __init__(self, space: Space, net: Relaxed, cell: Cells) -> None:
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
