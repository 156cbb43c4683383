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
from outward.proved.algebra import Algebra, Law, quotient
from outward.proved.known import Missing
from outward.proved.lifted import Lifted
from outward.proved.scalars import Scalars
from outward.proved.wire import Request

Entry = tuple[int, int, int]  # zᵢ and zⱼ, which are −1 for the number 1, and qᵢⱼ


class Form(NamedTuple):
    subject: int
    entries: list[Entry]
    uses: dict[Law, Polynomial]
    opaque: Sequence[int]
    units: dict[int, float]
    curves: dict[int, int]  # nodes that vary with one other alone


def _first_pair(members: list[Monomial], monomial: Monomial) -> tuple[Monomial, Monomial]:
    """Where `quadratic` puts a monomial."""
    atoms = Counter(monomial)
    fitting = [member for member in members if all(k in atoms for k in member)]
    return next(
        (pair for pair in combinations_with_replacement(fitting, 2) if Counter(pair[0] + pair[1]) <= atoms), ((), ())
    )


class Forms:
    def __init__(self, obligation: Obligation, scalars: Scalars) -> None:
        self.obligation, self.scalars = obligation, scalars
        self.forms: list[Form] = []
        self.ignored: set[str] = set()

    def for_rule(self, rule: Any, rows: Array) -> list[list[int]]:
        """The numbers of the forms to try, for each row of the rule's hints; or for all, if there is one list."""
        require(all(weight >= 0 for _, weight in rule.multipliers), "a multiplier is negative")
        require(all(0 <= term < self.obligation.terms.size for term, _ in rule.multipliers), "there is no such term")
        if getattr(rule, "variables", ()):
            raise Missing("the hint `variables` of the rule `quadratic`, which learned models use")
        if getattr(rule, "power", 0) > 1:
            self.ignored.add("the hint `power` of the rule `quadratic`")
        if getattr(rule, "ellipsoid", None) is not None:
            self.ignored.add("the hint `ellipsoid` of the rule `squares`")
        forces = getattr(rule, "forces", None)
        if forces is not None:
            fits = forces.shape[1:] == (self.scalars.inputs,) and 0 <= rows.min() <= rows.max() < len(forces)
            require(fits, "forces: there must be a row for each step, and a column for each input")
        if not any(weight for _, weight in rule.multipliers):
            self.ignored.add(f"the rule `{rule.kind}` without a multiplier")
            return [[]]
        maker, sides = FormMaker(rule, self.obligation, self.scalars), [[]] if forces is None else forces.tolist()
        numbers: list[list[int]] = [[] for _ in sides]
        for make in [maker.lifted] * (rule.basis is None) + [maker.expanded]:
            try:
                made = make(sides)
            except InputError as error:
                self.ignored.add(f"a way to expand the terms of the rule `{rule.kind}` ({error})")
                continue
            for row, form in zip(numbers, made, strict=True):
                row.append(len(self.forms))
                self.forms.append(form)
        if maker.unbounded:
            self.ignored.add(f"the sectors of {', '.join(sorted(maker.unbounded))}")
        return numbers

    def write(self, out: Request) -> None:
        def polynomial(p: Polynomial) -> None:
            out.whole(len(p))
            for monomial in p:
                out.rational(p[monomial])
                out.wholes(monomial)

        def use(law: Law, multiplier: Polynomial) -> None:
            polynomial(multiplier)
            out.text(law.name)
            out.whole(bool(law.function))
            if law.function:
                out.text(law.function)
            out.each(law.arguments, polynomial)
            out.wholes(law.variables)

        def curve(result: int, argument: int) -> None:
            out.whole(result, argument)
            out.wholes(self.scalars.between(argument, result))

        out.whole(len(self.forms))
        for form in self.forms:
            out.whole(form.subject)
            out.each(form.entries, lambda entry: out.whole(*entry))
            out.each(form.uses.items(), lambda item: use(*item))
            out.wholes(form.opaque)
            out.wholes(needs := self.scalars.behind(q for _, _, q in form.entries))
            out.each([(k, form.curves[k]) for k in needs if k in form.curves], lambda pair: curve(*pair))
            out.wholes(list(form.units))
            out.floats(list(form.units.values()))


