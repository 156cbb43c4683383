"""Brackets each image's distance to its nearest failure, by bisection: with cheap bounds, the attack, then searches."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from outward.interface.certificates import Certificate
from outward.interface.graphs import Array, float_above
from outward_trainer.accuracy.findings import Chunk, Findings
from outward_trainer.accuracy.search import Images
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.schedule import decisions, results

PRECISION = 0.01  # a bracket this narrow, beside its upper end, is finished
SMALLEST = 2.0**-24  # of the greatest radius: nothing below this is tried
CHUNK = 128
ROUND_FRACTION = 1 / 3  # of the time that is left, for one search on each image whose bracket is still wide


class Trial(NamedTuple):
    """The outcome for some images, each at its own radius."""

    chunk: Chunk
    radii: Array


class Bisection:
    """For each image, a radius at which a test passed, or 0; and one at which it failed, or inf."""

    def __init__(self, passed: Array, failed: Array, greatest: float) -> None:
        self.passed, self.failed, self.greatest = passed.copy(), failed.copy(), greatest

    @property
    def open(self) -> Array:
        narrow = (self.passed >= (1 - PRECISION) * self.failed) | (self.failed < SMALLEST * self.greatest)
        return ~narrow & (self.passed < self.greatest)

    def next_radii(self) -> Array:
        """Decimals of four digits, so that a gate at a round radius passes where the proof is for that radius."""
        middle = np.where(self.passed > 0, np.sqrt(self.passed * self.failed), self.failed / 4)
        chosen = np.where(np.isinf(self.failed), self.greatest, middle)
        return np.array([self.greatest if r >= self.greatest else float_above(Fraction(f"{r:.4g}")) for r in chosen])

    def note(self, rows: Array, radii: Array, passed: Array) -> None:
        self.passed[rows[passed]], self.failed[rows[~passed]] = radii[passed], radii[~passed]

    def run(self, images: Array, test: Callable[[Array, Array], tuple[Chunk, Array]]) -> list[Trial]:
        trials, clock = [], Budget()
        while len(rows := np.flatnonzero(self.open)) and clock.left():
            radii = self.next_radii()[rows]
            chunk, passed = test(images[rows], radii)
            self.note(rows, radii, passed)
            trials.append(Trial(chunk, radii))
        return trials


def _attacked(tools: Images, images: Array, lower: Array, upper: Array) -> list[Trial]:
    def survives(images: Array, radii: Array) -> tuple[Chunk, Array]:
        margins, found = tools.attack(images, radii)
        return Chunk(images, [], np.zeros(len(images), bool), None, found), margins > -np.inf

    return Bisection(lower, upper, float_above(tools.claim.radius)).run(images, survives)


def _bounded(
    bound: Callable[[Images, Array, Array], Chunk], tools: Images, images: Array, lower: Array, upper: Array
) -> list[Trial]:
    def is_proved(images: Array, radii: Array) -> tuple[Chunk, Array]:
        return (chunk := bound(tools, images, radii)), chunk.proved

    return Bisection(lower, upper, float_above(tools.claim.radius)).run(images, is_proved)


# Each bisects the brackets of a chunk of images, and may take this fraction of the time that is left.
STAGES = (
    (partial(_bounded, Images.bound_roughly), 1.0),
    (_attacked, 0.5),
    (partial(_bounded, Images.bound_tightly), 1.0),
)


def search(findings: Findings, budget: Budget, seconds: float) -> Certificate:
    """The claim's radius is the greatest to try. Cheap bounds go first, so that a short search proves something."""
    budget = budget.part(seconds=seconds)
    tools, count = Images(findings.claim), len(findings.margins)
    certified, refuted = np.zeros(count), np.full(count, np.inf)

    def record(chunk: Chunk, radii: Array) -> None:
        if findings.add(chunk):
            certified[chunk.images[chunk.proved]] = radii[chunk.proved]
        attacked = np.isin(chunk.images, list(chunk.counterexamples or ()))
        refuted[chunk.images[attacked]] = radii[attacked]

    right = findings.claim.decided(np.arange(count))[0]
    for stage, fraction in STAGES:
        tasks = ((images, certified[images], refuted[images]) for (images,) in tools.chunks(right, CHUNK))
        for trials in results(stage, tools, tasks, budget.part(fraction)):
            for trial in trials:
                record(*trial)
    bisection = Bisection(certified, np.where(right, refuted, 0), float_above(findings.claim.radius))
    while len(waiting := np.flatnonzero(bisection.open)) and budget.left():
        radii, (tried, proved) = bisection.next_radii(), np.zeros((2, count), bool)
        problems = partial(tools.problem, radii=radii)
        for image, decision in decisions(problems, waiting.tolist(), budget.part(ROUND_FRACTION), "images"):
            tried[image], proved[image] = True, decision.proved
            record(Chunk(np.array([image]), decision.steps, proved[[image]], None, decision.evidence), radii[[image]])
        bisection.note(np.flatnonzero(tried), radii[tried], proved[tried])
    findings.radii = certified, _just_below(findings, refuted)
    return findings.certificate(budget)


def _just_below(findings: Findings, refuted: Array) -> Array:
    """One float less, where a counterexample allows. The float above 0.7244 would be rounded up to 0.724401."""
    images, refuted = np.array(list(findings.counterexamples), int), refuted.copy()
    less = np.nextafter(refuted[images], 0)
    allowed = findings.claim.are_counterexamples(images, np.array(list(findings.counterexamples.values())), less)
    refuted[images[allowed]] = less[allowed]
    return refuted
