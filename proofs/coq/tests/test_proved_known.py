"""A part of a claim that the proved checker does not know is an error that names it."""

from dataclasses import dataclass, fields, replace
from fractions import Fraction
from pathlib import Path

import pytest

from outward.certificate.document import parse_certificate, read_certificate_text
from outward.claims.networks.questions import Agreement, Sides
from outward.claims.systems.system import RareExit
from outward.proved.claims import judge
from outward.proved.engine import Engine
from outward.proved.known import KNOWN_FIELDS, Missing

EXAMPLES = Path(__file__).parents[2] / "examples"
STABILITY = parse_certificate(read_certificate_text(EXAMPLES / "stability.json"))
PARTS = {"system": STABILITY.claim.system, "witness": STABILITY.claim.witness}
UNKNOWN = [
    (name, field)
    for name, part in PARTS.items()
    for field in fields(part)
    if field.name not in KNOWN_FIELDS[type(part).__name__]
]


def judge_with(name, **changes):
    return judge(
        Engine(), replace(STABILITY, claim=replace(STABILITY.claim, **{name: replace(PARTS[name], **changes)}))
    )


def test_steps_and_controls_are_unknown():
    assert {"step", "noise", "controls"} <= {field.name for _, field in UNKNOWN}


@pytest.mark.parametrize(("name", "field"), UNKNOWN, ids=[field.name for _, field in UNKNOWN])
@pytest.mark.parametrize("content", [("x",), (), False])
def test_an_unknown_field_is_named_whatever_it_holds(name, field, content):
    assert field.default is None
    with pytest.raises(Missing, match=f"`claim.{name}.{field.name}`"):
        judge_with(name, **{field.name: content})


def test_an_unknown_class_in_a_known_field_is_named():
    @dataclass(frozen=True)
    class SharperExit(RareExit):
        pass

    with pytest.raises(Missing, match=r"`claim\.witness\.rare`"):
        judge_with("witness", rare=SharperExit(*[Fraction(1)] * 3))


def test_the_gap_of_an_agreement_is_named():
    certificate = parse_certificate(read_certificate_text(EXAMPLES / "agreement.json"))
    question = Agreement(Sides((Fraction(0),), (Fraction(1),)), margin=Fraction(0), gap=Fraction(0))
    with pytest.raises(Missing, match=r"`claim\.question\.gap`"):
        judge(Engine(), replace(certificate, claim=replace(certificate.claim, question=question)))


def test_an_unknown_kind_of_claim_is_named():
    with pytest.raises(Missing, match="`recurrence`"):
        judge_with("system", claim=replace(PARTS["system"].claim, kind="recurrence"))
