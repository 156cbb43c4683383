import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from jsonschema import Draft202012Validator

from outward.certificate.document import parse_certificate
from outward.errors import InputError
from outward_trainer.schema import certificate_schema
from outward_trainer.testing.strategies import rngs
from sample_certificates import VERDICTS, damaged, sample

SCHEMA = json.loads((Path(__file__).resolve().parents[2] / "docs/certificate.schema.json").read_text())
VALIDATOR = Draft202012Validator(SCHEMA)


def test_the_schema_is_current():
    Draft202012Validator.check_schema(SCHEMA)
    assert certificate_schema() == SCHEMA, "run: python -m outward_trainer.schema > docs/certificate.schema.json"


@pytest.mark.parametrize("name", VERDICTS)
def test_certificates_validate(name):
    VALIDATOR.validate(sample(name))


def is_read(document):
    try:
        return bool(parse_certificate(json.dumps(document)))
    except InputError:
        return False


@pytest.mark.parametrize("name", VERDICTS)
@settings(max_examples=settings().max_examples // 2)
@given(rngs)
def test_the_schema_and_the_reader_agree(name, rng):
    document = damaged(rng, sample(name), structure_only=True)
    assert VALIDATOR.is_valid(document) == is_read(document)
