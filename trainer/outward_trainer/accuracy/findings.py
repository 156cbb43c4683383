"""What a search has found out about each image, and the certificate that says so."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from outward.interface.certificates import VERSION, Certificate
from outward.interface.commands import MAX_BYTES
from outward.interface.graphs import MAX_ELEMENTS, Array
from outward.interface.networks import DatasetClaim
from outward.interface.proofs import Proof, replay
from outward_trainer.files.limits import Size
from outward_trainer.prover.bounders.cheap_rules import try_cheap_rules
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.schedule import decisions
from outward_trainer.prover.sketch import MOST_BYTES, Sketch, Steps, size_of
from outward_trainer.prover.strategies import Problem, space_of

LEAST_DEFINEDNESS_SECONDS = 10.0  # past the timeout if need be, since no image counts without those proofs
NUMBERS_BY_HASH = 2**24  # of counterexamples, in a certificate that is meant to be small


class Chunk(NamedTuple):
    """What one stage found out about some images of one class. In its steps, a root's label is its image's number."""

    images: Array
    steps: list[Steps]
    proved: Array  # for each image, like the margins
    margins: Array | None = None  # the least that the attack reached; −inf where no proof can exist
    counterexamples: dict[int, Array] | None = None
    bounds: Array | None = None  # the least linear bound on a term


class Findings:
    """It keeps within the room that a certificate has beside its claim."""

    def __init__(self, claim: DatasetClaim, by_hash: bool) -> None:
        self.claim, count = claim, len(claim.labels)
        self.proofs: list[list[Steps]] = []
        self.proof_of = np.full(count, -1)  # each image's place among those
        self.margins, self.bounds = np.zeros(count), np.full(count, -np.inf)
        self.counterexamples: dict[int, Array] = {}
        self.radii: tuple[Array, Array] | None = None  # for each image, that of its proof and of its counterexample
        size = Size()
        size.add([claim.labels, claim.targets] if by_hash else claim, "values")
        room = int(0.7 * (MAX_BYTES - size.bytes))  # base64 takes a third more
        self.proof_room = min(MOST_BYTES, room // 2)
        numbers = (room - self.proof_room) // (8 if claim.arithmetic == "real" else 4)
        self.most_counterexamples = min(numbers, NUMBERS_BY_HASH if by_hash else MAX_ELEMENTS) // claim.images.shape[1]

    @property
    def open(self) -> Array:
        return (self.proof_of < 0) & (self.margins > -np.inf)

    def most_promising_first(self) -> list[int]:
        """The open images, by how small a part of the gap between their bound and their attack is left to close."""
        waiting = np.flatnonzero(self.open)
        margins = self.margins[waiting]
        promise = np.nan_to_num(margins / (margins - self.bounds[waiting].clip(max=0)))
        return waiting[np.lexsort((-margins, -promise))].tolist()

    def add(self, chunk: Chunk) -> bool:
        """Whether there was room for its proofs. They take the place of any earlier ones of those images."""
        if chunk.margins is not None:
            self.margins[chunk.images] = np.nan_to_num(chunk.margins, neginf=-np.inf)
        if chunk.bounds is not None:
            self.bounds[chunk.images] = chunk.bounds
        for image, point in (chunk.counterexamples or {}).items():
            self.margins[image] = -np.inf
            if image in self.counterexamples or len(self.counterexamples) < self.most_counterexamples:
                self.counterexamples[image] = point
        if not chunk.proved.any():
            return True
        if len(chunk.images) == 1 and (earlier := self.proof_of[chunk.images[0]]) >= 0:
            freed = size_of(self.proofs[earlier]) * (np.count_nonzero(self.proof_of == earlier) == 1)
            if freed and size_of(chunk.steps) <= self.proof_room + freed:
                self.proofs[earlier], self.proof_room = [], self.proof_room + freed
        if size_of(chunk.steps) > self.proof_room:
            return False
        self.proof_room -= size_of(chunk.steps)
        self.proof_of[chunk.images[chunk.proved]] = len(self.proofs)
        self.proofs.append(chunk.steps)
        return True

    def drop_rejected(self, certificate: Certificate) -> bool:
        """Forgets each image whose proof fails, since it costs all the others their verdict. Whether there was one."""
        claim, before = certificate.claim, np.count_nonzero(self.proof_of >= 0)
        assert isinstance(claim, DatasetClaim)
        for places, obligation, proof in zip(claim.batches, claim.obligations, certificate.proofs, strict=False):
            images = claim.certified[places]
            self.proof_of[images[replay(obligation, proof).proved_fractions(len(images)) < 1]] = -1
        return bool(np.count_nonzero(self.proof_of >= 0) < before)

    def certificate(self, budget: Budget) -> Certificate:
        blank, refuted = self.claim, np.array(sorted(self.counterexamples), np.int32)
        certified = np.flatnonzero(self.proof_of >= 0).astype(np.int32)
        points = np.array([self.counterexamples[i] for i in refuted]) if len(refuted) else blank.counterexamples
        claim = replace(blank, certified=certified, refuted=refuted, counterexamples=points)
        if self.radii is not None:
            claim = replace(claim, radii=self.radii[0][certified], refuted_radii=self.radii[1][refuted])
        proofs = []
        for places, obligation in zip(claim.batches, claim.obligations, strict=False):
            sketch, images = Sketch(space_of(obligation)), certified[places]
            for number in np.unique(self.proof_of[images]):
                sketch.adopt(_below(self.proofs[number], images[self.proof_of[images] == number], len(blank.labels)))
            proofs.append(sketch.proof(roots=images))
        definedness = Budget(max(budget.left(), LEAST_DEFINEDNESS_SECONDS), jobs=budget.jobs, progress=budget.progress)
        return Certificate(VERSION, claim, (*proofs, *_definedness_proofs(claim, definedness)))


def _below(steps: list[Steps], images: Array, count: int) -> list[Steps]:
    """The roots of other images, which may have later proofs, get a label that no image has."""
    others = [(each.labels < count) & ~np.isin(each.labels, images) for each in steps]
    return [each._replace(labels=np.where(rows, count, each.labels)) for each, rows in zip(steps, others, strict=True)]


def _definedness_proofs(claim: DatasetClaim, budget: Budget) -> list[Proof]:
    """That no divisor is zero, and the like. Most models have none."""
    sketches = [Sketch(space_of(obligation)) for obligation in claim.obligations[len(claim.batches) :]]
    problems = [Problem(sketch.space, try_cheap_rules(sketch), lambda _: None) for sketch in sketches]
    waiting = [number for number, problem in enumerate(problems) if len(problem.cells.lo)]
    for number, decision in decisions(problems.__getitem__, waiting, budget, "conditions"):
        sketches[number].adopt(decision.steps if decision.proved else [])
    return [sketch.proof() for sketch in sketches]
