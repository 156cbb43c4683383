"""The rule for a bound that is attained, which no rounded bound can prove (lemma `monotone-rule`).

To show that f(x + d) − f(x) is never negative for d ≥ 0, it shows that the term is exactly 0 where d is, and that it
does not fall as d grows.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic.affine_forms import Affine, total
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import LinearMap
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.enclosures.affine import FormWalk
from outward.kernel.enclosures.intervals import Bounds
from outward.kernel.graph.functions.slopes import chord_slopes
from outward.kernel.graph.nodes import Apply, Concat, Gather, Linear, Node, Product, Sum
from outward.kernel.graph.nodes.base import Restated
from outward.kernel.proof.cells import Cells, Space
from outward.kernel.proof.relations.forms import ONE, Forms, LayerForms
from outward.kernel.proof.rules import Outcome, batches, goals_with
from outward.kernel.proof.tighten import Tighten

BATCH_SLOPES = 2**23  # in affine rates. A graph that needs more for one cell has only the rates that intervals give


@dataclass(frozen=True)
class MonotoneRule:
    """It refutes each goal that has all the listed terms."""

    kind: ClassVar = "monotone"
    multipliers: tuple[tuple[int, Fraction], ...]  # pairs (term, λ)
    zeros: tuple[int, ...] = ()  # inputs. Where they are all 0, Σλe must be one constant

    def apply(self, space: Space, cells: Cells, rows: Array) -> Outcome:
        self._require_usable(space)
        closed = goals_with((term for term, _ in self.multipliers), space.goals(cells)) & self.starts_unmet(space)
        if closed.any():
            for part in batches(len(closed), BATCH_SLOPES // _slopes_for_a_cell(space)):
                closed[part] &= np.all(self.least_rates(space, cells.take(part)) >= 0, 1, keepdims=True)
        return Outcome(closed, np.where(closed, 0.0, np.nan))

    def _require_usable(self, space: Space) -> None:
        terms = [term for term, _ in self.multipliers]
        exist = terms and all(0 <= term < space.obligation.terms.size for term in terms)
        positive = all(value > 0 for _, value in self.multipliers)
        require(exist and positive, "multipliers must be positive, and on terms that exist")
        require(len(set(terms)) == len(terms), "a term has two multipliers")
        distinct = len(set(self.zeros)) == len(self.zeros)
        require(distinct and all(0 <= i < space.inputs for i in self.zeros), "zeros must be inputs, each listed once")
        require(not self.zeros or space.graph.ball is None, "zeros cannot be used in a ball, which they may leave")

    def starts_unmet(self, space: Space) -> bool:
        """Whether Σλe is above 0 where the listed inputs are 0, or is 0 there with λ > 0 on a strict term."""
        return space.memo.remembered(self, lambda: self._starts_unmet(space))

    def _starts_unmet(self, space: Space) -> bool:
        parts = [(value, (space.obligation.terms, term)) for term, value in self.multipliers]
        strict = any(space.obligation.strict[term] for term, _ in self.multipliers)
        zeros = set(self.zeros)
        # The cheapest first: for networks that have been merged, for two runs of one, and for any that are equal.
        for forms in (Forms(False, zeros), LayerForms(space.nodes, zeros), Forms(True, zeros)):
            form = forms.combined(parts)
            if form.keys() <= {ONE}:
                return form[ONE] > 0 if form else strict
        return False

    def least_rates(self, space: Space, cells: Cells) -> Array:
        """(cells, zeros): a lower bound on the rate at which Σλe grows as each input moves from 0 into the cell."""
        lo, hi, zeros = cells.lo[:, : space.inputs].copy(), cells.hi[:, : space.inputs].copy(), list(self.zeros)
        rates = np.zeros((len(lo), len(zeros)))
        lo[:, zeros], hi[:, zeros] = np.minimum(lo[:, zeros], 0.0), np.maximum(hi[:, zeros], 0.0)
        if not (moving := np.flatnonzero((lo[:, zeros] < hi[:, zeros]).any(0))).size:
            return rates
        # The starting points lie outside the cell, so the cell's bounds on its other variables are of no use.
        bounds = Tighten().linearise(space, cells._replace(lo=lo, hi=hi)).bounds
        for k in moving:
            i, direction = zeros[k], Interval(np.zeros_like(lo), np.zeros_like(lo))  # it holds the sign of each move
            direction[:, i] = Interval(np.where(lo[:, i] < 0, -1.0, 1.0), np.where(hi[:, i] > 0, 1.0, -1.0))
            rates[:, k] = np.where(lo[:, i] < hi[:, i], self._least_rate(space, bounds, direction), 0.0)
        return rates

    def _least_rate(self, space: Space, bounds: Bounds, direction: Interval) -> Array:
        """Of Σλe in one direction: by intervals, and by affine forms too if those leave a cell in doubt."""
        terms, multipliers = zip(*self.multipliers, strict=True)
        factors, rates = Interval.around(multipliers), rates_of(space.nodes, bounds, direction)
        least = (rates[space.obligation.terms][:, list(terms)] * factors).sum().lo
        if (least >= 0).all() or _slopes_for_a_cell(space) > BATCH_SLOPES:
            return least
        form = affine_rates(space.nodes, bounds, rates)[space.obligation.terms]
        parts = [form.take(np.array([term])) * Affine.of(factors[None, [j]]) for j, term in enumerate(terms)]
        return np.fmax(least, total(parts).range().lo[:, 0])


def rates_of(nodes: Iterable[Node], bounds: Bounds, direction: Interval) -> Bounds:
    """Each node's change between two points within `bounds`, for each unit that the input moves in `direction`.

    A sign that is certain is kept, and so is a rate of exactly 0.
    """
    rates: Bounds = {}
    for node in nodes:
        args, zeros = [rates[arg] for arg in node.args], np.zeros((1, node.size))
        match node:
            case _ if node is node.graph.input:
                rates[node] = direction
            case _ if not node.varies:
                rates[node] = Interval.of(zeros)
            case Linear():
                rates[node] = _with_signs(node.map, args[0])
            case Sum() | Gather() | Concat():
                rates[node] = node.enclose(args)
            case Restated():
                rates[node] = args[-1]
            case Apply():
                rates[node] = chord_slopes(node.function, bounds[node.args[0]]) * args[0]
            case Product():
                rates[node] = args[0] * bounds[node.args[1]] + bounds[node.args[0]] * args[1]
            case _:
                rates[node] = Interval.of(zeros + np.nan)
    return rates


def affine_rates(nodes: list[Node], bounds: Bounds, rates: Bounds) -> dict[Node, Affine]:
    """The same rates as affine forms, in which each neuron's unknown slope has a symbol.

    Intervals count that slope anew on each path to the output, so they stay wide on any cell that a kink crosses.
    """
    walk = FormWalk(nodes, keep=True)
    for node in nodes:
        args = walk.operands(node)
        match node:
            case _ if node.is_source:
                form = Affine.of(rates[node])
            case Linear():  # its bias does not change
                form = args[0].mapped(node.map)
            case Sum() | Gather() | Concat() | Restated():
                form, _ = node.affine(args, rates.__getitem__)
            case Apply():  # s·q = σ·q + (s − σ)·q, for any σ
                slopes = chord_slopes(node.function, bounds[node.args[0]])
                middle, rate = slopes.midpoint(), rates[node.args[0]].meet(args[0].range())
                form = walk.named(args[0].scaled(middle, (slopes - middle) * rate), np.arange(node.size))
            case _:
                form = Affine.of(rates[node])
        walk.record(node, form)
    return walk.forms


def _slopes_for_a_cell(space: Space) -> int:
    return space.size * (1 + sum(node.size for node in space.nodes if isinstance(node, Apply)))


def _with_signs(map: LinearMap, x: Interval) -> Interval:
    """The map's enclosure, cut at 0 where no product can have the other sign. Counting those is exact."""
    rising, falling = 1.0 * (map.weights > 0), 1.0 * (map.weights < 0)
    positive, negative = 1.0 * ~(x.hi <= 0), 1.0 * ~(x.lo >= 0)
    may_fall = map.apply(negative, rising) + map.apply(positive, falling) > 0
    may_rise = map.apply(positive, rising) + map.apply(negative, falling) > 0
    return map.enclose(x).meet(Interval(np.where(may_fall, -np.inf, 0.0), np.where(may_rise, np.inf, 0.0)))
