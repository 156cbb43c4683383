"""The reader copies a file faithfully, or refuses it by name."""

import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnx_models import Net, as_model, lowered, mlp, single
from outward.claims.networks.model import Layer, Port
from outward.errors import InputError
from outward.formats.model_files import named_paths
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


def test_only_a_named_tensor_is_read():
    proto = single("Clip", [1], None, 1.0)
    proto.graph.initializer.append(numpy_helper.from_array(np.float32(5), ""))
    assert [tensor.item() for tensor in as_model(proto).tensors.values()] == [1]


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
        (lambda m: m.graph.input.append(helper.make_tensor_value_info("z", TensorProto.DOUBLE, [1])), "all float32"),
        (lambda m: m.ClearField("graph"), "not an ONNX model"),
        (lambda m: [m.functions.add(name="F", domain=domain) for domain in ("local", "")], "redefines"),
        (lambda m: [m.functions.add(name="F", domain="local") for _ in range(2)], "a function twice"),
        (lambda m: m.graph.node.append(helper.make_node("Constant", [], ["c"])), "one value and one output"),
        (lambda m: m.graph.node.append(helper.make_node("Constant", ["x"], ["c"], value_int=1)), "one value"),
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


def test_each_kind_of_attribute_and_constant():
    net = Net(x=[1])
    attributes = {"a": "text", "b": [0.5], "c": [1, 2], "d": ["e"]}
    net.add("Sum", net.add("Constant", value_float=0.5), net.add("Constant", value_ints=[1, 2]), **attributes)
    model = as_model(net.proto())
    assert model.layers[0].attributes == attributes
    assert [(array.dtype.name, array.tolist()) for array in model.tensors.values()] == [
        ("float32", 0.5),
        ("int64", [1, 2]),
    ]


ML, STRINGS = {"domain": "ai.onnx.ml"}, np.array(["no", "yes"], object)


@pytest.mark.parametrize(
    ("proto", "op", "inputs", "attributes"),
    [
        (single("ConstantOfShape", [1], value=numpy_helper.from_array(np.float32([2]))), "ConstantOfShape", 2, {}),
        (single("ConstantOfShape", [1]), "ConstantOfShape", 1, {}),
        (single("Pad", [1], value=0.5), "Pad", 1, {"value": 0.5}),
        (single("Imputer", [1], replaced_value_float=np.nan, **ML), "Identity", 1, {}),
        (
            single("Imputer", [1], replaced_value_float=0.5, **ML),
            "ai.onnx.ml.Imputer",
            1,
            {"replaced_value_float": 0.5},
        ),
        (single("ArrayFeatureExtractor", [1], [0], **ML), "ai.onnx.ml.ArrayFeatureExtractor", 2, {}),
        (single("DequantizeLinear", [1], None), "DequantizeLinear", 2, {}),
    ],
)
def test_the_nodes_that_take_another_form(proto, op, inputs, attributes):
    [layer] = as_model(proto).layers
    assert (layer.op, len(layer.inputs), layer.attributes) == (op, inputs, attributes)


def test_a_table_of_strings_is_read_by_a_lookup_alone():
    net = Net(x=[1])
    net.add("ArrayFeatureExtractor", STRINGS, "x", **ML)
    net.add("ArrayFeatureExtractor", **ML)
    assert as_model(net.proto("n0")).layers[0].attributes == {"keys_int64s": [0, 1], "values_strings": ["no", "yes"]}
    net.add("Identity", "w0")
    with pytest.raises(InputError, match="its type"):
        as_model(net.proto())


def with_function(inputs=("x",), outputs=("y",), version=18):
    body = [helper.make_node("Clip", ["a", "", "b"], ["t", ""]), helper.make_node("Elu", ["t", "w"], ["r"])]
    body[1].attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    function = helper.make_function("local", "F", ["a", "b"], ["r"], body, [helper.make_opsetid("", version)])
    function.attribute_proto.append(helper.make_attribute("slope", 0.5))
    net = Net(x=[1])
    net.nodes.append(helper.make_node("F", inputs, outputs, domain="local"))
    proto = net.proto()
    proto.functions.append(function)
    return proto


def test_the_names_in_a_function_are_its_own():
    clip, elu, _ = as_model(with_function()).layers
    prefix = clip.outputs[0].removesuffix("t")
    assert prefix and (clip.inputs, clip.outputs[1]) == (["x", "", ""], "")
    assert (elu.inputs, elu.attributes) == ([f"{prefix}t", f"{prefix}w"], {"alpha": 0.5})


def branch(inner=(), inputs=(), outputs=("x",)):
    inputs, outputs = ([helper.make_empty_tensor_value_info(name) for name in names] for names in (inputs, outputs))
    return helper.make_graph(inner, "branch", inputs, outputs)


def nested_ifs(depth):
    inner = [helper.make_node("If", ["x"], ["y"], **nested_ifs(depth - 1))] if depth > 1 else []
    return {"then_branch": branch(inner), "else_branch": branch()}


