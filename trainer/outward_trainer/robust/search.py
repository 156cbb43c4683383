"""Projected gradient ascent inside boxes."""

from collections.abc import Callable

import torch
from torch import Tensor

from outward_trainer.prover.attacks.pgd import by_autograd, descend
from outward_trainer.robust.options import SearchOptions


@torch.no_grad()
def maximise(
    score: Callable[[Tensor], Tensor], lower: Tensor, upper: Tensor, options: SearchOptions, copies: int | None = None
) -> Tensor:
    """The best point met in each box. `score` gives one value for each box, over the leading axes.

    With `copies`, a new first axis holds that many searches of each box. A single step from a single start is the
    fast gradient sign method: it starts in the middle, and its end is not looked at.
    """
    slopes, found, width = by_autograd(lambda x: -score(x)), None, upper - lower
    widths = width if copies is None else width.expand(copies, *width.shape)
    if options.pgd_steps == options.pgd_restarts == 1:
        middle = lower.add(widths, alpha=0.5)
        return middle.addcmul(slopes(middle, True)[1].sign(), width, value=-min(0.5, *options.step_sizes()))
    for _ in range(options.pgd_restarts):
        start = torch.rand_like(widths).mul_(width).add_(lower)
        found = descend(torch, slopes, start, lower, upper, options.step_sizes(), found=found)
    assert found is not None
    return found.points
