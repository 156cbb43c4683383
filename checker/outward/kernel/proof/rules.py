"""The rules that close a leaf. Each gives a lower bound on Σλᵢeᵢ for each cell and goal; a bad hint only lowers it.

A rule is a table of hints, and a step of a proof names a row of it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.enclosures.affine import Affine, propagate, total
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.linear import Coefficients, Hint, Linearisation
from outward.kernel.enclosures.steps import scatter
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.cells import Cells, Space, join

Floats = Annotated[Array, "float32", "float64"]
Integers = Annotated[Array, "int32"]
Bytes = Annotated[Array, "uint8"]

MAX_ROW_ELEMENTS = 2**27


class Outcome(NamedTuple):
    closed: Array  # (cells, goals)
    bound: Array


def hint_rows(table: Array, rows: Array, shape: tuple[int, ...], name: str) -> Array:
    require(table.shape[1:] == shape, f"each row of {name} has shape {table.shape[1:]}, and needs {shape}")
    require(rows.min() >= 0 and rows.max() < len(table), f"a step names a row that {name} does not have")
    return table[rows]


def _multipliers(table: Array | None, rows: Array, goals: Array) -> Array:
    if table is None:
        return np.ones(goals.shape)
    return np.maximum(hint_rows(table, rows, goals.shape[1:], "multipliers").astype(np.float64), 0.0)


def term_by_term(space: Space, terms: Interval, goals: Array) -> Outcome:
    """One term that cannot be met refutes its alternative."""
    lows = np.broadcast_to(terms.lo, (len(goals), terms.lo.shape[1]))
    lows = lows[np.arange(len(goals))[:, None, None], goals]
    return Outcome(np.any((lows > 0) | (lows >= 0) & space.obligation.strict[goals], -1), np.fmax.reduce(lows, -1))


def slope_hints(space: Space, neurons: Array, slopes: Array, bounds: Mapping[Node, Interval]) -> dict[Node, Hint]:
    """A byte for each listed neuron, sorted out by activation."""
    require(neurons.ndim == 1 and (np.diff(neurons.astype(np.int64)) > 0).all(), "neurons must be an increasing list")
    hints: dict[Node, Hint] = {}
    for node in space.activations:
        place = space.places[node.args[0]]
        first, stop = np.searchsorted(neurons, [place.start, place.stop])
        if first < stop and node.args[0] in bounds:
            elements = neurons[first:stop] - place.start
            hints[node] = Hint(elements, slopes[..., first:stop] / 255, bounds[node.args[0]][:, elements])
    return hints


@dataclass(frozen=True)
class IntervalRule:
    kind: ClassVar = "interval"

    def apply(self, space: Space, cells: Cells, rows: Array) -> Outcome:
        return term_by_term(space, enclose(space.nodes, space.known(cells))[space.obligation.terms], space.goals(cells))


@dataclass(frozen=True)
class AffineRule:
    kind: ClassVar = "affine"
    multipliers: Floats | None = None  # (rows, goals, width)
    zonotope: bool = False

    def apply(self, space: Space, cells: Cells, rows: Array) -> Outcome:
        form = propagate(space.nodes, space.known(cells), self.zonotope)
        goals = space.goals(cells)
        return self.combine(space, form, goals, _multipliers(self.multipliers, rows, goals))

    @staticmethod
    def combine(space: Space, form: Affine, goals: Array, weights: Array) -> Outcome:
        alone = term_by_term(space, form.range(), goals)
        if goals.shape[-1] == 1:
            return alone
        require(goals.size * len(form.slopes) <= MAX_ROW_ELEMENTS, "too many alternatives for one leaf")
        cell = np.arange(len(goals))[:, None] % len(form.centre)
        terms = [Affine(form.centre[cell, t], form.slopes[:, cell, t], form.error[cell, t]) for t in goals.T.mT]
        bound = total([t.scaled(w, Interval.of(0.0)) for t, w in zip(terms, weights.T.mT, strict=True)]).range().lo
        return Outcome(alone.closed | (bound > 0), np.fmax(alone.bound, bound))


@dataclass(frozen=True)
class LinearRule:
    """Σλe = (Σλe + Σνv) - Σνv for any ν: a backward pass bounds the first part, and the cell the second."""

    kind: ClassVar = "linear"
    multipliers: Floats | None = None  # λ: (rows, goals, width)
    neurons: Integers | None = None  # the variables that have slope hints
    slopes: Bytes | None = None  # (rows, goals, neurons)
    held: Integers | None = None  # the variables v: (rows, count)
    forces: Floats | None = None  # ν: (rows, goals, count)
    shallow: bool = False  # go back only through the last linear layers
    reuse: bool = False  # take the listed neurons' bounds from the cell as they are, and share the rest among cells

    def apply(self, space: Space, cells: Cells, rows: Array) -> Outcome:
        if not self.reuse:
            return self._apply(space, cells, rows)
        # Cells with the same inputs differ only in split neurons. If all are listed, the batch hardly matters.
        groups: dict[bytes, list[int]] = {}
        for cell, ends in enumerate(np.hstack([cells.lo[:, : space.inputs], cells.hi[:, : space.inputs]])):
            groups.setdefault(ends.tobytes(), []).append(cell)
        outcomes = [self._apply(space, cells.take(np.array(group)), rows[group]) for group in groups.values()]
        order = np.argsort(np.concatenate(list(groups.values())))
        return Outcome(*(np.concatenate(part)[order] for part in zip(*outcomes, strict=True)))

    def _shared(self, space: Space, cells: Cells) -> Linearisation:
        """Relaxations over a hull of cells that have these inputs. They last while later cells fall inside it."""
        hull, inputs = cells.hull(), slice(space.inputs)
        earlier, model = space.memory.get(self.shallow, (hull, None))
        if all(np.array_equal(a[:, inputs], b[:, inputs]) for a, b in zip(hull[:2], earlier[:2], strict=True)):
            hull = join([hull, earlier]).hull()
        if model is None or not (np.array_equal(hull.lo, earlier.lo) and np.array_equal(hull.hi, earlier.hi)):
            model = Linearisation(space.nodes, enclose(space.nodes, space.known(hull)), self.shallow)
            space.memory[self.shallow] = hull, model
        return model

    def _apply(self, space: Space, cells: Cells, rows: Array) -> Outcome:
        terms, goals = space.obligation.terms, space.goals(cells)
        require(goals[..., 0].size * space.size <= MAX_ROW_ELEMENTS, "too many alternatives for one leaf")
        if self.reuse:
            model = self._shared(space, cells)
        else:
            model = Linearisation(space.nodes, enclose(space.nodes, space.known(cells)), self.shallow)
        bounds = model.bounds
        own = bounds | space.known(cells) if self.reuse else bounds
        seeds: Coefficients = {terms: scatter(_multipliers(self.multipliers, rows, goals), goals, terms.size)}
        hints, taken_back = None, Interval.of(0.0)
        if self.neurons is not None and self.slopes is not None:
            slopes = hint_rows(self.slopes, rows, (goals.shape[1], self.neurons.size), "slopes")
            hints = slope_hints(space, self.neurons, slopes, own)
        if self.held is not None and self.forces is not None:
            require(self.held.ndim == 2, "held must be a list of rows")
            held = hint_rows(self.held, rows, self.held.shape[-1:], "held")[:, None]
            forces = hint_rows(self.forces, rows, (goals.shape[1], held.shape[-1]), "forces").astype(np.float64)
            for node, place in space.places.items():
                here = (place.start <= held) & (held < place.stop)
                if here.any() and node in bounds and node is not terms:
                    places, used = (held - place.start) * here, forces * here
                    seeds[node] = scatter(used, places, node.size)
                    # A place that is listed twice holds a rounded sum, so read back what was really added.
                    added = np.take_along_axis(seeds[node], places, -1) * (here & _first(held))
                    cell = np.arange(len(held))[:, None, None] % len(own[node].lo)
                    taken_back = taken_back + (own[node][cell, places] * added).sum()
        bound = (Interval.of(model.lower(seeds, hints=hints)) - taken_back).lo
        alone = term_by_term(space, bounds[terms], goals)
        return Outcome(alone.closed | (bound > 0), np.fmax(alone.bound, bound))


def _first(values: Array) -> Array:
    """Marks one occurrence of each value along the last axis."""
    order = np.argsort(values, -1)
    marks = np.empty(values.shape, bool)
    np.put_along_axis(marks, order, np.diff(np.take_along_axis(values, order, -1), prepend=-1) != 0, -1)
    return marks
