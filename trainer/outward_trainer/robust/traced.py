"""Interval bounds for any module: it is traced to torch's primitive operators, and each has a rule."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, fx, nn
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from outward.interface.commands import require
from outward_trainer.robust.interval_rules import RULES, Interval
from outward_trainer.robust.intervals import Box, Chain, box_margins, relu_bounds
from outward_trainer.robust.layers import Statistics, UnsupportedModel, evaluating, per_channel
from outward_trainer.robust.stages import Weighted

aten = torch.ops.aten
_AFFINE = (aten.addmm.default, aten.mm.default, aten.convolution.default)
_GRAPHS: WeakKeyDictionary[nn.Module, dict[object, fx.GraphModule]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Traced:
    """The bound engine for a module that is no chain: the `steps` that lead from `start` to `end`."""

    start: fx.Node
    steps: list[fx.Node]
    end: fx.Node
    constants: dict[fx.Node, Any]  # all that does not depend on the input; differentiable in the parameters
    batch_size: int
    relu_upper_retention: float

    @staticmethod
    def of(model: nn.Module, inputs: Tensor, statistics: Statistics, relu_upper_retention: float) -> "Traced":
        """The model in evaluation mode, but with `statistics` in place of those batch norms' running ones."""
        tensors: dict[str, Tensor] = dict(model.named_parameters()) | dict(model.named_buffers())
        graph = _graph(model, tensors, inputs)
        batchwise = {
            id(running): found
            for norm, pair in statistics.items()
            for running, found in zip((norm.running_mean, norm.running_var), pair, strict=True)
        }
        start, *nodes, output = graph.graph.nodes
        given = (batchwise.get(id(values), values) for values in tensors.values())
        constants: dict[fx.Node, Any] = {}
        steps = []
        with torch.autocast(inputs.device.type, enabled=False):
            for node in nodes:
                if node.op == "placeholder":
                    constants[node] = next(given)
                elif node.op == "get_attr":
                    constants[node] = getattr(graph, node.target)
                elif all(source in constants for source in node.all_input_nodes):
                    constants[node] = evaluate(node, constants)
                else:
                    steps.append(node)
        if missing := sorted({name_of(node) for node in steps} - {*RULES, "getitem"}):
            raise UnsupportedModel(f"{', '.join(missing)} in {type(model).__name__}")
        end = output.args[0]
        require(end not in constants, "the model's scores do not depend on its input")
        return Traced(start, steps, end, constants, len(inputs), relu_upper_retention)

    def __call__(self, x: Tensor) -> Tensor:
        """A trace has one batch size, of which `x` may hold a multiple."""
        return torch.cat([self._run(part, evaluate)[self.end] for part in x.split(self.batch_size)])

    def bound(self, box: Box) -> Box:
        return self.intervals(box)[self.end].box()

    def relu_inputs(self, box: Box) -> list[Box]:
        values = self.intervals(box)
        return [values[node.args[0]].box() for node in self.steps if node.target is aten.relu.default]

    def margins(self, box: Box, labels: Tensor) -> Tensor:
        """A last dense layer is folded into the margins, as in a chain."""
        if self.end.target in (aten.addmm.default, aten.mm.default) and not self.end.kwargs:
            *biases, hidden, weight = self.end.args
            if isinstance(hidden, fx.Node) and all(node in self.constants for node in (*biases, weight)):
                *bias, matrix = (self.constants[node] for node in (*biases, weight) if isinstance(node, fx.Node))
                features = replace(self, steps=self.steps[:-1], end=hidden).bound(box)
                return Chain([Weighted(matrix.T, bias[0] if bias else None, None)]).margins(features, labels)
        return box_margins(self.bound(box), labels)

    def halves(self) -> list["Traced"]:
        """Cut at the last tensor that everything passes through, and that two affine layers follow."""
        needed, affine = {self.end}, 0
        for index in range(len(self.steps) - 1, 0, -1):
            node, before = self.steps[index], self.steps[index - 1]
            needed = (needed - {node}) | {source for source in node.all_input_nodes if source not in self.constants}
            affine += node.target in _AFFINE
            if affine >= 2 and needed == {before} and before.meta["rows"] == self.batch_size:
                features = replace(self, steps=self.steps[:index], end=before)
                if any(step.target in _AFFINE for step in features.steps):
                    return [features, replace(self, start=before, steps=self.steps[index:])]
        raise UnsupportedModel("splitting this model; give its halves, (feature extractor, classifier)")

    def intervals(self, box: Box) -> dict[Any, Any]:
        return self._run(Interval(*box.bounds()), self.bound_step)

    def _run(self, x: Tensor | Interval, step: Callable[[fx.Node, dict[fx.Node, Any]], Any]) -> dict[fx.Node, Any]:
        values = self.constants | {self.start: x}
        with torch.autocast((x.lower if isinstance(x, Interval) else x).device.type, enabled=False):
            for node in self.steps:
                values[node] = step(node, values)
        return values

    def bound_step(self, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
        arguments, keywords = _arguments(node, values)
        if node.target is operator.getitem:
            results, index = arguments
            if index >= len(results):
                raise UnsupportedModel(f"the indices or statistics that {node.all_input_nodes[0].target} returns")
            return results[index]
        if node.target is aten.relu.default:
            return Interval(*relu_bounds(arguments[0].lower, arguments[0].upper, self.relu_upper_retention))
        return RULES[name_of(node)](node.target, *arguments, **keywords)


def name_of(node: Any) -> str:
    return node.target.__name__.partition(".")[0]


def _arguments(node: fx.Node, values: dict[fx.Node, Any]) -> Any:
    return fx.node.map_arg((node.args, node.kwargs), values.__getitem__)


def evaluate(node: Any, values: dict[fx.Node, Any]) -> Any:
    arguments, keywords = _arguments(node, values)
    # Strides may differ from those that were traced, and only a view would mind.
    return (torch.reshape if node.target is aten.view.default else node.target)(*arguments, **keywords)


def _graph(model: nn.Module, tensors: dict[str, Tensor], inputs: Tensor) -> fx.GraphModule:
    """Traced anew when the inputs' shape, a layer or a hook changes. Its arguments are the input and `tensors`."""
    layers = tuple((id(m), type(m), m.extra_repr(), *m._forward_hooks, *m._forward_pre_hooks) for m in model.modules())
    shapes = tuple((name, values.shape) for name, values in tensors.items())
    key, graphs = (inputs.shape, inputs.dtype, inputs.device, layers, shapes), _GRAPHS.setdefault(model, {})
    if key not in graphs:
        graphs[key] = _trace(model, tensors, inputs)
    return graphs[key]


def _trace(model: nn.Module, tensors: dict[str, Tensor], inputs: Tensor) -> fx.GraphModule:
    def forward(x: Tensor, *values: Tensor) -> Tensor:
        scores = torch.func.functional_call(model, dict(zip(tensors, values, strict=True)), (x.clone(),))
        require(isinstance(scores, Tensor), f"it returns a {type(scores).__name__}, not a tensor")
        return scores

    table = _decompositions()
    examples = [values.detach().clone() for values in (inputs, *tensors.values())]
    # Hooks, as in pruning, store tensors on their module, and those of a trace must not stay there.
    attributes = [(vars(module), dict(vars(module))) for module in model.modules()]
    fused = torch.backends.mkldnn.enabled, torch.backends.cudnn.enabled
    try:
        torch.backends.mkldnn.enabled = torch.backends.cudnn.enabled = False  # type: ignore[assignment]
        with evaluating(model), sdpa_kernel(SDPBackend.MATH), torch.autocast(inputs.device.type, enabled=False):
            primitive = make_fx(forward, table)(*examples)
            graph = make_fx(torch.func.functionalize(primitive), table)(*examples)  # nothing in place
    except Exception as error:  # tracing runs the user's code, which may raise anything
        cause = str(error).partition("\n")[0][:200]
        raise UnsupportedModel(f"{type(model).__name__}.forward, which cannot be traced ({cause})") from None
    finally:
        torch.backends.mkldnn.enabled, torch.backends.cudnn.enabled = fused
        for current, before in attributes:
            current.update(before)
    graph.graph.eliminate_dead_code()
    for node in graph.graph.nodes:
        value = node.meta.get("val")
        node.meta = {"rows": None, "is_float": False}
        if isinstance(value, Tensor):
            node.meta = {"rows": len(value) if value.dim() else None, "is_float": value.is_floating_point()}
    return graph


def _decompositions() -> dict[Any, Callable[..., Any]]:
    """How operators without a rule are spelt in those with one."""
    known = {**core_aten_decompositions(), **get_decompositions([aten.upsample_bicubic2d])}
    table = {op: how for op, how in known.items() if op.__name__.partition(".")[0] not in RULES}
    table[aten.native_batch_norm.default] = _batch_norm
    table[aten.copy.default] = lambda target, source, *_: source.to(target.dtype).expand(target.shape)

    def filled(x: Tensor, shape: Any, value: float, dtype: torch.dtype | None = None, **_: Any) -> Tensor:
        return torch.full(shape, value, dtype=dtype or x.dtype, device=x.device)  # a constant, whatever x holds

    table[aten.full_like.default] = lambda x, value, **keywords: filled(x, x.shape, value, **keywords)
    table[aten.new_full.default] = filled
    for name, value in (("empty", 0), ("zeros", 0), ("ones", 1)):
        table[getattr(aten, f"{name}_like").default] = partial(table[aten.full_like.default], value=value)
        table[getattr(aten, f"new_{name}").default] = partial(filled, value=value)
    return table


def _batch_norm(x: Tensor, scale: Any, shift: Any, mean: Any, variance: Any, *settings: Any) -> tuple[Tensor, ...]:
    """Spelt out, because torch's own is not differentiable in the statistics."""
    from_batch, _, eps = settings
    if from_batch:  # instance norm is a batch norm of one row
        require(len(x) == 1, "a batch norm has no running statistics")
        return functional.group_norm(x, x.shape[1], scale, shift, eps), x.new_empty(0), x.new_empty(0)
    factor = (variance + eps).rsqrt() * (1 if scale is None else scale)
    offset = -mean * factor + (0 if shift is None else shift)
    return x * per_channel(factor, x.dim()) + per_channel(offset, x.dim()), x.new_empty(0), x.new_empty(0)
