"""Projected gradient ascent inside boxes."""

from collections.abc import Callable

import torch
from torch import Tensor

from outward_trainer.robust.options import SearchOptions


@torch.no_grad()
def maximise(score: Callable[[Tensor], Tensor], lower: Tensor, upper: Tensor, options: SearchOptions) -> Tensor:
    """The best point met in each box. `score` gives one value for each box, over the leading axes."""
    width = upper - lower
    best, record = lower, None
    for _ in range(options.pgd_restarts):
        x = torch.rand_like(width).mul_(width).add_(lower)
        for size in [*options.step_sizes(), None]:
            x = x.clamp_(min=lower).clamp_(max=upper)  # two vectorised passes; one call with both bounds is not
            with torch.set_grad_enabled(size is not None):
                values = score(point := x.detach().requires_grad_())
            if record is None:
                best, record = x.clone(), values.detach()
            else:
                better = (values > record).to(x.dtype)
                best.lerp_(x, better.view(*better.shape, *[1] * (x.dim() - better.dim())))  # a faster `where`
                record = torch.maximum(record, values)
            if size is not None:
                (gradient,) = torch.autograd.grad(values, point, torch.ones_like(values))
                x = x.addcmul_(gradient.sign_(), width, value=size)
    return best
