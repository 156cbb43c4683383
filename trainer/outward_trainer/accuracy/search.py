"""Decides a data set's images: intervals first, then an attack, then a search on each image that is left.

Boxes are built for a few images at a time. Throughout, a cell's label is the number of its image.
"""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from outward.certificate.document import VERSION, Certificate
from outward.claims.networks.dataset import DatasetClaim
from outward.files import MAX_BYTES
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.builder import MAX_ELEMENTS
from outward.kernel.proof.cells import EVERY, Cells, Space
from outward.kernel.proof.obligation import definedness
from outward.kernel.proof.rules import LinearRule
from outward.kernel.proof.shape import Proof
from outward_trainer.files.limits import Size
from outward_trainer.prover.attacks.pgd import towards_goals
from outward_trainer.prover.bounders.cheap_rules import try_cheap_rules, try_rule
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.evaluation import PointGraph
from outward_trainer.prover.schedule import decisions, results
from outward_trainer.prover.sketch import MOST_BYTES, Sketch, Steps, size_of
from outward_trainer.prover.strategies import Problem, space_of
from outward_trainer.prover.torch_graph import TorchGraph

CHUNK_IMAGES, CHUNK_ELEMENTS = 1024, 2**21
ATTACK_ELEMENTS = 2**24  # images times graph elements
LEAST_DEFINEDNESS_SECONDS = 10.0  # past the timeout if need be, since no image counts without those proofs
RIVALS, ATTACK_STEPS = 3, 12


class Chunk(NamedTuple):
    """What a cheap stage found out about some images of one class."""

    images: Array
    steps: list[Steps]
    proved: Array  # for each image, like the margins
    margins: Array | None = None  # the least that the attack reached; −inf where the image is refuted
    counterexamples: dict[int, Array] | None = None


