"""Writes nodes as exact polynomials in the inputs and in atoms (lemma `expansion`)."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.polynomials import ONE, ZERO, Polynomial, Ring
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.linear_nodes import expand_linear, is_linear
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import Function, Power
from outward.kernel.graph.nodes import Apply, Constant, Input, Linear, Node, Product, ancestors
from outward.kernel.proof.squares import facts
from outward.kernel.proof.squares.atoms import Atom, Call, Opaque, Pair, Part

Elements = list[Polynomial]  # one for each element of a node
NEAR_BITS = 40


class RingExpansion(Ring):
    """Multiplies out every product and whole power. The nodes `opaque` stay atoms."""

    def __init__(self, graph: Graph, centre: Sequence[Fraction], opaque: Iterable[Node] = ()) -> None:
        super().__init__()
        self.inputs = graph.input.size
        self.centre = [*centre, *[Fraction(0)] * self.inputs][: self.inputs]
        self.atoms: dict[int, Atom] = {}  # by the number of its variable
        self._numbers: dict[Atom, int] = {}
        self._opaque = set(opaque)
        self._done: dict[Node, Elements] = {}

    def atom(self, atom: Atom) -> Polynomial:
        """Equal atoms are one variable."""
        number = self._numbers.setdefault(atom, self.inputs + len(self._numbers))
        self.atoms[number] = atom
        return Polynomial.variable(number)

    def of(self, target: Node) -> Elements:
        self.expand([target])
        return self._done[target]

    def expand(self, targets: Iterable[Node]) -> None:
        """In graph order, which is thus the order in which new atoms are numbered."""
        for node in ancestors(targets, lambda node: node in self._done or self._is_opaque(node)):
            if node not in self._done:
                self.spend(node.size)
                self._done[node] = self._as_atoms(node) if self._is_opaque(node) else self._expanded(node)

    def _is_opaque(self, node: Node) -> bool:
        if isinstance(node, Apply):
            return node in self._opaque or not node.varies
        return node in self._opaque or not (is_linear(node) or isinstance(node, Input | Constant | Product))

    def _as_atoms(self, node: Node) -> Elements:
        """A constant such as π is a rational plus a tiny atom."""
        rough = np.zeros(node.size) if node.varies else enclose(ancestors([node]), {})[node].midpoint()[0]
        return [
            self.add([(1, self.atom(Opaque(node, element, value))), (value, ONE)])
            for element, value in enumerate(map(near, rough))
        ]

    def _expanded(self, node: Node) -> Elements:
        args = [self._done[arg] for arg in node.args]
        match node:
            case Input():
                return [self.add([(1, Polynomial.variable(i)), (x, ONE)]) for i, x in enumerate(self.centre)]
            case Constant():
                return [Polynomial.constant(value) for value in node.values.tolist()]
            case Product():
                return list(map(self.times, *args))
            case Apply():
                return [self.apply(node.function, u) for u in args[0]]
        return self._linear(node, args)

    def _linear(self, node: Node, args: list[Elements]) -> Elements:
        if isinstance(node, Linear):  # each weight is read, even one that is 0
            self.spend(sum(map(bool, args[0])) * node.map.fan_out)
        return expand_linear(node, args, self.add, ONE)

    def times(self, a: Polynomial, b: Polynomial) -> Polynomial:
        return self.multiply(a, b)

    def apply(self, function: Function, u: Polynomial) -> Polynomial:
        """sin is odd and cos even, so each takes the argument whose leading coefficient is positive."""
        if isinstance(function, Power):
            return self.product([u] * function.exponent)
        if function.name in ("sin", "cos") and u and u[max(u)] < 0:
            mirrored = self.apply(function, self.add([(-1, u)]))
            return mirrored if function.name == "cos" else self.add([(-1, mirrored)])
        return self.part(function, Part.VALUE, u[()], u.without([()]))

    def part(self, function: Function, part: Part, start: Fraction, offset: Polynomial = ZERO) -> Polynomial:
        """A number where the table has one, and otherwise an atom."""
        if not offset and part in (Part.VALUE, Part.CHORD):
            self.spend(1, Polynomial.constant(start).bits)
            exact = (facts.exact_value if part is Part.VALUE else facts.exact_slope)(function, start)
            if exact is not None:
                return Polynomial.constant(exact)
        return self.atom(Call(function.name, part, start, offset, function))


class Lifting(RingExpansion):
    """Keeps every node linear in the variables: a product or a function is its tangent at the centre, plus an atom.

    Only `quadratic` multiplies out, and only the outermost products. That is the form that the S-procedure takes.
    """

    def times(self, a: Polynomial, b: Polynomial) -> Polynomial:
        left, right = a.without([()]), b.without([()])
        if self._is_constant(left) or self._is_constant(right):
            return self.multiply(a, b)
        return self.add([(1, self.atom(Pair((left, right)))), (a[()], b), (b[()], left)])

    def _is_constant(self, polynomial: Polynomial) -> bool:
        return not any(self.varies(variable) for monomial in polynomial for variable in monomial)

    def is_coefficient(self, node: Node) -> bool:
        return not node.varies

    def varies(self, variable: int) -> bool:
        atom = self.atoms.get(variable)
        return not isinstance(atom, Opaque) or atom.node.varies

    def apply(self, function: Function, u: Polynomial) -> Polynomial:
        start, offset = u[()], u.without([()])
        self.spend(1, Polynomial.constant(start).bits * (function.exponent if isinstance(function, Power) else 1))
        value, slope = facts.exact_value(function, start), facts.exact_slope(function, start)
        if value is not None and not offset:
            return Polynomial.constant(value)
        if value is None:
            value = near(function.enclose(Interval.around([start])).midpoint()[0])
        if slope is None:
            slope = near(facts.slopes(function, Interval.around([start])).midpoint()[0])
        remainder = self.atom(Call(function.name, Part.REMAINDER, start, offset, function, value, slope))
        return self.add([(1, remainder), (value, ONE), (slope, offset)])

    def quadratic(self, target: Node) -> Elements:
        """Sums, and products with a constant, are followed down to the outermost products of what varies."""

        def is_outer(node: Node) -> bool:
            scales = isinstance(node, Product) and any(map(self.is_coefficient, node.args))
            return node.varies and not self._is_opaque(node) and (scales or is_linear(node))

        def factors(node: Node) -> tuple[Node, ...]:
            """Those of a product or a square. Any other node is its own only factor."""
            square = isinstance(node, Apply) and isinstance(node.function, Power) and node.function.exponent == 2
            if self._is_opaque(node) or not (square or isinstance(node, Product)):
                return (node,)
            return node.args * 2 if square else node.args

        nodes, outer = ancestors([target], lambda node: not is_outer(node)), dict[Node, Elements]()
        self.expand(factor for node in nodes if not is_outer(node) for factor in factors(node))
        for node in nodes:
            self.spend(node.size)
            args = [outer[arg] for arg in node.args] if is_outer(node) else [self._done[f] for f in factors(node)]
            if is_outer(node) and is_linear(node):
                outer[node] = self._linear(node, args)
            else:
                outer[node] = [self.product(elements) for elements in zip(*args, strict=True)]
        return outer[target]


def near(value: float) -> Fraction:
    """A short rational close to a float. No bound depends on how close it is."""
    if not 2.0**-200 < abs(value) < math.inf:
        return Fraction(0)
    mantissa, exponent = math.frexp(value)
    return round(mantissa * 2**NEAR_BITS) * Fraction(2) ** (exponent - NEAR_BITS)
