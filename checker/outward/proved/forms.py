"""Turns the rules `quadratic` and `squares` into the forms of `proofs/coq/theories/Quadratic.v`. It is not trusted.

A form says that a term e equals Σ qᵢⱼ·zᵢ·zⱼ. The *rest* is what the hints show not to be negative: other terms,
squares, and multiples of equations. This expands e − rest, sorts its monomials by the basis z, and makes a helper node
of each qᵢⱼ. The parts of the rest are further entries.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

from outward.errors import InputError, at, require
from outward.kernel.arithmetic.polynomials import Monomial, Polynomial
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.formulas import parse_formula
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.squares.matrices import Basis
from outward.proved.algebra import Algebra, Rule, quotient
from outward.proved.ellipsoids import Ellipsoid
from outward.proved.helpers import NO_MEMBER, Entry, Form, Helpers, Script, between
from outward.proved.known import Missing
from outward.proved.lifted import Lifted
from outward.proved.wire import Request


class Attempt(NamedTuple):
    """`usage` in driver/hints.ml. With no form, only a script that shows the cell to be empty can close it."""

    script: Script
    form: int | None
    units: dict[int, float]
    curves: dict[int, int]

    def write(self, out: Request) -> None:
        scalars = self.script.helpers.scalars
        out.wholes(self.script.steps)
        out.whole(len(curves := [k for k in self.script.steps if k in self.curves]))
        for k in curves:
            out.whole(k, self.curves[k])
            out.wholes(between(scalars, self.curves[k], k))
        out.whole(-1 if self.form is None else self.form)
        out.wholes(list(self.units))
        out.floats(list(self.units.values()))


def _first_pair(members: list[Monomial], monomial: Monomial) -> tuple[Monomial, Monomial]:
    """Where `quadratic` puts a monomial."""
    atoms = Counter(monomial)
    fitting = [member for member in members if all(k in atoms for k in member)]
    return next(
        (pair for pair in combinations_with_replacement(fitting, 2) if Counter(pair[0] + pair[1]) <= atoms), ((), ())
    )


def attempts_of(rule: Any, rows: Array, obligation: Obligation, helpers: Helpers) -> list[list[Attempt]]:
    """What to try, for each row of the rule's hints; or for all, if there is one list."""
    named = [term for term, _ in rule.multipliers] + [getattr(rule, "ellipsoid", None) or 0]
    require(all(weight >= 0 for _, weight in rule.multipliers), "a multiplier is negative")
    require(all(0 <= term < obligation.terms.size for term in named), "there is no such term")
    if getattr(rule, "variables", ()):
        raise Missing("the hint `variables` of the rule `quadratic`, which learned models use")
    forces = getattr(rule, "forces", None)
    if forces is not None:
        fits = forces.shape[1:] == (helpers.scalars.inputs,) and 0 <= rows.min() <= rows.max() < len(forces)
        require(fits, "forces: there must be a row for each step, and a column for each input")
    maker = FormMaker(rule, obligation, helpers)
    make = maker.lifted if rule.basis is None else maker.expanded
    try:
        if maker.subject is None:
            return [[maker.attempt(Algebra(helpers, rule.centre, ()))]]
        return [[attempt] for attempt in make([[]] if forces is None else forces.tolist())]
    except InputError as error:
        helpers.ignored.add(f"a way to expand the terms of the rule `{rule.kind}` ({error})")
        return [[]]


