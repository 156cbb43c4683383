"""Decides a data set's images: intervals first, then an attack, then a search on each image that is left.

Boxes are built for a few images at a time. Throughout, a cell's label is the number of its image.
"""

from collections.abc import Iterator
from fractions import Fraction
from functools import partial

import numpy as np

from outward.interface.certificates import Certificate
from outward.interface.graphs import Array
from outward.interface.networks import DatasetClaim, Radius
from outward.interface.proofs import EVERY, Cells, LinearRule, Space, Tighten, batch_size
from outward_trainer.accuracy.attack import attack, checked, of_rows
from outward_trainer.accuracy.findings import Chunk, Findings
from outward_trainer.prover.bounders.cheap_rules import closes, try_rule
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.evaluation import PointGraph
from outward_trainer.prover.schedule import decisions, results
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.strategies import Problem, space_of

CHUNK_IMAGES, CHUNK_ELEMENTS = 1024, 2**21
ATTACK_ELEMENTS = 2**24  # images times graph elements


class Images:
    """The tools that a worker needs. Each takes images of one class, and by default the claim's own radius."""

    def __init__(self, claim: DatasetClaim) -> None:
        self.claim, self.classes = claim, np.unique(claim.labels).tolist()
        for label in self.classes:  # in the checker's order, before any worker is forked
            claim.goal.terms(label)

    def cells(self, images: Array, radius: Radius | None = None) -> tuple[Space, Cells]:
        boxes = self.claim.boxes(images, radius)
        space = space_of(self.claim.robustness(int(self.claim.labels[images[0]]), boxes))
        return space, Cells(boxes.lo, boxes.hi, np.full(len(images), EVERY), images)

    def chunks(self, wanted: Array, most: int = CHUNK_IMAGES) -> Iterator[tuple[Array]]:
        size = int(np.clip(CHUNK_ELEMENTS // self.claim.images.shape[1], 1, most))
        for label in self.classes:
            images = np.flatnonzero(wanted & (self.claim.labels == label))
            yield from ((images[start : start + size],) for start in range(0, len(images), size))

    def screen(self, images: Array) -> Chunk:
        """Intervals, and an attack on what they leave."""
        chunk = self.bound_roughly(images)
        margins, found = np.zeros(len(images)), dict[int, Array]()
        margins[~chunk.proved], found = self.attack(images[~chunk.proved], self.claim.radius)
        return chunk._replace(margins=margins, counterexamples=found)

    def attack(self, images: Array, radius: Radius) -> tuple[Array, dict[int, Array]]:
        margins, found = np.zeros(len(images)), dict[int, Array]()
        step = int(np.clip(ATTACK_ELEMENTS // sum(node.size for node in self.claim.nodes), 1, 256))
        for start in range(0, len(images), step):
            rows = np.arange(start, min(start + step, len(images)))
            margins[rows], more = attack(self.claim, images[rows], of_rows(radius, rows))
            found |= more
        return margins, found

    def bound_roughly(self, images: Array, radius: Radius | None = None) -> Chunk:
        """Intervals know nothing of a ball, so a pass must reach the input to use one."""
        space, cells = self.cells(images, radius)
        sketch = Sketch(space)
        cells = try_rule(sketch, cells, LinearRule(shallow=not self.claim.norm))
        return Chunk(images, sketch.steps, ~np.isin(images, cells.label))

    def bound_linearly(self, images: Array) -> Chunk:
        if self.claim.norm:
            return self.bound_tightly(images)
        space, cells = self.cells(images)
        sketch = Sketch(space)
        with Budget().enforced():  # it ends when the schedule's time does
            cells = try_rule(sketch, cells, LinearRule())
        return Chunk(images, sketch.steps, ~np.isin(images, cells.label))

    def bound_tightly(self, images: Array, radius: Radius | None = None) -> Chunk:
        """With a pass for each neuron that bends."""
        space, cells = self.cells(images, radius)
        sketch, proved = Sketch(space), np.zeros(len(images), bool)
        with Budget().enforced():
            for start in range(0, len(images), step := batch_size(space)):
                part = Tighten().apply(space, cells.take(slice(start, start + step)))
                if (closed := closes(space, part, LinearRule())).any():
                    sketch.close_labels(sketch.tighten(part.take(closed), Tighten()).label, LinearRule())
                proved[start : start + step] = closed
        return Chunk(images, sketch.steps, proved)

    def problem(self, image: int, radii: Array | None = None) -> Problem:
        """`radii` has one for every image."""
        radius = self.claim.radius if radii is None else radii[[image]]
        return Problem(*self.cells(np.array([image]), radius), partial(self._judge, image, radius))

    def _judge(self, image: int, radius: Radius, points: Array) -> dict[int, Array] | None:
        margins = PointGraph([self.claim.goal.terms(int(self.claim.labels[image]))])(points)[0].min(1)
        chosen = np.argsort(margins)[: min(np.count_nonzero(margins <= 0), 2)]
        each = radius if isinstance(radius, Fraction) else radius.repeat(len(chosen))
        return checked(self.claim, np.full(len(chosen), image), points[chosen], each) or None


def search(findings: Findings, budget: Budget, seconds: float) -> Certificate:
    """The claim lists no image yet. `seconds` limits all that follows intervals and the attack."""
    tools = Images(findings.claim)
    with budget.bar("intervals and attack", len(findings.margins)) as bar:
        for chunk in results(Images.screen, tools, tools.chunks(findings.open), budget):
            findings.add(chunk)
            if bar is not None:
                bar.update(len(chunk.images))
    deeper = budget.part(seconds=seconds)
    for chunk in results(Images.bound_linearly, tools, tools.chunks(findings.open), deeper):
        findings.add(chunk)
    waiting = np.flatnonzero(findings.open)
    safest_first = waiting[np.argsort(-findings.margins[waiting], kind="stable")].tolist()
    for image, decision in decisions(tools.problem, safest_first, deeper, "images"):
        findings.add(Chunk(np.array([image]), decision.steps, np.array([decision.proved]), None, decision.evidence))
    return findings.certificate(deeper)
