"""The unsafe set of a network property, in a normal form with exact numbers.

Variables are numbered: first the inputs of every network, then the hidden nodes and outputs of every network, then the
results of the property's operations. Each tensor is flattened row-major.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

Shape = tuple[int, ...]
Terms = tuple[tuple[int, Fraction], ...]  # each a variable and its coefficient
CONSTANT, ZERO = -1, Fraction(0)
Linear = dict[int, Fraction]  # the nonzero coefficients of variables, and of CONSTANT


def combination(parts: Iterable[tuple[Linear, Fraction]]) -> Linear:
    """Σ factor·form."""
    total: Linear = {}
    for form, factor in parts:
        for variable, coefficient in form.items():
            total[variable] = total.get(variable, ZERO) + factor * coefficient
    return {variable: coefficient for variable, coefficient in total.items() if coefficient}


@dataclass(frozen=True)
class Affine:
    """Σ coefficient·variable + constant."""

    terms: Terms
    constant: Fraction


@dataclass(frozen=True)
class Operation:
    """The sum of two or more operands, from left to right, or the product of two. They read only earlier variables.

    In a float32 property each addition and multiplication rounds to the nearest float32.
    """

    operator: Literal["+", "*"]
    operands: tuple[Affine, ...]


@dataclass(frozen=True)
class Comparison:
    """Σ coefficient·variable + constant ≤ 0, or < 0 if strict."""

    terms: Terms
    constant: Fraction
    strict: bool


@dataclass(frozen=True)
class Box:
    lower: tuple[Fraction, ...]
    upper: tuple[Fraction, ...]
    strict_lower: tuple[int, ...] = ()  # the inputs whose bound is itself left out
    strict_upper: tuple[int, ...] = ()


@dataclass(frozen=True)
class Region:
    """A box that lacks some ends. Comparisons among the inputs may imply them."""

    lower: tuple[Fraction | None, ...]
    upper: tuple[Fraction | None, ...]
    strict_lower: tuple[int, ...] = ()
    strict_upper: tuple[int, ...] = ()


@dataclass(frozen=True)
class Case:
    """The inputs in any of the boxes that meet every comparison of any one alternative."""

    boxes: tuple[Box, ...]
    alternatives: tuple[tuple[Comparison, ...], ...]
    region: Region | None = None  # in place of the boxes

    @property
    def input_sets(self) -> tuple[Box | Region, ...]:
        return self.boxes if self.region is None else (self.region,)

    def comparisons(self) -> list[Comparison]:
        """Each once, as they first appear."""
        return list(dict.fromkeys(comparison for each in self.alternatives for comparison in each))

    def common_comparisons(self) -> list[Comparison]:
        """Those in every alternative, which every unsafe input therefore meets."""
        common = set(self.alternatives[0]).intersection(*self.alternatives[1:])
        return [comparison for comparison in self.alternatives[0] if comparison in common]


@dataclass(frozen=True)
class Result:
    """A tensor that a network computes."""

    shape: Shape
    element_type: str
    hidden: str | None = None  # the ONNX name of a hidden node; None for an output


@dataclass(frozen=True)
class Network:
    """What a query declares of one network."""

    name: str
    inputs: tuple[Shape, ...]
    results: tuple[Result, ...]
    equal_to: int | None = None  # the number of an earlier network, whose model this one runs too


@dataclass(frozen=True)
class Property:
    """It holds if no input is in any case."""

    inputs: int
    outputs: int  # hidden nodes included
    cases: tuple[Case, ...]
    # What a VNN-LIB 2 file declares. A 1.0 file speaks of the reals, and gives no shapes.
    element_type: str = "real"  # or "float32"; no claim can be made of another float type
    input_shapes: tuple[Shape, ...] = ()
    output_shapes: tuple[Shape, ...] = ()
    networks: tuple[Network, ...] | None = None  # in place of the shapes, where those cannot say all that is declared
    operations: tuple[Operation, ...] | None = None

    @property
    def first_operation(self) -> int:
        """The variable that holds the result of the first operation."""
        return self.inputs + self.outputs

    def declared_networks(self) -> tuple[Network, ...]:
        """None are declared in a 1.0 file."""
        if self.networks is not None:
            return self.networks
        results = tuple(Result(shape, self.element_type) for shape in self.output_shapes)
        return (Network("", self.input_shapes, results),) if self.input_shapes or results else ()
