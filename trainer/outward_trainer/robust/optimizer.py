"""Adam on the cube roots of the weights."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

VECTOR_RATE = 0.2  # for biases and batch norms, which take plain Adam steps


class CubicAdam:
    """Adam jitters each weight by about its learning rate, and a unit's box widens with the sum of its weights'
    sizes. So under plain Adam the many weights that should be zero drown the few that matter, and most units
    die. Here each weight is u³ and Adam moves u: small weights stay tiny while large ones move fast.

    The roots are the truth: change the model's weights only before this is made, or with `load_state_dict`.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float = 0) -> None:
        self.parameters, self.lr = list(parameters), lr
        self._weights = [p for p in self.parameters if p.dim() > 1]
        self._roots = [w.detach().sign() * w.detach().abs() ** (1 / 3) for w in self._weights]
        vectors: dict[str, Any] = {"params": [p for p in self.parameters if p.dim() <= 1], "weight_decay": 0}
        self._adam = torch.optim.AdamW([{"params": self._roots}, vectors], weight_decay=weight_decay, fused=True)

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        for root, weight in zip(self._roots, self._weights, strict=True):
            root.grad = weight.grad  # without the chain rule's 3u², which would pin a zero weight for good
        roots, vectors = self._adam.param_groups
        roots["lr"], vectors["lr"] = self.lr, self.lr * VECTOR_RATE
        self._adam.step()
        for root, weight in zip(self._roots, self._weights, strict=True):
            torch.pow(root, 3, out=weight)

    def state_dict(self) -> dict[str, Any]:
        return {"roots": self._roots, "adam": self._adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(state["adam"])
        for root, saved in zip(self._roots, state["roots"], strict=True):
            root.copy_(saved)
