"""TAPS and STAPS, after Mao et al., "Connecting Certified and Adversarial Training"."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from outward.interface.commands import require
from outward_trainer.robust.engines import Engine, Model, built_in_engine, engines_for, is_chain
from outward_trainer.robust.intervals import Box, Chain, ValidRange
from outward_trainer.robust.layers import clean_statistics, layers_of
from outward_trainer.robust.losses import Loss, small_box
from outward_trainer.robust.options import StapsOptions, TapsOptions
from outward_trainer.robust.search import maximise

Splittable = nn.Module | tuple[Model, Model]  # a model, or its feature extractor and its classifier


def taps_loss(
    model: Splittable, inputs: Tensor, labels: Tensor, eps: float, *, valid_range: ValidRange = (0, 1), **options: Any
) -> Loss:
    """The latent-margin loss times the IBP loss. See `TapsOptions`."""
    chosen = TapsOptions(**options)
    box = Box.around(inputs, eps, valid_range)
    engines = _engines(model, inputs, chosen)
    return _product(engines, box, labels, chosen)


def staps_loss(
    model: Splittable, inputs: Tensor, labels: Tensor, eps: float, *, valid_range: ValidRange = (0, 1), **options: Any
) -> Loss:
    """The TAPS loss of SABR's small box. See `StapsOptions`."""
    chosen = StapsOptions(**options)
    engines = _engines(model, inputs, chosen)
    return _product(engines, small_box(engines, inputs, labels, eps, valid_range, chosen), labels, chosen)


def _engines(model: Splittable, inputs: Tensor, options: TapsOptions) -> list[Engine]:
    """For the feature extractor and for the classifier."""
    if isinstance(model, nn.Module) and options.split is None and not is_chain(model):
        whole = built_in_engine(model, inputs, clean_statistics(model, inputs), options.relu_upper_retention)
        assert not isinstance(whole, Chain)
        return list(whole.halves())
    return engines_for(_halves(model, options.split), inputs, options.relu_upper_retention)


def _halves(model: Splittable, split: int | None) -> Sequence[Model]:
    if isinstance(model, tuple):
        require(len(model) == 2 and split is None, "give a model and a split, or the model's two halves")
        return model
    require(isinstance(model, nn.Module), "an engine cannot be split: give (feature extractor, classifier)")
    layers = list(model) if type(model) is nn.Sequential and not is_chain(model) else layers_of(model)
    if split is None:
        affine = [index for index, layer in enumerate(layers) if isinstance(layer, nn.Linear | nn.Conv2d)]
        require(len(affine) >= 3, "a model with fewer than three affine layers needs an explicit split")
        split = affine[-2]
    require(split < len(layers), f"split must be below the model's {len(layers)} layers, not {split}")
    return nn.Sequential(*layers[:split]), nn.Sequential(*layers[split:])


def _product(engines: list[Engine], box: Box, labels: Tensor, options: TapsOptions) -> Loss:
    features, classifier = engines
    latent = features.bound(box)
    interval = Loss.of(classifier.margins(latent, labels))
    searched = Box(latent.centre, latent.radius * options.pgd_eps_factor)
    taps = Loss.of(_latent_margins(classifier, searched, labels.long(), interval.proxy_margins.shape[1], options))
    value = taps.value.detach()
    expanded = value + options.gradient_expansion_alpha * (taps.value - value)
    return Loss(expanded * interval.value, taps.proxy_margins)


def _latent_margins(classifier: Engine, box: Box, labels: Tensor, classes: int, options: TapsOptions) -> Tensor:
    """The least margin found for each wrong class, each at a latent point of its own."""
    others = (labels + torch.arange(1, classes, device=labels.device)[:, None]) % classes
    unit = torch.eye(classes, device=labels.device)
    signs = unit[others] - unit[labels]

    def excess(points: Tensor) -> Tensor:
        return (classifier(points.flatten(0, 1)).view_as(signs) * signs).sum(2)

    lower, upper = box.bounds()
    worst = maximise(excess, lower, upper, options, copies=classes - 1)
    margins = -excess(link(lower, upper, worst, options.gradient_link_thresh, options.gradient_link_tolerance))
    return margins.new_full((len(labels), classes), torch.inf).scatter(1, others.T, margins.T)


def link(lower: Tensor, upper: Tensor, points: Tensor, thresh: float, tolerance: float) -> Tensor:
    """The points, one set for each index of the first axis, with their gradient passed on to the box's bounds.

    A bound receives all of a point's gradient where the point lies on it, falling linearly to none at `thresh`
    of the box's width. Where that reach is below `tolerance`, each bound receives half.
    """
    return _Link.apply(lower, upper, points, thresh, tolerance)


class _Link(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, lower: Tensor, upper: Tensor, points: Tensor, thresh: float, tolerance: float) -> Tensor:
        ctx.save_for_backward(lower, upper, points)
        ctx.thresh, ctx.tolerance = thresh, tolerance
        return points.view_as(points)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (lower, upper, points), (gradient,) = ctx.saved_tensors, gradients
        reach = ctx.thresh * (upper - lower)
        narrow, half = reach < ctx.tolerance, gradient.sum(0) / 2

        def received(nearness: Tensor) -> Tensor:
            return torch.where(narrow, half, nearness.relu_().mul_(gradient).sum(0) / reach)

        by_lower = received(nearness := lower + reach - points)
        return by_lower, received(torch.sub(points, upper - reach, out=nearness)), None, None, None
