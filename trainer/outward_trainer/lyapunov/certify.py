"""The counterexample-guided loop: propose a W, prove it, retrain on real violations and split on loose bounds."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from outward import Report
from outward.certificate.document import Certificate
from outward.claims.systems.stochastic import SystemClaim
from outward.claims.systems.system import System, Witness
from outward.claims.systems.theorems import Stability, Theorem
from outward.errors import at, require
from outward.files import PathLike
from outward.formats.system_file import read_system
from outward.kernel.proof.replay import replay
from outward.tools.cli import cores
from outward_trainer.files.certificates import publish, require_usable_output
from outward_trainer.lyapunov.candidate import Candidate, jacobian, rest_point, values_at
from outward_trainer.lyapunov.energy import energy_candidates
from outward_trainer.lyapunov.proving import Attempt, Setback, attempt, prove_obligation
from outward_trainer.options import SEED, require_in
from outward_trainer.prover.budget import Budget

if TYPE_CHECKING:
    from outward_trainer.lyapunov.swarm import Swarms

FAMILIES = ("energy", "quadratic", "neural")
ROUNDS = 4
BOXES_FOR_TIGHT_CONSTANTS = 20_000
MOST_NODES_FOR_A_HINT = 20_000


def certify_system(
    system: System | PathLike,
    output: PathLike,
    *,
    family: str = "auto",
    timeout: float = 300.0,
    max_boxes: float = math.inf,
    jobs: int | None = None,
    seed: int = 0,
    progress: bool = False,
) -> Report:
    """Write a certificate, a partial one if the search fails, and return the checker's report on it."""
    budget = Budget(timeout, max_boxes, jobs or cores(), progress)
    require(family in ("auto", *FAMILIES), f"the family is auto, {', '.join(FAMILIES)}")
    require_in(SEED, "seed", seed)
    require_usable_output(output, *([] if isinstance(system, System) else [system]))
    stated = system if isinstance(system, System) else read_system(system)
    with np.errstate(all="ignore"), at("system" if system is stated else system), ExitStack() as stack:
        loop = Loop(stated, family, budget, seed, stack)
        certificate = loop.run()
    return publish(output, certificate, budget, **loop.notes)


def _meets_side_conditions(tried: Attempt) -> bool:
    return all(tried.claim.theorem.side_conditions(tried.claim.witness).values())


def _succeeded(tried: Attempt) -> bool:
    return not tried.setback and _meets_side_conditions(tried)


def _promise(tried: Attempt) -> tuple[bool, bool]:
    """Of several failures, the one to report is the one that more time could still turn into a proof."""
    return _meets_side_conditions(tried), not (tried.setback and tried.setback.real)


def _local_obstacle(theorem: Theorem) -> str:
    """A cause at the equilibrium itself, which a smaller region would not remove. It is only an estimate."""
    if not isinstance(theorem, Stability) or len(theorem.nodes) > MOST_NODES_FOR_A_HINT:
        return ""
    dynamics = theorem.dynamics
    slopes = np.nan_to_num(jacobian(dynamics, dynamics.drift), posinf=0, neginf=0)
    drift = values_at(dynamics.drift, np.array([rest_point(dynamics)], float))[0]
    widths = (dynamics.box.hi - dynamics.box.lo)[0, : theorem.states]
    if (moving := np.abs(drift) > 0.01 * np.abs(slopes) @ widths + 1e-12 * widths).any():
        name, value = theorem.system.states[moving.argmax()], drift[moving.argmax()]
        return f"the drift of {name} is {value:.3g} at the equilibrium given; set `equilibrium`, or remove the offset"
    if (rate := np.linalg.eigvals(slopes).real.max()) > 1e-6 * np.abs(slopes).max():
        return f"the linearised drift grows at the rate {rate:.3g} at the equilibrium; check its signs and gains"
    if -2 * rate < theorem.alpha:
        return f"the linearised drift lets a quadratic W decay at a rate of only {abs(2 * rate):.3g}; lower alpha"
    return ""