def constant_of(tensor, op="Neg", place=0, name="value"):
    net = Net(x=[1])
    net.add(op, *["x"] * place, net.add("Constant", **{name: tensor}))
    return net.proto()


def sparse(values=(1,), indices=(0,), shape=(2,), kind=TensorProto.FLOAT, index_type=np.int64):
    values = helper.make_tensor("v", kind, np.shape(values), np.ravel(values))
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices, index_type)), shape)


BFLOAT, ONE = helper.make_tensor("b", TensorProto.BFLOAT16, [1], [1]), numpy_helper.from_array(np.float32([1]))


@pytest.mark.parametrize(
    ("proto", "cause"),
    [
        (with_function(inputs="xxx"), "more inputs or outputs"),
        (with_function(outputs="yz"), "more inputs or outputs"),
        (with_function(version=17), "another version"),
        (single("ai.onnx.ml.Scaler", [1]), "holds a dot"),
        (single("Relu", [1], scales=[1.0, np.inf]), "not finite"),
        (single("Relu", [1], replaced_value_float=np.nan), "not finite"),
        (single("If", [1], then_branch=branch()), "two branches"),
        (single("If", [1], then_branch=branch(inputs="z"), else_branch=branch()), "does not fit"),
        (single("If", [1], then_branch=branch(outputs="xx"), else_branch=branch()), "does not fit"),
        (single("If", [1], **nested_ifs(3)), "nested more than"),
        (constant_of(BFLOAT), "only read by Cast"),
        (constant_of(BFLOAT, "CastLike", 1), "only read by Cast"),
        (constant_of(BFLOAT, "DequantizeLinear", 1), "only read by Cast"),
        (constant_of(1.0), "'value' is not supported"),
        (constant_of(ONE, name="sparse_value"), "'sparse_value' is not supported"),
        (constant_of(sparse()), "'value' is not supported"),
        (constant_of(TensorProto(data_type=1, dims=[2], float_data=[1])), "do not fill"),
        (constant_of(TensorProto(data_type=1, segment={"begin": 0})), "segments"),
        (constant_of(TensorProto(data_type=1, float_data=[1], data_location=1)), "stored twice"),
        *[
            (constant_of(tensor, name="sparse_value"), cause)
            for tensor, cause in [
                (sparse(kind=TensorProto.BFLOAT16), "of this type"),
                (sparse(shape=()), "do not fit"),
                (sparse([[1]]), "do not fit"),
                (sparse([1, 1, 1], [0, 1, 2]), "do not fit"),
                (sparse(index_type=np.int32), "an int64 index"),
                (sparse([1, 1, 1], [0, 2, 1], [3]), "must increase"),
                (sparse([], []), ""),
                (sparse([1, 1], [0, 1]), ""),
            ]
        ],
    ],
)
def test_more_that_is_refused_or_only_just_read(monkeypatch, proto, cause):
    monkeypatch.setattr("outward.formats.onnx_nodes.MAX_NESTING", 2)
    if cause:
        with pytest.raises(InputError, match=cause):
            as_model(proto)
    else:
        assert as_model(proto).tensors["n0"].shape == (2,)


def test_an_attribute_outside_a_function_refers_to_nothing():
    proto = single("Elu", [1])
    proto.graph.node[0].attribute.add(name="alpha", ref_attr_name="slope")
    with pytest.raises(InputError, match="refers to no function"):
        as_model(proto)


def test_only_a_model_of_tabular_operators_may_lack_a_version():
    net = Net(1, x=[1])
    assert as_model(net.proto("x")).opset == 1
    net.add("Binarizer", "x", **ML)
    assert as_model(net.proto()).opset == 7
    net.add("Neg", "x")
    assert as_model(net.proto()).opset == 1


def test_an_axis_of_size_0_is_dynamic():
    assert as_model(single("Neg", [0, 2])).inputs == [Port("x", [1, 2])]


@pytest.mark.parametrize(
    ("limit", "most", "cause"), [("onnx_file.MAX_STORED", 8, "7 elements"), ("onnx_nodes.MAX_LAYERS", 1, "0 nodes")]
)
def test_a_model_at_a_limit_is_read(monkeypatch, limit, most, cause):
    monkeypatch.setattr(f"outward.formats.{limit}", most)
    as_model(proto := mlp([3, 2]).proto())
    monkeypatch.setattr(f"outward.formats.{limit}", most - 1)
    with pytest.raises(InputError, match=f"more than {cause}"):
        as_model(proto)


def test_a_path_names_a_network_only_if_it_is_no_file_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("m.onnx", "eps=m.onnx"):
        Path(name).touch()
    assert named_paths("f=m.onnx") == named_paths({"f": "m.onnx"}) == [("f", "m.onnx")]
    unnamed = ["m.onnx", "eps=m.onnx", "f=missing.onnx", "a/f=m.onnx", "f"]
    assert named_paths(unnamed) == [(None, path) for path in unnamed]
    with pytest.raises(InputError, match="not a Net"):
        named_paths([Net()])
