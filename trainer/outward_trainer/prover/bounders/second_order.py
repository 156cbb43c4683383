"""Bounds cells by forms that keep their quadratic part, for graphs in few inputs that multiply computed values.

Where the mixed terms are convex, the leaf subtracts the squares that make them linear about their minimum.
"""

from typing import NamedTuple

import numpy as np

from outward.interface.enclosures import Affine, count_symbols, propagate
from outward.interface.graphs import Array
from outward.interface.proofs import AffineRule, Cells, Space, batch_size
from outward_trainer.prover.bounders.affine import with_margin
from outward_trainer.prover.bounders.goals import with_one_goal
from outward_trainer.prover.branchers.inputs import Unresolved, first_sides, middle_half, moving_inputs
from outward_trainer.prover.sketch import Sketch

ROUNDS, SWEEPS = 8, 4  # of ascent on the multipliers, and in each, of descent on the inputs
CURVATURE_WEIGHT = 0.2  # a convex term costs a bound nothing, so a split counts all quadratic terms only in part


class Convex(NamedTuple):
    """constant + slope·ε + εᵀ·matrix·ε, below each term of each goal. The leading axes are (cells, goals, width)."""

    constant: Array
    slope: Array
    matrix: Array

    def mixed(self, multipliers: Array) -> "Convex":
        matrix = np.einsum("cgt,cgtij->cgij", multipliers, self.matrix)
        return Convex(np.vecdot(multipliers, self.constant), np.vecmat(multipliers, self.slope), matrix)

    def at(self, point: Array) -> Array:
        return self.constant + np.vecdot(self.slope + np.matvec(self.matrix, point), point)


