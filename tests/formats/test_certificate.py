import gzip
import hashlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from hypothesis import given, settings

import outward
from outward.certificate.codec import annotations, decode, encode
from outward.certificate.document import MAX_VALUES, canonical, parse_certificate
from outward.errors import InputError
from outward.files import MAX_BYTES, read_bytes
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.proof.shape import Proof
from outward_trainer.testing.strategies import rngs
from sample_certificates import VERDICTS, damaged, sample
from small_claims import checked, proof

every = pytest.mark.parametrize("name", VERDICTS)


@every
def test_samples_are_checked_and_survive_a_round_trip(name):
    document = sample(name)
    report = checked(document)
    assert report.verdict == VERDICTS[name], report.reason
    assert encode(parse_certificate(json.dumps(document))) == document
    canonical = json.dumps(document["claim"], sort_keys=True, separators=(",", ":"))
    assert report.digest == hashlib.sha256(canonical.encode()).hexdigest()


def changed(path, value):
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    document = parent = sample("network")
    for key in parents:
        parent = parent[key]
    parent[last] = value
    return document


def test_the_digest_follows_the_meaning_of_the_claim_alone():
    upper, digest = "claim.property.cases.0.boxes.0.upper", checked(sample("network")).digest
    assert checked(changed(upper, ["2/2"])).digest == checked(changed("provenance", {})).digest == digest
    assert checked(changed(upper, ["0.9"])).digest != digest


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("version", 3, "newer than 2"),
        ("version", "3", "version: expected 1"),
        ("version", True, "version: expected 1"),
        ("version", None, "has no version"),
        ("proof", [], "unknown key 'proof'; write proofs"),
        ("obligations", [], "unknown key 'obligations'"),
        ("proofs", [], "needs 1 proofs, not 0"),
        ("counterexample", {"input": ["1"]}, "both proofs and a counterexample"),
        ("claim.kind", "other", "claim.kind: expected one of network, dataset, system"),
        ("claim.arithmetic", "float16", "expected 'real' or 'float32'"),
        ("claim.property.inputs", 1.0, "expected a whole number"),
        ("claim.property.inputs", 2, "the model has 1 inputs"),
        (
            "claim.property.cases.0.boxes.0.upper",
            [1],
            "json: claim.property.cases[0].boxes[0].upper[0]: expected a number in",
        ),
        ("claim.property.cases.0.boxes.0.upper", ["-2"], "a box is empty"),
        ("claim.property.cases.0.boxes", [], "a case needs a box"),
        ("claim.model.layers.0.inputs.0", "y3", "not defined before it is read"),
        ("claim.model.tensors.w0_0", encode(np.array([[np.nan, 1]], "f4")), "not finite"),
        ("claim.model.tensors.w0_0", encode(np.array([[np.inf, 1]], "f4")), "finite"),
        ("proofs.0.values", encode(np.array([np.inf])), "values: a value is not finite"),
        ("proofs.0.values.shape", [2], "not the base64 of 2 float64 values"),
        ("proofs.0.values.shape", [-1], "at most 16 axes"),
        ("proofs.0.values.shape", [2**20, 2**20], "67,108,864 elements"),
        ("proofs.0.values.shape", [0, 2**40], "67,108,864 elements"),
        ("proofs.0.values.shape", [1] * 17, "at most 16 axes"),
        ("proofs.0.values.data", "AAAA AAAAAAA=", "not the base64"),
        ("proofs.0.actions.dtype", "float32", "expected 'int32'"),
        ("proofs.0.rules.0", {"kind": "trust me"}, "expected one of interval, affine"),
        ("proofs.0.rules.1.forces", encode(np.array([[[np.nan]]])), "not finite"),
    ],
)
def test_a_wrong_field_is_named(path, value, message):
    report = checked(changed(path, value))
    assert report.verdict == "error"
    assert message in report.reason


