"""Ordinary models, exported in the usual way: each agrees with onnxruntime, and is certified at a small radius."""

import gzip

import numpy as np
import pytest
import torch
from sklearn.pipeline import make_pipeline

import outward
from model_zoo import SCIKIT_MODELS, SCIKIT_REGRESSORS, TORCH_MODELS, VECTOR, examples, export_scikit, export_torch
from onnx_comparison import assert_agrees, bounds, run_by_default
from onnx_models import flat
from outward.claims.networks.arithmetic import build
from outward.claims.networks.lowering import input_size
from outward.formats.onnx_file import read_model
from outward_trainer import certify_dataset, prove
from outward_trainer.prover.torch_graph import TorchGraph

RADIUS = "0.0001"


def assert_certified(path, x, labels):
    """In float32, the default. The user's own files then pass the gate."""
    output = path.with_suffix(".json")
    report = certify_dataset(path, x, labels, RADIUS, output, timeout=20, jobs=1)
    assert (report.verdict, report.certified) == ("holds", 1)
    assert outward.check(output, model=path, data=(x, labels), eps=RADIUS, at_least=1)


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("name", TORCH_MODELS)
def test_torch_models(tmp_path, name, dynamo):
    shape, make = TORCH_MODELS[name]
    path, x = export_torch(make, shape, tmp_path / "model.onnx", dynamo), examples(shape, 2)
    model = read_model(path)
    [first], [second] = (run_by_default(path, model, example.ravel()) for example in x)
    assert_agrees(model, x[0].ravel(), [first], width=0.05)
    outputs = np.concatenate([first, second])
    labels = outputs if name == "label" else outputs[:, 0] > 0.5 if name == "one_logit" else outputs.argmax(1)
    assert_certified(path, x, labels)


@pytest.mark.parametrize("name", SCIKIT_MODELS)
def test_scikit_learn_models(tmp_path, name):
    (classes, steps), path, x = SCIKIT_MODELS[name], tmp_path / "model.onnx", examples(VECTOR, 6)
    pipeline = make_pipeline(*parts) if len(parts := steps()) > 1 else parts[0]
    fitted = export_scikit(pipeline, lambda x: np.array(classes)[x[:, : len(classes)].argmax(1)], path)
    model = read_model(path)
    for example in x:
        label, scores = run_by_default(path, model, example)
        assert_agrees(model, example, [[classes.index(label[0])] if label.dtype == object else label, scores])
    assert_certified(path, x, fitted.predict(x))


@pytest.mark.parametrize("name", SCIKIT_REGRESSORS)
def test_scikit_learn_regressors(tmp_path, name):
    path, [x] = tmp_path / "model.onnx", examples(VECTOR, 1)
    [y] = export_scikit(SCIKIT_REGRESSORS[name](), lambda x: x[:, 0], path).predict(x[None]).tolist()
    model = read_model(path)
    assert_agrees(model, x, run_by_default(path, model, x))
    lines = [f"(declare-const X_{i} Real)" for i in range(len(x))] + ["(declare-const Y_0 Real)"]
    lines += [f"(assert (<= {value - 1e-4} X_{i} {value + 1e-4}))" for i, value in enumerate(x.tolist())]
    (tmp_path / "p.vnnlib").write_text("\n".join([*lines, f"(assert (or (>= Y_0 {y + 0.01}) (<= Y_0 {y - 0.01})))"]))
    report = prove(path, tmp_path / "p.vnnlib", tmp_path / "c.json", arithmetic="float32", timeout=20, jobs=1)
    assert report.verdict == "holds"


def test_every_model_of_the_2024_competition_agrees_at_a_point(shared):
    paths = sorted((shared / "vnncomp2024").rglob("*.onnx.gz"))
    assert len(paths) > 30
    for path in paths:
        model = read_model(path)
        x = np.random.default_rng(0).uniform(0.1, 0.9, input_size(model)).astype(np.float32)
        expected = flat(run_by_default(gzip.decompress(path.read_bytes()), model, x))
        found = TorchGraph([build(model, "real")], torch.float64)(torch.tensor(x[None]).double())[0][0].cpu().numpy()
        assert np.abs(found - expected).max() <= 1e-4 * (1 + np.abs(expected).max()), path
        rounded = bounds(model, x, "float32")
        assert ((rounded.lo <= expected) & (expected <= rounded.hi)).all(), path
