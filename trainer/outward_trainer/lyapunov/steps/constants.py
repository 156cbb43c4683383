"""Estimates constants in discrete time: those of continuous time, the tails' charge, and where steps land."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import product

import numpy as np

from outward.interface.graphs import Array, Interval
from outward.interface.proofs import bounds_on
from outward.interface.steps import DiscreteTheorem, Sides
from outward.interface.systems import Barrier, Face, Stability, Witness
from outward_trainer.lyapunov.constants.estimates import (
    SMALL_RISK,
    Estimate,
    estimate,
    falling_short,
    log_of_allowed_risk,
)
from outward_trainer.lyapunov.constants.probe import Probe, Values
from outward_trainer.lyapunov.constants.rare_exits import StepTerms
from outward_trainer.lyapunov.formulas import rounded_down, rounded_up
from outward_trainer.lyapunov.plant.points import exact_range
from outward_trainer.lyapunov.plant.swarm import extent, swarm_on
from outward_trainer.lyapunov.steps.problem import DiscreteProblem
from outward_trainer.prover.evaluator import Scalar

MOST_STATES_FOR_A_TIGHT_START = 4
SPARE = 0.01  # of the region's width, beyond the furthest landing that is found


def estimate_in_steps(probe: Probe, witness: Witness) -> Estimate:
    theorem = probe.theorem
    assert isinstance(theorem, DiscreteTheorem)
    found = _barrier(probe, theorem, witness) if isinstance(theorem, Barrier) else estimate(probe, witness)
    paying = [_paying_for_tails(theorem, each) for each in found.witnesses]
    return _with_landings(probe, theorem, found._replace(witnesses=paying))


def _barrier(probe: Probe, theorem: Barrier, witness: Witness) -> Estimate:
    """In many states, the highest start is a hard problem. An `a` that intervals prove is tried first."""
    if theorem.states > MOST_STATES_FOR_A_TIGHT_START:
        starts = theorem.over_all_parameters(extent(theorem, "initial", 2e-4)[None])
        if np.isfinite(plain := bounds_on(theorem.W, starts).hi.item()):
            found = _barrier_from(probe, theorem, replace(witness, a=rounded_up(plain)))
            if not found.shortfall and (theorem.wanted or theorem.risk(found.witnesses[0]) < SMALL_RISK):
                return found
    return _barrier_from(probe, theorem, replace(witness, a=Fraction(0)))


def _barrier_from(probe: Probe, theorem: Barrier, witness: Witness) -> Estimate:
    """The usual constants, or those of exponential moments where they do better. The witness has the least `a`."""
    found = estimate(probe, witness)
    if witness.growth_rate:
        return _with_growth(probe, theorem, found.witnesses[0])
    if theorem.horizon:
        return _lasting_by_exponential_moments(probe, theorem, found) if found.shortfall else found
    return (_reaching_by_exponential_moments if theorem.dynamics.noisy else _reaching_surely)(probe, theorem, found)


def _with_landings(probe: Probe, theorem: DiscreteTheorem, found: Estimate) -> Estimate:
    """A box in which steps land, for each witness that convexity does not serve."""
    problem, witnesses = probe.problem, found.witnesses
    assert isinstance(problem, DiscreteProblem)
    low_in_goal = bool(theorem.dynamics.landing and problem.walls_in_goal)
    needy = [each for each in witnesses if low_in_goal or not all(theorem.side_conditions_of_leaps(each).values())]
    if not needy or found.shortfall:
        return found
    if not theorem.dynamics.landing:
        return Estimate(witnesses, "is not convex, so a step may leap to where it is low", 0.0)

    highest = max(needy, key=theorem.level)
    reach = _reach(probe, theorem, highest)
    witnesses = [replace(each, landing=_box(theorem, each, reach)) if each in needy else each for each in witnesses]
    least = _least_beyond(probe, theorem, problem, _box(theorem, highest, reach))
    fitting = [each for each in witnesses if each.landing is None or least >= (theorem.floor_outside(each) or 0)]
    if fitting:
        return Estimate(fitting)
    return Estimate(witnesses, f"is as low as {least:.3g} where a step can land outside the region", 0.05)


def _with_growth(probe: Probe, theorem: Barrier, witness: Witness) -> Estimate:
    """For safety by LW ≤ r·W + c. What the risk leaves to spare is divided among a, b and c."""
    assert probe.problem.swarms.initial and witness.growth_rate
    rate, horizon, allowed = float(witness.growth_rate), float(theorem.horizon), float(1 - theorem.wanted)
    a, b = probe.extreme(probe.problem.swarms.initial, 1), probe.edge()
    c = max(probe.most(lambda values: np.where(b >= values.W, values.LW - rate * values.W, -np.inf)), 0)
    log_risk = float(np.log((a + c * horizon) / b)) + horizon * math.log1p(rate)
    if not log_risk < log_of_allowed_risk(theorem):
        return falling_short(theorem, [witness], log_risk)
    ease = min(math.exp(min(math.log(allowed) - log_risk, 3) / 3.1), 1.5)
    c = ease * c + (ease - 1) * (a / horizon + c)
    return Estimate([replace(witness, a=rounded_up(ease * a), b=rounded_down(b / ease), c=rounded_up(c))])


def _reaching_surely(probe: Probe, theorem: Barrier, found: Estimate) -> Estimate:
    """With no noise, any a below b will do, whatever probability is asked for."""
    plain = found.witnesses[0]
    if not (found.shortfall and 0 <= plain.a < plain.b):
        return found
    a, b = float(plain.a + (plain.b - plain.a) / 4), float(plain.b - (plain.b - plain.a) / 4)
    slowest = probe.most(lambda values: np.where(b >= values.W, values.LW, -np.inf))
    if not (-np.inf < slowest < 0 <= -probe.most(lambda values: -values.W)):
        return found
    return Estimate([replace(plain, a=rounded_up(a, 6), b=rounded_down(b, 6), zeta=rounded_down(-1e-3 * slowest, 1))])


def _tilted(terms: StepTerms, values: Values, theta: float, b: float) -> Array:
    """The theorem's T, where W ≤ b."""
    tilted = terms.tilted(values, theta)
    return np.where(b >= values.W, np.nan_to_num(tilted.LW + theta / 2 * tilted.variance, nan=np.inf), -np.inf)


