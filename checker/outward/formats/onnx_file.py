"""Copies an ONNX file into plain data. What its operators mean is left to `claims/networks/lowering.py`."""

import importlib.machinery
import importlib.util
import sys
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from outward.claims.networks.lowering import Lowering
from outward.claims.networks.model import ML, Model, Port
from outward.claims.networks.operators.table import OPSETS, SUPPORTED, require_supported
from outward.claims.networks.operators.tensors import count
from outward.errors import InputError, at, require
from outward.files import PathLike, read_bytes
from outward.formats.onnx_axes import Input, Shapes, fixed
from outward.formats.onnx_declarations import Declaration, require_true
from outward.formats.onnx_nodes import Nodes, versions
from outward.formats.onnx_values import array, text
from outward.kernel.arithmetic.rounding import Array

MAX_STORED = 2**27  # elements in all tensors: as many float32 as the largest file holds
INPUT_TYPES = {1: "float32", 10: "float16", 11: "float64"}


@dataclass(frozen=True)
class OnnxFile:
    """A model whose inputs may have dynamic axes."""

    path: PathLike
    inputs: list[Input]
    body: Model  # all but its inputs
    declared: list[Declaration]  # of the values that a layer reads

    def model(self, shapes: Shapes | None = None, size: int | None = None) -> Model:
        """Dynamic axes take their sizes from one shape for each input, or else from the number of all inputs."""
        with at(self.path):
            found = fixed(self.inputs, shapes, size)
        ports = [Port(each.name, shape) for each, shape in zip(self.inputs, found, strict=True)]
        return replace(self.body, inputs=ports)

    def require_true_declarations(self, model: Model) -> None:
        """For a claim about a default session of `model`, which is this file's."""
        if {each.name for each in self.declared} - {port.name for port in model.inputs}:
            with at(self.path):
                require_true(self.declared, Lowering.alone(model).dataflow().values)


def read_model(path: PathLike, shapes: Shapes | None = None, size: int | None = None) -> Model:
    return read_onnx(path).model(shapes, size)


def read_onnx(path: PathLike) -> OnnxFile:
    from google.protobuf.message import DecodeError

    with at(path):
        try:
            proto = _schema().ModelProto.FromString(read_bytes(path))
        except (DecodeError, UnicodeDecodeError):
            raise InputError("is not an ONNX model, or is cut short") from None
        require(proto.HasField("graph"), "is not an ONNX model with one version of the operators")
        nodes = Nodes(proto, SUPPORTED)
        require_supported(nodes.unsupported)
        initialized = {tensor.name for tensor in proto.graph.initializer}
        initialized |= {tensor.values.name for tensor in proto.graph.sparse_initializer}
        inputs = [value for value in proto.graph.input if value.name not in initialized]
        ports = [_input(value) for value in inputs]
        types = {INPUT_TYPES.get(value.type.tensor_type.elem_type, "") for value in inputs}
        require(len(types) == 1 and all(types), "the model needs inputs that are all float32, float64 or float16")
        outputs = [text(value.name) for value in proto.graph.output]
        tensors = _tensors(nodes, outputs, Path(path).parent)
        body = Model(_opset(proto, nodes), types.pop(), [], outputs, tensors, nodes.layers)
        read = {name for layer in nodes.layers for name in layer.inputs}
        return OnnxFile(path, ports, body, [each for each in nodes.declared if each.name in read])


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


def _opset(proto: Any, nodes: Nodes) -> int:
    """The version of the default domain. That of a model which hardly uses it may be old, or missing."""
    found = versions(proto)
    if nodes.layers and all(layer.op.startswith(ML) for layer in nodes.layers):
        return max([OPSETS[0], *found])
    require(len(found) == 1, "is not an ONNX model with one version of the operators")
    return found.pop()


def _input(value: Any) -> Input:
    with at(f"input {value.name!r}"):
        require(value.type.tensor_type.HasField("shape"), "it is not a tensor with a shape")
        name, axes = text(value.name), list[int | str]()
        for number, dim in enumerate(value.type.tensor_type.shape.dim):
            label = text(dim.dim_param) if dim.dim_param not in ("", "?") else f"{name}[{number}]"
            axes.append(dim.dim_value if dim.dim_value > 0 else label)
        return Input(name, axes)


def _tensors(nodes: Nodes, outputs: list[str], folder: Path) -> dict[str, Array]:
    """Those that are read."""
    used = set(outputs).union(*(layer.inputs for layer in nodes.layers)) - {""}
    tensors: dict[str, Array] = {}
    room = MAX_STORED
    for name, tensor in nodes.stored:
        if name in used:
            with at(f"tensor {name!r}"):
                require(name not in tensors, "it is defined twice")
                room -= count(tensor.shape if isinstance(tensor, np.ndarray) else tensor.dims)
                require(room >= 0, f"the tensors hold more than {MAX_STORED:,} elements")
                tensors[name] = tensor if isinstance(tensor, np.ndarray) else array(tensor, folder)
    return tensors
