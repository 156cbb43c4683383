"""Turns a torch module in evaluation mode into a float32 ONNX file."""

import copy
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import onnx
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from outward.interface.commands import InputError, require
from outward_trainer.files.onnx_writer import INPUT, OPSET, OUTPUT, Operation, chain_model
from outward_trainer.files.outputs import PRODUCER
from outward_trainer.robust.layers import UnsupportedModel, per_channel
from outward_trainer.robust.stages import Averaging, Scaling, Stage, Weighted, folded_stages

Output = int | str | None  # which of a module's results holds the scores: an index, a key or an attribute


class Exported(NamedTuple):
    file: bytes
    module: nn.Module  # what the file should compute: a float32 copy on the CPU, which returns the scores alone
    may_branch: bool  # `forward` read a tensor into Python


@torch.no_grad()
def to_onnx(model: nn.Module, input_shape: Sequence[int], output: Output = None) -> Exported:
    """Call it under `torch_settings`. Batch norm is folded in float64, and the user's module is left as it is."""
    model, example = _copy_on_cpu(model), torch.zeros(2, *input_shape)
    weights = [*model.parameters(), *model.buffers()]
    require(all(values.isfinite().all() for values in weights), "the model's weights are not finite")
    try:
        result = model(example.clone())
    except (RuntimeError, ValueError, IndexError, TypeError) as error:
        shape = f"of shape {tuple(input_shape)}, with a batch axis added in front"
        raise InputError(f"the model does not take inputs {shape}: {error}") from None
    _scores(result, output)
    if not isinstance(result, Tensor):
        model = _Scores(model, output).eval()
    try:
        stages = folded_stages(copy.deepcopy(model).double())
        return Exported(_chain(stages, example.double()).SerializeToString(), model, False)
    except UnsupportedModel:
        return _through_torch(model, example)


def _copy_on_cpu(model: nn.Module) -> nn.Module:
    """Pruning and weight norm leave computed tensors on a module, which `deepcopy` refuses."""
    computed = (v for part in model.modules() for v in vars(part).values() if isinstance(v, Tensor) and not v.is_leaf)
    own = copy.deepcopy(model, {id(values): values.detach().clone() for values in computed}).cpu().float().eval()
    for part in list(filter(parametrize.is_parametrized, own.modules())):
        _fix_parametrized_weights(part)
    return own


def _fix_parametrized_weights(part: Any) -> None:
    """Such as spectral norm's. `remove_parametrizations` would change a class that the user's own module has too."""
    weights = {name: getattr(part, name).detach() for name in part.parametrizations}
    part.__class__ = parametrize.type_before_parametrizations(part)
    del part.parametrizations
    for name, values in weights.items():
        part.register_parameter(name, nn.Parameter(values, requires_grad=False))


def _scores(result: Any, output: Output) -> Tensor:
    """A second result, such as a value head, must never be counted as more classes."""
    if isinstance(result, Tensor):
        require(output is None, f"output={output!r} is for a model with several results, and this one returns a tensor")
        return result
    parts: dict[Any, Any] = dict(enumerate(result)) if isinstance(result, list | tuple) else {}
    named = result._asdict() if hasattr(result, "_asdict") else getattr(result, "__dict__", {})
    parts = dict(result) if isinstance(result, Mapping) else parts | named
    tensors = {name: part for name, part in parts.items() if isinstance(part, Tensor)}
    require(tensors, f"the model must return a tensor of scores, not a {type(result).__name__}")
    if output is None and len(parts) == 1:
        return next(iter(tensors.values()))
    choices = " or ".join(f"output={name!r}" for name in tensors)
    require(output in tensors, f"the model returns several results; name the one that holds the scores: {choices}")
    return tensors[output]


class _Scores(nn.Module):
    def __init__(self, model: nn.Module, output: Output) -> None:
        super().__init__()
        self.model, self.output = model, output

    def forward(self, x: Tensor) -> Tensor:
        return _scores(self.model(x), self.output)


def _chain(stages: list[Stage], example: Tensor) -> onnx.ModelProto:
    operations, x = list[Operation](), example
    for stage in stages:
        for operator, constants, attributes in _operations(stage, x.dim()):
            operations.append(Operation(operator, [values.detach().numpy() for values in constants], attributes))
        x = stage(x)
    return chain_model(operations, example.shape[1:], x.shape[1:])


def _operations(stage: Stage, dimensions: int) -> Iterator[tuple[str, list[Tensor], dict[str, Any]]]:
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


def _through_torch(model: nn.Module, example: Tensor) -> Exported:
    """For a module that is no chain of known layers. The tracing exporter comes first, as it is far quicker."""
    buffer: Any = io.BytesIO()
    try:
        with warnings.catch_warnings(record=True) as raised:
            warnings.simplefilter("always")
            torch.onnx.export(
                model,
                (example,),
                buffer,
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_axes={INPUT: {0: "batch"}, OUTPUT: {0: "batch"}},
                opset_version=OPSET,
                dynamo=False,
            )
    except RuntimeError as error:
        proto, raised = _by_dynamo(model, example, error), []
    else:
        proto = onnx.load_from_string(buffer.getvalue())
    proto.producer_name = PRODUCER
    may_branch = any(issubclass(each.category, torch.jit.TracerWarning) for each in raised)
    return Exported(proto.SerializeToString(), model, may_branch)


def _by_dynamo(model: nn.Module, example: Tensor, refusal: RuntimeError) -> onnx.ModelProto:
    """The newer exporter writes out more layers, such as an adaptive pool of any size. It refuses a branch on data."""
    names: dict[str, Any] = {"input_names": [INPUT], "output_names": [OUTPUT]}
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                model, (example,), dynamic_shapes=({0: "batch"},), dynamo=True, verbose=False, **names
            )
    except RuntimeError:
        raise InputError(f"torch cannot export the model: {str(refusal).splitlines()[0]}") from None
    assert program is not None
    return program.model_proto
