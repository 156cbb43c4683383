"""Judges a certificate with the proved checker: its proofs, its counterexamples, and the generator of its system.

The claim is read and lowered by the code that `check` uses. No bound that `check` computes on a cell enters a verdict
here. What is said of a single point needs both checkers, and only `check` shows that the model is defined there.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from outward import verdict
from outward.certificate.document import Certificate
from outward.claims.networks.arithmetic import widened
from outward.claims.networks.counterexamples import unsafe_point
from outward.claims.networks.dataset import DatasetClaim
from outward.claims.networks.network import NetworkClaim
from outward.claims.systems.claim import SystemClaim
from outward.claims.systems.theorems import Theorem
from outward.errors import at
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.nodes import Node, ancestors
from outward.kernel.proof.obligation import Obligation, Role
from outward.kernel.proof.points import Point
from outward.kernel.proof.replay import count_leaves
from outward.kernel.proof.rules import IntervalRule
from outward.kernel.proof.shape import FIRST_RULE, OPEN, Proof
from outward.kernel.proof.tally import GRAIN, Failure, Tally
from outward.proved.engine import Engine, Outcome, System, require_built
from outward.proved.hints import uses_equations, written_hints
from outward.proved.known import Missing, require_known
from outward.proved.statement import Statement
from outward.report import Report


def judge(engine: Engine, certificate: Certificate) -> Report:
    claim: Any = certificate.claim
    if type(claim) not in PROVED_KINDS:
        raise Missing(f"claims of the kind `{claim.kind}`")
    require_known(claim)
    require_built()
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
        action = proof.actions[first.step]
        rule = proof.rules[action - FIRST_RULE].kind if action >= FIRST_RULE else "open"
        tally.first = Failure(first.step, rule, np.nan, list(map(float, first.near)))
        tally.lost = [np.array([(box, each.grains * GRAIN) for box, each in failed])]
    return tally


def _outcomes(engine: Engine, obligation: Obligation, proof: Proof, theorem: Theorem | None = None) -> list[Outcome]:
    """An obligation that speaks of LW has no outcome unless that node is verified to be the generator of W."""
    if not (np.isfinite(obligation.boxes.lo).all() and np.isfinite(obligation.boxes.hi).all()):
        raise Missing("boxes with an infinite side")
    boxes = list(zip(obligation.boxes.lo, obligation.boxes.hi, strict=True))
    equations = [*obligation.equations, *obligation.noise_equations] if uses_equations(proof) else []
    parts = _generator_parts(theorem, obligation) if theorem else None
    statement = Statement(obligation, boxes, equations, parts.nodes() if parts else ())
    system = parts.system(statement) if parts else None
    inputs = obligation.terms.graph.input.size
    measured = inputs if obligation.measured_inputs is None else obligation.measured_inputs
    hints = written_hints(statement, proof, theorem if parts else None)
    if system and not engine.is_generator(statement, system, hints.for_generator):
        raise Missing("a way to show that LW is the Itô generator of W")
    outcomes = engine.open_parts(statement, measured, hints.for_proof)
    a_rule_failed = any(each.open and proof.actions[each.step] != OPEN for each in outcomes)
    if hints.ignored and a_rule_failed and not obligation.optional:  # an optional one only loses that leaf's volume
        raise Missing(f"{', and '.join(sorted(hints.ignored))}; and a leaf did not close without")
    return outcomes


class GeneratorParts(NamedTuple):
    W: Node
    drift: Sequence[Node]
    diffusion: Sequence[Sequence[Node]]
    LW: Node
    variance: Node | None

    def nodes(self) -> list[Node]:
        nodes = [self.W, *self.drift, *chain(*self.diffusion), self.LW]
        return nodes if self.variance is None else [*nodes, self.variance]

    def system(self, statement: Statement) -> System:
        one = statement.one
        made_from = [k for node in ancestors([self.W]) for k in statement.variables(node)]
        drift, *diffusion = (list(map(one, field)) for field in (self.drift, *self.diffusion))
        variance = None if self.variance is None else one(self.variance)
        return System(one(self.W), made_from, drift, diffusion, one(self.LW), variance)


def _generator_parts(theorem: Theorem, obligation: Obligation) -> GeneratorParts | None:
    """None if the obligation does not speak of the generator."""
    reads_generator = obligation.terms.graph is theorem.W.graph and theorem.LW in ancestors([obligation.terms])
    if not reads_generator and obligation.role not in (Role.GENERATOR, Role.RARE_EXIT):
        return None
    dynamics = theorem.dynamics
    variance = dynamics.variance(theorem.W) if obligation.role is Role.RARE_EXIT else None
    return GeneratorParts(theorem.W, dynamics.drift, dynamics.noise, theorem.LW, variance)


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
        if self.arithmetic == "real" and engine.is_counterexample(Statement(obligation, [(whole, whole)]), whole):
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
