"""No command loses a file: only our own output is replaced, and never by a worse one."""

import gzip
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import outward
from onnx_models import mlp
from outward.certificate.document import Certificate, parse_certificate
from outward.errors import InputError
from outward_trainer import certify_dataset
from outward_trainer.cli.main import main
from outward_trainer.files import limits
from outward_trainer.files.certificates import publish, require_usable_output
from outward_trainer.files.outputs import PAGE, RESULT, SYSTEM, require_writable, signed, write_output
from outward_trainer.prover.budget import Budget
from sample_certificates import sample
from small_claims import ABSOLUTE, bisected, never_above, proved

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SPEC = "(declare-const X_0 Real) (declare-const Y_0 Real) (assert (and (<= 0 X_0 1) (>= Y_0 100)))"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "prove m.onnx p.vnnlib -o weights.bin",
        "prove m.onnx p.vnnlib -o package.json",
        "prove m.onnx p.vnnlib -o linked",
        "prove m.onnx p.vnnlib -o new.onnx",
        "prove m.onnx p.vnnlib -o c.json --result weights.bin",
        "prove m.onnx p.vnnlib -o c.json --result c.json",
        "prove m.onnx p.vnnlib -o weights.bin/c.json",
        "accuracy m.onnx --data digits --eps 0 -o weights.bin",
        "lyapunov balance.toml -o controller.onnx",
        "latent pendulum.toml -o package.json",
        "train --data digits --eps 0 -o package.json",
        "report a.json -o index.html",
    ],
)
def test_a_bad_output_is_refused_and_nothing_changes(line, capsys):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    onnx.save(mlp([1, 3, 1]).proto(), "m.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    Path("p.vnnlib").write_text(SPEC)
    Path("package.json").write_text('{"version": 1, "claim": "mine"}')
    Path("index.html").write_text("<!doctype html>mine")
    Path("a.json").write_text(json.dumps(sample("network")))
    os.link("p.vnnlib", "linked")
    before = contents()
    assert main(line.split()) == 2 and contents() == before
    assert capsys.readouterr().err.startswith(f"error: {line.split()[-1]}: ")


def test_an_unwritable_folder_is_found_before_the_search(monkeypatch):
    def refuse(**_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)  # permissions would not stop root
    with pytest.raises(InputError, match=r"new/c\.json: cannot be written: Permission denied"):
        require_usable_output("new/c.json")


def test_data_past_the_limits_is_named_by_hash(monkeypatch):
    mlp([2, 2]).save("m.onnx")
    monkeypatch.setattr(limits, "MAX_ELEMENTS", 19)
    report = certify_dataset("m.onnx", np.zeros((10, 2), np.uint8), np.zeros(10, int), 0, "c.json", jobs=1)
    assert report and "SHA-256" in report.details["files"]


def test_a_file_that_is_too_large_gives_up_counterexamples(monkeypatch):
    certificate = parse_certificate(json.dumps(sample("dataset")))
    whole = publish("whole.json", certificate, Budget())
    monkeypatch.setattr(limits, "MAX_BYTES", limit := Path("whole.json").stat().st_size - 5)
    cut = publish("cut.json", certificate, Budget())
    assert cut and cut.certified == whole.certified and Path("cut.json").stat().st_size <= limit


def unfinished(claim):
    return Certificate(2, claim, tuple(bisected(each, 0) for each in claim.obligations))


@pytest.mark.parametrize("name", ["c.json", "c.json.gz"])
def test_a_decided_certificate_outlasts_a_worse_answer_to_its_question(name):
    claim = never_above(ABSOLUTE, -1, 1, "1.001")
    Path(name).touch(0o600)  # as mktemp leaves it
    assert publish(name, unfinished(claim), Budget()).verdict == "unproven"
    assert "kept" not in (first := publish(name, proved(claim), Budget())).details and first
    before = contents()

    again = publish(name, unfinished(claim), Budget())
    assert again.verdict == "holds" and "this search ended unproven" in again.details["kept"]
    refused = publish(name, Certificate(2, never_above(ABSOLUTE, -1, 1, 7)), Budget())
    assert refused.verdict == "error" and f"the earlier {name} is kept" in refused.reason
    assert contents() == before

    other = publish(name, unfinished(never_above(ABSOLUTE, -1, 1, "1.002")), Budget())
    assert other.verdict == "unproven" and outward.check(name).digest == other.digest != first.digest
    assert Path(name).stat().st_mode & 0o777 == 0o600


def test_an_earlier_file_is_believed_no_more_than_any_other():
    claim = never_above(ABSOLUTE, -1, 1, "0.5")
    publish("c.json", replace(proved(never_above(ABSOLUTE, -1, 1, 3)), claim=claim), Budget())
    assert publish("c.json", unfinished(claim), Budget()).verdict == "unproven"


def test_a_narrower_float32_claim_is_kept_but_lends_no_verdict():
    narrow = replace(never_above(ABSOLUTE, -1, 1, "1.001", arithmetic="float32"), runtime=None)
    first = publish("c.json", proved(narrow), Budget())
    again = publish("c.json", unfinished(replace(narrow, runtime="optimizing")), Budget())
    assert first and again.verdict == "unproven" and "narrower" in again.details["kept"]
    assert outward.check("c.json").digest == first.digest


def test_fewer_certified_images_are_worse():
    best = parse_certificate(json.dumps(sample("dataset")))
    none = Certificate(2, replace(best.claim, certified=best.claim.certified[:0]))
    reports = [publish("c.json", each, Budget()) for each in (none, best, none)]
    assert [(each.certified, "kept" in each.details) for each in reports] == [(0, False), (0.4, False), (0.4, True)]


def test_more_images_under_a_narrower_claim_are_set_aside():
    narrow = parse_certificate(json.dumps(sample("dataset")))
    unrefuted = {name: getattr(narrow.claim, name)[:0] for name in ("refuted", "counterexamples")}
    narrow = replace(narrow, claim=replace(narrow.claim, arithmetic="float32", runtime=None, **unrefuted))
    first = publish("c.json", narrow, Budget())
    wider = replace(narrow.claim, certified=narrow.claim.certified[:0], runtime="optimizing")
    again = publish("c.json", Certificate(2, wider), Budget())
    assert first.certified > again.certified == 0 and "earlier-1-c.json" in again.details["kept"]
    assert [outward.check(name).digest for name in ("earlier-1-c.json", "c.json")] == [first.digest, again.digest]


def test_a_system_keeps_its_proof_when_a_rerun_has_no_time(capsys):
    command = ["lyapunov", str(EXAMPLES / "pendulum.toml"), "-o", "c.json", "--jobs", "1"]
    assert main(command) == 0
    before = contents()
    assert main([*command, "--timeout", "0", "--family", "neural"]) == 0 and contents() == before
    assert "kept: the earlier certificate" in capsys.readouterr().out


def test_our_certificate_is_known_after_another_program_laid_it_out():
    Path("c.json.gz").write_bytes(gzip.compress(json.dumps(sample("network"), indent=1, sort_keys=True).encode()))
    assert publish("c.json.gz", proved(never_above(ABSOLUTE, -1, 1, 7)), Budget())


@pytest.mark.parametrize(
    ("kind", "ours", "theirs"),
    [
        (RESULT, b"sat\n((X_0 1))\n", b"error rates by day\n"),
        (SYSTEM, signed(b"a = 1\n"), signed(b"a = 1\n") + b"b = 2\n"),
        (PAGE, b'<!doctype html><p class="subject">Outward certificate', b"<!doctype html>Outward"),
    ],
)
def test_each_kind_of_file_is_told_from_the_users(kind, ours, theirs):
    for _ in range(2):
        write_output("file", kind, ours)
    Path("file").write_bytes(theirs)
    with pytest.raises(InputError, match="that Outward wrote"):
        require_writable("file", kind)
