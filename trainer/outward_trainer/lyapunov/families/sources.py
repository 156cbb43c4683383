"""The families of W, the cheapest first, and which claims each is for.

Those that need torch or Clarabel import it on their first turn, so that a search which ends sooner does not wait.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain

from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.families.attraction import from_decay
from outward_trainer.lyapunov.families.ellipsoid import ellipsoid_candidates
from outward_trainer.lyapunov.families.energy import energy_candidates
from outward_trainer.lyapunov.families.linearised import linearised_candidates
from outward_trainer.lyapunov.families.safety import safety_from_decay
from outward_trainer.lyapunov.families.workshop import Source, Workshop
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.proving.obligations import MOST_STATES_TO_SPLIT

HIGHER_MARGINS = [Fraction(10 * 3**k) for k in range(1, 6)]
MOST_PROBABILITY_FOR_MARKOV = Fraction(99, 100)
MOST_STATES_FOR_SAMPLED_CONSTANTS = 12  # in more, splitting cannot reach the greatest W that samples find on a box


def _given(shop: Workshop) -> Iterator[Candidate]:
    yield Candidate("given", shop.problem.blank.witness)


def _for_the_claim(shop: Workshop, candidates: Iterator[Candidate]) -> Iterator[Candidate]:
    """Candidates for `shop.stable`, as candidates for the claim itself. The two differ only for attraction.

    There, a proof of decay gives one of attraction. In few states, splitting reaches further with the bare W.
    """
    for each in candidates:
        stands_in, count = shop.stable is not shop.problem, shop.problem.count
        if stands_in and each.settled and count >= MOST_STATES_TO_SPLIT:
            assert shop.stable.system.claim.alpha
            if attracting := from_decay(shop.problem, each, shop.stable.system.claim.alpha):
                yield attracting
                if count > MOST_STATES_TO_SPLIT:
                    continue
        blank = replace(shop.problem.blank.witness, function=each.witness.function, networks=each.witness.networks)
        plain = replace(each, witness=blank, settled=False, theorem=None, hints={}, core=None)
        yield plain if stands_in else each


def _energy(shop: Workshop) -> Iterator[Candidate]:
    return _for_the_claim(shop, energy_candidates(shop.stable.system, shop.budget.part(0.5)))


def _ellipsoid(shop: Workshop) -> Iterator[Candidate]:
    """Under a disturbance, paths settle within the goal of a claim of attraction only if the margin is high enough."""
    problem, stable = shop.problem, shop.stable
    needs_margin = stable is not problem and problem.is_restless and problem.count >= MOST_STATES_TO_SPLIT
    for each in chain([stable], map(problem.as_stability, HIGHER_MARGINS if needs_margin else ())):
        found = ellipsoid_candidates(each.theorem, shop.budget.part(0.5), each.sealed)
        candidates = list(_for_the_claim(shop, found))
        if not candidates or any(candidate.settled for candidate in candidates) or not needs_margin:
            yield from candidates
            return


def _for_safety(source: Source) -> Source:
    """The same family, whose proofs of decay for a stand-in claim become proofs of safety."""

    def candidates(shop: Workshop) -> Iterator[Candidate]:
        stable = shop.problem.as_stability()
        assert stable.system.claim.alpha
        for each in source.candidates(shop.for_problem(stable)):
            yield from safety_from_decay(shop.problem, each, stable.system.claim.alpha) if each.settled else ()

    return Source(source.family, candidates)


def _linearised(shop: Workshop) -> Iterator[Candidate]:
    return linearised_candidates(shop.problem)


def _clocked(shop: Workshop) -> Iterator[Candidate]:
    from outward_trainer.lyapunov.sampled.family import clocked_candidates

    return clocked_candidates(shop.problem, shop.budget)


def _clocked_polynomial(shop: Workshop) -> Iterator[Candidate]:
    from outward_trainer.lyapunov.sampled.polynomials import polynomial_candidates

    return polynomial_candidates(shop.problem, shop.budget)


def _polynomial(shop: Workshop) -> Iterator[Candidate]:
    from outward_trainer.lyapunov.families.polynomials import polynomial_candidates

    return polynomial_candidates(shop.problem, shop.budget)


def _trained(family: str) -> Callable[[Workshop], Iterator[Candidate]]:
    def candidates(shop: Workshop) -> Iterator[Candidate]:
        from outward_trainer.lyapunov.trained.training import trained_candidates

        shop.set_up_torch()
        return _for_the_claim(shop, trained_candidates(shop.stable.theorem, shop.stable.swarms, family, shop.budget))

    return candidates


GIVEN = Source("given", _given)
ENERGY = Source("energy", _energy, most_states_to_improve=4)
ELLIPSOID = Source("quadratic", _ellipsoid, most_states_to_improve=128)
LINEARISED = Source("quadratic", _linearised, most_states_to_improve=4)
POLYNOMIAL = Source("polynomial", _polynomial, most_states=6, most_states_to_improve=3)
TRAINED = Source("quadratic", _trained("quadratic"), most_states_to_improve=3)
NEURAL = Source("neural", _trained("neural"), most_states=8, most_states_to_improve=3)
CLOCKED = Source("quadratic", _clocked)
CLOCKED_POLYNOMIAL = Source("polynomial", _clocked_polynomial, most_states=3)


def continuous_sources(problem: Problem) -> list[Source]:
    """Those that solve equations, and then those that are fitted to samples."""
    if problem.stated.claim.function:
        return [GIVEN]
    return [*_algebraic_sources(problem), *_fitted_sources(problem)]


def _algebraic_sources(problem: Problem) -> list[Source]:
    """An energy reaches furthest into a whole region, and an ellipsoid is grown for its volume."""
    aim = problem.stated.claim
    if aim.kind == "safety" and problem.count > MOST_STATES_TO_SPLIT:
        by_decay = [_for_safety(source) for source in ([ELLIPSOID] if aim.unsafe else [ENERGY, ELLIPSOID])]
        is_hard = problem.system.mass is not None or problem.count > MOST_STATES_FOR_SAMPLED_CONSTANTS
        return [*by_decay, LINEARISED] if is_hard else [LINEARISED, *by_decay]
    return [ELLIPSOID, ENERGY, LINEARISED] if problem.maximises_volume else [ENERGY, ELLIPSOID, LINEARISED]


def _fitted_sources(problem: Problem) -> list[Source]:
    """Where Markov's bound will do, or is the only one, a power of a trained W beats a polynomial of low degree."""
    aim = problem.stated.claim
    is_modest = problem.dynamics.noisy and 0 < (aim.probability or 0) <= MOST_PROBABILITY_FOR_MARKOV
    return [TRAINED, NEURAL, POLYNOMIAL] if is_modest or aim.kind == "reach-avoid" else [POLYNOMIAL, TRAINED, NEURAL]


def sampled_sources(problem: Problem) -> list[Source]:
    return [GIVEN] if problem.stated.claim.function else [CLOCKED, CLOCKED_POLYNOMIAL]
