"""Turns the rules `quadratic` and `squares` into the forms of `proofs/coq/theories/Quadratic.v`. It is not trusted.

A form says that a term e equals Σ qᵢⱼ·zᵢ·zⱼ. The *rest* is what the hints show not to be negative: other terms,
squares, and multiples of equations. This expands e − rest, sorts its monomials by the basis z, and makes a helper node
of each qᵢⱼ. The rest joins the entry of 1·1. Each use of an identity between functions is recorded, to be verified.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import partial, reduce
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

from outward.errors import InputError, at, require
from outward.kernel.arithmetic.polynomials import ONE, Monomial, Polynomial, Ring
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.formulas import parse_formula
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.squares.matrices import Basis
from outward.proved.scalars import Affine, Apply, Missing, Product, Scalars
from outward.proved.wire import Request

HALF = Fraction(1, 2)
AT_ZERO = {"sin": 0, "tanh": 0, "cos": 1, "exp": 1}
PARTIAL = ("reciprocal", "sqrt", "log")
WAVES = ("sin", "cos")


class Law(NamedTuple):
    name: str
    arguments: tuple[Polynomial, ...]
    variables: tuple[int, ...]
    function: str = ""


class Rewrite(NamedTuple):
    """The law says that the product of `old` is `new`."""

    old: Monomial
    new: Polynomial
    law: Law


class Form(NamedTuple):
    subject: int
    entries: list[tuple[int, int, int]]  # zᵢ and zⱼ, which are −1 for the number 1, and qᵢⱼ
    uses: dict[Law, Polynomial]
    opaque: Sequence[int]
    units: dict[int, float]


class Algebra(Ring):
    """Polynomials in atoms: the inputs less a centre, and the nodes that are opaque or are no polynomials."""

    def __init__(self, scalars: Scalars, centre: Sequence[Fraction], opaque: Iterable[int]) -> None:
        super().__init__()
        self.scalars = scalars
        self.expanded = {k: Polynomial.variable(k) for k in [*range(scalars.inputs), *opaque]}
        for i, x in enumerate(centre[: scalars.inputs]):
            if x:
                self.expanded[i] = self.add([(1, Polynomial.variable(scalars.affine([(i, 1)], -x))), (x, ONE)])
        self.calls: dict[tuple[str, Polynomial], int] = {}
        self.uses: dict[Law, list[tuple[Fraction, Polynomial]]] = defaultdict(list)

    def of(self, target: int) -> Polynomial:
        waiting = [target]
        while waiting:
            node = self.scalars[k := waiting[-1]]
            expands = isinstance(node, Affine | Product) or (isinstance(node, Apply) and node.function == "power")
            if k in self.expanded or node is None or not expands:
                self.expanded.setdefault(waiting.pop(), Polynomial.variable(k))
            elif unseen := [int(a) for a in node.operands if a not in self.expanded]:
                waiting += unseen
            elif isinstance(node, Affine):
                parts = [(Fraction(w), self.expanded[a]) for a, w in zip(node.operands, node.weights, strict=True)]
                self.expanded[k] = self.add([*parts, (Fraction(node.bias), ONE)])
            else:
                factors = [self.expanded[a] for a in node.operands]
                self.expanded[k] = self.product(factors * (node.exponent if isinstance(node, Apply) else 1))
        return self.expanded[target]

    def monomial_node(self, monomial: Monomial) -> int:
        scalars = self.scalars
        powers = [k if n == 1 else scalars.once(Apply((k,), "power", n)) for k, n in Counter(monomial).items()]
        return reduce(scalars.product, powers)

    def node(self, polynomial: Polynomial) -> int:
        return self.scalars.affine([(self.monomial_node(m), polynomial[m]) for m in polynomial if m], polynomial[()])

    def call(self, function: str, argument: Polynomial) -> int:
        if (function, argument) not in self.calls:
            self.calls[function, argument] = self.scalars.once(Apply((self.node(argument),), function))
        return self.calls[function, argument]

    def called(self, k: int) -> tuple[str, Polynomial]:
        """The function of an atom, and its argument; no name if the laws do not apply to it."""
        node = self.scalars[k]
        if isinstance(node, Apply) and node.function not in (*PARTIAL, "power", "sinc", "sine tail"):
            return node.function, self.of(node.operands[0])
        return "", ONE

    def rewritten(self, polynomial: Polynomial, *rules: Callable[[Monomial], Rewrite | None]) -> Polynomial:
        """Applies the first rule that fits to each term, until none does."""
        done = []
        while polynomial:
            cofactors: dict[Rewrite | None, dict[Monomial, int]] = defaultdict(dict)
            for monomial, numerator in polynomial.numerators.items():
                rewrite = next(filter(None, (rule(monomial) for rule in rules)), None)
                cofactors[rewrite][_quotient(monomial, rewrite.old if rewrite else ())] = numerator
            scale, changed = Fraction(1, polynomial.denominator), []
            for rewrite, terms in cofactors.items():
                if rewrite is None:
                    done.append((scale, Polynomial(terms)))
                else:
                    self.uses[rewrite.law].append((scale, Polynomial(terms)))
                    changed.append((scale, self.multiply(Polynomial(terms), rewrite.new)))
            polynomial = self.add(changed)
        return self.add(done)

    def _terms(self, *terms: tuple[Fraction | int, Monomial]) -> Polynomial:
        return self.add((weight, Polynomial({tuple(sorted(monomial)): 1})) for weight, monomial in terms)

    # The rules.

    def one_atom_for_each_value(self, monomial: Monomial) -> Rewrite | None:
        for k in monomial:
            name, u = self.called(k)
            if name in AT_ZERO and not u:
                return Rewrite((k,), Polynomial.constant(AT_ZERO[name]), Law("at zero", (), (k,), name))
            if name in WAVES and u[max(u)] < 0:
                mirror = self.call(name, self.add([(-1, u)]))
                new = self._terms((1 if name == "cos" else -1, (mirror,)))
                return Rewrite((k,), new, Law(f"{name} mirror", (u,), (k, mirror)))
            if name and (first := self.calls.setdefault((name, u), k)) != k:
                return Rewrite((k,), Polynomial.variable(first), Law("same", (u,), (k, first), name))
            if name == "abs" and monomial.count(k) > 1:
                return Rewrite((k, k), self.multiply(u, u), Law("abs squared", (u,), (k,)))
        return None

    def waves_summed(self, monomial: Monomial) -> Rewrite | None:
        waves = sorted((k for k in monomial if self.called(k)[0] in WAVES), key=lambda k: self.called(k)[0] == "cos")
        if len(waves) < 2:
            return None
        (f, a), (g, b) = map(self.called, waves[:2])
        minus, plus = (self.call("cos" if f == g else "sin", self.add([(1, a), (sign, b)])) for sign in (-1, 1))
        new = self._terms((HALF, (minus,)), (-HALF if g == "sin" else HALF, (plus,)))
        return Rewrite(tuple(waves[:2]), new, Law(f"{f} {g}", (a, b), (*waves[:2], minus, plus)))

    def taylor_form(self, order: int, monomial: Monomial) -> Rewrite | None:
        """Brings out the argument as a factor: sin d = sinc(d)·d, and cos d = 1 − (sinc(d/2)·d)²/2.

        To the second order, sin d = d − tail(d)·d³/6.
        """
        for k in monomial:
            name, u = self.called(k)
            if name not in WAVES or not (d := u.without([()])):
                continue
            if start := Polynomial.constant(u[()]):
                sa, ca, sb, cb = parts = [self.call(f, angle) for angle in (start, d) for f in WAVES]
                new = self._terms(
                    *([(1, (sa, cb)), (1, (ca, sb))] if name == "sin" else [(1, (ca, cb)), (-1, (sa, sb))])
                )
                return Rewrite((k,), new, Law(f"{name} sum", (start, d), (k, *parts)))
            if name == "sin" and order == 2:
                cubic = self.product([Polynomial.variable(tail := self.call("sine tail", d)), d, d, d])
                return Rewrite((k,), self.add([(1, d), (Fraction(-1, 6), cubic)]), Law("sin cubic", (d,), (k, tail)))
            sinc = self.call("sinc", d if name == "sin" else self.add([(HALF, d)]))
            chord = self.multiply(Polynomial.variable(sinc), d)
            if name == "sin":
                return Rewrite((k,), chord, Law("sin chord", (d,), (k, sinc)))
            return Rewrite(
                (k,), self.add([(1, ONE), (-HALF, self.multiply(chord, chord))]), Law("cos curve", (d,), (k, sinc))
            )
        return None


def _quotient(monomial: Monomial, divisor: Monomial) -> Monomial:
    left = list(monomial)
    for k in divisor:
        left.remove(k)
    return tuple(left)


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
        for hint in ("power", "sectors", "ellipsoid"):
            if getattr(rule, hint, None) is not None and (hint != "power" or rule.power > 1):
                self.ignored.add(f"the hint `{hint}` of the rule `{rule.kind}`")
        if rule.basis is None:
            self.ignored.add("the rule `squares` without a basis")
        forces = getattr(rule, "forces", None)
        if forces is not None:
            fits = forces.shape[1:] == (self.scalars.inputs,) and 0 <= rows.min() <= rows.max() < len(forces)
            require(fits, "forces: there must be a row for each step, and a column for each input")
        if not any(weight for _, weight in rule.multipliers):
            self.ignored.add(f"the rule `{rule.kind}` without a multiplier")
            return [[]]
        maker = FormMaker(rule, self.obligation, self.scalars)
        try:
            made = maker.forms([[]] if forces is None else forces.tolist())
        except InputError:  # a limit of the expansion
            self.ignored.add(f"room to multiply out the terms of the rule `{rule.kind}`")
            return [[]]
        self.forms += made
        return [[number] for number in range(len(self.forms) - len(made), len(self.forms))]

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

        out.whole(len(self.forms))
        for form in self.forms:
            out.whole(form.subject)
            out.each(form.entries, lambda entry: out.whole(*entry))
            out.each(form.uses.items(), lambda item: use(*item))
            out.wholes(form.opaque)
            out.wholes(self.scalars.behind(q for _, _, q in form.entries))
            out.wholes(list(form.units))
            out.floats(list(form.units.values()))


class FormMaker:
    """Reads one rule's hints into helper nodes."""

    def __init__(self, rule: Any, obligation: Obligation, scalars: Scalars) -> None:
        self.rule, self.scalars, self.is_squares = rule, scalars, rule.kind == "squares"
        self.graph, self.terms = obligation.terms.graph, scalars.of(obligation.terms).tolist()
        unknowns = list(obligation.unknowns)
        if self.is_squares:
            unknowns = [*unknowns, *obligation.noise_unknowns] if rule.equations else []
        self.scope = {**obligation.scope, **{f"_u{i}": node for i, node in enumerate(unknowns)}}
        self.opaque = [k for node in unknowns for k in scalars.of(node).tolist()]
        # A strict term needs only a bound of 0, so it is the best subject.
        first, self.weight = max(rule.multipliers, key=lambda pair: (pair[1] > 0, obligation.strict[pair[0]]))
        self.subject, others = self.terms[first], list(rule.multipliers)
        others.remove((first, self.weight))
        self.rest = [(self._negated(self.terms[term]), weight) for term, weight in others]
        equations = [*obligation.equations, *obligation.noise_equations]
        for number, text in rule.equations if self.is_squares else enumerate(rule.equations):
            require(0 <= number < len(equations), "there is no such equation")
            self.rest.append((scalars.product(self._formula(text), scalars.one(equations[number])), Fraction(-1)))
        parts = map(self._squares, rule.squares) if self.is_squares else [self._formula(rule.rest)]
        self.rest += [(part, Fraction(1)) for part in parts]
        self.basis = None if rule.basis is None else list(map(self._formula, rule.basis))

    def _formula(self, text: str) -> int:
        with at("a hint"):
            return self.scalars.one(parse_formula(text, self.graph, self.scope))

    def _negated(self, k: int) -> int:
        return self.scalars.affine([(k, -1)])

    def _squares(self, squares: Any) -> int:
        scalars, members = self.scalars, list(map(self._formula, squares.members))
        require(squares.factor.shape[1:] == (len(members),), "a factor needs one column for each member")
        require(squares.term is None or 0 <= squares.term < len(self.terms), "there is no such term")
        rows = [
            scalars.affine((k, w) for k, w in zip(members, row, strict=True) if w) for row in squares.factor.tolist()
        ]
        total = scalars.affine((scalars.once(Apply((row,), "power", 2)), 1) for row in rows)
        total = scalars.product(self._formula(squares.weight), total)
        return total if squares.term is None else scalars.product(self._negated(self.terms[squares.term]), total)

    def forms(self, forces: list[list[float]]) -> list[Form]:
        """One for each row of multipliers on the cell's sides."""
        rule, scalars = self.rule, self.scalars
        algebra = Algebra(scalars, rule.centre, self.opaque)
        rest = scalars.affine((k, weight / self.weight) for k, weight in self.rest)
        polynomial = algebra.add([(1, algebra.of(self.subject)), (-1, algebra.of(rest))])
        canonical = algebra.one_atom_for_each_value
        polynomial = algebra.rewritten(polynomial, canonical, *[algebra.waves_summed] * rule.angles)
        members, units = self._members(algebra)
        basis = Basis(members, algebra)
        if self.is_squares:
            # A term that lacks one or two factors from the basis takes them from its functions' arguments.
            parts = [polynomial.without([m for m in polynomial if basis.missing(m) != order]) for order in range(3)]
            for order in (1, 2):
                parts[order] = algebra.rewritten(parts[order], canonical, partial(algebra.taylor_form, order))
            polynomial = algebra.add((1, part) for part in parts)

        def place(monomial: Monomial) -> tuple[Monomial, Monomial]:
            if not self.is_squares:
                return _first_pair(members, monomial)
            i, j, _ = basis.factored(monomial)
            return basis.members[i], basis.members[j]

        def member(monomial: Monomial) -> int:
            return algebra.monomial_node(monomial) if monomial else -1

        uses = {law: algebra.add(parts) for law, parts in algebra.uses.items()}
        forms = []
        for row in forces:
            sides = scalars.affine((i, -Fraction(force) / self.weight) for i, force in enumerate(row) if force)
            total, sorted_out = algebra.add([(1, polynomial), (-1, algebra.of(sides))]), defaultdict(dict)
            for monomial, numerator in total.numerators.items():
                y, z = place(monomial)
                sorted_out[member(y), member(z)][_quotient(monomial, y + z)] = numerator
            entries = [(*pair, algebra.node(Polynomial.of(q, total.denominator))) for pair, q in sorted_out.items()]
            entries += [(-1, -1, rest), (-1, -1, sides)]
            forms.append(Form(self.subject, entries, uses, self.opaque, {member(m): u for m, u in units.items()}))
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
