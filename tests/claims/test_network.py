from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from outward.certificate.document import Certificate
from outward.claims.networks.model import Layer
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.property import Box, Case, Comparison, Property
from outward.kernel.enclosures.exact import float32_value
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.rules import AffineRule, IntervalRule, LinearRule
from outward.kernel.proof.tree import FIRST_RULE
from small_claims import ABSOLUTE, bisected, chain, checked, never_above, proof, proved, refuted

SAME = chain(1, ("Identity",))
ABSORBING = chain(1, ("Add", [2**24]), ("Relu",), ("Sub", [2**24]), ("Neg",))  # -x, but 0 in float32
TENTH, HAIR = Fraction(1, 10), Fraction(1, 10**30)


@pytest.mark.parametrize(
    ("claim", "point", "violated"),
    [
        (never_above(ABSOLUTE, -1, 1, 1), -1, True),
        (never_above(ABSOLUTE, -1, 1, 1, strict=True), -1, False),
        (never_above(ABSOLUTE, -1, 1, 1), -1 - HAIR, False),
        (never_above(ABSOLUTE, -1, 1, 1), 1 - HAIR, False),
        (never_above(ABSOLUTE, -1, 1, 1, strict_lower=(0,)), -1, False),
        (never_above(ABSOLUTE, -1, 1, 1, strict_lower=(0,)), 1, True),
        (never_above(ABSOLUTE, -1, 1, 1, strict_upper=(0,)), 1, False),
        (never_above(SAME, 0, TENTH, TENTH), TENTH, True),
        (never_above(SAME, 0, TENTH, TENTH), 0.1, False),  # the nearest float is outside the box
        (never_above(SAME, 0, TENTH, TENTH + HAIR), TENTH, False),
        (never_above(chain(1, ("Tanh",)), 0, 1, "0.76"), 1, True),
        (never_above(chain(1, ("Tanh",)), 0, 1, "0.77"), 1, False),
        (never_above(ABSORBING, 0.25, 0.75, -TENTH), 0.5, False),
        (never_above(ABSORBING, 0.25, 0.75, -TENTH, arithmetic="float32"), 0.5, True),
        (never_above(ABSORBING, 0.25, 0.75, -TENTH, arithmetic="float32"), 0.3, False),  # no float32 value
        (never_above(ABSORBING, 0.25, 0.75, -TENTH, arithmetic="float32"), 0.125, False),
        (never_above(ABSORBING, 0.25, 0.75, TENTH, arithmetic="float32"), 0.5, False),
        (never_above(SAME, 0, TENTH, TENTH, True, "float32"), float(np.float32(0.1)), False),  # past the box
        (never_above(SAME, 0, 1, 1, arithmetic="float32", strict_upper=(0,)), 1, False),
        # A side that holds no float32 must be unsafe on both of its neighbours.
        (never_above(SAME, TENTH, TENTH, TENTH, arithmetic="float32"), TENTH, False),
        (never_above(SAME, TENTH, TENTH, TENTH, arithmetic="float32"), float(np.float32(0.1)), False),
        (never_above(SAME, TENTH, TENTH, "0.09", arithmetic="float32"), TENTH, True),
        (never_above(SAME, TENTH, TENTH, "0.09", arithmetic="float32"), float(np.float32(0.1)), True),
        (never_above(SAME, TENTH, TENTH, "0.09", arithmetic="float32"), 0.125, False),
        (never_above(chain(1, ("Mul", [3e38])), 0, 4, "1e39", arithmetic="float32"), 4, False),  # it overflows
    ],
)
def test_counterexamples(claim, point, violated):
    assert checked(refuted(claim, input=[point])).verdict == ("violated" if violated else "unproven")


@pytest.mark.parametrize("points", [{}, {"input": [0, 0]}, {"x": [0]}])
def test_a_point_of_the_wrong_size_is_an_error(points):
    assert "needs 1 numbers" in checked(refuted(never_above(SAME, 0, 1, 0), **points)).reason


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        (never_above(ABSOLUTE, -1, 1, "1.001"), "holds"),
        (never_above(ABSOLUTE, -1, 1, "1.001", arithmetic="float32"), "holds"),
        (never_above(ABSOLUTE, -1, 1, 1), "unproven"),
        (never_above(SAME, 0, TENTH, TENTH), "unproven"),
        (never_above(ABSORBING, 0.25, 0.75, -TENTH), "holds"),
        (never_above(ABSORBING, 0.25, 0.75, -TENTH, arithmetic="float32"), "unproven"),
    ],
)
def test_proofs(claim, verdict):
    report = checked(proved(claim))
    assert report.verdict == verdict
    assert (report.certified == 1) == (verdict == "holds")


@pytest.mark.parametrize("rule", [IntervalRule(), AffineRule(), LinearRule()])
def test_a_box_past_the_range_of_floats_hides_nothing(rule):
    steps = proof([FIRST_RULE], rules=[rule])
    assert checked(Certificate(1, never_above(SAME, 0, "1e400", "1e399"), (steps,))).verdict == "unproven"


def test_a_replay_that_overflows_on_the_way_has_no_value():
    graph = Graph(1)
    y = graph.maximum(graph.apply("relu", graph.input * 2**127), graph.node(1))
    assert float32_value(y, [Fraction(1)]) == [2**127]
    assert float32_value(y, [Fraction(2)]) is None


OPEN_ENDS = ("strict_lower", "strict_upper")
FIRST = chain(2, ("MatMul", [[1], [0]]))
NEVER, POSITIVE = Comparison((), Fraction(1), False), Comparison(((2, Fraction(-1)),), Fraction(0), True)


