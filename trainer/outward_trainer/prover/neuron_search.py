"""Tries the cheapest way to close a box first: default slopes, optimised slopes, then splitting neurons."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.linear import Linearisation
from outward.kernel.proof.cells import EVERY, Cells, Space
from outward.kernel.proof.rules import IntervalRule, slope_hints, term_by_term
from outward_trainer.prover.attacks.pgd import pgd
from outward_trainer.prover.bounders.condensed import Condensed, Forms, condense
from outward_trainer.prover.bounders.dual import Target, backward, default_rows, slope_bytes
from outward_trainer.prover.bounders.root import RootPlanner
from outward_trainer.prover.branchers.neurons import ROOT_STEPS, Splitter
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.driver import Judge
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.torch_graph import TorchGraph, torch_settings

FLOAT32_MARGIN = 4e-6  # of the size of a term's parts
# Ascent steps for each neuron bound, and the most domains to try with them. The last is for when nothing can be split.
ROOT_EFFORTS = ((0, 64), (10, np.inf), (50, np.inf))


class NeuronProver:
    def __init__(self, space: Space, threads: int) -> None:
        self.space, self.threads = space, threads
        self.graph = TorchGraph([space.obligation.terms])
        self.alternatives = torch.from_numpy(space.obligation.alternatives).to(self.graph.device)
        self.random = torch.Generator(self.graph.device).manual_seed(0)

    def decide(self, cells: Cells, sketch: Sketch, judge: Judge, budget: Budget) -> tuple[bool, Any]:
        """`prove` for each of the cells, after a quick attack."""
        proved = True
        with torch_settings(self.threads), torch.no_grad():
            for row in range(len(cells.lo)):
                cell = cells.take(slice(row, row + 1))
                goals = np.arange(len(self.alternatives)) if cell.goal[0] == EVERY else cell.goal
                if not (evidence := self._attack(cell, goals, judge, 2, 20)):
                    closed, evidence = self.prove(cell, sketch, judge, budget.part(2 / (1 + len(cells.lo) - row)))
                    proved &= closed
                if evidence:
                    return False, evidence
        return proved, None

    def _attack(
        self, cell: Cells, goals: np.ndarray, judge: Judge, restarts: int, steps: int, hints: Tensor | None = None
    ) -> Any:
        lo, hi = (self.graph.tensor(end[:, : self.space.inputs]) for end in cell[:2])
        for start in range(0, len(goals), 64):
            chosen = self.alternatives[goals[start : start + 64]].repeat(restarts, 1)
            starts = lo + (hi - lo) * torch.rand(len(chosen), lo.shape[1], generator=self.random, device=lo.device)
            if hints is not None:
                starts[: len(chosen) // restarts] = hints[start : start + 64]
            points, values = pgd(self.graph, starts, lo, hi, chosen, steps)
            if values.min() <= 0 and (evidence := judge(self._inside(cell, points[values.argsort()[:2]]))):
                return evidence
        return None

    def _inside(self, cell: Cells, points: Tensor) -> np.ndarray:
        return np.clip(points.double().cpu().numpy(), cell.lo[:, : self.space.inputs], cell.hi[:, : self.space.inputs])

    def prove(self, cell: Cells, sketch: Sketch, judge: Judge, budget: Budget) -> tuple[bool, Any]:
        """Whether the cell is closed, and a counterexample if one turned up."""
        for steps, domains in ROOT_EFFORTS if budget.cells == np.inf else ROOT_EFFORTS[:2]:
            trial = sketch.branch_off()
            closed, evidence = self._attempt(cell, trial, judge, steps, budget.part(cells=domains))
            if closed or evidence or not budget.left() or trial.is_full():
                break
        sketch.steps += trial.steps
        return closed, evidence

    def _attempt(self, cell: Cells, sketch: Sketch, judge: Judge, steps: int, budget: Budget) -> tuple[bool, Any]:
        space, planner = self.space, RootPlanner(self.space, steps, budget)
        net, terms, bounds = condense(space, self.graph, space.known(cell), planner)
        if not budget.left() or not (steps or self._promising(net, terms, cell, budget)):
            return False, None
        cell = sketch.tighten(planner.rule().apply(space, cell), planner.rule())
        net, terms, bounds = condense(space, self.graph, space.known(cell))
        cells = sketch.cases(cell) if cell.goal[0] == EVERY and len(self.alternatives) > 1 else cell
        easy = term_by_term(space, bounds[space.obligation.terms], space.goals(cells)).closed[:, 0]
        sketch.close(cells, IntervalRule(), easy)
        if easy.all():
            return True, None
        splitter = Splitter(net, terms, sketch, self._margins(net, terms, cell))
        root = splitter.bound(splitter.roots(cells.label[~easy], cells.goal[~easy].clip(0)), ROOT_STEPS, 0.3)
        if root is None:
            splitter.run(None, budget, lambda _: None)
            return splitter.proved, None
        middle, half = (self.graph.tensor(part) for part in space.known(cell)[space.graph.input].ball())

        def points(corners: Tensor) -> Tensor:
            x = middle.repeat(len(corners), 1)
            x[:, net.moving] += corners * half[:, net.moving]
            return x

        def suspects(corners: Tensor) -> Any:
            x = points(corners)
            unsafe = self.graph(x)[0][:, self.alternatives].amax(2).amin(1) <= 0
            return unsafe.any() and judge(self._inside(cell, x[unsafe]))

        goals = root.domains.goals.cpu().numpy()
        evidence = steps and self._attack(cell, goals, judge, max(2, 24 // len(goals)), 100, points(root.corner))
        evidence = evidence or splitter.run(root, budget, suspects)
        return not evidence and splitter.proved, evidence or None

    def _promising(self, net: Condensed, terms: Forms, cell: Cells, budget: Budget) -> bool:
        """A rehearsal on the planner's own bounds, which spares the checker's time on a plan that would fail."""
        goals = np.arange(len(self.alternatives)) if cell.goal[0] == EVERY else cell.goal
        splitter = Splitter(net, terms, Sketch(self.space), torch.zeros_like(terms.centre))
        if root := splitter.bound(splitter.roots(goals, goals), ROOT_STEPS // 2, 0.3):
            splitter.run(root, budget.part(cells=budget.cells / 2), lambda _: None)
        return splitter.proved

    def _margins(self, net: Condensed, terms: Forms, cell: Cells) -> Tensor:
        """Room for float32 error here, and for what the condensed network leaves out, measured against the checker."""
        space, count = self.space, terms.centre.shape[1]
        rows = default_rows(net, count)
        ours = backward(net, Target.of(net, terms), rows)
        model = Linearisation(space.nodes, enclose(space.nodes, space.known(cell)))
        hints = slope_hints(space, net.listed, slope_bytes(net, rows, ours.weights)[None], model.bounds)
        theirs = self.graph.tensor(model.lower({space.obligation.terms: np.eye(count)[None]}, hints=hints)[0])
        size = terms.centre[0].abs() + ours.pull.abs().sum(1) + ours.weights.abs() @ torch.maximum(net.hi, -net.lo)
        return 1.5 * (ours.bound - theirs).clamp(min=0) + FLOAT32_MARGIN * size
