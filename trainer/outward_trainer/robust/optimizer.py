"""Adam on the cube roots of the weights."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.optimizer import ParamsT

from outward_trainer.options import NONNEGATIVE, POSITIVE, require_in

VECTOR_RATE = 0.2  # times the learning rate, for biases and batch norms, which take plain Adam steps with no decay


class CubicAdam(torch.optim.Optimizer):
    """Adam jitters each weight by about its learning rate, and a unit's box widens with the sum of its weights'
    sizes. So under plain Adam the many weights that should be zero drown the few that matter, and most units
    die. Here each weight is u³ and AdamW moves u: small weights stay tiny while large ones move fast.

    The weights are the truth, and may be loaded, pruned or clamped at any time.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 0.015,
        weight_decay: float = 0,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        require_in(NONNEGATIVE, "lr", lr)
        require_in(NONNEGATIVE, "weight_decay", weight_decay)
        require_in(POSITIVE, "eps", eps)
        require_in(POSITIVE, "1 − beta", 1 - max(betas))
        require_in(NONNEGATIVE, "beta", min(betas))
        # `fused` also makes `load_state_dict` put each count of steps on its parameter's device.
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "betas": betas, "eps": eps, "fused": True})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            moving = [parameter for parameter in group["params"] if parameter.grad is not None]
            weights, vectors = [p for p in moving if p.dim() > 1], [p for p in moving if p.dim() <= 1]
            roots = [self._root(weight) for weight in weights]
            # A root takes its weight's gradient without the chain rule's 3u², which would pin a zero weight for good.
            self._adam_step(roots, weights, group, group["lr"], group["weight_decay"])
            self._adam_step(vectors, vectors, group, group["lr"] * VECTOR_RATE, 0)
            for root, weight in zip(roots, weights, strict=True):
                torch.pow(root, 3, out=weight)
        return loss

    def _root(self, weight: Tensor) -> Tensor:
        """Kept between steps, since a cube root is slow and rounds; taken anew wherever the weight was changed."""
        state = self.state[weight]
        root = _laid_out_like(weight, state["root"]) if "root" in state else torch.zeros_like(weight)
        if not torch.equal(cube := root**3, weight):
            root.copy_(torch.where(cube == weight, root, weight.sign() * weight.abs() ** (1 / 3)))
        state["root"] = root
        return root

    def _adam_step(self, moved: list[Tensor], parameters: list[Any], group: dict, lr: float, decay: float) -> None:
        """Moves each of `moved` by the gradient and the moments of its parameter."""
        states = [self.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            if "step" not in state:
                state["step"] = torch.zeros((), dtype=torch.float32, device=parameter.device)
            for name in ("exp_avg", "exp_avg_sq"):
                state[name] = _laid_out_like(parameter, state[name]) if name in state else torch.zeros_like(parameter)
        adamw(
            moved,
            [_laid_out_like(parameter, parameter.grad) for parameter in parameters],
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [],
            [state["step"] for state in states],
            fused=group["fused"],
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=lr,
            weight_decay=decay,
            eps=group["eps"],
            maximize=False,
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(self._from_first_release(state_dict) if "roots" in state_dict else state_dict)

    def _from_first_release(self, saved: dict[str, Any]) -> dict[str, Any]:
        """It saved the roots beside the state of an AdamW that numbered the weights first, and then the vectors."""
        parameters = [parameter for group in self.param_groups for parameter in group["params"]]
        weights = [number for number, parameter in enumerate(parameters) if parameter.dim() > 1]
        order = weights + [number for number, parameter in enumerate(parameters) if parameter.dim() <= 1]
        state = {number: dict(saved["adam"]["state"].get(place, {})) for place, number in enumerate(order)}
        for number, root in zip(weights, saved["roots"], strict=True):
            state[number]["root"] = root
        return {"state": state, "param_groups": self.state_dict()["param_groups"]}


def _laid_out_like(parameter: Tensor, values: Tensor) -> Tensor:
    """The fused step pairs elements by their place in memory, which differs if one tensor has its channels last."""
    alike = (values.stride(), values.dtype, values.device) == (parameter.stride(), parameter.dtype, parameter.device)
    return values if alike else torch.empty_like(parameter).copy_(values)