class SecondOrderBounder:
    def __init__(self, space: Space) -> None:
        self.space, self.inputs = space, moving_inputs(space).astype(np.int32)
        self.batch = int(np.clip(8 * batch_size(space) // count_symbols(len(self.inputs)), 1, 512))
        self.sides = first_sides(space)

    def rule(self, multipliers: Array | None, squares: Array | None = None) -> AffineRule:
        return AffineRule(multipliers, True, self.inputs, second_order=True, squares=squares)

    def examine(self, cells: Cells, sketch: Sketch) -> Unresolved:
        space, form, goals = self.space, self._form(cells), self.space.goals(cells)
        multipliers, squares, point = _best_hints(_convex_below(form, goals, len(self.inputs)))
        outcome = AffineRule.combine(space, form, goals, multipliers.astype(float), squares.astype(float))
        closed = np.all(outcome.closed, 1)
        sketch.close(cells, self.rule(multipliers, squares), closed)
        rest = np.flatnonzero(~closed)
        bounds = np.where(outcome.closed, np.inf, np.nan_to_num(outcome.bound, nan=-1e300))[rest]
        worst, cells = bounds.argmin(1), cells.take(rest)
        lo, hi = cells.lo[:, : space.inputs], cells.hi[:, : space.inputs]
        suspects, gains = 0.5 * lo + 0.5 * hi, np.full(lo.shape, -1.0)
        suspects[:, self.inputs] += point[rest, worst] * (0.5 * hi - 0.5 * lo)[:, self.inputs]
        if len(rest):
            gains[:, self.inputs] = self._gains(cells, goals[rest, worst], multipliers[rest, worst])
            hints = multipliers[rest], squares[rest]
            cells = with_one_goal(cells, ~outcome.closed[rest], hints, self.rule, sketch)
        return Unresolved(cells, bounds.min(1), gains, np.clip(suspects, lo, hi)[np.argsort(bounds.min(1))[:32]])

    def _form(self, cells: Cells) -> Affine:
        form = propagate(self.space.nodes, self.space.known(cells), True, self.inputs, second_order=True)
        return with_margin(form, len(cells.lo))

    def _gains(self, cells: Cells, terms: Array, multipliers: Array) -> Array:
        """How much of the mixed terms' nonlinear part goes if an input is halved about its middle."""
        count, rows = len(self.inputs), np.arange(len(terms))[:, None]

        def nonlinear_part(cells: Cells) -> Array:
            form = self._form(cells)
            later = np.abs(np.vecdot(form.slopes[count:, rows, terms], multipliers))
            later[: count_symbols(count) - count] *= CURVATURE_WEIGHT
            return np.vecdot(form.error[rows, terms], multipliers) + later.sum(0)

        before, after = nonlinear_part(cells), [nonlinear_part(middle_half(cells, i)) for i in self.inputs]
        sizes = (cells.hi - cells.lo)[:, self.inputs] / self.sides[self.inputs]
        return ((1 - np.stack(after, 1) / before[:, None]).clip(0) + 0.01) * sizes**0.1  # no side stays long for ever


def _convex_below(form: Affine, goals: Array, inputs: int) -> Convex:
    """Each term's quadratic without its negative eigenvalues. What is left out lowers the constant."""
    symbols, (i, j) = count_symbols(inputs), np.triu_indices(inputs)
    slopes = np.zeros((*form.centre.shape, max(symbols, len(form.slopes))))
    slopes[..., : len(form.slopes)] = np.nan_to_num(np.moveaxis(form.slopes, 0, -1)).clip(-1e100, 1e100)
    cell = np.arange(len(goals))[:, None, None]
    slopes, least = slopes[cell, goals], np.nan_to_num(form.centre - form.error, nan=-1e100)[cell, goals]
    matrix = np.zeros((*goals.shape, inputs, inputs))
    matrix[..., i, j] = matrix[..., j, i] = slopes[..., inputs:symbols] * np.where(i == j, 2.0, 0.5)
    values, vectors = np.linalg.eigh(matrix)
    convex = (vectors * values.clip(0)[..., None, :]) @ vectors.mT
    constant = least - np.trace(matrix, axis1=-2, axis2=-1) / 2 - np.abs(slopes[..., symbols:]).sum(-1)
    return Convex(constant - np.abs(matrix - convex).sum((-2, -1)), slopes[..., :inputs], convex)


def _best_hints(terms: Convex) -> tuple[Array, Array, Array]:
    """Multipliers, squares, and the ε where the mixture is least. A multiplier grows where its term is highest."""
    scales = np.abs(terms.slope).sum(-1) + np.abs(terms.matrix).sum((-2, -1)) + 1e-3 * np.abs(terms.constant) + 1e-300
    logs, point = np.zeros(scales.shape), np.zeros_like(terms.slope[:, :, 0])
    best, multipliers, best_point = np.full(scales.shape[:2], -np.inf), np.ones(scales.shape), point.copy()
    for step in range(ROUNDS if scales.shape[-1] > 1 else 2):
        weights = np.exp(logs - logs.max(-1, keepdims=True))
        weights /= weights.sum(-1, keepdims=True) * scales
        mixture = terms.mixed(weights)
        _descend(mixture, point)
        gradient = mixture.slope + 2 * np.matvec(mixture.matrix, point)
        bound = mixture.at(point) - np.abs(gradient).sum(-1) - np.vecdot(gradient, point)
        better = bound > best
        best[better], multipliers[better], best_point[better] = bound[better], weights[better], point[better]
        heights = terms.at(point[:, :, None]) / scales
        logs += 3 * 0.6**step * (heights == heights.max(-1, keepdims=True))
    multipliers = (multipliers / multipliers.max(-1, keepdims=True)).astype(np.float32)
    values, vectors = np.linalg.eigh(terms.mixed(multipliers).matrix)
    factor = (vectors * np.sqrt(values.clip(0))[..., None, :]).mT
    squares = np.concatenate([-np.matvec(factor, best_point)[..., None], factor], -1)
    return multipliers, np.nan_to_num(squares.astype(np.float32)), best_point


def _descend(mixture: Convex, point: Array) -> None:
    """Minimises over one coordinate of the cube after another, in place."""
    for i in np.tile(np.arange(point.shape[-1]), SWEEPS):
        gradient = mixture.slope[..., i] + 2 * np.vecdot(mixture.matrix[..., i, :], point)
        point[..., i] = (point[..., i] - gradient / (2 * mixture.matrix[..., i, i] + 1e-300)).clip(-1, 1)
