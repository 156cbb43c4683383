"""The variables of an expansion. The first are the inputs less a centre; each later one is an *atom*.

An atom is a real function of the point, defined from earlier variables. Below, an argument is u = u₀ + d, where the
`start` u₀ is a number and the `offset` d is a polynomial with no constant term.
"""

from dataclasses import dataclass, field
from enum import Enum
from fractions import Fraction

from outward.kernel.arithmetic.polynomials import Polynomial
from outward.kernel.graph.functions import Function
from outward.kernel.graph.nodes import Node


class Part(Enum):
    VALUE = "f(u)"
    REMAINDER = "f(u) − value − slope·d"
    CHORD = "S in f(u) = f(u₀) + S·d"
    CURVATURE = "R in f(u) = f(u₀) + f′(u₀)·d + R·d²"


@dataclass(frozen=True)
class Call:
    """A part of f(u). With d = 0, the chord's slope is f′(u₀)."""

    name: str  # of the function
    part: Part
    start: Fraction
    offset: Polynomial
    function: Function = field(compare=False)
    value: Fraction = Fraction(0)  # of a remainder: near f(u₀) and f′(u₀), but any numbers would do
    slope: Fraction = Fraction(0)

    @property
    def operands(self) -> tuple[Polynomial, ...]:
        return (self.offset,)


@dataclass(frozen=True)
class Pair:
    """The product of two offsets."""

    operands: tuple[Polynomial, Polynomial]


@dataclass(frozen=True)
class Opaque:
    """One element of a node that is not expanded, less a number."""

    node: Node
    element: int
    less: Fraction
    operands: tuple[()] = ()


Atom = Call | Pair | Opaque
