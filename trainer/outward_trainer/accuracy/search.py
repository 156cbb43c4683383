"""Decides a data set's images: cheap bounds first, then an attack, then ever longer searches on those that are left.

Boxes are built for a few images at a time. Throughout, a cell's label is the number of its image.
"""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import takewhile

import numpy as np

from outward.interface.certificates import Certificate
from outward.interface.commands import InputError
from outward.interface.enclosures import StripsMemo
from outward.interface.graphs import Array
from outward.interface.networks import DatasetClaim, Radius
from outward.interface.proofs import EVERY, Cells, LinearRule, Space, Tighten, batch_size
from outward_trainer.accuracy import trees
from outward_trainer.accuracy.attack import attack, checked, margins_unchanged, of_rows
from outward_trainer.accuracy.findings import Chunk, Findings
from outward_trainer.prover.bounders.cheap_rules import closes, outcomes, try_rule
from outward_trainer.prover.bounders.waists import is_worth_trying
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.evaluation import PointGraph
from outward_trainer.prover.schedule import decisions, results
from outward_trainer.prover.sketch import Sketch, Steps
from outward_trainer.prover.strategies import Problem, space_of

CHUNK_IMAGES, CHUNK_ELEMENTS = 1024, 2**21
LATE_CHUNK_IMAGES = 64  # under the timeout, which loses the work on the chunk that it cuts short
ATTACK_ELEMENTS = 2**24  # images times graph elements
MOST_SCREENED_TERMS = 32  # a linear bound takes a row for each, and an attack about twice so many passes
LEAST_INPUTS = 32  # for the brief searches; with fewer, it is better to split inputs
EFFORTS = (trees.Effort(tightens_all=False, domains=192), trees.Effort(tightens_all=True, domains=1536))
PATIENCE = 16  # a round of brief searches ends after so many failures in a row


