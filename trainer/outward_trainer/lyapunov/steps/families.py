"""The families of W in discrete time: those of continuous time, each with the noise cut to suit it, and powers."""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Literal

import numpy as np

from outward.interface.commands import InputError
from outward.interface.steps import DiscreteTheorem
from outward.interface.systems import Witness
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.constants.probe import Probe
from outward_trainer.lyapunov.families.linearised import linearised_candidates
from outward_trainer.lyapunov.families.sources import ELLIPSOID, GIVEN, LINEARISED, NEURAL, POLYNOMIAL, TRAINED
from outward_trainer.lyapunov.families.workshop import Source, Workshop
from outward_trainer.lyapunov.formulas import shifted, squares
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.steps.constants import estimate_in_steps
from outward_trainer.lyapunov.steps.exponentials import MOST_STATES_FOR_EXPONENTIALS, exponential_candidates
from outward_trainer.lyapunov.steps.problem import DiscreteProblem

MOST_MONOMIALS = 500  # in the noise, of a power of a quadratic after a step
MOST_NOISES_FOR_A_NETWORK = 2
MOST_STATES_FOR_POWERS = 4
POWERS = (2, 4, 7, 11, 16)


def is_affordable(problem: DiscreteProblem, power: int, most: int = MOST_MONOMIALS) -> bool:
    """Whether the mean of this power of a quadratic is small enough to derive and to bound."""
    noises = len(problem.dynamics.noises) - len(problem.in_cells) if problem.dynamics.noisy else 0
    return power == 1 or math.comb(2 * power + noises, noises) <= most


def discrete_sources(problem: Problem) -> list[Source]:
    """The cheapest first. A claim of safety may also take the noise at its worst, which needs no mean at all."""
    assert isinstance(problem, DiscreteProblem)
    noises, aim = len(problem.dynamics.noises), problem.stated.claim

    def at_worst(source: Source) -> list[Source]:
        return [_adapted(source, "worst_case")] if aim.kind == "safety" and noises else []

    if aim.function:
        return [_adapted(GIVEN), *at_worst(GIVEN)]
    quadratic = LINEARISED._replace(candidates=_quadratics)
    sources = [_adapted(ELLIPSOID, "nominal" if problem.in_cells else None), _adapted(quadratic), *at_worst(quadratic)]
    if aim.initial:
        sources.append(_adapted(Source("exponential", _exponentials, MOST_STATES_FOR_EXPONENTIALS)))
    if aim.initial and noises:
        sources.append(_adapted(Source("quadratic", _powers, MOST_STATES_FOR_POWERS)))
    sources += [*at_worst(POLYNOMIAL), _adapted(POLYNOMIAL, "windowed"), _adapted(TRAINED), *at_worst(TRAINED)]
    if noises <= MOST_NOISES_FOR_A_NETWORK:
        sources.append(_adapted(NEURAL, "celled"))
    return [*sources, *at_worst(NEURAL)]


def _adapted(source: Source, cutting: Literal["nominal", "windowed", "celled", "worst_case"] | None = None) -> Source:
    """A source of continuous time, for steps. `cutting` names the variant of `DiscreteProblem` that it works on."""

    def candidates(shop: Workshop) -> Iterator[Candidate]:
        assert isinstance(shop.problem, DiscreteProblem)
        problem = getattr(shop.problem, cutting) if cutting else shop.problem
        for candidate in source.candidates(shop if problem is shop.problem else shop.for_problem(problem)):
            if cutting == "nominal":
                yield from _posed(_bare(candidate), shop.problem)
            else:
                uncut = _uncut_if_convex(candidate, shop.problem) if cutting == "windowed" else None
                yield from [uncut] if uncut else _posed(candidate, problem)

    return source._replace(candidates=candidates)


def _posed(candidate: Candidate, problem: DiscreteProblem) -> Iterator[Candidate]:
    """With the coarsest cells that leave it any constants, if it has cells, and with the next finer ones."""
    if candidate.power and not is_affordable(problem, candidate.power[1]):
        return
    refinements, offered = list(problem.refinements()), 0
    for refined in refinements:
        posed = _for_problem(candidate, refined)
        try:
            claim = refined.claim(posed)
            posed.theorem = claim.theorem
        except InputError:  # its mean is infinite, or too large to derive
            return
        if refined is refinements[-1] or not estimate_in_steps(Probe(refined, claim), posed.witness).shortfall:
            yield posed
            if (offered := offered + 1) == 2:
                return


def _uncut_if_convex(candidate: Candidate, problem: DiscreteProblem) -> Candidate | None:
    """A convex W needs no windows and no landing box, unless it must be low on a part of the boundary in the goal."""
    posed = None if problem.cuts or problem.walls_in_goal else next(_posed(candidate, problem), None)
    return posed if posed and isinstance(posed.theorem, DiscreteTheorem) and posed.theorem.is_convex else None


def _bare(candidate: Candidate) -> Candidate:
    """Its W alone."""
    return Candidate(candidate.family, Witness(candidate.witness.function, candidate.witness.networks))


def _for_problem(candidate: Candidate, problem: DiscreteProblem) -> Candidate:
    """A family's own constants are for a step that is affine in a noise that is not cut, and for no sealed face."""
    blank, retrain = problem.blank.witness, candidate.retrain
    if candidate.settled and (problem.cuts or candidate.witness.sealed or not problem.dynamics.is_affine_in_noise()):
        candidate = _bare(candidate)
    return replace(
        candidate,
        witness=replace(candidate.witness, cuts=blank.cuts, pathwise=blank.pathwise),
        retrain=(lambda: _for_problem(retrain(), problem)) if retrain else None,
    )


def _quadratics(shop: Workshop) -> Iterator[Candidate]:
    """The linearised step's. If that is unstable, a bowl about the starts may still last until the horizon."""
    problem, found = shop.problem, list(linearised_candidates(shop.problem))
    yield from found
    if not found and problem.stated.claim.horizon and problem.swarms.initial:
        middle = problem.swarms.initial.extent().midpoint()[: problem.count]
        offsets = shifted(problem.system.states, (Fraction(f"{x:.6g}") for x in middle.round(6)))
        yield Candidate("quadratic", Witness(squares(np.diag(1 / problem.half_widths[: problem.count]), offsets)))


def _exponentials(shop: Workshop) -> Iterator[Candidate]:
    assert isinstance(shop.problem, DiscreteProblem)
    return exponential_candidates(shop.problem, shop.budget)


def _powers(shop: Workshop) -> Iterator[Candidate]:
    """Markov's inequality on a high power of a quadratic: the polynomial moments, for tails of any kind."""
    problem = shop.problem
    assert isinstance(problem, DiscreteProblem)
    if not problem.dynamics.noisy:
        return
    for candidate in _quadratics(shop):
        base = candidate.witness.function
        for power in POWERS:
            # One square is raised as it stands, which is far cheaper to expand.
            text = f"{base.removesuffix('**2')}**{2 * power}" if problem.count == 1 else f"({base})**{power}"
            yield Candidate("quadratic", Witness(text), power=(base, power))
