"""Chooses the constants of LW + (θ/2)·|gᵀ∇W|² + a·W ≤ b, and with them the level, for the least risk."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from outward.interface.commands import InputError
from outward.interface.graphs import Array
from outward.interface.proofs import bounds_on
from outward.interface.steps import DiscreteTheorem
from outward.interface.systems import RareExit, Theorem
from outward_trainer.lyapunov.constants.probe import Probe, Values
from outward_trainer.lyapunov.formulas import rounded_down, rounded_up

CLIMBS = 4  # searches for worse points, each after the constants have changed
GIVEN_UP_FOR_DECAY = 0.1  # of the best exponent: a larger `a` leaves slack everywhere, which keeps the proof small
CAUTION = (0.1, 0.35, 1.25, 4, 15)  # the variance that a proof may have to pay for, over the most that samples show


class Choice(NamedTuple):
    theta: float
    a: float
    b: float
    level: float
    log_risk: float

    def constants(self) -> RareExit:
        return RareExit(rounded_down(self.theta), rounded_down(self.a), rounded_up(self.b))


class StepTerms(NamedTuple):
    """What the condition gains in discrete time: bounds on the norm and the trace of W's second order in the noise."""

    curvature: float  # inf if there are no exponential moments
    trace: float

    @staticmethod
    def of(theorem: Theorem) -> "StepTerms | None":
        if not isinstance(theorem, DiscreteTheorem):
            return None
        try:
            trace = bounds_on(theorem.dynamics.spread(theorem.W).trace, theorem.dynamics.box).hi.item()
            return StepTerms(float(theorem.curvature_in_noise()) if theorem.is_convex else np.inf, trace)
        except InputError:
            return StepTerms(np.inf, 0.0)

    def tilted(self, values: Values, theta: float) -> Values:
        """The values for which the condition of continuous time is that of discrete time."""
        room = 1 - 2 * theta * self.curvature
        inflation = 1 / room if room > 0.01 else np.nan
        return Values(values.W, values.LW + (inflation - 1) * self.trace, inflation * values.variance)


class Wish(NamedTuple):
    """What the constants are wanted for."""

    start: float  # W₀
    levels: Array  # those that may be chosen, in order
    time: float
    ease: float  # the part of each term that is kept as slack for the proof
    enough: float = 0.0  # a log risk that must be met
    frugal: bool = False  # take the lowest level that meets it, and not the least risk
    step: StepTerms | None = None


def _growth(values: Values, theta: float, a: float | Array, ease: float, step: StepTerms | None) -> Array:
    """The left side of the condition, with the slack that `ease` asks for."""
    values = step.tilted(values, theta) if step else values
    return values.LW + ease / 4 * np.abs(values.LW) + (1 + ease) * (theta / 2 * values.variance + a * values.W)


def _log_risk(wish: Wish, theta: float | Array, a: float | Array, b: Array, level: Array) -> Array:
    time = wish.time / np.maximum(1 - a, 0) if wish.step else wish.time
    return np.logaddexp(theta * (wish.start - level), np.log(a * time) + theta * (b / a - level) - 1)


def _on_grid(table: Values, wish: Wish, thetas: Array, rates: Array) -> Choice:
    """Tries each θ, a and level. Of those near the least risk, it takes the largest a."""
    last = np.searchsorted(table.W, wish.levels, side="right") - 1
    b = np.stack(
        [np.maximum.accumulate(_growth(table, t, rates[:, None], wish.ease, wish.step), 1)[:, last] for t in thetas]
    )
    theta, a, level = np.broadcast_arrays(thetas[:, None, None], rates[:, None], wish.levels)
    b = np.maximum(b, 0) + wish.ease / 10 * a * level
    risks = np.nan_to_num(_log_risk(wish, theta, a, b, level), nan=np.inf)
    tolerable = risks <= max(risks.min(), min(wish.enough, (1 - GIVEN_UP_FOR_DECAY) * risks.min()))
    if wish.frugal and (sufficient := risks <= wish.enough).any():
        tolerable = sufficient & (level == level[sufficient].min())
    best = np.lexsort([risks.ravel(), -a.ravel(), ~tolerable.ravel()])[0]
    return Choice(*(float(column.ravel()[best]) for column in (theta, a, b, level, risks)))


def from_table(table: Values, wish: Wish, rough: bool = False) -> Choice | None:
    """What the samples allow. It is optimistic, since they are only samples."""
    top = wish.levels[-1]
    if wish.step and not wish.step.curvature < 0.4 * top:
        return None
    table = Values(*(column[top >= table.W] for column in table))
    decay = (-table.LW / table.W)[(table.W > 0) & (table.LW < 0)]
    if not len(decay) or not 0 <= wish.start < top < np.inf:
        return None
    wish = wish._replace(levels=wish.levels[wish.levels >= table.W[0]])
    if not len(wish.levels):
        return None
    pace = float(np.median(decay))
    coarse = _on_grid(table, wish._replace(frugal=False), 3.0 ** np.arange(20) / top, pace * 3.0 ** np.arange(-7, 2))
    if rough:
        return _on_grid(table, wish, coarse.theta * 1.25 ** np.arange(-3, 5), coarse.a * 1.8 ** np.arange(-1, 3))
    return _on_grid(table, wish, coarse.theta * 1.12 ** np.arange(-8, 10), coarse.a * 1.4 ** np.arange(-3, 5))


def within_decay(table: Values, wish: Wish, alpha: float, c: float) -> list[Choice]:
    """Constants that follow from LW + αW ≤ c and |gᵀ∇W|² ≤ K·(W + floor), for ever more cautious guesses at K.

    Half of α pays for the variance. That leaves slack wherever the proof of the decay has none, as samples cannot see.
    """
    level = wish.levels[-1]
    floor, inside = level / 100, level >= table.W
    K = (table.variance / (table.W + floor))[inside].max(initial=0)
    a, b = alpha / 2, np.array(1.02 * c + alpha / 2 * floor)
    thetas = alpha / K / np.array(CAUTION) if K > 0 else []
    return [Choice(theta, a, float(b), level, float(_log_risk(wish, theta, a, b, level))) for theta in thetas]


def choose(probe: Probe, wish: Wish, is_useful: Callable[[Choice], bool] = lambda _: True) -> Choice | None:
    """`from_table`, once a search for worse points has found none that matters. None as soon as it is of no use."""
    for climbs in range(CLIMBS + 1):
        if (choice := from_table(probe.table(), wish)) is None or not is_useful(choice):
            return None
        if choice.log_risk >= wish.enough + 1 or climbs == CLIMBS:
            break

        def growth(values: Values, chosen: Choice = choice) -> Array:
            return np.where(
                chosen.level >= values.W, _growth(values, chosen.theta, chosen.a, wish.ease / 2, wish.step), -np.inf
            )

        if probe.most(growth) <= choice.b:
            break
    return choice