def box(lower, upper, **open_ends):
    return Box(tuple(map(Fraction, lower)), tuple(map(Fraction, upper)), **open_ends)


def on_boxes(*boxes, arithmetic="real", alternatives=((NEVER,), (POSITIVE,)), model=FIRST):
    return NetworkClaim(model, Property(2, 1, (Case(boxes, alternatives),)), arithmetic)


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
@pytest.mark.parametrize("alternatives", [((NEVER,), (POSITIVE,)), ((NEVER,), ())])
@pytest.mark.parametrize(
    ("point", "inside"), [((1, 1), True), ((3, 2), True), ((1, 2), False), ((3, 1), False), ((4, 2), False)]
)
def test_a_counterexample_lies_wholly_in_one_box(arithmetic, alternatives, point, inside):
    claim = on_boxes(box((0, 0), (1, 1)), box((2, 2), (3, 3)), arithmetic=arithmetic, alternatives=alternatives)
    assert bool(claim.refuted_by({"input": tuple(map(Fraction, point))})) == inside


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        (on_boxes(), "needs a box and an alternative"),
        (on_boxes(box((0, 0), (1, 1)), alternatives=()), "needs a box and an alternative"),
        (on_boxes(box((0, 0), (1,))), "wrong number of inputs"),
        (on_boxes(box((0, 2), (1, 1))), "a box is empty"),
        *[(on_boxes(box((0, 0), (1, 1), **{end: (0, i)})), "no such input") for end in OPEN_ENDS for i in (-1, 2)],
        *[(on_boxes(box((0, 1), (1, 1), **{end: (0, 1)})), "a box is empty") for end in OPEN_ENDS],
    ],
)
def test_a_malformed_case_is_an_error(claim, message):
    assert message in checked(Certificate(1, claim)).reason


@pytest.mark.parametrize(("arithmetic", "kind"), [("real", np.float64), ("float32", np.float32)])
def test_a_box_is_widened_to_the_nearest_floats_outside_it(arithmetic, kind):
    lower, upper = (TENTH, Fraction(7, 10), 1), (Fraction(7, 10), Fraction(11, 10), 2)
    for lo, hi in zip(lower, upper, strict=True):
        boxes = never_above(SAME, lo, hi, 9, arithmetic=arithmetic).obligations[0].boxes
        assert boxes.lo.item() <= lo < float(np.nextafter(kind(boxes.lo.item()), kind(9)))
        assert boxes.hi.item() >= hi > float(np.nextafter(kind(boxes.hi.item()), kind(0)))


@pytest.mark.parametrize("level", [TENTH, -TENTH, Fraction(10**400)])
def test_a_coefficient_is_not_rounded(level):
    for gap, violated in ((0, True), (HAIR, False)):
        unsafe = Comparison(((2, level),), gap - level, False)
        claim = on_boxes(box((0, 0), (1, 1)), alternatives=((NEVER,), (unsafe,)))
        assert bool(claim.refuted_by({"input": (Fraction(1), Fraction(0))})) == violated


def test_an_operation_that_the_property_ignores_must_still_be_defined():
    model = replace(
        FIRST, layers=[Layer("Div", "", ["y0", "y0"], ["q"], {}), Layer("MatMul", "", ["q", "w0_0"], ["y1"], {})]
    )
    claim = on_boxes(box((1, 1), (2, 2)), box((1, 0), (2, 2)), alternatives=((NEVER,),), model=model)
    report = checked(Certificate(1, claim, tuple(bisected(each, 2) for each in claim.obligations)))
    assert (report.verdict, report.certified) == ("unproven", 0)
    far = on_boxes(box((1, 1), (2, 2)), alternatives=((Comparison(((2, Fraction(1)),), Fraction(9), False),),))
    assert [far.conclude([np.ones(1), np.full(1, defined)]).certified for defined in (0.5, 1)] == [0, 1]


def test_the_certified_share_is_rounded_down():
    claim = on_boxes(*[box((0, 0), (1, 1))] * 10)
    assert claim.conclude([np.eye(10)[0]]).certified < TENTH


def test_a_replay_meets_any_one_alternative():
    claim = never_above(ABSORBING, 0.25, 0.75, -TENTH, arithmetic="float32")
    [case] = claim.property.cases
    cases = (replace(case, alternatives=((NEVER,), *case.alternatives)),)
    assert replace(claim, property=Property(1, 1, cases)).refuted_by({"input": (Fraction(1, 2),)})


def test_a_replay_meets_an_empty_alternative_where_an_overflow_hides_the_bounds():
    claim = never_above(chain(1, ("Mul", [np.finfo("f4").max])), 0, 1, "1e39", arithmetic="float32")
    [case] = claim.property.cases
    cases = (replace(case, alternatives=(*case.alternatives, ())),)
    assert replace(claim, property=Property(1, 1, cases)).refuted_by({"input": (Fraction(1),)})


@pytest.mark.parametrize(
    "last", [Layer("Div", "", ["y4", "w"], ["z"], {}), Layer("Gemm", "", ["y4", "w"], ["z"], {"alpha": 2.0})]
)
def test_only_a_model_whose_graph_is_an_execution_is_replayed(last):
    tensors = ABSORBING.tensors | {"w": np.ones((1, 1), "f4")}
    model = replace(ABSORBING, layers=[*ABSORBING.layers, last], tensors=tensors, outputs=["z"])
    assert not never_above(model, 0.25, 0.75, -TENTH, arithmetic="float32").refuted_by({"input": (Fraction(1, 2),)})
