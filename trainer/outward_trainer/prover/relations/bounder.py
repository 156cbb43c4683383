"""Bounds the cells of a related obligation: by the monotone rule where one is known, and else by the linear rule."""

import numpy as np

from outward.interface.enclosures import Coefficients, Linearisation, pick, scatter
from outward.interface.graphs import Apply, Array, Change, Interval
from outward.interface.proofs import Cells, Space
from outward.interface.relations import MonotoneRule
from outward_trainer.prover.bounders.linear import LinearBounder
from outward_trainer.prover.bounders.multipliers import best_mixture
from outward_trainer.prover.branchers.inputs import Unresolved
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.tangents import push_forward

MOST_DIRECTIONS = 256  # with more inputs that move, the brancher goes by their coefficients alone


class PairBounder(LinearBounder):
    def __init__(
        self,
        space: Space,
        weighed: Array,
        differences: Array,
        sides: Interval,
        exact: dict[int, MonotoneRule],
        cancelling: Array,
    ) -> None:
        """`weighed` lists the terms that are not limits or `sides` of the moved inputs.

        For some alternatives, `exact` has a rule, and `cancelling` has multipliers under which the networks cancel.
        """
        super().__init__(space)
        self.cancelling = cancelling
        self.weighed, self.differences, self.sides, self.exact = weighed, differences, sides, exact

    def examine(self, cells: Cells, sketch: Sketch) -> Unresolved:
        for goal in self.exact.keys() & set(cells.goal.clip(0).tolist()):
            closed, rule = cells.goal.clip(0) == goal, self.exact[goal]
            closed[closed] = rule.apply(self.space, cells.take(closed), np.zeros(closed.sum(), int)).closed.all(1)
            sketch.close(cells, rule, closed)
            cells = cells.take(~closed)
        if not len(cells.lo):
            return Unresolved(cells, np.zeros(0), *np.zeros((2, 0, self.space.inputs)))
        unresolved = super().examine(cells, sketch)
        self._spare_differences(unresolved)
        return unresolved

    def _spare_differences(self, unresolved: Unresolved) -> None:
        """Where a bound is attained at a difference of 0, the linear bound falls short in proportion to the difference.

        So it would have that halved for ever. But the monotone rule gains as much from the base, once that is wider.
        """
        cells, (moved, bases) = unresolved.cells, self.differences.T
        attained = np.isin(cells.goal.clip(0), list(self.exact))[:, None] & (cells.lo * cells.hi == 0)[:, moved]
        widths = cells.hi - cells.lo
        spared = attained & (widths[:, moved] <= widths[:, bases])
        unresolved.gains[:, moved] = np.where(spared, -1.0, unresolved.gains[:, moved])

    def _multipliers(self, model: Linearisation, cells: Cells, goals: Array) -> Array:
        """First the best mixture of the networks' terms. Then each moved input's side adds as much as helps.

        Mixed all together, the terms on inputs alone would win on a wide cell, and leave the brancher no guidance.
        """
        trace: Coefficients = {}
        seeds = np.tile(1.0 * (self.weighed[:, None] == np.arange(self.terms.size)), (len(goals), 1, 1))
        lows, box = model.lower({self.terms: seeds}, trace=trace), self.space.known(cells)[self.input]
        middle, half = box.ball()
        slopes = trace.get(self.input, np.zeros((*lows.shape, 1))) * half[:, None]
        columns = np.isin(goals, self.weighed).any((0, 1))  # a limit may stand in another place in each goal
        weighed = np.isin(goals[..., columns], self.weighed)
        cell, rows = np.arange(len(goals))[:, None, None], self.weighed.searchsorted(goals[..., columns] * weighed)
        centres = np.where(weighed, (lows + np.abs(slopes).sum(-1))[cell, rows], np.nan)
        weights = np.zeros(goals.shape, np.float32)
        weights[..., columns] = mixture = best_mixture(centres, slopes[cell, rows]) * weighed
        if len(self.differences):
            pull = np.vecmat(mixture, trace.get(self.input, slopes)[cell, rows])
            weights[..., -2 * len(self.differences) :] = self._side_multipliers(pull, middle, half)
        if not self.cancelling.any():
            return weights
        # Terms that were relaxed one by one do not show how they cancel, so that takes a pass of its own.
        others = self.cancelling[cells.goal][:, None] if goals.shape[1] == 1 else self.cancelling[None]
        mixed, cancelled = (
            model.lower({self.terms: scatter(np.broadcast_to(each, goals.shape) * 1.0, goals, self.terms.size)})
            for each in (weights, others)
        )
        return np.where(((cancelled > mixed) & others.any(-1))[..., None], others, weights)

    def _side_multipliers(self, pull: Array, middle: Array, half: Array) -> Array:
        """A side is ±(base + difference − end). The bound bends where its multiplier cancels the pull on either one."""
        pull, middle, half = (
            pull[..., self.differences],
            middle[:, None, self.differences],
            half[:, None, self.differences],
        )
        found = []
        for sign, end in ((1, self.sides.hi), (-1, self.sides.lo)):
            trials = np.concatenate([np.zeros_like(pull[..., :1]), np.maximum(-sign * pull, 0.0)], -1)
            lost = np.vecdot(np.abs(pull[..., None, :] + sign * trials[..., None]), half[..., None, :])
            bounds = trials * (sign * (middle.sum(-1) - end))[..., None] - lost
            found.append(np.take_along_axis(trials, np.nan_to_num(bounds).argmax(-1)[..., None], -1)[..., 0])
        return np.nan_to_num(np.concatenate(found, -1))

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
            x = model.bounds[node.args[-1]]
            half_gap = (
                step.radius
                - (0.0 if step.credit is None else step.credit)
                - step.slopes.half_gap * x.midpoint()[:, None]
            )
            cost = np.abs(trace[node]) * pick(half_gap, rows)[:, 0].clip(0)
            moves = np.sum([np.abs(changes[arg]) for arg in node.args[:2]], 0)
            parts = moves / (moves.sum(1, keepdims=True) + 1e-300)
            if isinstance(node, Change):
                moves = np.abs(changes[node.args[2]])
                parts = parts + moves / (np.maximum(moves.sum(1), pick(x.magnitude(), rows)) + 1e-300)[:, None]
            gains[:, self.moving] += np.matvec(parts, cost)
        return gains
