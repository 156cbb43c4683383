"""What a claim asks of a function V whose level is 1, in one form for all four kinds. It only guides the design."""

import math
from typing import Any, NamedTuple

from outward.interface.systems import Attraction, Barrier, Safety, Stability, Theorem
from outward_trainer.lyapunov.constants.estimates import SMALL_RISK

START = 0.7  # the most that V should be on the initial set
MOST_POWER = 12
SAFETY_DECAY = 0.1  # of the plant's pace


class Demand(NamedTuple):
    """L(V**power)/(power·V**(power − 1)) + (θ/2)·|gᵀ∇V|² + decay·(V − floor) ≤ 0, where a path may be."""

    decay: float = 0.0
    floor: float = 0.0
    theta: float = 0.0
    power: int = 1
    start: float = START
    only_above_starts: bool = False  # nothing is asked below `start`
    everywhere: bool = False  # it is asked above the level too

    def surplus(self, value: Any, generator: Any, variance: Any) -> Any:
        """The left side, in numpy or torch."""
        spread = self.theta / 2 + (self.power - 1) / 2 / (value + 1e-12)
        return generator + spread * variance + self.decay * (value - self.floor)


def demand_of(theorem: Theorem, pace: float, restless: bool) -> Demand:
    """`pace` is a typical rate of the closed loop, and `restless` says that a path cannot stay at the set-point."""
    if isinstance(theorem, Attraction):
        return Demand()
    if isinstance(theorem, Stability):
        floor = (0.6 if restless else 0.01) / max(float(theorem.margin), 1)
        return Demand(float(theorem.alpha), floor, everywhere=not theorem.sublevel)
    assert isinstance(theorem, Barrier)
    risk = float(1 - theorem.wanted) if theorem.wanted else SMALL_RISK
    rarity = -math.log(max(risk, 1e-300))
    if not isinstance(theorem, Safety):  # its risk is V**power at the start
        power = min(math.ceil(1.1 * rarity / -math.log(START)), MOST_POWER) if theorem.wanted else 2
        return Demand(power=power, start=min(math.exp(-1.1 * rarity / power), START) if theorem.wanted else START)
    if not theorem.dynamics.noisy:
        return Demand(only_above_starts=True)
    decay = SAFETY_DECAY * pace
    exponent = rarity + math.log(2 + decay * float(theorem.horizon))
    return Demand(decay, START, 1.3 * exponent / (1 - START))
