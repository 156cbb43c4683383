"""The values that an option admits, stated once for the command line and for Python. Imports no library."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any

from outward.interface.commands import InputError, parse_number, require

DEFAULT_SECONDS = 300.0  # of a search


@dataclass(frozen=True)
class Range:
    words: str  # they follow "must be"
    admits: Callable[[Any], bool]
    parse: Callable[[str], Any]  # from the command line
    placeholder: str  # in --help


def whole(least: int, most: int = 2**63 - 1) -> Range:
    words = f"a whole number from {least} to {'2**63 - 1' if most == 2**63 - 1 else most}"
    return Range(words, lambda n: isinstance(n, Integral) and least <= int(n) <= most, int, "N")


def one_of(names: tuple[str, ...]) -> Range:
    return Range(f"one of {', '.join(names)}", names.__contains__, str, "|".join(names))


def _whole_numbers(text: str) -> tuple[int, ...]:
    return tuple(int(piece) for piece in text.split(",") if piece)


WHOLE, COUNT = whole(0), whole(1)
JOBS = whole(1, 4096)
SEED = WHOLE  # torch takes seeds below 2**64, and some searches add to theirs
STEPS = Range("a list of positive steps", lambda steps: all(map(COUNT.admits, steps)), _whole_numbers, "N,N")
POSITIVE = Range("a positive number", lambda x: 0 < x < math.inf, float, "X")
NONNEGATIVE = Range("a number of at least 0", lambda x: 0 <= x < math.inf, float, "X")
FRACTION = Range("between 0 and 1", lambda x: 0 <= x <= 1, float, "X")
SECONDS = Range("a number of seconds, at least 0", lambda x: x >= 0, float, "S")
# These stay text, so that 0.1 and 8/255 are read exactly.
EXACT = Range("a decimal or a ratio", lambda x: parse_number(str(x)) is not None, str, "X")
EXACT_POSITIVE = Range("a decimal or a ratio above 0", lambda x: parse_number(str(x)) > 0, str, "X")
TEXT = Range("text that is not empty", bool, str, "TEXT")


def require_in(allowed: Range, name: str, value: object) -> None:
    try:
        admitted = allowed.admits(value)
    except (InputError, TypeError, ValueError):
        admitted = False
    require(admitted, f"{name} must be {allowed.words}, not {value!r}")


def option(default: Any, allowed: Range, meaning: str) -> Any:
    """A field of an `Options` dataclass. It is also a flag of the command that takes those options."""
    return field(default=default, metadata={"range": allowed, "meaning": meaning})


@dataclass(frozen=True, kw_only=True)
class Options:
    def __post_init__(self) -> None:
        for entry in fields(self):
            value = getattr(self, entry.name)
            if "range" in entry.metadata and not (value is None and entry.default is None):
                require_in(entry.metadata["range"], entry.name, value)
