"""The Q with AᵀQ + QA = −I."""

from typing import Any

import numpy as np
import torch
from scipy.linalg import solve_continuous_lyapunov
from torch import Tensor

from outward.kernel.arithmetic.rounding import Array
from outward_trainer.lyapunov.functions import to_array


def lyapunov_matrix(A: Array) -> Array | None:
    """None if A is not stable."""
    if not len(A) or np.linalg.eigvals(A).real.max() >= 0:
        return None if len(A) else A
    Q = solve_continuous_lyapunov(A.T, -np.eye(len(A)))
    return (Q + Q.T) / 2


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
