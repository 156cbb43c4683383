"""The unsafe set of a network property, in a normal form with exact numbers."""

from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Comparison:
    """Σ coefficient·variable + constant ≤ 0, or < 0 if strict. Variables count the inputs, then the outputs."""

    terms: tuple[tuple[int, Fraction], ...]
    constant: Fraction
    strict: bool


@dataclass(frozen=True)
class Box:
    lower: tuple[Fraction, ...]
    upper: tuple[Fraction, ...]
    strict_lower: tuple[int, ...] = ()  # the inputs whose bound is itself left out
    strict_upper: tuple[int, ...] = ()


@dataclass(frozen=True)
class Case:
    """The inputs in any of the boxes that meet every comparison of any one alternative."""

    boxes: tuple[Box, ...]
    alternatives: tuple[tuple[Comparison, ...], ...]


@dataclass(frozen=True)
class Property:
    """It holds if no input is in any case."""

    inputs: int
    outputs: int
    cases: tuple[Case, ...]
    # What a VNN-LIB 2.0 file declares. A 1.0 file speaks of the reals, and gives no shapes.
    element_type: str = "real"  # or "float32", "float64"
    input_shapes: tuple[tuple[int, ...], ...] = ()
    output_shapes: tuple[tuple[int, ...], ...] = ()