def _lasting_by_exponential_moments(probe: Probe, theorem: Barrier, found: Estimate) -> Estimate:
    """For safety with no decay: e^(θW) may grow, but too slowly for the horizon."""
    plain, terms, horizon = found.witnesses[0], StepTerms.of(theorem), float(theorem.horizon)
    a, top, table = 1.03 * float(plain.a), 0.99 * float(plain.b), probe.table()
    if not (theorem.dynamics.noisy and terms and terms.curvature < np.inf and 0 < a < top and table.W[0] >= 0):
        return found

    def with_room(c: float, b: float) -> float:
        return 1.1 * max(c, 0) + 0.02 * (b - a) / horizon

    def log_risk(theta: float, b: float) -> float:
        return theta * (a + with_room(_tilted(terms, table, theta, b).max(), b) * horizon - b)

    theta, b = min(product(1.3 ** np.arange(40) / top, np.linspace(a, top, 6)[1:]), key=lambda pair: log_risk(*pair))
    if not log_risk(theta, b) < log_of_allowed_risk(theorem):
        return found
    c = with_room(probe.most(partial(_tilted, terms, theta=theta, b=b)), b)
    witness = replace(plain, a=rounded_up(a), b=rounded_down(b), c=rounded_up(c), theta=rounded_down(theta), rare=None)
    return Estimate([witness]) if theorem.risk(witness) < 1 - theorem.wanted else found


