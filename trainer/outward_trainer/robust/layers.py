"""Reads a model as a chain of layers, and takes its batch statistics."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from outward.interface.commands import InputError

BatchNorm = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d
Statistics = dict[nn.Module, tuple[Tensor, Tensor]]  # a batch norm's mean and biased variance


class UnsupportedModel(InputError):
    def __init__(self, what: str) -> None:
        super().__init__(f"the built-in bounds do not cover {what}; LirpaEngine may")
        self.what = what


class Normalize(nn.Module):
    """(x − mean) / std for each channel. Inside the model, it lets a radius be measured on the raw input."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float] | Tensor, std: Sequence[float] | Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", torch.as_tensor(mean, dtype=torch.float32).flatten())
        self.register_buffer("std", torch.as_tensor(std, dtype=torch.float32).flatten())

    def forward(self, x: Tensor) -> Tensor:
        return (x - per_channel(self.mean, x.dim())) / per_channel(self.std, x.dim())


def per_channel(values: Tensor, dimensions: int) -> Tensor:
    return values.view(1, -1, *[1] * (dimensions - 2))


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def has_hooks(module: nn.Module) -> bool:
    """Hooks, as in pruning, change what a module computes without changing its type."""
    return bool(module._forward_hooks or module._forward_pre_hooks)


def layers_of(model: nn.Module) -> list[nn.Module]:
    """The layers that the model applies, in order."""
    if has_hooks(model):
        raise UnsupportedModel(f"the forward hooks of {type(model).__name__}")
    if type(model).forward is nn.Sequential.forward:
        return [layer for child in model._modules.values() if child is not None for layer in layers_of(child)]
    if type(model) is Normalize or _Tracer.is_torch_layer(model):
        return [model]
    traces = _TRACES.setdefault(model, {})
    if model.training not in traces:
        try:
            traces[model.training] = _trace(model)
        except UnsupportedModel as error:
            traces[model.training] = error.what
    if isinstance(trace := traces[model.training], str):
        raise UnsupportedModel(trace)
    steps = (model.get_submodule(step) if isinstance(step, str) else step for step in trace)
    return [layer for step in steps for layer in layers_of(step)]


# Children are kept by name, so that one which is replaced later is still found. Text says why there is no chain.
_TRACES: WeakKeyDictionary[nn.Module, dict[bool, list[str | nn.Module] | str]] = WeakKeyDictionary()


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return True

    @staticmethod
    def is_torch_layer(module: nn.Module) -> bool:
        return type(module).__module__.startswith("torch.nn")


def _trace(model: nn.Module) -> list[str | nn.Module]:
    name = f"{type(model).__name__}.forward"
    try:
        first, *nodes, output = _Tracer().trace(model).nodes
    except Exception as error:  # tracing runs the user's code, which may raise anything
        raise UnsupportedModel(f"{name}, which cannot be traced ({error})") from None
    steps: list[str | nn.Module] = []
    previous = first
    for node in nodes:
        if _is_batch_size(node):
            continue
        step = _step(node)
        if step is None or node.args[:1] != (previous,):
            raise UnsupportedModel(f"`{node.name}` in {name}")
        steps.append(step)
        previous = node
    if output.args != (previous,):
        raise UnsupportedModel(f"what {name} returns")
    return steps


def _is_batch_size(node: object) -> bool:
    return isinstance(node, fx.Node) and node.target == "size" and node.args[1:] == (0,)


def _step(node: fx.Node) -> str | nn.Module | None:
    arguments = (*node.args[1:], *node.kwargs.values())
    if node.op == "call_module":
        return None if arguments else str(node.target)
    if node.target in (torch.relu, functional.relu, "relu"):
        return nn.ReLU()
    if node.target in (torch.flatten, "flatten") and arguments == (1,) and "end_dim" not in node.kwargs:
        return nn.Flatten()
    if node.target in ("view", "reshape") and arguments[1:] == (-1,) and _is_batch_size(arguments[0]):
        return nn.Flatten()
    return None


def uses_batch_statistics(model: nn.Module) -> bool:
    return any(isinstance(m, BatchNorm) and (m.training or m.running_mean is None) for m in model.modules())


def clean_pass(model: nn.Module, inputs: Tensor) -> tuple[Tensor, Statistics]:
    """The model's output, and the statistics that it took from the batch. Running statistics move as usual."""
    statistics: Statistics = {}

    def record(norm: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        x = arguments[0].to(torch.promote_types(arguments[0].dtype, torch.float32))
        axes = [0, *range(2, x.dim())]
        mean = x.mean(axes)
        statistics[norm] = mean, (x - per_channel(mean, x.dim())).square().mean(axes)

    norms = (module for module in model.modules() if isinstance(module, BatchNorm) and uses_batch_statistics(module))
    hooks = [norm.register_forward_pre_hook(record) for norm in norms]
    try:
        return model(inputs.clone()), statistics  # a model may change its input
    finally:
        for hook in hooks:
            hook.remove()


def clean_statistics(model: nn.Module, inputs: Tensor) -> Statistics:
    """Differentiable statistics of a clean batch, for each batch norm that is in training mode."""
    return clean_pass(model, inputs)[1] if uses_batch_statistics(model) else {}
