"""Proposes a W for each kind of claim under sampled control, with the constants that its program supports."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from math import comb

import numpy as np

from outward.interface.commands import InputError
from outward.interface.graphs import Array
from outward.interface.proofs import Point, Role, lies_in
from outward.interface.squares import SquaresRule
from outward.interface.systems import Attraction, Barrier, LowerBowl, RareExit, Safety, Stability, Witness, outside
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.formulas import combination, rounded_down, rounded_up, shifted, short_form, squares
from outward_trainer.lyapunov.plant.lifted import count_nonlinear
from outward_trainer.lyapunov.plant.points import exact_point
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.proving.obligations import MOST_STATES_TO_SPLIT
from outward_trainer.lyapunov.sampled.growth import Growth, Sets
from outward_trainer.lyapunov.sampled.linear_loop import LinearLoop
from outward_trainer.lyapunov.sampled.loop import Loop
from outward_trainer.lyapunov.sampled.program import MOST_APART, Shape, Wish
from outward_trainer.lyapunov.sampled.sampler import has_jumps
from outward_trainer.prover.budget import Budget

MOST_TERMS_TO_LIFT = 600  # of the controller
WIDE_SPANS = (0.05, 0.15, 0.4, 1.0)
DIGITS = 10
PARTS_OF_THETA = (0.98, 0.6, 0.25, 0.05)  # the program takes a noise that varies at its loudest, which is only a guess


def clocked_candidates(problem: Problem, budget: Budget) -> Iterator[Candidate]:
    """Each is for when the ones before it were not proved. If none meets the claim, the last is the first attempt's."""
    fallback = None
    for loop in _loops(problem):
        sets = Sets(loop)
        for wish in _wishes(loop):
            with suppress(InputError, np.linalg.LinAlgError):  # past one of the rule's limits, or past the floats
                growth = Growth(loop, sets, wish, budget.part(0.5))
                if (shape := growth.run()) is None:
                    continue
                fallback = fallback or Candidate("quadratic", _functions(loop, shape, problem.scale_for_tolerance))
                yield from _settled(growth, shape) if shape.decays else ()
    if fallback:
        yield fallback


def _loops(problem: Problem) -> Iterator[Loop]:
    """Sectors need no splitting. Splitting reaches further for a network, but only in very few states."""
    linear, terms = LinearLoop.of(problem), count_nonlinear(problem.dynamics.samples.values())
    lifted = [(linear, True)] * (terms <= MOST_TERMS_TO_LIFT and not has_jumps(problem.dynamics))
    if not linear.growth() < 1:  # a dead zone or a relay may still keep paths near, by its slope over a wider span
        linear = min(linear, *(LinearLoop.of(problem, span) for span in WIDE_SPANS), key=LinearLoop.growth)
    evaluated = [(linear, False)] * (terms > 0 and problem.count <= MOST_STATES_TO_SPLIT)
    for way in evaluated + lifted if terms > MOST_APART and problem.count <= 2 else lifted + evaluated:
        if way[0].decay() > (-np.inf if problem.theorem.aim.horizon else 0):
            with suppress(InputError):
                yield Loop(problem, *way)


def _wishes(loop: Loop) -> Iterator[Wish]:
    """Only stability gives α. Otherwise a fast decay outweighs noise and disturbances, and a slow one reaches far."""
    problem, theorem, pace, decay = loop.problem, loop.problem.theorem, loop.pace, loop.linear.decay()
    horizon, noisy = float(theorem.aim.horizon or 0), problem.dynamics.noisy
    if isinstance(theorem, Stability):
        alphas = [float(theorem.alpha)]
    elif problem.is_restless or loop.controller is None:
        alphas = [part * pace for part in ((0.1, 0.3, 0.02) if noisy else (0.3, 0.1, 0.6))]
    else:
        alphas = [0.01 * pace, 0.2 * pace]
    if isinstance(theorem, Barrier) and horizon:  # each adds its part of the level to W, by the horizon
        alphas += [-part * float(1 - theorem.wanted if noisy else 1) / horizon for part in (0.1, 0.5)]
    for alpha in (alpha for alpha in alphas if alpha and alpha < decay):
        spare = min((0.004 if loop.controller else 0.04) * pace, (decay - alpha) / 10)
        margin = float(theorem.margin) if isinstance(theorem, Stability) else alpha > 0
        most_c = (0.96 if loop.controller else 0.9) * alpha / margin if margin else np.inf
        tilted = isinstance(theorem, Barrier) and noisy and alpha > 0
        for exact in (True, False) if loop.rests_exactly else (False,):
            yield Wish(alpha, spare, most_c, exact, tilted=tilted, horizon=horizon)


def _functions(loop: Loop, shape: Shape, scale: float) -> Witness:
    """W is V plus small terms in the states and the hold error, so that a bound on W − V need not cancel anything."""
    assert shape.P is not None and shape.V is not None
    n, clock = loop.count, loop.problem.dynamics.clock
    offsets = shifted(loop.names, [loop.centre[i] for i in loop.own])
    errors = [f"({u} - ({combination(gains, offsets[:n], 7)}))" for u, gains in zip(offsets[n:], loop.K, strict=True)]
    terms, change = offsets[:n] + errors, np.eye(1 + len(offsets))
    change[1 + n :, 1 : 1 + n] = loop.K

    def with_constant(text: str, constant: float) -> str:
        return f"({text} + {constant:.{DIGITS}g})".replace("+ -", "- ") if constant else f"({text})"

    V = with_constant(squares(np.linalg.cholesky(scale * shape.V[1:, 1:]).T, terms[:n], DIGITS), scale * shape.V[0, 0])
    parts, degree = [V], len(shape.P) - 1
    for k, whole in enumerate(shape.P):
        form = scale * (change.T @ whole @ change - np.pad(shape.V, (0, len(errors))))
        upper = np.triu(form[1:, 1:]) + np.triu(form[1:, 1:], 1)
        rows = [f"{term}*({combination(row, terms, DIGITS)})" for term, row in zip(terms, upper, strict=True)]
        factors = [str(comb(degree, k))] * (0 < k < degree) + _power(clock, k) + _power(f"(1 - {clock})", degree - k)
        parts.append("*".join([*factors, with_constant(" + ".join(rows), form[0, 0])]))
    return Witness(" + ".join(parts), between=V)


