"""The one writer of ONNX graphs: a chain of float32 operators, each fed by the one before."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from outward.interface.commands import require
from outward_trainer.files.outputs import PRODUCER

OPSET, IR_VERSION = 17, 8
INPUT, OUTPUT = "input", "logits"


class Operation(NamedTuple):
    operator: str
    constants: Sequence[Any] = ()  # its inputs after the first
    attributes: dict[str, Any] | None = None


def chain_model(
    operations: Iterable[Operation], input_shape: Sequence[int], output_shape: Sequence[int]
) -> onnx.ModelProto:
    """The shapes have no batch axis; the model gets a dynamic one."""
    nodes: list[onnx.NodeProto] = []
    tensors, current = [], INPUT
    for operator, constants, attributes in operations:
        name = f"{operator.lower()}{len(nodes)}"
        own = [numpy_helper.from_array(np.asarray(c, np.float32), f"{name}.{i}") for i, c in enumerate(constants)]
        nodes.append(helper.make_node(operator, [current, *(t.name for t in own)], [name], name, **attributes or {}))
        tensors += own
        current = name
    require(nodes, "the model has no layer")
    nodes[-1].output[0] = OUTPUT
    graph = helper.make_graph(nodes, "classifier", [_port(INPUT, input_shape)], [_port(OUTPUT, output_shape)], tensors)
    versions = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=versions, ir_version=IR_VERSION, producer_name=PRODUCER)


def _port(name: str, shape: Sequence[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])
