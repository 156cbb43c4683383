"""Bounds the cells of a related obligation: by the monotone rule where one is known, and else by the linear rule."""

import numpy as np

from outward.kernel.arithmetic.rounding import Array
from outward.kernel.arithmetic.steps import pick
from outward.kernel.enclosures.linear import Coefficients, Linearisation
from outward.kernel.graph.nodes import Apply
from outward.kernel.graph.nodes.pairs import Change
from outward.kernel.proof.cells import Cells, Space
from outward.kernel.proof.relations import MonotoneRule
from outward_trainer.prover.bounders.linear import LinearBounder
from outward_trainer.prover.bounders.multipliers import best_mixture
from outward_trainer.prover.branchers.inputs import Unresolved
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.tangents import push_forward

MOST_INPUT_TERMS = 64  # with more, no search on inputs gets far enough for them to matter
MOST_DIRECTIONS = 256  # with more inputs that move, the brancher goes by their coefficients alone


class PairBounder(LinearBounder):
    def __init__(self, space: Space, on_inputs: Array, exact: dict[int, MonotoneRule]) -> None:
        """`on_inputs` marks the terms that read inputs alone, and `exact` has a rule for some alternatives."""
        super().__init__(space)
        self.exact = exact
        self.weighed = np.flatnonzero(~on_inputs | (on_inputs.sum() <= MOST_INPUT_TERMS))

    def examine(self, cells: Cells, sketch: Sketch) -> Unresolved:
        for goal in self.exact.keys() & set(cells.goal.clip(0).tolist()):
            closed, rule = cells.goal.clip(0) == goal, self.exact[goal]
            closed[closed] = rule.apply(self.space, cells.take(closed), np.zeros(closed.sum(), int)).closed.all(1)
            sketch.close(cells, rule, closed)
            cells = cells.take(~closed)
        if not len(cells.lo):
            return Unresolved(cells, np.zeros(0), *np.zeros((2, 0, self.space.inputs)))
        return super().examine(cells, sketch)

    def _multipliers(self, model: Linearisation, cells: Cells, goals: Array) -> Array:
        trace: Coefficients = {}
        seeds = np.tile(1.0 * (self.weighed[:, None] == np.arange(self.terms.size)), (len(goals), 1, 1))
        lows = model.lower({self.terms: seeds}, trace=trace)
        half = self.space.known(cells)[self.input].ball()[1]
        slopes = trace.get(self.input, np.zeros((*lows.shape, 1))) * half[:, None]
        columns = np.isin(goals, self.weighed).any((0, 1))  # the goals have their terms on inputs in any place
        weighed = np.isin(goals[..., columns], self.weighed)
        cell, rows = np.arange(len(goals))[:, None, None], self.weighed.searchsorted(goals[..., columns] * weighed)
        weights = np.zeros(goals.shape, np.float32)
        centres = np.where(weighed, (lows + np.abs(slopes).sum(-1))[cell, rows], np.nan)
        weights[..., columns] = best_mixture(centres, slopes[cell, rows]) * weighed
        return weights

    def _gains(self, model: Linearisation, rows: Array, trace: Coefficients, half: Array) -> Array:
        """A pair's relaxation narrows with its difference, and ends once its arguments no longer straddle a bend."""
        gains = np.zeros_like(half)
        if len(self.moving) > MOST_DIRECTIONS:
            return gains
        steps = {node: model.step(node) for node in trace if isinstance(node, Apply | Change) and node.varies}
        functions = (node for node in model.nodes if isinstance(node, Apply) and node.varies)
        slopes = {node: pick((lines := model.step(node).slopes).mean - lines.half_gap, rows) for node in functions}
        changes = push_forward(model, rows, half[:, None] * (self.moving[:, None] == np.arange(half.shape[1])), slopes)
        for node, step in steps.items():
            cost = np.abs(trace[node]) * pick(step.radius, rows)[:, 0] / len(node.args)
            for arg in node.args:
                moves = np.abs(changes[arg])
                gains[:, self.moving] += np.matvec(moves, cost / (moves.sum(1) + 1e-300))
        return gains
