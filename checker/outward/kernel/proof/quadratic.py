"""The quadratic-form rule, for many dimensions and for equality.

It expands Σλe + Σμ·equation - ρ exactly and writes that as zᵀQz + r. If Q is positive semidefinite throughout the
cell, then Σλe ≥ r + ρ there. The hint ρ is enclosed as it is written, so its squares are not negative.
"""

from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations_with_replacement
from typing import ClassVar, NamedTuple

import numpy as np

from outward.errors import at, require
from outward.kernel.arithmetic.definite import balanced, dominance
from outward.kernel.arithmetic.interval import Interval, concatenate
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.enclosures.affine import propagate
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.polynomial import Expansion, Monomial, Polynomial, coefficients
from outward.kernel.graph.formulas import parse_formula
from outward.kernel.graph.nodes import Node, ancestors
from outward.kernel.proof.cells import Cells, Space
from outward.kernel.proof.rules import Outcome, batches, goals_with

MAX_BASIS = 512
MAX_PAIRS = 2**23  # of members of the basis, tried over all the monomials
BATCH_ELEMENTS = 2**20


class Decomposition(NamedTuple):
    """zᵀQz + r + ρ: all of a rule's work that does not depend on the cell."""

    entries: dict[tuple[int, int], Polynomial]  # of Q, on and above its diagonal
    remainder: Polynomial  # r
    rest: Node  # ρ
    atoms: dict[int, Node]  # by the numbers that the polynomials use
    whole: Node | None = None  # r and the entries as one node, to enclose by affine forms

    @property
    def size(self) -> int:
        """About how many numbers it takes to enclose on one cell. A hint's nodes are no part of the space's size."""
        polynomials = [self.remainder, *self.entries.values()]
        return sum(map(len, polynomials)) + sum(node.size for node in ancestors([self.rest, *self.atoms.values()]))


@dataclass(frozen=True)
class QuadraticRule:
    kind: ClassVar = "quadratic"
    multipliers: tuple[tuple[int, Fraction], ...]  # (term, λ)
    basis: tuple[str, ...] = ()  # z: each a number times atoms; a term goes to the first pair that divides it
    rest: str = "0"  # ρ
    equations: tuple[str, ...] = ()  # μ
    centre: tuple[Fraction, ...] = ()  # like the next two, for the `Expansion`
    angles: bool = False
    power: int = 0
    variables: tuple[int, ...] = ()  # if given, expand in these inputs alone, and enclose Q by affine forms

    def apply(self, space: Space, cells: Cells, rows: Array) -> Outcome:
        form, goals = space.memo.remembered(self, lambda: self._detached_form(space)), space.goals(cells)
        slack, least = np.zeros((2, len(goals)))
        batch = BATCH_ELEMENTS // (form.size + len(self.basis) ** 2) if len(goals) > 1 else 1  # `size` walks the graph
        for part in batches(len(goals), batch):
            matrices, rest = enclose_form(space, form, cells.take(part))
            matrices = balanced(matrices) if self.variables else matrices
            slack[part], least[part] = dominance(matrices) if form.entries else 0.0, rest.lo
        bound = np.where(slack >= 0, least, np.minimum(slack, least))
        strict = any(weight > 0 and space.obligation.strict[term] for term, weight in self.multipliers)
        closed = (slack >= 0) & ((bound > 0) | (bound >= 0) & strict)
        uses_only_goal = goals_with((term for term, _ in self.multipliers), goals)
        return Outcome(closed[:, None] & uses_only_goal, np.where(uses_only_goal, bound[:, None], -np.inf))

    def _detached_form(self, space: Space) -> Decomposition:
        """Its nodes leave the graph again, so that no form depends on which others a process has made before."""
        with space.graph.scratch():
            return self.form(space)

    def form(self, space: Space) -> Decomposition:
        """Expands Σλe + Σμ·equation − ρ, and divides its terms between Q and r."""
        obligation, graph = space.obligation, space.graph
        require(all(weight >= 0 for _, weight in self.multipliers), "a multiplier is negative")
        require(all(0 <= term < obligation.terms.size for term, _ in self.multipliers), "there is no such term")
        require(len(self.equations) in (0, len(obligation.equations)), "there must be one μ for each equation")
        require(len(self.basis) <= MAX_BASIS, f"the basis has more than {MAX_BASIS} members")
        with at("a hint"):
            rest = parse_formula(self.rest, graph, obligation.scope)
            basis = [parse_formula(text, graph, obligation.scope) for text in self.basis]
            factors = [parse_formula(text, graph, obligation.scope) for text in self.equations]
        parts = [weight * graph.gather(obligation.terms, [term]) for term, weight in self.multipliers]
        parts += [factor * equation for factor, equation in zip(factors, obligation.equations, strict=False)]
        target, atoms = graph.total(parts) - rest, obligation.unknowns
        atoms = coefficients(target, self.variables, atoms) if self.variables else atoms
        expansion = Expansion(graph, self.centre, atoms, self.angles, self.power)
        polynomial = expansion.reduced(expansion.of(target)[0])
        members = [expansion.of(member)[0] for member in basis]
        require(all(len(member) == 1 for member in members), "a member of the basis is not a single product")
        entries, remainder = _arranged(polynomial, [next(iter(member.items())) for member in members])
        whole = graph.concat([expansion.node(p) for p in (remainder, *entries.values())]) if self.variables else None
        used = {atom for p in (remainder, *entries.values()) for monomial in p for atom in monomial}
        return Decomposition(entries, remainder, rest, {atom: graph.nodes[atom] for atom in used}, whole)


