"""Gives each variable of a `squares` rule without a basis a helper node, and each sector a fact. It is not trusted."""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from math import comb
from typing import Any

from outward.kernel.arithmetic.polynomials import Monomial, Polynomial
from outward.kernel.graph.functions import Power
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.squares.atoms import Call, Opaque, Pair
from outward.kernel.proof.squares.rule import Combination
from outward.proved.algebra import WAVES, Algebra
from outward.proved.known import Missing
from outward.proved.scalars import FUNCTIONS, Apply


class Lifted:
    def __init__(self, rule: Any, obligation: Obligation, algebra: Algebra, unbounded: set[str]) -> None:
        """`unbounded` receives the functions whose chords have no node, so that their sectors are likely to fail."""
        self.rule, self.algebra, self.scalars, self.unbounded = rule, algebra, algebra.scalars, unbounded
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
        for variable, atom in expansion.atoms.items():
            self.nodes.append(self._atom(variable, atom))

    def _node(self, polynomial: Polynomial) -> int:
        return self.algebra.node(self._renamed(polynomial))

    def _renamed(self, polynomial: Polynomial) -> Polynomial:
        terms = ((polynomial[m], Polynomial({tuple(sorted(self.nodes[v] for v in m)): 1})) for m in polynomial)
        return self.algebra.add(terms)

    def _atom(self, variable: int, atom: Any) -> int:
        scalars = self.scalars
        if isinstance(atom, Opaque):
            return scalars.affine([(int(scalars.of(atom.node)[atom.element]), 1)], -atom.less)
        if isinstance(atom, Pair):
            left, right, zero = *map(self._node, atom.operands), scalars.affine([])
            self.sectors[variable, 1], self.sectors[variable, 2] = (right, left, zero), (left, right, zero)
            return scalars.product(left, right)
        d = self._node(atom.offset)
        if (parts := self._chord(atom, d)) is None:
            self.unbounded.add(atom.name)
            value = scalars.once(Apply((scalars.affine([(d, 1)], atom.start),), atom.name))
            return scalars.affine([(value, 1), (d, -atom.slope)], -atom.value)
        slope, error = scalars.affine([(parts[1], 1)], -atom.slope), scalars.affine([(parts[0], 1)], -atom.value)
        self.sectors[variable, 1] = slope, d, error
        remainder = scalars.affine([(scalars.product(slope, d), 1), (error, 1)])
        self.algebra.curves |= {slope: d, remainder: d}
        return remainder

    def _chord(self, call: Call, d: int) -> tuple[int, int] | None:
        """Nodes for f(u₀) and for S, with f(u₀ + d) = f(u₀) + S·d."""
        algebra = self.algebra
        if call.name in WAVES:
            # The laws want an angle whose leading coefficient is positive.
            offset = algebra.of(d)
            sign = -1 if offset and offset[max(offset)] < 0 else 1
            parts = algebra.wave_parts(call.name, sign * call.start, self.scalars.affine([(d, sign)]))
            parity = sign if call.name == "sin" else 1
            return self.scalars.affine([(parts.value, parity)]), self.scalars.affine([(parts.chord, parity * sign)])
        if isinstance(call.function, Power):
            n = call.function.exponent
            terms = ((comb(n, k) * call.start ** (n - k), Polynomial({(d,) * (k - 1): 1})) for k in range(1, n + 1))
            return self.scalars.affine([], call.start**n), algebra.node(algebra.add(terms))
        if call.name not in FUNCTIONS:
            raise Missing(f"the function {call.name}")
        return None

    def facts(self) -> Iterator[tuple[int, Fraction]]:
        """Each −(w − low·d)(w − high·d), written so that intervals show its sign, and its multiplier."""
        scalars, columns = self.scalars, vars(self.rule.sectors).values() if self.rule.sectors else []
        for variable, number, *ends, multiplier in zip(*(column.tolist() for column in columns), strict=True):
            low, high = map(Fraction, ends)
            if (variable, number) not in self.sectors:
                atom, w = self.parts.expansion.atoms.get(variable), self.nodes[variable]
                d = self._node(atom.operands[0]) if atom and number else scalars.affine([], 1)
                above, below = scalars.affine([(w, 1), (d, -low)]), scalars.affine([(w, -1), (d, high)])
                yield scalars.product(above, below), Fraction(multiplier)
                continue
            s, d, e = self.sectors[variable, number]
            within = scalars.product(scalars.affine([(s, 1)], -low), scalars.affine([(s, -1)], high))
            yield self.algebra.monomial_node((within, d, d)), Fraction(multiplier)
            beside = scalars.affine([(e, 1), (scalars.product(scalars.affine([(s, 2)], -low - high), d), 1)])
            yield scalars.product(e, beside), -Fraction(multiplier)

    def _member(self, place: int) -> int:
        return self.nodes[self.parts.basis.members[place][0]] if place else -1

    def entries(self, forces: list[float], scale: Fraction) -> list[tuple[int, int, int]]:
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
            (self._member(i), self._member(j), self._node(Polynomial.of(entry, total.denominator)))
            for (i, j), entry in entries.items()
        ]

    def units(self) -> dict[int, float]:
        units = [] if self.rule.units is None else self.rule.units.ravel().tolist()[: len(self.parts.basis)]
        return {self._member(place): unit for place, unit in enumerate(units)}
