"""The sums-of-squares rule, and the expansions that a search needs to write its hints."""

from outward.kernel.arithmetic.polynomials import ONE, Monomial, Polynomial
from outward.kernel.proof.squares import Sectors, Squares, SquaresRule
from outward.kernel.proof.squares.atoms import Call
from outward.kernel.proof.squares.expansion import Lifting, RingExpansion
from outward.kernel.proof.squares.identities import value_call, with_waves_summed
from outward.kernel.proof.squares.matrices import Basis, Ellipsoid
from outward.kernel.proof.squares.ranges import Ranges, SectorBounds, carriers
from outward.kernel.proof.squares.rule import Combination, SquaresForm
from outward.kernel.proof.squares.sweep import degree_in

__all__ = [
    "ONE",
    "Basis",
    "Call",
    "Combination",
    "Ellipsoid",
    "Lifting",
    "Monomial",
    "Polynomial",
    "Ranges",
    "RingExpansion",
    "SectorBounds",
    "Sectors",
    "Squares",
    "SquaresForm",
    "SquaresRule",
    "carriers",
    "degree_in",
    "value_call",
    "with_waves_summed",
]
