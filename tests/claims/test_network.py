from fractions import Fraction

import numpy as np
import pytest

from outward.enclosures.exact import float32_value
from outward.formats.certificate import Certificate
from outward.graph.builder import Graph
from outward.proof.rules import AffineRule, IntervalRule, LinearRule
from outward.proof.tree import FIRST_RULE
from small_claims import ABSOLUTE, chain, checked, never_above, proof, proved, refuted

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
        (never_above(SAME, 0, TENTH, TENTH, True, "float32"), float(np.float32(0.1)), True),  # the box is widened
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
