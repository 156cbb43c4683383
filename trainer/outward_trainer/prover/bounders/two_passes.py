"""Bounds cells by affine forms and then a backward pass, for networks of few inputs and their derivatives.

The pass also shows which errors matter, so a split is chosen with no trial.
"""

import numpy as np

from outward.interface.enclosures import Coefficients, TwoPasses
from outward.interface.graphs import Apply, Array, Product
from outward.interface.proofs import AffineRule, Cells, Space, batch_size
from outward_trainer.prover.bounders.affine import MARGIN, AffineBounder
from outward_trainer.prover.bounders.multipliers import best_mixture
from outward_trainer.prover.branchers.inputs import Unresolved, first_sides
from outward_trainer.prover.sketch import Sketch

LEAST_WIDTH = 8  # of a layer, for the backward pass to pay
MOST_INPUTS, MOST_GOALS = 16, 4
ERROR_KEPT = 0.08  # about the part of a form's error that the backward pass keeps
SLOPE_WEIGHT = 0.15  # halving an input removes its linear part from one half only, and its errors from both


def bounder_for(space: Space) -> "TwoPassBounder | AffineBounder":
    """Two passes where the graph has a smooth layer of neurons, and otherwise affine forms alone."""
    layers = (node for node in space.nodes if isinstance(node, Apply) and node.varies and node.function.smooth)
    few = space.inputs <= MOST_INPUTS and len(space.obligation.alternatives) <= MOST_GOALS
    return (TwoPassBounder if few and any(node.size >= LEAST_WIDTH for node in layers) else AffineBounder)(space)


class TwoPassBounder:
    def __init__(self, space: Space) -> None:
        self.space, self.batch = space, int(np.clip(batch_size(space) // 2, 32, 1024))
        self.sides = first_sides(space)

    def examine(self, cells: Cells, sketch: Sketch) -> Unresolved:
        space, goals = self.space, self.space.goals(cells)
        model, trace = TwoPasses(space.nodes, space.known(cells), keep=True), Coefficients()
        form = model.forms[space.obligation.terms]
        own = np.arange(len(goals))[:, None, None] % len(form.centre), goals
        weights = None
        if goals.shape[-1] > 1:
            weights = best_mixture((form.centre - ERROR_KEPT * form.error)[own], np.moveaxis(form.slopes, 0, -1)[own])
        multipliers = np.ones(goals.shape) if weights is None else weights.astype(float)
        bounds = AffineRule.pass_back(space, model, goals, multipliers, trace).bound
        bounds = np.nan_to_num(bounds - MARGIN * form.magnitude[own].max(-1), nan=-1e300)
        closed = (bounds > 0).all(1)
        sketch.close(cells, AffineRule(weights, backward=True), closed)

        every, worst = np.arange(len(goals)), bounds.argmin(1)
        lo, hi = cells.lo[:, : space.inputs], cells.hi[:, : space.inputs]
        pull = trace[space.graph.input][every, worst] * (hi - lo) / 2
        gains = SLOPE_WEIGHT * np.abs(pull) + _errors_by_input(model, trace, worst)
        gains *= ((hi - lo) / self.sides) ** 0.1  # no side stays long for ever
        # Each term's middle in units of its radius: below 0 for all, the middle of the cell breaks the obligation.
        nearness = np.nan_to_num((form.centre / form.radius)[own][every, worst]).max(1)
        rest = np.flatnonzero(~closed)
        likeliest = rest[np.argsort(nearness[rest])[:32]]
        suspects = np.concatenate([(0.5 * lo + 0.5 * hi)[likeliest], np.where(pull > 0, lo, hi)[likeliest]])
        return Unresolved(cells.take(rest), nearness[rest] - 1, gains[rest], suspects)


def _errors_by_input(model: TwoPasses, trace: Coefficients, goals: Array) -> Array:
    """What each relaxation cost the bound on one goal of each cell, by the inputs that widen its operands."""
    cells, blame = np.arange(len(goals)), np.zeros((model.nodes[0].graph.input.size, len(goals)))
    for node, coefficients in trace.items():
        if operands := [operand for operand in node.relaxed_operands if len(model.forms[operand].slopes)]:
            a, step = coefficients[cells, goals], model.step(node)
            cost = np.abs(a) * step.radius[:, 0]
            if isinstance(node, Product):  # its remainder may lie mostly on the side that helps
                cost = (cost - a * (step.centre + step.slopes.left * step.slopes.right)[:, 0]).clip(0)
            for operand in operands:
                slopes = np.abs(model.forms[operand].slopes[: len(blame)])
                if operand.size == node.size:
                    blame += np.vecdot(slopes, cost / (slopes.sum(0) + 1e-300)) * (2 / len(operands))
                else:
                    blame += slopes.sum(-1) * cost.sum(-1) / (slopes.sum((0, -1)) + 1e-300)
    return blame.T