def _arranged(
    polynomial: Polynomial, basis: list[tuple[Monomial, Fraction]]
) -> tuple[dict[tuple[int, int], Polynomial], Polynomial]:
    """Q and r. A term goes to the first pair of members whose product divides it, or else to r."""
    entries: dict[tuple[int, int], Polynomial] = {}
    remainder: Polynomial = {}
    counted = [(frozenset(monomial), Counter(monomial)) for monomial, _ in basis]
    tried = 0
    for monomial, coefficient in polynomial.items():
        atoms = Counter(monomial)
        present = atoms.keys()
        fitting = [i for i, (support, _) in enumerate(counted) if support <= present]
        for i, j in combinations_with_replacement(fitting, 2):
            tried += 1
            if counted[i][1] + counted[j][1] <= atoms:
                cofactor = tuple(sorted((atoms - counted[i][1] - counted[j][1]).elements()))
                scale = basis[i][1] * basis[j][1] * (1 if i == j else 2)
                entries.setdefault((i, j), {})[cofactor] = coefficient / scale
                break
        else:
            remainder[monomial] = coefficient
        require(tried <= MAX_PAIRS, f"the basis needs more than {MAX_PAIRS:,} trials of a pair")
    return entries, remainder


def enclose_form(space: Space, form: Decomposition, cells: Cells) -> tuple[Interval, Interval]:
    """Q as (cells, n, n), without the members of the basis that no term uses; and r + ρ as (cells,)."""
    known = space.known(cells)
    bounds = enclose(ancestors([form.rest] if form.whole else [form.rest, *form.atoms.values()]), known)

    def for_each_cell(x: Interval) -> Interval:
        return x[np.arange(len(cells.lo)) % len(x.lo)]  # a constant has one row for all

    if form.whole:
        sums = for_each_cell(propagate(ancestors([form.whole]), known, zonotope=True).range())
    else:
        values = {atom: for_each_cell(bounds[node]) for atom, node in form.atoms.items()}
        sums = _evaluated([form.remainder, *form.entries.values()], values, len(cells.lo))
    used, places = np.unique(np.array(list(form.entries), int), return_inverse=True)
    i, j = places.reshape(-1, 2).T
    matrices = Interval(*np.zeros((2, len(cells.lo), len(used), len(used))))
    for matrix, ends in ((matrices.lo, sums.lo), (matrices.hi, sums.hi)):
        matrix[:, i, j] = matrix[:, j, i] = ends[:, 1:]
    return matrices, sums[:, 0] + bounds[form.rest][:, 0]


def _evaluated(polynomials: list[Polynomial], values: dict[int, Interval], cells: int) -> Interval:
    """All the polynomials at once, as (cells, polynomials): a factor of every term, then a term of every sum.

    Unlike `PolynomialBounds`, it keeps every sign that is certain, which a remainder that is at least 0 relies on.
    """
    terms = [(list(Counter(monomial).items()), c) for p in polynomials for monomial, c in p.items()]
    columns = {power: column for column, power in enumerate({power for powers, _ in terms for power in powers})}
    table = concatenate([Interval.of(np.ones((cells, 0)))] + [values[atom] ** n for atom, n in columns])
    products = Interval.around(c for _, c in terms)[None][np.zeros(cells, int)]
    for position in range(max((len(powers) for powers, _ in terms), default=0)):
        longer = [t for t, (powers, _) in enumerate(terms) if position < len(powers)]
        factors = table[:, [columns[terms[t][0][position]] for t in longer]]
        products[:, longer] = products[:, longer] * factors
    counts = np.array([len(p) for p in polynomials])
    starts, sums = counts.cumsum() - counts, Interval(*np.zeros((2, cells, len(counts))))
    for count in set(counts) - {0}:
        alike = np.flatnonzero(counts == count)
        sums[:, alike] = products[:, starts[alike, None] + np.arange(count)].sum()
    return sums
