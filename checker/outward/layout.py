"""Lays a report's figures out for people, in the terminal and on the page. No verdict rests on this file."""

import re
import textwrap
from collections.abc import Iterator
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

# The details that are warnings, or in the user's own units. They come before the claim.
ANSWERS = (
    "vacuous",
    "caution",
    "starts",
    "range_kept",
    "range_kept_until",
    "probability_at_least",
    "risk_at_most",
    "settles_to_rms",
    "arrival_by",
    "volume_at_least",
    "images",
    "samples",
    "clean_accuracy",
    "certified_accuracy",
    "refuted_accuracy",
    "undecided_images",
    "undecided_samples",
    "median_radius",
    "bounds",
    "reached",
)
# The notes of a search that say why it failed, and those that name a file. They come before the answers.
CAUSES = ("search", "simulation", "hint", "rounding")
FILES = ("page", "table", "controller", "kept")
# Any other key is its own label.
LABELS = {
    "starts": "starts covered",
    "settles_to_rms": "settles to (root mean square)",
    "arrival_by": "in the goal by",
    "refuted_accuracy": "not robust (wrong, or attacked)",
    "reached": "values reached",
    "alpha": "decay rate α",
    "c": "allowance c",
    "m": "level m of W on the boundary",
    "starts_have_W_at_most": "W at the starts, at most",
    "rare_exit": "constants of the bound on rare exits",
    "ratio_at_least": "margin m/(c/α) at least",
    "zeta": "least descent ζ",
}
MOST_ON_A_LINE, MOST_LINES = 3, 24  # entries of a table


def label(key: str) -> str:
    return LABELS.get(key, key.replace("_", " "))


def percent(fraction: float) -> str:
    """Rounded down."""
    return f"{int(Fraction(str(fraction)) * 10**4) / 100:g}%"


def probability(decimal: str) -> str:
    """The same number, with a long run of nines written as its distance from 1."""
    if not decimal.startswith("0.9999999"):
        return decimal
    return f"1 − {Context(len(decimal)).subtract(1, Decimal(decimal)).normalize(Context(len(decimal))):e}"


def plain(detail: object, key: str = "") -> str:
    """One line. A list is the two ends of a range."""
    if isinstance(detail, dict):
        return ", ".join(_entry(name, value, key) for name, value in detail.items())
    if isinstance(detail, float) and key.endswith("accuracy"):
        return percent(detail)
    if isinstance(detail, str) and key == "probability_at_least":
        return probability(detail)
    return " to ".join(map(str, detail)) if isinstance(detail, list) else str(detail)


def _entry(name: str, value: object, key: str) -> str:
    if key == "risk_at_most":
        return f"{value} {span_in_words(name)}"
    return f"{name} from {plain(value)}" if isinstance(value, list) else f"{name} {plain(value)}"


def span_in_words(span: str) -> str:
    """A key of `risk_at_most`."""
    return {"horizon": "by the horizon", "hour": "in an hour"}.get(span, f"in a {span.replace('_', ' ')}")


def lines_of(detail: object, key: str) -> list[str]:
    if isinstance(detail, dict) and key != "risk_at_most" and len(detail) > MOST_ON_A_LINE:
        lines = [_entry(name, value, key) for name, value in detail.items()]
        more = len(lines) - MOST_LINES
        return lines if more <= 1 else [*lines[:MOST_LINES], f"and {more:,} more, which --json lists"]
    return [plain(detail, key)]


def labelled(details: dict[str, Any]) -> list[tuple[str, list[str]]]:
    return [(label(key), lines_of(value, key)) for key, value in details.items()]


def sentences(text: str) -> list[str]:
    return re.split(r"(?<=\.) (?=[A-Z])", text)


def row(name: str, lines: list[str], width: int | None) -> Iterator[str]:
    """The lines stand beside their name, one below another."""
    first = f"  {name}: " if name else "  "
    below = " " * len(first)
    for number, line in enumerate(map(printable, lines)):
        start = below if number else first
        if width is None:
            yield start + line
        else:
            indent = below + "  " * (len(lines) > 1 and bool(name))
            wrapper = textwrap.TextWrapper(width, start, indent, break_long_words=False, break_on_hyphens=False)
            yield from wrapper.wrap(line)


def printable(text: str) -> str:
    """Text from a file must not steer a terminal, or start a line of its own."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
