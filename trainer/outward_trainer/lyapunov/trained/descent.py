"""The one loop that trains a function, whatever its family."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from outward_trainer.prover.budget import Budget


def descend(
    function: nn.Module, loss: Callable[[float], Tensor], steps: int, rate: float, budget: Budget, patience: int
) -> None:
    """`loss` takes the fraction of the steps that is done. Training ends once it is 0 `patience` times in a row."""
    parameters = [parameter for parameter in function.parameters() if parameter.requires_grad]
    optimiser = torch.optim.Adam(parameters, rate, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps, rate / 50)
    calm = 0
    with budget.bar("training W", steps) as bar:
        for step in range(steps):
            if calm >= patience or not budget.left():
                break
            value = loss(step / steps)
            calm = calm + 1 if value <= 0 else 0
            optimiser.zero_grad()
            value.backward()
            if nn.utils.clip_grad_norm_(parameters, 1.0).isfinite():
                optimiser.step()
                schedule.step()
            if bar is not None:
                bar.update()
