"""A sampled loop near its equilibrium, where one period is a matrix."""

from dataclasses import dataclass

import numpy as np
import scipy  # it loads a submodule on first use

from outward.interface.certificates import at_least
from outward.interface.graphs import Array, ancestors
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.sampled.sampler import has_jumps
from outward_trainer.prover.evaluator import Evaluator


@dataclass(frozen=True)
class LinearLoop:
    """dx = (A·x + B·u) dt, and each sample makes u = K·x."""

    A: Array
    B: Array
    K: Array
    period: float

    @staticmethod
    def of(problem: Problem, span: float = 0.0) -> "LinearLoop":
        """By differences; for K, over the part `span` of the region. By default it is small, unless K jumps."""
        dynamics, count = problem.dynamics, problem.count

        def slopes(function: Evaluator, columns: slice, scale: float) -> Array:
            steps = scale * np.diag(problem.half_widths)[columns]
            change = function(problem.centre + steps) - function(problem.centre - steps)
            return np.nan_to_num(change.T / (2 * steps.sum(1)), posinf=0, neginf=0)

        drift, samples = (Evaluator(dynamics.graph.concat(x)) for x in (dynamics.drift, [*dynamics.samples.values()]))
        A, B = (slopes(drift, columns, 1e-5) for columns in (slice(count), dynamics.held_inputs))
        period = dynamics.enclosures([dynamics.period]).midpoint().item()
        span = span or (0.15 if has_jumps(dynamics) else 1e-5)
        return LinearLoop(A, B, slopes(samples, slice(count), span), period)

    def over(self, period: float) -> Array:
        """The map from the states at one sample to those at the next."""
        count, held = self.B.shape
        flow = scipy.linalg.expm(np.pad(np.hstack([self.A, self.B]), ((0, held), (0, 0))) * period)
        return flow[:count] @ np.vstack([np.eye(count), self.K])

    def growth(self, period: float | None = None) -> float:
        """The factor by which its least stable mode grows in one period."""
        step = self.over(period or self.period)
        return float(np.abs(np.linalg.eigvals(step)).max()) if np.isfinite(step).all() else np.inf

    def decay(self, period: float | None = None) -> float:
        """The greatest rate α at which a quadratic W can fall."""
        return -2 * float(np.log(max(self.growth(period), 1e-300))) / (period or self.period)

    def longest_period(self, alpha: float = 0.0) -> float | None:
        """Up to which every period allows the rate `alpha`, if that is shorter than this one. None if none does."""
        periods = self.period * np.geomspace(1e-4, 1, 200)
        failing = next((i for i, period in enumerate(periods) if not self.decay(period) > alpha), 0)
        if not failing:
            return None
        good, bad = periods[failing - 1 : failing + 1]
        for _ in range(12):
            middle = (good + bad) / 2
            good, bad = (middle, bad) if self.decay(middle) > alpha else (good, middle)
        return float(good)


def sampling_hint(problem: Problem) -> str:
    """A cause of failure that is peculiar to sampled control, or ""."""
    dynamics, given = problem.dynamics, problem.stated.claim.function
    if hint := _slow_sampling(problem):
        return hint
    if given and set(dynamics.inputs[dynamics.held_inputs]).isdisjoint(ancestors([problem.theorem.W])):
        return "the W given reads no held value, so it must suit every one in its range; leave `function` out"
    return ""


def _slow_sampling(problem: Problem) -> str:
    """A hint, if the linearised loop fails at this period and would not at a shorter one."""
    loop, alpha = LinearLoop.of(problem), float(problem.theorem.aim.alpha or 0)
    rate = alpha if loop.growth() < 1 else 0.0
    if loop.decay() > rate or (longest := loop.longest_period(rate)) is None:
        return ""
    if rate:
        return (
            f"at this period the linearised loop lets a quadratic W decay at a rate of only {loop.decay():.3g}; "
            f"lower alpha, or take a period below {at_least(longest, 3)}"
        )
    fast_enough = loop.longest_period(alpha) if alpha else None
    return (
        f"the period is too long: the linearised loop grows by a factor of {loop.growth():.4g} in each. It is stable "
        f"for periods below {at_least(longest, 3)}"
        + (f", and fast enough for alpha below {at_least(fast_enough, 3)}" if fast_enough else "")
    )
