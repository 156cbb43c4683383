"""The property that a question fixes is broken at exactly the points where the question's words fail."""

from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from onnx_models import Net, as_model
from outward.certificate.document import Certificate
from outward.claims.networks.counterexamples import meets
from outward.claims.networks.model import Port
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.questions import Agreement, Monotone, OutputRange, Sides
from outward.errors import InputError
from outward.kernel.graph.builder import Graph
from small_claims import chain, checked, proved, refuted

F = Fraction
SIDES = Sides((F(-1), F(1)), (F(2), F(3)), ("a", "b"))
ONE, TWO, THREE = (chain(2, ("MatMul", np.ones((2, outputs)))) for outputs in (1, 2, 3))
SAME = chain(2, ("Identity",))


def is_unsafe(spec, inputs, outputs):
    values = [(F(value), F(value)) for value in (*inputs, *outputs)]
    assert (len(inputs), len(outputs)) == (spec.inputs, spec.outputs)
    return any(meets(spec, case, values) for case in spec.cases)


def test_a_range():
    spec = OutputRange(SIDES, (F(1), F(-2)), (F(2), F(3))).property([TWO])
    assert all(case.boxes[0].lower == SIDES.lower and case.boxes[0].upper == SIDES.upper for case in spec.cases)
    for y in product((0, 1, 2, 3), (-3, -2, 3, 4)):
        assert is_unsafe(spec, (0, 1), y) == (not (1 <= y[0] <= 2 and -2 <= y[1] <= 3))


@pytest.mark.parametrize("tolerance", [0, 1])
def test_agreement_within_a_tolerance(tolerance):
    spec = Agreement(SIDES, F(tolerance)).property([TWO, TWO])
    assert spec.cases[0].boxes[0].upper == SIDES.upper * 2
    for y in product(range(3), repeat=4):
        assert is_unsafe(spec, (0, 1, 0, 1), y) == (max(abs(y[0] - y[2]), abs(y[1] - y[3])) > tolerance)
    assert not any(is_unsafe(spec, (0, 1, *x), (0, 0, 9, 9)) for x in ((1, 1), (-1, 1), (0, 2), (0, 0)))


def labelling(outputs, threshold=None):
    """A model that returns its label, and its scores too."""
    net = Net(x=[1, 2])
    scores = net.add("MatMul", "x", np.ones((2, outputs)))
    label = net.add("ArgMax", scores, axis=1) if threshold is None else net.add("Greater", scores, threshold)
    return as_model(net.proto(label, scores))


def lead(scores, label):
    return scores[label] - max(score for other, score in enumerate(scores) if other != label)


@pytest.mark.parametrize(("margin", "gap"), [(None, None), (F(0), None), (F(1), None), (F(1), F(1)), (None, F(1))])
@pytest.mark.parametrize("threshold", [None, F(3)])
def test_agreement_on_labels(margin, gap, threshold):
    outputs = 1 if threshold else 3
    model = labelling(outputs, threshold and 3.0) if gap else (ONE if threshold else THREE)
    spec = Agreement(SIDES, None, margin, threshold, gap).property([model, model])
    scores = [(3, y) for y in range(7)] if threshold else [(0, 1, 3), (3, 0, 0), (1, 2, 0), (2, 2, 0), (0, 1, 1)]
    for first, second in product(scores, repeat=2):
        clear = [label for label in range(len(first)) if lead(first, label) > (margin or 0) + (gap or 0)]
        broken = any(lead(second, label) <= (gap or 0) for label in clear)
        assert is_unsafe(spec, (0, 1, 0, 1), (*first[-outputs:], *second[-outputs:])) == broken


@pytest.mark.parametrize(("feature", "output", "increasing"), [(0, 1, True), (1, 0, False), (1, 2, True)])
@pytest.mark.parametrize(("step", "tolerance"), [(0, 0), (2, 1)])
def test_monotonicity(feature, output, increasing, step, tolerance):
    spec = Monotone(SIDES, feature, output, increasing, F(step), F(tolerance)).property([THREE])
    assert [each.equal_to for each in spec.networks] == [None, 0]
    for rise, drift, change in product((-1, 0, 1, 2), (-1, 0, 1), range(-2, 3)):
        x, y = [1 + drift] * 2, [3, 4, 5]
        x[feature], y[output] = 1 + rise, y[output] + change
        broken = rise >= step and not drift and (-change if increasing else change) > tolerance
        assert is_unsafe(spec, (1, 1, *x), (3, 4, 5, *y)) == broken


RANGE, RISING = OutputRange(SIDES, (F(0),), (F(1),)), Monotone(SIDES, 1, 0, True, F(0), F(0))
LABELS, GAP = labelling(3), F(1, 10**6)
SEVERAL = replace(TWO, outputs=["y1", "y1"])


def with_inputs(*ports):
    return replace(chain(1, ("Neg",)), inputs=[Port(name, shape) for name, shape in ports])


