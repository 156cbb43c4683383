"""`certify agree` on models as scikit-learn's converter and onnxruntime's quantiser write them."""

import copy
import json

import numpy as np
import onnx
import onnxruntime
import pytest

import outward
from outward.claims.networks.lowering import lower
from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.points import bounds_on
from outward_trainer.properties.claims import read_claim
from outward_trainer.properties.questions import certify_agreement
from outward_trainer.testing import twins

BOX = [(-1, 1)] * 3
POINTS = np.random.default_rng(0).uniform(-1, 1, (200, 3)).astype(np.float32)


def agree(folder, models, **question):
    return certify_agreement(*models, folder / "a.json", box=BOX, timeout=60, jobs=1, **question)


def classifiers(folder, names, shift, zipmap=False, other_names=None):
    """A small network, and a copy whose last score is shifted."""
    skl2onnx = pytest.importorskip("skl2onnx")
    from sklearn.neural_network import MLPClassifier

    labels = np.array(names)[POINTS[:, : len(names)].argmax(1)]
    first = MLPClassifier((6,), solver="lbfgs", alpha=1.0, tol=0.01, random_state=0).fit(POINTS, labels)
    second = copy.deepcopy(first)
    second.intercepts_[-1][-1] += shift
    second.classes_ = np.array(other_names or names)
    for name, model in (("first", first), ("second", second)):
        onnx.save(skl2onnx.to_onnx(model, POINTS[:1], options={"zipmap": zipmap}), folder / f"{name}.onnx")
    return [folder / "first.onnx", folder / "second.onnx"]


@pytest.mark.parametrize(("names", "zipmap"), [([0, 1], False), (["a", "b", "c"], True)])
@pytest.mark.parametrize("shift", [0.1, -0.1])
def test_classifiers_that_return_labels_and_probabilities(tmp_path, names, zipmap, shift):
    models = classifiers(tmp_path, names, shift, zipmap)
    assert agree(tmp_path, models, margin="0.09").verdict == "violated"
    report = agree(tmp_path, models, margin="0.11")
    assert report.verdict == "holds" and "on their logits" in report.claim
    assert outward.check(tmp_path / "a.json", model=models, box=BOX, margin="0.11").verdict == "holds"


@pytest.mark.parametrize("forged", [{"gap": "0"}, {"threshold": "50"}])
def test_the_gap_and_the_threshold_are_the_models_own(tmp_path, forged):
    assert agree(tmp_path, classifiers(tmp_path, [0, 1], 0.0), arithmetic="real").verdict == "holds"
    certificate = json.loads((tmp_path / "a.json").read_text())
    certificate["claim"]["question"] |= forged
    (tmp_path / "a.json").write_text(json.dumps(certificate))
    report = outward.check(tmp_path / "a.json")
    assert report.verdict == "error" and "not the models'" in report.reason


def test_classifiers_with_other_classes_are_refused(tmp_path):
    with pytest.raises(InputError, match="classes differently"):
        agree(tmp_path, classifiers(tmp_path, ["a", "b"], 0.0, other_names=["b", "a"]))


def quantised(folder, activation="Relu", **options):
    from onnxruntime import quantization

    class Points(quantization.CalibrationDataReader):
        rows = iter(np.concatenate([POINTS[:40], np.sign(POINTS[:40])]))

        def get_next(self):
            return next(({"x": row[None]} for row in self.rows), None)

    layers = twins.random_layers(np.random.default_rng(0), (3, 12, 12, 1))
    quantization.quantize_static(
        twins.write_model(folder / "f.onnx", [layers], activation), folder / "q.onnx", Points(), **options
    )
    return [folder / "f.onnx", folder / "q.onnx"]


def lowered(folder, model, inputs, outputs):
    query = twins.write_query(folder / "q.vnnlib", -np.ones(inputs), np.ones(inputs), outputs, ["(> Y_0 0)"])
    return lower(read_claim(model, query, "real").model, Graph(inputs).input, "real")


@pytest.mark.parametrize(("activation", "per_channel"), [("Relu", False), ("Tanh", True)])
def test_quantised_activations_have_onnxruntime_s_values(tmp_path, activation, per_channel):
    """But for the few points at which float32's own rounding carries a value across a step."""
    _, model = quantised(tmp_path, activation, per_channel=per_channel)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session, points = onnxruntime.InferenceSession(model, options), 2 * POINTS  # some are clipped
    theirs = np.concatenate([session.run(None, {"x": row[None]})[0] for row in points])
    ours = bounds_on(lowered(tmp_path, model, 3, 1), Interval.of(points.astype(np.float64)))
    assert np.mean((abs(ours.lo - theirs) < 1e-5) & (abs(ours.hi - theirs) < 1e-5)) > 0.98


def test_a_tie_is_enclosed_whichever_way_it_rounds(tmp_path):
    make = onnx.helper
    nodes = [make.make_node("QuantizeLinear", ["x", "s", "z"], ["q"])]
    nodes += [make.make_node("DequantizeLinear", ["q", "s", "z"], ["y"])]
    ports = [[make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1])] for name in "xy"]
    stored = [onnx.numpy_helper.from_array(np.array(v), name) for v, name in ((np.float32(2), "s"), (np.int8(3), "z"))]
    graph = make.make_graph(nodes, "ties", *ports, stored)
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=9), tmp_path / "t.onnx")
    x = np.array([-999, -263, -261, -3, -1, 0.9, 1, 3, 5, 247, 249, 999.0])[:, None]
    found, expected = bounds_on(lowered(tmp_path, tmp_path / "t.onnx", 1, 1), Interval.of(x)), np.rint(x / 2)
    expected = 2 * expected.clip(-131, 124)
    assert ((found.lo <= expected) & (expected <= found.hi) & (abs(found - expected).hi < 2.001)).all()


def test_a_model_agrees_with_its_quantised_copy_over_the_reals(tmp_path):
    models = quantised(tmp_path)
    assert agree(tmp_path, models, tolerance="0.3", arithmetic="real").verdict == "holds"
    assert agree(tmp_path, models, tolerance="0.01", arithmetic="real").verdict == "violated"
    with pytest.raises(InputError, match=r"integer kernels.*real arithmetic"):
        agree(tmp_path, models, tolerance="0.3")