class Loop:
    def __init__(self, system: System, family: str, budget: Budget, seed: int, stack: ExitStack) -> None:
        self.system, self.family, self.budget, self.seed, self.stack = system, family, budget, seed, stack
        require(
            family == "auto" or not system.claim.function, "claim.function gives W, so there is no family to choose"
        )
        self.notes: dict[str, str] = {}
        self.best: tuple[Attempt, Candidate] | None = None
        self.failure: tuple[Attempt, Candidate] | None = None
        self.volume = 0.0
        self.refutation: Certificate | None = None

    @cached_property
    def blank(self) -> SystemClaim:
        """The claim with no W yet, for its equations and sets."""
        return SystemClaim(self.system, Witness(self.system.claim.function or "0"))

    @cached_property
    def swarms(self) -> "Swarms":
        import torch

        from outward_trainer.lyapunov.swarm import Swarms
        from outward_trainer.prover.torch_graph import torch_settings

        self.stack.enter_context(torch_settings(threads=1))  # the tensors are too small to share out
        self.stack.enter_context(torch.random.fork_rng())
        torch.manual_seed(self.seed)
        swarms = Swarms(self.blank.theorem, rest_point(self.blank.theorem.dynamics))
        require(not swarms.inside.empty, "found no point of the region outside the goal and the unsafe set")
        require(not (swarms.initial and swarms.initial.empty), "claim.initial: found no point of it in the region")
        return swarms

    def _candidates(self, family: str) -> Iterator[Candidate]:
        if self.system.claim.function:
            yield Candidate("given", self.blank.witness)
        elif family == "energy":
            yield from energy_candidates(self.system)
        else:
            from outward_trainer.lyapunov.training import trained_candidates

            yield from trained_candidates(self.blank.theorem, self.swarms, family, self.budget)

    def run(self) -> Certificate:
        """The cheapest family that works; for a sublevel claim, the one that proves the most volume."""
        self.blank.obligations  # noqa: B018  (a mistake in the system is reported before any search)
        families = ["given"] if self.system.claim.function else FAMILIES if self.family == "auto" else [self.family]
        for number, family in enumerate(families):
            for candidate in self._candidates(family):
                self._pursue(candidate, self.budget.part(1 if number == len(families) - 1 else 0.4))
                if self._finished():
                    return self._certificate()
        require(
            self.best or self.failure,
            "the energy family needs positions, then their rates, with a mass matrix, and an α that the damping allows",
        )
        return self._certificate()

    def _finished(self) -> bool:
        return bool(self.refutation or not self.budget.left() or (self.best and self.system.claim.scope != "sublevel"))

    def _pursue(self, candidate: Candidate, budget: Budget) -> None:
        for turn in range(ROUNDS):
            witnesses, plausible = [candidate.witness], True
            if not candidate.settled:
                witnesses, plausible = self._constants(candidate)
            if self.refutation:
                return
            for witness in witnesses:
                last = witness is witnesses[-1] and plausible
                share = budget if last else budget.part(0.3, cells=BOXES_FOR_TIGHT_CONSTANTS)
                tried = attempt(SystemClaim(self.system, witness), candidate, share)
                if _succeeded(tried):
                    if claim_volume := [o for o in tried.claim.obligations if o.optional]:
                        proof, _ = prove_obligation(tried.claim, claim_volume[0], candidate, budget, True)
                        tried = tried._replace(proofs=(*tried.proofs[:-1], proof))
                        volume = float(replay(claim_volume[0], proof).proved_fractions(1)[0])
                        if self.best and volume <= self.volume:
                            return
                        self.volume = volume
                    self.best = tried, candidate
                    return
                if not self.failure or (_promise(tried) >= _promise(self.failure[0]) and self.budget.left()):
                    self.failure = tried, candidate
                if not plausible:
                    return
                if tried.setback and tried.setback.real and turn < ROUNDS - 1:
                    break
            if not (tried.setback and tried.setback.real and budget.left()):
                return
            self.swarms.adopt(tried.setback.point)
            candidate = candidate.retrain() if candidate.retrain else replace(candidate, settled=False)

    def _constants(self, candidate: Candidate) -> tuple[list[Witness], bool]:
        from outward_trainer.lyapunov.constants import estimate
        from outward_trainer.lyapunov.powers import lowest_on_faces

        claim = SystemClaim(self.system, candidate.witness)
        if not candidate.witness.networks:
            for point in lowest_on_faces(
                claim.theorem, candidate.power[0] if candidate.power else claim.witness.function
            ):
                self.swarms.adopt(point)
        witnesses, plausible, points = estimate(claim.theorem, candidate.witness, self.swarms)
        points = {name: point for name, point in points.items() if claim.theorem.contains(point)}
        if not plausible and claim.refuted_by(points):
            for name in list(points):  # a point that plays no part would only mislead the reader
                fewer = {other: point for other, point in points.items() if other != name}
                points = fewer if claim.refuted_by(fewer) else points
            self.refutation = Certificate(1, claim, counterexample=points)
        return witnesses, plausible

    def _certificate(self) -> Certificate:
        if self.refutation:
            return self.refutation
        chosen = self.best or self.failure
        assert chosen
        tried, candidate = chosen
        if tried.setback and not tried.setback.real and self.budget.left() > self.budget.seconds / 4:
            tried = attempt(tried.claim, candidate, self.budget)  # it had only a share of the time
        self.notes["family"] = candidate.family
        if not _succeeded(tried):
            self.notes["search"] = self._diagnosis(tried.setback)
            if hint := _local_obstacle(self.blank.theorem):
                self.notes["hint"] = hint
            if tried.setback and tried.setback.real and self.budget.left():
                tried = attempt(tried.claim, candidate, self.budget.part(seconds=10), measuring=True)
        return Certificate(1, tried.claim, tried.proofs, provenance=dict(self.notes))

    def _diagnosis(self, setback: Setback | None) -> str:
        if setback is None:
            return "this W gives no constants that meet the claim; ask for less, or try another family"
        return setback.describe([*self.system.states, *self.blank.theorem.dynamics.ranged])
