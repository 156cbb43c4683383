"""Two models are compared place by place, so each place must mean the same in both."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from outward.claims.networks.classifiers import Classifier, classifier
from outward.claims.networks.model import Model
from outward.claims.networks.ports import fits
from outward.errors import require
from outward.kernel.graph.nodes import Node


def require_same_inputs(first: Model, second: Model) -> None:
    _require_same_order("inputs", *([port.name for port in model.inputs] for model in (first, second)))
    if len(first.inputs) == len(second.inputs):
        pairs = zip(first.inputs, second.inputs, strict=True)
        alike = all(fits(tuple(ours.shape), theirs.shape) for ours, theirs in pairs)
        require(alike, "the second model's inputs have other shapes than the first's; export the two alike")


def require_same_outputs(first: Model, second: Model) -> None:
    _require_same_order("outputs", first.outputs, second.outputs)


def _require_same_order(what: str, ours: Sequence[str], theirs: Sequence[str]) -> None:
    places = {name: place for place, name in enumerate(ours)}
    kept = list(ours) == list(theirs) or all(places.get(name, place) == place for place, name in enumerate(theirs))
    require(kept, f"the second model has its {what} in another order than the first; export the two alike")


def scores_in_order(first: Classifier, second: Classifier, scores: Node) -> Node:
    """The second's scores, in the order of the first's classes. A model that names none numbers them from 0."""
    ours, theirs = (list(each.labels or range(scores.size)) for each in (first, second))
    if ours != theirs and len(ours) == len(set(ours)) == scores.size and set(ours) == set(theirs):
        return scores.graph.gather(scores, [theirs.index(label) for label in ours])
    require(ours == theirs or not (first.labels and second.labels), "the two models name their classes differently")
    return scores


class LabelScores(NamedTuple):
    models: list[Model]  # each returns the scores alone
    threshold: Fraction | None  # if there is one score
    gap: Fraction  # a score that leads by more than this gives the label, in float32 too


def label_scores(first: Model, second: Model) -> LabelScores:
    """What decides the labels of two classifiers. Each score's noise is at most `Classifier.slack`."""
    ours, theirs = classifier(first), classifier(second)
    require(len(ours.body.outputs) == len(theirs.body.outputs) == 1, "each model must return one set of scores")
    require(ours.threshold == theirs.threshold, "the two models find their labels in different ways")
    # A model that names no classes numbers them from 0.
    named = [list(each.labels) for each in (ours, theirs) if each.labels]
    alike = all(labels == (named[0] if len(named) == 2 else list(range(len(labels)))) for labels in named)
    require(alike, "the two models name or order their classes differently; export the two alike")
    gap = Fraction(1, 10**6)  # a power of ten, for people to read
    while gap < 2 * max(ours.slack, theirs.slack):
        gap *= 10
    return LabelScores([ours.body, theirs.body], None if ours.threshold is None else Fraction(ours.threshold), gap)
