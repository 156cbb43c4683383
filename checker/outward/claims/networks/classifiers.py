"""The scores whose order decides a classifier's class, whether its file ends in scores, probabilities or a label.

Over the reals, a softmax keeps the order of its scores, and a sigmoid is above 1/2 where its logit is above 0. In
float32 that holds only beyond a small gap, so each score gets a noise term: a score that is above another for all
values of the noise is above it by the gap. `proofs/float32.md` derives the gaps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.arithmetic import Arithmetic, Runtime
from outward.claims.networks.heads import SOFTMAXES, Trace, softmax_slack
from outward.claims.networks.lowering import Lowering, lower
from outward.claims.networks.model import ML, Layer, Model
from outward.claims.networks.operators.support_vectors import as_regression
from outward.claims.networks.operators.table import FIRST_OPERATORS
from outward.errors import require
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.nodes import Node

Labels = Sequence[int] | Sequence[str]
_HEADS = {*SOFTMAXES, "ArgMax", "Greater", "GreaterOrEqual"}
_HEADS |= {f"{ML}LinearClassifier", f"{ML}SVMClassifier", f"{ML}ZipMap"}
_AFFINE = ("Add", "Conv", "Gemm", "MatMul", f"{ML}LinearRegressor")


@dataclass(frozen=True)
class Classifier:
    body: Model  # its outputs are the scores
    labels: Labels | None = None  # of the classes, if the model names them
    threshold: float | None = None  # if there is one score: the second class is above this, and the first below
    slack: float = 0.0  # the size of each score's noise in float32
    rule: str = ""  # how the class is read from the file, in words

    def scores(self, x: Node, arithmetic: Arithmetic, runtime: Runtime | None) -> Node:
        """One for each class."""
        y = lower(self.body, x, arithmetic, runtime)
        graph = y.graph
        if self.slack and arithmetic == "float32":
            y = float32.plus(y, graph.noise(y, 0.0, self.slack, float32.LARGEST / 4))
        return y if self.threshold is None else graph.concat([graph.constant(np.array([self.threshold])), y])

    def places(self, labels: Array) -> Array:
        """The number of each label's class, in the order of the scores."""
        if self.labels is None:
            whole = labels.dtype.kind in "iubf" and bool((labels == labels.astype(np.int32)).all())
            require(whole, "the labels must be whole numbers, as the model does not name its classes")
            return labels.astype(np.int32)
        numbers: dict[Any, int] = {label: number for number, label in enumerate(self.labels)}
        given = labels.tolist()
        for label in given:
            require(label in numbers, f"the label {label!r} is none of the model's, {list(self.labels)[:20]}")
        return np.array([numbers[label] for label in given], np.int32)


def classifier(model: Model) -> Classifier:
    """A model with no head that is known here has its outputs for scores."""
    operators = {layer.op for layer in model.layers}
    if len(model.outputs) > 1 and not operators & _HEADS:
        return _from_all_outputs(model)
    trace = Trace(Lowering.alone(model))
    if operators <= FIRST_OPERATORS and trace.size(model.outputs[0]) > 1:
        return _from_all_outputs(model)  # whole, as in format 1
    labelled = [found for name in model.outputs if (found := _from_label(trace, name))]
    if len(labelled) == 1:
        [found] = labelled
        require(found.labels is None or len(set(found.labels)) == len(found.labels), "two classes have one label")
        return found
    readings = [_from_output(trace, name) for name in model.outputs]
    if len({(each.body.outputs[0], each.threshold) for each in readings}) == 1:  # such as logits and probabilities
        return max(readings, key=lambda each: each.slack)
    return _from_all_outputs(model)


def _from_all_outputs(model: Model) -> Classifier:
    count = len(model.outputs)
    return Classifier(model, rule=f"every element of its {count} outputs counts as a class" if count > 1 else "")


