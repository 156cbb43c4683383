"""Exact numbers: their size, and how they are read from text, where 0.1 is one tenth."""

import re
from fractions import Fraction
from functools import lru_cache

from outward.errors import InputError

MAX_DIGITS = 1200  # enough to spell out any float64
DECIMAL = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3}(?![0-9]))?"
NUMBER = rf"[-+]?(?:{DECIMAL}|[0-9]+/0*[1-9][0-9]*)"
_NUMBER = re.compile(NUMBER)


@lru_cache(4096)  # the bounds of an image repeat a few hundred values
def parse_number(text: str) -> Fraction:
    """A decimal with an exponent of at most three digits, or a ratio of whole numbers."""
    if len(text) > MAX_DIGITS or not _NUMBER.fullmatch(text):
        raise InputError(f"{text[:40]!r} is not a finite number of at most {MAX_DIGITS} characters")
    return Fraction(text)


def count_bits(value: Fraction) -> int:
    """The length of a rational. Exact arithmetic limits it, since each product may double it."""
    return value.numerator.bit_length() + value.denominator.bit_length()
