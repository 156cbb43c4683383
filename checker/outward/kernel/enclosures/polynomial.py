"""The quadratic rule's expansion of a graph into polynomials with rational coefficients.

Its variables, called *atoms*, are nodes of one element, and go by their place in the graph. Proofs in format 1 rely on
which atoms there are, and on their order. So the sums-of-squares rule has an expansion of its own.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from outward.errors import require
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.enclosures.linear_nodes import expand_linear
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import Power
from outward.kernel.graph.nodes import Apply, Concat, Constant, Gather, Input, Linear, Node, Product, Sum, ancestors
from outward.kernel.graph.numbers import count_bits

Monomial = tuple[int, ...]  # the atoms' node indices, sorted, with repeats
Polynomial = dict[Monomial, Fraction]

MAX_TERMS = 2_000_000  # over all the sums and products of one expansion
MAX_DEGREE = 64
MAX_BITS = 2**13
TOO_LARGE = f"the expansion passes degree {MAX_DEGREE}, or {MAX_BITS} bits in a coefficient"
ONE: Polynomial = {(): Fraction(1)}


class Expansion:
    """Uses only identities that hold whatever values the atoms have, and those of sin, cos and abs.

    `centre` moves the origin of the inputs, and `opaque` nodes stay atoms. With `angles`, sines and cosines of
    sums are taken apart and sin² becomes 1 - cos². With `power` = h, each u^h in a power of u is an atom.
    """

    def __init__(
        self, graph: Graph, centre: Sequence[Fraction], opaque: Iterable[Node], angles: bool, power: int
    ) -> None:
        self.graph, self.centre, self.angles, self.power = graph, dict(enumerate(centre)), angles, power
        self._done = {node: self._atoms(node) for node in opaque}
        self._squares: dict[int, Polynomial] = {}  # what the square of an atom equals, where that is known
        self._terms = 0

    def _spend(self, terms: int) -> None:
        self._terms += terms
        require(self._terms <= MAX_TERMS, f"the expansion needs more than {MAX_TERMS:,} terms")

    def add(self, parts: Iterable[tuple[Fraction | float, Polynomial]]) -> Polynomial:
        """Σ scale·part."""
        result: Polynomial = {}
        for number, part in parts:
            self._spend(len(part) + 1)
            scale = Fraction(number) if isinstance(number, float) else number
            for monomial, coefficient in part.items():
                term = coefficient if scale == 1 else scale * coefficient
                result[monomial] = _small(result[monomial] + term) if monomial in result else term
        return _tidy(result)

    def multiply(self, a: Polynomial, b: Polynomial) -> Polynomial:
        self._spend(len(a) * len(b) or 1)
        result: Polynomial = {}
        for left, p in a.items():
            for right, q in b.items():
                monomial = tuple(sorted(left + right))
                result[monomial] = _small(result[monomial] + p * q) if monomial in result else p * q
        return _tidy(result)

    def of(self, target: Node) -> list[Polynomial]:
        """A polynomial for each element."""
        for node in ancestors([target], lambda node: node in self._done or not _expands(node)):
            if node not in self._done:
                self._spend(node.size)
                self._done[node] = self._expand(node) if _expands(node) else self._atoms(node)
        return self._done[target]

    def reduced(self, polynomial: Polynomial) -> Polynomial:
        """With |u|² replaced by u², and sin² by 1 - cos² under `angles`."""
        for atom in sorted(self._squares, reverse=True):  # a square reads only earlier atoms
            by_pairs: dict[int, Polynomial] = defaultdict(dict)  # the cofactor of each even power of the atom
            for monomial, coefficient in polynomial.items():
                pairs = monomial.count(atom) // 2
                start = monomial.index(atom) if pairs else 0
                by_pairs[pairs][monomial[:start] + monomial[start + 2 * pairs :]] = coefficient
            plain = by_pairs.pop(0, {})
            if by_pairs:
                square = self._squares[atom]
                extra = self.add((1, self.multiply(part, self._raised(square, n))) for n, part in by_pairs.items())
                polynomial = _tidy(plain | {m: plain.get(m, 0) + c for m, c in extra.items()})
        return polynomial

    def _atoms(self, node: Node) -> list[Polynomial]:
        return [_atom(element) for element in self.graph.elements(node)]

    def _raised(self, base: Polynomial, exponent: int) -> Polynomial:
        result = ONE
        for _ in range(exponent):
            result = self.multiply(result, base)
        return result

    def node(self, polynomial: Polynomial) -> Node:
        """One node for all the ways to write a polynomial."""
        terms = []
        for monomial, coefficient in sorted(polynomial.items()):
            terms.append(self.graph.node(coefficient))
            for atom in monomial:
                terms[-1] *= self.graph.nodes[atom]
        return self.graph.total(terms)

    def _expand(self, node: Node) -> list[Polynomial]:
        args = [self._done[arg] for arg in node.args]
        match node:
            case Input():
                shifts = [(x, self.centre.get(i, Fraction(0))) for i, x in enumerate(self.graph.elements(node))]
                return [self.add([(1, _atom(x - shift)), (shift, ONE)]) for x, shift in shifts]
            case Constant():
                return [self.add([(Fraction(value), ONE)]) for value in node.values]
            case Product():
                return list(map(self.multiply, *args))
            case Apply(function=Power(exponent=exponent)):
                return [self._power(u, exponent) for u in args[0]]
            case Apply() if node.function.name == "abs":
                return [self._absolute(u) for u in args[0]]
            case Apply():
                return [self._sine_and_cosine(u)[node.function.name == "cos"] for u in args[0]]
        return expand_linear(node, args, self.add, ONE)

    def _power(self, u: Polynomial, exponent: int) -> Polynomial:
        if not 1 < self.power <= exponent or len(u) < 2:
            return self._raised(u, exponent)
        whole = _atom(self.node(u) ** self.power)
        return self.multiply(self._raised(whole, exponent // self.power), self._raised(u, exponent % self.power))

    def _absolute(self, u: Polynomial) -> Polynomial:
        node = self.graph.apply("abs", self.node(u))
        self._squares[node.index] = self.multiply(u, u)
        return _atom(node)

    def _sine_and_cosine(self, u: Polynomial) -> tuple[Polynomial, Polynomial]:
        """By the addition formulas, one piece of the angle at a time. An atom's angle has a positive first term."""
        sine: Polynomial = {}
        cosine = ONE
        pieces = [{m: c} for m, c in sorted(u.items())] if self.angles or not u else [u]
        for piece in pieces:
            sign = 1 if piece[min(piece)] > 0 else -1
            angle = self.node(self.add([(sign, piece)]))
            s, c = self.graph.apply("sin", angle), self.graph.apply("cos", angle)
            if self.angles:
                self._squares[s.index] = ONE | {(c.index, c.index): Fraction(-1)}
            sine, cosine = (
                self.add([(1, self.multiply(sine, _atom(c))), (sign, self.multiply(cosine, _atom(s)))]),
                self.add([(1, self.multiply(cosine, _atom(c))), (-sign, self.multiply(sine, _atom(s)))]),
            )
        return sine, cosine


