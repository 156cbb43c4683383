"""The claim that a model is robust, or is not, around each of many samples. `proofs/questions.md` argues it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache, partial
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from outward.claims.claim import Conclusion, Hashes
from outward.claims.networks import session_faults
from outward.claims.networks.arithmetic import Arithmetic, Runtime, arithmetic_in_words, executions_in_words
from outward.claims.networks.classifiers import Classifier, classifier
from outward.claims.networks.goals import KeepsLabel, StaysWithin
from outward.claims.networks.lowering import Lowering, input_size, lower
from outward.claims.networks.model import Model
from outward.claims.networks.neighbourhoods import Features, Neighbourhoods, Norm, Radius
from outward.claims.networks.two_models import require_same_inputs, require_same_outputs, scores_in_order
from outward.claims.wording import at_least, at_most, exactly, in_quotes, shortened
from outward.errors import require
from outward.kernel.arithmetic.interval import Interval, concatenate
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.obligation import Obligation, definedness
from outward.kernel.proof.points import Point, bounds_on, guards_hold, tight_bounds_on
from outward.kernel.proof.rules import Floats, Integers
from outward.kernel.proof.tree import BATCH_ELEMENTS

FREE_WORK = 2**38  # linear bounds at one point count as the square of the graph's size; this is a few seconds


class Outcomes(NamedTuple):
    """What evaluation shows of each sample, given that the certified ones are robust."""

    right: Array  # it is sure to meet the goal as it stands
    wrong: Array  # it is sure not to
    checked: Array  # for each of the counterexamples given: it is one
    skipped: int  # how many are neither right nor wrong because they got no linear bounds


@dataclass(frozen=True)
class DatasetClaim:
    """A sample is robust if the goal holds throughout its neighbourhood.

    The goal is that the model gives the sample's label, or, with a tolerance, stays that near to the sample's targets.
    With another model, it is that both give the label, or that they stay that near to each other.
    """

    kind: ClassVar = "dataset"
    model: Model
    arithmetic: Arithmetic
    images: Annotated[Array, "uint8", "float32"]  # (images, inputs); a row of a table counts as an image
    divisor: Fraction  # a pixel is exactly its stored value over this
    labels: Integers  # each is its class's place among the scores; all 0 with a tolerance
    radius: Fraction
    valid_range: tuple[Fraction, Fraction] | None
    certified: Integers  # the images that are robust, in increasing order
    refuted: Integers  # the images that have a counterexample below
    counterexamples: Floats  # (refuted, inputs)
    runtime: Runtime | None = None
    features: Features | None = None
    norm: Norm | None = None
    tolerance: Fraction | None = None
    targets: Floats | None = None  # (images, outputs)
    other_model: Model | None = None
    # With these two, each image has radii of its own, and `radius` only tells how far the search went.
    radii: Floats | None = None  # for each certified image
    refuted_radii: Floats | None = None  # for each refuted one
    batch: int | None = None  # the most images in one obligation, which bounds the memory of a check
    sha256: Hashes | None = None

    @property
    def models(self) -> list[Model]:
        return [self.model] if self.other_model is None else [self.model, self.other_model]

    @cached_property
    def classifier(self) -> Classifier:
        return classifier(self.model)

    @cached_property
    def near(self) -> Neighbourhoods:
        return Neighbourhoods(self.images, self.divisor, self.valid_range, self.features, self.norm, self.arithmetic)

    @cached_property
    def goal(self) -> KeepsLabel | StaysWithin:
        """The graph's inputs are the model's, then any ball's centre and radius, then any targets.

        Everything else reads the goal first, so this also validates the claim.
        """
        inputs = input_size(self.model)
        self._validate(inputs)
        first_target = 2 * inputs + 1 if self.norm else inputs
        graph = Graph(first_target + (0 if self.targets is None else self.targets.shape[1]), self.near.ball)
        x = graph.gather(graph.input, np.arange(inputs))
        if self.tolerance is None:
            readings = [self.classifier, *map(classifier, self.models[1:])]
            scores = [each.scores(x, self.arithmetic, self.runtime) for each in readings]
            for model, reading in zip(self.models, readings, strict=True):
                if self.runtime and reading.body is not model:  # a session also rewrites the layers that it leaves out
                    session_faults.require_none(Lowering.alone(model).dataflow())
            if self.other_model is not None:
                scores[1] = scores_in_order(readings[0], readings[1], scores[1])
            goal: KeepsLabel | StaysWithin = KeepsLabel(scores)
        else:
            require_same_outputs(self.model, self.models[-1])
            results = [lower(model, x, self.arithmetic, self.runtime) for model in self.models]
            if self.targets is not None:
                results.append(graph.gather(graph.input, np.arange(first_target, graph.input.size)))
            goal = StaysWithin(results[0], results[1], self.tolerance)
        require(self.labels.min() >= 0 and self.labels.max() < goal.groups, "a label is not one of the outputs")
        return goal

    def _validate(self, inputs: int) -> None:
        count = len(self.labels) if self.labels.ndim == 1 else 0
        require(count and self.images.shape == (count, inputs), f"each label needs an image of {inputs} numbers")
        require(self.radius >= 0 and self.divisor > 0, "the radius must be at least 0, and the divisor above 0")
        require(self.batch is None or self.batch > 0, "a batch must hold an image")
        require((self.radii is None) == (self.refuted_radii is None), "radii and refuted_radii go together")
        for chosen, radii in ((self.certified, self.radii), (self.refuted, self.refuted_radii)):
            ordered = chosen.ndim == 1 and (np.diff(chosen.astype(np.int64), prepend=-1, append=count) > 0).all()
            require(ordered, "images must be listed by number, in increasing order")
            fitting = radii is None or (radii.shape == chosen.shape and (radii >= 0).all())
            require(fitting, "each listed image needs a radius of at least 0")
        require(self.counterexamples.shape == (len(self.refuted), inputs), "each refuted image needs a counterexample")
        if self.tolerance is None or self.other_model is not None:
            require(self.targets is None, "only one model with a tolerance has targets")
        else:
            fitting = self.targets is not None and self.targets.ndim == 2 and len(self.targets) == count
            require(fitting, "with a tolerance, each sample needs a row of targets")
        require_same_inputs(self.model, self.models[-1])
        self.near.validate()

    @property
    def output(self) -> Node:
        """The scores of each classifier, or the outputs less their references."""
        return self.goal.output

    @property
    def nodes(self) -> list[Node]:
        """Those of the models, whether or not the output reads them."""
        return self.output.graph.nodes_up_to(self.output)

    def boxes(self, images: Array, radius: Radius | None = None) -> Interval:
        """Of the graph's inputs."""
        return self._with_targets(images, self.near.with_balls(images, self.radius if radius is None else radius))

    def inputs_at(self, images: Array, points: Interval) -> Interval:
        """The graph's inputs for evaluating the model at any points. Each is the centre of its own ball."""
        ball = [points, Interval.of(np.zeros((len(images), 1)))] if self.norm else []
        return self._with_targets(images, concatenate([points, *ball]) if ball else points)

    def _with_targets(self, images: Array, inputs: Interval) -> Interval:
        return inputs if self.targets is None else concatenate([inputs, Interval.of(self.targets[images])])

    def robustness(self, label: int, boxes: Interval) -> Obligation:
        """No point of these boxes meets a term of the goal. Each term is an alternative."""
        terms = self.goal.terms(label)
        strict = np.full(terms.size, self.goal.strict)
        return Obligation(self.goal.name(label), boxes, terms, strict, np.arange(terms.size)[:, None])

    @cached_property
    def batches(self) -> list[Array]:
        """Places in `certified`: for each class in increasing order, its images, in runs of at most `batch`."""
        self.goal  # noqa: B018  (it validates the claim)
        labels, most = self.labels[self.certified], self.batch or len(self.labels)
        classes = (np.flatnonzero(labels == label) for label in np.unique(labels))
        return [places[start : start + most] for places in classes for start in range(0, len(places), most)]

    @cached_property
    def obligations(self) -> list[Obligation]:
        """One for each batch; then that the models are defined there."""

        @lru_cache(1)
        def boxes(number: int) -> Interval:
            places = self.batches[number]
            return self.boxes(self.certified[places], None if self.radii is None else self.radii[places])

        robust = [
            self.robustness(self.labels[self.certified[places[0]]], Deferred(partial(boxes, number), len(places)))
            for number, places in enumerate(self.batches)
        ]
        return robust + [each for batch in robust for each in definedness(self.nodes, batch.boxes)]

    def _runs(self, count: int) -> Iterator[Array]:
        """The numbers below `count`, in runs of as many points as may be evaluated at once."""
        size = max(1, BATCH_ELEMENTS // sum(node.size for node in self.nodes))
        return (np.arange(start, min(start + size, count)) for start in range(0, count, size))

    def decided(self, images: Array, points: Interval | None = None, tight: bool = True) -> tuple[Array, Array]:
        """Whether each point (by default, the image) is sure to meet the goal, and sure not to.

        Plain intervals settle most points. The slower, tighter bounds get only the points that are left.
        """
        right, wrong = np.zeros((2, len(images)), bool)
        for rows in self._runs(len(images)):
            for bound in (bounds_on, tight_bounds_on) if tight else (bounds_on,):
                if len(rows := rows[~right[rows] & ~wrong[rows]]):
                    at = self.near.ends(images[rows], Fraction(0)) if points is None else points[rows]
                    right[rows], wrong[rows] = self._decided_by(bound, images[rows], at)
        return right, wrong

    def _decided_by(self, bound: Callable[..., Interval], images: Array, points: Interval) -> tuple[Array, Array]:
        """Nothing is sure where a guard may be undefined, since there the graph is not the model."""
        inputs, shape = self.inputs_at(images, points), (len(images), self.output.size)
        found = bound(self.output, inputs)  # one row, if the output is a constant
        found = Interval(np.broadcast_to(found.lo, shape), np.broadcast_to(found.hi, shape))
        right, wrong = self.goal.decide(found, self.labels[images])
        defined = guards_hold(self.output.graph, inputs, bound is tight_bounds_on)
        return right & defined, wrong & defined

    def are_counterexamples(self, images: Array, candidates: Array, radii: Array | None = None) -> Array:
        """Whether each candidate shows the goal to fail at a point of the image's own neighbourhood."""
        accepted = np.zeros(len(images), bool)
        for rows in self._runs(len(images)):
            radius = self.radius if radii is None else radii[rows]
            points, inside = self.near.points_near(images[rows], candidates[rows], radius)
            accepted[rows] = inside & self.decided(images[rows], points)[1]
        return accepted

    @cached_property
    def outcomes(self) -> Outcomes:
        """A certified image meets the goal, since its neighbourhood holds it. Only the others are evaluated.

        In a deep network, linear bounds at a point cost about as much as a proof. So that an unfinished search is not
        followed by a longer check, they go to no more images than the search has settled, and to those that are cheap.
        """
        right, wrong = np.ones(len(self.labels), bool), np.zeros(len(self.labels), bool)
        others = np.setdiff1d(np.arange(len(self.labels)), self.certified)
        right[others], wrong[others] = self.decided(others, tight=False)
        most = len(self.certified) + len(self.refuted) + FREE_WORK // sum(node.size for node in self.nodes) ** 2
        chosen, skipped = np.split(np.flatnonzero(~right & ~wrong), [most])
        right[chosen], wrong[chosen] = self.decided(chosen)
        checked = self.are_counterexamples(self.refuted, self.counterexamples, self.refuted_radii)
        return Outcomes(right, wrong, checked, len(skipped))

    @property
    def noun(self) -> str:
        return "sample" if self.features or self.tolerance is not None else "image"

    def goal_in_words(self) -> str:
        """What the robust samples do."""
        if self.tolerance is not None:
            reference = "the other model's" if self.other_model else "its target"
            return f"keep each output within {exactly(self.tolerance)} of {reference}"
        return "get one label from both models, and keep it" if self.other_model else "keep their label"

    def radius_in_words(self) -> str:
        """Over the divisor if it has no short decimal, as users write it: 12/255, and not 4/85."""
        steps, words = self.radius * self.divisor, exactly(self.radius)
        return (
            f"{steps}/{self.divisor}" if "/" in words and steps.denominator == self.divisor.denominator == 1 else words
        )

    def words(self) -> str:
        sizes = " and ".join(str(len(model.layers)) for model in self.models)
        if self.tolerance is not None:
            subject = f"two models of {sizes} nodes" if self.other_model else f"a model of {sizes} nodes"
        else:
            subject = f"two classifiers of {sizes} nodes" if self.other_model else f"a classifier of {sizes} nodes"
            subject += f" ({self.classifier.rule})" if self.classifier.rule else ""
        if self.features and self.features.names:  # the model cannot tell if they are in the wrong order
            subject += f" reading {shortened(', '.join(map(in_quotes, self.features.names)), 200)} in that order"
        changes = self.near.words(self.radius_in_words() if self.radii is None else "their own radius")
        refuted = f"{len(self.refuted):,} {'has' if len(self.refuted) == 1 else 'have'} a counterexample"
        refuted += "" if self.radii is None else " within a second radius"
        return (
            f"For {subject}, {arithmetic_in_words(self.arithmetic)}: "
            f"{len(self.certified):,} of the {len(self.labels):,} {self.noun}s given {self.goal_in_words()} under "
            f"every change of {changes}. Of those given, {refuted}.{executions_in_words(self.arithmetic, self.runtime)}"
        )

    def conclude(self, proved: list[Array]) -> Conclusion:
        """Every figure is counted anew. The claim's lists only say which images to look at."""
        count, (right, wrong, checked, skipped) = len(self.labels), self.outcomes
        robustness, defined = proved[: len(self.batches)], proved[len(self.batches) :]
        robust = 0
        if all((boxes == 1).all() for boxes in defined):
            robust = sum(int((boxes == 1).sum()) for boxes in robustness)
        refuted = len(np.union1d(np.flatnonzero(wrong), self.refuted[checked]))
        details: dict[str, Any] = {f"{self.noun}s": count, "clean_accuracy": int(right.sum()) / count}
        if skipped:
            details[f"unevaluated_{self.noun}s"] = skipped
        if self.radii is None:
            details["certified_accuracy"], details["refuted_accuracy"] = robust / count, refuted / count
            details[f"undecided_{self.noun}s"] = count - robust - refuted
        else:
            lower_ends, upper_ends = self.brackets()
            details["median_radius"] = [at_least(_median(lower_ends)), at_most(_median(upper_ends))]
        flaw = ""
        if not checked.all():
            flaw = f"the point given for {self.noun} {self.refuted[~checked][0]} is no counterexample"
        return Conclusion(robust / count, details, flaw)

    def brackets(self) -> tuple[Array, Array]:
        """If the claim holds, the distance from each image to its nearest failure lies between these."""
        lower_ends, upper_ends = np.zeros(len(self.labels)), np.full(len(self.labels), np.inf)
        lower_ends[self.certified], upper_ends[self.refuted] = self.radii, self.refuted_radii
        return lower_ends, np.where(self.outcomes.wrong, 0.0, upper_ends)

    def refuted_by(self, points: Mapping[str, Point]) -> str:
        """No named point refutes this claim: its counterexamples are part of it."""
        return ""


class Deferred(Interval):
    """Boxes that are built when they are read. Those of a whole data set take 16 bytes for each pixel."""

    def __init__(self, build: Callable[[], Interval], count: int) -> None:
        self._build, self._count = build, count

    lo = property(lambda self: self._build().lo)
    hi = property(lambda self: self._build().hi)

    def count(self) -> int:
        return self._count


def _median(values: Array) -> float:
    """Of an even number of values, the lower of the two in the middle."""
    return float(np.sort(values)[(len(values) - 1) // 2])
