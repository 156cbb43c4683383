"""The sums-of-squares rule, for many dimensions and for equality (lemma `squares`).

At a point that meets an alternative, each term e is at most 0, and so is each fact g; each equation h is 0. So

    p = Σ λ·e + Σ μ·h + Σ τ·g − Σ weight·‖Lz‖²

is at most 0 there, whatever the hints are. The rule expands p exactly and writes it as zᵀQz. If Q is positive
semidefinite throughout the cell with room to spare, p is above 0, and there is no such point.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

import numpy as np

from outward.errors import at, require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.polynomials import ONE, Monomial, Polynomial, PolynomialBounds
from outward.kernel.arithmetic.rounding import Array, down
from outward.kernel.graph.formulas import parse_formula
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.cells import Cells, Space
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.rules import Floats, Integers, Outcome, batches, goals_with
from outward.kernel.proof.rules.hints import hint_rows
from outward.kernel.proof.squares.expansion import Lifting, RingExpansion
from outward.kernel.proof.squares.identities import with_taylor_forms, with_waves_summed
from outward.kernel.proof.squares.matrices import Basis, Ellipsoid, QuadraticForm, semidefinite_slack
from outward.kernel.proof.squares.ranges import Ranges, SectorBounds, carriers
from outward.kernel.proof.squares.sweep import SweptLifting, bernstein

MAX_BASIS = 2048
MAX_INPUTS = 2048  # the ranges and the ellipsoid hold square matrices of that order
MAX_ATOMS = 2**17
BATCH_ELEMENTS = 2**20


@dataclass(frozen=True, eq=False)
class Squares:
    """weight·‖factor·members‖², times −e if a term is named. The weight must not be negative on the cell."""

    members: tuple[str, ...]
    factor: Floats  # (rows, members)
    weight: str = "1"
    term: int | None = None


@dataclass(frozen=True, eq=False)
class Sectors:
    """Facts (w − low·d)(w − high·d) ≤ 0, each for one sector of one variable w. The checker verifies each one."""

    variables: Integers
    numbers: Integers  # which of the variable's sectors
    low: Floats
    high: Floats
    multipliers: Floats  # τ


@dataclass(frozen=True, eq=False)
class SquaresRule:
    kind: ClassVar = "squares"
    multipliers: tuple[tuple[int, Fraction], ...]  # (term, λ)
    centre: tuple[Fraction, ...] = ()
    basis: tuple[str, ...] | None = None  # products of variables. Without one, the terms are lifted
    equations: tuple[tuple[int, str], ...] = ()  # (equation, μ)
    squares: tuple[Squares, ...] = ()
    sectors: Sectors | None = None
    ellipsoid: int | None = None  # a term that is a convex quadratic: ranges are taken where it is met
    angles: bool = False  # whether products of sines and cosines become sums
    units: Floats | None = None  # of 1 and the basis, in which Q's uncertainty is charged to its diagonal
    forces: Floats | None = None  # (rows, inputs): ν for the side ν·(x − hi) if ν > 0, or else ν·(x − lo)
    sweep: int | None = None  # an input in [0, 1]: each Bernstein coefficient of p in it gets a Q of its own

    def apply(self, space: Space, cells: Cells, rows: Array) -> Outcome:
        form = space.memo.remembered(self, lambda: SquaresForm(self, Combination(self, space.obligation)))
        goals = space.goals(cells)
        slack = np.zeros(len(goals))
        for part in batches(len(goals), BATCH_ELEMENTS // form.size):
            forces = None if self.forces is None else hint_rows(self.forces, rows[part], (space.inputs,), "forces")
            slack[part] = form.slack(space, cells.take(part), forces)
        uses_only_goal = goals_with(self.terms_used(), goals)
        return Outcome((slack >= 0)[:, None] & uses_only_goal, np.where(uses_only_goal, slack[:, None], -np.inf))

    def unknowns(self, obligation: Obligation) -> list[Node]:
        """The nodes that stay atoms. The noise's are multiplied out, unless one of its own equations is used."""
        if not self.equations:
            return []
        of_noise = any(number >= len(obligation.equations) for number, _ in self.equations)
        return [*obligation.unknowns, *(obligation.noise_unknowns if of_noise else ())]

    def terms_used(self) -> list[int]:
        named = [*(term for term, _ in self.multipliers), *(each.term for each in self.squares), self.ellipsoid]
        return [term for term in named if term is not None]


