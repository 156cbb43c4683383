"""Says why a search failed, and what would help. Each sentence rests on something that the search saw."""

from typing import NamedTuple

import numpy as np

from outward.interface.proofs import Role
from outward.interface.systems import Barrier, Stability
from outward_trainer.lyapunov.deadline import MORE_TIME
from outward_trainer.lyapunov.plant.equilibrium import growth_rates
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.lyapunov.proving.obligations import Setback
from outward_trainer.lyapunov.sampled.linear_loop import sampling_hint
from outward_trainer.lyapunov.search.pursuit import Failure, Stop
from outward_trainer.lyapunov.search.trials import Trial
from outward_trainer.prover.evaluator import Evaluator

MOST_NODES_FOR_A_HINT = 20_000
FOLLOW_THE_HINT = "start with the hint, whose cause a smaller region would not remove"


class Diagnosis(NamedTuple):
    notes: dict[str, str]  # for the report's details, and the certificate's provenance
    next_step: str


def diagnose(
    problem: Problem, failure: Failure | None, trial: Trial | None, untried: bool, family: str = "auto"
) -> Diagnosis:
    """`untried` says that the time ran out before each family had been heard."""
    search, next_step = (
        _of_the_search(problem, failure, untried) if failure else _of_no_function(problem, untried, family)
    )
    notes = {"search": search}
    if failure and failure.is_in_the_equations:
        return Diagnosis(notes, next_step)
    if hint := local_obstacle(problem):
        notes["hint"], next_step = hint, FOLLOW_THE_HINT
    if trial and trial.failed:
        notes["simulation"] = trial.in_words(problem)
        if trial.refutes:
            notes["search"] = f"the claim seems to be false: {trial.evidence}"
            next_step = "change the system or the claim; more search cannot help"
    return Diagnosis(notes, next_step)


def _place(problem: Problem, setback: Setback) -> str:
    """Without the inputs that cut a noise, which are none of the system's own names."""
    pairs = zip([*problem.system.states, *problem.dynamics.ranged], setback.point, strict=False)
    return ", ".join(f"{name} = {float(x):.6g}" for name, x in pairs if name in problem.dynamics.scope)


def _asking_for_less(problem: Problem) -> str:
    """Only keys that this claim has."""
    theorem, other = problem.theorem, "give another W, or none" if problem.stated.claim.function else "give a W"
    if isinstance(theorem, Stability):
        scope = "" if theorem.sublevel else 'shrink the region, set scope = "sublevel", '
        return f"lower alpha or the margin, {scope}or {other}"
    if isinstance(theorem, Barrier):
        less = ["lower the probability"] * bool(theorem.wanted) + ["shorten the horizon"] * bool(theorem.horizon)
        return ", ".join([*less, "shrink the initial set", f"or {other}"])
    return f"widen the goal, or {other}"


def _of_no_function(problem: Problem, untried: bool, family: str) -> tuple[str, str]:
    """The finding and the next step, if no W got as far as an attempt at its proof."""
    if untried:
        return "the time ran out before any W was tried to the end", MORE_TIME
    if family == "auto":
        return "no family had a W to offer for this system", _asking_for_less(problem)
    return (
        f"the {family} family had no W to offer for this system",
        f"leave out --family, or {_asking_for_less(problem)}",
    )


def _of_the_search(problem: Problem, failure: Failure, untried: bool) -> tuple[str, str]:
    """The finding and the next step, for the most promising W."""
    setback, less = failure.attempt.setback, _asking_for_less(problem)
    if setback and failure.is_in_the_equations:
        finding = f"a real violation: '{setback.obligation}' is false at {_place(problem, setback)}"
        return finding, "mend the formula, or keep that point out of the region's box"
    which = "the W given" if problem.stated.claim.function else "the best W found"
    if untried and failure.stop in (Stop.FALLS_SHORT, Stop.UNSETTLED):
        less = f"{MORE_TIME}, since the time ran out before each family was tried; or {less}"
    if failure.stop is Stop.FALLS_SHORT:
        finding = f"{which} {failure.shortfall}"
        whole_region = isinstance(problem.theorem, Stability) and not problem.theorem.sublevel
        if setback and setback.real and whole_region and setback.role is Role.GENERATOR:
            broken = f"'{setback.obligation}' is false at {_place(problem, setback)}"
            finding = f"a real violation: {broken}, with the largest c that the claim allows; {finding}"
        return finding, less
    if setback is None or failure.stop is Stop.UNSETTLED:
        where = f": the last broke '{setback.obligation}' at {_place(problem, setback)}" if setback else ""
        return f"the search settled on no constants for {which}{where}. That does not refute the claim", less
    loose = f"a loose bound: '{setback.obligation}' is open near {_place(problem, setback)}"
    if failure.stop is Stop.STALLED:
        return f"{loose}. No point was found to break it, but splitting has stopped making progress", less
    limit = "more --max-boxes" if failure.stop is Stop.OUT_OF_BOXES else "a longer --timeout"
    return f"{loose}. No point was found to break it, and {failure.progress:.1%} of it is proved", f"allow {limit}"


def local_obstacle(problem: Problem) -> str:
    """A cause at the equilibrium itself, which a smaller region would not remove. It is only an estimate."""
    theorem, dynamics = problem.theorem, problem.dynamics
    if problem.system.sampled and (hint := sampling_hint(problem)):
        return hint
    if not isinstance(theorem, Stability) or len(theorem.nodes) > MOST_NODES_FOR_A_HINT:
        return ""
    slopes, widths = problem.slopes, 2 * problem.half_widths[: problem.count]
    drift = Evaluator(dynamics.graph.concat(dynamics.drift))(problem.centre)
    if (moving := np.abs(drift) > 0.01 * np.abs(slopes) @ widths + 1e-12 * widths).any():
        name, value = problem.system.states[moving.argmax()], drift[moving.argmax()]
        if problem.stated.equilibrium is None:
            return f"no equilibrium was found in the region: the drift of {name} stays near {value:.3g}"
        return f"the drift of {name} is {value:.3g} at the equilibrium given; mend `equilibrium`, or leave it out"
    balanced = slopes * widths / widths[:, None]
    if (rate := growth_rates(dynamics, balanced).max()) > 1e-6 * np.abs(balanced).max():
        return f"the linearised drift grows at the rate {rate:.3g} at the equilibrium; check its signs and gains"
    if 1e-6 * theorem.alpha < -2 * rate < theorem.alpha:
        return f"the linearised drift lets a quadratic W decay at a rate of only {abs(2 * rate):.3g}; lower alpha"
    return ""
