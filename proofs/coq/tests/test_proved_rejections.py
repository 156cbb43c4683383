"""What the theorems leave to the code around them: undefined points, and a run that goes wrong."""

import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import outward
from outward.certificate.hashes import by_hash
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.questions import OutputRange, Sides
from outward.tools.cli import main_proved
from small_claims import chain, never_above, proved, refuted, written

RECTIFIER = chain(1, ("MatMul", [[1]]), ("Relu",))


@pytest.fixture
def verdicts(capsys, tmp_path):
    """Those of `check` and of `check-proved`."""

    def verdicts(certificate):
        path = written(certificate, tmp_path / "a.json")
        main_proved([path, "--json", "--jobs", "1"])
        return outward.check(path).verdict, json.loads(capsys.readouterr().out)["verdict"]

    return verdicts


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
@pytest.mark.parametrize("last", [("MatMul", [[0]]), ("Relu",), ("Tanh",)])
@pytest.mark.parametrize("partial", ["Sqrt", "Log"])
def test_a_point_where_the_model_is_undefined_is_no_counterexample(verdicts, partial, last, arithmetic):
    """Any real in place of the missing value would be unsafe, but the model gives NaN."""
    claim = never_above(chain(1, (partial,), last), -1, 1, -2, arithmetic=arithmetic)
    assert verdicts(refuted(claim, input=["-1"])) == ("unproven", "unproven")
    assert verdicts(refuted(claim, input=["1"])) == ("violated", "violated")


def test_a_range_with_witnesses_takes_no_counterexample(verdicts):
    zero, one = (Fraction(0),), (Fraction(1),)
    question = OutputRange(Sides(zero, one), zero, zero, np.zeros((1, 2, 1)))
    claim = NetworkClaim(RECTIFIER, question.property([RECTIFIER]), "real", question=question)
    assert verdicts(refuted(claim, input=["1"])) == ("error", "error")
    plain = replace(claim, question=replace(question, witnesses=None))
    assert verdicts(refuted(plain, input=["1"])) == ("violated", "violated")


CLOSED = '[{"box":0,"open":0,"grains":0,"step":0,"near":[]}]'


@pytest.mark.parametrize(
    "script", ["", f"echo '{CLOSED[:-9]}'", "echo '[]'", f"echo '{CLOSED}'; exit 2", f"echo '{CLOSED}'; kill -9 $$"]
)
def test_a_run_that_goes_wrong_is_an_error(verdicts, monkeypatch, tmp_path, script):
    program = tmp_path / "broken"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setenv("OUTWARD_PROVED", str(program))
    assert verdicts(proved(never_above(RECTIFIER, 0, 1, 2))) == ("holds", "error")


def test_a_claim_by_hash_says_nothing_without_its_model(verdicts):
    honest = proved(never_above(RECTIFIER, 0, 1, 2))
    assert verdicts(replace(honest, claim=by_hash(honest.claim))) == ("error", "error")
