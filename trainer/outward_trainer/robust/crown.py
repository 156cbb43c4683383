"""CROWN-IBP, after Zhang et al., "Towards Stable and Efficient Training of Verifiably Robust Neural Networks"."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from outward_trainer.robust.intervals import Box, propagate
from outward_trainer.robust.stages import Affine, Stage
from outward_trainer.robust.zonotopes import relu_relaxation


def crown_margins(stages: Sequence[Stage], box: Box, labels: Tensor) -> Tensor:
    """Lower bounds on the margins, from one backward pass of linear bounds over the layers' intervals.

    Each margin is at least `rows`·x + `offset`, for x the input of the stage reached. Max pooling ends the pass.
    """
    boxes = [box]
    for stage in stages:
        boxes.append(propagate([stage], boxes[-1]))
    logits = boxes[-1].centre
    rows, offset = margin_rows(logits, labels), torch.zeros_like(logits)
    for stage in reversed(stages):
        if isinstance(stage, nn.MaxPool2d):
            break
        boxes.pop()
        if isinstance(stage, Affine):
            origin = torch.zeros_like(boxes[-1].centre[:1])
            offset = offset + dot(rows, stage(origin))
            _, transposed, *_ = torch.func.vjp(stage.linear, origin.expand(logits.numel(), *origin.shape[1:]))
            rows = transposed(rows.flatten(0, 1))[0].unflatten(0, logits.shape)
        else:
            rows, gained = through_relu(rows, *boxes[-1].bounds())
            offset = offset + gained
    margins = offset + dot(rows, boxes[-1].centre) - dot(rows.abs(), boxes[-1].radius)
    return margins.scatter(1, labels.long()[:, None], torch.inf)


def margin_rows(logits: Tensor, labels: Tensor) -> Tensor:
    unit = torch.eye(logits.shape[1], dtype=logits.dtype, device=logits.device)
    return unit[labels.long(), None] - unit


def through_relu(rows: Tensor, lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    """Rows on a ReLU's input and a constant. Its chord bounds it above, and the nearer of 0 and x below."""
    chord, half_gap = relu_relaxation(lower, upper)
    negative = rows.clamp(max=0)
    return negative * chord[:, None] + (rows - negative) * (chord > 0.5)[:, None], dot(negative, 2 * half_gap)


def dot(rows: Tensor, values: Tensor) -> Tensor:
    return (rows.flatten(2) @ values.flatten(1)[:, :, None])[:, :, 0]
