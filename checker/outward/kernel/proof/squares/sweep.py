"""Covers every value of one input t in [0, 1] at once, by Bernstein coefficients (lemma `sweep`).

A polynomial of degree d in t is Σₖ C(d, k)·tᵏ·(1 − t)ᵈ⁻ᵏ·pₖ, where no pₖ has t in it. The weights are at least 0 and
add up to 1, so its value lies between the least and the greatest of the pₖ.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from math import comb

from outward.kernel.arithmetic.polynomials import Monomial, Polynomial, Ring
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import Function, Power
from outward.kernel.graph.nodes import Gather, Node
from outward.kernel.proof.squares.expansion import Lifting


class SweptLifting(Lifting):
    """Takes the swept input for a constant. So it is multiplied out, and stays in the coefficients."""

    def __init__(self, graph: Graph, centre: Sequence[Fraction], opaque: Iterable[Node], swept: int) -> None:
        super().__init__(graph, centre, opaque)
        self.swept = swept
        self._coefficients: set[Node] = set()  # the nodes that vary only with the swept input
        for node in graph.nodes:
            picks_it = isinstance(node, Gather) and node.args[0] is graph.input and (node.indices == swept).all()
            if picks_it or (node.args and all(map(self.is_coefficient, node.args))):
                self._coefficients.add(node)

    def is_coefficient(self, node: Node) -> bool:
        return not node.varies or node in self._coefficients

    def varies(self, variable: int) -> bool:
        return variable != self.swept and super().varies(variable)

    def apply(self, function: Function, u: Polynomial) -> Polynomial:
        if isinstance(function, Power) and u.variables() == {self.swept}:
            return self.product([u] * function.exponent)
        return super().apply(function, u)


def degree_in(polynomial: Polynomial, variable: int) -> int:
    return max((monomial.count(variable) for monomial in polynomial), default=0)


def bernstein(ring: Ring, polynomial: Polynomial, variable: int, degree: int = 0) -> list[Polynomial]:
    """The pₖ, for the polynomial's own degree or a higher one. With aⱼ the factor of tʲ, pₖ = Σⱼ aⱼ·C(k, j)/C(d, j)."""
    degree = max(degree, degree_in(polynomial, variable))
    by_power: dict[int, dict[Monomial, int]] = defaultdict(dict)
    for monomial, numerator in polynomial.numerators.items():
        by_power[monomial.count(variable)][tuple(v for v in monomial if v != variable)] = numerator
    factors = {j: Polynomial.of(terms, polynomial.denominator) for j, terms in by_power.items()}
    return [
        ring.add((Fraction(comb(k, j), comb(degree, j)), factor) for j, factor in factors.items())
        for k in range(degree + 1)
    ]
