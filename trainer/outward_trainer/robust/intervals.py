"""Differentiable interval bounds in centre and radius form. They are not rounded outward and prove nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from outward.interface.commands import require
from outward_trainer.options import NONNEGATIVE, require_in
from outward_trainer.robust.stages import Affine, Stage, Weighted

ValidRange = tuple[float, float] | None


class Box(NamedTuple):
    centre: Tensor
    radius: Tensor

    @staticmethod
    def between(lower: Tensor, upper: Tensor) -> "Box":
        radius = (upper - lower) * 0.5
        return Box(lower + radius, radius)

    @staticmethod
    def around(inputs: Tensor, eps: float, valid_range: ValidRange) -> "Box":
        require_in(NONNEGATIVE, "eps", eps)
        if valid_range is None:
            return Box(inputs, torch.full_like(inputs, eps))
        least, most = torch.aminmax(inputs.detach())
        require(
            least >= valid_range[0] and most <= valid_range[1],
            f"the inputs leave valid_range {valid_range}: normalise inside the model, or give their range or None",
        )
        return Box.between((inputs - eps).clamp_(min=valid_range[0]), (inputs + eps).clamp_(max=valid_range[1]))

    def bounds(self) -> tuple[Tensor, Tensor]:
        return self.centre - self.radius, self.centre + self.radius


class _Relu(torch.autograd.Function):
    """By hand, because in-place arithmetic halves the passes over memory that autograd would make."""

    @staticmethod
    def forward(ctx: Any, centre: Tensor, radius: Tensor) -> tuple[Tensor, Tensor]:
        lower, upper = (centre - radius).relu_(), (centre + radius).relu_()
        ctx.save_for_backward(lower, upper)
        radius = (upper - lower).mul_(0.5)
        return lower + radius, radius

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        (lower, upper), (by_centre, by_radius) = ctx.saved_tensors, gradients
        by_lower = torch.ops.aten.threshold_backward(by_centre - by_radius, lower, 0)
        by_upper = torch.ops.aten.threshold_backward(by_centre + by_radius, upper, 0)
        by_radius = by_upper.sub_(by_lower).mul_(0.5)
        return by_lower.add_(by_radius), by_radius


def relu_bounds(lower: Tensor, upper: Tensor, upper_retention: float) -> tuple[Tensor, Tensor]:
    kept = upper if upper_retention == 1 else torch.where(lower < 0, upper * upper_retention, upper)
    return lower.relu(), kept.relu()


def propagate(stages: Sequence[Stage], box: Box, relu_upper_retention: float = 1) -> Box:
    for stage in stages:
        if isinstance(stage, Affine):
            box = Box(stage(box.centre), stage.absolute(box.radius))
        elif isinstance(stage, nn.MaxPool2d):
            box = Box.between(*map(stage, box.bounds()))
        elif relu_upper_retention == 1:
            box = Box(*_Relu.apply(*box))
        else:
            box = Box.between(*relu_bounds(*box.bounds(), relu_upper_retention))
    return box


def margins_of(logits: Tensor, labels: Tensor, slack: Tensor | float = 0) -> Tensor:
    """The true class's logit less each class's and less `slack`, with inf at the true class."""
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    column = labels.long()[:, None]
    return (logits.gather(1, column) - logits - slack).scatter(1, column, torch.inf)


def box_margins(logits: Box, labels: Tensor) -> Tensor:
    return margins_of(logits.centre, labels, logits.radius + logits.radius.gather(1, labels.long()[:, None]))


@dataclass(frozen=True)
class Chain:
    """The bound engine for a chain of the commonest layers, and the fastest."""

    stages: Sequence[Stage]
    relu_upper_retention: float = 1

    def __call__(self, x: Tensor) -> Tensor:
        for stage in self.stages:
            x = stage(x)
        return x

    def bound(self, box: Box) -> Box:
        return propagate(self.stages, box, self.relu_upper_retention)

    def relu_inputs(self, box: Box) -> list[Box]:
        found = []
        for stage in self.stages:
            if isinstance(stage, nn.ReLU):
                found.append(box)
            box = propagate([stage], box, self.relu_upper_retention)
        return found

    def margins(self, box: Box, labels: Tensor) -> Tensor:
        """Lower bounds on the margins. A last dense layer is folded into them, which is exact over its input's box."""
        *hidden, last = self.stages
        if not isinstance(last, Weighted) or last.convolution is not None:
            return box_margins(self.bound(box), labels)
        centre, radius = (part.to(last.weight.dtype) for part in propagate(hidden, box, self.relu_upper_retention))
        with torch.autocast(centre.device.type, enabled=False):
            classes, width = last.weight.shape
            if classes**2 <= 4 * len(labels):  # few classes: one product over all pairs beats one for each image
                pairs = (last.weight[:, None] - last.weight).abs().view(-1, width)
                slack = (radius @ pairs.T).view(-1, classes, classes)[torch.arange(len(labels)), labels.long()]
            else:
                slack = ((last.weight[labels.long(), None] - last.weight).abs() @ radius[:, :, None])[:, :, 0]
            return margins_of(last(centre), labels, slack)