class Images:
    """The tools that a worker needs. Each takes images of one class, and by default the claim's own radius."""

    def __init__(self, claim: DatasetClaim) -> None:
        self.claim, self.classes = claim, np.unique(claim.labels).tolist()
        for label in self.classes:  # in the checker's order, before any worker is forked
            self.terms = claim.goal.terms(label).size
        self.screens_linearly = not claim.norm and self.terms <= MOST_SCREENED_TERMS
        self._strips = StripsMemo()  # the layers' matrices, which every image's passes use

    def cells(self, images: Array, radius: Radius | None = None) -> tuple[Space, Cells]:
        boxes = self.claim.boxes(images, radius)
        space = space_of(self.claim.robustness(int(self.claim.labels[images[0]]), boxes))
        space.memo.remembered("strips", lambda: self._strips)
        return space, Cells(boxes.lo, boxes.hi, np.full(len(images), EVERY), images)

    def chunks(self, wanted: Array, most: int = CHUNK_IMAGES) -> Iterator[tuple[Array]]:
        size = int(np.clip(CHUNK_ELEMENTS // self.claim.images.shape[1], 1, most))
        for label in self.classes:
            images = np.flatnonzero(wanted & (self.claim.labels == label))
            yield from ((images[start : start + size],) for start in range(0, len(images), size))

    def screen(self, images: Array) -> Chunk:
        """Intervals, and an attack on what they leave. If terms are few, a linear bound spares most of the attack."""
        rough = self.bound_roughly(images)
        proved, steps = rough.proved.copy(), list(rough.steps)
        margins, bounds, rows = np.zeros(len(images)), np.full(len(images), -np.inf), np.flatnonzero(~proved)
        closed = None
        if self.screens_linearly:
            for part in self._parts(rows):
                margins[part] = margins_unchanged(self.claim, images[part])
            margins[margins < 0], rows = -np.inf, rows[~(margins[rows] < 0)]
            linear, closed = self._linear_bounds(images[rows])
            steps, proved[rows], bounds[rows] = steps + linear.steps, linear.proved, linear.bounds
            rows, closed = rows[~linear.proved], closed[~linear.proved]
        margins[rows], found = self.attack(images[rows], self.claim.radius, closed)
        return Chunk(images, steps, proved, margins, found, bounds)

    def _parts(self, rows: Array) -> list[Array]:
        """Few enough at a time for a pass in torch."""
        step = int(np.clip(ATTACK_ELEMENTS // sum(node.size for node in self.claim.nodes), 1, 256))
        return [rows[start : start + step] for start in range(0, len(rows), step)]

    def attack(self, images: Array, radius: Radius, closed: Array | None = None) -> tuple[Array, dict[int, Array]]:
        margins, found = np.zeros(len(images)), dict[int, Array]()
        for rows in self._parts(np.arange(len(images))):
            own = None if closed is None else closed[rows]
            margins[rows], more = attack(self.claim, images[rows], of_rows(radius, rows), own)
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
        with Budget().enforced():  # it ends when the schedule's time does
            return self._linear_bounds(images)[0]
        return Chunk(images, [], np.zeros(len(images), bool))

    def _linear_bounds(self, images: Array) -> tuple[Chunk, Array]:
        """One pass over intervals. Also which terms of each image it closes: (images, terms)."""
        closed, bounds = np.zeros((len(images), self.terms), bool), np.full(len(images), -np.inf)
        if not len(images):
            return Chunk(images, [], np.zeros(0, bool), bounds=bounds), closed
        space, cells = self.cells(images)
        for rows, outcome in outcomes(space, cells, LinearRule()):
            closed[rows], bounds[rows] = outcome.closed, outcome.bound.min(1)
        sketch, proved = Sketch(space), np.all(closed, 1)
        sketch.close(cells, LinearRule(), proved)
        return Chunk(images, sketch.steps, proved, bounds=bounds), closed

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

    def search_briefly(self, image: int, effort: trees.Effort) -> Chunk:
        problem, steps, evidence = self.problem(image), list[Steps](), None
        if not is_worth_trying(problem.space, problem.cells):  # a narrow box in a deep network has a quicker way
            with Budget().enforced(), suppress(InputError):  # past a limit of the checker's, which others may keep to
                steps, evidence = trees.search_briefly(problem, effort)
        return Chunk(np.array([image]), steps, np.array([bool(steps)]), None, evidence)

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
    """The claim lists no image yet. `seconds` limits all that follows the first bounds and the attack."""
    tools = Images(findings.claim)
    with budget.bar("first bounds and attack", len(findings.margins)) as bar:
        for chunk in results(Images.screen, tools, tools.chunks(findings.open), budget):
            findings.add(chunk)
            if bar is not None:
                bar.update(len(chunk.images))
    deeper = budget.part(seconds=seconds)
    if not tools.screens_linearly:
        for chunk in results(Images.bound_linearly, tools, tools.chunks(findings.open, LATE_CHUNK_IMAGES), deeper):
            findings.add(chunk)
    if np.count_nonzero(findings.claim.near.scales.hi) >= LEAST_INPUTS:
        for effort in EFFORTS:
            _round_of_brief_searches(findings, tools, effort, deeper)
    for image, decision in decisions(tools.problem, findings.most_promising_first(), deeper, "images"):
        findings.add(Chunk(np.array([image]), decision.steps, np.array([decision.proved]), None, decision.evidence))
    return findings.certificate(deeper)


def _round_of_brief_searches(findings: Findings, tools: Images, effort: trees.Effort, budget: Budget) -> None:
    """The images come in order of promise, so a run of failures shows that the rest need more effort too."""
    waiting, failures = findings.most_promising_first(), 0
    tasks = ((image, effort) for image in takewhile(lambda _: failures < PATIENCE, waiting))
    with budget.bar(f"{len(waiting):,} open images", len(waiting)) as bar:
        for chunk in results(Images.search_briefly, tools, tasks, budget):
            failures = 0 if findings.add(chunk) and chunk.proved.any() else failures + 1
            if bar is not None:
                bar.update()
