"""Which values of a model decide its class, and when a comparison of probabilities is one of scores."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from float32_noise import LARGEST, TINY, gamma
from onnx_models import Net, as_model
from outward.claims.networks.classifiers import Classifier, classifier
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.property import Box, Case, Comparison, Property
from outward.claims.networks.two_models import label_scores, scores_in_order
from outward.errors import InputError
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import Noise, ancestors
from outward.kernel.proof.points import bounds_at
from small_claims import chain

ML = {"domain": "ai.onnx.ml"}
OF_SOFTMAX, OF_SIGMOID, OF_THRESHOLD = pytest.approx(float(4 * gamma(166))), 2.0**-17, 2 * TINY


def reading(build, outputs=3):
    """`build` takes `Net.add` and the scores n0, and returns the outputs. What it adds is named n1, n2, …"""
    net = Net(x=[1, 2])
    results = build(net.add, net.add("MatMul", "x", np.ones((2, outputs))))
    return classifier(as_model(net.proto(*([results] if isinstance(results, str) else results))))


def argmax(add, y):
    return add("ArgMax", y, axis=1)


def argmax_as_float(add, y):
    return add("Cast", argmax(add, y), to=1)


def zipped(add, y):
    return add("ZipMap", y, classlabels_int64s=[7, 2, 4], **ML)


def linear_model(add, y, **labels):
    labels = labels or {"classlabels_ints": [7, 2]}
    return add("LinearClassifier", y, coefficients=[1.0] * 6, intercepts=[0.0, 1.0], **labels, **ML)


def machine(add, y, **labels):
    parts = {"coefficients": [1.0, -1.0], "support_vectors": [1.0] * 6, "rho": [0.0], "kernel_params": [1.0, 0.0, 1.0]}
    return add("SVMClassifier", y, vectors_per_class=[1, 1], **parts, **(labels or {"classlabels_ints": [7, 2]}), **ML)


def both_classes(add, y, one=1.0, op="Sub", other=None):
    p = add("Sigmoid", y)
    return add("Cast", add("Concat", add(op, one, other or p), p, axis=1), to=1)  # format 1 would keep it whole


SEVERAL = [
    (lambda add, y: add("Relu", y), ["n1"], None, 0),
    (lambda add, y: add("Softmax", y), ["n0"], None, OF_SOFTMAX),
    (
        lambda add, y: add("Flatten", add("Cast", add("LogSoftmax", add("Identity", y)), to=11)),
        ["n0"],
        None,
        OF_SOFTMAX,
    ),
    (lambda add, y: add("Cast", add("Softmax", y), to=10), ["n2"], None, 0),
    (lambda add, y: add("Gather", add("Softmax", y), [1, 0, 2], axis=1), ["n2"], None, 0),
    (lambda add, y: add("Softmax", y, axis=0), ["n1"], None, 0),
    (lambda add, y: add("Softmax", add("Add", y, [0, 0, -np.inf])), ["n2"], None, 0),
    (lambda add, y: [y, add("Softmax", y)], ["n0"], None, OF_SOFTMAX),
    (lambda add, y: [add("Relu", y), add("Softmax", y)], ["n1", "n2"], None, 0),
    (lambda add, y: [y, add("Abs", y)], ["n0", "n1"], None, 0),
    (lambda add, y: [y, add("Identity", y)], ["n0", "n1"], None, 0),
    (lambda add, y: zipped(add, add("Softmax", y)), ["n0"], [7, 2, 4], OF_SOFTMAX),
    (lambda add, y: add("ZipMap", y, classlabels_strings=list("abc"), **ML), ["n0"], list("abc"), 0),
    (lambda add, y: [argmax(add, y), add("Relu", y)], ["n0"], None, 0),
    (lambda add, y: [add("ArgMax", y, axis=0), add("Relu", y)], ["n1", "n2"], None, 0),
    (lambda add, y: [add("ArgMax", [[1.0, 2.0]], axis=1), argmax(add, y)], ["n0"], None, 0),
    (lambda add, y: [argmax(add, y), argmax(add, add("Neg", y))], ["n1", "n3"], None, 0),
    (lambda add, y: add("Cast", argmax(add, add("Softmax", y)), to=1), ["n0"], None, OF_SOFTMAX),
    (lambda add, y: add("Cast", add("Gather", [7, 2, 4], argmax(add, y)), to=6), ["n0"], [7, 2, 4], 0),
    (lambda add, y: add("Cast", add("Gather", [1024, 2, 4], argmax(add, y)), to=10), ["n0"], [1024, 2, 4], 0),
    (lambda add, y: add("Cast", add("Gather", [-4097, -4096, 4], argmax(add, y)), to=10), ["n3"], None, 0),
    (lambda add, y: add("Cast", add("Gather", [2**30, 2, 4], argmax(add, y)), to=6), ["n0"], [2**30, 2, 4], 0),
    (lambda add, y: add("Gather", add("Abs", y), 0, axis=1), ["n2"], None, 0),
    (lambda add, y: add("ArgMax", add("Concat", y, y, axis=0), axis=1), ["n2"], None, 0),
    (lambda add, y: add("Cast", add("Cast", add("Softmax", y), to=6), to=6), ["n2"], None, 0),
    (lambda add, y: add("Gather", add("Concat", y, argmax_as_float(add, y), axis=1), 3, axis=1), ["n4"], None, 0),
    (lambda add, y: add("Identity", add("Abs", [1.0, 2.0])), ["n2"], None, 0),
    (lambda add, y: [y, add("Cast", y, to=1)], ["n0", "n1"], None, 0),
    (lambda add, y: add("Gather", y, add("ArgMax", [1.0, 2.0], keepdims=0), axis=1), ["n2"], None, 0),
    (lambda add, y: add("Gather", [0, 1, 2], argmax(add, add("Concat", y, y, y, axis=0))), ["n3"], None, 0),
    (linear_model, ["n1"], [7, 2], 0),
    (lambda add, y: linear_model(add, y, classlabels_strings=["a", "b"]), ["n1"], ["a", "b"], 0),
    (lambda add, y: add("Gather", [5, 6], linear_model(add, y, classlabels_ints=[1, 0])), ["n2"], None, 0),
]


@pytest.mark.parametrize(("build", "scores", "labels", "slack"), SEVERAL)
def test_several_scores(build, scores, labels, slack):
    found = reading(build)
    assert (found.body.outputs, found.labels, found.threshold, found.slack) == (scores, labels, None, slack)


@pytest.mark.parametrize(
    ("build", "score", "threshold", "slack"),
    [
        (lambda add, y: y, "n0", 0, OF_THRESHOLD),
        (lambda add, y: add("Tanh", y), "n1", None, 0),
        (lambda add, y: add("Sigmoid", y), "n0", 0, OF_SIGMOID),
        (lambda add, y: add("Greater", add("Sigmoid", y), 0.5), "n0", 0, OF_SIGMOID),
        (lambda add, y: add("Greater", add("Sigmoid", y), 0.75), "n1", 0.75, OF_THRESHOLD),
        (lambda add, y: add("GreaterOrEqual", add("Tanh", y), 0.5), "n1", 0.5, OF_THRESHOLD),
        (lambda add, y: add("Greater", y, add("Neg", y)), "n2", None, 0),
        (lambda add, y: add("Greater", 0.5, y), "n1", None, 0),
        (lambda add, y: add("Cast", add("Concat", add("Sub", 1.0, y), y, y, axis=1), to=1), "n2", None, 0),
        (lambda add, y: add("Max", y, 0.5), "n1", None, 0),
        (both_classes, "n0", 0, OF_SIGMOID),
        (lambda add, y: argmax(add, both_classes(add, y)), "n0", 0, OF_SIGMOID),
        (lambda add, y: both_classes(add, y, one=2.0), "n3", None, 0),
        (lambda add, y: both_classes(add, y, one=[[1.0, 1.0]]), "n3", None, 0),
        (lambda add, y: both_classes(add, y, op="Add"), "n3", None, 0),
        (lambda add, y: both_classes(add, y, other=y), "n3", None, 0),
        (lambda add, y: add("Div", add("Sub", 1.0, y), add("Concat", y, y, axis=1)), "n3", None, 0),
    ],
)
def test_one_score(build, score, threshold, slack):
    found = reading(build, 1)
    assert (found.body.outputs, found.threshold, found.slack) == ([score], threshold, slack)


def test_complements_are_two_classes_only_side_by_side():
    found = reading(lambda add, y: add("Max", add("Sub", 1.0, y), y), 2)
    assert (found.body.outputs, found.threshold) == (["n2"], None)


def test_a_machine_has_its_first_label_above_the_threshold():
    for labels in ({"classlabels_ints": [7, 2]}, {"classlabels_strings": ["a", "b"]}):
        found = reading(lambda add, y, labels=labels: machine(add, y, **labels))
        assert (found.labels[::-1], found.threshold, found.slack) == (*labels.values(), 0, OF_THRESHOLD)
    assert reading(lambda add, y: add("Gather", [5, 6], machine(add, y, classlabels_ints=[1, 0]))).labels is None


def test_two_classes_cannot_have_one_label():
    with pytest.raises(InputError, match="two classes have one label"):
        reading(lambda add, y: add("Gather", [7, 7, 4], argmax(add, y)))


def test_a_model_of_format_1_is_kept_whole():
    model = replace(chain(2, ("Relu",), ("Div", [2.0])), outputs=["y1"])
    assert classifier(model).body is model


@pytest.mark.parametrize(("arithmetic", "slack", "noises"), [("real", 0.5, 0), ("float32", 0, 1), ("float32", 0.5, 2)])
def test_the_slack_is_a_noise_term_in_float32_alone(arithmetic, slack, noises):
    scores = Classifier(chain(1, ("Neg",)), None, 3.0, slack).scores(Graph(1).input, arithmetic, None)
    bounds, doubt = bounds_at(scores, [Fraction(2)]), slack * (noises == 2)
    assert np.allclose([bounds.lo, bounds.hi], [[3, -2 - doubt], [3, -2 + doubt]])
    assert sum(isinstance(node, Noise) for node in ancestors([scores])) == noises


@pytest.mark.parametrize(
    ("first", "second", "order"),
    [
        (None, None, [0, 1, 2]),
        (None, [2, 0, 1], [1, 2, 0]),
        ([5, 6, 7], [7, 5, 6], [1, 2, 0]),
        ([5, 6, 7], None, [0, 1, 2]),
        (None, [5, 6, 7], [0, 1, 2]),
        ([5, 6, 7], [5, 6, 7], [0, 1, 2]),
        ([5, 6, 7], [5, 6, 8], None),
        ([5, 5, 6], [5, 6, 6], None),
        ([5, 6], [6, 5], None),
    ],
)
def test_the_second_models_scores_take_the_first_ones_order(first, second, order):
    readings = Classifier(None, first), Classifier(None, second)
    if order is None:
        with pytest.raises(InputError, match="name their classes differently"):
            scores_in_order(*readings, Graph(3).input)
    else:
        assert bounds_at(scores_in_order(*readings, Graph(3).input), range(3)).lo.tolist() == order


def labelling(labels=None, softmax=False):
    net = Net(x=[1, 2])
    label = argmax(net.add, net.add("Softmax", "x") if softmax else "x")
    return as_model(net.proto(net.add("Gather", labels, label) if labels else label))


def test_the_gap_of_two_classifiers_is_twice_the_greater_slack():
    assert label_scores(labelling(), labelling([0, 1])).gap == Fraction(1, 10**6)
    assert label_scores(labelling([5, 6]), labelling([5, 6], softmax=True)).gap == Fraction(1, 10**4)
    for pair in (([5, 6], [6, 5]), (None, [1, 0]), ([5, 6], None)):
        with pytest.raises(InputError, match="name or order their classes differently"):
            label_scores(*map(labelling, pair))


def below(low, high, left=1, right=1, constant=0):
    """Between the outputs of `ranked`, which come after its three inputs and its first output."""
    return Comparison(((6 + low, Fraction(left)), (6 + high, Fraction(-right))), Fraction(constant), False)


def ranked(alternatives, arithmetic):
    net = Net(x=[1, 3])
    model = as_model(net.proto(net.add("Neg", "x"), net.add("Softmax", "x")))
    case = Case((Box((Fraction(0),) * 3, (Fraction(1),) * 3),), tuple(map(tuple, alternatives)))
    return NetworkClaim(model, Property(3, 6, (case,)), arithmetic)


OTHER = Comparison(((0, Fraction(1)),), Fraction(0), False)  # on an input


@pytest.mark.parametrize(
    ("alternatives", "over_the_reals", "in_float32"),
    [
        ([[below(1, 0), below(2, 0)]], True, True),
        ([[below(0, 1)], [below(0, 2, 3, 3)]], True, True),
        ([[below(0, 1)]], True, False),
        ([[below(0, 1), below(1, 2)], [below(0, 2)]], True, False),
        ([[below(1, 0), below(2, 0), below(1, 2)]], True, False),
        ([[below(0, 1)], [below(0, 2)], [below(1, 2)]], True, False),
        ([[below(0, 1, 2, 1)]], False, False),
        ([[below(0, 1, 0, 0)]], False, False),
        ([[below(0, 1, 1, -1)]], False, False),
        ([[below(0, 1, constant="0.5")]], False, False),
        ([[below(-1, 0)]], False, False),
        ([[below(0, -1)]], False, False),
        ([[below(-1, -2)]], False, False),
    ],
)
def test_which_comparisons_of_probabilities_are_restated(alternatives, over_the_reals, in_float32):
    for arithmetic, restated in (("real", over_the_reals), ("float32", in_float32)):
        claim = ranked(alternatives, arithmetic)
        assert (claim.output not in ancestors([claim.safety[0].terms])) == restated


@pytest.mark.parametrize(("second", "restated"), [([below(0, 2), OTHER], True), ([below(0, 2)], False)])
def test_the_rivals_of_a_class_must_come_with_the_same_other_conditions(second, restated):
    [obligation] = ranked([[below(0, 1), OTHER], second], "float32").safety
    assert (bounds_at(obligation.terms, [0, 100, 0]).hi[0] < -99) == restated


def test_a_restated_comparison_is_of_the_scores_with_their_slack():
    [obligation] = ranked([[below(1, 0), below(2, 0)]], "float32").safety
    bounds, gap = bounds_at(obligation.terms, [1, 3, 7]), float(8 * gamma(166))
    assert np.allclose([bounds.lo, bounds.hi], [[2 - gap, 6 - gap], [2 + gap, 6 + gap]], 1e-9)
    assert np.isnan(bounds_at(obligation.terms, [1, 3, 7 * LARGEST]).hi).all()


def test_a_linear_model_is_read_as_its_regression():
    found = reading(linear_model)
    assert np.allclose(bounds_at(found.scores(Graph(2).input, "real", None), [1, 2]).lo, [9, 10])


def test_a_model_with_all_of_format_1s_operators_is_kept_whole(monkeypatch):
    monkeypatch.setattr("outward.claims.networks.classifiers.FIRST_OPERATORS", {"Relu"})
    model = chain(2, ("Relu",))
    assert classifier(model).body is model


@pytest.mark.parametrize(
    ("own", "labels", "places"),
    [
        (None, [1.0, 0.0], [1, 0]),
        (None, [1, 0.5], "whole numbers"),
        (None, ["a", "0"], "whole numbers"),
        (["a", "b"], ["b", "a"], [1, 0]),
        ([7, 2], [2, 7], [1, 0]),
        ([7, 2], [2, 3], "the label 3 is none"),
    ],
)
def test_the_place_of_a_label(own, labels, places):
    if isinstance(places, str):
        with pytest.raises(InputError, match=places):
            Classifier(None, own).places(np.array(labels))
    else:
        assert Classifier(None, own).places(np.array(labels)).tolist() == places
