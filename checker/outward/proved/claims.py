"""Judges a certificate with the proved checker: its proofs, its counterexamples, and the generator of its system.

The claim is read and lowered by the code that `check` uses. No bound that `check` computes on a cell enters a verdict
here. What is said of a single point needs both checkers, and only `check` shows that the model is defined there.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from outward import verdict
from outward.certificate.document import Certificate
from outward.claims.networks.arithmetic import widened
from outward.claims.networks.counterexamples import unsafe_point
from outward.claims.networks.dataset import DatasetClaim
from outward.claims.networks.network import NetworkClaim
from outward.claims.systems.stochastic import SystemClaim
from outward.claims.systems.theorems import Theorem
from outward.errors import at
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.nodes import ancestors
from outward.kernel.proof.obligation import Obligation, Role
from outward.kernel.proof.points import Point
from outward.kernel.proof.replay import count_leaves
from outward.kernel.proof.rules import IntervalRule
from outward.kernel.proof.shape import FIRST_RULE, OPEN, Proof
from outward.kernel.proof.tally import GRAIN, Failure, Tally
from outward.proved.engine import Engine, Outcome, System
from outward.proved.hints import generator_guesses, uses_equations, written_hints
from outward.proved.known import Missing, require_known
from outward.proved.scalars import Scalars, Statement
from outward.report import Report


def judge(engine: Engine, certificate: Certificate) -> Report:
    claim: Any = certificate.claim
    if type(claim) not in PROVED_KINDS:
        raise Missing(f"claims of the kind `{claim.kind}`")
    require_known(claim)
    claim = PROVED_KINDS[type(claim)](**{field.name: getattr(claim, field.name) for field in fields(claim)})
    vars(claim)["engine"] = engine  # not a field, which would enter the digest
    return verdict.judge(replace(certificate, claim=claim), partial(_tallies, engine, claim))


def _tallies(engine: Engine, claim: Any, pairs: verdict.Pairs) -> list[Tally]:
    theorem, tallies = claim.theorem if isinstance(claim, SystemClaim) else None, []
    for number, (obligation, proof) in enumerate(pairs):
        with at(f"proofs[{number}]"):
            tallies.append(replay(engine, obligation, proof, theorem))
    return tallies


def replay(engine: Engine, obligation: Obligation, proof: Proof, theorem: Theorem | None = None) -> Tally:
    """What the kernel's own `replay` is to `check`."""
    failed = [(box, each) for box, each in enumerate(_outcomes(engine, obligation, proof, theorem)) if each.open]
    tally = Tally(count_leaves(obligation, proof), sum(each.open for _, each in failed))
    if failed:
        first = failed[0][1]
        tally.first = Failure(first.step, "open", np.nan, list(map(float, first.near)))
        tally.lost = [np.array([(box, each.grains * GRAIN) for box, each in failed])]
    return tally


def _outcomes(engine: Engine, obligation: Obligation, proof: Proof, theorem: Theorem | None = None) -> list[Outcome]:
    scalars = Scalars(obligation.terms.graph)
    boxes = list(zip(obligation.boxes.lo, obligation.boxes.hi, strict=True))
    if not (np.isfinite(obligation.boxes.lo).all() and np.isfinite(obligation.boxes.hi).all()):
        raise Missing("boxes with an infinite side")
    alternatives = scalars.alternatives(obligation)
    assumed = [*obligation.equations, *obligation.noise_equations] if uses_equations(proof) else []
    equations = list(map(scalars.one, assumed))
    system = _system(theorem, obligation, scalars) if theorem else None
    guesses = generator_guesses(theorem, scalars) if theorem and system else b""
    statement = Statement(scalars.inputs, list(scalars.nodes), boxes, alternatives, equations)
    with obligation.terms.graph.scratch():
        written, ignored = written_hints(obligation, proof, scalars)
    if system and not engine.is_generator(statement, system, guesses):
        raise Missing("a way to show that LW is the Itô generator of W")
    measured = scalars.inputs if obligation.measured_inputs is None else obligation.measured_inputs
    outcomes = engine.open_parts(statement, measured, written)
    if ignored and any(each.open and proof.actions[each.step] != OPEN for each in outcomes):
        raise Missing(f"{', and '.join(sorted(ignored))}; and a leaf did not close without")
    return outcomes


