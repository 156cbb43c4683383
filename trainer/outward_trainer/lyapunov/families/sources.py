"""The families of W, the cheapest first, and which claims each is for."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain

from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.families.attraction import from_decay
from outward_trainer.lyapunov.families.ellipsoid import ellipsoid_candidates
from outward_trainer.lyapunov.families.energy import energy_candidates
from outward_trainer.lyapunov.families.workshop import Source, Workshop
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.proving.obligations import MOST_STATES_TO_SPLIT

HIGHER_MARGINS = [Fraction(10 * 3**k) for k in range(1, 6)]


def _given(shop: Workshop) -> Iterator[Candidate]:
    yield Candidate("given", shop.problem.blank.witness)


def _unsettled(shop: Workshop, candidates: Iterator[Candidate]) -> Iterator[Candidate]:
    """A proof of decay for a stand-in claim gives one of attraction. In few states, splitting reaches further."""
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
    return _unsettled(shop, energy_candidates(shop.stable.system, shop.budget.part(0.5)))


def _ellipsoid(shop: Workshop) -> Iterator[Candidate]:
    """Under a disturbance, paths settle within the goal of a claim of attraction only if the margin is high enough."""
    problem, stable = shop.problem, shop.stable
    needs_margin = stable is not problem and problem.is_restless and problem.count >= MOST_STATES_TO_SPLIT
    for each in chain([stable], map(problem.as_stability, HIGHER_MARGINS if needs_margin else ())):
        found = ellipsoid_candidates(each.theorem, shop.budget.part(0.5), each.sealed)
        candidates = list(_unsettled(shop, (replace(candidate, family="quadratic") for candidate in found)))
        if not candidates or any(candidate.settled for candidate in candidates) or not needs_margin:
            yield from candidates
            return


def _for_safety(source: Source) -> Source:
    """The same family, whose proofs of decay for a stand-in claim become proofs of safety."""

    def candidates(shop: Workshop) -> Iterator[Candidate]:
        from outward_trainer.lyapunov.families.safety import safety_from_decay

        stable = shop.problem.as_stability()
        assert stable.system.claim.alpha
        for each in source.candidates(shop.for_problem(stable)):
            yield from safety_from_decay(shop.problem, each, stable.system.claim.alpha) if each.settled else ()

    return Source(source.family, candidates)


def _linearised(shop: Workshop) -> Iterator[Candidate]:
    from outward_trainer.lyapunov.families.linearised import linearised_candidates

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

        assert shop.torch_is_set_up
        return _unsettled(shop, trained_candidates(shop.stable.theorem, shop.stable.swarms, family, shop.budget))

    return candidates


_ENERGY = Source("energy", _energy, most_states_to_improve=4)
_ELLIPSOID = Source("quadratic", _ellipsoid, most_states_to_improve=128)
_LINEARISED = Source("quadratic", _linearised, most_states_to_improve=4)
_CLOCKED = Source("quadratic", _clocked)
_CLOCKED_POLYNOMIAL = Source("polynomial", _clocked_polynomial, most_states=3)
_POLYNOMIAL = Source("polynomial", _polynomial, most_states=6, most_states_to_improve=3)
_TRAINED = Source("quadratic", _trained("quadratic"), most_states_to_improve=3)
_NEURAL = Source("neural", _trained("neural"), most_states=8, most_states_to_improve=3)
MOST_PROBABILITY_FOR_MARKOV = Fraction(99, 100)
MOST_STATES_FOR_SAMPLED_CONSTANTS = 12  # in more, splitting cannot reach the greatest W that samples find on a box
FAMILIES = ("energy", "quadratic", "polynomial", "neural", "exponential")


def sources_for(problem: Problem, family: str) -> list[Source]:
    """An energy reaches furthest into a whole region, and an ellipsoid is grown for its volume.

    Where Markov's bound will do, or is the only one, a power of a trained function beats a polynomial of low degree.
    """
    if problem.system.step is not None:
        from outward_trainer.lyapunov.steps.families import Usual, discrete_sources

        usual = Usual(Source("given", _given), _ELLIPSOID, _LINEARISED, _POLYNOMIAL, _TRAINED, _NEURAL)
        return _chosen(discrete_sources(problem, usual), problem, family)
    if problem.stated.claim.function:
        return [Source("given", _given)]
    if problem.system.sampled:
        return _chosen([_CLOCKED, _CLOCKED_POLYNOMIAL], problem, family)
    algebraic = [_ELLIPSOID, _ENERGY] if problem.maximises_volume else [_ENERGY, _ELLIPSOID]
    aim = problem.stated.claim
    modest = problem.dynamics.noisy and 0 < (aim.probability or 0) <= MOST_PROBABILITY_FOR_MARKOV
    fitted = (
        [_TRAINED, _NEURAL, _POLYNOMIAL] if modest or aim.kind == "reach-avoid" else [_POLYNOMIAL, _TRAINED, _NEURAL]
    )
    algebraic.append(_LINEARISED)
    if aim.kind == "safety" and problem.count > MOST_STATES_TO_SPLIT:
        by_decay = [*map(_for_safety, [_ELLIPSOID] if aim.unsafe else [_ENERGY, _ELLIPSOID])]
        is_hard = problem.system.mass is not None or problem.count > MOST_STATES_FOR_SAMPLED_CONSTANTS
        algebraic = [*by_decay, _LINEARISED] if is_hard else [_LINEARISED, *by_decay]
    return _chosen([*algebraic, *fitted], problem, family)


def _chosen(sources: list[Source], problem: Problem, family: str) -> list[Source]:
    if family == "auto":
        return [source for source in sources if problem.count <= source.most_states]
    return [source for source in sources if source.family == family]