def _from_label(trace: Trace, name: str) -> Classifier | None:
    """If the output is one label."""
    if trace.size(name) != 1 or not trace.read(name).node:
        return None
    layer, labels = trace.writer(name := trace.source(name)), None
    if layer.op in ("Gather", f"{ML}ArrayFeatureExtractor") and trace.read(layer.inputs[1]).node:
        labels, layer = trace.read(layer.inputs[0]).array.tolist(), trace.writer(trace.source(layer.inputs[1]))
    elif layer.op == f"{ML}LabelEncoder":
        labels, layer = layer.attributes["values_strings"], trace.writer(trace.source(layer.inputs[0]))
    if layer.op == "ArgMax":
        found = _from_scores(trace, layer.inputs[0])
    elif layer.op == f"{ML}LinearClassifier" and name == layer.outputs[0]:
        found = _from_linear_model(trace, layer)
    elif layer.op == f"{ML}SVMClassifier" and name == layer.outputs[0]:
        found = _from_support_vectors(trace, layer)
    elif layer.op in ("Greater", "GreaterOrEqual") and (threshold := trace.constant(layer.inputs[1])) is not None:
        found = _from_one_score(trace, layer.inputs[0], threshold)
    else:
        return None
    return replace(found, labels=labels or found.labels, rule="its class is the label that it returns")


def _from_linear_model(trace: Trace, layer: Layer) -> Classifier:
    """Its label comes from the scores before any transform, which are those of a regression."""
    attributes: Any = layer.attributes
    labels = attributes.get("classlabels_ints") or attributes["classlabels_strings"]
    weights = {key: attributes[key] for key in ("coefficients", "intercepts")} | {"targets": len(labels)}
    regression = Layer(f"{ML}LinearRegressor", layer.name, layer.inputs, layer.outputs[:1], weights)
    return Classifier(trace.body(regression.outputs, regression), labels)


def _from_support_vectors(trace: Trace, layer: Layer) -> Classifier:
    """Its first label is the one above the threshold."""
    attributes: Any = layer.attributes
    labels = attributes.get("classlabels_ints") or attributes["classlabels_strings"]
    regression = Layer(f"{ML}SVMRegressor", layer.name, layer.inputs, layer.outputs[:1], as_regression(attributes))
    return Classifier(trace.body(regression.outputs, regression), labels[::-1], 0.0, 2 * float32.TINY)


def _from_output(trace: Trace, name: str) -> Classifier:
    """If the output is a score for each class, a probability of the second class, or its logit."""
    last: Any = trace.writer(name).attributes if trace.writer(name).op == f"{ML}ZipMap" else {}
    if trace.size(name) > 1:
        labels = last.get("classlabels_int64s") or last.get("classlabels_strings")
        return replace(_from_scores(trace, name), labels=labels)
    op = trace.writer(trace.source(name)).op
    if op == "Sigmoid":
        return replace(_from_one_score(trace, name, 0.5), rule="its class is 1 where its one output is above 0.5")
    if op in _AFFINE:
        return replace(_from_one_score(trace, name, 0.0), rule="its class is 1 where its one output is above 0")
    return Classifier(trace.body([name]))


def _from_scores(trace: Trace, name: str) -> Classifier:
    layer = trace.writer(name := trace.source(name))
    if (rows := trace.softmax_rows(name)) is not None and len(rows) == 1:
        return Classifier(trace.body([trace.source(layer.inputs[0])]), slack=softmax_slack(rows.size))
    if layer.op == "Concat" and len(layer.inputs) == trace.size(name) == 2 and _are_complements(trace, *layer.inputs):
        return _from_one_score(trace, layer.inputs[1], 0.5)
    return Classifier(trace.body([name]))


def _are_complements(trace: Trace, first: str, second: str) -> bool:
    """Whether they are 1 − p and p. Rounded or not, p is the larger exactly where it is above 1/2."""
    layer = trace.writer(trace.source(first))
    if layer.op != "Sub" or trace.constant(layer.inputs[0]) != 1:
        return False
    return trace.source(layer.inputs[1]) == trace.source(second)


def _from_one_score(trace: Trace, name: str, threshold: float) -> Classifier:
    """Near 0 a sigmoid's slope is above 1/8, so a logit beyond 8 times its error is on the same side."""
    layer = trace.writer(name := trace.source(name))
    if layer.op == "Sigmoid" and threshold == 0.5:
        return Classifier(trace.body([trace.source(layer.inputs[0])]), None, 0.0, 8 * float32.ACTIVATION_ERROR)
    return Classifier(trace.body([name]), threshold=threshold, slack=2 * float32.TINY)
