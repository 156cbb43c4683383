"""The rules that close a leaf by enclosing its terms. `outcome.py` says what every rule gives."""

from outward.kernel.proof.rules.enclosing import AffineRule, IntervalRule
from outward.kernel.proof.rules.hints import Bytes, Floats, Integers, slope_hints
from outward.kernel.proof.rules.linear import LinearRule
from outward.kernel.proof.rules.outcome import MAX_ROW_ELEMENTS, Outcome, batches, goals_with, term_by_term

__all__ = [
    "MAX_ROW_ELEMENTS",
    "AffineRule",
    "Bytes",
    "Floats",
    "Integers",
    "IntervalRule",
    "LinearRule",
    "Outcome",
    "batches",
    "goals_with",
    "slope_hints",
    "term_by_term",
]
