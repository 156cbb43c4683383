"""Copies an ONNX file into plain data. What its operators mean is left to `claims/lowering.py`."""

import importlib.machinery
import importlib.util
import math
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from outward.claims.networks.lowering import MAX_LAYERS, describe
from outward.claims.networks.model import Attribute, Layer, Model, Port
from outward.claims.networks.operators.tensors import count
from outward.errors import InputError, at, require
from outward.files import PathLike, read_bytes
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.builder import MAX_ELEMENTS

DEFAULT_DOMAINS = ("", "ai.onnx")
# TensorProto.DataType: the type, and the field that lists values which are not raw bytes
TYPES = {
    1: ("float32", "float_data"),
    6: ("int32", "int32_data"),
    7: ("int64", "int64_data"),
    9: ("bool", "int32_data"),
    11: ("float64", "double_data"),
}


def read_model(path: PathLike) -> Model:
    from google.protobuf.message import DecodeError

    with at(path):
        try:
            proto = _schema().ModelProto.FromString(read_bytes(path))
        except (DecodeError, UnicodeDecodeError):
            raise InputError("is not an ONNX model, or is cut short") from None
        return _model(proto, Path(path).parent)


@cache
def _schema() -> Any:
    """onnx's generated protobuf module alone: the whole package takes longer to import than a check may run."""
    name, package = "onnx.onnx_ml_pb2", importlib.util.find_spec("onnx")
    spec = package and importlib.machinery.PathFinder.find_spec(name, package.submodule_search_locations)
    if name in sys.modules or not (spec and spec.loader):
        return importlib.import_module(name)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _model(proto: Any, folder: Path) -> Model:
    graph = proto.graph
    opsets = {entry.version for entry in proto.opset_import if entry.domain in DEFAULT_DOMAINS}
    require(proto.HasField("graph") and len(opsets) == 1, "is not an ONNX model with one version of the operators")
    require(all(f.domain not in DEFAULT_DOMAINS for f in proto.functions), "it redefines a standard operator")
    require(not graph.sparse_initializer, "sparse tensors are not supported")
    require(len(graph.node) <= MAX_LAYERS, f"the model has more than {MAX_LAYERS:,} nodes")

    stored, layers = [(_text(tensor.name), tensor) for tensor in graph.initializer], []
    initialized = {name for name, _ in stored}
    for number, node in enumerate(graph.node):
        with at(describe(number, node.name, node.op_type)):
            require(node.domain in DEFAULT_DOMAINS, f"the domain {node.domain!r} is not supported")
            if node.op_type == "Constant":
                stored.append(_constant(node))
                continue
            attributes = {_text(a.name): _attribute(a) for a in node.attribute}
            require(len(attributes) == len(node.attribute), "an attribute is given twice")
            reads, writes = list(map(_text, node.input)), list(map(_text, node.output))
            layers.append(Layer(_text(node.op_type), _text(node.name), reads, writes, attributes))

    inputs = [value for value in graph.input if value.name not in initialized]
    ports, outputs = [_port(value) for value in inputs], [_text(value.name) for value in graph.output]
    types = {value.type.tensor_type.elem_type for value in inputs}
    require(types in ({1}, {11}), "the model needs inputs, either all float32 or all float64")
    used = set(outputs).union(*(layer.inputs for layer in layers)) - {""}
    tensors: dict[str, Array] = {}
    room = MAX_ELEMENTS
    for name, tensor in stored:
        if name in used:
            with at(f"tensor {name!r}"):
                require(name not in tensors, "it is defined twice")
                room -= count(tensor.shape if isinstance(tensor, np.ndarray) else tensor.dims)
                require(room >= 0, f"the tensors hold more than {MAX_ELEMENTS:,} elements")
                tensors[name] = tensor if isinstance(tensor, np.ndarray) else _array(tensor, folder)
    return Model(opsets.pop(), TYPES[types.pop()][0], ports, outputs, tensors, layers)


def _text(value: str | bytes) -> str:
    """Protobuf gives bytes for a name that is not UTF-8."""
    try:
        return value if isinstance(value, str) else value.decode()
    except UnicodeDecodeError:
        raise InputError(f"{value[:40]!r} is not UTF-8") from None


def _port(value: Any) -> Port:
    with at(f"input {value.name!r}"):
        require(value.type.tensor_type.HasField("shape"), "it is not a tensor with a shape")
        sizes = [dim.dim_value for dim in value.type.tensor_type.shape.dim]  # 0 or -1 where dynamic
        require(min(sizes[1:], default=1) > 0, "only its first axis may be dynamic; export it with fixed sizes")
        return Port(_text(value.name), [max(size, 1) for size in sizes])


def _attribute(a: Any) -> Attribute:
    if a.type == a.STRINGS and not a.ref_attr_name:
        return [_text(item) for item in a.strings]
    values = {a.FLOAT: a.f, a.INT: a.i, a.STRING: a.s, a.FLOATS: list(a.floats), a.INTS: list(a.ints)}
    require(a.type in values and not a.ref_attr_name, f"the type of the attribute {a.name!r} is not supported")
    require(all(map(math.isfinite, [a.f, *a.floats])), f"the attribute {a.name!r} is not finite")
    return _text(a.s) if a.type == a.STRING else values[a.type]


def _constant(node: Any) -> tuple[str, Any]:
    require(len(node.attribute) == len(node.output) == 1 and not node.input, "it needs one value and one output")
    [a] = node.attribute
    if a.name == "value" and a.type == a.TENSOR:
        return _text(node.output[0]), a.t
    kinds = {"value_float": a.FLOAT, "value_floats": a.FLOATS, "value_int": a.INT, "value_ints": a.INTS}
    require(kinds.get(a.name) == a.type, f"the attribute {a.name!r} is not supported")
    return _text(node.output[0]), np.array(_attribute(a), np.float32 if "float" in a.name else np.int64)


def _array(tensor: Any, folder: Path) -> Array:
    require(tensor.data_type in TYPES, "its type is none of float32, float64, int32, int64 and bool")
    require(not tensor.HasField("segment"), "segments are not supported")
    name, field = TYPES[tensor.data_type]
    stored, size = np.dtype("uint8" if name == "bool" else name).newbyteorder("<"), math.prod(tensor.dims)
    listed, external = getattr(tensor, field), tensor.data_location == tensor.EXTERNAL
    require(bool(listed) + bool(tensor.raw_data) + external <= 1, "its values are stored twice")
    if listed:
        require(len(listed) == size, "its values do not fill its shape")
        return np.array(listed, name).reshape(tensor.dims)
    raw = _external(tensor, folder, size * stored.itemsize) if external else tensor.raw_data
    require(len(raw) == size * stored.itemsize, "its values do not fill its shape")
    return np.frombuffer(raw, stored).astype(name).reshape(tensor.dims)


def _external(tensor: Any, folder: Path, size: int) -> bytes:
    entries = {entry.key: _text(entry.value) for entry in tensor.external_data}
    location = entries.get("location", "")
    try:
        path = (folder / location).resolve()
        require(path.is_relative_to(folder.resolve()), f"its data, {location!r}, is outside the model's folder")
        require(path.is_file(), f"its data, {location!r}, is not a file beside the model")
        require(int(entries.get("length", size)) == size, "its values do not fill its shape")
        with path.open("rb") as file:
            file.seek(int(entries.get("offset", 0)))
            return file.read(size)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"its data, {location!r}, cannot be read: {error}") from None
