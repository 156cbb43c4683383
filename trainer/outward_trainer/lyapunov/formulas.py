"""Writes floating-point results as the short decimals and the formulas that a certificate states."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import count

import numpy as np

from outward.interface.certificates import at_least, at_most, exactly
from outward.interface.commands import DECIMAL
from outward.interface.graphs import NAME, Array


def rounded_up(value: float, digits: int = 4) -> Fraction:
    return Fraction(at_most(float(value), digits))


def rounded_down(value: float, digits: int = 4) -> Fraction:
    return Fraction(at_least(float(value), digits))


def shifted(names: Iterable[str], centre: Iterable[Fraction]) -> list[str]:
    """x - centre, as formulas."""
    return [f"({x} - {exactly(c)})".replace("- -", "+ ") if c else x for x, c in zip(names, centre, strict=False)]


def combination(weights: Array, terms: Sequence[str], digits: int = 6) -> str:
    """weights·terms, without the terms whose weights are only rounding errors."""
    least = 10.0 ** -(digits + 3) * np.abs(weights).max(initial=0)
    parts = [f"{w:.{digits}g}*{term}" for w, term in zip(weights, terms, strict=True) if abs(w) > least]
    return " + ".join(parts).replace("+ -", "- ") or "0"


def squares(rows: Array, terms: Sequence[str], digits: int = 6) -> str:
    """|rows @ terms|², written so that intervals see that it is not negative."""
    return " + ".join(f"({combination(row, terms, digits)})**2" for row in rows)


def short_form(form: Array) -> tuple[tuple[Fraction, ...], ...]:
    """Exactly symmetric, with entries that are only rounding errors dropped."""
    sizes = np.sqrt(form.diagonal())
    form = np.where(np.abs(form) > 1e-8 * sizes * sizes[:, None], (form + form.T) / 2, 0.0)
    form = np.triu(form) + np.triu(form, 1).T
    return tuple(tuple(Fraction(f"{entry:.7g}") for entry in row) for row in form)


def unused_name(stem: str, taken: Container[str]) -> str:
    """The stem itself, or with the least number after it that makes it new."""
    return next(name for number in count() if (name := f"{stem}{number or ''}") not in taken)


def substituted(formula: str, replacements: Mapping[str, str]) -> str:
    """With each of these names replaced by a text. The e of a number such as 1e3 is no name."""
    return re.sub(f"{DECIMAL}|{NAME}", lambda word: replacements.get(word[0], word[0]), formula)
