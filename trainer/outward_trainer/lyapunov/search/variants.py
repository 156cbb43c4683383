"""What the search does differently in continuous time, under sampled control, and in discrete time."""

from collections.abc import Callable
from typing import NamedTuple

from outward.interface.commands import require
from outward.interface.systems import System, SystemClaim, Witness
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.constants.estimates import Estimate, estimate
from outward_trainer.lyapunov.constants.probe import Probe
from outward_trainer.lyapunov.families.sources import continuous_sources, sampled_sources
from outward_trainer.lyapunov.families.workshop import Source
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.proving.answers import Finisher
from outward_trainer.lyapunov.proving.obligations import Attempt
from outward_trainer.lyapunov.sampled.answers import SampledFinisher
from outward_trainer.lyapunov.sampled.probe import SampledProbe
from outward_trainer.lyapunov.steps.answers import DiscreteFinisher
from outward_trainer.lyapunov.steps.constants import estimate_in_steps
from outward_trainer.lyapunov.steps.exponentials import MOST_STATES_FOR_EXPONENTIALS
from outward_trainer.lyapunov.steps.families import discrete_sources
from outward_trainer.lyapunov.steps.problem import DiscreteProblem


class Variant(NamedTuple):
    setting: str  # as a message names it
    families: tuple[str, ...]  # that --family may name
    problem: Callable[[System, int], Problem]
    sources: Callable[[Problem], list[Source]]
    probe: Callable[[Problem, SystemClaim], Probe]
    estimate: Callable[[Probe, Witness], Estimate]
    finisher: Callable[[Probe, Attempt, Candidate], Finisher]


CONTINUOUS = Variant(
    setting="in continuous time",
    families=("energy", "quadratic", "polynomial", "neural"),
    problem=Problem,
    sources=continuous_sources,
    probe=Probe,
    estimate=estimate,
    finisher=Finisher,
)
SAMPLED = Variant(
    setting="with [sampled]",
    families=("quadratic", "polynomial"),
    problem=Problem,
    sources=sampled_sources,
    probe=SampledProbe,
    estimate=estimate,
    finisher=SampledFinisher,
)
DISCRETE = Variant(
    setting="in discrete time",
    families=("quadratic", "polynomial", "neural", "exponential"),
    problem=DiscreteProblem,
    sources=discrete_sources,
    probe=Probe,
    estimate=estimate_in_steps,
    finisher=DiscreteFinisher,
)
FAMILIES = tuple(dict.fromkeys(family for variant in (CONTINUOUS, SAMPLED, DISCRETE) for family in variant.families))


def variant_of(system: System) -> Variant:
    if system.step is not None:
        return DISCRETE
    return SAMPLED if system.sampled else CONTINUOUS


def require_usable_family(system: System, family: str) -> None:
    """Refuses, before any search, a --family that cannot serve this system."""
    if family == "auto":
        return
    require(family in FAMILIES, f"the family is auto, {', '.join(FAMILIES)}")
    require(not system.claim.function, "claim.function gives W, so there is no family to choose")
    if family == "exponential":  # its number of terms is exponential in that of the states
        require(
            system.noise and system.claim.initial and len(system.states) <= MOST_STATES_FOR_EXPONENTIALS,
            "the exponential family is for safety or reach-avoid, with step and [noise], "
            f"in up to {MOST_STATES_FOR_EXPONENTIALS} states",
        )
    variant = variant_of(system)
    *others, last = variant.families
    require(family in variant.families, f"{variant.setting}, the families are {', '.join(others)} and {last}")


def sources_for(problem: Problem, family: str) -> list[Source]:
    """Those of the family that the user names, or else all that suit this number of states."""
    sources = variant_of(problem.system).sources(problem)
    if family == "auto":
        return [source for source in sources if problem.count <= source.most_states]
    return [source for source in sources if source.family == family]