def _power(base: str, exponent: int) -> list[str]:
    return [base if exponent == 1 else f"{base}**{exponent}"] if exponent else []


def _settled(growth: Growth, shape: Shape) -> Iterator[Candidate]:
    """The boldest constants first. A controller that was only evaluated at points may need a lower level."""
    loop, problem = growth.loop, growth.loop.problem
    scale, top = problem.scale_for_tolerance, min(growth.clear_level(shape), 1.0)
    blank = replace(_functions(loop, shape, scale), sealed=problem.sealed or None)
    bowl, theorem = LowerBowl(short_form(0.99 * scale * growth.bowl(shape)), Fraction(0)), None
    # With an outline, a condition that sums of squares leave open is not split: the next constants are a better hope.
    outlines = {role: [SquaresRule((), loop.centre)] for role in (Role.GENERATOR, Role.RARE_EXIT)}
    if loop.controller and shape.multipliers:  # that obligation has no other atoms, so these keep their numbers
        multipliers = scale * min(1.0, loop.period * loop.pace) * shape.multipliers[1]
        sectors = loop.controller.table.hints(0 * multipliers, 0 * multipliers, multipliers)
        outlines[Role.SAMPLE] = [SquaresRule((), loop.centre, sectors=sectors)]
    rare = _rare_exits(growth, shape, scale)
    parts = (0.998,) if loop.controller or loop.whole_region else (0.95, 0.7)
    for part in parts:
        for witness in _constants(growth, shape, blank, scale, part * top):
            candidate = Candidate(
                "quadratic", witness, settled=True, theorem=theorem, outlines=outlines, bowl=bowl, rare=rare
            )
            claim = problem.claim(candidate)
            candidate.theorem = theorem = claim.theorem
            if all(claim.side_conditions().values()):
                yield candidate


def _rare_exits(growth: Growth, shape: Shape, scale: float) -> list[RareExit]:
    """For the report on a claim of stability."""
    problem = growth.loop.problem
    if not (isinstance(problem.theorem, Stability) and problem.dynamics.noisy and (found := growth.tilted(shape))):
        return []
    rate, b = rounded_down(found[0]), rounded_up(1.01 * scale * found[1].c)
    return [RareExit(rounded_down(part * found[1].theta / scale, 3), rate, b) for part in PARTS_OF_THETA]


def _constants(growth: Growth, shape: Shape, blank: Witness, scale: float, level: float) -> Iterator[Witness]:
    """LW + αW ≤ c holds where W ≤ 1, and each theorem's condition follows from that."""
    assert shape.V is not None
    problem, alpha, c, sets = growth.loop.problem, growth.wish.alpha, 1.01 * shape.c, growth.sets
    theorem, b = problem.theorem, rounded_down(level)
    if isinstance(theorem, Stability):
        m = rounded_down(scale * level) if theorem.margin else Fraction(0)
        yield replace(blank, c=rounded_up(scale * c), m=m)
        return
    if sets.away:
        rim = min(sets.away.of(growth.bowl(shape)), level)
        if not c < alpha * rim:
            return
        low = (c / alpha + rim) / 2  # samples may have missed the lowest point outside the goal
        blank = replace(blank, zeta=rounded_down((alpha * low - c) / 2, 2))
        if isinstance(theorem, Attraction):
            yield replace(blank, a=rounded_down(low, 6), b=b, start=_start(problem, sets.away.points, shape.V, level))
            return
    if not (sets.starts and isinstance(theorem, Barrier)):
        return
    start = sets.starts.of(shape.V[1:, 1:]) + shape.V[0, 0]
    start = min(1.02 * start + 1e-4 * level, (start + level) / 2)
    blank = replace(blank, a=rounded_up(start, 6), b=b, **problem.points)  # type: ignore[arg-type]
    if alpha < 0:
        yield replace(blank, c=rounded_up(c - alpha * level), pathwise=None if problem.dynamics.noisy else True)
        return
    if not problem.dynamics.noisy:
        band = {"a": rounded_up((max(start, c / alpha) + level) / 2, 6), "pathwise": True}
        yield replace(blank, **band) if isinstance(theorem, Safety) else blank  # type: ignore[arg-type]
        return
    for theta in (rounded_down(part * shape.theta, 3) for part in PARTS_OF_THETA):
        if isinstance(theorem, Safety):
            yield replace(blank, rare=RareExit(theta, rounded_down(alpha), rounded_up(c)))
        else:
            yield replace(blank, theta=theta)
    yield replace(blank, c=rounded_up(c)) if isinstance(theorem, Safety) else blank


def _start(problem: Problem, rim: Array, V: Array, level: float) -> Point:
    """Outside the goal, and where V is below the level; () if none is found. `rim` are points just outside the goal."""
    theorem, count = problem.theorem, problem.count
    assert isinstance(theorem, Attraction)
    for point in np.vstack([problem.centre + (rim - problem.centre) * further for further in (1.05, 1.001)]):
        offset = np.append(1, (point - problem.centre)[:count])
        exact = exact_point(theorem, point)
        if offset @ V @ offset < 0.999 * level and lies_in(outside(theorem.goal), exact) and theorem.contains(exact):
            return exact
    return ()
