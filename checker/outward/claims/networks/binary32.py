"""The float32 numbers as exact rationals. The exponent has no upper limit here: callers compare with LARGEST."""

import math
from fractions import Fraction

LARGEST = Fraction(2**128 - 2**104)
SMALLEST = Fraction(1, 2**149)  # every float32 is a multiple of it


def _spacing(value: Fraction) -> Fraction:
    """The distance between the float32 numbers of the binade that holds `value`."""
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    if abs(value) < Fraction(2) ** exponent:
        exponent -= 1
    return Fraction(2) ** (max(exponent, -126) - 23)


def nearest(value: Fraction) -> Fraction:
    """Ties go to the even neighbour, in Python's `round` as in IEEE 754."""
    spacing = _spacing(value)
    return round(value / spacing) * spacing


def below(value: Fraction, strict: bool = False) -> Fraction:
    """The greatest float32 that is at most `value`; if `strict`, less than it."""
    spacing = _spacing(value)
    found = math.floor(value / spacing) * spacing
    return below(value - SMALLEST) if strict and found == value else found


def above(value: Fraction, strict: bool = False) -> Fraction:
    return -below(-value, strict)


def before_rounding(limit: Fraction, strict: bool) -> tuple[Fraction, bool]:
    """`nearest(v) ≤ limit`, or < if strict, as the same condition on v itself: its limit, and whether it is strict.

    Rounding is monotone, so the condition changes at the midpoint after the last float32 that meets it
    (lemma `float32-limits`).
    """
    last = below(limit, strict)
    midpoint = (last + above(last, strict=True)) / 2
    return midpoint, nearest(midpoint) != last