def coefficients(target: Node, variables: Sequence[int], opaque: Iterable[Node]) -> list[Node]:
    """The largest subterms in which an expansion would meet none of the inputs `variables`."""
    nodes, hidden, reading = ancestors([target]), set(opaque), {target.graph.input}
    for node in nodes:
        reads_input = node.args == (node.graph.input,)
        misses = isinstance(node, Gather) and reads_input and set(node.indices).isdisjoint(variables)
        if _expands(node) and node not in hidden and not misses and not reading.isdisjoint(node.args):
            reading.add(node)
    read = {target, *(arg for node in reading for arg in node.args)}
    return [node for node in nodes if node in read and node not in reading and not isinstance(node, Constant)]


def _atom(node: Node) -> Polynomial:
    return {(node.index,): Fraction(1)}


def _small(value: Fraction) -> Fraction:
    """Partial sums are held to the limit too: unlike denominators multiply."""
    require(count_bits(value) <= MAX_BITS, TOO_LARGE)
    return value


def _tidy(polynomial: Mapping[Monomial, Fraction]) -> Polynomial:
    require(max(map(len, polynomial), default=0) <= MAX_DEGREE, TOO_LARGE)
    return {monomial: _small(coefficient) for monomial, coefficient in polynomial.items() if coefficient}


def _expands(node: Node) -> bool:
    """Any other node is made of atoms, as in format 1: a maximum is, and so is a matrix that repeats in blocks."""
    if isinstance(node, Apply):
        return isinstance(node.function, Power) or node.function.name in ("sin", "cos", "abs")
    if isinstance(node, Linear):
        return isinstance(node.map, Matrix) and node.map.inputs == node.map.fan_in
    return isinstance(node, Input | Constant | Gather | Concat | Sum | Product)
