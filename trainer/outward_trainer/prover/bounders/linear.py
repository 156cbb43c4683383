"""Bounds cells with the checker's linear rule, for networks with few inputs."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

from outward.interface.enclosures import ALL, Coefficients, Hint, Linearisation, pick, scatter
from outward.interface.graphs import Apply, Array
from outward.interface.proofs import Cells, LinearRule, Space, Tighten, batch_size, term_by_term
from outward_trainer.prover.bounders.goals import with_one_goal
from outward_trainer.prover.bounders.multipliers import best_mixture, with_relaxed_term
from outward_trainer.prover.branchers.inputs import Unresolved, moving_inputs
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.tangents import push_forward

# A bound must clear this fraction of the terms' size, so that another machine's rounding accepts it too.
MARGIN = 2.0**-42
SLOPE_STEPS = (128, 64, 32)  # in 255ths
MOST_CANDIDATES = 32  # inputs whose splits are weighed


class Attempt(NamedTuple):
    bounds: Array  # (cells, goals)
    weights: Array | None
    seeds: Array
    trace: Coefficients


class LinearBounder:
    """Each cell is first tightened by `tighten`, by default with a pass for each neuron that bends."""

    def __init__(self, space: Space, tighten: Tighten | None = None) -> None:
        self.tighten = tighten or Tighten()
        self.space, self.input, self.terms = space, space.graph.input, space.obligation.terms
        self.fixed = {node for node in space.fixed_nodes() if node.varies and self.tighten.symbols}
        self.rule = partial(LinearRule, fixed=bool(self.fixed) or None)
        goals = len(space.obligation.alternatives)
        self.many_goals = 32 * goals > space.width  # then their passes cost about as much as the neurons' do
        # Without passes, a cell's bounds are of no use to its parts, so only leaves are tightened in the proof.
        self.inherits = self.tighten.targets is None or self.many_goals
        self.batch = max(1, min(batch_size(space) // (min(goals, 4) if self.many_goals and goals < 32 else goals), 384))
        self.moving, self.first_half_sides = moving_inputs(space), space.obligation.boxes.ball()[1].max(0)
        readers = Counter(node.args[0] for node in space.activations)  # a neuron has one hint, whatever reads it
        readers.subtract(self.fixed)
        self.relus = [node for node in space.activations if node.function.name == "relu" and readers[node.args[0]] == 1]
        self.relus.sort(key=lambda node: space.places[node.args[0]].start)
        places = [space.places[node.args[0]] for node in self.relus]
        self.neurons = np.array([v for place in places for v in range(place.start, place.stop)], np.int32)

    def examine(self, cells: Cells, sketch: Sketch) -> Unresolved:
        """Tightens the cells, bounds them with default slopes, and then with better ones. The rest get their gains."""
        space, aside = self.space, sketch.branch_off()
        model = Linearisation(space.nodes, self.tighten.linearise(space, cells).bounds)
        model.sources |= self.fixed
        tightened = aside.tighten(space.narrowed(cells, model.bounds) if self.inherits else cells, self.tighten)
        attempt = self._attempt(model, tightened)
        closed = np.all(attempt.bounds > 0, 1)
        sketch.close(tightened, self.rule(attempt.weights), closed)
        rest = np.flatnonzero(~closed)
        if len(rest) and self.relus and self.input in model.bounds and self.tighten.targets is None:
            closed[rest] = self._close_with_slopes(model, tightened, attempt, rest, sketch)
            rest = np.flatnonzero(~closed)
        if self.inherits:
            cells = tightened
            sketch.steps += aside.steps
        elif closed.any():
            sketch.steps += [steps.take(closed) for steps in aside.steps]
        worst = attempt.bounds[rest].argmin(1)
        bounds, box = attempt.bounds[rest, worst], space.known(cells)[self.input][rest]
        trace = {n: a[rest, worst] for n, a in attempt.trace.items() if n.relaxed_operands or n is self.input}
        middle, half = box.ball()
        pull = trace.get(self.input, np.zeros_like(half))
        gains = self._gains(model, rest, trace, half) + np.abs(pull) * half
        likeliest = np.argsort(bounds)[: max(len(rest) // 8, 8)]
        suspects = np.concatenate([np.where(pull > 0, box.lo, box.hi)[likeliest], middle[likeliest]])
        cells, weights = cells.take(rest), None if attempt.weights is None else attempt.weights[rest]
        if self.many_goals:
            cells = with_one_goal(cells, ~(attempt.bounds[rest] > 0), [weights], self.rule, sketch)
        return Unresolved(cells, bounds, gains, suspects)

    def _attempt(self, model: Linearisation, cells: Cells) -> Attempt:
        goals = self.space.goals(cells)
        weights = self._multipliers(model, cells, goals) if goals.shape[-1] > 1 else None
        seeds = scatter(np.ones(goals.shape) if weights is None else weights.astype(np.float64), goals, self.terms.size)
        trace: Coefficients = {}
        bounds = self._lower(model, seeds, ALL, None, trace)
        bounds[term_by_term(self.space, model.bounds[self.terms], goals).closed | cells.empty()[:, None]] = np.inf
        return Attempt(bounds, weights, seeds, trace)

    def _lower(
        self, model: Linearisation, seeds: Array, rows: Array | slice, hints: dict | None, trace: Coefficients
    ) -> Array:
        size = np.vecdot(seeds, pick(model.bounds[self.terms].magnitude(), rows)[:, None])
        return model.lower({self.terms: seeds}, rows, hints, trace) - MARGIN * size

    def _multipliers(self, model: Linearisation, cells: Cells, goals: Array) -> Array:
        """The best mixture of each goal's terms, from one linear bound on each term."""
        trace: Coefficients = {}
        used, goals = np.unique(goals, return_inverse=True)
        units = (used[:, None] == np.arange(self.terms.size)) * 1.0
        lows = model.lower({self.terms: np.tile(units, (len(goals), 1, 1))}, trace=trace)
        half = self.space.known(cells)[self.input].ball()[1]
        slopes = trace.get(self.input, np.zeros((*lows.shape, 1))) * half[:, None]
        cell = np.arange(len(goals))[:, None, None]
        centres = (lows + np.abs(slopes).sum(-1))[cell, goals]
        weights = best_mixture(centres, slopes[cell, goals])
        relaxed = np.zeros(lows.shape, bool)  # the terms that read more than the inputs
        for node in trace:
            relaxed |= trace[node].any(-1) if node.relaxed_operands and node not in model.sources else False
        if relaxed.all() or self.input not in trace:
            return weights
        first_reach = np.abs(trace[self.input]) @ self.first_half_sides
        return with_relaxed_term(weights, centres, slopes[cell, goals], relaxed[cell, goals], first_reach[cell, goals])

    def _close_with_slopes(
        self, model: Linearisation, cells: Cells, first: Attempt, rows: Array, sketch: Sketch
    ) -> Array:
        """A few signed gradient steps on the ReLUs' lower slopes. Each costs one row, where tightening costs many."""
        trace = {node: a[rows] for node, a in first.trace.items()}
        box, seeds, settled = model.bounds[self.input][rows, None], first.seeds[rows], np.isposinf(first.bounds[rows])
        functions = [node for node in trace if isinstance(node, Apply) and node not in model.sources]
        arguments = {node: model.bounds[node.args[0]][rows, None] for node in functions}
        lines = {node: node.function.relax(arguments[node]) for node in functions}
        free = {node: node.function.bends(arguments[node]) for node in self.relus if node in lines}
        codes = {node: np.broadcast_to(255 * lines[node].lower_slope, trace[node].shape) for node in free}
        best, kept = first.bounds[rows], np.zeros((*seeds.shape[:2], len(self.neurons)), np.uint8)
        if len(free) < len(self.relus):
            return np.zeros(len(rows), bool)
        kept[:] = np.concatenate([codes[node] for node in self.relus], -1)
        for step in SLOPE_STEPS:
            lower = {node: codes[node] / 255 if node in codes else line.lower_slope for node, line in lines.items()}
            slopes = {node: np.where(trace[node] > 0, lower[node], line.upper_slope) for node, line in lines.items()}
            offsets = {node: np.where(trace[node] > 0, line.offset.lo, line.offset.hi) for node, line in lines.items()}
            values = push_forward(model, rows, np.where(trace[self.input] > 0, box.lo, box.hi), slopes, offsets)
            for node, bent in free.items():
                rise = np.sign(np.nan_to_num(values[node.args[0]])) * (bent & (trace[node] > 0))
                codes[node] = np.clip(codes[node] + step * rise, 0, 255)
            hints = {node: Hint(ALL, code / 255, arguments[node][:, 0]) for node, code in codes.items()}
            bounds = self._lower(model, seeds, rows, hints, trace)
            better = bounds > best
            best = np.where(better, bounds, best)
            kept[better] = np.concatenate([codes[node][better] for node in self.relus], -1)
        closed = np.all((best > 0) | settled, 1)
        weights = None if first.weights is None else first.weights[rows]
        sketch.close(cells.take(rows), self.rule(weights, self.neurons, kept), closed)
        return closed

    def _gains(self, model: Linearisation, rows: Array, trace: Coefficients, half: Array) -> Array:
        """Each relaxation's cost to the bound, divided among the inputs by how far each moves its operands."""
        steps = {node: model.step(node) for node in trace if node.relaxed_operands and node not in model.sources}
        functions = {node: step.slopes for node, step in steps.items() if isinstance(node, Apply)}
        slopes = {node: pick(lines.mean - lines.half_gap, rows) for node, lines in functions.items()}
        pulls = ((np.abs(trace.get(self.input, 0.0)) + 1e-300) * half).sum(0)[self.moving]
        inputs = self.moving[np.argsort(-pulls)[: min(np.count_nonzero(pulls), MOST_CANDIDATES)]]
        changes = push_forward(model, rows, half[:, None] * (inputs[:, None] == np.arange(half.shape[1])), slopes)
        gains = np.zeros_like(half)
        for node, step in steps.items():
            cost = np.abs(trace[node]) * pick(step.radius, rows)[:, 0]
            for operand in node.relaxed_operands:
                moves = np.abs(changes[operand])
                if not node.elementwise:
                    moves = moves.sum(-1, keepdims=True)
                gains[:, inputs] += np.matvec(
                    moves, (cost if node.elementwise else cost.sum(1, keepdims=True)) / (moves.sum(1) + 1e-300)
                )
        return gains
