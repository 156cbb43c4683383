"""A proposed W, with what its family knows about proving it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from outward.interface.graphs import Interval
from outward.interface.proofs import QuadraticRule, Role, Space
from outward.interface.squares import SquaresRule
from outward.interface.systems import LowerBowl, RareExit, Theorem, Witness
from outward_trainer.prover.driver import Bounder

FIRST_TERM = ((0, Fraction(1)),)  # the multipliers of a rule that takes an obligation's first term alone
HIGH = (Role.BOUNDARY, Role.CONSTRAINT, Role.UNSAFE, Role.RANGE)  # each asks that W be at least its level
BOUNDS_W_BELOW = (Role.NONNEGATIVE, *HIGH)
BOUNDS_LW = (Role.GENERATOR, Role.RARE_EXIT)


@dataclass
class Candidate:
    """Only the first two fields are needed. The others spare the search some work.

    An *outline* is a sums-of-squares rule that has its basis and its squares, and still lacks its multipliers.
    A *bowl* is a quadratic form that lies under W.
    """

    family: str
    witness: Witness
    settled: bool = False  # whether the witness has its constants already
    theorem: Theorem | None = None  # for this W, if the family has derived it already
    hints: dict[Role, list[QuadraticRule]] = field(default_factory=dict)
    outlines: dict[Role, list[SquaresRule]] = field(default_factory=dict)  # the search adds their multipliers
    rare_outline: Callable[[Fraction], SquaresRule] | None = None  # for rare exits, if it depends on θ
    bowl: LowerBowl | None = None  # one that the outlines prove
    rare: Sequence[RareExit] = ()  # constants of rare exits for a report on stability, the boldest first
    core: Interval | None = None  # a box that holds {W ≤ m}, on which alone LW need be bounded
    power: tuple[str, int] | None = None  # V and p, if W = V**p with V quadratic
    retrain: Callable[[], "Candidate"] | None = None  # once the swarms have adopted the point at which this W fails
    bounder: Callable[[Space, Sequence[Any], bool], Bounder] | None = None  # for the obligations with hints