class FormMaker:
    """Reads one rule's hints into helper nodes."""

    def __init__(self, rule: Any, obligation: Obligation, helpers: Helpers) -> None:
        self.rule, self.obligation, self.helpers = rule, obligation, helpers
        self.scalars, self.is_squares = (scalars := helpers.scalars), rule.kind == "squares"
        self.graph, self.terms = obligation.terms.graph, scalars.of(obligation.terms).tolist()
        unknowns = rule.unknowns(obligation) if self.is_squares else list(obligation.unknowns)
        self.scope = {**obligation.scope, **{f"_u{i}": node for i, node in enumerate(unknowns)}}
        self.opaque = [k for node in unknowns for k in scalars.of(node).tolist()]
        self.subject, self.weight, others = self._subject()
        # A multiplier or a square is a member of its entry, so that it needs no bounds.
        self.rest = [self._plain(self._negated(self.terms[term]), weight) for term, weight in others]
        equations = [*obligation.equations, *obligation.noise_equations]
        for number, text in rule.equations if self.is_squares else enumerate(rule.equations):
            require(0 <= number < len(equations), "there is no such equation")
            self.rest.append(self._entry(self._formula(text), NO_MEMBER, scalars.one(equations[number]), Fraction(-1)))
        for squares in rule.squares if self.is_squares else ():
            self.rest += self._squares(squares)
        if not self.is_squares:
            self.rest.append(self._plain(self._formula(rule.rest)))
        self.basis = None if rule.basis is None else list(map(self._formula, rule.basis))

    def _subject(self) -> tuple[int | None, Fraction, list[tuple[int, Fraction]]]:
        """The variable that the form bounds, its multiplier, and the other terms.

        A strict term needs only a bound of 0, so it is the best subject. With no term, the subject is the number 0,
        and a form that puts it above 0 shows that the cell is empty.
        """
        used = [pair for pair in self.rule.multipliers if pair[1]]
        if not used:
            is_bare = self.is_squares and self.rule.sectors is None and not self.rule.squares
            return None if is_bare else self.scalars.affine([]), Fraction(1), []
        (first, weight), *others = sorted(used, key=lambda pair: not self.obligation.strict[pair[0]])
        return self.terms[first], weight, others

    def attempt(self, algebra: Algebra, form: Form | None = None, units: dict[int, float] | None = None) -> Attempt:
        script = Script(self.helpers)
        if (term := getattr(self.rule, "ellipsoid", None)) is not None:
            try:
                Ellipsoid(self.terms[term], algebra, self.helpers).start(script, algebra.operands)
            except InputError as error:
                self.helpers.ignored.add(f"a use for the hint `ellipsoid` ({error})")
        for k, forms in algebra.narrowing.items():
            script.narrowing[k] += forms
        script.use(number for k, forms in algebra.narrowing.items() if k < self.scalars.inputs for number in forms)
        if form is None:
            return Attempt(script, None, {}, {})
        script.enclose(q for _, _, q in form.entries)
        number = self.helpers.form(form)
        if form.subject in self.terms:
            return Attempt(script, number, units or {}, algebra.curves)
        return Attempt(script.use([number]), None, {}, {})

    def _formula(self, text: str) -> int:
        with at("a hint"):
            return self.scalars.one(parse_formula(text, self.graph, self.scope))

    def _entry(self, y: int, z: int, q: int, multiplier: Fraction = Fraction(1)) -> Entry:
        return y, z, self.scalars.affine([(q, multiplier / self.weight)])

    def _plain(self, q: int, multiplier: Fraction = Fraction(1)) -> Entry:
        return self._entry(NO_MEMBER, NO_MEMBER, q, multiplier)

    def _negated(self, k: int) -> int:
        return self.scalars.affine([(k, -1)])

    def _squares(self, squares: Any) -> list[Entry]:
        scalars, members = self.scalars, list(map(self._formula, squares.members))
        require(squares.factor.shape[1:] == (len(members),), "a factor needs one column for each member")
        require(squares.term is None or 0 <= squares.term < len(self.terms), "there is no such term")
        rows = [
            scalars.affine((k, w) for k, w in zip(members, row, strict=True) if w) for row in squares.factor.tolist()
        ]
        weight = self._formula(squares.weight)
        if squares.term is not None:
            weight = scalars.product(self._negated(self.terms[squares.term]), weight)
        return [self._entry(row, row, weight) for row in rows]

    def _sides(self, forces: list[float]) -> int:
        return self.scalars.affine((i, -Fraction(force) / self.weight) for i, force in enumerate(forces) if force)

    def _less(self, algebra: Algebra, entries: list[Entry]) -> Polynomial:
        """The subject less the entries, expanded."""
        assert self.subject is not None
        products = [(-1, algebra.product(algebra.of(k) for k in entry if k != NO_MEMBER)) for entry in entries]
        return algebra.add([(1, algebra.of(self.subject)), *products])

    def _form(self, entries: list[Entry], algebra: Algebra, opaque: Sequence[int] = ()) -> Form:
        assert self.subject is not None
        return Form(self.subject, entries, algebra.laws_used(), [*self.opaque, *opaque])

    def lifted(self, forces: list[list[float]]) -> list[Attempt]:
        """As `expanded`, with the kernel's own atoms for members. Each sector's fact joins the rest."""
        attempts = []
        for row in forces:
            algebra = Algebra(self.helpers, self.rule.centre, self.opaque)
            lifted = Lifted(self.rule, self.obligation, algebra)
            facts = [self._plain(*fact) for fact in lifted.facts()]
            entries = [
                *lifted.entries(row, 1 / self.weight),
                *self.rest,
                *facts,
                (NO_MEMBER, NO_MEMBER, self._sides(row)),
            ]
            algebra.record_zero(self._less(algebra, entries), algebra.one_atom_for_each_value)
            attempts.append(self.attempt(algebra, self._form(entries, algebra), lifted.units()))
        return attempts

    def expanded(self, forces: list[list[float]]) -> list[Attempt]:
        """One form for each row of multipliers on the cell's sides."""
        rule, kept = self.rule, list[int]()
        algebra = Algebra(self.helpers, rule.centre, self.opaque)
        rewritings: list[Rule] = [algebra.one_atom_for_each_value, *[algebra.waves_summed] * rule.angles]
        if getattr(rule, "power", 0) > 1:
            read = [self.subject or 0, *(q for _, _, q in self.rest), *(self.basis or ())]
            kept, unfolded = algebra.keep_powers(read, rule.power)
            rewritings.append(unfolded)
        polynomial = algebra.rewritten(self._less(algebra, self.rest), *rewritings)
        members, units = self._members(algebra)
        basis = Basis(members, algebra)
        if self.is_squares:
            # A term that lacks one or two factors from the basis takes them from its functions' arguments.
            parts = [polynomial.without([m for m in polynomial if basis.missing(m) != order]) for order in range(3)]
            polynomial = algebra.add([(1, parts[0]), *((1, algebra.to_order(parts[n], n)) for n in (1, 2))])

        def place(monomial: Monomial) -> tuple[Monomial, Monomial]:
            if not self.is_squares:
                return _first_pair(members, monomial)
            i, j, _ = basis.factored(monomial)
            return basis.members[i], basis.members[j]

        def member(monomial: Monomial) -> int:
            return algebra.monomial_node(monomial) if monomial else NO_MEMBER

        attempts = []
        for row in forces:
            sides = self._sides(row)
            total = algebra.add([(1, polynomial), (-1, algebra.of(sides))])
            sorted_out: dict[tuple[int, int], dict[Monomial, int]] = defaultdict(dict)
            for monomial, numerator in total.numerators.items():
                y, z = place(monomial)
                sorted_out[member(y), member(z)][quotient(monomial, y + z)] = numerator
            entries = [(*pair, algebra.node(Polynomial.of(q, total.denominator))) for pair, q in sorted_out.items()]
            entries += [*self.rest, (NO_MEMBER, NO_MEMBER, sides)]
            measures = {member(monomial): unit for monomial, unit in units.items()}
            attempts.append(self.attempt(algebra, self._form(entries, algebra, kept), measures))
        return attempts

    def _members(self, algebra: Algebra) -> tuple[list[Monomial], dict[Monomial, float]]:
        """The basis, and the units in which the rule measures it."""
        members = [max(algebra.of(k), default=()) for k in self.basis or ()]
        if getattr(self.rule, "units", None) is not None:
            return members, dict(zip(dict.fromkeys([(), *members]), self.rule.units.ravel().tolist(), strict=False))
        return members, {}
