"""ONNX's own node tests, as models that the checker can be given."""

import importlib
import pkgutil
import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.case import node as cases

from outward.claims.networks.operators.table import OPSETS, SUPPORTED
from outward.formats.onnx_nodes import operator_name

FLOATS = ("float16", "float32", "float64")
TYPES = (*FLOATS, "int8", "uint8", "int16", "uint16", "int32", "int64", "bool")


class Case(NamedTuple):
    name: str
    op: str
    proto: onnx.ModelProto
    inputs: list
    outputs: list

    def has_our_types(self):
        return all(isinstance(a, np.ndarray) and a.dtype.name in TYPES for a in self.inputs + self.outputs)

    def model(self, computed):
        """With at most `computed` of the first float inputs left as inputs, and the rest stored; and its flat input."""
        proto = onnx.ModelProto()
        proto.CopyFrom(self.proto)
        for entry in proto.opset_import:  # an operator that never changed is tested in opset 1
            entry.version = entry.version if entry.domain else max(entry.version, OPSETS[0])
        ports, given = list(proto.graph.input), []
        del proto.graph.input[:]
        for port, value in zip(ports, self.inputs, strict=True):
            usable = value.dtype.name in FLOATS and value.size and np.isfinite(value).all()
            if usable and len(given) < computed and all(value.dtype == other.dtype for other in given):
                kind = helper.np_dtype_to_tensor_dtype(value.dtype)
                proto.graph.input.append(helper.make_tensor_value_info(port.name, kind, value.shape))
                given.append(value)
            else:
                proto.graph.initializer.append(numpy_helper.from_array(value, port.name))
        if not given:
            proto.graph.input.append(helper.make_tensor_value_info("unused", onnx.TensorProto.FLOAT, [1]))
        return proto, np.concatenate([value.ravel() for value in given or [np.zeros(1)]]).astype(np.float64)


def _array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic | int | float) else value


@cache
def node_cases():
    """Every case that is one node of an operator that we name. Importing a module makes its cases."""
    stems = {op.rpartition(".")[2].lower() for op in SUPPORTED | {"Constant"}} | {"rangeop"}
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for module in pkgutil.walk_packages(cases.__path__, f"{cases.__name__}."):
            if module.name.rpartition(".")[2].replace("_", "") in stems:
                importlib.import_module(module.name)
    found = []
    for case in cases._NodeTestCases:
        nodes = case.model.graph.node
        if len(nodes) == 1 and "_expanded" not in case.name and operator_name(nodes[0]) in SUPPORTED | {"Constant"}:
            inputs, outputs = ([_array(value) for value in values] for values in case.data_sets[0])
            found.append(Case(case.name.removeprefix("test_"), operator_name(nodes[0]), case.model, inputs, outputs))
    return found