def reason(path, data):
    path.write_bytes(data)
    report = outward.check(path)
    assert report.verdict == "error"
    assert report.reason.startswith(str(path))
    return report.reason


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"version": 1, "version": 1}', "appears twice"),
        (b'{"version": NaN}', "NaN is not a JSON number"),
        (b'{"version": -Infinity}', "not a JSON number"),
        (b'{"version": 1}', "the key claim is missing"),
        (b'{"version": 1} x', "not JSON"),
        (b"[]", "not a certificate"),
        (b"", "ends too early"),
        (b"\xff\xfe", "not UTF-8"),
        (b"[" * 10**6, "nested too deeply"),
        (b"1" * 10**4, "huge number"),
        (b"," * (MAX_VALUES + 1), "more than 8,388,608 JSON values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_certificate(tmp_path, data, message):
    assert message in reason(tmp_path / "c.json", data)


@pytest.mark.parametrize(("name", "maker"), [("m.ONNX", "prove"), ("p.vnnlib.gz", "prove"), ("s.toml", "lyapunov")])
def test_an_input_is_not_taken_for_a_certificate(tmp_path, name, maker):
    assert f"not a certificate; `certify {maker}` makes one" in reason(tmp_path / name, b"\x08\xff")


def test_gzip_and_truncation(tmp_path):
    text = json.dumps(sample("network")).encode()
    packed, path = gzip.compress(text), tmp_path / "c.json.gz"
    path.write_bytes(packed)
    assert outward.check(path)
    for data in (packed[:-1], packed[:100], text):
        assert "cannot be read" in reason(path, data)
    for end in range(1, len(text), 41):
        assert "line 1, column" in reason(tmp_path / "c.json", text[:end])
    assert "truncated" in reason(tmp_path / "c.json", text[:-1])


def test_size_limits(tmp_path):
    path = tmp_path / "bomb.json.gz"
    path.write_bytes(gzip.compress(b" " * 2**20) * 4096)  # 4 GiB when unpacked
    with pytest.raises(InputError, match="more than the limit"):
        read_bytes(path, limit=2**24)
    with open(tmp_path / "sparse.json", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    assert "limit of 536,870,912 bytes" in outward.check(tmp_path / "sparse.json").reason


@every
@settings(max_examples=settings().max_examples * 2)
@given(rngs)
def test_damage_gives_a_verdict_and_never_a_traceback(name, rng):
    report = checked(damaged(rng, sample(name)))
    assert report.verdict == "holds" or report.reason
    assert all(line.isprintable() for line in str(report).splitlines())
    assert json.loads(report.to_json())["verdict"] == report.verdict


def test_deep_nesting_in_place_of_a_number(tmp_path):
    text = json.dumps(changed("claim.property.cases.0.boxes.0.upper", ["here"]))
    for depth in range(800, 1000, 4):
        assert reason(tmp_path / "c.json", text.replace('"here"', "[" * depth + "]" * depth).encode())


@dataclass(frozen=True)
class Record:
    required: int | None
    optional: int | None = None


@pytest.mark.parametrize(
    ("kind", "value", "cause"),
    [
        (int, 2**63, ""),
        (int, -(2**63) - 1, "a whole number"),
        (float, 0.5, ""),
        (float, 1e999, "a number"),
        (int | str, None, "text"),
        (int | str, "a", ""),
        (tuple[int, int], [1], "a list of 2"),
        (list[str], "ab", "a list"),
        (Record, {"required": None}, ""),
        (Record | None, {"required": 1, "optional": 2}, ""),
        (Record, {"required": 1, "kind": "a"}, "unknown key 'kind'"),
        (Array, [], "expected a tensor"),
        (Array, encode(np.zeros(1)) | {"more": 1}, "expected a tensor"),
        (Array, encode(np.full((1,) * 16, np.inf)), ""),
        (Array, encode(np.zeros(1)) | {"shape": [-1, 1]}, "top level: a tensor has at most"),
        (Array, encode(np.zeros(1)) | {"data": "AAAA AAAAAAA="}, "not the base64"),
        (Any, 1, ""),
        (Proof, encode(proof([0])) | {"actions": encode(np.zeros(1))}, "expected 'int32'"),
    ],
)
def test_each_type_reads_its_own_values_alone(kind, value, cause):
    annotations.cache_clear()
    if cause:
        with pytest.raises(InputError, match=cause):
            decode(kind, value)
    else:
        assert encode(decode(kind, value)) == value


def test_only_a_models_tensors_are_written_as_weights():
    document = encode(parse_certificate(json.dumps(sample("dataset"))), weights=lambda array: "weights")
    assert set(document["claim"]["model"]["tensors"].values()) == {"weights"} and "data" in document["claim"]["images"]
    with pytest.raises(ValueError, match="not JSON compliant"):
        canonical(float("nan"))
