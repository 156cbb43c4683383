"""A sparse tensor, in a certificate or an ONNX file, stands for one whole array and for nothing else."""

import hashlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

import outward
from onnx_models import Net, as_model, run_onnxruntime
from outward.certificate.codec import decode, encode
from outward.certificate.document import canonical, digest, parse_certificate, same_text
from outward.certificate.tensors import DTYPES, PIECE_ELEMENTS, written_compactly
from outward.errors import InputError
from outward.kernel.arithmetic.rounding import Array
from outward_trainer.properties.prove import prove
from outward_trainer.testing.strategies import rngs

SPEC = """(declare-const X_0 Real) (declare-const Y_0 Real)
(assert (>= X_0 0)) (assert (<= X_0 1)) (assert (>= Y_0 101))"""


@settings(max_examples=30)
@given(rngs, st.sampled_from(sorted(DTYPES)))
def test_both_forms_are_the_same_bits_and_the_same_digest(rng, dtype):
    shape = (3, PIECE_ELEMENTS // 2 + int(rng.integers(3)))
    array = (rng.integers(-3, 4, shape) * 1.0 * (rng.random(shape) < 0.01)).astype("f4" if "float" in dtype else "i4")
    array = np.where(rng.random(shape) < 0.01, array, 0).astype(dtype).T  # floats keep some −0
    written = written_compactly(array)
    read = decode(Array, written)
    assert "places" in written and (read.dtype, read.shape) == (array.dtype, array.shape)
    assert read.tobytes() == array.tobytes()
    value = {"z": array, "a": [read[:5], read[:0], 'data":']}
    assert digest(value) == hashlib.sha256(canonical(value).encode()).hexdigest()


def test_comparison_tells_apart_what_the_canonical_text_does():
    zeros = np.zeros((64, 64), "f4")
    signed, moved = zeros.copy(), zeros.copy()
    signed[0, 0] = moved[0, 1] = -0.0
    arrays = [zeros, signed, moved, zeros.astype("i4"), zeros.ravel()]
    assert [[same_text(a, b.copy()) for a in arrays] for b in arrays] == np.eye(5, dtype=bool).tolist()


def sparse(places, values, shape=(2, 2)):
    return encode(np.float32(values)) | {"shape": list(shape), "places": encode(np.int32(places))["data"]}


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (sparse([1, 1], [1, 2]), "must increase"),
        (sparse([2, 1], [1, 2]), "must increase"),
        (sparse([-1], [1]), "must increase"),
        (sparse([4], [1]), "less than 4"),
        (sparse([0, 1], [1]), "base64 of 2 float32"),
        (sparse([0], [np.nan]), "not finite"),
        (sparse([], [], [2**14, 2**14]), "at most"),
        (sparse([], []) | {"places": "AAA="}, "base64 of int32"),
        (sparse([], []) | {"places": None}, "expected text"),
    ],
)
def test_a_malformed_sparse_tensor_is_refused(tensor, message):
    with pytest.raises(InputError, match=message):
        decode(Array, tensor)


def test_a_small_file_cannot_stand_for_huge_tensors():
    tensors = {str(n): sparse([], [], [2**26]) for n in range(3)}
    with pytest.raises(InputError, match="sparse tensors stand for more"):
        parse_certificate(json.dumps({"version": 2, "claim": {"model": {"tensors": tensors}}}))


def diagonal(last):
    net = Net(x=[1, 1])
    middle = net.add("MatMul", net.add("MatMul", "x", np.ones((1, 100))), np.diag([1.0] * 99 + [last]))
    net.add("MatMul", net.add("Relu", middle), np.ones((100, 1)))
    return net


def test_a_sparse_certificate_is_small_and_bound_to_its_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    diagonal(1.0).save(tmp_path / "m.onnx")
    diagonal(0.0).save(tmp_path / "other.onnx")
    (tmp_path / "p.vnnlib").write_text(SPEC)
    report = prove("m.onnx", "p.vnnlib", "c.json", jobs=1)
    assert report.verdict == "holds" and (tmp_path / "c.json").stat().st_size < 5000
    assert outward.check("c.json", model="m.onnx").verdict == "holds"
    assert "differ in tensors" in outward.check("c.json", model="other.onnx").reason
    (tmp_path / "whole.json").write_text(canonical(parse_certificate((tmp_path / "c.json").read_text())))
    assert outward.check("whole.json").digest == report.digest


def sparse_model(indices, as_constant=False):
    parts = numpy_helper.from_array(np.float32([5, 7]), "s"), numpy_helper.from_array(np.int64(indices))
    tensor, net = helper.make_sparse_tensor(*parts, [2, 3]), Net(x=[1, 2])
    net.add("MatMul", "x", np.zeros((2, 3)))
    proto = net.proto()
    proto.graph.node[0].input[1] = "s"
    if as_constant:
        proto.graph.node.insert(0, helper.make_node("Constant", [], ["s"], sparse_value=tensor))
    else:
        proto.graph.sparse_initializer.append(tensor)
    return proto


@pytest.mark.parametrize("as_constant", [False, True])
@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_onnx_sparse_tensors_are_read_as_onnxruntime_reads_them(indices, as_constant):
    proto, x = sparse_model(indices, as_constant), np.float32([2, 3])
    assert (x @ as_model(proto).tensors["s"]).tolist() == np.ravel(run_onnxruntime(proto, x)).tolist() == [0, 10, 21]


@pytest.mark.parametrize("indices", [[5, 1], [1, 1], [-1, 2], [1, 6], [[0, 3], [1, 2]], [1], [[0], [1]]])
def test_onnx_indices_that_mean_nothing_certain_are_refused(indices):
    with pytest.raises(InputError, match=r"tensor 's'.*ind"):
        as_model(sparse_model(indices))
