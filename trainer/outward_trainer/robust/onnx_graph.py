"""Writes a model in evaluation mode as a float32 ONNX graph."""

import copy
import io
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from outward.errors import InputError, require
from outward_trainer.robust.layers import UnsupportedModel, per_channel
from outward_trainer.robust.stages import Averaging, Scaling, Stage, Weighted, folded_stages

OPSET, IR_VERSION = 17, 8
Operation = tuple[str, list[Tensor], dict[str, Any]]  # its name, its constant inputs, its attributes


@torch.no_grad()
def to_onnx(model: nn.Module, input_shape: Sequence[int]) -> bytes:
    """Works on a copy on the CPU, and folds batch norm in float64: neither TF32 nor autocast touches a weight."""
    model, example = copy.deepcopy(model).cpu().float().eval(), torch.zeros(2, *input_shape)
    require(all(value.isfinite().all() for value in model.state_dict().values()), "the model's weights are not finite")
    with torch.autocast("cpu", enabled=False):
        try:
            model(example)
        except (RuntimeError, ValueError) as error:
            raise InputError(f"the model does not take inputs of shape {tuple(input_shape)}: {error}") from None
        try:
            return _write(folded_stages(model.double()), example.double()).SerializeToString()
        except UnsupportedModel:
            return _through_torch(model.float(), example)


def _write(stages: list[Stage], x: Tensor) -> onnx.ModelProto:
    def port(name: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *x.shape[1:]])

    nodes: list[onnx.NodeProto] = []
    tensors, entry, current = [], port("input"), "input"
    for stage in stages:
        for kind, constants, attributes in _operations(stage, x.dim()):
            name = f"{kind.lower()}{len(nodes)}"
            own = [numpy_helper.from_array(c.detach().float().numpy(), f"{name}.{i}") for i, c in enumerate(constants)]
            nodes.append(helper.make_node(kind, [current, *(t.name for t in own)], [name], name, **attributes))
            tensors += own
            current = name
        x = stage(x)
    require(nodes, "the model has no layer")
    nodes[-1].output[0] = "logits"
    graph = helper.make_graph(nodes, "classifier", [entry], [port("logits")], tensors)
    versions = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=versions, ir_version=IR_VERSION, producer_name="outward")


def _operations(stage: Stage, dimensions: int) -> Iterator[Operation]:
    if isinstance(stage, Weighted):
        constants = [stage.weight] if stage.bias is None else [stage.weight, stage.bias]
        if (c := stage.convolution) is not None and not isinstance(c.padding, str):
            yield "Conv", constants, _window(c) | {"dilations": c.dilation, "group": c.groups}
        elif c is None and dimensions == 2:
            yield "Gemm", constants, {"transB": 1}
        else:
            raise UnsupportedModel("named padding, or a dense layer over several axes")
    elif isinstance(stage, Scaling):
        yield "Mul", [per_channel(stage.scale, dimensions)], {}
        yield "Add", [per_channel(stage.shift, dimensions)], {}
    elif isinstance(stage, Averaging):
        if isinstance(pool := stage.layer, nn.AvgPool2d):
            edges = {"ceil_mode": int(pool.ceil_mode), "count_include_pad": int(pool.count_include_pad)}
            yield "AveragePool", [], _window(pool) | edges
        else:
            yield "Flatten", [], {"axis": 1}
    elif isinstance(stage, nn.MaxPool2d):
        yield "MaxPool", [], _window(stage) | {"dilations": _pair(stage.dilation), "ceil_mode": int(stage.ceil_mode)}
    else:
        yield "Relu", [], {}


def _window(layer: nn.Conv2d | nn.AvgPool2d | nn.MaxPool2d) -> dict[str, Any]:
    return {"kernel_shape": _pair(layer.kernel_size), "strides": _pair(layer.stride), "pads": 2 * _pair(layer.padding)}


def _pair(value: Any) -> list[int]:
    return [value, value] if isinstance(value, int) else list(value)


def _through_torch(model: nn.Module, example: Tensor) -> bytes:
    """The tracing exporter, since it needs no package beyond torch."""
    buffer: Any = io.BytesIO()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            torch.onnx.export(
                model,
                (example,),
                buffer,
                input_names=["input"],
                output_names=["logits"],
                dynamic_axes={"input": {0: "batch"}, "logits": {0: "batch"}},
                opset_version=OPSET,
                dynamo=False,
            )
    except RuntimeError as error:
        raise InputError(f"torch cannot export the model: {str(error).splitlines()[0]}") from None
    return buffer.getvalue()
