"""Claims about dynamical systems."""

from outward.claims.systems.answers import Answers, rounded_inward
from outward.claims.systems.claim import SystemClaim
from outward.claims.systems.discrete.dynamics import dynamics_of
from outward.claims.systems.dynamics import Dynamics
from outward.claims.systems.faces import crossing, face_box, face_in_words
from outward.claims.systems.names import quoted
from outward.claims.systems.regularity import not_lipschitz
from outward.claims.systems.sets import EVERYWHERE, Set, below, outside, zero_of
from outward.claims.systems.system import (
    Aim,
    Coupling,
    Face,
    Learned,
    LowerBowl,
    RareExit,
    Rows,
    Starts,
    System,
    Witness,
)
from outward.claims.systems.theorems import (
    Attraction,
    Barrier,
    Safety,
    Stability,
    Theorem,
    rare_exits,
)
from outward.claims.systems.theorems.stability import DEFAULT_MARGIN, STABLE_MARGIN
from outward.claims.systems.transport import MAX_LEARNED_STATES, Transport
from outward.claims.systems.variables import MAX_STATES, Variables

__all__ = [
    "DEFAULT_MARGIN",
    "EVERYWHERE",
    "MAX_LEARNED_STATES",
    "MAX_STATES",
    "STABLE_MARGIN",
    "Aim",
    "Answers",
    "Attraction",
    "Barrier",
    "Coupling",
    "Dynamics",
    "Face",
    "Learned",
    "LowerBowl",
    "RareExit",
    "Rows",
    "Safety",
    "Set",
    "Stability",
    "Starts",
    "System",
    "SystemClaim",
    "Theorem",
    "Transport",
    "Variables",
    "Witness",
    "below",
    "crossing",
    "dynamics_of",
    "face_box",
    "face_in_words",
    "not_lipschitz",
    "outside",
    "quoted",
    "rare_exits",
    "rounded_inward",
    "zero_of",
]
