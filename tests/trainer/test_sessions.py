"""A float32 claim is neither written nor bound to a file that a default session computes otherwise."""

import json

import numpy as np
import onnx
import pytest

import outward
from onnx_models import Net
from outward.claims.networks import session_faults
from outward.errors import InputError
from outward_trainer import certify_dataset, certify_range, prove


def proved(model, output, arithmetic):
    spec = output.with_suffix(".vnnlib")
    names = "".join(f"(declare-const {name} Real)" for name in ("X_0", "X_1", "X_2", "X_3", "Y_0", "Y_1"))
    box = "".join(f"(assert (>= X_{n} 0)) (assert (<= X_{n} 1))" for n in range(4))
    spec.write_text(f"{names} {box} (assert (>= Y_0 100))")
    return prove(model, spec, output, arithmetic=arithmetic, jobs=1)


def bounded(model, output, arithmetic):
    return certify_range(model, "0:1", output, bounds="-100:100", arithmetic=arithmetic, jobs=1)


def ranged(model, output, arithmetic):
    return certify_range(model, "0:1", output, arithmetic=arithmetic, timeout=1, jobs=1)


def classified(model, output, arithmetic):
    images = np.float32([[1, 0, 1, 0]])
    return certify_dataset(model, images, [0], "0.01", output, arithmetic=arithmetic, timeout=0, jobs=1)


def transposed_product(vector):
    net = Net(17, x=[1, 4])
    net.add("Reshape", net.add("MatMul", net.add("Transpose", net.add("Reshape", "x", [2, 2])), vector), [1, 2])
    return net


@pytest.mark.parametrize("certify", [proved, bounded, ranged, classified])
def test_a_fault_that_the_checker_does_not_know_is_found_by_a_session(certify, monkeypatch, tmp_path):
    monkeypatch.setattr(session_faults, "require_none", lambda flow: None)
    model, output = transposed_product([1.0, 2.0]).save(tmp_path / "m.onnx"), tmp_path / "c.json"
    with pytest.raises(InputError, match=r"m.onnx: a default session of onnxruntime .* computes another function"):
        certify(model, output, "float32")
    assert not output.exists()
    assert certify(model, output, "real").verdict == "holds"
    assert certify(transposed_product([[1.0], [2.0]]).save(model), output, "float32").verdict == "holds"


def test_an_output_that_ignores_the_input_is_not_taken_for_a_fault(tmp_path):
    net = Net(17, x=[1, 3])
    net.add("Expand", 0.0, net.add("Shape", "x"))
    assert bounded(net.save(tmp_path / "m.onnx"), tmp_path / "c.json", "float32").verdict == "holds"


@pytest.mark.parametrize("certify", [proved, bounded, ranged, classified])
def test_a_model_that_crashes_a_session_is_refused_before_one_runs(certify, tmp_path):
    net = Net(17, x=[1, 4])
    net.add("Neg", net.split(2, "x", axis=1)[0])
    net.nodes[0].output[1] = ""
    with pytest.raises(InputError, match="unnamed output"):
        certify(net.save(tmp_path / "m.onnx"), tmp_path / "c.json", "float32")


def test_a_file_that_no_session_opens_is_still_certified(tmp_path):
    proto = transposed_product([[1.0], [2.0]]).proto()
    proto.ir_version = 1000
    onnx.save(proto, model := tmp_path / "m.onnx")
    assert bounded(model, tmp_path / "c.json", "float32").verdict == "holds"


@pytest.mark.parametrize("certify", [proved, bounded, classified])
def test_a_stale_declaration_is_refused_in_float32_alone(certify, tmp_path):
    proto, model = transposed_product([[1.0], [2.0]]).proto(), tmp_path / "m.onnx"
    onnx.save(proto, model)
    for arithmetic in ("real", "float32"):
        assert certify(model, tmp_path / f"{arithmetic}.json", arithmetic).verdict == "holds"
    proto.graph.value_info.append(onnx.helper.make_tensor_value_info("n0", 1, [1, 4]))
    onnx.save(proto, model)
    assert outward.check(tmp_path / "real.json", model=model, arithmetic="real").verdict == "holds"
    report = outward.check(tmp_path / "float32.json", model=model)
    assert report.verdict == "error" and "that the file declares" in report.reason
    with pytest.raises(InputError, match="that the file declares"):
        certify(model, tmp_path / "c.json", "float32")


def test_a_stale_declaration_matters_to_a_claim_of_single_nodes_once_float32_is_demanded(tmp_path):
    proto, model, output = transposed_product([[1.0], [2.0]]).proto(), tmp_path / "m.onnx", tmp_path / "c.json"
    onnx.save(proto, model)
    proved(model, output, "float32")
    document = json.loads(output.read_text())
    del document["claim"]["runtime"]
    output.write_text(json.dumps(document))
    proto.graph.value_info.append(onnx.helper.make_tensor_value_info("n0", 1, [1, 4]))
    onnx.save(proto, model)
    assert outward.check(output, model=model).verdict == "holds"
    assert "that the file declares" in outward.check(output, model=model, arithmetic="float32").reason


def test_a_fault_in_a_layer_that_the_scores_do_not_need_is_refused(tmp_path):
    """A session merges the two Splits, and the scores would be lowered with one of them alone."""
    net = Net(17, x=[1, 4])
    quarter, half = net.split(4, "x", axis=1)[0], net.split(2, "x", axis=1)[0]
    onnx.save(net.proto(net.add("Cast", net.add("ArgMax", half, axis=1), to=1), quarter), model := tmp_path / "m.onnx")
    assert classified(model, tmp_path / "c.json", "real").verdict == "holds"
    with pytest.raises(InputError, match="another number of parts"):
        classified(model, tmp_path / "c.json", "float32")
