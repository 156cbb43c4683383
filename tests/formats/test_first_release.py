"""What the first release wrote keeps its verdict and its digest. `proofs/examples` has more such certificates."""

import csv
import json
import shutil

import torch

import outward
from outward.files import read_text
from outward_trainer.cli.main import main


def expected(shared):
    with (shared / "format1/expected.csv").open() as file:
        return {row["file"]: (row["verdict"], row["digest"]) for row in csv.DictReader(file)}


def test_every_certificate_keeps_its_verdict_and_digest(shared):
    folder = shared / "format1"
    paths = [*folder.rglob("*.json"), *folder.rglob("*.json.gz")]
    reports = {path.relative_to(folder).as_posix(): outward.check(path) for path in paths}
    assert {name: (report.verdict, report.digest) for name, report in reports.items()} == expected(shared)


def test_the_version_changes_no_meaning(shared, tmp_path):
    document = json.loads(read_text(shared / "format1/arm.json.gz"))
    assert document["version"] == 1
    (tmp_path / "c.json").write_text(json.dumps(document | {"version": 2}))
    report = outward.check(tmp_path / "c.json")
    assert (report.verdict, report.digest) == expected(shared)["arm.json.gz"]


def test_the_checkpoint_resumes(shared, tmp_path):
    """Set back by an epoch, so that the saved optimiser has to take steps."""
    run = shared / "format1/run"
    assert outward.check(run / "certificate.json", model=run / "model.onnx")
    saved = torch.load(run / "checkpoint.pt", weights_only=True)
    del saved["state"]["history"][1:]
    torch.save(saved, tmp_path / "checkpoint.pt")
    for name in ("model.onnx", "certificate.json", "metrics.jsonl"):
        shutil.copyfile(run / name, tmp_path / name)
    command = "train --data digits --eps 0.05 --epochs 2 --resume --timeout 0 --jobs 1 -o"
    assert main([*command.split(), str(tmp_path)]) == 0
    before, after = (json.loads(read_text(folder / "metrics.jsonl").splitlines()[-1]) for folder in (run, tmp_path))
    assert after["epoch"] == 2 and after["loss"] < before["loss"]
    assert json.loads(read_text(tmp_path / "certificate.json"))["version"] == 2
