"""Systems in discrete time."""

from outward.claims.systems.discrete.dynamics import DiscreteDynamics, NeedsCells
from outward.claims.systems.discrete.laws import Exponential, Law, Normal, law_in_words
from outward.claims.systems.discrete.theorem import DiscreteTheorem
from outward.claims.systems.discrete.theorems import DiscreteBarrier, DiscreteStability
from outward.claims.systems.system import Cut, Distribution, HighMoment, Sides

__all__ = [
    "Cut",
    "DiscreteBarrier",
    "DiscreteDynamics",
    "DiscreteStability",
    "DiscreteTheorem",
    "Distribution",
    "Exponential",
    "HighMoment",
    "Law",
    "NeedsCells",
    "Normal",
    "Sides",
    "law_in_words",
]
