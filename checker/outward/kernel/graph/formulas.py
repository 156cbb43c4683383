"""Parses formulas into graph nodes. Nothing is evaluated as code, and each decimal is exact."""

import re
from collections.abc import Callable, Mapping
from functools import reduce
from typing import NoReturn

from outward.errors import InputError, require
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import Node, rational
from outward.kernel.graph.numbers import DECIMAL, parse_number

MAX_CHARACTERS = 2**22
MAX_NESTING = 64
MAX_EXPONENT = 1024
MAX_ALTERNATIVES = 4096
MAX_WIDTH = 8192

Meaning = Node | Callable[[list[Node]], Node]
Scope = Mapping[str, Meaning]
Alternatives = list[list[Node]]  # a closed set: the points where, for some alternative, every node is ≤ 0

NAME = r"[^\W\d]\w*"
RESERVED = ("sin", "cos", "tan", "tanh", "exp", "log", "sqrt", "abs", "min", "max", "pi", "and", "or")
# These are not reserved, because format 1 lets a system use them as its own names. A name in scope hides the function.
UNRESERVED = ("atan", "atan2", "asin", "acos", "sinh", "cosh", "sigmoid", "erf")
BUILT_IN = tuple(name for name in (*RESERVED, *UNRESERVED) if name not in ("and", "or"))
_TOKEN = re.compile(rf"{DECIMAL}|{NAME}|\*\*|[<>=]=|\S")
_ADVICE = {
    "^": "write ** for a power",
    "<": "sets are closed: write <=",
    ">": "sets are closed: write >=",
    "=": "write <= or >=",
    "==": "write <= and >=",
    "&": "write and",
    "|": "write or, or abs(...)",
    "−": "write the ASCII minus, -",
    "": "the formula ends too early",
}


def parse_formula(text: str, graph: Graph, scope: Scope) -> Node:
    parser = _Parser(text, graph, scope)
    return parser.number(parser.whole())


def parse_set(text: str, graph: Graph, scope: Scope) -> Alternatives:
    parser = _Parser(text, graph, scope)
    return parser.set(parser.whole())


def intersect(a: list[list], b: list[list]) -> list[list]:
    """An obligation pads each alternative to the width of the longest, so the limit counts them all at that width."""
    count, width = len(a) * len(b), max(map(len, a), default=0) + max(map(len, b), default=0)
    small = count <= MAX_ALTERNATIVES and width <= MAX_WIDTH and count * width <= 256 * MAX_ALTERNATIVES
    require(small, f"the set has more than {MAX_ALTERNATIVES} alternatives, or too many comparisons in them")
    return [left + right for left in a for right in b]