class Images:
    """The tools that a worker needs. The images of one class have one obligation."""

    def __init__(self, claim: DatasetClaim) -> None:
        self.claim, first = claim, np.zeros(1, int)
        self.spaces = {label: space_of(claim.robustness(label, first)) for label in np.unique(claim.labels).tolist()}

    def cells(self, images: Array) -> tuple[Space, Cells]:
        space, boxes = self.spaces[int(self.claim.labels[images[0]])], self.claim.boxes(images)
        cells = Cells(boxes.lo, boxes.hi, np.full(len(images), EVERY), images)
        return Space(replace(space.obligation, boxes=boxes), every_operand=space.every_operand), cells

    def chunks(self, wanted: Array) -> Iterator[tuple[Array]]:
        size = int(np.clip(CHUNK_ELEMENTS // self.claim.images.shape[1], 1, CHUNK_IMAGES))
        for label in self.spaces:
            images = np.flatnonzero(wanted & (self.claim.labels == label))
            yield from ((images[start : start + size],) for start in range(0, len(images), size))

    def screen(self, images: Array) -> Chunk:
        """Intervals, and an attack on what they leave."""
        space, cells = self.cells(images)
        sketch, graph = Sketch(space), TorchGraph([space.obligation.terms])
        cells = try_rule(sketch, cells, LinearRule(shallow=True))
        margins, found = np.zeros(len(images)), dict[int, Array]()
        for start in range(0, len(cells.lo), step := int(np.clip(ATTACK_ELEMENTS // space.size, 1, 256))):
            part = cells.take(slice(start, start + step))
            margins[images.searchsorted(part.label)] = self._attack(graph, part, found)
        return Chunk(images, sketch.steps, ~np.isin(images, cells.label), margins, found)

    def _attack(self, graph: TorchGraph, cells: Cells, found: dict[int, Array]) -> Array:
        lo, hi = graph.tensor(cells.lo), graph.tensor(cells.hi)
        clean = graph.tensor(self.claim.ends(cells.label, Fraction(0)).midpoint())
        terms = graph(clean)[0]
        margins = terms.amin(1).double().cpu().numpy()
        margins[margins < 0] = -np.inf  # wrong as it stands, which the checker sees for itself
        for rival in terms.argsort(1).T[:RIVALS]:
            if len(rows := np.flatnonzero(margins >= 0)):
                best = towards_goals(graph, clean[rows], lo[rows], hi[rows], rival[rows, None], ATTACK_STEPS)
                points, values = (part.cpu().numpy() for part in best)
                margins[rows] = np.minimum(margins[rows], values)
                found |= self.checked(cells.label[rows[values < 0]], points[values < 0])
        return np.where(np.isin(cells.label, list(found)), -np.inf, margins)

    def bound_linearly(self, images: Array) -> Chunk:
        space, cells = self.cells(images)
        sketch = Sketch(space)
        with Budget().enforced():  # it ends when the schedule's time does
            cells = try_rule(sketch, cells, LinearRule())
        return Chunk(images, sketch.steps, ~np.isin(images, cells.label))

    def problem(self, image: int) -> Problem:
        return Problem(*self.cells(np.array([image])), partial(self._judge, image))

    def _judge(self, image: int, points: Array) -> dict[int, Array] | None:
        space = self.spaces[int(self.claim.labels[image])]
        margins = PointGraph([space.obligation.terms])(points)[0].min(1)
        chosen = np.argsort(margins)[: min(np.count_nonzero(margins <= 0), 2)]
        return self.checked(np.full(len(chosen), image), points[chosen]) or None

    def checked(self, images: Array, points: Array) -> dict[int, Array]:
        """The points that the checker accepts as counterexamples, by image."""
        if not len(images):
            return {}
        claim = self.claim
        points = np.clip(points, claim.ends(images, -claim.radius).hi, claim.ends(images, claim.radius).lo)
        points = points if claim.arithmetic == "real" else points.astype(np.float32)
        accepted = claim.are_counterexamples(images, points)
        return dict(zip(images[accepted].tolist(), points[accepted], strict=True))


class Findings:
    """What is known of each image, within the room that a certificate has beside its claim."""

    def __init__(self, tools: Images) -> None:
        self.claim, count = tools.claim, len(tools.claim.labels)
        self.sketches = {label: Sketch(space) for label, space in tools.spaces.items()}
        self.proved, self.margins = np.zeros(count, bool), np.zeros(count)
        self.counterexamples: dict[int, Array] = {}
        size = Size()
        size.add(self.claim, "values")
        room = int(0.7 * (MAX_BYTES - size.bytes))  # base64 takes a third more
        self.proof_room = min(MOST_BYTES, room // 2)
        numbers = min((room - self.proof_room) // (8 if self.claim.arithmetic == "real" else 4), MAX_ELEMENTS)
        self.most_counterexamples = numbers // self.claim.images.shape[1]

    @property
    def open(self) -> Array:
        return ~self.proved & (self.margins > -np.inf)

    def add(self, chunk: Chunk) -> None:
        if size_of(chunk.steps) <= self.proof_room:
            self.proof_room -= size_of(chunk.steps)
            self.sketches[int(self.claim.labels[chunk.images[0]])].adopt(chunk.steps)
            self.proved[chunk.images] = chunk.proved
        if chunk.margins is not None:
            self.margins[chunk.images] = np.nan_to_num(chunk.margins, neginf=-np.inf)
        for image, point in (chunk.counterexamples or {}).items():
            self.margins[image] = -np.inf
            if len(self.counterexamples) < self.most_counterexamples:
                self.counterexamples[image] = point

    def certificate(self, budget: Budget) -> Certificate:
        blank, refuted = self.claim, sorted(self.counterexamples)
        claim = replace(
            blank,
            certified=np.flatnonzero(self.proved).astype(np.int32),
            refuted=np.array(refuted, np.int32),
            counterexamples=np.array([self.counterexamples[i] for i in refuted]) if refuted else blank.counterexamples,
        )
        roots = {label: np.flatnonzero(self.proved & (blank.labels == label)) for label in self.sketches}
        proofs = [self.sketches[label].proof(roots=images) for label, images in roots.items() if len(images)]
        proofs += _definedness_proofs(claim, len(proofs), budget)
        return Certificate(VERSION, claim, tuple(proofs))


def _definedness_proofs(claim: DatasetClaim, first: int, budget: Budget) -> list[Proof]:
    """That no divisor is zero, and the like. Most models have none, and then the claim's boxes need not be built."""
    nodes = claim.output.graph.nodes[: claim.output.index + 1]
    if not definedness(nodes, claim.boxes(np.zeros(1, int))):
        return []
    sketches = [Sketch(space_of(obligation)) for obligation in claim.obligations[first:]]
    problems = [Problem(sketch.space, try_cheap_rules(sketch), lambda _: None) for sketch in sketches]
    waiting = [number for number, problem in enumerate(problems) if len(problem.cells.lo)]
    for number, decision in decisions(problems.__getitem__, waiting, budget, "conditions"):
        sketches[number].adopt(decision.steps if decision.proved else [])
    return [sketch.proof() for sketch in sketches]


def search(blank: DatasetClaim, budget: Budget, seconds: float) -> Certificate:
    """`blank` lists no image yet. `seconds` limits all that follows intervals and the attack."""
    blank.output  # noqa: B018  (it validates the claim)
    tools = Images(blank)
    findings = Findings(tools)
    with budget.bar("intervals and attack", len(blank.labels)) as bar:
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
        steps = decision.steps if decision.proved else []
        findings.add(Chunk(np.array([image]), steps, np.array([decision.proved]), None, decision.evidence))
    return findings.certificate(budget.part(seconds=max(deeper.left(), LEAST_DEFINEDNESS_SECONDS)))
