"""Expands scalar nodes into polynomials, and rewrites those by the laws of `proofs/coq/theories/Quadratic.v`.

It is not trusted. Each use of a law is recorded with its multiplier, and the proved checker verifies the identity.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cache, reduce
from typing import NamedTuple

from outward.errors import require
from outward.kernel.arithmetic.polynomials import ONE, Monomial, Polynomial, Ring
from outward.proved.helpers import Helpers, Law, Secant
from outward.proved.scalars import PARTIAL, Affine, Apply, Product, Scalar

HALF, SIXTH = Fraction(1, 2), Fraction(1, 6)
AT_ZERO = {"sin": 0, "atan": 0, "sinh": 0, "tanh": 0, "cos": 1, "cosh": 1, "exp": 1}
RATIONAL: dict[str, Callable[[Fraction], Fraction]] = {
    "reciprocal": lambda x: 1 / x,
    "relu": lambda x: max(x, Fraction(0)),
    "abs": abs,
}
WAVES = ("sin", "cos")


class Rewrite(NamedTuple):
    """The law says that the product of `old` is `new`."""

    old: Monomial
    new: Polynomial
    law: Law


Rule = Callable[[Monomial], Rewrite | None]


class WaveParts(NamedTuple):
    """Nodes with f(u₀ + d) = value + chord·d = value + slope·d + curvature·d²."""

    value: int
    slope: int
    chord: int
    curvature: int


class Algebra(Ring):
    """Polynomials in atoms: the inputs less a centre, and the nodes that are opaque or are no polynomials."""

    def __init__(self, helpers: Helpers, centre: Sequence[Fraction], opaque: Iterable[int]) -> None:
        super().__init__()
        self.helpers, self.scalars = helpers, (scalars := helpers.scalars)
        self.expanded = {k: Polynomial.variable(k) for k in [*range(scalars.inputs), *opaque]}
        for i, x in enumerate(centre[: scalars.inputs]):
            if x:
                shifted = scalars.affine([(i, 1)], -x)
                self.expanded[shifted] = Polynomial.variable(shifted)
                self.expanded[i] = self.add([(1, self.expanded[shifted]), (x, ONE)])
        self.curves: dict[int, int] = {}  # nodes that vary with one other alone
        self.operands: dict[int, Polynomial] = {}  # nodes whose range matters, in the atoms
        self.narrowing: dict[int, list[int]] = defaultdict(list)  # forms, by their subject
        self.at_points: dict[int, Rewrite] = {}  # functions with a rational value
        self.calls: dict[tuple[str, Polynomial], int] = {}
        self.uses: dict[Law, list[tuple[Fraction, Polynomial]]] = defaultdict(list)

    def expands(self, node: Scalar) -> bool:
        return isinstance(node, Affine | Product) or (isinstance(node, Apply) and node.function == "power")

    def of(self, target: int) -> Polynomial:
        waiting = [target]
        while waiting:
            node = self.scalars[k := waiting[-1]]
            if k in self.expanded or node is None or not self.expands(node):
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

    def operand(self, polynomial: Polynomial) -> int:
        self.operands[k := self.node(polynomial)] = polynomial
        return k

    def narrow(self, subject: int, value: int) -> None:
        """Has a variable take the bounds of an equal one."""
        earlier, self.uses = self.uses, defaultdict(list)
        self.record_zero(self._terms((1, (subject,)), (-1, (value,))), self.one_atom_for_each_value)
        self.narrowing[subject].append(self.helpers.equation(subject, value, self.laws_used()))
        self.uses = earlier

    def secant_from(self, k: int, start: Fraction) -> tuple[Secant, int]:
        """The secant from f(start) to the function's node; and a node for f(start), which is a number if it can be."""
        scalars, node = self.scalars, self.scalars[k]
        assert isinstance(node, Apply)
        name, anchor = node.function, scalars.once(node._replace(operands=(scalars.affine([], start),)))
        secant = self.helpers.secant(k, anchor)
        self.curves[secant.slope] = node.operands[0]
        if name in AT_ZERO and not start:
            return secant, scalars.affine([], AT_ZERO[name])
        if name not in RATIONAL or (name == "reciprocal" and not start):
            return secant, anchor
        value = Polynomial.constant(RATIONAL[name](start))
        law = Law("at point", (Polynomial.constant(start), value), (anchor,), name)
        self.at_points[anchor] = Rewrite((anchor,), value, law)
        return secant, self.node(value)

    def call(self, function: str, argument: Polynomial) -> int:
        if (function, argument) not in self.calls:
            self.calls[function, argument] = self.scalars.once(Apply((self.node(argument),), function))
        return self.calls[function, argument]

    def called(self, k: int) -> tuple[str, Polynomial]:
        """The function of an atom, and its argument; no name if the laws do not apply to it."""
        node = self.scalars[k]
        if isinstance(node, Apply) and node.function not in (*PARTIAL, "power"):
            return node.function, self.of(node.operands[0])
        return "", ONE

    def rewritten(self, polynomial: Polynomial, *rules: Rule) -> Polynomial:
        """Applies the first rule that fits to each term, until none does."""
        done = []
        while polynomial:
            cofactors: dict[Rewrite | None, dict[Monomial, int]] = defaultdict(dict)
            for monomial, numerator in polynomial.numerators.items():
                rewrite = next(filter(None, (rule(monomial) for rule in rules)), None)
                cofactors[rewrite][quotient(monomial, rewrite.old if rewrite else ())] = numerator
            scale, changed = Fraction(1, polynomial.denominator), []
            for rewrite, terms in cofactors.items():
                if rewrite is None:
                    done.append((scale, Polynomial(terms)))
                else:
                    self.uses[rewrite.law].append((scale, Polynomial(terms)))
                    changed.append((scale, self.multiply(Polynomial(terms), rewrite.new)))
            polynomial = self.add(changed)
        return self.add(done)

    def laws_used(self) -> dict[Law, Polynomial]:
        return {law: self.add(parts) for law, parts in self.uses.items()}

    def _terms(self, *terms: tuple[Fraction | int, Monomial]) -> Polynomial:
        return self.add((weight, Polynomial({tuple(sorted(monomial)): 1})) for weight, monomial in terms)

    # The rules.

    def one_atom_for_each_value(self, monomial: Monomial) -> Rewrite | None:
        for k in monomial:
            if k in self.at_points:
                return self.at_points[k]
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

    def taylor_form(self, monomial: Monomial) -> Rewrite | None:
        """Leaves only the sines and cosines of numbers: sin d = d − tail(d)·d³/6, and cos d = 1 − 2·sin²(d/2)."""
        for k in monomial:
            name, u = self.called(k)
            if name not in WAVES or not (d := u.without([()])):
                continue
            if start := Polynomial.constant(u[()]):
                sa, ca, sb, cb = parts = [self.call(f, angle) for angle in (start, d) for f in WAVES]
                terms = [(1, (sa, cb)), (1, (ca, sb))] if name == "sin" else [(1, (ca, cb)), (-1, (sa, sb))]
                return Rewrite((k,), self._terms(*terms), Law(f"{name} sum", (start, d), (k, *parts)))
            angle = d if name == "sin" else self.add([(HALF, d)])
            tail = self.call("sine tail", angle)
            sine = self.add([(1, angle), (-SIXTH, self.product([Polynomial.variable(tail), *[angle] * 3]))])
            if name == "sin":
                return Rewrite((k,), sine, Law("sin cubic", (d,), (k, tail)))
            return Rewrite(
                (k,), self.add([(1, ONE), (-2, self.multiply(sine, sine))]), Law("cos curve", (d,), (k, tail))
            )
        return None

    def record_zero(self, polynomial: Polynomial, *rules: Rule) -> None:
        """Records the laws by which it is zero. Its atoms may be any nodes."""
        products = ((polynomial[m], self.product([ONE, *map(self.of, m)])) for m in polynomial)
        require(not self.rewritten(self.add(products), *rules), "the identity needs some other law")

    def keep_powers(self, targets: Iterable[int], power: int) -> tuple[list[int], Rule]:
        """Makes an atom of each sum that is raised to the `power` or more, as for the hint of that name.

        Returns those, and the rule that multiplies them out until only whole multiples of the power remain.
        """
        nodes = [self.scalars[k] for k in self.scalars.behind(targets)]
        bases = sorted({n.operands[0] for n in nodes if isinstance(n, Apply) and n.exponent >= power})
        sums = {k: self.of(k) for k in bases if len(self.of(k)) > 1}
        self.expanded = {k: p for k, p in self.expanded.items() if k < min(sums, default=0) or len(p) < 2}
        self.expanded |= {k: Polynomial.variable(k) for k in sums}
        first = {polynomial: k for k, polynomial in reversed(sums.items())}

        def unfolded(monomial: Monomial) -> Rewrite | None:
            for k in (k for k in monomial if k in sums):
                new = Polynomial.variable(first[sums[k]]) if first[sums[k]] != k else None
                if new is None and not any(j in sums and first[sums[j]] != j for j in monomial):
                    new = sums[k] if monomial.count(k) % power else None
                if new is not None:
                    return Rewrite((k,), new, Law("unfolded", (new,), (k,)))
            return None

        return list(sums), unfolded

    # Taylor forms whose last coefficient is one node, which the search bounds as a curve.

    def wave_parts(self, name: str, angle: Fraction, d: int) -> WaveParts:
        scalars, start = self.scalars, Polynomial.constant(abs(angle))
        sine, cosine = (self.call(f, start) if start else scalars.affine([], AT_ZERO[f]) for f in WAVES)
        sine = scalars.affine([(sine, -1)]) if angle < 0 else sine
        value, slope = (sine, cosine) if name == "sin" else (cosine, scalars.affine([(sine, -1)]))
        half = scalars.affine([(d, HALF)])
        tail, half_tail = (scalars.once(Apply((k,), "sine tail")) for k in (d, half))
        half_chord = scalars.affine([(self.monomial_node((half, half, half_tail)), -SIXTH)], 1)
        of_cosine = self.monomial_node((value, half_chord, half_chord))
        curvature = scalars.affine([(of_cosine, -HALF), (self.monomial_node((slope, d, tail)), -SIXTH)])
        chord = scalars.affine([(slope, 1), (scalars.product(curvature, d), 1)])
        self.curves |= {curvature: d, chord: d}
        return WaveParts(value, slope, chord, curvature)

    def to_order(self, polynomial: Polynomial, order: int) -> Polynomial:
        """With f(u₀) + chord·d for each function; for a wave, to the second order, f(u₀) + f′(u₀)·d + curvature·d²."""

        @cache
        def factor(k: int) -> Polynomial:
            node = self.scalars[k]
            if not isinstance(node, Apply) or not (d := (u := self.of(node.operands[0])).without([()])):
                return Polynomial.variable(k)
            if node.function not in WAVES:
                if order == 2 and node.function not in ("relu", "abs"):
                    self.helpers.ignored.add(f"the Taylor form of {node.function}, in `squares` with a basis")
                secant, value = self.secant_from(k, u[()])
                self.narrow(node.operands[0], self.scalars.affine([(self.operand(d), 1)], u[()]))
                rise = self.multiply(Polynomial.variable(secant.slope), d)
                return self.add([(1, self.of(value)), (1, rise), (1, Polynomial.variable(secant.residue))])
            parts = self.wave_parts(node.function, u[()], self.operand(d))
            chord = Polynomial.variable(parts.chord)
            if order == 2:
                chord = self.add(
                    [(1, self.of(parts.slope)), (1, self.multiply(Polynomial.variable(parts.curvature), d))]
                )
            return self.add([(1, self.of(parts.value)), (1, self.multiply(chord, d))])

        result = self.add((polynomial[m], self.product([ONE, *map(factor, m)])) for m in polynomial)
        self.record_zero(self.add([(1, polynomial), (-1, result)]), self.one_atom_for_each_value, self.taylor_form)
        return result


def quotient(monomial: Monomial, divisor: Monomial) -> Monomial:
    left = list(monomial)
    for k in divisor:
        left.remove(k)
    return tuple(left)