class _Parser:
    """Recursive descent, with Python's precedence. A piece is a number (a node) or a set."""

    def __init__(self, text: str, graph: Graph, scope: Scope) -> None:
        require(len(text) <= MAX_CHARACTERS, f"the formula has more than {MAX_CHARACTERS:,} characters")
        self.graph, self.scope = graph, scope
        self.matches = _TOKEN.finditer(text)
        self.token, self.column, self.depth = "", 0, 0
        self.next()

    def next(self) -> str:
        token, match = self.token, next(self.matches, None)
        self.token, self.column = (match[0], match.start() + 1) if match else ("", self.column + len(token))
        return token

    def fail(self, message: str) -> NoReturn:
        raise InputError(f"character {self.column}: {message}")

    def expect(self, token: str, advice: str) -> None:
        if self.token != token:
            self.fail(_ADVICE.get(self.token, f"unexpected {self.token[:40]!r}; {advice}"))
        self.next()

    def number(self, piece: Node | Alternatives) -> Node:
        return piece if isinstance(piece, Node) else self.fail("expected a number, not a comparison")

    def set(self, piece: Node | Alternatives) -> Alternatives:
        return self.fail("expected a comparison, such as x <= 1") if isinstance(piece, Node) else piece

    def whole(self) -> Node | Alternatives:
        piece = self.union()
        self.expect("", "write an operator, such as *, between terms")
        return piece

    def union(self) -> Node | Alternatives:
        piece = self.intersection()
        while self.token == "or":
            self.next()
            piece = self.set(piece) + self.set(self.intersection())
            require(len(piece) <= MAX_ALTERNATIVES, f"the set has more than {MAX_ALTERNATIVES} alternatives")
        return piece

    def intersection(self) -> Node | Alternatives:
        piece = self.comparison()
        while self.token == "and":
            self.next()
            piece = intersect(self.set(piece), self.set(self.comparison()))
        return piece

    def comparison(self) -> Node | Alternatives:
        left, chain = self.sum(), []
        while self.token in ("<=", ">="):
            at_most, right = self.next() == "<=", self.number(self.sum())
            chain.append(self.number(left) - right if at_most else right - self.number(left))
            left = right
        return [chain] if chain else left

    def sum(self) -> Node | Alternatives:
        terms, signs = [self.product()], [1]
        while self.token in ("+", "-"):
            signs.append(1 if self.next() == "+" else -1)
            terms.append(self.product())
        return terms[0] if len(terms) == 1 else self.graph.total([self.number(term) for term in terms], signs)

    def product(self) -> Node | Alternatives:
        piece = self.signed()
        while self.token in ("*", "/"):
            times, factor = self.next() == "*", self.number(self.signed())
            piece = self.number(piece) * factor if times else self.number(piece) / factor
        return piece

    def signed(self) -> Node | Alternatives:
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.fail(f"the formula is nested more than {MAX_NESTING} deep")
        piece: Node | Alternatives
        if self.token in ("+", "-"):
            piece = self.number(self.signed()) if self.next() == "+" else -self.number(self.signed())
        else:
            piece = self.atom()
            if self.token == "**":
                self.next()
                piece = self.power(self.number(piece), self.number(self.signed()))
        self.depth -= 1
        return piece

    def power(self, base: Node, exponent: Node) -> Node:
        value = rational(exponent)
        if value is None or value.denominator > 2:
            return self.graph.apply("exp", exponent * self.graph.apply("log", base))
        if abs(value) > MAX_EXPONENT:
            self.fail(f"an exponent is larger than {MAX_EXPONENT}")
        return (base if value.denominator == 1 else self.graph.apply("sqrt", base)) ** value.numerator

    def atom(self) -> Node | Alternatives:
        if re.fullmatch(DECIMAL, self.token):
            return self.graph.node(parse_number(self.next()))
        if not re.fullmatch(NAME, self.token):
            self.expect("(", "expected a number, a name or (")
            piece = self.union()
            self.expect(")", "expected ) or an operator")
            return piece
        if self.token not in self.scope and self.token not in BUILT_IN:
            known = ", ".join([*list(self.scope)[:40], *BUILT_IN])
            self.fail(f"unknown name {self.token[:40]!r}; the names here are {known}")
        name = self.next()
        meaning = self.graph.pi() if name == "pi" else self.scope.get(name)
        if isinstance(meaning, Node):
            if name in UNRESERVED and self.token == "(":
                self.fail(f"{name} is one of your own names here, which hides the function; rename it")
            return meaning
        self.expect("(", f"write {name}(...)")
        args = [self.number(self.sum())]
        while self.token == ",":
            self.next()
            args.append(self.number(self.sum()))
        self.expect(")", "expected ) or an operator")
        return self.output(name, meaning(args)) if meaning else self.call(name, args)

    def output(self, name: str, result: Node) -> Node:
        if result.size == 1 and self.token != "[":
            return result
        advice = f"{name} has {result.size} outputs: write {name}(...)[0] to [{result.size - 1}]"
        if self.next() != "[" or not re.fullmatch("[0-9]{1,9}", self.token) or int(self.token) >= result.size:
            self.fail(advice)
        element = self.graph.gather(result, [int(self.next())])
        self.expect("]", advice)
        return element

    def call(self, name: str, args: list[Node]) -> Node:
        graph = self.graph
        if name in ("min", "max"):
            if len(args) < 2:
                self.fail(f"{name} takes two or more arguments")
            return reduce(graph.maximum if name == "max" else graph.minimum, args)
        if name == "atan2":
            if len(args) != 2:
                self.fail("atan2 takes two arguments: write atan2(y, x)")
            return _atan2(*args)
        if len(args) != 1:
            self.fail(f"{name} takes one argument")
        if name == "tan":
            return graph.apply("sin", args[0]) / graph.apply("cos", args[0])
        return graph.apply(name, args[0])


def _atan2(y: Node, x: Node) -> Node:
    """By the half angle (lemma `identities`). The divisor is zero just on the cut: y = 0 and x ≤ 0."""
    radius = y.graph.apply("sqrt", x**2 + y**2)
    return 2 * y.graph.apply("atan", y / (radius + x))
