"""The rule that multiplies linear facts in pairs: a semidefinite relaxation of a ReLU network (lemma `products`).

A fact is an affine function g that is at least 0 at every point of the cell that meets the goal. For h = relu(a), both
h and h − a are facts, and their product is exactly 0. So Σ τ·g·g′ ≥ 0 there, if each τ ≥ 0 or is on such a product.
That sum is a quadratic form in 1, the inputs and the ReLUs. If its matrix is negative definite, there is no such point.

For two neurons, h·(h′ − a′) ≥ 0 and h′·(h − a) ≥ 0 add up to (h − h′)² ≤ (h − h′)·(a − a′). Linear bounds let every
pair reach its worst at once. The matrix sees that one input cannot bring them all there.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, NamedTuple

import numpy as np

from outward.deadline import raise_if_late
from outward.errors import require
from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.definite import dominance
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.enclosures.intervals import Bounds, enclose
from outward.kernel.graph.nodes import Apply, Node
from outward.kernel.proof.cells import Cells, Space
from outward.kernel.proof.rules import Floats, Integers, Outcome, goals_with
from outward.kernel.proof.rules.hints import hint_rows

MAX_SYMBOLS = 1024
MAX_COEFFICIENTS = 2**24  # in the facts, in the nodes' forms, and in the factors


class FactKind(IntEnum):
    """Fact 4·v + kind is about the variable v. The last two are 0 unless a ReLU reads v."""

    ABOVE_LOWER = 0  # v − lo
    BELOW_UPPER = 1  # hi − v
    VALUE = 2  # relu(v)
    EXCESS = 3  # relu(v) − v


@dataclass(frozen=True)
class ProductsRule:
    """It refutes each goal that has all the terms whose facts it uses."""

    kind: ClassVar = "products"
    factors: Integers  # (products, 2): numbers of facts
    multipliers: Floats  # τ: (rows, products)

    def apply(self, space: Space, cells: Cells, rows: Array) -> Outcome:
        first_term = len(FactKind) * space.width
        require(self.factors.shape[1:] == (2,) and len(self.factors) > 0, "factors must be a list of pairs")
        known = (self.factors >= 0) & (self.factors <= first_term + space.obligation.terms.size)
        require(known.all(), "a product names an unknown fact")
        left, right = self.factors.T
        # A ReLU's value times its excess is exactly 0, so that product alone may have a negative multiplier.
        is_zero = (left < first_term) & (left % len(FactKind) == FactKind.VALUE) & (right == left + 1)
        multipliers = hint_rows(self.multipliers, rows, left.shape, "multipliers").astype(np.float64)
        multipliers = np.where(is_zero, multipliers, np.maximum(multipliers, 0.0))
        slack = np.zeros((len(rows), 1))
        for number, own in enumerate(multipliers):
            raise_if_late()
            facts = linear_facts(space, cells.take(slice(number, number + 1))).rows
            require(self.factors.size * facts.shape[1] <= MAX_COEFFICIENTS, "too many products for one leaf")
            slack[number] = _negativity(facts[left], facts[right], own)
        terms = np.intersect1d(self.factors - first_term, np.arange(space.obligation.terms.size))
        closed = goals_with(terms, space.goals(cells)) & (slack > 0)
        return Outcome(closed, np.where(closed, 0.0, np.nan))


def _negativity(left: Array, right: Array, multipliers: Array) -> float:
    """A number that is above 0 only if Σ τ·(left·z)·(right·z) < 0 for every z whose first element is 1."""
    used = (left != 0).any(0) | (right != 0).any(0)
    used[0] = True
    matrix = Matrix(right[:, used]).enclose(Interval.of(left[:, used].T) * multipliers)
    symmetric = matrix + Interval(matrix.lo.T, matrix.hi.T)
    return float(dominance(-symmetric[None])[0])


class Facts(NamedTuple):
    """Each row has a constant, and then a coefficient for each symbol."""

    rows: Array  # those of the variables; then −e for each term e, true only where e is met; and last the constant 1
    symbols: Array  # the variable of each symbol: an input, or the argument of a ReLU


def linear_facts(space: Space, cell: Cells) -> Facts:
    """The facts of one cell, from affine forms in which each input and each ReLU that bends has a symbol."""
    bounds, source = enclose(space.nodes, space.known(cell)), space.graph.input
    require(source in bounds, "the terms do not read the input")
    named = _elements_with_symbols(space, bounds)
    variables = [space.places[node if node is source else node.args[0]].start + named[node] for node in named]
    symbols = np.concatenate(variables)
    require(len(symbols) <= MAX_SYMBOLS, f"products are for at most {MAX_SYMBOLS} inputs and ReLUs that bend")
    columns = 1 + len(symbols)
    require(len(FactKind) * space.size * columns <= MAX_COEFFICIENTS, "the graph is too large for products")

    facts = np.zeros((space.width, len(FactKind), columns))
    forms: dict[Node, Affine] = {}
    first = 0  # the next symbol
    for node in space.nodes:
        if node is source:
            forms[node] = Affine.of(bounds[node]).named(0, named[node])
        elif node.is_source:
            forms[node] = Affine.of(bounds[node])
        elif node in named:
            argument, place = node.args[0], space.places[node.args[0]]
            forms[node], value, excess = _relu(forms[argument], bounds[argument][0], named[node], first, columns)
            facts[place, FactKind.VALUE], facts[place, FactKind.EXCESS] = value, excess
        else:
            forms[node], _ = node.affine([forms[arg] for arg in node.args], bounds.__getitem__)
        first += len(named.get(node, ()))
    _add_sides(facts, space, forms, bounds)
    terms = _at_least(-forms[space.obligation.terms], 0.0, columns)
    return Facts(np.concatenate([facts.reshape(-1, columns), terms, np.eye(1, columns)]), symbols)


def _elements_with_symbols(space: Space, bounds: Bounds) -> dict[Node, Array]:
    """In graph order: the inputs that are not one number, and the ReLUs whose sign is not known."""
    inputs = bounds[space.graph.input]
    named = {space.graph.input: np.flatnonzero(inputs.lo < inputs.hi)}
    for node in space.nodes:
        if isinstance(node, Apply) and node.varies and node.function.name == "relu":
            x = bounds[node.args[0]]
            named[node] = np.flatnonzero(~((x.lo >= 0) | (x.hi <= 0)))
    return named


def _add_sides(facts: Array, space: Space, forms: dict[Node, Affine], bounds: Bounds) -> None:
    """The facts that each variable lies within its bounds. A variable that the terms do not read has none."""
    for node, place in space.places.items():
        if node in forms:
            facts[place, FactKind.ABOVE_LOWER] = _at_least(forms[node], bounds[node].lo[0], facts.shape[-1])
            facts[place, FactKind.BELOW_UPPER] = _at_least(-forms[node], -bounds[node].hi[0], facts.shape[-1])


def _relu(a: Affine, x: Interval, bent: Array, first: int, columns: int) -> tuple[Affine, Array, Array]:
    """The form of relu(a), and the facts VALUE and EXCESS, for a within x. Symbols from `first` on are still free.

    Let â be the form without its error. Where the ReLU bends, its symbol is relu(â)/R for a bound R > 0 on â. So both
    facts are exact, and a's error passes to the new form unchanged, since a ReLU moves by no more than its argument.
    Elsewhere one of the facts is 0, and the other gives the sign of a.
    """
    active, dead = x.lo >= 0, ~(x.lo >= 0) & (x.hi <= 0)
    heights, own = (Interval.of(x.hi) + a.error[0]).hi[bent], first + np.arange(len(bent))
    slopes = np.zeros((first + len(bent), 1, len(active)))
    slopes[: len(a.slopes)] = np.where(active, a.slopes, 0.0)
    slopes[own, 0, bent] = heights
    form = Affine(np.where(active, a.centre, 0.0), slopes, np.where(dead, 0.0, a.error))
    value = np.where(active[:, None], _at_least(a, 0.0, columns), 0.0)
    excess = np.where(dead[:, None], _at_least(-a, 0.0, columns), 0.0)
    excess[bent] = -_rows(a, a.centre[0], columns)[bent]
    value[bent, 1 + own] = excess[bent, 1 + own] = heights
    return form, value, excess


def _at_least(form: Affine, least: Array | float, columns: int) -> Array:
    """Facts that hold where the form's values are at least `least`."""
    return _rows(form, (Interval.of(form.centre[0]) + form.error[0] - least).hi, columns)


def _rows(form: Affine, constants: Array, columns: int) -> Array:
    rows = np.zeros((len(constants), columns))
    rows[:, 0], rows[:, 1 : 1 + len(form.slopes)] = constants, form.slopes[:, 0].T
    return rows