def _reaching_by_exponential_moments(probe: Probe, theorem: Barrier, found: Estimate) -> Estimate:
    """For reach-avoid: a θ for which e^(θW) still falls outside the goal, if that lowers the risk."""
    plain, terms = found.witnesses[0], StepTerms.of(theorem)
    a, top = 1.03 * float(plain.a), 0.99 * float(plain.b)
    if not (terms and terms.curvature < np.inf and 0 < a < top):
        return found

    growth = partial(_tilted, terms)
    # As much as the claim needs, or else the most that there is.
    needed = -log_of_allowed_risk(theorem) if theorem.wanted else 0.0
    for exponent in (1.05 * needed,) if needed else (200.0, 50.0, 20.0, 10.0, 5.0):
        theta = exponent / (top - a)
        if growth(probe.table(), 1.1 * theta, top).max() < 0:
            slowest = probe.most(partial(growth, theta=1.1 * theta, b=top))
            zeta = rounded_down(-1e-3 * slowest, 1) if -np.inf < slowest < 0 else plain.zeta
            witness = replace(plain, a=rounded_up(a), b=rounded_down(top), theta=rounded_up(theta), zeta=zeta)
            if slowest < 0 and (found.shortfall or theorem.risk(witness) < theorem.risk(plain)):
                return Estimate([witness, *([] if found.shortfall else found.witnesses)])
    return found


def _paying_for_tails(theorem: DiscreteTheorem, witness: Witness) -> Witness:
    """With c raised by what the theorem charges for the noise beyond its windows, unless c is far above that."""
    charge = theorem.tail_charge(witness)
    if not charge or witness.c > 10**4 * charge or theorem.aim.kind == "reach-avoid":
        return witness
    return replace(witness, c=rounded_up(float(witness.c + 2 * charge), 6))


def _reach(probe: Probe, theorem: DiscreteTheorem, witness: Witness) -> Interval:
    """The least and the greatest value of each state after a step that the theorem follows."""
    level = float(theorem.level(witness))
    top = np.inf if isinstance(theorem, Stability) and not theorem.sublevel else level
    swarm = probe.problem.swarms.inside
    if isinstance(theorem, Barrier) and theorem.may_leave:  # `inside` lacks the points that are sure to leave
        swarm = swarm_on(theorem, [[]])
    starts = np.vstack([probe.points_below(level), swarm.reservoir])
    starts = starts[swarm.holds(starts)]
    ends = []
    for node in theorem.dynamics.landing or ():
        state = Scalar(node)
        for sign in (-1, 1):

            def score(x: Array, state: Scalar = state, sign: int = sign) -> Array:
                return np.where(probe.W(x) <= top, sign * state(x), -np.inf)

            ends.append(sign * swarm.climb(score, starts, 16).score)
    lo, hi = np.reshape(ends, (-1, 2)).T
    box = theorem.dynamics.box[0, : theorem.states]
    return Interval(np.where(np.isfinite(lo), lo, box.lo), np.where(np.isfinite(hi), hi, box.hi))


def _box(theorem: DiscreteTheorem, witness: Witness, reach: Interval) -> Sides:
    """The region's own side where that is sealed or out of reach, and otherwise a little beyond the reach."""
    dynamics, sides = theorem.dynamics, []
    for i, name in enumerate(theorem.system.states):
        lo, hi = exact_range(dynamics, i)
        under, over = (Fraction(end) for end in (reach.lo[i], reach.hi[i]))
        spare, sealed = Fraction(SPARE) * (hi - lo), witness.sealed or ()
        if Face(name, "lower", False) not in sealed and under - spare < lo:
            lo -= rounded_up(float(lo - under + spare), 3)
        if Face(name, "upper", False) not in sealed and over + spare > hi:
            hi -= rounded_down(float(hi - over - spare), 3)
        sides.append((lo, hi))
    return tuple(sides)


def _least_beyond(probe: Probe, theorem: DiscreteTheorem, problem: DiscreteProblem, sides: Sides) -> float:
    slabs = (problem.swarm_in(theorem.over_all_parameters(slab)) for slab in theorem.slabs(sides).values())
    return min((probe.extreme(swarm, -1) for swarm in slabs), default=np.inf)