@pytest.mark.parametrize(
    ("question", "models", "cause"),
    [
        (RANGE, [ONE, ONE], "one model"),
        (RANGE, [TWO], "needs two bounds"),
        (replace(RANGE, upper=()), [ONE], "needs two bounds"),
        (replace(RANGE, witnesses=np.zeros((1, 2, 1))), [ONE], "needs a witness"),
        (replace(RANGE, sides=replace(SIDES, names=("a",))), [ONE], "2 inputs"),
        (replace(RANGE, sides=replace(SIDES, upper=(F(1),))), [ONE], "2 inputs"),
        (Agreement(SIDES, F(1)), [ONE], "two models"),
        (Agreement(SIDES, F(1)), [ONE, TWO], "1 and 2 outputs"),
        (Agreement(SIDES, F(1)), [with_inputs(("y0", [1]), ("z", [2])), TWO], "3 inputs"),
        (Agreement(SIDES, F(1)), [with_inputs(("y0", [1]), ("z", [1])), with_inputs(("z", [1]), ("y0", [1]))], "order"),
        (
            Agreement(SIDES, F(1)),
            [with_inputs(("y0", [1]), ("z", [2])), with_inputs(("y0", [1]), ("z", [3]))],
            "shapes",
        ),
        (Agreement(SIDES, F(1)), [LABELS, replace(LABELS, outputs=LABELS.outputs[::-1])], "outputs in another order"),
        (Agreement(SIDES, F(1)), [replace(TWO, outputs=list("abc")), replace(TWO, outputs=list("acb"))], "order"),
        (Agreement(SIDES, F(-1)), [ONE, ONE], "at least 0"),
        (Agreement(SIDES, F(1), margin=F(1)), [ONE, ONE], "are for labels"),
        (Agreement(SIDES, F(1), threshold=F(1)), [ONE, ONE], "are for labels"),
        (Agreement(SIDES, margin=F(-1)), [TWO, TWO], "at least 0"),
        (Agreement(SIDES), [ONE, ONE], "needs a threshold"),
        (Agreement(SIDES, threshold=F(0)), [TWO, TWO], "needs a threshold"),
        (Agreement(SIDES), [SEVERAL, SEVERAL], "scores alone"),
        (Agreement(SIDES, F(1), gap=GAP), [LABELS, LABELS], "a gap is for labels"),
        (Agreement(SIDES, gap=GAP / 2), [LABELS, LABELS], "not the models'"),
        (Agreement(SIDES, threshold=F(2), gap=GAP), [labelling(1, 3.0)] * 2, "not the models'"),
        (Agreement(SIDES, threshold=F(2), gap=GAP), [labelling(1, 2.0), labelling(1, 3.0)], "different ways"),
        (Agreement(SIDES, gap=GAP), [SEVERAL, SEVERAL], "one set of scores"),
        (RISING, [ONE, ONE], "one model"),
        *[(replace(RISING, feature=number), [ONE], "no input") for number in (-1, 2)],
        *[(replace(RISING, output=number), [ONE], "no output") for number in (-1, 1)],
        (replace(RISING, step=F(-1)), [ONE], "at least 0"),
        (replace(RISING, tolerance=F(-1)), [ONE], "at least 0"),
        (replace(RISING, step=F(5, 2)), [ONE], "no room"),
        (replace(RISING, sides=replace(SIDES, upper=(F(2), F(1)))), [ONE], "no room"),
    ],
)
def test_a_question_that_makes_no_sense(question, models, cause):
    with pytest.raises(InputError, match=cause):
        question.property(models)


def asking(question, *models, arithmetic="real"):
    others = models[1:] or None
    return NetworkClaim(models[0], question.property(models), arithmetic, other_models=others, question=question)


def test_an_agreement_with_a_gap_is_about_the_scores():
    claim = asking(Agreement(SIDES, gap=GAP), LABELS, LABELS)
    assert [model.outputs for model in claim.declared_models] == [["n0"], ["n0"]]


def test_a_claim_states_its_own_question_and_nothing_else():
    claim = asking(replace(RANGE, upper=(F(9),), lower=(F(-9),)), ONE)
    assert "is not its question's" in checked(Certificate(2, replace(claim, question=RANGE))).reason
    assert "not pooled" in checked(Certificate(2, replace(claim, pooled=True))).reason
    found = asking(replace(RANGE, witnesses=np.zeros((1, 2, 2))), ONE)
    assert "and not both" in checked(refuted(found, input=[2, 3])).reason


def test_a_witness_is_clipped_to_the_box_and_its_value_is_rounded_inwards():
    sides = Sides((F(1, 3),), (F(2, 3),))
    witnesses, model = np.array([[[-5.0], [5.0]]]), chain(1, ("Add", [2**20]), ("Sub", [2**20]))
    claim = asking(OutputRange(sides, (F(-1),), (F(2),), witnesses), model, arithmetic="float32")
    low, high = map(F, checked(proved(claim)).details["reached"]["Y_0"])
    assert F("0.375") <= low < F("0.6") and F("0.4") < high <= F("0.625")  # what float32 computes
    point = replace(claim.question, sides=Sides((F(1, 3),), (F(1, 3),)))
    low, high = map(F, point.details(Graph(1).input - F(1, 3), "float32")["reached"]["Y_0"])
    assert low > 1e-9 and high < -1e-9  # either neighbour of 1/3 may be the input
    exact = checked(proved(replace(claim, arithmetic="real"))).details
    assert exact == {"bounds": {"Y_0": ["-1", "2"]}, "reached": {"Y_0": ["0.333334", "0.666666"]}}


@pytest.mark.parametrize(
    ("claim", "point", "reason"),
    [
        (asking(RANGE, ONE), [2, 3], 'near "a" = 2, "b" = 3, Y_0 is above 1, at about 5'),
        (asking(replace(RANGE, lower=(F(1),)), ONE, arithmetic="float32"), [-1, 1], '"b" = 1, Y_0 is below 1'),
        (asking(Agreement(SIDES, F(1)), SAME, TWO), [2, 3, 2, 3], "outputs are about [2, 3] and [5, 5]"),
        (asking(replace(RISING, increasing=False), ONE), [0, 1, 0, 3], '"b" to 3 makes Y_0 rise from about 1 to 3'),
    ],
)
def test_a_refutation_is_in_the_questions_own_terms(claim, point, reason):
    report = checked(refuted(claim, input=point))
    assert report.verdict == "violated" and report.reason.endswith(reason) and "network 2" not in report.claim
