"""The narrower float32 of format 1 meets a demand for float32 only if its proof covers default sessions too."""

from dataclasses import replace
from pathlib import Path

import pytest

import outward
from outward.certificate.document import Certificate
from outward_trainer.files.certificates import write_certificate
from outward_trainer.properties.claims import read_claim
from outward_trainer.properties.prove import search
from outward_trainer.prover.budget import Budget

EXAMPLES = Path(__file__).parents[2] / "proofs" / "examples"


@pytest.mark.parametrize("name", ["network_float32.json", "convolution.json", "dataset.json"])
def test_a_proof_that_also_covers_default_sessions_meets_the_demand(name):
    assert outward.check(EXAMPLES / name, arithmetic="float32")


@pytest.mark.parametrize("name", ["matmul_residual", "conv_bn_mul"])
def test_a_claim_that_a_default_session_breaks_does_not(shared, tmp_path, name):
    model, spec = (shared / "reported" / f"{name}.{kind}.gz" for kind in ("onnx", "vnnlib"))
    claim = replace(read_claim(model, spec, "float32"), runtime=None)
    write_certificate(tmp_path / "c.json", Certificate(1, claim, search(claim, Budget(60)).proofs))
    assert outward.check(tmp_path / "c.json", model=model)
    report = outward.check(tmp_path / "c.json", model=model, spec=spec, arithmetic="float32")
    assert report.verdict == "error" and "leaves out a default onnxruntime session" in report.reason