class Combination:
    """The parts of p, as polynomials of one expansion. The terms come first, so hints do not change their atoms."""

    def __init__(self, rule: SquaresRule, obligation: Obligation) -> None:
        self.rule, self.obligation, graph = rule, obligation, obligation.terms.graph
        require(graph.input.size < MAX_INPUTS, f"sums of squares are for fewer than {MAX_INPUTS} inputs")
        require(all(0 <= term < obligation.terms.size for term in rule.terms_used()), "there is no such term")
        # The equations hold where every node is defined, and so an obligation of definedness lists none.
        self.equations = [*obligation.equations, *obligation.noise_equations]
        require(all(0 <= number < len(self.equations) for number, _ in rule.equations), "there is no such equation")
        self.unknowns = rule.unknowns(obligation)
        self.expansion = self._new_expansion()
        self.scope = {**obligation.scope, **{f"_u{i}": node for i, node in enumerate(self.unknowns)}}
        with graph.scratch():
            self.terms = {term: self._outer(graph.gather(obligation.terms, [term])) for term in rule.terms_used()}
            self.weights = [self._hint(each.weight) for each in rule.squares]
            members = [self._hint(text) for text in rule.basis or ()]
            parts = [(1, self._equation(number, text)) for number, text in rule.equations]
            parts += [(-1, self._squares(*pair)) for pair in zip(rule.squares, self.weights, strict=True)]
        require(all(len(member) == 1 for member in members), "a member of the basis is not a single product")
        self.basis = self._basis([next(iter(member)) for member in members])
        self._forms: dict[Polynomial, QuadraticForm] = {}
        self.hinted = self.expansion.add(parts)  # Σ μ·h − Σ weight·‖Lz‖²

    def _new_expansion(self) -> RingExpansion:
        rule, graph = self.rule, self.obligation.terms.graph
        if rule.sweep is None:
            return (Lifting if rule.basis is None else RingExpansion)(graph, rule.centre, self.unknowns)
        require(0 <= rule.sweep < graph.input.size, "sweep: there is no such input")
        lifting = SweptLifting(graph, rule.centre, self.unknowns, rule.sweep)
        require(rule.basis is None and not lifting.centre[rule.sweep], "sweep: give no basis, and centre it at 0")
        return lifting

    def _outer(self, node: Node) -> Polynomial:
        """A term. A lifting multiplies out only its outermost products."""
        expansion = self.expansion
        return (expansion.quadratic(node) if isinstance(expansion, Lifting) else expansion.of(node))[0]

    def _hint(self, text: str) -> Polynomial:
        with at("a hint"):
            return self.expansion.of(parse_formula(text, self.obligation.terms.graph, self.scope))[0]

    def _equation(self, number: int, multiplier: str) -> Polynomial:
        return self.expansion.multiply(self._hint(multiplier), self.expansion.of(self.equations[number])[0])

    def _squares(self, squares: Squares, weight: Polynomial) -> Polynomial:
        expansion, members = self.expansion, [self._hint(text) for text in squares.members]
        require(squares.factor.shape[1:] == (len(members),), "a factor needs one column for each member")
        expansion.spend(squares.factor.size)
        rows = (expansion.add(zip(row, members, strict=True)) for row in squares.factor.tolist())
        total = expansion.add((1, expansion.multiply(row, row)) for row in rows)
        below = ONE if squares.term is None else expansion.add([(-1, self.terms[squares.term])])
        return expansion.product([total, weight, below])

    def facts(self, sectors: Sectors) -> Polynomial:
        """Σ τ·(w − low·d)(w − high·d)."""
        expansion, columns = self.expansion, list(vars(sectors).values())
        same_length = all(column.ndim == 1 and column.shape == columns[0].shape for column in columns)
        require(same_length, "sectors: the lists differ in length")
        require((sectors.multipliers >= 0).all(), "a multiplier is negative")
        parts = []
        for variable, number, low, high, multiplier in zip(*(column.tolist() for column in columns), strict=True):
            require(0 <= variable < expansion.inputs + len(expansion.atoms), "there is no such variable")
            options = carriers(expansion.atoms.get(variable))
            require(0 <= number < len(options), "there is no such sector")
            w, d = Polynomial.variable(variable), options[number]
            parts.append((multiplier, expansion.product(expansion.add([(1, w), (-s, d)]) for s in (low, high))))
        return expansion.add(parts)

    def _basis(self, members: list[Monomial]) -> Basis:
        """A lifted rule has every variable in it, but for those that stand for the last digits of constants."""
        expansion = self.expansion
        if isinstance(expansion, Lifting):
            members = [(v,) for v in range(expansion.inputs + len(expansion.atoms)) if expansion.varies(v)]
        require(len(members) < MAX_BASIS, f"the basis has {MAX_BASIS} members or more")
        return Basis(members, expansion)

    def as_form(self, polynomial: Polynomial) -> QuadraticForm:
        """The polynomial as zᵀQz, after the identities that the rule asks for (lemma `rewriting`)."""
        if polynomial not in self._forms:
            rewritten = with_waves_summed(self.expansion, polynomial) if self.rule.angles else polynomial
            if self.rule.basis is not None:
                rewritten = with_taylor_forms(self.expansion, rewritten, self.basis.missing)
            require(len(self.expansion.atoms) <= MAX_ATOMS, f"the expansion has more than {MAX_ATOMS:,} atoms")
            self._forms[polynomial] = QuadraticForm(rewritten, self.basis)
        return self._forms[polynomial]

    def swept(self, polynomial: Polynomial) -> list[Polynomial]:
        """Polynomials between whose least and greatest it lies (lemma `sweep`). With no sweep, it is the only one."""
        return [polynomial] if self.rule.sweep is None else bernstein(self.expansion, polynomial, self.rule.sweep)

    def ellipsoid(self, polynomial: Polynomial) -> Ellipsoid:
        inputs = self.expansion.inputs
        require(all(v < inputs for v in polynomial.variables()), "the ellipsoid is not a polynomial in the inputs")
        return Ellipsoid(polynomial, inputs)


