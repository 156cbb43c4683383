"""Numbers and names as a claim's words show them: rounded to the safe side, and quoted."""

import re
import unicodedata
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Inexact
from fractions import Fraction


def at_least(value: Fraction | float, digits: int = 6) -> str:
    """A short decimal that `value` is at least."""
    return _decimal(value, Context(digits, ROUND_FLOOR))


def at_most(value: Fraction | float, digits: int = 6) -> str:
    return _decimal(value, Context(digits, ROUND_CEILING))


def exactly(value: Fraction) -> str:
    """As a decimal if there is a short one, and otherwise as a ratio."""
    context = Context(64)
    text = _decimal(value, context)
    return str(value) if context.flags[Inexact] else text


def _decimal(value: Fraction | float, context: Context) -> str:
    if isinstance(value, float) and not abs(value) < float("inf"):
        return str(value)
    number = context.divide(*value.as_integer_ratio()).normalize(context)
    return format(number, "f" if -7 < number.adjusted() < 16 else "e")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, length: int = 400) -> str:
    return text if len(text) <= length else f"{text[:length]}… ({len(text):,} characters in all)"


def in_quotes(name: str, length: int = 40) -> str:
    """A name that the author chose, so that it cannot pass for the claim's own words, nor seem to end its quotes."""

    def safe(letter: str) -> bool:
        left_to_right = unicodedata.category(letter) in ("Lu", "Ll", "Lo") and unicodedata.bidirectional(letter) == "L"
        return left_to_right or letter in "°²³€£" or (" " <= letter <= "~" and letter not in "\"'`\\")

    shown = "".join(letter if safe(letter) else f"\\u{ord(letter):04x}" for letter in name[:length])
    shown = re.sub(r"\. (?=[A-Z])", r".\\u0020", shown)  # a report starts a line for each sentence
    return f'"{shown}{"…" * (len(name) > length)}"'
