"""The theorems about systems, one to a file. `proofs/theorems.md` proves them."""

from outward.claims.systems.theorems.attraction import Attraction
from outward.claims.systems.theorems.barrier import Barrier
from outward.claims.systems.theorems.base import Theorem
from outward.claims.systems.theorems.reach_avoid import ReachAvoid
from outward.claims.systems.theorems.safety import Safety
from outward.claims.systems.theorems.stability import Stability

__all__ = ["THEOREMS", "Attraction", "Barrier", "ReachAvoid", "Safety", "Stability", "Theorem"]

THEOREMS: dict[str, type[Stability | Safety | ReachAvoid | Attraction]] = {
    "stability": Stability,
    "safety": Safety,
    "reach-avoid": ReachAvoid,
    "attraction": Attraction,
}
