"""Claims about dynamical systems."""

from outward.claims.systems.answers import Answers, rounded_inward
from outward.claims.systems.discrete.dynamics import dynamics_of
from outward.claims.systems.dynamics import MAX_STATES, Dynamics, Variables
from outward.claims.systems.faces import crossing, face_box, face_in_words
from outward.claims.systems.feedback import closed_loop
from outward.claims.systems.names import quoted
from outward.claims.systems.regularity import not_lipschitz
from outward.claims.systems.sets import zero_of
from outward.claims.systems.stochastic import SystemClaim
from outward.claims.systems.system import (
    Aim,
    Control,
    Coupling,
    Face,
    Learned,
    LowerBowl,
    RareExit,
    Rows,
    Sampled,
    Starts,
    System,
    Witness,
)
from outward.claims.systems.theorems import (
    DEFAULT_MARGIN,
    EVERYWHERE,
    Attraction,
    Barrier,
    Safety,
    Set,
    Stability,
    Theorem,
    below,
    outside,
    rare_exits,
)
from outward.claims.systems.theorems.sampled import SampledTheorem
from outward.claims.systems.theorems.stability import STABLE_MARGIN
from outward.claims.systems.transport import MAX_LEARNED_STATES, Transport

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
    "Control",
    "Coupling",
    "Dynamics",
    "Face",
    "Learned",
    "LowerBowl",
    "RareExit",
    "Rows",
    "Safety",
    "Sampled",
    "SampledTheorem",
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
    "closed_loop",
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
