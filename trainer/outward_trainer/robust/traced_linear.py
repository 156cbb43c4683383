"""Zonotopes and CROWN-IBP for a traced module. Affine steps and ReLU keep linear forms; the rest pass through boxes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx

from outward.interface.commands import require
from outward_trainer.robust.crown import dot, margin_rows, through_relu
from outward_trainer.robust.interval_rules import AFFINE, Interval
from outward_trainer.robust.intervals import Box
from outward_trainer.robust.layers import UnsupportedModel
from outward_trainer.robust.traced import Traced, evaluate, name_of
from outward_trainer.robust.zonotopes import Zonotope, relu_relaxation

_PRODUCTS = ("mul", "mm", "bmm", "addmm", "convolution")
Form = tuple[Box, Tensor]  # a zonotope: its centre and independent radii, and its generators along a first axis


def traced_zonotope(traced: Traced, given: Zonotope, error_propagation: str) -> Zonotope:
    """The samples of a batch use the same symbols, each in its own row."""
    _require_batch_first(traced)
    forms: dict[fx.Node, Form] = {traced.start: (Box(given.c, given.r), given.G.transpose(0, 1))}
    formless: dict[fx.Node, Any] = {}  # the intervals of lists, of truth values and of what a mask makes infinite
    symbols = given.G.shape[1]
    for node in traced.steps:
        has_forms = not any(source in formless for source in node.all_input_nodes)
        if has_forms and _is_affine(traced, node):
            forms[node] = _mapped(traced, node, forms)
            continue
        hulls = {source: _hull(forms[source]) for source in node.all_input_nodes if source in forms}
        if has_forms and node.target is torch.ops.aten.relu.default:
            ((source, hull),) = hulls.items()
            (box, generators), (slopes, error) = forms[source], relu_relaxation(hull.lower, hull.upper)
            box, generators = Box(slopes * box.centre + error, slopes * box.radius), slopes * generators
        else:
            bounds = traced.bound_step(node, traced.constants | formless | hulls)
            if isinstance(bounds, list) or not (node.meta["is_float"] and bounds.lower.isfinite().all()):
                formless[node] = bounds
                continue
            centre, error = bounds.box()
            box, generators = Box(centre, torch.zeros_like(error)), error.new_zeros(0, *error.shape)
        if error_propagation == "generators":
            rows = error.reshape(traced.batch_size, -1)
            fresh = rows.diag_embed().transpose(0, 1).reshape(-1, *error.shape)
            generators, symbols = torch.cat([_padded(generators, symbols), fresh]), symbols + len(fresh)
        else:
            box = Box(box.centre, box.radius + error)
        forms[node] = box, generators
    require(traced.end in forms, "the model's scores have no finite bounds")
    box, generators = forms[traced.end]
    return Zonotope(box.centre, generators.transpose(0, 1), box.radius)


def _hull(form: Form) -> Interval:
    box, generators = form
    return Interval(*Box(box.centre, box.radius + generators.abs().sum(0)).bounds())


def _padded(generators: Tensor, count: int) -> Tensor:
    return torch.cat([generators, generators.new_zeros(count - len(generators), *generators.shape[1:])])


def _mapped(traced: Traced, node: fx.Node, forms: dict[fx.Node, Form]) -> Form:
    sources, function = _as_function(traced, node)
    boxes = {source: Interval(*forms[source][0].bounds()) for source in sources}
    count = max(1, *(len(forms[source][1]) for source in sources))
    images = torch.vmap(function)(*(_padded(forms[source][1], count) for source in sources))
    origin = function(*(torch.zeros_like(box.lower) for box in boxes.values()))
    return traced.bound_step(node, traced.constants | boxes).box(), images - origin


def traced_crown_margins(traced: Traced, box: Box, labels: Tensor) -> Tensor:
    """As `crown_margins`. Each margin is at least `offset` plus the sum of `pending` rows times their steps' values."""
    _require_batch_first(traced)
    bounds = traced.intervals(box)
    logits = bounds[traced.end].lower
    batch, classes = logits.shape
    pending, offset = {traced.end: margin_rows(logits, labels)}, torch.zeros_like(logits)
    for node in reversed([traced.start, *traced.steps]):
        if (rows := pending.pop(node, None)) is None:
            continue
        if node.target is torch.ops.aten.relu.default:
            (source,) = node.all_input_nodes
            rows, gained = through_relu(rows, *(end.reshape(batch, -1) for end in bounds[source].box().bounds()))
            passed = {source: rows}
        elif node is not traced.start and _is_affine(traced, node):
            sources, function = _as_function(traced, node)
            origin, transposed, *_ = torch.func.vjp(function, *(torch.zeros_like(bounds[s].lower) for s in sources))
            gained = dot(rows, origin.reshape(batch, -1))
            images = torch.vmap(transposed)(rows.transpose(0, 1).reshape(classes, *origin.shape))
            passed = {s: i.reshape(classes, batch, -1).transpose(0, 1) for s, i in zip(sources, images, strict=True)}
        else:
            centre, radius = (part.reshape(batch, -1) for part in bounds[node].box())
            gained, passed = dot(rows, centre) - dot(rows.abs(), radius), {}
        offset = offset + gained
        for source, rows in passed.items():
            pending[source] = pending[source] + rows if source in pending else rows
    return offset.scatter(1, labels.long()[:, None], torch.inf)


def _is_affine(traced: Traced, node: fx.Node) -> bool:
    varying = [value for value in node.args if isinstance(value, fx.Node) and value not in traced.constants]
    if not all(source.meta["is_float"] for source in (node, *node.all_input_nodes) if source not in traced.constants):
        return False
    constants = (traced.constants[source] for source in node.all_input_nodes if source in traced.constants)
    if name_of(node) == "add" and not all(values.isfinite().all() for values in constants):  # a mask
        return False
    if name_of(node) == "div":
        return varying == [node.args[0]] and not node.kwargs
    return name_of(node) in AFFINE or (name_of(node) in _PRODUCTS and len(varying) == 1)


def _as_function(traced: Traced, node: fx.Node) -> tuple[list[fx.Node], Callable[..., Tensor]]:
    sources = [source for source in node.all_input_nodes if source not in traced.constants]
    return sources, lambda *values: evaluate(node, traced.constants | dict(zip(sources, values, strict=True)))


def _require_batch_first(traced: Traced) -> None:
    """Each sample's numbers must stay together and in order, as they do under a reshape."""
    for node in traced.steps:
        arguments: Any = node.args
        if name_of(node) == "permute":
            moves_batch = arguments[1][0] % len(arguments[1]) != 0
        else:
            moves_batch = name_of(node) == "cat" and arguments[1:] in ((), (0,))
        keeps_order = name_of(node) in ("view", "getitem")  # instance norm views the whole batch as one row
        if moves_batch or (not keeps_order and (node.meta["rows"] or 0) % traced.batch_size):
            raise UnsupportedModel("zonotopes or CROWN-IBP of a model that moves its batch axis (IBP takes it)")
