"""In the claims about tables and boxes, the author chooses neither the report's words nor the meaning of float32."""

from dataclasses import replace
from fractions import Fraction

import pytest

from outward.claims.networks.neighbourhoods import Features
from outward.claims.networks.questions import Monotone, Sides
from outward.claims.wording import in_quotes
from small_claims import checked, dataset_claim, proved

ZERO, ONE = Fraction(0), Fraction(1)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("sepal length (cm)", '"sepal length (cm)"'),
        ("θ in °C, 年齢", '"θ in °C, 年齢"'),
        ('a" or "b', r'"a\u0022 or \u0022b"'),
        ("a\u201d\u02ba\u202e\u05f2\n", r'"a\u201d\u02ba\u202e\u05f2\u000a"'),
        ("x" * 99, f'"{"x" * 40}…"'),
    ],
)
def test_a_name_stays_inside_its_quotes(name, shown):
    assert in_quotes(name) == shown


def test_a_name_does_not_pass_for_prose():
    features = Features((ONE, ZERO), (None, None), (None, None), ("age", "nothing"))
    words = dataset_claim(features=features, valid_range=None).words()
    assert 'reading "age", "nothing" in that order' in words and 'with "nothing" frozen' in words
    words = Monotone(Sides((ZERO, ZERO), (ONE, 2 * ONE), ("any input", "X_0")), 0, 0, True, ZERO, ZERO).words()
    assert 'when "any input" rises' in words and '"X_0" in [0, 2]' in words


def test_only_a_claim_of_the_first_release_may_leave_out_default_sessions():
    old = dataset_claim(arithmetic="float32", refuted=(), counterexamples=())
    assert checked(proved(old), arithmetic="float32")
    assert checked(proved(replace(old, batch=1, runtime="optimizing")), arithmetic="float32")
    assert "default onnxruntime" in checked(proved(replace(old, batch=1)), arithmetic="float32").reason