class SquaresForm:
    """All of a rule's work that does not depend on the cell."""

    def __init__(self, rule: SquaresRule, parts: Combination) -> None:
        require(all(weight >= 0 for _, weight in rule.multipliers), "a multiplier is negative")
        self.rule = rule
        self.strict = any(weight > 0 and parts.obligation.strict[term] for term, weight in rule.multipliers)
        expansion = parts.expansion
        total = [(weight, parts.terms[term]) for term, weight in rule.multipliers] + [(Fraction(1), parts.hinted)]
        total += [(Fraction(1), parts.facts(rule.sectors))] if rule.sectors else []
        self.basis, self.quadratics = parts.basis, [parts.as_form(p) for p in parts.swept(expansion.add(total))]
        usable = rule.units is None or (rule.units.shape == (len(self.basis),) and (rule.units > 0).all())
        require(usable, f"units: give {len(self.basis)} positive numbers")
        self.weights = PolynomialBounds(parts.weights)
        # A point that meets the ellipsoid's term lies in at least one of these.
        inequalities = [] if rule.ellipsoid is None else parts.swept(parts.terms[rule.ellipsoid])
        self.ellipsoids = [parts.ellipsoid(polynomial) for polynomial in inequalities]
        in_sectors = rule.sectors.variables.tolist() if rule.sectors else []
        entries = [self.weights, *(quadratic.entries for quadratic in self.quadratics)]
        self.ranges = Ranges(expansion, set(in_sectors).union(*(each.variables() for each in entries)))
        self.centre = Interval.around(expansion.centre)
        self.size = len(self.basis) ** 2 + sum(each.size for each in entries) + self.ranges.size

    def slack(self, space: Space, cells: Cells, forces: Array | None) -> Array:
        """For each cell, a number that is at least 0 only if no point of it meets the terms that the rule uses."""
        inputs = Interval(cells.lo, cells.hi)[:, : space.inputs] - self.centre
        slack = np.full(len(inputs.lo), np.inf)  # it stays so on a cell that misses the ellipsoid
        rest, radii = np.arange(len(slack)), None
        if self.ellipsoids:
            radii = np.max([each.radii(self.ranges.directions, inputs) for each in self.ellipsoids], 0)  # NaN if any is
            rest = np.flatnonzero(~(abs(inputs).lo > radii[:, : space.inputs]).any(1))
            radii = radii[rest]
        if len(rest):
            bounds = self.ranges.on(inputs[rest], space.known(cells.take(rest)), radii)
            slack[rest] = self._least_slack(bounds, inputs[rest], None if forces is None else forces[rest])
        if (swept := self.rule.sweep) is not None:
            slack[~((cells.lo[:, swept] >= 0) & (cells.hi[:, swept] <= 1))] = np.nan
        return slack

    def _least_slack(self, bounds: SectorBounds, inputs: Interval, forces: Array | None) -> Array:
        """At least 0 only where every Q is semidefinite. It is NaN if any of theirs is."""
        slacks = []
        for quadratic in self.quadratics:
            matrices = self.matrices(quadratic, bounds)
            if forces is not None:
                self._add_sides(matrices, inputs, forces.astype(np.float64))
            if not self.strict:  # p must then be above 0, so a little of its constant is held back
                matrices[:, 0, 0] = Interval.of(down(matrices.lo[:, 0, 0]))
            slacks.append(semidefinite_slack(matrices, self.rule.units))
        return np.min(slacks, 0)

    def matrices(self, quadratic: QuadraticForm, bounds: SectorBounds) -> Interval:
        """Q for each cell. It is NaN where a weight may be negative, or a sector is not verified."""
        matrices = quadratic.on(bounds.values)
        valid = np.all(self.weights.on(bounds.values).lo >= 0, 1)
        if (sectors := self.rule.sectors) and len(sectors.variables):
            chosen = (slice(None), sectors.variables, sectors.numbers)
            slopes, carrier, error = bounds.slopes[chosen], bounds.carrier[chosen], bounds.error[chosen]
            low, high, multipliers = (a.astype(np.float64) for a in (sectors.low, sectors.high, sectors.multipliers))
            valid &= ((low <= slopes.lo) & (slopes.hi <= high)).all(1)
            # With w = s·d + e, a sector's product is at most e² + |e·d|·(high − low), and not 0.
            excess = (Interval.of(error) + Interval.of(carrier) * (Interval.of(high) - low)) * error
            matrices[:, 0, 0] = matrices[:, 0, 0] - (excess * multipliers).sum()
        return matrices.only(valid[:, None, None])

    def _add_sides(self, matrices: Interval, inputs: Interval, forces: Array) -> None:
        """Each ν·(x − end) is at most 0 on the cell."""
        used = np.flatnonzero(forces.any(0)).tolist()
        require(all((i,) in self.basis.places for i in used), "forces: an input is not in the basis")
        places = [self.basis.places[i,] for i in used]
        matrices[:, 0, places] = matrices[:, places, 0] = matrices[:, 0, places] + Interval.of(forces[:, used]) * 0.5
        matrices[:, 0, 0] = matrices[:, 0, 0] - (Interval.of(np.where(forces > 0, inputs.hi, inputs.lo)) * forces).sum()
