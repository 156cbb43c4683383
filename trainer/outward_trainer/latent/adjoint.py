"""The gradient of the Q with AᵀQ + QA = −I."""

from typing import Any

import torch
from scipy.linalg import solve_continuous_lyapunov
from torch import Tensor

from outward.interface.graphs import Array
from outward_trainer.lyapunov.trained.functions import to_array


class DifferentiableSolution(torch.autograd.Function):
    """Passes the solution on, and gives A the gradient from the adjoint equation."""

    @staticmethod
    def forward(context: Any, A: Tensor, Q: Array) -> Tensor:
        context.matrices = to_array(A).astype(float), Q
        return A.new_tensor(Q)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        (A, Q), G = context.matrices, to_array(gradients[0]).astype(float)
        return gradients[0].new_tensor(Q @ solve_continuous_lyapunov(A, -G - G.T) if len(A) else A), None
