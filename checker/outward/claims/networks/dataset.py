"""The claim that a classifier is robust, or is not, around each of many labelled images."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np

from outward.claims.claim import Conclusion, exactly
from outward.claims.networks.arithmetic import Arithmetic, Runtime, arithmetic_in_words, widened
from outward.claims.networks.classifiers import Classifier, classifier
from outward.claims.networks.model import Model
from outward.claims.networks.pixels import PixelMap
from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.builder import MAX_ELEMENTS
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.obligation import Obligation, definedness
from outward.kernel.proof.points import Point, bounds_on, tight_bounds_on
from outward.kernel.proof.rules import Floats, Integers
from outward.kernel.proof.tree import BATCH_ELEMENTS


@dataclass(frozen=True)
class DatasetClaim:
    """An image is robust if, throughout its box, its label's output is above every other. A tie is an error."""

    kind: ClassVar = "dataset"
    model: Model
    arithmetic: Arithmetic
    images: Annotated[Array, "uint8", "float32"]  # (images, inputs)
    divisor: Fraction  # a pixel is exactly its stored value over this
    labels: Integers  # each is its class's place among the scores, which is the label unless the model names them
    radius: Fraction
    valid_range: tuple[Fraction, Fraction] | None
    certified: Integers  # the images that are robust, in increasing order
    refuted: Integers  # the images that have a counterexample below
    counterexamples: Floats  # (refuted, inputs)
    runtime: Runtime | None = None

    @cached_property
    def classifier(self) -> Classifier:
        return classifier(self.model)

    @cached_property
    def output(self) -> Node:
        """A score for each class. Everything else reads it first, so it also validates the claim."""
        output = self.classifier.scores(self.arithmetic, self.runtime)
        count = len(self.labels) if self.labels.ndim == 1 else 0
        inputs = output.graph.input.size
        require(count and self.images.shape == (count, inputs), f"each label needs an image of {inputs} numbers")
        require(1 < output.size <= MAX_ELEMENTS**0.5, "a classifier needs from 2 to 8,192 outputs")
        require(self.labels.min() >= 0 and self.labels.max() < output.size, "a label is not one of the outputs")
        require(self.radius >= 0 and self.divisor > 0, "the radius must be at least 0, and the divisor above 0")
        for chosen in (self.certified, self.refuted):
            ordered = chosen.ndim == 1 and (np.diff(chosen.astype(np.int64), prepend=-1, append=count) > 0).all()
            require(ordered, "images must be listed by number, in increasing order")
        require(self.counterexamples.shape == (len(self.refuted), inputs), "each refuted image needs a counterexample")
        if self.valid_range:
            least, most = (Fraction(float(end)) / self.divisor for end in (self.images.min(), self.images.max()))
            require(self.valid_range[0] <= least and most <= self.valid_range[1], "a pixel is outside the valid range")
        return output

    def ends(self, images: Array, shift: Fraction) -> Interval:
        """Tight enclosures of each pixel plus `shift`, clipped to the valid range."""
        return PixelMap(self.divisor, shift, self.valid_range).enclose(self.images[images], self.arithmetic)

    def boxes(self, images: Array) -> Interval:
        return Interval(self.ends(images, -self.radius).lo, self.ends(images, self.radius).hi)

    def margins(self, label: int) -> Node:
        """The label's output less each other one."""
        graph, others = self.output.graph, np.delete(np.arange(self.output.size), label)
        return graph.sum([graph.gather(self.output, part) for part in (np.full_like(others, label), others)], [1, -1])

    def robustness(self, label: int, images: Array) -> Obligation:
        """No point of these images' boxes has a margin ≤ 0. Each rival class is an alternative with that one term."""
        others = self.output.size - 1
        name = f"the certified images of class {label} are robust"
        return Obligation(
            name, self.boxes(images), self.margins(label), np.zeros(others, bool), np.arange(others)[:, None]
        )

    @cached_property
    def obligations(self) -> list[Obligation]:
        """One for each class that has a certified image, in increasing order; then that the model is defined there."""
        nodes, labels = self.output.graph.nodes[: self.output.index + 1], self.labels[self.certified]
        classes = [self.robustness(label, self.certified[labels == label]) for label in np.unique(labels)]
        return classes + [each for robust in classes for each in definedness(nodes, robust.boxes)]

    def decided(self, images: Array, points: Interval | None = None) -> tuple[Array, Array]:
        """Whether each point (by default, the image) is sure to get the image's label, and sure not to.

        Plain intervals settle most points. The slower, tighter bounds get only the points that are left.
        """
        batch = max(1, BATCH_ELEMENTS // sum(node.size for node in self.output.graph.nodes[: self.output.index + 1]))
        points = self.ends(images, Fraction(0)) if points is None else points
        right, wrong = np.zeros((2, len(images)), bool)
        for start in range(0, len(images), batch):
            rows = np.arange(start, min(start + batch, len(images)))
            for bound in (bounds_on, tight_bounds_on):
                if len(rows := rows[~right[rows] & ~wrong[rows]]):
                    own = self.labels[images[rows], None] == np.arange(self.output.size)
                    scores = bound(self.output, points[rows])
                    lo, hi = np.broadcast_to(scores.lo, own.shape), np.broadcast_to(scores.hi, own.shape)
                    right[rows] = (own | (lo[own][:, None] > hi)).all(1)
                    wrong[rows] = (~own & (hi[own][:, None] <= lo)).any(1)
        return right, wrong

    def are_counterexamples(self, images: Array, candidates: Array) -> Array:
        """Whether each candidate shows a point of the image's own box to lose its label.

        A float32 candidate may lie in the widened box, and is then judged at the nearest float32 of the exact one. A
        side that holds no float32 is judged on both of the neighbours that its points can round to.
        """
        points = widened(Interval.of(candidates), self.arithmetic)
        below, above = self.ends(images, -self.radius), self.ends(images, self.radius)
        first, last = below.hi, above.lo  # of the floats that the exact side holds
        lo, hi = (below.lo, above.hi) if self.arithmetic == "float32" else (first, last)
        near = ((lo <= points.lo) & (points.lo == points.hi) & (points.hi <= hi)).all(1)
        own = Interval(np.minimum(np.maximum(points.lo, first), last), np.maximum(np.minimum(points.hi, last), first))
        return near & self.decided(images, own)[1]

    def words(self) -> str:
        clipped = f", clipped to [{', '.join(map(exactly, self.valid_range))}]" if self.valid_range else ""
        rule = f" ({self.classifier.rule})" if self.classifier.rule else ""
        evaluated = arithmetic_in_words(self.arithmetic, self.runtime)
        return (
            f"For a classifier of {len(self.model.layers)} nodes{rule}, {evaluated}: "
            f"{len(self.certified):,} of the {len(self.labels):,} images given keep their label under every change of "
            f"at most {exactly(self.radius)} to each input{clipped}; {len(self.refuted):,} have a counterexample."
        )

    def conclude(self, proved: list[Array]) -> Conclusion:
        """Every figure is counted anew. The claim's lists only say which images to look at."""
        count, classes = len(self.labels), len(np.unique(self.labels[self.certified]))
        robustness, defined = proved[:classes], proved[classes:]
        robust = 0
        if all((boxes == 1).all() for boxes in defined):
            robust = sum(int((boxes == 1).sum()) for boxes in robustness)
        # A certified image is rightly classified, since its box holds it. Only the others need to be evaluated.
        others = np.setdiff1d(np.arange(count), self.certified)
        right, wrong = self.decided(others)
        checked = self.are_counterexamples(self.refuted, self.counterexamples)
        refuted = len(np.union1d(others[wrong], self.refuted[checked]))
        details = {
            "images": count,
            "clean_accuracy": (robust + int(right.sum())) / count,
            "certified_accuracy": robust / count,
            "refuted_accuracy": refuted / count,
            "undecided_images": count - robust - refuted,
        }
        flaw = "" if checked.all() else f"the point given for image {self.refuted[~checked][0]} is no counterexample"
        return Conclusion(robust / count, details, flaw)

    def refuted_by(self, points: Mapping[str, Point]) -> str:
        """No named point refutes this claim: its counterexamples are part of it."""
        return ""