class FormMaker:
    """Reads one rule's hints into helper nodes."""

    def __init__(self, rule: Any, obligation: Obligation, scalars: Scalars) -> None:
        self.rule, self.scalars, self.is_squares = rule, scalars, rule.kind == "squares"
        self.obligation, self.unbounded = obligation, set[str]()
        self.graph, self.terms = obligation.terms.graph, scalars.of(obligation.terms).tolist()
        unknowns = rule.unknowns(obligation) if self.is_squares else list(obligation.unknowns)
        self.scope = {**obligation.scope, **{f"_u{i}": node for i, node in enumerate(unknowns)}}
        self.opaque = [k for node in unknowns for k in scalars.of(node).tolist()]
        # A strict term needs only a bound of 0, so it is the best subject.
        first, self.weight = max(rule.multipliers, key=lambda pair: (pair[1] > 0, obligation.strict[pair[0]]))
        self.subject, others = self.terms[first], list(rule.multipliers)
        others.remove((first, self.weight))
        # A multiplier or a square is a member of its entry, so that it needs no bounds.
        self.rest = [self._entry(-1, -1, self._negated(self.terms[term]), weight) for term, weight in others]
        equations = [*obligation.equations, *obligation.noise_equations]
        for number, text in rule.equations if self.is_squares else enumerate(rule.equations):
            require(0 <= number < len(equations), "there is no such equation")
            self.rest.append(self._entry(self._formula(text), -1, scalars.one(equations[number]), Fraction(-1)))
        for squares in rule.squares if self.is_squares else ():
            self.rest += self._squares(squares)
        if not self.is_squares:
            self.rest.append(self._entry(-1, -1, self._formula(rule.rest)))
        self.basis = None if rule.basis is None else list(map(self._formula, rule.basis))

    def _formula(self, text: str) -> int:
        with at("a hint"):
            return self.scalars.one(parse_formula(text, self.graph, self.scope))

    def _entry(self, y: int, z: int, q: int, multiplier: Fraction = Fraction(1)) -> Entry:
        return y, z, self.scalars.affine([(q, multiplier / self.weight)])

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
        products = [(-1, algebra.product(algebra.of(k) for k in entry if k >= 0)) for entry in entries]
        return algebra.add([(1, algebra.of(self.subject)), *products])

    def lifted(self, forces: list[list[float]]) -> list[Form]:
        """As `expanded`, with the kernel's own atoms for members. Each sector's fact joins the rest."""
        scalars, forms = self.scalars, []
        for row in forces:
            algebra = Algebra(scalars, self.rule.centre, self.opaque)
            lifted = Lifted(self.rule, self.obligation, algebra, self.unbounded)
            facts = [self._entry(-1, -1, *fact) for fact in lifted.facts()]
            entries = [*lifted.entries(row, 1 / self.weight), *self.rest, *facts, (-1, -1, self._sides(row))]
            algebra.record_zero(self._less(algebra, entries))
            forms.append(Form(self.subject, entries, algebra.laws_used(), self.opaque, lifted.units(), algebra.curves))
        return forms

    def expanded(self, forces: list[list[float]]) -> list[Form]:
        """One form for each row of multipliers on the cell's sides."""
        rule, scalars = self.rule, self.scalars
        algebra = Algebra(scalars, rule.centre, self.opaque)
        polynomial = self._less(algebra, self.rest)
        canonical = algebra.one_atom_for_each_value
        polynomial = algebra.rewritten(polynomial, canonical, *[algebra.waves_summed] * rule.angles)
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
            return algebra.monomial_node(monomial) if monomial else -1

        uses = algebra.laws_used()
        forms = []
        for row in forces:
            sides = self._sides(row)
            total = algebra.add([(1, polynomial), (-1, algebra.of(sides))])
            sorted_out: dict[tuple[int, int], dict[Monomial, int]] = defaultdict(dict)
            for monomial, numerator in total.numerators.items():
                y, z = place(monomial)
                sorted_out[member(y), member(z)][quotient(monomial, y + z)] = numerator
            entries = [(*pair, algebra.node(Polynomial.of(q, total.denominator))) for pair, q in sorted_out.items()]
            entries += [*self.rest, (-1, -1, sides)]
            measures = {member(monomial): unit for monomial, unit in units.items()}
            forms.append(Form(self.subject, entries, uses, self.opaque, measures, algebra.curves))
        return forms

    def _members(self, algebra: Algebra) -> tuple[list[Monomial], dict[Monomial, float]]:
        """The basis, and the units in which the rule measures it. Without one, the inputs that have a centre serve."""
        if self.basis is None:
            count = min(len(self.rule.centre), self.scalars.inputs) or self.scalars.inputs
            return [max(algebra.of(i)) for i in range(count)], {}
        members = [max(algebra.of(k), default=()) for k in self.basis]
        if getattr(self.rule, "units", None) is not None:
            return members, dict(zip(dict.fromkeys([(), *members]), self.rule.units.ravel().tolist(), strict=False))
        return members, {}
