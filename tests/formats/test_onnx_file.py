"""The reader copies a file faithfully, or refuses it by name."""

import gzip
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnx_models import Net, as_model, lowered, mlp, single
from outward.claims.networks.model import Layer, Port
from outward.errors import InputError
from outward.formats.onnx_file import read_model


def test_a_model_becomes_plain_data():
    net = Net(13, x=["batch", 2], z=[2], w0=[2, 2])
    net.add("Gemm", "x", np.eye(2), net.add("Constant", value_floats=[1.0, 0.1]), alpha=0.1, transB=1)
    net.tensor(np.zeros(3, np.uint8))
    model = as_model(net.proto("n1", "z"))
    assert (model.opset, model.dtype, model.outputs) == (13, "float32", ["n1", "z"])
    assert model.inputs == [Port("x", [1, 2]), Port("z", [2])]
    assert model.layers == [Layer("Gemm", "n1", ["x", "w0", "n0"], ["n1"], {"alpha": np.float32(0.1), "transB": 1})]
    assert list(model.tensors) == ["w0", "n0"]
    assert model.tensors["n0"].tobytes() == np.float32([1, 0.1]).tobytes()


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "bool"])
def test_tensors_keep_their_bits(dtype, shape, raw):
    array = np.asarray(np.random.default_rng(0).normal(size=shape).round(1) * 3, dtype)
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    net = Net(x=[1])
    net.add("Constant", value=helper.make_tensor("t", kind, shape, array.tobytes() if raw else array.ravel(), raw))
    read = as_model(net.proto()).tensors["n0"]
    assert (read.dtype, read.shape, read.tobytes()) == (array.dtype, shape, array.tobytes())


def _with_external_data(folder, **entries):
    proto = mlp([3, 2]).proto()
    folder.mkdir()
    onnx.save(proto, folder / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    for entry in proto.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    return folder / "m.onnx"


def test_gzip_and_external_data_give_the_same_model(tmp_path):
    (tmp_path / "m.onnx.gz").write_bytes(gzip.compress(mlp([3, 2]).proto().SerializeToString()))
    zipped, external = read_model(tmp_path / "m.onnx.gz"), read_model(_with_external_data(tmp_path / "model"))
    assert zipped.layers == external.layers
    assert all(np.array_equal(zipped.tensors[name], external.tensors[name]) for name in ("w0", "w1"))


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "../outside.data"}, "outside the model's folder"),
        ({"location": "link.data"}, "outside the model's folder"),
        ({"location": "missing.data"}, "not a file"),
        ({"location": ""}, "not a file"),
        ({"location": "a\0b"}, "cannot be read"),
        ({"offset": "-4"}, "cannot be read"),
        ({"offset": "many"}, "cannot be read"),
        ({"offset": "20"}, "do not fill"),
        ({"length": "4"}, "do not fill"),
    ],
)
def test_bad_external_data_is_refused(tmp_path, entries, cause):
    path = _with_external_data(tmp_path / "model", **entries)
    (tmp_path / "outside.data").write_bytes(bytes(64))
    (path.parent / "link.data").symlink_to(tmp_path / "outside.data")
    with pytest.raises(InputError, match=f"m.onnx: tensor 'w0': .*{cause}"):
        read_model(path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda m: setattr(m.graph.node[0], "domain", "com.example"), "not supported: com.example.Gemm"),
        (lambda m: m.ClearField("opset_import"), "one version"),
        (lambda m: m.opset_import.add(domain="ai.onnx", version=9), "one version"),
        (lambda m: m.functions.add(name="Gemm"), "redefines"),
        (lambda m: m.graph.node[0].attribute.extend([helper.make_attribute("transA", 0)] * 2), "twice"),
        (lambda m: m.graph.node[0].attribute.append(helper.make_attribute("alpha", np.inf)), "not finite"),
        (lambda m: m.graph.node[0].attribute.append(helper.make_attribute("alpha", m.graph)), "type of the attribute"),
        (lambda m: m.graph.node[0].attribute.append(helper.make_attribute("mode", b"\xff")), "not UTF-8"),
        (lambda m: m.graph.node.append(helper.make_node("Constant", [], ["w0"], value_int=1)), "'w0'.*twice"),
        (lambda m: m.graph.node.append(helper.make_node("Constant", [], ["c"], value_string="a")), "value_string"),
        (lambda m: setattr(m.graph.input[0].type.tensor_type.shape.dim[1], "dim_param", "n"), "'x'.*dynamic"),
        (lambda m: m.graph.input[0].type.tensor_type.ClearField("shape"), "'x'.*shape"),
        (lambda m: setattr(m.graph.input[0].type.tensor_type, "elem_type", TensorProto.INT64), "all float32"),
        (lambda m: m.graph.ClearField("input"), "needs inputs"),
        (lambda m: m.graph.initializer[0].dims.append(2), "do not fill"),
        (lambda m: m.graph.initializer[0].dims.append(2**40), "limit"),
        (lambda m: m.graph.initializer[0].dims.append(-1), "negative"),
        (lambda m: m.graph.initializer[0].float_data.extend([0] * 6), "stored twice"),
        (lambda m: m.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.complex64([1]), "w0")), "its type"),
    ],
)
def test_refusals_name_the_cause(damage, cause):
    proto = mlp([3, 2]).proto()
    damage(proto)
    with pytest.raises(InputError, match=f"model.onnx: .*{cause}"):
        as_model(proto)


def test_damaged_bytes_raise_only_input_errors(tmp_path):
    rng, whole = np.random.default_rng(0), mlp([2, 2, 1]).proto().SerializeToString()
    for place in range(len(whole)):
        for data in (whole[:place], whole[:place] + rng.bytes(1) + whole[place + 1 :]):
            (tmp_path / "m.onnx").write_bytes(data)
            try:
                lowered(read_model(tmp_path / "m.onnx"))
            except InputError:
                continue


@pytest.mark.parametrize(
    "script",
    ["read_model(path); assert 'onnx' not in sys.modules; import onnx", "import onnx; read_model(path)"],
    ids=["after", "before"],
)
def test_the_onnx_package_is_not_imported_and_still_works(tmp_path, script):
    onnx.save(single("Relu", [1]), tmp_path / "m.onnx")
    start = "import sys; from outward.formats.onnx_file import read_model; path = sys.argv[1]"
    end = "assert isinstance(onnx.load(path).graph, onnx.GraphProto); read_model(path)"
    subprocess.run([sys.executable, "-c", f"{start}; {script}; {end}", tmp_path / "m.onnx"], check=True)
