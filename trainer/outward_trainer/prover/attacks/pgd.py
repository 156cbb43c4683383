"""Projected gradient descent towards the unsafe set, batched in torch."""

import torch
from torch import Tensor

from outward_trainer.prover.torch_graph import TorchGraph


def pgd(graph: TorchGraph, starts: Tensor, lo: Tensor, hi: Tensor, goals: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Each start lowers the greatest of its own terms, `goals` (starts, width). Returns its best point and value."""
    x, best = starts.clone(), starts.clone()
    least, velocity = starts.new_full((len(starts),), torch.inf), torch.zeros_like(starts)
    for step in range(steps + 1):
        with torch.enable_grad():
            values = graph(x.requires_grad_())[0].gather(1, goals).amax(1)
            gradient = torch.autograd.grad(values.sum(), x)[0] if values.requires_grad else torch.zeros_like(x)
        x, better = x.detach(), values.detach() < least
        best[better], least[better] = x[better], values.detach()[better]
        velocity = 0.5 * velocity + gradient.nan_to_num()
        x = torch.clamp(x - 0.35 * 0.02 ** (step / steps) * (hi - lo) * velocity.sign(), lo, hi)
    return best, least
