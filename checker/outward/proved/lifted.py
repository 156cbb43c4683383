"""Gives each variable of a `squares` rule without a basis a helper node, and each sector a fact. It is not trusted."""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from math import comb
from typing import Any

from outward.kernel.arithmetic.polynomials import Monomial, Polynomial
from outward.kernel.graph import nodes as kernel
from outward.kernel.graph.functions import Power
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.squares.atoms import Call, Opaque, Pair
from outward.kernel.proof.squares.rule import Combination
from outward.proved.algebra import Algebra
from outward.proved.helpers import NO_MEMBER, Entry
from outward.proved.known import Missing
from outward.proved.scalars import Apply
from outward.proved.statement import FUNCTIONS


class Lifted:
    def __init__(self, rule: Any, obligation: Obligation, algebra: Algebra) -> None:
        self.rule, self.algebra, self.scalars = rule, algebra, algebra.scalars
        self.parts = Combination(rule, obligation)
        expansion = self.parts.expansion
        self.polynomial = expansion.add(
            [
                *((weight, self.parts.terms[term]) for term, weight in rule.multipliers),
                (1, self.parts.hinted),
                *([(1, self.parts.facts(rule.sectors))] if rule.sectors else []),
            ]
        )
        self.nodes = [max(algebra.of(i))[0] for i in range(expansion.inputs)]
        self.sectors: dict[tuple[int, int], tuple[int, int, int]] = {}  # the nodes s, d and e, with w = s·d + e
        self._values = self._function_values()
        for variable, atom in expansion.atoms.items():
            self.nodes.append(self._atom(variable, atom))

    def _function_values(self) -> dict[int, int]:
        """For each remainder, the obligation's own node of f(u). No law equates two nodes of a partial function."""
        values: dict[int, int] = {}
        for node, elements in self.parts.expansion._done.items():
            if isinstance(node, kernel.Apply) and node in self.scalars.variables:
                for polynomial, variable in zip(elements, self.scalars.of(node).tolist(), strict=True):
                    values.setdefault(max(polynomial.variables(), default=-1), variable)
        return values

    def _renamed(self, polynomial: Polynomial) -> Polynomial:
        terms = ((polynomial[m], Polynomial({tuple(sorted(self.nodes[v] for v in m)): 1})) for m in polynomial)
        return self.algebra.add(terms)

    def _operand(self, polynomial: Polynomial) -> int:
        return self.algebra.operand(self._renamed(polynomial))

    def _atom(self, variable: int, atom: Any) -> int:
        scalars = self.scalars
        if isinstance(atom, Opaque):
            return scalars.affine([(int(scalars.of(atom.node)[atom.element]), 1)], -atom.less)
        if isinstance(atom, Pair):
            left, right, zero = *map(self._operand, atom.operands), scalars.affine([])
            self.sectors[variable, 1], self.sectors[variable, 2] = (right, left, zero), (left, right, zero)
            return scalars.product(left, right)
        if isinstance(atom.function, Power):
            return self._power_remainder(variable, atom)
        if atom.name not in FUNCTIONS:
            raise Missing(f"the function {atom.name}")
        return self._remainder(variable, atom)

    def _power_remainder(self, variable: int, call: Any) -> int:
        """The chord of a power is a polynomial in the offset."""
        scalars, algebra, d, n = self.scalars, self.algebra, self._operand(call.offset), call.function.exponent
        terms = ((comb(n, k) * call.start ** (n - k), Polynomial({(d,) * (k - 1): 1})) for k in range(1, n + 1))
        slope = scalars.affine([(algebra.node(algebra.add(terms)), 1)], -call.slope)
        error = scalars.affine([], call.start**n - call.value)
        self.sectors[variable, 1] = slope, d, error
        remainder = scalars.affine([(scalars.product(slope, d), 1), (error, 1)])
        algebra.curves |= {slope: d, remainder: d}
        return remainder

    def _remainder(self, variable: int, call: Call) -> int:
        """f(u) − value − slope·d. It is bounded as it is written, and also as (chord − slope)·d + error."""
        scalars, algebra = self.scalars, self.algebra
        shifted = scalars.affine([(self._operand(call.offset), 1)], call.start)
        own = self._values.get(variable) or scalars.once(Apply((shifted,), call.name))
        secant, at_start = algebra.secant_from(own, call.start)
        if (argument := scalars.operands(own)[0]) != shifted:
            algebra.narrow(argument, shifted)
        d, slope = secant.difference, scalars.affine([(secant.slope, 1)], -call.slope)
        error = scalars.affine([(secant.residue, 1), (at_start, 1)], -call.value)
        if not algebra.of(at_start).without([()]):  # an exact value cancels before anything is rounded
            error = scalars.affine([(secant.residue, 1)], algebra.of(at_start)[()] - call.value)
        self.sectors[variable, 1] = slope, d, error
        remainder = scalars.affine([(own, 1), (d, -call.slope)], -call.value)
        algebra.narrow(remainder, scalars.affine([(scalars.product(slope, d), 1), (error, 1)]))
        return remainder

    def facts(self) -> Iterator[tuple[int, Fraction]]:
        """Each −(w − low·d)(w − high·d), written so that intervals show its sign, and its multiplier."""
        scalars, columns = self.scalars, vars(self.rule.sectors).values() if self.rule.sectors else []
        for variable, number, *ends, multiplier in zip(*(column.tolist() for column in columns), strict=True):
            low, high = map(Fraction, ends)
            s, d, e = self.sectors[variable, number] if number else (self.nodes[variable], None, None)
            within = scalars.product(scalars.affine([(s, 1)], -low), scalars.affine([(s, -1)], high))
            if d is None or e is None:
                yield within, Fraction(multiplier)
                continue
            yield self.algebra.monomial_node((within, d, d)), Fraction(multiplier)
            beside = scalars.affine([(e, 1), (scalars.product(scalars.affine([(s, 2)], -low - high), d), 1)])
            yield scalars.product(e, beside), -Fraction(multiplier)

    def _member(self, place: int) -> int:
        return self.nodes[self.parts.basis.members[place][0]] if place else NO_MEMBER

    def entries(self, forces: list[float], scale: Fraction) -> list[Entry]:
        expansion = self.parts.expansion
        sides = [(force, Polynomial.variable(i)) for i, force in enumerate(forces)]
        shift = Polynomial.constant(
            sum(Fraction(force) * x for force, x in zip(forces, expansion.centre, strict=False))
        )
        total = expansion.add([(scale, expansion.add([(1, self.polynomial), *sides, (1, shift)]))])
        entries: dict[tuple[int, int], dict[Monomial, int]] = defaultdict(dict)
        for monomial, numerator in total.numerators.items():
            i, j, cofactor = self.parts.basis.factored(monomial)
            entries[i, j][cofactor] = numerator
        return [
            (self._member(i), self._member(j), self.algebra.node(self._renamed(Polynomial.of(q, total.denominator))))
            for (i, j), q in entries.items()
        ]

    def units(self) -> dict[int, float]:
        units = [] if self.rule.units is None else self.rule.units.ravel().tolist()[: len(self.parts.basis)]
        return {self._member(place): unit for place, unit in enumerate(units)}