def _system(theorem: Theorem, obligation: Obligation, scalars: Scalars) -> System | None:
    """The parts of the generator, if the obligation speaks of it."""
    reads_generator = obligation.terms.graph is theorem.W.graph and theorem.LW in ancestors([obligation.terms])
    if not reads_generator and obligation.role not in (Role.GENERATOR, Role.RARE_EXIT):
        return None
    dynamics, candidate = theorem.dynamics, scalars.one(theorem.W)
    made_from = scalars.behind([candidate])
    drift, *diffusion = (list(map(scalars.one, field)) for field in (dynamics.drift, *dynamics.noise))
    variance = scalars.one(dynamics.variance(theorem.W)) if obligation.role is Role.RARE_EXIT else None
    return System(candidate, made_from, drift, diffusion, scalars.one(theorem.LW), variance)


def _holds_on_each_box(engine: Engine, obligation: Obligation) -> Array:
    """For boxes that are nearly points, which need no hints."""
    steps = np.full(len(obligation.boxes.lo), FIRST_RULE, np.int32)
    proof = Proof(steps, np.zeros_like(steps), np.zeros(0), (IntervalRule(),))
    return np.array([not outcome.open for outcome in _outcomes(engine, obligation, proof)])


def _never_escapes(obligation: Obligation, boxes: Interval, alternatives: Array) -> Obligation:
    """That each point meets one of the terms of each row. Its own terms are the opposites of those."""
    return Obligation(obligation.name, boxes, -obligation.terms, ~obligation.strict, alternatives)


@dataclass(frozen=True)
class ProvedNetwork(NetworkClaim):
    def refuted_by(self, points: Mapping[str, Point]) -> str:
        """`check`'s finding, if the proved checker bears it out.

        Both are needed. The specification gives 0·√−1 the value 0, where the model gives NaN: only `check` sees that.
        """
        reason = super().refuted_by(points)
        if reason and not unsafe_point(self, points["input"], self._is_unsafe):
            raise Missing(
                "counterexamples that are unsafe in only some float32 executions, or by less than its rounding"
            )
        return reason

    def _is_unsafe(self, _: NetworkClaim, number: int, place: int, point: Point) -> bool:
        """By exact evaluation; or else in every execution, on each neighbour that a coordinate may be rounded to."""
        engine, obligation = vars(self)["engine"], self.safety[number]
        whole = point + self.extra_inputs(self.pools[number], place)
        if self.arithmetic == "real":
            scalars = Scalars(obligation.terms.graph)
            alternatives = scalars.alternatives(obligation)
            if engine.is_counterexample(
                Statement(scalars.inputs, scalars.nodes, [(whole, whole)], alternatives), whole
            ):
                return True
        around = Interval.around(whole)[None]
        around[:, : len(point)] = widened(around[:, : len(point)], self.arithmetic)
        return any(
            _holds_on_each_box(engine, _never_escapes(obligation, around, terms[:, None]))[0]
            for terms in obligation.alternatives
        )


@dataclass(frozen=True)
class ProvedDataset(DatasetClaim):
    def decided(self, images: Array, points: Interval | None = None, tight: bool = True) -> tuple[Array, Array]:
        """Those of `check`'s findings that the proved checker bears out."""
        engine, (right, wrong) = vars(self)["engine"], super().decided(images, points, tight)
        points = self.near.ends(images, Fraction(0)) if points is None else points
        boxes, labels = self.inputs_at(images, points), self.labels[images]
        for label in np.unique(labels):
            robust = self.robustness(label, boxes[rows := right & (labels == label)])
            if rows.any():
                right[rows] = _holds_on_each_box(engine, robust)
            if (rows := wrong & (labels == label)).any():
                wrong[rows] = _holds_on_each_box(engine, _never_escapes(robust, boxes[rows], robust.alternatives.T))
        return right, wrong


@dataclass(frozen=True)
class ProvedSystem(SystemClaim):
    def refuted_by(self, points: Mapping[str, Sequence[Any]]) -> str:
        raise Missing("counterexamples to claims about systems")


PROVED_KINDS: dict[type, Any] = {NetworkClaim: ProvedNetwork, DatasetClaim: ProvedDataset, SystemClaim: ProvedSystem}
