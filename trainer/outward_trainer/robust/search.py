"""Projected gradient ascent inside boxes."""

from collections.abc import Callable

import torch
from torch import Tensor

from outward_trainer.prover.attacks.pgd import by_autograd, descend
from outward_trainer.robust.options import SearchOptions


@torch.no_grad()
def maximise(score: Callable[[Tensor], Tensor], lower: Tensor, upper: Tensor, options: SearchOptions) -> Tensor:
    """The best point met in each box. `score` gives one value for each box, over the leading axes."""
    slopes, found = by_autograd(lambda x: -score(x)), None
    for _ in range(options.pgd_restarts):
        width = upper - lower
        start = torch.rand_like(width).mul_(width).add_(lower)
        found = descend(torch, slopes, start, lower, upper, options.step_sizes(), found=found)
    return lower if found is None else found.points
