"""Obligations, cells, rules and proofs."""

from outward.kernel.proof.cells import EVERY, Cells, Space, join
from outward.kernel.proof.lemmas import LemmaForms, Lemmas
from outward.kernel.proof.obligation import Obligation, Role
from outward.kernel.proof.points import Point, bounds_at, bounds_on, breaks, lies_in, met, tight_bounds_on
from outward.kernel.proof.quadratic import QuadraticRule, enclose_form
from outward.kernel.proof.replay import replay
from outward.kernel.proof.rules import AffineRule, IntervalRule, LinearRule, slope_hints, term_by_term
from outward.kernel.proof.shape import Proof
from outward.kernel.proof.tighten import LOWER, UPPER, Targets, Tighten
from outward.kernel.proof.tree import CASES, FIRST_RULE, OPEN, SPLIT, Rule, Tree, batch_size

__all__ = [
    "CASES",
    "EVERY",
    "FIRST_RULE",
    "LOWER",
    "OPEN",
    "SPLIT",
    "UPPER",
    "AffineRule",
    "Cells",
    "IntervalRule",
    "LemmaForms",
    "Lemmas",
    "LinearRule",
    "Obligation",
    "Point",
    "Proof",
    "QuadraticRule",
    "Role",
    "Rule",
    "Space",
    "Targets",
    "Tighten",
    "Tree",
    "batch_size",
    "bounds_at",
    "bounds_on",
    "breaks",
    "enclose_form",
    "join",
    "lies_in",
    "met",
    "replay",
    "slope_hints",
    "term_by_term",
    "tight_bounds_on",
]
