"""Odd claims and proofs, where a verdict or a printed figure could easily be wrong."""

import tracemalloc
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from outward.certificate.document import Certificate
from outward.claims.networks.model import Layer, Model, Port
from outward.claims.networks.property import Comparison
from outward.kernel.proof import rules, tree
from outward.kernel.proof.cells import Space, join
from outward.kernel.proof.tally import Tally
from outward.kernel.proof.tighten import Targets, Tighten
from outward.kernel.proof.tree import CASES, FIRST_RULE, OPEN, SPLIT
from outward.report import Report
from small_claims import ABSOLUTE, chain, checked, dataset_claim, never_above, proof, refuted


def with_case(claim, copies=1, **changes):
    cases = (replace(claim.property.cases[0], **changes),) * copies
    return replace(claim, property=replace(claim.property, cases=cases))


def repeated(claim, boxes, alternatives=1):
    [case] = claim.property.cases
    return with_case(claim, boxes=case.boxes * boxes, alternatives=case.alternatives * alternatives)


@pytest.mark.parametrize(("strict", "verdict"), [(True, "unproven"), (False, "violated")])
def test_a_replayed_square_rounds_its_tie_to_even(strict, verdict):
    square = replace(chain(1, ("Neg",)), layers=[Layer("Mul", "", ["y0", "y0"], ["y1"], {})])
    x = 1 + Fraction(1, 2**12)
    claim = never_above(square, x, x, 1 + Fraction(1, 2**11), strict, "float32")
    assert checked(refuted(claim, input=[x])).verdict == verdict


def test_an_empty_box_has_no_counterexample():
    claim = never_above(ABSOLUTE, 1, 1, 0, arithmetic="float32", strict_lower=(0,))
    assert "a box is empty" in checked(refuted(claim, input=[1])).reason


def test_an_output_is_printed_only_where_it_is_known():
    cancelling = chain(1, ("Add", [2**60]), ("Relu",), ("Sub", [2**60]))
    report = checked(refuted(never_above(cancelling, 0, 1, "0.5"), input=[1]))
    assert (report.verdict, report.reason) == ("violated", "the input near [1] is unsafe")
    assert checked(refuted(never_above(ABSOLUTE, 0, 1, "0.5"), input=[1])).reason.endswith("output is near [1]")


@pytest.mark.parametrize(("share", "text"), [(1 - 2.0**-40, "99.99%"), (0.29, "29%"), (1e-9, "0%")])
def test_a_share_is_never_rounded_up(share, text):
    assert f"certified: {text}\n" in str(Report("holds", "", certified=share))


def test_an_open_leaf_without_volume_still_counts():
    steps = proof([SPLIT, OPEN, FIRST_RULE], values=[-1], rules=[rules.IntervalRule()])
    report = checked(Certificate(1, never_above(ABSOLUTE, -1, 1, 3), (steps,)))
    assert report.verdict == "unproven" and 0.99 < report.certified < 1


def test_hints_on_a_neuron_that_only_rounding_moves():
    steps = [("Add", "w", "w"), ("Relu", "y0"), ("Add", "x", "y1"), ("Relu", "y2")]
    layers = [Layer(op, "", inputs, [f"y{i}"], {}) for i, (op, *inputs) in enumerate(steps)]
    model = Model(18, "float32", [Port("x", [1])], ["y3"], {"w": np.ones(1, "f4")}, layers)
    tighten = Tighten((Targets(np.array([4], "i4"), np.array([1], "i4"), np.zeros((1, 1), "u1")),))
    hinted = proof([FIRST_RULE] * 2 + [FIRST_RULE + 1] * 2, rules=[tighten, rules.IntervalRule()])
    assert checked(Certificate(1, repeated(never_above(model, 0, 1, 4, arithmetic="float32"), 2), (hinted,)))


@pytest.mark.parametrize("rule", [rules.AffineRule(), rules.LinearRule()])
def test_a_limit_is_on_a_leaf_and_not_on_its_batch(monkeypatch, rule):
    certificate = Certificate(1, repeated(never_above(ABSOLUTE, -1, 1, 3), 50), (proof([3] * 50, rules=[rule]),))
    for limit, verdict in [(20, "holds"), (1, "error")]:
        monkeypatch.setattr("outward.kernel.proof.rules.outcome.MAX_ROW_ELEMENTS", limit)
        monkeypatch.setattr("outward.kernel.arithmetic.affine_forms.MAX_SLOPES", limit)
        assert checked(certificate).verdict == verdict


def test_cases_are_copied_a_batch_at_a_time(monkeypatch):
    sizes, cases = [], Space.cases
    monkeypatch.setattr(tree, "batch_size", lambda space: 10)
    monkeypatch.setattr(Space, "cases", lambda space, cells: sizes.append(len(cells.lo)) or cases(space, cells))
    claim, actions = repeated(never_above(ABSOLUTE, -1, 1, 3), 25, 4), [CASES] * 25 + [FIRST_RULE] * 100
    assert checked(Certificate(1, claim, (proof(actions, rules=[rules.IntervalRule()]),)))
    assert max(sizes) == 2 and sum(sizes) == 25
    actions[77] = OPEN
    report = checked(Certificate(1, claim, (proof(actions, rules=[rules.IntervalRule()]),)))
    assert "1 of 100 leaves fail, and step 77" in report.reason


def test_padding_and_cases_count_towards_the_limit():
    unsafe = Comparison(((1, Fraction(-1)),), Fraction(3), False)
    claim = with_case(never_above(ABSOLUTE, -1, 1, 3), 2, alternatives=((unsafe,) * 6000, *[()] * 6000))
    assert "too many comparisons" in checked(refuted(claim, input=[0])).reason


def test_many_classes_need_no_square_matrix():
    claim = dataset_claim(model=chain(2, ("MatMul", np.ones((2, 4096)))))
    tracemalloc.start()
    count, peak = len(claim.obligations), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 2 and peak < 2**23


def test_a_part_may_be_left_a_batch_without_cells():
    space = Space(never_above(ABSOLUTE, -1, 1, 3).obligations[0])
    assert join([space.roots().take(slice(0)), space.roots().widened(3)]).lo.shape == (1, 3)


def test_a_worker_that_skips_its_leaves_proves_nothing(monkeypatch):
    monkeypatch.setattr("outward.verdict.replay", lambda *_: Tally())
    report = checked(Certificate(1, never_above(ABSOLUTE, -1, 1, 0), (proof([OPEN]),)))
    assert report.verdict == "error" and "some leaves were not checked" in report.reason
