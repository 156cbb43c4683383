"""CROWN-IBP, after Zhang et al., "Towards Stable and Efficient Training of Verifiably Robust Neural Networks"."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from outward_trainer.robust.intervals import Box, propagate
from outward_trainer.robust.stages import Affine, Stage


def crown_margins(stages: Sequence[Stage], box: Box, labels: Tensor) -> Tensor:
    """Lower bounds on the margins, from one backward pass of linear bounds over the layers' intervals.

    Each margin is at least `rows`·x + `offset`, for x the input of the stage reached. Max pooling ends the pass.
    """
    boxes = [box]
    for stage in stages:
        boxes.append(propagate([stage], boxes[-1]))
    logits = boxes[-1].centre
    unit = torch.eye(logits.shape[1], dtype=logits.dtype, device=logits.device)
    rows, offset = unit[labels.long(), None] - unit, torch.zeros_like(logits)
    for stage in reversed(stages):
        if isinstance(stage, nn.MaxPool2d):
            break
        boxes.pop()
        if isinstance(stage, Affine):
            origin = torch.zeros_like(boxes[-1].centre[:1])
            offset = offset + _dot(rows, stage(origin))
            _, transposed, *_ = torch.func.vjp(stage.linear, origin.expand(logits.numel(), *origin.shape[1:]))
            rows = transposed(rows.flatten(0, 1))[0].unflatten(0, logits.shape)
        else:
            lower, upper = boxes[-1].bounds()
            below, above = (-lower).relu(), upper.relu()
            chord = above / torch.where(below + above > 0, below + above, 1)
            negative = rows.clamp(max=0)
            offset = offset + _dot(negative, chord * below)
            rows = negative * chord[:, None] + (rows - negative) * (chord > 0.5)[:, None]
    margins = offset + _dot(rows, boxes[-1].centre) - _dot(rows.abs(), boxes[-1].radius)
    return margins.scatter(1, labels.long()[:, None], torch.inf)


def _dot(rows: Tensor, values: Tensor) -> Tensor:
    return (rows.flatten(2) @ values.flatten(1)[:, :, None])[:, :, 0]
